//! `growth`, `demo growth` and `predict`, as users run them.

use longshape::simulate::growth::GrowthStudy;

use super::{Bench, assert_close, fixture, logistic, one_feature, table_of};

const GROWTH: &str = "growth data.csv --subject id --time t";

/// 60 subjects of whom the boys, with odd IDs, grow 10 larger.
fn with_sexes() -> Bench {
    let cohort = one_feature(60, 1.0, |index, time, [a, r]| logistic(index, time, [a + 2.0 * (index % 2) as f64, r]));
    let sex = |line: &str| line.split(',').next().unwrap().parse().map_or("sex", |id: usize| ["F", "M"][id % 2]);
    Bench::with(
        "data.csv",
        &table_of(&cohort).lines().map(|line| format!("{line},{}\n", sex(line))).collect::<String>(),
    )
}

fn with_saved_orange() -> Bench {
    let bench = Bench::new();
    for name in ["summary.json", "model.json"] {
        bench.write(&format!("saved/{name}"), &std::fs::read_to_string(fixture("format-1").join(name)).unwrap());
    }
    bench
}

#[test]
fn the_demo_finds_that_only_the_asymptotes_differ() {
    let bench = Bench::new();
    let text = bench.run("demo growth --out demo").out;
    assert!(text.contains("Synthetic") && text.contains("236 subjects, 355 visits"), "{text}");
    let tests = bench.rows("demo/tests.csv");
    assert_eq!(tests.len(), 9);
    for test in tests {
        assert_eq!(test["p_value"].parse::<f64>().unwrap() < 0.05, test["parameter"] == "asymptote", "{test:?}");
    }
    let scans = bench.numbers("demo/subjects.csv", "observations");
    assert_eq!([1.0, 2.0, 3.0].map(|count| scans.iter().filter(|&&scans| scans == count).count() / 3), [128, 97, 11]);
    let summary = bench.json("demo/summary.json");
    assert_eq!(
        (&summary["format"], &summary["kind"], &summary["converged"]),
        (&1.into(), &"growth".into(), &true.into())
    );
    for score in summary["validation"].as_array().unwrap() {
        assert!(score["observations"] == 22 && score["coverage"].as_f64().unwrap() > 0.8, "{score}");
    }
    assert!(
        bench.read("demo/parameters.csv").starts_with("feature,parameter,estimate,std_error,t,p_value\nx,asymptote,")
    );
    assert_eq!(bench.rows("demo/covariance.csv").len(), 6 + 15 + 3);
    assert_eq!(bench.rows("demo/curves.csv").len(), 3 * 101);
    assert!(bench.numbers("demo/residuals.csv", "residual").iter().all(|residual| residual.abs() < 6.0));
}

#[test]
fn row_order_spelling_and_threads_change_nothing() {
    let table = table_of(&GrowthStudy { features: 2, ..GrowthStudy::default() }.cohort());
    let bench = Bench::with("data.csv", &table);
    bench.run(&format!("{GROWTH} --features x,y --threads 1 --out plain"));
    let rows: Vec<String> = table.lines().skip(1).map(|row| row.replace(',', "; ").replace('.', ",")).collect();
    bench
        .write("data.csv", &format!("\u{feff}ID;T;X;Y\r\n{}", rows.into_iter().rev().collect::<Vec<_>>().join("\r\n")));
    bench.run(&format!("{GROWTH} --features x --features y --threads 3 --out other"));
    for name in ["parameters", "tests", "covariance", "curves", "subjects", "residuals", "lack_of_fit"] {
        assert_eq!(bench.read(&format!("plain/{name}.csv")), bench.read(&format!("other/{name}.csv")), "{name}");
    }
}

