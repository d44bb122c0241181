// Sketches and patches, in the formats of format.rs and patch_format.rs.
//
// Sketching gives a team to each short row and a warp to each tile of the long ones. A lane hashes
// the windows at eight neighbouring bytes. Registers gather in shared memory if they fit there.
//
// The other kernels give a warp to each row and a lane to each of 32 neighbouring buckets. The host
// has checked the headers and sizes, so sketches are aligned to 8 and patches to 2.

#include "device/column.cuh"

constexpr u32 SKETCH_HEADER_BYTES = 16;
constexpr u32 PATCH_HEADER_BYTES = 24;
// "BFP" and version 1.
constexpr u32 PATCH_SIGNATURE = 22038082;

constexpr u32 MAX_SHARED_BUCKETS = 2048;

// The header of a sketch.
struct alignas(8) Parameters {
  u8 signature[4], kind, k, exponent_bits, log2_buckets;
  u64 seed;

  __device__ u32 buckets() const { return 1u << log2_buckets; }

  __device__ u8* sketch(u8* sketches, u64 row) const {
    return sketches + row * (SKETCH_HEADER_BYTES + 2 * buckets());
  }

  __device__ u64 hash(u64 item) const {
    u64 h = item ^ seed;
    h = (h << 21) + ~h;
    h = (h ^ h >> 24) * 265;
    h = (h ^ h >> 14) * 21;
    return (h ^ h >> 28) * ((1ull << 31) + 1);
  }

  __device__ u32 score(u64 hash) const {
    const u32 mantissa_bits = 16 - exponent_bits, ones = (1u << mantissa_bits) - 1;
    const u32 zeros = __clzll(hash);
    const bool is_ordinary = zeros < min(1u << exponent_bits, 64 - mantissa_bits);
    const u32 inverted = is_ordinary ? ~u32(hash >> (63 - mantissa_bits - zeros)) & ones : ones;
    return max((zeros << mantissa_bits | inverted) & 0xffff, 1u);
  }
};
static_assert(sizeof(Parameters) == SKETCH_HEADER_BYTES);

// Raises two neighbouring registers in device memory. There is no 16-bit atomic maximum.
__device__ inline void raise_pair(u32* pair, u32 scores) {
  for (u32 seen = *static_cast<volatile u32*>(pair); __vmaxu2(seen, scores) != seen;) {
    const u32 found = atomicCAS(pair, seen, __vmaxu2(seen, scores));
    if (found == seen) return;
    seen = found;
  }
}

// Calls `offer(bucket, score)` for each window that starts in the span.
template <class Offer>
__device__ void for_each_window(const Team& team, Span span, Parameters parameters, Offer offer) {
  const u32 width = min(u64(parameters.k), span.value.length);
  span.for_each_word(team, [&](u64 at) {
    const u64 word = load_word(span.value.data + at), next = load_word(span.value.data + at + 8);
    const u32 left = min(span.value.length - at, 16ull);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      if (i + width > left) break;
      const u64 hash = parameters.hash(slide(word, next, i) & ~0ull >> (64 - 8 * width));
      offer(u32(hash) & (parameters.buckets() - 1), parameters.score(hash));
    }
  });
}

// The sketch starts out cleared.
__device__ inline void add_windows(const Team& team, Span span, Parameters parameters, u8* sketch) {
  u32* pairs = reinterpret_cast<u32*>(sketch + SKETCH_HEADER_BYTES);
  if (parameters.buckets() > MAX_SHARED_BUCKETS) {
    for_each_window(team, span, parameters, [&](u32 bucket, u32 score) {
      raise_pair(&pairs[bucket / 2], score << (bucket % 2 * 16));
    });
    return;
  }
  u32* registers = team.cleared_shared(parameters.buckets());
  for_each_window(team, span, parameters,
                  [&](u32 bucket, u32 score) { atomicMax(&registers[bucket], score); });
  team.sync();
  for (u32 pair = team.rank; pair < parameters.buckets() / 2; pair += team.lanes) {
    const u32 scores = registers[2 * pair] | registers[2 * pair + 1] << 16;
    if (span.value.is_long()) {
      raise_pair(&pairs[pair], scores);
    } else {
      pairs[pair] = scores;
    }
  }
}

extern "C" __global__ void sketch_window_tiles(Column column, Parameters parameters, u8* sketches) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    add_windows(team, span, parameters, parameters.sketch(sketches, row));
  });
}

extern "C" __global__ void sketch_window_rows(Column column, Parameters parameters, u8* sketches) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows) return;
  u8* sketch = parameters.sketch(sketches, row);
  if (team.rank == 0) *reinterpret_cast<Parameters*>(sketch) = parameters;
  const Value value = column.value(row);
  if (!value.is_long()) add_windows(team, Span::whole(value), parameters, sketch);
}

// One row of a column of sketches. A NULL row has no words and no buckets.
struct Sketch {
  u64* words;
  u32 word_count;
  u16* registers;
  u32 buckets;

  __device__ Sketch(Column column, u64 row)
      : words(reinterpret_cast<u64*>(column.data + column.start(row))),
        word_count(column.value(row).length / 8),
        registers(reinterpret_cast<u16*>(words + SKETCH_HEADER_BYTES / 8)),
        buckets(word_count ? 4 * word_count - SKETCH_HEADER_BYTES / 2 : 0) {}

  __device__ u64 fingerprint(const Team& warp) const {
    u64 sum = 0;
    for (u32 i = warp.rank; i < word_count; i += WARP_LANES) {
      u64 mixed = words[i] + (i + 1) * 0x9e3779b97f4a7c15ull;
      mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9ull;
      mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebull;
      sum += mixed ^ mixed >> 31;
    }
    return warp.sum(sum);
  }
};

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
