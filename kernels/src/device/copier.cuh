// The copy stage of every codec: writes 32 literals and copies at a time with one warp.
//
// Each lane writes one output byte a round, whatever element it belongs to, so that short and long
// elements keep the lanes equally busy.

#pragma once

#include "device/warp.cuh"

__device__ inline void clear_bytes(u32 lane, u8* out, u64 length) {
  const u32 head = min(-u64(out) % 16, length);
  const u64 tail = length - (length - head) % 16;
  if (lane < head) out[lane] = 0;
  for (u64 at = head + 16 * lane; at < tail; at += 16 * WARP_LANES) {
    *reinterpret_cast<uint4*>(out + at) = uint4{};
  }
  if (tail + lane < length) out[tail + lane] = 0;
}

// One warp's shared memory, for batches that give at most `MOST_BYTES`.
template <u32 MOST_BYTES>
struct Copier {
  // A bit for each output byte of a batch, set where an element has just ended.
  uint4 ends[MOST_BYTES / 128 + 1];
  // How far the bytes of each element lie after their sources, in the input or in the output.
  // The lanes past a full batch's last byte look at one more, and do not use it.
  u64 distances[WARP_LANES + 1];

  // The lanes that have an element are the first ones. Each is at least a byte long, and ends at `end`.
  __device__ void arrange(u32 lane, bool has_element, u32 end, u64 distance) {
    if (lane < sizeof(ends) / 16) ends[lane] = uint4{};
    distances[lane] = distance;
    __syncwarp();
    if (has_element) atomicOr(reinterpret_cast<u32*>(ends) + end / 32, 1u << end % 32);
    __syncwarp();
  }

  __device__ void write(u32 lane, u8* out, i32 total) const {
    const u32 up_to_lane = ~0u >> (31 - lane);
    const u64* first_distance = distances;
    const u32* marks = reinterpret_cast<const u32*>(ends);
    out += lane;
    for (; total > 0; total -= GROUP_BYTES, out += GROUP_BYTES, marks += ROUNDS) {
      const i32 left = total - lane;
      u32 bytes[ROUNDS];
#pragma unroll
      for (i32 round = 0, step = 0; round < ROUNDS; ++round, step += WARP_LANES) {
        if (round > 0 && step >= total) break;
        const u64 distance = first_distance[__popc(marks[round] & up_to_lane)];
        first_distance += __popc(marks[round]);
        bytes[round] = step < left ? PENDING + step + lane - u32(distance) : 0;
        if (step < left && distance > step + lane) bytes[round] = (out - distance)[step];
      }

      u32 written = 0;
#pragma unroll
      for (i32 round = 0, step = 0; round < ROUNDS; ++round, step += WARP_LANES) {
        if (round > 0 && step >= total) break;
        u32 byte = bytes[round];
        if (__any_sync(ALL_LANES, byte >= PENDING)) byte = resolve(byte, written, step);
        written += byte << (8 * round);
        if (step < left) out[step] = byte;
      }
      __syncwarp();
    }
  }

 private:
  // The loads of this many rounds are started together, since most wait for far memory. A lane
  // keeps their bytes in one word.
  static constexpr i32 ROUNDS = 4;
  static constexpr i32 GROUP_BYTES = ROUNDS * WARP_LANES;

  // Added to the place of a byte's source while that is still to be written.
  static constexpr u32 PENDING = 256;

  // Fetches pending bytes from the lanes that hold their sources. Those of earlier rounds are in
  // `written`. Those of this round may be pending too, so each pass halves the way that is left.
  __device__ static u32 resolve(u32 byte, u32 written, u32 step) {
    if (step > 0) {
      const u32 earlier = __shfl_sync(ALL_LANES, written, byte);
      if (byte - PENDING < step) byte = earlier >> (byte / 32 % 4 * 8) & 255;
    }
    while (__any_sync(ALL_LANES, byte >= PENDING)) {
      const u32 further = __shfl_sync(ALL_LANES, byte, byte);
      if (byte >= PENDING) byte = further;
    }
    return byte;
  }
};
