// Turns a value of gzip, zlib or raw deflate into elements, with one crew. Blocks do not state their
// size, so it takes them in turn.

#pragma once

#include "codec/guessing.cuh"
#include "codec/lengths.cuh"
#include "device/crc.cuh"

// A canonical Huffman code. An entry has a code's length in its low four bits and `meaning(symbol)`
// above, or is 0 for bits that are no code.
template <u32 MOST_SYMBOLS, u32 TABLE_BITS>
struct Code {
  static constexpr u32 MAX_BITS = 15;

  u32 table[1 << TABLE_BITS];
  ByLength<MOST_SYMBOLS> sorted;
  // Where the codes of each length end, among all strings of MAX_BITS.
  u16 limits[MAX_BITS + 1];

  // As zlib, it takes only a complete code, or one of at most a single bit.
  template <class Meaning>
  __device__ bool build(const Warp& warp, const u8* lengths, u32 count, Meaning meaning) {
    const u32 lane = warp.rank, own = sorted.sort(lane, lengths, count);
    const u32 limit = inclusive_sum(lane <= MAX_BITS ? own << (MAX_BITS - lane) : 0);
    const u32 all = warp.from(MAX_BITS, limit);
    if (all != 1 << MAX_BITS && (all != warp.from(1, limit) || all > 1 << MAX_BITS)) return false;
    if (lane <= MAX_BITS) limits[lane] = limit;
    __syncwarp();
    u32 length = 1;
    for (u32 code = lane; code < 1 << TABLE_BITS; code += WARP_LANES) {
      const u32 bits = code << (MAX_BITS - TABLE_BITS);
      while (length <= TABLE_BITS && bits >= limits[length]) ++length;
      table[__brev(code) >> (32 - TABLE_BITS)] = length <= TABLE_BITS ? entry(bits, length, meaning) : 0;
    }
    __syncwarp();
    return true;
  }

  template <class Meaning>
  __device__ u32 find(u32 input, Meaning meaning) const {
    const u32 found = table[low_bits(input, TABLE_BITS)];
    if (found != 0) return found;
    const u32 bits = __brev(input) >> (32 - MAX_BITS);
    u32 length = TABLE_BITS + 1;
#pragma unroll
    for (u32 shorter = TABLE_BITS + 1; shorter <= MAX_BITS; ++shorter) length += bits >= limits[shorter];
    return length <= MAX_BITS ? entry(bits, length, meaning) : 0;
  }

 private:
  template <class Meaning>
  __device__ u32 entry(u32 bits, u32 length, Meaning meaning) const {
    const u32 place = sorted.ends[length - 1] + ((bits - limits[length - 1]) >> (MAX_BITS - length));
    return length | meaning(sorted.symbols[place]) << 4;
  }
};

// A meaning has four bits that count its extra bits, four of these flags, and then a value.
constexpr u32 IS_BYTE = 1 << 4, IS_NUMBER = 1 << 5, IS_END = 1 << 6;

struct LiteralMeaning {
  __device__ u32 operator()(u32 symbol) const {
    if (symbol <= 256) return symbol < 256 ? IS_BYTE | symbol << 8 : IS_END;
    const u32 step = symbol - 257, extra = step < 4 || step == 28 ? 0 : step / 4 - 1;
    const u32 least = step == 28 ? 258 : 3 + (step < 4 ? step : (4 + step % 4) << extra);
    return step <= 28 ? extra | IS_NUMBER | least << 8 : 0;
  }
};

struct DistanceMeaning {
  __device__ u32 operator()(u32 symbol) const {
    const u32 extra = max(symbol / 2, 1u) - 1;
    return symbol < 30 ? extra | IS_NUMBER | (1 + (symbol < 2 ? symbol : (2 + symbol % 2) << extra)) << 8 : 0;
  }
};

// An odd number of words spreads the lanes over the banks.
constexpr u32 MIN_STEP_BITS = 5 * 32, MAX_STEP_BITS = 23 * 32;

// One warp's shared memory.
struct DeflateTables {
  StagedInput<MAX_STEP_BITS + 4> input;
  Code<288, 10> literals;
  // While a header is read, this is the code of the lengths.
  Code<32, 8> distances;
  // A repeat that goes too far is written before it is refused.
  u8 lengths[288 + 32 + 138];
};

