//! Object stores, against the server that `scripts/with-stores.sh` starts on loopback.

use std::process::Command;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::writes::FAILING;
use crate::{command, csv, failure, finish, repository};

const KEY: &str = "test-key-id";
const SECRET: &str = "test-secret-key";

fn endpoint(variable: &str) -> String {
    std::env::var(variable).expect("run this test under scripts/with-stores.sh")
}

fn anonymous() -> Command {
    let mut command = crate::server::isolated();
    command.env("AWS_ENDPOINT_URL", endpoint("BYTEFUSION_TEST_S3"));
    command
}

fn signed() -> Command {
    let mut command = anonymous();
    command.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", SECRET);
    command
}

/// For what object_store cannot ask.
fn curl(method: &str, path: &str) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-sf", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY}:{SECRET}")]);
    let output =
        curl.args(["-X", method, &format!("{}/{path}", endpoint("BYTEFUSION_TEST_S3"))]).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct Bucket(AmazonS3, tokio::runtime::Runtime);

impl Bucket {
    fn named(name: &str) -> Self {
        let builder = AmazonS3Builder::new()
            .with_endpoint(endpoint("BYTEFUSION_TEST_S3"))
            .with_allow_http(true);
        let builder = builder.with_access_key_id(KEY).with_secret_access_key(SECRET);
        Self(
            builder.with_bucket_name(name).build().unwrap(),
            tokio::runtime::Runtime::new().unwrap(),
        )
    }

