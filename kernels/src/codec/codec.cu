// Decompresses a column of gzip, zlib, deflate, zstd and LZ4 values, in any mix.
//
// 1. codec_list: a thread for each row reads its headers and lists its parts.
// 2. codec_stored, codec_lz4, codec_deflate and codec_zstd: a warp turns each part into elements.
//    codec_long_lz4 and codec_long_deflate do that with a block.
// 3. codec_place: a thread for each row adds up its parts. The host then gives the rows their room.
// 4. codec_bytes: a warp writes each short row.
// 5. codec_cells and codec_follow: a warp writes each part of a long row, and then each tile of it
//    follows the copies that are left.
// 6. codec_checksums: a warp verifies each frame.
//
// A kernel refuses whatever it has doubts about. The CPU's library then has the last word.

#include "codec/containers.cuh"
#include "codec/deflate.cuh"
#include "codec/elements.cuh"
#include "codec/lz4.cuh"
#include "codec/zstd.cuh"

// The cells of a row are a whole number of tiles.
constexpr u32 TILE_CELLS = 256;

#define KERNEL(WARPS) extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, WARPS / Warp::PER_BLOCK)

__device__ u64 thread_index() { return Warp{}.index * WARP_LANES + threadIdx.x; }

// `formats` has one for each row, or is null.
KERNEL(16) codec_list(Column input, const u8* formats, u32 format, Batch batch) {
  const u64 row = thread_index();
  if (row >= input.rows) return;
  const Value value = input.value(row);
  batch.first_parts[row] = NO_PART;
  Lister lister{batch, u32(row), value.data, u32(value.length)};
  const u8 given = formats ? formats[row] : format;
  batch.rows[row] = {0, value.length > MAX_VALUE_BYTES ? REFUSED : lister.list(given)};
  if (lister.kinds & ~*static_cast<volatile u32*>(&batch.totals->kinds)) atomicOr(&batch.totals->kinds, lister.kinds);
}

// Calls `decode(part)` for the crew's part if it is of this kind, and refuses its row if that fails.
template <class Crew, class Decode>
__device__ void decode_part(const Crew& crew, const Batch& batch, bool (*is_wanted)(Kind), Decode decode) {
  if (crew.index >= batch.totals->listed_parts) return;
  Part& part = batch.parts[crew.index];
  if (!is_wanted(part.kind)) return;
  const bool is_intact = (part.flags & Part::INPUT_IS_CHECKED) == 0 ||
                         Xxh32::of(crew.warp.rank, part.input, part.input_bytes) == load_u32(part.input + part.input_bytes);
  if (!is_intact || !decode(part)) batch.refuse(part.row);
}

template <Kind... KINDS>
__device__ bool is_one_of(Kind kind) {
  return ((kind == KINDS) || ...);
}

KERNEL(32) codec_stored(Column, Batch batch) {
  const OneWarp crew{};
  decode_part(crew, batch, is_one_of<Kind::STORED, Kind::REPEATED>, [&](Part& part) {
    const u32 bytes = part.kind == Kind::STORED ? part.input_bytes : part.bytes;
    RunWriter<OneWarp> out{crew, batch, &part};
    __syncwarp();
    if (part.kind == Kind::STORED || bytes < 2) {
      if (!out.add_stored(part.input, bytes)) return false;
    } else {
      Run* run = out.add(2, 0, bytes, part.input);
      if (run == nullptr) return false;
      if (crew.rank < 2) run->elements()[crew.rank] = crew.rank == 0 ? Element::literal(1, 0) : Element::copy(bytes - 1, 1);
    }
    out.finish();
    return true;
  });
}

template <class Crew>
__device__ void decode_lz4(const Crew& crew, const Batch& batch) {
  decode_part(crew, batch, is_one_of<Kind::LZ4_BLOCK>, [&](Part& part) {
    RunWriter<Crew> out{crew, batch, &part};
    Lz4Reader reader{crew.warp.template shared<Lz4Reader::Input>(), part.input, part.input_bytes};
    const bool is_decoded = reader.decode(out, part.bytes);
    out.finish();
    return is_decoded;
  });
}

KERNEL(32) codec_lz4(Column, Batch batch) { decode_lz4(OneWarp{}, batch); }
KERNEL(32) codec_long_lz4(Column, Batch batch) { decode_lz4(WholeBlock{}, batch); }

template <class Crew>
__device__ void decode_deflate(const Crew& crew, const Batch& batch) {
  decode_part(crew, batch, is_one_of<Kind::DEFLATE_VALUE>, [&](Part& part) {
    RunWriter<Crew> out{crew, batch, &part};
    DeflateValue<Crew> value{out, crew.warp.template shared<DeflateTables>(), part.input, part.input_bytes};
    const u8 format = batch.rows[part.row].status;
    // A refusal overwrites it.
    crew.wait();
    const bool is_decoded = value.decode(format);
    out.finish();
    return is_decoded;
  });
}

KERNEL(24) codec_deflate(Column, Batch batch) { decode_deflate(OneWarp{}, batch); }
KERNEL(24) codec_long_deflate(Column, Batch batch) { decode_deflate(WholeBlock{}, batch); }

KERNEL(32) codec_zstd(Column input, Batch batch) {
  const OneWarp crew{};
  decode_part(crew, batch, is_one_of<Kind::ZSTD_BLOCK>, [&](Part& part) {
    return ZstdDecoder{crew.warp, crew.warp.shared<ZstdTables>(), part, input.value(part.row).data}.decode(batch);
  });
}

