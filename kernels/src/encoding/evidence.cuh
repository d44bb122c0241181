// The rules that need no language. evidence.rs states the same rules directly.

#pragma once

#include "encoding/counters.cuh"
#include "encoding/frames.cuh"
#include "encoding/model.cuh"

constexpr u8 ASCII = 0;
constexpr u8 UTF_8 = 1;
constexpr u8 UTF_16LE = 2;
constexpr u8 UTF_16BE = 3;
constexpr u8 WINDOWS_1252 = 4;
constexpr u8 UTF_32LE = 5;
constexpr u8 UTF_32BE = 6;
constexpr u8 GB18030 = 35;
constexpr u8 ISO_2022_JP = 38;
constexpr u8 CESU_8 = 60;
constexpr u8 BINARY = 255;

// Not an encoding: the row is left to the statistics. In place of a lead it then has its fallback,
// which is the answer unless a candidate fits well.
constexpr u8 UNDECIDED = 254;
constexpr u8 NO_FALLBACK = 254;

// UTF-32 and alphabetic UTF-16 are full of control bytes. A value is tried as those only if it has
// more than one in this many bytes.
constexpr u64 WIDE_BYTES_PER_CONTROL = 10;

// Other UTF-16 is judged by this many units from its start. Together they must cost at least the
// prior less than their allowance. Real text costs about 10 bits a unit, and misread bytes 20.
constexpr u32 SAMPLE_UNITS = 32;
constexpr i32 UNIT_ALLOWANCE = 58;
constexpr i32 UTF16_PRIOR = 40;

// Wide text may have one control or rare character in this many units. Tables of small integers,
// which are valid UTF-16 or UTF-32 too, have far more.
constexpr u64 WIDE_UNITS_PER_ODDITY = 16;

// Text has next to no controls. Invalid UTF-8 with two or more, and more than one in this many
// bytes, is binary unless a candidate fits it well. EBCDIC's tab and new line do not count, nor
// does padding. Three NULs in a row settle it: they are a field of some format, and the tables of
// such a format can fit a candidate.
constexpr u64 LEGACY_BYTES_PER_CONTROL = 32;

// Random bytes have a control in every tenth place, and half of them are above 7f. With more
// controls than this a value is not worth the statistics, unless it is as dense in high bytes as
// only a script other than Latin makes it.
constexpr u64 NOISE_BYTES_PER_CONTROL = 16;
constexpr u64 DENSE_HIGH_PERCENT = 60;

// NULs at the end are padding: they end a C string, or fill a field of fixed width. Fewer units
// than the least before them are more likely a small integer.
constexpr u64 MAX_PADDING_BYTES = 256;
constexpr u64 MIN_PADDED_UNITS = 3;

// After this many whole units, wide text may end in part of one.
constexpr u64 MIN_CUT_UNITS = 4;

// A schema registry and gRPC put a NUL and a number of four bytes before a message. Those bytes say
// nothing against UTF-8 if more than as many follow.
constexpr u64 HEADER_BYTES = 5;

// One good multi-byte sequence may be chance, so a flaw is excused only beside this many.
constexpr u64 MIN_SEQUENCES = 2;

// With this many good sequences, and this many for each bad byte, a value is damaged UTF-8. A few
// words of CJK, Thai or Cyrillic come near that by chance, so with fewer the statistics decide.
constexpr u64 CLEAR_SEQUENCES = 12;
constexpr u64 SEQUENCES_PER_ERROR = 4;

// Half of a pair in CESU-8, which counts as one good sequence. Fewer bytes of CESU-8 than a pair
// has are not certain, because `c0 80` also starts a float.
constexpr u64 SURROGATE_BYTES = 3;

__device__ inline u8 by_histogram(const Row& row) {
  u64 totals[Histogram::COUNTERS];
  row.count<Histogram>(totals);
  if (totals[Histogram::NUL] > row.value.length / 8) return UTF_16LE;
  if (totals[Histogram::HIGH] == 0) return ASCII;
  const u64 have = totals[Histogram::HAVE], want = totals[Histogram::WANT];
  return max(have, want) - min(have, want) < (row.value.length + 19) / 20 ? UTF_8 : WINDOWS_1252;
}

__device__ inline u8 by_mark(Value value) {
  const u32 head = load_word(value.data);
  if (value.length >= 4 && head == 0x0000feff) return UTF_32LE;
  if (value.length >= 4 && head == 0xfffe0000) return UTF_32BE;
  if (value.length >= 4 && head == 0x33953184) return GB18030;
  if (value.length >= 3 && (head & 0xffffff) == 0xbfbbef) return UTF_8;
  if (value.length >= 2 && u16(head) == 0xfeff) return UTF_16LE;
  if (value.length >= 2 && u16(head) == 0xfffe) return UTF_16BE;
  return UNDECIDED;
}

__device__ inline bool is_continuation(u8 byte) { return (byte & 0xc0) == 0x80; }

