//! Files of the parquet crate, with generated rows and options.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterPropertiesBuilder, WriterVersion,
};
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

use super::{ENCODINGS, codecs, from_pages, in_order, snappy, table, write};
use crate::columns::{Random, Rows, assert_close, byte_rows, expected, numbers, rows, seeded};
use crate::{lines, query, reference};

#[derive(Debug, Clone)]
struct Options {
    codec: Compression,
    encoding: Encoding,
    is_version_2: bool,
    /// The size at which it gives way to `encoding`.
    dictionary_bytes: Option<usize>,
    page_rows: usize,
    group_rows: usize,
    has_offset_index: bool,
}

impl Options {
    fn properties(&self) -> WriterPropertiesBuilder {
        let pick = |is_first: bool| usize::from(!is_first);
        snappy()
            .set_compression(self.codec)
            .set_writer_version(
                [WriterVersion::PARQUET_2_0, WriterVersion::PARQUET_1_0][pick(self.is_version_2)],
            )
            .set_column_encoding("b".into(), self.encoding)
            .set_dictionary_enabled(self.dictionary_bytes.is_some())
            .set_dictionary_page_size_limit(self.dictionary_bytes.unwrap_or(1))
            .set_write_batch_size(self.page_rows.min(64))
            .set_data_page_row_count_limit(self.page_rows)
            .set_max_row_group_row_count(Some(self.group_rows))
            .set_statistics_enabled(
                [EnabledStatistics::Page, EnabledStatistics::None][pick(self.has_offset_index)],
            )
            .set_offset_index_disabled(!self.has_offset_index)
            .set_write_page_header_statistics(true)
            .set_statistics_truncate_length(None)
    }
}

prop_compose! {
    fn options()(
        codec in select(codecs()),
        encoding in select(ENCODINGS),
        is_version_2: bool,
        dictionary_bytes in select(&[None, None, Some(200), Some(1 << 20)][..]),
        page_rows in select(&[1, 3, 17, 1000][..]),
        group_rows in select(&[7, 100, 1 << 20][..]),
        has_offset_index: bool,
    ) -> Options {
        Options { codec, encoding, is_version_2, dictionary_bytes, page_rows, group_rows, has_offset_index }
    }
}

/// The rows and some of them again, so that a dictionary has repeats and levels have both kinds of run.
fn repeated(mut rows: Rows, seed: u64) -> Rows {
    let mut random = Random(seed);
    let short: Rows =
        rows.iter().filter(|row| row.as_ref().is_none_or(|row| row.len() < 999)).cloned().collect();
    for _ in 0..short.len().min(random.below(20)) {
        rows.extend(vec![short[random.below(short.len())].clone(); 1 + random.below(20)]);
    }
    if seed.is_multiple_of(4) {
        rows.retain(Option::is_some);
    }
    rows.push(Some(b"first".into()));
    rows.push(Some(b"last".into()));
    rows
}

fn binary(rows: &Rows) -> ArrayRef {
    Arc::new(rows.iter().map(Option::as_ref).collect::<BinaryArray>())
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn every_row_comes_back_as_it_was_written(rows in rows(), options in options(), seed: u64) {
        let (rows, folder) = (repeated(rows, seed), TempDir::new().unwrap());
        let file = write(folder.path().join("t.parquet"), &table(binary(&rows)), options.properties());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let ctx = in_order();
            let batch_size = [5, 8192][Random(seed).below(2)];
            query(&ctx, &format!("SET datafusion.execution.batch_size = {batch_size}")).await;
            let all = format!("SELECT byte_slice(b, 0), entropy(b), id FROM {file}");
            let found = from_pages(&ctx, &all).await.rows;
            assert!(byte_rows(found.column(0)) == rows);
            assert_close(&numbers::<Float64Type>(found.column(1)), &expected(&rows, reference::entropy));

            let (from, step) = (seed as usize % rows.len(), 2 + seed % 5);
            let found = from_pages(&ctx, &format!("{all} WHERE id >= {from} AND id % {step} <> 1")).await;
            let ids = found.rows.column(2).as_primitive::<Int64Type>().values();
            let wanted: Rows = ids.iter().map(|&id| rows[id as usize].clone()).collect();
            assert!(byte_rows(found.rows.column(0)) == wanted);
        });
    }
}

