//! How the model stages grow with the number of sites, and with the number of visits at equal rows.

use std::fmt::Write;

use longshape::Silent;
use longshape::engine::Engine;
use longshape::math::random::{normal, stream};
use longshape::shape::{Analysis, ShapeOptions};
use longshape::simulate::Template;
use longshape::study::{Study, StudyOptions};
use longshape::table::Table;

use crate::workload::SITE_STUDIES;
use crate::{Outcome, fastest, on_one_core, print_header, print_row};

/// A study of `y` or `shape`, with these numbers of subjects, of visits for each, and of sites.
fn simulate_study(response: &str, [subject_count, visit_count, site_count]: [usize; 3], seed: u64) -> Outcome<Study> {
    let (mut text, mut sizes) = (String::from("subject,age,group,site,y\n"), Vec::new());
    for subject in 0..subject_count {
        let random = &mut stream(seed, subject as u64);
        let [first_age, level, slope] = [10.0, 1.0, 0.05].map(|sd| sd * normal(random));
        for visit in 0..visit_count {
            let years = 5.0 * visit as f64 / visit_count as f64;
            let size = level + (slope - 0.1) * years + 0.3 * normal(random);
            let (group, site) = (["a", "b"][subject / site_count % 2], subject % site_count);
            writeln!(text, "s{subject},{},{group},site{site},{size}", 50.0 + first_age + years)?;
            sizes.push(size);
        }
    }
    let (table, template) =
        (Table::from_bytes(text.as_bytes(), "study.csv".as_ref())?, Template::RightPutamen.mesh(300)?);
    let make_mesh = |_: &str, row: usize| {
        let (mut mesh, random) = (template.clone(), &mut stream(!seed, row as u64));
        mesh.vertices
            .iter_mut()
            .flatten()
            .for_each(|value| *value = *value * (1.0 + 0.02 * sizes[row]) + 0.1 * normal(random));
        mesh
    };
    let formula = format!("{response} ~ age * group{} + (age | subject)", if site_count > 1 { " + site" } else { "" });
    Ok(Study::from_meshes(&table, &formula, &StudyOptions::default(), make_mesh, &Silent)?)
}

fn measure_seconds(study: &Study) -> Outcome<f64> {
    let analysis = Analysis { study, options: &ShapeOptions::default(), engine: &Engine::cpu(), observer: &Silent };
    Ok(on_one_core(|| fastest(2, || analysis.run().map(drop)))?.1)
}

pub fn print_tables(seed: u64) -> Outcome {
    print_header("The model stages on one core, in seconds", &["Study", "Few", "Many", "Ratio"]);
    let print_pair = |name: &str, few: Study, many: Study| -> Outcome {
        let (few, many) = (measure_seconds(&few)?, measure_seconds(&many)?);
        print_row(&[name.into(), format!("{few:.3}"), format!("{many:.3}"), format!("{:.2}", many / few)]);
        Ok(())
    };
    print_pair(
        "1,000 subjects, 4,000 vertices: 3 or 60 sites",
        SITE_STUDIES[0].study(seed)?,
        SITE_STUDIES[1].study(seed)?,
    )?;
    for (name, response, few, many) in [
        ("1,000 subjects, one number: 3 or 60 sites", "y", [1000, 4, 3], [1000, 4, 60]),
        ("1,000 subjects, one number: 3 or 200 sites", "y", [1000, 4, 3], [1000, 4, 200]),
        ("40,000 rows, 300 vertices: 50 or 2,000 visits", "shape", [800, 50, 1], [20, 2000, 1]),
        ("40,000 rows, one number: 50 or 2,000 visits", "y", [800, 50, 1], [20, 2000, 1]),
    ] {
        print_pair(name, simulate_study(response, few, seed)?, simulate_study(response, many, seed)?)?;
    }
    Ok(())
}
