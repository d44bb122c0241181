// Reads a stream of tokens with all lanes of a crew, although each token says where the next starts.
//
// Each lane reads its own stretch from a guessed start. In deflate and LZ4 such a reader soon falls in
// with the true tokens, so it mostly ends in the right place. Lanes read again from where the lane
// before has ended, until nothing changes. Then all know where their elements go, and write them.

#pragma once

#include "codec/parts.cuh"

// A warp's input for a round, in its shared memory. In device memory each step would wait for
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

// The tokens that start before `limit`, in each lane that `takes_part`. The vote brings the lanes
// together again after each token, or else they would drift apart and take turns.
template <class Reader, bool IS_WRITTEN>
__device__ void read_stretch(const Reader& reader, bool takes_part, Stretch<IS_WRITTEN>& out, u32 limit, u8* run_literals) {
  const auto has_more = [&] { return takes_part && out.at < limit && out.ending == Ending::GOES_ON; };
  while (__any_sync(ALL_LANES, has_more())) {
    if (has_more()) out.ending = reader.next(out, run_literals);
  }
  out.close_literals();
}

// What a warp tells the others after each pass, and once the guesses agree.
struct Edge {
  u32 at, ended_lanes;
};

struct Yield {
  u64 bytes;
  u32 counts, at;
  Ending ending;
};

// Reads the tokens that start in a stretch of `step` for each lane from `at` on, and moves `at` past
// them. The reader has `next(stretch, run_literals)`, and `literals()` if those stay in the input.
template <class Crew, class Reader>
__device__ Ending read_tokens(RunWriter<Crew>& out, const Reader& reader, u32& at, u32 step, u64 most_bytes) {
  const Crew& crew = out.crew;
  const Warp& warp = crew.warp;
  const u32 lane = warp.rank, limit = at + (crew.rank + 1) * step;
  u32 start = limit - step, last;
  Stretch<false> found{start};
  for (bool is_stale = true;;) {
    if (is_stale) found = {start};
    read_stretch(reader, is_stale, found, limit, nullptr);
    const u32 ended = __ballot_sync(ALL_LANES, found.ending != Ending::GOES_ON);
    u32 before = __shfl_up_sync(ALL_LANES, found.at, 1);
    bool follows_end = ended << 1 >> lane & 1;
    last = Crew::LANES - 1;
    crew.share(Edge{warp.from(WARP_LANES - 1, found.at), ended}, [&](u32 place, Edge edge) {
      if (lane == 0 && place + 1 == crew.place) before = edge.at, follows_end = edge.ended_lanes >> (WARP_LANES - 1);
      if (edge.ended_lanes != 0) last = min(last, place * WARP_LANES + __ffs(edge.ended_lanes) - 1);
    });
    is_stale = crew.rank > 0 && !follows_end && before != start;
    if (is_stale) start = before;
    if (!crew.any(is_stale && crew.rank <= last)) break;
  }
  if (crew.rank > last) found = {start};

  // No stretch has 2^11 elements or literals.
  const u32 own = found.elements | found.literals << 16, ends = inclusive_sum(own), last_lane = last % WARP_LANES;
  const Yield yield{Team{}.sum(found.bytes), warp.from(WARP_LANES - 1, ends), warp.from(last_lane, found.at),
                    Ending(warp.from(last_lane, u32(found.ending)))};
  Stretch<true> written{start, nullptr, (ends - own) & 0xffff, (ends - own) >> 16};
  Stretch<false> all{};
  crew.share(yield, [&](u32 place, Yield theirs) {
    if (place == crew.place) written.elements += all.elements, written.literals += all.literals;
    if (place == last / WARP_LANES) at = theirs.at, all.ending = theirs.ending;
    all.bytes += theirs.bytes, all.elements += theirs.counts & 0xffff, all.literals += theirs.counts >> 16;
  });
  if (all.ending == Ending::DAMAGED || out.bytes + all.bytes > most_bytes) return Ending::DAMAGED;
  if (all.bytes == 0) return all.ending;

  written.run = out.add(all.elements, all.literals, all.bytes, reader.literals());
  if (written.run == nullptr) return Ending::DAMAGED;
  read_stretch(reader, crew.rank <= last, written, limit, reinterpret_cast<u8*>(written.run->elements() + all.elements));
  return all.ending;
}
