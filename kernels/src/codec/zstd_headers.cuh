// The headers of the two sections of a compressed zstd block.

#pragma once

#include "codec/parts.cuh"

constexpr u32 ZSTD_BLOCK_BYTES = 128 << 10;

struct ZstdBlock {
  enum Literals : u32 { RAW, ONE_BYTE, HUFFMAN, EARLIER_HUFFMAN };
  enum Mode : u32 { PREDEFINED, ONE_SYMBOL, DESCRIBED, EARLIER_TABLE };

  bool is_valid = false;
  u32 literals_type, streams = 1, literal_count, literals_bytes, sequences;
  // `modes` is followed by the tables and then the bits of the sequences, up to `end`.
  const u8 *literals, *modes, *end;

  __device__ ZstdBlock(const u8* data, u32 length) : end(data + length) {
    if (length < 2) return;
    const u64 header = load_word(data);
    const u32 form = header >> 2 & 3;
    u32 header_bytes;
    literals_type = header & 3;
    if (literals_type < HUFFMAN) {
      header_bytes = form % 2 == 0 ? 1 : form == 1 ? 2 : 3;
      literal_count = low_bits(header, 8 * header_bytes) >> (header_bytes == 1 ? 3 : 4);
      literals_bytes = literals_type == RAW ? literal_count : 1;
    } else {
      header_bytes = max(form, 1u) + 2;
      const u32 bits = 4 * header_bytes - 2;
      streams = form == 0 ? 1 : 4;
      literal_count = low_bits(header >> 4, bits);
      literals_bytes = low_bits(header >> (4 + bits), bits);
      if (length < 5 || literal_count < (streams == 4 ? 6 : 1)) return;
    }
    if (header_bytes + literals_bytes >= length) return;
    literals = data + header_bytes;

    const u8* count = literals + literals_bytes;
    const u32 word = load_u32(count), first = word & 255;
    sequences = first < 128 ? first : first < 255 ? (first - 128) << 8 | (word >> 8 & 255) : 0x7f00 + (word >> 8 & 0xffff);
    modes = count + (first < 128 ? 1 : first < 255 ? 2 : 3);
    is_valid = sequences == 0 ? modes == end : modes + 1 < end && *modes % 4 == 0;
  }

  // The tables are those of literal lengths, offsets and match lengths.
  __device__ static u32 mode(u8 modes, u32 table) { return modes >> (6 - 2 * table) & 3; }

  // Updates `Part::tables` for this block. False if it is damaged, or reuses a table that is not there.
  __device__ bool note_tables(const u8* value, u32* tables) const {
    if (!is_valid) return false;
    if (literals_type == HUFFMAN) tables[3] = literals - value;
    bool has_all = literals_type < HUFFMAN || tables[3] != 0;
#pragma unroll
    for (u32 table = 0; table < 3 && sequences > 0; ++table) {
      if (mode(*modes, table) != EARLIER_TABLE) tables[table] = modes - value;
      has_all &= tables[table] != 0;
    }
    return has_all;
  }
};
