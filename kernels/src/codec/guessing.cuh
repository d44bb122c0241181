// Reads a stream of tokens with all lanes of a warp, although each token says where the next starts.
//
// Each lane reads its own stretch from a guessed start. In deflate and LZ4 such a reader soon falls in
// with the true tokens, so it mostly ends in the right place. Lanes read again from where the lane
// before has ended, until nothing changes. Then all know where their elements go, and write them.

#pragma once

#include "codec/parts.cuh"

// The input of a round, in one warp's shared memory. In device memory each step would wait for
// whichever lane has just reached a new line.
template <u32 WORDS>
struct StagedInput {
  static constexpr u32 BYTES = 4 * WORDS;

  u32 words[WORDS];

  // From the word that holds the first of `bytes` bytes on, and 8 bytes further. Returns that byte's
  // place.
  __device__ u32 fill(u32 lane, const u8* data, u32 bytes) {
    const u32 skew = u64(data) % 4, count = min((skew + bytes + 8) / 4 + 1, WORDS);
    __syncwarp();
#pragma unroll 8
    for (u32 i = lane; i < count; i += WARP_LANES) words[i] = reinterpret_cast<const u32*>(data - skew)[i];
    __syncwarp();
    return skew;
  }
};

enum class Ending : u32 { GOES_ON, BLOCK_ENDS, DAMAGED };

// What the tokens of one stretch give. If `IS_WRITTEN` the counts are places in `run`.
template <bool IS_WRITTEN>
struct Stretch {
  u32 at;
  Run* run = nullptr;
  u32 elements = 0, literals = 0;
  u64 bytes = 0;
  Ending ending = Ending::GOES_ON;
  // How many of the literals are not yet in an element.
  u32 loose = 0;

  __device__ void add(Element element) {
    if (IS_WRITTEN) run->elements()[elements] = element;
    ++elements;
    bytes += element.length();
  }

  __device__ void add_literal(u8* run_literals, u8 byte) {
    if (IS_WRITTEN) run_literals[literals] = byte;
    ++literals, ++loose;
  }

  __device__ void close_literals() {
    if (loose > 0) add(Element::literal(loose, literals - loose));
    loose = 0;
  }
};

// Reads the tokens that start in 32 stretches of `step` from `at` on, and moves `at` past them. The
// reader has `read(stretch, limit, run_literals)`, and `literals()` if those stay in the input.
template <class Reader>
__device__ Ending read_tokens(RunWriter& out, const Reader& reader, u32& at, u32 step, u64 most_bytes) {
  const Warp& warp = out.warp;
  const u32 lane = warp.rank, limit = at + (lane + 1) * step;
  u32 start = limit - step, last;
  Stretch<false> found{start};
  for (bool is_stale = true;;) {
    if (is_stale) reader.read(found = {start}, limit, nullptr);
    const u32 ended = __ballot_sync(ALL_LANES, found.ending != Ending::GOES_ON);
    const u32 before = __shfl_up_sync(ALL_LANES, found.at, 1);
    is_stale = lane > 0 && (ended >> (lane - 1) & 1) == 0 && before != start;
    if (is_stale) start = before;
    last = __ffs(ended | 1u << 31) - 1;
    if (__ballot_sync(ALL_LANES, is_stale && lane <= last) == 0) break;
  }
  const Ending ending = Ending(warp.from(last, u32(found.ending)));
  at = warp.from(last, found.at);
  if (lane > last) found = {start};
  const u64 bytes = Team{}.sum(found.bytes);
  if (ending == Ending::DAMAGED || out.bytes + bytes > most_bytes) return Ending::DAMAGED;
  if (bytes == 0) return ending;

  // No stretch has 2^11 of either.
  const u32 own = found.elements | found.literals << 16, ends = inclusive_sum(own);
  const u32 all = warp.from(WARP_LANES - 1, ends), elements = all & 0xffff;
  Run* run = out.add(elements, all >> 16, bytes, reader.literals());
  if (run == nullptr) return Ending::DAMAGED;
  Stretch<true> written{start, run, (ends - own) & 0xffff, (ends - own) >> 16};
  if (lane <= last) reader.read(written, limit, reinterpret_cast<u8*>(run->elements() + elements));
  __syncwarp();
  return ending;
}
