// Encoding detection. A method is a set of counters and a verdict on their totals.
//
// Each lane counts eight bytes at a time and may look at the eight after them, so totals are plain
// sums however a row is cut. The `_tiles` kernels give a warp to each tile of the long rows. The
// `_rows` kernels run after them, with a team for each row. cpu.rs states the same rules directly.

#include "device/column.cuh"

constexpr u8 ASCII = 0;
constexpr u8 UTF_8 = 1;
constexpr u8 UTF_16LE = 2;
constexpr u8 UTF_16BE = 3;
constexpr u8 WINDOWS_1252 = 4;
constexpr u8 UTF_32LE = 5;
constexpr u8 UTF_32BE = 6;
constexpr u8 GB18030 = 35;
constexpr u8 ISO_2022_JP = 38;
constexpr u8 BINARY = 255;

// Plain UTF-16 and UTF-32 have a control byte in about every other place or more. A value is
// tried as those only if it has more than one in this many bytes.
constexpr u64 WIDE_BYTES_PER_CONTROL = 6;

// Wide text may have one control or rare character in this many units. Tables of small integers,
// which are valid UTF-16 or UTF-32 too, have far more.
constexpr u64 WIDE_UNITS_PER_ODDITY = 16;

// Random bytes have a control in every tenth place, and text has next to none. Invalid UTF-8 with
// two or more, and more than one in this many bytes, is binary.
constexpr u64 LEGACY_BYTES_PER_CONTROL = 32;

// Room for either method's totals of one long row.
constexpr u32 SLOT_COUNTERS = 20;

struct HistogramRule {
  enum { NUL, HIGH, HAVE, WANT, COUNTERS };

  __device__ static void count(u64 word, u64, u32 left, i32* counts) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      const u8 byte = word >> (8 * i);
      if (i >= left) break;
      counts[NUL] += byte == 0;
      counts[HIGH] += byte >= 0x80;
      counts[HAVE] += (byte & 0xc0) == 0x80;
      if (byte <= 0xf4) counts[WANT] += (byte >= 0xc2) + (byte >= 0xe0) + (byte >= 0xf0);
    }
  }

  __device__ static u8 verdict(Value value, const u64* totals) {
    if (totals[NUL] > value.length / 8) return UTF_16LE;
    if (totals[HIGH] == 0) return ASCII;
    const u64 gap = max(totals[HAVE], totals[WANT]) - min(totals[HAVE], totals[WANT]);
    return gap < (value.length + 19) / 20 ? UTF_8 : WINDOWS_1252;
  }
};

// Validity is counted without looking back. Each continuation byte or low surrogate adds an
// error, and each good lead takes back those that belong to it. No two leads claim the same one,
// so the total is 0 exactly when the value is valid.
struct Evidence {
  enum Utf16 { UTF16_ERRORS, UTF16_ODDITIES, UTF16_PLAIN, UTF16_PAIRS, UTF16_COUNTERS };
  enum Utf32 { UTF32_ERRORS, UTF32_ODDITIES, UTF32_COUNTERS };
  enum {
    CONTROLS,
    HIGH,
    JAPANESE_SHIFTS,
    UTF8_ERRORS,
    UTF8_WHOLE,
    UTF8_CUT,
    LITTLE_16,
    BIG_16 = LITTLE_16 + UTF16_COUNTERS,
    LITTLE_32 = BIG_16 + UTF16_COUNTERS,
    BIG_32 = LITTLE_32 + UTF32_COUNTERS,
    COUNTERS = BIG_32 + UTF32_COUNTERS
  };

  __device__ static bool is_control(u32 code) {
    return code < 0x20 && code - '\t' > '\r' - '\t' && code != 0x1b;
  }

  __device__ static bool is_oddity(u32 code) {
    return is_control(code) || code - 0x7f <= 0x9f - 0x7f || code >= 0x30000;
  }

