//! Detection and conversion of text that is not UTF-8, so that every row reaches the model.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, thread};

use datafusion::arrow::array::{ArrayRef, LargeBinaryArray, RecordBatch};
use datafusion::error::Result;

use crate::ceilings::Link;
use crate::measure::Session;
use crate::row::{self, Work};
use crate::tables::{Rows, Stored, cut, label, partition_bytes, random, read_files};
use crate::{KIB, cores};

const BATCH_ROWS: usize = 8192;

/// chardetng would need minutes for the whole table, so it gets this much for each core.
const PEER_BYTES: usize = 4 << 20;

const SENTENCES: &str = include_str!("../../kernels/tests/kernels/encoding/sentences.tsv");

fn is_legacy(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some()) && !bytes.contains(&0)
}

/// The labelled files in `BYTEFUSION_TEST_DATA`, or else the tests' sentences, and which it is.
pub fn texts() -> Result<(Vec<Vec<u8>>, &'static str)> {
    let mut texts = Vec::new();
    let source = match env::var_os("BYTEFUSION_TEST_DATA") {
        Some(data) => {
            texts = read_files(&PathBuf::from(data).join("encoding"))?;
            "files"
        }
        None => {
            for (labels, text) in SENTENCES.lines().filter_map(|line| line.split_once('\t')) {
                let labels = labels.split(' ').map(str::as_bytes);
                let encodings = labels.filter_map(encoding_rs::Encoding::for_label);
                texts.extend(encodings.map(|encoding| encoding.encode(text).0.into_owned()));
            }
            "sentences"
        }
    };
    texts.retain(|text| is_legacy(text));
    texts.sort();
    Ok((texts, source))
}

/// It is cut from one text, which repeats if it is too short.
pub fn row(texts: &[Vec<u8>], length: usize, mut below: impl FnMut(usize) -> usize) -> Vec<u8> {
    let mut row = Vec::with_capacity(length);
    while !is_legacy(&row) {
        let text = &texts[below(texts.len())];
        cut(text, below(text.len()), length, &mut row);
    }
    row
}

fn partition(texts: &[Vec<u8>], length: usize, bytes: usize, seed: u64) -> Vec<RecordBatch> {
    let mut below = random(seed);
    let rows = bytes / length;
    let batch = |first: usize| {
        let legacy = std::iter::repeat_with(|| row(texts, length, &mut below));
        let values: Vec<_> = legacy.take(BATCH_ROWS.min(rows - first)).collect();
        let column: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values(values));
        RecordBatch::try_from_iter([("b", column)]).unwrap()
    };
    (0..rows).step_by(BATCH_ROWS).map(batch).collect()
}

fn session(texts: &[Vec<u8>], length: usize, bytes: usize) -> Result<Session> {
    Session::new(thread::scope(|scope| {
        let build = |seed| scope.spawn(move || partition(texts, length, bytes, seed as u64));
        let builders: Vec<_> = (0..cores()).map(build).collect();
        builders.into_iter().map(|builder| builder.join().unwrap()).collect()
    }))
}

pub async fn report(wanted: impl Fn(&str) -> bool, mut link: Option<&mut Link>) -> Result<()> {
    let mut cases = Vec::new();
    for length in [256, 4 * KIB, 64 * KIB] {
        let size = label(Rows::Each(length), Stored::Plain);
        let mut functions = vec!["encoding_id", "to_utf8", "sketch_bytes_agg(to_utf8)"];
        functions.retain(|function| wanted(&format!("legacy {function}/{size}")));
        cases.extend((!functions.is_empty()).then_some((length, size, functions)));
    }
    if cases.is_empty() {
        return Ok(());
    }
    let (texts, source) = texts()?;
    for (length, size, functions) in cases {
        let bytes = partition_bytes(Rows::Each(length));
        let (ours, peers) = (session(&texts, length, bytes)?, session(&texts, length, PEER_BYTES)?);
        let (rows, sql) = (format!("{size} legacy"), "SELECT chardetng(b) FROM t");
        let peer = Work { session: &peers, sql, bytes: PEER_BYTES * cores() };
        for function in functions {
            let sql = &match function.strip_suffix(')') {
                Some(open) => format!("SELECT {open}(b)) FROM t"),
                None => format!("SELECT {function}(b) FROM t"),
            };
            let ours = Work { session: &ours, sql, bytes: bytes * cores() };
            let peer = (function == "encoding_id").then_some(peer);
            row::print((function, &rows), ours, peer, link.as_deref_mut()).await?;
        }
    }
    println!("\nLegacy rows are cut from {} {source}.", texts.len());
    Ok(())
}
