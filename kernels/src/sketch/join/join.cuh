// What the kernels of sketch_join.cu share. Mirrored in gpu.rs.

#pragma once

#include "join/runs.cuh"
#include "sketch/sketch.cuh"

__device__ inline Sketch sketch_at(const Rows& rows, u32 row) {
  return {const_cast<u8*>(rows[row]), rows.row_bytes};
}

struct Test {
  const u32* limits;
  enum : u32 { BOTH, ONLY_HIGHER, ONLY_LOWER, FEWER } against;
  u32 wants_far;

  __device__ bool is_near(Counts counts) const {
    const u32 count = against == BOTH          ? counts.lower + counts.higher
                      : against == ONLY_HIGHER ? counts.higher
                      : against == ONLY_LOWER  ? counts.lower
                                               : min(counts.lower, counts.higher);
    return count < limits[counts.equal];
  }
};

struct Join {
  Rows queries, held;
  Test test;
  RunList runs;
  // A bit for each pair, cleared at first. Each query has whole words.
  u32* near;

  __device__ u32 words() const { return (held.count + 31) / 32; }

  __device__ void note(u32 query, u32 row) const {
    atomicOr(&near[u64(query) * words() + row / 32], 1u << (row % 32));
  }
};
