//! The `bytefusion` command, as a shell runs it.

mod blobs;
mod clients;
mod grouping;
mod jobs;
mod messages;
mod scripts;
mod server;
mod stores;
mod tables;
#[cfg(unix)]
mod terminal;
mod writes;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

fn command() -> Command {
    let bundled = std::env::var_os("BYTEFUSION_BIN");
    let mut command = Command::new(bundled.unwrap_or(env!("CARGO_BIN_EXE_bytefusion").into()));
    command.current_dir(repository());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn repository() -> PathBuf {
    let here = std::env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("sql/triage.sql").exists()).unwrap().into()
}

#[derive(Debug)]
struct Outcome {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

fn finish(command: &mut Command, stdin: &[u8]) -> Outcome {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Outcome { succeeded: output.status.success(), stdout, stderr }
}

fn run(arguments: &[&str]) -> Outcome {
    finish(command().args(arguments), b"")
}

fn run_file(script: &[u8]) -> Outcome {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("job.sql");
    std::fs::write(&path, script).unwrap();
    run(&["-q", "--format", "csv", "-f", path.to_str().unwrap()])
}

/// The results of all statements.
#[track_caller]
fn csv(command: &mut Command, sql: &str) -> String {
    let outcome = finish(command.args(["-q", "--format", "csv", "-c", sql]), b"");
    assert!(outcome.succeeded, "{sql}: {outcome:?}");
    outcome.stdout
}

#[track_caller]
fn failure(command: &mut Command, sql: &str) -> String {
    let outcome = finish(command.args(["-q", "-c", sql]), b"");
    assert!(!outcome.succeeded, "{sql}: {outcome:?}");
    outcome.stderr
}

fn inside(folder: &TempDir) -> Command {
    let mut command = command();
    command.current_dir(folder);
    command
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
