// Byte counts in a team's shared memory, and their entropy.

#pragma once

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

// Counts the first `present` bytes of a word.
__device__ inline void count_word(u32* counts, u64 word, u32 present) {
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    if (i < present) atomicAdd(&counts[u8(word >> (8 * i))], 1);
  }
}

// Adds a team's counts to totals in device memory.
__device__ inline void add_counts(const Team& team, const u32* counts, u64* totals) {
  for (u32 bin = team.rank; bin < BINS; bin += team.lanes) {
    if (counts[bin] != 0) atomicAdd(&totals[bin], u64(counts[bin]));
  }
}
