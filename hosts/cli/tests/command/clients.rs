//! The clients of stores, against servers that are slow, forgetful or elsewhere.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::server::{Request, isolated, serve};
use crate::{csv, failure, finish, repository};

const ONE_SECOND: &str = "last-modified: Tue, 01 Dec 2026 10:00:00 GMT\r\n";

fn signed(endpoint: &str) -> Command {
    let mut command = isolated();
    command.env("AWS_ENDPOINT_URL", endpoint);
    command.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
    command
}

/// Keeps what is put, and serves it with the headers that `headers` makes of it.
fn store(headers: impl Fn(&[u8]) -> String + Send + Sync + 'static) -> String {
    let files = Mutex::new(HashMap::new());
    serve(move |request| {
        let mut files = files.lock().unwrap();
        if request.method == "PUT" {
            files.insert(request.target.clone(), request.body.clone());
            return request.answer(200, &headers(&request.body), b"");
        }
        match files.get(&request.target) {
            Some(content) => request.file(content, &headers(content)),
            None => request.answer(404, "", b""),
        }
    })
}

/// An S3 listing of keys that are already XML, each of one byte.
fn listing(request: &Request, keys: &[String], prefixes: &[&str]) -> Vec<u8> {
    let object = |key| {
        format!(
            "<Contents><Key>{key}</Key><Size>1</Size><LastModified>2026-12-01T10:00:00Z</LastModified></Contents>"
        )
    };
    let prefix = |prefix| format!("<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>");
    let entries: String = keys.iter().map(object).chain(prefixes.iter().map(prefix)).collect();
    request.answer(200, "", format!("<ListBucketResult>{entries}</ListBucketResult>").as_bytes())
}

#[test]
fn parquet_never_gives_the_answers_of_another_file() {
    let hasher = RandomState::new();
    let s3 =
        store(move |content| format!("{ONE_SECOND}etag: \"{}\"\r\n", hasher.hash_one(content)));
    let without_dates = [store(|_| String::new()), store(|_| String::new())];
    let like_nginx = || store(|content| format!("{ONE_SECOND}etag: \"{}\"\r\n", content.len()));
    for [a, b] in [["s3://a".into(), "s3://b".into()], without_dates, [like_nginx(), like_nginx()]]
    {
        let copy = |x, to| format!("COPY (SELECT {x} AS x) TO '{to}/o.parquet'");
        let sql = [
            copy(100, &a),
            format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{a}/o.parquet'"),
            format!("SELECT x FROM '{a}/o.parquet'; SELECT max(x) AS x FROM t"),
            copy(200, &a),
            format!("SELECT max(x) AS x FROM t; SELECT x FROM '{a}/o.parquet' WHERE x > 150"),
            copy(300, &b),
            format!("SELECT x FROM '{b}/o.parquet'"),
            format!(
                "SELECT x FROM '{a}/o.parquet' UNION ALL SELECT x FROM '{b}/o.parquet' ORDER BY x"
            ),
        ];
        let found =
            csv(&mut signed(&s3), &sql.join(";")).replace("count\n1\n", "").replace("x\n", "");
        assert_eq!(found, "100\n100\n200\n200\n300\n200\n300\n", "{a}");
    }
}

#[test]
fn a_key_that_cannot_be_requested_spoils_only_the_queries_that_read_it() {
    let keys =
        ["d/a&amp;b.txt", "d//x.log", "d/../y.log", "d/line&#10;break.log"].map(String::from);
    let s3 = serve(move |request| match request.target.as_str() {
        target if target.contains('*') || target.contains("%2A") => {
            match target.contains("list-type") {
                true => listing(&request, &[], &[]),
                false => request.answer(404, "", b""),
            }
        }
        target if target.contains("delimiter") => listing(&request, &keys[..1], &["d//", "d/../"]),
        target if target.contains("list-type") => listing(&request, &keys, &[]),
        "/b/d/a%26b.txt" => request.file(b"1", ""),
        _ => request.answer(404, "", b""),
    });
    for glob in ["*.txt", "**/*.txt"] {
        let sql = format!("SELECT filename, content FROM read_blob('s3://b/d/{glob}')");
        assert_eq!(csv(&mut signed(&s3), &sql), "filename,content\ns3://b/d/a&b.txt,31\n");
    }
    assert_eq!(csv(&mut signed(&s3), "SELECT count(*) AS n FROM read_blob('s3://b/d/')"), "n\n4\n");
    let message = failure(&mut signed(&s3), "SELECT content FROM read_blob('s3://b/d/**/x.log')");
    assert!(message.contains("d/␢/x.log") && message.contains("cannot be requested"), "{message}");
}

/// A bucket of 30 objects, which answers only requests that are signed for `region`.
fn bucket_in(region: &'static str, redirects: bool) -> String {
    let keys: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    serve(move |request| {
        match request.header("authorization").contains(&format!("/{region}/s3/")) {
            false if redirects => {
                request.answer(301, &format!("x-amz-bucket-region: {region}\r\n"), b"")
            }
            false => request.answer(403, "", b""),
            true if request.target.contains("list-type") => listing(&request, &keys, &[]),
            true => request.file(b"1", ""),
        }
    })
}

