// A sketch, in the format of format.rs. The host has checked its header and size, so it is aligned
// to 8.

#pragma once

#include "device/column.cuh"

constexpr u32 SKETCH_HEADER_BYTES = 16;

// One row of a column of sketches. A NULL row has no words and no buckets.
struct Sketch {
  u64* words;
  u32 word_count;
  u16* registers;
  u32 buckets;

  __device__ Sketch(Column column, u64 row)
      : Sketch(column.data + column.start(row), column.value(row).length) {}

  __device__ Sketch(u8* data, u64 bytes)
      : words(reinterpret_cast<u64*>(data)),
        word_count(bytes / 8),
        registers(reinterpret_cast<u16*>(words + SKETCH_HEADER_BYTES / 8)),
        buckets(word_count ? 4 * word_count - SKETCH_HEADER_BYTES / 2 : 0) {}

  __device__ u64 fingerprint(const Team& warp) const {
    u64 sum = 0;
    for (u32 i = warp.rank; i < word_count; i += WARP_LANES) {
      u64 mixed = words[i] + (i + 1) * 0x9e3779b97f4a7c15ull;
      mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9ull;
      mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebull;
      sum += mixed ^ mixed >> 31;
    }
    return warp.sum(sum);
  }
};

// The buckets of a pair of sketches by class, as `Counts` in measures.rs.
struct Counts {
  u32 lower, equal, higher;
};

// Compares two sketches of one size with a whole warp.
__device__ inline Counts compare(u32 lane, const Sketch& a, const Sketch& b) {
  // Each count has two halves, and a lane has at most 1,024 buckets in each.
  u32 lower = 0, higher = 0, filled = 0;
#pragma unroll 4
  for (u32 i = SKETCH_HEADER_BYTES / 8 + lane; i < a.word_count; i += WARP_LANES) {
    const u64 ours = a.words[i], theirs = b.words[i];
#pragma unroll
    for (u32 shift = 0; shift < 64; shift += 32) {
      lower += __vsetltu2(ours >> shift, theirs >> shift);
      higher += __vsetgtu2(ours >> shift, theirs >> shift);
      filled += __vsetne2((ours | theirs) >> shift, 0);
    }
  }
  const auto total = [](u32 halves) {
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
      halves += __shfl_xor_sync(~0u, halves, step);
    }
    return (halves & 0xffff) + (halves >> 16);
  };
  lower = total(lower);
  higher = total(higher);
  return {lower, total(filled) - lower - higher, higher};
}