#[tokio::test]
async fn binary_and_text_are_read_in_every_layout() {
    use DataType::*;
    let (folder, mut random) = (TempDir::new().unwrap(), Random(1));
    let text = |row: usize| {
        let length = if row == 77 { 30_000 } else { random.below(40) };
        let letters = (0..length).map(|_| ['a', 'é', '語', '🦀', '\0'][random.below(5)]);
        (!row.is_multiple_of(7)).then_some(letters.collect::<String>())
    };
    let text: StringArray = (0..300).map(text).collect();
    let ctx = in_order();
    query(&ctx, "SET datafusion.execution.parquet.schema_force_view_types = false").await;
    for layout in [Binary, LargeBinary, BinaryView, Utf8, LargeUtf8, Utf8View] {
        let batch = table(cast(&text, &layout).unwrap());
        let file = write(folder.path().join(format!("{layout}.parquet")), &batch, snappy());
        let calls = "byte_slice(b, 1), to_utf8(b), encoding_name(b), byte_length(b), file_type(b)";
        from_pages(&ctx, &format!("SELECT {calls} FROM {file}")).await;
        // With so many groups, the values themselves are passed on to the aggregate.
        from_pages(&ctx, &format!("SELECT entropy_agg(b) FROM {file} GROUP BY id ORDER BY id"))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn large_chunks_are_read_in_windows() {
    let (folder, mut random, ctx) = (TempDir::new().unwrap(), Random(2), in_order());
    let few: Vec<_> = (0..9).map(|_| random.words(20_000)).collect();
    let huge_pages =
        || snappy().set_data_page_row_count_limit(usize::MAX).set_data_page_size_limit(1 << 30);
    let uneven = |row: usize| Some(random.value(if row % 50 == 7 { 5 << 20 } else { row }));
    let cases: [(Rows, _, _); 4] = [
        ((0..700).map(uneven).collect(), snappy().set_write_batch_size(4), 10),
        // A page with more rows than a window, and one whose indices stand for more bytes.
        (
            (0..300_000).map(|row| (row % 11 > 0).then(|| row.to_string().into())).collect(),
            huge_pages().set_dictionary_enabled(false),
            3,
        ),
        ((0..3500).map(|row| Some(few[row % 9].clone())).collect(), huge_pages(), 2),
        ((0..300_000).map(|row| (row == 5).then(Vec::new)).collect(), huge_pages(), 3),
    ];
    for (case, (rows, properties, least_pages)) in cases.into_iter().enumerate() {
        for (codec, encoding) in ["snappy", "zstd(1)", "lz4"].into_iter().zip(ENCODINGS) {
            let path = folder.path().join(format!("{case}-{encoding}.parquet"));
            let properties = properties.clone().set_compression(codec.parse().unwrap());
            let file = write(
                path,
                &table(binary(&rows)),
                properties.set_column_encoding("b".into(), *encoding),
            );
            let run =
                from_pages(&ctx, &format!("SELECT entropy(b), byte_length(b) FROM {file}")).await;
            assert!(run.count("pages") >= least_pages, "{file}: {}", run.count("pages"));
        }
    }
}

/// Thousands of rows of text in pages of about 100 KB.
fn wordy(folder: &TempDir, rows: usize, codec: Compression) -> String {
    let mut random = Random(3);
    let rows = BinaryArray::from_iter_values((0..rows).map(|_| random.words(1000)));
    let properties = snappy()
        .set_compression(codec)
        .set_write_batch_size(100)
        .set_data_page_size_limit(1)
        .set_dictionary_page_size_limit(200_000);
    write(folder.path().join("t.parquet"), &table(Arc::new(rows)), properties)
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn only_compressed_pages_and_results_cross_the_link() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    let sql = format!(
        "SELECT entropy(b), encoding_id(b) FROM {}",
        wordy(&folder, 3000, Compression::SNAPPY)
    );
    query(&ctx, "SET bytefusion.device = gpu").await;
    query(&ctx, &sql).await;
    let totals = "SELECT device, sum(rows), sum(bytes_to_device) BETWEEN 500000 AND 1500000,
                         sum(bytes_from_device) < 100000 FROM bytefusion_stats() GROUP BY 1";
    assert_eq!(lines(&ctx, totals).await, ["gpu 6000 true true"]);

    // Of 3 MB, only the wanted rows come down, or the first bytes of each.
    for (sql, most) in [
        ("SELECT id, b FROM t WHERE entropy(b) < 0 OR id % 100 = 0", 100_000),
        ("SELECT sha256(b) FROM t WHERE b IS NOT NULL AND (entropy(b) < 0 OR id < 9)", 100_000),
        ("SELECT b FROM t ORDER BY entropy(b) LIMIT 10", 100_000),
        ("SELECT entropy(coalesce(try_snappy_decode(b), byte_slice(b, 5))) FROM t", 100_000),
        ("SELECT sketch_bytes_agg(to_utf8(b, 'cp037')) FROM t", 100_000),
        ("SELECT file_type(b), entropy(b) FROM t", 1_100_000),
    ] {
        let ctx = in_order();
        query(
            &ctx,
            &format!("CREATE VIEW t AS SELECT * FROM '{}/t.parquet'", folder.path().display()),
        )
        .await;
        query(&ctx, "SET bytefusion.device = gpu").await;
        query(&ctx, sql).await;
        let totals = "SELECT sum(bytes_to_device), sum(bytes_from_device) FROM bytefusion_stats()";
        let totals = crate::cells(&query(&ctx, totals).await).remove(0);
        let [sent, fetched] = [0, 1].map(|way| totals[way].parse::<usize>().unwrap());
        assert!(sent < 1_800_000 && fetched < most, "{totals:?} for {sql}");
    }
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn the_gpu_decompresses_each_codec_within_its_memory() {
    for codec in codecs().split_off(1) {
        let (folder, ctx) = (TempDir::new().unwrap(), in_order());
        let sql = format!("SELECT entropy(b) FROM {}", wordy(&folder, 10_000, codec));
        query(&ctx, "SET bytefusion.device = gpu").await;
        query(&ctx, "SET bytefusion.device_memory = '16m'").await;
        query(&ctx, &sql).await;
        let totals =
            "SELECT device, sum(bytes_to_device) < 6000000, sum(bytes_from_device) < 400000
                      FROM bytefusion_stats() GROUP BY 1";
        assert_eq!(lines(&ctx, totals).await, ["gpu true true"], "{codec}");
        from_pages(&ctx, &sql).await;
    }
}

#[tokio::test]
#[ignore = "needs a GPU"]
async fn pages_fit_a_small_device_memory() {
    let (folder, ctx) = (TempDir::new().unwrap(), in_order());
    let sql = format!(
        "SELECT entropy(b), sketch_bytes(b) FROM {}",
        wordy(&folder, 10_000, Compression::SNAPPY)
    );
    query(&ctx, "SET bytefusion.device = gpu").await;
    query(&ctx, "SET bytefusion.device_memory = '4m'").await;
    from_pages(&ctx, &sql).await;
    // No page fits in this, so the CPU decompresses them, and the calls still run on the GPU.
    query(&ctx, "SET bytefusion.device_memory = '256k'").await;
    assert!(super::compared(&ctx, &sql).await.count("redone_morsels") > 0);
    assert_eq!(lines(&ctx, "SELECT DISTINCT device FROM bytefusion_stats()").await, ["gpu"]);
}

#[tokio::test]
async fn a_chunk_of_only_nulls_is_read_in_every_codec() {
    let (folder, ctx, batch) = (TempDir::new().unwrap(), in_order(), table(binary(&vec![None; 9])));
    for (number, codec) in codecs().into_iter().enumerate() {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let path = folder.path().join(format!("{number}-{version:?}.parquet"));
            let file =
                write(path, &batch, snappy().set_compression(codec).set_writer_version(version));
            from_pages(&ctx, &format!("SELECT entropy(b) FROM {file}")).await;
        }
    }
}
