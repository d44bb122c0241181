// Turns a compressed zstd block into elements, with one warp.
//
// Four lanes decode the literals. The states of the sequences are one serial chain, which all lanes
// follow. Each keeps the place of one sequence in 32, and then reads the rest of that one by itself.

#pragma once

#include "codec/zstd_tables.cuh"

// One warp's shared memory.
struct ZstdTables {
  // No sequence takes 96 bits.
  static constexpr u32 WINDOW_WORDS = 3 * WARP_LANES;

  union {
    Distribution distribution;
    // The bits of the next 32 sequences.
    u32 window[WINDOW_WORDS];
  };
  // The entries of each of those, and where its bits end.
  uint4 places[WARP_LANES];
  union alignas(4) {
    HuffmanTable huffman;
    FseEntry states[512 + 256 + 512];
  };

  __device__ FseEntry* table(u32 alphabet) { return states + (alphabet == 0 ? 0 : 256 + 256 * alphabet); }
};

// Each method that returns a bool says whether the GPU takes the block.
struct ZstdDecoder {
  const Warp& warp;
  ZstdTables& tables;
  Part& part;
  const u8* const value;
  const ZstdBlock block{part.input, part.input_bytes};

  __device__ bool decode(const Batch& batch) {
    const u32 most_elements = 2 * block.sequences + 1, is_raw = block.literals_type == ZstdBlock::RAW;
    if (block.literal_count + 3 * block.sequences > part.bytes) return false;
    Run* run = batch.allocate_run(OneWarp{warp}, most_elements, is_raw ? 0 : block.literal_count);
    if (run == nullptr) return false;
    u8* literals = reinterpret_cast<u8*>(run->elements() + most_elements);
    Progress done{run->elements()};
    if (!(is_raw || decode_literals(literals)) || !(block.sequences == 0 || decode_sequences(done))) return false;

    const u32 rest = block.literal_count - done.literals, bytes = block.literal_count + done.copied;
    if (done.literals > block.literal_count || bytes > part.bytes) return false;
    __syncwarp();
    if (warp.rank == 0) {
      if (rest > 0) *done.next++ = Element::literal(rest, done.literals);
      *run = {nullptr, is_raw ? block.literals : literals, u32(done.next - run->elements())};
      part.runs = run, part.bytes = bytes, part.repeats = done.repeats;
    }
    return true;
  }

 private:
  struct Progress {
    Element* next;
    u32 literals = 0, copied = 0;
    Repeats repeats = Repeats::unchanged();
  };

  __device__ bool decode_literals(u8* out) {
    const u32 lane = warp.rank, count = block.literal_count;
    if (block.literals_type == ZstdBlock::ONE_BYTE) {
      for (u32 i = lane; i < count; i += WARP_LANES) out[i] = *block.literals;
      return true;
    }
    const u8 *end = block.literals + block.literals_bytes, *at = value + part.tables[3];
    const u32 log = tables.huffman.read(warp, tables.distribution, at, end);
    if (log == 0) return false;
    if (block.literals_type == ZstdBlock::EARLIER_HUFFMAN) at = block.literals;

    u32 first = 0, own = count;
    if (block.streams == 4) {
      const u64 sizes = load_word(at);
      const u32 size = lane < 3 ? u16(sizes >> (16 * lane)) : 0, after = 6 + inclusive_sum(size), each = (count + 3) / 4;
      if (end - at < 10 || warp.from(3, after) >= end - at || 3 * each > count) return false;
      if (lane < 3) end = at + after;
      at += after - size;
      first = lane * each, own = lane < 3 ? each : count - 3 * each;
    }
    return __all_sync(ALL_LANES, lane >= block.streams || tables.huffman.decode(log, at, end, out + first, own));
  }

  // Reads the description at `at` and moves past it. Returns the table's log, or -1 if it is damaged.
  __device__ i32 read_table(u32 which, u32 mode, const u8*& at, bool is_wanted) {
    const Alphabet& alphabet = ALPHABETS[which];
    if (mode == ZstdBlock::ONE_SYMBOL) {
      if (at >= block.end || *at >= alphabet.symbols) return -1;
      if (is_wanted && warp.rank == 0) *tables.table(which) = FseEntry::of(*at, alphabet.extra_bits[*at], 0, 0);
      ++at;
      return 0;
    }
    const u32 log = mode == ZstdBlock::PREDEFINED ? tables.distribution.predefine(warp.rank, alphabet)
                                                  : tables.distribution.read(warp.rank, alphabet, at, block.end);
    if (log > 0 && is_wanted) tables.distribution.build(warp, alphabet, log, tables.table(which));
    return log > 0 ? i32(log) : -1;
  }

  // The three logs, a byte each, or -1. `at` ends after the block's own descriptions.
  __device__ i32 read_tables(const u8*& at) {
    i32 logs = 0;
    for (u32 which = 0; which < 3; ++which) {
      // That of an earlier block lies after the block's others.
      const u8* modes = value + part.tables[which];
      const bool is_own = modes == block.modes;
      const u8* place = is_own ? at : modes + 1;
      for (u32 passed = is_own ? which : 0; passed <= which; ++passed) {
        const u32 mode = ZstdBlock::mode(*modes, passed);
        const i32 log = mode == ZstdBlock::EARLIER_TABLE ? 0 : read_table(passed, mode, place, passed == which);
        if (log < 0) return -1;
        if (passed == which) logs |= log << (8 * which);
      }
      if (is_own) at = place;
    }
    __syncwarp();
    return logs;
  }

