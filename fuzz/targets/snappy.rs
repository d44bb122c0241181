//! Any bytes in each layout, against `snap` and the tests' plain reference.
#![no_main]

#[allow(dead_code, reason = "shared with the kernels' tests")]
#[path = "../../kernels/tests/kernels/snappy/reference.rs"]
mod containers;
#[allow(dead_code, reason = "shared with the kernels' tests")]
#[path = "../../kernels/tests/kernels/reference.rs"]
mod reference;

use std::io::Read;

use arrow_array::{Array, cast::AsArray, types::Int64Type};
use bytefusion_fuzz::{executor, first_row, one_row};
use bytefusion_kernels::snappy::{self, Format, Format::*};

const FORMATS: [Format; 8] = [Auto, Raw, Framed, Xerial, Hadoop, Iwa, Avro, Blocks];

fn check(value: &[u8], format: Format) -> Option<Vec<u8>> {
    let (executor, row) = (&mut executor(), one_row(value));
    let decoded = first_row(snappy::try_decode(executor, &row, format).unwrap());
    assert_eq!(decoded, containers::unwrap(value, format), "{format}");
    assert_eq!(snappy::decode(executor, &row, format).ok().and_then(first_row), decoded);
    assert_eq!(snappy::error(executor, &row, format).unwrap().is_null(0), decoded.is_some());
    let length = snappy::decoded_length(executor, &row, format).unwrap();
    match (format, &decoded) {
        (Auto, _) => {
            let name = containers::detect(value).map(|(layout, _)| layout.to_string());
            let found = snappy::format(executor, &row).unwrap();
            assert_eq!(found.as_string::<i32>().iter().next().unwrap(), name.as_deref());
        }
        (_, Some(plain)) => {
            assert_eq!(length.as_primitive::<Int64Type>().value(0), plain.len() as i64)
        }
        (_, None) => {}
    }

    // `snap` would allocate whatever a block declares, and takes no bytes for an empty stream.
    if format == Raw && snap::raw::decompress_len(value).is_ok_and(|bytes| bytes < 1 << 20) {
        assert_eq!(snap::raw::Decoder::new().decompress_vec(value).ok(), decoded);
    }
    if format == Framed && !value.is_empty() {
        let mut plain = Vec::new();
        if snap::read::FrameDecoder::new(value).read_to_end(&mut plain).is_ok() {
            assert_eq!(Some(plain), decoded);
        }
    }
    decoded
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, at, flip, value @ ..] = input else { return };
    let format = FORMATS[usize::from(choice % 8)];
    check(value, format);

    // Checksums and nested lengths are hard to guess, so it also starts from a valid value.
    let mut encoded =
        first_row(snappy::encode(&mut executor(), &one_row(value), format).unwrap()).unwrap();
    if format != Auto {
        assert_eq!(check(&encoded, format).as_deref(), Some(value));
    }
    let at = usize::from(*at) % encoded.len();
    encoded[at] ^= flip;
    check(&encoded, if choice & 8 == 0 { format } else { Auto });
});
