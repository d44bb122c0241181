// All pairs on the tensor cores. The distance of a and b is ones(a) + ones(b) - 2 ones(a AND b),
// and one instruction gives the last term for 16 queries, 8 held rows and 256 bits.
//
// A warp takes 64 queries along a strip of held rows, 32 rows at a time. A sum starts at minus half
// of its held row's ones, so that one comparison with a query's greatest sum rules out all 32.

#include "bits/join/hamming.cuh"

// scripts/ptx.py compiles this file for it.
constexpr u32 LEAST_CAPABILITY = 80;
static_assert(__CUDA_ARCH__ == 10 * LEAST_CAPABILITY);

// A fragment has one step of a group of rows. Four neighbouring lanes hold eight bytes of a row
// each.
constexpr u32 GROUP_ROWS = 8;
constexpr u32 STEP_BYTES = 32;
constexpr u32 ROW_LANES = WARP_LANES / GROUP_ROWS;

constexpr u32 TILE_QUERIES = 64;
constexpr u32 STRIP_ROWS = 2048;

constexpr u32 QUERY_GROUPS = TILE_QUERIES / GROUP_ROWS;
constexpr u32 HELD_GROUPS = 32 / GROUP_ROWS;

// A warp makes all fragments of a group.
extern "C" __global__ void hamming_fragments(Rows rows, u32 steps, u64* fragments, i32* ones) {
  const Warp warp{};
  const u64 row = warp.index * GROUP_ROWS + warp.rank / ROW_LANES;
  i32 own = 0;
  for (u32 step = 0; step < steps; ++step) {
    const u64 word = word_at(rows, row, step * STEP_BYTES + warp.rank % ROW_LANES * 8);
    fragments[(warp.index * steps + step) * WARP_LANES + warp.rank] = word;
    own += __popcll(word);
  }
  own += __shfl_xor_sync(ALL_LANES, own, 1);
  own += __shfl_xor_sync(ALL_LANES, own, 2);
  if (warp.rank % ROW_LANES == 0) ones[row] = own;
}

// A lane has one query of each group, and two neighbouring held rows of each.
struct Sums {
  int2 of[QUERY_GROUPS][HELD_GROUPS];

  // Sets each sum to `before(query group, held group)` and the bits that one step has in common.
  template <class Before>
  __device__ void add(const uint2 (&ours)[QUERY_GROUPS], const uint2 (&theirs)[HELD_GROUPS],
                      Before before) {
#pragma unroll
    for (u32 held = 0; held < HELD_GROUPS; ++held) {
#pragma unroll
      for (u32 query = 0; query < QUERY_GROUPS; query += 2) {
        const int2 upper = before(query, held), lower = before(query + 1, held);
        asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
            : "=r"(of[query][held].x), "=r"(of[query][held].y), "=r"(of[query + 1][held].x),
              "=r"(of[query + 1][held].y)
            : "r"(ours[query].x), "r"(ours[query + 1].x), "r"(ours[query].y),
              "r"(ours[query + 1].y), "r"(theirs[held].x), "r"(theirs[held].y), "r"(upper.x),
              "r"(upper.y), "r"(lower.x), "r"(lower.y));
      }
    }
  }
};

template <u32 GROUPS>
__device__ void load(uint2 (&to)[GROUPS], const uint2* first, u32 steps) {
#pragma unroll
  for (u32 group = 0; group < GROUPS; ++group)
    to[group] = __ldg(first + group * steps * WARP_LANES);
}

// With one step, the queries stay in registers.
template <bool IS_ONE_STEP>
__device__ void multiply(const Warp& warp, const Join& join, u32 first_query, Range rows) {
  const u32 steps = IS_ONE_STEP ? 1 : join.length;
  const auto fragments = [&](const void* side, u32 row) {
    return static_cast<const uint2*>(side) + u64(row / GROUP_ROWS) * steps * WARP_LANES + warp.rank;
  };
  const u32 own_query = first_query + warp.rank / ROW_LANES, place = warp.rank % ROW_LANES;

  // A pair is near if twice its sum, less the odd one of its held row, is above its query's bar.
  i32 bars[QUERY_GROUPS];
#pragma unroll
  for (u32 query = 0; query < QUERY_GROUPS; ++query) {
    const u32 row = own_query + query * GROUP_ROWS;
    bars[query] = row < join.runs.queries ? join.query_ones[row] - join.limit : 0x7fffffff;
  }
  uint2 ours[QUERY_GROUPS], theirs[HELD_GROUPS];
  if (IS_ONE_STEP) load(ours, fragments(join.queries, first_query), steps);

#pragma unroll 1
  for (u32 first = rows.start / 32 * 32; first < rows.end; first += 32) {
    const int2* ones = reinterpret_cast<const int2*>(join.held_ones + first) + place;
    int2 starts[HELD_GROUPS];
#pragma unroll
    for (u32 held = 0; held < HELD_GROUPS; ++held) {
      const int2 both = __ldg(ones + held * ROW_LANES);
      starts[held] = {-(both.x >> 1), -(both.y >> 1)};
    }
    const auto load_step = [&](u32 step) {
      if (!IS_ONE_STEP) load(ours, fragments(join.queries, first_query) + step * WARP_LANES, steps);
      load(theirs, fragments(join.held, first) + step * WARP_LANES, steps);
    };
    Sums sums;
    load_step(0);
    sums.add(ours, theirs, [&](u32, u32 held) { return starts[held]; });
#pragma unroll 1
    for (u32 step = 1; step < steps; ++step) {
      load_step(step);
      sums.add(ours, theirs, [&](u32 query, u32 held) { return sums.of[query][held]; });
    }

    bool may_be_near = false;
#pragma unroll
    for (u32 query = 0; query < QUERY_GROUPS; ++query) {
      i32 top = max(sums.of[query][0].x, sums.of[query][0].y);
#pragma unroll
      for (u32 held = 1; held < HELD_GROUPS; ++held) {
        top = max(max(top, sums.of[query][held].x), sums.of[query][held].y);
      }
      may_be_near |= top > bars[query] >> 1;
    }
    if (!__any_sync(ALL_LANES, may_be_near)) continue;

#pragma unroll
    for (u32 query = 0; query < QUERY_GROUPS; ++query) {
      u32 mask = 0;
#pragma unroll
      for (u32 held = 0; held < HELD_GROUPS; ++held) {
        const int2 sum = sums.of[query][held], both = __ldg(ones + held * ROW_LANES);
        const u32 near = u32(2 * sum.x - (both.x & 1) > bars[query]) |
                         u32(2 * sum.y - (both.y & 1) > bars[query]) << 1;
        mask |= near << (held * GROUP_ROWS + 2 * place);
      }
      mask |= __shfl_xor_sync(ALL_LANES, mask, 1);
      mask |= __shfl_xor_sync(ALL_LANES, mask, 2);
      if (place == 0) join.runs.append({own_query + query * GROUP_ROWS, first, mask});
    }
    __syncwarp();
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) hamming_multiply(Join join) {
  const Warp warp{};
  const u32 tiles = (join.runs.queries + TILE_QUERIES - 1) / TILE_QUERIES;
  const u32 first_query = warp.index % tiles * TILE_QUERIES,
            first = warp.index / tiles * STRIP_ROWS;
  const Range hull = join.runs.hull(warp.rank, first_query, TILE_QUERIES);
  const Range rows{max(hull.start, first), min(hull.end, first + STRIP_ROWS)};
  if (rows.start >= rows.end) return;
  if (join.length == 1) {
    multiply<true>(warp, join, first_query, rows);
  } else {
    multiply<false>(warp, join, first_query, rows);
  }
}
