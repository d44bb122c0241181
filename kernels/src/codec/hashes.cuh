// The checksums of zlib, LZ4 and zstd, each with one warp. All lanes get the result.

#pragma once

#include "codec/parts.cuh"
#include "device/words.cuh"

// `sum` and the products of the four pairs of bytes.
__device__ inline u32 add_products(u32 bytes, u32 factors, u32 sum) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(factors));
  return sum;
}

__device__ inline u32 adler32(u32 lane, const u8* data, u32 length) {
  constexpr u32 MODULUS = 65521;
  // The second sum counts each byte once for each place from its own to the end.
  u64 plain = 0, weighted = 0;
#pragma unroll 4
  for (u32 at = 8 * lane; at < length; at += 8 * WARP_LANES) {
    const u64 word = padded(load_word(data + at), length - at, 0);
    const u32 low = word, high = word >> 32, sum = add_products(low, 0x01010101u, add_products(high, 0x01010101u, 0u));
    plain += sum;
    weighted += u64((length - at) % MODULUS + MODULUS) * sum - add_products(low, 0x03020100u, add_products(high, 0x07060504u, 0u));
  }
  const Team warp{};
  return (warp.sum(weighted % MODULUS) + length) % MODULUS << 16 | (warp.sum(plain) + 1) % MODULUS;
}

template <class Word>
__device__ inline Word rotate(Word word, u32 bits) {
  return word << bits | word >> (8 * sizeof(Word) - bits);
}

// xxHash has four accumulators, each a serial chain. So the warp loads and multiplies ahead, and
// lane k ends with accumulator k % 4 after all whole stripes.
template <class Word, Word PRIME_1, Word PRIME_2, u32 TURN>
__device__ Word xxh_stripes(u32 lane, const u8* data, u32 length) {
  constexpr u32 AHEAD = 4;
  const u32 words = length / (4 * sizeof(Word)) * 4;
  // Nothing is done with a load until it is needed, since that would wait for it.
  const u32 skew = u64(data) % sizeof(Word);
  const Word* aligned = reinterpret_cast<const Word*>(data - skew);
  struct Loaded {
    Word low, high;
  };
  const auto load = [&](u32 word) { return Loaded{aligned[min(word, words)], aligned[min(word + 1, words)]}; };
  Word sum = lane % 4 == 0 ? PRIME_1 + PRIME_2 : lane % 4 == 1 ? PRIME_2 : lane % 4 == 2 ? 0 : 0 - PRIME_1;
  Loaded loaded[AHEAD];
#pragma unroll
  for (u32 i = 0; i < AHEAD; ++i) loaded[i] = load(i * WARP_LANES + lane);
  for (u32 first = 0; first < words; first += AHEAD * WARP_LANES) {
#pragma unroll
    for (u32 i = 0; i < AHEAD; ++i) {
      const u32 at = first + i * WARP_LANES;
      if (at >= words) break;
      const Word word = loaded[i].low >> (8 * skew) | loaded[i].high << 1 << (8 * (sizeof(Word) - skew) - 1);
      const Word product = word * PRIME_2;
      loaded[i] = load(at + AHEAD * WARP_LANES + lane);
#pragma unroll
      for (u32 stripe = 0; stripe < WARP_LANES; stripe += 4) {
        const Word mine = __shfl_sync(ALL_LANES, product, stripe + lane % 4);
        if (at + stripe < words) sum = rotate(sum + mine, TURN) * PRIME_1;
      }
    }
  }
  return sum;
}

template <class Word>
__device__ Word xxh_joined(Word sum) {
  const auto of = [&](u32 lane) { return __shfl_sync(ALL_LANES, sum, lane); };
  return rotate(of(0), 1) + rotate(of(1), 7) + rotate(of(2), 12) + rotate(of(3), 18);
}

struct Xxh32 {
  static constexpr u32 P1 = 2654435761, P2 = 2246822519, P3 = 3266489917, P4 = 668265263, P5 = 374761393;

  // One thread can take fewer than 16 bytes.
  __device__ static u32 of_short(const u8* data, u32 length) { return finish(P5, data, length); }

  __device__ static u32 of(u32 lane, const u8* data, u32 length) {
    if (length < 16) return of_short(data, length);
    return finish(xxh_joined(xxh_stripes<u32, P1, P2, 13>(lane, data, length)), data, length);
  }

 private:
  __device__ static u32 finish(u32 hash, const u8* data, u32 length) {
    u32 at = length / 16 * 16;
    for (hash += length; at + 4 <= length; at += 4) hash = rotate(hash + load_u32(data + at) * P3, 17) * P4;
    for (; at < length; ++at) hash = rotate(hash + data[at] * P5, 11) * P1;
    hash = (hash ^ hash >> 15) * P2;
    hash = (hash ^ hash >> 13) * P3;
    return hash ^ hash >> 16;
  }
};

__device__ inline u64 xxh64(u32 lane, const u8* data, u32 length) {
  constexpr u64 P1 = 11400714785074694791ull, P2 = 14029467366897019727ull, P3 = 1609587929392839161ull,
                P4 = 9650029242287828579ull, P5 = 2870177450012600261ull;
  const auto mixed = [](u64 word) { return rotate(word * P2, 31) * P1; };
  u64 hash = P5;
  if (length >= 32) {
    const u64 sum = xxh_stripes<u64, P1, P2, 31>(lane, data, length);
    hash = xxh_joined(sum);
    for (u32 i = 0; i < 4; ++i) hash = (hash ^ __shfl_sync(ALL_LANES, mixed(sum), i)) * P1 + P4;
  }
  u32 at = length / 32 * 32;
  for (hash += length; at + 8 <= length; at += 8) hash = rotate(hash ^ mixed(load_word(data + at)), 27) * P1 + P4;
  for (; at + 4 <= length; at += 4) hash = rotate(hash ^ load_u32(data + at) * P1, 23) * P2 + P3;
  for (; at < length; ++at) hash = rotate(hash ^ data[at] * P5, 11) * P1;
  hash = (hash ^ hash >> 33) * P2;
  hash = (hash ^ hash >> 29) * P3;
  return hash ^ hash >> 32;
}
