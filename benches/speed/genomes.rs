//! The similarity join, on the sketches of made-up genomes.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use bytefusion::Device;
use bytefusion_kernels::sketch::{Measure, Parameters, join};
use bytefusion_kernels::{Executor, Options, Threshold};
use datafusion::arrow::array::{ArrayRef, BinaryViewArray, Int32Array, RecordBatch};
use datafusion::error::Result;

use crate::cores;
use crate::measure::{RUNS, Session, median};
use crate::tables::random;

const SKETCHES: usize = 100_000;
const BUCKETS: usize = 2048;
const K: i32 = 25;

const SELF_JOIN: &str = "SELECT a.g, b.g FROM t a JOIN t b ON sketch_ani(a.b, b.b) >= 0.95";
const WITH_ANI: &str =
    "SELECT a.g, b.g, sketch_ani(a.b, b.b) FROM t a JOIN t b ON sketch_ani(a.b, b.b) >= 0.95";

/// The CPU joins the table with this many of its rows.
const CPU_ROWS: usize = 4000;

/// Genomes in families, in no order. Each is a mutant of its family's ancestor.
#[derive(Clone, Copy)]
struct Collection {
    family_size: usize,
    /// The lowest identity of a genome with its ancestor.
    least_identity: f64,
}

/// The registers of a genome are drawn from their distribution, since sketching 100,000 genomes
/// would take half a terabyte of bases.
impl Collection {
    fn sketch(self, row: usize, rows: usize) -> Vec<u8> {
        let unit = |seed: usize| {
            let mut below =
                random((seed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31));
            move || (below(1 << 30) as f64 + 0.5) / f64::from(1 << 30)
        };
        let (mut ancestor, mut own) =
            (unit(2 * (row % (rows / self.family_size))), unit(2 * row + 1));
        let kmers_per_bucket = 1e6 * 10f64.powf(ancestor()) / BUCKETS as f64;
        let shared = (1.0 - (1.0 - self.least_identity) * own()).powi(K);
        let register = |_| {
            let (inherited, novel) = (ancestor(), own());
            let draw = if own() < shared / (2.0 - shared) { inherited } else { novel };
            // The bits of the least hash as a float hold its tier and mantissa, inverted.
            let least = (-draw.ln() / kmers_per_bucket) as f32;
            ((1f32.to_bits() - 1 - least.to_bits()) >> 12) as u16
        };
        let registers: Vec<_> = (0..BUCKETS).map(register).collect();
        Parameters::dna(K.into(), BUCKETS as i64, 5, 1).unwrap().sketch_with(&registers).unwrap()
    }

    fn partitions(self) -> Vec<Vec<RecordBatch>> {
        let each = SKETCHES.div_ceil(cores());
        let batch = move |first: usize, end: usize| {
            let rows = first..end.min(first + 8192);
            let sketches = BinaryViewArray::from_iter_values(
                rows.clone().map(|row| self.sketch(row, SKETCHES)),
            );
            let ids = Int32Array::from_iter_values(rows.map(|row| row as i32));
            RecordBatch::try_from_iter([
                ("b", Arc::new(sketches) as ArrayRef),
                ("g", Arc::new(ids)),
            ])
            .unwrap()
        };
        thread::scope(|scope| {
            let partition = |first: usize| {
                let end = SKETCHES.min(first + each);
                scope.spawn(move || {
                    (first..end).step_by(8192).map(|first| batch(first, end)).collect()
                })
            };
            let builders: Vec<_> = (0..SKETCHES).step_by(each).map(partition).collect();
            builders.into_iter().map(|builder| builder.join().unwrap()).collect()
        })
    }
}

pub async fn report_join(has_gpu: bool) -> Result<()> {
    println!(
        "\nSeconds for a join at ANI 0.95 of {SKETCHES} sketches with {CPU_ROWS} of them, and with all.\n"
    );
    let gpu_columns = " Part, GPU | All, GPU | All, auto | All, GPU, with the ANI selected |";
    let header = format!("| Family size | Part, CPU |{}", if has_gpu { gpu_columns } else { "" });
    println!("{header}\n|{}", "--:|".repeat(header.matches('|').count() - 1));
    for family_size in [10, 100] {
        let session = Session::new(Collection { family_size, least_identity: 0.965 }.partitions())?;
        let part = format!("{SELF_JOIN} AND a.g < {CPU_ROWS}");
        let start = Instant::now();
        let wanted = session.digest(Device::Cpu, &part).await?;
        print!("| {family_size} | {:.2} |", start.elapsed().as_secs_f64());
        if has_gpu {
            assert!(session.digest(Device::Gpu, &part).await?.is_exactly(&wanted));
            let runs = [
                (Device::Gpu, &*part),
                (Device::Gpu, SELF_JOIN),
                (Device::Auto, SELF_JOIN),
                (Device::Gpu, WITH_ANI),
            ];
            for (device, sql) in runs {
                let mut seconds = Vec::new();
                for _ in 0..RUNS {
                    seconds.push(session.time(device, sql).await?);
                }
                print!(" {:.2} |", median(seconds));
            }
        }
        println!();
    }
    Ok(())
}

/// The join looks for families only if it has many left rows, so cutting those turns deltas off.
pub fn report_deltas() {
    const ROWS: usize = 4000;
    println!("\nNanoseconds a pair on one core, for a self-join of {ROWS} sketches.\n");
    println!(
        "| Family size | Least identity | Screening alone | With reference deltas | Gain |\n|--:|--:|--:|--:|--:|"
    );
    let mut options = Options::default();
    options.device = Device::Cpu;
    for (family_size, least_identity) in [(10, 0.965), (2, 0.9995), (10, 0.9995), (100, 0.9995)] {
        let collection = Collection { family_size, least_identity };
        let sketches =
            BinaryViewArray::from_iter_values((0..ROWS).map(|row| collection.sketch(row, ROWS)));
        let run = |left_rows: usize| {
            let (start, measure) = (Instant::now(), Measure::Ani { min_equal: 5 });
            let count = |first| {
                let left = sketches.slice(first, left_rows);
                join(
                    &mut Executor::new(options),
                    &left,
                    &sketches,
                    measure,
                    Threshold::AtLeast(0.95),
                )
                .unwrap()
                .count()
            };
            let matches: usize = (0..ROWS).step_by(left_rows).map(count).sum();
            (matches, start.elapsed().as_secs_f64() * 1e9 / (ROWS * ROWS) as f64)
        };
        let ((wanted, alone), (found, with)) = (run(500), run(ROWS));
        assert_eq!(found, wanted);
        println!(
            "| {family_size} | {least_identity} | {alone:.1} | {with:.1} | {:.2} |",
            alone / with
        );
    }
}
