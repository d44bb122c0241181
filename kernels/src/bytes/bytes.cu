// Byte counts and entropy.
//
// A team counts one span into 256 words of shared memory, each lane taking eight bytes at a time.
// The `_tiles` kernels give a warp to each tile of the long rows and add its counts to totals in
// device memory. The `_rows` kernels run after them, with a team for each row.

#include "device/column.cuh"

constexpr u32 BINS = 256;

// Fixed-point entropy, operation for operation as in logarithm.rs. The build forbids fused
// multiply-adds, which would round differently.

constexpr u32 FRACTION_BITS = 44;
constexpr u32 SERIES_TERMS = 9;
constexpr double ONE = double(1ull << FRACTION_BITS);

__device__ constexpr u64 fixed_log2(u64 count, i64 exponent) {
  double mantissa = double(count) / double(1ull << exponent);
  if (mantissa > 1.4142135623730951) {
    mantissa *= 0.5;
    exponent += 1;
  }
  const double s = (mantissa - 1.0) / (mantissa + 1.0);
  double series = 0.0;
  for (u32 term = SERIES_TERMS; term-- > 0;) series = series * (s * s) + 1.0 / double(2 * term + 1);
  const double fraction = s * series * (2.0 * 1.4426950408889634 * ONE);
  return u64((exponent << FRACTION_BITS) + i64(fraction));
}

// Most GPUs are slow at doubles. With a table, at most one logarithm is computed for every
// TABLED_COUNTS bytes.
constexpr u32 TABLED_COUNTS = 1024;

struct WeightTable {
  u64 weights[TABLED_COUNTS];

  __device__ constexpr WeightTable() : weights() {
    i64 exponent = 0;
    for (u64 count = 1; count < TABLED_COUNTS; ++count) {
      if (count >> (exponent + 1)) ++exponent;
      weights[count] = count * fixed_log2(count, exponent);
    }
  }
};
__device__ constexpr WeightTable TABLE;

__device__ inline u128 weight(u64 count) {
  if (count < TABLED_COUNTS) return TABLE.weights[count];
  return u128(count) * fixed_log2(count, 63 - __clzll(count));
}

template <class Count>
__device__ double entropy(const Team& team, const Count* counts, u64 bytes) {
  u128 weights = 0;
  for (u32 bin = team.rank; bin < BINS; bin += team.lanes) weights += weight(counts[bin]);
  weights = team.sum(weights);
  const u128 whole = weight(bytes);
  if (whole <= weights) return 0.0;
  const u128 bits = whole - weights;
  const double scaled = double(u64(bits >> 64)) * 18446744073709551616.0 + double(u64(bits));
  return min(scaled / (double(bytes) * ONE), 8.0);
}

__device__ inline const u32* count(const Team& team, Span span) {
  u32* counts = team.cleared_shared(BINS);
  span.for_each_word(team, [&](u64 at) {
    const u64 word = load_word(span.value.data + at);
    const u32 present = min(span.end - at, 8ull);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      if (i < present) atomicAdd(&counts[u8(word >> (8 * i))], 1);
    }
  });
  team.sync();
  return counts;
}

__device__ inline void count_into(const Team& team, Span span, u64* totals) {
  const u32* counts = count(team, span);
  for (u32 bin = team.rank; bin < BINS; bin += team.lanes) {
    if (counts[bin] != 0) atomicAdd(&totals[bin], u64(counts[bin]));
  }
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
