//! Files of other writers, in the folder that `BYTEFUSION_TEST_DATA` names.

use std::fs;
use std::sync::Arc;

use bytefusion_kernels::is_bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::prelude::SessionContext;

use crate::columns::*;
use crate::{encoding_reference, equihash, lines, query, reference, session, try_query};

fn folder(name: &str) -> String {
    format!("{}/{name}", std::env::var("BYTEFUSION_TEST_DATA").expect("BYTEFUSION_TEST_DATA"))
}

/// Checks the functions on one column against the references, and returns the column.
async fn check_column(ctx: &SessionContext, column: &str, table: &str) -> Rows {
    let sql = format!(
        "SELECT arrow_cast(b, 'LargeBinary'), entropy(b), encoding_name(b), try_snappy_decode(b, 'raw'),
                sketch_delta(sketch_bytes(''), sketch_bytes(b))['changed']
         FROM (SELECT \"{column}\" AS b FROM {table})"
    );
    let found = query(ctx, &sql).await;
    let rows = byte_rows(found.column(0));
    assert_close(&numbers::<Float64Type>(found.column(1)), &expected(&rows, reference::entropy));
    assert!(
        found.column(2).as_string::<i32>().iter().eq(expected(&rows, encoding_reference::auto))
    );
    assert!(
        byte_rows(found.column(3))
            .into_iter()
            .eq(expected(&rows, reference::snappy_decode).into_iter().map(Option::flatten))
    );
    let defaults =
        reference::SketchParameters { k: 8, buckets: 256, exponent_bits: 6, seed: 12_345 };
    let changed = |row: &[u8]| {
        reference::sketch_changes(&[0; 256], &reference::sketch_registers(row, defaults))[0]
    };
    assert!(
        found
            .column(4)
            .as_primitive::<datafusion::arrow::datatypes::Int64Type>()
            .iter()
            .eq(expected(&rows, changed))
    );
    rows
}

#[tokio::test]
#[ignore = "needs outside data"]
async fn every_byte_column_of_the_parquet_files() {
    let ctx = session();
    let mut columns = 0;
    for entry in fs::read_dir(folder("parquet")).unwrap() {
        let table = format!("'{}'", entry.unwrap().path().display());
        // DataFusion itself cannot read all of them.
        let Ok(whole) = try_query(&ctx, &format!("SELECT * FROM {table}")).await else { continue };
        for field in whole.schema().fields().iter().filter(|field| is_bytes(field.data_type())) {
            assert_eq!(check_column(&ctx, field.name(), &table).await.len(), whole.num_rows());
            columns += 1;
        }
    }
    assert!(columns >= 30, "{columns}");
}

#[tokio::test]
#[ignore = "needs outside data"]
async fn the_corpus_through_read_blob() {
    let mut found =
        check_column(&session(), "content", &format!("read_blob('{}')", folder("corpus"))).await;
    let mut files: Rows = fs::read_dir(folder("corpus"))
        .unwrap()
        .map(|entry| fs::read(entry.unwrap().path()).ok())
        .collect();
    found.sort();
    files.sort();
    assert!(found == files);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs BYTEFUSION_TEST_DATA"]
async fn equihash_puzzles_as_groups_of_interleaved_rows() {
    let vectors: serde_json::Value =
        serde_json::from_slice(&fs::read(folder("xor/vectors.json")).unwrap()).unwrap();
    let (mut batches, mut wanted) = (Vec::new(), Vec::new());
    for (puzzle, case) in (0..3).zip(vectors["valid"].as_array().unwrap()) {
        let nonce = [&[puzzle][..], &[0; 31]].concat();
        let values = equihash::leaves(96, 5, &[&b"block header"[..], &nonce].concat());
        let ids = Int64Array::from_iter_values(0..values.len() as i64);
        let puzzles = Int64Array::from_value(puzzle.into(), values.len());
        let columns: [(_, ArrayRef); 3] =
            [("puzzle", Arc::new(puzzles)), ("id", Arc::new(ids)), ("b", Arc::new(values))];
        batches.push(RecordBatch::try_from_iter(columns).unwrap());
        let mut solutions: Vec<Vec<i64>> =
            serde_json::from_value(case["solutions"].clone()).unwrap();
        solutions.sort();
        wanted.push(format!("{solutions:?}"));
    }
    let ctx = session();
    ctx.register_table("leaves", ctx.read_batches(batches).unwrap().into_view()).unwrap();
    query(&ctx, "CREATE TABLE mixed AS SELECT * FROM leaves ORDER BY b").await;
    let sql = "SELECT xor_solve_agg(id, b, 5) FROM mixed GROUP BY puzzle ORDER BY puzzle";
    assert_eq!(lines(&ctx, sql).await, wanted);
}

/// Each case has files as hex, perhaps links, a query, and its rows with bytes as hex.
#[cfg(unix)]
#[tokio::test]
#[ignore = "needs outside data"]
async fn the_inputs_of_reported_faults() {
    use serde_json::Value;

    let cases = fs::read_to_string(folder("reports/cases.jsonl")).unwrap();
    assert!(cases.lines().count() >= 12);
    for line in cases.lines() {
        let (case, dir) = (line.parse::<Value>().unwrap(), tempfile::TempDir::new().unwrap());
        let entries = |key: &str| case[key].as_object().cloned().into_iter().flatten();
        for (name, hex) in entries("files") {
            let (path, hex) = (dir.path().join(name), hex.as_str().unwrap());
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, (0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>()).unwrap();
        }
        for (link, target) in entries("links") {
            std::os::unix::fs::symlink(target.as_str().unwrap(), dir.path().join(link)).unwrap();
        }
        let sql = case["sql"].as_str().unwrap().replace("{dir}", dir.path().to_str().unwrap());
        let mut json = datafusion::arrow::json::ArrayWriter::new(Vec::new());
        json.write(&query(&session(), &sql).await).and_then(|()| json.finish()).unwrap();
        let found: Value = serde_json::from_slice(&json.into_inner()).unwrap();
        assert_eq!(found, case["expected"], "{}", case["id"]);
    }
}
