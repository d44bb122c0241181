//! The output of BBTools.

use std::collections::HashMap;

use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Int64Array, cast::AsArray};
use bytefusion_kernels::sketch::{Parameters, Sketches, compare};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::families::found_bases;
use super::groups::{chosen, sketch_all};
use super::plain::{self, stored};
use super::{deltas, register_lists};
use crate::columns::{Random, binary, byte_rows};
use crate::executor;
use crate::outside::{read, text, unhex};
use crate::reference::SketchParameters;

fn json(name: &str) -> Value {
    serde_json::from_slice(&read(&format!("sketch/{name}.json"))).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn config(case: &Value) -> SketchParameters {
    let [k, buckets, bits, seed] =
        ["k", "buckets", "exponent_bits", "seed"].map(|name| number(&case["config"][name]));
    SketchParameters { k, buckets, exponent_bits: bits as u32, seed: seed as u64 }
}

fn registers(case: &Value) -> Vec<i32> {
    unhex(&case["registers"])
        .as_chunks()
        .0
        .iter()
        .map(|&digits| u16::from_be_bytes(digits).into())
        .collect()
}

fn sequence(recipes: &Value, name: &Value) -> Vec<u8> {
    let recipe = &recipes[text(name)];
    let kind = ["text", "hex", "slice", "reverse_complement", "random", "mutate"]
        .into_iter()
        .find(|kind| !recipe[kind].is_null())
        .unwrap();
    let (how, source) = (&recipe[kind], || sequence(recipes, &recipe[kind]["of"]));
    let mut draws = Random(how["seed"].as_u64().unwrap_or(0));
    let place = |base: u8| b"ACGT".iter().position(|&known| known == base).unwrap();
    let bases: Vec<u8> = match kind {
        "text" => text(how).into(),
        "hex" => unhex(how),
        "slice" => source()[number(&how["start"])..number(&how["end"])].to_vec(),
        "reverse_complement" => {
            source().into_iter().rev().map(|base| b"TGCA"[place(base)]).collect()
        }
        "random" => {
            (0..number(&how["length"])).map(|_| b"ACGT"[draws.next() as usize >> 62]).collect()
        }
        _ => (source().into_iter().map(|base| (base, draws.next() as usize)))
            .map(|(base, draw)| match (draw >> 32) % number(&how["one_in"]) {
                0 => b"ACGT"[(place(base) + 1 + draw % 3) % 4],
                _ => base,
            })
            .collect(),
    };
    let hash: String = Sha256::digest(&bases).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hash, text(&recipe["sha256"]), "{name}");
    bases
}

fn of_integers(integers: impl Iterator<Item = u64>, of: SketchParameters) -> Vec<i32> {
    let parameters = Parameters::values(of.buckets as i64, of.exponent_bits.into(), of.seed as i64);
    let integers = Int64Array::from_iter_values(integers.map(|integer| integer as i64));
    register_lists(&sketch_all(&integers, parameters.unwrap())).remove(0).unwrap()
}

fn stored_sketches() -> HashMap<String, Vec<u8>> {
    let store =
        |case: &Value| (text(&case["name"]).to_owned(), stored(1, config(case), &registers(case)));
    list(&json("sketches")).iter().map(store).collect()
}

#[test]
#[ignore = "needs outside data"]
fn each_item_has_its_bucket_and_score() {
    for case in list(&json("items")) {
        let item = u64::from_str_radix(text(&case["item"]), 16).unwrap();
        let found = of_integers([item].into_iter(), config(case));
        assert_eq!(found[number(&case["bucket"])] as usize, number(&case["score"]), "{case}");
    }
}

#[test]
#[ignore = "needs outside data"]
fn every_sketch_has_its_registers() {
    let (recipes, cases, theirs) = (json("sequences"), json("sketches"), stored_sketches());
    assert!(list(&cases).len() > 50);
    for case in list(&cases) {
        let (of, name) = (config(case), text(&case["name"]));
        let of_records = |names: &[Value]| {
            sketch_all(
                &binary(names.iter().map(|name| sequence(&recipes, name))),
                chosen(Parameters::dna, of),
            )
        };
        let found = if let Some(names) = case["records"].as_array() {
            of_records(names)
        } else if let Some(names) = case["merge"].as_array() {
            let mut union = Sketches::default();
            union.grow(1);
            union
                .merge(&mut executor(), &binary(names.iter().map(|name| &theirs[text(name)])), None)
                .unwrap();
            union.into_array().unwrap()
        } else if case["fold"].is_string() {
            // Folding a sketch equals sketching its sequence with fewer buckets.
            of_records(&[case["fold"].clone()])
        } else {
            let [start, count] =
                ["start", "count"].map(|field| number(&case["integers"][field]) as u64);
            assert!(of_integers(start..start + count, of) == registers(case), "{name}");
            continue;
        };
        assert!(byte_rows(&found)[0].as_ref() == Some(&theirs[name]), "{name}");
    }
}

#[test]
#[ignore = "needs outside data"]
fn every_pair_has_its_counts_and_measures() {
    let (theirs, file) = (stored_sketches(), json("pairs"));
    let pairs = list(&file["pairs"]);
    let [a, b] = ["a", "b"].map(|side| binary(pairs.iter().map(|pair| &theirs[text(&pair[side])])));
    let (found, (changes, _)) = (compare(&mut executor(), &a, &b).unwrap(), deltas(&a, &b));
    let field = |name: &str| found.as_struct().column_by_name(name).unwrap();
    assert!(pairs.len() >= 20);
    for (row, pair) in pairs.iter().enumerate() {
        for name in ["lower", "equal", "higher", "both_empty"] {
            assert_eq!(
                field(name).as_primitive::<Int64Type>().value(row) as usize,
                number(&pair[name]),
                "{pair}"
            );
        }
        // BBTools reports single precision.
        for name in [
            "wkid",
            "ani",
            "containment_ab",
            "containment_ba",
            "completeness_ab",
            "completeness_ba",
        ] {
            let value = field(name).as_primitive::<Float64Type>().value(row);
            assert!((value - pair[name].as_f64().unwrap()).abs() < 2e-7, "{name} of {pair}");
        }
        assert_eq!(
            changes[row].unwrap()[0] as usize,
            number(&pair["lower"]) + number(&pair["higher"])
        );
    }
}

#[test]
#[ignore = "needs outside data"]
fn each_family_has_children() {
    let (theirs, file) = (stored_sketches(), json("pairs"));
    for names in file["families"].as_object().unwrap().values() {
        let sketches: Vec<_> = list(names).iter().map(|name| theirs[text(name)].clone()).collect();
        let lists: Vec<_> = register_lists(&binary(&sketches)).into_iter().flatten().collect();
        let found = found_bases(&sketches, 160);
        assert!(found.iter().any(Option::is_some));
        assert_eq!(found, plain::bases(&lists, 160));
    }
}
