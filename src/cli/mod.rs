//! The command line: arguments in, one library call, a table out.

mod check;
mod demo;
mod devices;
mod fit;
mod fit_text;
mod grid;
mod growth;
mod predict;
mod progress;
mod simulate;
mod study;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use longshape::Result;

use progress::Terminal;

/// Longitudinal shape analysis: which covariates matter, and where and how fast a surface changes.
#[derive(Parser)]
#[command(version, propagate_version = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Number of threads; it never changes a result [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a synthetic study and analyse it
    Demo(demo::Arguments),
    /// Find which covariates matter for shapes or numbers, and map the change
    Fit(Box<fit::Arguments>),
    /// Rank every subset of the columns for a numeric response by AIC and BIC
    Compare(Box<fit::CommonArguments>),
    /// Fit growth curves to one or more features
    Growth(Box<growth::Arguments>),
    /// Predict from a saved result
    Predict(predict::Arguments),
    /// Verify a study as a fit would, without fitting, and list all problems at once
    #[command(mut_arg("out", |out| out.required(false)))]
    Check(Box<fit::Arguments>),
    /// Write a synthetic cohort of meshes, with the truth beside it
    Simulate(simulate::Arguments),
    /// List the processor and the GPU adapters
    Devices,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Runs the command and returns the text for standard output.
    fn run(self, terminal: &Terminal) -> Result<String> {
        match self {
            Self::Demo(arguments) => arguments.run(terminal),
            Self::Fit(arguments) => arguments.run(terminal),
            Self::Compare(arguments) => arguments.compare(terminal),
            Self::Devices => Ok(devices::describe()),
            Self::Growth(arguments) => arguments.run(terminal),
            Self::Predict(arguments) => arguments.run(terminal),
            Self::Check(arguments) => arguments.check(terminal),
            Self::Simulate(arguments) => arguments.run(terminal),
            Self::Completions { shell } => Ok(completions(shell)),
        }
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Arguments as clap::CommandFactory>::command(), "longshape", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let terminal = Terminal::new();
    let threads = arguments.threads.map_or(0, usize::from);
    let outcome = match rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global() {
        Ok(()) => arguments.command.run(&terminal),
        Err(error) => Err(longshape::Error::input(format!("cannot start {threads} threads: {error}"))),
    };
    terminal.finish();
    match outcome {
        Ok(text) => {
            // The results are on disk by now, so a closed pipe is no failure.
            let _ = std::io::stdout().write_all(text.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