// How many bytes at the start may be the end of a UTF-8 character that is cut off.
__device__ inline u32 leading_part_bytes(Value value) {
  u32 part = 0;
  while (part < min(value.length, 3ull) && is_continuation(value.data[part])) ++part;
  return part;
}

// How many bytes at the end are the good start of a UTF-8 character that is cut off.
__device__ inline u32 cut_bytes(Value value) {
  for (u32 present = 1; present <= min(value.length, 3ull); ++present) {
    const u8* start = value.data + value.length - present;
    const u8 lead = start[0];
    if (is_continuation(lead)) continue;
    const u32 wanted = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    const u8 low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const u8 high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    const bool is_in_range = present == 1 || (start[1] >= low && start[1] <= high);
    return lead >= 0xc2 && lead <= 0xf4 && present < wanted && is_in_range ? present : 0;
  }
  return 0;
}

__device__ inline u64 padding_bytes(Value value, u64 controls) {
  const u64 most = min(controls, MAX_PADDING_BYTES);
  u64 padding = 0;
  while (padding < most && value.data[value.length - 1 - padding] == 0) ++padding;
  return padding;
}

// The units of `size` bytes that are text, if any, and the units of padding after them.
struct Extent {
  u64 text, padding;

  __device__ Extent(u64 length, u64 padding_bytes, u32 size) {
    const u64 whole = length / size, rest = length % size;
    padding = (padding_bytes - min(padding_bytes, rest)) / size;
    if (whole - padding < MIN_PADDED_UNITS) padding = 0;
    text = rest == 0 || whole >= MIN_CUT_UNITS ? whole - padding : 0;
  }

  __device__ bool allows(u64 errors, u64 oddities) const {
    return text > 0 && errors == 0 && (oddities - padding) * WIDE_UNITS_PER_ODDITY <= text;
  }
};

// The byte order in which the first units are in common use, if there is one.
__device__ inline Verdict likely_utf16(const Row& row, u64 text_units, const Model& model) {
  const u32 units = min(text_units, u64(SAMPLE_UNITS));
  i32 little = 0, big = 0;
  for (u32 i = row.team.rank; i < units; i += row.team.lanes) {
    const u32 first = row.value.data[2 * i], second = row.value.data[2 * i + 1];
    little += UNIT_ALLOWANCE - model.units[second << 8 | first];
    big += UNIT_ALLOWANCE - model.units[first << 8 | second];
  }
  little = row.team.sum(little) - UTF16_PRIOR;
  big = row.team.sum(big) - UTF16_PRIOR;
  if (max(little, big) < 0) return {UNDECIDED, 0};
  return Verdict::leading(little >= big ? UTF_16LE : UTF_16BE, max(little, big));
}

__device__ inline Verdict by_units(const Row& row, u64 padding, bool may_be_plain,
                                   bool may_be_likely, const Model& model) {
  const Extent narrow(row.value.length, padding, 2), wide(row.value.length, padding, 4);
  const Verdict likely = likely_utf16(row, may_be_likely ? narrow.text : 0, model);
  if (!may_be_plain && likely.id == UNDECIDED) return likely;

  u64 totals[Units::COUNTERS];
  row.count<Units>(totals);
  const auto is_utf32 = [&](u32 order) {
    return wide.allows(totals[order + Units::UTF32_ERRORS], totals[order + Units::UTF32_ODDITIES]);
  };
  const auto is_utf16 = [&](u32 order) {
    const u64 oddities = totals[order + Units::UTF16_ODDITIES];
    return narrow.allows(totals[order + Units::UTF16_ERRORS], oddities);
  };
  const auto plainness = [&](u32 order) {
    const u64 plain = totals[order + Units::UTF16_PLAIN] - narrow.padding;
    const u64 singles = narrow.text - 2 * totals[order + Units::UTF16_PAIRS];
    return is_utf16(order) && 3 * plain >= 2 * singles ? plain : 0;
  };
  if (may_be_plain) {
    if (is_utf32(Units::LITTLE_32)) return {UTF_32LE, STRONG};
    if (is_utf32(Units::BIG_32)) return {UTF_32BE, STRONG};
    const u64 little = plainness(Units::LITTLE_16), big = plainness(Units::BIG_16);
    if (max(little, big) > 0) return {little >= big ? UTF_16LE : UTF_16BE, STRONG};
  }
  const bool is_valid = (likely.id == UTF_16LE && is_utf16(Units::LITTLE_16)) ||
                        (likely.id == UTF_16BE && is_utf16(Units::BIG_16));
  return is_valid ? likely : Verdict{UNDECIDED, 0};
}

__device__ inline bool starts_with_header(Value unpadded) {
  if (unpadded.length <= 2 * HEADER_BYTES || unpadded.data[0] != 0) return false;
  // A header does not end within a character, or between two surrogates.
  const u8* after = unpadded.data + HEADER_BYTES;
  return !is_continuation(after[0]) && !(after[0] == 0xed && after[1] >= 0xb0);
}

