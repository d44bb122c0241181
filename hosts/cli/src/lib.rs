//! The `bytefusion` command, which the Python package and the client of a cluster share. This
//! library can change in any release.

mod flags;
mod interrupt;
mod output;
mod progress;
mod prompt;
mod script;
mod session;
mod table;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use clap::Parser;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;

pub use flags::{Flags, arguments, size};
use interrupt::{Outcome, Runner};
use script::Script;
use session::Session;

/// The whole command. Gives the process's exit status.
pub fn main(given: impl IntoIterator<Item = OsString>) -> u8 {
    run(Flags::parse_from(arguments(given)), |_| Ok(()))
}

/// Does what the flags say, in a session that `adapt` may change first.
pub fn run(flags: Flags, adapt: impl FnOnce(&SessionContext) -> Result<()>) -> u8 {
    start_logging("error,bytefusion=warn,ballista_core=off");
    exit_status(Runner::new().and_then(|runner| {
        let outcome = run_with(&runner, &flags, adapt);
        runner.stop();
        outcome
    }))
}

/// Logs to standard error. `RUST_LOG` overrides `filter`.
pub fn start_logging(filter: &str) {
    struct AboveProgress;

    impl Write for AboveProgress {
        fn write(&mut self, record: &[u8]) -> io::Result<usize> {
            note(String::from_utf8_lossy(record).trim_end());
            Ok(record.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    // A Python process may have a logger already.
    _ = env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(filter))
        .target(env_logger::Target::Pipe(Box::new(AboveProgress)))
        .format_timestamp(None)
        .format_target(false)
        .try_init();
}

/// Reports an error, if there is one.
pub fn exit_status(outcome: Result<()>) -> u8 {
    match outcome {
        Ok(()) => 0,
        // What a shell reports for SIGPIPE.
        Err(error) if reader_has_left(&error) => 141,
        Err(error) => {
            report(&error);
            1
        }
    }
}

fn run_with(
    runner: &Runner,
    flags: &Flags,
    adapt: impl FnOnce(&SessionContext) -> Result<()>,
) -> Result<()> {
    // Scripts are read first: their paths do not follow --data-path, and a missing one stops all.
    let interactive = !flags.has_scripts() && io::stdin().is_terminal();
    let mut scripts = flags
        .startup_files()
        .iter()
        .chain(&flags.file)
        .map(|path| Script::from_file(path))
        .collect::<Result<Vec<_>>>()?;
    scripts.extend(flags.command.iter().map(|sql| Script::from_argument(sql)));
    if !flags.has_scripts() && !interactive {
        scripts.push(Script::from_stdin()?);
    }
    if let Some(folder) = &flags.data_path {
        std::env::set_current_dir(folder)
            .map_err(|error| script::unreadable(&folder.display(), error))?;
    }

    let session = Arc::new(Session::new(flags, adapt)?);
    let all = {
        let session = Arc::clone(&session);
        async move || {
            session.ctx.refresh_catalogs().await?;
            for (index, script) in scripts.iter().enumerate() {
                script.run(&session, index + 1 == scripts.len()).await?;
            }
            Ok(())
        }
    };
    if let Outcome::Interrupted(signal) = runner.run(!interactive, all)? {
        // Ending by the signal itself lets a shell's loop stop too.
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    if interactive { prompt::run(runner, &session) } else { Ok(()) }
}

/// As when the output goes to `head`.
fn reader_has_left(error: &DataFusionError) -> bool {
    let root = error.find_root();
    matches!(root, DataFusionError::IoError(error) if error.kind() == io::ErrorKind::BrokenPipe)
}

fn report(error: &DataFusionError) {
    note(&format!("Error: {}", bytefusion_standalone::message(error)));
}

/// Writes a line that is not a result. Unlike `eprintln!`, it survives a closed standard error.
fn note(text: &str) {
    let lines: Vec<_> = text.split('\n').map(table::visible).collect();
    progress::above(|| drop(writeln!(io::stderr(), "{}", lines.join("\n"))));
}
