//! Where each row of a column lies: in a buffer of the host, at an address on the GPU, or both.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;

use super::{
    INLINE_BYTES, Sources, Values, bytes_array, check_view_length, reserved, running_total,
};
use crate::Result;
use crate::device::{DeviceColumn, Worker};

const NO_ADDRESS: u64 = 0;

/// A buffer's number, and the offset in it.
type Slot = (u32, u64);
const NO_SLOT: Slot = (u32::MAX, 0);

#[derive(Clone)]
pub(super) struct Places {
    /// Where each row would start if all lay end to end, and last their total length.
    pub offsets: Vec<u64>,
    /// These two are empty if no row has such a place.
    addresses: Vec<u64>,
    slots: Vec<Slot>,
    buffers: Vec<Buffer>,
}

impl Places {
    pub fn on_device(offsets: Vec<u64>, addresses: Vec<u64>) -> Self {
        Self { offsets, addresses, slots: Vec::new(), buffers: Vec::new() }
    }

    /// None yet.
    pub fn with_room(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { slots: Vec::with_capacity(rows), ..Self::on_device(offsets, Vec::new()) }
    }

    /// For an array of plain bytes.
    pub fn of(array: &dyn Array) -> Result<Self> {
        let mut places = Self::with_room(array.len());
        places.append(array).map(|()| places)
    }

    /// Adds the rows of such an array to others that are only on the host.
    pub fn append(&mut self, array: &dyn Array) -> Result<()> {
        let (values, data, rows) = (Values::new(array)?, array.to_data(), ..array.len());
        let (before, first) = (self.offsets[self.rows()], self.buffers.len() as u32);
        self.offsets.extend(values.offsets()[1..].iter().map(|end| before + end));
        let in_second = |start: i64| (first + 1, start as u64);
        // Short values lie in the views, which are the first buffer.
        let viewed = |(row, &view): (usize, &u128)| match view as u32 as usize {
            ..=INLINE_BYTES => {
                (first, (size_of::<u128>() * (data.offset() + row) + size_of::<u32>()) as u64)
            }
            _ => ((first + 1).saturating_add((view >> 64) as u32), (view >> 96) as u64),
        };
        match array.data_type() {
            DataType::Binary | DataType::Utf8 => self
                .slots
                .extend(data.buffer::<i32>(0)[rows].iter().map(|&at| in_second(at.into()))),
            DataType::LargeBinary | DataType::LargeUtf8 => {
                self.slots.extend(data.buffer::<i64>(0)[rows].iter().copied().map(in_second))
            }
            _ => self.slots.extend(data.buffer::<u128>(0)[rows].iter().enumerate().map(viewed)),
        }
        self.buffers.extend_from_slice(data.buffers());
        Ok(())
    }

    /// With the addresses of another copy of the same rows.
    pub fn with_addresses(self, packed: Option<&DeviceColumn>, other: Option<&Self>) -> Self {
        let addresses = match (packed.map(|packed| packed.data::<u8>().address()), other) {
            (Some(start), _) => self.offsets[..self.rows()].iter().map(|at| start + at).collect(),
            (None, Some(other)) => other.addresses.clone(),
            (None, None) => Vec::new(),
        };
        Self { addresses, ..self }
    }

    /// For each pick, that part of that row of that source. Without one, the row is empty.
    pub fn gather(
        sources: &[Self],
        picks: impl ExactSizeIterator<Item = Option<(usize, usize, Range<u64>)>>,
    ) -> Self {
        let first_buffers = running_total(sources.iter().map(|source| source.buffers.len() as u32));
        let buffers: Vec<_> = sources.iter().flat_map(|source| &source.buffers).cloned().collect();
        let room = |is_used: bool| picks.len() * usize::from(is_used);
        let mut addresses = vec![NO_ADDRESS; room(sources.iter().any(Self::has_addresses))];
        let mut slots = vec![NO_SLOT; room(!buffers.is_empty())];
        let lengths = picks.enumerate().map(|(place, pick)| {
            let Some((source, row, part)) = pick else { return 0 };
            let (from, first_buffer) = (&sources[source], first_buffers[source]);
            assert!(part.start <= part.end && part.end <= from.length(row));
            if let Some(address) = from.address(row) {
                addresses[place] = address + part.start;
            }
            if let Some((buffer, start)) = from.slot(row).filter(|_| !part.is_empty()) {
                slots[place] = (first_buffer + buffer, start + part.start);
            }
            part.end - part.start
        });
        let offsets = running_total(lengths);
        Self { offsets, addresses, slots, buffers }
    }

    fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn length(&self, row: usize) -> u64 {
        self.offsets[row + 1] - self.offsets[row]
    }

