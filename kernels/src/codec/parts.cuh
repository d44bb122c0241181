// What the stages of codec.cu hand each other.
//
// All three codecs are an entropy stage followed by copies. The first turns each *part* of a value into
// *elements*, which the second writes without knowing the codec.

#pragma once

#include "codec/crew.cuh"
#include "device/column.cuh"

// The formats. format.rs takes its numbers from here.
constexpr u8 AUTO = 0;
constexpr u8 GZIP = 1;
constexpr u8 ZLIB = 2;
constexpr u8 DEFLATE = 3;
constexpr u8 ZSTD = 4;
constexpr u8 LZ4 = 5;
constexpr u8 LZ4_RAW = 6;
constexpr u8 LZ4_HADOOP = 7;

// A row's status is its format, or one of these. The CPU decides about a row that is refused.
constexpr u8 SKIPPED = 253;
constexpr u8 NO_SIGNATURE = 254;
constexpr u8 REFUSED = 255;

// Positions in a value have 31 bits.
constexpr u32 MAX_VALUE_BYTES = 2147483647;

// A decoder starts a new part after this much output, so that a long value's parts are copied at once.
constexpr u32 SPLIT_BYTES = 65536;

constexpr u32 PART_BYTES = 96;
constexpr u32 NO_PART = ~0u;

__device__ inline u32 load_u32(const u8* address) { return load_word(address); }
__device__ inline u32 load_big_u32(const u8* address) { return __byte_perm(load_u32(address), 0, 0x0123); }
__device__ inline u32 low_bits(u32 word, u32 count) { return word & ~(~0u << count); }
__device__ inline u32 lanes_below(u32 lane) { return low_bits(ALL_LANES, lane); }

__device__ inline bool has_zlib_header(const u8* data, u32 length) {
  return length >= 2 && (data[0] & 0x8f) == 8 && (data[0] << 8 | data[1]) % 31 == 0;
}

// At least one byte of output.
struct alignas(8) Element {
  static constexpr u32 IS_LITERAL = 1u << 31;

  u32 flagged_length;
  // Where a literal starts among its run's, or how far back a copy reaches.
  u32 source;

  __device__ static Element literal(u32 length, u32 at) { return {length | IS_LITERAL, at}; }
  __device__ static Element copy(u32 length, u32 distance) { return {length, distance}; }
  __device__ bool is_literal() const { return flagged_length >= IS_LITERAL; }
  __device__ u32 length() const { return flagged_length & ~IS_LITERAL; }
};

// A zstd block may use the last three distances of the block before, which are not known while it is
// decoded. `earlier(i) - n` stands for the one at `i`, less `n`.
struct Repeats {
  static constexpr u32 IS_EARLIER = 1u << 31, REST = (1u << 29) - 1;

  u32 first, second, third;

  __device__ static constexpr u32 earlier(u32 place) { return IS_EARLIER | place << 29 | REST; }
  __device__ static Repeats unchanged() { return {earlier(0), earlier(1), earlier(2)}; }

  // Zero, which no copy may have, if nothing is left.
  __device__ u32 resolve(u32 distance) const {
    if (distance < IS_EARLIER) return distance;
    const u32 place = distance >> 29 & 3, known = place == 0 ? first : place == 1 ? second : third;
    return known - min(known, REST - (distance & REST));
  }
};

// Elements follow it in the heap.
struct alignas(8) Run {
  const Run* next;
  const u8* literals;
  u32 count;

  __device__ Element* elements() const { return reinterpret_cast<Element*>(const_cast<Run*>(this) + 1); }
};

enum class Kind : u8 { DECODED, STORED, REPEATED, ZSTD_BLOCK, LZ4_BLOCK, DEFLATE_VALUE };
enum class Check : u8 { NONE, CRC32, ADLER32, XXH32, XXH64 };

// A block of zstd or LZ4, a deflate stream, or a piece of one. A row's parts are linked in order.
struct Part {
  // A *frame* is what a checksum and a stated length are for.
  static constexpr u8 STARTS_FRAME = 1, STARTS_HISTORY = 2, STATES_LENGTH = 4, INPUT_IS_CHECKED = 8;

