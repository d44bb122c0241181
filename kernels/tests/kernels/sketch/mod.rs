mod families;
mod groups;
mod measures;
mod outside;
pub mod plain;
mod reads;
mod text;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use bytefusion_kernels::sketch::{Parameters, delta, patch, registers, sketch_rows};
use bytefusion_kernels::{Error, Result};
use proptest::prelude::*;

use crate::columns::*;
use crate::executor;
use crate::reference::{self, SketchParameters};

pub fn sketches(array: &dyn Array, of: SketchParameters) -> ArrayRef {
    let parameters =
        Parameters::bytes(of.k as i64, of.buckets as i64, of.exponent_bits.into(), of.seed as i64);
    sketch_rows(&mut executor(), array, parameters.unwrap()).unwrap()
}

pub fn register_lists(sketches: &dyn Array) -> Vec<Option<Vec<i32>>> {
    lists::<Int32Type>(&registers(&mut executor(), sketches).unwrap())
}

/// The four counts and the patch of each row.
pub fn deltas(bases: &dyn Array, children: &dyn Array) -> (Vec<Option<[i64; 4]>>, Rows) {
    let deltas = delta(&mut executor(), bases, children).unwrap();
    let count =
        |row, field| deltas.as_struct().column(field).as_primitive::<Int64Type>().value(row);
    let counts = |row| deltas.is_valid(row).then(|| [0, 1, 2, 3].map(|field| count(row, field)));
    ((0..deltas.len()).map(counts).collect(), byte_rows(deltas.as_struct().column(4)))
}

pub fn parameters() -> impl Strategy<Value = SketchParameters> {
    let log2_buckets = prop_oneof![8 => 2..10u32, 2 => 10..13u32, 1 => Just(16)];
    (1..=8usize, log2_buckets, 5..=6u32, 0..u64::MAX / 2).prop_map(
        |(k, log2_buckets, exponent_bits, seed)| SketchParameters {
            k,
            buckets: 1 << log2_buckets,
            exponent_bits,
            seed,
        },
    )
}

pub const SMALL: SketchParameters =
    SketchParameters { k: 4, buckets: 4, exponent_bits: 6, seed: 12_345 };

fn one_sketch(value: &[u8], parameters: SketchParameters) -> Vec<u8> {
    byte_rows(&sketches(&binary([value]), parameters)).remove(0).unwrap()
}

fn one_patch(base: &[u8], child: &[u8]) -> Vec<u8> {
    deltas(&binary([base]), &binary([child])).1.remove(0).unwrap()
}

fn apply(base: &[u8], change: &[u8]) -> Result<Vec<u8>> {
    let children = patch(&mut executor(), &binary([base]), &binary([change]))?;
    Ok(byte_rows(&children).remove(0).unwrap())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn registers_match_the_reference(rows in rows(), parameters in parameters()) {
        let wanted = expected(&rows, |row| reference::sketch_registers(row, parameters));
        let stored: Vec<_> = layouts(&rows).iter().map(|array| byte_rows(&sketches(array, parameters))).collect();
        assert!(stored.iter().all(|sketches| *sketches == stored[0]));
        for array in layouts(&stored[0]) {
            assert_eq!(register_lists(&array), wanted);
        }
    }

    #[test]
    fn a_delta_counts_the_changes_and_its_patch_restores_the_child(rows in rows(), parameters in parameters(), seed: u64) {
        let mut random = Random(seed);
        let edit = |row: &Option<Vec<u8>>| {
            let mut row = row.clone().unwrap_or_default();
            let (at, added) = (random.below(row.len() + 1), random.below(12).pow(3));
            row.splice(at..row.len().min(at + added / 2), random.bytes(added));
            (random.below(8) > 0).then_some(row)
        };
        let edited: Rows = rows.iter().map(edit).collect();
        let [bases, children] = [&rows, &edited].map(|rows| sketches(&layouts(rows)[0], parameters));
        let pairs = register_lists(&bases).into_iter().zip(register_lists(&children));
        let counts: Vec<_> = pairs.map(|(base, child)| Some(reference::sketch_changes(&base?, &child?))).collect();
        let (bases, children) = (byte_rows(&bases), byte_rows(&children));
        let restored: Rows = bases.iter().zip(&children).map(|(base, child)| base.as_ref().and(child.clone())).collect();

        let first_patches = deltas(&layouts(&bases)[0], &layouts(&children)[0]).1;
        let (child_layouts, patch_layouts) = (layouts(&children), layouts(&first_patches));
        for (index, bases) in layouts(&bases).iter().enumerate() {
            let found = deltas(bases, &child_layouts[(index + 1) % child_layouts.len()]);
            assert!(found == (counts.clone(), first_patches.clone()));
            let patches = &patch_layouts[(index + 1) % patch_layouts.len()];
            assert!(byte_rows(&patch(&mut executor(), bases, patches).unwrap()) == restored);
        }
    }
}

