//! The `longshape` command.

mod cli;

fn main() -> std::process::ExitCode {
    // Mesa's layer that reorders adapters prints errors wherever there is no desktop, and the order is not used.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    cli::main()
}