// How near some bytes are to UTF-8. Mirrors `Damage` in utf8.rs, which says what is counted.
struct Damage {
  u64 sequences, errors, cesu_bytes;

  __device__ Damage(const u64* totals, u32 cut)
      : sequences(totals[Bytes::UTF8_WHOLE] + totals[Bytes::CESU_BYTES] / SURROGATE_BYTES),
        errors(totals[Bytes::UTF8_ERRORS] - totals[Bytes::CESU_BYTES] - cut),
        cesu_bytes(totals[Bytes::CESU_BYTES]) {}

  __device__ u8 encoding() const { return cesu_bytes > 0 ? CESU_8 : UTF_8; }
};

// The rules for a value that is neither valid nor mostly controls.
__device__ inline Verdict by_flaws(Value value, const u64* totals, u64 padding, u32 cut) {
  const auto exceed = [&](u64 strays, u64 bytes_each) {
    return strays >= 2 && strays * bytes_each > value.length;
  };
  const bool is_dense = 100 * totals[Bytes::HIGH] >= DENSE_HIGH_PERCENT * value.length;
  const auto is_noise = [&](u64 strays) {
    return !is_dense && exceed(strays, NOISE_BYTES_PER_CONTROL);
  };

  const bool has_header = starts_with_header({value.data, value.length - padding});
  // No sequence goes on past the header, so its counts are a part of the totals.
  i32 header[Bytes::COUNTERS] = {};
  if (has_header) Bytes::count(load_word(value.data), 0, HEADER_BYTES, header);
  u64 body[Bytes::COUNTERS];
#pragma unroll
  for (u32 i = 0; i < Bytes::COUNTERS; ++i) body[i] = totals[i] - header[i];

  if (!is_noise(body[Bytes::CONTROLS] - padding)) {
    const Damage damage(body, cut);
    const u64 errors = damage.errors - (max(leading_part_bytes(value), 1u) - 1);
    const bool is_explained = errors == 0 && (has_header || damage.cesu_bytes > 0);
    if (is_explained || damage.sequences >= max(CLEAR_SEQUENCES, SEQUENCES_PER_ERROR * errors)) {
      return {damage.encoding(), STRONG};
    }
    if (damage.sequences >= MIN_SEQUENCES && damage.sequences > errors) {
      return {UNDECIDED, damage.encoding()};
    }
  }
  const u64 strays = totals[Bytes::CONTROLS] - padding - totals[Bytes::EBCDIC_SPACES];
  const bool has_many = exceed(strays, LEGACY_BYTES_PER_CONTROL);
  const bool has_nul_run = totals[Bytes::NUL_RUNS] > max(padding, 2ull) - 2;
  if (is_noise(strays) || (has_many && has_nul_run)) return {BINARY, STRONG};
  return {UNDECIDED, has_many ? BINARY : NO_FALLBACK};
}

__device__ inline Verdict by_evidence(const Row& row, const Model& model) {
  const u8 marked = by_mark(row.value);
  if (marked != UNDECIDED) return {marked, CERTAIN};
  if (is_compressed(row.value)) return {BINARY, STRONG};

  u64 totals[Bytes::COUNTERS];
  row.count<Bytes>(totals);
  const u64 length = row.value.length, controls = totals[Bytes::CONTROLS];
  const bool is_seven_bit = totals[Bytes::HIGH] == 0;
  const u64 padding = padding_bytes(row.value, controls);
  if (is_seven_bit && controls == padding && totals[Bytes::JAPANESE_SHIFTS] > 0) {
    return {ISO_2022_JP, CERTAIN};
  }
  if (is_seven_bit && controls == 0) return {ASCII, CERTAIN};

  const u32 cut = cut_bytes(row.value);
  const Damage damage(totals, cut);
  const bool is_text =
      2 * controls <= length || (controls == padding && length - padding >= MIN_PADDED_UNITS);
  const bool is_unicode = is_text && damage.errors == 0 &&
                          (cut == 0 || damage.sequences >= MIN_SEQUENCES) &&
                          (damage.cesu_bytes == 0 || damage.cesu_bytes >= 2 * SURROGATE_BYTES);
  // Wide text overrules this, but it comes first so that the totals need no registers meanwhile.
  const Verdict narrow = is_unicode ? Verdict{is_seven_bit ? ASCII : damage.encoding(), CERTAIN}
                         : is_text  ? by_flaws(row.value, totals, padding, cut)
                                    : Verdict{BINARY, STRONG};
  const bool may_be_plain = controls * WIDE_BYTES_PER_CONTROL > length;
  const bool may_be_likely =
      !is_unicode || (controls - padding) * WIDE_BYTES_PER_CONTROL > length - padding;
  if (may_be_plain || may_be_likely) {
    const Verdict wide = by_units(row, padding, may_be_plain, may_be_likely, model);
    if (wide.id != UNDECIDED) return wide;
  }
  return narrow;
}
