// Tests of eight bytes at once. An answer has the top bit set in each byte that passes.

#pragma once

#include "device/column.cuh"

constexpr u64 EACH_BYTE = 0x0101010101010101;
constexpr u64 HIGH_BITS = 0x80 * EACH_BYTE;

// `word` with `filler` for each byte after the first `left`.
__device__ inline u64 padded(u64 word, u64 left, u8 filler) {
  const u64 beyond = left < 8 ? ~0ull << (8 * left) : 0;
  return (word & ~beyond) | (filler * EACH_BYTE & beyond);
}

// Sets the top bit of each byte that lies between two limits on the same side of 80.
__device__ inline u64 between(u64 word, u8 low, u8 high) {
  const u64 rest = word & ~HIGH_BITS, half = low < 0x80 ? ~word : word;
  const u64 from_low = rest + (0x80 - low % 0x80) * EACH_BYTE;
  const u64 past_high = rest + (0x7f - high % 0x80) * EACH_BYTE;
  return half & from_low & ~past_high & HIGH_BITS;
}

__device__ inline u64 equal(u64 word, u8 byte) { return between(word, byte, byte); }

// The UTF-8 sequences that start in a word, marked at their lead bytes.
struct Utf8Leads {
  // Those that are right up to their second, third and fourth byte.
  u64 reach[3];
  // Those that are whole at that length.
  u64 whole[3];

  __device__ Utf8Leads(u64 word, u64 next) {
    const u64 continued = between(word, 0x80, 0xbf), continued_next = between(next, 0x80, 0xbf);
    const auto followed = [&](u32 distance) { return slide(continued, continued_next, distance); };
    const u64 second = slide(word, next, 1);
    const u64 from_a0 = second << 2, from_90 = second << 2 | second << 3;
    // These would be overlong, surrogates or beyond U+10FFFF.
    const u64 out_of_range = (equal(word, 0xe0) & ~from_a0) | (equal(word, 0xed) & from_a0) |
                             (equal(word, 0xf0) & ~from_90) | (equal(word, 0xf4) & from_90);
    const u64 from_e0 = word << 2, from_f0 = word << 3;
    reach[0] = between(word, 0xc2, 0xf4) & followed(1) & ~out_of_range;
    reach[1] = reach[0] & from_e0 & followed(2);
    reach[2] = reach[1] & from_f0 & followed(3);
    whole[0] = reach[0] & ~from_e0;
    whole[1] = reach[1] & ~from_f0;
    whole[2] = reach[2];
  }
};
