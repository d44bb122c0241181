//! The `bytefusion` command: DataFusion's SQL with bytefusion's functions built in.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    bytefusion_cli::main(std::env::args_os()).into()
}
