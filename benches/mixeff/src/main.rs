//! Times mixeff-rs on one core: `mixeff-peer TABLE RIGHT_SIDE` fits each `y` column of a CSV file by REML.
//!
//! Prints the seconds for all fits with the fastest of its warm starts, and then each fit's criterion.

use std::error::Error;
use std::time::Instant;

use mixeff_rs::formula::parse_formula;
use mixeff_rs::model::batch::{BatchOptimizerControl, BatchWarmStart, LinearMixedModelBatch, ResponseBatchMode};
use mixeff_rs::model::{DataFrame, LinearMixedModel};
use nalgebra::DMatrix;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, table, right_side]: [String; 3] =
        std::env::args().collect::<Vec<_>>().try_into().map_err(|_| "usage: mixeff-peer TABLE RIGHT_SIDE")?;
    let text = std::fs::read_to_string(table)?;
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    let (mut data, mut responses) = (DataFrame::new(), Vec::new());
    for (column, &name) in rows[0].iter().enumerate() {
        let cells = rows[1..].iter().map(|row| row[column]);
        if name == "id" {
            data.add_categorical(name, cells.map(str::to_owned).collect())?;
            continue;
        }
        let values = cells.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        if name.starts_with('y') {
            responses.extend(&values);
        }
        data.add_numeric(name, values)?;
    }
    let responses = DMatrix::from_vec(rows.len() - 1, responses.len() / (rows.len() - 1), responses);

    // The template's fit is not timed, though it gives the peer its start.
    let mut template = LinearMixedModel::new(parse_formula(&format!("y0 ~ {right_side}"))?, &data, None)?;
    template.fit(true)?;
    let batch = LinearMixedModelBatch::from_model(&template)?;
    let mut timed = Vec::new();
    for warm_start in [BatchWarmStart::TemplateTheta, BatchWarmStart::Chained { order: None }] {
        let control = BatchOptimizerControl::default();
        let started = Instant::now();
        let fit = batch
            .fit_responses(&responses, ResponseBatchMode::OptimizePerColumn { reml: true, warm_start, control })?;
        timed.push((started.elapsed(), fit));
    }
    let (time, fit) = timed.into_iter().min_by_key(|(time, _)| *time).ok_or("nothing was timed")?;
    println!("{}", time.as_secs_f64());
    fit.objective.iter().for_each(|criterion| println!("{criterion}"));
    Ok(())
}
