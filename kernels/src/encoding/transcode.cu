// Converts text to UTF-8, with a warp for each segment of a row and a lane for each byte.
//
// Each character is given by the lane of its first byte. transcode_sizes adds up their lengths, and
// once the host has given each segment its room, transcode_write stores them. A row with a
// sequence that no table has is only marked, and the CPU decodes it.

#include "device/column.cuh"
#include "device/warp.cuh"

constexpr u32 SEGMENT_BYTES = 8192;

// Whether a byte is the second of a pair shows only after one that cannot be a first.
constexpr u32 MAX_LOOK_BACK_BYTES = 65536;

// A table has each byte's UTF-8, first byte lowest, or one of these. If it has leads, an entry for
// each pair of an upper byte and any byte follows.
constexpr u32 LEAD = 4294967294;
constexpr u32 REFUSED = 4294967295;

// Flags in a segment's size.
constexpr u32 IS_REFUSED = 2147483648;
constexpr u32 HAS_MARK = 1073741824;
constexpr u32 HAS_REPLACEMENT = 536870912;

// U+FFFD as an entry. That of a bad pair may have the pair's second byte after it.
constexpr u32 REPLACEMENT = 0xbdbfef;

// A reader is one of these, or else the address of a table.
constexpr u32 UTF_8 = 1;
constexpr u32 UTF_16LE = 2;
constexpr u32 UTF_16BE = 3;

// Mirrored in transcode.rs.
struct Segment {
  u64 reader;
  u32 row, number;
};
static_assert(sizeof(Segment) == 16);

struct Character {
  u32 bytes, length;

  __device__ static Character none() { return {0, 0}; }
  __device__ static Character refused() { return {REFUSED, 0}; }

  __device__ static Character of_entry(u32 entry) {
    return entry == REFUSED ? refused() : Character{entry, 4 - u32(__clz(entry | 1)) / 8};
  }

  __device__ static Character of_code(u32 code) {
    const auto tail = [&](u32 place, u32 shift) { return (0x80 | (code >> shift & 0x3f)) << (8 * place); };
    if (code < 0x80) return {code, 1};
    if (code < 0x800) return {0xc0 | code >> 6 | tail(1, 0), 2};
    if (code < 0x10000) return {0xe0 | code >> 12 | tail(1, 6) | tail(2, 0), 3};
    return {0xf0 | code >> 18 | tail(1, 12) | tail(2, 6) | tail(3, 0), 4};
  }
};

// Only the length counts, since such a row stays as it is. A stray continuation byte gives nothing,
// so the lengths then fall short of the row's.
__device__ Character read_utf8(Value value, u64 at) {
  const u32 first = value.data[at];
  if (first < 0xc0) return {0, first < 0x80};
  const u32 length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if (first < 0xc2 || first > 0xf4 || at + length > value.length) return Character::refused();
  const u32 second = value.data[at + 1];
  bool is_valid = second >= (first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80) &&
                  second <= (first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf);
  for (u32 i = 2; i < length; ++i) is_valid &= value.data[at + i] >> 6 == 2;
  return is_valid ? Character{0, length} : Character::refused();
}

__device__ Character read_utf16(Value value, u64 at, bool is_big) {
  if (value.length % 2 != 0) return Character::refused();
  if (at % 2 != 0) return Character::none();
  const auto unit = [&](u64 place) -> u32 { return value.data[place + !is_big] << 8 | value.data[place + is_big]; };
  // A mark sets the order.
  if (unit(0) == 0xfffe) is_big = !is_big;
  const u32 code = unit(at);
  if (at == 0 && code == 0xfeff) return Character::none();
  if (code >> 11 != 0xd800 >> 11) return Character::of_code(code);
  if (code >= 0xdc00) {
    return at > 0 && unit(at - 2) >> 10 == 0xd800 >> 10 ? Character::none() : Character::refused();
  }
  if (at + 2 == value.length || unit(at + 2) >> 10 != 0xdc00 >> 10) return Character::refused();
  return Character::of_code(0x10000 + ((code & 0x3ff) << 10 | (unit(at + 2) & 0x3ff)));
}

