//! Scripts, flags and output.

use std::io::{BufRead, BufReader};

use tempfile::TempDir;

use crate::{command, csv, failure, finish, inside, repository, run, run_file};

#[test]
fn standard_output_carries_results_alone() {
    let outcome =
        run(&["--format", "csv", "-c", "SET bytefusion.gpu_index = 0; SELECT entropy('ab') AS e"]);
    assert_eq!(outcome.stdout, "e\n1.0\n");
    assert!(outcome.stderr.starts_with("1 row in "), "{outcome:?}");
    assert_eq!(run(&["-q", "-c", "-- a note\nSELECT 1"]).stderr, "");
}

#[test]
fn the_query_that_the_manual_passes_as_a_flag_runs() {
    let manual = std::fs::read_to_string(repository().join("docs/hosts.md")).unwrap();
    let sql = manual.split(" -c \"").nth(1).unwrap().split('"').next().unwrap();
    let rows = csv(&mut command(), sql);
    assert!(rows.starts_with("name,") && rows.contains("\nkey.bin,"), "{rows}");
}

#[test]
fn only_a_table_is_cut_short_and_it_says_so() {
    let sql = "SELECT value FROM range(50000)";
    for (format, lines) in [("csv", 50_001), ("tsv", 50_001), ("nd-json", 50_000)] {
        assert_eq!(
            run(&["--format", format, "--maxrows", "5", "-c", sql]).stdout.lines().count(),
            lines
        );
    }
    let json = run(&["--format", "json", "-c", sql]).stdout;
    assert_eq!((json.matches("value").count(), json.matches(['[', ']']).count()), (50_000, 2));

    let table = run(&["-q", "--maxrows", "5", "-c", sql]);
    assert_eq!(table.stdout.lines().count(), 5 + 4);
    assert!(table.stderr.contains("Showing 5 of 50000 rows"), "{table:?}");
    assert_eq!(run(&["--maxrows", "inf", "-c", sql]).stdout.lines().count(), 50_000 + 4);
}

#[test]
fn every_format_prints_every_result_type_and_an_empty_result() {
    let sql =
        "SELECT snappy_decode(x'02046869') AS b, byte_histogram(x'01')[1:2] AS l, {'n': 1} AS s";
    let print = |format, sql| run(&["--format", format, "-c", sql]).stdout;
    assert_eq!(print("csv", sql), "b,l,s\n6869,\"[0, 1]\",{n: 1}\n");
    assert_eq!(print("tsv", sql), "b\tl\ts\n6869\t[0, 1]\t{n: 1}\n");
    assert_eq!(print("json", sql), "[{\"b\":\"6869\",\"l\":[0,1],\"s\":{\"n\":1}}]\n");
    let empty = ["csv", "json", "nd-json"].map(|format| print(format, "SELECT 1 AS a WHERE false"));
    assert_eq!(empty, ["a\n", "[]\n", ""]);
}

#[test]
fn the_first_failure_ends_a_script() {
    for bad in ["SELECT snappy_decode(x'ff')", "SELEC 2", "SELECT 'open"] {
        let script = format!("SELECT 1 AS a;\n\n{bad};\nSELECT 3 AS c;\n");
        let from_stdin = finish(command().args(["-q", "--format", "csv"]), script.as_bytes());
        let from_argument = run(&["-q", "--format", "csv", "-c", &script]);
        let from_file = run_file(script.as_bytes());
        assert!(from_file.stderr.contains("line 3 of"), "{from_file:?}");
        for outcome in [from_file, from_stdin, from_argument] {
            assert!(!outcome.succeeded && outcome.stderr.starts_with("Error: "), "{outcome:?}");
            assert_eq!(outcome.stdout, "a\n1\n");
        }
    }
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let clean = "#!/usr/bin/env bytefusion\n-- it's; a note\nselect byte_length('é;\n') as n; -- more\n\n  SELECT 2 AS m";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let variants = [
        clean.into(),
        clean.replace('\n', "\r").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
    ];
    for script in variants {
        assert_eq!(run_file(&script).stdout, "n\n4\nm\n2\n");
    }
    let legacy = run_file(b"SELECT 1;\nSELECT 'caf\xe9';");
    assert!(!legacy.succeeded && legacy.stderr.contains("line 2 is not UTF-8"), "{legacy:?}");
}

#[test]
fn a_missing_script_or_a_bad_setting_is_named() {
    let missing = run(&["-f", "no-such.sql"]);
    assert!(!missing.succeeded && missing.stderr.contains("no-such.sql"), "{missing:?}");
    let bad = finish(command().env("BYTEFUSION_DEVICE", "tpu").args(["-c", "SELECT 1"]), b"");
    assert!(!bad.succeeded && bad.stderr.contains("BYTEFUSION_DEVICE: unknown device"), "{bad:?}");
}