#[test]
fn covariates_give_coefficients_contrasts_and_a_curve_for_each_level() {
    let bench = with_sexes();
    let line = format!("{GROWTH} --features y --covariates sex");
    let text = bench.run(&format!("{line} --contrast y.asymptote~+~y.asymptote:sexM --out girls")).out;
    assert!(text.contains("the reference is F"), "{text}");
    bench.run(&format!("{line} --reference sex=M --contrast=-asymptote:sexF --out boys"));
    let [girls, boys] = ["girls", "boys"].map(|name| bench.rows(&format!("{name}/parameters.csv")));
    assert_eq!((girls[1]["parameter"].as_str(), boys[5]["parameter"].as_str()), ("asymptote:sexM", "rate:sexF"));
    assert_close(girls[1]["estimate"].parse().unwrap(), 10.0, 4.0);
    for column in ["estimate", "std_error"] {
        assert_close(bench.numbers("girls/tests.csv", column)[0], boys[0][column].parse().unwrap(), 1e-3);
        assert_close(bench.numbers("boys/tests.csv", column)[0], girls[1][column].parse().unwrap(), 1e-3);
    }
    let curves = bench.rows("girls/curves.csv");
    assert_eq!((curves.len(), curves[0]["group"].as_str(), curves[101]["group"].as_str()), (202, "F", "M"));

    bench.run("predict girls --at t=0,500 --at sex=M --out late");
    assert_close(
        bench.numbers("late/predictions.csv", "estimate")[1],
        bench.numbers("girls/tests.csv", "estimate")[0],
        1e-9,
    );
}

#[test]
fn a_subject_is_predicted_alike_as_fitted_and_as_new() {
    let bench = with_sexes();
    bench.run(&format!("{GROWTH} --features y --covariates sex --out result"));
    let table = bench.read("data.csv");
    let own: Vec<&str> = table.lines().filter_map(|line| line.strip_prefix("7,")).collect();
    bench.write("new.csv", &format!("t,y,sex\n{}\n", own.join("\n")));
    let at = format!("--at t={}", own[0].split(',').next().unwrap());
    bench.run(&format!("predict result {at} --for-subject 7 --out fitted"));
    let text = bench.run(&format!("predict result {at} --new new.csv --out new")).out;
    assert!(text.contains("all its rows are taken as one subject"), "{text}");
    assert_eq!(bench.read("fitted/predictions.csv").replace("y,7,", "y,new,"), bench.read("new/predictions.csv"));
    let fitted = bench.numbers("result/residuals.csv", "fitted")[7 * 4];
    assert_close(bench.numbers("new/predictions.csv", "estimate")[0], fitted, 1e-9);

    bench.fails("predict result --for-subject 700", "subject `700` was not fitted");
    bench.fails("predict result --for-subject 7 --at sex=F", "--at can only set the time");
    bench.fails("predict result --at t=1 --out result --force", "an input of this run");
    bench.write("new.csv", "t,y,sex\n1,40,X\n");
    bench.fails("predict result --new new.csv", "line 2: `sex` has no level `X`");
}

#[test]
fn a_feature_that_a_new_subject_lacks_is_predicted_from_the_others() {
    let table = table_of(&GrowthStudy { features: 2, ..GrowthStudy::default() }.cohort());
    let bench = Bench::with("data.csv", &table.replacen("x,y", "width (mm),length-mm", 1));
    bench.run(&format!("{GROWTH} --features width~(mm),length-mm --method first-order --out result"));
    bench.write("new.csv", "id,t,length-mm\nlarge,60,190\nsmall,60,160\n");
    bench.run("predict result --new new.csv --at t=60 --out new");
    let [large, _, small, _] = bench.numbers("new/predictions.csv", "estimate")[..] else { panic!("four rows") };
    assert!(large > 144.0 && small < 136.0, "{large} and {small}");
    assert_eq!(bench.rows("new/predictions.csv")[0]["feature"], "width (mm)");
}

