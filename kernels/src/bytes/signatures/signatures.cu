// Finds the places where patterns start.
//
// The column is read as one string, so the sizes of its rows do not matter. A warp takes a stretch
// of it, and each lane tests eight positions at a time against a filter: one bit for a hash of the
// first bytes of each pattern. Only a position that passes is looked up among the sorted patterns,
// and only one that matches needs to know its row. Places are appended in no order.

#include "device/words.cuh"

constexpr u32 STRETCH_BYTES = 2048;
constexpr u32 HASH_FACTOR = 2654435761;
constexpr u32 INDEX_BITS = 12;

// The next three are mirrored in gpu.rs and patterns.rs.

struct Size {
  u64 places, matches, name_bytes;
};

struct Entry {
  u32 first_word, length;
  i32 shorter;
  enum : u32 { NOTHING, GZIP, JPEG, BZIP2, PORTABLE_EXECUTABLE } check;
  Size size;

  // As in dictionary.rs. `rest` runs from the magic number to the end of the row.
  __device__ bool passes(Value rest) const {
    const u8 fourth = rest.length > 3 ? rest.data[3] : 0xff;
    switch (check) {
      case GZIP:
        return fourth < 0x20;
      case JPEG:
        return fourth == 0xc0 || fourth == 0xc4 || fourth == 0xdb || fourth >> 4 == 0xe ||
               fourth == 0xfe;
      case BZIP2:
        return fourth >= '1' && fourth <= '9' && rest.length > 4 &&
               (rest.data[4] == 0x31 || rest.data[4] == 0x17);
      case PORTABLE_EXECUTABLE: {
        if (rest.length < 0x40) return false;
        const u64 header = u32(load_word(rest.data + 0x3c));
        return header + 4 <= rest.length && u32(load_word(rest.data + header)) == ('P' | 'E' << 8);
      }
      default:
        return true;
    }
  }
};

struct Shape {
  u32 patterns, key_mask, hash_shift, filter_words;
};

struct Table {
  Shape shape;
  const u32* filter;
  const Entry* entries;
  const u64* words;

  __device__ Table(Shape shape, const u64* start)
      : shape(shape),
        filter(reinterpret_cast<const u32*>(start)),
        entries(reinterpret_cast<const Entry*>(start + shape.filter_words)),
        words(reinterpret_cast<const u64*>(entries + shape.patterns)) {}

  __device__ u32 may_start(u32 first_bytes) const {
    const u32 bit = (first_bytes & shape.key_mask) * HASH_FACTOR >> shape.hash_shift;
    return __ldg(filter + bit / 32) >> bit % 32 & 1;
  }

  struct Comparison {
    u32 shared_bytes;
    bool sorts_after;
  };

  __device__ Comparison compare(i32 index, Value text) const {
    const Entry& entry = entries[index];
    const u32 length = min(u64(entry.length), text.length);
    for (u32 at = 0; at < length; at += 8) {
      const u64 ours = words[entry.first_word + at / 8], theirs = load_word(text.data + at);
      const u64 different = padded(ours ^ theirs, length - at, 0);
      if (different == 0) continue;
      const u32 byte = (__ffsll(different) - 1) / 8;
      return {at + byte, u8(ours >> 8 * byte) > u8(theirs >> 8 * byte)};
    }
    return {length, entry.length > length};
  }

  // The longest pattern of at most `limit` bytes that this one starts with, or is, or else -1.
  __device__ i32 shortened(i32 index, u64 limit) const {
    while (index >= 0 && entries[index].length > limit) index = entries[index].shorter;
    return index;
  }

  // Whatever `text` starts with, the last pattern that does not sort after it starts with too.
  __device__ i32 longest_match(Value text) const {
    i32 low = -1, high = shape.patterns;
    u32 shared_bytes = 0;
    while (high - low > 1) {
      const i32 middle = (low + high) / 2;
      const Comparison comparison = compare(middle, text);
      if (comparison.sorts_after) {
        high = middle;
      } else {
        low = middle;
        shared_bytes = comparison.shared_bytes;
      }
    }
    return shortened(low, shared_bytes);
  }
};

struct Range {
  u64 begin, end;
  // What a place adds to a position in the column.
  u64 start;
};

struct Buffers {
  const u64* table;
  Size* size;
  u64* places;
  u64 room;
};

extern "C" __global__ void signatures_search(Column column, Range range, Shape shape, Buffers out) {
  const Team team{};
  const Table table(shape, out.table);
  const u64 begin = range.begin + team.index * STRETCH_BYTES;
  const Span stretch{{column.data, column.bytes}, begin, min(begin + STRETCH_BYTES, range.end)};
  u64 row_end = 0, matches = 0, name_bytes = 0;

  stretch.for_each_word(team, [&](u64 first) {
    const u64 word = load_word(column.data + first), next = load_word(column.data + first + 8);
    u32 suspects = 0;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) suspects |= table.may_start(slide(word, next, i)) << i;

    for (; suspects != 0; suspects &= suspects - 1) {
      const u64 at = first + __ffs(suspects) - 1;
      if (at >= stretch.end) break;
      i32 index = table.longest_match({column.data + at, column.bytes - at});
      if (index < 0) continue;
      if (at >= row_end) row_end = column.start(column.row_holding(at) + 1);
      index = table.shortened(index, row_end - at);
      if (index < 0 || !table.entries[index].passes({column.data + at, row_end - at})) continue;

      matches += table.entries[index].size.matches;
      name_bytes += table.entries[index].size.name_bytes;
      const u64 place = atomicAdd(&out.size->places, 1);
      if (place < out.room) out.places[place] = (range.start + at) << INDEX_BITS | index;
    }
  });

  if (matches == 0) return;
  atomicAdd(&out.size->matches, matches);
  atomicAdd(&out.size->name_bytes, name_bytes);
}
