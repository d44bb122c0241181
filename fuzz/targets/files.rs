//! Any bytes as a blob to carve, as an archive, and as text. Seed it with `tests/files`.
#![no_main]

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bytefusion_fuzz::one_row;
use bytefusion_kernels::files::archive::archive_members;
use bytefusion_kernels::files::{Characters, find_files, find_strings};
use bytefusion_kernels::{Device, Executor, Options, bytes};

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    let mut options = Options::default();
    (options.device, options.max_decompressed_bytes) = (Device::Cpu, 1 << 20);
    let (executor, array) = (&mut Executor::new(options), &one_row(value));

    let files = find_files(executor, array.into()).unwrap().as_list::<i32>().value(0);
    let [starts, lengths] =
        [0, 1].map(|field| files.as_struct().column(field).as_primitive::<Int64Type>().values());
    let bounds = starts.iter().zip(lengths).flat_map(|(&start, length)| [start, start + length]);
    assert!(bounds.chain([value.len() as i64]).is_sorted() && !lengths.contains(&0));

    archive_members(executor, array.into(), false).unwrap().to_data().validate_full().unwrap();
    for characters in [Characters::Ascii, Characters::Utf8, Characters::Utf16Le] {
        find_strings(executor, array.into(), 2, characters)
            .unwrap()
            .to_data()
            .validate_full()
            .unwrap();
    }
    // The rules take a hundred times as long as the rest.
    if value.len().is_multiple_of(64) {
        assert!(
            bytes::file_types(executor, array.into(), bytes::Method::Magic).unwrap().is_valid(0)
        );
    }
});