#[test]
fn settings_come_from_the_environment_and_set_overrides_them() {
    let sql = "SHOW bytefusion.device_memory; SET bytefusion.device_memory = '1g'; SHOW bytefusion.device_memory";
    let outcome = finish(
        command().env("BYTEFUSION_DEVICE_MEMORY", "8G").args(["--format", "csv", "-c", sql]),
        b"",
    );
    assert_eq!(
        outcome.stdout,
        "name,value\nbytefusion.device_memory,8g\nname,value\nbytefusion.device_memory,1g\n"
    );
}

#[test]
fn sketches_survive_a_parquet_file() {
    let folder = TempDir::new().unwrap();
    let sql = "COPY (SELECT sketch_bytes('first draft') AS s) TO 'sketches.parquet';
               SELECT sketch_delta(s, sketch_bytes('first draft'))['changed'] AS changed FROM 'sketches.parquet'";
    let outcome = run(&["-p", folder.path().to_str().unwrap(), "--format", "csv", "-c", sql]);
    assert_eq!(outcome.stdout, "count\n1\nchanged\n0\n");
}

#[test]
fn the_memory_limit_holds() {
    let sql = "SELECT entropy_agg('a') FROM range(100000) GROUP BY value";
    let outcome = run(&["--memory-limit", "1m", "--disk-limit", "0", "-c", sql]);
    // Whether it comes to a spill depends on which partition asks for memory first.
    let names_a_limit =
        ["exhausted", "disk space"].iter().any(|cause| outcome.stderr.contains(cause));
    assert!(!outcome.succeeded && names_a_limit, "{outcome:?}");
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_fails_if_statements_remain() {
    for (rest, code) in [("", 0), ("; SELECT 1", 141)] {
        let sql = format!("SELECT * FROM range(100000000){rest}");
        let mut child = command().args(["--format", "csv", "-c", &sql]).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert_eq!(first.unwrap().unwrap(), "value");
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code() == Some(code) && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_table_can_come_from_standard_input() {
    let sql = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '/dev/stdin'; SELECT entropy(word) AS e FROM t";
    let outcome = finish(command().args(["-q", "--format", "csv", "-c", sql]), b"word\nabcd\n");
    assert_eq!(outcome.stdout, "e\n2.0\n", "{outcome:?}");
}

#[test]
fn a_parse_error_counts_the_lines_of_the_script() {
    let outcome = run_file(b"SELECT 1;\n\nSELECT\n  (;");
    assert!(outcome.stderr.contains("line 3 of"), "{outcome:?}");
    let outcome = run_file(b"SELECT 1;\n\nSELECT\n  1 1;");
    assert!(outcome.stderr.contains("Line: 4, Column: 5"), "{outcome:?}");
}

#[test]
fn an_argument_may_open_with_a_comment() {
    for sql in ["-- note\nSELECT 1 AS n", "--note\nSELECT 1 AS n"] {
        assert_eq!(csv(&mut command(), sql), "n\n1\n");
    }
    assert_eq!(run(&["-q", "--format=csv", "--command=SELECT\n1 AS n"]).stdout, "n\n1\n");
}

#[test]
fn a_url_with_credentials_is_refused_without_showing_them() {
    for url in [
        "http://me:hunter2@127.0.0.1:1/x.csv",
        "http://me:x/hunter2@127.0.0.1:1/x.csv",
        "http://hunter2@127.0.0.1:1/x.csv",
        "http://127.0.0.1:1/x.csv?signature=hunter2",
    ] {
        for sql in ["SELECT * FROM '$'", "SELECT * FROM read_blob('$')", "COPY (SELECT 1) TO '$'"] {
            let message = failure(&mut command(), &sql.replace('$', url));
            assert!(
                message.contains("a URL of http://") && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn a_table_may_have_more_files_than_can_be_open() {
    let folder = TempDir::new().unwrap();
    csv(
        &mut inside(&folder),
        "COPY (SELECT 'abcd' AS b) TO '0.parquet' OPTIONS (compression snappy)",
    );
    for copy in 1..400 {
        std::fs::copy(
            folder.path().join("0.parquet"),
            folder.path().join(format!("{copy}.parquet")),
        )
        .unwrap();
    }
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 256 && exec \"$@\"", "sh"]).arg(command().get_program());
    limited
        .current_dir(&folder)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped());
    limited.env("BYTEFUSION_DEVICE", "cpu").env("DATAFUSION_EXECUTION_TARGET_PARTITIONS", "2");
    assert_eq!(csv(&mut limited, "SELECT sum(entropy(b)) AS e FROM './'"), "e\n800.0\n");
}
