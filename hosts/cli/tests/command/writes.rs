//! `COPY` and `INSERT` write all or nothing.

use tempfile::TempDir;

use crate::{csv, failure, files_below, inside};

/// Fails after many batches, by when a small buffer has long been handed to the store.
pub const FAILING: &str = "SELECT value % 3 AS k, md5(value::TEXT) AS h,
    snappy_decode(CASE WHEN value < 200000 THEN x'00' ELSE x'ff' END) AS b FROM range(200001)";

#[test]
fn a_failed_write_leaves_no_file() {
    for buffer in ["10000", "100000000"] {
        for write in [
            format!("COPY ({FAILING}) TO 'out.parquet'"),
            format!("COPY ({FAILING}) TO 'out.csv'"),
            format!("COPY ({FAILING}) TO 'out/' STORED AS JSON"),
            format!("COPY ({FAILING}) TO 'out/' STORED AS PARQUET PARTITIONED BY (k)"),
            format!(
                "CREATE EXTERNAL TABLE t (k BIGINT, h TEXT, b BYTEA) STORED AS PARQUET LOCATION 'out/';
                 INSERT INTO t {FAILING}"
            ),
        ] {
            let folder = TempDir::new().unwrap();
            let sql = format!("SET datafusion.execution.objectstore_writer_buffer_size = {buffer}; {write}");
            let message = failure(&mut inside(&folder), &sql);
            assert!(message.contains("snappy_decode: "), "{message}");
            assert!(files_below(folder.path()).is_empty(), "{write}");
        }
    }
}

#[test]
fn a_failed_write_keeps_the_file_that_it_would_replace() {
    let folder = TempDir::new().unwrap();
    csv(&mut inside(&folder), "COPY (SELECT 7 AS n) TO 'out.parquet'");
    failure(&mut inside(&folder), &format!("COPY ({FAILING}) TO 'out.parquet'"));
    assert_eq!(csv(&mut inside(&folder), "SELECT * FROM 'out.parquet'"), "n\n7\n");
}

#[test]
fn when_one_file_cannot_be_published_the_others_are_taken_back() {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("out")).unwrap();
    let obstacle = folder.path().join("out/k=17");
    std::fs::write(&obstacle, "a file where a folder is needed").unwrap();
    let sql = "COPY (SELECT value AS k, 1 AS n FROM range(40)) TO 'out/' STORED AS CSV PARTITIONED BY (k)";
    assert!(failure(&mut inside(&folder), sql).contains("k=17"));
    assert_eq!(files_below(folder.path()), [obstacle]);
}

#[test]
fn a_null_partition_is_refused() {
    let folder = TempDir::new().unwrap();
    for format in ["PARQUET", "CSV", "JSON"] {
        let sql = format!(
            "COPY (VALUES (1, 0), (2, NULL)) TO 'out/' STORED AS {format} PARTITIONED BY (column2)"
        );
        assert!(failure(&mut inside(&folder), &sql).contains("'column2' is NULL"));
        assert!(files_below(folder.path()).is_empty());
    }
    let arrow = |k: &str| {
        format!(
            "COPY (SELECT 1 AS n, {k} AS k FROM (VALUES (0), (NULL))) TO 'out/' STORED AS ARROW PARTITIONED BY (k)"
        )
    };
    assert!(failure(&mut inside(&folder), &arrow("column1")).contains("'k' of Arrow files"));
    csv(&mut inside(&folder), &arrow("coalesce(column1, -1)"));
    assert_eq!(files_below(folder.path()).len(), 2);
}

#[test]
fn a_target_is_no_glob_and_may_start_at_home() {
    let folder = TempDir::new().unwrap();
    let sql = "COPY (SELECT 1 AS n) TO '~/x/../run[1] 100%.csv'; SELECT * FROM '~/run[1] 100%.csv'";
    assert_eq!(csv(crate::command().env("HOME", folder.path()), sql), "count\n1\nn\n1\n");
    assert_eq!(files_below(folder.path()), [folder.path().join("run[1] 100%.csv")]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_write_ends_the_command_and_leaves_no_file() {
    use std::os::unix::process::ExitStatusExt;

    use nix::sys::signal::Signal;

    use crate::terminal::{ENDLESS, send, until};

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let folder = TempDir::new().unwrap();
        let sql = format!("COPY ({ENDLESS}) TO 'out.csv'");
        let mut child = inside(&folder).args(["-c", &sql]).spawn().unwrap();
        until(|| !files_below(folder.path()).is_empty());
        send(&child, signal);
        assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
        assert!(files_below(folder.path()).is_empty());
    }
}
