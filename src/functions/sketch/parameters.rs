//! The parameters that the functions of this family share.

use crate::functions::adapter::{Constants, Parameter, Takes};

pub(super) const SKETCH: Parameter = Parameter::bytes("s", "A sketch.");
pub(super) const A: Parameter = Parameter::bytes("a", "A sketch.");
pub(super) const B: Parameter = Parameter::bytes("b", "A sketch with the same parameters.");
pub(super) const SEED: Parameter = constant("seed", 12345, "The seed of the hash, from 0 up.");

pub(super) const fn constant(
    name: &'static str,
    default: i64,
    description: &'static str,
) -> Parameter {
    Parameter { name, takes: Takes::ConstantInteger { default: Some(default) }, description }
}

pub(super) const fn buckets(default: i64) -> Parameter {
    constant("buckets", default, "A power of two from 4 to 65,536.")
}

pub(super) const fn exponent_bits(default: i64) -> Parameter {
    constant("exponent_bits", default, "How many of a register's 16 bits are exponent: 5 or 6.")
}

/// The size of a sketch, for a function that takes its buckets third.
pub(super) fn state_bytes(constants: &Constants) -> bytefusion_kernels::Result<usize> {
    Ok(constants.integer(2)? as usize * size_of::<u16>())
}
