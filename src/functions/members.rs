//! The state of an aggregate that needs every row of a group at once: ids, and their bytes.

use std::sync::Arc;

use bytefusion_kernels::{Error, Result};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, new_empty_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{cast, concat, filter, interleave};
use datafusion::arrow::datatypes::{DataType, Field, Fields};

use crate::functions::adapter::GroupState;

#[derive(Debug, Clone)]
pub(crate) struct Members {
    /// The id and the value.
    fields: Fields,
    /// Structs of `fields`, with the group of each.
    batches: Vec<(ArrayRef, Vec<usize>)>,
    groups: usize,
    bytes: usize,
}

/// The type that ids of this type have in the result.
pub(super) fn id_type(given: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = given { id_type(values) } else { given }
}

/// A view keeps a whole buffer alive.
fn without_other_rows(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        _ => array,
    }
}

/// Arrow leaves these out of a slice's size.
fn viewed_bytes(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::BinaryView => array.as_binary_view().total_buffer_bytes_used(),
        DataType::Utf8View => array.as_string_view().total_buffer_bytes_used(),
        _ => 0,
    }
}

impl Members {
    /// Adds the rows that have both an id and a value.
    pub fn add(&mut self, columns: &[ArrayRef], groups: Option<&[usize]>) -> Result<()> {
        let nulls = NullBuffer::union(
            columns[0].logical_nulls().as_ref(),
            columns[1].logical_nulls().as_ref(),
        );
        let is_whole = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        let keep: BooleanArray = (0..columns[0].len()).map(|row| Some(is_whole(&row))).collect();
        let kept = |(column, field): (&ArrayRef, &Arc<Field>)| {
            cast(&filter(column, &keep)?, field.data_type()).map(without_other_rows)
        };
        let columns = columns.iter().zip(&self.fields).map(kept).collect::<Result<_, _>>()?;
        let groups =
            (0..keep.len()).filter(is_whole).map(|row| groups.map_or(0, |groups| groups[row]));
        self.push(
            Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?),
            groups.collect(),
        );
        Ok(())
    }

    fn push(&mut self, rows: ArrayRef, groups: Vec<usize>) {
        if !rows.is_empty() {
            // Rows from another partition's state are a slice of all of it.
            self.bytes += rows.to_data().get_slice_memory_size().unwrap_or(0)
                + viewed_bytes(rows.as_struct().column(0))
                + size_of_val(&groups[..]);
            self.batches.push((rows, groups));
        }
    }

    fn emptied(&self, groups: usize) -> Self {
        Self { fields: self.fields.clone(), batches: Vec::new(), groups, bytes: 0 }
    }
}

impl GroupState for Members {
    fn new(types: &[DataType]) -> Self {
        let id = Field::new("id", id_type(&types[0]).clone(), true);
        let fields = [id, Field::new("value", DataType::LargeBinary, true)].into_iter().collect();
        Self { fields, batches: Vec::new(), groups: 0, bytes: 0 }
    }

    fn array_type(&self) -> DataType {
        DataType::new_list(DataType::Struct(self.fields.clone()), true)
    }

    fn grow(&mut self, groups: usize) {
        self.groups = self.groups.max(groups);
    }

    fn merge(&mut self, states: &dyn Array, groups: Option<&[usize]>) -> Result<()> {
        let lists = states.as_list::<i32>();
        let offsets = lists.offsets();
        let owners = offsets.lengths().enumerate().flat_map(|(row, length)| {
            std::iter::repeat_n(groups.map_or(0, |groups| groups[row]), length)
        });
        let owners: Vec<_> = owners.collect();
        self.push(lists.values().slice(offsets[0] as usize, owners.len()), owners);
        Ok(())
    }

    fn take_first(&mut self, groups: usize) -> Result<Self> {
        let groups = groups.min(self.groups);
        let (mut first, mut rest) = (self.emptied(groups), self.emptied(self.groups - groups));
        for (rows, owners) in &self.batches {
            for (part, range) in [(&mut first, 0..groups), (&mut rest, groups..self.groups)] {
                let keep: BooleanArray =
                    owners.iter().map(|owner| Some(range.contains(owner))).collect();
                let kept = owners.iter().filter(|owner| range.contains(owner));
                part.push(filter(rows, &keep)?, kept.map(|owner| owner - range.start).collect());
            }
        }
        *self = rest;
        Ok(first)
    }

    /// A list for each group, which is empty if it has had no row.
    fn into_array(self) -> Result<ArrayRef> {
        let owners = || self.batches.iter().flat_map(|(_, owners)| owners);
        let mut lengths = vec![0; self.groups];
        owners().for_each(|&owner| lengths[owner] += 1);
        i32::try_from(lengths.iter().sum::<usize>())
            .map_err(|_| Error::TooLarge("the groups have more than 2^31 rows".into()))?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        let item = Field::new_list_field(DataType::Struct(self.fields.clone()), true);
        let batches: Vec<_> = self.batches.iter().map(|(rows, _)| rows.as_ref()).collect();
        let rows = if batches.is_empty() {
            new_empty_array(item.data_type())
        } else if owners().is_sorted() {
            concat(&batches)?
        } else {
            let mut places = vec![Vec::new(); self.groups];
            for (batch, (_, owners)) in self.batches.iter().enumerate() {
                owners.iter().enumerate().for_each(|(row, &of)| places[of].push((batch, row)));
            }
            interleave(&batches, &places.concat())?
        };
        Ok(Arc::new(ListArray::try_new(Arc::new(item), offsets, rows, None)?))
    }

    fn allocated_bytes(&self) -> usize {
        self.bytes
    }
}
