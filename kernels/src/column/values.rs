use std::ops::{AddAssign, Range};

use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{
    AnyDictionaryArray, Array, ArrayAccessor, GenericByteArray, GenericByteViewArray, cast::AsArray,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;

use crate::{Error, Result};

/// One byte string for each row, borrowed from an array. A NULL row reads as empty, whatever
/// lies behind its slot.
pub(crate) struct Values<'a> {
    layout: Layout<'a>,
    /// Where each row would start if all lay end to end, and last their total length.
    offsets: Vec<u64>,
    nulls: Option<NullBuffer>,
}

enum Layout<'a> {
    /// The rows do lie end to end.
    Packed(&'a [u8]),
    Scattered(Vec<&'a [u8]>),
}

impl<'a> Values<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let nulls = array.logical_nulls();
        let values = match array.data_type() {
            DataType::Binary => Self::from_offsets(array.as_binary::<i32>()),
            DataType::LargeBinary => Self::from_offsets(array.as_binary::<i64>()),
            DataType::Utf8 => Self::from_offsets(array.as_string::<i32>()),
            DataType::LargeUtf8 => Self::from_offsets(array.as_string::<i64>()),
            DataType::BinaryView => Self::from_views(array.as_binary_view()),
            DataType::Utf8View => Self::from_views(array.as_string_view()),
            DataType::FixedSizeBinary(_) => {
                let array = array.as_fixed_size_binary();
                let size = array.value_length() as u64;
                let offsets = (0..=array.len() as u64).map(|row| row * size).collect();
                Self::packed(array.value_data(), offsets)
            }
            DataType::Null => Self::packed(&[], vec![0; array.len() + 1]),
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let entry = entries_of(dictionary.values())?;
                let rows = valid_keys(array, dictionary).map(|key| key.map_or(&[][..], &entry));
                Self::scattered(rows.collect(), None)
            }
            other => return Err(Error::Type(other.clone())),
        };
        Ok(values.masked(nulls.as_ref()))
    }

    /// Two columns of one length, each NULL wherever either is.
    pub fn pair(left: &'a dyn Array, right: &'a dyn Array) -> Result<[Self; 2]> {
        super::same_rows(left.len(), right.len())?;
        let left = Self::new(left)?.masked(right.logical_nulls().as_ref());
        let right = Self::new(right)?.masked(left.nulls());
        Ok([left, right])
    }

    pub fn scattered(rows: Vec<&'a [u8]>, nulls: Option<NullBuffer>) -> Self {
        let offsets = running_total(rows.iter().map(|row| row.len() as u64));
        Self { layout: Layout::Scattered(rows), offsets, nulls }
    }

    /// The sizes of rows whose bytes are on the GPU alone, and so must not be read.
    pub(super) fn elsewhere(offsets: Vec<u64>, nulls: Option<NullBuffer>) -> Self {
        Self { layout: Layout::Scattered(Vec::new()), offsets, nulls }
    }

    fn packed(data: &'a [u8], offsets: Vec<u64>) -> Self {
        Self { layout: Layout::Packed(data), offsets, nulls: None }
    }

    fn from_offsets<T: ByteArrayType>(array: &'a GenericByteArray<T>) -> Self {
        let first = array.value_offsets()[0].as_usize();
        let offsets = array.value_offsets().iter();
        let offsets = offsets.map(|offset| (offset.as_usize() - first) as u64);
        Self::packed(&array.value_data()[first..], offsets.collect())
    }

    fn from_views<T: ByteViewType>(array: &'a GenericByteViewArray<T>) -> Self {
        let rows = array.iter().map(|row| row.map_or(&[][..], AsRef::as_ref));
        Self::scattered(rows.collect(), None)
    }

    /// Makes the rows that are NULL in `mask` NULL here too.
    pub fn masked(self, mask: Option<&NullBuffer>) -> Self {
        let Some(mask) = mask.filter(|mask| mask.null_count() > 0) else {
            return self;
        };
        let nulls = NullBuffer::union(self.nulls(), Some(mask));
        if !self.hides_bytes(mask) {
            return Self { nulls, ..self };
        }
        let rows = mask.iter().enumerate();
        let rows = rows.map(|(row, valid)| if valid { self.get(row) } else { &[] });
        Self::scattered(rows.collect(), nulls)
    }

    fn hides_bytes(&self, mask: &NullBuffer) -> bool {
        (!mask.inner()).set_indices().any(|row| self.bytes(row..row + 1) > 0)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    #[inline]
    pub fn get(&self, row: usize) -> &'a [u8] {
        match &self.layout {
            Layout::Packed(data) => {
                &data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
            }
            Layout::Scattered(rows) => rows[row],
        }
    }

    /// An error about a whole row, which shows it if it is on the host.
    pub fn error(&self, row: usize, cause: String) -> Error {
        match &self.layout {
            Layout::Scattered(rows) if rows.is_empty() => Error::Argument(cause),
            _ => Error::data(self.get(row), 0, cause),
        }
    }

    pub fn iter(&self, rows: Range<usize>) -> impl Iterator<Item = &'a [u8]> {
        rows.map(|row| self.get(row))
    }

    /// The bytes of `rows` in order, in as few slices as the layout allows.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = &'a [u8]> {
        let (whole, each) = match &self.layout {
            Layout::Packed(data) => {
                let bytes = self.offsets[rows.start] as usize..self.offsets[rows.end] as usize;
                (Some(&data[bytes]), &[][..])
            }
            Layout::Scattered(each) => (None, &each[rows]),
        };
        whole.into_iter().chain(each.iter().copied())
    }

    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    pub fn into_offsets(self) -> Vec<u64> {
        self.offsets
    }

    /// Offsets for results whose size is `size(row, its length)`.
    pub fn running_total(&self, size: impl Fn(usize, u64) -> u64) -> Vec<u64> {
        let rows = self.offsets.windows(2).enumerate();
        running_total(rows.map(|(row, bounds)| size(row, bounds[1] - bounds[0])))
    }

    /// The total length of `rows`.
    pub fn bytes(&self, rows: Range<usize>) -> usize {
        (self.offsets[rows.end] - self.offsets[rows.start]) as usize
    }
}

