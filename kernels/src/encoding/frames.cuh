// Recognizes compressed data by its frame. A short frame has too few bytes to look like noise, and
// may hold its text as it is. Every lane of a team takes the same steps, as frames.rs does.

#pragma once

#include "device/column.cuh"

// A longer stream of Huffman codes is noise to the other rules, as is any that has codes of its
// own.
constexpr u64 MAX_WALKED_BYTES = 256;

constexpr u64 ADLER_BYTES = 4;

// The bits of a value, from the lowest of each byte up. Zeros follow its end: they end a block with
// the fixed codes and are no stored block, so every walk stops there.
struct Bits {
  Value value;
  u32 at;

  __device__ u32 bit() {
    const u32 bit = at / 8 < value.length ? value.data[at / 8] >> (at % 8) & 1 : 0;
    ++at;
    return bit;
  }

  __device__ u32 number(u32 bits) {
    u32 number = 0;
#pragma unroll 1
    for (u32 place = 0; place < bits; ++place) number |= bit() << place;
    return number;
  }

  __device__ u32 rest_of_byte() { return number((8 - at % 8) % 8); }

  // Huffman codes come with their highest bit first.
  __device__ u32 code(u32 start, u32 bits) {
#pragma unroll 1
    for (u32 i = 0; i < bits; ++i) start = start << 1 | bit();
    return start;
  }

  // RFC 1951, section 3.2.6.
  __device__ u32 fixed_symbol() {
    const u32 seven = code(0, 7);
    if (seven < 24) return 256 + seven;
    const u32 eight = code(seven, 1);
    if (eight < 192) return eight - 48;
    if (eight < 200) return 280 + eight - 192;
    return 144 + code(eight, 1) - 400;
  }

  // Goes to the end of a block with the fixed codes. False if it has a symbol that is not in use.
  __device__ bool skip_fixed_block() {
    for (;;) {
      const u32 symbol = fixed_symbol();
      if (symbol < 256) continue;
      if (symbol == 256) return true;
      if (symbol >= 286) return false;
      at += symbol >= 265 && symbol < 285 ? (symbol - 261) / 4 : 0;
      const u32 distance = code(0, 5);
      if (distance >= 30) return false;
      at += max(distance / 2, 1u) - 1;
    }
  }
};

// Text such as `x^2` starts like zlib too, so the blocks must bear the header out: a stored one has
// its length twice, and those with the fixed codes end just before the checksum. Their end code
// and the zeros after it make a byte of 00 or 01, so text without controls never passes.
__device__ inline bool has_deflate_blocks(Value value) {
  Bits bits{value, 16};
  for (;;) {
    const bool is_last = bits.bit() == 1;
    const u32 kind = bits.number(2);
    if (kind == 0) {
      bits.rest_of_byte();
      const u32 lengths = bits.number(32);
      return u16(lengths ^ lengths >> 16) == 0xffff && bits.at / 8 <= value.length;
    }
    if (kind != 1 || value.length > MAX_WALKED_BYTES || !bits.skip_fixed_block()) return false;
    if (is_last) return bits.rest_of_byte() == 0 && bits.at / 8 + ADLER_BYTES == value.length;
  }
}

__device__ inline bool is_compressed(Value value) {
  const u64 word = load_word(value.data);
  const u32 head = word;
  // Zstandard, LZ4, legacy LZ4, and the skippable frame of both.
  if (value.length >= 4 && (head == 0xfd2fb528 || head == 0x184d2204 || head == 0x184c2102 ||
                            head >> 4 == 0x184d2a5)) {
    return true;
  }
  // gzip, framed Snappy, and Snappy as xerial writes it.
  if (value.length >= 3 && (head & 0xffffff) == 0x088b1f) return true;
  if (value.length >= 8 && (word == 0x50614e73000006ff || word == 0x595050414e5382)) return true;
  const u32 method = head & 0xff, flags = head >> 8 & 0xff;
  return value.length >= 2 && (method & 0x8f) == 8 && (flags & 0x20) == 0 &&
         (method << 8 | flags) % 31 == 0 && has_deflate_blocks(value);
}
