//! Files, folders and globs as tables.

use tempfile::TempDir;

use crate::{csv, failure, finish, inside};

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

#[track_caller]
fn sum(folder: &TempDir, table: &str) -> i64 {
    let found = csv(&mut inside(folder), &format!("SELECT sum(n) AS n FROM '{table}'"));
    found.trim_start_matches("n\n").trim().parse().unwrap()
}

#[track_caller]
fn assert_refused(folder: &TempDir, table: &str, cause: &str) {
    let message = failure(&mut inside(folder), &format!("SELECT * FROM '{table}'"));
    assert!(message.contains(cause), "{table}: {message}");
}

#[test]
fn a_folder_or_a_glob_is_a_table_and_shows_new_files() {
    let folder = TempDir::new().unwrap();
    let write =
        "COPY (SELECT 1 AS n) TO 'out/é 1.parquet'; COPY (SELECT 2 AS n) TO 'deep/a/x.parquet'";
    csv(&mut inside(&folder), write);
    std::fs::write(folder.path().join("out/_SUCCESS"), "done").unwrap();
    let sql = "SELECT sum(n) AS n FROM 'out/'; COPY (SELECT 4 AS n) TO 'out/2.parquet';
               SELECT sum(n) AS n FROM 'out'; SELECT sum(n) AS n FROM 'out/*'; SELECT sum(n) AS n FROM '**/*.parquet'";
    assert_eq!(csv(&mut inside(&folder), sql), "n\n1\ncount\n1\nn\n5\nn\n5\nn\n7\n");

    std::fs::write(folder.path().join("out/bad.parquet"), "not Parquet at all").unwrap();
    std::fs::write(folder.path().join("deep/a/y.csv"), "n\n1\n").unwrap();
    for (table, cause) in [
        ("out/bad.parquet", "Corrupt footer"),
        ("out/none*.parquet", "no file matches 'out/none*.parquet'"),
        ("out/none.parquet", "file matches 'out/none.parquet'"),
        ("deep/a/*", "deep/a/y.csv' differ in format"),
        ("deep/a/", "differ in format"),
        ("deep/", "need a glob with **"),
        ("none.parquet", "file matches 'none.parquet'"),
        ("out/", "out/bad.parquet'"),
        ("out/*", "out/bad.parquet'"),
        ("none", "not found"),
        ("ftp://host/x.parquet", "there is no store for ftp://host"),
    ] {
        assert_refused(&folder, table, cause);
    }
}

