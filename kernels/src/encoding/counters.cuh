// The counts from which the rules of evidence.cuh decide.
//
// Each lane counts eight bytes at a time and may look at the eight after them, so totals are plain
// sums however a row is cut. Validity too is counted without looking back: each byte or unit that
// cannot stand alone adds an error, and each good lead takes back those of its sequence. No two
// leads claim the same one, so the total is 0 exactly when the value is valid.

#pragma once

#include "device/words.cuh"

// U+1100, where the alphabets from Latin to Georgian end.
constexpr u32 PLAIN_UNITS_END = 4352;

// Room for the totals of one long row. A set of counters has those from its `FIRST` on.
constexpr u32 SLOT_COUNTERS = 20;

struct Histogram {
  static constexpr u32 FIRST = 0;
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
};

// What every row needs, a whole word at a time. A character that the end cuts off counts as errors.
struct Bytes {
  static constexpr u32 FIRST = 0;
  enum {
    CONTROLS,
    EBCDIC_SPACES,
    // The NULs that two more follow.
    NUL_RUNS,
    JAPANESE_SHIFTS,
    HIGH,
    UTF8_ERRORS,
    UTF8_WHOLE,
    // The errors that CESU-8 explains: pairs of surrogates, and Java's `c0 80` for NUL.
    CESU_BYTES,
    COUNTERS
  };

  __device__ static void count_cesu(u64 word, u64 next, i32* counts) {
    const auto ahead = [&](u32 distance) { return slide(word, next, distance); };
    // Valid UTF-8 has no `c0`, and no `ed` before a byte from `a0` up.
    const u64 overlong = equal(word, 0xc0), surrogates = equal(word, 0xed) & ahead(1) << 2;
    if ((overlong | surrogates) == 0) return;
    const u64 pairs = surrogates & between(ahead(1), 0xa0, 0xaf) & between(ahead(2), 0x80, 0xbf) &
                      equal(ahead(3), 0xed) & between(ahead(4), 0xb0, 0xbf) &
                      between(ahead(5), 0x80, 0xbf);
    counts[CESU_BYTES] += 6 * __popcll(pairs) + 2 * __popcll(overlong & equal(ahead(1), 0x80));
  }

  __device__ static void count_utf8(u64 word, u64 next, i32* counts) {
    const Utf8Leads leads(word, next);
    const i32 two = __popcll(leads.whole[0]), three = __popcll(leads.whole[1]);
    const i32 four = __popcll(leads.whole[2]);
    const i32 high = __popcll(word & HIGH_BITS);
    counts[HIGH] += high;
    counts[UTF8_ERRORS] += high - 2 * two - 3 * three - 4 * four;
    counts[UTF8_WHOLE] += two + three + four;
    count_cesu(word, next, counts);
  }

  __device__ static void count(u64 word, u64 next, u32 left, i32* counts) {
    // A space adds to no count.
    if (left < 16) {
      word = padded(word, left, ' ');
      next = padded(next, max(left, 8u) - 8, ' ');
    }
    if (word & HIGH_BITS) count_utf8(word, next, counts);
    const u64 odd = between(word, 0, 0x1f) & ~between(word, '\t', '\r');
    if (odd == 0) return;
    const u64 escapes = equal(word, 0x1b);
    counts[CONTROLS] += __popcll(odd & ~escapes);
    counts[EBCDIC_SPACES] += __popcll(equal(word | 0x10 * EACH_BYTE, 0x15));
    const u64 second = slide(word, next, 1), third = slide(word, next, 2);
    counts[NUL_RUNS] += __popcll(equal(word | second | third, 0));
    if (escapes == 0) return;
    const u64 shifts = (equal(second, '$') & (equal(third, '@') | equal(third, 'B'))) |
                       (equal(second, '(') & equal(third, 'I'));
    counts[JAPANESE_SHIFTS] += __popcll(escapes & shifts);
  }
};

