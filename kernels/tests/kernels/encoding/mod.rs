mod conversion;
mod detection;
mod flaws;
mod frames;
mod outside;
mod reference;
pub mod texts;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use bytefusion_kernels::encoding::{Encoding, Method, encoding_id};

use crate::columns::numbers;
use crate::executor;

fn detect(array: &dyn Array, method: Method) -> Vec<Option<&'static str>> {
    let ids = numbers::<Int32Type>(&encoding_id(&mut executor(), array, method).unwrap());
    ids.into_iter().map(|id| id.map(|id| Encoding::from_id(id.into()).unwrap().name())).collect()
}

fn strings(array: &dyn Array) -> Vec<Option<String>> {
    array.to_data().validate_full().unwrap();
    array.as_string_view().iter().map(|row| row.map(String::from)).collect()
}
