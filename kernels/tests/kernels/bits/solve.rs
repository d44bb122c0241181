use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, Int64Array};
use bytefusion_kernels::{Error, Executor, Result, bits};
use proptest::prelude::*;

use super::{bits_of, bytes_of, xor};
use crate::columns::{Random, Rows, binary, layouts, lists, seeded};
use crate::{executor, options};

type Solutions = Vec<Vec<i64>>;

pub fn solutions(result: &dyn Array) -> Vec<Option<Solutions>> {
    result.to_data().validate_full().unwrap();
    let of_group = |group: &dyn Array| lists::<Int64Type>(group).into_iter().flatten().collect();
    result.as_list::<i32>().iter().map(|group| Some(of_group(&group?))).collect()
}

/// With row numbers for ids.
fn solve(executor: &mut Executor, values: &[Vec<u8>], k: i64) -> Result<Solutions> {
    let ids = Int64Array::from_iter_values(0..values.len() as i64);
    let result = bits::xor_solve(executor, &ids, &binary(values), &[values.len()], k)?;
    Ok(solutions(&result).remove(0).unwrap())
}

/// Every tree of the definition, with lists of ids. The error is a round and its pairs.
fn plain(rows: &[(i64, Vec<u8>)], k: usize) -> Result<Solutions, (usize, usize)> {
    let mut trees: Vec<_> = rows.iter().map(|(id, value)| (vec![*id], bits_of(value))).collect();
    let all_bits = trees[0].1.len();
    for height in 1..=k {
        let zeros = if height == k { all_bits } else { height * all_bits / (k + 1) };
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        trees.iter().for_each(|tree| alike.entry(&tree.1[..zeros]).or_default().push(tree));
        let pairs = alike.values().map(|trees| trees.len() * (trees.len() - 1) / 2).sum();
        if pairs > (1 << 20) + 16 * rows.len() {
            return Err((height, pairs));
        }
        let mut taller = Vec::new();
        for trees in alike.values() {
            for (a, b) in trees.iter().flat_map(|a| trees.iter().map(move |b| (a, b))) {
                if a.0[0] < b.0[0] && a.0.iter().all(|id| !b.0.contains(id)) {
                    taller.push(([&a.0[..], &b.0].concat(), xor(&a.1, &b.1)));
                }
            }
        }
        trees = taller;
    }
    trees.sort();
    Ok(trees.into_iter().map(|(ids, _)| ids).collect())
}

/// The leaves of a tree of this height whose XOR is `sum`.
fn planted(random: &mut Random, sum: Vec<bool>, height: usize, step: usize) -> Vec<Vec<u8>> {
    let Some(below) = height.checked_sub(1) else { return vec![bytes_of(&sum)] };
    let left: Vec<_> =
        (0..sum.len()).map(|at| at >= below * step && random.below(2) == 0).collect();
    let right = xor(&sum, &left);
    [planted(random, left, below, step), planted(random, right, below, step)].concat()
}

/// Adds duplicates, zeros and NULLs, and puts the rows in no order. Returns the solutions.
fn assert_agrees(random: &mut Random, mut values: Vec<Vec<u8>>, k: usize) -> Solutions {
    for _ in 0..random.below(4) {
        values.push(values[random.below(values.len())].clone());
    }
    values.extend(vec![vec![0; values[0].len()]; random.below(4)]);
    values.sort_by_cached_key(|_| random.next());
    let whole: Vec<_> = values.into_iter().map(|value| (random.next() as i64, value)).collect();

    let mut rows: Vec<_> =
        whole.iter().map(|(id, value)| (Some(*id), Some(value.clone()))).collect();
    for broken in [(None, Some(whole[0].1.clone())), (Some(whole[0].0), None)] {
        if random.below(2) == 0 {
            rows.insert(random.below(rows.len()), broken);
        }
    }
    let (ids, values): (Vec<_>, Rows) = rows.into_iter().unzip();
    let mut arrays = layouts(&values);
    let array = arrays.swap_remove(random.below(arrays.len()));
    let found = bits::xor_solve(&mut executor(), &ids.into(), &array, &[array.len()], k as i64);
    match plain(&whole, k) {
        Ok(wanted) => {
            assert!(solutions(&found.unwrap()) == [Some(wanted.clone())]);
            wanted
        }
        Err((round, pairs)) => {
            let error = found.unwrap_err().to_string();
            assert!(error.starts_with(&format!("round {round} has {pairs} pairs")), "{error}");
            Vec::new()
        }
    }
}

