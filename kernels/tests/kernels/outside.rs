//! The kernels against what other programs wrote, in the folder that `BYTEFUSION_TEST_DATA` names.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::columns::binary;
use crate::reference::SketchParameters;
use crate::sketch::{deltas, register_lists, sketches};

pub fn path(relative: &str) -> PathBuf {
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