    #[inline]
    fn address(&self, row: usize) -> Option<u64> {
        self.addresses.get(row).copied().filter(|&address| address != NO_ADDRESS)
    }

    #[inline]
    fn slot(&self, row: usize) -> Option<Slot> {
        self.slots.get(row).copied().filter(|&slot| slot != NO_SLOT)
    }

    pub fn has_addresses(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub fn has_buffers(&self) -> bool {
        !self.buffers.is_empty()
    }

    pub fn is_on_host(&self) -> bool {
        (0..self.rows()).all(|row| self.length(row) == 0 || self.slot(row).is_some())
    }

    /// A row that is not on the host reads as empty.
    #[inline]
    fn bytes(&self, row: usize) -> &[u8] {
        let Some((buffer, start)) = self.slot(row).filter(|_| self.length(row) > 0) else {
            return &[];
        };
        &self.buffers[buffer as usize][start as usize..][..self.length(row) as usize]
    }

    pub fn values(&self, nulls: Option<NullBuffer>) -> Values<'_> {
        Values::scattered((0..self.rows()).map(|row| self.bytes(row)).collect(), nulls)
    }

    /// The bytes of all rows, which are on the host, with neighbours in a buffer as one slice.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        let mut rows = (0..self.rows()).filter(|&row| self.length(row) > 0).peekable();
        std::iter::from_fn(move || {
            let (buffer, start) = self.slots[*rows.peek()?];
            let mut end = start;
            while let Some(row) = rows.next_if(|&row| self.slots[row] == (buffer, end)) {
                end += self.length(row);
            }
            Some(&self.buffers[buffer as usize][start as usize..end as usize])
        })
    }

    /// All rows end to end on the GPU. Only those that are not there yet travel.
    pub fn packed<'w>(&self, worker: &'w Worker) -> Result<DeviceColumn<'w>> {
        let is_missing = |row| self.address(row).is_none() && self.length(row) > 0;
        DeviceColumn::gather(worker, &self.offsets, || {
            if !(0..self.rows()).any(is_missing) {
                return worker.upload(&self.addresses);
            }
            let missing: Vec<_> = (0..self.rows()).filter(|&row| is_missing(row)).collect();
            let values =
                Values::scattered(missing.iter().map(|&row| self.bytes(row)).collect(), None);
            let start =
                DeviceColumn::upload(worker, &values, 0..values.len())?.data::<u8>().address();
            let mut addresses = self.addresses.clone();
            missing.iter().zip(values.offsets()).for_each(|(&row, at)| addresses[row] = start + at);
            worker.upload(&addresses)
        })
    }

    /// The same rows, all on the host. Only those that are not there yet travel.
    pub fn fetched(&self, worker: &Worker) -> Result<Self> {
        let missing: Vec<_> = (0..self.rows())
            .filter(|&row| self.slot(row).is_none() && self.length(row) > 0)
            .collect();
        let offsets = running_total(missing.iter().map(|&row| self.length(row)));
        let addresses: Vec<_> = missing.iter().map(|&row| self.addresses[row]).collect();
        let data: Vec<u8> = worker.with_scratch(|| {
            worker.fetch(
                &DeviceColumn::gather(worker, &offsets, || worker.upload(&addresses))?.data(),
            )
        })?;
        let (mut slots, mut buffers) = (self.slots.clone(), self.buffers.clone());
        slots.resize(self.rows(), NO_SLOT);
        missing.iter().zip(offsets).for_each(|(&row, at)| slots[row] = (buffers.len() as u32, at));
        buffers.push(data.into());
        Ok(Self { offsets: self.offsets.clone(), addresses: Vec::new(), slots, buffers })
    }

    /// For rows that are on the host. Views share their buffers, and the other layouts get a copy.
    pub fn array(&self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let rows = (0..self.rows()).map(|row| self.bytes(row));
        if !matches!(data_type, DataType::BinaryView | DataType::Utf8View) {
            let mut data = reserved(self.offsets[self.rows()] as usize)?;
            rows.for_each(|row| data.extend_from_slice(row));
            return bytes_array(data_type, data, &self.offsets, nulls);
        }
        let (mut sources, mut blocks) = (Sources::of_buffers(self.buffers.clone()), Vec::new());
        let view = |row: &[u8]| {
            check_view_length(row.len() as u64)?;
            Ok(sources.view(row, &mut blocks).expect("a row lies in its buffer"))
        };
        let views: Vec<_> = rows.map(view).collect::<Result<_>>()?;
        let views = BinaryViewArray::try_new(views.into(), blocks, nulls)?;
        Ok(match data_type {
            DataType::Utf8View => Arc::new(views.to_string_view()?),
            _ => Arc::new(views),
        })
    }
}
