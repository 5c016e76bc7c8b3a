//! What a design says of its rows, terms and covariates.

use longshape::design::{Design, DesignOptions, Formula, Profile, Term};

use super::{assert_close, design, study, try_design, with_column, with_numbers};

fn term<'a>(design: &'a Design, name: &str) -> &'a Term {
    design.terms.iter().find(|term| term.is_called(name)).unwrap()
}

fn within() -> DesignOptions {
    DesignOptions { within: true, ..DesignOptions::default() }
}

#[test]
fn rows_with_a_missing_value_are_dropped_listed_and_left_out_of_the_centre() {
    let table = with_column(&study(), "age", |row, old| if row == 3 { "NA".into() } else { old("age") });
    let table = with_column(&table, "subject", |row, old| if row == 5 { String::new() } else { old("subject") });
    let table = with_column(&table, "unused", |_, _| "n/a".into());
    let usable = Vec::from_iter(1..table.len());
    let formula = Formula::parse("y ~ age + (1 | subject)").unwrap();
    let design = Design::new(&formula, &table, &usable, &DesignOptions::default()).unwrap();
    let dropped: Vec<_> = design.dropped.iter().map(|row| (row.line, row.reason.as_str())).collect();
    assert_eq!(dropped, [(4, "no value for age"), (6, "no value for subject")]);
    assert_eq!(design.rows.len(), table.len() - 3);
    assert!(design.x.column(1).sum().abs() < 1e-9);
}

#[test]
fn subject_ids_are_text_in_natural_order() {
    let ids = ["7", "b", "007", "10", "A"];
    let design = design("age + (1 | subject)", &with_column(&study(), "subject", |row, _| ids[row % 5].into()));
    assert_eq!(design.subjects.iter().map(|subject| &subject.id).collect::<Vec<_>>(), ["007", "7", "10", "A", "b"]);
}

#[test]
fn numbers_are_one_level_however_they_are_written() {
    let table = with_column(&study(), "site", |row, old| old("site") + if row % 2 == 0 { ".0" } else { "" });
    assert_eq!(design("factor(site)", &table).columns, ["(Intercept)", "factor(site)10"]);
}

#[test]
fn a_column_may_be_a_fixed_factor_and_a_random_slope() {
    let design = design("factor(visit) + (visit | subject)", &study());
    assert_eq!((design.x.ncols(), design.z.ncols()), (4, 2));
    assert_close(&[design.z.column(1).sum(), design.z[(1, 1)] - design.z[(0, 1)]], &[0.0, 1.0], 1e-9);
}

#[test]
fn a_spline_copes_with_most_scans_at_one_visit() {
    let table = with_numbers(&study(), "days", "age", |age| if age < 55.0 { 0.0 } else { age.round() });
    assert_eq!(design("ns(days, 3)", &table).x.rank(1e-9), 4);
}

#[test]
fn only_split_random_parts_are_independent() {
    let correlated = |random| design(&format!("age + {random}"), &study()).correlated;
    assert!(correlated("(age | subject)"));
    assert!(!correlated("(age || subject)"));
    assert!(!correlated("(1 | subject) + (0 + age | subject)"));
}

#[test]
fn each_covariate_is_described() {
    let options = DesignOptions {
        references: vec![("Group".into(), "low".into())],
        centers: vec![("cag".into(), 40.0)],
        ..DesignOptions::default()
    };
    let design = try_design("group + cag + site + (visit | subject)", &study(), &options).unwrap();
    assert_eq!(design.columns, ["(Intercept)", "groupctrl", "groupHigh", "cag", "site"]);
    let lines = design.coding.describe();
    assert_eq!(lines[0], "group: a factor with levels ctrl, High, LOW; the reference is LOW");
    assert_eq!(lines[1], "cag: a number, from 36 to 50, centred at 40");
    assert!(lines[2].ends_with("write factor(site)"));
    assert!(lines[3].starts_with("visit: time, from 1 to 4") && !lines[3].contains("factor"));
}

#[test]
fn time_is_the_option_or_the_random_slope_or_a_usual_name() {
    let table = with_numbers(&with_numbers(&study(), "time", "visit", |visit| visit), "age", "cag", |cag| cag);
    let time = |terms, time: Option<&str>| {
        let options = DesignOptions { time: time.map(Into::into), ..DesignOptions::default() };
        try_design(terms, &table, &options).unwrap().coding.time().map(|time| time.name.clone())
    };
    assert_eq!(time("age + (visit | subject)", Some("age")).unwrap(), "age");
    assert_eq!(time("age + (visit | subject)", None).unwrap(), "visit");
    assert_eq!(time("age + sex", None).unwrap(), "age");
    assert_eq!(time("age + time + (1 | subject)", None).unwrap(), "time", "this age is constant within subjects");
    assert_eq!(time("age + visit + (1 | subject)", None).unwrap(), "visit");
    assert_eq!(time("cag + (1 | subject)", None), None);
    for (name, is_time) in
        [("AgeDays", true), ("months_since_baseline", true), ("weekly_dose", false), ("agency", false)]
    {
        let table = with_numbers(&study(), name, "visit", |visit| visit);
        assert_eq!(design(&format!("{name} + (1 | subject)"), &table).coding.time().is_some(), is_time, "{name}");
    }
}

