//! A scheduler and two executors, each a process on loopback, give the rows that one process gives.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use bytefusion::Settings;
use datafusion::arrow::csv::WriterBuilder;
use datafusion::prelude::SessionConfig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

fn program() -> Command {
    let bundled = std::env::var_os("BYTEFUSION_BALLISTA_BIN");
    let mut command =
        Command::new(bundled.unwrap_or(env!("CARGO_BIN_EXE_bytefusion-ballista").into()));
    command.env("DATAFUSION_EXECUTION_TARGET_PARTITIONS", "6").stdin(Stdio::null());
    command
}

fn repository() -> PathBuf {
    let here = std::env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("sql/triage.sql").exists()).unwrap().into()
}

#[track_caller]
fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

struct Server {
    process: Child,
    folder: TempDir,
}

impl Server {
    /// In a folder of its own, so that a relative path from the client would mean nothing.
    fn start(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        command.current_dir(&folder).stderr(File::create(folder.path().join("log")).unwrap());
        let levels = "warn,bytefusion_ballista=debug,ballista_executor::executor_server=info,ballista_scheduler::scheduler_server=info";
        Self { process: command.env("RUST_LOG", levels).spawn().unwrap(), folder }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

struct Cluster {
    address: String,
    executors: [Server; 2],
    scheduler: Server,
}

impl Cluster {
    fn start(executors_environment: &[(&str, &str)]) -> Self {
        let listeners = [(); 5].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let on = |port: u16| format!("127.0.0.1:{port}");
        let address = on(ports[0]);
        let scheduler = Server::start(program().args([
            "scheduler",
            "--executor-timeout",
            "8",
            "--bind",
            &address,
        ]));
        let executors = [1, 3].map(|first| {
            let mut command = program();
            command.args(["executor", "--cores", "1", "--work-dir", ".", "--scheduler", &address]);
            command.args([
                "--bind",
                &on(ports[first]),
                "--task-port",
                &ports[first + 1].to_string(),
            ]);
            Server::start(command.envs(executors_environment.iter().copied()))
        });
        until(|| executors.iter().all(|executor| executor.log().contains("registration succeed")));
        Self { address, executors, scheduler }
    }

    fn client(&self, sql: &str) -> Command {
        let mut command = program();
        command.args(["sql", "--scheduler", &self.address, "-q", "--format", "csv", "-c", sql]);
        command.current_dir(repository()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn submit(&self, sql: &str) -> Child {
        self.client(sql).spawn().unwrap()
    }

    #[track_caller]
    fn rows(&self, sql: &str) -> String {
        rows_of(self.submit(sql).wait_with_output().unwrap())
    }

    fn failure(&self, sql: &str) -> String {
        let output = self.submit(sql).wait_with_output().unwrap();
        assert!(!output.status.success(), "{sql}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn logs(&self) -> String {
        self.executors.iter().map(Server::log).collect()
    }
}

#[track_caller]
fn rows_of(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The results of a script's statements in this process, as the client prints them.
fn alone(script: &str) -> String {
    std::env::set_current_dir(repository()).unwrap();
    let runtime = bytefusion_standalone::runtime();
    let ctx =
        bytefusion_standalone::session(SessionConfig::new(), runtime, Settings::default()).unwrap();
    let mut text = Vec::new();
    bytefusion_standalone::threads().unwrap().block_on(async {
        for sql in script.split(";\n").filter(|sql| !sql.trim().is_empty()) {
            let statement = ctx.state().sql_to_statement(sql, &Default::default()).expect(sql);
            let plan = bytefusion_standalone::plan(&ctx, statement).await.expect(sql);
            let frame = ctx.execute_logical_plan(plan).await.expect(sql);
            let batches = frame.collect().await.expect(sql);
            let mut writer = WriterBuilder::new().build(&mut text);
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
        }
    });
    String::from_utf8(text).unwrap()
}

/// Twelve Parquet files of Snappy values in Snappy pages, and a job over them in several stages.
fn parquet_job(folder: &TempDir, repeats: usize) -> String {
    let folder = folder.path().display();
    alone(&format!(
        "COPY (SELECT value % 12 AS part, value AS id, snappy_encode(repeat(md5((value % 500)::TEXT), 1 + value % {repeats})) AS z
               FROM range(24000)) TO '{folder}/' STORED AS PARQUET PARTITIONED BY (part)
         OPTIONS (compression snappy)"
    ));
    format!(
        "SELECT id % 7 AS k, count(*) AS n, max(entropy(snappy_decode(z))) AS highest,
                entropy_agg(snappy_decode(z)) AS together, sketch_bytes_agg(snappy_decode(z), 4, 16) AS sketch,
                sum(byte_length(coalesce(try_snappy_decode(z), z))) AS bytes
         FROM '{folder}/' WHERE entropy(snappy_decode(z)) > 3.4 GROUP BY 1 ORDER BY 1"
    )
}

#[test]
fn the_parquet_job_is_shared_and_fused() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let job = parquet_job(&folder, 20);
    let wanted = alone(&job);
    assert_eq!(wanted.lines().count(), 8);
    assert_eq!(cluster.rows(&job), wanted);
    for executor in &cluster.executors {
        assert!(executor.log().contains("#1 = snappy_decode"));
    }
    let small = format!("SELECT max(entropy(z)) AS e FROM '{}/'", folder.path().display());
    assert_eq!(cluster.rows(&small), alone(&small));
    assert!(cluster.logs().contains("PipelineExec: pages=[z], steps=[#1 = entropy(z)]"));
    assert!(cluster.rows(&format!("EXPLAIN ANALYZE {job}")).contains("output_rows"));
}

/// Pages, codecs, text, sketches, searches and carving, each query in several stages.
fn every_family_gives_the_rows_of_one_process(cluster: &Cluster) {
    let folder = TempDir::new().unwrap();
    let table = format!("'{}/'", folder.path().display());
    alone(&format!(
        "COPY (SELECT value % 6 AS part, value AS id,
                      compress(repeat(md5((value % 300)::TEXT) || ' café ', 1 + value % 9) || (value % 2),
                               ['gzip', 'zstd', 'lz4', 'snappy'][1 + value % 4]) AS z
               FROM range(3000)) TO {table} STORED AS PARQUET PARTITIONED BY (part)"
    ));
    let sketches = format!("(SELECT id, sketch_text(to_utf8(decompress(z)), 2) AS s FROM {table})");
    for sql in [
        format!(
            "SELECT compression_format(z) AS format, encoding_name(decompress(z)) AS encoding,
                    max(byte_stats(decompress(z))['mean']) AS mean, sum(cardinality(find_files(z))) AS files,
                    sum(cardinality(find_strings(decompress(z), 8))) AS strings,
                    sketch_text_agg(try_to_utf8(decompress(z)), 2, 16) AS sketch
             FROM {table} GROUP BY 1, 2 ORDER BY 1, 2"
        ),
        format!("SELECT id, cluster_jaccard(s, 0.6) OVER (ORDER BY id) AS cluster FROM {sketches} ORDER BY 1"),
        format!(
            "SELECT a.id, count(*) AS near FROM {sketches} a JOIN {sketches} b
             ON sketch_jaccard(a.s, b.s) >= 0.6 AND a.id < b.id GROUP BY 1 ORDER BY 1"
        ),
    ] {
        let wanted = alone(&sql);
        assert!(wanted.lines().count() > 4, "{sql}: {wanted}");
        assert_eq!(cluster.rows(&sql), wanted, "{sql}");
    }
}

#[test]
fn every_family_works() {
    every_family_gives_the_rows_of_one_process(&Cluster::start(&[]));
}

/// Under `gpu`, a call that has a kernel runs there or fails.
#[test]
#[ignore = "needs a GPU"]
fn every_family_works_on_the_executors_gpu() {
    let cluster = Cluster::start(&[("BYTEFUSION_DEVICE", "gpu"), ("BYTEFUSION_GPU_INDEX", "0")]);
    every_family_gives_the_rows_of_one_process(&cluster);
    for executor in &cluster.executors {
        assert!(executor.log().contains("gpu_index 0: compute capability"));
    }
}

#[test]
fn quoted_line_breaks_grouping_sets_and_mixed_bytes_are_as_in_one_process() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let file = folder.path().join("t.csv").display().to_string();
    alone(&format!(
        r"COPY (SELECT value % 500 AS g, value % 3 AS k, repeat(E'1,1,x\n', 100) AS s FROM range(30000)) TO '{file}'"
    ));
    let job = format!(
        "SELECT g, k, count(*) AS n, max(ifnull(try_snappy_decode(s), x'ff')) AS b FROM '{file}'
         WHERE k = 1 GROUP BY ROLLUP(g, k) ORDER BY k, g"
    );
    let found = cluster.rows(&job);
    assert_eq!(found.lines().count(), 1 + 1001);
    assert_eq!(found, alone(&job));
}

#[test]
fn a_job_outlives_an_executor() {
    let (mut cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let job = parquet_job(&folder, 1500);
    let mut client = cluster.submit(&job);
    until(|| cluster.executors[0].log().contains("PipelineExec"));
    cluster.executors[0].process.kill().unwrap();
    assert!(client.try_wait().unwrap().is_none(), "the job was over too soon");
    assert_eq!(rows_of(client.wait_with_output().unwrap()), alone(&job));
}

#[test]
fn readers_joins_and_tables_in_memory_work() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let sketches = "(SELECT filename AS name, sketch_dna_agg(sequence) AS s FROM read_fasta('sql/genomes') GROUP BY 1)";
    let queries = [
        "SELECT filename, size, last_modified, entropy(content) AS e FROM read_blob('sql/unknown/*.bin')
         WHERE encoding_name(content) = 'binary' ORDER BY byte_stats(content)['mean']".into(),
        format!("SELECT a.name, b.name AS b FROM {sketches} a JOIN {sketches} b ON sketch_ani(a.s, b.s) > 0.9 ORDER BY 1, 2"),
        format!("SELECT a.name, b.name AS b FROM {sketches} a LEFT JOIN {sketches} b ON sketch_ani(a.s, b.s) > 0.9 AND a.name < b.name ORDER BY 1, 2"),
        format!("SELECT name FROM {sketches} a WHERE NOT EXISTS (SELECT 1 FROM {sketches} b WHERE sketch_ani(a.s, b.s) > 0.9 AND b.name < a.name) ORDER BY 1"),
        format!("SELECT a.name, sketch_ani(a.s, b.s) AS ani FROM {sketches} a JOIN {sketches} b ON byte_length(a.name) = byte_length(b.name) AND sketch_ani(a.s, b.s) > 0.9 ORDER BY 1, 2"),
        format!("SELECT name, cluster_ani(s, 0.99, 'greedy') OVER (ORDER BY name) AS cluster FROM {sketches} ORDER BY 1"),
        "SELECT member, file_type(content, 'magic') AS type, find_files(content)[1]['type'] AS found, to_utf8(content)->'update'->>'every' AS every
         FROM read_archive('sql/unknown/6.bin') WHERE size > 60 AND entropy(content) > 1 ORDER BY 1".into(),
        format!(
            "COPY (SELECT member, content FROM read_archive('sql/unknown/6.bin')) TO '{0}' STORED AS BLOB;
             SELECT filename, size FROM read_blob('{0}') ORDER BY 1",
            folder.path().display()
        ),
        "SELECT a.value FROM range(3000) a WHERE NOT EXISTS (SELECT 1 FROM range(4000) b WHERE hamming(a.value, b.value) <= 1 AND b.value < a.value)".into(),
        "CREATE TABLE t AS SELECT name, payload FROM 'sql/sample.parquet' WHERE name LIKE 'm%';
         SELECT t.name, e.name AS encoding, entropy_agg(s.payload) OVER (ORDER BY t.name) AS running
         FROM t JOIN 'sql/sam*.parquet' s USING (name) JOIN encodings() e ON e.id = encoding_id(t.payload) ORDER BY 1".into(),
    ];
    for sql in queries {
        assert_eq!(cluster.rows(&sql), alone(&sql), "{sql}");
    }
    assert!(
        ["SimilarityJoinExec", "keys=[", "ClusterExec"]
            .iter()
            .all(|part| cluster.logs().contains(part))
    );
}

#[test]
fn a_copy_is_all_or_nothing_and_globs_are_kept() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let out = folder.path().display();
    let copy = |value: &str, to: &str| {
        format!("COPY (SELECT name, {value} AS v FROM 'sql/sample.parquet') TO '{out}/{to}'")
    };
    assert!(
        cluster.failure(&copy("snappy_decode(payload)", "bad.parquet")).contains("snappy_decode: ")
    );
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);

