use std::collections::HashMap;

use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use bytefusion_kernels::sketch::{Measure, Parameters, Reads, similarity, sketch_rows};
use proptest::prelude::*;

use super::plain::{dna, kmers, of_items, stored};
use crate::columns::{Random, Rows, binary, byte_rows, layouts, numbers, seeded};
use crate::executor;
use crate::reference::SketchParameters;

/// Counts each part of the rows by itself, and merges the states.
fn sketches(
    rows: &dyn Array,
    groups: &[usize],
    parts: usize,
    parameters: Parameters,
    min_count: u32,
) -> ArrayRef {
    let (count, size, mut all) = (
        groups.iter().max().map_or(1, |last| last + 1),
        groups.len().div_ceil(parts).max(1),
        Reads::default(),
    );
    all.grow(count);
    for (part, groups) in groups.chunks(size).enumerate() {
        let mut own = Reads::default();
        own.grow(count);
        own.add(&mut executor(), &rows.slice(part * size, groups.len()), Some(groups), parameters)
            .unwrap();
        all.merge(&own.into_states().unwrap(), Some(&Vec::from_iter(0..count))).unwrap();
    }
    all.into_sketches(min_count).unwrap()
}

fn read(random: &mut Random, genome: &[u8], length: usize) -> Vec<u8> {
    let start = random.below(genome.len() - length + 1);
    let base = |&base: &u8| if random.below(75) == 0 { b"ACGT"[random.below(4)] } else { base };
    genome[start..start + length].iter().map(base).collect()
}

proptest! {
    #![proptest_config(seeded(32))]

    /// A bucket that has no frequent k-mer among its least would differ, but here each has.
    #[test]
    fn a_sketch_of_reads_has_the_frequent_kmers(seed: u64, k in 1..=31usize, log2_buckets in 2..9u32, min_count in 1..3u32) {
        let random = &mut Random(seed);
        let length = [40, 3000, 20_000][random.below(3)];
        let genome = dna(random, length);
        let row = |_| {
            let length = length - random.below(length / 2);
            (random.below(9) > 0).then(|| read(random, &genome, length))
        };
        let rows: Rows = (0..16).map(row).collect();
        let groups: Vec<_> = (0..rows.len()).map(|row| if row == 0 { 2 } else { random.below(2) }).collect();
        let of = SketchParameters { k, buckets: 1 << log2_buckets, exponent_bits: 5, seed: 7 };
        let wanted = |group| {
            let own: Vec<_> = rows.iter().zip(&groups).filter_map(|(row, &of)| row.as_ref().filter(|_| of == group)).collect();
            let mut counts = HashMap::<_, u32>::new();
            own.iter().flat_map(|read| kmers(read, k)).for_each(|kmer| *counts.entry(kmer).or_default() += 1);
            let frequent = counts.into_iter().filter(|&(_, count)| count >= min_count).map(|(kmer, _)| kmer);
            (!own.is_empty()).then(|| stored(1, of, &of_items(frequent, of)))
        };
        let (parameters, arrays) = (Parameters::dna(k as i64, of.buckets as i64, 5, 7).unwrap(), layouts(&rows));
        let [whole, merged] = [1, 5].map(|parts| byte_rows(&sketches(&arrays[random.below(arrays.len())], &groups, parts, parameters, min_count)));
        assert!(whole == merged && whole[..2] == [wanted(0), wanted(1)]);
    }
}

#[test]
fn two_read_sets_of_one_genome_are_one_species() {
    let (random, parameters) = (&mut Random(1), Parameters::dna(25, 256, 5, 1).unwrap());
    let genome: Vec<_> = (0..100_000).map(|_| b"ACGT"[random.below(4)]).collect();
    let reads = binary((0..20_000).map(|_| read(random, &genome, 150)));
    let groups: Vec<_> = (0..reads.len()).map(|row| row / 10_000).collect();
    let ani = |a: &dyn Array, b: &dyn Array| {
        numbers::<Float64Type>(
            &similarity(&mut executor(), a, b, Measure::Ani { min_equal: 5 }).unwrap(),
        )[0]
        .unwrap()
    };
    let [all, frequent] =
        [1, 2].map(|min_count| sketches(&reads, &groups, 3, parameters, min_count));
    assert!(ani(&all.slice(0, 1), &all.slice(1, 1)) < 0.97);
    assert!(ani(&frequent.slice(0, 1), &frequent.slice(1, 1)) > 0.995);
    assert!(
        ani(
            &frequent.slice(0, 1),
            &sketch_rows(&mut executor(), &binary([genome]), parameters).unwrap()
        ) > 0.998
    );
}

#[test]
fn a_sequence_of_several_stretches_counts_each_kmer_once() {
    let (random, parameters) = (&mut Random(2), Parameters::dna(31, 65_536, 5, 1).unwrap());
    let genome = binary([Vec::from_iter((0..(1 << 20) + 100).map(|_| b"ACGT"[random.below(4)]))]);
    assert!(
        sketches(&genome, &[0], 1, parameters, 1)
            == sketch_rows(&mut executor(), &genome, parameters).unwrap()
    );
    assert!(
        byte_rows(&sketches(&genome, &[0], 1, parameters, 2))[0].as_ref().unwrap()[16..]
            .iter()
            .all(|&byte| byte == 0)
    );
}
