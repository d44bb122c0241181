//! The solutions that are published with the crate `equihash`.

use arrow_array::{Array, Int64Array};
use bytefusion_kernels::{Device, Executor, bits};
use serde_json::Value;

use super::equihash::leaves;
use super::solve::solutions;
use crate::outside::{read, unhex};
use crate::{executor, on_cpu, options};

fn cases(kind: &str, n: usize) -> Vec<Value> {
    let vectors: Value = serde_json::from_slice(&read("xor/vectors.json")).unwrap();
    let cases = vectors[kind].as_array().unwrap().iter().filter(|case| case["n"] == n);
    let cases: Vec<_> = cases.cloned().collect();
    assert!(!cases.is_empty());
    cases
}

fn solve(executor: &mut Executor, case: &Value) -> Vec<Vec<i64>> {
    let [n, k] = ["n", "k"].map(|name| case[name].as_u64().unwrap() as usize);
    let values = leaves(n, k, &[unhex(&case["input_hex"]), unhex(&case["nonce_hex"])].concat());
    let ids = Int64Array::from_iter_values(0..values.len() as i64);
    let result = bits::xor_solve(executor, &ids, &values, &[ids.len()], k as i64);
    solutions(&result.unwrap()).remove(0).unwrap()
}

fn published(case: &Value) -> Vec<Vec<i64>> {
    let mut solutions: Vec<Vec<i64>> = serde_json::from_value(case["solutions"].clone()).unwrap();
    solutions.sort();
    solutions
}

fn assert_has_published(found: &[Vec<i64>], case: &Value) {
    assert!(published(case).iter().all(|solution| found.contains(solution)), "{case}");
}

#[test]
#[ignore = "needs BYTEFUSION_TEST_DATA"]
fn equihash_96_5_has_exactly_the_published_solutions() {
    for case in cases("valid", 96) {
        assert_eq!(solve(&mut executor(), &case), published(&case));
    }
    for case in cases("invalid", 96) {
        let invalid: Vec<i64> = serde_json::from_value(case["indices"].clone()).unwrap();
        assert!(!solve(&mut executor(), &case).contains(&invalid), "{case}");
    }
}

#[test]
#[ignore = "needs BYTEFUSION_TEST_DATA"]
fn equihash_200_9_has_the_published_solutions_and_those_of_the_cpu() {
    for (index, case) in cases("valid", 200).iter().enumerate() {
        let found = solve(&mut executor(), case);
        assert_has_published(&found, case);
        assert!(index > 0 || found == solve(&mut on_cpu(), case));
    }
}

/// A puzzle takes a core many seconds, so only a GPU is given all of them.
#[test]
#[ignore = "needs BYTEFUSION_TEST_DATA"]
fn equihash_144_5_has_the_published_solutions() {
    let puzzles = if options().device == Device::Gpu { usize::MAX } else { 1 };
    for case in cases("valid", 144).iter().take(puzzles) {
        assert_has_published(&solve(&mut executor(), case), case);
    }
}
