//! Puts values in the place of `$name`. They become tokens, never text, so no value can turn into
//! SQL. Unlike DataFusion's own parameters, they can be paths.

use std::collections::{HashMap, VecDeque};

use datafusion::common::config::SqlParserOptions;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

#[derive(FromPyObject)]
pub enum Value {
    #[pyo3(annotation = "bool")]
    Switch(bool),
    #[pyo3(annotation = "int")]
    Integer(i128),
    #[pyo3(annotation = "float")]
    Float(f64),
    #[pyo3(annotation = "str")]
    Text(String),
    #[pyo3(annotation = "bytes")]
    Bytes(PyBackedBytes),
}

pub type Parameters = HashMap<String, Option<Value>>;

fn tokens_of(value: Option<&Value>) -> Vec<Token> {
    let (word, number) =
        (Token::make_keyword, |digits: u128| Token::Number(digits.to_string(), false));
    match value {
        None => vec![word("NULL")],
        Some(Value::Switch(switch)) => vec![word(if *switch { "TRUE" } else { "FALSE" })],
        Some(&Value::Integer(integer @ 0..)) => vec![number(integer.unsigned_abs())],
        Some(Value::Integer(negative)) => {
            vec![Token::LParen, Token::Minus, number(negative.unsigned_abs()), Token::RParen]
        }
        Some(Value::Float(float)) => {
            let text = Token::SingleQuotedString(format!("{float:?}"));
            vec![Token::LParen, text, Token::DoubleColon, word("DOUBLE"), Token::RParen]
        }
        Some(Value::Text(text)) => vec![Token::SingleQuotedString(text.clone())],
        Some(Value::Bytes(bytes)) => {
            vec![Token::HexStringLiteral(bytes.iter().map(|byte| format!("{byte:02x}")).collect())]
        }
    }
}

/// Without parameters, placeholders are left for `PREPARE`.
pub fn statements(
    text: &str,
    parameters: &Parameters,
    options: &SqlParserOptions,
) -> Result<VecDeque<Statement>> {
    let dialect = dialect_from_str(options.dialect).unwrap_or(Box::new(GenericDialect));
    let mut tokenizer = Tokenizer::new(dialect.as_ref(), text.trim_start_matches('\u{feff}'));
    let (mut tokens, mut unused) = (Vec::new(), parameters.keys().collect::<Vec<_>>());
    for TokenWithSpan { token, span } in
        tokenizer.tokenize_with_location().map_err(ParserError::from)?
    {
        let replacement = match &token {
            Token::Placeholder(placeholder) if !parameters.is_empty() => {
                let name = placeholder.trim_start_matches('$');
                unused.retain(|&given| given != name);
                let missing = || plan_datafusion_err!("no value is given for {placeholder}");
                tokens_of(parameters.get(name).ok_or_else(missing)?.as_ref())
            }
            _ => vec![token],
        };
        tokens.extend(replacement.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    if let Some(name) = unused.first() {
        return plan_err!("the SQL has no ${name}");
    }
    let parser = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref());
    parser.with_recursion_limit(options.recursion_limit.get()).build()?.parse_statements()
}
