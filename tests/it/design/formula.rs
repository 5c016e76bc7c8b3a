//! The grammar of formulas and contrasts.

use longshape::design::{DesignOptions, Formula, Response, Source, parse_contrast};
use proptest::prelude::*;

use super::{study, try_design};
use crate::support::seeded;

const COLUMNS: [&str; 6] = ["(Intercept)", "age", "age:groupHIGH", "groupnon-carrier", "ns(age, 3)1", "x.rate"];

#[test]
fn responses_are_columns_measures_and_their_logs() {
    let formula = Formula::parse("cbind(a, `b c`, log(volume(l, r)), area(l), log(icv)) ~ 1 + (1 | id)").unwrap();
    let names: Vec<String> = formula.responses().iter().map(Response::to_string).collect();
    assert_eq!(names, ["a", "b c", "log(volume(l, r))", "area(l)", "log(icv)"]);
    assert_eq!(formula.responses()[2], Response { source: Source::Volume(vec!["l".into(), "r".into()]), log: true });
    assert_eq!(formula.group(), Some("id"));
    assert_eq!(Response::parse_list("a,`b c`, log(volume(l,r))").unwrap(), formula.responses()[..3]);
}

#[test]
fn typeset_signs_quotes_and_freesurfer_names_are_understood() {
    let formula = Formula::parse("'left putamen' ∼ âge × sex − 1 + (1 | fsid-base)").unwrap();
    assert_eq!(formula.responses()[0].columns(), ["left putamen"]);
    assert_eq!(formula.group(), Some("fsid-base"));
}

#[test]
fn an_error_points_at_the_place() {
    let message = Formula::parse("é ~ age + * sex").unwrap_err().to_string();
    assert_eq!(message, "expected the name of a column\n  é ~ age + * sex\n            ^");
}

#[test]
fn mistakes_get_their_remedy() {
    let deep = format!("y ~ {}a{}", "(".repeat(5000), ")".repeat(5000));
    let wide = format!("y ~ {}", (0..40).map(|k| format!("x{k}")).collect::<Vec<_>>().join(" * "));
    for (formula, remedy) in [
        ("age + sex", "needs a response and `~`"),
        ("a + b ~ age", "cbind(a, b)"),
        ("cbind(a, a) ~ age", "listed twice"),
        ("y ~ age + age^2", "I(age^2)"),
        ("y ~ poly(age, 2)", "ns(x, df)"),
        ("y ~ log(age + 1)", "add anything else to the table"),
        ("y ~ .", "name each column"),
        ("y ~ age at scan", "backticks"),
        ("y ~ age + cag-repeats", "backticks"),
        ("y ~ age + 1 | id", "goes in parentheses"),
        ("y ~ age * (1 | id)", "stands on its own"),
        ("y ~ (age + sex", "expected `)`"),
        ("y ~ 0", "no fixed term"),
        ("y ~ age + (1 | id) + (1 | site)", "factor(site)"),
        ("y ~ age + (1 | site) + (age | id)", "factor(site)"),
        ("y ~ age + (1 | site/id)", "factor(site)"),
        (&deep, "limit of 32"),
        (&wide, "limit of 1024"),
    ] {
        let message = Formula::parse(formula).unwrap_err().to_string();
        assert!(message.contains(remedy), "{formula}: {message}");
    }
}

#[test]
fn contrasts_become_weights() {
    for (text, weights) in [
        ("age:groupHIGH - age", [0.0, -1.0, 1.0, 0.0, 0.0, 0.0]),
        ("0.5*age + .5 * x.rate", [0.0, 0.5, 0.0, 0.0, 0.0, 0.5]),
        ("(age+groupnon-carrier)/2-(Intercept)", [-1.0, 0.5, 0.0, 0.5, 0.0, 0.0]),
        ("-ns(age,3)1 * 1e1 = 0", [0.0, 0.0, 0.0, 0.0, -10.0, 0.0]),
        ("`AGE:grouphigh` = age", [0.0, -1.0, 1.0, 0.0, 0.0, 0.0]),
    ] {
        assert_eq!(parse_contrast(text, &COLUMNS).unwrap(), weights, "{text}");
    }
}

#[test]
fn a_wrong_contrast_names_the_cause() {
    for (text, cause) in [
        ("age - age:groupHIHG", "did you mean `age:groupHIGH`?"),
        ("age * x.rate", "only by a number"),
        ("age - 1", "constant"),
        ("age - age", "weight 0"),
        ("age / 0", "not finite"),
        ("2 age", "2 * name"),
        ("", "expected the name"),
    ] {
        let message = parse_contrast(text, &COLUMNS).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

/// Terms by the grammar, over the study's columns, whether or not they make sense.
fn terms() -> impl Strategy<Value = String> {
    let variable = "age|Age|sex|group|cag|0|1|visit|factor\\((site|visit|sex)\\)|log\\((age|sex)\\)|I\\(age\\^[23]\\)|ns\\((age|visit), [1-4]\\)";
    variable.prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), "[-+*:+]", inner, "(\\^2)?").prop_map(|(a, sign, b, power)| format!("({a} {sign} {b}){power}"))
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_text_panics_a_parser(text in "(y ~ )?([-+*:^()|~,`'=/. 012é−]|age|x.rate|ns\\(|I\\(|log\\(|cbind\\(|\\PC){0,16}") {
        let messages = [Formula::parse(&text).err(), Response::parse_list(&text).err(), parse_contrast(&text, &COLUMNS).err()];
        prop_assert!(messages.iter().flatten().all(|error| !error.to_string().is_empty()));
    }

    #[test]
    fn any_accepted_design_has_full_rank(fixed in terms(), random in "(1|age|0 \\+ visit|sex|age \\+ visit) \\|\\|?", within: bool) {
        let options = DesignOptions { within, ..DesignOptions::default() };
        if let Ok(design) = try_design(&format!("{fixed} + ({random} subject)"), &study(), &options) {
            prop_assert_eq!(design.columns.len(), design.x.ncols());
            let mut x = &design.x * &design.from_contrasts;
            x.column_iter_mut().for_each(|mut column| _ = column.normalize_mut());
            prop_assert_eq!(x.rank(1e-10), design.columns.len());
        }
    }
}
