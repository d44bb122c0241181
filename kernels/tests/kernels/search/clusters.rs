use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, DictionaryArray, LargeBinaryArray, UInt8Array};
use bytefusion_kernels::bits;
use bytefusion_kernels::search::{Criterion, Linkage, Method, Metric, Threshold, clusters};
use bytefusion_kernels::sketch::{Measure, similarity};
use proptest::prelude::*;

use super::{host, joined, methods};
use crate::columns::{Random, Rows, binary, layouts, numbers, seeded};
use crate::reference::SketchParameters;
use crate::sketch::plain::{relatives, stored};
use crate::{executor, on_cpu};

#[derive(Clone, Copy)]
pub enum Kind {
    /// Of all sizes down to empty.
    Sketches(SketchParameters),
    /// They have most of their buckets in common with the others of their site.
    Pages(SketchParameters),
    Hashes {
        bytes: usize,
    },
}

fn page(random: &mut Random, of: SketchParameters, like: &[i32], percent: usize) -> Vec<i32> {
    let register = |bucket| match like.get(bucket).filter(|_| random.below(100) < percent) {
        Some(&register) => register,
        None => 1024 + random.below(4096) as i32,
    };
    (0..of.buckets).map(register).collect()
}

impl Kind {
    pub fn any(random: &mut Random) -> Self {
        let of =
            SketchParameters { k: 8, buckets: 4 << random.below(7), exponent_bits: 6, seed: 1 };
        [
            Self::Sketches(of),
            Self::Pages(of),
            Self::Hashes { bytes: [2, 8, 13, 32, 70][random.below(5)] },
        ][random.below(3)]
    }

    /// Many are near copies of an earlier one, and often of a recent one, which makes chains.
    pub fn values(self, random: &mut Random, count: usize) -> Vec<Vec<u8>> {
        let reach = [2, 40, count][random.below(3)];
        let earlier = |random: &mut Random, row: usize| {
            (row > 0 && random.below(20) > 0).then(|| row - 1 - random.below(row.min(reach)))
        };
        let mut values: Vec<_> = match self {
            Self::Sketches(of) => {
                relatives(random, of, count).iter().map(|list| stored(2, of, list)).collect()
            }
            Self::Pages(of) => {
                let (sites, mut pages) =
                    ([(); 3].map(|()| page(random, of, &[], 0)), Vec::<Vec<_>>::new());
                for row in 0..count {
                    let (like, percent) =
                        match earlier(random, row).filter(|_| random.below(2) == 0) {
                            Some(row) => (&pages[row], 85 + random.below(16)),
                            None => (&sites[random.below(3)], 80),
                        };
                    pages.push(page(random, of, like, percent));
                }
                pages.iter().map(|list| stored(2, of, list)).collect()
            }
            Self::Hashes { bytes } => {
                let mut hashes = Vec::<Vec<_>>::new();
                for row in 0..count {
                    let mut hash = earlier(random, row)
                        .map_or_else(|| random.bytes(bytes), |row| hashes[row].clone());
                    (0..random.below(4))
                        .for_each(|_| hash[random.below(bytes)] ^= 1 << random.below(8));
                    hashes.push(hash);
                }
                hashes
            }
        };
        if random.below(2) == 0 {
            values.sort_by_cached_key(|_| random.next());
        }
        values
    }

    pub fn criterion(self, random: &mut Random) -> (Metric, Threshold) {
        let (measure, least) = match (self, random.below(2)) {
            (Self::Hashes { .. }, _) => {
                return (Metric::Hamming, Threshold::AtMost(random.below(9) as f64));
            }
            (_, 0) => (Measure::Ani { min_equal: 5 }, [0.0, 0.8, 0.95, 0.98, 0.99, 1.0]),
            _ => (Measure::Jaccard, [0.0, 0.3, 0.7, 0.8, 0.9, 1.0]),
        };
        (Metric::Sketch(measure), Threshold::AtLeast(least[random.below(6)]))
    }
}

/// By the functions of single rows.
pub fn matches_of(
    value: &[u8],
    others: &LargeBinaryArray,
    metric: Metric,
    threshold: Threshold,
) -> Vec<usize> {
    let repeated =
        DictionaryArray::new(UInt8Array::from_value(0, others.len()), Arc::new(binary([value])));
    let passes: Vec<_> = match (metric, threshold) {
        (Metric::Hamming, Threshold::AtMost(most)) => {
            let distances =
                numbers::<Int64Type>(&bits::hamming(&mut on_cpu(), &repeated, others).unwrap());
            distances
                .into_iter()
                .map(|distance| distance.is_some_and(|distance| distance as f64 <= most))
                .collect()
        }
        (Metric::Sketch(measure), Threshold::AtLeast(least)) => {
            let values = numbers::<Float64Type>(
                &similarity(&mut on_cpu(), &repeated, others, measure).unwrap(),
            );
            values.into_iter().map(|value| value.is_some_and(|value| value >= least)).collect()
        }
        other => panic!("{other:?}"),
    };
    (0..others.len()).filter(|&row| passes[row]).collect()
}

