use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, StructArray};
use bytefusion_kernels::bytes::{Weights, bit_plane, byte_score, byte_stats, entropy_profile};
use bytefusion_kernels::{Choice, Error, Executor};
use proptest::prelude::*;

use super::plain;
use crate::columns::*;
use crate::{executor, on_cpu, options, reference};

pub fn field(stats: &StructArray, name: &str) -> Vec<Option<f64>> {
    let column = stats.column_by_name(name).unwrap();
    match column.as_primitive_opt::<Int64Type>() {
        Some(counts) => counts.iter().map(|count| Some(count? as f64)).collect(),
        None => numbers::<Float64Type>(column),
    }
}

fn assert_stats(rows: &Rows, array: &dyn Array) {
    let found = byte_stats(&mut executor(), array).unwrap();
    assert!(found == byte_stats(&mut on_cpu(), array).unwrap());
    assert_eq!(found.null_count(), rows.iter().filter(|row| row.is_none()).count());
    let wanted = expected(rows, plain::stats);
    for (index, name) in plain::FIELDS.into_iter().enumerate() {
        for (row, found) in field(found.as_struct(), name).into_iter().enumerate() {
            let wanted = wanted[row].and_then(|stats| stats[index]);
            let is_close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-11 * b.abs().max(1.0);
            let agrees = found.zip(wanted).map_or(found == wanted, is_close);
            assert!(agrees, "{name} of row {row} is {found:?}, not {wanted:?}");
        }
    }
}

/// Runs of NULs of every size, among whole, cut and forbidden UTF-8 sequences.
fn rough(random: &mut Random, length: usize) -> Vec<u8> {
    const EDGES: &[u8] =
        b"\0a\n\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff";
    let (mut value, longest_run) = (Vec::new(), 1 << random.below(17));
    while value.len() < length {
        match random.below(8) {
            0 => value.resize(value.len() + (random.below(longest_run) >> random.below(12)), 0),
            1 => value.extend(["é", "€", "😀", "\u{fffd}"][random.below(4)].bytes()),
            _ => value.push(EDGES[random.below(EDGES.len())]),
        }
    }
    value.truncate(length);
    value
}

fn rough_rows() -> impl Strategy<Value = Rows> {
    rows_of((any::<u64>(), length()).prop_map(|(seed, length)| rough(&mut Random(seed), length)))
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn statistics_follow_their_definitions(rows in prop_oneof![rows(), rough_rows()]) {
        layouts(&rows).iter().for_each(|array| assert_stats(&rows, array));
    }

    #[test]
    fn a_score_is_the_clamped_sum_of_its_parts(rows in rough_rows(), given in [-1.0..2.0, -1.0..1.0, 0.0..1.0, 0.0..0.5, -0.5..0.5]) {
        let mut weights = Weights::default();
        [weights.entropy, weights.printable, weights.control, weights.null, weights.utf8] = given;
        let found = byte_score(&mut executor(), layouts(&rows).last().unwrap(), weights).unwrap();
        assert_close(&numbers::<Float64Type>(&found), &expected(&rows, |row| plain::score(row, given)));
    }

    #[test]
    fn profiles_and_planes_follow_their_definitions(rows in rows(), seed: u64, is_constant: bool) {
        let mut random = Random(seed);
        let mut draw = || (random.below(9) > 0 || is_constant).then(|| random.next() as i64 & i64::MAX);
        let constant = draw();
        let draws: Vec<_> = rows.iter().map(|_| if is_constant { constant } else { draw() }).collect();
        let window = |draw: i64| 1 + draw % [3, 100, 5000, 40_000, i64::MAX][(draw >> 40) as usize % 5];
        let windows: Vec<_> = draws.iter().map(|draw| draw.map(window)).collect();
        let bits: Vec<_> = draws.iter().map(|draw| draw.map(|draw| draw % 8)).collect();
        let (window_choice, bit_choice) = match constant.filter(|_| is_constant) {
            Some(draw) => (Choice::All(window(draw)), Choice::All(draw % 8)),
            None => (Choice::Each(&windows), Choice::Each(&bits)),
        };
        let profile = |(row, window): (&Option<Vec<u8>>, &Option<i64>)| {
            Some(row.as_ref()?.chunks((*window)? as usize).map(reference::entropy).collect::<Vec<_>>())
        };
        let profiles: Vec<_> = rows.iter().zip(&windows).map(profile).collect();
        let planes: Rows = rows.iter().zip(&bits).map(|(row, bit)| Some(plain::plane(row.as_ref()?, (*bit)?))).collect();

        let flat = |lists: &[Option<Vec<f64>>]| lists.iter().flatten().flatten().map(|&item| Some(item)).collect::<Vec<_>>();
        let lengths = |lists: &[Option<Vec<f64>>]| lists.iter().map(|list| Some(list.as_ref()?.len())).collect::<Vec<_>>();
        for array in layouts(&rows) {
            let found = entropy_profile(&mut executor(), &array, window_choice).unwrap();
            assert!(found == entropy_profile(&mut on_cpu(), &array, window_choice).unwrap());
            let found = lists::<Float64Type>(&found);
            assert_eq!(lengths(&found), lengths(&profiles));
            assert_close(&flat(&found), &flat(&profiles));
            assert_eq!(byte_rows(&bit_plane(&mut executor(), &array, bit_choice).unwrap()), planes);
        }
    }
}

