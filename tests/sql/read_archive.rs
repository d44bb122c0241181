//! `read_archive` and `archive_members`, mostly on the archives of `scripts/file_fixtures.py`.

use std::io::Write;
use std::sync::Arc;

use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, PutPayload};
use tempfile::TempDir;

use crate::columns::Random;
use crate::{error, lines, query, session, session_with, try_query};

const FOLDER: &str = "tests/files/archives";

/// Those that hold the same tree, which has a link and folders too.
fn trees() -> Vec<String> {
    let paths = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| path.display().to_string()).collect()
}

fn text() -> String {
    (0..200).map(|number| format!("line {number}\n")).collect()
}

fn tar_of(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip_of(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in members {
        writer.start_file(name, stored).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// Names that are numbers, with random contents of these sizes.
fn numbered(sizes: &[usize]) -> Vec<(String, Vec<u8>)> {
    sizes
        .iter()
        .enumerate()
        .map(|(at, &size)| (at.to_string(), Random(at as u64).bytes(size)))
        .collect()
}

/// A table over a file with these bytes, which lasts as long as the folder.
fn saved(bytes: &[u8]) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("data.bin");
    std::fs::write(&path, bytes).unwrap();
    (folder, format!("read_archive('{}')", path.display()))
}

async fn forgiving() -> SessionContext {
    let ctx = session();
    query(&ctx, "SET bytefusion.skip_unreadable = true").await;
    ctx
}

#[tokio::test]
async fn every_kind_of_archive_gives_its_regular_files() {
    let (ctx, deep) = (session(), format!("tree/{}/naïve.txt", "long".repeat(40)));
    let files = [("tree/empty", String::new()), (&deep, "deep".into()), ("tree/text", text())];
    assert!(trees().len() > 15);
    for path in trees() {
        let sql = format!(
            "SELECT member, CAST(content AS VARCHAR), size, last_modified, filename FROM read_archive('{path}') ORDER BY 1"
        );
        let wanted = files.each_ref().map(|(name, text)| {
            format!("{name} {text} {} 2020-02-03T04:05:06Z {path}", text.len())
        });
        assert_eq!(lines(&ctx, &sql).await, wanted);
        let sql = format!(
            "SELECT f['member'], CAST(f['content'] AS VARCHAR)
             FROM (SELECT unnest(archive_members(content)) AS f FROM read_blob('{path}')) ORDER BY 1"
        );
        assert_eq!(
            lines(&ctx, &sql).await,
            files.each_ref().map(|(name, text)| format!("{name} {text}")),
            "{path}"
        );
    }
}

#[tokio::test]
async fn odd_names_old_layouts_and_holes_are_read() {
    let ctx = session();
    let read = async |name: &str, columns: &str| {
        lines(&ctx, &format!("SELECT {columns} FROM read_archive('{FOLDER}/other/{name}')")).await
    };
    assert_eq!(read("latin.zip", "member").await, ["café"]);
    assert_eq!(read("latin.tar.gz", "member").await, ["caf\\x82"]);
    assert_eq!(read("old.tar.gz", "CAST(content AS VARCHAR)").await, [text()]);
    assert_eq!(
        read("twice.zip", "member, size, last_modified").await,
        ["same 5 2001-02-03T04:05:06Z", "same 6 2001-02-03T04:05:06Z"]
    );
    for name in ["sparse-gnu.tar.gz", "sparse-pax.tar.gz"] {
        let columns = "member, byte_length(content), byte_histogram(content)[1], byte_find(content, 'x', -200000)";
        assert_eq!(
            read(name, columns).await,
            ["holes 2097152 2097122 1900544", "text 1690 0 NULL"]
        );
    }
}

#[tokio::test]
async fn an_archive_that_is_cut_anywhere_is_an_error_or_whole() {
    let ctx = session();
    for path in trees() {
        let (bytes, mut refused) = (std::fs::read(&path).unwrap(), 0);
        let is_padded = path.ends_with(".tar") || path.contains("padded");
        for end in (0..bytes.len()).rev().step_by(bytes.len() / 23) {
            let (_folder, table) = saved(&bytes[..end]);
            // Without the content, a tar is still read to its end.
            match try_query(&ctx, &format!("SELECT member FROM {table}")).await {
                Ok(rows) => assert!(is_padded && rows.num_rows() == 3, "{path} at {end}"),
                Err(error) => refused += usize::from(error.to_string().contains("data.bin': ")),
            }
        }
        assert!(refused > if is_padded { 0 } else { 22 }, "{path}");
    }
}

#[tokio::test]
async fn an_error_names_the_file_and_the_member() {
    let members = numbered(&[1000, 300_000, 1000]);
    let (tar, zip) = (tar_of(&members), zip_of(&members));
    let mut flipped = zip.clone();
    flipped[100_000] ^= 1;
    let inner = zip_of(&[("inner.zip".into(), zip.clone())]);
    let fixture = |name| std::fs::read(format!("{FOLDER}/other/{name}")).unwrap();
    let wiped = |bytes: usize| [&tar[..1536], &vec![0; bytes], &tar[1536 + bytes..]].concat();
    let cases: [(&[u8], &str, &[&str]); 15] = [
        (&wiped(512), "after member '0': it goes on past an end mark", &["0"]),
        (&zstd(&wiped(4096)), "after member '0': it goes on past an end mark", &["0"]),
        (&[&tar[..], &tar[..300]].concat(), "after member '2': it goes on", &["0", "1", "2"]),
        (
            &[zstd(&tar), b"a signature".into()].concat(),
            "other bytes follow its zstd data",
            &["0", "1", "2"],
        ),
        (&[fixture("twice.zip"), fixture("latin.zip")].concat(), "several ZIPs in a row", &[]),
        (&tar[..200_000], "member '1': it is cut off", &["0"]),
        (&tar[..2048 - 512], "it is cut off in or after member '0'", &["0"]),
        (&zstd(&tar)[..200_000], "member '1': it is cut off", &["0"]),
        (&zip[..200_000], "member '1': it is cut off", &[]),
        (&inner[..zip.len() + 50], "cut off or damaged after the start of member 'inner.zip'", &[]),
        (&flipped, "member '1': Invalid checksum", &["0", "2"]),
        (&fixture("encrypted.zip"), "member 'text': it is encrypted", &["noise"]),
        (&fixture("aes.zip"), "member 'text': it is encrypted", &[]),
        (&fixture("sparse-old.tar.gz"), "member 'holes': it is a sparse file", &[]),
        (b"plain text", "it is no ZIP or tar archive", &[]),
    ];
    for (bytes, cause, kept) in cases {
        let (_folder, table) = saved(bytes);
        let sql = format!("SELECT member FROM {table} WHERE byte_length(content) > 0");
        let message = error(&session(), &sql).await;
        assert!(
            message.contains("read_archive: cannot read '") && message.contains("data.bin': "),
            "{message}"
        );
        assert!(message.contains(cause), "{message}");
        assert_eq!(lines(&forgiving().await, &sql).await, kept, "{cause}");
    }
}

#[tokio::test]
async fn what_surrounds_an_archive_or_precedes_its_names_changes_nothing() {
    let (members, name) = (numbered(&[10]), format!("{}\n\nb", "a".repeat(120)));
    let mut long_window = zstd::Encoder::new(Vec::new(), 1).unwrap();
    long_window.window_log(29).and_then(|()| long_window.write_all(&tar_of(&members))).unwrap();
    let mut attributes = tar::Builder::new(Vec::new());
    attributes
        .append_pax_extensions([("comment", &b"a\n\nb"[..]), ("path", name.as_bytes())])
        .unwrap();
    let attributes = [attributes.get_ref().clone(), tar_of(&members)].concat();
    for (bytes, name) in [
        ([b"a program".into(), zip_of(&members), vec![7; 100]].concat(), "0"),
        ([tar_of(&members), Random(1).bytes(700)].concat(), "0"),
        (long_window.finish().unwrap(), "0"),
        (attributes, &name),
    ] {
        let (_folder, table) = saved(&bytes);
        assert_eq!(
            lines(&session(), &format!("SELECT member, byte_length(content) FROM {table}")).await,
            [format!("{name} 10")]
        );
    }
}

#[tokio::test]
async fn a_filter_on_names_skips_the_content() {
    let table = format!("read_archive('{FOLDER}/other/encrypted.zip')");
    assert_eq!(
        lines(&session(), &format!("SELECT member, size FROM {table}")).await,
        ["text 1690", "noise 768"]
    );
    for filter in [
        "member <> 'text'",
        "entropy(content) > 1 AND size < 1000",
        "member LIKE 'n%' AND sha256(content) IS NOT NULL",
    ] {
        let sql = format!("SELECT member, byte_length(content) FROM {table} WHERE {filter}");
        assert_eq!(lines(&session(), &sql).await, ["noise 768"]);
    }
}

#[tokio::test]
async fn bombs_stop_at_the_limit() {
    let ctx = session();
    query(&ctx, "SET bytefusion.max_decompressed_bytes = '1m'").await;
    let zeros = |sizes: &[usize]| {
        Vec::from_iter(sizes.iter().map(|&size| (size.to_string(), vec![0; size])))
    };
    let (_folder, table) = saved(&zstd(&tar_of(&zeros(&[900_000, 900_001, 3_000_000]))));
    let message = error(&ctx, &format!("SELECT content FROM {table}")).await;
    assert!(
        message.contains("member '3000000': it gives more than max_decompressed_bytes"),
        "{message}"
    );
    assert_eq!(
        lines(
            &ctx,
            &format!(
                "SELECT count(content), max(entropy(content)) FROM {table} WHERE size < 1000000"
            )
        )
        .await,
        ["2 0.0"]
    );
    let as_value = format!(
        "SELECT archive_members(content) FROM {}",
        table.replace("read_archive", "read_blob")
    );
    assert!(
        error(&ctx, &as_value)
            .await
            .contains("member '900001': it gives more than max_decompressed_bytes")
    );

    let (_folder, table) = saved(&zstd(&tar_of(&[("a/".repeat(9 << 20) + "b", Vec::new())])));
    assert!(error(&ctx, &format!("SELECT size FROM {table}")).await.contains("more than 16 MiB"));

    let mut writer =
        zip::ZipWriter::new_append(std::io::Cursor::new(zip_of(&zeros(&[5000])))).unwrap();
    writer.shallow_copy_file("5000", "again").unwrap();
    let (_folder, table) = saved(&writer.finish().unwrap().into_inner());
    assert!(
        error(&ctx, &format!("SELECT size FROM {table}"))
            .await
            .contains("claim more bytes than it has")
    );
}

#[tokio::test]
async fn batches_are_bounded_in_rows_and_bytes() {
    let ctx = session_with(SessionConfig::new().with_batch_size(3).with_target_partitions(1));
    let (_folder, table) = saved(&tar_of(&numbered(&[1, 1, 1, 1, 9 << 20, 9 << 20, 17 << 20, 1])));
    let batches =
        ctx.sql(&format!("SELECT content FROM {table}")).await.unwrap().collect().await.unwrap();
    assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.num_rows())), [3, 2, 1, 1, 1]);
}