/// The seed is chosen so that the item's hash has each number of leading zeros in turn.
#[test]
fn the_smallest_hashes_score_as_in_the_reference() {
    let inverse =
        |odd: u64| (0..6).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))));
    let unshift = |mixed: u64, shift| (0..5).fold(mixed, |h, _| mixed ^ h >> shift);
    let unhash = |mut h: u64| {
        for (shift, factor) in [(28, (1 << 31) + 1), (14, 21), (24, 265)] {
            h = unshift(h.wrapping_mul(inverse(factor)), shift);
        }
        h.wrapping_add(1).wrapping_mul(inverse((1 << 21) - 1))
    };
    let hashes = (0..=64).map(|zeros| 0xb7e1_5162_8aed_2a6bu64.checked_shr(zeros).unwrap_or(0));
    let items: Vec<_> = hashes.chain([u64::MAX]).map(|hash| unhash(hash).to_le_bytes()).collect();
    // Alone an item takes the CPU's scalar path, and amid padding its vector path.
    let padded = items.iter().map(|item| [&[0; 40][..], item, &[0; 40]].concat());
    let rows: Rows = items.iter().map(Vec::from).chain(padded).map(Some).collect();
    for exponent_bits in [5, 6] {
        let parameters = SketchParameters { k: 8, buckets: 64, exponent_bits, seed: 0 };
        let found = register_lists(&sketches(&layouts(&rows)[0], parameters));
        assert_eq!(found, expected(&rows, |row| reference::sketch_registers(row, parameters)));
        assert_eq!(found[20].iter().flatten().max().unwrap() >> (16 - exponent_bits), 20);
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Stored data of format version 1. These bytes must keep their meaning in every release.
#[test]
fn golden_bytes_of_version_1() {
    let base = one_sketch(b"hello world", SMALL);
    let child = one_sketch(b"hello there, world", SMALL);
    assert_eq!(hex(&base), "42465301020406023930000000000000a80bd61708079302");
    assert_eq!(
        hex(&one_patch(&base, &child)),
        "4246500103000002689ee3892f3a85c43e36b1554b37e8b50700a41de5109105"
    );

    let wide = SketchParameters { buckets: 64, ..SMALL };
    let (base, child) = (one_sketch(b"hello world", wide), one_sketch(b"hello worlds", wide));
    assert_eq!(
        hex(&one_patch(&base, &child)),
        "42465001010000069e0bc5fa8f2b35654506b7c87111395817009109"
    );
}

#[test]
fn sixty_changes_take_under_300_bytes() {
    for buckets in [64, 256, 2048, 65_536] {
        let base = one_sketch(b"", SketchParameters { buckets, ..SMALL });
        let mut child = base.clone();
        (0..60).for_each(|bucket| child[16 + 2 * bucket] = 1);
        let patch = one_patch(&base, &child);
        assert!(patch.len() < 300, "{} bytes at {buckets} buckets", patch.len());
        assert_eq!(apply(&base, &patch).unwrap(), child);
    }
}

#[test]
fn any_change_to_a_patch_is_an_error() {
    for (buckets, text) in
        [(4, "something else"), (64, "hello worlds!"), (64, "a longer and different text")]
    {
        let parameters = SketchParameters { buckets, ..SMALL };
        let base = one_sketch(b"hello world", parameters);
        let good = one_patch(&base, &one_sketch(text.as_bytes(), parameters));
        let cuts = (0..good.len()).map(|length| good[..length].to_vec());
        let flips = (0..8 * good.len()).map(|bit| {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            bad
        });
        for bad in cuts.chain(flips) {
            assert!(matches!(apply(&base, &bad), Err(Error::Data { .. })), "{}", hex(&bad));
        }
    }
}

#[test]
fn a_patch_for_another_base_is_named() {
    let change = one_patch(&one_sketch(b"first", SMALL), &one_sketch(b"second", SMALL));
    let others = [(b"third", SMALL), (b"first", SketchParameters { buckets: 8, ..SMALL })];
    for (value, parameters) in others {
        let error = apply(&one_sketch(value, parameters), &change).unwrap_err();
        assert!(error.to_string().contains("another base"), "{error}");
    }
}

#[test]
fn a_damaged_header_or_a_differing_parameter_is_named() {
    let good = one_sketch(b"hello world", SMALL);
    let with = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    let cases = [
        (Vec::new(), "not a sketch"),
        (good[..9].to_vec(), "cut short"),
        (good[..22].to_vec(), "4 buckets take 24 bytes"),
        (with(3, 2), "format 1, not 2"),
        (with(4, 9), "unknown kind 9"),
        (with(5, 9), "k must be"),
        (with(6, 7), "exponent_bits must be"),
        (with(7, 200), "buckets must be"),
        (with(4, 1), "differ in kind: bytes and dna"),
        (with(5, 5), "differ in k: 4 and 5"),
        (with(6, 5), "differ in exponent_bits"),
        (with(8, 0), "differ in seed"),
        (one_sketch(b"", SketchParameters { buckets: 8, ..SMALL }), "differ in buckets: 4 and 8"),
    ];
    for (bad, cause) in cases {
        let error = delta(&mut executor(), &binary([&good]), &binary([bad])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
