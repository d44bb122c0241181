// How a metric's kernels get their work and report their matches. Mirrored in the Rust files here.

#pragma once

#include "device/column.cuh"
#include "device/warp.cuh"

struct Rows {
  const u8* data;
  u32 row_bytes, count;

  __device__ const u8* operator[](u32 row) const { return data + u64(row) * row_bytes; }
};

struct Range {
  u32 start, end;
};

struct Run {
  u32 query, first_row, mask;
};

struct RunList {
  Run* runs;
  u32* count;
  const Range* ranges;
  u32 capacity, queries;

  // The rows from `first_row` on that a query wants. One past the last wants none.
  __device__ u32 wanted(u32 query, u32 first_row) const {
    if (query >= queries) return 0;
    const auto below = [&](u32 row) {
      return u32((1ull << min(row - min(row, first_row), 32)) - 1);
    };
    return below(ranges[query].end) & ~below(ranges[query].start);
  }

  // The least range that holds all that some queries want. The whole warp calls it.
  __device__ Range hull(u32 lane, u32 first_query, u32 query_count) const {
    Range hull{~0u, 0};
    for (u32 at = first_query + lane; at < min(first_query + query_count, queries);
         at += WARP_LANES) {
      const Range own = ranges[at];
      if (own.start < own.end) hull = {min(hull.start, own.start), max(hull.end, own.end)};
    }
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
      hull = {min(hull.start, __shfl_xor_sync(ALL_LANES, hull.start, step)),
              max(hull.end, __shfl_xor_sync(ALL_LANES, hull.end, step))};
    }
    return hull;
  }

  __device__ void append(Run run) const {
    if (run.mask != 0) run.mask &= wanted(run.query, run.first_row);
    if (run.mask == 0) return;
    const u32 place = atomicAdd(count, 1);
    if (place < capacity) runs[place] = run;
  }
};

struct Pair {
  u32 query, row, counts[3];
};

struct Candidates {
  u32 *rows, *lengths;
  Pair* pairs;
  u32* pair_count;
  u64 room;

  __device__ u32 row(u32 query, u32 index) const { return rows[query * room + index]; }

  __device__ void append(Pair pair) const { pairs[atomicAdd(pair_count, 1)] = pair; }
};