/// Where each of `sizes` starts if they lie end to end, and last their sum.
pub(crate) fn running_total<T: AddAssign + Copy + Default>(
    sizes: impl Iterator<Item = T>,
) -> Vec<T> {
    let mut end = T::default();
    let ends = sizes.map(|size| {
        end += size;
        end
    });
    std::iter::once(T::default()).chain(ends).collect()
}

type Entries<'a> = Box<dyn Fn(usize) -> &'a [u8] + 'a>;

/// Reads single entries of a dictionary. Many batches can share a large one, so this visits no other.
pub(super) fn entries_of(array: &dyn Array) -> Result<Entries<'_>> {
    fn of<'a, T: AsRef<[u8]> + ?Sized + 'a>(
        array: impl ArrayAccessor<Item = &'a T> + 'a,
    ) -> Entries<'a> {
        Box::new(move |key| array.value(key).as_ref())
    }

    Ok(match array.data_type() {
        DataType::Binary => of(array.as_binary::<i32>()),
        DataType::LargeBinary => of(array.as_binary::<i64>()),
        DataType::Utf8 => of(array.as_string::<i32>()),
        DataType::LargeUtf8 => of(array.as_string::<i64>()),
        DataType::BinaryView => of(array.as_binary_view()),
        DataType::Utf8View => of(array.as_string_view()),
        DataType::FixedSizeBinary(_) => of(array.as_fixed_size_binary()),
        _ => {
            let values = Values::new(array)?;
            Box::new(move |key| values.get(key))
        }
    })
}

/// The value of every row, if the array is a dictionary of one entry without NULLs.
pub(crate) fn constant(array: &dyn Array) -> Option<&[u8]> {
    let entries = array.as_any_dictionary_opt()?.values();
    let is_constant = entries.len() == 1 && array.logical_null_count() == 0;
    Some(is_constant.then(|| Values::new(entries))?.ok()?.get(0))
}

/// Each row's key, or `None` where the key or the entry behind it is NULL.
pub(super) fn valid_keys(
    array: &dyn Array,
    dictionary: &dyn AnyDictionaryArray,
) -> impl Iterator<Item = Option<usize>> {
    let nulls = array.logical_nulls();
    // Arrow refuses to normalize the keys of an empty dictionary, which can only be NULL.
    let keys = match dictionary.values().is_empty() {
        true => vec![0; array.len()],
        false => dictionary.normalized_keys(),
    };
    keys.into_iter().enumerate().map(move |(row, key)| {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        valid.then_some(key)
    })
}
