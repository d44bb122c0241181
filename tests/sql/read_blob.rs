use std::fs;
use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlanProperties, collect_partitioned};
use datafusion::prelude::SessionContext;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use tempfile::TempDir;

use crate::{error, lines, query, session};

/// A folder in which each file holds its own name.
struct Folder(TempDir);

impl Folder {
    fn with(names: &[&str]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        names.iter().for_each(|name| folder.write(name, name.as_bytes()));
        folder
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0.path().display())
    }
}

fn contents_of(path: &str) -> String {
    let path = path.replace('\'', "''");
    format!("SELECT CAST(content AS VARCHAR) FROM read_blob('{path}') ORDER BY filename")
}

#[tokio::test]
async fn a_path_may_be_a_file_a_folder_or_a_glob() {
    let names = [
        ".hidden",
        "a.bin",
        "b.txt",
        "it's 100% é #x?.txt",
        "r[1].bin",
        "sub/c.bin",
        "sub/deep/d.bin",
    ];
    let folder = Folder::with(&names);
    let cases: [(&str, &[&str]); 13] = [
        ("", &names),
        ("a.bin", &["a.bin"]),
        ("sub", &["sub/c.bin", "sub/deep/d.bin"]),
        ("sub/../sub/./deep/", &["sub/deep/d.bin"]),
        ("*.bin", &["a.bin", "r[1].bin"]),
        ("*/*.bin", &["sub/c.bin"]),
        ("**/[a-d].bin", &["a.bin", "sub/c.bin", "sub/deep/d.bin"]),
        ("?.{txt,bin}", &["a.bin", "b.txt"]),
        ("r[1].bin", &["r[1].bin"]),
        (names[3], &[names[3]]),
        ("s*/d*/*", &["sub/deep/d.bin"]),
        ("{a.bin,sub/c.bin}", &["a.bin", "sub/c.bin"]),
        ("sub/**", &["sub/c.bin", "sub/deep/d.bin"]),
    ];
    for (path, expected) in cases {
        assert_eq!(lines(&session(), &contents_of(&folder.path(path))).await, expected, "{path}");
    }
    let url = format!("file://{}", folder.path("it's%20100%25%20*"));
    assert_eq!(lines(&session(), &contents_of(&url)).await, [names[3]]);
}

#[tokio::test]
async fn columns_are_those_of_duckdb() {
    let sql = "SELECT filename, arrow_typeof(content), size = byte_length(content),
                      last_modified BETWEEN TIMESTAMP '1980-01-01' AND now() + INTERVAL '1 day'
               FROM read_blob('./sql/*.parquet')";
    assert_eq!(lines(&session(), sql).await, ["./sql/sample.parquet LargeBinary true true"]);
}

#[tokio::test]
async fn a_path_that_matches_nothing_is_named() {
    let folder = Folder::with(&["a"]);
    fs::create_dir(folder.path("empty")).unwrap();
    for path in ["missing", "missing/*", "*.none", "empty", "a/b"].map(|path| folder.path(path)) {
        let message = error(&session(), &contents_of(&path)).await;
        assert!(message.contains(&format!("no file matches '{path}'")), "{message}");
    }
    for call in
        ["read_blob()", "read_blob(1)", "read_blob(NULL)", "read_blob('')", "read_blob('[')"]
    {
        let message = error(&session(), &format!("SELECT * FROM {call}")).await;
        assert!(message.contains("read_blob"), "{message}");
    }
}

/// Plans a query over three files, and deletes `b` before it runs.
async fn run_without_b(ctx: &SessionContext, select: &str, filter: &str) -> Result<usize, String> {
    let folder = Folder::with(&["a", "b", "cc"]);
    let sql = format!("SELECT {select} FROM read_blob('{}') {filter}", folder.path(""));
    let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    fs::remove_file(folder.path("b")).unwrap();
    let batches =
        collect_partitioned(plan, ctx.task_ctx()).await.map_err(|error| error.to_string())?;
    Ok(batches.iter().flatten().map(|batch| batch.num_rows()).sum())
}

