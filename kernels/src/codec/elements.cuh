// Writes the elements of a part with one warp, whichever codec they came from.
//
// A short value is written in order. The parts of a long one are written at once, as *cells*: a byte,
// or the place of an earlier one. Those places are followed afterwards.

#pragma once

#include "codec/parts.cuh"
#include "device/copier.cuh"

constexpr u32 BATCH_BYTES = 2048;
using ElementCopier = Copier<BATCH_BYTES>;

// A cell with this bit holds its byte.
constexpr u32 IS_KNOWN = 1u << 31;

// Arranges each batch of elements, with `locate(literal, its place in the batch)` as a literal's
// distance, and calls `write(position in the row, bytes)`. False at a copy from before the history.
template <class Locate, class Write>
__device__ bool for_each_batch(const Warp& warp, ElementCopier& copier, const Part& part, Locate locate, Write write) {
  const u32 lane = warp.rank, history_start = part.history_start;
  const Repeats repeats = part.repeats;
  u32 position = part.start;
  for (const Run* run = part.runs; run != nullptr; run = run->next) {
    const u32 count = run->count;
    const u8* literals = run->literals;
    // A long element takes several batches, and `written` of its bytes are done.
    for (u32 first = 0, written = 0; first < count;) {
      const Element element = first + lane < count ? run->elements()[first + lane] : Element{};
      const u32 skipped = lane == 0 ? written : 0, length = min(element.length() - skipped, BATCH_BYTES + 1);
      const u32 end = inclusive_sum(length), start = end - length, distance = repeats.resolve(element.source);
      const bool takes_part = length > 0 && start < BATCH_BYTES;
      if (__any_sync(ALL_LANES, takes_part && !element.is_literal() && distance - 1 >= position + start - history_start)) {
        return false;
      }
      copier.arrange(lane, takes_part, min(end, BATCH_BYTES),
                     element.is_literal() ? locate(literals + element.source + skipped, position, start) : distance);
      const u32 bytes = min(warp.from(WARP_LANES - 1, end), BATCH_BYTES);
      write(position, bytes);
      position += bytes;
      const u32 whole = __popc(__ballot_sync(ALL_LANES, length > 0 && end <= BATCH_BYTES));
      written = whole == WARP_LANES ? 0 : warp.from(whole, skipped + bytes - start);
      first += whole;
    }
  }
  return true;
}

__device__ inline bool write_bytes(const Warp& warp, ElementCopier& copier, const Part& part, u8* row) {
  const auto locate = [&](const u8* literal, u32 position, u32 start) -> u64 { return row + position + start - literal; };
  return for_each_batch(warp, copier, part, locate,
                        [&](u32 position, u32 bytes) { copier.write(warp.rank, row + position, bytes); });
}

__device__ inline bool write_cells(const Warp& warp, ElementCopier& copier, const Part& part, u32* row) {
  constexpr u64 IS_ADDRESS = 1ull << 63;
  const u32 lane = warp.rank, part_start = part.start;
  const auto locate = [&](const u8* literal, u32, u32 start) { return u64(literal - start) | IS_ADDRESS; };
  return for_each_batch(warp, copier, part, locate, [&](u32 position, u32 bytes) {
    const u64* distances = copier.distances;
    // The loads of this many rounds wait together. So a cell takes over only what earlier batches
    // have found out, and else names its source.
    constexpr u32 ROUNDS = 8;
    for (u32 group = 0; group < bytes; group += ROUNDS * WARP_LANES) {
      u32 cells[ROUNDS];
#pragma unroll
      for (u32 round = 0; round < ROUNDS; ++round) {
        const u32 step = group + round * WARP_LANES, marks = reinterpret_cast<const u32*>(copier.ends)[step / WARP_LANES];
        const u64 distance = distances[__popc(marks & ~0u >> (31 - lane))];
        distances += __popc(marks);
        const u32 source = position + step + lane - distance;
        const bool is_present = step + lane < bytes, is_literal = distance >= IS_ADDRESS;
        u32 byte = 0, earlier = source;
        if (is_present && is_literal) byte = reinterpret_cast<const u8*>(distance - IS_ADDRESS)[step + lane];
        if (is_present && !is_literal && source >= part_start && source < position) earlier = row[source];
        cells[round] = is_literal ? IS_KNOWN | byte : earlier;
      }
#pragma unroll
      for (u32 round = 0; round < ROUNDS; ++round) {
        if (group + round * WARP_LANES + lane < bytes) row[position + group + round * WARP_LANES + lane] = cells[round];
      }
    }
    __syncwarp();
  });
}
