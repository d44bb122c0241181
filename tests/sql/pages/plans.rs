//! Which queries read pages, and that all that the scan does still happens.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::prelude::SessionContext;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use tempfile::TempDir;

use super::{ENCODINGS, Run, codecs, compared, encode, from_pages, in_order, snappy, table, write};
use crate::columns::Random;
use crate::{error, lines, query, session};

/// `b` is bytes, `s` text, and `z` Snappy except in row 900.
fn rows(first: i64) -> RecordBatch {
    let (ids, mut random) = (first..first + 1000, Random(first as u64));
    let b: BinaryArray =
        ids.clone().map(|id| (id % 13 > 0).then(|| random.value(id as usize % 300))).collect();
    let s = StringArray::from_iter_values(ids.clone().map(|id| format!("naïve {}", id % 40)));
    let z = BinaryArray::from_iter_values(ids.clone().map(|id| match id {
        900 => b"\x05bad".to_vec(),
        _ => snap::raw::Encoder::new().compress_vec(&random.words(200)).unwrap(),
    }));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([
        ("id", ids),
        ("b", Arc::new(b)),
        ("s", Arc::new(s)),
        ("z", Arc::new(z)),
    ])
    .unwrap()
}

/// Four row groups of five pages.
fn paged() -> WriterPropertiesBuilder {
    snappy()
        .set_max_row_group_row_count(Some(250))
        .set_write_batch_size(50)
        .set_data_page_row_count_limit(50)
}

