// What both kernels for all pairs of Hamming distances share.

#pragma once

#include "device/words.cuh"
#include "join/runs.cuh"

// Mirrored in gpu.rs.
struct Join {
  const void *queries, *held;
  // For the tensor cores: how many bits each row has set.
  const i32 *query_ones, *held_ones;
  RunList runs;
  u64 length;
  i32 limit;
  u32 wants_far;
};

// Eight bytes of a row. They are zero past its end, and in a row past the last.
__device__ inline u64 word_at(const Rows& rows, u64 row, u64 at) {
  if (row >= rows.count || at >= rows.row_bytes) return 0;
  return padded(load_word(rows[row] + at), rows.row_bytes - at, 0);
}
