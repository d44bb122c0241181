//! Random queries give the same rows and columns with fusion as without it on the CPU, and fail
//! only as they do there.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::{SessionConfig, SessionContext};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{batch, compress, plan, register};
use crate::columns::{Random, Rows, layouts, seeded};
use crate::{cells, query, session_with, try_query};

/// In these, `$B` stands for bytes, `$N` for an integer and `$C` for a condition.
const BYTES: &[&str] = &[
    "b",
    "b",
    "snappy_decode(z)",
    "snappy_decode(z)",
    "snappy_decode(z, CASE WHEN id % 2 = 0 THEN 'raw' WHEN id % 7 > 0 THEN 'auto' END)",
    "try_snappy_decode(z)",
    "try_snappy_decode($B)",
    "snappy_decode(snappy_encode($B))",
    "snappy_decode(CASE WHEN $C THEN z END)",
    "coalesce(try_snappy_decode(z), try_snappy_decode(snappy_encode(z)))",
    "coalesce(try_snappy_decode($B), $B)",
    "CASE WHEN $C THEN $B WHEN $C THEN x'00ff' ELSE $B END",
    "CASE id % 3 WHEN 0 THEN $B WHEN 1 THEN $B END",
    "nullif($B, $B)",
    "ifnull($B, 'nothing at all here')",
    "sha256(CAST($B AS BYTEA))",
    "byte_slice($B, 5)",
    "try_to_utf8($B, 'utf-16le')",
    "decompress(compress($B, CASE id % 4 WHEN 0 THEN 'gzip' WHEN 1 THEN 'zstd' WHEN 2 THEN 'lz4' ELSE 'snappy' END))",
    "coalesce(try_decompress($B), $B)",
    "bit_plane($B, 6)",
    "bit_plane($B, nullif(id % 9, 8))",
    "byte_slice($B, 3, id * 7)",
    "to_utf8($B)",
    "sketch_bytes($B, 3, 16)",
];

const NUMBERS: &[&str] = &[
    "id",
    "CAST(entropy($B) * 10 AS BIGINT)",
    "CAST(entropy($B) * 10 AS BIGINT)",
    "byte_length($B)",
    "encoding_id($B)",
    "encoding_id($B, CASE id % 3 WHEN 0 THEN 'histogram' ELSE 'auto' END)",
    "byte_stats($B)['max_null_run']",
    "byte_stats($B)['distinct_bytes']",
    "byte_histogram($B)[33]",
    "byte_find($B, 'of')",
    "hamming(sketch_bytes($B, 3, 16), sketch_bytes($B, 3, 16))",
    "CASE WHEN $C THEN $N ELSE $N END",
];

const OTHERS: &[&str] = &[
    "$B",
    "$N",
    "$C",
    "entropy($B)",
    "byte_stats($B)",
    "byte_score($B, 0.5)",
    "encoding_name($B)",
    "encoding_confidence($B)",
    "entropy_profile($B, 1 + abs($N))",
    "find_signatures($B, ['of ', 'the', 'a'])",
    "file_type($B)",
    "snappy_error($B)",
    "snappy_format($B)",
    "compression_format($B)",
    "decompress_error($B)",
    "try_to_utf8($B, 'utf-8')",
    "sketch_dna($B, 3, 4)",
    "sketch_jaccard(sketch_bytes($B), sketch_bytes($B))",
    "byte_slice('a constant', abs($N))",
];

const CONDITIONS: &[&str] = &[
    "id <> 5",
    "id < 3",
    "id > 8",
    "$N > 20",
    "$N % 3 = 1",
    "$N BETWEEN 2 AND 300",
    "$B IS NOT NULL",
    "$B IS NULL",
    "$B = $B",
    "$B <> x''",
    "snappy_format($B) IS NULL",
    "encoding_name($B) IN ('ascii', 'binary')",
    "CASE WHEN $C THEN $C ELSE $C END",
    "($C AND $C)",
    "($C OR $C)",
    "NOT ($N < $N)",
];

