//! A patch gives its child, and a changed one gives that child or an error.
#![no_main]

use arrow_array::cast::AsArray;
use bytefusion_fuzz::{executor, first_row, one_row};
use bytefusion_kernels::sketch;
use libfuzzer_sys::arbitrary::{self, Arbitrary};

#[derive(Debug, Arbitrary)]
struct Case<'a> {
    size: u8,
    /// Places and new bytes: of the child's registers, and then of the patch.
    changes: Vec<(u16, u8)>,
    damage: Vec<(u16, u8)>,
    length: Option<u16>,
    registers: &'a [u8],
}

fn change(bytes: &mut [u8], changes: &[(u16, u8)]) {
    for &(at, byte) in changes {
        bytes[usize::from(at) % bytes.len()] = byte;
    }
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    let bits = 2 + case.size % 9;
    let mut base = [&b"BFS\x01\x02\x08\x06"[..], &[bits], &[0; 8], case.registers].concat();
    base.resize(16 + (2 << bits), 0);
    let mut child = base.clone();
    change(&mut child[16..], &case.changes);

    let delta = sketch::delta(&mut executor(), &one_row(&base), &one_row(&child)).unwrap();
    let mut patch = first_row(delta.as_struct().column_by_name("patch").unwrap().clone()).unwrap();
    let apply = |patch: &[u8]| {
        sketch::patch(&mut executor(), &one_row(&base), &one_row(patch)).ok().and_then(first_row)
    };
    assert_eq!(apply(&patch).as_ref(), Some(&child));

    let fingerprint = patch[16..24].to_vec();
    change(&mut patch, &case.damage);
    patch.resize(case.length.map_or(patch.len(), usize::from), 0);
    // With another child's fingerprint, it can be a sound patch for that one.
    if let Some(found) = apply(&patch).filter(|_| patch[16..24] == fingerprint) {
        assert_eq!(found, child);
    }
});
