use arrow_array::{Array, BinaryArray, Int32Array, UInt64Array};
use bytefusion_kernels::Result;
use bytefusion_kernels::search::{Method, Metric, Threshold};
use proptest::prelude::*;

use crate::bits::{bits_of, distance};
use crate::columns::{Random, Rows, binary, layouts, seeded};
use crate::executor;

fn by(method: Method, sides: [&dyn Array; 2], threshold: Threshold) -> Result<Vec<(u32, u32)>> {
    super::join(&mut executor(), sides, Metric::Hamming, threshold, method)
}

fn join(left: &dyn Array, right: &dyn Array, threshold: Threshold) -> Vec<(u32, u32)> {
    by(Method::Cheapest, [left, right], threshold).unwrap()
}

/// Near copies of a few values, their opposites, and NULLs.
fn relatives(random: &mut Random, rows: usize, length: usize) -> Rows {
    let ancestors: Vec<_> = (0..1 + rows / 20).map(|_| random.bytes(length)).collect();
    let relative = |_| {
        let mut value = ancestors[random.below(ancestors.len())].clone();
        for _ in 0..random.below(2 * length + 1) >> random.below(4) {
            value[random.below(length)] ^= 1 << random.below(8);
        }
        let flip = if random.below(9) == 0 { 0xff } else { 0 };
        (random.below(9) > 0).then(|| value.iter().map(|byte| byte ^ flip).collect())
    };
    (0..rows).map(relative).collect()
}

fn assert_every_threshold_agrees(random: &mut Random, [a, b]: [usize; 2], length: usize) {
    let mut left = relatives(random, a + b, length);
    let right = left.split_off(a);
    let present = |rows: &Rows| -> Vec<_> {
        rows.iter().zip(0..).filter_map(|(row, at)| Some((at, bits_of(row.as_ref()?)))).collect()
    };
    let (theirs, mut all) = (present(&right), Vec::new());
    for (row, ours) in present(&left) {
        all.extend(theirs.iter().map(|(at, bits)| ((row, *at), distance(&ours, bits) as f64)));
    }

    // Each bound is a distance that occurs, or lies beside one.
    let mut bound = || {
        let some = (0..1 + random.below(60)).filter_map(|_| all.get(random.below(all.len() + 1)));
        let least = some.map(|(_, distance)| *distance).reduce(f64::min).unwrap_or(1e12);
        least + [0.0, 0.0, 0.5, -1.0][random.below(4)]
    };
    let bounds = [bound(), bound(), bound(), bound()];
    let cases = [
        (Threshold::AtMost(bounds[0]), f64::le as fn(&f64, &f64) -> bool),
        (Threshold::Below(bounds[1]), f64::lt),
        (Threshold::AtLeast(bounds[2]), f64::ge),
        (Threshold::Above(bounds[3]), f64::gt),
    ];
    let (lefts, rights) = (layouts(&left), layouts(&right));
    for ((threshold, admits), bound) in cases.into_iter().zip(bounds) {
        let wanted = all.iter().filter(|(_, distance)| admits(distance, &bound));
        let (left, right) =
            (&lefts[random.below(lefts.len())], &rights[random.below(rights.len())]);
        for method in [Method::Screening, Method::Index(random.below(3))] {
            let (found, wanted) = (by(method, [left, right], threshold).unwrap(), wanted.clone());
            assert!(
                found.iter().eq(wanted.map(|(pair, _)| pair)),
                "{length} bytes, {threshold:?} {method:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_pairs_are_those_of_a_nested_loop(
        seed: u64,
        a in prop_oneof![0..6usize, 0..270usize],
        b in 0..270usize,
        length in prop_oneof![Just(8), Just(32), 0..100usize],
    ) {
        assert_every_threshold_agrees(&mut Random(seed), [a, b], length);
    }
}

#[test]
fn empty_and_long_values_and_several_blocks() {
    for (sides, length) in [([9, 40], 0), ([9, 40], 512), ([9, 40], 20_001), ([7, 8300], 16)] {
        assert_every_threshold_agrees(&mut Random(1), sides, length);
    }
}

#[test]
fn integers_join_with_integers_and_with_eight_bytes() {
    let signed = Int32Array::from(vec![Some(-1), None, Some(0x0102)]);
    let unsigned = UInt64Array::from(vec![0x0103, u64::MAX - 1, u32::MAX.into()]);
    assert_eq!(join(&signed, &unsigned, Threshold::AtMost(1.0)), [(0, 1), (2, 0)]);
    let bytes = binary([[2, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1, 2]]);
    assert_eq!(join(&bytes, &signed, Threshold::Below(1.0)), [(1, 2)]);
}

#[test]
fn lengths_may_differ_only_where_there_is_no_pair() {
    let (even, uneven) = (binary(["ab", "cd"]), binary(["ab", "abc"]));
    for (left, right, lengths) in [(&even, &uneven, "2 and 3"), (&uneven, &even, "3 and 2")] {
        let error = by(Method::Cheapest, [left, right], Threshold::AtMost(1.0)).unwrap_err();
        assert!(
            error.to_string().contains(&format!("differ in length: {lengths} bytes")),
            "{error}"
        );
    }
    assert_eq!(join(&uneven, &BinaryArray::new_null(2), Threshold::AtLeast(0.0)), []);
}

/// On the GPU these are more runs than a large window has room for.
#[test]
fn many_windows_in_which_all_pairs_match() {
    let (queries, held) = (binary(["abcd"; 3]), binary(vec!["abce"; 40_000]));
    let all = (0..3).flat_map(|query| (0..40_000).map(move |row| (query, row)));
    assert!(
        by(Method::Screening, [&queries, &held], Threshold::AtMost(1.0))
            .unwrap()
            .into_iter()
            .eq(all)
    );
}
