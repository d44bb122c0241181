// Copies between a pinned slot and device memory. Each thread moves 16 bytes at a time, striding
// by the size of the grid.
//
// A kernel does this rather than the copy engine, which serves one stream at a time and pauses
// between copies as small as a slot. Kernels of many streams overlap and keep the link full.

#include "device/team.cuh"

extern "C" __global__ void staging_copy(u8* to, const u8* from, u64 bytes) {
  const Team team{};
  const u64 thread = team.index * team.lanes + team.rank;
  const u64 threads = u64(gridDim.x) * blockDim.y * team.lanes;
  for (u64 i = thread; i < bytes / 16; i += threads) {
    reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
  }
  const u64 tail = bytes / 16 * 16 + thread;
  if (tail < bytes) to[tail] = from[tail];
}
