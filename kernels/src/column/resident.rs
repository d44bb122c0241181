//! A column whose bytes are on the host, on the GPU or on both, and move only when they are needed.

use std::any::Any;
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;

use super::places::Places;
use super::{Values, bytes_array, running_total};
use crate::Result;
use crate::device::{DeviceColumn, Worker};

/// What a call has worked out for each row, and another may want.
pub(crate) trait Finding: Any {
    /// The same for some of the rows, if that costs less than working it out again.
    fn take(&self, _rows: &[u32]) -> Option<Rc<dyn Finding>> {
        None
    }
}

/// The values of any type that a step of a pipeline gives. It is cheap to clone.
#[derive(Clone)]
pub struct Column(pub(super) Rc<Contents>);

pub(super) struct Contents {
    data_type: DataType,
    rows: usize,
    nulls: Option<NullBuffer>,
    /// Where the rows lie, unless the column was made from an array.
    pub places: Option<Places>,
    pub array: OnceCell<ArrayRef>,
    /// The rows end to end on the GPU, as kernels read them.
    pub packed: OnceCell<DeviceColumn<'static>>,
    /// With a worker, kernels run there. It keeps the device memory of the rows alive.
    pub worker: OnceCell<Worker>,
    pub findings: RefCell<Vec<Rc<dyn Finding>>>,
}

impl From<ArrayRef> for Column {
    fn from(array: ArrayRef) -> Self {
        let column = Self::new(array.data_type().clone(), array.len(), array.logical_nulls(), None);
        column.0.array.get_or_init(|| array);
        column
    }
}

impl Column {
    pub(super) fn new(
        data_type: DataType,
        rows: usize,
        nulls: Option<NullBuffer>,
        places: Option<Places>,
    ) -> Self {
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let (array, packed, worker, findings) = Default::default();
        Self(Rc::new(Contents { data_type, rows, nulls, places, array, packed, worker, findings }))
    }

    /// The rows of one or more arrays of the same plain bytes, which stay where they are.
    pub(crate) fn chained(mut arrays: Vec<ArrayRef>) -> Result<Self> {
        if arrays.len() == 1 {
            return Ok(arrays.remove(0).into());
        }
        let rows = arrays.iter().map(Array::len).sum();
        let (mut nulls, mut places) = (NullBufferBuilder::new(rows), Places::with_room(rows));
        for array in &arrays {
            match array.nulls() {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(array.len()),
            }
            places.append(array)?;
        }
        Ok(Self::new(arrays[0].data_type().clone(), rows, nulls.finish(), Some(places)))
    }

    /// Rows of plain bytes that lie at `addresses` on the GPU, in buffers with padding. `offsets` is
    /// the running total of their lengths, and a NULL row is empty.
    pub(crate) fn scattered(
        data_type: DataType,
        worker: &Worker,
        addresses: Vec<u64>,
        offsets: Vec<u64>,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let (rows, places) = (offsets.len() - 1, Places::on_device(offsets, addresses));
        let column = Self::new(data_type, rows, nulls, Some(places));
        column.attach(worker);
        column
    }

    /// The same for rows that a kernel has written end to end.
    pub(crate) fn packed(
        data_type: DataType,
        worker: &Worker,
        packed: DeviceColumn,
        offsets: Vec<u64>,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let column = Self::scattered(data_type, worker, Vec::new(), offsets, nulls);
        column.set_packed(packed);
        column
    }

    /// Says where its rows lie end to end.
    pub(crate) fn set_packed(&self, packed: DeviceColumn) {
        self.0.packed.get_or_init(|| packed.detached());
    }

