//! Runs the real binary in a temporary folder, and reads what it writes.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::support::longshape;

/// A folder in which the binary runs.
pub struct Bench(tempfile::TempDir);

/// What a command printed.
pub struct Printed {
    pub out: String,
    pub errors: String,
}

impl Bench {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, contents: &str) -> Self {
        let bench = Self::new();
        bench.write(name, contents);
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a command line that is split at spaces, but not within single quotes. Outside them, `~` stands for a
    /// space within an argument.
    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Printed {
        self.run_with_environment(code, line, &[])
    }

    /// The same with these environment variables.
    #[track_caller]
    pub fn run_with_environment(&self, code: i32, line: &str, variables: &[(&str, &str)]) -> Printed {
        let arguments = line.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().map(|argument| argument.replace('~', " ")).collect(),
            _ => vec![part.to_owned()],
        });
        let assert =
            longshape().current_dir(self.0.path()).args(arguments).envs(variables.iter().copied()).assert().code(code);
        let [out, errors] = [&assert.get_output().stdout, &assert.get_output().stderr];
        Printed { out: String::from_utf8_lossy(out).into(), errors: String::from_utf8_lossy(errors).into() }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Printed {
        self.exits(0, line)
    }

    #[track_caller]
    pub fn fails(&self, line: &str, expected: &str) {
        let errors = self.exits(1, line).errors;
        assert!(errors.contains(expected), "`{expected}` is not in: {errors}");
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn rows(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    pub fn numbers(&self, name: &str, column: &str) -> Vec<f64> {
        self.rows(name).iter().map(|row| row[column].parse().unwrap()).collect()
    }
}
