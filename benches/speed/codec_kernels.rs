//! The kernels of `decompress` alone, beside nvCOMP on the same bytes.

use std::thread;
use std::time::Duration;

use bytefusion_kernels::codec::{Format, time_kernels};
use datafusion::arrow::array::LargeBinaryArray;

use crate::measure::median;
use crate::nvcomp::Nvcomp;
use crate::tables::{Corpus, compressed, size_label};
use crate::{KIB, cores};

const MIB: usize = KIB * KIB;

/// The size of a row, and how many there are.
const BATCHES: [(usize, usize); 6] = [
    (512, 512 * KIB),
    (4 * KIB, 256 * KIB),
    (64 * KIB, 32 * KIB),
    (MIB, 2 * KIB),
    (MIB, 256),
    (64 * MIB, 16),
];

/// With nvCOMP's name for each.
const CODECS: [(Format, &str); 3] =
    [(Format::Zstd, "Zstd"), (Format::Gzip, "Gzip"), (Format::Lz4Raw, "LZ4")];

/// Rows repeat after this much, which is more than the GPU's cache holds.
const DISTINCT_BYTES: usize = 128 * MIB;

/// The first run warms up.
const RUNS: usize = 4;

pub fn report(corpus: &Corpus, wanted: impl Fn(&str) -> bool) {
    let (nvcomp, mut has_header) = (Nvcomp::load(), false);
    for ((format, name), (row_bytes, rows)) in
        CODECS.into_iter().flat_map(|codec| BATCHES.map(|batch| (codec, batch)))
    {
        let size = size_label(row_bytes);
        if !wanted(&format!("codec kernels {name}/{size} x {rows}")) {
            continue;
        }
        if !std::mem::replace(&mut has_header, true) {
            println!("\nGB/s of decompressed bytes, with input and output on the device.\n");
            println!(
                "| Codec | Rows | Count | nvCOMP | Kernels | Kernels / nvCOMP |\n|---|---|--:|--:|--:|--:|"
            );
        }
        let plain = corpus.rows(row_bytes, rows.min(DISTINCT_BYTES / row_bytes));
        let values: Vec<_> = plain.chunks(row_bytes).collect();
        let distinct: Vec<_> = thread::scope(|scope| {
            let shares = values.chunks(values.len().div_ceil(cores()));
            let writers: Vec<_> = shares
                .map(|share| {
                    scope.spawn(move || {
                        compressed(&LargeBinaryArray::from_iter_values(share), format.into())
                    })
                })
                .collect();
            writers.into_iter().map(|writer| writer.join().unwrap()).collect()
        });
        let values = distinct.iter().flat_map(|share| share.iter().flatten()).collect::<Vec<_>>();
        let blocks =
            LargeBinaryArray::from_iter_values((0..rows).map(|row| values[row % values.len()]));

        let speed = |(times, decoded): (Vec<Duration>, Vec<u8>)| {
            assert!(
                decoded.len() == rows * row_bytes
                    && decoded.chunks(plain.len()).all(|part| part == plain)
            );
            decoded.len() as f64
                / median(times[1..].iter().map(Duration::as_secs_f64).collect())
                / 1e9
        };
        let ours = speed(time_kernels(&blocks, format, RUNS).unwrap());
        // It needs seconds for a run of the largest rows.
        let runs = if row_bytes > MIB { 2 } else { RUNS };
        let theirs = nvcomp
            .as_ref()
            .map(|nvcomp| speed(nvcomp.time(name, &blocks, row_bytes, runs).unwrap()));
        let (peer, ratio) = theirs
            .map(|theirs| (format!("{theirs:.1}"), format!("{:.2}", ours / theirs)))
            .unwrap_or_default();
        println!("| {name} | {size} | {rows} | {peer} | {ours:.1} | {ratio} |");
    }
}
