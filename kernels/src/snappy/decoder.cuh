// Decodes a run of Snappy elements with one warp.
//
// For each 32 elements, a prefix sum places them in the output and all are checked before any is
// written.

#pragma once

#include "device/column.cuh"
#include "device/copier.cuh"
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

// One warp's shared memory.
struct Decoder {
  Window window;
  Copier<BATCH_BYTES> copier;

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

        copier.arrange(lane, element.length > 0, end,
                       element.is_literal ? out + start - (staged + element.data_at) : element.field);
        copier.write(lane, out + produced, total);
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
};
