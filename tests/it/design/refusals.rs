//! Designs that the data cannot support, each refused with its cause.

use std::path::Path;

use longshape::design::DesignOptions;
use longshape::table::Table;

use super::{design, rows_of, study, try_design, with_column, with_numbers};

#[track_caller]
fn assert_refused_with(options: &DesignOptions, terms: &str, table: &Table, causes: &[&str]) {
    let message = try_design(terms, table, options).map(|design| design.columns).unwrap_err().to_string();
    assert!(causes.iter().all(|cause| message.contains(cause)), "{message}");
}

#[track_caller]
fn assert_refused(terms: &str, table: &Table, causes: &[&str]) {
    assert_refused_with(&DesignOptions::default(), terms, table, causes);
}

fn with_cell(table: &Table, column: &str, at: usize, text: &str) -> Table {
    with_column(table, column, |row, old| if row == at { text.into() } else { old(column) })
}

fn keeping(table: &Table, keep: impl Fn(&Vec<String>) -> bool) -> Table {
    Table::from_rows(&table.names(), rows_of(table).into_iter().filter(keep).collect(), Path::new("")).unwrap()
}

#[test]
fn all_problems_with_columns_come_at_once() {
    let table = with_cell(&with_cell(&study(), "age", 6, "4O.5"), "group", 1, "CTRL");
    let causes = ["3 problems", "row 7: `4O.5` in column `age`", "`CTRL`", "letter case", "did you mean `subject`?"];
    assert_refused("age + group + (1 | subjct)", &table, &causes);
}

#[test]
fn numbers_with_text_never_become_a_factor_unasked() {
    assert_refused("age", &with_column(&study(), "age", |_, old| old("age") + " y"), &["without units"]);
    let dates = with_column(&study(), "date", |row, _| format!("2013-01-{:02}", row % 28 + 1));
    assert_refused("date", &dates, &["time since baseline"]);
    let mixed = with_cell(&study(), "site", 0, "B");
    assert_refused("site", &mixed, &["`B`", "factor(site)"]);
    assert_eq!(design("factor(site)", &mixed).x.ncols(), 3);
}

#[test]
fn constant_covariates_are_named() {
    let table = with_column(&with_column(&study(), "field", |_, _| "3".into()), "sex", |_, _| "F".into());
    assert_refused("age + field + sex", &table, &["`field` is constant", "`sex` is constant"]);
}

#[test]
fn an_aliased_column_is_named_with_its_sources_in_any_unit() {
    for scale in [1e-9, 365.25, 1e9] {
        let table = with_numbers(&study(), "days", "age", |age| age * scale);
        assert_refused("sex + age + cag + days", &table, &["`days` is aliased: it follows from `age`;"]);
    }
    assert_refused("sex:group", &study(), &["write `sex * group`"]);
}

#[test]
fn a_rounded_copy_of_a_column_gets_a_note() {
    let table = with_numbers(&study(), "days", "age", |age| (age * 365.25).round());
    assert!(design("age + days + (1 | subject)", &table).notes[0].contains("`days` nearly follows from `age`"));
}

#[test]
fn a_level_in_one_row_gets_a_note() {
    let design = design("age + group + (1 | subject)", &with_cell(&study(), "group", 4, "Hihg"));
    assert_eq!(design.notes, ["the table, row 5: no other row has group `Hihg`; check its spelling"]);
    assert_refused(
        "age * group",
        &with_cell(&study(), "group", 4, "Hihg"),
        &["row 5: no other row has group `Hihg`", "aliased"],
    );
}

#[test]
fn an_empty_cell_is_named() {
    let table = keeping(&study(), |row| row[0] != "M" || row[1] != "ctrl");
    assert_refused("sex * group", &table, &["`sex:group` has an empty cell", "(sex = M, group = ctrl)"]);
    assert_eq!(design("sex + group", &table).x.ncols(), 4);
}

#[test]
fn a_model_that_depends_on_the_reference_is_refused() {
    assert_refused("age:cag + age:group", &study(), &["each reference level", "age * group"]);
}

#[test]
fn a_slope_on_a_baseline_value_is_refused_in_any_unit() {
    for scale in [1e-9, 1.0, 1e9] {
        let table = with_numbers(&study(), "baseline", "cag", |cag| cag * scale);
        assert_refused("age + (baseline | subject)", &table, &["`baseline` never changes within a subject"]);
    }
}

#[test]
fn random_effects_need_enough_visits_and_subjects() {
    let visits = |last: &'static str| keeping(&study(), move |row| row[6].as_str() <= last);
    assert_refused("age + (1 | subject)", &visits("1"), &["no value of `subject` has two rows"]);
    assert_refused("visit + (visit | subject)", &visits("2"), &["too few distinct visits", "(1 | subject)"]);
    assert_eq!(design("age + (age | subject)", &visits("2")).z.ncols(), 2, "ages that vary identify a slope");
    assert_refused("age + (1 | subject)", &with_column(&study(), "subject", |_, _| "a".into()), &["several subjects"]);
    assert_refused("factor(subject) + (1 | subject)", &study(), &["too few subjects"]);
}

#[test]
fn random_parts_have_limits() {
    assert_refused("age + (age + I(age^2) + visit | subject)", &study(), &["4 columns", "limit is 3"]);
    assert_refused("age + (age | subject) + (0 + visit | subject)", &study(), &["all correlated"]);
    assert_refused("age + (1 | subject) + (1 | subject)", &study(), &["repeats"]);
}

#[test]
fn too_few_rows_and_too_many_columns_are_counted() {
    let table = keeping(&study(), |row| row[6] == "1" && row[3].len() == 1);
    assert_refused("age * sex * group", &table, &["too few rows: 9", "12 fixed columns"]);
    assert_refused("factor(subject) * sex * group * age * cag", &study(), &["1152 fixed columns", "limit is 1024"]);
    assert_refused("age", &with_column(&study(), "age", |_, _| "NA".into()), &["no row has all", "no value for age"]);
}

#[test]
fn functions_check_their_values() {
    assert_refused("log(cag)", &with_cell(&study(), "cag", 2, "0"), &["row 3: log(cag) needs values above 0"]);
    assert_refused("ns(site, 4)", &study(), &["lower its df"]);
    assert_refused("I(cag^2)", &with_cell(&study(), "cag", 2, "1e200"), &["too large"]);
    assert_refused("age + y", &with_numbers(&study(), "y", "cag", |cag| cag), &["both sides"]);
}

#[test]
fn options_must_suit_their_covariates() {
    let options = DesignOptions {
        references: vec![("group".into(), "CTLR".into()), ("age".into(), "40".into())],
        centers: vec![("sex".into(), 1.0), ("icv".into(), 1.0)],
        time: Some("sex".into()),
        within: false,
    };
    let causes = ["5 problems", "did you mean `ctrl`?", "use --center", "use --reference", "`icv`", "--time"];
    assert_refused_with(&options, "age + sex + group", &study(), &causes);
    let within = DesignOptions { within: true, ..DesignOptions::default() };
    assert_refused_with(&within, "sex + (1 | subject)", &study(), &["--within needs time"]);
    assert_refused_with(&within, "age", &study(), &["change within subjects"]);
}
