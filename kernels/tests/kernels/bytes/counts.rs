use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, DictionaryArray, Int32Array, UInt8Array};
use bytefusion_kernels::bytes::{Histograms, byte_histogram, byte_length, entropy};
use bytefusion_kernels::{Error, Executor};
use proptest::prelude::*;

use crate::columns::*;
use crate::{executor, on_cpu, options, reference};

fn entropies(executor: &mut Executor, array: &dyn Array) -> Vec<Option<f64>> {
    numbers::<Float64Type>(&entropy(executor, array).unwrap())
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn lengths_and_histograms_match_the_reference(rows in rows()) {
        for array in layouts(&rows) {
            let lengths = byte_length(&mut executor(), &array).unwrap();
            assert_eq!(numbers::<Int64Type>(&lengths), expected(&rows, |row| row.len() as i64));
            let counts = byte_histogram(&mut executor(), &array).unwrap();
            assert_eq!(histograms(&counts), expected(&rows, reference::histogram));
        }
    }

    #[test]
    fn entropy_is_the_textbook_value_and_has_the_bits_of_the_cpu(rows in rows()) {
        for array in layouts(&rows) {
            let found = entropies(&mut executor(), &array);
            assert_close(&found, &expected(&rows, reference::entropy));
            assert_eq!(found, entropies(&mut on_cpu(), &array));
        }
    }

    #[test]
    fn groups_merge_to_the_counts_of_their_joined_bytes(rows in rows(), group_count in 1..6usize, seed: u64) {
        let mut random = Random(seed);
        let groups: Vec<_> = rows.iter().map(|_| random.below(group_count)).collect();
        let joined: Rows = (0..group_count)
            .map(|group| {
                let members = rows.iter().zip(&groups).filter(|(_, of)| **of == group);
                members.filter_map(|(row, _)| row.clone()).reduce(|a, b| [a, b].concat())
            })
            .collect();
        let (cut, all) = (random.below(rows.len() + 1), Vec::from_iter(0..group_count));

        for array in layouts(&rows) {
            let mut total = Histograms::default();
            total.grow(group_count);
            for part in [0..cut, cut..rows.len()] {
                let mut partial = Histograms::default();
                partial.grow(group_count);
                let values = array.slice(part.start, part.len());
                partial.add(&mut executor(), &values, Some(&groups[part])).unwrap();
                total.merge(&partial.into_states().unwrap(), Some(&all)).unwrap();
            }
            let of_joined = entropies(&mut executor(), &layouts(&joined)[0]);
            assert_eq!(numbers::<Float64Type>(&total.entropies()), of_joined);
            assert_eq!(histograms(&total.into_lists().unwrap()), expected(&joined, reference::histogram));
        }
    }
}

#[test]
fn constant_and_flat_values_are_exact() {
    for repeats in [1, 2, 3, 63, 65, 1000, 5000] {
        let flat: Vec<u8> = (0..=255).cycle().take(256 * repeats).collect();
        let found = entropies(&mut executor(), &binary([flat, vec![9; 7 * repeats], Vec::new()]));
        let bits = found.into_iter().flatten().map(f64::to_bits);
        assert!(bits.eq([8.0, 0.0, 0.0].map(f64::to_bits)), "{repeats}");
    }
}

#[test]
fn one_long_row_among_thousands_of_tiny_ones() {
    let mut random = Random(1);
    let rows: Rows = (0..5000)
        .map(|row| Some(random.value(if row == 77 { 300_001 } else { row % 20 })))
        .collect();
    let array = binary(rows.iter().flatten());
    assert_close(&entropies(&mut executor(), &array), &expected(&rows, reference::entropy));

    let mut state = Histograms::default();
    state.grow(3);
    let groups: Vec<_> = (0..rows.len()).map(|row| row % 2).collect();
    state.add(&mut executor(), &array, Some(&groups)).unwrap();
    let joined = |group| rows.iter().flatten().skip(group).step_by(2).flatten().copied().collect();
    let joined = [Some(joined(0)), Some(joined(1)), None];
    assert_eq!(histograms(&state.into_lists().unwrap()), expected(&joined, reference::histogram));
}

#[test]
fn a_state_is_no_larger_than_its_bytes_or_their_counts() {
    let mut random = Random(2);
    let lengths = [0, 1, 511, 512, 513, 1023, 1024, 1025, 2047, 2048, 2049, 5000];
    let rows: Rows = lengths.iter().map(|&length| Some(random.value(length))).collect();
    let groups = Vec::from_iter(0..rows.len());
    let mut state = Histograms::default();
    state.grow(rows.len());
    state.add(&mut executor(), &binary(rows.iter().flatten()), Some(&groups)).unwrap();
    let states = state.clone().into_states().unwrap();
    let sizes = numbers::<Int64Type>(&byte_length(&mut on_cpu(), &states).unwrap());
    assert_eq!(sizes, lengths.map(|length| Some(if length > 1024 { 2048 } else { length as i64 })));

    state.merge(&states, Some(&groups)).unwrap();
    let twice: Rows = rows.iter().flatten().map(|row| Some(row.repeat(2))).collect();
    let of_twice = entropies(&mut on_cpu(), &binary(twice.iter().flatten()));
    assert_eq!(numbers::<Float64Type>(&state.entropies()), of_twice);

    let (all, first) = (state.allocated_bytes(), state.take_first(4));
    assert!((2048..3 * 2048).contains(&(all - state.allocated_bytes())));
    let found = [first, state].map(|part| histograms(&part.into_lists().unwrap())).concat();
    assert_eq!(found, expected(&twice, reference::histogram));
}

#[test]
fn a_dictionary_entry_is_computed_once() {
    let entries = Arc::new(binary([[1; 1000], [2; 1000], [3; 1000]]));
    let array = DictionaryArray::new(UInt8Array::from(vec![2, 0, 2, 2, 0]), entries);
    let mut executor = executor();
    entropy(&mut executor, &array).unwrap();
    let mut state = Histograms::default();
    state.grow(1);
    state.add(&mut executor, &array, None).unwrap();
    assert_eq!(executor.cpu_usage().input_bytes + executor.gpu_usage().input_bytes, 2 * 2000);
    assert_eq!(
        histograms(&state.into_lists().unwrap())[0].as_ref().unwrap()[..4],
        [0, 2000, 0, 3000]
    );
}

#[test]
fn histograms_obey_the_output_limit() {
    let mut options = options();
    options.max_output_bytes = 4096;
    let run = |rows| byte_histogram(&mut Executor::new(options), &binary(vec!["a"; rows]));
    assert_eq!(run(2).unwrap().len(), 2);
    assert!(matches!(run(3), Err(Error::OutputLimit { needed: 6144, limit: 4096, .. })));
}

#[test]
fn other_types_are_refused() {
    assert!(matches!(entropy(&mut executor(), &Int32Array::from(vec![1])), Err(Error::Type(_))));
}
