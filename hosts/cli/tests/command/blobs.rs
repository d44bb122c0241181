//! `COPY ... STORED AS BLOB`, and JSON's functions.

use std::fs;

use tempfile::TempDir;

use crate::{command, csv, failure, files_below, inside};

fn copy(rows: &str) -> String {
    format!("COPY ({rows}) TO 'out' STORED AS BLOB")
}

#[test]
fn each_row_becomes_a_file() {
    let folder = TempDir::new().unwrap();
    let rows = "VALUES ('a.txt', x'00ff'), ('./b//c d#1', x''), ('é/%41?*', x'41')";
    assert_eq!(csv(&mut inside(&folder), &copy(rows)), "count\n3\n");
    let large =
        "SELECT arrow_cast('large', 'Dictionary(Int8, Utf8)'), repeat('0123456789', 4000000)";
    csv(&mut inside(&folder), &copy(large));
    let read = |name| fs::read(folder.path().join("out").join(name)).unwrap();
    assert_eq!(["a.txt", "b/c d#1", "é/%41?*"].map(read), [&[0, 0xff][..], b"", b"A"]);
    assert!(read("large") == b"0123456789".repeat(4_000_000));
    assert_eq!(files_below(folder.path()).len(), 4);
}

#[test]
fn a_bad_row_fails_the_statement_and_leaves_no_file() {
    for (name, cause) in [
        ("NULL", "name is NULL"),
        ("'7'", "'7': two rows have this name"),
        ("'./7'", "two rows have this name"),
        ("'7/inside'", "both a file and a folder"),
        ("'../up'", "'../up': it would leave the folder"),
        ("'a/../../up'", "leave the folder"),
        ("'..\\up'", "leave the folder"),
        ("'/absolute'", "leave the folder"),
        ("''", "names no file"),
        ("'a/'", "names no file"),
        ("'a' || chr(10)", "control character"),
        ("repeat('a', 256)", "more than 255 bytes"),
        ("'null'", "'null': its content is NULL"),
    ] {
        let folder = TempDir::new().unwrap();
        let rows = format!(
            "SELECT name, nullif(name, 'null')
             FROM (SELECT CASE WHEN value < 50 THEN value::TEXT ELSE {name} END AS name FROM range(51))"
        );
        let message = failure(
            &mut inside(&folder),
            &format!("SET datafusion.execution.batch_size = 10; {}", copy(&rows)),
        );
        assert!(message.contains(cause), "{message}");
        assert!(files_below(folder.path()).is_empty(), "{name}");
    }
}

#[test]
fn a_file_is_replaced_only_by_a_whole_statement_that_may() {
    let folder = TempDir::new().unwrap();
    let read = |name| fs::read_to_string(folder.path().join("out").join(name)).unwrap();
    csv(&mut inside(&folder), &copy("VALUES ('a', 'old'), ('b.csv', 'old')"));
    failure(&mut inside(&folder), &copy("VALUES ('a', 'new'), (NULL, 'new')"));
    let new = copy("VALUES ('c', 'new'), ('a', 'new')");
    assert!(
        failure(&mut inside(&folder), &format!("{new} OPTIONS (overwrite false)"))
            .contains("it exists")
    );
    assert_eq!((read("a"), files_below(folder.path()).len()), ("old".into(), 2));
    csv(&mut inside(&folder), &format!("{new}; {new} OPTIONS (overwrite true)"));
    assert_eq!(["a", "b.csv", "c"].map(read), ["new", "old", "new"]);
}

#[cfg(unix)]
#[test]
fn a_link_in_the_folder_is_not_followed() {
    let (folder, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::create_dir(folder.path().join("out")).unwrap();
    std::os::unix::fs::symlink(outside.path(), folder.path().join("out/link")).unwrap();
    for name in ["link/a", "link"] {
        assert!(
            failure(&mut inside(&folder), &copy(&format!("SELECT '{name}', 'x'")))
                .contains("is a link")
        );
    }
    assert!(files_below(outside.path()).is_empty());
}

#[test]
fn other_columns_and_options_are_refused() {
    let folder = TempDir::new().unwrap();
    for (sql, cause) in [
        (copy("SELECT 'a'"), "takes two columns"),
        (copy("SELECT 'a', 1"), "takes two columns"),
        (copy("SELECT 'text' AS content, 'a' AS name"), "takes two columns"),
        (copy("SELECT 'a', 'b'") + " OPTIONS (compression gzip)", "no option 'compression'"),
        (copy("SELECT 'a', 'b', 1 AS k") + " PARTITIONED BY (k)", "no partitions"),
    ] {
        assert!(failure(&mut inside(&folder), &sql).contains(cause), "{sql}");
    }
}

#[test]
fn a_field_is_taken_from_decoded_json() {
    let sql = r#"SELECT j->'a'->>0 AS first, json_get_int(j, 'n') + 1 AS next
        FROM (SELECT to_utf8(decompress(compress(column1, 'zstd'))) AS j
              FROM (VALUES ('{"a": ["é"], "n": 1}'), ('{"a": ["x"], "n": 2}'), ('no JSON')))
        WHERE j->>'n' = '1' AND '1' = j->>'n' AND j->>'n' <> j->'a'->>0 AND j->>'x' IS NULL
          AND j->>'n' = ANY(['1']) AND j->>'n' ~~ '1%' AND j->>'x' = '' IS UNKNOWN
          AND j->'a'->>0 IN ('é', 'y') AND j->>'n' || '!' LIKE '1!' AND (j->>'n')::INT < 2
          AND j->>('' || 'n') BETWEEN '0' AND '1' AND '1?' = j->>'n' || '?'"#;
    assert_eq!(csv(&mut command(), sql), "first,next\né,2\n");
}