/// A long row is cut at multiples of 16 KiB of its column on the GPU, and of 64 KiB on the CPU.
#[test]
fn runs_and_sequences_across_the_cuts_of_a_long_row() {
    let pieces: [&[u8]; 7] = [
        "😀".as_bytes(),
        "€".as_bytes(),
        b"\xf0\x9f\x98",
        b"\xed\xa0\x80",
        &[0; 5],
        &[0; 16_384],
        &[0; 40_000],
    ];
    for lead in [0, 3] {
        let mut rows = vec![Some(vec![0; lead])];
        for (piece, before) in pieces.iter().flat_map(|piece| (0..9).map(move |at| (piece, at))) {
            let mut value = vec![b'x'; 128 << 10];
            value[(64 << 10) - before..][..piece.len()].copy_from_slice(piece);
            rows.push(Some(value));
        }
        rows.extend(
            [vec![0; 700_001], [vec![0; 50_000], vec![1], vec![0; 49_999]].concat()].map(Some),
        );
        assert_stats(&rows, &binary(rows.iter().flatten()));
    }
}

#[test]
fn results_are_counted_before_they_are_made() {
    let mut options = options();
    options.max_output_bytes = 800;
    let profile =
        |bytes| entropy_profile(&mut Executor::new(options), &binary([vec![1; bytes]]), 1);
    assert!(profile(100).is_ok());
    assert!(matches!(profile(101), Err(Error::OutputLimit { needed: 808, .. })));
}

#[test]
fn an_argument_out_of_range_is_named_unless_its_row_is_null() {
    let array = &layouts(&[Some(vec![1]), None])[0];
    let message = |result: Result<_, Error>| result.unwrap_err().to_string();
    assert_eq!(message(bit_plane(&mut executor(), array, 8)), "bit must be from 0 to 7, got 8");
    let windows = Choice::Each(&[Some(0), Some(1)]);
    assert_eq!(
        message(entropy_profile(&mut executor(), array, windows)),
        "window must be at least 1, got 0 (at byte 0 of the 1-byte value that starts with 01)"
    );

    let beside_null = Choice::Each(&[Some(1), Some(-9)]);
    assert_eq!(bit_plane(&mut executor(), array, beside_null).unwrap().null_count(), 1);
    assert_eq!(entropy_profile(&mut executor(), array, beside_null).unwrap().null_count(), 1);
}
