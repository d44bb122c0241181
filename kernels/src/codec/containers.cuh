// Lists the parts of a value with one thread, as far as its headers show them.

#pragma once

#include "codec/hashes.cuh"
#include "codec/zstd_headers.cuh"

constexpr u32 ZSTD_MAGIC = 0xfd2fb528, LZ4_MAGIC = 0x184d2204, LZ4_LEGACY_MAGIC = 0x184c2102;

__device__ inline bool is_skippable(u32 magic) { return magic >> 4 == 0x184d2a5; }

// Each method that returns a bool says whether the GPU takes the value.
struct Lister {
  const Batch& batch;
  const u32 row;
  const u8* const data;
  const u32 length;
  u32 at = 0;
  u32* link = &batch.first_parts[row];
  u32 kinds = 0;
  // Stands in for the parts that have no room.
  Part* const spare = &batch.parts[batch.most_parts];

  // The row's status.
  __device__ u8 list(u8 format) {
    if (format == AUTO) format = by_signature();
    if (format == DEFLATE && has_zlib_header(data, length)) format = ZLIB;
    if (format >= SKIPPED) return format;
    return length > 0 && read(format) ? format : REFUSED;
  }

 private:
  __device__ bool has(u32 bytes) const { return length - at >= bytes; }

  __device__ u32 take_u32() { return load_u32(data + (at += 4) - 4); }

  // As `Format::by_signature`.
  __device__ u8 by_signature() {
    const u32 first = has(4) ? load_u32(data) : 0;
    if (is_skippable(first)) {
      const u32 next = skip_frames() && has(4) ? load_u32(data + at) : 0;
      at = 0;
      return next == LZ4_MAGIC || next == LZ4_LEGACY_MAGIC ? LZ4 : ZSTD;
    }
    if (first == ZSTD_MAGIC) return ZSTD;
    if (first == LZ4_MAGIC || first == LZ4_LEGACY_MAGIC) return LZ4;
    if (has(2) && data[0] == 0x1f && data[1] == 0x8b) return GZIP;
    if (has_zlib_header(data, length)) return ZLIB;
    const bool may_be_bzip2_or_xz = low_bits(first, 24) == 0x685a42 || first == 0x587a37fd;
    return may_be_bzip2_or_xz ? REFUSED : NO_SIGNATURE;
  }

  __device__ bool skip_frames() {
    while (has(4) && is_skippable(load_u32(data + at))) {
      if (!has(8) || load_u32(data + at + 4) > length - at - 8) return false;
      at += 8 + load_u32(data + at + 4);
    }
    return true;
  }

  // Takes `input_bytes`, which are there.
  __device__ Part* add(Kind kind, u32 input_bytes, u32 most_bytes, u8 flags) {
    const u32 index = atomicAdd(&batch.totals->listed_parts, 1);
    Part* part = index < batch.most_parts ? &batch.parts[index] : spare;
    *part = {data + at, nullptr, input_bytes, row, NO_PART, kind, flags, Check::NONE, 0, 0, most_bytes};
    part->repeats = Repeats::unchanged();
    *link = index;
    link = &part->next;
    at += input_bytes;
    kinds |= 1 << u32(kind);
    return part;
  }

  __device__ bool read(u8 format) {
    constexpr u8 ALONE = Part::STARTS_FRAME | Part::STARTS_HISTORY;
    if (format <= DEFLATE || format == LZ4_RAW) {
      add(format == LZ4_RAW ? Kind::LZ4_BLOCK : Kind::DEFLATE_VALUE, length, batch.most_value_bytes, ALONE);
      return true;
    }
    while (has(1)) {
      if (format == LZ4_HADOOP ? !hadoop_block() : !skip_frames()) return false;
      if (format == LZ4_HADOOP || !has(1)) continue;
      const u32 magic = has(4) ? take_u32() : 0;
      const bool is_read = format == ZSTD       ? magic == ZSTD_MAGIC && zstd_frame()
                           : magic == LZ4_MAGIC ? lz4_frame()
                                                : magic == LZ4_LEGACY_MAGIC && lz4_legacy_frame();
      if (!is_read) return false;
    }
    return true;
  }

  __device__ bool end_frame(Part* first, bool states_length, u64 stated, Check check) {
    if (stated > batch.most_value_bytes || (check != Check::NONE && !has(4))) return false;
    first->flags |= states_length ? Part::STATES_LENGTH : 0;
    first->frame_bytes = stated;
    first->check = check;
    if (check != Check::NONE) first->checksum = take_u32();
    return true;
  }

