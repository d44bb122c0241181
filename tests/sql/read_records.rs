//! `read_fasta` and `read_ddl`.

use std::io::Write;
use std::sync::Arc;

use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, PutPayload};
use tempfile::TempDir;

use crate::{error, lines, query, session, session_with};

const FASTA: &str = ">one first record\nACGTACGTAC\n>empty\n>two\tsecond\nGGNNTT\n";
const FASTQ: &str = "@one first record\nACGTACGTAC\n+\n@IIII+IIII\n@empty\n\n+\n\n@two\tsecond\nGGNNTT\n+two\n+IIIII\n";
const RECORDS: [&str; 3] = ["one first record ACGTACGTAC", "empty NULL ", "two second GGNNTT"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The ways in which people save the same text.
fn variants(text: &str) -> Vec<Vec<u8>> {
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    let in_parts = |pack: fn(&[u8]) -> Vec<u8>| [pack(first), pack(b""), pack(second)].concat();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        text.replacen('\n', "\r", 2).replacen('\n', "\r\n", 1).into(),
        text.replace('\n', " \n").into(),
        format!("\n \n{}", text.replace('\n', "\n\n")).into(),
        gzip(marked.as_bytes()),
        marked.into(),
        in_parts(gzip),
        in_parts(|part| zstd::encode_all(part, 1).unwrap()),
        in_parts(|part| liblzma::encode_all(part, 1).unwrap()),
        in_parts(|part| {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(part).unwrap();
            encoder.finish().unwrap()
        }),
    ]
}

/// `sql` with the path of a file that holds `content` in place of `{}`.
fn with_file(content: impl AsRef<[u8]>, sql: &str) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("data.txt");
    std::fs::write(&path, content).unwrap();
    (folder, sql.replace("{}", path.to_str().unwrap()))
}

async fn read(ctx: &SessionContext, content: impl AsRef<[u8]>, sql: &str) -> Vec<String> {
    let (_folder, sql) = with_file(content, sql);
    lines(ctx, &sql).await
}

async fn assert_refused(reader: &str, content: &[u8], cause: &str) {
    let (_folder, sql) = with_file(content, &format!("SELECT * FROM {reader}('{{}}')"));
    let message = error(&session(), &sql).await;
    let is_named =
        message.contains(&format!("{reader}: cannot read '")) && message.contains("data.txt': ");
    assert!(is_named && message.contains(cause), "{}: {message}", content.escape_ascii());
}

#[tokio::test]
async fn sequences_read_the_same_however_they_are_saved() {
    let (ctx, sql) = (session(), "SELECT id, description, sequence FROM read_fasta('{}')");
    for clean in [FASTA, FASTQ] {
        let joined = format!("\u{feff}{clean}").repeat(2);
        assert_eq!(read(&ctx, joined, sql).await, RECORDS.repeat(2));
        let wrapped = clean.replace("ACGTACGTAC", "acgt\nACgt\nAC").replace("@IIII+", "@IIII\n+");
        let commented = format!("# set 4 >x\n\n;@checked\n{clean}");
        assert_eq!(read(&ctx, commented.repeat(2), sql).await, RECORDS.repeat(2));
        for content in [clean, &wrapped, &commented].into_iter().flat_map(variants) {
            assert_eq!(read(&ctx, &content, sql).await, RECORDS, "{}", content.escape_ascii());
        }
    }
    assert_eq!(read(&ctx, b">caf\xe9\nAC GT*-\n", sql).await, ["café NULL ACGT*-"]);
    for nothing in [&b""[..], b"\n\n", b"# none\r;at all", &gzip(b"")] {
        assert!(read(&ctx, nothing, sql).await.is_empty());
    }
}

