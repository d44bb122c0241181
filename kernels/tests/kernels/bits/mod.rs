//! Bit strings, against references that keep each bit by itself.

mod equihash;
mod gpu;
mod outside;
mod rows;
mod solve;

pub fn bits_of(value: &[u8]) -> Vec<bool> {
    value.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1 == 1)).collect()
}

fn bytes_of(bits: &[bool]) -> Vec<u8> {
    bits.chunks(8).map(|bits| bits.iter().fold(0, |byte, &bit| 2 * byte + u8::from(bit))).collect()
}

fn xor(a: &[bool], b: &[bool]) -> Vec<bool> {
    a.iter().zip(b).map(|(a, b)| a != b).collect()
}

pub fn distance(a: &[bool], b: &[bool]) -> i64 {
    a.iter().zip(b).filter(|(a, b)| a != b).count() as i64
}
