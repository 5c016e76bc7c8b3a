//! Matching, ordering and listing the names that users type.

use std::cmp::Ordering;
use std::fmt::Display;

use unicode_normalization::UnicodeNormalization;

use super::parse_number;

/// How many items a message lists before it counts the rest.
const LISTED: usize = 12;

/// What is left of `text` without the differences that a reader overlooks: letter case, how accents are stored, runs
/// of spaces, and a full stop at the end.
pub(super) fn folded(text: &str) -> String {
    let plain = text.nfkc().collect::<String>().to_lowercase();
    plain.trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The positions of `wanted` among `names`: those spelt the same or, failing that, those that look the same.
pub(super) fn matches(wanted: &str, names: &[impl AsRef<str>]) -> Vec<usize> {
    let positions = |same: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&i| same(names[i].as_ref())).collect();
    let exact: Vec<usize> = positions(&|name| name == wanted);
    let wanted = folded(wanted);
    if exact.is_empty() { positions(&|name| folded(name) == wanted) } else { exact }
}

/// The position of `wanted` among `names`, in any letter case, if there is just one.
pub fn find_name(wanted: &str, names: &[impl AsRef<str>]) -> Option<usize> {
    match matches(wanted, names)[..] {
        [index] => Some(index),
        _ => None,
    }
}

/// The end of a message about an unknown name: the nearest of `names` if one is near, or else the choices.
pub fn suggest(wanted: &str, names: &[impl AsRef<str>]) -> String {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&wanted, &name);
        // `age` for `Age (years)`: many edits, but the same start.
        let extends = wanted.len().min(name.len()) >= 3 && (name.starts_with(&wanted) || wanted.starts_with(&name));
        if extends { edits.max(0.6) } else { edits }
    };
    let scored = names.iter().rev().map(|name| (likeness(name.as_ref()), name.as_ref()));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= 0.6 => format!("did you mean `{name}`?"),
        Some(_) => format!("the choices are {}", list_some(names.iter().map(|name| format!("`{}`", name.as_ref())))),
        None => "there is none to choose from".into(),
    }
}

/// The first few of `items`, separated by commas, and a count of the rest.
pub fn list_some(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(LISTED).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => listed,
        rest => format!("{listed} and {rest} more"),
    }
}

/// The order of levels and subject IDs: numbers by value, then text without regard to case. Only equal texts tie.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    if a == b {
        return Ordering::Equal;
    }
    let by_meaning = match (parse_number(a), parse_number(b)) {
        (Some(a), Some(b)) => a.total_cmp(&b),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => a.chars().flat_map(char::to_lowercase).cmp(b.chars().flat_map(char::to_lowercase)),
    };
    by_meaning.then_with(|| a.cmp(b))
}
