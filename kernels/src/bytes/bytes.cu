// Byte counts, entropy and bit planes.
//
// A team counts one span into 256 words of shared memory, each lane taking eight bytes at a time.
// The `_tiles` kernels give a warp to each tile of the long rows and add its counts to totals in
// device memory. The `_rows` kernels run after them, with a team for each row.

#include "bytes/counts.cuh"
#include "device/words.cuh"

__device__ inline const u32* count(const Team& team, Span span) {
  u32* counts = team.cleared_shared(BINS);
  span.for_each_word(team, [&](u64 at) {
    count_word(counts, load_word(span.value.data + at), min(span.end - at, 8ull));
  });
  team.sync();
  return counts;
}

__device__ inline void count_into(const Team& team, Span span, u64* totals) {
  add_counts(team, count(team, span), totals);
}

extern "C" __global__ void entropy_tiles(Column column, u64* slots) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    count_into(team, span, slots + column.long_row_slot(row) * BINS);
  });
}

extern "C" __global__ void entropy_rows(Column column, const u64* slots, double* entropies) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows) return;
  const Value value = column.value(row);
  const double result = value.is_long()
                            ? entropy(team, slots + column.long_row_slot(row) * BINS, value.length)
                            : entropy(team, count(team, Span::whole(value)), value.length);
  if (team.rank == 0) entropies[row] = result;
}

// Where `groups` is null, each row is its own group.
__device__ inline u64* group_totals(u64* totals, const u32* groups, u64 row) {
  return totals + (groups ? groups[row] : row) * BINS;
}

extern "C" __global__ void count_tiles(Column column, const u32* groups, u64* totals) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    count_into(team, span, group_totals(totals, groups, row));
  });
}

extern "C" __global__ void count_rows(Column column, const u32* groups, u64* totals) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows || column.value(row).is_long()) return;
  count_into(team, Span::whole(column.value(row)), group_totals(totals, groups, row));
}

// All rows as one value, a warp for each tile.
extern "C" __global__ void count_column(Column column, u64* totals) {
  const Team team{};
  const u64 begin = team.index * TILE_BYTES;
  if (begin >= column.bytes) return;
  const Value all{column.data, column.bytes};
  count_into(team, Span{all, begin, min(begin + TILE_BYTES, column.bytes)}, totals);
}

// Each word of a span gives one byte of its row's plane.
__device__ inline void pack(const Team& team, Span span, u32 bit, u8* plane) {
  span.for_each_word(team, [&](u64 at) {
    const u64 word = padded(load_word(span.value.data + at), span.end - at, 0);
    plane[at / 8] = (word >> bit & EACH_BYTE) * 0x8040201008040201 >> 56;
  });
}

extern "C" __global__ void plane_tiles(Column column, const u8* bits, Column planes) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    pack(team, span, bits[row], planes.data + planes.start(row));
  });
}

extern "C" __global__ void plane_rows(Column column, const u8* bits, Column planes) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows || column.value(row).is_long()) return;
  pack(team, Span::whole(column.value(row)), bits[row], planes.data + planes.start(row));
}
