use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;
use datafusion_cli::object_storage::is_stdin_location;
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;

const EXAMPLES: &str = "\
Examples:
  bytefusion -c \"SELECT filename, entropy(content) FROM read_blob('downloads') ORDER BY 2 DESC\"
  bytefusion -q --format csv -c \"SELECT encoding_name(body) FROM 'mail.parquet'\" > out.csv
  bytefusion -c \"COPY (SELECT filename, byte_stats(content) FROM read_blob('s3://in/')) TO 's3://out/stats.parquet'\"
  BYTEFUSION_DEVICE=gpu bytefusion -f job.sql

Settings come from `SET bytefusion.NAME = ...` or the variable BYTEFUSION_NAME; `SHOW ALL` lists them.
URLs of s3, gs, az, http and https work as paths, with credentials from the environment.";

/// SQL over binary columns, on a GPU if there is one.
///
/// Without -c or -f, it opens a prompt, or runs the script on standard input.
#[derive(Debug, Parser)]
#[command(name = "bytefusion", version, after_help = EXAMPLES)]
pub struct Flags {
    /// Run these statements, then exit
    #[arg(short, long, num_args = 1.., value_name = "SQL")]
    pub command: Vec<String>,

    /// Run these files, then exit
    #[arg(short, long, num_args = 1..)]
    pub file: Vec<PathBuf>,

    /// Run these files first, instead of the prompt's ~/.datafusionrc
    #[arg(short, long, num_args = 0.., value_name = "FILE")]
    rc: Option<Vec<PathBuf>>,

    /// The folder that relative paths in SQL start from
    #[arg(short = 'p', long, value_name = "FOLDER")]
    pub data_path: Option<PathBuf>,

    /// How to print results
    #[arg(long, value_enum, ignore_case = true, default_value_t = PrintFormat::Table)]
    pub format: PrintFormat,

    /// The most rows that a table shows, or `inf`. Other formats are never cut short
    #[arg(long, default_value = "40")]
    pub maxrows: MaxRows,

    /// Leave out progress, row counts and timings
    #[arg(short, long)]
    pub quiet: bool,

    /// Highlight SQL at the prompt
    #[arg(long)]
    pub color: bool,

    /// Rows in a batch
    #[arg(short, long, value_name = "ROWS")]
    pub batch_size: Option<NonZeroUsize>,

    /// The most memory for sorts, joins and aggregates, such as 10g
    #[arg(short, long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,

    /// How that memory is shared: greedy or fair
    #[arg(long, value_name = "TYPE", default_value_t = PoolType::Greedy)]
    pub mem_pool_type: PoolType,

    /// How many of the largest consumers an out-of-memory error names
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    pub top_memory_consumers: usize,

    /// The most disk space for spilling, such as 100g
    #[arg(short, long, value_name = "SIZE", value_parser = size)]
    pub disk_limit: Option<u64>,
}

/// A process's arguments, in which SQL that opens with a comment is not taken for a flag.
pub fn arguments(given: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let opens_with_comment = |sql: &str| {
        let first_line = sql.split_once('\n').map(|(first, _)| first);
        // A flag can have its SQL after `=`.
        let is_comment = |line: &str| line.starts_with("--") && !line.starts_with("--command=");
        sql.starts_with("-- ") || first_line.is_some_and(is_comment)
    };
    given.into_iter().map(move |argument| match argument.to_str() {
        Some(sql) if opens_with_comment(sql) => format!(" {sql}").into(),
        _ => argument,
    })
}

impl Flags {
    pub(crate) fn has_scripts(&self) -> bool {
        !self.command.is_empty() || !self.file.is_empty()
    }

    pub(crate) fn reads_sql_from_stdin(&self) -> bool {
        let is_stdin = |path: &PathBuf| path.to_str().is_some_and(is_stdin_location);
        !self.has_scripts() || self.file.iter().any(is_stdin)
    }

    pub(crate) fn startup_files(&self) -> Vec<PathBuf> {
        let usual = || {
            let file = dirs::home_dir().map(|home| home.join(".datafusionrc"));
            file.into_iter().filter(|file| !self.has_scripts() && file.exists()).collect()
        };
        self.rc.clone().unwrap_or_else(usual)
    }
}

/// Reads a size such as `10g`.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new().with_binary().parse_size(text);
    size.map_err(|_| "expected a size such as 512m or 10g")
}
