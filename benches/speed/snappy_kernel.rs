//! The Snappy kernels alone, beside nvCOMP on the same bytes.

use std::time::Duration;

use bytefusion_kernels::snappy::time_kernels;
use datafusion::arrow::array::LargeBinaryArray;

use crate::KIB;
use crate::measure::median;
use crate::nvcomp::Nvcomp;
use crate::tables::{Corpus, size_label};

const MIB: usize = KIB * KIB;

/// The size of a row, and how many there are.
const BATCHES: [(usize, usize); 6] = [
    (256, 8 * MIB),
    (4 * KIB, 512 * KIB),
    (64 * KIB, 32 * KIB),
    (MIB, 2 * KIB),
    (64 * KIB, KIB),
    (64 * MIB, 8),
];

/// Rows repeat after this much, which is more than the GPU's cache holds.
const DISTINCT_BYTES: usize = 128 * MIB;

/// The first run warms up.
const RUNS: usize = 4;

pub fn report(corpus: &Corpus) {
    let nvcomp = Nvcomp::load();
    println!("\nGB/s of decoded bytes, with input and output on the device.\n");
    println!("| Raw rows | Count | nvCOMP | Kernel | Kernel / nvCOMP |\n|---|--:|--:|--:|--:|");
    for (row_bytes, rows) in BATCHES {
        let plain = corpus.rows(row_bytes, rows.min(DISTINCT_BYTES / row_bytes));
        let mut encoder = snap::raw::Encoder::new();
        let distinct: Vec<_> =
            plain.chunks(row_bytes).map(|row| encoder.compress_vec(row).unwrap()).collect();
        let blocks = LargeBinaryArray::from_iter_values(
            (0..rows).map(|row| &distinct[row % distinct.len()]),
        );

        let speed = |(times, decoded): (Vec<Duration>, Vec<u8>)| {
            assert!(
                decoded.len() == rows * row_bytes
                    && decoded.chunks(plain.len()).all(|part| part == plain)
            );
            decoded.len() as f64
                / median(times[1..].iter().map(Duration::as_secs_f64).collect())
                / 1e9
        };
        let ours = speed(time_kernels(&blocks, RUNS).unwrap());
        let theirs = nvcomp
            .as_ref()
            .map(|nvcomp| speed(nvcomp.time("Snappy", &blocks, row_bytes, RUNS).unwrap()));
        let (peer, ratio) = theirs
            .map(|theirs| (format!("{theirs:.1}"), format!("{:.2}", ours / theirs)))
            .unwrap_or_default();
        println!("| {} | {rows} | {peer} | {ours:.1} | {ratio} |", size_label(row_bytes));
    }
}