  const u8* input;
  const Run* runs;
  u32 input_bytes, row, next;
  Kind kind;
  u8 flags;
  // These three are on a frame's first part.
  Check check;
  u32 checksum, frame_bytes;
  // The most that it may give, and once it is decoded what it does give.
  u32 bytes;
  // Its place in the row, and that of the first byte that it may copy.
  u32 start, history_start;
  // Those after it, and once it is placed those before it.
  Repeats repeats;
  // Where in the value its tables are described: Huffman's, and the modes of the three others.
  u32 tables[4];
  u32 unused[3];
};
static_assert(sizeof(Part) == PART_BYTES);

// `Totals` and `Row` are mirrored in gpu.rs.
struct Totals {
  u64 heap_bytes;
  // Those that the containers list, and those that decoders add.
  u32 listed_parts, added_parts;
  // A bit for each kind among the first.
  u32 kinds;
  u32 has_checks, lacks_parts, late_refusals;
};

struct Row {
  u32 bytes, status;
};

struct Batch {
  Totals* totals;
  Row* rows;
  u32* first_parts;
  Part* parts;
  u64 most_parts;
  u8* heap;
  u64 most_heap_bytes;
  u64 most_value_bytes;

  __device__ void refuse(u32 row) const { rows[row].status = REFUSED; }

  // All lanes call these two. Null if there is no room; the host then tries again with more.
  template <class Crew>
  __device__ Run* allocate_run(const Crew& crew, u32 elements, u32 literals) const {
    const u64 bytes = sizeof(Run) + u64(elements) * sizeof(Element) + (literals + 7) / 8 * 8;
    const u64 at = crew.first(crew.rank == 0 ? atomicAdd(&totals->heap_bytes, bytes) : 0);
    return at + bytes <= most_heap_bytes ? reinterpret_cast<Run*>(heap + at) : nullptr;
  }

  template <class Crew>
  __device__ Part* add_part_after(const Crew& crew, Part* part, u8 flags) const {
    const u64 index = crew.first(crew.rank == 0 ? totals->listed_parts + atomicAdd(&totals->added_parts, 1) : 0);
    if (index >= most_parts) return nullptr;
    if (crew.rank == 0) {
      parts[index] = {nullptr, nullptr, 0, part->row, part->next, Kind::DECODED, flags};
      parts[index].repeats = Repeats::unchanged();
      part->next = index;
    }
    crew.wait();
    return &parts[index];
  }
};
static_assert(sizeof(Batch) == 64 && sizeof(Totals) == 32);

// Appends runs to a part, and to those that it splits off. All lanes call it.
template <class Crew>
struct RunWriter {
  const Crew& crew;
  const Batch& batch;
  Part* part;
  const Run** link = &part->runs;
  u32 part_bytes = 0;
  u64 bytes = 0;

  // For elements that give `more` bytes. The literals are after them, unless they lie `elsewhere`.
  __device__ Run* add(u32 elements, u32 literals, u32 more, const u8* elsewhere) {
    if (part_bytes >= SPLIT_BYTES) start_part(0);
    Run* run = batch.allocate_run(crew, elements, elsewhere ? 0 : literals);
    if (run == nullptr) return nullptr;
    part_bytes += more;
    bytes += more;
    if (crew.rank == 0) {
      *run = {nullptr, elsewhere ? elsewhere : reinterpret_cast<u8*>(run->elements() + elements), elements};
      *link = run;
    }
    link = &run->next;
    return run;
  }

  __device__ bool add_stored(const u8* data, u32 length) {
    if (length == 0) return true;
    Run* run = add(1, 0, length, data);
    if (run != nullptr && crew.rank == 0) run->elements()[0] = Element::literal(length, 0);
    return run != nullptr;
  }

  __device__ bool start_part(u8 flags) {
    Part* added = batch.add_part_after(crew, part, flags);
    if (added == nullptr) return false;
    finish();
    part = added, link = &added->runs, part_bytes = 0;
    return true;
  }

  __device__ void finish() const {
    if (crew.rank == 0) part->bytes = part_bytes;
  }
};
