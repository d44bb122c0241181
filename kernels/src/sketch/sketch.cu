// Comparisons, lists of registers, and patches in the format of patch_format.rs.
//
// A warp takes each row, and a lane each of 32 neighbouring buckets. Patches are aligned to 2.

#include "sketch/sketch.cuh"

constexpr u32 PATCH_HEADER_BYTES = 24;
// "BFP" and version 1.
constexpr u32 PATCH_SIGNATURE = 22038082;

// One row of a column of patches, as 16-bit words.
struct Patch {
  u16* header;
  u32 bitmap_words;
  bool is_listed;
  u16* positions;
  u16* registers;

  __device__ Patch(Column column, u64 row, u32 buckets, u32 changed)
      : header(reinterpret_cast<u16*>(column.data + column.start(row))),
        bitmap_words((buckets + 15) / 16),
        is_listed(changed < bitmap_words),
        positions(header + PATCH_HEADER_BYTES / 2),
        registers(positions + min(changed, bitmap_words)) {}
};

extern "C" __global__ void sketch_registers(Column sketches, Column lists) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= sketches.rows) return;
  const Sketch sketch(sketches, row);
  i32* items = reinterpret_cast<i32*>(lists.data + lists.start(row));
  for (u32 i = warp.rank; i < sketch.buckets; i += WARP_LANES) items[i] = sketch.registers[i];
}

extern "C" __global__ void sketch_compare(Column left, Column right, Counts* counts) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= left.rows) return;
  const Counts found = compare(warp.rank, Sketch(left, row), Sketch(right, row));
  if (warp.rank == 0) counts[row] = found;
}

struct Changes {
  u32 zeros, increases, decreases;
};

extern "C" __global__ void sketch_count_changes(Column bases, Column children, Changes* changes) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= bases.rows) return;
  const Sketch base(bases, row), child(children, row);
  Changes mine{};
  for (u32 i = warp.rank; i < base.buckets; i += WARP_LANES) {
    const u32 before = base.registers[i], after = child.registers[i];
    mine.zeros += (before == 0) != (after == 0);
    mine.increases += 0 < before && before < after;
    mine.decreases += 0 < after && after < before;
  }
  const Changes all{warp.sum(mine.zeros), warp.sum(mine.increases), warp.sum(mine.decreases)};
  if (warp.rank == 0) changes[row] = all;
}

extern "C" __global__ void sketch_write_patches(Column bases, Column children,
                                                const Changes* changes, Column patches) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= bases.rows) return;
  const Sketch base(bases, row), child(children, row);
  if (base.buckets == 0) return;
  const u32 changed = changes[row].zeros + changes[row].increases + changes[row].decreases;
  const Patch patch(patches, row, base.buckets, changed);

  const u64 layout = changed | (31 - __clz(base.buckets)) << 24;
  const u64 base_print = base.fingerprint(warp), child_print = child.fingerprint(warp);
  const u64 word = warp.rank < 4   ? PATCH_SIGNATURE | layout << 32
                   : warp.rank < 8 ? base_print
                                   : child_print;
  if (warp.rank < PATCH_HEADER_BYTES / 2) patch.header[warp.rank] = word >> (warp.rank % 4 * 16);

  for (u32 first = 0, written = 0; first < base.buckets; first += WARP_LANES) {
    const u32 bucket = first + warp.rank;
    const bool differs = bucket < base.buckets && base.registers[bucket] != child.registers[bucket];
    const u32 ballot = warp.ballot(differs), place = written + warp.votes_before(ballot);
    if (differs) patch.registers[place] = child.registers[bucket];
    if (patch.is_listed) {
      if (differs) patch.positions[place] = bucket;
    } else if (bucket % 16 == 0 && bucket < base.buckets) {
      patch.positions[bucket / 16] = ballot >> warp.rank;
    }
    written += __popc(ballot);
  }
}

// False in the lanes that meet a position which is out of range or out of order.
__device__ inline bool apply_changes(const Team& warp, Patch patch, u32 changed, Sketch child) {
  bool ok = true;
  if (patch.is_listed) {
    for (u32 i = warp.rank; i < changed; i += WARP_LANES) {
      const u32 bucket = patch.positions[i];
      ok = ok && bucket < child.buckets && (i == 0 || patch.positions[i - 1] < bucket);
      if (ok) child.registers[bucket] = patch.registers[i];
    }
    return ok;
  }
  u32 read = 0;
  for (u32 first = 0; first < child.buckets; first += WARP_LANES) {
    const u32 bucket = first + warp.rank;
    const bool is_set =
        bucket / 16 < patch.bitmap_words && (patch.positions[bucket / 16] >> (bucket % 16) & 1);
    const u32 ballot = warp.ballot(is_set), place = read + warp.votes_before(ballot);
    if (is_set) {
      ok = ok && bucket < child.buckets && place < changed;
      if (ok) child.registers[bucket] = patch.registers[place];
    }
    read += __popc(ballot);
  }
  return ok && read == changed;
}

extern "C" __global__ void sketch_apply_patches(Column bases, Column patches, Column children,
                                                u8* valid) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= bases.rows) return;
  const Sketch base(bases, row), child(children, row);
  bool ok = true;
  if (base.buckets != 0) {
    const u8* header = patches.value(row).data;
    const u32 changed = load_word(header + 4) & 0xffffff;
    for (u32 i = warp.rank; i < base.word_count; i += WARP_LANES) child.words[i] = base.words[i];
    warp.sync();
    ok = apply_changes(warp, Patch(patches, row, base.buckets, changed), changed, child);
    warp.sync();
    ok &= base.fingerprint(warp) == load_word(header + 8);
    ok &= child.fingerprint(warp) == load_word(header + 16);
  }
  const bool all_ok = warp.ballot(!ok) == 0;
  if (warp.rank == 0) valid[row] = all_ok;
}
