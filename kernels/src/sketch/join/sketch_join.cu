// All pairs, as mod.rs describes it. Summaries are bit planes, so that one instruction takes a bit
// of 32 buckets.
//
// A warp screens a tile of 8 queries and 128 held rows that are in no family. Each lane has four of
// the held rows, and keeps the counts of its 32 pairs in registers. The warps of a block share
// their held rows, so the summaries come from the cache and the integer units are the limit. Then
// the whole warp compares each pair that is left. Near pairs get a bit, here or in deltas.cuh, and
// a last kernel makes runs of the bits.

#include "sketch/join/deltas.cuh"

constexpr u32 TILE_QUERIES = 8;
constexpr u32 HELD_GROUPS = 4;
static_assert(TILE_QUERIES * HELD_GROUPS == WARP_LANES, "a lane for each run of a tile");

// One byte of each of 32 buckets, a plane for each bit. Which bucket has which place in a plane
// does not matter.
struct Slice {
  u32 planes[8];

  // Slices are stored for groups of 32 rows, in two halves, so that a warp reads whole lines.
  static constexpr u32 STRIDE = 2 * WARP_LANES;

  __device__ static u64 place(u32 row, u32 slices) {
    return u64(row / WARP_LANES) * slices * STRIDE + row % WARP_LANES;
  }

  __device__ static Slice load(const uint4* at) {
    const uint4 low = __ldg(at), high = __ldg(at + WARP_LANES);
    return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  }

  __device__ void store(uint4* at) const {
    at[0] = {planes[0], planes[1], planes[2], planes[3]};
    at[WARP_LANES] = {planes[4], planes[5], planes[6], planes[7]};
  }

  // Runs a function of three bits over the planes, from the lowest, and counts the ones it leaves.
  // The compiler would spend two instructions on a step that one look-up table does.
  template <u32 TABLE>
  __device__ u32 count(const Slice& other) const {
    u32 bits = 0;
#pragma unroll
    for (u32 plane = 0; plane < 8; ++plane) {
      asm("lop3.b32 %0, %1, %2, %0, %3;"
          : "+r"(bits)
          : "r"(planes[plane]), "r"(other.planes[plane]), "n"(TABLE & 0xff));
    }
    return __popc(bits);
  }
};

// The tables, from those of the three inputs.
constexpr u32 OURS = 0xf0, THEIRS = 0xcc, SO_FAR = 0xaa;
constexpr u32 UNEQUAL = SO_FAR | (OURS ^ THEIRS);
constexpr u32 LOWER = (~OURS & THEIRS) | (SO_FAR & (~OURS | THEIRS));
constexpr u32 HIGHER = (OURS & ~THEIRS) | (SO_FAR & (OURS | ~THEIRS));

// Mirrored in gpu.rs.
struct Summaries {
  uint4* slices;
  // The row of each, or null if they are those of all rows.
  const u32* rows;
  u32 count;
  // The low byte of an empty or missing bucket. No other register has it, nor does the other side.
  u32 blank;
  u32 low_slices, all_slices;

  // The last stands in for those that fill its tile.
  __device__ u32 row(u32 index) const {
    return rows ? rows[min(index, count - 1)] : min(index, count - 1);
  }

  __device__ uint4* at(u32 index, u32 slice) const {
    return slices + Slice::place(index, all_slices) + slice * Slice::STRIDE;
  }
};

// A warp makes one slice of 32 summaries.
extern "C" __global__ void sketch_summarize(Rows sketches, Summaries to, u32 padded_count) {
  const Warp warp{};
  const u32 index = warp.index % to.all_slices, own = warp.index / to.all_slices * 32 + warp.rank;
  if (own >= padded_count) return;
  const bool is_low = index < to.low_slices;
  const u32 first_word = SKETCH_HEADER_BYTES / 8 + 8 * (is_low ? index : index - to.low_slices);
  const Sketch sketch = sketch_at(sketches, to.row(own));

  Slice slice{};
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    const u64 four = first_word + i < sketch.word_count ? sketch.words[first_word + i] : 0;
    const u32 low = __byte_perm(four, four >> 32, 0x6420);
    const u32 high = __byte_perm(four, four >> 32, 0x7531);
    const u32 filled = __vcmpne4(low | high, 0);
    const u32 code = (__vmaxu4(low, 0x02020202) & filled) | (to.blank * 0x01010101 & ~filled);
#pragma unroll
    for (u32 plane = 0; plane < 8; ++plane) {
      slice.planes[plane] |= ((is_low ? code : high) >> plane & 0x01010101) << i;
    }
  }
  slice.store(to.at(own, index));
}