#[test]
fn volumes_and_areas_of_meshes_are_features() {
    let bench = Bench::new();
    let (mut meshes, mut numbers) = (String::from("id,t,head\n"), String::from("id,t,volume,area\n"));
    for subject in one_feature(20, 1.0, logistic).subjects {
        for (visit, observation) in subject.series[0].iter().enumerate() {
            let (name, edge, row) = (
                format!("{}_{visit}.obj", subject.id),
                observation.value.cbrt(),
                format!("{},{}", subject.id, observation.time),
            );
            let corners = format!("v 0 0 0\nv {edge} 0 0\nv 0 {edge} 0\nv 0 0 {edge}\n");
            bench.write(&name, &(corners + "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"));
            meshes += &format!("{row},{name}\n");
            numbers += &format!("{row},{},{}\n", edge.powi(3) / 6.0, edge * edge * (3.0 + 3f64.sqrt()) / 2.0);
        }
    }
    for measure in ["volume", "area"] {
        bench.write("data.csv", &meshes);
        bench.run(&format!("{GROWTH} --features {measure}(head) --out meshes --force"));
        bench.write("data.csv", &numbers);
        bench.run(&format!("{GROWTH} --features {measure} --out numbers --force"));
        let [found, expected] =
            ["meshes", "numbers"].map(|name| bench.numbers(&format!("{name}/parameters.csv"), "estimate"));
        (0..3).for_each(|i| assert_close(found[i], expected[i], 1e-4 * expected[i]));
    }
}

#[test]
fn incomplete_rows_are_dropped_and_listed() {
    let bench = with_sexes();
    bench.write("data.csv", &(bench.read("data.csv") + "1,NA,50,M\n,3,50,M\n1,3,,M\n1,3,50,\n"));
    let text = bench.run(&format!("{GROWTH} --features y --covariates sex --out result")).out;
    for (line, name) in (242..).zip(["t", "id", "y", "sex"]) {
        assert!(text.contains(&format!("line {line}: no value for {name}\n")), "{text}");
    }
    assert_eq!(bench.json("result/summary.json")["counts"]["observations"], 240);
}

#[test]
fn copied_rows_are_dropped_unless_visits_are_really_measured_twice() {
    let bench = with_sexes();
    let (table, line) = (bench.read("data.csv"), format!("{GROWTH} --features y --force --out"));
    bench.run(&format!("{line} plain"));
    let twice = table.clone() + table.split_once('\n').unwrap().1;
    bench.write("data.csv", &twice);
    assert!(bench.run(&format!("{line} twice")).out.contains("line 242: a copy of line 2\n"));
    assert_eq!(bench.read("plain/parameters.csv"), bench.read("twice/parameters.csv"));

    let first = table.lines().nth(1).unwrap();
    bench.write("data.csv", &format!("{table}{first}\n1,5,90,M\n1,5,91,M\n"));
    assert!(bench.run(&format!("{line} repeated")).out.contains("(lines 242); they count as measured again"));
    assert_eq!(bench.json("repeated/summary.json")["counts"]["observations"], 243);
}

#[test]
fn a_distant_origin_and_a_dependent_validation_are_noted() {
    let bench = with_sexes();
    let line = format!("{GROWTH} --features y --force --out result");
    assert!(!bench.run(&line).out.contains("Notes"));
    let text = bench.run(&format!("{line} --origin -15 --validate data.csv")).out;
    assert!(
        text.contains("at time -15, far from the data") && text.contains("both tables have the IDs 0, 1"),
        "{text}"
    );
}

#[test]
fn bands_follow_the_interval_option() {
    let bench = with_sexes();
    bench.run(&format!("{GROWTH} --features y --out result"));
    bench.run("predict result --at t=9 --out wide");
    assert!(bench.run("predict result --at t=9 --interval 0.5 --out narrow").out.contains("50% for the curve"));
    for (band, tolerance) in [("", 1e-5), ("prediction_", 0.02)] {
        let [wide, narrow] = ["wide", "narrow"].map(|name| {
            let end = |end: &str| bench.numbers(&format!("{name}/predictions.csv"), &format!("{band}{end}"))[0];
            end("upper") - end("lower")
        });
        // qt(0.75, 59) / qt(0.975, 59)
        assert_close(narrow / wide, 0.678671 / 2.000995, tolerance);
    }
    bench.fails("predict result --interval 95", "an interval cannot hold 95");
}

