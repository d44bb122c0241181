//! Any bytes in each compression format, and valid values with a byte changed.
#![no_main]

use arrow_array::cast::AsArray;
use arrow_array::{Array, LargeBinaryArray};
use bytefusion_kernels::codec::{self, Format, Request};
use bytefusion_kernels::{Device, Executor, Options};

const LIMIT: usize = 1 << 20;

/// Those that have checksums come first.
const NAMES: [&str; 12] = [
    "gzip",
    "zlib",
    "zstd",
    "lz4",
    "bzip2",
    "xz",
    "deflate",
    "lz4_raw",
    "lz4_hadoop",
    "snappy",
    "brotli",
    "none",
];
const CHECKED: usize = 6;

fn executor() -> Executor {
    let mut options = Options::default();
    (options.device, options.max_decompressed_bytes) = (Device::Cpu, LIMIT as u64);
    Executor::new(options)
}

fn read(value: &[u8], format: Format) -> Option<Vec<u8>> {
    let (array, request) = (
        LargeBinaryArray::from_vec(vec![value]),
        Request { format: format.into(), dictionary: &[] },
    );
    let bytes = codec::decompress(&mut executor(), (&array).into(), request, false).unwrap();
    let bytes = bytes.array().unwrap().as_binary::<i64>().iter().next().unwrap().map(Vec::from);
    assert_eq!(
        codec::error(&mut executor(), (&array).into(), request).unwrap().is_null(0),
        bytes.is_some()
    );
    bytes.inspect(|bytes| assert!(bytes.len() <= LIMIT))
}

libfuzzer_sys::fuzz_target!(|case: (u8, u16, u8, &[u8])| {
    let (choice, at, change, value) = case;
    let choice = usize::from(choice) % NAMES.len();
    let format: Format = NAMES[choice].parse().unwrap();
    read(value, format);
    read(value, Format::Auto);

    let level = matches!(format, Format::Xz | Format::Bzip2).then_some(1);
    let written = codec::compress(
        &mut executor(),
        &LargeBinaryArray::from_vec(vec![value]),
        format.into(),
        level,
    )
    .unwrap();
    let mut written = written.as_binary::<i64>().value(0).to_vec();
    assert_eq!(read(&written, format).as_deref(), Some(value));
    let at = usize::from(at) % written.len().max(1);
    written.get_mut(at).into_iter().for_each(|byte| *byte ^= change);
    if let Some(found) = read(&written, format).filter(|_| choice < CHECKED) {
        assert_eq!(found, value);
    }
});
