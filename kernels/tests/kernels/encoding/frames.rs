//! Short compressed values. frames.tsv has what the usual tools make of a few words.

use std::io::Write;

use bytefusion_kernels::encoding::Method;

use super::detect;
use super::detection::check_against_the_reference;
use super::texts::{TEXTS, encode};
use crate::columns::{Random, binary};
use crate::outside::unhex;

fn frames() -> Vec<Vec<u8>> {
    let lines = include_str!("frames.tsv").lines();
    let mut frames: Vec<_> =
        lines.map(|line| unhex(&line.split_once('\t').unwrap().1.into())).collect();
    let text = TEXTS[0].text.as_bytes();
    frames.push([b"\x5a\x2a\x4d\x18\x64\0\0\0", text].concat());
    frames.push([b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", text, text].concat());
    let mut snappy = snap::write::FrameEncoder::new(Vec::new());
    snappy.write_all(text).unwrap();
    frames.push(snappy.into_inner().unwrap());
    frames
}

#[test]
fn a_short_frame_is_binary_even_if_it_holds_its_text_as_it_is() {
    let frames = frames();
    assert_eq!(detect(&binary(&frames), Method::Auto), vec![Some("binary"); frames.len()]);
}

#[test]
fn cut_and_changed_frames_match_the_reference() {
    let (mut random, mut values) = (Random(21), Vec::new());
    for frame in frames() {
        for at in 0..frame.len() {
            let mut changed = frame.clone();
            changed[at] ^= 1 << random.below(8);
            values.extend([frame[..at].to_vec(), changed]);
        }
    }
    assert!(check_against_the_reference(&values).len() > 3);
}

#[test]
fn text_that_starts_like_zlib_stays_text() {
    let (mut random, mut values) = (Random(22), Vec::new());
    for start in ["x^", "HK", "8O", "XG", "hC", "(S"] {
        let letter = |random: &mut Random| b' ' + random.below(95) as u8;
        values.extend((0..5000).map(|row| {
            start.bytes().chain((0..row % 40).map(|_| letter(&mut random))).collect::<Vec<_>>()
        }));
    }
    assert!(detect(&binary(values), Method::Auto).iter().all(|&found| found == Some("ascii")));

    let cases = [
        ("x^2 + y^2 = r² für jeden Punkt", "windows-1252"),
        ("x^2 ≥ 0", "utf-8"),
        ("x\u{1}7\u{1}Ann", "ascii"),
        ("幸せな一日でした", "utf-16le"),
    ];
    let values = binary(cases.map(|(text, encoding)| encode(text, encoding)));
    assert_eq!(detect(&values, Method::Auto), cases.map(|(_, encoding)| Some(encoding)));
}
