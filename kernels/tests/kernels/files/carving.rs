//! `find_files` on the files of `scripts/file_fixtures.py`, which real tools have made.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use bytefusion_kernels::bytes::file_type;
use bytefusion_kernels::files::find_files;
use bytefusion_kernels::{Executor, codec};
use proptest::prelude::*;

use crate::columns::*;
use crate::{executor, options};

/// A position, a length and a type.
type File = (usize, usize, String);

pub struct Sample {
    name: String,
    pub bytes: Vec<u8>,
    media_type: String,
}

impl Sample {
    fn at(&self, position: usize) -> File {
        (position, self.bytes.len(), self.media_type.clone())
    }
}

pub fn samples() -> Vec<Sample> {
    let mut folders = ["tests/files/carved", "../tests/files/carved"].into_iter().map(Path::new);
    let mut paths: Vec<_> = folders
        .find_map(|folder| folder.read_dir().ok())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let sample = |path: &std::path::PathBuf| {
        let media_type = match path.extension().unwrap().to_str().unwrap() {
            "jpg" => "image/jpeg".into(),
            ending @ ("png" | "gif") => format!("image/{ending}"),
            ending @ ("pdf" | "zip" | "zlib") => format!("application/{ending}"),
            "gz" => "application/gzip".into(),
            "zst" => "application/zstd".into(),
            "bz2" => "application/x-bzip2".into(),
            "elf" => "application/x-executable".into(),
            "exe" => "application/vnd.microsoft.portable-executable".into(),
            "sqlite" => "application/vnd.sqlite3".into(),
            "pem" => "application/x-pem-file".into(),
            ending => format!("application/x-{ending}"),
        };
        Sample {
            name: path.file_name().unwrap().display().to_string(),
            bytes: std::fs::read(path).unwrap(),
            media_type,
        }
    };
    paths.iter().map(sample).collect()
}

fn sample(name: &str) -> Sample {
    samples().into_iter().find(|sample| sample.name == name).unwrap()
}

fn found_with(mut executor: Executor, array: &dyn Array) -> Vec<Option<Vec<File>>> {
    let lists = find_files(&mut executor, array.into()).unwrap();
    lists.to_data().validate_full().unwrap();
    let files = |list: ArrayRef| {
        let list = list.as_struct();
        let number =
            |column, row| list.column(column).as_primitive::<Int64Type>().value(row) as usize;
        let file = |row| {
            (number(0, row), number(1, row), list.column(2).as_string::<i32>().value(row).into())
        };
        (0..list.len()).map(file).collect()
    };
    lists.as_list::<i32>().iter().map(|list| list.map(files)).collect()
}

fn found(values: &[Vec<u8>]) -> Vec<Vec<File>> {
    found_with(executor(), &binary(values)).into_iter().flatten().collect()
}

