// Reference deltas. A warp takes a family and 128 queries, four for each lane. It counts against
// the base once, and corrects those counts at the few buckets in which each member differs.

#pragma once

#include "sketch/join/join.cuh"

constexpr u32 CORRECTED_QUERIES = 128;
constexpr u32 OWN_QUERIES = CORRECTED_QUERIES / WARP_LANES;
static_assert(OWN_QUERIES == 4, "a lane's registers of one bucket are a word");

// Mirrored in gpu.rs.
struct Deltas {
  // For each tile of queries and each bucket, a word for each lane.
  const uint2* transposed;
  const struct Family {
    u32 base, first_member, end;
  }* families;
  const struct Member {
    u32 row, first_change, end;
  }* members;
  const struct alignas(8) Change {
    u16 bucket, before, after, unused;
  }* changes;
  u64 family_count;
};

// A warp takes four buckets of a tile. Queries past the last are empty.
extern "C" __global__ void sketch_transpose(Rows queries, u64* transposed) {
  const Warp warp{};
  const u32 words = (queries.row_bytes - SKETCH_HEADER_BYTES) / 8;
  const u32 first = warp.index / words * CORRECTED_QUERIES + warp.rank * OWN_QUERIES;
  u64 buckets[4] = {};
#pragma unroll
  for (u32 own = 0; own < OWN_QUERIES; ++own) {
    if (first + own >= queries.count) break;
    const u64 four =
        sketch_at(queries, first + own).words[SKETCH_HEADER_BYTES / 8 + warp.index % words];
#pragma unroll
    for (u32 i = 0; i < 4; ++i) buckets[i] |= (four >> (16 * i) & 0xffff) << (16 * own);
  }
#pragma unroll
  for (u32 i = 0; i < 4; ++i)
    transposed[(4 * warp.index + i) * WARP_LANES + warp.rank] = buckets[i];
}

// The counts of a lane's queries against one sketch.
struct Tally {
  u32 lower[OWN_QUERIES] = {}, higher[OWN_QUERIES] = {}, both_empty[OWN_QUERIES] = {};

  __device__ static u32 register_of(uint2 four, u32 own) {
    return __byte_perm(own < 2 ? four.x : four.y, 0, own % 2 ? 0x4432 : 0x4410);
  }

  __device__ void add_empty(uint2 four, u32 sign) {
#pragma unroll
    for (u32 own = 0; own < OWN_QUERIES; ++own)
      both_empty[own] += register_of(four, own) ? 0 : sign;
  }

  __device__ void add(uint2 four, u32 theirs) {
#pragma unroll
    for (u32 own = 0; own < OWN_QUERIES; ++own) {
      // The sign of a difference is shifted and added in one instruction.
      lower[own] += (register_of(four, own) - theirs) >> 31;
      higher[own] += (theirs - register_of(four, own)) >> 31;
    }
    if (theirs == 0) add_empty(four, 1);
  }

  // Only a register between the two changes its class.
  __device__ void change(uint2 four, u32 before, u32 after) {
    const u32 low = min(before, after), width = max(before, after) - low;
    const u32 sign = after > before ? 1 : -1;
#pragma unroll
    for (u32 own = 0; own < OWN_QUERIES; ++own) {
      const u32 above = register_of(four, own) - low;
      if (above < width) lower[own] += sign;
      if (above - 1 < width) higher[own] -= sign;
    }
    if (low == 0) add_empty(four, -sign);
  }
};

extern "C" __global__ void sketch_correct(Join join, Deltas deltas) {
  const Warp warp{};
  const u32 tile = warp.index / deltas.family_count, first_query = tile * CORRECTED_QUERIES;
  const Range hull = join.runs.hull(warp.rank, first_query, CORRECTED_QUERIES);
  if (hull.start >= hull.end) return;
  const auto family = deltas.families[warp.index % deltas.family_count];
  const Sketch base = sketch_at(join.held, family.base);
  const uint2* ours = deltas.transposed + u64(tile) * base.buckets * WARP_LANES + warp.rank;

  Tally of_base;
#pragma unroll 2
  for (u32 word = 0; word < base.buckets / 4; ++word) {
    const u64 theirs = base.words[SKETCH_HEADER_BYTES / 8 + word];
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      of_base.add(__ldg(ours + (4 * word + i) * WARP_LANES), theirs >> (16 * i) & 0xffff);
    }
  }
  for (u32 index = family.first_member; index < family.end; ++index) {
    const auto member = deltas.members[index];
    if (member.row < hull.start || member.row >= hull.end) continue;
    Tally tally = of_base;
#pragma unroll 4
    for (u32 at = member.first_change; at < member.end; ++at) {
      const auto change = deltas.changes[at];
      tally.change(__ldg(ours + change.bucket * WARP_LANES), change.before, change.after);
    }
#pragma unroll
    for (u32 own = 0; own < OWN_QUERIES; ++own) {
      const u32 query = first_query + warp.rank * OWN_QUERIES + own;
      const u32 equal = base.buckets - tally.lower[own] - tally.higher[own] - tally.both_empty[own];
      if (query < join.queries.count &&
          join.test.is_near({tally.lower[own], equal, tally.higher[own]})) {
        join.note(query, member.row);
      }
    }
  }
}
