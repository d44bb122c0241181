//! Pages with checksums, which pyarrow writes.

use std::fs;
use std::sync::Arc;

use bytefusion::hosting::PageChecksums;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use tempfile::TempDir;

use super::damage::chunk;
use super::{Run, from_pages, in_order};
use crate::columns::Random;

fn verifying() -> SessionContext {
    let ctx = in_order();
    let state = SessionStateBuilder::new_from_existing(ctx.state());
    *ctx.state_ref().write() = state.with_physical_optimizer_rule(Arc::new(PageChecksums)).build();
    ctx
}

#[tokio::test]
async fn a_flipped_bit_is_never_a_wrong_answer() {
    let (folder, mut random) = (TempDir::new().unwrap(), Random(1));
    let path = folder.path().join("t.parquet");
    let sql = format!("SELECT byte_slice(b, 0) FROM '{}'", path.display());
    for name in ["format-1", "zstd-checksums", "uncompressed-checksums"] {
        let sound = fs::read(format!("tests/parquet/pyarrow-{name}.parquet")).unwrap();
        fs::write(&path, &sound).unwrap();
        let (chunk, wanted) = (chunk(&sound), from_pages(&verifying(), &sql).await.rows);
        let mut named = 0;
        for _ in 0..60 {
            let mut file = sound.clone();
            file[chunk.start + random.below(chunk.len())] ^= 1 << random.below(8);
            fs::write(&path, file).unwrap();
            // A header is under no checksum, so damage there has other causes, or none.
            let paged = match Run::of(&verifying(), &sql, true).await {
                Ok(run) => {
                    assert!(run.rows == wanted, "{name}");
                    continue;
                }
                Err(error) => error.strip_backtrace(),
            };
            if paged.contains("is corrupt: its checksum is ") {
                let cause = &paged[paged.find("column 'b' of file:///").expect(&paged)..];
                let scanned = Run::of(&verifying(), &sql, false).await.err().expect(cause);
                assert!(scanned.to_string().contains(cause), "{scanned}\n{cause}");
                named += 1;
            }
        }
        assert!(named > 30, "{named} in {name}");
    }
}

#[tokio::test]
async fn the_scan_verifies_a_column_of_numbers() {
    let mut file = fs::read("tests/parquet/pyarrow-uncompressed-checksums.parquet").unwrap();
    let ids = [77i64, 78].map(i64::to_le_bytes).concat();
    let at = file.windows(16).position(|found| found == ids).unwrap();
    file[at] ^= 1;
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("t.parquet"), file).unwrap();
    let sql =
        format!("SELECT sum(id), max(entropy(b)) FROM '{}/t.parquet'", folder.path().display());
    for pages in [false, true] {
        let message = Run::of(&verifying(), &sql, pages).await.err().unwrap().to_string();
        assert!(
            message.contains("column 'id' of file:///") && message.contains("checksum"),
            "{message}"
        );
    }
}
