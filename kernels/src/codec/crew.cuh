// The warps that decode one part together: one, or all of a block where parts are few and long.
//
// Each warp reads the part's headers by itself, and so all take the same branches. Every thread of the
// crew makes each call.

#pragma once

#include "device/warp.cuh"

template <u32 WARP_COUNT>
struct Crew {
  static_assert(WARP_COUNT == 1 || WARP_COUNT == Warp::PER_BLOCK);
  static constexpr u32 WARPS = WARP_COUNT, LANES = WARPS * WARP_LANES;

  const Warp warp{};
  // That of the warp among the crew's, and of the lane.
  const u32 place = WARPS == 1 ? 0 : warp.in_block;
  const u32 rank = place * WARP_LANES + warp.rank;
  // Among all crews of the launch.
  const u64 index = warp.index / WARPS;

  __device__ void wait() const {
    if (WARPS == 1) __syncwarp();
    else __syncthreads();
  }

  __device__ bool any(bool holds) const { return WARPS == 1 ? __any_sync(ALL_LANES, holds) : __syncthreads_or(holds); }

  // Calls `visit(place, its value)` for each warp in turn. All lanes of a warp have the same value.
  template <class T, class Visit>
  __device__ void share(T value, Visit visit) const {
    if constexpr (WARPS == 1) {
      visit(0, value);
    } else {
      T* all = slots<T>();
      if (warp.rank == 0) all[place] = value;
      __syncthreads();
#pragma unroll
      for (u32 other = 0; other < WARPS; ++other) visit(other, all[other]);
      __syncthreads();
    }
  }

  // The value of its first lane.
  __device__ u64 first(u64 value) const {
    share(warp.from(0, value), [&](u32 other, u64 theirs) { value = other == 0 ? theirs : value; });
    return value;
  }

 private:
  template <class T>
  __device__ static T* slots() {
    __shared__ T all[WARPS];
    return all;
  }
};

using OneWarp = Crew<1>;
using WholeBlock = Crew<Warp::PER_BLOCK>;
