//! Columns with narrow dictionary keys, as pandas writes its categories, beside paged and joined ones.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryArray, DictionaryArray, Int8Array, RecordBatch, StringArray, StructArray,
};
use datafusion::arrow::datatypes::Field;
use tempfile::TempDir;

use super::{in_order, snappy, write};
use crate::{lines, query};

#[tokio::test]
async fn files_may_together_have_more_entries_than_the_keys_can_number() {
    let folder = TempDir::new().unwrap();
    for file in 0..3 {
        let names = StringArray::from_iter_values((0..100).map(|row| format!("{file}-{row:02}")));
        let keys = Int8Array::from_iter_values(0..100);
        let c: ArrayRef = Arc::new(DictionaryArray::new(keys, Arc::new(names)));
        let field = Arc::new(Field::new("c", c.data_type().clone(), false));
        let nested = Arc::new(StructArray::from(vec![(field, Arc::clone(&c))]));
        let b = Arc::new(BinaryArray::from_iter_values((0..100u8).map(|row| [file, row])));
        let batch = RecordBatch::try_from_iter([("c", c), ("nested", nested), ("b", b)]).unwrap();
        write(folder.path().join(format!("{file}.parquet")), &batch, snappy());
    }
    let (ctx, path) = (in_order(), folder.path().display());
    query(&ctx, &format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}/'")).await;
    query(&ctx, "CREATE TABLE one AS SELECT x'0107' AS b").await;

    for column in ["c", "nested"] {
        let sql = format!("SELECT {column}, entropy(b) FROM t");
        let plan = lines(&ctx, &format!("EXPLAIN {sql}")).await.concat();
        assert!(plan.contains("PipelineExec: pages=[b]"), "{plan}");
        let batches = ctx.sql(&sql).await.unwrap().collect().await.unwrap();
        let rows: Vec<_> = batches.iter().flat_map(crate::cells).collect();
        assert_eq!(rows.len(), 300);
        assert!(rows.iter().any(|row| row[0].contains("2-02") && row[1] == "0.0"));
    }
    query(&ctx, "SET datafusion.optimizer.join_reordering = false").await;
    for sides in ["t JOIN one", "one JOIN t"] {
        let sql = format!("SELECT t.c FROM {sides} ON hamming(t.b, one.b) <= 0");
        assert_eq!(lines(&ctx, &sql).await, ["1-07"]);
    }
}