const AGGREGATES: &[&str] = &[
    "count(*)",
    "count($B)",
    "sum($N)",
    "sum($N) FILTER (WHERE $C)",
    "max(entropy($B))",
    "count(DISTINCT $N)",
    "entropy_agg($B)",
    "entropy_agg('a constant')",
    "entropy_agg($B) FILTER (WHERE $C)",
    "byte_histogram_agg($B)",
    "byte_histogram_agg('a constant')",
    "sketch_bytes_agg($B, 4, 32)",
    "sketch_dna_agg($B, 2, 4) FILTER (WHERE $C)",
    "sketch_merge_agg(sketch_bytes($B, 2, 8))",
];

/// `$O` stands for any column, and `$A` for an aggregate.
const QUERIES: &[&str] = &[
    "SELECT $O AS x, $O AS y, $O AS w FROM t",
    "SELECT id, $O, $O AS y FROM t WHERE $C",
    "SELECT $O AS x, $O AS y FROM t WHERE $C AND $C",
    "SELECT $O AS x FROM t WHERE id <> 5 AND $C AND $C",
    "SELECT y, x FROM (SELECT $N AS x, $O AS y, $N AS w FROM t WHERE $C) WHERE x > 3 OR w IS NULL",
    "SELECT $O AS x, $O AS y FROM (SELECT id, $B AS b, z FROM t) WHERE $C",
    "SELECT id, $O AS x FROM t WHERE $C ORDER BY entropy(b), id LIMIT 5",
    "SELECT id, b, $O AS x FROM t ORDER BY $N DESC NULLS LAST, id LIMIT 3",
    "SELECT id, b, z FROM t WHERE $C",
    "SELECT id, sum($N) OVER (PARTITION BY $C ORDER BY id) AS x FROM t",
    "SELECT entropy(b), $O AS x, row_number() OVER (PARTITION BY id % 2 ORDER BY id) FROM t",
    "SELECT l.id, byte_stats(l.b), encoding_id(r.z), entropy(r.b) FROM t l LEFT JOIN t r ON l.id = r.id * 2",
    "SELECT count(x), count(y) FROM (SELECT $O AS x, $O AS y FROM t WHERE $C LIMIT 100)",
    "SELECT id, count(*) OVER (PARTITION BY id, encoding_id(b)) FROM t WHERE id = 2 AND encoding_id(b) = 0 AND $C",
    "SELECT id, $O AS x FROM (SELECT * FROM t ORDER BY id LIMIT 20) WHERE id NOT IN (SELECT id * 3 FROM t) ORDER BY byte_score(bit_plane(b, 1))",
    "SELECT file_type(b), entropy(b), count(*) FROM t JOIN range(9) ON id = value GROUP BY CUBE (file_type(b), entropy(b))",
    "SELECT s['mean'], id FROM (SELECT l.id AS id, byte_stats(l.b) AS s FROM t l JOIN t r USING (id)) WHERE s['length'] > 3",
    "SELECT $A AS x, $A AS y FROM t",
    "SELECT $A AS x, $A AS y FROM t WHERE $C",
    "SELECT $N AS k, $A AS x, $A AS y FROM t GROUP BY 1",
    "SELECT $A AS x, $A AS y FROM t WHERE $C GROUP BY ROLLUP (id % 2, id % 3)",
];

/// Draws from few values, so that calls repeat.
struct Writer {
    random: Random,
    bytes: Vec<String>,
}

impl Writer {
    fn pick(&mut self, choices: &[&str], depth: usize) -> String {
        let flat: Vec<_> =
            choices.iter().filter(|choice| depth < 4 || !choice.contains('$')).collect();
        let mut parts = flat[self.random.below(flat.len())].split('$');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let (kind, rest) = part.split_at(1);
            text += &match kind {
                "B" if !self.bytes.is_empty() && self.random.below(4) > 0 => {
                    self.bytes[self.random.below(self.bytes.len())].clone()
                }
                "B" => {
                    let bytes = self.pick(BYTES, depth + 1);
                    self.bytes.push(bytes.clone());
                    bytes
                }
                "N" => self.pick(NUMBERS, depth + 1),
                "C" => self.pick(CONDITIONS, depth + 1),
                "O" => self.pick(OTHERS, depth + 1),
                _ => self.pick(AGGREGATES, depth + 1),
            };
            text += rest;
        }
        text
    }
}

