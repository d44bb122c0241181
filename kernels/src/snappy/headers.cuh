// Makes the list of pieces from a column of values, with a thread for each row.
//
// 1. snappy_survey finds each row's layout and decoded size, and counts what the list needs.
// 2. snappy_list writes the pieces, once the host has given each row its room.
// 3. snappy_number turns the sizes of the large pieces into running totals.
// 4. snappy_blame, after decoding, marks the rows that have a bad piece.

#pragma once

#include "snappy/container.cuh"
#include "device/crc.cuh"
#include "snappy/pieces.cuh"

// Other data that happens to start like a large block nearly always fails within this much.
constexpr u32 GLANCE_BYTES = 256;

// In place of a format, for a row that is left out.
constexpr u32 SKIPPED = 255;

// These three are mirrored in headers.rs.
struct Totals {
  u64 pieces, spans, large, tiles, fragments, unused;
};

struct Survey {
  Totals* totals;
  // Each row's decoded size, above a byte for its layout. That is `AUTO` if the row has none.
  u64* rows;
  u32* first_pieces;
};

struct Listing {
  Piece* pieces;
  u32* owners;
  CheckedSpan* spans;
  Large* large;
  // How many spans and large pieces are written. Zeros at first.
  u32* written;
};

__device__ inline u64 thread_index() { return Warp{}.index * WARP_LANES + threadIdx.x; }

__device__ inline u64 divide_up(u64 bytes, u64 unit) { return (bytes + unit - 1) / unit; }

// As `Shares` in gpu.rs.
__device__ inline Totals shares_of(const Found& found) {
  const bool is_large = found.decoded_bytes > FRAGMENT_BYTES;
  return {1,
          found.checksum == UNCHECKED ? 0 : max(divide_up(found.decoded_bytes, SPAN_BYTES), 1ull),
          is_large,
          is_large ? divide_up(found.body_bytes, LINK_TILE_BYTES) : 0,
          is_large ? divide_up(found.decoded_bytes, FRAGMENT_BYTES) : 0};
}

// False if the first elements of a large piece cannot be right. A JPEG, for one, reads as the start
// of a block of 200 MB, and would be given that much room.
__device__ inline bool starts_well(const Found& found) {
  Cursor input{found.body, found.body_bytes}, extra;
  for (u64 produced = 0; found.decoded_bytes > FRAGMENT_BYTES && produced < GLANCE_BYTES;) {
    if (input.left == 0) return false;
    const u32 kind = *input.at % 4, upper = *input.at / 4;
    const u32 extra_bytes = kind == 0 ? max(upper, 59u) - 59 : 1 << (kind - 1);
    if (!input.skip(1) || !input.take(extra_bytes, extra)) return false;
    u64 number = 0;
    for (u32 i = 0; i < extra_bytes; ++i) number |= u64(extra.at[i]) << (8 * i);
    const u64 length = kind == 1 ? 4 + upper % 8 : 1 + (kind == 0 && upper >= 60 ? number : upper);
    const u64 offset = kind == 1 ? upper / 8 * 256 + number : number;
    if (kind == 0 ? !input.skip(length) : offset == 0 || offset > produced) return false;
    produced += length;
  }
  return true;
}

// `formats` has one for each row, or is null if all have `format`.
extern "C" __global__ void snappy_survey(Column column, const u8* formats, u32 format, Survey survey) {
  const u64 row = thread_index();
  Totals mine{};
  if (row < column.rows) {
    const Value value = column.value(row);
    if (formats) format = formats[row];
    Layout layout = format == AUTO ? first_candidate(value) : Layout(format);
    u64 decoded_bytes = 0;
    bool looks_sound = true;
    const auto count = [&](const Found& found) {
      const Totals more = shares_of(found);
      mine = {mine.pieces + 1, mine.spans + more.spans, mine.large + more.large,
              mine.tiles + more.tiles, mine.fragments + more.fragments};
      decoded_bytes += found.decoded_bytes;
      looks_sound = looks_sound && starts_well(found);
      return true;
    };
    bool is_valid = false;
    while (format != SKIPPED) {
      mine = {}, decoded_bytes = 0, looks_sound = true;
      is_valid = for_each_piece(value, layout, count);
      if (is_valid || format != AUTO || layout != HADOOP || value.data[0] != 0) break;
      layout = IWA;
    }
    if (!is_valid || !looks_sound) mine = {}, decoded_bytes = 0, layout = AUTO;
    survey.rows[row] = decoded_bytes << 8 | layout;
  }
  if (mine.spans > 0) atomicAdd(&survey.totals->spans, mine.spans);
  if (mine.large > 0) {
    atomicAdd(&survey.totals->large, mine.large);
    atomicAdd(&survey.totals->tiles, mine.tiles);
    atomicAdd(&survey.totals->fragments, mine.fragments);
  }

  // A warp's pieces stay together. The order of the warps does not matter.
  u64 end = mine.pieces, first = 0;
  for (u32 step = 1; step < WARP_LANES; step *= 2) {
    const u64 below = __shfl_up_sync(ALL_LANES, end, step);
    if (threadIdx.x >= step) end += below;
  }
  if (threadIdx.x == WARP_LANES - 1) first = atomicAdd(&survey.totals->pieces, end);
  first = __shfl_sync(ALL_LANES, first, WARP_LANES - 1);
  if (row < column.rows) survey.first_pieces[row] = first + end - mine.pieces;
}

extern "C" __global__ void snappy_list(Column input, Column output, Survey survey, Listing listing) {
  const u64 row = thread_index();
  if (row >= input.rows || u8(survey.rows[row]) == AUTO) return;
  u32 index = survey.first_pieces[row];
  u64 room = output.start(row);
  for_each_piece(input.value(row), Layout(u8(survey.rows[row])), [&](const Found& found) {
    const Totals shares = shares_of(found);
    listing.pieces[index] = {u64(found.body - input.data), found.body_bytes, room, found.decoded_bytes,
                             found.is_stored};
    listing.owners[index] = row;
    if (shares.spans > 0) {
      CheckedSpan* spans = listing.spans + atomicAdd(listing.written, u32(shares.spans));
      for (u32 i = 0; i < shares.spans; ++i) {
        spans[i] = {index, i, found.expected, found.checksum == CASTAGNOLI};
      }
    }
    if (shares.large > 0) {
      listing.large[atomicAdd(listing.written + 1, 1)] = {index, u32(shares.tiles), u32(shares.fragments)};
    }
    ++index;
    room += found.decoded_bytes;
    return true;
  });
}

// One warp. `large` has room for one more than `count`, which gets the totals.
extern "C" __global__ void snappy_number(Large* large, u32 count) {
  const Warp warp{};
  if (warp.index > 0) return;
  u32 tiles = 0, fragments = 0;
  for (u32 index = warp.rank; index - warp.rank <= count; index += WARP_LANES) {
    const Large own = index < count ? large[index] : Large{};
    tiles += inclusive_sum(own.first_tile);
    fragments += inclusive_sum(own.first_fragment);
    if (index <= count) large[index] = {own.piece, tiles - own.first_tile, fragments - own.first_fragment};
    tiles = warp.from(WARP_LANES - 1, tiles);
    fragments = warp.from(WARP_LANES - 1, fragments);
  }
}

// `is_bad` starts as zeros.
extern "C" __global__ void snappy_blame(const Verdict* verdicts, const u32* owners, u64 pieces, u8* is_bad) {
  const u64 index = thread_index();
  if (index < pieces && (verdicts[index].state != SOUND || verdicts[index].residue != 0)) {
    is_bad[owners[index]] = 1;
  }
}
