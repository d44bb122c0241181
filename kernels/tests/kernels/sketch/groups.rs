use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int8Array, Int64Array, UInt32Array, UInt64Array,
};
use bytefusion_kernels::sketch::{Parameters, Sketches, sketch_rows};
use proptest::prelude::*;

use super::plain::{dna, kmers, of_items, stored, union};
use super::{parameters, register_lists};
use crate::columns::*;
use crate::executor;
use crate::reference::{SketchParameters, sketch_registers};

pub fn chosen(
    kind: fn(i64, i64, i64, i64) -> bytefusion_kernels::Result<Parameters>,
    of: SketchParameters,
) -> Parameters {
    kind(of.k as i64, of.buckets as i64, of.exponent_bits.into(), of.seed as i64).unwrap()
}

pub fn sketch_all(array: &dyn Array, parameters: Parameters) -> ArrayRef {
    let mut all = Sketches::default();
    all.grow(1);
    all.add(&mut executor(), array, None, parameters).unwrap();
    all.into_array().unwrap()
}

fn sequences() -> impl Strategy<Value = Rows> {
    rows_of((any::<u64>(), length()).prop_map(|(seed, length)| dna(&mut Random(seed), length)))
}

/// Adds the rows in two batches, so that the second meets the floors of the first.
fn by_group(array: &dyn Array, groups: &[usize], count: usize, parameters: Parameters) -> Rows {
    let (mut state, half) = (Sketches::default(), array.len() / 2);
    state.grow(count);
    state.add(&mut executor(), &array.slice(0, half), Some(&groups[..half]), parameters).unwrap();
    let rest = array.slice(half, array.len() - half);
    state.add(&mut executor(), &rest, Some(&groups[half..]), parameters).unwrap();
    let first = byte_rows(&state.take_first(1).into_array().unwrap());
    [first, byte_rows(&state.into_array().unwrap())].concat()
}

fn unions(each: &[Option<Vec<i32>>], groups: &[usize], count: usize) -> Vec<Option<Vec<i32>>> {
    let members = |group| each.iter().zip(groups).filter(move |(_, of)| **of == group);
    (0..count)
        .map(|group| members(group).filter_map(|(row, _)| row.clone()).reduce(union))
        .collect()
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn dna_matches_the_reference_by_row_and_by_group(rows in sequences(), of in parameters(), k in 1..=31usize, count in 1..6usize) {
        let of = SketchParameters { k, ..of };
        let each = expected(&rows, |row| of_items(kmers(row, k), of));
        let groups: Vec<_> = (0..rows.len()).map(|row| row * row / 3 % count).collect();
        let store = |lists: &[Option<Vec<i32>>]| lists.iter().map(|list| Some(stored(1, of, list.as_ref()?))).collect::<Rows>();
        for array in layouts(&rows) {
            let parameters = chosen(Parameters::dna, of);
            assert!(byte_rows(&sketch_rows(&mut executor(), &array, parameters).unwrap()) == store(&each));
            assert!(by_group(&array, &groups, count, parameters) == store(&unions(&each, &groups, count)));
        }
    }

    #[test]
    fn merging_equals_sketching_the_union(rows in rows(), of in parameters(), count in 1..6usize) {
        let parameters = chosen(Parameters::bytes, of);
        let groups: Vec<_> = (0..rows.len()).map(|row| row * 7 / 3 % count).collect();
        let together = by_group(&layouts(&rows)[0], &groups, count, parameters);
        let wanted = unions(&expected(&rows, |row| sketch_registers(row, of)), &groups, count);
        assert!(register_lists(&layouts(&together)[0]) == wanted);

        for each in layouts(&byte_rows(&sketch_rows(&mut executor(), &layouts(&rows)[0], parameters).unwrap())) {
            let mut merged = Sketches::default();
            merged.grow(count);
            merged.merge(&mut executor(), &each, Some(&groups)).unwrap();
            assert!(byte_rows(&merged.into_array().unwrap()) == together);
        }
    }
}

#[test]
fn many_short_reads_share_a_few_groups() {
    let (random, of) =
        (&mut Random(1), SketchParameters { k: 25, buckets: 64, exponent_bits: 5, seed: 7 });
    let reads: Vec<_> = (0..3000).map(|_| dna(random, 150)).collect();
    let each: Vec<_> = reads.iter().map(|read| Some(of_items(kmers(read, 25), of))).collect();
    for count in [1, 3, 500] {
        let groups: Vec<_> = reads.iter().map(|_| random.below(count)).collect();
        let found = by_group(&binary(&reads), &groups, count, chosen(Parameters::dna, of));
        assert_eq!(register_lists(&layouts(&found)[0]), unions(&each, &groups, count));
    }
}

#[test]
fn a_value_is_its_integer_or_the_hash_of_its_bytes() {
    let of = SketchParameters { k: 1, buckets: 64, exponent_bits: 6, seed: 3 };
    let found =
        |array: &dyn Array| byte_rows(&sketch_all(array, Parameters::values(64, 6, 3).unwrap()));
    let wanted = |items: &[u64]| [Some(stored(3, of, &of_items(items.iter().copied(), of)))];

    let signed = Int8Array::from(vec![Some(-1), None, Some(5)]);
    assert_eq!(found(&signed), wanted(&[u64::MAX, 5]));
    assert_eq!(found(&UInt64Array::from(vec![u64::MAX, 5])), wanted(&[u64::MAX, 5]));
    assert_eq!(found(&UInt32Array::from(vec![u32::MAX])), wanted(&[u32::MAX.into()]));
    let keys = UInt32Array::from(vec![2, 1, 2]);
    assert_eq!(found(&DictionaryArray::new(keys, std::sync::Arc::new(signed))), wanted(&[5]));
    assert_eq!(found(&Int64Array::new_null(2)), [None]);
    // XXH64 of "" and of "a", from its reference implementation.
    for array in layouts(&[Some(vec![]), None, Some(b"a".to_vec())]) {
        assert_eq!(found(&array), wanted(&[0xef46_db37_51d8_e999, 0xd24e_c4f1_a98c_6e5b]));
    }
}

#[test]
fn parameters_must_agree_within_a_group_only() {
    let of = |buckets| SketchParameters { k: 8, buckets, exponent_bits: 6, seed: 0 };
    let sketches = [4, 8, 4].map(|buckets| stored(2, of(buckets), &vec![buckets as i32; buckets]));
    let mut state = Sketches::default();
    state.grow(2);
    state.merge(&mut executor(), &binary(&sketches), Some(&[0, 1, 0])).unwrap();
    assert!(byte_rows(&state.clone().into_array().unwrap()).iter().flatten().eq(&sketches[..2]));
    let error = state.merge(&mut executor(), &binary(&sketches), None).unwrap_err();
    assert!(error.to_string().starts_with("the sketches differ in buckets: 4 and 8"), "{error}");
}
