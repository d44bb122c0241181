use bytefusion_kernels::snappy::{self, Format, Format::*, decode};
use bytefusion_kernels::{Choice, Error};

use super::reference::{FRAMED, XERIAL};
use super::texts;
use crate::columns::binary;
use crate::executor;

fn reason(value: &[u8], format: Format) -> String {
    texts(&snappy::error(&mut executor(), &binary([value]), format).unwrap()).remove(0).unwrap()
}

#[test]
fn each_kind_of_damage_to_a_container_is_named_with_its_offset() {
    let framed = |rest: &[u8]| [FRAMED, rest].concat();
    let xerial = |rest: &[u8]| [XERIAL, b"\0\0\0\x01\0\0\0\x01", rest].concat();
    let cases = [
        (Framed, b"\x02\x04hi".to_vec(), "bad_magic", 0),
        (Framed, FRAMED[..7].to_vec(), "truncated", 0),
        (Framed, framed(b"\xff\x06\0\0sNaPPY"), "bad_magic", 10),
        (Framed, framed(b"\x7f\0\0\0"), "reserved_chunk", 10),
        (Framed, framed(b"\xfe\x02\0\0x"), "truncated", 14),
        (Framed, framed(b"\x01\x03\0\0abc"), "truncated", 14),
        (Framed, framed(b"\x01\x06\0\0\0\0\0\0hi"), "bad_checksum", 14),
        (Framed, framed(b"\0\x07\0\0\0\0\0\0\x81\x80\x04"), "chunk_too_large", 10),
        (Framed, framed(&[&b"\x01\x05\0\x01"[..], &[0; 65_541]].concat()), "chunk_too_large", 10),
        (Xerial, b"\x02\x04hi".to_vec(), "bad_magic", 0),
        (Xerial, xerial(b"\x82SNAFU!!"), "bad_magic", 16),
        (Xerial, xerial(b"\0\0\0\0"), "truncated", 20),
        (Xerial, xerial(b"\0\0\0\x03\x04\x01\x01\0\0"), "bad_offset", 21),
        (Hadoop, b"\0\0\0\x03\0\0\0\x04\x02\x04hi".to_vec(), "truncated", 12),
        (Hadoop, b"\0\0\0\x01\0\0\0\x04\x02\x04hi".to_vec(), "length_mismatch", 4),
        (Iwa, b"\0\x04\0\0\x02\x04hi\x01".to_vec(), "reserved_chunk", 8),
        (Avro, b"\x02\x04hi\0\0\0\0".to_vec(), "bad_checksum", 4),
        (Avro, b"\x05\x00a\x01\x01\0".to_vec(), "truncated", 5),
        (Avro, b"\0".to_vec(), "truncated", 1),
        (Blocks, b"\x02\x81\x80\x04".to_vec(), "bad_block_size", 1),
        (Blocks, b"\x02\x02\x03\0\0\0\x04hi!".to_vec(), "trailing_bytes", 9),
        (Blocks, b"\xff\xff\xff\xff\x0f\x01\x02\0\0\0\0a".to_vec(), "truncated", 12),
    ];
    for (format, value, kind, at) in cases {
        let error = decode(&mut executor(), &binary([&value]), format).unwrap_err();
        let Error::Data { cause, offset, .. } = &error else { panic!("{error}") };
        assert!(cause.starts_with(&format!("{kind}: ")) && *offset == at, "{format}: {error}");
        assert_eq!(reason(&value, format), format!("{cause} (at byte {at})"));
    }
    for format in [Auto, Raw, Framed, Xerial, Hadoop, Iwa, Avro, Blocks] {
        assert!(reason(b"", format).starts_with("truncated: the value is empty"));
    }
}

#[test]
fn auto_blames_the_layout_that_got_furthest() {
    let padded = [&b"\x0a\x240123456789"[..], &[0; 1000]].concat();
    let cases: [(&[u8], &str, &str); 8] = [
        (b"\x02\x04hi\0\0\0", "trailing_bytes", "raw"),
        (b"\x02\x04hi\0\0\0\0", "bad_checksum", "avro"),
        (b"\0\0\0\x02\0\0\0\x04\x02\x04h", "truncated", "hadoop"),
        (b"\0\x01\0\0\0\0\x10\0\x80\x80\x04", "truncated", "hadoop"),
        (b"\0\x09\0\0\x07\x18abcdef", "truncated", "iwa"),
        (b"\0\x03\0\0\x04\x01\x01", "bad_offset", "iwa"),
        (b"\xff\x06\0\0sNaPpY\x02\0\0\0", "reserved_chunk", "framed"),
        (&padded, "trailing_bytes", "raw"),
    ];
    for (value, kind, layout) in cases {
        let reason = reason(value, Auto);
        assert!(
            reason.starts_with(kind) && reason.contains(&format!("read as '{layout}'")),
            "{reason}"
        );
    }
}

#[test]
fn other_files_are_named_as_what_they_are() {
    let cases: [(&[u8], &str); 6] = [
        (b"PAR1", "a Parquet file"),
        (b"Obj\x01", "a whole Avro file"),
        (b"\xff\x06\0sNaPpY", "an obsolete draft"),
        (b"snappy\0", "snappy-in-java"),
        (b"SNZ\x01", "snzip"),
        (b"\x1f\x8b\x08", "gzip"),
    ];
    for (start, name) in cases {
        for (format, length) in [(Auto, 20), (Auto, 2000), (Hadoop, 20)] {
            let reason = reason(&[start, &vec![7; length]].concat(), format);
            assert!(reason.contains(name), "{reason}");
        }
    }
    assert!(reason(&b"{\"plain\": 1}".repeat(100), Auto).contains("does not look like Snappy"));
    assert!(reason(b"\0\0\0\x02\0\0\0\x04\x02\x04hi", Raw).contains("it decodes as 'hadoop'"));
}

#[test]
fn the_first_bad_row_is_reported_whatever_its_format() {
    let values = binary([&b"\0"[..], b"framed?", b"raw?"]);
    let formats = [Raw, Framed, Raw].map(Some);
    let error = decode(&mut executor(), &values, Choice::Each(&formats)).unwrap_err();
    assert!(error.to_string().starts_with("bad_magic"), "{error}");
}
