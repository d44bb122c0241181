//! Files of other writers.

use std::fs;

use datafusion::arrow::datatypes::{Float64Type, Int64Type};

use super::{from_pages, in_order};
use crate::columns::{assert_close, numbers};

/// `scripts/parquet_fixtures.py` makes them, and puts what Python finds beside each value.
#[tokio::test]
async fn the_files_of_pyarrow_polars_and_duckdb() {
    let (ctx, mut files) = (in_order(), 0);
    for entry in fs::read_dir("tests/parquet").unwrap() {
        let file = format!("'{}'", entry.unwrap().path().display());
        for (column, filter) in [("b", "true"), ("s", "true"), ("b", "id % 300 > 280")] {
            let calls =
                format!("entropy({column}), byte_length({column}), byte_slice({column}, 0)");
            let sql = format!(
                "SELECT {column}_entropy, {column}_length, {calls} FROM {file} WHERE {filter}"
            );
            let run = from_pages(&ctx, &sql).await;
            let found = run.rows.columns();
            assert_close(&numbers::<Float64Type>(&found[2]), &numbers::<Float64Type>(&found[0]));
            assert_eq!(numbers::<Int64Type>(&found[3]), numbers::<Int64Type>(&found[1]));
            assert!(run.count("pages") > 0, "{sql}");
        }
        files += 1;
    }
    assert!(files >= 20, "{files}");
}

#[tokio::test]
async fn the_files_of_copy() {
    let (ctx, folder) = (in_order(), tempfile::TempDir::new().unwrap());
    let codecs = ["snappy", "gzip(6)", "lz4", "lz4_raw", "uncompressed"];
    let mut options =
        vec![String::new(), "OPTIONS (writer_version '2.0', dictionary_enabled false)".into()];
    options.extend(codecs.map(|codec| format!("OPTIONS (compression '{codec}')")));
    for (case, options) in options.iter().enumerate() {
        let file = format!("'{}/{case}.parquet'", folder.path().display());
        let rows =
            "SELECT b, s, named_struct('b', b) AS r FROM 'tests/parquet/pyarrow-defaults.parquet'";
        crate::query(&ctx, &format!("COPY ({rows}) TO {file} {options}")).await;
        let sql = format!("SELECT byte_slice(b, 0), to_utf8(s), entropy(r['b']) FROM {file}");
        assert_eq!(from_pages(&ctx, &sql).await.paged_columns(), 3);
    }
}

mod outside {
    use bytefusion_kernels::is_bytes;
    use datafusion::arrow::datatypes::DataType;

    use super::*;
    use crate::pages::compared;
    use crate::try_query;

    #[tokio::test]
    #[ignore = "needs outside data"]
    async fn every_byte_column_of_the_parquet_files() {
        let folder = std::env::var("BYTEFUSION_TEST_DATA").expect("BYTEFUSION_TEST_DATA");
        let (ctx, mut paged) = (in_order(), 0);
        for entry in fs::read_dir(format!("{folder}/parquet")).unwrap() {
            let file = format!("'{}'", entry.unwrap().path().display());
            // DataFusion itself cannot read all of them.
            let Ok(whole) = try_query(&ctx, &format!("SELECT * FROM {file}")).await else {
                continue;
            };
            for field in whole.schema().fields().iter().filter(|field| is_bytes(field.data_type()))
            {
                let calls = "byte_slice(b, 0), entropy(b), encoding_id(b), sketch_bytes(b)";
                let sql =
                    format!("SELECT {calls} FROM (SELECT \"{}\" AS b FROM {file})", field.name());
                let run = compared(&ctx, &sql).await;
                assert_eq!(
                    [run.count("ordinary_row_groups"), run.count("redone_morsels")],
                    [0, 0],
                    "{sql}"
                );
                let is_fixed = matches!(field.data_type(), DataType::FixedSizeBinary(_));
                assert_eq!(run.count("pages") == 0, is_fixed, "{sql}");
                paged += usize::from(!is_fixed);
            }
        }
        assert!(paged >= 31, "{paged}");
    }
}
