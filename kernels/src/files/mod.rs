//! Files inside files: those that lie in a value, the members of archives, and runs of text.

#[cfg(feature = "archives")]
pub mod archive;
mod carve;
mod strings;

pub use carve::find_files;
pub use strings::{Characters, find_strings};

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::Field;

use crate::Result;

/// The items of a result's lists.
fn structs<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<StructArray> {
    let field =
        |(name, array): &(&str, ArrayRef)| Field::new(*name, array.data_type().clone(), true);
    let fields = columns.iter().map(field).collect();
    Ok(StructArray::try_new(fields, columns.map(|(_, array)| array).into(), None)?)
}

/// Whether a block with a right checksum starts here, which is all that the oldest tar has to show.
fn is_tar_header(bytes: &[u8]) -> bool {
    let Some(header) = bytes.first_chunk::<512>() else { return false };
    let stated = str::from_utf8(&header[148..156]).map(|field| field.trim_matches([' ', '\0']));
    let others = header[..148].iter().chain(&header[156..]);
    let sum = || others.fold(8 * u32::from(b' '), |sum, &byte| sum + u32::from(byte));
    stated.is_ok_and(|stated| u32::from_str_radix(stated, 8).is_ok_and(|stated| stated == sum()))
}