// UTF-16 and UTF-32 in both byte orders. This is slower, and few rows need it.
struct Units {
  static constexpr u32 FIRST = Bytes::COUNTERS;
  enum Utf16 { UTF16_ERRORS, UTF16_ODDITIES, UTF16_PLAIN, UTF16_PAIRS, UTF16_COUNTERS };
  enum Utf32 { UTF32_ERRORS, UTF32_ODDITIES, UTF32_COUNTERS };
  enum {
    LITTLE_16,
    BIG_16 = LITTLE_16 + UTF16_COUNTERS,
    LITTLE_32 = BIG_16 + UTF16_COUNTERS,
    BIG_32 = LITTLE_32 + UTF32_COUNTERS,
    COUNTERS = BIG_32 + UTF32_COUNTERS
  };

  __device__ static bool is_oddity(u32 code) {
    const bool is_control = code < 0x20 && code - '\t' > '\r' - '\t' && code != 0x1b;
    return is_control || code - 0x7f <= 0x9f - 0x7f || code >= 0x30000;
  }

  __device__ static void count_utf16(u32 units, u32 left, i32* counts) {
    const u32 unit = units & 0xffff, next = units >> 16;
    const bool is_pair = unit >> 10 == 0x36 && left >= 4 && next >> 10 == 0x37;
    counts[UTF16_ERRORS] += is_pair ? -1 : unit >> 11 == 0x1b;
    counts[UTF16_ODDITIES] += is_oddity(unit);
    counts[UTF16_PLAIN] += unit < PLAIN_UNITS_END;
    counts[UTF16_PAIRS] += is_pair;
  }

  __device__ static void count_utf32(u32 code, i32* counts) {
    counts[UTF32_ERRORS] += code > 0x10ffff || code >> 11 == 0x1b;
    counts[UTF32_ODDITIES] += is_oddity(code);
  }

  __device__ static void count(u64 word, u64 next, u32 left, i32* counts) {
#pragma unroll
    for (u32 i = 0; i < 8; i += 2) {
      if (i + 2 > left) break;
      const u32 bytes = slide(word, next, i);
      count_utf16(bytes, left - i, counts + LITTLE_16);
      count_utf16(__byte_perm(bytes, 0, 0x2301), left - i, counts + BIG_16);
      if (i % 4 == 0 && i + 4 <= left) {
        count_utf32(bytes, counts + LITTLE_32);
        count_utf32(__byte_perm(bytes, 0, 0x0123), counts + BIG_32);
      }
    }
  }
};

// Leaves the span's totals in every lane. A span's share of an error count can be negative.
template <class Counters>
__device__ void tally(const Team& team, Span span, u64* totals) {
  static_assert(Counters::FIRST + Counters::COUNTERS <= SLOT_COUNTERS);
  i32 counts[Counters::COUNTERS] = {};
  span.for_each_word(team, [&](u64 at) {
    const u8* bytes = span.value.data + at;
    const u32 left = min(span.value.length - at, 16ull);
    Counters::count(load_word(bytes), load_word(bytes + 8), left, counts);
  });
#pragma unroll
  for (u32 i = 0; i < Counters::COUNTERS; ++i) totals[i] = i64(team.sum(counts[i]));
}

template <class Counters>
__device__ void tally_tiles(Column column, u64* slots) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    u64 totals[Counters::COUNTERS];
    tally<Counters>(team, span, totals);
    u64* slot = slots + column.long_row_slot(row) * SLOT_COUNTERS + Counters::FIRST;
#pragma unroll
    for (u32 i = 0; i < Counters::COUNTERS; ++i) {
      if (team.rank == 0 && totals[i] != 0) atomicAdd(&slot[i], totals[i]);
    }
  });
}

// A row with its team. A long one has been counted by `tally_tiles`.
struct Row {
  const Team& team;
  Value value;
  const u64* slot;

  __device__ Row(const Team& team, Column column, const u64* slots)
      : team(team),
        value(column.value(team.index)),
        slot(slots + column.long_row_slot(team.index) * SLOT_COUNTERS) {}

  template <class Counters>
  __device__ void count(u64* totals) const {
    if (!value.is_long()) return tally<Counters>(team, Span::whole(value), totals);
#pragma unroll
    for (u32 i = 0; i < Counters::COUNTERS; ++i) totals[i] = slot[Counters::FIRST + i];
  }
};