/// Each `k` and step that make whole bytes, of those that `keep` wants.
fn shapes(keep: fn(usize, usize) -> bool) -> impl Strategy<Value = (usize, usize)> {
    let all = (1..=9).flat_map(|k| (1..=32).map(move |step| (k, step)));
    let kept = all.filter(|&(k, step)| (k + 1) * step % 8 == 0 && keep(k, step));
    proptest::sample::select(kept.collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn random_rows_have_the_solutions_of_the_definition(seed: u64, (k, step) in shapes(|k, step| step <= 8 && k <= 5 || step <= 3)) {
        let random = &mut Random(seed);
        let rows = (2 << step) * (6 + random.below(5)) / 8;
        let values = (0..rows).map(|_| random.bytes((k + 1) * step / 8)).collect();
        assert_agrees(random, values, k);
    }

    #[test]
    fn a_planted_solution_is_found_at_any_width(seed: u64, (k, step) in shapes(|k, step| step > k + 2)) {
        let random = &mut Random(seed);
        let values = planted(random, vec![false; (k + 1) * step], k, step);
        assert!(!assert_agrees(random, values, k).is_empty());
    }
}

#[test]
fn no_pair_is_lost_from_a_crowded_bucket() {
    let found = solve(&mut executor(), &vec![vec![7, 7]; 700], 1).unwrap();
    assert!(found.into_iter().eq((0..700).flat_map(|a| (a + 1..700).map(move |b| vec![a, b]))));
}

/// With the trees that hold a row twice, both would pass the limit, the second in round 3.
#[test]
fn only_trees_of_distinct_rows_count_against_the_limit() {
    let random = &mut Random(1);
    let mut alike = |rows, equal_bytes| -> Vec<_> {
        (0..rows).map(|_| [vec![7; equal_bytes], random.bytes(8)].concat()).collect()
    };
    assert_eq!(solve(&mut executor(), &alike(7, 16), 5).unwrap(), Solutions::new());

    // Each of 165 sets of eight rows makes 315 trees with one XOR.
    let error = solve(&mut executor(), &alike(11, 12), 4).unwrap_err();
    let pairs = 165 * (315 * 314 / 2);
    assert!(error.to_string().starts_with(&format!("round 4 has {pairs} pairs")), "{error}");
}

#[test]
fn exploding_pairs_are_refused_with_their_round_and_count() {
    // Twelve equal values make 12! / 4! / 2^7 = 155,925 trees of eight.
    let random = &mut Random(1);
    let mut values: Vec<_> = (0..4000).map(|_| random.bytes(24)).collect();
    values.extend(vec![random.bytes(24); 12]);
    assert_eq!(
        solve(&mut executor(), &values, 5).unwrap_err().to_string(),
        "round 4 has 12156224850 pairs, and the most for 4012 rows is 1112768; \
         remove duplicate values, or use fewer rows"
    );
    let error = solve(&mut executor(), &vec![vec![0; 12]; 100_000], 5).unwrap_err();
    assert!(error.to_string().starts_with("round 1 has 4999950000 pairs"), "{error}");
}

#[test]
fn groups_are_solved_apart_and_their_output_is_counted_together() {
    let ids = Int64Array::from(vec![Some(5), Some(4), None, Some(4), Some(4), Some(3), Some(2)]);
    let values = binary(["a", "a", "a", "a", "bc", "bc", "bc"]);
    let solve = |max_output_bytes| {
        let mut options = options();
        options.max_output_bytes = max_output_bytes;
        bits::xor_solve(&mut Executor::new(options), &ids, &values, &[2, 0, 1, 1, 3], 1)
    };
    let three = vec![vec![2, 3], vec![2, 4], vec![3, 4]];
    let wanted = [Some(vec![vec![4, 5]]), None, None, Some(vec![]), Some(three)];
    assert_eq!(solutions(&solve(64).unwrap()), wanted);
    assert!(matches!(solve(63), Err(Error::OutputLimit { needed: 64, .. })));
}

#[test]
fn bad_arguments_are_named() {
    for (values, k, cause) in [
        (vec![vec![1]], 0, "k must be from 1 to 9, got 0"),
        (vec![vec![1]], 10, "k must be from 1 to 9, got 10"),
        (vec![vec![1]], 2, "needs 3 equal steps of 1 to 32 bits, but has 8 bits"),
        (vec![vec![1; 9]], 1, "but has 72 bits"),
        (vec![vec![]], 1, "but has 0 bits"),
        (vec![vec![1], vec![1, 2]], 1, "differ in length: 2 and 1 bytes"),
    ] {
        let error = solve(&mut executor(), &values, k).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let (ids, values) = (Int64Array::from(vec![7, 1, 7]), binary(["a", "b", "c"]));
    let error = bits::xor_solve(&mut executor(), &ids, &values, &[3], 1).unwrap_err();
    assert_eq!(error.to_string(), "ids must be distinct, but 7 occurs 2 times");
    assert!(bits::xor_solve(&mut executor(), &ids, &values, &[2], 1).is_err());
}
