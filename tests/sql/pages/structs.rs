//! Bytes that are fields of structs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, Int64Array, StructArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::Field;
use datafusion::parquet::file::properties::WriterVersion;
use tempfile::TempDir;

use super::{ENCODINGS, codecs, compared, from_pages, in_order, snappy, table, write};
use crate::columns::{Random, byte_rows};
use crate::query;

const ROWS: usize = 400;

/// Whether a row is there at a level that has a NULL every `step` rows, or none if that is 0.
fn has(row: usize, step: usize) -> bool {
    step == 0 || !row.is_multiple_of(step)
}

fn fields(fields: [(&str, ArrayRef); 2], step: usize) -> ArrayRef {
    let field = |(name, column): &(&str, ArrayRef)| {
        Field::new(*name, column.data_type().clone(), column.null_count() > 0)
    };
    let nulls = NullBuffer::from_iter((0..ROWS).map(|row| has(row, step)));
    let names = fields.iter().map(field).collect();
    Arc::new(StructArray::new(names, fields.map(|(_, column)| column).into(), Some(nulls)))
}

/// `b` is `{status, image: {path, bytes}}`, with NULLs at these steps from the outside in.
fn nested(steps: [usize; 3]) -> (ArrayRef, Vec<Option<Vec<u8>>>) {
    let mut random = Random(steps.iter().sum::<usize>() as u64);
    let values: Vec<_> = (0..ROWS).map(|row| random.value(row % 90)).collect();
    let leaf = |step| -> ArrayRef {
        Arc::new(BinaryArray::from_iter((0..ROWS).map(|row| has(row, step).then(|| &values[row]))))
    };
    let image = fields([("path", leaf(11)), ("bytes", leaf(steps[2]))], steps[1]);
    let status = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    let kept = |row| steps.iter().all(|&step| has(row, step)).then(|| values[row].clone());
    (fields([("status", status), ("image", image)], steps[0]), (0..ROWS).map(kept).collect())
}

#[tokio::test]
async fn a_field_is_null_if_it_or_a_struct_around_it_is() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    for case in 0..16 {
        let (b, wanted) = nested([0, 1, 2].map(|level| [7, 5, 3][level] * (case >> level & 1)));
        let properties = snappy()
            .set_compression(codecs()[case % 7])
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][case / 8])
            .set_column_encoding(
                vec!["b".to_string(), "image".into(), "bytes".into()].into(),
                ENCODINGS[case % 3],
            )
            .set_dictionary_page_size_limit(2000)
            .set_write_batch_size(50)
            .set_data_page_row_count_limit(50);
        let file = write(folder.path().join(format!("{case}.parquet")), &table(b), properties);
        let sql = format!("SELECT byte_slice(b['image']['bytes'], 0) FROM {file}");
        if let 1..4 = case % 8 {
            let plan = compared(&ctx, &sql).await.text();
            assert!(plan.contains("required field of a struct that may be NULL"), "{plan}");
        } else {
            assert!(byte_rows(from_pages(&ctx, &sql).await.rows.column(0)) == wanted, "{case}");
        }
    }
}

#[tokio::test]
async fn a_field_is_read_beside_its_siblings() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    let file = write(folder.path().join("t.parquet"), &table(nested([7, 5, 3]).0), snappy());
    query(&ctx, &format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION {file}")).await;
    for (columns, sql) in [
        (1, "SELECT b['status'], b['image']['path'], entropy(b['image']['bytes']) FROM t"),
        (
            1,
            "SELECT id, b.image.bytes FROM t WHERE entropy(b.image.bytes) > 3 AND b.status % 2 = 0",
        ),
        (
            1,
            "SELECT file_type(b.image.bytes), max(entropy(b.image.bytes)) FROM t GROUP BY 1 ORDER BY 1",
        ),
        (2, "SELECT id FROM t WHERE entropy(b['image']['path']) = entropy(b['image']['bytes'])"),
    ] {
        let run = from_pages(&ctx, sql).await;
        assert_eq!(run.paged_columns(), columns, "{sql}\n{}", run.text());
    }
    // The scan decodes the whole struct.
    let run = compared(&ctx, "SELECT b, entropy(b['image']['bytes']) FROM t").await;
    assert!(run.text().contains("no_pages=["), "{}", run.text());
}