struct Tile {
  const Summaries &queries, &held;
  u32 lane, first_query, first_held;

  // Calls `visit(pair, ours, theirs)` for some slices of this lane's pairs.
  template <class Visit>
  __device__ void for_each_slice(u32 from, u32 to, Visit visit) const {
    const uint4 *ours = queries.at(first_query, from), *theirs = held.at(first_held + lane, from);
#pragma unroll 1
    for (; from < to; ++from, ours += Slice::STRIDE, theirs += Slice::STRIDE) {
      Slice kept[HELD_GROUPS];
#pragma unroll
      for (u32 group = 0; group < HELD_GROUPS; ++group) {
        kept[group] = Slice::load(theirs + group * held.all_slices * Slice::STRIDE);
      }
#pragma unroll
      for (u32 query = 0; query < TILE_QUERIES; ++query) {
        const Slice slice = Slice::load(ours + query);
#pragma unroll
        for (u32 group = 0; group < HELD_GROUPS; ++group) {
          visit(query * HELD_GROUPS + group, slice, kept[group]);
        }
      }
    }
  }

  // The pairs of this lane's run that may be near.
  __device__ u32 screen(const Test& test) const {
    // The high bytes are those of at most 16,384 buckets, so two counts share a word.
    u32 unequal[WARP_LANES] = {}, order[WARP_LANES] = {};
    for_each_slice(0, held.low_slices, [&](u32 pair, const Slice& a, const Slice& b) {
      unequal[pair] += a.count<UNEQUAL>(b);
    });
    for_each_slice(held.low_slices, held.all_slices, [&](u32 pair, const Slice& a, const Slice& b) {
      order[pair] += a.count<LOWER>(b) + a.count<HIGHER>(b) * 65536;
    });
    u32 suspects = 0;
#pragma unroll
    for (u32 pair = 0; pair < WARP_LANES; ++pair) {
      const u32 equal = 32 * held.low_slices - unequal[pair];
      const Counts bounds{order[pair] % 65536, equal, order[pair] / 65536};
      const u32 votes = __ballot_sync(ALL_LANES, test.is_near(bounds));
      if (lane == pair) suspects = votes;
    }
    return suspects;
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    sketch_screen(Join join, Summaries queries, Summaries held) {
  constexpr u32 TILE_ROWS = HELD_GROUPS * WARP_LANES;
  const Warp warp{};
  const u32 tiles = (queries.count + TILE_QUERIES - 1) / TILE_QUERIES;
  const u32 first_query = warp.index % tiles * TILE_QUERIES, first = warp.index / tiles * TILE_ROWS;
  const Range hull = join.runs.hull(warp.rank, first_query, TILE_QUERIES);
  if (first >= held.count || held.row(first) >= hull.end) return;
  if (held.row(first + TILE_ROWS - 1) < hull.start) return;
  const u32 suspects = Tile{queries, held, warp.rank, first_query, first}.screen(join.test);

  for (u32 owners = __ballot_sync(ALL_LANES, suspects != 0); owners != 0; owners &= owners - 1) {
    const u32 owner = __ffs(owners) - 1, query = first_query + owner / HELD_GROUPS;
    for (u32 open = warp.from(owner, suspects); open != 0; open &= open - 1) {
      const u32 index = first + owner % HELD_GROUPS * 32 + __ffs(open) - 1, row = held.row(index);
      if (index >= held.count || join.runs.wanted(query, row) % 2 == 0) continue;
      const Counts counts =
          compare(warp.rank, sketch_at(join.queries, query), sketch_at(join.held, row));
      if (warp.rank == 0 && join.test.is_near(counts)) join.note(query, row);
    }
  }
}

// A thread takes a word of bits.
extern "C" __global__ void sketch_collect(Join join) {
  const Warp warp{};
  const u64 word = warp.index * WARP_LANES + warp.rank;
  const u32 query = word / join.words(), first_row = word % join.words() * 32;
  if (query >= join.queries.count) return;
  join.runs.append({query, first_row, join.test.wants_far ? ~join.near[word] : join.near[word]});
}

// A warp compares a query with each of its candidates.
extern "C" __global__ void sketch_verify(Rows queries, Rows held, Candidates candidates,
                                         Test test) {
  const Warp warp{};
  const u32 query = warp.index;
  if (query >= queries.count) return;
  for (u32 index = 0; index < candidates.lengths[query]; ++index) {
    const u32 row = candidates.row(query, index);
    const Counts counts = compare(warp.rank, sketch_at(queries, query), sketch_at(held, row));
    if (warp.rank == 0 && test.is_near(counts)) {
      candidates.append({query, row, {counts.lower, counts.equal, counts.higher}});
    }
  }
}
