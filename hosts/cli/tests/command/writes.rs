//! `COPY` and `INSERT` write all or nothing.

use tempfile::TempDir;

use crate::{csv, failure, files_below, finish, inside};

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
    for format in ["PARQUET", "CSV", "JSON", "ARROW"] {
        let sql = format!(
            "COPY (VALUES (1, 0), (2, NULL)) TO 'out/' STORED AS {format} PARTITIONED BY (column2)"
        );
        assert!(failure(&mut inside(&folder), &sql).contains("'column2' is NULL"));
        assert!(files_below(folder.path()).is_empty());
    }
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

#[test]
fn a_folder_with_data_gets_a_warning_or_is_overwritten() {
    for (format, partitions) in
        [("PARQUET", "PARTITIONED BY (k)"), ("CSV", ""), ("ARROW", "PARTITIONED BY (k)")]
    {
        let folder = TempDir::new().unwrap();
        let copy = |query: &str, options: &str| {
            let sql = format!("COPY ({query}) TO 'out/' STORED AS {format} {partitions} {options}");
            finish(inside(&folder).args(["-q", "-c", &sql]), b"")
        };
        let assert_rows = |rows: usize| {
            assert_eq!(
                csv(&mut inside(&folder), "SELECT count(*) AS n FROM 'out/'"),
                format!("n\n{rows}\n")
            );
        };
        let three = "SELECT value AS k, 1 AS n FROM range(3)";
        assert_eq!(copy(three, "").stderr, "");
        assert!(copy(three, "").stderr.contains("already has data files"));
        assert_eq!(copy(three, "OPTIONS (overwrite false)").stderr, "");
        assert!(copy(three, "OPTIONS (overwrite yes)").stderr.contains("true or false"));
        assert!(!copy(FAILING, "OPTIONS (overwrite true)").succeeded);
        assert_rows(9);

        let ending = format.to_lowercase();
        let others = ["notes.txt".into(), "_SUCCESS".into(), format!("keep/x.{ending}")];
        std::fs::create_dir(folder.path().join("out/keep")).unwrap();
        others
            .iter()
            .for_each(|name| std::fs::write(folder.path().join("out").join(name), "").unwrap());
        assert!(copy("SELECT * FROM 'out/' WHERE k = '1'", "OPTIONS (OVERWRITE TRUE)").succeeded);
        assert_rows(3);
        assert!(others.iter().all(|name| folder.path().join("out").join(name).exists()));
        assert!(!folder.path().join("out/k=0").exists());
    }
}

#[cfg(unix)]
#[test]
fn a_file_is_written_through_links_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    for buffer in ["10", "100000000"] {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name);
        let mode = |name| path(name).metadata().unwrap().permissions().mode() & 0o777;
        std::fs::write(path("plain"), "").unwrap();
        symlink("real/data.csv", path("second")).unwrap();
        symlink("second", path("first.csv")).unwrap();
        let copy = |n: u8| {
            let sql = format!(
                "SET datafusion.execution.objectstore_writer_buffer_size = {buffer};
                 COPY (SELECT {n} AS a_long_name) TO 'first.csv'"
            );
            csv(&mut inside(&folder), &sql);
            assert_eq!(
                std::fs::read_to_string(path("real/data.csv")).unwrap(),
                format!("a_long_name\n{n}\n")
            );
        };
        copy(1);
        assert_eq!(mode("real/data.csv"), mode("plain"));
        std::fs::set_permissions(path("real/data.csv"), PermissionsExt::from_mode(0o640)).unwrap();
        copy(2);
        assert_eq!(mode("real/data.csv"), 0o640);
        assert!(path("first.csv").is_symlink() && path("second").is_symlink());
        assert_eq!(files_below(&path("real")).len(), 1);
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_gets_all_rows_or_none() {
    let folder = TempDir::new().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| std::fs::read_to_string(pipe).unwrap());
    failure(&mut inside(&folder), &format!("COPY ({FAILING}) TO 'pipe' STORED AS CSV"));
    csv(&mut inside(&folder), "COPY (SELECT 7 AS n) TO 'pipe' STORED AS CSV");
    assert_eq!(reader.join().unwrap(), "n\n7\n");
    let sql = "COPY (SELECT 7 AS n) TO '/dev/stdout' STORED AS JSON";
    assert_eq!(csv(&mut inside(&folder), sql), "{\"n\":7}\ncount\n1\n");
}

#[test]
fn parquet_files_record_plain_types_and_their_order() {
    use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

    let folder = TempDir::new().unwrap();
    let rows = "SELECT value AS n, to_utf8(value::TEXT) AS t, named_struct('l', [byte_slice(value::TEXT, 0)]) AS s FROM range(3)";
    let sql = format!(
        "COPY ({rows} ORDER BY n DESC) TO 'a.parquet';
         COPY (SELECT 1 AS k, * FROM ({rows})) TO 'b/' STORED AS PARQUET PARTITIONED BY (k);
         CREATE EXTERNAL TABLE c (n BIGINT, t TEXT) STORED AS PARQUET LOCATION 'c/';
         INSERT INTO c SELECT n, t FROM 'a.parquet';
         SELECT arrow_typeof(t) AS t, s FROM 'a.parquet' WHERE n = 2"
    );
    assert!(csv(&mut inside(&folder), &sql).ends_with("t,s\nUtf8View,{l: [32]}\n"));
    let files = files_below(folder.path());
    assert_eq!(files.len(), 3);
    for path in files {
        let file =
            ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(&path).unwrap()).unwrap();
        let schema = format!("{:?}", file.schema().fields());
        assert!(schema.contains("Utf8") && !schema.contains("View"), "{schema}");
        if path.ends_with("a.parquet") {
            assert!(file.metadata().row_group(0).sorting_columns().unwrap()[0].descending);
        }
    }
}
