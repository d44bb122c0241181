//! What the targets share.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray};
use bytefusion_kernels::{Device, Executor, Options};

/// On the CPU, unless `BYTEFUSION_DEVICE` names another device.
pub fn executor() -> Executor {
    let mut options = Options::default();
    options.device =
        std::env::var("BYTEFUSION_DEVICE").map_or(Device::Cpu, |name| name.parse().unwrap());
    Executor::new(options)
}

pub fn one_row(value: &[u8]) -> LargeBinaryArray {
    LargeBinaryArray::from_iter_values([value])
}

pub fn first_row(array: ArrayRef) -> Option<Vec<u8>> {
    array.to_data().validate_full().unwrap();
    array.is_valid(0).then(|| match array.as_binary_view_opt() {
        Some(views) => views.value(0).to_vec(),
        None => array.as_binary::<i64>().value(0).to_vec(),
    })
}

/// The number of buckets, if this is a sketch as `docs/formats.md` describes it.
pub fn buckets(sketch: &[u8]) -> Option<usize> {
    let &[b'B', b'F', b'S', 1, kind @ 1..=3, k, 5 | 6, bits @ 2..=16, ..] = sketch else {
        return None;
    };
    let is_whole =
        (1..=[31, 8, 1][usize::from(kind) - 1]).contains(&k) && sketch.len() == 16 + (2 << bits);
    is_whole.then_some(1 << bits)
}
