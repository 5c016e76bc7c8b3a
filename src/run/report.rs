//! What a report says of its run: the settings, and the command line that reproduces it.

use std::fmt::Display;
use std::path::Path;

use clap::ValueEnum;

use super::fit::FitOptions;
use super::growth::GrowthOptions;
use crate::growth::Model;
use crate::output::report::Settings;
use crate::shape::ShapeOptions;
use crate::study::StudyOptions;

/// The words of a command line.
struct Command(Vec<String>);

impl Command {
    fn new(verb: &str, table: &Path) -> Self {
        let table = table.display().to_string();
        Self(vec!["longshape".into(), verb.into(), if table.starts_with('-') { format!("./{table}") } else { table }])
    }

    fn flag(&mut self, name: &str, is_set: bool) {
        self.0.extend(is_set.then(|| format!("--{name}")));
    }

    fn each(&mut self, name: &str, values: impl IntoIterator<Item = impl Display>) {
        for value in values.into_iter().map(|value| value.to_string()) {
            // On its own, a value with a leading hyphen would pass for an option.
            match value.starts_with('-') {
                true => self.0.push(format!("--{name}={value}")),
                false => self.0.extend([format!("--{name}"), value]),
            }
        }
    }

    fn pairs(&mut self, name: &str, pairs: &[(String, impl Display)]) {
        self.each(name, pairs.iter().map(|(key, value)| format!("{key}={value}")));
    }

    fn unless<T: Display + PartialEq>(&mut self, name: &str, value: T, default: T) {
        self.each(name, (value != default).then_some(value));
    }

    fn choice<T: ValueEnum + Default + PartialEq>(&mut self, name: &str, value: T) {
        let chosen = value.to_possible_value().filter(|_| value != T::default());
        self.each(name, chosen.iter().map(|chosen| chosen.get_name()));
    }

    /// Quoted for a POSIX shell. The result goes to a new folder, since the report's own is taken.
    fn line(mut self) -> String {
        self.each("out", ["reproduced"]);
        let quoter = shlex::Quoter::new().allow_nul(true);
        quoter.join(self.0.iter().map(String::as_str)).expect("only a NUL cannot be quoted")
    }
}

impl FitOptions {
    /// The settings of a report. `verb` is `fit` or `compare`.
    pub(super) fn settings(&self, verb: &str) -> Settings<'_> {
        let Self { formula, study, shape, at, .. } = self;
        Settings { formula, study, shape, at, command: self.command(verb) }
    }

    // Every field is named, so that a new option cannot be forgotten here.
    fn command(&self, verb: &str) -> String {
        let Self { table, formula, study, shape, at, device, adapter, out: _, force: _ } = self;
        let StudyOptions { align, design, join, meshes, skip_missing, surfaces } = study;
        let ShapeOptions { select, level, keep, test, contrasts, tfce, save_subjects, flips, seed } = shape;
        let (mut command, default) = (Command::new(verb, table), ShapeOptions::default());
        command.0.push(formula.clone());
        command.choice("align", *align);
        command.each("time", &design.time);
        command.pairs("reference", &design.references);
        command.pairs("center", &design.centers);
        command.flag("within", design.within);
        command.each("join", join.iter().map(|path| path.display()));
        command.pairs("mesh", meshes);
        command.flag("skip-missing", *skip_missing);
        command.each("surface", surfaces.iter().map(|path| path.display()));
        command.choice("select", *select);
        command.unless("level", *level, default.level);
        command.each("keep", keep);
        command.unless("flips", *flips, default.flips);
        command.unless("seed", *seed, default.seed);
        if verb == "fit" {
            command.each("at", at);
            command.each("test", test);
            command.each("contrast", contrasts);
            command.flag("tfce", *tfce);
            command.flag("save-subjects", *save_subjects);
            command.choice("device", *device);
            command.each("adapter", adapter);
        }
        command.line()
    }
}

impl GrowthOptions {
    /// The command line that fits `model`, the chosen one, in the same way.
    pub(super) fn command(&self, model: &Model) -> String {
        let (columns, default) = (&self.columns, Model::default());
        let random = |model: &Model| match &model.random[..] {
            [] => "none".to_owned(),
            random => random.iter().map(|parameter| parameter.name()).collect::<Vec<_>>().join(","),
        };
        let mut command = Command::new("growth", &self.table);
        command.each("subject", [&columns.subject]);
        command.each("time", [&columns.time]);
        command.each("features", [&columns.features]);
        command.unless("covariates", columns.covariates.as_str(), "");
        command.pairs("reference", &columns.references);
        command.pairs("center", &columns.centers);
        command.flag("skip-missing", columns.skip_missing);
        command.unless(
            "curve",
            if self.plan.curves.len() > 1 { "best" } else { model.curve.name() },
            default.curve.name(),
        );
        command.unless("random", random(model), random(&default));
        command.choice("method", model.method);
        command.unless("origin", model.origin, default.origin);
        command.flag("shared-noise", model.shared_noise);
        command.each("contrast", &self.plan.contrasts);
        command.each("validate", self.validate.iter().map(|path| path.display()));
        command.line()
    }
}
