//! The tables of `docs/performance.md`: `cargo bench --bench speed -- [fit] [large] [reml] [scaling] [host] [gpu] [--seed S]`.
//!
//! All data are synthetic, and drawn from a fresh seed unless one is given. The `gpu` table needs nothing but this
//! program: no toolchain, no peer and no network.

mod fit;
mod gpu;
mod host;
mod peers;
mod reml;
mod scaling;
mod workload;

use std::time::{Instant, SystemTime};

use clap::Parser;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// In the order in which they run: a child's peak memory starts at that of this process, so that must still be small.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Table {
    /// Whole commands, by stage
    Fit,
    /// One corpus of 20,000 scans with four structures, which takes 8 GB of disk
    Large,
    /// REML on one core, beside mixeff-rs and lme4
    Reml,
    /// Many sites beside few, and many visits beside few
    Scaling,
    /// The host's share of a fit on the GPU, and the bytes that it uploads; a software adapter will do
    Host,
    /// The GPU beside the CPU, with a check that they agree
    Gpu,
}

#[derive(Parser)]
struct Arguments {
    /// The tables to print
    #[arg(value_enum, default_values = ["fit", "reml", "scaling", "host", "gpu"])]
    tables: Vec<Table>,
    /// The seed of the data [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// The GPU adapter, by a part of its name
    #[arg(long)]
    adapter: Option<String>,
    /// Only the rows whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Outcome {
    let Arguments { mut tables, seed, adapter, only, .. } = Arguments::parse();
    tables.sort();
    let seed = seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    println!("Seed {seed}; {}, {} threads", longshape::engine::Engine::cpu().name(), rayon::current_num_threads());
    tables.into_iter().try_for_each(|table| match table {
        Table::Reml => reml::table(seed, &only),
        Table::Fit => fit::table(seed, &only),
        Table::Gpu => gpu::print_tables(seed, adapter.as_deref(), &only),
        Table::Scaling => scaling::print_tables(seed),
        Table::Host => host::print_table(seed, adapter.as_deref()),
        Table::Large => fit::large(seed),
    })
}

/// The result of `work`, and the least time of `runs` runs.
fn fastest<T>(runs: usize, mut work: impl FnMut() -> longshape::Result<T>) -> Outcome<(T, f64)> {
    let mut timed = || {
        let started = Instant::now();
        work().map(|result| (result, started.elapsed().as_secs_f64()))
    };
    let mut best = timed()?;
    for _ in 1..runs {
        best.1 = best.1.min(timed()?.1);
    }
    Ok(best)
}

fn on_one_core<T: Send>(work: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(work)
}

fn print_header(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|---{}|", columns.join(" | "), "|--:".repeat(columns.len() - 1));
}

fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}
