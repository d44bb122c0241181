// Finds Snappy elements with a whole warp, though each starts where the one before it ends.
//
// The warp stages a window of compressed bytes and works out, for every byte, where the next
// element would start if one started there. Composing that table with itself gives the second,
// fourth and eighth next. A few look-ups then take lane k to element k, so elements arrive 32 at
// a time, and the time does not depend on guessing right.

#pragma once

#include "device/warp.cuh"

// Elements start in this many bytes of a window, so that a place plus three fits in a byte.
constexpr u32 WINDOW_BYTES = 252;

// A lane stages 16 bytes. That covers the last element too, unless it is a wide literal.
constexpr u32 STAGED_BYTES = 16 * WARP_LANES;

struct Element {
  // False in the lanes past the window's last element.
  bool is_present;
  bool is_literal;
  // Places in the window: of the tag, and of what follows the header.
  u32 tag_at, data_at;
  // The number after the tag: a copy's offset, or a literal's length less one.
  u32 field;
  // What it adds to the output. 0 if it is absent or a wide literal.
  u32 length;

  // A literal with two or more length bytes. It is the last element of its window.
  __device__ bool is_wide() const { return is_literal && data_at - tag_at > 2; }
};

// How a window ended.
struct Exit {
  // From the window's first element to the first of the next window. It may pass the input's end.
  u64 consumed;
  // The length of the wide literal that ends there, or 0.
  u64 wide_length;
};

// Fills each of the four bytes with its top bit.
__device__ inline u32 spread_top_bits(u32 bytes) {
  asm("prmt.b32 %0, %0, 0, 0xba98;" : "+r"(bytes));
  return bytes;
}

// One warp's shared memory.
struct alignas(16) Window {
  u8 bytes[STAGED_BYTES];
  // `hops[k][at]` is 2^k elements on from `at`. Places past the window lead to such places.
  u8 hops[4][256];

  // Calls `visit(element)` in all lanes for each 32 elements, from the one at `in` to the last
  // that starts in the window and in the first `wanted` bytes. `readable` bytes may be read.
  // If `visit` returns false, the exit lies past the end of any input.
  template <class Visit>
  __device__ Exit read(u32 lane, const u8* in, u64 wanted, u64 readable, Visit visit) {
    const u32 skew = u64(in) % 16;
    const u32 limit = min(wanted + skew, u64(WINDOW_BYTES));
    uint4 staged{};
    if (16 * lane < readable + skew) staged = reinterpret_cast<const uint4*>(in - skew)[lane];
    __syncwarp();
    reinterpret_cast<uint4*>(bytes)[lane] = staged;
    __syncwarp();
    fill_hops(lane);

    u32 at = skew;
#pragma unroll
    for (u32 k = 0; k < 3; ++k) {
      if (lane >> k & 1) at = hops[k][at];
    }
#pragma unroll
    for (u32 eights = 1; eights < 4; ++eights) {
      if (lane >= 8 * eights) at = hops[3][at];
    }

    for (;;) {
      if (!visit(element_at(at, at < limit))) return {~0ull, 0};
      if (const u32 last = __ballot_sync(ALL_LANES, at < limit && hops[0][at] >= limit)) {
        return exit_after(__shfl_sync(ALL_LANES, at, 31 - __clz(last)), skew);
      }
      at = hops[3][hops[3][hops[3][hops[3][at]]]];
    }
  }

 private:
  __device__ u32 word(u32 index) const { return reinterpret_cast<const u32*>(bytes)[index]; }

  // Where the elements that would start at the four bytes of a word end, at most at 255.
  __device__ u32 successors(u32 index) const {
    constexpr u32 EACH = 0x01010101;
    const u32 tags = word(index), fields = __funnelshift_r(tags, word(index + 1), 8);
    const u32 upper = tags >> 2 & 63 * EACH;
    const u32 copies = spread_top_bits(tags << 7 | tags << 6);
    const u32 with_field = spread_top_bits(upper + (128 - 60) * EACH);
    const u32 wide = spread_top_bits(upper + (128 - 61) * EACH);

    // Every element takes two bytes, and a literal with a length field three. The rest varies.
    const bool is_inside = index < WINDOW_BYTES / 4;
    const u32 places = is_inside ? 4 * index * EACH + 0x03020100 : WINDOW_BYTES * EACH;
    const u32 least = places + 2 * EACH + (with_field & ~copies & EACH);
    const u32 copy_rest = (tags >> 1 & EACH) | (tags & tags << 1 & 2 * EACH);
    const u32 literal_rest = (fields & with_field) | (upper & ~with_field) | wide;
    return __vaddus4(least, (copy_rest & copies) | (literal_rest & ~copies));
  }

  // A lane has four places in each half, which keeps a warp's look-ups in different banks.
  __device__ void fill_hops(u32 lane) {
    u32 targets[2][4];
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      const u32 four = successors(half * WARP_LANES + lane);
      reinterpret_cast<u32*>(hops[0])[half * WARP_LANES + lane] = four;
#pragma unroll
      for (u32 i = 0; i < 4; ++i) targets[half][i] = __byte_perm(four, 0, 0x4440 + i);
    }
#pragma unroll
    for (u32 k = 1; k < 4; ++k) {
      __syncwarp();
#pragma unroll
      for (u32 half = 0; half < 2; ++half) {
        u32* four = targets[half];
#pragma unroll
        for (u32 i = 0; i < 4; ++i) four[i] = hops[k - 1][four[i]];
        reinterpret_cast<u32*>(hops[k])[half * WARP_LANES + lane] =
            ((four[3] * 256 + four[2]) * 256 + four[1]) * 256 + four[0];
      }
    }
    __syncwarp();
  }

  __device__ Element element_at(u32 at, bool is_present) const {
    const u32 shift = at % 4 * 8, second = word(at / 4 + 1);
    const u32 first = __funnelshift_r(word(at / 4), second, shift);
    const u32 kind = first & 3, upper = first >> 2 & 63;
    const u32 field_bytes = kind == 0 ? max(upper, 59u) - 59 : 1u << kind >> 1;
    const u32 field_mask = __funnelshift_lc(~0u, 0, 8 * field_bytes);
    u32 field = __funnelshift_r(first, second >> shift, 8) & field_mask;
    u32 length = upper + 1;
    if (kind == 1) {
      field |= upper >> 3 << 8;
      length = (upper & 7) + 4;
    }
    if (kind == 0 && upper >= 60) length = upper == 60 ? field + 1 : 0;
    return {is_present, kind == 0, at, at + 1 + field_bytes, field, is_present ? length : 0};
  }

  __device__ Exit exit_after(u32 last_at, u32 skew) const {
    const Element last = element_at(last_at, true);
    const u64 wide_length = last.is_wide() ? u64(last.field) + 1 : 0;
    return {last.data_at - skew + (last.is_literal ? last.length : 0) + wide_length, wide_length};
  }
};
