// A column of byte strings on the device, and how its bytes are shared out.
//
// A short row is the work of one team. A long row would keep that team busy long after all the
// others, so a second launch cuts the column's bytes into tiles, one for each warp, and each warp
// takes the parts of long rows that fall in its tile.

#pragma once

#include "device/team.cuh"

// Also the length above which a row is long.
constexpr u64 TILE_BYTES = 16384;

// Readable bytes after the last row, so that loads need no bounds checks.
constexpr u64 PADDING_BYTES = 32;

// Eight bytes from any address, little-endian. Reads up to 16 bytes from `address` on.
__device__ inline u64 load_word(const u8* address) {
  const u32 skew = u64(address) % 8;
  const u64* aligned = reinterpret_cast<const u64*>(address - skew);
  return aligned[0] >> (8 * skew) | aligned[1] << 1 << (63 - 8 * skew);
}

// The eight bytes that start `skip` bytes into `word`, where `skip` is below 8.
__device__ inline u64 slide(u64 word, u64 next, u32 skip) {
  return skip == 0 ? word : word >> (8 * skip) | next << (64 - 8 * skip);
}

struct Value {
  const u8* data;
  u64 length;

  __device__ bool is_long() const { return length > TILE_BYTES; }
};

// The positions of a value that one team handles. `begin` is a multiple of 8.
struct Span {
  Value value;
  u64 begin, end;

  __device__ static Span whole(Value value) { return {value, 0, value.length}; }

  // Calls `visit(position)` for every eighth position, spread over the team.
  template <class Visit>
  __device__ void for_each_word(const Team& team, Visit visit) const {
    for (u64 at = begin + 8 * team.rank; at < end; at += 8 * team.lanes) visit(at);
  }
};

// Mirrored by `Layout` in column.rs.
struct Column {
  u8* data;
  // One more than there are rows. They count from `origin`, not from 0.
  const u64* offsets;
  u64 origin;
  u64 rows;
  u64 bytes;

  __device__ u64 start(u64 row) const { return offsets[row] - origin; }

  __device__ Value value(u64 row) const {
    return {data + start(row), offsets[row + 1] - offsets[row]};
  }

  // A number below the count of tiles that no other long row has.
  __device__ u64 long_row_slot(u64 row) const { return start(row) / TILE_BYTES; }

  __device__ u64 row_holding(u64 position) const {
    u64 low = 0, high = rows;
    while (high - low > 1) {
      const u64 middle = (low + high) / 2;
      if (start(middle) <= position) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // Calls `visit(row, span)` for the long rows in a tile. They are longer than it, so only the
  // rows that hold its first and last byte can be among them.
  template <class Visit>
  __device__ void for_each_long_span(u64 tile, Visit visit) const {
    const u64 low = tile * TILE_BYTES, high = min(low + TILE_BYTES, bytes);
    if (low >= bytes) return;
    const u64 last = row_holding(high - 1);
    for (u64 row = row_holding(low);; row = last) {
      const Value whole = value(row);
      const auto within = [&](u64 position) {
        return min((position - min(position, start(row)) + 7) / 8 * 8, whole.length);
      };
      if (whole.is_long()) visit(row, Span{whole, within(low), within(high)});
      if (row == last) return;
    }
  }
};
static_assert(sizeof(Column) == 40);
