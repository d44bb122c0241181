//! A call that can fail sees only the rows that its guard lets through.

use tempfile::TempDir;

use super::{SHOWCASE, plan, unfused};
use crate::{error, lines, query, session};

/// DataFusion itself skips the right of `AND` only if few rows of a batch are left for it.
#[tokio::test]
async fn each_way_to_write_a_guard_holds_however_few_rows_it_stops() {
    let (ctx, folder) = (session(), TempDir::new().unwrap());
    query(&ctx, "CREATE TABLE in_memory AS SELECT value AS id, CASE WHEN value <> 8 THEN value <> 7 END AS ok,
                     CASE WHEN value IN (7, 8) THEN x'080c616263640100' ELSE snappy_encode('abcd') END AS z
                 FROM range(1000)").await;
    let mut tables = vec!["in_memory".to_owned()];
    for codec in ["snappy", "zstd(1)"] {
        let file = format!("'{}/{}.parquet'", folder.path().display(), tables.len());
        query(&ctx, &format!("COPY in_memory TO {file} OPTIONS (compression '{codec}')")).await;
        tables.push(file);
    }
    let call = "entropy(snappy_decode(z))";
    let queries = [
        format!("SELECT count(*) FROM $T WHERE ok AND {call} > 1"),
        format!("SELECT count(*) FROM $T WHERE snappy_error(z) IS NULL AND {call} > 1"),
        format!("SELECT count(*) FROM $T WHERE snappy_format(z) = 'raw' AND {call} = 2"),
        format!("SELECT count(*) - 2 FROM $T WHERE ok IS NOT TRUE OR {call} > 1"),
        format!("SELECT count(*) FROM $T WHERE CASE WHEN ok THEN {call} > 1 ELSE false END"),
        format!("SELECT count(*) FROM $T WHERE CASE WHEN ok THEN {call} > 1 END"),
        format!(
            "SELECT count(*) FROM $T WHERE CASE WHEN ok IS NOT TRUE THEN false ELSE {call} > 1 END"
        ),
        format!("SELECT sum(CAST(CASE WHEN ok THEN {call} > 1 ELSE false END AS INT)) FROM $T"),
        format!("SELECT sum(CAST(ok IS TRUE AND {call} > 1 AS INT)) FROM $T"),
        format!("SELECT count(*) FROM (SELECT z FROM $T WHERE ok) WHERE {call} > 1"),
        format!(
            "SELECT count(*) FROM (SELECT {call} AS e FROM $T WHERE snappy_error(z) IS NULL) WHERE e > 1"
        ),
        format!(
            "SELECT count(*) FROM (SELECT z, {call} AS e FROM $T) WHERE snappy_error(z) IS NULL AND e > 1"
        ),
        format!(
            "SELECT sum(CAST(CASE WHEN ok IS NOT TRUE THEN false WHEN {call} > 1 THEN true ELSE false END AS INT)) FROM $T"
        ),
        format!(
            "SELECT sum(CAST(coalesce(CASE WHEN ok IS NOT TRUE THEN false END, {call} > 1, false) AS INT)) FROM $T"
        ),
        format!(
            "SELECT sum(CAST(CASE WHEN ok IS NOT TRUE THEN 'bad' WHEN {call} > 1 THEN 'high' ELSE 'low' END = 'high' AS INT)) FROM $T"
        ),
        format!(
            "SELECT sum(CAST((id < 7 AND {call} > 1) OR (id > 8 AND {call} > 1) AS INT)) FROM $T"
        ),
        format!("SELECT sum(CASE CASE WHEN ok THEN 2.0 END WHEN {call} THEN 1 END) FROM $T"),
        format!("SELECT count({call}) FILTER (WHERE ok) FROM $T"),
        format!("SELECT count(*) FILTER (WHERE ok AND {call} > 1) FROM $T"),
        format!(
            "SELECT count(*) FROM $T WHERE coalesce(CASE WHEN ok IS NOT TRUE THEN 0 END, {call}) > 1"
        ),
    ];
    for table in &tables {
        for sql in queries.iter().map(|sql| sql.replace("$T", table)) {
            let found = crate::try_query(&ctx, &sql).await.map(|rows| crate::cells(&rows).concat());
            assert_eq!(found.ok(), Some(vec!["998".into()]), "{sql}\n{}", plan(&ctx, &sql).await);
        }
        let message =
            error(&ctx, &format!("SELECT id FROM {table} WHERE id <> 7 AND {call} > 1")).await;
        assert!(message.contains("snappy_decode: bad_offset"), "{message}");
    }
}

#[tokio::test]
async fn a_call_that_can_fail_sees_no_new_rows() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id,
                     CASE WHEN value = 7 THEN arrow_cast(x'080c616263640100', 'BinaryView') ELSE snappy_encode('abcd') END AS z
                 FROM range(20)").await;
    for (sql, wanted) in [
        ("SELECT sum(entropy(snappy_decode(z))) FROM t WHERE snappy_error(z) IS NULL", "38.0"),
        (
            "SELECT sum(CASE WHEN id <> 7 THEN entropy(snappy_decode(z)) END), count(entropy(z)) FROM t",
            "38.0 20",
        ),
        (
            "SELECT entropy_agg(snappy_decode(z)) FILTER (WHERE id <> 7), count(entropy(z)) FROM t",
            "2.0 20",
        ),
        (
            "SELECT entropy(snappy_decode(z)) FROM t WHERE id = 3 AND entropy(snappy_decode(z)) > 1",
            "2.0",
        ),
        (
            "SELECT count(encoding_name(byte_find(try_snappy_decode(z), 'd') * id * id)) FROM t WHERE id < 2 AND entropy(try_snappy_decode(z)) > 1",
            "2",
        ),
    ] {
        assert_eq!(lines(&ctx, sql).await, [wanted], "{sql}");
    }
    let message = error(&ctx, SHOWCASE).await;
    assert!(message.contains("snappy_decode: bad_offset"), "{message}");
    assert_eq!(message, error(&unfused(ctx).await, SHOWCASE).await);
}

#[tokio::test]
async fn a_value_that_was_not_reached_sends_no_row_into_another_branch() {
    let ctx = session();
    query(&ctx, "CREATE TABLE t AS SELECT value AS id, CASE WHEN value <> 1 THEN 'hello ' || value END AS b FROM range(100)").await;
    let sql = "SELECT id FROM t WHERE id < 5 AND entropy(b) > 1
                   AND CASE WHEN entropy(b) > 0 THEN true ELSE byte_length(snappy_decode(b)) > 0 END";
    assert_eq!(lines(&ctx, sql).await, ["0", "2", "3", "4"]);
}
