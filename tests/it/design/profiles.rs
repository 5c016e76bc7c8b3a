//! Rows and slopes for profiles, as change maps and predictions need them.

use longshape::design::{Coding, DesignOptions, Profile};

use super::{assert_close, design, study, try_design, with_column};

const CURVED: [&str; 4] = [
    "(age + I(age^2)) * group + sex + (age + I(age^2) | subject)",
    "log(age) * cag + I(log(age)^3) + (log(age) | subject)",
    "ns(age, 4) * sex + (ns(age, 2) | subject)",
    "ns(log(age), 2) + age:log(age):group + (1 | subject)",
];

fn labels(terms: &str, at: &[&str]) -> Vec<String> {
    design(terms, &study()).coding.map_profiles(at).unwrap().iter().map(Profile::label).collect()
}

#[test]
fn a_saved_coding_rebuilds_every_row() {
    for (terms, within) in CURVED.into_iter().zip([true, false, true, false]) {
        let design = try_design(terms, &study(), &DesignOptions { within, ..DesignOptions::default() }).unwrap();
        let coding: Coding = serde_json::from_str(&serde_json::to_string(&design.coding).unwrap()).unwrap();
        assert_eq!((coding.fixed_columns(), coding.terms()), (design.columns.clone(), design.terms.clone()));
        for row in 0..design.rows.len() {
            assert_eq!(coding.fixed_row(&design.profile_of(row)), design.x.row(row).transpose());
            assert_eq!(coding.random_row(&design.profile_of(row)), design.z.row(row).transpose());
        }
    }
}

#[test]
fn a_damaged_coding_is_refused() {
    let saved = serde_json::to_string(&design(CURVED[0], &study()).coding).unwrap();
    for key in ["variable", "covariate", "reference", "time", "power"] {
        let damaged = saved.replacen(&format!("\"{key}\":"), &format!("\"{key}\":99,\"_\":"), 1);
        assert!(serde_json::from_str::<Coding>(&damaged).is_err(), "{key}");
    }
}

#[test]
fn slopes_match_finite_differences_also_beyond_the_data() {
    for terms in CURVED {
        let design = design(terms, &study());
        let (coding, step) = (&design.coding, 1e-4);
        for time in [5.0, 31.7, 50.0, 66.0, 95.0] {
            let at = |time| coding.at_time(&design.profile_of(40), time);
            let fixed = (coding.fixed_row(&at(time + step)) - coding.fixed_row(&at(time - step))) / (2.0 * step);
            let random = (coding.random_row(&at(time + step)) - coding.random_row(&at(time - step))) / (2.0 * step);
            assert_close(coding.fixed_slope(&at(time)).as_slice(), fixed.as_slice(), 1e-7);
            assert_close(coding.random_slope(&at(time)).as_slice(), random.as_slice(), 1e-7);
        }
    }
}

#[test]
fn unset_numbers_stand_at_their_centre_and_unset_factors_are_averaged() {
    let coding = design("ns(age, 2) + log(cag) + sex * group", &study()).coding;
    let third = 1.0 / 3.0;
    let man = coding.fixed_row(&coding.profile(&[("sex", "m")]).unwrap());
    assert_close(man.as_slice(), &[1.0, 0.0, 0.0, 0.0, 1.0, third, third, third, third], 1e-12);
    let anyone = coding.fixed_row(&Profile::default());
    assert_close(&anyone.as_slice()[4..], &[0.5, third, third, third / 2.0, third / 2.0], 1e-12);
}

#[test]
fn maps_cover_what_interacts_with_time() {
    assert_eq!(labels("age * (sex + group)", &[]), ["F_ctrl", "F_High", "F_LOW", "M_ctrl", "M_High", "M_LOW"]);
    assert_eq!(labels("age + sex * group", &[]), ["all"]);
    assert_eq!(labels("age * factor(site)", &[]), ["site=2", "site=10"]);
    assert_eq!(labels("age * cag", &[]), ["cag=41", "cag=43", "cag=47"]);
}

#[test]
fn a_code_of_zeros_and_ones_is_mapped_at_both() {
    let table = with_column(&study(), "carrier", |row, _| u8::from(row < 20).to_string());
    let profiles = design("age * carrier", &table).coding.map_profiles(&[""; 0]).unwrap();
    assert_eq!(profiles.iter().map(Profile::label).collect::<Vec<_>>(), ["carrier=0", "carrier=1"]);
}

#[test]
fn at_overrides_and_extends_the_maps() {
    assert_eq!(labels("age * cag + sex", &["sex=M", "cag=40,43"]), ["cag=40_M", "cag=43_M"]);
    assert_eq!(labels("age", &["age=0:0.3:0.1"]), ["age=0", "age=0.1", "age=0.2", "age=0.3"]);
    assert_eq!(labels("age", &["Age=60:40:-10", "age=50,70"]), ["age=60", "age=50", "age=40", "age=70"]);
}

#[test]
fn a_wrong_profile_names_the_cause() {
    let coding = design("log(age) * group", &study()).coding;
    for (at, cause) in [
        ("grup=LOW", "did you mean `group`?"),
        ("group=HIHG", "did you mean `High`?"),
        ("age=old", "`old` is not one"),
        ("age", "NAME=VALUE"),
        ("age=40:60", "FROM:TO:STEP"),
        ("age=60:40:2", "a step that leads there"),
        ("age=0", "above 0"),
        ("age=1:1e12:1", "limit of 10000"),
    ] {
        let message = coding.profiles(&[at]).unwrap_err().to_string();
        assert!(message.contains(cause), "{at}: {message}");
    }
}

#[test]
fn values_beyond_the_data_get_a_note() {
    let coding = design("age + cag", &study()).coding;
    let notes = coding.extrapolations(&coding.profiles(&["age=40", "cag=36,55,60"]).unwrap());
    assert_eq!(notes, ["cag = 60 lies outside the data (36 to 50), so it is an extrapolation"]);
}
