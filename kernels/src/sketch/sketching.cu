// Makes sketches of rows and of groups of rows, and merges sketches.
//
// A team takes each short row, and a warp each tile of the long ones. A lane hashes the items that
// start at eight neighbouring bytes. Registers gather in shared memory, except for the tiny rows
// of a group: those are mostly below the group's floor, and touch no memory at all.

#include "sketch/sketch.cuh"
#include "sketch/words.cuh"

constexpr u32 MAX_SHARED_BUCKETS = 2048;
constexpr u32 KIND_DNA = 1;
constexpr u32 KIND_VALUES = 3;
constexpr u32 FLOOR_BITS = 6;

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

// Calls `visit(item)` for each window of `k` bytes that starts in the span.
template <class Visit>
__device__ void for_each_window(const Team& team, Span span, u32 k, Visit visit) {
  const u32 width = min(u64(k), span.value.length);
  span.for_each_word(team, [&](u64 at) {
    const u64 word = load_word(span.value.data + at), next = load_word(span.value.data + at + 8);
    const u32 left = min(span.value.length - at, 16ull);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      if (i + width > left) break;
      visit(slide(word, next, i) & ~0ull >> (64 - 8 * width));
    }
  });
}

// Forty bases: enough for the k-mers that start at the first eight.
struct Bases {
  // Two bits each, the first base lowest.
  u128 codes = 0;
  // A bit for each byte that no k-mer may hold after its first.
  u64 breakers = 0;

  __device__ Bases(const u8* data, u32 count) {
#pragma unroll
    for (u32 i = 0; i < 5; ++i) {
      if (8 * i >= count) break;
      const u64 word = load_word(data + 8 * i);
#pragma unroll
      for (u32 half = 0; half < 2; ++half) {
        // Each product gathers a field from all four bytes in its top byte.
        const u32 four = word >> (32 * half), first = 8 * i + 4 * half;
        codes |= u128((four >> 1 & 0x03030303) * 0x01041040 >> 24) << (2 * first);
        breakers |= u64((four >> 3 & 0x01010101) * 0x01020408 >> 24) << first;
      }
    }
  }
};

// Calls `visit(item)` for each k-mer that starts in the span: the larger of its two strands.
template <class Visit>
__device__ void for_each_kmer(const Team& team, Span span, u32 k, Visit visit) {
  constexpr u64 ODD_BITS = 0xaaaaaaaaaaaaaaaa;
  const u64 mask = (1ull << (2 * k)) - 1;
  span.for_each_word(team, [&](u64 at) {
    const u32 left = min(span.value.length - at, u64(k + 7));
    if (left < k) return;
    const Bases bases(span.value.data + at, left);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      if (i + k > left) break;
      const u64 codes = bases.codes >> (2 * i), mirrored = __brevll(codes);
      const u64 reversed = (mirrored & ODD_BITS) >> 1 | (mirrored << 1 & ODD_BITS);
      const u64 forward = reversed >> (64 - 2 * k);
      const bool is_broken = u32(bases.breakers >> (i + 1)) & ((1u << (k - 1)) - 1);
      if (!is_broken) visit(max(forward, (codes ^ ODD_BITS) & mask));
    }
  });
}

// Calls `offer(bucket, score)` for the items that may reach above the floor tier. Text has kernels
// of its own, since it needs whole warps and more shared memory.
template <bool IS_TEXT, class Offer>
__device__ void for_each_score(const Team& team, Span span, Parameters parameters, u32 floor,
                               Offer offer) {
  const auto visit = [&](u64 item) {
    const u64 hash = parameters.hash(item);
    if (hash > ~0ull >> floor) return;
    offer(u32(hash) & (parameters.buckets() - 1), parameters.score(hash));
  };
  if constexpr (IS_TEXT) {
    for_each_shingle(span, parameters.k, visit);
  } else if (parameters.kind == KIND_DNA) {
    for_each_kmer(team, span, parameters.k, visit);
  } else {
    for_each_window(team, span, parameters.kind == KIND_VALUES ? 8 : parameters.k, visit);
  }
}

// Which sketch each row adds to. Mirrored in sketching.rs.
struct Targets {
  // A sketch's number, above FLOOR_BITS with a tier that all registers of its group have reached.
  // Null if `of_all` holds for every row.
  const u32* of_row;
  u32 of_all;
  // If not, each row has the sketch of its own number.
  u16 are_groups;
  // Whether the team of a short row has registers in shared memory.
  u16 rows_have_shared;