#[tokio::test]
async fn bad_sequence_files_are_named_with_the_place() {
    let packed = gzip(FASTA.repeat(50).as_bytes());
    let cases: [(&[u8], &str); 13] = [
        (b"\nACGT\n", "line 2: FASTA starts with '>' and FASTQ with '@', not with 'A'"),
        (b"\n>a\nAC\n>b cut", "line 4: the file is cut off before this record's sequence"),
        (b">a\nAC\nGT>b\nAC\n", "line 3: a sequence cannot hold '>'"),
        (b">a\nAC\n\0\0\0", "line 3: a sequence cannot hold '\\x00'"),
        (b"# one\r>a\rAC\r\n>b\rG1\n", "line 5: a sequence cannot hold '1'"),
        (b"\xff\xfe>\0a\0", "it is UTF-16"),
        (b"@a\nACGT\n", "line 2: the file is cut off before the record's '+' line"),
        (b"@a\nACGTAC\n+\nI\n@b\nA\n+\nI\n", "line 4: the qualities do not match"),
        (b"@a\nAC\nGT\n+\nII", "line 5: the file is cut off before the record's last quality"),
        (
            b"@a\nACGT\n+\nII\n@next\nAC\n+\nII\n",
            "line 4: the qualities do not match the record's 4 bases",
        ),
        (b"@a\nAC\n+\nII\nAC\n", "line 5: a FASTQ record starts with '@'"),
        (&packed[..packed.len() - 4], "line "),
        (&packed[..packed.len() - 12], "line "),
    ];
    for (content, cause) in cases {
        assert_refused("read_fasta", content, cause).await;
    }
}

#[tokio::test]
async fn a_bad_file_can_be_skipped_or_filtered_away() {
    let (folder, ctx) = (TempDir::new().unwrap(), session());
    std::fs::write(folder.path().join("good.fa"), FASTA).unwrap();
    std::fs::write(folder.path().join("README"), "text").unwrap();
    let sql = format!("SELECT count(*) FROM read_fasta('{}')", folder.path().display());
    assert!(error(&ctx, &sql).await.contains("README"));
    assert_eq!(
        lines(&ctx, &format!("{sql} WHERE filename LIKE '%.fa' AND length(sequence) > 0")).await,
        ["2"]
    );
    query(&ctx, "SET bytefusion.skip_unreadable = true").await;
    assert_eq!(lines(&ctx, &sql).await, ["3"]);
}

#[tokio::test]
async fn the_records_before_damage_are_kept_whatever_the_batch_size() {
    for rows in [1, 2, 8192] {
        let ctx = session_with(SessionConfig::new().with_batch_size(rows));
        query(&ctx, "SET bytefusion.skip_unreadable = true").await;
        for content in
            [format!("{FASTA}>bad\nAC\nG1\n>next\nA\n"), format!("{FASTQ}@cut\nAC\n+\nI")]
        {
            let sql = "SELECT id, description, sequence FROM read_fasta('{}')";
            assert_eq!(read(&ctx, content, sql).await, RECORDS);
        }
        let sql = "SELECT count(*) FROM read_ddl('{}')";
        assert_eq!(read(&ctx, format!("{DDL}#name\tcut\n"), sql).await, ["3"]);
    }
}

#[tokio::test]
async fn batches_are_bounded_in_rows_and_bytes() {
    let ctx = session_with(SessionConfig::new().with_batch_size(100));
    let long = format!(">long\n{}\n", "ACGT".repeat(9 << 18));
    let (_folder, sql) = with_file(
        long.repeat(4) + &">short\nAC\n".repeat(250),
        "SELECT sequence FROM read_fasta('{}')",
    );
    let batches = ctx.sql(&sql).await.unwrap().collect().await.unwrap();
    assert!(batches.iter().map(|batch| batch.num_rows()).eq([2, 2, 100, 100, 50]));
}

#[tokio::test]
async fn records_stream_from_the_stores_of_the_app() {
    let (store, ctx) = (Arc::new(InMemory::new()), session());
    store.put(&"reads.gz".into(), PutPayload::from(gzip(FASTQ.as_bytes()))).await.unwrap();
    ctx.register_object_store(&"memory://bucket".parse().unwrap(), store);
    let found =
        lines(&ctx, "SELECT filename, id FROM read_fasta('memory://bucket/*.gz') LIMIT 1").await;
    assert_eq!(found, ["memory://bucket/reads.gz one"]);
}