/// Makes `t` a table of two files, in the folders `part=0` and `part=1`.
async fn over_files(
    ctx: SessionContext,
    properties: [WriterPropertiesBuilder; 2],
) -> (SessionContext, TempDir) {
    let folder = TempDir::new().unwrap();
    for (part, properties) in (0..).zip(properties) {
        let inner = folder.path().join(format!("part={part}"));
        std::fs::create_dir(&inner).unwrap();
        write(inner.join("t.parquet"), &rows(1000 * part), properties);
    }
    let path = folder.path().display();
    query(&ctx, &format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}/'")).await;
    (ctx, folder)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_that_our_functions_use_is_read_from_its_pages() {
    let cases = [
        (1, "SELECT round(avg(entropy(b)), 9) FROM t"),
        (
            1,
            "SELECT id, part, s, sketch_bytes(b), byte_stats(b)['mean'], find_signatures(b) FROM t ORDER BY id",
        ),
        (2, "SELECT entropy(b) + entropy(s), encoding_name(s) FROM t ORDER BY id"),
        (1, "SELECT id, encoding_id(b) FROM t WHERE entropy(b) > 4 ORDER BY id"),
        (1, "SELECT id, sketch_bytes(b) FROM t WHERE s LIKE '%7' AND part = '1' ORDER BY id"),
        (1, "SELECT id FROM t WHERE id % 10 = 1 AND entropy(b) > 4 ORDER BY id"),
        (1, "SELECT id FROM t WHERE id % 10 = 11 AND byte_stats(b)['mean'] > entropy(b)"),
        (1, "SELECT id, entropy(b) AS e FROM t ORDER BY e DESC NULLS LAST, id LIMIT 3"),
        (1, "SELECT id, entropy(b) FROM t ORDER BY id DESC LIMIT 300"),
        (1, "SELECT entropy_agg(b), sketch_bytes_agg(b), count(*) FROM t"),
        (
            1,
            "SELECT id % 3, byte_histogram_agg(b), max(byte_length(b)) FROM t GROUP BY 1 ORDER BY 1",
        ),
        (1, "SELECT bit_plane(b, id % 8), byte_find(b, s) FROM t ORDER BY id"),
        (1, "SELECT entropy(try_snappy_decode(z)), snappy_error(z) FROM t ORDER BY id"),
        (1, "SELECT entropy(snappy_decode(z)) FROM t WHERE id <> 900 ORDER BY id"),
        (1, "SELECT file_row_index(), input_file_name(), entropy(b) FROM t ORDER BY 2, 1"),
        (
            2,
            "SELECT a.id, a.e, c.e FROM (SELECT id, entropy(b) e FROM t) a JOIN (SELECT id, entropy(s) e FROM t WHERE id < 9) c ON a.id = c.id + 1 ORDER BY 1",
        ),
        (1, "SELECT b, entropy(b) FROM t ORDER BY id"),
        (1, "SELECT entropy(b) FROM t WHERE b IS NOT NULL ORDER BY id"),
        (1, "SELECT CASE WHEN id < 900 THEN snappy_decode(z) END FROM t ORDER BY id"),
        (1, "SELECT id, sketch_bytes(b) FROM t WHERE entropy(b) > 4 ORDER BY id"),
        (1, "SELECT id, b FROM t ORDER BY byte_score(b), id LIMIT 20"),
        (1, "SELECT id, sum(byte_length(b)) OVER (ORDER BY id) FROM t ORDER BY entropy(b), id"),
        (1, "SELECT id, sha256(b) FROM t WHERE byte_stats(b)['printable_ratio'] < 0.5 ORDER BY id"),
        (
            1,
            "SELECT file_type(b), count(b), max(entropy(byte_slice(b, 5))) FROM t GROUP BY 1 ORDER BY 1",
        ),
        (
            1,
            "SELECT encoding_name(coalesce(try_snappy_decode(z), z)), count(*) FROM t GROUP BY 1 ORDER BY 1",
        ),
        (1, "SELECT sketch_bytes_agg(to_utf8(b)) FROM t WHERE encoding_name(b) <> 'binary'"),
        (1, "SELECT s, upper(s) FROM t WHERE entropy(s) > 2.9 AND s <> 'naïve 12' ORDER BY id"),
        (3, "SELECT id, z, to_utf8(s) FROM t WHERE entropy(b) > entropy(z) ORDER BY id"),
        (0, "SELECT entropy(upper(s)) FROM t ORDER BY id"),
    ];
    for ctx in [in_order(), session()] {
        let (ctx, _folder) = over_files(ctx, [paged(), snappy()]).await;
        let mut wrong = Vec::new();
        for (columns, sql) in cases {
            let run = compared(&ctx, sql).await;
            if [run.paged_columns(), run.count("ordinary_row_groups"), run.count("redone_morsels")]
                != [columns, 0, 0]
            {
                wrong.push(format!("{sql}\n{}", run.text()));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

#[tokio::test]
async fn only_pages_with_a_wanted_row_are_read() {
    let (ctx, _folder) = over_files(in_order(), [paged(), paged()]).await;
    for pushdown in [false, true] {
        query(&ctx, &format!("SET datafusion.execution.parquet.pushdown_filters = {pushdown}"))
            .await;
        for (rest, pages) in [
            ("", 40),
            ("LIMIT 60", 2),
            ("WHERE part = '1'", 20),
            ("WHERE id BETWEEN 1240 AND 1260", 2),
            ("WHERE id % 500 = 499", 4),
            ("WHERE id < 0", 0),
        ] {
            let run = from_pages(&ctx, &format!("SELECT id, entropy(b) FROM t {rest}")).await;
            assert_eq!(run.count("pages"), pages, "{rest}");
        }
    }
    let sql = "SELECT entropy(b) FROM t WHERE id BETWEEN 1240 AND 1260";
    let explained = lines(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.concat();
    assert!(explained.contains("row_groups_pruned_statistics=4 total → 2 matched"), "{explained}");
}

#[tokio::test]
async fn a_call_fails_on_the_rows_that_it_did_before() {
    let (ctx, _folder) = over_files(in_order(), [paged(), paged()]).await;
    from_pages(&ctx, "SELECT snappy_decode(z) FROM t WHERE part = '0' LIMIT 900").await;
    from_pages(&ctx, "SELECT id FROM t WHERE id % 100 = 1 AND byte_length(snappy_decode(z)) > 0")
        .await;
    for sql in [
        "SELECT snappy_decode(z) FROM t WHERE part = '0' LIMIT 901",
        "SELECT id FROM t WHERE id % 100 = 0 AND entropy(snappy_decode(z)) > 0",
        "SELECT bit_plane(b, id) FROM t",
    ] {
        let message =
            async |pages| Run::of(&ctx, sql, pages).await.err().expect(sql).strip_backtrace();
        assert_eq!(message(true).await, message(false).await);
    }
}

#[tokio::test]
async fn other_chunks_take_the_ordinary_scan() {
    let brotli = || paged().set_compression(Compression::BROTLI(Default::default()));
    let sql = "SELECT id, entropy(b), byte_slice(b, 2) FROM t WHERE id % 7 > 1";
    let (ctx, _folder) = over_files(in_order(), [brotli(), brotli()]).await;
    let text = compared(&ctx, sql).await.text();
    assert!(text.contains("no_pages=[b: ") && text.contains("Brotli"), "{text}");

    let (ctx, _folder) = over_files(in_order(), [paged(), brotli()]).await;
    query(&ctx, "SET datafusion.execution.batch_size = 64").await;
    let run = compared(&ctx, sql).await;
    assert_eq!([run.count("pages"), run.count("ordinary_row_groups")], [20, 4]);
}

#[tokio::test]
async fn one_window_may_have_pages_of_every_codec() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    for (part, (codec, encoding)) in (0..).zip(codecs().into_iter().zip(ENCODINGS.iter().cycle())) {
        let properties = paged().set_compression(codec).set_dictionary_page_size_limit(3000);
        let properties = properties.set_column_encoding("b".into(), *encoding);
        write(folder.path().join(format!("{part}.parquet")), &rows(1000 * part), properties);
    }
    let path = folder.path().display();
    from_pages(&ctx, &format!("SELECT b, entropy(b), to_utf8(s) FROM '{path}/*.parquet'")).await;
}

#[tokio::test]
async fn an_encrypted_table_takes_the_ordinary_scan() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    let (path, key) = (folder.path().join("t.parquet"), "30".repeat(16));
    let option = |way| format!("OPTIONS ('format.crypto.file_{way}.footer_key_as_hex' '{key}')");
    let (path, rows) = (path.display(), "SELECT 'row ' || value AS b FROM range(9)");
    query(&ctx, &format!("COPY ({rows}) TO '{path}' {}", option("encryption"))).await;
    let create = format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{path}'");
    query(&ctx, &format!("{create} {}", option("decryption"))).await;
    let run = compared(&ctx, "SELECT entropy(b) FROM t").await;
    assert_eq!((run.paged_columns(), run.rows.num_rows()), (0, 9));
    assert!(run.text().contains("no_pages=[b: the table is encrypted]"), "{}", run.text());
}

#[tokio::test]
async fn a_file_may_lack_the_column_or_have_it_in_another_type() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    write(folder.path().join("1.parquet"), &rows(0).project(&[2, 1, 0]).unwrap(), paged());
    write(folder.path().join("2.parquet"), &rows(1000).project(&[0]).unwrap(), paged());
    write(
        folder.path().join("3.parquet"),
        &table(Arc::new(Int64Array::from(vec![7, 88]))),
        paged(),
    );
    let path = folder.path().display();
    let columns = "(id BIGINT, b BYTEA)";
    query(&ctx, &format!("CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET LOCATION '{path}/'"))
        .await;
    let run = compared(&ctx, "SELECT id, byte_slice(b, 0) FROM t").await;
    assert_eq!([run.count("pages"), run.count("ordinary_row_groups")], [20, 5]);
}

#[tokio::test]
async fn row_groups_may_repeat_their_ordinals() {
    let (folder, mut file) = (TempDir::new().unwrap(), encode(&rows(0), paged()));
    let footer =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file.clone())).unwrap();
    let groups = footer
        .row_groups()
        .iter()
        .map(|group| group.clone().into_builder().set_ordinal(0).build().unwrap());
    let footer = footer.clone().into_builder().set_row_groups(groups.collect()).build();
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    let path = folder.path().join("joined.parquet");
    std::fs::write(&path, file).unwrap();
    from_pages(&in_order(), &format!("SELECT id, byte_slice(b, 0) FROM '{}'", path.display()))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_store_is_read_in_ranges_that_partitions_share() {
    let (ctx, store, mut random) = (session(), InMemory::new(), Random(1));
    query(&ctx, "SET datafusion.execution.batch_size = 16").await;
    let noise = BinaryArray::from_iter_values((0..400).map(|_| random.bytes(50_000)));
    let properties = snappy().set_write_batch_size(10).set_max_row_group_row_count(Some(380));
    let file = encode(&table(Arc::new(noise)), properties);
    store.put(&"t.parquet".into(), file.into()).await.unwrap();
    ctx.register_object_store(
        ObjectStoreUrl::parse("memory://b").unwrap().as_ref(),
        Arc::new(store),
    );
    let run =
        from_pages(&ctx, "SELECT id, entropy(b) FROM 'memory://b/t.parquet' ORDER BY id").await;
    assert!(run.text().contains("4 groups"), "{}", run.text());
}

#[tokio::test]
async fn explain_shows_the_node_unless_a_setting_is_off() {
    let (ctx, _folder) = over_files(session(), [paged(), paged()]).await;
    query(&ctx, "SET datafusion.execution.batch_size = 100").await;
    let plan = async || lines(&ctx, "EXPLAIN SELECT avg(entropy(b)) FROM t").await.concat();
    let text = plan().await;
    assert!(text.contains("PipelineExec: pages=[b], steps=[#1 = entropy(b)]"), "{text}");
    // Batches are dealt out above it.
    assert!(text.find("RoundRobinBatch").unwrap() < text.find("PipelineExec").unwrap(), "{text}");
    for setting in ["parquet_pages", "fusion"] {
        query(&ctx, &format!("SET bytefusion.{setting} = false")).await;
        assert!(!plan().await.contains(" pages=[b]"));
        query(&ctx, &format!("SET bytefusion.{setting} = true")).await;
    }
    assert!(
        error(&ctx, "SET bytefusion.parquet_pages = maybe").await.contains("'true' or 'false'")
    );
}