    for name in ["a.parquet", "b.parquet"] {
        assert_eq!(cluster.rows(&copy("entropy(payload)", name)), "count\n11\n");
    }
    std::fs::write(folder.path().join("_SUCCESS"), "done").unwrap();
    let count = |glob| {
        format!(
            "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{out}/{glob}'; SELECT count(v + 1) AS n FROM t"
        )
    };
    assert_eq!(cluster.rows(&count("")), "n\n22\n");
    assert_eq!(cluster.rows(&count("a*.parquet")), "n\n11\n");
    assert_eq!(
        cluster.rows(&format!("SELECT count(v + 1) AS n FROM '{out}/a*.parquet'")),
        "n\n11\n"
    );
}

#[test]
fn what_a_plan_would_lose_on_its_way_still_holds() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    std::fs::write(folder.path().join("in.csv"), "a,b\n1,\n2,x\n").unwrap();
    let sql = "COPY (SELECT a, b FROM 'in.csv' ORDER BY a DESC) TO 'out.csv' OPTIONS (delimiter ';');
               COPY (SELECT a FROM 'in.csv') TO 'out.csv.gz' STORED AS CSV OPTIONS (compression gzip);
               CREATE TABLE t (a BIGINT); INSERT INTO t SELECT a FROM 'in.csv' AS \"x.y\";
               SELECT sum(a) AS a FROM (SELECT a FROM 'out.csv.gz' UNION ALL SELECT a FROM t);
               WITH RECURSIVE r AS (SELECT a FROM 'in.csv' UNION ALL SELECT a + 2 FROM r WHERE a < 3)
               SELECT sum(a) AS a FROM r";
    let output = cluster.client(sql).current_dir(&folder).output().unwrap();
    let warnings =
        String::from_utf8_lossy(&output.stderr).matches("runs here and not on the cluster").count();
    assert_eq!(
        (rows_of(output).as_str(), warnings),
        ("count\n2\ncount\n2\ncount\n2\na\n6\na\n10\n", 2)
    );
    assert_eq!(std::fs::read_to_string(folder.path().join("out.csv")).unwrap(), "a;b\n2;x\n1;\n");
}

