//! The leaves of an Equihash puzzle. A leaf's id is its row number.

use arrow_array::FixedSizeBinaryArray;

/// `header` is the input and then the nonce.
pub fn leaves(n: usize, k: usize, header: &[u8]) -> FixedSizeBinaryArray {
    let (rows, per_hash) = (2usize << (n / (k + 1)), 512 / n);
    let personal = [&b"ZcashPoW"[..], &(n as u32).to_le_bytes(), &(k as u32).to_le_bytes()];
    let mut state = blake2b_simd::Params::new()
        .hash_length(per_hash * n / 8)
        .personal(&personal.concat())
        .to_state();
    state.update(header);
    let mut bytes = Vec::with_capacity((rows + per_hash) * n / 8);
    for index in 0..rows.div_ceil(per_hash) as u32 {
        bytes.extend_from_slice(state.clone().update(&index.to_le_bytes()).finalize().as_bytes());
    }
    bytes.truncate(rows * n / 8);
    FixedSizeBinaryArray::new(n as i32 / 8, bytes.into(), None)
}
