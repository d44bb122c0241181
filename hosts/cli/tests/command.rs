//! The `bytefusion` command, as a shell runs it.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

fn command() -> Command {
    let bundled = std::env::var_os("BYTEFUSION_BIN");
    let mut command = Command::new(bundled.unwrap_or(env!("CARGO_BIN_EXE_bytefusion").into()));
    command.current_dir(repository());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn repository() -> PathBuf {
    let here = std::env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("sql/triage.sql").exists()).unwrap().into()
}

#[derive(Debug)]
struct Outcome {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

fn finish(command: &mut Command, stdin: &[u8]) -> Outcome {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Outcome { succeeded: output.status.success(), stdout, stderr }
}

fn run(arguments: &[&str]) -> Outcome {
    finish(command().args(arguments), b"")
}

fn run_file(script: &[u8]) -> Outcome {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("job.sql");
    std::fs::write(&path, script).unwrap();
    run(&["-q", "--format", "csv", "-f", path.to_str().unwrap()])
}

#[test]
fn the_triage_job_finds_what_the_sample_holds() {
    let outcome = run(&["--format", "csv", "-f", "sql/triage.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = "\
name,snappy,bytes,entropy,encoding
access.log,true,6082,4.49,ascii
access.log.1,true,6439,4.48,ascii
cut-off.log,false,200,5.3,binary
firmware-a.bin,false,4096,7.96,binary
firmware-b.bin,false,4096,7.96,binary
greeting.eml,false,75,3.99,iso-2022-jp
key.bin,false,512,7.56,binary
menu-legacy.txt,false,121,4.46,windows-1252
menu.txt,true,536,4.6,utf-8
notice.txt,false,118,3.48,utf-16le
padding.bin,true,8192,0.0,binary
stored_bytes,plain_bytes,stored_entropy
15024,30467,7.6
base,copy,changed_buckets,patch_bytes
access.log,access.log.1,8,56
firmware-a.bin,firmware-b.bin,5,44
device,functions,fallbacks
";
    assert!(outcome.stdout.starts_with(expected), "{}", outcome.stdout);
}

#[test]
fn the_folder_jobs_find_how_the_unknown_files_were_made() {
    let outcome = run(&["--format", "csv", "-f", "sql/triage_folder.sql"]);
    let expected = "\
filename,type,entropy,chi_square,verdict,profile
1.bin,application/octet-stream,4.49,103657.0,text,▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅
2.bin,application/octet-stream,7.98,268.0,encrypted?,████████████████
3.bin,application/gzip,7.96,440.0,packed,████████████████
4.bin,application/octet-stream,5.77,267431.0,other,▅▅▅▅▁▁▁▅▂▁▄█████
5.bin,application/octet-stream,7.04,635.0,other,▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅
filename,bit,score,text
5.bin,0,0.87,\"Meet at the old harbour at nine, and bring the second key.\"
";
    assert_eq!(outcome.stdout.replace("sql/unknown/", ""), expected, "{outcome:?}");

    let outcome = run(&["--format", "csv", "-f", "sql/carve.sql"]);
    let expected = "\
count
2
filename,pos,type,bytes
4.bin,6044,image/png,596
4.bin,8640,application/gzip,4318
";
    assert_eq!(outcome.stdout.replace("sql/unknown/", ""), expected, "{outcome:?}");
}

#[test]
fn the_clean_text_job_writes_text_and_quarantines_the_rest() {
    let outcome = run(&["--format", "csv", "-f", "sql/clean_text.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = "\
count
10
count
9
name,encoding,start
access.log,ascii,12:00:00 GET /se
access.log.1,ascii,12:00:00 GET /se
greeting.eml,iso-2022-jp,本日はご来店ありがとうございます
initial-gr,cp1253,Ω.
menu-legacy.txt,windows-1252,Entrée : soupe à
menu.txt,utf-8,Entrée : soupe à
notice.txt,utf-16le,Склад закрыт до\x20
order-cz,windows-1250,Děkujeme za Vaši
order-jp,shift_jis,ご注文ありがとうございます
order-ru,koi8-r,Спасибо за заказ
problem,names
invalid utf-8,mislabelled
missing,missing
not text,cut-off.log firmware-a.bin firmware-b.bin key.bin padding.bin
uncertain encoding,initial
unknown encoding,unheard-of
";
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn the_kafka_job_unwraps_each_producer_and_sets_damage_aside() {
    let outcome = run(&["--format", "csv", "-f", "sql/kafka.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = r#"format,messages,stored_bytes,decoded_bytes
other,367,56848,
raw,250,10972,35722
xerial,248,15594,33924
framed,125,7761,17111
tombstone,10,,
offset,reason
500,"truncated: a chunk needs 64 bytes, but 2 are left, read as 'xerial' (at byte 20)"
700,"bad_checksum: the data has the CRC 297bd0aa, not 8a942ebe, read as 'framed' (at byte 14)"
offset,json
0,"{""order"":0,""items"":[""cup""]}"
"#;
    assert!(outcome.stdout.starts_with(expected), "{}", outcome.stdout);
}

#[test]
fn the_sketch_jobs_find_how_the_samples_were_made() {
    let jobs = [
        (
            "dereplicate",
            "\
name,bases
alpha-1.fa,6000
alpha-3.fa,6000
beta-1.fa,5000
beta-cousin.fa,5000
gamma.fa,7000
",
        ),
        (
            "top_hits",
            "\
count
5
query,hit,ani,completeness
alpha-3.fa,alpha-1.fa,0.9872,1.0
alpha-3.fa,alpha-2.fa,0.9872,0.99
alpha-fragment.fa,alpha-1.fa,1.0,0.24
alpha-fragment.fa,alpha-2.fa,1.0,0.24
beta-cousin.fa,,,
",
        ),
        (
            "near_duplicates",
            "\
file,copy,jaccard,file_in_copy
access.log,access.log.1,0.98,1.0
firmware-a.bin,firmware-b.bin,0.97,0.99
",
        ),
        (
            "duplicate_images",
            "\
duplicate,original,bits
beach-thumbnail.jpg,beach-copy.jpg,18
beach.jpg,beach-copy.jpg,0
cat-captioned.jpg,cat.png,26
",
        ),
        (
            "patches",
            "\
count
8
name,base,stored_bytes,is_restored
alpha-1.fa,alpha-2.fa,392,true
alpha-2.fa,,4112,true
alpha-3.fa,,4112,true
alpha-fragment.fa,,4112,true
beta-1.fa,beta-2.fa,536,true
beta-2.fa,,4112,true
beta-cousin.fa,,4112,true
gamma.fa,,4112,true
",
        ),
    ];
    for (job, expected) in jobs {
        let outcome = run(&["--format", "csv", "-f", &format!("sql/{job}.sql")]);
        assert!(outcome.succeeded, "{outcome:?}");
        assert_eq!(outcome.stdout.replace("sql/genomes/", ""), expected, "{job}");
    }
}

#[test]
fn standard_output_carries_results_alone() {
    let outcome =
        run(&["--format", "csv", "-c", "SET bytefusion.gpu_index = 0; SELECT entropy('ab') AS e"]);
    assert_eq!(outcome.stdout, "e\n1.0\n");
    assert!(outcome.stderr.starts_with("1 row in "), "{outcome:?}");
    assert_eq!(run(&["-q", "-c", "-- a note\nSELECT 1"]).stderr, "");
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
    assert!(!outcome.succeeded && outcome.stderr.contains("exhausted"), "{outcome:?}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mut child = command()
        .args(["--format", "csv", "-c", "SELECT * FROM range(100000000)"])
        .spawn()
        .unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "value");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
