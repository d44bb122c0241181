// The all-pairs join that mod.rs describes. Summaries are bit planes, so that one instruction takes
// a bit of 32 buckets.
//
// A warp screens a tile of 8 left rows and 128 right rows. Each lane has four of the right rows,
// and keeps the counts of its 32 pairs in registers. The warps of a block share their right rows,
// so the summaries come from the cache and the integer units are the limit. Then the whole warp
// compares each pair that is left, and appends the runs that have a match.

#include "device/warp.cuh"
#include "join/runs.cuh"
#include "sketch/sketch.cuh"

constexpr u32 LEFT_ROWS = 8;
constexpr u32 RIGHT_GROUPS = 4;
static_assert(LEFT_ROWS * RIGHT_GROUPS == WARP_LANES, "a lane for each run of a tile");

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

struct Shape {
  // With the blank rows that fill the last tile.
  u32 rows;
  u32 low_slices, slices;
  // The low byte of an empty or missing bucket. No other register has it, nor does the other side.
  u32 blank;
};

// A warp makes one slice of 32 rows.
extern "C" __global__ void sketch_summarize(Column sketches, Shape shape, uint4* summaries) {
  const Warp warp{};
  const u32 index = warp.index % shape.slices, row = warp.index / shape.slices * 32 + warp.rank;
  if (row >= shape.rows) return;
  const bool is_low = index < shape.low_slices;
  const u32 first_word = SKETCH_HEADER_BYTES / 8 + 8 * (is_low ? index : index - shape.low_slices);
  const Sketch sketch(sketches, min(u64(row), sketches.rows - 1));

  Slice slice{};
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    const u64 four = first_word + i < sketch.word_count ? sketch.words[first_word + i] : 0;
    const u32 low = __byte_perm(four, four >> 32, 0x6420);
    const u32 high = __byte_perm(four, four >> 32, 0x7531);
    const u32 filled = __vcmpne4(low | high, 0);
    const u32 code = (__vmaxu4(low, 0x02020202) & filled) | (shape.blank * 0x01010101 & ~filled);
#pragma unroll
    for (u32 plane = 0; plane < 8; ++plane) {
      slice.planes[plane] |= ((is_low ? code : high) >> plane & 0x01010101) << i;
    }
  }
  slice.store(summaries + Slice::place(row, shape.slices) + index * Slice::STRIDE);
}

// Mirrored in gpu.rs.
struct Join {
  const uint4 *left, *right;
  const u32* limits;
  RunList runs;
  u32 low_slices, slices;
  enum : u32 { BOTH, ONLY_HIGHER, ONLY_LOWER, FEWER } against;
  u32 wants_far;

  __device__ bool is_near(Counts counts) const {
    const u32 count = against == BOTH          ? counts.lower + counts.higher
                      : against == ONLY_HIGHER ? counts.higher
                      : against == ONLY_LOWER  ? counts.lower
                                               : min(counts.lower, counts.higher);
    return count < limits[counts.equal];
  }

  // Calls `visit(pair, ours, theirs)` for some slices of this lane's pairs.
  template <class Visit>
  __device__ void for_each_slice(u32 first_left, u32 own_right, u32 from, u32 to,
                                 Visit visit) const {
    const uint4* ours = left + Slice::place(first_left, slices) + from * Slice::STRIDE;
    const uint4* theirs = right + Slice::place(own_right, slices) + from * Slice::STRIDE;
#pragma unroll 1
    for (; from < to; ++from, ours += Slice::STRIDE, theirs += Slice::STRIDE) {
      Slice held[RIGHT_GROUPS];
#pragma unroll
      for (u32 group = 0; group < RIGHT_GROUPS; ++group) {
        held[group] = Slice::load(theirs + group * slices * Slice::STRIDE);
      }
#pragma unroll
      for (u32 row = 0; row < LEFT_ROWS; ++row) {
        const Slice slice = Slice::load(ours + row);
#pragma unroll
        for (u32 group = 0; group < RIGHT_GROUPS; ++group) {
          visit(row * RIGHT_GROUPS + group, slice, held[group]);
        }
      }
    }
  }

  // The pairs of this lane's run that may be near.
  __device__ u32 screen(u32 lane, u32 first_left, u32 first_right) const {
    // The high bytes are those of at most 16,384 buckets, so two counts share a word.
    u32 unequal[WARP_LANES] = {}, order[WARP_LANES] = {};
    for_each_slice(first_left, first_right + lane, 0, low_slices,
                   [&](u32 pair, const Slice& a, const Slice& b) {
                     unequal[pair] += a.count<UNEQUAL>(b);
                   });
    for_each_slice(first_left, first_right + lane, low_slices, slices,
                   [&](u32 pair, const Slice& a, const Slice& b) {
                     order[pair] += a.count<LOWER>(b) + a.count<HIGHER>(b) * 65536;
                   });
    u32 suspects = 0;
#pragma unroll
    for (u32 pair = 0; pair < WARP_LANES; ++pair) {
      const u32 equal = 32 * low_slices - unequal[pair];
      const Counts bounds{order[pair] % 65536, equal, order[pair] / 65536};
      const u32 votes = __ballot_sync(ALL_LANES, is_near(bounds));
      if (lane == pair) suspects = votes;
    }
    return suspects;
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    sketch_join(Column left, Column right, Join join) {
  const Warp warp{};
  const u32 left_tiles = (left.rows + LEFT_ROWS - 1) / LEFT_ROWS;
  const u32 first_left = warp.index % left_tiles * LEFT_ROWS;
  const u32 first_right = warp.index / left_tiles * RIGHT_GROUPS * WARP_LANES;
  if (first_right >= right.rows) return;
  u32 near = join.screen(warp.rank, first_left, first_right);

  Run run{first_left + warp.rank / RIGHT_GROUPS, first_right + warp.rank % RIGHT_GROUPS * 32, 0};
  for (u32 group = 0; group < RIGHT_GROUPS; ++group) {
    const u32 row = first_right + 32 * group + warp.rank;
    const u32 votes = __ballot_sync(ALL_LANES, is_present(right, row));
    if (warp.rank % RIGHT_GROUPS == group && is_present(left, run.left)) run.mask = votes;
  }
  near &= run.mask;

  for (u32 owners = __ballot_sync(ALL_LANES, near != 0); owners != 0; owners &= owners - 1) {
    const u32 owner = __ffs(owners) - 1, first = warp.from(owner, run.first_right);
    const Sketch ours(left, warp.from(owner, run.left));
    for (u32 open = warp.from(owner, near); open != 0; open &= open - 1) {
      const Counts counts = compare(warp.rank, ours, Sketch(right, first + __ffs(open) - 1));
      if (warp.rank == owner && !join.is_near(counts)) near ^= open & -open;
    }
  }

  run.mask &= join.wants_far ? ~near : near;
  join.runs.append(run);
}
