//! Adds what to do next to those of DataFusion's errors that this product has an answer for.

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

/// Functions of text, as DataFusion's errors name them, and what does their job on bytes.
const ON_BYTES: [(&str, &str); 4] = [
    ("substr", "byte_slice(b, pos, count), which counts from 0"),
    ("octet_length", "byte_length(b)"),
    ("bit_length", "8 * byte_length(b)"),
    ("strpos", "byte_find(b, needle), which counts from 0"),
];

/// An error as a user should see it.
pub fn message(error: &DataFusionError) -> String {
    let text = error.strip_backtrace();
    match hint(error.find_root(), &text) {
        Some(hint) => format!("{}\nHint: {hint}", text.trim_end()),
        None => text,
    }
}

fn hint(root: &DataFusionError, text: &str) -> Option<String> {
    if let DataFusionError::SchemaError(error, _) = root
        && let SchemaError::FieldNotFound { valid_fields, .. } = error.as_ref()
    {
        let [only] = &valid_fields[..] else { return None };
        return for_only_column(only.name());
    }
    if text.contains("Csv error") && text.to_lowercase().contains("invalid utf-8") {
        return Some(
            "the CSV file is not UTF-8. Save it as UTF-8, or read its text with \
             SELECT to_utf8(content) FROM read_blob('...')"
                .into(),
        );
    }
    if ["non UTF-8 data", "non-UTF-8 data"].iter().any(|cause| text.contains(cause)) {
        return Some(
            "bytes that are not UTF-8 were cast to text. to_utf8(b) decodes them, and byte_length, \
             byte_slice and byte_find take them as they are"
                .into(),
        );
    }
    let (_, instead) =
        ON_BYTES.iter().find(|(name, _)| text.contains(&format!("Function '{name}'")))?;
    text.contains("Binary").then(|| format!("on bytes, use {instead}"))
}

/// What to say of a table whose only column has this name, if that is a whole header.
pub(crate) fn for_only_column(name: &str) -> Option<String> {
    let (separator, literal) = [(';', "';'"), ('\t', r"E'\t'"), ('|', "'|'"), (',', "','")]
        .into_iter()
        .find(|(separator, _)| name.contains(*separator))?;
    Some(format!(
        "the only column is {name:?}, so the file's separator may be {separator:?}. Read it with \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (delimiter {literal})"
    ))
}
