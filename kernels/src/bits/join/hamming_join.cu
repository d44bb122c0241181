// A warp compares a tile of 128 queries with one of 128 held rows. Each lane has four of the
// queries, and all lanes pass the same eight held rows at a time, with the 32 sums in registers. So
// a lane ends with whole runs, and no lane needs another.
//
// A tile is stored as planes: the same 32 bits of each of its rows. A multiprocessor counts the
// ones of 16 words a clock but does logic on 64, so carry-save adders halve the counting. Every
// pair is counted in full, and the time does not depend on the values.

#include "bits/join/hamming.cuh"

constexpr u32 TILE_ROWS = 128;
static_assert(TILE_ROWS % BLOCK_THREADS == 0, "transposing needs no bounds");

// The rows in one load.
constexpr u32 QUAD = 4;
static_assert(QUAD * WARP_LANES == TILE_ROWS);

constexpr u32 RIGHT_QUADS = 2;

using Plane = uint4[TILE_ROWS / QUAD];

// A thread moves one 64-bit word of one row into two planes.
extern "C" __global__ void hamming_transpose(Rows rows, u64 words, u32* tiles) {
  const Team team{};
  const u64 thread = team.index * WARP_LANES + team.rank;
  const u64 place = thread % TILE_ROWS, plane_pair = thread / TILE_ROWS;
  const u64 row = plane_pair / words * TILE_ROWS + place, at = plane_pair % words * 8;
  const u64 word = word_at(rows, row, at);
  tiles[2 * plane_pair * TILE_ROWS + place] = word;
  tiles[(2 * plane_pair + 1) * TILE_ROWS + place] = word >> 32;
}

// Adds three bits in each of 32 places. The compiler would fold the XORs that made the inputs into
// both results, at the cost of more instructions.
struct Adder {
  u32 sum, carry;

  __device__ Adder(u32 a, u32 b, u32 c) {
    asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
    asm("lop3.b32 %0, %1, %2, %3, 0xe8;" : "=r"(carry) : "r"(a), "r"(b), "r"(c));
  }
};

__device__ inline u32 ones(const u32 (&words)[2]) { return __popc(words[0]) + __popc(words[1]); }

__device__ inline u32 ones(const u32 (&words)[8]) {
  const Adder low(words[0], words[1], words[2]), high(words[3], words[4], words[5]);
  const Adder units(low.sum, high.sum, words[6]), twos(low.carry, high.carry, units.carry);
  return __popc(units.sum) + __popc(words[7]) + 2 * __popc(twos.sum) + 4 * __popc(twos.carry);
}

__device__ inline u32 row_of(const uint4& quad, u32 row) {
  return row == 0 ? quad.x : row == 1 ? quad.y : row == 2 ? quad.z : quad.w;
}

// The distances of a lane's queries from eight held rows.
struct Sums {
  i32 of[QUAD][RIGHT_QUADS * QUAD];

  // Adds the next planes, and moves both pointers past them.
  template <u32 PLANES>
  __device__ void add(const uint4*& ours, const uint4*& theirs) {
    constexpr u32 STRIDE = sizeof(Plane) / sizeof(uint4);
    uint4 left[PLANES], right[PLANES];
#pragma unroll
    for (u32 plane = 0; plane < PLANES; ++plane) left[plane] = __ldg(ours + plane * STRIDE);
#pragma unroll
    for (u32 quad = 0; quad < RIGHT_QUADS; ++quad) {
#pragma unroll
      for (u32 plane = 0; plane < PLANES; ++plane) {
        right[plane] = __ldg(theirs + plane * STRIDE + quad);
      }
#pragma unroll
      for (u32 pair = 0; pair < QUAD * QUAD; ++pair) {
        u32 differences[PLANES];
#pragma unroll
        for (u32 plane = 0; plane < PLANES; ++plane) {
          differences[plane] = row_of(left[plane], pair % QUAD) ^ row_of(right[plane], pair / QUAD);
        }
        of[pair % QUAD][quad * QUAD + pair / QUAD] += ones(differences);
      }
    }
    ours += PLANES * STRIDE;
    theirs += PLANES * STRIDE;
  }
};

// Shifts a bit for each of eight held rows into the masks. A sum starts so far below zero that its
// sign says whether the pair is near. The number of planes is even.
__device__ inline void compare(const Join& join, const uint4* ours, const uint4* theirs,
                               u32 (&near)[QUAD]) {
  Sums sums;
#pragma unroll
  for (u32 pair = 0; pair < RIGHT_QUADS * QUAD * QUAD; ++pair) {
    sums.of[pair % QUAD][pair / QUAD] = -join.limit;
  }
  u32 rest = join.length;
#pragma unroll 1
  for (; rest >= 8; rest -= 8) sums.add<8>(ours, theirs);
#pragma unroll 1
  for (; rest > 0; rest -= 2) sums.add<2>(ours, theirs);
#pragma unroll
  for (u32 pair = 0; pair < RIGHT_QUADS * QUAD * QUAD; ++pair) {
    near[pair % QUAD] = __funnelshift_l(sums.of[pair % QUAD][pair / QUAD], near[pair % QUAD], 1);
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) hamming_join(Join join) {
  const Warp warp{};
  const u32 query_tiles = (join.runs.queries + TILE_ROWS - 1) / TILE_ROWS;
  const u32 query_tile = warp.index % query_tiles, held_tile = warp.index / query_tiles;
  const Range hull = join.runs.hull(warp.rank, query_tile * TILE_ROWS, TILE_ROWS);
  if (hull.start >= (held_tile + 1) * TILE_ROWS) return;
  const uint4* ours = static_cast<const Plane*>(join.queries)[u64(query_tile) * join.length];
  const uint4* theirs = static_cast<const Plane*>(join.held)[u64(held_tile) * join.length];

  const u32 end = min((held_tile + 1) * TILE_ROWS, hull.end);
  for (u32 first = held_tile * TILE_ROWS; first < end; first += 32) {
    u32 near[QUAD] = {};
#pragma unroll 1
    for (u32 done = 0; done < 32; done += RIGHT_QUADS * QUAD, theirs += RIGHT_QUADS) {
      compare(join, ours + warp.rank, theirs, near);
    }
#pragma unroll
    for (u32 own = 0; own < QUAD; ++own) {
      const u32 query = query_tile * TILE_ROWS + warp.rank * QUAD + own;
      join.runs.append({query, first, __brev(join.wants_far ? ~near[own] : near[own])});
    }
  }
}

// A warp takes a query, and each lane some of its candidates.
extern "C" __global__ void hamming_verify(Rows queries, Rows held, Candidates candidates,
                                          u32 limit) {
  const Warp warp{};
  const u32 query = warp.index;
  if (query >= queries.count) return;
  for (u32 index = warp.rank; index < candidates.lengths[query]; index += WARP_LANES) {
    const u32 row = candidates.row(query, index);
    u32 distance = 0;
    for (u32 at = 0; at < held.row_bytes && distance < limit; at += 8) {
      distance += __popcll(word_at(queries, query, at) ^ word_at(held, row, at));
    }
    if (distance < limit) candidates.append({query, row, {distance, 0, 0}});
  }
}
