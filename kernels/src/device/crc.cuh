// CRC-32 and CRC-32C with one warp.
//
// A CRC is linear: it is the sum of each word times a power of x, modulo the polynomial. Lane k
// sums every 32nd word, multiplying its sum by x^1024 between two. That product is looked up five
// bits at a time, in tables that the warp holds in registers, one entry to a lane.

#pragma once

#include "device/warp.cuh"

// Longer data is cut, from its end, into spans of this size, whose shares add up to its CRC.
constexpr u32 SPAN_BYTES = 65536;

constexpr u32 OVERREAD_BYTES = 4;

// Polynomials are reflected: the top bit is the constant term.
struct Crc {
  static constexpr u32 DIGITS = 7;
  static constexpr i32 ROW_BYTES = 4 * WARP_LANES;

  u32 polynomial = 0;
  // Four bytes that, put before the data, have the effect of starting from all ones.
  u32 prefix = ~0u;
  u32 past_span = 0;
  u32 past_row[DIGITS][WARP_LANES] = {};
  u32 to_row_end[WARP_LANES] = {};

  __host__ __device__ constexpr explicit Crc(u32 polynomial) : polynomial(polynomial) {
    for (u32 bit = 0; bit < 32; ++bit) {
      prefix = prefix >> 31 ? (prefix ^ polynomial) << 1 | 1 : prefix << 1;
    }
    const u32 x = 1u << 30, word = times_power(x, x, 31), row = times_power(word, word, 31);
    past_span = times_power(row, row, SPAN_BYTES / ROW_BYTES - 1);
    for (u32 lane = 0; lane < WARP_LANES; ++lane) {
      to_row_end[lane] = times_power(word, word, WARP_LANES - 1 - lane);
      for (u32 digit = 0; digit < DIGITS; ++digit) {
        past_row[digit][lane] = multiply(lane << (5 * digit), row);
      }
    }
  }

  // One span's share of the CRC of `length` bytes, before the final inversion. Reads up to
  // OVERREAD_BYTES past them.
  template <u32 LOADS_AT_ONCE = 4>
  __device__ u32 share(u32 lane, const u8* data, u32 length, u32 spans_after) const {
    const i64 end = length - i64(spans_after) * SPAN_BYTES;
    const i64 bytes = end <= SPAN_BYTES ? end + 4 : SPAN_BYTES;
    i64 row = end - (bytes + ROW_BYTES - 1) / ROW_BYTES * ROW_BYTES;

    u32 table[DIGITS], sum = 0;
#pragma unroll
    for (u32 digit = 0; digit < DIGITS; ++digit) table[digit] = past_row[digit][lane];
    const auto add = [&](u32 word) {
#pragma unroll
      for (u32 digit = 0; digit < DIGITS; ++digit) {
        word ^= __shfl_sync(ALL_LANES, table[digit], sum >> (5 * digit));
      }
      sum = word;
    };

    for (; row < 0; row += ROW_BYTES) add(leading_word(data, row + 4 * lane));
    const u32 skew = u64(data + row) % 4, rows = (end - row) / ROW_BYTES;
    const u32* words = reinterpret_cast<const u32*>(data + row - skew) + lane;
#pragma unroll LOADS_AT_ONCE
    for (u32 i = 0; i < rows; ++i, words += WARP_LANES) {
      add(__funnelshift_r(words[0], words[1], 8 * skew));
    }

    sum = multiply(sum, to_row_end[lane]);
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
      sum ^= __shfl_xor_sync(ALL_LANES, sum, step);
    }
    return times_power(sum, past_span, spans_after);
  }

  __device__ u32 of(u32 lane, const u8* data, u32 length) const {
    u32 sum = 0, after = 0;
    do sum ^= share<16>(lane, data, length, after);
    while (++after * SPAN_BYTES < length);
    return ~sum;
  }

 private:
  __host__ __device__ constexpr u32 multiply(u32 a, u32 b) const {
    u32 product = 0;
    for (u32 bit = 0; bit < 32; ++bit, a <<= 1) {
      product ^= a >> 31 ? b : 0;
      b = b >> 1 ^ (b & 1 ? polynomial : 0);
    }
    return product;
  }

  __host__ __device__ constexpr u32 times_power(u32 value, u32 base, u32 exponent) const {
    for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
      if (exponent & 1) value = multiply(value, base);
    }
    return value;
  }

  // The word at a place that may lie before the data, where the prefix and zeros stand.
  __device__ u32 leading_word(const u8* data, i64 start) const {
    u32 word = 0;
    for (i64 at = start + 3; at >= start; --at) {
      word = word << 8 | (at >= 0 ? data[at] : at >= -4 ? u8(prefix >> (8 * (at + 4))) : 0);
    }
    return word;
  }
};

// CRC-32 and CRC-32C.
__device__ constexpr Crc CRCS[] = {Crc(0xedb88320), Crc(0x82f63b78)};
