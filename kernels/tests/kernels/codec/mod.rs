//! `decompress` on the columns of a pipeline, against what the formats' libraries were given.

mod damage;
mod outside;
mod round_trips;
mod writers;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use bytefusion_kernels::codec::{self, Format, Request};
use bytefusion_kernels::pipeline::Column;
use bytefusion_kernels::{Choice, Device, Executor, Options};

use crate::columns::{Rows, binary, byte_rows};
use crate::options;
use crate::pipeline::in_pieces_with;

/// Values to decompress, each with its format.
struct Batch {
    array: ArrayRef,
    formats: Vec<Option<Format>>,
    dictionary: Vec<u8>,
    options: Options,
}

fn texts(array: &dyn Array) -> Vec<Option<String>> {
    array.as_string::<i32>().iter().map(|text| text.map(String::from)).collect()
}

impl Batch {
    fn new(values: impl IntoIterator<Item = (Vec<u8>, Format)>) -> Self {
        let (values, formats): (Vec<_>, _) =
            values.into_iter().map(|(value, format)| (value, Some(format))).unzip();
        Self {
            array: Arc::new(binary(values)),
            formats,
            dictionary: Vec::new(),
            options: options(),
        }
    }

    fn auto(mut self) -> Self {
        self.formats.fill(Some(Format::Auto));
        self
    }

    fn on_cpu(&self) -> Self {
        let mut options = self.options;
        options.device = Device::Cpu;
        Self {
            array: Arc::clone(&self.array),
            formats: self.formats.clone(),
            dictionary: self.dictionary.clone(),
            options,
        }
    }

    /// The result, and how many rows the GPU has handed back.
    fn run(
        &self,
        call: impl Fn(&mut Executor, &Column, Request) -> bytefusion_kernels::Result<Column>,
    ) -> (ArrayRef, u64) {
        let (array, [cpu, gpu]) =
            in_pieces_with(self.options, &self.array, |executor, column, rows| {
                call(
                    executor,
                    column,
                    Request {
                        format: Choice::Each(&self.formats[rows]),
                        dictionary: &self.dictionary,
                    },
                )
            });
        (array, if gpu.rows > 0 && self.options.device == Device::Gpu { cpu.rows } else { 0 })
    }

    fn counted(&self) -> (Rows, u64) {
        let (array, handed_back) = self.run(|executor, column, request| {
            codec::decompress(executor, column.into(), request, false)
        });
        (byte_rows(&array), handed_back)
    }

    fn bytes(&self) -> Rows {
        self.counted().0
    }

    fn errors(&self) -> Vec<Option<String>> {
        texts(
            &self
                .run(|executor, column, request| {
                    codec::error(executor, column.into(), request).map(Column::from)
                })
                .0,
        )
    }

    /// The kind of each error, or nothing.
    fn kinds(&self) -> Vec<String> {
        self.errors()
            .iter()
            .map(|error| error.as_deref().unwrap_or(":").split(':').next().unwrap().into())
            .collect()
    }

    fn names(&self) -> Vec<Option<String>> {
        texts(
            &self
                .run(|executor, column, _| codec::format(executor, column.into()).map(Column::from))
                .0,
        )
    }

    /// Also that the kernels have taken every row.
    #[track_caller]
    fn assert_gives(&self, wanted: &[Vec<u8>]) {
        let (found, handed_back) = self.counted();
        assert_eq!(found.len(), wanted.len());
        for (row, (found, wanted)) in found.iter().zip(wanted).enumerate() {
            let lengths = (found.as_ref().map(Vec::len), wanted.len());
            assert!(
                found.as_ref() == Some(wanted),
                "row {row} as {:?}: {lengths:?} bytes",
                self.formats[row]
            );
        }
        assert_eq!(handed_back, 0, "of {} rows, the first in {:?}", wanted.len(), self.formats[0]);
    }
}

fn compress(value: &[u8], format: Format, level: Option<i64>) -> Vec<u8> {
    let written =
        codec::compress(&mut crate::on_cpu(), &binary([value]), format.into(), level).unwrap();
    byte_rows(&written).remove(0).unwrap()
}