// Calls `visit(character)` in all lanes for each 32 bytes. False if it cannot tell where one starts.
template <class Visit>
__device__ bool read_segment(const Warp& warp, Value value, Segment segment, Visit visit) {
  const u64 begin = u64(segment.number) * SEGMENT_BYTES, end = min(begin + SEGMENT_BYTES, value.length);
  if (segment.reader <= UTF_16BE) {
    for (u64 at = begin + warp.rank; at - warp.rank < end; at += WARP_LANES) {
      visit(at >= end                  ? Character::none()
            : segment.reader == UTF_8 ? read_utf8(value, at)
                                       : read_utf16(value, at, segment.reader != UTF_16LE));
    }
    return true;
  }

  // A byte is the second of a pair if an odd number of possible leads is right before it.
  const u32* table = reinterpret_cast<const u32*>(segment.reader);
  u32 leads_before = 0;
  for (u32 back = 0; back < begin; back += WARP_LANES) {
    if (back == MAX_LOOK_BACK_BYTES) return false;
    const u32 others = __ballot_sync(ALL_LANES, table[value.data[begin - 1 - back - warp.rank]] != LEAD);
    if (others == 0) continue;
    leads_before = __ffs(others) - 1;
    break;
  }
  for (u64 at = begin + warp.rank; at - warp.rank < end; at += WARP_LANES) {
    const u32 byte = at < end ? value.data[at] : 0;
    u32 entry = table[byte];
    const u32 others = __ballot_sync(ALL_LANES, entry != LEAD), below = others & ((1u << warp.rank) - 1);
    const u32 leads = below ? __clz(below) + warp.rank - WARP_LANES : leads_before + warp.rank;
    leads_before = others ? __clz(others) : leads_before;
    const bool starts_one = at < end && leads % 2 == 0;
    if (starts_one && entry == LEAD) {
      entry = at + 1 < value.length ? table[256 + 256 * (byte - 0x80) + value.data[at + 1]] : REPLACEMENT;
    }
    visit(starts_one ? Character::of_entry(entry) : Character::none());
  }
  return true;
}

extern "C" __global__ void transcode_sizes(Column column, const Segment* segments, u64 count, u32* sizes) {
  const Warp warp{};
  if (warp.index >= count) return;
  const Segment segment = segments[warp.index];
  const Value value = column.value(segment.row);
  u32 size = 0;
  bool is_refused = false, is_replaced = false;
  const bool is_read = read_segment(warp, value, segment, [&](Character character) {
    size += character.length;
    is_refused |= character.bytes == REFUSED;
    is_replaced |= (character.bytes & 0xffffff) == REPLACEMENT;
  });
  size = inclusive_sum(size);
  if (__any_sync(ALL_LANES, is_refused || !is_read)) size |= IS_REFUSED;
  if (__any_sync(ALL_LANES, is_replaced)) size |= HAS_REPLACEMENT;
  const bool has_mark = value.length >= 3 && (load_word(value.data) & 0xffffff) == 0xbfbbef;
  if (warp.rank == WARP_LANES - 1) sizes[warp.index] = size | (has_mark ? HAS_MARK : 0);
}

// `output` has a row for each segment.
extern "C" __global__ void transcode_write(Column column, const Segment* segments, Column output) {
  const Warp warp{};
  if (warp.index >= output.rows) return;
  const Segment segment = segments[warp.index];
  u8* out = output.data + output.start(warp.index);
  read_segment(warp, column.value(segment.row), segment, [&](Character character) {
    const u32 end = inclusive_sum(character.length);
    for (u32 i = 0; i < character.length; ++i) out[end - character.length + i] = character.bytes >> (8 * i);
    out += warp.from(WARP_LANES - 1, end);
  });
}
