//! SQL text from a file, an argument or standard input, run statement by statement.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::reader_has_left;
use crate::session::Session;

pub struct Script {
    /// What to call it in an error, if it has lines worth counting.
    name: Option<String>,
    text: String,
}

impl Script {
    pub fn from_argument(sql: &str) -> Self {
        Self { name: None, text: sql.to_owned() }
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_bytes(path.display().to_string(), std::fs::read(path))
    }

    pub fn from_stdin() -> Result<Self> {
        let mut bytes = Vec::new();
        let read = io::stdin().read_to_end(&mut bytes);
        Self::from_bytes("standard input".into(), read.map(|_| bytes))
    }

    fn from_bytes(name: String, bytes: io::Result<Vec<u8>>) -> Result<Self> {
        let text = bytes.and_then(decode).map_err(|error| unreadable(&name, error))?;
        Ok(Self { name: Some(name), text })
    }

    /// Stops at the first statement that fails. A closed pipe is no failure if nothing was to follow.
    pub async fn run(&self, session: &Session, is_last: bool) -> Result<()> {
        let dialect = session.ctx.task_ctx().session_config().options().sql_parser.dialect;
        let statements = split(
            &self.text,
            dialect_from_str(dialect).unwrap_or(Box::new(GenericDialect)).as_ref(),
        );
        for (index, (line, statement)) in statements.iter().enumerate() {
            let Err(error) = session.execute(statement).await else { continue };
            return match &self.name {
                _ if is_last && index + 1 == statements.len() && reader_has_left(&error) => Ok(()),
                Some(name) => {
                    // Parsed again in its place, a statement's error counts the script's lines.
                    let placed = "\n".repeat(*line as usize - 1) + statement;
                    let unparsed = session.ctx.state().sql_to_statement(&placed, &dialect).err();
                    let error = unparsed.unwrap_or(error);
                    Err(error.context(format!("the statement at line {line} of {name} failed")))
                }
                None => Err(error),
            };
        }
        Ok(())
    }
}

pub fn unreadable(name: &dyn Display, error: io::Error) -> DataFusionError {
    exec_datafusion_err!("cannot read '{name}': {error}")
}

/// Text as editors and shells save it: UTF-8, or UTF-16 with a mark, with any line ending.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let utf16 = |units: &[u8], read: fn([u8; 2]) -> u16| {
        let (units, rest) = units.as_chunks();
        let units: Vec<_> = units.iter().map(|&unit| read(unit)).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes).ok_or(None),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes).ok_or(None),
        _ => String::from_utf8(bytes).map_err(Some),
    };
    let text = text.map_err(|error| match error {
        None => io::Error::other("it is not valid UTF-16"),
        Some(error) => {
            let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = before.split(|&byte| byte == b'\n').count();
            io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
        }
    })?;
    let ending = if text.contains('\n') { "\r\n" } else { "\r" };
    let text = text.trim_start_matches('\u{feff}').replace(ending, "\n");
    Ok(if text.starts_with("#!") { format!("--{text}") } else { text })
}

/// Each statement with the line that it starts on. Text that cannot be tokenized stays in the last
/// one, so that the statements before it still run and the parser reports the cause.
fn split<'a>(text: &'a str, dialect: &dyn Dialect) -> Vec<(u64, &'a str)> {
    let mut tokens = Vec::new();
    let broken =
        Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens).is_err();

    let mut characters = text.char_indices().peekable();
    let mut reached = Location::new(1, 1);
    let mut offset_of = |location: Location| {
        while reached < location
            && let Some((_, character)) = characters.next()
        {
            reached = match character {
                '\n' => Location::new(reached.line + 1, 1),
                _ => Location::new(reached.line, reached.column + 1),
            };
        }
        characters.peek().map_or(text.len(), |&(offset, _)| offset)
    };

    let mut statements = Vec::new();
    let mut open = None;
    for token in &tokens {
        let at = token.span.start;
        match (&token.token, open) {
            (Token::SemiColon, Some((line, start))) => {
                statements.push((line, &text[start..offset_of(at)]));
                open = None;
            }
            (Token::SemiColon | Token::Whitespace(_), _) | (_, Some(_)) => {}
            (_, None) => open = Some((at.line, offset_of(at))),
        }
    }
    if broken && open.is_none() {
        let at = tokens.last().map_or(Location::new(1, 1), |token| token.span.end);
        open = Some((at.line, offset_of(at)));
    }
    statements.extend(open.map(|(line, start)| (line, &text[start..])));
    statements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_text_names_and_comments_do_not_split() {
        let text = "-- one; 'two\nSELECT 'é;' AS \"a;b\"; ;\n\n/* ; */ SELECT 2 -- it's\n; -- end";
        let expected = [(2, "SELECT 'é;' AS \"a;b\""), (4, "SELECT 2 -- it's\n")];
        assert_eq!(split(text, &GenericDialect), expected);
    }

    #[test]
    fn an_open_quote_stays_in_the_last_statement() {
        assert_eq!(
            split("SELECT 1;\nSELECT 'a;", &GenericDialect),
            [(1, "SELECT 1"), (2, "SELECT 'a;")]
        );
        assert_eq!(split("SELECT 1;\n'a;", &GenericDialect), [(1, "SELECT 1"), (2, "'a;")]);
    }
}
