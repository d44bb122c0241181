//! The functions of single rows. They are bound by memory, so none has a kernel.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};
use multiversion::multiversion;

use super::operands::{Operands, integer_bytes};
use crate::column::{Operand, bytes_array, pair_result_type, reserved};
use crate::{Choice, Error, Executor, Result};

/// The number of bits in which two equally long values differ, as Int64.
///
/// Either array may hold integers, which stand for their eight big-endian bytes after widening. A
/// constant is fastest as a dictionary of one entry.
pub fn hamming(executor: &mut Executor, a: &dyn Array, b: &dyn Array) -> Result<ArrayRef> {
    let integers = [a, b].map(integer_bytes);
    let operands =
        Operands::new(integers[0].as_deref().unwrap_or(a), integers[1].as_deref().unwrap_or(b))?;
    let values = &operands.first.values;
    let distances =
        executor.without_kernel(values.len(), 2 * values.bytes(0..values.len()), || {
            distances(&operands)
        });
    operands.first.expand(Arc::new(Int64Array::new(distances.into(), values.nulls().cloned())))
}

#[multiversion(targets("x86_64+avx512vl+avx512vpopcntdq", "x86_64+avx2+popcnt"))]
fn distances(operands: &Operands) -> Vec<i64> {
    let values = &operands.first.values;
    let mut distances = vec![0; values.len()];
    for (index, result) in distances.iter_mut().enumerate() {
        // The usual lengths of hashes get code without loops.
        *result = match (values.get(index), operands.second(index)) {
            (a, b) if a.len() == 8 => distance(a, &b[..8]),
            (a, b) if a.len() == 32 => distance(a, &b[..32]),
            (a, b) => distance(a, b),
        } as i64;
    }
    distances
}

/// Of values of one length, or 0 if `a` is empty.
#[inline(always)]
pub(super) fn distance(a: &[u8], b: &[u8]) -> u64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks(), b.as_chunks());
    let words = a.iter().zip(b).map(|(&a, &b)| u64::from_ne_bytes(a) ^ u64::from_ne_bytes(b));
    let tail = a_tail.iter().zip(b_tail).fold(0, |tail, (a, b)| tail << 8 | u64::from(a ^ b));
    words.fold(tail.count_ones().into(), |sum, word| sum + u64::from(word.count_ones()))
}

/// The XOR of two equally long values. It is LargeBinary if either array is, and otherwise
/// BinaryView.
pub fn xor_bytes(executor: &mut Executor, a: &dyn Array, b: &dyn Array) -> Result<ArrayRef> {
    let operands = Operands::new(a, b)?;
    let (column, values) = (&operands.first, &operands.first.values);
    executor.check_output(column.total(|index| values.bytes(index..index + 1) as u64))?;
    let bytes = values.bytes(0..values.len());
    let mut data = reserved(bytes)?;
    executor.without_kernel(values.len(), 2 * bytes, || {
        for (index, value) in values.iter(0..values.len()).enumerate() {
            data.extend(value.iter().zip(operands.second(index)).map(|(a, b)| a ^ b));
        }
    });
    let data_type = pair_result_type(a.data_type(), b.data_type());
    column.expand(bytes_array(&data_type, data, values.offsets(), values.nulls().cloned())?)
}

/// The 1 to 63 `bits` from bit `pos` on, as an Int64 that is never negative. They must all lie
/// within the value.
pub fn bit_slice<'a>(
    executor: &mut Executor,
    array: &dyn Array,
    pos: impl Into<Choice<'a, i64>>,
    bits: impl Into<Choice<'a, i64>>,
) -> Result<ArrayRef> {
    let (pos, bits) = (pos.into(), bits.into());
    let column = Operand::with_choices(array.into(), &[pos, bits])?;
    let values = &column.values;
    pos.check("pos", 0..=i64::MAX, values)?;
    bits.check("bits", 1..=63, values)?;
    let mut fields = vec![0; values.len()];
    executor.without_kernel(values.len(), values.bytes(0..values.len()), || {
        for (index, result) in fields.iter_mut().enumerate() {
            if values.is_valid(index)
                && let Some((pos, bits)) = pos.get(index).zip(bits.get(index))
            {
                *result = field(values.get(index), pos as u64, bits as u64)?;
            }
        }
        Ok::<_, Error>(())
    })?;
    column.expand(Arc::new(Int64Array::new(fields.into(), values.nulls().cloned())))
}

#[inline]
fn field(value: &[u8], pos: u64, bits: u64) -> Result<i64> {
    let (end, present) = (pos + bits, 8 * value.len() as u64);
    if end > present {
        let cause =
            format!("bits {pos} to {} are out of range: the value has {present} bits", end - 1);
        return Err(Error::data(value, value.len(), cause));
    }
    let bytes = &value[(pos / 8) as usize..end.div_ceil(8) as usize];
    let window = bytes.iter().fold(0, |window, &byte| window << 8 | u128::from(byte));
    Ok((window >> (end.wrapping_neg() % 8)) as i64 & i64::MAX >> (63 - bits))
}
