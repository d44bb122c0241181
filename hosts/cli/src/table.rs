//! Rows as a table for a terminal: with no control character, and with long values cut short.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use console::{measure_text_width, truncate_str};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::error::Result;

/// No column is cut below this, so numbers and times never are.
const MIN_COLUMN_WIDTH: usize = 42;

/// What a table adds to each column.
const BORDER_WIDTH: usize = 3;

pub struct Table {
    pub text: String,
    pub is_shortened: bool,
}

/// The widest columns are cut until the table fits `width`. Without one, cells are whole and keep
/// their lines, as a plan needs.
pub fn format(
    schema: &Schema,
    batches: &[RecordBatch],
    options: &FormatOptions,
    width: Option<usize>,
) -> Result<Table> {
    let names = schema.fields().iter().map(|field| visible(field.name()).into_owned());
    let mut columns: Vec<_> = names.map(|name| vec![name]).collect();
    for batch in batches {
        for (cells, values) in columns.iter_mut().zip(batch.columns()) {
            let formatter = ArrayFormatter::try_new(values, options)?;
            for row in 0..values.len() {
                cells.push(cell(&formatter, row, width)?);
            }
        }
    }
    let widest = |cells: &Vec<String>| cells.iter().map(|cell| measure_text_width(cell)).max();
    let widths: Vec<_> = columns.iter().filter_map(widest).collect();
    let limit = width.map_or(usize::MAX, |width| column_limit(&widths, width));

    let column = |cells: &Vec<String>| {
        let mut cells = cells.iter().map(|cell| match measure_text_width(cell) > limit {
            true => truncate_str(cell, limit, "…"),
            false => cell.into(),
        });
        let name = cells.next().unwrap_or_default().into_owned();
        (name, Arc::new(StringArray::from_iter_values(cells)) as ArrayRef)
    };
    let batch = RecordBatch::try_from_iter(columns.iter().map(column))?;
    let text = format!("{}\n", pretty_format_batches(&[batch])?);
    Ok(Table { text, is_shortened: widths.iter().any(|&width| width > limit) })
}

/// The largest width for a column with which all fit.
fn column_limit(widths: &[usize], table: usize) -> usize {
    let total = |limit| widths.iter().map(|&width| width.min(limit) + BORDER_WIDTH).sum::<usize>();
    (MIN_COLUMN_WIDTH..table).rev().find(|&limit| total(limit) < table).unwrap_or(MIN_COLUMN_WIDTH)
}

fn cell(formatter: &ArrayFormatter, row: usize, width: Option<usize>) -> Result<String> {
    let Some(width) = width else {
        let whole = formatter.value(row).try_to_string()?;
        return Ok(whole.split('\n').map(visible).collect::<Vec<_>>().join("\n"));
    };
    // Some characters take no room, so it keeps more than can be shown.
    let mut start = Start { text: String::new(), room: 4 * width.max(MIN_COLUMN_WIDTH) };
    match formatter.value(row).write(&mut start) {
        Err(_) if start.room == 0 => start.text.push('…'),
        written => written?,
    }
    Ok(visible(&start.text).into_owned())
}

/// Takes the first characters of a value, and then fails, so that a large one is never spelled out.
struct Start {
    text: String,
    room: usize,
}

impl Write for Start {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        for symbol in more.chars() {
            self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
            self.text.push(symbol);
        }
        Ok(())
    }
}

/// With an escape for each character that would command a terminal or turn the line around.
pub fn visible(text: &str) -> Cow<'_, str> {
    let commands = |symbol: char| {
        symbol.is_control() || matches!(symbol, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let shown = |symbol: char| match u8::try_from(symbol) {
        _ if !commands(symbol) => symbol.to_string(),
        Ok(byte) if byte.is_ascii() => byte.escape_ascii().to_string(),
        _ => symbol.escape_unicode().to_string(),
    };
    if text.contains(commands) { text.chars().map(shown).collect() } else { text.into() }
}
