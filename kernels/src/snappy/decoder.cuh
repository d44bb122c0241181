// Decodes a run of Snappy elements with one warp.
//
// For each 32 elements, a prefix sum places them in the output and all are checked before any is
// written. Then each lane writes one output byte a round, whatever element it belongs to, so that
// short and long elements keep the lanes equally busy.

#pragma once

#include "device/column.cuh"
#include "snappy/window.cuh"

// The most that 32 elements produce: copies of 64 bytes, and literals that were all staged.
constexpr u32 BATCH_BYTES = 64 * WARP_LANES + STAGED_BYTES;

__device__ inline void copy_bytes(u32 lane, const u8* in, u8* out, u64 length) {
  const u32 head = min(-u64(out) % 8, length);
  const u64 tail = length - (length - head) % 8;
  if (lane < head) out[lane] = in[lane];
#pragma unroll 4
  for (u64 at = head + 8 * lane; at < tail; at += 8 * WARP_LANES) {
    *reinterpret_cast<u64*>(out + at) = load_word(in + at);
  }
  if (tail + lane < length) out[tail + lane] = in[tail + lane];
  __syncwarp();
}

__device__ inline void clear_bytes(u32 lane, u8* out, u64 length) {
  const u32 head = min(-u64(out) % 16, length);
  const u64 tail = length - (length - head) % 16;
  if (lane < head) out[lane] = 0;
  for (u64 at = head + 16 * lane; at < tail; at += 16 * WARP_LANES) {
    *reinterpret_cast<uint4*>(out + at) = uint4{};
  }
  if (tail + lane < length) out[tail + lane] = 0;
}

// One warp's shared memory.
struct Decoder {
  Window window;
  // A bit for each output byte of a batch, set where an element has just ended.
  uint4 ends[BATCH_BYTES / 128 + 1];
  // How far the bytes of each element lie after their sources, in the input or in the output.
  // The lanes past a full batch's last byte look at one more, and do not use it.
  u64 distances[WARP_LANES + 1];

  // Whether the `length` bytes at `in` are valid elements that fill exactly `room` bytes at `out`.
  // Nothing outside that room is written or copied from, whatever the elements say.
  __device__ bool decode(u32 lane, const u8* in, u64 length, u8* out, u32 room) {
    u32 produced = 0;
    while (length > 0) {
      const u8* const staged = in - u64(in) % 16;
      const u32 staged_end = min(length + u64(in) % 16, u64(STAGED_BYTES));
      const Exit exit = window.read(lane, in, length, length, [&](const Element& element) {
        const u32 end = inclusive_sum(element.length), start = produced + end - element.length;
        const u32 total = __shfl_sync(ALL_LANES, end, WARP_LANES - 1);
        // An offset of 0 wraps round, and fails too.
        const bool is_bad = element.is_literal ? element.data_at + element.length > staged_end
                                               : element.field - 1 >= start;
        if (__any_sync(ALL_LANES, (element.is_present && is_bad) || total > room - produced)) {
          return false;
        }

        if (lane < sizeof(ends) / 16) ends[lane] = uint4{};
        distances[lane] =
            element.is_literal ? out + start - (staged + element.data_at) : element.field;
        __syncwarp();
        if (element.length > 0) atomicOr(reinterpret_cast<u32*>(ends) + end / 32, 1u << end % 32);
        __syncwarp();
        write(lane, out + produced, total);
        produced += total;
        return true;
      });
      if (exit.consumed > length || exit.wide_length > room - produced) return false;
      in += exit.consumed;
      length -= exit.consumed;
      if (exit.wide_length > 0) {
        copy_bytes(lane, in - exit.wide_length, out + produced, exit.wide_length);
        produced += exit.wide_length;
      }
    }
    return produced == room;
  }

 private:
  // The loads of this many rounds are started together, since most wait for far memory. A lane
  // keeps their bytes in one word.
  static constexpr i32 ROUNDS = 4;
  static constexpr i32 GROUP_BYTES = ROUNDS * WARP_LANES;

  // Added to the place of a byte's source while that is still to be written.
  static constexpr u32 PENDING = 256;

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