#[test]
fn an_interrupted_copy_cancels_its_job() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let (job, out) = (parquet_job(&folder, 1500), TempDir::new().unwrap());
    let mut client = cluster.submit(&format!("COPY ({job}) TO '{}/out.csv'", out.path().display()));
    until(|| cluster.logs().contains("PipelineExec"));
    kill(Pid::from_raw(client.id() as i32), Signal::SIGINT).unwrap();
    assert!(!client.wait().unwrap().success());
    until(|| cluster.scheduler.log().contains("Job cancelled"));
    assert_eq!(std::fs::read_dir(&out).unwrap().count(), 0);
}

#[test]
fn settings_reach_the_executors_unless_their_environment_has_its_own() {
    // No machine has this GPU, so a call fails just where the setting has arrived.
    let on_gpu = |call: &str| {
        format!(
            "SET bytefusion.device = gpu; SET bytefusion.gpu_index = 99; SELECT {call} AS e FROM 'sql/sample.parquet'"
        )
    };
    let (open, pinned) = (Cluster::start(&[]), Cluster::start(&[("BYTEFUSION_DEVICE", "cpu")]));
    for call in ["max(entropy(payload))", "entropy_agg(payload)"] {
        assert!(open.failure(&on_gpu(call)).contains("GPU"), "{call}");
        assert_eq!(
            pinned.rows(&on_gpu(call)),
            alone(&format!("SELECT {call} AS e FROM 'sql/sample.parquet'"))
        );
    }
}
