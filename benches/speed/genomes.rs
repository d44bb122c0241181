//! The similarity join, on the sketches of made-up genomes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytefusion::Device;
use bytefusion_kernels::search::{
    Criterion, Host, Method, Metric, Search, Threads, Threshold, Want,
};
use bytefusion_kernels::sketch::{Measure, Parameters};
use bytefusion_kernels::{Executor, Options};
use datafusion::arrow::array::{Array, BinaryViewArray};
use datafusion::error::Result;

use crate::cores;
use crate::measure::{RUNS, Session, median};
use crate::tables::{numbered, random};

const SKETCHES: usize = 100_000;
/// A million on 16 cores.
const SKETCHES_PER_CORE: usize = 62_500;
const BUCKETS: usize = 2048;
const K: i32 = 25;

const SELF_JOIN: &str = "SELECT a.g, b.g FROM t a JOIN t b ON sketch_ani(a.b, b.b) >= 0.95";
const WITH_ANI: &str =
    "SELECT a.g, b.g, sketch_ani(a.b, b.b) FROM t a JOIN t b ON sketch_ani(a.b, b.b) >= 0.95";

/// A small side has this many of the table's rows.
const FEW_ROWS: usize = 4000;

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

    fn session(self, rows: usize) -> Result<Session> {
        let sketches = |own: Range<usize>| {
            BinaryViewArray::from_iter_values(own.map(|row| self.sketch(row, rows)))
        };
        Session::new(numbered(rows, |own| Arc::new(sketches(own))))
    }
}

pub async fn report_join(wanted: impl Fn(&str) -> bool, has_gpu: bool) -> Result<()> {
    let sizes = [("small", SKETCHES), ("large", SKETCHES_PER_CORE * cores())];
    let all =
        sizes.into_iter().flat_map(|(size, rows)| [10, 100].map(|family| (size, rows, family)));
    let all: Vec<_> = all
        .filter(|(size, _, family)| wanted(&format!("genome join/{size}/{family} a family")))
        .collect();
    if !all.is_empty() {
        println!("\nSeconds for a join of genome sketches at ANI 0.95.\n");
        println!(
            "| Sketches | Family size | Joined with | GPU | auto | CPU |\n|--:|--:|---|--:|--:|--:|"
        );
    }
    for (size, rows, family_size) in all {
        let session = Collection { family_size, least_identity: 0.965 }.session(rows)?;
        let few = format!("{SELF_JOIN} AND a.g < {FEW_ROWS}");
        let queries = [
            ("4,000 of them", &*few),
            ("all", SELF_JOIN),
            ("all, with the ANI selected", WITH_ANI),
        ];
        for (name, sql) in &queries[if size == "small" { 0 } else { 2 }..] {
            print!("| {rows} | {family_size} | {name} |");
            session.print_each_device(sql, has_gpu).await?;
        }
    }
    Ok(())
}

/// All pairs of one block, with and without reference deltas.
pub fn report_deltas(has_gpu: bool) {
    const ROWS: usize = 8192;
    println!(
        "\nNanoseconds a pair for all pairs of {ROWS} sketches, on one core or the whole GPU.\n"
    );
    println!(
        "| Device | Family size | Least identity | Screening alone | With reference deltas | Gain |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let host: Arc<dyn Host> = Arc::new(Threads(1));
    for (device, queries) in
        [(Device::Cpu, 512), (Device::Gpu, ROWS)].into_iter().take(1 + usize::from(has_gpu))
    {
        let mut options = Options::default();
        options.device = device;
        for (family_size, least_identity) in
            [(10, 0.965), (2, 0.9995), (10, 0.9995), (100, 0.9995), (1000, 0.9995)]
        {
            let collection = Collection { family_size, least_identity };
            let sketches = BinaryViewArray::from_iter_values(
                (0..ROWS).map(|row| collection.sketch(row, ROWS)),
            );
            let run = |method| {
                let metric = Metric::Sketch(Measure::Ani { min_equal: 5 });
                let criterion = Criterion { metric, threshold: Threshold::AtLeast(0.95), method };
                let search =
                    Search::new(criterion, &[&sketches], (0..ROWS).map(|row| (0, row)), &host)
                        .unwrap();
                let (mut executor, mut matches) = (Executor::new(options), Vec::new());
                let once = |_| {
                    let (mut ranges, own) =
                        (vec![0..ROWS as u32; queries], sketches.slice(0, queries));
                    let start = Instant::now();
                    matches.clear();
                    while !ranges.iter().all(Range::is_empty) {
                        matches.push(
                            search.find(&mut executor, &own, &mut ranges, Want::All).unwrap(),
                        );
                    }
                    start.elapsed().as_secs_f64() * 1e9 / (own.len() * ROWS) as f64
                };
                // The first run finds the families.
                let times = Vec::from_iter((0..=RUNS).map(once)).split_off(1);
                (matches.into_iter().flatten().count(), median(times))
            };
            let ((wanted, alone), (found, with)) = (run(Method::Screening), run(Method::Deltas));
            assert_eq!(found, wanted);
            let digits = if device == Device::Gpu { 3 } else { 1 };
            let times = format!("{alone:.digits$} | {with:.digits$} | {:.2}", alone / with);
            println!("| {device} | {family_size} | {least_identity} | {times} |");
        }
    }
}