const DDL: &str = "#k\t21\n#seed\t9\n#exponent\t6\n#novel\tkey\n\
    #name\tfirst one\n#len\t4\n#haskmers\t1\n#offset\t0\n0\to\t10\t?oo\n0\tmJ<eDii\t1\t2\n\
    #len\t4\n#offset\t2\n0\t1\t\\\t10\n\
    #k\t31\n#name\tjoined\n1\t2\t3\t4\n";

#[tokio::test]
async fn sketch_files_read_the_same_however_they_are_saved() {
    let ctx = session();
    let sql = "SELECT name, substr(encode(sketch, 'hex'), 9, 10), sketch_registers(sketch) FROM read_ddl('{}')";
    let wanted = [
        "first one 0115060209 [0, 63, 64, 65535]",
        "NULL 0115060209 [2048, 2049, 2092, 2112]",
        "joined 011f050200 [1, 2, 3, 4]",
    ];
    for content in [DDL, &DDL.replace("#k", "#K")].into_iter().flat_map(variants) {
        assert_eq!(read(&ctx, &content, sql).await, wanted, "{}", content.escape_ascii());
    }
}

#[tokio::test]
async fn bad_sketch_files_are_named_with_the_place() {
    let cases = [
        ("#len\t8\n1\t2\t3\t4", "line 2: #len is 8, but the line has 4 registers"),
        ("1\t2\t3\n", "line 1: not a sketch that can be read: buckets must be a power of two"),
        ("#k\t32\n1\t2\t3\t4\n", "k must be from 1 to 31, got 32"),
        ("#k\t21\r1\t2\t3\r", "line 2: not a sketch"),
        ("#k\tmany\n", "line 1: #k is not a number"),
        ("1\tp\t3\t4\n", "line 1: field 2 is not a register"),
        ("1\t2\t@00\t4\n", "field 3 is not a register"),
        ("#offset\t1\n?oo\t2\t3\t4\n", "field 1 is not a register"),
        ("#offset\t32\n1\t2\t3\t4\n", "#offset 32 is not a tier"),
        ("1\t2\t3\t4\n#name\tcut\n", "line 2: the file is cut off before the sketch's registers"),
        ("1\t2\t3\t4\n#id\t7\n", "cut off before the sketch's registers"),
        ("1\t2\t3\t4\n#na", "cut off before the sketch's registers"),
        ("#haskmers\t1\n1\t2\t3\t4\n", "cut off before the sketch's k-mers"),
        (FASTA, "line 1: not a sketch"),
    ];
    for (content, cause) in cases {
        assert_refused("read_ddl", content.as_bytes(), cause).await;
    }
}

mod outside {
    use serde_json::Value;

    use super::*;

    #[tokio::test]
    #[ignore = "needs outside data"]
    async fn the_files_of_bbtools_hold_the_sketches_of_their_records() {
        let json = |name: &str| -> Value {
            let folder = std::env::var("BYTEFUSION_TEST_DATA").expect("BYTEFUSION_TEST_DATA");
            serde_json::from_slice(&std::fs::read(format!("{folder}/sketch/{name}.json")).unwrap())
                .unwrap()
        };
        let (ctx, recipes, files) = (session(), json("sequences"), json("a48"));
        assert!(files.as_array().unwrap().len() >= 4);
        for file in files.as_array().unwrap() {
            let found = read(
                &ctx,
                file["text"].as_str().unwrap(),
                "SELECT name, sketch FROM read_ddl('{}')",
            )
            .await;
            let config = ["k", "buckets", "exponent_bits", "seed"]
                .map(|name| file["config"][name].to_string())
                .join(", ");
            let mut wanted = Vec::new();
            for name in
                file["records"].as_array().unwrap().iter().map(|name| name.as_str().unwrap())
            {
                let slice = &recipes[name]["slice"];
                let text = recipes[slice["of"].as_str().unwrap_or(name)]["text"].as_str().unwrap();
                let bound =
                    |key: &str, or: usize| slice[key].as_u64().map_or(or, |bound| bound as usize);
                let bases = &text[bound("start", 0)..bound("end", text.len())];
                wanted.extend(
                    lines(&ctx, &format!("SELECT '{name}', sketch_dna('{bases}', {config})")).await,
                );
            }
            assert_eq!(found, wanted);
        }
    }
}
