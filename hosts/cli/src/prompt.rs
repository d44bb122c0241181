//! The interactive prompt.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use rustyline::Editor;
use rustyline::error::ReadlineError;

use crate::interrupt::{Outcome, Runner};
use crate::script::Script;
use crate::session::Session;
use crate::{note, report};

pub fn run(runner: &Runner, session: &Arc<Session>) -> Result<()> {
    let failed = |error: ReadlineError| exec_datafusion_err!("the prompt failed: {error}");
    let mut editor = Editor::new().map_err(failed)?;
    let history = history_file();
    if let Some(file) = &history {
        // There is none the first time.
        let _ = editor.load_history(file);
    }
    if !session.print_options.lock().quiet {
        let version = env!("CARGO_PKG_VERSION");
        note(&format!("bytefusion {version} on DataFusion {}", datafusion::DATAFUSION_VERSION));
    }

    loop {
        let dialect = session.ctx.task_ctx().session_config().options().sql_parser.dialect;
        editor.set_helper(Some(CliHelper::new(&dialect, session.print_options.lock().color)));
        let line = match editor.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        if !may_hold_credentials(&line) {
            editor.add_history_entry(line.trim_end()).map_err(failed)?;
        }
        if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
            log::info!("cannot save the history: {error}");
        }
        let session = Arc::clone(session);
        match runner.run(false, async move || answer(&session, &line).await) {
            Ok(Outcome::Finished(Next::Quit)) => return Ok(()),
            Ok(Outcome::Finished(Next::Prompt)) => {}
            Ok(Outcome::Interrupted(_)) => note("Interrupted"),
            Err(error) => report(&error),
        }
    }
}

/// As the options of a store do.
fn may_hold_credentials(line: &str) -> bool {
    let line = line.to_lowercase();
    let has = |words: [&str; 3]| words.iter().any(|word| line.contains(word));
    line.contains("options") && has(["aws.", "gcp.", "azure."]) && has(["key", "secret", "token"])
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::data_local_dir()?.join("bytefusion");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

enum Next {
    Prompt,
    Quit,
}

async fn answer(session: &Session, line: &str) -> Result<Next> {
    let Some(command) = line.strip_prefix('\\') else {
        return Script::from_argument(line).run(session, true).await.map(|()| Next::Prompt);
    };
    let unknown = || exec_err!("'\\{command}' is not a command; \\? lists them");
    let mut options = session.print_options.lock().clone();
    match command.trim().parse() {
        Err(()) | Ok(Command::ObjectStoreProfileMode(_)) => return unknown(),
        Ok(Command::Quit) => return Ok(Next::Quit),
        Ok(Command::Include(Some(file))) => {
            Script::from_file(Path::new(&file))?.run(session, true).await?
        }
        Ok(Command::ListTables) => session.execute("SHOW TABLES").await?,
        Ok(Command::DescribeTableStmt(table)) => {
            session.execute(&format!("DESCRIBE {table}")).await?
        }
        Ok(Command::SearchFunctions(name)) => note(&describe_function(session, &name)?),
        Ok(Command::ListFunctions) => note(&function_names(session)),
        Ok(Command::OutputFormat(None)) => note(&format!("The format is {:?}.", options.format)),
        Ok(Command::OutputFormat(Some(setting))) => match setting.parse::<OutputFormat>() {
            Ok(setting) => setting.execute(&mut options)?,
            Err(()) => return unknown(),
        },
        Ok(other) => other.execute(&session.ctx, &mut options).await?,
    }
    *session.print_options.lock() = options;
    Ok(Next::Prompt)
}

fn function_names(session: &Session) -> String {
    let state = session.ctx.state();
    let names = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
    let mut names: Vec<_> =
        names.chain(state.window_functions().keys()).map(String::as_str).collect();
    names.sort_unstable();
    names.join(" ")
}

fn describe_function(session: &Session, name: &str) -> Result<String> {
    let (state, name) = (session.ctx.state(), name.to_lowercase());
    let scalar = state.scalar_functions().get(&name).and_then(|udf| udf.documentation());
    let aggregate = state.aggregate_functions().get(&name).and_then(|udf| udf.documentation());
    let window = state.window_functions().get(&name).and_then(|udf| udf.documentation());
    let Some(manual) = scalar.or(aggregate).or(window) else {
        return exec_err!("there is no help for '{name}'; \\h lists the functions");
    };
    let arguments = manual.arguments.iter().flatten();
    let arguments: String = arguments.map(|(name, text)| format!("\n  {name}: {text}")).collect();
    Ok(format!("{}\n{}{arguments}", manual.syntax_example, manual.description))
}
