// Sorts the symbols of a Huffman code by their lengths or weights, with one warp.

#pragma once

#include "codec/parts.cuh"

// Each lane gets its own place, from `next[key]` on in the order of the lanes. `next` moves past them.
__device__ inline u32 take_place(u32 lane, u16* next, u32 key) {
  const u32 alike = __match_any_sync(ALL_LANES, key), first = next[key];
  __syncwarp();
  if (alike >> lane == 1) next[key] = first + __popc(alike);
  __syncwarp();
  return first + __popc(alike & lanes_below(lane));
}

template <u32 MOST_SYMBOLS>
struct ByLength {
  // Those of one length end at `ends[length]`. Symbols of length 0 are left out.
  u16 symbols[MOST_SYMBOLS];
  u16 ends[WARP_LANES];

  // Returns how many symbols have the length that is the lane's number.
  __device__ u32 sort(u32 lane, const u8* lengths, u32 count) {
    const auto length = [&](u32 symbol) -> u32 { return symbol < count ? lengths[symbol] : 0; };
    __syncwarp();
    ends[lane] = 0;
    __syncwarp();
    for (u32 first = 0; first < count; first += WARP_LANES) take_place(lane, ends, length(first + lane));
    const u32 own = lane == 0 ? 0 : ends[lane];
    ends[lane] = inclusive_sum(own) - own;
    __syncwarp();
    for (u32 first = 0; first < count; first += WARP_LANES) {
      const u32 mine = length(first + lane), place = take_place(lane, ends, mine);
      if (mine > 0) symbols[place] = first + lane;
    }
    if (lane == 0) ends[0] = 0;
    __syncwarp();
    return own;
  }
};
