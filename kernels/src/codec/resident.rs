//! Decompresses a column that a pipeline keeps on the GPU. The rows go to the kernels of their formats,
//! and only those that are left are fetched for the CPU.

use arrow_buffer::NullBuffer;

use super::gpu::{Elements, NO_SIGNATURE, REFUSED, SKIPPED};
use super::{Call, Decoded, Format, Goal};
use crate::column::{Column, Operand, check_view_length};
use crate::device::{DeviceColumn, Worker};
use crate::{Choice, Executor, Result, snappy};

/// Which of the columns that are merged has a row's bytes.
#[derive(Clone, Copy)]
enum Origin {
    Kernels,
    Snappy,
    Input,
    Cpu,
}

impl Call<'_> {
    pub(super) fn where_resident(
        &self,
        executor: &mut Executor,
        operand: &Operand,
    ) -> Result<Decoded> {
        let (input, worker) = operand.resident().expect("the caller has checked");
        // The upload stays for other calls, whatever becomes of this one's memory.
        input.on_device(worker)?;
        let mark = worker.mark();
        let decoded = self.route(executor, operand, input)?;
        if !self.keeps_bytes() {
            worker.take_back(mark);
        }
        Ok(decoded)
    }

    fn route(&self, executor: &mut Executor, operand: &Operand, input: &Column) -> Result<Decoded> {
        let on_gpu =
            |worker: &Worker, packed: &DeviceColumn| self.with_kernels(worker, packed, input);
        let (written, statuses) = executor.on_device(operand, on_gpu)?.expect("it has a worker");
        let mut formats: Vec<_> =
            statuses.iter().map(|&status| Format::numbered(status.into())).collect();
        if self.keeps_bytes() && statuses.iter().all(|&status| status <= SKIPPED) {
            return Ok(Decoded { bytes: written, formats, reasons: Vec::new() });
        }
        let rows_where = |is_wanted: &dyn Fn(usize) -> bool| -> Vec<u32> {
            (0..input.rows())
                .filter(|&row| operand.values.is_valid(row) && is_wanted(row))
                .map(|row| row as u32)
                .collect()
        };
        let mut picks: Vec<_> = formats
            .iter()
            .zip(0..)
            .map(|(format, row)| format.map(|_| (Origin::Kernels as u32, row)))
            .collect();
        let length = |row: usize| operand.values.bytes(row..row + 1) as u64;
        let limit = self.options.max_decompressed_bytes;
        for row in rows_where(&|row| {
            self.request.format.get(row) == Some(Format::None) && length(row) <= limit
        }) {
            (formats[row as usize], picks[row as usize]) =
                (Some(Format::None), Some((Origin::Input as u32, row)));
        }

        let unsigned = rows_where(&|row| statuses[row] == NO_SIGNATURE);
        let mut snappy = input.take(&unsigned)?.retyped(&self.data_type)?;
        if !unsigned.is_empty() {
            // The rows are counted already, and a row's own limit is checked next.
            let options = crate::Options { max_output_bytes: u64::MAX, ..self.options };
            let counter = &mut Executor::in_piece(options, true);
            snappy =
                snappy::decoded(counter, (&snappy).into(), snappy::Format::Auto.into(), false)?;
        }
        let offsets = snappy.offsets()?;
        for (place, &row) in unsigned.iter().enumerate() {
            if snappy.nulls().is_none_or(|nulls| nulls.is_valid(place))
                && offsets[place + 1] - offsets[place] <= limit
            {
                (formats[row as usize], picks[row as usize]) =
                    (Some(Format::Snappy), Some((Origin::Snappy as u32, place as u32)));
            }
        }

        // A row in no format needs the CPU only to say so.
        let needs_words = matches!(self.goal, Goal::Bytes | Goal::Reasons);
        let left = rows_where(&|row| {
            formats[row].is_none() && (statuses[row] != NO_SIGNATURE || needs_words)
        });
        let taken = input.take(&left)?;
        let (values, rows) = (taken.values()?, 0..left.len());
        let numbered =
            || left.iter().map(|&row| row as usize).zip(values.iter(rows.clone()).map(Some));
        let on_cpu = match left.is_empty() {
            true => self.on_cpu(numbered())?,
            false => executor.without_kernel(left.len(), values.bytes(rows.clone()), || {
                self.on_cpu(numbered())
            })?,
        };
        for ((&row, format), place) in left.iter().zip(on_cpu.formats).zip(0..) {
            (formats[row as usize], picks[row as usize]) =
                (format, format.map(|_| (Origin::Cpu as u32, place)));
        }

        if !self.keeps_bytes() {
            let nothing = arrow_array::new_null_array(&self.data_type, input.rows()).into();
            return Ok(Decoded { bytes: nothing, formats, reasons: on_cpu.reasons });
        }
        let bytes =
            Column::merge(&self.data_type, &[&written, &snappy, input, &on_cpu.bytes], &picks)?;
        self.check_sizes(&bytes.offsets()?)?;
        Ok(Decoded { bytes, formats, reasons: Vec::new() })
    }

    /// The rows that the kernels of codec.cu take, and each row's status.
    fn with_kernels(
        &self,
        worker: &Worker,
        packed: &DeviceColumn,
        input: &Column,
    ) -> Result<(Column, Vec<u8>)> {
        let number = |format: Format| match format {
            Format::Snappy => NO_SIGNATURE,
            Format::Brotli | Format::Bzip2 | Format::Xz | Format::None => REFUSED,
            format => format as u8,
        };
        let each: Vec<_>;
        let formats = match self.request.format {
            // A zstd frame need not say that it uses the dictionary.
            _ if !self.request.dictionary.is_empty() => REFUSED.into(),
            Choice::All(format) => number(format).into(),
            Choice::Each(formats) => {
                each = formats.iter().map(|format| format.map(number)).collect();
                Choice::Each(&each)
            }
        };
        let mut elements =
            Elements::new(worker, packed, formats, self.options.max_decompressed_bytes)?;
        let offsets = elements.offsets();
        if self.keeps_bytes() {
            self.check_sizes(&offsets)?;
        }
        let output = elements.write(&offsets)?;
        let is_null = |row: usize| input.nulls().is_some_and(|nulls| nulls.is_null(row));
        let status = |(place, row): (usize, &super::gpu::Row)| {
            if is_null(place) { SKIPPED } else { row.status as u8 }
        };
        let statuses: Vec<_> = elements.rows.iter().enumerate().map(status).collect();
        let nulls: NullBuffer = statuses.iter().map(|&status| status < SKIPPED).collect();
        Ok((
            Column::with_gaps(self.data_type.clone(), worker, output, offsets, Some(nulls)),
            statuses,
        ))
    }

    fn check_sizes(&self, offsets: &[u64]) -> Result<()> {
        self.options.check_output(offsets[offsets.len() - 1])?;
        match self.data_type {
            arrow_schema::DataType::BinaryView => {
                offsets.windows(2).try_for_each(|bounds| check_view_length(bounds[1] - bounds[0]))
            }
            _ => Ok(()),
        }
    }
}
