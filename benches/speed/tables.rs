//! In-memory tables of rows cut at random places from real files.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, thread};

use bytefusion_kernels::codec::{self, Format};
use bytefusion_kernels::sketch::{Parameters, sketch_rows};
use bytefusion_kernels::{Choice, Device, Executor, Options};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, LargeBinaryArray, LargeBinaryBuilder, RecordBatch,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;

use crate::{KIB, cores};

const BATCH_ROWS: usize = 8192;

#[derive(Clone, Copy)]
pub enum Rows {
    Each(usize),
    /// Of every thousand rows, one has about 1 MiB, ten about 64 KiB, and the rest up to 1 KiB.
    Skewed,
    OnePerPartition,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    Plain,
    /// As BinaryView, the way that Parquet columns arrive.
    Views,
    Snappy,
    /// In the framing format of Snappy, with its checksums.
    Framed,
    /// The rows take these formats in turn.
    Compressed(&'static [Format]),
    /// Plain, but cut from [`Corpus::dna`].
    Dna,
    /// Two columns of 2,048-bucket sketches of near copies. A row's size is that of both.
    SketchPairs,
}

pub fn size_label(bytes: usize) -> String {
    match bytes.ilog2() {
        ..10 => format!("{bytes} B"),
        10..20 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

pub fn label(rows: Rows, stored: Stored) -> String {
    let size = match rows {
        Rows::Each(bytes) => size_label(bytes),
        Rows::Skewed => "skewed".into(),
        Rows::OnePerPartition => size_label(partition_bytes(rows)),
    };
    match stored {
        Stored::Views => format!("{size} views"),
        Stored::Framed => format!("{size} framed"),
        Stored::Compressed([format]) => format!("{size} {}", format!("{format:?}").to_lowercase()),
        Stored::Compressed(_) => format!("{size} mixed"),
        _ => size,
    }
}

/// How many bytes each core's partition holds.
pub fn partition_bytes(rows: Rows) -> usize {
    let mib =
        env::var("BYTEFUSION_BENCH_MIB").map_or(256, |mib| mib.parse().expect("a number of MiB"));
    if matches!(rows, Rows::OnePerPartition) { mib << 22 } else { mib << 20 }
}

pub struct Table {
    pub partitions: Vec<Vec<RecordBatch>>,
    /// The size of all rows, before any compression.
    pub bytes: usize,
}

pub struct Corpus {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Corpus {
    /// The files in `BYTEFUSION_BENCH_CORPUS`, or else the project's own sources.
    pub fn load() -> Result<Self> {
        Self::of_files(|_| true)
    }

    /// Those of them that have no NUL.
    pub fn text() -> Result<Self> {
        Self::of_files(|file| !file.contains(&0))
    }

    fn of_files(is_wanted: fn(&[u8]) -> bool) -> Result<Self> {
        let folder =
            env::var_os("BYTEFUSION_BENCH_CORPUS").map_or("kernels/src".into(), PathBuf::from);
        let bytes = read_files(&folder)?
            .into_iter()
            .filter(|file| is_wanted(file))
            .collect::<Vec<_>>()
            .concat();
        assert!(!bytes.is_empty(), "{} has no bytes", folder.display());
        Ok(Self { name: folder.display().to_string(), bytes })
    }

    /// Random bases, as many as a bacterium has.
    pub fn dna() -> Self {
        let mut below = random(1);
        Self { name: "DNA".into(), bytes: (0..5_000_000).map(|_| b"ACGT"[below(4)]).collect() }
    }

    pub fn table(&self, rows: Rows, stored: Stored, partition_bytes: usize) -> Result<Table> {
        let partitions: Vec<_> = thread::scope(|scope| {
            let build = |seed| {
                scope.spawn(move || self.partition(rows, stored, partition_bytes, seed as u64))
            };
            let builders: Vec<_> = (0..cores()).map(build).collect();
            builders.into_iter().map(|builder| builder.join().unwrap()).collect::<Result<_>>()
        })?;
        let bytes = partitions.iter().map(|(_, bytes)| bytes).sum();
        Ok(Table {
            partitions: partitions.into_iter().map(|(batches, _)| batches).collect(),
            bytes,
        })
    }

    /// `count` rows of `length` bytes, end to end.
    pub fn rows(&self, length: usize, count: usize) -> Vec<u8> {
        let mut below = random(0);
        let cuts: Vec<_> = (0..count).map(|_| (below(self.bytes.len()), length)).collect();
        self.column(&cuts, Stored::Plain).as_binary::<i64>().value_data().to_vec()
    }

    /// A row of `length` bytes from any place.
    pub fn row(&self, length: usize, below: impl FnOnce(usize) -> usize) -> Vec<u8> {
        let mut row = Vec::with_capacity(length);
        cut(&self.bytes, below(self.bytes.len()), length, &mut row);
        row
    }

    fn partition(
        &self,
        rows: Rows,
        stored: Stored,
        size: usize,
        seed: u64,
    ) -> Result<(Vec<RecordBatch>, usize)> {
        let mut below = random(seed);
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < size {
            let mut cuts = Vec::new();
            while cuts.len() < BATCH_ROWS && bytes < size {
                let length = match (rows, below(1000)) {
                    (Rows::Each(length), _) => length,
                    (Rows::OnePerPartition, _) => size,
                    (Rows::Skewed, 0) => below(2048 * KIB),
                    (Rows::Skewed, 1..=10) => below(128 * KIB),
                    (Rows::Skewed, _) => below(KIB),
                };
                cuts.push((below(self.bytes.len()), length));
                bytes += length;
            }
            let groups =
                Arc::new(Int32Array::from_iter_values(cuts.iter().map(|_| below(16) as i32)));
            let columns = match stored {
                Stored::Plain | Stored::Dna | Stored::Snappy | Stored::Framed => {
                    [self.column(&cuts, stored), groups]
                }
                Stored::Compressed(formats) => {
                    let formats: Vec<_> =
                        formats.iter().cycle().take(cuts.len()).copied().map(Some).collect();
                    [
                        Arc::new(compressed(&self.column(&cuts, stored), Choice::Each(&formats)))
                            as ArrayRef,
                        groups,
                    ]
                }
                Stored::Views => {
                    [cast(&self.column(&cuts, stored), &DataType::BinaryView)?, groups]
                }
                Stored::SketchPairs => [0, 60].map(|shift| self.sketches(&cuts, shift)),
            };
            batches.push(RecordBatch::try_from_iter(["b", "g"].into_iter().zip(columns))?);
        }
        Ok((batches, bytes))
    }

    fn column(&self, cuts: &[(usize, usize)], stored: Stored) -> ArrayRef {
        let total = cuts.iter().map(|(_, length)| length).sum();
        let mut column = LargeBinaryBuilder::with_capacity(cuts.len(), total);
        let (mut value, mut encoder) = (Vec::new(), snap::raw::Encoder::new());
        for &(start, length) in cuts {
            cut(&self.bytes, start, length, &mut value);
            match stored {
                Stored::Snappy => column.append_value(encoder.compress_vec(&value).unwrap()),
                Stored::Framed => {
                    let mut writer = snap::write::FrameEncoder::new(Vec::new());
                    writer.write_all(&value).unwrap();
                    column.append_value(writer.into_inner().unwrap());
                }
                _ => column.append_value(&value),
            }
        }
        Arc::new(column.finish())
    }

    /// Sketches of 2 KiB from each cut's start on, less the last `shift` bytes.
    fn sketches(&self, cuts: &[(usize, usize)], shift: usize) -> ArrayRef {
        let cuts: Vec<_> = cuts.iter().map(|&(start, _)| (start, 2 * KIB - shift)).collect();
        let mut options = Options::default();
        options.device = Device::Cpu;
        let parameters = Parameters::bytes(8, 2048, 6, 12_345).unwrap();
        sketch_rows(&mut Executor::new(options), &self.column(&cuts, Stored::Plain), parameters)
            .unwrap()
    }
}

/// At the formats' usual levels, and with their checksums.
pub fn compressed(values: &dyn Array, formats: Choice<Format>) -> LargeBinaryArray {
    codec::compress(&mut Executor::default(), values, formats, None).unwrap().as_binary().clone()
}

/// Draws numbers below a bound, the same on every run.
pub fn random(mut seed: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 32) as usize % bound
    }
}

/// Makes `row` the `length` bytes from `start` on. They go round at the end.
pub fn cut(bytes: &[u8], mut start: usize, length: usize, row: &mut Vec<u8>) {
    row.clear();
    while row.len() < length {
        row.extend_from_slice(&bytes[start..bytes.len().min(start + length - row.len())]);
        start = 0;
    }
}

/// All that are at or under `path`, in order.
pub fn read_files(path: &Path) -> Result<Vec<Vec<u8>>> {
    if path.is_file() {
        return Ok(vec![fs::read(path)?]);
    }
    let mut paths =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths.iter().map(|path| read_files(path)).collect::<Result<Vec<_>>>()?.concat())
}

/// A partition for each core, of a table with the values of some rows as `b`, and their numbers as `g`.
pub fn numbered(
    rows: usize,
    values: impl Fn(Range<usize>) -> ArrayRef + Sync,
) -> Vec<Vec<RecordBatch>> {
    let batch = |own: Range<usize>| {
        let ids = Arc::new(Int32Array::from_iter_values(own.clone().map(|row| row as i32)));
        RecordBatch::try_from_iter([("b", values(own)), ("g", ids as _)]).unwrap()
    };
    let partition = |core: usize| {
        let (start, end) = (rows * core / cores(), rows * (core + 1) / cores());
        (start..end)
            .step_by(BATCH_ROWS)
            .map(|first| batch(first..end.min(first + BATCH_ROWS)))
            .collect()
    };
    thread::scope(|scope| {
        let builders: Vec<_> =
            (0..cores()).map(|core| scope.spawn(move || partition(core))).collect();
        builders.into_iter().map(|builder| builder.join().unwrap()).collect()
    })
}
