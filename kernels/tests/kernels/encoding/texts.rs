//! Sentences that were written for these tests, in the encodings that sentences.tsv lists.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use bytefusion_kernels::encoding::{Encoding, Source, to_utf8};
use bytefusion_kernels::{Device, Executor, Options};

pub struct Text {
    pub encoding: &'static str,
    pub text: &'static str,
    pub bytes: Vec<u8>,
}

/// What each byte stands for by itself. Another test checks that against Python.
pub fn characters(encoding: Encoding) -> Vec<String> {
    let mut options = Options::default();
    options.device = Device::Cpu;
    let bytes = LargeBinaryArray::from_iter_values((0..=255).map(|byte| [byte]));
    let text = to_utf8(&mut Executor::new(options), &bytes, Source::Given(encoding)).unwrap();
    text.as_string_view().iter().map(|character| character.unwrap().into()).collect()
}

fn as_java_writes(unit: u16) -> Vec<u8> {
    let six_bits = |shift: u16| 0x80 | (unit >> shift & 0x3f) as u8;
    match unit {
        1..0x80 => vec![unit as u8],
        0 | 0x80..0x800 => vec![0xc0 | (unit >> 6) as u8, six_bits(0)],
        _ => vec![0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)],
    }
}

pub fn encode(text: &str, name: &str) -> Vec<u8> {
    match (name, encoding_rs::Encoding::for_label(name.as_bytes())) {
        ("utf-16le", _) => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ("utf-16be", _) => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ("utf-32le", _) => text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
        ("utf-32be", _) => text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
        ("cesu-8", _) => text.encode_utf16().flat_map(as_java_writes).collect(),
        (_, Some(encoding)) => {
            let (bytes, _, is_lossy) = encoding.encode(text);
            assert!(!is_lossy, "{name} cannot hold {text}");
            bytes.into()
        }
        (_, None) => {
            let pairs = characters(name.parse().unwrap()).into_iter().zip(0..=255u8);
            let bytes: HashMap<_, _> = pairs.collect::<Vec<_>>().into_iter().rev().collect();
            text.chars().map(|character| bytes[&character.to_string()]).collect()
        }
    }
}

pub static TEXTS: LazyLock<Vec<Text>> = LazyLock::new(|| {
    let lines = include_str!("sentences.tsv").lines().map(|line| line.split_once('\t').unwrap());
    let each = |(names, text): (&'static str, &'static str)| {
        names.split(' ').map(move |encoding| Text { encoding, text, bytes: encode(text, encoding) })
    };
    lines.flat_map(each).collect()
});