#[track_caller]
fn assert_reads_bucket(command: &mut Command) {
    let sql = "SELECT sum(byte_length(content)) AS n FROM read_blob('s3://b/')";
    assert_eq!(csv(command, sql), "n\n30\n");
}

fn with_profile(folder: &TempDir, profile: &str) -> Command {
    let file = folder.path().join("config");
    std::fs::write(&file, format!("[profile work]\n{profile}\n")).unwrap();
    let mut command = isolated();
    command.env("AWS_CONFIG_FILE", file).env("AWS_PROFILE", "work");
    command
}

#[test]
fn a_profile_says_where_the_bucket_is() {
    let (folder, s3) = (TempDir::new().unwrap(), bucket_in("eu-north-1", false));
    let keys = "aws_access_key_id = key\naws_secret_access_key = secret\nregion = eu-north-1";
    for place in [
        format!("endpoint_url = {s3}"),
        format!("services = own\n[services own]\ns3 =\n  endpoint_url = {s3}"),
    ] {
        let profile = format!("{keys}\n{place}");
        assert_reads_bucket(&mut with_profile(&folder, &profile));
        let keys =
            [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"), ("AWS_ENDPOINT_URL", "")];
        assert_reads_bucket(with_profile(&folder, &profile).envs(keys));
    }
    let overridden = format!("{keys}\nendpoint_url = {}", bucket_in("none", false));
    assert_reads_bucket(with_profile(&folder, &overridden).env("AWS_ENDPOINT_URL", s3));
}

#[test]
fn a_redirect_to_another_region_is_followed() {
    let s3 = bucket_in("ap-south-1", true);
    assert_reads_bucket(&mut signed(&s3));
    assert_reads_bucket(signed(&s3).env("AWS_REGION", "eu-west-1"));
}

#[cfg(unix)]
#[test]
fn credentials_are_kept_until_they_expire() {
    let s3 = bucket_in("us-east-1", false);
    let runs = |expiry: &str| {
        let folder = TempDir::new().unwrap();
        let (script, log) = (folder.path().join("get.sh"), folder.path().join("get.sh.log"));
        let keys = format!(r#"{{"Version":1,"AccessKeyId":"a","SecretAccessKey":"b"{expiry}}}"#);
        std::fs::write(&script, format!("echo >> \"$0.log\"; echo '{keys}'")).unwrap();
        let profile =
            format!("endpoint_url = {s3}\ncredential_process = /bin/sh {}", script.display());
        assert_reads_bucket(&mut with_profile(&folder, &profile));
        std::fs::read(log).unwrap().len()
    };
    assert_eq!(runs(""), 1);
    assert_eq!(runs(r#","Expiration":"2200-01-01T00:00:00Z""#), 1);
    assert!(runs(r#","Expiration":"2000-01-01T00:00:00Z""#) > 30);
}

#[test]
fn a_server_that_stalls_is_given_up() {
    let web = serve(|request| match (request.method.as_str(), request.target.as_str()) {
        (_, "/silent") => Vec::new(),
        ("HEAD", _) => request.file(b"0123456789", ""),
        _ => request.file(b"0123456789", "").strip_suffix(b"789").unwrap().into(),
    });
    for name in ["silent", "half"] {
        let sql = format!("SELECT content FROM read_blob('{web}/{name}')");
        let message = failure(isolated().env("BYTEFUSION_HTTP_IDLE_SECONDS", "1"), &sql);
        assert!(message.contains(&web) && message.contains("sent nothing for 1 s"), "{message}");
    }
    let sql = format!("SELECT * FROM '{web}/x.csv'");
    let outcome =
        finish(isolated().env("BYTEFUSION_HTTP_IDLE_SECONDS", "soon").args(["-c", &sql]), b"");
    assert!(outcome.stderr.contains("must be a whole number"), "{outcome:?}");
}

#[test]
fn an_escaped_slash_reaches_the_server_as_it_was_written() {
    let sample = std::fs::read(repository().join("sql/sample.parquet")).unwrap();
    let wanted = csv(&mut isolated(), "SELECT count(payload) AS n FROM 'sql/sample.parquet'");
    for path in ["/refs%2Fconvert%2fparquet/0.parquet", "/a%252Fb%20c%25/0.parquet"] {
        let (content, size) = (sample.clone(), sample.len());
        let web = serve(move |request| match request.target == path {
            true => request.file(&content, ""),
            false => request.answer(404, "", b""),
        });
        let sql = format!(
            "SELECT count(payload) AS n FROM '{web}{path}';
             CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{web}{path}'; SELECT count(payload) AS n FROM t;
             SELECT byte_length(content) AS n FROM read_blob('{web}{path}')"
        );
        assert_eq!(csv(&mut isolated(), &sql), format!("{wanted}{wanted}n\n{size}\n"));
    }
}
