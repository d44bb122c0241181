//! Small batches go through a pipeline together.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryArray, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};

use super::{compress, unfused};
use crate::columns::Random;
use crate::{error, lines, session_with};

const BATCHES: usize = 40;
const ROWS: usize = 50;

/// One partition. Each batch is a slice, with a dictionary of its own that half fills its keys.
fn table(layout: &DataType, bad_row: Option<usize>) -> SessionContext {
    let mut random = Random(3);
    let batch = |number: usize| {
        let ids = number * ROWS..(number + 1) * ROWS + 1;
        let value = |id: usize| match id {
            _ if Some(id) == bad_row => Some(b"\x08\x0cabcd\x01\x00".to_vec()),
            _ if id.is_multiple_of(7) && !number.is_multiple_of(3) => None,
            _ => Some(compress(&random.words(id % 5 * 9))),
        };
        let z = cast(&ids.clone().map(value).collect::<BinaryArray>(), layout).unwrap();
        let names = StringArray::from_iter_values(ids.clone().map(|id| format!("name {id}")));
        let names =
            DictionaryArray::new(Int8Array::from_iter_values(0..=ROWS as i8), Arc::new(names));
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids.map(|id| id as i64)));
        let columns = [("id", ids, false), ("z", z, true), ("name", Arc::new(names), false)];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap().slice(1, ROWS)
    };
    let batches: Vec<_> = (0..BATCHES).map(batch).collect();
    let ctx = session_with(SessionConfig::new().with_target_partitions(1));
    let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    ctx.register_table("t", Arc::new(table)).unwrap();
    ctx
}

#[tokio::test]
async fn each_row_keeps_its_own_values() {
    for layout in [DataType::Binary, DataType::LargeBinary, DataType::BinaryView] {
        let (fused, plain) = (table(&layout, None), unfused(table(&layout, None)).await);
        for sql in [
            "SELECT id, z, entropy(snappy_decode(z)) FROM t WHERE id % 3 > 0 AND byte_length(snappy_decode(z)) > 9",
            "SELECT id, md5(z), file_type(z), entropy(z), encoding_name(z) FROM t",
            "SELECT id, CASE WHEN name LIKE '%1%' THEN entropy(snappy_decode(z)) ELSE entropy(z) END FROM t",
        ] {
            let (found, wanted) = (lines(&fused, sql).await, lines(&plain, sql).await);
            assert!(found == wanted && found.len() > ROWS, "{sql} on {layout}");
        }
    }
}

#[tokio::test]
async fn a_bad_row_in_a_later_batch_is_past_a_limit() {
    let (bad_row, rows) = (30 * ROWS + 1, 30 * ROWS);
    let ctx = table(&DataType::Binary, Some(bad_row));
    let sql = "SELECT id FROM t WHERE coalesce(entropy(snappy_decode(z)), 0) >= 0";
    assert_eq!(lines(&ctx, &format!("{sql} LIMIT {rows}")).await.len(), rows);
    assert!(error(&ctx, sql).await.contains("snappy_decode"));
}
