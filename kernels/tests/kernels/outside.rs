//! The kernels against what other programs wrote, in the folder that `BYTEFUSION_TEST_DATA` names.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use bytefusion_kernels::encoding::Method;
use serde_json::Value;

use crate::columns::binary;
use crate::encoding::detect;
use crate::reference::SketchParameters;
use crate::sketch::{deltas, register_lists, sketches};

fn path(relative: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("BYTEFUSION_TEST_DATA").expect("BYTEFUSION_TEST_DATA"))
        .join(relative)
}

pub fn read(relative: &str) -> Vec<u8> {
    fs::read(path(relative)).unwrap()
}

pub fn json_lines(relative: &str) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&read(relative)).into_iter().map(Result::unwrap).collect()
}

fn json_list(relative: &str) -> Vec<Value> {
    serde_json::from_slice(&read(relative)).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

pub fn unhex(value: &Value) -> Vec<u8> {
    let digits = text(value);
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
#[ignore = "needs outside data"]
fn encoding_cases_with_certain_evidence() {
    const NEED_STATISTICS: [&str; 10] = [
        "r08-gbk-in-code",
        "utf-16le-cjk",
        "shift_jis",
        "euc-jp",
        "gbk",
        "euc-kr",
        "koi8-r",
        "cp1251",
        "cp1251-upper",
        "cp1250-polish",
    ];
    let mut cases = json_lines("encoding/cases.jsonl");
    cases.retain(|case| !NEED_STATISTICS.contains(&text(&case["id"])));
    assert!(cases.len() >= 25);
    let found = detect(&binary(cases.iter().map(|case| unhex(&case["hex"]))), Method::Auto);
    for (case, found) in cases.iter().zip(found) {
        let listed = |key: &str| {
            case[key].as_array().map(|names| names.iter().any(|name| name.as_str() == found))
        };
        let right = listed("forbidden").map_or(listed("expected").unwrap(), |forbidden| !forbidden);
        assert!(right, "{}: {found:?}", case["id"]);
    }
}

#[test]
#[ignore = "needs outside data"]
fn labelled_unicode_files() {
    let folders = [
        ("ascii", &["ascii"][..]),
        ("iso2022_jp", &["iso-2022-jp"]),
        ("utf_8", &["utf-8", "ascii"]),
        ("utf_16", &["utf-16le", "utf-16be"]),
        ("utf_16_le", &["utf-16le"]),
        ("utf_16_be", &["utf-16be"]),
        ("utf_32", &["utf-32le", "utf-32be"]),
        ("utf_32_le", &["utf-32le"]),
        ("utf_32_be", &["utf-32be"]),
        ("None", &["binary"]),
    ];
    let mut wrong = Vec::new();
    for (folder, names) in folders {
        for entry in fs::read_dir(path("encoding/char-dataset").join(folder)).unwrap() {
            let file = entry.unwrap().path();
            let found = detect(&binary([fs::read(&file).unwrap()]), Method::Auto)[0].unwrap();
            let needs_statistics =
                folder.starts_with("utf_16") && file.ends_with("sample_chinese_no_bom.txt");
            if !names.contains(&found) && !needs_statistics {
                wrong.push((file, found));
            }
        }
    }
    assert_eq!(wrong, []);
}

/// BBTools adds integers directly. An eight-byte value with `k` = 8 is the same item.
fn sketch_items(items: impl Iterator<Item = u64>, config: &Value) -> Vec<i32> {
    let parameters = SketchParameters {
        k: 8,
        buckets: number(&config["buckets"]) as usize,
        exponent_bits: number(&config["exponent_bits"]) as u32,
        seed: number(&config["seed"]),
    };
    let each = register_lists(&sketches(&binary(items.map(u64::to_le_bytes)), parameters));
    let merge = |a: Vec<i32>, b: Vec<i32>| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
    each.into_iter().flatten().reduce(merge).unwrap()
}

fn registers(sketch: &Value) -> Vec<u16> {
    unhex(&sketch["registers"])
        .as_chunks()
        .0
        .iter()
        .map(|&digits| u16::from_be_bytes(digits))
        .collect()
}

#[test]
#[ignore = "needs outside data"]
fn items_and_sketches_equal_those_of_bbtools() {
    for case in json_list("sketch/items.json") {
        let item = u64::from_str_radix(text(&case["item"]), 16).unwrap();
        let found = sketch_items([item].into_iter(), &case["config"]);
        assert_eq!(
            found[number(&case["bucket"]) as usize],
            number(&case["score"]) as i32,
            "{case}"
        );
    }
    let mut cases = json_list("sketch/sketches.json");
    cases.retain(|case| case["integers"]["count"].as_u64().is_some_and(|count| count < 20_000));
    assert!(cases.len() >= 5);
    for case in cases {
        let (start, count) =
            (number(&case["integers"]["start"]), number(&case["integers"]["count"]));
        let found = sketch_items(start..start + count, &case["config"]);
        assert!(
            found.into_iter().eq(registers(&case).into_iter().map(i32::from)),
            "{}",
            case["name"]
        );
    }
}

#[test]
#[ignore = "needs outside data"]
fn deltas_count_the_buckets_that_bbtools_finds_unequal() {
    let store = |sketch: &Value| {
        let field = |name: &str| number(&sketch["config"][name]);
        let mut stored = b"BFS\x01\x01".to_vec();
        stored.extend([
            field("k") as u8,
            field("exponent_bits") as u8,
            field("buckets").ilog2() as u8,
        ]);
        stored.extend(field("seed").to_le_bytes());
        stored.extend(registers(sketch).into_iter().flat_map(u16::to_le_bytes));
        (text(&sketch["name"]).to_owned(), stored)
    };
    let stored: HashMap<_, _> = json_list("sketch/sketches.json").iter().map(store).collect();
    let file: Value = serde_json::from_slice(&read("sketch/pairs.json")).unwrap();
    let pairs = file["pairs"].as_array().unwrap();
    let side = |name: &str| binary(pairs.iter().map(|pair| &stored[text(&pair[name])]));
    let (counts, _) = deltas(&side("a"), &side("b"));
    assert!(pairs.len() >= 20);
    for (pair, counts) in pairs.iter().zip(counts) {
        assert_eq!(
            counts.unwrap()[0] as u64,
            number(&pair["lower"]) + number(&pair["higher"]),
            "{pair}"
        );
    }
}