#[test]
fn wrong_input_is_named_and_leaves_no_result() {
    let bench = with_sexes();
    let table = bench.read("data.csv");
    for (options, expected) in [
        ("--features yy", "no column `yy`"),
        ("--features y,Y", "given twice"),
        ("--features t", "given twice"),
        ("--features sex", "sex"),
        ("--features y --covariates t", "is the time"),
        ("--features y --covariates sex:t", "nor involve time"),
        ("--features y --contrast y.rate-z.rate", "z.rate"),
        ("--features y --random none,rate", "not both"),
        ("--features y --origin -2000", "--origin"),
        ("--features y --validate absent.csv", "absent.csv"),
    ] {
        bench.fails(&format!("{GROWTH} {options} --out result"), expected);
    }
    let first_visits: String = table.lines().step_by(4).map(|line| format!("{line}\n")).collect();
    for (table, expected) in [
        (table.clone() + "1,3,4O.5,M\n", "line 242"),
        (table.clone() + "1,3,50,F\n", "subject `1` has sex = F, but M on line 6"),
        (first_visits, "nobody has two measurements of `y`"),
        ("id,t,y,sex\n1,0,1,F\n1,1,2,F\n2,0,1,M\n2,1,3,M\n".into(), "2 distinct times"),
        ("id,t,y,sex\n1,0,1,F\n1,1,1,F\n2,2,1,M\n2,1,1,M\n".into(), "same value in every row"),
        ("id,t,y,sex\n1,0,1e160,F\n1,1,2e160,F\n2,2,3e160,M\n2,1,2e160,M\n".into(), "too extreme to fit"),
        ("id,t,y,sex\n1,0,,F\n".into(), "no row of data.csv"),
    ] {
        bench.write("data.csv", &table);
        bench.fails(&format!("{GROWTH} --features y --covariates sex --out result"), expected);
    }
    bench.exits(2, &format!("{GROWTH} --features y --curve cubic --out result"));
    assert!(!bench.path("result").exists());
}

#[test]
fn a_format_1_result_still_predicts() {
    let bench = with_saved_orange();
    let text = bench.run("predict saved --at age=1000:2000:1000 --out predictions").out;
    assert!(text.contains("age = 2000 lies outside the data"), "{text}");
    let expected = 192.053 / (1.0 + 8.0950 * (-2.87296f64).exp());
    assert_close(bench.numbers("predictions/predictions.csv", "estimate")[0], expected, 1e-3);
    assert_eq!(bench.run("predict saved --for-subject 4").out.lines().count(), 1 + 11);
}

#[test]
fn a_later_format_or_a_damaged_result_is_refused() {
    for (file, from, to, expected) in [
        ("summary.json", "\"format\": 1", "\"format\": 2", "has format 2"),
        ("summary.json", "\"format\"", "", "summary.json is damaged"),
        ("model.json", "\"cohort\"", "\"coh", "model.json is damaged"),
        ("model.json", "\"noise\":[", "\"noise\":[1,", "do not fit together"),
        ("model.json", "[\"asymptote\"]", "[\"asymptote\",\"rate\"]", "do not fit together"),
        ("model.json", "\"covariates\":[]", "\"covariates\":[1]", "do not fit together"),
        ("model.json", "\"curve\":\"logistic\"", "\"curve\":\"richards\"", "`richards`"),
    ] {
        let (bench, name) = (with_saved_orange(), format!("saved/{file}"));
        bench.write(&name, &bench.read(&name).replacen(from, to, 1));
        bench.fails("predict saved", expected);
    }
}
