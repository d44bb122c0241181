mod containers;
mod errors;
mod large;
mod outside;
mod raw;
mod reference;
pub mod streams;

use arrow_array::{Array, cast::AsArray};
pub use streams::compress;

fn texts(array: &dyn Array) -> Vec<Option<String>> {
    array.as_string::<i32>().iter().map(|text| text.map(String::from)).collect()
}