#[test]
fn csv_files_must_have_the_same_header() {
    let long = format!("n,m\n{}", "1,0\n".repeat(2000));
    let folder = folder_with(&[
        ("same/1.csv", &long),
        ("same/2.CSV", "\u{feff}n,m\r\n2,0\r\n"),
        ("same/3.csv", "n,m\n"),
        ("swapped/1.csv", &long),
        ("swapped/2.csv", "m,n\n0,2\n"),
        ("wider/1.csv", &long),
        ("wider/2.csv", "n,m,o\n2,0,0\n"),
    ]);
    for ending in ["/", "/*"] {
        assert_eq!(sum(&folder, &format!("same{ending}")), 2002);
        assert_refused(&folder, &format!("swapped{ending}"), r#"2.csv' has ["m", "n"]"#);
        assert_refused(&folder, &format!("wider{ending}"), r#"2.csv' has ["n", "m", "o"]"#);
    }
}

#[test]
fn markers_are_left_out_whatever_their_ending_unless_they_are_asked_for() {
    let folder = folder_with(&[
        ("t/1.csv", "n\n1\n"),
        ("t/_old.csv", "n\n2\n"),
        ("t/._1.csv", "\0\x05\x16\x07"),
        ("t/_temporary/0/4.csv", "n\n4\n"),
        ("parts/_k=1/1.csv", "n\n1\n"),
        ("parts/_k=1/._1.csv", "\0\x05\x16\x07"),
    ]);
    for (table, wanted) in [
        ("t", 1),
        ("t/**/*.csv", 1),
        ("./t/../t/*", 1),
        ("t/_old.csv", 2),
        ("t/_*.csv", 2),
        ("*/_temporary/*/*", 4),
        ("parts/*/*", 1),
    ] {
        assert_eq!(sum(&folder, table), wanted, "{table}");
    }
    let outcome = finish(inside(&folder).args(["-c", "SELECT * FROM 't/*'"]), b"");
    assert!(outcome.stderr.contains("._1.csv' (2 in all)"), "{outcome:?}");
    assert_refused(&folder, "parts/", "._1.csv' is an exception");
    assert_refused(&folder, "parts", "._1.csv' is an exception");
}

#[test]
fn a_file_is_written_as_its_ending_says_and_reads_back() {
    let folder = TempDir::new().unwrap();
    for (name, how, start) in [
        ("a.tsv", "", &b"n\tm"[..]),
        ("a.jsonl", "", b"{"),
        ("a.NDJSON", "", b"{"),
        ("a.csv.gz", "", b"\x1f\x8b"),
        ("b.csv.GZ", "STORED AS CSV", b"\x1f\x8b"),
        ("a.tsv.zst", "", b"\x28\xb5"),
        ("a.json.bz2", "STORED AS JSON", b"BZh"),
    ] {
        csv(&mut inside(&folder), &format!("COPY (SELECT 7 AS n, 'a,b' AS m) TO '{name}' {how}"));
        assert!(std::fs::read(folder.path().join(name)).unwrap().starts_with(start), "{name}");
        assert_eq!(sum(&folder, name), 7);
    }
    csv(&mut inside(&folder), "COPY (SELECT 7 AS n, 8 AS m) TO 'c.tsv' OPTIONS (delimiter ';')");
    assert_eq!(std::fs::read(folder.path().join("c.tsv")).unwrap(), b"n;m\n7;8\n");
}

#[test]
fn an_external_table_prefers_the_file_of_that_name_to_a_glob() {
    let folder = folder_with(&[("r[1].csv", "n\n1\n"), ("r1.csv", "n\n2\n")]);
    for (place, wanted) in [("r[1].csv", "n\n1\n"), ("r[12].csv", "n\n2\n")] {
        let sql =
            format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{place}'; SELECT * FROM t");
        assert_eq!(csv(&mut inside(&folder), &sql), wanted);
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_is_refused_and_not_waited_for() {
    let folder = TempDir::new().unwrap();
    let made = std::process::Command::new("mkfifo").arg(folder.path().join("p.csv")).status();
    assert!(made.unwrap().success());
    for table in ["'p.csv'", "read_blob('p.csv')", "read_fasta('/dev/stdin')"] {
        let message = failure(&mut inside(&folder), &format!("SELECT * FROM {table}"));
        assert!(message.contains("is a pipe or a device"), "{table}: {message}");
    }
}

#[test]
fn line_breaks_inside_quotes_survive_in_a_large_csv_file() {
    let folder = TempDir::new().unwrap();
    for rows in [
        "SELECT 1 AS i, repeat('x', 2000000) || chr(10) || '2,b' AS s",
        r#"SELECT value AS i, E'a\r\n7,"b"\n' || repeat('x', 200) AS s FROM range(20000)"#,
        r"SELECT value AS i, E'a\n' || repeat('x', 200) || '\' AS s FROM range(20000)",
    ] {
        let summary = "SELECT count(*) AS n, sum(i) AS i, sum(length(s)) AS s FROM";
        let wanted = csv(&mut inside(&folder), &format!("{summary} ({rows})"));
        csv(&mut inside(&folder), &format!("COPY ({rows}) TO 'n.csv'"));
        let sql = format!(
            "SET datafusion.execution.target_partitions = 7; {summary} 'n.csv';
             CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'n.csv'; {summary} t"
        );
        assert_eq!(csv(&mut inside(&folder), &sql), wanted.repeat(2), "{rows}");
    }
}

#[test]
fn a_statement_that_makes_or_changes_a_table_never_means_a_path() {
    let folder = folder_with(&[("results/1.csv", "n\n1\n"), ("r.csv", "n\n2\n")]);
    let count = "SELECT count(*) AS n FROM results";
    for (statements, wanted) in [
        ("CREATE TABLE results (a BIGINT)", "n\n0\n"),
        (
            "CREATE TABLE IF NOT EXISTS Results (a BIGINT); INSERT INTO results VALUES (1), (2)",
            "count\n2\nn\n2\n",
        ),
        ("CREATE VIEW results AS SELECT * FROM range(3)", "n\n3\n"),
        ("SELECT * INTO results FROM range(4)", "n\n4\n"),
        ("CREATE TABLE results AS SELECT * FROM results, range(5)", "n\n5\n"),
        ("CREATE EXTERNAL TABLE results STORED AS CSV LOCATION 'r.csv'", "n\n1\n"),
        ("DROP TABLE IF EXISTS results; CREATE TABLE \"none.csv\" (a INT)", "n\n1\n"),
    ] {
        assert_eq!(
            csv(&mut inside(&folder), &format!("{statements}; {count}")),
            wanted,
            "{statements}"
        );
    }
    for statement in [
        "INSERT INTO results VALUES (1)",
        "INSERT INTO 'results/' SELECT * FROM 'results/'",
        "EXPLAIN ANALYZE INSERT INTO RESULTS VALUES (1)",
        "UPDATE results SET n = 2",
        "DELETE FROM results",
    ] {
        assert!(failure(&mut inside(&folder), statement).contains("not found"), "{statement}");
    }
    assert!(failure(&mut inside(&folder), "DROP TABLE results").contains("doesn't exist"));
    assert_eq!(crate::files_below(folder.path()).len(), 2);
}

#[cfg(unix)]
#[test]
fn a_glob_passes_over_odd_names_unless_they_are_of_its_table() {
    let folder = folder_with(&[("t/1.csv", "n\n1\n"), ("t/Icon\r", "x"), ("u/a\nb.csv", "n\n2\n")]);
    assert_eq!(sum(&folder, "t/*"), 1);
    assert_refused(&folder, "*/*.csv", r"'u/a\nb.csv' has a control character");
}
