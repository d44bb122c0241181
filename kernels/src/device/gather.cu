// Copies rows that lie anywhere in device memory into a column: a team for each short row, and a
// warp for each tile of the long ones.

#include "device/column.cuh"

// Rows meet at any byte, so only the words that lie wholly inside the span are stored as words.
__device__ void copy(const Team& team, Column column, const u8* const* sources, u64 row, Span span) {
  const u8* from = sources[row] + span.begin;
  u8* to = column.data + column.start(row) + span.begin;
  const u32 length = span.end - span.begin, head = min(u32(-u64(to) % 8), length);
  const u32 tail = length - (length - head) % 8;
  if (team.rank < head) to[team.rank] = from[team.rank];
#pragma unroll 4
  for (u32 at = head + 8 * team.rank; at < tail; at += 8 * team.lanes) {
    *reinterpret_cast<u64*>(to + at) = load_word(from + at);
  }
  if (tail + team.rank < length) to[tail + team.rank] = from[tail + team.rank];
}

extern "C" __global__ void gather_rows(Column column, const u8* const* sources) {
  const Team team{};
  if (team.index >= column.rows) return;
  const Value value = column.value(team.index);
  if (!value.is_long()) copy(team, column, sources, team.index, Span::whole(value));
}

extern "C" __global__ void gather_tiles(Column column, const u8* const* sources) {
  const Team team{};
  column.for_each_long_span(team.index,
                            [&](u64 row, Span span) { copy(team, column, sources, row, span); });
}