// The tokens of a block. Positions count the bits of the input that the crew has staged.
struct DeflateReader {
  const DeflateTables& tables;
  // Where this warp's share of that starts.
  u32 first_word;
  u32 end;

  __device__ const u8* literals() const { return nullptr; }

  template <bool IS_WRITTEN>
  __device__ Ending next(Stretch<IS_WRITTEN>& out, u8* run_literals) const {
    if (out.at >= end) return Ending::DAMAGED;
    const u32* words = tables.input.words + (out.at / 32 - first_word);
    u32 bits = __funnelshift_r(words[0], words[1], out.at);
    const u32 further = __funnelshift_r(words[1], words[2], out.at);
    const auto take = [&](u32 entry) {
      const u32 length = entry & 15, extra = entry >> 4 & 15;
      const u32 value = (entry >> 12) + low_bits(bits >> length, extra);
      bits = __funnelshift_r(bits, further, length + extra);
      out.at += length + extra;
      return value;
    };
    const u32 first = tables.literals.find(bits, LiteralMeaning{}), value = take(first);
    const u32 second = first & IS_NUMBER << 4 ? tables.distances.find(bits, DistanceMeaning{}) : 0;
    const u32 distance = take(second);
    if (first & IS_BYTE << 4) out.add_literal(run_literals, value);
    if (second & IS_NUMBER << 4) {
      out.close_literals();
      out.add(Element::copy(value, distance));
    }
    if (first & IS_BYTE << 4 || second & IS_NUMBER << 4) return Ending::GOES_ON;
    return first & IS_END << 4 && out.at <= end ? Ending::BLOCK_ENDS : Ending::DAMAGED;
  }
};

// Each method that returns a bool says whether the GPU takes the value.
template <class Crew>
struct DeflateValue {
  RunWriter<Crew>& out;
  DeflateTables& tables;
  const u8* const data;
  const u32 length;
  // In bits.
  u64 at = 0;

  __device__ bool decode(u8 format) {
    if (format == DEFLATE) return stream() && left() == 0;
    if (format == ZLIB) {
      Part* first = out.part;
      // The bit is that of a dictionary.
      if (!has_zlib_header(data, length) || data[1] & 32) return false;
      at = 16;
      if (!stream() || left() != 4) return false;
      end_frame(first, Check::ADLER32, load_big_u32(here()));
      return true;
    }
    while (member()) {
      if (only_zeros_follow()) return true;
      if (!out.start_part(Part::STARTS_FRAME | Part::STARTS_HISTORY)) {
        out.batch.totals->lacks_parts = 1;
        return false;
      }
    }
    return false;
  }

 private:
  __device__ const u8* here() const { return data + at / 8; }
  __device__ u32 left() const { return length - min(at / 8, u64(length)); }
  __device__ bool is_past_end() const { return at > 8ull * length; }

  __device__ u32 peek() const { return is_past_end() ? 0 : load_word(here()) >> at % 8; }

  __device__ u32 take(u32 bits) {
    const u32 value = low_bits(peek(), bits);
    at += bits;
    return value;
  }

  __device__ void end_frame(Part* first, Check check, u32 checksum) const {
    if (out.crew.rank == 0) first->check = check, first->checksum = checksum;
  }

  __device__ bool only_zeros_follow() const {
    for (u32 first = 0; first < left(); first += WARP_LANES) {
      const u32 mine = first + out.crew.warp.rank;
      if (__any_sync(ALL_LANES, mine < left() && here()[mine] != 0)) return false;
    }
    return true;
  }

  __device__ bool member() {
    Part* first = out.part;
    const u8* start = here();
    if (left() < 10 || (load_u32(start) & 0xe0ffffff) != 0x088b1f) return false;
    const u8 flags = start[3];
    at += 80;
    if (flags & 4) at += 8 * take(16);
    for (u32 text = 0; text < __popc(flags & 24); ++text) {
      while (take(8) != 0) {}
    }
    if (flags & 2) {
      if (left() < 2 || u16(CRCS[0].of(out.crew.warp.rank, start, here() - start)) != load_u32(here()) % 65536) return false;
      at += 16;
    }
    if (!stream() || left() < 8) return false;
    end_frame(first, Check::CRC32, load_u32(here()));
    if (out.crew.rank == 0) first->flags |= Part::STATES_LENGTH, first->frame_bytes = load_u32(here() + 4);
    at += 64;
    return true;
  }

