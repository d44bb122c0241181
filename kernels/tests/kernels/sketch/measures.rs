use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, Int64Array};
use bytefusion_kernels::sketch::{Measure, Parameters, cardinality, compare, similarity};
use proptest::prelude::*;

use super::groups::sketch_all;
use super::parameters;
use super::plain::{self, relatives, stored};
use crate::columns::*;
use crate::executor;

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn measures_follow_their_formulas(of in parameters(), seed: u64, rows in 0..20usize) {
        let random = &mut Random(seed);
        let lists = relatives(random, of, 2 * rows);
        let (a, b) = lists.split_at(rows);
        let mut store = |lists: &[Vec<i32>]| -> Rows {
            lists.iter().map(|list| (random.below(8) > 0).then(|| stored(2, of, list))).collect()
        };
        let (left, right) = (store(a), store(b));
        let counts: Vec<_> = (0..rows).map(|row| left[row].as_ref().and(right[row].as_ref()).map(|_| plain::counts(&a[row], &b[row]))).collect();
        let measure = |field: usize| counts.iter().map(|counts| Some(plain::measures((*counts)?, of.k)[field])).collect::<Vec<_>>();

        for (left_array, right) in layouts(&left).iter().zip(layouts(&right).iter().rev()) {
            let all = compare(&mut executor(), left_array, right).unwrap();
            let fields = all.as_struct().columns();
            for (index, field) in fields[..4].iter().enumerate() {
                assert!(numbers::<Int64Type>(field).into_iter().eq(counts.iter().map(|counts| Some((*counts)?[index]))));
            }
            (0..7).for_each(|field| assert_close(&numbers::<Float64Type>(&fields[4 + field]), &measure(field)));
            let singles = [(Measure::Jaccard, 4), (Measure::Ani { min_equal: 0 }, 6), (Measure::Containment, 7), (Measure::Containment.swapped(), 8)];
            for (measure, field) in singles {
                assert_eq!(&similarity(&mut executor(), left_array, right, measure).unwrap(), &fields[field]);
            }

            let estimates = numbers::<Float64Type>(&cardinality(&mut executor(), left_array).unwrap());
            for (row, estimate) in estimates.into_iter().enumerate() {
                let wanted = plain::cardinality(&a[row], of.exponent_bits);
                assert_eq!(estimate.map(|found| (found - wanted).abs() <= wanted * 1e-9), left[row].as_ref().map(|_| true));
            }
        }
    }
}

#[test]
fn cardinality_is_within_three_standard_errors() {
    for count in [1, 100, 5000, 1_000_000] {
        let sketch = sketch_all(
            &Int64Array::from_iter_values(0..count),
            Parameters::values(2048, 6, 1).unwrap(),
        );
        let estimate =
            cardinality(&mut executor(), &sketch).unwrap().as_primitive::<Float64Type>().value(0);
        assert!(
            (estimate / count as f64 - 1.0).abs() < 3.0 / 2048f64.sqrt(),
            "{estimate} for {count}"
        );
    }
}

#[test]
fn ani_needs_its_least_equal_buckets() {
    let sketch = |list: [i32; 4]| binary([stored(2, super::SMALL, &list)]);
    let ani = |min_equal| {
        let found = similarity(
            &mut executor(),
            &sketch([1, 2, 3, 0]),
            &sketch([1, 2, 3, 0]),
            Measure::Ani { min_equal },
        )
        .unwrap();
        assert_eq!(found.len(), 1);
        found.as_primitive::<Float64Type>().value(0)
    };
    assert!((ani(3) - 0.5f64.powf(0.25)).abs() < 1e-15);
    assert_eq!(ani(4), 0.0);
}