/// At most row 5 is damaged, so every error is about it.
fn rows(random: &mut Random) -> (Rows, Rows) {
    let longest = [30, 3000, 3000, 150_000][random.below(4)];
    let value = |_| {
        let length = random.below(longest) >> random.below(4);
        (random.below(10) > 0).then(|| random.value(length))
    };
    let plain: Rows = (0..24).map(value).collect();
    let mut compressed: Rows = plain.iter().rev().map(|row| row.as_deref().map(compress)).collect();
    if random.below(2) == 0 {
        compressed[5] = Some(b"\x08\x0cabcd\x01\x00".to_vec());
    }
    (plain, compressed)
}

/// Two sessions with a table `t`, of which the second does not fuse. The table is in memory, in
/// Parquet, or a folder of files.
async fn sessions(random: &mut Random, folder: &TempDir) -> [SessionContext; 2] {
    let (plain, compressed) = rows(random);
    let mut any_layout = |rows: &Rows| {
        let mut arrays = layouts(rows);
        arrays.swap_remove(random.below(arrays.len()))
    };
    let batch = batch(any_layout(&plain), any_layout(&compressed));
    let config = SessionConfig::new()
        .with_target_partitions(1 + random.below(3))
        .with_batch_size(1 << random.below(7));
    let sessions = [session_with(config.clone()), session_with(config)];
    let (path, kind) = (folder.path().display(), random.below(3));
    for ctx in &sessions {
        register(ctx, &batch);
        let view = match kind {
            0 => continue,
            1 => {
                query(ctx, &format!("COPY (SELECT id, CAST(b AS BYTEA) AS b, CAST(z AS BYTEA) AS z FROM t) TO '{path}/t.parquet'")).await;
                format!("SELECT * FROM '{path}/t.parquet'")
            }
            _ => {
                for (id, value) in compressed.iter().enumerate() {
                    std::fs::write(format!("{path}/{id:02}"), value.as_deref().unwrap_or(b"\0"))
                        .unwrap();
                }
                format!(
                    "SELECT CAST(right(filename, 2) AS BIGINT) AS id, content AS b, content AS z FROM read_blob('{path}')"
                )
            }
        };
        query(ctx, "DROP TABLE t").await;
        query(ctx, &format!("CREATE VIEW t AS {view}")).await;
    }
    query(&sessions[1], "SET bytefusion.fusion = false").await;
    query(&sessions[1], "SET bytefusion.device = cpu").await;
    sessions
}

async fn outcome(ctx: &SessionContext, sql: &str) -> Result<(SchemaRef, Vec<Vec<String>>), String> {
    let batch: RecordBatch =
        try_query(ctx, sql).await.map_err(|error| error.find_root().strip_backtrace())?;
    let mut rows = cells(&batch);
    rows.sort();
    Ok((batch.schema(), rows))
}

async fn assert_queries_agree(seed: u64) {
    let (mut random, folder) = (Random(seed), TempDir::new().unwrap());
    let [fused, plain] = sessions(&mut random, &folder).await;
    let (mut answered, mut changed) = (0, 0);
    for template in QUERIES.iter().chain(QUERIES) {
        let sql = Writer { random: Random(random.next()), bytes: Vec::new() }.pick(&[template], 0);
        let (found, wanted) = (outcome(&fused, &sql).await, outcome(&plain, &sql).await);
        // A guard has kept the damaged row from a call, so NULL in its place changes nothing.
        if let (Ok((_, rows)), Err(_)) = (&found, &wanted) {
            let lenient = sql
                .replace("try_snappy_decode", "snappy_decode")
                .replace("snappy_decode", "try_snappy_decode");
            assert!(
                Ok(rows) == outcome(&plain, &lenient).await.as_ref().map(|(_, rows)| rows),
                "{sql}"
            );
        } else if found != wanted {
            let plans = [plan(&fused, &sql).await, plan(&plain, &sql).await].join("\n");
            panic!("{sql}\n{plans}\n{:?}\n{:?}", found.err(), wanted.err());
        }
        if wanted.is_ok() {
            answered += 1;
            changed += usize::from(plan(&fused, &sql).await.contains("PipelineExec"));
        }
    }
    assert!(answered >= 5 && changed >= 1, "{answered} answered, and {changed} were fused");
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(16) })]

    #[test]
    fn fusion_changes_no_result(seed: u64) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(assert_queries_agree(seed));
    }
}
