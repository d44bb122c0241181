//! Ranges, searches that stop early, and what the matches report.

use std::ops::Range;

use arrow_array::{Array, LargeBinaryArray};
use bytefusion_kernels::search::{
    Criterion, Method, Metric, Pair, Report, Search, Threshold, Want,
};
use bytefusion_kernels::sketch::{self, Measure};
use bytefusion_kernels::{Executor, bits};
use proptest::prelude::*;

use super::clusters::{Kind, matches_of};
use super::{host, methods};
use crate::columns::{Random, binary, seeded};
use crate::reference::SketchParameters;
use crate::sketch::plain::stored;
use crate::{executor, on_cpu, options};

fn hold(criterion: Criterion, held: &dyn Array) -> Search {
    Search::new(criterion, &[held], (0..held.len()).map(|row| (0, row)), &host()).unwrap()
}

fn assert_ranges_agree(executor: &mut Executor, random: &mut Random, [queries, held]: [usize; 2]) {
    let kind = Kind::any(random);
    let mut values = kind.values(random, queries + held);
    let (held, queries) = (binary(values.split_off(queries)), binary(values));
    let (metric, threshold) = kind.criterion(random);
    let width = 1 + (held.len() >> random.below(6));
    let range = |_| {
        let start = if random.below(3) == 0 { 0 } else { random.below(held.len()) };
        start as u32..held.len().min(start + random.below(2 * width)) as u32
    };
    let given: Vec<_> = (0..queries.len()).map(range).collect();
    let within = |(query, range): (usize, &Range<u32>)| {
        let rows = matches_of(
            queries.value(query),
            &held.slice(range.start as usize, range.len()),
            metric,
            threshold,
        );
        rows.into_iter()
            .map(move |row| (query as u32, row as u32))
            .map(|(query, row)| (query, row + range.start))
            .collect::<Vec<_>>()
    };
    let wanted: Vec<_> = given.iter().enumerate().flat_map(within).collect();

    for method in methods(random) {
        let (search, mut ranges, mut found) =
            (hold(Criterion { metric, threshold, method }, &held), given.clone(), Vec::new());
        let mut count = 1 + random.below(3);
        while !ranges.iter().all(Range::is_empty) {
            let (before, want) =
                (ranges.clone(), if random.below(4) == 0 { Want::All } else { Want::First(count) });
            let pairs: Vec<Pair> =
                search.find(executor, &queries, &mut ranges, want).unwrap().collect();
            let was_passed = |pair: &Pair| {
                (before[pair.query as usize].start..ranges[pair.query as usize].start)
                    .contains(&pair.row)
            };
            assert!(before != ranges && pairs.iter().all(was_passed), "{method:?} {want:?}");
            assert_reports_agree(&search, metric, [&queries, &held], &pairs[..pairs.len().min(50)]);
            found.extend(pairs.iter().map(|pair| (pair.query, pair.row)));
            count *= 4;
        }
        found.sort_unstable();
        assert!(found == wanted, "{metric:?} {threshold:?} {method:?}");
    }
}

fn assert_reports_agree(
    search: &Search,
    metric: Metric,
    [queries, held]: [&LargeBinaryArray; 2],
    pairs: &[Pair],
) {
    let ours = binary(pairs.iter().map(|pair| queries.value(pair.query as usize)));
    let theirs = binary(pairs.iter().map(|pair| held.value(pair.row as usize)));
    let wanted = match metric {
        Metric::Hamming => {
            vec![(Report::Metric(metric), bits::hamming(&mut on_cpu(), &ours, &theirs))]
        }
        Metric::Sketch(_) => vec![
            (
                Report::Comparison { is_swapped: true },
                sketch::compare(&mut on_cpu(), &theirs, &ours),
            ),
            (
                Report::Metric(Metric::Sketch(Measure::Containment)),
                sketch::similarity(&mut on_cpu(), &ours, &theirs, Measure::Containment),
            ),
        ],
    };
    let (reports, wanted): (Vec<_>, Vec<_>) =
        wanted.into_iter().map(|(report, array)| (report, array.unwrap())).unzip();
    assert!(search.report(queries, pairs, &reports).unwrap() == wanted);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_search_gives_the_matches_in_what_it_takes_off_each_range(seed: u64, queries in 1..140usize, held in 1..400usize) {
        assert_ranges_agree(&mut executor(), &mut Random(seed), [queries, held]);
    }
}

#[test]
fn ranges_of_many_windows() {
    let mut small = options();
    small.device_memory = Some(2 << 20);
    for seed in 0..6 {
        assert_ranges_agree(&mut executor(), &mut Random(seed), [12, 70_000]);
        assert_ranges_agree(&mut Executor::new(small), &mut Random(seed), [150, 2000]);
    }
}

#[test]
fn a_first_match_among_many_takes_little_work() {
    let of = SketchParameters { k: 5, buckets: 64, exponent_bits: 6, seed: 1 };
    let same = binary(vec![stored(2, of, &Vec::from_iter(1000..1064)); 100_000]);
    let (metric, threshold) = (Metric::Sketch(Measure::Jaccard), Threshold::AtLeast(0.8));
    let search = hold(Criterion { metric, threshold, method: Method::Index(0) }, &same);
    let mut ranges = vec![0..100_000; 100];
    let matches =
        search.find(&mut executor(), &same.slice(0, 100), &mut ranges, Want::First(1)).unwrap();
    assert!(ranges.iter().all(|range| (1..=64).contains(&range.start)), "{ranges:?}");
    assert!(matches.effort.candidates <= 6400 && matches.effort.scanned == 0);
}

#[test]
fn each_range_may_have_values_of_its_own_shape() {
    let held = binary(["ab", "ac", "abc", "abd", "ab"]);
    let (metric, threshold) = (Metric::Hamming, Threshold::AtMost(0.0));
    let search = hold(Criterion { metric, threshold, method: Method::Cheapest }, &held);
    let find = |mut ranges: [Range<u32>; 3]| {
        let matches =
            search.find(&mut executor(), &binary(["ab", "abd", "ac"]), &mut ranges, Want::All)?;
        let mut pairs: Vec<_> = matches.map(|pair| (pair.query, pair.row)).collect();
        pairs.sort_unstable();
        Ok::<_, bytefusion_kernels::Error>(pairs)
    };
    assert_eq!(find([4..5, 2..4, 0..2]).unwrap(), [(0, 4), (1, 3), (2, 1)]);
    let error = find([1..3, 2..4, 0..2]).unwrap_err();
    assert!(error.to_string().contains("differ in length: 2 and 3 bytes"), "{error}");
}