/// A web server gives no ranges.
#[tokio::test]
async fn large_archives_are_read_from_stores() {
    let members = numbered(&[5 << 20, 100, 200_000, 6 << 20, 0, 3 << 20]);
    let store = Arc::new(InMemory::new());
    for (name, bytes) in [
        ("a.zip", zip_of(&members)),
        ("a.tar", tar_of(&members)),
        ("a.tzst", zstd(&tar_of(&members))),
    ] {
        store.put(&name.into(), PutPayload::from(bytes)).await.unwrap();
        for url in ["s3://bucket", "http://mock"] {
            let ctx = session();
            ctx.register_object_store(&url.parse().unwrap(), Arc::clone(&store) as _);
            for wanted in [&[0, 1, 2, 3, 4, 5][..], &[1, 5], &[2]] {
                let names = Vec::from_iter(wanted.iter().map(|at| format!("'{at}'"))).join(", ");
                let rows = query(
                    &ctx,
                    &format!(
                        "SELECT content FROM read_archive('{url}/{name}') WHERE member IN ({names})"
                    ),
                )
                .await;
                let contents = wanted.iter().map(|&at| Some(members[at].1.clone()));
                assert!(
                    crate::columns::byte_rows(rows.column(0)).into_iter().eq(contents),
                    "{url}/{name}"
                );
            }
        }
    }
}
