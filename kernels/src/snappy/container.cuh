// Finds the pieces of a value from its headers, on one thread. It accepts just what container.rs
// does, which also says why a value is bad.

#pragma once

#include "device/column.cuh"

// In the order of `Format`.
enum Layout : u8 { AUTO, RAW, FRAMED, XERIAL, HADOOP, IWA, AVRO, BLOCKS };

constexpr u32 MAX_CHUNK_BYTES = 65536;
constexpr u32 MAX_TINY_BLOCK_BYTES = 767;

enum Checksum : u32 { UNCHECKED, ZLIB, CASTAGNOLI };

struct Found {
  const u8* body;
  u64 body_bytes;
  u32 decoded_bytes;
  bool is_stored;
  Checksum checksum;
  u32 expected;
};

// Unread bytes. A method that returns false has met damage.
struct Cursor {
  const u8* at;
  u64 left;

  __device__ bool take(u64 bytes, Cursor& part) {
    if (bytes > left) return false;
    part = {at, bytes};
    at += bytes;
    left -= bytes;
    return true;
  }

  __device__ bool skip(u64 bytes) {
    Cursor part;
    return take(bytes, part);
  }

  __device__ bool starts_with(const char* start, u32 bytes) const {
    if (bytes > left) return false;
    for (u32 i = 0; i < bytes; ++i) {
      if (at[i] != u8(start[i])) return false;
    }
    return true;
  }

  __device__ bool has_framed_magic() const { return starts_with("\xff\x06\0\0sNaPpY", 10); }
  __device__ bool has_xerial_magic(u32 bytes) const { return starts_with("\x82SNAPPY\0", bytes); }

  __device__ bool little(u32& number) {
    if (left >= 4) number = at[0] | at[1] << 8 | at[2] << 16 | u32(at[3]) << 24;
    return skip(4);
  }

  __device__ bool big(u32& number) {
    if (!little(number)) return false;
    number = __byte_perm(number, 0, 0x0123);
    return true;
  }

  // The payload after a type byte and a 24-bit length.
  __device__ bool chunk(Cursor& payload) {
    u32 header;
    return little(header) && take(header >> 8, payload);
  }

  __device__ bool varint(u32& number) {
    u64 sum = 0;
    for (u32 digit = 0; digit < 5 && left > 0; ++digit) {
      const u8 byte = *at;
      skip(1);
      sum |= u64(byte & 0x7f) << (7 * digit);
      number = sum;
      if (byte < 0x80) return sum == number;
    }
    return false;
  }

  // All the rest as elements. The densest turns 3 bytes into 64.
  __device__ bool elements(u32 decoded_bytes, Found& found) const {
    found = {at, left, decoded_bytes, false, UNCHECKED, 0};
    return decoded_bytes <= 64 * left / 3;
  }

  __device__ bool block(Found& found) {
    u32 decoded_bytes;
    return varint(decoded_bytes) && elements(decoded_bytes, found);
  }
};

// Calls `visit(found)` with the pieces in order. It is false at the first damage, or if that is.
template <class Visit>
__device__ bool for_each_piece(Value value, Layout layout, Visit visit) {
  Cursor input{value.data, value.length}, part;
  Found found;
  u32 number;
  if (value.length == 0) return false;
  switch (layout) {
    case FRAMED:
      if (!input.has_framed_magic()) return false;
      while (input.left > 0) {
        const u8 kind = *input.at;
        if (kind == 0xff && !input.has_framed_magic()) return false;
        if ((kind >= 0x02 && kind < 0x80) || !input.chunk(part)) return false;
        if (kind >= 0x80) continue;
        if (!part.little(number)) return false;
        if (!(kind == 0 ? part.block(found) : part.elements(part.left, found))) return false;
        if (found.decoded_bytes > MAX_CHUNK_BYTES) return false;
        number -= 0xa282ead8;
        found.is_stored = kind == 1;
        found.checksum = CASTAGNOLI;
        found.expected = __funnelshift_l(number, number, 15);
        if (!visit(found)) return false;
      }
      return true;
    case XERIAL:
      while (input.left > 0) {
        if (input.at == value.data || input.has_xerial_magic(4)) {
          if (!input.has_xerial_magic(8) || !input.skip(16)) return false;
        } else if (!(input.big(number) && input.take(number, part) && part.block(found) && visit(found))) {
          return false;
        }
      }
      return true;
    case HADOOP:
      while (input.left > 0) {
        u32 missing;
        if (!input.big(missing)) return false;
        for (; missing > 0; missing -= found.decoded_bytes) {
          if (!(input.big(number) && input.take(number, part) && part.block(found))) return false;
          if (found.decoded_bytes > missing || !visit(found)) return false;
        }
      }
      return true;
    case IWA:
      while (input.left > 0) {
        if (!(*input.at == 0 && input.chunk(part) && part.block(found) && visit(found))) return false;
      }
      return true;
    case AVRO:
      if (!(input.left > 4 && input.take(input.left - 4, part) && part.block(found))) return false;
      found.checksum = ZLIB;
      return input.big(found.expected) && visit(found);
    case BLOCKS: {
      u32 missing, each;
      if (!input.varint(missing) || !input.varint(each) || each == 0 || each > MAX_CHUNK_BYTES) return false;
      for (; missing > 0; missing -= found.decoded_bytes) {
        if (!(input.little(number) && input.take(number, part))) return false;
        if (!part.elements(min(each, missing), found) || !visit(found)) return false;
      }
      return input.left == 0;
    }
    default:
      return input.block(found) && visit(found);
  }
}

// The first layout that `Format::candidates` gives. Of its second ones, only IWA after Hadoop is
// told by headers.
__device__ inline Layout first_candidate(Value value) {
  const Cursor input{value.data, value.length};
  if (input.has_framed_magic()) return FRAMED;
  if (input.has_xerial_magic(8)) return XERIAL;
  if (value.length <= 1) return RAW;
  if (value.length == 5 && input.starts_with("\0\0\0\0\0", 5)) return AVRO;
  const u8 first = value.data[0];
  return first == 0 || (first < 0x80 && value.length > MAX_TINY_BLOCK_BYTES) ? HADOOP : RAW;
}
