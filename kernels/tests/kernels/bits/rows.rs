use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_schema::DataType;
use bytefusion_kernels::{Choice, Error, Executor, bits, bytes_result_type};
use proptest::prelude::*;

use super::{bits_of, bytes_of, distance, xor};
use crate::columns::{Random, Rows, binary, byte_rows, layouts, numbers, rows, seeded};
use crate::{executor, options};

fn constant(value: ArrayRef, rows: usize) -> ArrayRef {
    Arc::new(DictionaryArray::new(UInt8Array::from_value(0, rows), value))
}

fn assert_pairs_agree(a: &dyn Array, b: &dyn Array, a_rows: &Rows, b_rows: &Rows) {
    let pairs = || {
        let both = |(a, b): (&Option<Vec<u8>>, &Option<Vec<u8>>)| {
            Some((bits_of(a.as_ref()?), bits_of(b.as_ref()?)))
        };
        a_rows.iter().zip(b_rows).map(both)
    };
    let distances: Vec<_> = pairs().map(|pair| pair.map(|(a, b)| distance(&a, &b))).collect();
    assert_eq!(numbers::<Int64Type>(&bits::hamming(&mut executor(), a, b).unwrap()), distances);

    let found = bits::xor_bytes(&mut executor(), a, b).unwrap();
    let wanted: Rows = pairs().map(|pair| pair.map(|(a, b)| bytes_of(&xor(&a, &b)))).collect();
    assert_eq!(byte_rows(&found), wanted);
    let is_large =
        |array: &dyn Array| bytes_result_type(array.data_type()) == DataType::LargeBinary;
    assert_eq!(is_large(&found), is_large(a) || is_large(b));
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn hamming_and_xor_of_two_columns(a in rows(), seed: u64) {
        let random = &mut Random(seed);
        let other = |row: &Option<Vec<u8>>| {
            (random.below(8) > 0).then(|| random.value(row.as_ref().map_or(5, Vec::len)))
        };
        let b: Rows = a.iter().map(other).collect();
        let others = layouts(&b);
        for array in layouts(&a) {
            assert_pairs_agree(&array, &others[random.below(others.len())], &a, &b);
        }
    }

    #[test]
    fn hamming_and_xor_with_a_constant(seed: u64, rows in 0..20usize, length in 0..42usize) {
        let random = &mut Random(seed);
        let a: Rows = (0..rows).map(|_| (random.below(5) > 0).then(|| random.value(length))).collect();
        let value = random.bytes(length);
        let (b, b_rows) = (constant(Arc::new(binary([&value])), rows), vec![Some(value); rows]);
        for array in layouts(&a) {
            assert_pairs_agree(&array, &b, &a, &b_rows);
            assert_pairs_agree(&b, &array, &b_rows, &a);
        }
    }

    #[test]
    fn bit_slice_reads_any_field(seed: u64, rows in 0..20usize, length in 1..20usize, varies: [bool; 2]) {
        let random = &mut Random(seed);
        let values: Rows = (0..rows).map(|_| (random.below(5) > 0).then(|| random.value(length))).collect();
        let most_bits = 1 + random.below(63.min(8 * length));
        let last_pos = random.below(8 * length - most_bits + 1);
        let mut argument = |least: usize, most: usize, varies: bool| -> Vec<_> {
            let mut any = || (random.below(6) > 0).then(|| least + random.below(most - least + 1));
            (0..rows).map(|_| if varies { any() } else { Some(most) }).map(|n| n.map(|n| n as i64)).collect()
        };
        let (pos, bits) = (argument(0, last_pos, varies[0]), argument(1, most_bits, varies[1]));
        let field = |row: usize| {
            let all = bits_of(values[row].as_ref()?);
            let field = &all[pos[row]? as usize..][..bits[row]? as usize];
            Some(field.iter().fold(0, |field, &bit| 2 * field + i64::from(bit)))
        };
        let wanted: Vec<_> = (0..rows).map(field).collect();
        let pos = if varies[0] { Choice::Each(&pos) } else { Choice::All(last_pos as i64) };
        let bits = if varies[1] { Choice::Each(&bits) } else { Choice::All(most_bits as i64) };
        for array in layouts(&values) {
            let found = bits::bit_slice(&mut executor(), &array, pos, bits).unwrap();
            assert_eq!(numbers::<Int64Type>(&found), wanted);
        }
    }
}

#[test]
fn integers_are_widened_and_big_endian() {
    let hamming = |a: &dyn Array, b: &dyn Array| {
        numbers::<Int64Type>(&bits::hamming(&mut executor(), a, b).unwrap())
    };
    let signed = Int64Array::from(vec![Some(9), Some(-1), Some(1), None]).slice(1, 3);
    let unsigned = UInt64Array::from(vec![u64::MAX, 1 << 63, 0]);
    assert_eq!(hamming(&signed, &unsigned), [Some(0), Some(2), None]);
    let minus_one = constant(Arc::new(Int8Array::from(vec![-1])), 3);
    assert_eq!(hamming(&minus_one, &signed), [Some(0), Some(63), None]);
    let bytes = binary([[0, 0, 0, 0, 0, 0, 0, 1]; 3]);
    assert_eq!(hamming(&signed, &bytes), [Some(63), Some(0), None]);
    assert_eq!(hamming(&UInt8Array::from(vec![255, 1, 0]), &bytes), [Some(7), Some(0), Some(1)]);
}

#[test]
fn the_first_row_of_unequal_lengths_is_named() {
    let a = binary(["ab", "abc", "a"]);
    for b in [Arc::new(binary(["xy"; 3])), constant(Arc::new(binary(["xy"])), 3)] {
        for function in [bits::hamming, bits::xor_bytes] {
            assert_eq!(
                function(&mut executor(), &a, &b).unwrap_err().to_string(),
                "the values differ in length: 3 and 2 bytes \
                 (at byte 2 of the 3-byte value that starts with 616263)"
            );
            assert!(function(&mut executor(), &a.slice(0, 1), &b).is_err());
        }
    }
}

#[test]
fn a_field_out_of_range_is_named() {
    for (pos, bits, cause) in [
        (9, 8, "bits 9 to 16 are out of range: the value has 16 bits"),
        (i64::MAX, 63, "out of range"),
        (-1, 8, "pos must be at least 0, got -1"),
        (0, 0, "bits must be from 1 to 63, got 0"),
        (0, 64, "bits must be from 1 to 63, got 64"),
    ] {
        let (each_pos, each_bits) = ([Some(pos)], [Some(bits)]);
        let each = (Choice::Each(&each_pos), Choice::Each(&each_bits));
        for (pos, bits) in [(pos.into(), bits.into()), each] {
            let error = bits::bit_slice(&mut executor(), &binary(["ab"]), pos, bits).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn the_xor_of_dictionaries_is_counted_by_rows() {
    let mut options = options();
    options.max_output_bytes = 1 << 20;
    let wide = constant(Arc::new(binary([[1; 2048]])), 1000);
    let error = bits::xor_bytes(&mut Executor::new(options), &wide, &wide).unwrap_err();
    assert!(matches!(error, Error::OutputLimit { needed: 2_048_000, .. }), "{error}");
}