#[test]
fn interactions_and_powers_contain_their_margins() {
    let design = design("(age + I(age^2)) * group + sex", &study());
    let contained = |name| {
        let inside = design.terms.iter().filter(|other| term(&design, name).contains(other));
        inside.map(|other| other.name.as_str()).collect::<Vec<_>>()
    };
    assert_eq!(contained("sex"), ["(Intercept)"]);
    assert_eq!(contained("I(age^2)"), ["(Intercept)", "age"]);
    assert_eq!(contained("group:age"), ["(Intercept)", "age", "group"]);
    assert_eq!(contained("I(age^2):group"), ["(Intercept)", "age", "I(age^2)", "group", "age:group"]);
}

#[test]
fn level_columns_split_a_term_by_level() {
    let design = design("age * group", &study());
    let levels = design.level_columns(term(&design, "age:group"));
    assert_eq!(levels.columns(1, 2), design.x.columns(4, 2));
    assert_eq!(levels.column_sum(), design.x.column(1));
    assert_eq!(design.level_columns(term(&design, "age")), design.x.columns(1, 1));
}

#[test]
fn cells_count_subjects_and_scans() {
    let table = study();
    let cells = design("age + sex + group + (1 | subject)", &table).cells();
    let labels: Vec<String> = cells.iter().map(|cell| cell.profile.label()).collect();
    assert_eq!(labels, ["F_ctrl", "F_High", "F_LOW", "M_ctrl", "M_High", "M_LOW"]);
    assert!(cells.iter().all(|cell| cell.subjects == 8));
    assert_eq!(cells.iter().map(|cell| cell.scans).sum::<usize>(), table.len());
}

#[test]
fn repeated_scans_without_a_random_part_get_a_note() {
    assert!(design("age", &study()).notes[0].ends_with("add (1 | subject)"));
    assert!(design("age + (1 | subject)", &study()).notes.is_empty());
}

#[test]
fn within_separates_a_cohort_trend_from_change() {
    let design = try_design("age * sex + (age | subject)", &study(), &within()).unwrap();
    assert_eq!(design.columns, ["(Intercept)", "age", "sexM", "mean(age)", "age:sexM", "mean(age):sexM"]);
    // A response that falls by 2 a year within subjects, and rises by 3 a year of age between them.
    let time = design.time.as_ref().unwrap();
    let y = design.subjects.iter().flat_map(|subject| {
        let times = &time[subject.rows.clone()];
        let mean = times.iter().sum::<f64>() / times.len() as f64;
        times.iter().map(move |time| 3.0 * mean - 2.0 * (time - mean))
    });
    let y = nalgebra::DVector::from_iterator(time.len(), y);
    let estimates = design.x.clone().svd(true, true).solve(&y, 1e-12).unwrap();
    assert_close(&[design.coding.fixed_slope(&Profile::default()).dot(&estimates)], &[-2.0], 1e-8);
    assert_eq!(design.coding.fixed_row(&design.coding.at_time(&Profile::default(), 70.0))[3], 0.0);
    assert!(design.between_columns().is_none());
}

#[test]
fn between_columns_are_those_that_within_adds() {
    let terms = "age * group + (age | subject)";
    let full = try_design(terms, &study(), &within()).unwrap();
    let added = (&full.x * &full.from_contrasts).select_columns(&[4, 7, 8]);
    assert_close(design(terms, &study()).between_columns().unwrap().as_slice(), added.as_slice(), 1e-10);
}

#[test]
fn a_shared_schedule_of_visits_leaves_nothing_between_subjects() {
    let table = with_column(&study(), "subject", |row, _| (row / 2).to_string());
    let table = with_column(&table, "age", |row, _| ["0.1", "0.7"][row % 2].into());
    let table = with_column(&table, "sex", |row, _| ["F", "M"][row / 2 % 2].into());
    let (formula, rows) = (Formula::parse("y ~ age * sex + (1 | subject)").unwrap(), Vec::from_iter(0..100));
    let plain = Design::new(&formula, &table, &rows, &DesignOptions::default()).unwrap();
    assert!(plain.between_columns().is_none());
    let asked = Design::new(&formula, &table, &rows, &within()).unwrap();
    assert_eq!((&asked.x, &asked.coding), (&plain.x, &plain.coding));
    assert!(asked.notes[0].contains("left out mean(age), mean(age):sex"));
}

