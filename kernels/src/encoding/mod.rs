//! Detection of text encodings.

mod cpu;
mod gpu;
mod ids;

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int32Array};

pub use ids::name;

use crate::column::{Column, Values};
use crate::device::{DeviceColumn, Module, Worker};
use crate::executor::Job;
use crate::names::choose;
use crate::{Error, Executor, Result};

/// How an encoding is detected.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// From certain evidence: a byte-order mark, ISO-2022-JP escapes, plain UTF-16 or UTF-32,
    /// strictly valid ASCII or UTF-8, or control bytes. Any other text is `windows-1252`.
    #[default]
    Auto,
    /// From byte counts alone, by the rule of vyre's `encodex`. It only gives `ascii`, `utf-8`,
    /// `utf-16le` and `windows-1252`.
    Histogram,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("method", name, &[("auto", Self::Auto), ("histogram", Self::Histogram)])
    }
}

/// The id of each value's encoding, as Int32. Any bytes get one; see [`name`].
pub fn encoding_id(executor: &mut Executor, array: &dyn Array, method: Method) -> Result<ArrayRef> {
    let column = Column::new(array)?;
    let ids = Vec::with_capacity(column.values.len());
    let mut job = Detect { method, ids };
    executor.run(&mut job, [&column.values])?;
    let ids = job.ids.into_iter().map(i32::from).collect();
    column.expand(Arc::new(Int32Array::new(ids, column.values.nulls().cloned())))
}

struct Detect {
    method: Method,
    ids: Vec<u8>,
}

impl Job<1> for Detect {
    const MODULE: &Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        match self.method {
            Method::Auto => "encoding by evidence",
            Method::Histogram => "encoding by histogram",
        }
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        self.ids.truncate(rows.start);
        self.ids.extend(values.iter(rows).map(match self.method {
            Method::Auto => cpu::by_evidence,
            Method::Histogram => cpu::by_histogram,
        }));
        Ok(())
    }

    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize {
        rows.len() + gpu::scratch_bytes(bytes)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        _: Range<usize>,
    ) -> Result<()> {
        worker.download(&gpu::detect(worker, column, self.method)?, &mut self.ids)
    }
}
