//! The files and the options of `fit`.

use longshape::mesh::Point;
use serde_json::json;

use super::{Bench, SHAPE, VOLUME, assert_all_close, mean};
use crate::small_study::assert_says;
use crate::support::gpu;

const CONTRAST: &str = "age:groupHIGH - age:groupLOW";

#[test]
fn a_shape_result_has_the_promised_files_and_they_agree_with_each_other() {
    let bench = Bench::with_cohort("");
    let printed = bench.run(&format!("fit {SHAPE} --out r --device cpu --tfce --contrast '{CONTRAST}'"));
    assert_says(&printed.out, &["of 130 subjects", "age:sex", "dropped", "F_HIGH", CONTRAST, "TFCE 0.05"]);
    assert_eq!(printed.errors, "");
    let summary = bench.json("r/summary.json");
    assert_eq!(
        [&summary["format"], &summary["device"], &summary["responses_fitted"]],
        [&json!(1), &json!("cpu"), &json!(60)]
    );
    assert_eq!(summary["status"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum::<u64>(), 60);
    for stage in ["read", "align", "reml", "select", "ard", "infer", "write"] {
        assert!(summary["seconds"][stage].as_f64().unwrap() > 0.0, "{stage}");
    }
    assert_eq!(summary["change_maps"][1]["profile"], json!({ "sex": "F", "group": "HIGH" }));
    assert!(bench.header("r/covariates.csv").starts_with("term,kept,precision,p_value,selection_p"));
    let tests = "p_value,q_value,p_fwe,tfce,p_tfce";
    assert_eq!(bench.header("r/tests.csv"), format!("structure,vertex,column,estimate,std_error,df,t,{tests}"));
    assert_eq!(bench.header("r/term_tests.csv"), format!("structure,vertex,term,f,df1,df2,{tests}"));
    let first = &bench.rows("r/measures.csv")[0];
    let scan = bench.mesh(&format!("c/{}", first["file"]));
    assert_all_close(
        &["volume", "area"].map(|name| first[name].parse().unwrap()),
        &[scan.signed_volume(), scan.area()],
        1e-6,
    );

    let estimates = |column| bench.cells("r/tests.csv", column, "estimate");
    let difference: Vec<f64> =
        estimates("age:groupHIGH").iter().zip(estimates("age:groupLOW")).map(|(a, b)| a - b).collect();
    assert_all_close(&estimates(CONTRAST), &difference, 1e-12);
    assert_eq!(summary["effect_maps"].as_array().unwrap().len(), 10 + 1 + 5);
    for map in summary["effect_maps"].as_array().unwrap() {
        let [file, name] = ["file", "name"].map(|entry| map[entry].as_str().unwrap());
        let table = if map["term"] == true { "r/term_tests.csv" } else { "r/tests.csv" };
        for statistic in
            bench.header(table).split(',').skip(3).filter(|name| map["correction"] == "flips" || !name.contains("tfce"))
        {
            assert_all_close(
                &bench.property(&format!("r/{file}"), statistic),
                &bench.cells(table, name, statistic),
                1e-6,
            );
        }
    }

    // A woman in HIGH changes by age + age:groupHIGH, turned from the fitting frame into the input's.
    let (mut npz, file) = (bench.npz("r"), "r/change/putamen_F_HIGH.ply");
    assert_eq!([&summary["columns"][1], &summary["columns"][7]], ["age", "age:groupHIGH"]);
    let rotation = nalgebra::Matrix3::from_row_slice(&npz.values::<f64>("frame_rotation_0", &[3, 3]).unwrap());
    let points = |names: [&str; 3]| -> Vec<Point> {
        let axes = names.map(|name| bench.property(file, name));
        (0..20).map(|vertex| Point::from_fn(|axis, _| axes[axis][vertex])).collect()
    };
    for (array, property) in [("estimate", "change"), ("estimate", "quality"), ("reml_estimate", "change_reml")] {
        let values: Vec<f64> = npz.values(array, &[60, 10]).unwrap();
        let slope = |vertex: &[f64]| rotation * Point::from_fn(|axis, _| vertex[10 * axis + 1] + vertex[10 * axis + 7]);
        let slopes: Vec<Point> = values.chunks(30).map(slope).collect();
        assert_all_close(
            &bench.property(file, property),
            &longshape::shape::along(&slopes, &points(["nx", "ny", "nz"])),
            1e-6,
        );
        assert!(
            array != "estimate" || slopes.iter().zip(points(["dx", "dy", "dz"])).all(|(a, b)| (a - b).norm() < 1e-6)
        );
    }
    let truth = bench.mesh("c/truth/putamen_HIGH.ply");
    for mesh in [bench.mesh(file), bench.mesh(&file.replace(".ply", ".vtk"))] {
        assert!(
            mesh.same_faces(&truth) && mesh.vertices.iter().zip(&truth.vertices).all(|(a, b)| (a - b).norm() < 1.0)
        );
    }
}

#[test]
fn a_numeric_result_has_the_promised_files() {
    let bench = Bench::with_cohort("");
    assert_says(&bench.run(&format!("fit {VOLUME} --out r --contrast '{CONTRAST}'")).out, &["Std. error", CONTRAST]);
    assert_eq!(bench.header("r/coefficients.csv"), "response,column,estimate,std_error,df,t,p_value");
    assert_eq!(bench.header("r/term_tests.csv"), "response,term,f,df1,df2,p_value");
    assert_eq!(bench.header("r/subjects.csv"), "subject,response,(Intercept),age");
    assert_eq!([bench.rows("r/subjects.csv").len(), bench.rows("r/trajectories.csv").len()], [130, 8 * 21]);
    let covariance: Vec<f64> = bench.npz("r").values("reml_random_covariance", &[1, 2, 2]).unwrap();
    let correlation = covariance[1] / (covariance[0] * covariance[3]).sqrt();
    let components = bench.numbers("r/variance_components.csv", "sd_or_correlation");
    assert_all_close(&components[..3], &[covariance[0].sqrt(), covariance[3].sqrt(), correlation], 1e-6);
    let coefficients = bench.numbers("r/coefficients.csv", "estimate");
    assert_all_close(
        &bench.cells("r/trajectories.csv", "HIGH", "change")[..1],
        &[coefficients[1] + coefficients[7]],
        1e-9,
    );

    bench.run("fit c/study.csv 'cbind(log(volume(putamen)), log(area(putamen)), noise) ~ age + (1 | subject)' --out s");
    assert_eq!(
        bench.cells("s/coefficients.csv", "age", "t").iter().map(|&t| t < -5.0).collect::<Vec<_>>(),
        [true, true, false]
    );
}

#[test]
fn selection_options_decide_what_stays() {
    let bench = Bench::with_cohort("--null");
    let kept = |options: &str| {
        bench.run(&format!("fit c/study.csv 'putamen ~ age * sex + noise + (1 | subject)' --out r --force {options}"));
        bench.kept("r").join(" ")
    };
    assert_eq!(kept("--level 0.002"), "(Intercept)");
    assert!(bench.property("r/change/putamen_F.ply", "change").iter().all(|&change| change == 0.0));
    assert_eq!(mean(&bench.property("r/change/putamen_F.ply", "red")), 255.0);
    assert_eq!(kept("--level 0.002 --keep sex:age"), "(Intercept) age sex age:sex");
    assert_eq!(kept("--level 0.002 --keep noise --keep sex"), "(Intercept) sex noise");
    assert_eq!(kept("--select paper --keep sex"), "(Intercept) sexM");
    assert_eq!(kept("--level 0.9999"), "(Intercept) age sex noise age:sex");
    assert_eq!(kept("--select none --flips 39 --seed 3"), "(Intercept) age sex noise age:sex");
    let mut npz = bench.npz("r");
    assert_eq!(npz.array::<f64>("estimate").unwrap(), npz.array("reml_estimate").unwrap());
    let p_values = || bench.numbers("r/tests.csv", "p_fwe");
    let first = p_values();
    assert!(first.iter().all(|p| ((p * 40.0).round() - p * 40.0).abs() < 1e-9));
    kept("--select none --flips 39 --seed 3 --threads 3");
    assert_eq!(first, p_values());
    kept("--select none --flips 39 --seed 4");
    assert_ne!(first, p_values());

    bench.run("fit c/study.csv 'noise ~ 0 + age + (1 | subject)' --level 0.002 --out n");
    assert!(bench.kept("n").is_empty());
}

#[test]
fn coding_options_and_at_choose_the_columns_and_the_maps() {
    let bench = Bench::with_cohort("");
    bench.run(&format!("fit {SHAPE} --out plain"));
    bench.run(&format!("fit {SHAPE} --out coded --reference group=LOW --center age=40 --at group=HIGH,LOW --at sex=M"));
    assert_eq!(bench.listed("coded", "change_maps", "label"), ["M_HIGH", "M_LOW"]);
    let age = |folder: &str| bench.cells(&format!("{folder}/tests.csv"), "age", "estimate");
    let further = bench.cells("plain/tests.csv", "age:groupLOW", "estimate");
    assert_all_close(&age("coded"), &age("plain").iter().zip(further).map(|(a, b)| a + b).collect::<Vec<_>>(), 1e-5);
    let volume = |folder: &str| bench.mesh(&format!("{folder}/change/putamen_M_HIGH.ply")).signed_volume();
    assert!(volume("coded") > 1.05 * volume("plain"), "the map stands at the centre time");

    bench.run("fit c/study.csv 'putamen ~ visit * noise + (1 | subject)' --time visit --out quartiles");
    assert_eq!(bench.listed("quartiles", "change_maps", "label").len(), 3);
    let text = bench.run("fit c/study.csv 'putamen ~ age * noise + (1 | subject)' --at noise=0,9 --out given").out;
    assert_eq!(bench.listed("given", "change_maps", "label"), ["noise=0", "noise=9"]);
    assert_says(&text, &["noise = 9 lies outside the data"]);

    assert_says(&bench.run("fit c/study.csv 'putamen ~ sex' --out timeless").errors, &["add (1 | subject)"]);
    assert!(!bench.path("timeless/change").exists() && bench.path("timeless/effects/putamen_sexM.vtk").exists());
}

#[test]
fn alignment_removes_what_it_is_asked_to() {
    let bench = Bench::with_cohort("--no-motion");
    let shrinkage = ["none", "rigid", "similarity"].map(|align| {
        bench.run(&format!("fit {SHAPE} --align {align} --out {align}"));
        bench.json(&format!("{align}/summary.json"))["change_maps"][1]["volume_change"].as_f64().unwrap()
    });
    assert!(shrinkage[0] < -0.015 && (shrinkage[1] / shrinkage[0] - 1.0).abs() < 0.05, "{shrinkage:?}");
    assert!(shrinkage[2] > 0.7 * shrinkage[1], "{shrinkage:?}");
    let truth = bench.property("c/truth/putamen_HIGH.ply", "change");
    assert_all_close(&bench.property("none/change/putamen_F_HIGH.ply", "change"), &truth, 0.02);
}

#[test]
fn within_answers_the_warning_about_birth_cohorts() {
    let bench = Bench::with_cohort("--null --birth-cohort -0.05");
    let fit = "fit c/study.csv 'putamen ~ age + (age | subject)' --out r --force";
    assert_says(&bench.run(fit).errors, &["differs from the trend", "--within"]);
    assert!(mean(&bench.property("r/change/putamen_all.ply", "change")) < -0.01);
    assert_eq!(bench.run(&format!("{fit} --within")).errors, "");
    assert_eq!(bench.kept("r"), ["(Intercept)", "mean(age)"]);
    assert!(mean(&bench.property("r/change/putamen_all.ply", "change_reml")).abs() < 0.003);
}

#[test]
fn several_structures_are_fitted_together_and_each_gets_its_own_maps() {
    let bench = Bench::with_cohort("--template putamen --template caudate");
    bench.run("fit c/study.csv 'cbind(putamen, caudate) ~ age * sex + (1 | subject)' --out both");
    bench.run("fit c/study.csv 'caudate ~ age * sex + (1 | subject)' --out one");
    assert_eq!(bench.listed("both", "change_maps", "structure"), ["putamen", "caudate", "putamen", "caudate"]);
    for (file, property) in
        [("change/caudate_M", "change_reml"), ("change/caudate_M", "change_lower"), ("effects/caudate_age", "t")]
    {
        let [both, one] = ["both", "one"].map(|folder| bench.property(&format!("{folder}/{file}.ply"), property));
        assert_all_close(&both, &one, 1e-5);
    }
}

#[test]
fn a_joined_table_and_a_pattern_give_the_same_result_and_a_missing_scan_can_be_skipped() {
    let bench = Bench::with_cohort("");
    std::fs::remove_file(bench.path("c/meshes/putamen/S002_1.ply")).unwrap();
    let rows = bench.rows("c/study.csv");
    let table = |columns: [&str; 3], first_visits: bool| {
        let rows = rows.iter().filter(|row| !first_visits || row["visit"] == "1");
        rows.fold(columns.join(","), |text, row| text + "\n" + &columns.map(|name| row[name].as_str()).join(","))
    };
    bench.write("c/scans.csv", &table(["subject", "visit", "age"], false));
    bench.write("c/people.csv", &table(["subject", "sex", "group"], true));
    bench.fails(&format!("fit {SHAPE} --out whole"), "S002_1.ply");
    assert!(!bench.path("whole").exists());
    bench.run(&format!("fit {SHAPE} --out whole --skip-missing"));
    let parts = "--join c/people.csv --mesh putamen=meshes/putamen/{subject}_{visit}.ply --skip-missing";
    bench.run(&format!("fit {} --out parts {parts}", SHAPE.replace("study", "scans")));
    assert_eq!(bench.read("parts/tests.csv"), bench.read("whole/tests.csv"));
    assert_says(&bench.listed("parts", "dropped", "reason").concat(), &["S002_1.ply"]);
}

#[test]
fn bare_points_get_vectors_and_a_surface_gives_them_tests() {
    let bench = Bench::new();
    bench.run("simulate --out s --subjects 8 --vertices 100 --no-motion");
    let template = bench.mesh("s/truth/putamen_CTRL.ply");
    let lines = template.vertices.iter().map(|point| format!("{} {} {}\n", point.x, point.y, point.z));
    bench.write("points.particles", &lines.collect::<String>());
    bench.run("simulate --out c --subjects 40 --template points.particles");
    let fit = "fit c/study.csv 'points ~ age + (1 | subject)'";
    assert_says(&bench.run(&format!("{fit} --out bare")).out, &["--surface"]);
    assert!(!bench.path("bare/tests.csv").exists() && bench.mesh("bare/change/points_all.ply").faces.is_empty());
    bench.run(&format!("{fit} --out covered --tfce --surface s/truth/putamen_CTRL.ply"));
    assert_eq!(bench.mesh("covered/change/points_all.ply").faces.len(), template.faces.len());
    assert!(bench.cells("covered/tests.csv", "age", "p_tfce").iter().filter(|&&p| p < 0.05).count() > 50);
    for folder in ["bare", "covered"] {
        bench.run(&format!("predict {folder} --at age=50 --out {folder}-later"));
        let change = bench.property(&format!("{folder}/change/points_all.ply"), "change");
        assert_all_close(&bench.property(&format!("{folder}-later/points_all_0000.ply"), "change"), &change, 1e-6);
        assert!(mean(&change) < -0.015);
    }
}

#[test]
fn the_shaders_are_used_when_asked_for_and_select_the_same_terms() {
    let Some(_) = gpu() else { return };
    let bench = Bench::with_cohort("");
    let adapter = &longshape::engine::adapters()[0].name;
    bench.run(&format!("fit {SHAPE} --out cpu --device cpu"));
    bench.run(&format!("fit {SHAPE} --out gpu --device gpu --adapter '{adapter}'"));
    assert_eq!(bench.json("gpu/summary.json")["device"], "gpu");
    assert_eq!(bench.kept("gpu"), bench.kept("cpu"));
    assert_all_close(&bench.numbers("gpu/tests.csv", "t"), &bench.numbers("cpu/tests.csv", "t"), 0.001);
    bench.fails(&format!("fit {SHAPE} --out r --device gpu --adapter nonesuch"), adapter);
}

#[test]
fn bad_options_get_a_clear_error_and_leave_no_folder() {
    let bench = Bench::with_cohort("");
    for (options, expected) in [
        ("--level 5", "between 0 and 1"),
        ("--level NaN", "between 0 and 1"),
        ("--flips 0", "--flips 19 or more"),
        ("--level 0.0001", "--flips 9999 or more"),
        ("--flips 2000000", "the limit is 1000000"),
        ("--keep site", "its terms are (Intercept), age, sex"),
        ("--contrast 'age:groupHIGH - age:groupLO'", "`age:groupLOW`"),
        ("--contrast 'age - age'", "weight 0"),
        ("--at group=SEVERE", "`CTRL`, `HIGH`"),
        ("--at cag=40", "no covariate `cag`"),
        ("--reference group=SEVERE", "SEVERE"),
        ("--center sex=1", "sex"),
        ("--time sex", "sex"),
        ("--join people.csv", "people.csv"),
    ] {
        bench.fails(&format!("fit {SHAPE} --out r {options}"), expected);
    }
    bench.fails("fit c/study.csv 'putamen ~ sex + (1 | subject)' --at sex=F --out r", "--time");
    bench.fails("fit c/study.csv 'putamen ~ sex + (1 | subject)' --within --out r", "--time");
    bench.fails("fit c/study.csv 'putamen ~ 0 + age + (1 | subject)' --out r", "needs an intercept");
    for options in ["--select all", "--device tpu", "--align affine", "--threads 0", "--flips many", "--center age=old"]
    {
        assert_says(
            &bench.exits(2, &format!("fit {SHAPE} --out r {options}")).errors,
            &[&options[..options.find(' ').unwrap()]],
        );
    }
    assert!(!bench.path("r").exists());
    bench.run("fit c/study.csv 'putamen ~ 0 + sex + age + (1 | subject)' --out r");
    bench.fails(&format!("fit {SHAPE} --out r"), "--force");
    bench.fails(&format!("fit {SHAPE} --out c --force"), "an input of this run");
}
