//! Real children's heights and weights.

use std::collections::BTreeMap;

use super::{Bench, assert_close};
use crate::support::sample;

/// A bench that holds the sample as `data.csv`, and as `rescaled.csv` with its second column times `factor`.
fn with_sample(path: &str, factor: f64) -> Bench {
    let text = std::fs::read_to_string(sample(path)).unwrap();
    let rescale = |line: &str| {
        let mut cells: Vec<String> = line.split(',').map(str::to_owned).collect();
        cells[1] = cells[1].parse().map_or(cells[1].clone(), |time: f64| (time * factor).to_string());
        cells.join(",") + "\n"
    };
    let bench = Bench::with("data.csv", &text);
    bench.write("rescaled.csv", &text.lines().map(rescale).collect::<String>());
    bench
}

/// The results in `plain` and in `rescaled` must be one fit.
fn assert_same_fit(bench: &Bench, factor: f64) {
    let [plain, rescaled] = ["plain", "rescaled"].map(|name| bench.json(&format!("{name}/summary.json")));
    assert_close(rescaled["log_likelihood"].as_f64().unwrap(), plain["log_likelihood"].as_f64().unwrap(), 1e-4);
    let std_errors = bench.numbers("plain/parameters.csv", "std_error");
    for column in ["estimate", "std_error"] {
        let [plain, rescaled] =
            ["plain", "rescaled"].map(|name| bench.numbers(&format!("{name}/parameters.csv"), column));
        for (i, std_error) in std_errors.iter().enumerate() {
            assert_close(rescaled[i] * if i % 3 == 2 { factor } else { 1.0 }, plain[i], 1e-3 * std_error);
        }
    }
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn infant_lengths_fit_within_two_centimetres_and_prefer_the_asymptotic_curve() {
    let bench = with_sample("data/growth-smocc/smocc_200.csv", 365.25);
    let model = "--subject id --time age --features hgt";
    bench.run(&format!("growth data.csv {model} --out plain"));
    bench.run(&format!("growth rescaled.csv {model} --out rescaled"));
    assert_same_fit(&bench, 365.25);
    bench.run(&format!("growth data.csv {model} --curve best --out best"));
    assert_eq!(bench.json("best/summary.json")["curve"], "asymptotic");

    // The study's scheduled visits, in months.
    const VISITS: [f64; 10] = [0.0, 1.0, 2.0, 3.0, 6.0, 9.0, 12.0, 15.0, 18.0, 24.0];
    for (result, column) in
        [("plain", "residual"), ("best", "residual"), ("plain", "population_residual"), ("best", "population_residual")]
    {
        let [ages, residuals] =
            ["time", column].map(|column| bench.numbers(&format!("{result}/residuals.csv"), column));
        let mut by_visit: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for (age, residual) in ages.iter().zip(residuals) {
            let visit = VISITS.windows(2).filter(|pair| pair[0] + pair[1] < 24.0 * age).count();
            by_visit.entry(visit).or_default().push(residual);
        }
        let means = by_visit.values().map(|residuals| residuals.iter().sum::<f64>() / residuals.len() as f64);
        let largest = means.map(f64::abs).fold(0.0, f64::max);
        println!("{result}: largest mean {column} {largest:.2} cm");
        assert!(largest < 2.0);
    }
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn heights_and_weights_with_gaps_converge_and_get_the_lack_of_fit_warning() {
    let bench = with_sample("data/growth-cpp/cpp.csv", 1.0 / 365.25);
    let model = "--subject subjid --time agedays --features wtkg,htcm";
    let errors = bench.run(&format!("growth data.csv {model} --out plain")).errors;
    assert!(
        errors.contains("misses the mean of `htcm`: it is 11.") && errors.contains("too high at time 1462"),
        "{errors}"
    );
    assert_eq!(bench.json("plain/summary.json")["lack_of_fit"], true);
    bench.run(&format!("growth rescaled.csv {model} --out rescaled"));
    assert_same_fit(&bench, 1.0 / 365.25);
}