  __device__ u32 of(u64 row) const { return of_row ? of_row[row] : of_all; }
};

// The sketches start out cleared.
template <bool IS_TEXT>
__device__ void add_items(const Team& team, u64 row, Span span, Parameters parameters,
                          Targets targets, u8* sketches) {
  const u64 place = targets.are_groups ? targets.of(row) >> FLOOR_BITS : row;
  u32* pairs = reinterpret_cast<u32*>(parameters.sketch(sketches, place) + SKETCH_HEADER_BYTES);
  const u32 floor = targets.of(row) % (1 << FLOOR_BITS);
  const bool is_alone = !targets.are_groups && !span.value.is_long();
  const bool has_shared = targets.rows_have_shared || span.value.is_long();
  if (parameters.buckets() > MAX_SHARED_BUCKETS || !has_shared) {
    for_each_score<IS_TEXT>(team, span, parameters, floor, [&](u32 bucket, u32 score) {
      raise_pair(&pairs[bucket / 2], score << (bucket % 2 * 16));
    });
    return;
  }
  u32* registers = team.cleared_shared(parameters.buckets());
  for_each_score<IS_TEXT>(team, span, parameters, floor,
                          [&](u32 bucket, u32 score) { atomicMax(&registers[bucket], score); });
  team.sync();
  for (u32 pair = team.rank; pair < parameters.buckets() / 2; pair += team.lanes) {
    const u32 scores = registers[2 * pair] | registers[2 * pair + 1] << 16;
    if (is_alone) {
      pairs[pair] = scores;
    } else if (scores != 0) {
      raise_pair(&pairs[pair], scores);
    }
  }
}

// Mirrored in sketching.rs.
struct Sketching {
  Column column;
  Parameters parameters;
  Targets targets;
  u8* sketches;

  template <bool IS_TEXT>
  __device__ void tiles() const {
    const Team team{};
    column.for_each_long_span(team.index, [&](u64 row, Span span) {
      add_items<IS_TEXT>(team, row, span, parameters, targets, sketches);
    });
  }

  // Also writes the headers, unless the sketches are those of groups.
  template <bool IS_TEXT>
  __device__ void rows() const {
    const Team team{};
    const u64 row = team.index;
    if (row >= column.rows) return;
    if (team.rank == 0 && !targets.are_groups) {
      *reinterpret_cast<Parameters*>(parameters.sketch(sketches, row)) = parameters;
    }
    const Value value = column.value(row);
    if (value.is_long()) return;
    add_items<IS_TEXT>(team, row, Span::whole(value), parameters, targets, sketches);
  }
};

extern "C" __global__ void sketch_tiles(Sketching all) { all.tiles<false>(); }
extern "C" __global__ void sketch_rows(Sketching all) { all.rows<false>(); }
extern "C" __global__ void sketch_text_tiles(Sketching all) { all.tiles<true>(); }
extern "C" __global__ void sketch_text_rows(Sketching all) { all.rows<true>(); }

// Lists the hashes of k-mers that are at most their row's bar, each with its row. There is room for
// one at each byte. Mirrored in sketching.rs.
struct Sieve {
  Column column;
  Parameters parameters;
  const u64* bars;
  ulonglong2* found;
  u64* count;

  __device__ void sift(const Team& team, u64 row, Span span) const {
    const u64 bar = bars[row];
    for_each_kmer(team, span, parameters.k, [&](u64 item) {
      const u64 hash = parameters.hash(item);
      if (hash <= bar) found[atomicAdd(count, 1)] = {hash, row};
    });
  }
};

extern "C" __global__ void sketch_sift_tiles(Sieve sieve) {
  const Team team{};
  sieve.column.for_each_long_span(team.index,
                                  [&](u64 row, Span span) { sieve.sift(team, row, span); });
}

extern "C" __global__ void sketch_sift_rows(Sieve sieve) {
  const Team team{};
  if (team.index >= sieve.column.rows) return;
  const Value value = sieve.column.value(team.index);
  if (!value.is_long()) sieve.sift(team, team.index, Span::whole(value));
}

// Raises the registers of each row's union, which is as large as the row unless that is NULL.
extern "C" __global__ void sketch_merge(Column sketches, const u32* places, Column unions) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= sketches.rows) return;
  const Sketch from(sketches, row), to(unions, places[row]);
  for (u32 pair = warp.rank; pair < from.buckets / 2; pair += WARP_LANES) {
    raise_pair(reinterpret_cast<u32*>(to.registers) + pair,
               reinterpret_cast<const u32*>(from.registers)[pair]);
  }
}
