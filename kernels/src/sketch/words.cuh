// The words of a text, as in words.rs.
//
// A warp classes 32 bytes at a time, and queues where words start and end. Once 32 words are whole,
// each lane hashes one, and then makes the item that ends with it.

#pragma once

#include "device/warp.cuh"
#include "device/words.cuh"

constexpr u32 MAX_WORDS = 16;
constexpr u64 WORD_FACTOR = 0x9e3779b97f4a7c15;

enum class Class { LETTER, SEPARATOR, SINGLE };

__device__ inline Class class_of(u32 code) {
  const auto in = [&](u32 low, u32 high) { return code - low <= high - low; };
  if (in(0x3040, 0x9fff) || in(0x0e00, 0x0eff) || in(0x1000, 0x109f) || in(0x1780, 0x17ff) ||
      in(0x2e80, 0x2fff) || in(0xf900, 0xfaff) || in(0xff66, 0xff9f) || in(0x20000, 0x3ffff)) {
    return Class::SINGLE;
  }
  const bool separates = in(0x80, 0xbf) || code == 0x589 || code == 0x60c || code == 0x61b ||
                         code == 0x61f || code == 0x6d4 || in(0x964, 0x965) || in(0x0f0b, 0x0f12) ||
                         in(0x1360, 0x1368) || code == 0x1680 || in(0x2000, 0x206f) ||
                         in(0x2e00, 0x2e7f) || in(0x3000, 0x303f) || in(0xfe10, 0xfe1f) ||
                         in(0xfe30, 0xfe6f) || in(0xfeff, 0xff0f) || in(0xff1a, 0xff20) ||
                         in(0xff3b, 0xff40) || in(0xff5b, 0xff65);
  return separates ? Class::SEPARATOR : Class::LETTER;
}

// The class of the character at the start of four bytes.
__device__ inline Class character(u32 four, u32& length) {
  const auto bits = [&](u32 byte) { return four >> (8 * byte) & 0x3f; };
  u32 code = 0, least = length = 1;
  if ((four & 0xc0c0f0) == 0x8080e0) {
    code = (four & 0xf) << 12 | bits(1) << 6 | bits(2), least = 0x800, length = 3;
  } else if ((four & 0xc0e0) == 0x80c0) {
    code = (four & 0x1f) << 6 | bits(1), least = 0x80, length = 2;
  } else if ((four & 0xc0c0c0f8) == 0x808080f0) {
    code = (four & 7) << 18 | bits(1) << 12 | bits(2) << 6 | bits(3), least = 0x10000, length = 4;
  }
  return code < least ? Class::LETTER : class_of(code);
}

// Finds where words start and end, in consecutive stretches of 32 bytes.
struct WordBounds {
  Value text;
  // A bit for each byte of the next stretch: in a separator, and first after a single.
  u32 separators = 0, cuts = 0;
  u32 was_in_word = 0;

  // The starts and the ends from `first` on.
  __device__ uint2 next(u32 lane, u64 first) {
    const u64 at = first + lane;
    const u32 byte = at < text.length ? text.data[at] : 0;
    u32 in_word =
        __ballot_sync(ALL_LANES, byte >= 0x80 || (byte | 0x20) - 'a' < 26 || byte - '0' < 10);
    u64 all_separators = separators, all_cuts = cuts;
    const bool is_lead = byte == 0xc2 || byte >= 0xd6;
    if (__any_sync(ALL_LANES, is_lead)) {
      u32 length = 0;
      const Class own =
          is_lead ? character(padded(load_word(text.data + at), text.length - at, 0), length)
                  : Class::LETTER;
#pragma unroll
      for (u32 bytes = 2; bytes <= 4; ++bytes) {
        const u64 separate = __ballot_sync(ALL_LANES, own == Class::SEPARATOR && length == bytes);
        const u64 single = __ballot_sync(ALL_LANES, own == Class::SINGLE && length == bytes);
        // Characters do not overlap, so the product has no carries.
        all_separators |= separate * ((1u << bytes) - 1);
        all_cuts |= single | single << bytes;
      }
    }
    in_word &= ~u32(all_separators);
    const u32 after_word = in_word << 1 | was_in_word;
    separators = all_separators >> 32, cuts = all_cuts >> 32, was_in_word = in_word >> 31;
    return {in_word & (~after_word | u32(all_cuts)), after_word & (~in_word | u32(all_cuts))};
  }
};

__device__ inline u64 word_hash(const u8* data, u64 length) {
  u64 hash = 0;
  for (u64 at = 0; at < length; at += 8) {
    const u64 word = padded(load_word(data + at), length - at, 0);
    hash = (hash ^ (word | (word >> 1 & ~word >> 2 & 0x20 * EACH_BYTE))) * WORD_FACTOR;
    hash ^= hash >> 32;
  }
  return hash;
}

// Each is a ring, by the number of the word.
constexpr u32 QUEUED = 2 * WARP_LANES;
struct Queue {
  u64 starts[QUEUED], ends[QUEUED], hashes[QUEUED];
};

// Calls `visit(item)` for each run of `words` words that starts in the span, and perhaps for a few
// more. The whole warp calls it.
template <class Visit>
__device__ void for_each_shingle(Span span, u32 words, Visit visit) {
  const Warp warp{};
  Queue& queue = warp.shared<Queue>();
  const u32 lane = warp.rank, before = (1u << lane) - 1;
  u32 started = 0, ended = 0, hashed = 0;

  const auto item = [&](u32 first, u32 count) {
    u64 sum = 0;
    for (u32 word = first; word < first + count; ++word)
      sum = sum * WORD_FACTOR + queue.hashes[word % QUEUED];
    return sum;
  };
  const auto hash_words = [&](u32 count) {
    const u32 word = hashed + lane, place = word % QUEUED;
    __syncwarp();
    if (lane < count) {
      const u64 start = queue.starts[place];
      queue.hashes[place] = word_hash(span.value.data + start, queue.ends[place] - start);
    }
    __syncwarp();
    if (lane < count && word + 1 >= words) visit(item(word + 1 - words, words));
    __syncwarp();
    hashed += count;
  };

  // A few bytes before the span settle what its first byte belongs to.
  WordBounds bounds{span.value};
  u64 first = span.begin - min(span.begin, 8ull);
  // The first span goes on until it knows whether the text has enough words for a run.
  u32 own = span.begin == 0, ignored = (1u << (span.begin - first)) - 1;
  for (; first <= span.value.length; first += WARP_LANES, ignored = 0) {
    if (first >= span.end && (own == 0 || ended >= own + words - 1)) break;
    uint2 found = bounds.next(lane, first);
    found.x &= ~ignored;
    // So is the end of a word that started earlier.
    if (started == 0) found.y &= found.x ? ~(found.x ^ (found.x - 1)) : 0;
    if (found.x >> lane & 1)
      queue.starts[(started + __popc(found.x & before)) % QUEUED] = first + lane;
    if (found.y >> lane & 1) queue.ends[(ended + __popc(found.y & before)) % QUEUED] = first + lane;
    started += __popc(found.x), ended += __popc(found.y);
    if (first < span.end) own = max(own, started);
    if (ended - hashed >= WARP_LANES) hash_words(WARP_LANES);
  }
  hash_words(ended - hashed);
  if (span.begin == 0 && lane == 0 && ended > 0 && ended < words) visit(item(0, ended));
}
