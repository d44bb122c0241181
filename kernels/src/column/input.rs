//! What a function reads: an array, or a column that it shares with other calls.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{Values, bytes_array};
use crate::Result;
use crate::device::{DeviceColumn, Worker};

/// The values that a function reads. Make it from a reference to any array.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub(super) Source<'a>);

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Array(&'a dyn Array),
    Shared(&'a SharedColumn<'a>),
}

impl<'a> From<&'a dyn Array> for Input<'a> {
    fn from(array: &'a dyn Array) -> Self {
        Self(Source::Array(array))
    }
}

impl<'a, T: Array> From<&'a T> for Input<'a> {
    fn from(array: &'a T) -> Self {
        Self(Source::Array(array))
    }
}

#[doc(hidden)]
impl<'a> From<&'a SharedColumn<'a>> for Input<'a> {
    fn from(column: &'a SharedColumn<'a>) -> Self {
        Self(Source::Shared(column))
    }
}

impl<'a> Input<'a> {
    /// The values on the host. Bytes that are only on the GPU are fetched, once.
    pub(crate) fn array(self) -> Result<&'a dyn Array> {
        match self.0 {
            Source::Array(array) => Ok(array),
            Source::Shared(column) => Ok(column.array()?.as_ref()),
        }
    }

    pub(crate) fn data_type(self) -> &'a DataType {
        match self.0 {
            Source::Array(array) => array.data_type(),
            Source::Shared(column) => &column.data_type,
        }
    }
}

/// Some rows that several calls read, or that one call leaves for the next. They are on the host,
/// on the GPU or on both.
pub struct SharedColumn<'w> {
    pub(super) data_type: DataType,
    pub(super) nulls: Option<NullBuffer>,
    pub(super) host: OnceCell<ArrayRef>,
    pub(super) device: Option<(&'w Worker, DeviceColumn<'w>)>,
    /// Those of rows that were made on the GPU.
    pub(super) offsets: Vec<u64>,
    /// What calls have worked out for each row.
    findings: RefCell<Vec<Rc<dyn Any>>>,
}

impl From<ArrayRef> for SharedColumn<'_> {
    fn from(array: ArrayRef) -> Self {
        Self {
            data_type: array.data_type().clone(),
            nulls: array.logical_nulls(),
            host: array.into(),
            device: None,
            offsets: Vec::new(),
            findings: RefCell::default(),
        }
    }
}

impl<'w> SharedColumn<'w> {
    /// `column` holds the values of `array`, which is no dictionary.
    pub(crate) fn uploaded(array: ArrayRef, worker: &'w Worker, column: DeviceColumn<'w>) -> Self {
        Self { device: Some((worker, column)), ..array.into() }
    }

    /// What a kernel has written, of a type that [`bytes_array`] makes. Its NULL rows are empty.
    pub(crate) fn produced(
        data_type: DataType,
        worker: &'w Worker,
        column: DeviceColumn<'w>,
        offsets: Vec<u64>,
        nulls: Option<NullBuffer>,
    ) -> Self {
        let (host, device) = (OnceCell::new(), Some((worker, column)));
        Self { data_type, nulls, host, device, offsets, findings: RefCell::default() }
    }

    /// The values on the host. Bytes that are only on the GPU are fetched, once.
    pub fn array(&self) -> Result<&ArrayRef> {
        if let Some(array) = self.host.get() {
            return Ok(array);
        }
        let (worker, column) = self.device.as_ref().expect("the rows are somewhere");
        let data = worker.fetch(&column.data())?;
        let array = bytes_array(&self.data_type, data, &self.offsets, self.nulls.clone())?;
        Ok(self.host.get_or_init(|| array))
    }

    /// The type of [`Self::array`].
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The total length of the values.
    pub fn bytes(&self) -> Result<usize> {
        match &self.device {
            Some((_, column)) => Ok(column.bytes()),
            None => Values::new(self.array()?).map(|values| values.bytes(0..values.len())),
        }
    }

    /// Which rows are NULL.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    pub(super) fn finding<T: Any>(&self, will_do: impl Fn(&T) -> bool) -> Option<Rc<T>> {
        let findings = self.findings.borrow();
        findings
            .iter()
            .filter_map(|finding| Rc::clone(finding).downcast().ok())
            .find(|finding| will_do(finding))
    }

    pub(super) fn note(&self, finding: Rc<dyn Any>) {
        self.findings.borrow_mut().push(finding);
    }
}
