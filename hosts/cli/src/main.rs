//! The `bytefusion` command: DataFusion's SQL with bytefusion's functions built in.

use std::process::ExitCode;

use bytefusion_cli::Flags;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    bytefusion_cli::run(Flags::parse_from(bytefusion_cli::arguments()), |_| Ok(()))
}