  // Ends at the start of a byte.
  __device__ bool stream() {
    for (bool is_last = false; !is_last;) {
      is_last = take(1);
      const u32 type = take(2);
      if (!(type == 0 ? stored() : type != 3 && (type == 1 ? fixed_codes() : own_codes()) && tokens())) return false;
    }
    at = (at + 7) / 8 * 8;
    return true;
  }

  __device__ bool stored() {
    at = (at + 7) / 8 * 8;
    const u32 bytes = take(16), check = take(16);
    if (is_past_end() || (bytes ^ check) != 0xffff || bytes > left()) return false;
    const u8* start = here();
    at += 8 * bytes;
    return out.bytes + bytes <= out.batch.most_value_bytes && out.add_stored(start, bytes);
  }

  __device__ bool build(u32 literals, u32 distances) {
    return tables.literals.build(out.crew.warp, tables.lengths, literals, LiteralMeaning{}) &&
           tables.distances.build(out.crew.warp, tables.lengths + literals, distances, DistanceMeaning{});
  }

  __device__ bool fixed_codes() {
    for (u32 i = out.crew.warp.rank; i < 288 + 32; i += WARP_LANES) {
      tables.lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
    }
    return build(288, 32);
  }

  __device__ bool own_codes() {
    const u32 lane = out.crew.warp.rank, literals = 257 + take(5), distances = 1 + take(5), given = 4 + take(4);
    if (literals > 286 || distances > 30 || at + 3 * given > 8ull * length) return false;
    if (lane < 19) {
      // The order is 16, 17, 18, 0, and then outwards from 8.
      const u32 symbol = lane < 3 ? 16 + lane : lane == 3 ? 0 : lane % 2 == 0 ? 6 + lane / 2 : 9 - lane / 2;
      tables.lengths[symbol] = lane < given ? load_word(here()) >> (at % 8 + 3 * lane) & 7 : 0;
    }
    at += 3 * given;
    const auto as_it_is = [](u32 symbol) { return symbol; };
    if (!tables.distances.build(out.crew.warp, tables.lengths, 19, as_it_is)) return false;
    if (tables.distances.limits[7] != 1 << 15) return false;

    // No length takes more than 7 bits.
    const u32 skew = tables.input.fill(lane, here(), min(left(), literals + distances));
    const u32 first = 8 * skew + at % 8, end = 8 * (skew + min(left(), 1u << 20));
    u32 filled = 0, bit = first;
    for (u32 last = 0; filled < literals + distances && bit < end;) {
      const u32 bits = __funnelshift_r(tables.input.words[bit / 32], tables.input.words[bit / 32 + 1], bit);
      const u32 entry = tables.distances.table[bits & 255], symbol = entry >> 4;
      bit += entry & 15;
      if (symbol < 16) {
        if (lane == 0) tables.lengths[filled] = symbol;
        last = symbol, ++filled;
        continue;
      }
      if (symbol == 16 && filled == 0) return false;
      const u32 extra = symbol == 18 ? 7 : symbol - 14;
      const u32 count = (symbol == 18 ? 11 : 3) + low_bits(bits >> (entry & 15), extra);
      last = symbol == 16 ? last : 0;
      for (u32 i = lane; i < count; i += WARP_LANES) tables.lengths[filled + i] = last;
      bit += extra, filled += count;
    }
    at += bit - first;
    __syncwarp();
    return filled == literals + distances && tables.lengths[256] != 0 && build(literals, distances);
  }

  __device__ bool tokens() {
    Ending ending = Ending::GOES_ON;
    while (ending == Ending::GOES_ON && !is_past_end()) {
      const u32 skew = u64(here()) % 4, end = 8 * (skew + min(left(), 1u << 20));
      const u32 step = min(max(end / Crew::LANES + 1, MIN_STEP_BITS), MAX_STEP_BITS);
      // A warp's stretches have as many words as each has bits.
      const DeflateReader reader{tables, out.crew.place * step, end};
      const u32 skipped = min(4 * reader.first_word, left());
      tables.input.fill(out.crew.warp.rank, here() + skipped, left() - skipped);
      const u32 first = 8 * skew + at % 8;
      u32 bit = first;
      ending = read_tokens(out, reader, bit, step, out.batch.most_value_bytes);
      at += bit - first;
    }
    __syncwarp();
    return ending == Ending::BLOCK_ENDS;
  }
};
