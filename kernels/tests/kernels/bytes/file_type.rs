use arrow_array::cast::AsArray;
use bytefusion_kernels::bytes::file_type;

use crate::columns::{Random, binary};
use crate::executor;

const UNKNOWN: &str = "application/octet-stream";

#[track_caller]
fn check(values: impl IntoIterator<Item = impl AsRef<[u8]>>, wanted: &str) {
    let values = binary(values);
    let types = file_type(&mut executor(), &values).unwrap();
    for (value, found) in values.iter().flatten().zip(types.as_string::<i32>()) {
        assert_eq!(found, Some(wanted), "{}", value[..value.len().min(200)].escape_ascii());
    }
}

#[test]
fn a_script_is_named_however_its_first_line_is_spelled() {
    let starts = [
        "#!/bin/",
        "#! /bin/",
        "#!\t /opt/local/bin/",
        "#!/usr/bin/env ",
        "#! /bin/env  -S ",
        "#!/usr/bin/env -i -u HOME LANG=C /bin/",
        "#!/bin/busybox ",
    ];
    for shell in ["sh", "bash", "dash", "ksh93", "mksh", "zsh-5.9", "csh", "fish"] {
        for end in ["", "\n", " -eu\necho hi\n", "\r\n"] {
            check(starts.map(|start| format!("{start}{shell}{end}")), "text/x-shellscript");
        }
    }
    check(["#!/usr/bin/python", "#! /opt/bin/python3.12 -u\n"], "text/x-python");
    check(["#!/usr/bin/perl", "#! /usr/local/bin/perl -w\n"], "text/x-perl");
    let others = ["#!", "#! \n/bin/sh", "#!/usr/bin/env\nsh", "#! /bin/shred", "#![no_std]"];
    check(others.into_iter().chain(["#!/usr/bin/env node sh", " #! /bin/sh"]), UNKNOWN);
}

#[test]
fn svg_is_found_after_any_prolog_and_only_as_the_root() {
    let parts = [
        "\r\n ",
        "<!-- it's not <html> -->",
        "<?xml-stylesheet href='a.css'?>",
        r#"<!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd">"#,
        r#"<!DOCTYPE svg [ <!ENTITY a "<b>]>"> <!-- don't --> <!ENTITY c '>'> ]>"#,
    ];
    let mut random = Random(31);
    for row in 0..200 {
        let middle: String = (0..row % 5).map(|_| parts[random.below(parts.len())]).collect();
        let mark = ["", "\u{feff}"][random.below(2)];
        let declared = format!("{mark}<?xml version=\"1.0\"?>{middle}");
        for root in ["<svg>", "<svg\nwidth='1'/>", "<s:svg xmlns:s='a'>"] {
            check([format!("{declared}{root}"), format!("{mark}{middle}{root}")], "image/svg+xml");
        }
        let others = ["<page><svg/></page>", "<svgs>", "<!-- <svg> -->", "<!-- <svg>", ""];
        check(others.map(|root| format!("{declared}{root}")), "text/xml");
    }
    let after_comment = |bytes| format!("<?xml?><!--{}--><svg>", " ".repeat(bytes));
    check([after_comment(32_000)], "image/svg+xml");
    check([after_comment(33_000)], "text/xml");
    check(["<!DOCTYPE html><svg>"], "text/html");
    check(["see <svg>"], UNKNOWN);
}

#[test]
fn the_frame_after_skippable_ones_names_the_format() {
    let skippable = |kind: u8, bytes: u32| {
        [&[0x50 + kind, 0x2a, 0x4d, 0x18], &bytes.to_le_bytes(), &vec![b'G'; bytes as usize][..]]
            .concat()
    };
    let starts =
        [skippable(0, 4), skippable(15, 0), skippable(3, 70_000), skippable(1, 9).repeat(3)];
    let before = |frame: &[u8]| starts.clone().map(|start| [&start, frame].concat());
    check(before(b"\x28\xb5\x2f\xfd\x20"), "application/zstd");
    check(before(b"\x04\x22\x4d\x18\x64"), "application/x-lz4");
    check(before(b"other"), UNKNOWN);
    let whole = &before(b"\x28\xb5\x2f\xfd")[0];
    check((0..whole.len()).map(|length| &whole[..length]), UNKNOWN);
    check([b"\x50\x2a\x4d\x18\xff\xff\xff\xff\x28\xb5\x2f\xfd"], UNKNOWN);
}

#[test]
fn a_transport_stream_needs_packets_and_not_just_two_letters() {
    for (timestamp, period) in [(0, 188), (4, 192)] {
        let packet =
            |header: &[u8]| [&b"\x07\x07\x07\x07"[..timestamp], header, &[0xff; 184]].concat();
        let (table, video) = (packet(b"G\x40\0\x10"), packet(b"G\x01\0\x17"));
        check([table.repeat(2), video.repeat(3), [table, video.repeat(40)].concat()], "video/mp2t");

        let with_two = |mut value: Vec<u8>| {
            (value[timestamp], value[timestamp + period]) = (b'G', b'G');
            value
        };
        let lengths = [timestamp + period + 1, 300, 2000];
        check(lengths.map(|length| with_two(Random(32).words(length))), UNKNOWN);
        check(lengths.map(|length| with_two(vec![0; length])), UNKNOWN);
    }
    check(["G".repeat(2000), format!("Good{}\n", ".".repeat(183)).repeat(9)], UNKNOWN);
    check([[&b"\x1f\x8b\x08\0G"[..], &[1; 191], b"G"].concat()], "application/gzip");
}
