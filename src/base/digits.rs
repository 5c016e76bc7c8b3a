//! Numbers as people read them.

/// `value` to four significant digits, without trailing zeros. Whole digits are all kept, and NaN is `-`.
pub fn significant(value: f64) -> String {
    if value.is_nan() {
        return "-".into();
    }
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".into(),
        1e4..1e9 => format!("{value:.0}"),
        1e-4..1e4 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}