#[tokio::test]
async fn a_file_is_opened_only_if_its_content_is_needed() {
    let ctx = session();
    assert_eq!(run_without_b(&ctx, "filename, size", "").await, Ok(3));
    assert_eq!(run_without_b(&ctx, "content", "WHERE size > 1").await, Ok(1));
    assert_eq!(
        run_without_b(&ctx, "size", "WHERE entropy(content) = 0 AND filename NOT LIKE '%/b'").await,
        Ok(2)
    );
    assert_eq!(run_without_b(&ctx, "content", "WHERE size > 9").await, Ok(0));
    assert_eq!(run_without_b(&ctx, "content", "LIMIT 1").await, Ok(1));
}

#[tokio::test]
async fn an_unreadable_file_is_named_or_skipped() {
    let ctx = session();
    let message = run_without_b(&ctx, "content", "").await.unwrap_err();
    assert!(message.contains("read_blob: cannot read '") && message.contains("/b'"), "{message}");
    query(&ctx, "SET bytefusion.skip_unreadable = true").await;
    assert_eq!(run_without_b(&ctx, "content", "").await, Ok(2));
    assert_eq!(run_without_b(&ctx, "content", "LIMIT 2").await, Ok(2));
}

#[tokio::test]
async fn batches_are_bounded_in_bytes_and_spread_over_partitions() {
    let folder = Folder::with(&[]);
    for number in 0..100 {
        fs::File::create(folder.path(&number.to_string())).unwrap().set_len(3 << 20).unwrap();
    }
    let ctx = session();
    let sql = format!("SELECT entropy(content) FROM read_blob('{}')", folder.path(""));
    let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    assert_eq!((plan.name(), plan.output_partitioning().partition_count()), ("DataSourceExec", 4));
    let batches = collect_partitioned(plan, ctx.task_ctx()).await.unwrap();
    assert_eq!(batches.iter().flatten().map(|batch| batch.num_rows()).collect::<Vec<_>>(), [5; 20]);
}

#[tokio::test]
async fn the_stores_of_the_app_are_used() {
    let store = Arc::new(InMemory::new());
    for (key, content) in
        [("logs/a b.txt", "first"), ("logs/2/é.txt", ""), ("logs2/c.txt", "other")]
    {
        store.put(&Path::parse(key).unwrap(), content.into()).await.unwrap();
    }
    let ctx = session();
    ctx.register_object_store(&"memory://bucket".parse().unwrap(), store);
    let sizes = |path| {
        format!(
            "SELECT filename, byte_length(content) FROM read_blob('memory://bucket{path}') ORDER BY 1"
        )
    };
    assert_eq!(
        lines(&ctx, &sizes("/logs")).await,
        ["memory://bucket/logs/2/é.txt 0", "memory://bucket/logs/a b.txt 5"]
    );
    assert_eq!(lines(&ctx, &sizes("/logs?/*.txt")).await, ["memory://bucket/logs2/c.txt 5"]);
    assert_eq!(lines(&ctx, &sizes("")).await.len(), 3);
}

#[tokio::test]
async fn a_store_of_the_app_for_local_files_is_not_bypassed() {
    let (folder, ctx) = (Folder::with(&["secret"]), session());
    ctx.register_object_store(&"file://".parse().unwrap(), Arc::new(InMemory::new()));
    for path in ["", "secret", "*"] {
        assert!(error(&ctx, &contents_of(&folder.path(path))).await.contains("no file matches"));
    }
}

#[tokio::test]
async fn a_filter_on_content_runs_right_at_the_scan() {
    let folder = Folder::with(&["aa", "ab", "ba", "cc", "dd"]);
    let ctx = session();
    let from = format!("FROM read_blob('{}') WHERE entropy(content)", folder.path(""));
    let sql = format!("SELECT size, file_type(content) {from} > 0");
    let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    assert_eq!([plan.name(), plan.children()[0].name()], ["PipelineExec", "DataSourceExec"]);
    assert_eq!(lines(&ctx, &sql).await, ["2 application/octet-stream"; 2]);
    assert_eq!(lines(&ctx, &format!("SELECT count(*) {from} = 0")).await, ["3"]);
    assert_eq!(lines(&ctx, &format!("SELECT size {from} > 0 LIMIT 2")).await, ["2", "2"]);
    let mean = format!("(SELECT avg(entropy(content)) {from} >= 0)");
    assert_eq!(lines(&ctx, &format!("SELECT count(*) {from} > {mean}")).await, ["2"]);
}