  __device__ bool decode_sequences(Progress& done) {
    const u8* start = block.modes + 1;
    __syncwarp();
    const i32 logs = read_tables(start);
    if (logs < 0) return false;
    BackwardBits bits(start, block.end);
    const FseEntry *literals = tables.table(LITERAL_LENGTHS), *offsets = tables.table(OFFSETS), *matches = tables.table(MATCH_LENGTHS);
    FseEntry literal = literals[bits.take(logs & 255)], offset = offsets[bits.take(logs >> 8 & 255)],
             match = matches[bits.take(logs >> 16)];

    const u32 lane = warp.rank;
    i32 last_bit = -1;
    for (u32 first = 0; first < block.sequences; first += WARP_LANES) {
      const u32 count = min(block.sequences - first, WARP_LANES);
      // Bits count from the start of the window here. Those before the stream read as zeros.
      const i32 first_word = (i32(bits.origin) + bits.left) / 32 + 2 - i32(ZstdTables::WINDOW_WORDS);
      const i32 stream_start = i32(bits.origin) - 32 * first_word;
      __syncwarp();
#pragma unroll
      for (i32 i = lane; i < ZstdTables::WINDOW_WORDS; i += WARP_LANES) {
        tables.window[i] = first_word + i >= 0 ? bits.words[first_word + i] : 0;
      }
      __syncwarp();
      const auto from = [&](u32 at) { return __funnelshift_r(tables.window[at / 32], tables.window[at / 32 + 1], at); };
      u32 at = stream_start + bits.left;
#pragma unroll 4
      for (u32 turn = 0; turn < count; ++turn) {
        if (lane == 0) tables.places[turn] = {literal.word, offset.word, match.word, at};
        at -= FseEntry{literal.word + offset.word + match.word}.all_bits();
        const u32 for_offset = from(at), for_match = offset.after(for_offset);
        literal = literals[literal.next(match.after(for_match))];
        match = matches[match.next(for_match)];
        offset = offsets[offset.next(for_offset)];
      }
      bits.left = max(i32(at) - stream_start, -32);
      __syncwarp();

      const uint4 place = tables.places[min(lane, count - 1)];
      const FseEntry own_literal{place.x}, own_offset{place.y}, own_match{place.z};
      u32 bit = place.w;
      const auto number = [&](u32 which, FseEntry entry) {
        bit -= entry.extra_bits();
        return lane < count ? ALPHABETS[which].least[entry.symbol()] + low_bits(from(bit), entry.extra_bits()) : 0;
      };
      const u32 code = number(OFFSETS, own_offset), copied = number(MATCH_LENGTHS, own_match);
      const u32 literal_bytes = number(LITERAL_LENGTHS, own_literal);
      last_bit = i32(warp.from(count - 1, bit)) - stream_start;
      const u32 distance = distances(done.repeats, code, literal_bytes == 0, count);

      const u32 literals_end = done.literals + inclusive_sum(literal_bytes);
      const u32 have_literals = __ballot_sync(ALL_LANES, literal_bytes > 0);
      Element* own = done.next + lane + __popc(have_literals & lanes_below(lane));
      if (literal_bytes > 0) *own++ = Element::literal(literal_bytes, literals_end - literal_bytes);
      if (lane < count) *own = Element::copy(copied, distance);
      done.next += count + __popc(have_literals);
      done.literals = warp.from(WARP_LANES - 1, literals_end);
      done.copied += warp.from(WARP_LANES - 1, inclusive_sum(copied));
      if (last_bit < 0 || done.literals + done.copied > ZSTD_BLOCK_BYTES) return false;
    }
    return last_bit == 0;
  }

  // The distance of each lane's sequence. Codes up to 3 name a repeat, and only those take turns.
  __device__ u32 distances(Repeats& repeats, u32 code, bool lacks_literals, u32 count) const {
    u32 own = code - 3, done = 0;
    const auto pass_up_to = [&](u32 end) {
      const u32 fresh = end - done;
      const u32 a = warp.from(end - 1, own), b = warp.from(end - 2, own), c = warp.from(end - 3, own);
      const auto [first, second, third] = repeats;
      repeats = fresh == 0 ? repeats : fresh == 1 ? Repeats{a, first, second} : Repeats{a, b, fresh == 2 ? first : c};
    };
    for (u32 waiting = __ballot_sync(ALL_LANES, code - 1 < 3); waiting != 0; waiting &= waiting - 1) {
      const u32 turn = __ffs(waiting) - 1, place = warp.from(turn, code - 1 + lacks_literals);
      pass_up_to(turn);
      const auto [first, second, third] = repeats;
      const u32 chosen = place == 0 ? first : place == 1 ? second : place == 2 ? third : first - (first > 0);
      if (place > 0) repeats = {chosen, first, place == 1 ? third : second};
      if (warp.rank == turn) own = chosen;
      done = turn + 1;
    }
    pass_up_to(count);
    return own;
  }
};
