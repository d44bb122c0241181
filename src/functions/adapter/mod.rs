//! The rules that hold for every function, between DataFusion's traits and the kernels. A
//! function itself is a [`Scalar`], an [`Aggregate`] or a [`Window`]: some text and a few short
//! closures.

mod accumulator;
mod aggregate;
mod arguments;
mod definition;
mod partial;
mod properties;
mod scalar;
mod window;

pub(super) use aggregate::{Aggregate, Bindable, GroupState, Retract, Rows};
pub(super) use arguments::{Arguments, Constants, PerRow, first_column};
pub(super) use definition::{Definition, Parameter, Runs, Takes, type_without_rows};
pub(super) use partial::Partial;
pub(crate) use properties::{Properties, Size};
pub(super) use scalar::Scalar;
pub(crate) use window::{Window, WindowCall};
