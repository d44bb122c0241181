//! The `bytefusion` command: DataFusion's SQL with bytefusion's functions built in.

mod flags;
mod output;
mod prompt;
mod script;
mod session;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use datafusion::error::{DataFusionError, Result};

use flags::Flags;
use script::Script;
use session::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let filter = env_logger::Env::default().default_filter_or("error,bytefusion=warn");
    env_logger::Builder::from_env(filter).format_timestamp(None).format_target(false).init();

    match run(Flags::from_arguments()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_has_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> Result<()> {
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

    let session = Session::new(&flags).await?;
    for script in scripts {
        script.run(&session).await?;
    }
    if interactive {
        prompt::run(&session).await?;
    }
    Ok(())
}

/// As when the output goes to `head`.
fn reader_has_left(error: &DataFusionError) -> bool {
    let root = error.find_root();
    matches!(root, DataFusionError::IoError(error) if error.kind() == io::ErrorKind::BrokenPipe)
}

fn report(error: &DataFusionError) {
    note(&format!("Error: {}", error.strip_backtrace()));
}

/// Writes a line that is not a result. Unlike `eprintln!`, it survives a closed standard error.
fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