  __device__ bool zstd_frame() {
    if (!has(2)) return false;
    const u8 flags = data[at++];
    const bool is_one_segment = flags & 32;
    const u32 size_bytes = flags >> 6 ? 1 << (flags >> 6) : is_one_segment;
    const u8 descriptor = is_one_segment ? 0 : data[at++];
    // A reserved bit, a dictionary, or a window past the library's limit.
    if ((flags & 11) != 0 || descriptor >> 3 > 21 || !has(size_bytes)) return false;
    const u64 stated = padded(load_word(data + at), size_bytes, 0) + (size_bytes == 2 ? 256 : 0);
    at += size_bytes;
    const u64 window = is_one_segment ? stated : (8ull + descriptor % 8) << (7 + descriptor / 8);
    const u32 most = min(window, u64(ZSTD_BLOCK_BYTES));

    Part* first = nullptr;
    u32 tables[4] = {};
    for (bool is_last = false; !is_last;) {
      if (!has(3)) return false;
      const u32 header = load_u32(data + at), type = header >> 1 & 3, size = low_bits(header, 24) >> 3;
      at += 3;
      is_last = header & 1;
      if (type == 3 || size > most || !has(type == 1 ? 1 : size)) return false;
      if (type == 2 && !ZstdBlock(data + at, size).note_tables(data, tables)) return false;
      const Kind kind = type == 0 ? Kind::STORED : type == 1 ? Kind::REPEATED : Kind::ZSTD_BLOCK;
      const u8 starts = first ? 0 : Part::STARTS_FRAME | Part::STARTS_HISTORY;
      Part* part = add(kind, type == 1 ? 1 : size, type == 2 ? most : size, starts);
      for (u32 i = 0; i < 4; ++i) part->tables[i] = tables[i];
      first = first ? first : part;
    }
    return end_frame(first, size_bytes > 0, stated, flags & 4 ? Check::XXH64 : Check::NONE);
  }

  __device__ bool lz4_frame() {
    if (!has(3)) return false;
    const u8 flags = data[at], sizes = data[at + 1];
    const u32 header_bytes = flags & 8 ? 10 : 2, most = 1 << (8 + 2 * (sizes >> 4 & 7));
    // Another version, a reserved bit, or a dictionary.
    if ((flags & 0xc3) != 0x40 || (sizes & 0xcf) != 0x40 || !has(header_bytes + 1)) return false;
    const auto sums_from = [&](u32 start) {
      return u8(Xxh32::of_short(data + start, at + header_bytes - start) >> 8) == data[at + header_bytes];
    };
    if (!sums_from(at) && !sums_from(at - 4)) return false;
    const u64 stated = flags & 8 ? load_word(data + at + 2) : 0;
    at += header_bytes + 1;

    Part* first = nullptr;
    const u32 check_bytes = flags & 16 ? 4 : 0;
    while (true) {
      if (!has(4)) return false;
      const u32 header = take_u32(), size = low_bits(header, 31);
      const u8 starts = !first ? Part::STARTS_FRAME | Part::STARTS_HISTORY : flags & 32 ? Part::STARTS_HISTORY : 0;
      if (header == 0) {
        first = first ? first : add(Kind::STORED, 0, 0, starts);
        return end_frame(first, flags & 8, stated, flags & 4 ? Check::XXH32 : Check::NONE);
      }
      if (size > most || !has(size + check_bytes)) return false;
      const u8 checked = check_bytes > 0 ? Part::INPUT_IS_CHECKED : 0;
      Part* part = add(header >> 31 ? Kind::STORED : Kind::LZ4_BLOCK, size, most, starts | checked);
      at += check_bytes;
      first = first ? first : part;
    }
  }

  // It has no end mark. A size that no block can have is the next frame's magic number.
  __device__ bool lz4_legacy_frame() {
    constexpr u32 BLOCK_BYTES = 8 << 20;
    while (has(4) && load_u32(data + at) <= 2 * BLOCK_BYTES) {
      const u32 size = take_u32();
      if (!has(size)) return false;
      add(Kind::LZ4_BLOCK, size, BLOCK_BYTES, Part::STARTS_FRAME | Part::STARTS_HISTORY);
    }
    return true;
  }

  // Only decoding shows whether a block has more chunks than one. Its length is then wrong here.
  __device__ bool hadoop_block() {
    if (!has(4)) return false;
    const u32 stated = load_big_u32(data + (at += 4) - 4);
    if (stated == 0) return true;
    if (!has(4)) return false;
    const u32 size = load_big_u32(data + (at += 4) - 4);
    if (!has(size)) return false;
    Part* part = add(Kind::LZ4_BLOCK, size, min(u64(stated), batch.most_value_bytes), Part::STARTS_FRAME | Part::STARTS_HISTORY);
    return end_frame(part, true, stated, Check::NONE);
  }
};