#[test]
fn a_design_may_have_over_64_columns() {
    let table = with_column(&study(), "scanner", |row, _| format!("s{}", row % 70));
    assert_eq!(design("age + scanner", &table).x.ncols(), 71);
}

#[test]
fn a_wide_design_is_recoded_exactly_and_its_aliased_column_is_named() {
    let table = with_column(&study(), "scanner", |row, _| format!("s{:02}", row % 25));
    let wide = design("age * scanner", &table);
    let recoded = &wide.x * &wide.from_contrasts;
    // Helmert's first contrast sets the second level against the first.
    for (scan, &row) in wide.rows.iter().enumerate() {
        let contrast = (f64::from(row % 25 == 1) - f64::from(row % 25 == 0)) / 2_f64.sqrt();
        assert_close(&[recoded[(scan, 2)], recoded[(scan, 26)]], &[contrast, contrast * wide.x[(scan, 1)]], 1e-11);
    }
    let table =
        with_column(&table, "twin", |row, _| (u8::from(row % 25 == 3) + 2 * u8::from(row % 25 == 20)).to_string());
    let message = super::try_design("scanner + twin", &table, &DesignOptions::default()).unwrap_err().to_string();
    assert!(
        message.contains("`twin` is aliased: it follows from `(Intercept)`, `scanners03`, `scanners20`;"),
        "{message}"
    );
}

#[test]
fn the_way_an_accent_is_stored_changes_neither_the_order_nor_the_names() {
    for name in ["Été", "E\u{301}te\u{301}"] {
        let table = with_column(&study(), "season", |row, _| ["Hiver", name][row % 2].into());
        assert_eq!(design("season", &table).columns, ["(Intercept)", "seasonÉté"]);
    }
}

/// 3,000 rows of 1,500 subjects, spread over `level_count` sites.
fn build_site_table(level_count: usize) -> longshape::table::Table {
    let rows = (0..3000_usize).map(|row| {
        let (subject, age) = (row / 2, 40.0 + 9.0 * ((row / 2) as f64).sin() + (row % 2) as f64);
        let sex = ["F", "M"][subject / level_count % 2];
        vec![subject.to_string(), age.to_string(), sex.into(), format!("s{:04}", subject % level_count)]
    });
    let names = ["subject", "age", "sex", "site"];
    longshape::table::Table::from_rows(&names, rows.collect(), std::path::Path::new("")).unwrap()
}

#[test]
fn designs_at_the_column_limit_are_recoded_exactly() {
    let options = DesignOptions {
        references: vec![("site".into(), "s0007".into())],
        centers: vec![("age".into(), 30.0)],
        ..DesignOptions::default()
    };
    for (terms, level_count) in [("age + sex + site", 1022), ("age * site", 512)] {
        let table = build_site_table(level_count);
        let wide = super::try_design(&format!("{terms} + (1 | subject)"), &table, &options).unwrap();
        assert_eq!(wide.x.ncols(), 1024);
        // The last column is Helmert's contrast of the last level, times age in the interaction.
        let (ages, last) = (wide.time.as_ref().unwrap(), level_count - 1);
        for (map, centre) in [(&wide.from_contrasts, 30.0), (&wide.from_neutral, ages.iter().sum::<f64>() / 3000.0)] {
            let expected = wide.rows.iter().zip(ages).map(|(row, age)| {
                let weight = if row / 2 % level_count == last { last as f64 } else { -1.0 };
                weight / ((last * level_count) as f64).sqrt() * if terms.contains('*') { age - centre } else { 1.0 }
            });
            assert_close((&wide.x * map.column(1023)).as_slice(), &Vec::from_iter(expected), 1e-10);
        }
    }
    let error = super::try_design("age + sex + site", &build_site_table(1023), &options).unwrap_err().to_string();
    assert!(error.contains("1025 fixed columns (`site` alone has 1022), and the limit is 1024"), "{error}");
}

#[test]
fn a_many_level_factor_without_its_margin_is_refused() {
    let error = super::try_design("age:sex + age:site", &build_site_table(20), &DesignOptions::default());
    assert_eq!(error.map(|design| design.x.ncols()).ok(), Some(22), "age:sex spans the margin");
    let table = with_column(&build_site_table(20), "dose", |row, _| (row % 7).to_string());
    let error = super::try_design("age:dose + age:site", &table, &DesignOptions::default()).unwrap_err();
    assert!(error.to_string().contains("each reference level"), "{error}");
}

#[test]
fn between_columns_can_omit_the_twin_of_a_term() {
    let wide = design("age * (site + sex) + (1 | subject)", &build_site_table(20));
    assert_eq!(wide.between_columns().unwrap().ncols(), 1 + 19 + 1);
    assert_eq!(wide.select_between_columns(|term| term.name != "age:site").unwrap().ncols(), 2);
}
