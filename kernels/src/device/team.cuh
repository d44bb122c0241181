// A team is the threads that share one row or tile: a warp, or an aligned part of one when rows
// are short. The launch decides: a block is `lanes` threads wide and has one team in each line.

#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using i32 = int;
using i64 = long long;

constexpr u32 WARP_LANES = 32;

struct Team {
  const u32 lanes = blockDim.x;
  const u32 rank = threadIdx.x;
  // Among all teams of the launch.
  const u64 index = u64(blockIdx.x) * blockDim.y + threadIdx.y;
  const u32 first_lane = threadIdx.y * lanes % WARP_LANES;
  const u32 mask = (~0u >> (WARP_LANES - lanes)) << first_lane;

  // Also orders the team's reads and writes of memory.
  __device__ void sync() const { __syncwarp(mask); }

  // Bit r is the vote of rank r.
  __device__ u32 ballot(bool vote) const { return __ballot_sync(mask, vote) >> first_lane; }

  // How many ranks below this one voted.
  __device__ u32 votes_before(u32 ballot) const { return __popc(ballot & ((1u << rank) - 1)); }

  // The value held by rank `source` modulo the number of lanes.
  template <class T>
  __device__ T from(u32 source, T value) const {
    return __shfl_sync(mask, value, source, lanes);
  }

  __device__ u128 from(u32 source, u128 value) const {
    return u128(from(source, u64(value >> 64))) << 64 | from(source, u64(value));
  }

  template <class T>
  __device__ T sum(T value) const {
    for (u32 step = lanes / 2; step > 0; step /= 2) value += from(rank ^ step, value);
    return value;
  }

  template <class T>
  __device__ T greatest(T value) const {
    for (u32 step = lanes / 2; step > 0; step /= 2) value = max(value, from(rank ^ step, value));
    return value;
  }

  // The team's own `words` of the launch's shared memory, cleared.
  __device__ u32* cleared_shared(u32 words) const {
    extern __shared__ u32 shared[];
    u32* mine = shared + threadIdx.y * words;
    sync();
    for (u32 i = rank; i < words; i += lanes) mine[i] = 0;
    sync();
    return mine;
  }
};