  // `bytes` starts with one above 7f, and `left` of them belong to the value.
  __device__ static void count_utf8(u32 bytes, u32 left, i32* counts) {
    const u8 lead = bytes, second = bytes >> 8;
    const u32 wanted = 1 + (lead >= 0xe0) + (lead >= 0xf0), present = min(wanted, left - 1);
    const u32 top_bits = 0xc0c0c0u >> (8 * (3 - present));
    const bool continued = (bytes >> 8 & top_bits) == (0x808080u & top_bits);
    // These would be overlong, surrogates or beyond U+10FFFF.
    const bool out_of_range = (lead == 0xe0 && second < 0xa0) || (lead == 0xed && second > 0x9f) ||
                              (lead == 0xf0 && second < 0x90) || (lead == 0xf4 && second > 0x8f);
    const bool good = lead >= 0xc2 && lead <= 0xf4 && continued && !(present > 0 && out_of_range);
    counts[UTF8_ERRORS] += good ? -i32(present) : 1;
    counts[UTF8_WHOLE] += good && present == wanted;
    counts[UTF8_CUT] += good && present < wanted;
  }

  __device__ static void count_utf16(u32 units, u32 left, i32* counts) {
    const u32 unit = units & 0xffff, next = units >> 16;
    const bool is_pair = unit >> 10 == 0x36 && left >= 4 && next >> 10 == 0x37;
    counts[UTF16_ERRORS] += is_pair ? -1 : unit >> 11 == 0x1b;
    counts[UTF16_ODDITIES] += is_oddity(unit);
    counts[UTF16_PLAIN] += unit >> 8 <= 8 || unit >> 8 == 0x0e;
    counts[UTF16_PAIRS] += is_pair;
  }

  __device__ static void count_utf32(u32 code, i32* counts) {
    counts[UTF32_ERRORS] += code > 0x10ffff || code >> 11 == 0x1b;
    counts[UTF32_ODDITIES] += is_oddity(code);
  }

  __device__ static void count(u64 word, u64 next, u32 left, i32* counts) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
      if (i >= left) break;
      const u32 bytes = slide(word, next, i), three = bytes & 0xffffff;
      counts[CONTROLS] += is_control(u8(bytes));
      // ESC $ @, ESC $ B and ESC ( I.
      const bool shifts = three == 0x40241b || three == 0x42241b || three == 0x49281b;
      counts[JAPANESE_SHIFTS] += shifts && left - i >= 3;
      if (bytes & 0x80) {
        counts[HIGH] += 1;
        count_utf8(bytes, left - i, counts);
      }
      if (i % 2 == 0) {
        count_utf16(bytes, left - i, counts + LITTLE_16);
        count_utf16(__byte_perm(bytes, 0, 0x2301), left - i, counts + BIG_16);
      }
      if (i % 4 == 0) {
        count_utf32(bytes, counts + LITTLE_32);
        count_utf32(__byte_perm(bytes, 0, 0x0123), counts + BIG_32);
      }
    }
  }

  __device__ static bool is_utf32(u64 length, const u64* totals) {
    return length % 4 == 0 && totals[UTF32_ERRORS] == 0 &&
           totals[UTF32_ODDITIES] * WIDE_UNITS_PER_ODDITY <= length / 4;
  }

  __device__ static u64 utf16_plainness(u64 length, const u64* totals) {
    const u64 units = length / 2, singles = units - 2 * totals[UTF16_PAIRS];
    const bool is_plain = length % 2 == 0 && totals[UTF16_ERRORS] == 0 &&
                          3 * totals[UTF16_PLAIN] >= 2 * singles &&
                          totals[UTF16_ODDITIES] * WIDE_UNITS_PER_ODDITY <= units;
    return is_plain ? totals[UTF16_PLAIN] : 0;
  }

  __device__ static u8 verdict(Value value, const u64* totals) {
    const u64 length = value.length, controls = totals[CONTROLS];
    const u32 head = load_word(value.data);
    if (length >= 4 && head == 0x0000feff) return UTF_32LE;
    if (length >= 4 && head == 0xfffe0000) return UTF_32BE;
    if (length >= 4 && head == 0x33953184) return GB18030;
    if (length >= 3 && (head & 0xffffff) == 0xbfbbef) return UTF_8;
    if (length >= 2 && u16(head) == 0xfeff) return UTF_16LE;
    if (length >= 2 && u16(head) == 0xfffe) return UTF_16BE;

    if (totals[HIGH] == 0 && controls == 0 && totals[JAPANESE_SHIFTS] > 0) return ISO_2022_JP;
    if (controls * WIDE_BYTES_PER_CONTROL > length) {
      if (is_utf32(length, totals + LITTLE_32)) return UTF_32LE;
      if (is_utf32(length, totals + BIG_32)) return UTF_32BE;
      const u64 little = utf16_plainness(length, totals + LITTLE_16);
      const u64 big = utf16_plainness(length, totals + BIG_16);
      if (max(little, big) > 0) return little >= big ? UTF_16LE : UTF_16BE;
    }
    if (2 * controls > length) return BINARY;
    if (totals[HIGH] == 0) return ASCII;
    if (totals[UTF8_ERRORS] == 0 && (totals[UTF8_CUT] == 0 || totals[UTF8_WHOLE] >= 2)) return UTF_8;
    return controls >= 2 && controls * LEGACY_BYTES_PER_CONTROL > length ? BINARY : WINDOWS_1252;
  }
};

