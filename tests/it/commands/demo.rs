//! The demonstration shows what the shape paper does.

use nalgebra::DVector;

use super::{Bench, assert_all_close, mean};

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let unit = |values: &[f64]| DVector::from_row_slice(values).add_scalar(-mean(values)).normalize();
    unit(a).dot(&unit(b))
}

#[test]
fn contraction_grows_with_risk_in_both_sexes_and_volumes_agree() {
    let bench = Bench::new();
    assert!(bench.run("demo --out d --device cpu").out.contains("synthetic"));
    assert_eq!(bench.kept("d"), ["(Intercept)", "age", "sex", "group", "age:group"]);
    let map = |profile: &str, property| bench.property(&format!("d/change/putamen_{profile}.ply"), property);
    let mut before = 0.0;
    for group in ["CTRL", "LOW", "MED", "HIGH"] {
        let change = map(&format!("F_{group}"), "change");
        assert_all_close(&map(&format!("M_{group}"), "change"), &change, 1e-7);
        assert!(mean(&change) < before - 0.005, "{group}");
        before = mean(&change);
        let truth = bench.property(&format!("d/cohort/truth/putamen_{group}.ply"), "change_aligned");
        println!("{group}: mean {before:.3} for {:.3}, r = {:.3}", mean(&truth), correlation(&change, &truth));
        assert!(group != "HIGH" || correlation(&change, &truth) > 0.95);
    }
    let blueness: Vec<f64> = map("F_HIGH", "blue").iter().zip(map("F_HIGH", "red")).map(|(b, r)| b - r).collect();
    assert!(map("F_HIGH", "change").iter().zip(blueness).all(|(&change, blueness)| change > -0.01 || blueness > 0.0));
    // One scale serves all maps, so the milder group is paler.
    assert!(mean(&map("F_CTRL", "red")) > mean(&map("F_HIGH", "red")) + 50.0);

    bench.run("compare d/cohort/study.csv 'volume(putamen) ~ age * (sex + group) + (age | subject)' --out r");
    assert_eq!(bench.kept("r"), ["(Intercept)", "age", "sex", "group", "age:group"]);
    assert_eq!(bench.rows("r/ranking.csv").len(), 512);
    assert_eq!(bench.cells("r/ranking.csv", "true", "rank"), [1.0]);
}

#[test]
fn the_papers_rule_drops_what_the_paper_did() {
    let bench = Bench::new();
    bench.run("demo --out d --device cpu --select paper");
    let dropped = bench.rows("d/covariates.csv").into_iter().filter(|row| row["kept"] == "false");
    assert_eq!(dropped.map(|row| row["term"].clone()).collect::<Vec<_>>(), ["noise", "age:sexM"]);
}
