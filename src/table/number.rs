//! Numbers and missing values as spreadsheets write them, with a decimal point or a decimal comma.

/// What statistics packages, databases and spreadsheets write for a missing value.
const MISSING: [&str; 18] = [
    "", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "NaN", "nan", "NAN", "#N/A", "<NA>", "NULL", "null", "#NULL!",
    ".", "?",
];

/// The whole parts of the numbers that stand for a missing value in clinical data, with either sign.
const CODES: [f64; 11] = [99.0, 777.0, 888.0, 999.0, 7777.0, 8888.0, 9998.0, 9999.0, 88888.0, 99999.0, 999999.0];

/// Marks between thousands that cannot be taken for a decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The mark between a number's whole and fractional parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// What a file as a whole shows of its decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Evidence {
    /// Some column can only be read with this mark, and none only with the other.
    Shown(Mark),
    /// No column tells, but the separator makes this mark the usual one.
    Usual(Mark),
    /// Columns differ.
    Mixed,
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.contains(&cell)
}

/// The rows whose value is one of the usual codes for a missing value and cannot belong with the others: it is further
/// from them than they spread, or it alone is negative.
pub(super) fn missing_codes(values: &[Option<f64>]) -> Vec<usize> {
    let is_code = |value: f64| {
        let fraction = value.abs().fract();
        value == -9.0
            || CODES.contains(&value.abs().trunc())
                && [0.0, 0.9, 0.99].iter().any(|nines| (fraction - nines).abs() < 1e-6)
    };
    let others = values.iter().flatten().filter(|&&value| !is_code(value));
    let (least, most) = others.fold((f64::MAX, f64::MIN), |(least, most), &value| (value.min(least), value.max(most)));
    let is_apart = |value: f64| (least - value).max(value - most) > most - least || value < 0.0 && least >= 0.0;
    let is_suspect = |&row: &usize| values[row].is_some_and(|value| least < most && is_code(value) && is_apart(value));
    (0..values.len()).filter(is_suspect).collect()
}

/// A finite number in plain notation, such as `-1.5e3`.
pub fn parse_number(text: &str) -> Option<f64> {
    // Adding zero turns -0 into 0, so that the two sort together.
    fast_float2::parse::<f64, _>(text).ok().filter(|value| value.is_finite()).map(|value| value + 0.0)
}

/// Whether `cell` is a number with either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    read(cell, Mark::Point).or_else(|| read(cell, Mark::Comma)).is_some()
}

/// The value of `cell` if `mark` is the decimal mark. The other mark may then stand between thousands.
pub(super) fn read(cell: &str, mark: Mark) -> Option<f64> {
    if (mark == Mark::Point || !cell.contains('.'))
        && let Some(value) = parse_number(cell)
    {
        return Some(value);
    }
    let (decimal, thousands) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (sign, unsigned) = match cell.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
        return None;
    }
    let (whole, fraction) = unsigned.split_once(decimal).map_or((unsigned, None), |(a, b)| (a, Some(b)));
    let groups: Vec<&str> = whole.split(|c| c == thousands || SPACERS.contains(&c)).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !leads || !digits || rest.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
    parse_number(&format!("{sign}{}{fraction}", groups.concat()))
}

/// The first cell that is a number with `mark` and not with the other mark.
pub(super) fn first_needing(cells: &[String], mark: Mark) -> Option<usize> {
    let other = if mark == Mark::Point { Mark::Comma } else { Mark::Point };
    cells.iter().position(|cell| cell.contains(['.', ',']) && read(cell, mark).is_some() && read(cell, other).is_none())
}

/// The decimal mark that the file's columns of numbers show.
pub(super) fn decimal_mark(columns: &[Vec<String>], semicolons: bool) -> Evidence {
    let shows = |mark| {
        columns.iter().any(|cells| {
            cells.iter().all(|cell| is_missing(cell) || read(cell, mark).is_some())
                && first_needing(cells, mark).is_some()
        })
    };
    match (shows(Mark::Point), shows(Mark::Comma)) {
        (true, true) => Evidence::Mixed,
        (true, false) => Evidence::Shown(Mark::Point),
        (false, true) => Evidence::Shown(Mark::Comma),
        (false, false) => Evidence::Usual(if semicolons { Mark::Comma } else { Mark::Point }),
    }
}