// Leaves the span's totals in every lane. A span's share of an error count can be negative.
template <class Method>
__device__ void tally(const Team& team, Span span, u64* totals) {
  static_assert(Method::COUNTERS <= SLOT_COUNTERS);
  i32 counts[Method::COUNTERS] = {};
  span.for_each_word(team, [&](u64 at) {
    const u8* bytes = span.value.data + at;
    const u32 left = min(span.value.length - at, 16ull);
    Method::count(load_word(bytes), load_word(bytes + 8), left, counts);
  });
#pragma unroll
  for (u32 i = 0; i < Method::COUNTERS; ++i) totals[i] = i64(team.sum(counts[i]));
}

template <class Method>
__device__ void tally_tiles(Column column, u64* slots) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    u64 totals[Method::COUNTERS];
    tally<Method>(team, span, totals);
    u64* slot = slots + column.long_row_slot(row) * SLOT_COUNTERS;
#pragma unroll
    for (u32 i = 0; i < Method::COUNTERS; ++i) {
      if (team.rank == 0 && totals[i] != 0) atomicAdd(&slot[i], totals[i]);
    }
  });
}

template <class Method>
__device__ void judge_rows(Column column, const u64* slots, u8* ids) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows) return;
  const Value value = column.value(row);
  u64 totals[Method::COUNTERS];
  if (value.is_long()) {
    const u64* slot = slots + column.long_row_slot(row) * SLOT_COUNTERS;
#pragma unroll
    for (u32 i = 0; i < Method::COUNTERS; ++i) totals[i] = slot[i];
  } else {
    tally<Method>(team, Span::whole(value), totals);
  }
  if (team.rank == 0) ids[row] = Method::verdict(value, totals);
}

extern "C" __global__ void evidence_tiles(Column column, u64* slots) {
  tally_tiles<Evidence>(column, slots);
}

extern "C" __global__ void evidence_rows(Column column, const u64* slots, u8* ids) {
  judge_rows<Evidence>(column, slots, ids);
}

extern "C" __global__ void histogram_rule_tiles(Column column, u64* slots) {
  tally_tiles<HistogramRule>(column, slots);
}

extern "C" __global__ void histogram_rule_rows(Column column, const u64* slots, u8* ids) {
  judge_rows<HistogramRule>(column, slots, ids);
}
