use arrow_array::types::Float64Type;
use arrow_array::{Array, LargeBinaryArray};
use bytefusion_kernels::Executor;
use bytefusion_kernels::search::{Method, Metric, Threshold};
use bytefusion_kernels::sketch::{Measure, similarity};
use proptest::prelude::*;

use super::{join, methods};
use crate::columns::*;
use crate::reference::SketchParameters;
use crate::sketch::plain::{relatives, stored};
use crate::sketch::{SMALL, parameters};
use crate::{executor, on_cpu, options};

const MEASURES: [Measure; 9] = [
    Measure::Jaccard,
    Measure::Jaccard,
    Measure::Wkid,
    Measure::Equal,
    Measure::Jaccard,
    Measure::Containment,
    Measure::ReverseContainment,
    Measure::Ani { min_equal: 5 },
    Measure::Ani { min_equal: 0 },
];

fn sides(random: &mut Random, of: SketchParameters, left: usize, right: usize) -> (Rows, Rows) {
    let mut rows: Rows =
        relatives(random, of, left + right).iter().map(|list| Some(stored(2, of, list))).collect();
    (0..rows.len()).for_each(|row| drop(rows[row].take_if(|_| random.below(12) == 0)));
    let right = rows.split_off(left);
    (rows, right)
}

/// Every threshold is a value that some pair has, or lies at an end of the range.
fn assert_like_nested_loop(
    executor: &mut Executor,
    random: &mut Random,
    left: &Rows,
    right: &Rows,
    measure: Measure,
) {
    let values: Vec<_> = (left.iter())
        .flat_map(|sketch| {
            let repeated: LargeBinaryArray = right.iter().map(|_| sketch.as_ref()).collect();
            let right: LargeBinaryArray = right.iter().map(Option::as_ref).collect();
            numbers::<Float64Type>(&similarity(&mut on_cpu(), &repeated, &right, measure).unwrap())
        })
        .collect();
    let mut bounds: Vec<_> =
        values.iter().flatten().copied().chain([0.0, 1.0, -1.0, 2.0]).collect();
    bounds.sort_by(f64::total_cmp);
    bounds.dedup();

    let arrays = [left, right].map(|rows| layouts(rows));
    for _ in 0..2 {
        let bound = bounds[random.below(bounds.len())];
        let tests = [
            (Threshold::Above(bound), f64::gt as fn(&f64, &f64) -> bool),
            (Threshold::AtLeast(bound), f64::ge),
            (Threshold::Below(bound), f64::lt),
            (Threshold::AtMost(bound), f64::le),
        ];
        for (threshold, passes) in tests {
            let [a, b] = arrays.each_ref().map(|layouts| &layouts[random.below(layouts.len())]);
            let wanted = (0..values.len())
                .filter(|&pair| values[pair].is_some_and(|value| passes(&value, &bound)));
            let wanted =
                wanted.map(|pair| ((pair / right.len()) as u32, (pair % right.len()) as u32));
            let wanted: Vec<_> = wanted.collect();
            for method in methods(random) {
                let found = join(executor, [a, b], Metric::Sketch(measure), threshold, method);
                assert!(found.unwrap() == wanted, "{measure:?} {threshold:?} {method:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_join_finds_the_pairs_of_the_nested_loop(of in parameters(), seed: u64, left in 0..50usize, right in 0..150usize) {
        let random = &mut Random(seed);
        let (left, right) = sides(random, of, left, if of.buckets > 4096 { right % 24 } else { right });
        let measure = MEASURES[random.below(MEASURES.len())];
        assert_like_nested_loop(&mut executor(), random, &left, &right, measure);
    }
}

#[test]
fn sides_of_many_tiles_and_blocks_give_the_same_pairs() {
    let (random, mut small) = (&mut Random(1), options());
    small.device_memory = Some(8 << 20);
    let of = SketchParameters { k: 8, buckets: 512, exponent_bits: 5, seed: 0 };
    let (left, right) = sides(random, of, 700, 300);
    for &measure in &MEASURES[4..] {
        assert_like_nested_loop(&mut executor(), random, &left, &right, measure);
    }
    assert_like_nested_loop(&mut Executor::new(small), random, &left, &right, Measure::Jaccard);
}

/// Such families take their counts from their bases.
#[test]
fn large_families_of_near_copies_give_the_same_pairs() {
    let random = &mut Random(2);
    let of = SketchParameters { k: 8, buckets: 256, exponent_bits: 6, seed: 0 };
    let bases = relatives(random, of, 12);
    let mut copies = |count: usize| -> Rows {
        let copy = |_| {
            let mut list = bases[random.below(bases.len())].clone();
            for _ in 0..random.below(14) {
                let bucket = random.below(list.len());
                list[bucket] =
                    [0, list[bucket] + 1, bases[0][bucket], 0xffff][random.below(4)].min(0xffff);
            }
            (random.below(20) > 0).then(|| stored(2, of, &list))
        };
        (0..count).map(copy).collect()
    };
    let (left, right) = (copies(150), copies(600));
    for &measure in &MEASURES[4..] {
        assert_like_nested_loop(&mut executor(), random, &left, &right, measure);
    }
}

#[test]
fn a_bad_sketch_is_an_error_only_if_it_is_in_a_pair() {
    let good = stored(2, SMALL, &[1; 4]);
    let run = |left: &dyn Array, right: &dyn Array| {
        let (metric, threshold) = (Metric::Sketch(Measure::Jaccard), Threshold::AtLeast(0.5));
        join(&mut executor(), [left, right], metric, threshold, Method::Cheapest)
            .map(|pairs| pairs.len())
    };
    assert_eq!(run(&binary([b"junk"]), &LargeBinaryArray::new_null(3)).unwrap(), 0);
    let error = run(&binary([&good]), &binary([&good[..], &good[..20]])).unwrap_err();
    assert!(error.to_string().starts_with("damaged sketch"), "{error}");
    let other = stored(2, SketchParameters { seed: 1, ..SMALL }, &[1; 4]);
    let error = run(&binary([&good]), &binary([other])).unwrap_err();
    assert!(error.to_string().starts_with("the sketches differ in seed"), "{error}");
}
