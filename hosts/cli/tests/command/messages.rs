//! What the command shows to a person: tables, and errors that point the way.

use tempfile::TempDir;

use crate::{command, csv, failure, finish, inside, run};

#[test]
fn a_table_shows_control_characters_and_other_formats_keep_them() {
    let sql = r#"SELECT E'\x1b[2J\r\n' || chr(7) || chr(0) || chr(155) || chr(8238) AS "a	b", [chr(27)] AS l"#;
    let table = run(&["-q", "-c", sql]).stdout;
    assert!(table.contains(r"| \x1b[2J\r\n\x07\x00\u{9b}\u{202e} | [\x1b] |"), "{table}");
    assert!(table.contains(r"| a\tb ") && table.lines().count() == 5, "{table}");
    assert!(csv(&mut command(), sql).contains("\x1b[2J\r\n\x07\0\u{9b}\u{202e}"));
    let message = failure(&mut command(), "SELECT * FROM read_blob('\x1b[2J')");
    assert!(message.contains(r"'\x1b[2J'"), "{message}");
}

#[test]
fn a_table_cuts_its_widest_columns_and_says_so() {
    let sql = "SELECT md5('') AS h, repeat('語', 100000) AS t, repeat('x', 100000)::BYTEA AS b";
    let outcome = run(&["-q", "-c", sql]);
    let row = outcome.stdout.lines().nth(3).unwrap();
    assert!(row.starts_with("| d41d8cd98f00b204e9800998ecf8427e | 語語"), "{row}");
    assert_eq!(row.matches('…').count(), 2);
    assert!((230..=240).contains(&outcome.stdout.lines().next().unwrap().len()));
    assert!(outcome.stderr.contains("cut short"));
    assert!(csv(&mut command(), sql).len() > 500_000);

    let plan = run(&["-q", "-c", &format!("EXPLAIN FORMAT INDENT SELECT '{}'", "x".repeat(500))]);
    assert!(plan.stdout.contains(&"x".repeat(500)) && !plan.stdout.contains(r"\n"), "{plan:?}");
    assert_eq!(plan.stderr, "");
}

#[test]
fn a_function_of_text_on_bytes_names_ours() {
    for (call, ours) in [
        ("substr(payload, 1, 4)", "byte_slice"),
        ("substring(payload FROM 2)", "byte_slice"),
        ("left(payload, 4)", "byte_slice"),
        ("octet_length(payload)", "byte_length"),
        ("length(payload)", "byte_length"),
        ("strpos(payload, 'a')", "byte_find"),
        ("payload::TEXT", "to_utf8"),
    ] {
        for sql in [
            "SELECT {} FROM 'sql/sample.parquet'",
            "SELECT 1 FROM 'sql/sample.parquet' WHERE {} IN ('1')",
        ] {
            let message = failure(&mut command(), &sql.replace("{}", call));
            assert!(
                message.split_once("Hint: ").is_some_and(|(_, hint)| hint.contains(ours)),
                "{message}"
            );
        }
    }
    assert!(!failure(&mut command(), "SELECT substr('a')").contains("Hint"));
}

#[test]
fn a_csv_file_in_another_encoding_or_with_another_separator_is_explained() {
    let folder = TempDir::new().unwrap();
    let explained = |content: &[u8], sql: &str| {
        std::fs::write(folder.path().join("t.csv"), content).unwrap();
        finish(inside(&folder).args(["-q", "-c", sql]), b"").stderr
    };
    let late = [&b"a\n"[..], &b"x\n".repeat(2000), b"caf\xe9\n"].concat();
    for content in [&b"a\ncaf\xe9\n"[..], b"caf\xe9\n1\n", b"\xff\xfea\0\n\0", &late] {
        for sql in [
            "SELECT * FROM 't.csv'",
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'; SELECT * FROM t",
        ] {
            let message = explained(content, sql);
            assert!(message.contains("is not UTF-8") && message.contains("to_utf8"), "{message}");
        }
    }
    for (content, sql, option) in [
        ("a;b\n1;2\n", "SELECT * FROM 't.csv'", "(delimiter ';')"),
        ("a;b\n1,5;2\n", "SELECT * FROM 't.csv'", "(delimiter ';')"),
        ("a\tb\n1\t2\n", "SELECT a FROM 't.csv'", r"(delimiter E'\t')"),
        (
            "a|b\n1|2\n",
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'; SELECT a FROM t",
            "(delimiter '|')",
        ),
    ] {
        let message = explained(content.as_bytes(), sql);
        assert!(message.contains("separator") && message.contains(option), "{message}");
        let sql = format!(
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv' OPTIONS {option}; SELECT b FROM t"
        );
        assert_eq!(csv(&mut inside(&folder), &sql), "b\n2\n");
    }
    assert_eq!(explained(b"a\n1\n", "SELECT * FROM 't.csv'"), "");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_names_the_file() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.path().join("out.csv")).unwrap();
    let message = failure(&mut inside(&folder), "COPY (SELECT 1) TO 'out.csv'");
    assert!(message.contains("/out.csv': No space left"), "{message}");

    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let message = failure(command().stdout(full), "SELECT 1");
    assert!(message.contains("standard output") && message.contains("No space left"), "{message}");
}
