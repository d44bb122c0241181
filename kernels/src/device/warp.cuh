// A team that is always a whole warp, for kernels that are limited by their instructions.
//
// The compiler can see that its index is the same in all lanes. It then keeps what follows from
// the index in the warp's own registers, and drops its guards against lanes that have diverged.

#pragma once

#include "device/team.cuh"

constexpr u32 ALL_LANES = ~0u;

// Small blocks keep few teams waiting for the slowest row among them.
constexpr u32 BLOCK_THREADS = 128;

struct Warp {
  static constexpr u32 PER_BLOCK = BLOCK_THREADS / WARP_LANES;

  const u32 rank = threadIdx.x;
  const u32 in_block = __shfl_sync(ALL_LANES, threadIdx.y, 0);
  // Among all warps of the launch.
  const u64 index = u64(blockIdx.x) * PER_BLOCK + in_block;

  template <class T>
  __device__ T from(u32 source, T value) const {
    return __shfl_sync(ALL_LANES, value, source);
  }

  // The warp's own `T` in shared memory, not cleared.
  template <class T>
  __device__ T& shared() const {
    __shared__ T all[PER_BLOCK];
    return all[in_block];
  }
};

// The shuffle itself says whether there is a lane that far below, which saves a comparison.
__device__ inline u32 inclusive_sum(u32 value) {
#pragma unroll
  for (u32 step = 1; step < WARP_LANES; step *= 2) {
    asm volatile(
        "{ .reg .u32 below; .reg .pred exists;"
        "  shfl.sync.up.b32 below|exists, %0, %1, 0, -1;"
        "  @exists add.u32 %0, %0, below; }"
        : "+r"(value)
        : "r"(step));
  }
  return value;
}