fn plain_clusters(
    rows: &Rows,
    metric: Metric,
    threshold: Threshold,
    linkage: Linkage,
) -> Vec<Option<i64>> {
    let (all, mut heads): (LargeBinaryArray, _) =
        (rows.iter().map(Option::as_ref).collect(), Vec::<usize>::new());
    for (row, value) in rows.iter().enumerate() {
        let earlier = value
            .as_ref()
            .map_or(Vec::new(), |value| matches_of(value, &all.slice(0, row), metric, threshold));
        let head = match linkage {
            Linkage::Greedy => {
                earlier.into_iter().find(|&other| heads[other] == other).unwrap_or(row)
            }
            Linkage::Single => {
                let mut met: Vec<_> = earlier.into_iter().map(|other| heads[other]).collect();
                met.sort_unstable();
                let head = met.first().copied().unwrap_or(row);
                heads
                    .iter_mut()
                    .filter(|old| met.binary_search(old).is_ok())
                    .for_each(|old| *old = head);
                head
            }
        };
        heads.push(head);
    }
    rows.iter().zip(heads).map(|(value, head)| value.as_ref().map(|_| head as i64 + 1)).collect()
}

fn found(values: &dyn Array, criterion: Criterion, linkage: Linkage) -> Vec<Option<i64>> {
    numbers::<Int64Type>(&clusters(&mut executor(), values, criterion, linkage, &host()).unwrap())
}

fn assert_clusters_agree(random: &mut Random, count: usize) {
    let kind = Kind::any(random);
    let rows: Rows = kind
        .values(random, count)
        .into_iter()
        .map(|value| (random.below(15) > 0).then_some(value))
        .collect();
    let ((metric, threshold), arrays) = (kind.criterion(random), layouts(&rows));
    for linkage in [Linkage::Single, Linkage::Greedy] {
        let wanted = plain_clusters(&rows, metric, threshold, linkage);
        for method in methods(random) {
            let criterion = Criterion { metric, threshold, method };
            assert!(
                found(&arrays[random.below(arrays.len())], criterion, linkage) == wanted,
                "{criterion:?} {linkage:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn clusters_are_those_of_the_nested_loop(seed: u64, count in prop_oneof![0..5usize, 0..300usize]) {
        assert_clusters_agree(&mut Random(seed), count);
    }
}

#[test]
fn clusters_of_several_blocks_and_rounds() {
    (0..6).for_each(|seed| assert_clusters_agree(&mut Random(seed), 1500));
}

const PAGE: SketchParameters = SketchParameters { k: 5, buckets: 256, exponent_bits: 6, seed: 1 };
const ALIKE: Criterion = Criterion {
    metric: Metric::Sketch(Measure::Jaccard),
    threshold: Threshold::AtLeast(0.8),
    method: Method::Cheapest,
};

/// Listing the pairs of either family would take billions of steps.
#[test]
fn one_value_or_near_copies_of_it_100_000_times() {
    let random = &mut Random(1);
    let [same, near] = [(); 2].map(|()| page(random, PAGE, &[], 0));
    let value = |row| match row % 21 {
        20 => page(random, PAGE, &[], 0),
        kind if kind % 2 == 0 => same.clone(),
        _ => page(random, PAGE, &near, 98),
    };
    let values = binary((0..210_000).map(value).map(|list| stored(2, PAGE, &list)));
    let wanted: Vec<_> = (0..210_000)
        .map(|row| Some(if row % 21 == 20 { row + 1 } else { 1 + row % 21 % 2 }))
        .collect();
    for linkage in [Linkage::Single, Linkage::Greedy] {
        assert!(found(&values, ALIKE, linkage) == wanted, "{linkage:?}");
    }
}

#[test]
fn an_index_is_chosen_and_passes_over_boilerplate() {
    let random = &mut Random(2);
    let site = page(random, PAGE, &[], 0);
    let values = binary((0..30_000).map(|_| stored(2, PAGE, &page(random, PAGE, &site, 65))));
    let (pairs, effort) = joined(&mut executor(), [&values, &values], ALIKE).unwrap();
    assert!(pairs.into_iter().eq((0..30_000).map(|row| (row, row))));
    // All pairs of so few rows are quick on a GPU.
    let is_indexed = effort.scanned == 0 && effort.candidates < 60_000;
    assert!(is_indexed || crate::options().uses_gpu(), "{effort:?}");
}

#[test]
fn a_value_of_another_shape_is_named() {
    let good = stored(2, PAGE, &[1; 256]);
    for (other, cause) in
        [(&good[..20], "damaged sketch"), (&stored(1, PAGE, &[1; 256]), "differ in kind")]
    {
        let error =
            clusters(&mut executor(), &binary([&good, other]), ALIKE, Linkage::Single, &host())
                .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