#[test]
fn each_file_is_found_whole_and_named_as_by_file_type() {
    let samples = samples();
    let types: std::collections::HashSet<_> =
        samples.iter().map(|sample| &sample.media_type).collect();
    assert_eq!(types.len(), 20);
    for sample in &samples {
        assert_eq!(found(std::slice::from_ref(&sample.bytes)), [[sample.at(0)]], "{}", sample.name);
        let named = file_type(&mut executor(), &binary([&sample.bytes])).unwrap();
        let named = named.as_string::<i32>().value(0);
        assert!(
            [&sample.media_type, "application/octet-stream"].contains(&named),
            "{}: {named}",
            sample.name
        );
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn files_among_other_bytes_are_cut_out_exactly(seed: u64) {
        let (mut random, samples) = (Random(seed), samples());
        let (mut rows, mut wanted) = (vec![None, Some(Vec::new())], vec![None, Some(Vec::new())]);
        for _ in 0..3 {
            let (mut value, mut files) = (Vec::new(), Vec::<File>::new());
            for _ in 0..random.below(30) {
                let (sample, gap) = (&samples[random.below(samples.len())], random.below(300) * random.below(2));
                // Zeros would be the padding of an archive, and members that touch are one file.
                let gap = gap + usize::from(files.last().is_some_and(|last| last.2 == sample.media_type));
                value.extend(match random.below(3) {
                    0 => vec![0xff; gap],
                    1 => random.words(gap).into_iter().map(|byte| byte | 0x40).collect(),
                    _ => random.bytes(gap).into_iter().map(|byte| byte | 0x80).collect(),
                });
                files.push(sample.at(value.len()));
                value.extend(&sample.bytes);
            }
            rows.push(Some(value));
            wanted.push(Some(files));
        }
        for array in layouts(&rows).iter().rev().take(3) {
            assert_eq!(found_with(executor(), array), wanted);
        }
    }

    #[test]
    fn damaged_files_give_parts_of_the_value_in_order(seed: u64) {
        let mut random = Random(seed);
        let mut damaged = |sample: &Sample| {
            let mut bytes = sample.bytes.clone();
            for _ in 0..1 + random.below(4) {
                let from_edge = random.below(bytes.len()) >> random.below(6);
                let at = [from_edge, bytes.len() - 1 - from_edge][random.below(2)];
                bytes[at] = [0, 0xff, random.next() as u8][random.below(3)];
            }
            bytes
        };
        let values: Vec<_> = samples().iter().flat_map(|sample| [(); 8].map(|()| damaged(sample))).collect();
        for (value, files) in values.iter().zip(found(&values)) {
            let bounds = files.iter().flat_map(|file| [file.0, file.0 + file.1]);
            assert!(bounds.chain([value.len()]).is_sorted() && files.iter().all(|file| file.1 > 0));
        }
    }
}

#[test]
fn a_file_that_is_cut_is_not_whole() {
    // These have shorter forms: without padding, a line end, an update, symbols or a member.
    let shorter = ["tar", "cpio", "squashfs", "pem", "pdf", "symbols.exe"];
    for sample in samples() {
        let cuts: Vec<_> = (0..sample.bytes.len())
            .rev()
            .step_by(7)
            .map(|end| sample.bytes[..end].to_vec())
            .collect();
        let whole = |files: &&Vec<File>| files.first().is_some_and(|file| file.0 == 0);
        let mut lengths: Vec<_> =
            found(&cuts).iter().filter(whole).map(|files| files[0].1).collect();
        lengths.dedup();
        let has_shorter = sample.name.starts_with("series")
            || shorter.iter().any(|ending| sample.name.ends_with(ending));
        assert!(lengths.len() <= if has_shorter { 4 } else { 0 }, "{}: {lengths:?}", sample.name);
    }
}

#[test]
fn a_file_is_found_after_false_starts_of_its_own_format() {
    for sample in samples() {
        let signature = match sample.media_type.as_str() {
            "application/zip" => &sample.bytes[sample.bytes.len() - 40..],
            "application/x-tar" => &sample.bytes[257..263],
            _ => &sample.bytes[..4],
        };
        let value = [signature.repeat(20_000), vec![0xff; 70_000], sample.bytes.clone()].concat();
        let wanted = sample.at(value.len() - sample.bytes.len());
        assert_eq!(found(&[value]), [[wanted]], "{}", sample.name);
    }
}

#[test]
fn a_file_is_found_after_a_copy_that_is_cut() {
    // Nothing in the others shows a cut, or their first half is a file.
    let endings = [
        "png",
        "jpg",
        "zip",
        "zlib",
        "zst",
        "lz4",
        "xz",
        "lzma",
        "uimage",
        "pem",
        "named.gz",
        "blocks.bz2",
        "plain.pdf",
    ];
    for sample in
        samples().iter().filter(|sample| endings.iter().any(|ending| sample.name.ends_with(ending)))
    {
        let half = sample.bytes.len() / 2;
        let files = found(&[[&sample.bytes[..half], &sample.bytes].concat()]).remove(0);
        assert_eq!(files.last(), Some(&sample.at(half)), "{}", sample.name);
    }
}

/// Each start reads on to the end of the value, so without a bound this would take hours.
#[test]
fn false_starts_that_reach_far_take_linear_time() {
    let starts: [&[u8]; 4] = [
        b"%PDF-1.4\n1 0 obj stream\n",
        b"\x78\x01\0\x07\0\xf8\xff\0\0\0\0\0",
        b"GIF89a\0\0\0\0\0\0\0!\xfe\x0f",
        b"\xff\xd8\xff\xfe\0\x04",
    ];
    let values = starts.map(|start| start.repeat((4 << 20) / start.len()));
    assert_eq!(found(&values).concat(), []);
    let whole = b"%PDF-1.4\n1 0 obj stream\nstartxref 1\n%%EOF\n";
    assert_eq!(found(&[whole.repeat(20_000)])[0][0], (0, whole.len(), "application/pdf".into()));
}

#[test]
fn random_bytes_hold_nothing() {
    assert_eq!(found(&[Random(1).bytes(32 << 20)]), [[]]);
}

#[test]
fn a_zip_is_found_after_a_program_that_its_offsets_count() {
    let (program, mut zip) = (sample("narrow.exe"), sample("streamed.zip"));
    let places = |mark: &[u8], field: usize| {
        Vec::from_iter(
            (0..zip.bytes.len())
                .filter(|&at| zip.bytes[at..].starts_with(mark))
                .map(|at| at + field),
        )
    };
    for at in [places(b"PK\x01\x02", 42), places(b"PK\x05\x06", 16)].concat() {
        let offset = zip.bytes[at..].first_chunk_mut().unwrap();
        *offset = (u32::from_le_bytes(*offset) + program.bytes.len() as u32).to_le_bytes();
    }
    let both = [&program.bytes[..], &zip.bytes].concat();
    assert_eq!(found(&[both]), [[program.at(0), zip.at(program.bytes.len())]]);
}

#[test]
fn a_stream_that_gives_more_than_the_limit_is_left_out() {
    for format in ["gzip", "zlib", "zstd", "lz4", "xz"] {
        let bomb = codec::compress(
            &mut executor(),
            &binary([vec![7; 1 << 20]]),
            format.parse::<codec::Format>().unwrap().into(),
            None,
        )
        .unwrap();
        let counts = [1 << 20, (1 << 20) - 1].map(|limit| {
            let mut options = options();
            options.max_decompressed_bytes = limit;
            found_with(Executor::new(options), &bomb)[0].as_ref().unwrap().len()
        });
        assert_eq!(counts, [1, 0], "{format}");
    }
}
