//! The files and the options of `compare`.

use super::{Bench, SHAPE, VOLUME};

#[test]
fn kept_terms_are_in_every_subset_and_the_selected_one_is_marked() {
    let bench = Bench::with_cohort("");
    let text = bench.run(&format!("compare {VOLUME} --keep age --keep group --out r")).out;
    assert_eq!(bench.header("r/ranking.csv"), "rank,columns,aic,bic,selected");
    let rows = bench.rows("r/ranking.csv");
    assert!(rows.len() == 32 && bench.numbers("r/ranking.csv", "aic").is_sorted());
    assert!(
        rows.iter().all(|row| row["columns"].starts_with("(Intercept) + age") && row["columns"].contains("+ groupMED"))
    );
    let selected: Vec<_> = rows.iter().filter(|row| row["selected"] == "true").collect();
    let columns =
        "(Intercept) + age + sexM + groupHIGH + groupLOW + groupMED + age:groupHIGH + age:groupLOW + age:groupMED";
    assert_eq!((selected.len(), selected[0]["columns"].as_str()), (1, columns));
    assert!(text.contains(&format!("ranks {} by AIC", selected[0]["rank"])), "{text}");

    for (options, subsets) in [("--select paper", 8), ("--select none", 8), ("--within --level 0.01 --flips 99", 8)] {
        bench
            .run(&format!("compare c/study.csv 'area(putamen) ~ age * sex + (1 | subject)' --out r --force {options}"));
        assert_eq!(
            (bench.rows("r/ranking.csv").len(), bench.cells("r/ranking.csv", "true", "rank").len()),
            (subsets, 1)
        );
    }
}

#[test]
fn shapes_and_too_many_columns_are_refused() {
    let bench = Bench::with_cohort("");
    bench.fails(&format!("compare {SHAPE} --out r"), "try volume(putamen)");
    let wide = "compare c/study.csv 'volume(putamen) ~ age * sex * group * noise + (1 | subject)' --out r";
    bench.fails(wide, "31 columns to choose among, and the limit is 16");
    bench.fails(&format!("compare {VOLUME} --keep site --out r"), "no such term");
    assert!(!bench.path("r").exists());
}
