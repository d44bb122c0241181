use super::raw::{self, Damage, Element};

/// Decodes `block` into `out`, which has the declared length, or is empty if the preamble is bad.
#[inline]
pub(super) fn decode(block: &[u8], out: &mut [u8]) -> Result<(), Damage> {
    if !out.is_empty() && snap::raw::Decoder::new().decompress(block, out).is_ok() {
        return Ok(());
    }
    // `snap` also refuses a valid block whose last literal is short but has a length field.
    raw::walk(block, |start, element| match element {
        Element::Literal(bytes) => out[start..start + bytes.len()].copy_from_slice(bytes),
        Element::Copy { offset, length } => {
            (start..start + length).for_each(|at| out[at] = out[at - offset]);
        }
    })
}
