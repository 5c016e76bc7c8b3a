//! Distinct names of bounded length, made from users' text for files and file formats.

use std::collections::HashSet;

/// The most bytes kept of a name. File systems and VTK allow 255, and the rest is left for suffixes.
const LONGEST: usize = 80;

/// Hands out names that differ from each other even where letter case is ignored.
#[derive(Clone, Debug, Default)]
pub struct UniqueNames {
    taken: HashSet<String>,
}

impl UniqueNames {
    /// Starts with these names taken.
    pub fn reserving(names: &[&str]) -> Self {
        Self { taken: names.iter().map(|name| folded(name)).collect() }
    }

    /// `wanted`, cut short if it is very long, and with `_2`, `_3` and so on if it is taken.
    pub fn take(&mut self, wanted: &str) -> String {
        let stem = &wanted[..wanted.floor_char_boundary(LONGEST)];
        let mut name = stem.to_owned();
        let mut copy = 1;
        while !self.taken.insert(folded(&name)) {
            copy += 1;
            name = format!("{stem}_{copy}");
        }
        name
    }

    /// A name for a file or folder, without extension, that is safe on Linux, macOS and Windows.
    pub fn file_stem(&mut self, text: &str) -> String {
        let characters: Vec<char> = text.chars().collect();
        let keep = |at: usize| match characters[at] {
            // Only a decimal point: other dots hide a file, leave the folder or pass for an extension.
            '.' => characters.get(at + 1).is_some_and(char::is_ascii_digit) && at > 0,
            '-' => at > 0,
            other => other.is_alphanumeric() || other == '+' || other == '=',
        };
        let mut stem: String = (0..characters.len()).map(|at| if keep(at) { characters[at] } else { '_' }).collect();
        if stem.is_empty() || is_windows_device(&stem) {
            stem.insert(0, '_');
        }
        let cut = stem[..stem.floor_char_boundary(LONGEST)].trim_end_matches('.');
        self.take(cut)
    }
}

/// Going through upper case also joins letters that have two lower-case forms.
fn folded(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

fn is_windows_device(stem: &str) -> bool {
    let base = stem.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let port = base.strip_suffix(char::is_numeric);
    matches!(base.as_str(), "CON" | "PRN" | "AUX" | "NUL") || matches!(port, Some("COM" | "LPT"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_stems_stay_in_their_folder_and_keep_ordinary_text() {
        let cases = [
            ("putamen_F_HIGH", "putamen_F_HIGH"),
            ("cag=40.5", "cag=40.5"),
            ("Größe", "Größe"),
            ("a/b", "a_b"),
            ("a\\b", "a_b"),
            ("..", "__"),
            (".5", "_5"),
            ("-rf", "_rf"),
            ("age:sexM", "age_sexM"),
            ("", "_"),
            ("nul", "_nul"),
            ("COM1.5", "_COM1.5"),
        ];
        for (text, expected) in cases {
            assert_eq!(UniqueNames::default().file_stem(text), expected);
        }
    }

    #[test]
    fn names_that_would_collide_are_numbered() {
        let mut names = UniqueNames::default();
        let stems = ["a/b", "a:b", "A_B", "a_b_2"].map(|text| names.file_stem(text));
        assert_eq!(stems, ["a_b", "a_b_2", "A_B_3", "a_b_2_2"]);
        let [first, second] = ["1", "2"].map(|end| names.file_stem(&("語".repeat(300) + end)));
        assert!(first != second && second.len() < 100);
    }
}