KERNEL(32) codec_place(Column input, Batch batch) {
  const u64 row = thread_index();
  if (row >= input.rows || batch.rows[row].status >= SKIPPED) return;
  u64 end = 0;
  u32 history_start = 0;
  Repeats repeats{};
  Part* frame = nullptr;
  bool is_valid = true;
  const auto end_frame = [&] {
    if (frame == nullptr) return;
    is_valid &= (frame->flags & Part::STATES_LENGTH) == 0 || frame->frame_bytes == end - frame->start;
    frame->frame_bytes = end - frame->start;
    if (frame->check != Check::NONE) batch.totals->has_checks = 1;
  };
  for (u32 index = batch.first_parts[row]; index != NO_PART; index = batch.parts[index].next) {
    Part& part = batch.parts[index];
    if (part.flags & Part::STARTS_FRAME) end_frame(), frame = &part, repeats = {1, 4, 8};
    if (part.flags & Part::STARTS_HISTORY) history_start = end;
    const Repeats after = part.repeats;
    part.start = end, part.history_start = history_start, part.repeats = repeats;
    repeats = {repeats.resolve(after.first), repeats.resolve(after.second), repeats.resolve(after.third)};
    end += part.bytes;
  }
  end_frame();
  if (!is_valid || end > batch.most_value_bytes) return batch.refuse(row);
  batch.rows[row].bytes = end;
}

__device__ void refuse_late(const Batch& batch, u32 row) {
  batch.refuse(row);
  batch.totals->late_refusals = 1;
}

// Rows of more than `short_bytes` are left to the next two kernels.
KERNEL(48) codec_bytes(Column output, u64 short_bytes, Batch batch) {
  const Warp warp{};
  if (warp.index >= output.rows) return;
  const u64 length = output.value(warp.index).length;
  if (length == 0 || length > short_bytes) return;
  u8* row = output.data + output.start(warp.index);
  for (u32 index = batch.first_parts[warp.index]; index != NO_PART; index = batch.parts[index].next) {
    if (write_bytes(warp, warp.shared<ElementCopier>(), batch.parts[index], row)) continue;
    // The words of its neighbours reach into it.
    clear_bytes(warp.rank, row, length);
    return refuse_late(batch, warp.index);
  }
}

KERNEL(32) codec_cells(Column cells, u64 parts, Batch batch) {
  const Warp warp{};
  if (warp.index >= parts) return;
  const Part& part = batch.parts[warp.index];
  if (cells.value(part.row).length == 0) return;
  u32* row = reinterpret_cast<u32*>(cells.data + cells.start(part.row));
  if (!write_cells(warp, warp.shared<ElementCopier>(), part, row)) refuse_late(batch, part.row);
}

// Each step is stored, which shortens the way for the cells that lead here. Whatever a cell holds at
// any moment is true, so no warp waits for another.
//
// The blocks take turns among some `fronts` of the cells. Fewer tiles of a row are then under way at
// once, and more of what they name is known.
KERNEL(32) codec_follow(Column cells, Column output, u32 fronts, Batch batch) {
  constexpr u32 EACH = TILE_CELLS / WARP_LANES;
  const Warp warp{};
  const u64 block = u64(blockIdx.x % fronts) * (gridDim.x / fronts) + blockIdx.x / fronts;
  const u64 tile = (block * Warp::PER_BLOCK + warp.in_block) * TILE_CELLS * sizeof(u32);
  if (tile >= cells.bytes) return;
  const u64 row = cells.row_holding(tile);
  volatile u32* all = reinterpret_cast<u32*>(cells.data + cells.start(row));
  const u32 first = (tile - cells.start(row)) / sizeof(u32) + warp.rank, length = output.value(row).length;
  const u32 written = batch.rows[row].status == REFUSED ? 0 : length;

  u32 own[EACH], are_known = ~0u;
#pragma unroll
  for (u32 i = 0; i < EACH; ++i) are_known &= own[i] = first + i * WARP_LANES < written ? all[first + i * WARP_LANES] : IS_KNOWN;
  while (are_known < IS_KNOWN) {
    u32 further[EACH];
#pragma unroll
    for (u32 i = 0; i < EACH; ++i) further[i] = own[i] < IS_KNOWN ? all[own[i]] : own[i];
    are_known = ~0u;
#pragma unroll
    for (u32 i = 0; i < EACH; ++i) {
      if (own[i] < IS_KNOWN) all[first + i * WARP_LANES] = further[i];
      are_known &= own[i] = further[i];
    }
  }
  u8* out = output.data + output.start(row);
#pragma unroll
  for (u32 i = 0; i < EACH; ++i) {
    if (first + i * WARP_LANES < length) out[first + i * WARP_LANES] = own[i];
  }
}

KERNEL(32) codec_checksums(Column output, u64 parts, Batch batch) {
  const Warp warp{};
  if (warp.index >= parts) return;
  const Part& part = batch.parts[warp.index];
  if (part.check == Check::NONE || warp.from(0, batch.rows[part.row].status) >= SKIPPED) return;
  const u8* data = output.data + output.start(part.row) + part.start;
  const u32 lane = warp.rank, length = part.frame_bytes;
  const u32 found = part.check == Check::CRC32     ? CRCS[0].of(lane, data, length)
                    : part.check == Check::ADLER32 ? adler32(lane, data, length)
                    : part.check == Check::XXH32   ? Xxh32::of(lane, data, length)
                                                   : xxh64(lane, data, length);
  if (found != part.checksum) refuse_late(batch, part.row);
}