    /// The same where a NULL row may have room, which the next kernel would read as its bytes.
    pub(crate) fn with_gaps(
        data_type: DataType,
        worker: &Worker,
        output: DeviceColumn,
        offsets: Vec<u64>,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let room = |row: usize| offsets[row + 1] - offsets[row];
        let Some(valid) =
            nulls.as_ref().filter(|valid| (!valid.inner()).set_indices().any(|row| room(row) > 0))
        else {
            return Self::packed(data_type, worker, output, offsets, nulls);
        };
        let start = output.data::<u8>().address();
        let addresses = offsets[..valid.len()].iter().map(|offset| start + offset).collect();
        let lengths = valid.iter().enumerate().map(|(row, is_good)| room(row) * u64::from(is_good));
        Self::scattered(data_type, worker, addresses, running_total(lengths), nulls)
    }

    /// Makes kernels run on `worker`.
    pub(crate) fn attach(&self, worker: &Worker) {
        self.0.worker.get_or_init(|| worker.clone());
    }

    pub(crate) fn worker(&self) -> Option<&Worker> {
        self.0.worker.get()
    }

    /// The type of [`Self::array`].
    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// How many values it has.
    pub fn rows(&self) -> usize {
        self.0.rows
    }

    /// Which of them are NULL.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.0.nulls.as_ref()
    }

    /// For bytes, the running total of the values' lengths. No value is read.
    pub fn offsets(&self) -> Result<Cow<'_, [u64]>> {
        Ok(match &self.0.places {
            Some(places) => Cow::Borrowed(&places.offsets),
            None => Cow::Owned(Values::new(self.array()?)?.into_offsets()),
        })
    }

    /// Whether reading the values would fetch any.
    pub(crate) fn needs_fetch(&self) -> bool {
        self.0.array.get().is_none() && self.0.places.as_ref().is_some_and(|at| !at.is_on_host())
    }

    /// The values on the host. Those that are only on the GPU are fetched, once.
    pub fn array(&self) -> Result<&ArrayRef> {
        let Contents { data_type, nulls, places, array, packed, .. } = &*self.0;
        if let Some(array) = array.get() {
            return Ok(array);
        }
        let places = places.as_ref().expect("the rows are somewhere");
        let packed = packed.get().filter(|packed| packed.is_aligned());
        let made = match (self.worker().filter(|_| !places.is_on_host()), packed) {
            (None, _) => places.array(data_type, nulls.clone())?,
            (Some(worker), Some(packed)) if !places.has_buffers() => bytes_array(
                data_type,
                worker.fetch(&packed.data())?,
                &places.offsets,
                nulls.clone(),
            )?,
            (Some(worker), None) if !places.has_buffers() => {
                let data = worker.with_scratch(|| worker.fetch(&places.packed(worker)?.data()))?;
                bytes_array(data_type, data, &places.offsets, nulls.clone())?
            }
            (Some(worker), _) => places.fetched(worker)?.array(data_type, nulls.clone())?,
        };
        Ok(array.get_or_init(|| made))
    }

    /// The bytes of each row, without building an array if they are on the host.
    pub(crate) fn values(&self) -> Result<Values<'_>> {
        match &self.0.places {
            Some(places) if self.0.array.get().is_none() && places.is_on_host() => {
                Ok(places.values(self.nulls().cloned()))
            }
            _ => Values::new(self.array()?),
        }
    }

    /// The rows as kernels read them. Those that are only on the host are uploaded, once.
    pub(crate) fn on_device<'w>(&'w self, worker: &'w Worker) -> Result<DeviceColumn<'w>> {
        if let Some(packed) = self.0.packed.get() {
            return Ok(*packed);
        }
        let packed = match &self.0.places {
            Some(places) if places.has_addresses() => places.packed(worker)?,
            Some(places) => DeviceColumn::upload_runs(worker, &places.offsets, places.runs())?,
            None => DeviceColumn::upload(worker, &self.values()?, 0..self.rows())?,
        };
        Ok(*self.0.packed.get_or_init(|| packed.detached()))
    }

    pub(super) fn finding<T: Finding>(&self, will_do: impl Fn(&T) -> bool) -> Option<Rc<T>> {
        let findings = self.0.findings.borrow();
        let mut typed =
            findings.iter().filter_map(|one| (Rc::clone(one) as Rc<dyn Any>).downcast().ok());
        typed.find(|finding| will_do(finding))
    }
}