    fn put(&self, files: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Vec<u8>>)>) {
        let puts = stream::iter(files).for_each_concurrent(16, async |(key, content)| {
            self.0.put(&Path::parse(key).unwrap(), content.into().into()).await.unwrap();
        });
        self.1.block_on(puts);
    }

    fn keys(&self, folder: &str) -> Vec<String> {
        let keys = self.0.list(Some(&folder.into())).map_ok(|file| file.location.to_string());
        self.1.block_on(keys.try_collect()).unwrap()
    }
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn folders_and_globs_cross_pages_and_keep_odd_names() {
    let bucket = Bucket::named("private");
    bucket.put((0..1100).map(|n| (format!("many/{}/{n:04}.txt", n % 2), n.to_string())));
    let odd = ["100%.txt", "a b+c.txt", "café/été #1.txt", "x%20y.txt", "日本語?.txt"];
    bucket.put(odd.map(|name| (format!("odd/{name}"), name)));
    bucket.put([("odd2/other.txt", "")]);
    // Markers of folders, which are no files.
    curl("PUT", "private/many/");
    curl("PUT", "private/many/0/");

    for (path, count, sum) in [
        ("many", 1100, 604_450),
        ("many/", 1100, 604_450),
        ("many/*/10*.txt", 100, 104_950),
        ("m*y/1/**", 550, 302_500),
    ] {
        let sql = format!(
            "SELECT count(*) AS n, sum(to_utf8(content)::INT) AS s FROM read_blob('s3://private/{path}')"
        );
        assert_eq!(csv(&mut signed(), &sql), format!("n,s\n{count},{sum}\n"), "{path}");
    }
    let names = |path: &str| {
        let sql = format!(
            "SELECT filename, to_utf8(content, 'utf-8') AS t FROM read_blob('s3://private/{path}') ORDER BY 1"
        );
        csv(&mut signed(), &sql)
    };
    let lines = odd.map(|name| format!("s3://private/odd/{name},{name}\n"));
    assert_eq!(names("odd"), format!("filename,t\n{}", lines.concat()));
    for (name, line) in odd.iter().zip(lines) {
        assert_eq!(names(&format!("odd/{name}")), format!("filename,t\n{line}"));
    }
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn every_reader_gives_what_it_gives_on_local_files() {
    let folder = tempfile::TempDir::new().unwrap();
    // Several ranges long.
    let bases = |record: usize| (0..90_000).map(move |at| b"ACGT"[(at * at / 7 + record) % 4]);
    let record = |record| {
        format!(">r{record}\n").into_bytes().into_iter().chain(bases(record)).chain([b'\n'])
    };
    let files = [("large.fa", (0..300).flat_map(record).collect()), ("one.ddl", Vec::from(DDL))];
    files
        .iter()
        .for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
    Bucket::named("private").put(files.map(|(name, content)| (format!("readers/{name}"), content)));

    let sql = "SELECT size, md5(content) FROM read_blob('$/') ORDER BY 1;
               SELECT id, md5(sequence) FROM read_fasta('$/*.fa') ORDER BY 1;
               SELECT name, sketch_registers(sketch) FROM read_ddl('$/one.ddl')";
    let local = csv(&mut command(), &sql.replace('$', folder.path().to_str().unwrap()));
    assert_eq!(local.lines().count(), 3 + 2 + 300 + 1);
    assert_eq!(csv(&mut signed(), &sql.replace('$', "s3://private/readers")), local);
}

const DDL: &str = "#k\t21\n#name\tone\n1\t2\t3\t4\n";

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn the_bucket_job_writes_partitioned_parquet() {
    let samples = crate::files_below(&repository().join("sql/unknown")).into_iter();
    Bucket::named("uploads").put(samples.map(|path| {
        (
            format!("new files/{}", path.file_name().unwrap().display()),
            std::fs::read(&path).unwrap(),
        )
    }));
    let outcome = finish(signed().args(["-q", "--format", "csv", "-f", "sql/bucket.sql"]), b"");
    let expected = "count\n6\nkind,files,bytes\nother,3,14312\npacked,2,16686\ntext,1,7541\n";
    assert_eq!(outcome.stdout, expected, "{outcome:?}");
    let keys = Bucket::named("reports").keys("triage");
    assert!(
        keys.iter().all(|key| key.starts_with("triage/kind=") && key.ends_with(".parquet")),
        "{keys:?}"
    );
    let sql = "SELECT filename FROM 's3://reports/triage/*=text/*.parquet'";
    assert_eq!(csv(&mut signed(), sql), "filename\ns3://uploads/new files/1.bin\n");
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn large_and_small_files_are_written_and_read_back() {
    let web = endpoint("BYTEFUSION_TEST_WEBDAV");
    for folder in ["s3://private/é 100%".to_owned(), format!("{web}/web%20files")] {
        let rows = "SELECT value AS n, sha512(value::TEXT) AS b FROM range";
        let sql = format!(
            "COPY ({rows}(200000)) TO '{folder}/large.parquet'; COPY ({rows}(10)) TO '{folder}/small.parquet';
             SELECT sum(byte_length(b)) AS bytes FROM '{folder}/large.parquet';
             SELECT count(b) AS n FROM '{folder}/*.parquet'; SELECT count(b) AS n FROM '{folder}/';
             SELECT file_type(content) = file_type(byte_slice(content, 0, 8)) AS same, size > 11000000 AS large
             FROM read_blob('{folder}/') ORDER BY size"
        );
        let expected = "count\n200000\ncount\n10\nbytes\n12800000\nn\n200010\nn\n200010\nsame,large\ntrue,false\ntrue,true\n";
        assert_eq!(csv(&mut signed(), &sql), expected, "{folder}");
    }
    assert_eq!(
        Bucket::named("private").keys("").iter().filter(|key| key.starts_with("é 100%/")).count(),
        2
    );
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn rows_become_objects_and_archives_are_read_from_there() {
    let web = endpoint("BYTEFUSION_TEST_WEBDAV");
    for folder in ["s3://private/blobs".to_owned(), format!("{web}/blobs")] {
        // Its start makes the second too large for one request.
        let sql = format!(
            "COPY (SELECT 'a/small.zip', content FROM read_blob('tests/files/archives/plain.zip')
                   UNION ALL SELECT 'a/é large.zip', decode(repeat('ff', 20000000) || encode(content, 'hex'), 'hex')
                   FROM read_blob('tests/files/archives/plain.zip')
                   UNION ALL SELECT 'empty', x'') TO '{folder}/' STORED AS BLOB;
             SELECT sum(size) > 20000000 AS large, min(size) AS least FROM read_blob('{folder}/');
             SELECT byte_length(content) AS bytes FROM read_archive('{folder}/a/*.zip') WHERE member = 'tree/text'"
        );
        assert_eq!(
            csv(&mut signed(), &sql),
            "count\n3\nlarge,least\ntrue,0\nbytes\n1690\n1690\n",
            "{folder}"
        );
    }
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn a_failed_copy_leaves_no_object_and_no_upload() {
    let sql = format!(
        "SET datafusion.execution.objectstore_writer_buffer_size = 100000;
         COPY ({FAILING}) TO 's3://failures/out/' STORED AS CSV PARTITIONED BY (k)"
    );
    assert!(failure(&mut signed(), &sql).contains("snappy_decode: "));
    assert_eq!(Bucket::named("failures").keys(""), [""; 0]);
    let uploads = curl("GET", "failures?uploads=");
    assert!(
        uploads.contains("ListMultipartUploadsResult") && !uploads.contains("<Upload>"),
        "{uploads}"
    );
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn credentials_come_from_a_profile_or_a_statement_and_a_public_bucket_needs_none() {
    Bucket::named("private").put([("keys/t.csv", "n\n1\n")]);
    Bucket::named("public").put([("t.csv", "n\n2\n")]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let profile = format!("[work]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n");
    std::fs::write(&file, profile).unwrap();
    let mut with_profile = anonymous();
    with_profile.env("AWS_SHARED_CREDENTIALS_FILE", file.path()).env("AWS_PROFILE", "work");
    assert_eq!(csv(&mut with_profile, "SELECT * FROM 's3://private/keys/t.csv'"), "n\n1\n");

    let sql = format!(
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 's3://private/keys/*.csv'
         OPTIONS ('aws.access_key_id' '{KEY}', 'aws.secret_access_key' '{SECRET}', 'has_header' 'true');
         SELECT * FROM t; SHOW CREATE TABLE t"
    );
    let shown = csv(&mut anonymous(), &sql);
    assert!(shown.starts_with("n\n1\n") && !shown.contains(SECRET), "{shown}");

    let mut from_windows = signed();
    from_windows.env("AWS_ACCESS_KEY_ID", format!("{KEY}\r")).env("AWS_SESSION_TOKEN", "");
    assert_eq!(csv(&mut from_windows, "SELECT * FROM 's3://private/keys/t.csv'"), "n\n1\n");
    for (variable, value) in [("AWS_ENDPOINT_URL", "127.0.0.1:1"), ("AWS_ACCESS_KEY_ID", "a\nb")] {
        let message = failure(signed().env(variable, value), "SELECT * FROM 's3://private/keys/'");
        assert!(message.contains(variable), "{message}");
    }

    assert_eq!(csv(&mut anonymous(), "SELECT * FROM 's3://public/t.csv'"), "n\n2\n");
}

/// Google's interface for reading is that of S3.
#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn a_public_bucket_reads_as_one_of_google() {
    Bucket::named("public").put([("google/é 1.csv", "n\n3\n")]);
    let mut command = anonymous();
    command
        .env("GOOGLE_BASE_URL", endpoint("BYTEFUSION_TEST_S3"))
        .env("GOOGLE_SKIP_SIGNATURE", "true");
    let sql = "SELECT n, filename FROM 'gs://public/google/*.csv', read_blob('gs://public/google')";
    assert_eq!(csv(&mut command, sql), "n,filename\n3,gs://public/google/é 1.csv\n");
}

#[test]
#[ignore = "needs scripts/with-stores.sh"]
fn errors_name_the_place_and_the_cause_and_no_credential() {
    Bucket::named("private").put([("errors/t.csv", "n\n1\n")]);
    let web = endpoint("BYTEFUSION_TEST_WEBDAV");
    let cases = [
        (SECRET, "s3://no-such-bucket/x/", "NoSuchBucket"),
        (SECRET, "s3://no-such-bucket/x.csv", "NoSuchBucket"),
        (SECRET, "s3://private/errors/none.csv", "file matches"),
        (SECRET, "s3://private/errors/*.none", "file matches"),
        (SECRET, &format!("{web}/none.csv"), "file matches"),
        ("wrong-secret-key", "s3://private/errors/t.csv", "403"),
        ("wrong-secret-key", "s3://private/errors/", "SignatureDoesNotMatch"),
    ];
    for (secret, url, cause) in cases {
        for table in
            [format!("'{url}'"), format!("read_blob('{url}')"), format!("read_fasta('{url}')")]
        {
            let message = failure(
                signed().env("AWS_SECRET_ACCESS_KEY", secret),
                &format!("SELECT * FROM {table}"),
            );
            assert!(message.contains(url) && message.contains(cause), "{table}: {message}");
            assert!(!message.contains(secret) && !message.contains(KEY), "{message}");
        }
    }
    let message = failure(&mut anonymous(), "COPY (SELECT 1) TO 's3://private/errors/new.csv'");
    assert!(message.contains("s3://private: access is refused"), "{message}");
}
