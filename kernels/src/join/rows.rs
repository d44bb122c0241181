//! Values of one length that lie end to end, on either device.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::device::DeviceColumn;

pub(crate) const LINE_BYTES: usize = 64;

/// How many cache lines are asked for before they are read.
const LINES_AHEAD: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub bytes: &'a [u8],
    /// Never 0.
    pub row_bytes: usize,
}

impl<'a> Rows<'a> {
    pub fn len(self) -> usize {
        self.bytes.len() / self.row_bytes
    }

    #[inline]
    pub fn get(self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.row_bytes..][..self.row_bytes]
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        self.bytes.chunks_exact(self.row_bytes)
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        Self { bytes: &self.bytes[rows.start * self.row_bytes..rows.end * self.row_bytes], ..self }
    }

    /// Visits scattered rows, while the next ones are on their way from memory.
    #[inline(always)]
    pub fn visit(self, rows: &[u32], mut visit: impl FnMut(u32, &'a [u8])) {
        let lines = self.row_bytes.div_ceil(LINE_BYTES).min(LINES_AHEAD);
        let fetch = |&row: &u32| {
            self.get(row as usize).iter().step_by(LINE_BYTES).take(lines).for_each(prefetch);
        };
        let mut ahead = rows.iter();
        ahead.by_ref().take(LINES_AHEAD / lines).for_each(fetch);
        for &row in rows {
            ahead.next().map(fetch);
            visit(row, self.get(row as usize));
        }
    }
}

#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, which changes no memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(item).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}

/// `Rows` in runs.cuh. They start at a multiple of 8, and have a column's padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DeviceRows {
    pub data: u64,
    pub row_bytes: u32,
    pub count: u32,
}

impl DeviceRows {
    /// For a column whose rows have one length, below 4 GiB.
    pub fn of(column: &DeviceColumn) -> Self {
        Self {
            data: column.data::<u8>().address(),
            row_bytes: (column.bytes() / column.rows()) as u32,
            count: column.rows() as u32,
        }
    }

    pub fn len(self) -> usize {
        self.count as usize
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.len());
        let data = self.data + rows.start as u64 * u64::from(self.row_bytes);
        Self { data, count: rows.len() as u32, ..self }
    }
}