#[cfg(target_os = "linux")]
mod odd_entries {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    use super::*;

    impl Folder {
        fn linked(self, links: &[(&str, &str)]) -> Self {
            links.iter().for_each(|(link, target)| symlink(target, self.path(link)).unwrap());
            self
        }

        async fn names(&self, ctx: &SessionContext, path: &str) -> Vec<String> {
            let sql = format!("SELECT filename FROM read_blob('{}') ORDER BY 1", self.path(path));
            lines(ctx, &sql).await.iter().map(|name| name.replace(&self.path(""), "")).collect()
        }
    }

    #[tokio::test]
    async fn every_regular_file_is_read_whatever_its_name() {
        let names = [" ", "%2e%2E", "C|", "a\\b", "d#2/e\t", "line\nbreak", "report#1", "x%41?"];
        let (folder, ctx) = (Folder::with(&names), session());
        for name in names {
            assert_eq!(lines(&ctx, &contents_of(&folder.path(name))).await, [name]);
        }
        for latin1 in [b"z\xe8", b"z\xe9"] {
            fs::write(folder.0.path().join(OsStr::from_bytes(latin1)), "z").unwrap();
        }
        for path in ["", "**"] {
            assert_eq!(
                folder.names(&ctx, path).await,
                [&names[..], &["z\\xe8", "z\\xe9"]].concat()
            );
            let contents = lines(&ctx, &contents_of(&folder.path(path))).await;
            assert_eq!(contents, [&names[..], &["z", "z"]].concat());
        }
        folder.write("genome#7", b">id\nACGT\n");
        let sql = format!("SELECT sequence FROM read_fasta('{}')", folder.path("g*"));
        assert_eq!(lines(&ctx, &sql).await, ["ACGT"]);
    }

    #[tokio::test]
    async fn nothing_else_is_listed() {
        let links = [("broken", "none"), ("itself", "itself"), ("zero", "/dev/zero")];
        let folder = Folder::with(&["file"]).linked(&links);
        let made = std::process::Command::new("mkfifo").arg(folder.path("pipe")).status();
        assert!(made.unwrap().success());
        let _socket = std::os::unix::net::UnixListener::bind(folder.path("socket")).unwrap();
        for path in ["", "*", "**/*"] {
            assert_eq!(folder.names(&session(), path).await, ["file"]);
        }
    }

    #[tokio::test]
    async fn a_folder_in_a_loop_is_visited_once() {
        let files = ["a/x", "b/y", "z"];
        for links in [
            &[("here", ".")][..],
            &[("a/up", "..")],
            &[("a/up", ".."), ("b/up", ".."), ("a/here", ".")],
            &[("a/next", "../b"), ("b/next", "../a")],
        ] {
            let folder = Folder::with(&files).linked(links);
            for path in ["", "**/?"] {
                assert_eq!(folder.names(&session(), path).await, files, "{links:?}");
            }
        }
        let folder = Folder::with(&files).linked(&[("a/up", "..")]);
        assert_eq!(folder.names(&session(), "a").await, ["a/up/b/y", "a/up/z", "a/x"]);
        assert_eq!(folder.names(&session(), "*/up/a/x").await, ["a/up/a/x"]);
    }

    #[tokio::test]
    async fn links_inside_a_folder_are_followed_unless_that_is_turned_off() {
        let folder = Folder::with(&["v2/x"]).linked(&[("latest", "v2"), ("y", "v2/x")]);
        let ctx = session();
        assert_eq!(folder.names(&ctx, "").await, ["latest/x", "v2/x", "y"]);
        query(&ctx, "SET bytefusion.follow_links = false").await;
        for (path, name) in [("", "v2/x"), ("*/x", "v2/x"), ("latest", "latest/x"), ("y", "y")] {
            assert_eq!(folder.names(&ctx, path).await, [name]);
        }
    }
}
