// Finds the cheapest candidate for one value, with a warp. statistics.rs takes the same steps.
//
// A place is a byte that is above 7f or follows one that is. A sample of places is costed with
// its neighbours, and the whole value by which bytes it holds.

#pragma once

#include "device/warp.cuh"
#include "encoding/evidence.cuh"
#include "encoding/model.cuh"

// The sample is the first places, one for every few bytes of the value, so that the time for a
// byte stays about level. The most that they can cost fits 16 bits.
constexpr u32 MIN_PLACES = 64;
constexpr u32 MAX_PLACES = 512;
constexpr u32 BYTES_PER_PLACE = 4;
static_assert(MAX_PLACES * MAX_COST <= 0xffff);

// How far the search for places goes from the first.
constexpr u32 REACH_BYTES = 65536;

// The sample is costed in heats. The first takes this part of it, and each doubles what is done.
// After a heat the Latin candidates, or all but the multi-byte ones, are dropped if they are more
// than the beam behind. That spares the CPU most of its cache misses.
constexpr u32 FIRST_HEAT_PARTS = 8;
constexpr u32 BEAM = 160;

// The ASCII letters around the first place hint at the language. They may be in another one, such
// as the English around a Polish name, so their cost is limited. It counts again for every few
// places, in whose surroundings it would be much the same.
constexpr u32 PROFILE_BYTES = 128;
constexpr u32 MAX_PROFILE_COST = 40;
constexpr u32 PLACES_PER_PROFILE = 16;

// For a value that ends inside a multi-byte character.
constexpr u32 CUT_COST = 48;

// A fallback is a rival that costs the same in each place. Text in the right legacy encoding costs
// about 5 bits a place, and misread UTF-8 or noise 8 and more. Binary data has a head start,
// because some candidate fits a few of its places by chance.
constexpr u32 UTF8_PLACE_COST = 26;
constexpr u32 UTF8_PRIOR = 40;
constexpr u32 BINARY_PLACE_COST = 32;
constexpr u32 BINARY_HEAD_START = 64;

// A warp's shared memory: a flag for each byte value, and the sample.
struct Scratch {
  u8 flags[256];
  // Rows of `Tables::costs`: first those of the places, and later those of the bytes present.
  u32 rows[MAX_PLACES];
  // Each place's row of `Model::starts`.
  u8 contexts[MAX_PLACES];
};

// A whole warp as a team, so that the compiler knows its width, with its scratch.
struct Crew : Team {
  Scratch& scratch;

  __device__ explicit Crew(const Warp& warp)
      : Team{WARP_LANES, warp.rank, warp.index}, scratch(warp.shared<Scratch>()) {}
};

template <class T, class Merge>
__device__ T across(const Crew& warp, T value, Merge merge) {
#pragma unroll
  for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
    value = merge(value, __shfl_xor_sync(warp.mask, value, step));
  }
  return value;
}

__device__ inline u32 least(const Crew& warp, u32 value) {
  return across(warp, value, [](u32 a, u32 b) { return min(a, b); });
}

// Adds four costs of 8 bits to two words that each hold two sums of 16.
__device__ inline void widen_into(u32* sums, u32 costs) {
  sums[0] += __byte_perm(costs, 0, 0x4140);
  sums[1] += __byte_perm(costs, 0, 0x4342);
}

// What is gathered from a whole value. All zeros is that of no bytes.
struct Survey {
  static constexpr u32 WORDS = 256 / WARP_LANES;

  // A bit for each byte value.
  u32 present[WORDS];
  // From the first byte above 7f to the end.
  u64 tail_bytes;

  __device__ static Survey of(const Crew& warp, Span span) {
    u8* flags = warp.scratch.flags;
    warp.sync();
    reinterpret_cast<u32*>(flags)[warp.rank] = 0;
    reinterpret_cast<u32*>(flags)[warp.rank + WARP_LANES] = 0;
    warp.sync();
    u32 first = ~0u;
    span.for_each_word(warp, [&](u64 at) {
      const u32 left = min(span.value.length - at, 8ull);
      const u64 word = padded(load_word(span.value.data + at), left, 0);
#pragma unroll
      for (u32 i = 0; i < 8; ++i) {
        if (i < left) flags[u8(word >> (8 * i))] = 1;
      }
      const u32 high_bit = __ffsll(word & HIGH_BITS);
      if (high_bit != 0) first = min(first, u32(at - span.begin) + high_bit / 8 - 1);
    });
    warp.sync();
    Survey survey;
#pragma unroll
    for (u32 i = 0; i < WORDS; ++i) {
      survey.present[i] = warp.ballot(flags[i * WARP_LANES + warp.rank]);
    }
    first = least(warp, first);
    survey.tail_bytes = first == ~0u ? 0 : span.value.length - span.begin - first;
    return survey;
  }

  __device__ void merge(const Survey& part) {
#pragma unroll
    for (u32 i = 0; i < WORDS; ++i) atomicOr(&present[i], part.present[i]);
    atomicMax(&tail_bytes, part.tail_bytes);
  }
};

constexpr u64 SURVEY_WORDS = 5;
static_assert(sizeof(Survey) == 8 * SURVEY_WORDS);

__device__ inline bool is_letter(u8 byte) { return u8((byte | 0x20) - 'a') < 26; }

// Writes up to `limit` places, and returns how many.
__device__ inline u32 gather(const Crew& warp, Value value, u64 first, u32 limit) {
  constexpr u32 STRETCH = 8 * WARP_LANES;
  const u8* bytes = value.data + first;
  const u32 end = min(value.length - first, u64(REACH_BYTES)), behind = min(first, 2ull);
  u32 count = 0;
  for (u32 base = 0; base < end && count < limit; base += WARP_LANES) {
    // Long stretches of ASCII are passed a word to a lane.
    while (base % STRETCH == 0 && base > 0 && base + STRETCH < end && bytes[base - 1] < 0x80 &&
           !warp.ballot(load_word(bytes + base + 8 * warp.rank) & HIGH_BITS)) {
      base += STRETCH;
    }
    const u32 at = base + warp.rank;
    const auto back = [&](u32 distance) -> u32 {
      return at < end && at + behind >= distance ? bytes[i32(at - distance)] : 0;
    };
    const u32 byte = back(0), before = back(1);
    const bool is_place = (byte | before) >= 0x80;
    const u32 votes = warp.ballot(is_place), index = count + warp.votes_before(votes);
    if (is_place && index < limit) {
      warp.scratch.rows[index] = before << 8 | byte;
      warp.scratch.contexts[index] = (before | back(2)) >= 0x80 ? 0 : is_letter(before) ? 1 : 2;
    }
    count += __popc(votes);
  }
  warp.sync();
  return min(count, limit);
}

// A lane's share of the candidates' costs.
struct Costs {
  static constexpr u32 LATIN_SLOT = FIRST_LATIN / WARP_LANES;

  const Crew& warp;
  const Tables& tables;
  u32 slots[LANE_CANDIDATES] = {};
  // How many candidates are still in the race.
  u32 live = CANDIDATES;
  // A bit for each multi-byte candidate that has just read a lead byte.
  u32 in_character = 0;

  // Calls `visit(cost, candidate)` for the lane's live candidates, and perhaps for others.
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (u32 slot = 0; slot < LANE_CANDIDATES; ++slot) {
      if (slot == LATIN_SLOT && live <= FIRST_LATIN) return;
      visit(slots[slot], slot * WARP_LANES + warp.rank);
    }
  }

  __device__ void add_rows(u32 begin, u32 end) {
    const auto* table = reinterpret_cast<const u64(*)[WARP_LANES]>(&tables.costs[0][warp.rank]);
    u32 sums[LANE_CANDIDATES / 2] = {};
    const auto add = [&](u64 costs) {
      widen_into(sums, costs);
      widen_into(sums + 2, costs >> 32);
    };
    const u32 *row = warp.scratch.rows + begin, *last = warp.scratch.rows + end;
    // Two costs fit a byte.
#pragma unroll 1
    for (; row + 4 <= last; row += 4) {
      add(*table[row[0]] + *table[row[1]]);
      add(*table[row[2]] + *table[row[3]]);
    }
#pragma unroll 1
    for (; row < last; ++row) add(*table[*row]);
#pragma unroll
    for (u32 slot = 0; slot < LANE_CANDIDATES; ++slot) {
      slots[slot] += sums[slot / 2] >> (slot % 2 * 16) & 0xffff;
    }
  }

  // Takes four places at a time, with a lane for each place and multi-byte candidate.
  __device__ void add_characters(u32 begin, u32 end) {
    static_assert(4 * MULTI_BYTE_CANDIDATES == WARP_LANES);
    const Model& model = tables.model;
    const u32 candidate = warp.rank % 8;
    u32 sum = 0;
    for (u32 base = begin; base < end; base += 4) {
      const u32 i = base + warp.rank / 8, within = min(i, end - 1);
      const u32 pair = warp.scratch.rows[within], byte = pair & 0xff;
      // In both words, a byte for each place and a bit in it for each candidate.
      const u32 leads = warp.ballot(model.leads[byte][candidate]);
      u32 trails = in_character;
#pragma unroll
      for (u32 step = 0; step < 3; ++step) trails = (leads & ~trails) << 8 | in_character;
      in_character = (leads & ~trails) >> (8 * (min(end - base, 4u) - 1)) & 0xff;
      const u8* costs = trails >> warp.rank & 1 ? model.trails[pair & 0x7fff]
                                                : model.starts[warp.scratch.contexts[within]][byte];
      if (i < end) sum += costs[candidate];
    }
    sum += warp.from(warp.rank + 16, sum);
    sum += warp.from(warp.rank + 8, sum);
    if (warp.rank < MULTI_BYTE_CANDIDATES) slots[0] += sum;
  }

  __device__ void drop_laggards() {
    const bool is_multi_byte = warp.rank < MULTI_BYTE_CANDIDATES;
    const u32 multi_byte = least(warp, is_multi_byte ? slots[0] : ~0u);
    const u32 other = least(warp, min(is_multi_byte ? ~0u : slots[0], slots[1]));
    static_assert(LATIN_SLOT == 2);
    if (live > FIRST_LATIN) {
      u32 latin = ~0u;
#pragma unroll
      for (u32 slot = LATIN_SLOT; slot < LANE_CANDIDATES; ++slot) latin = min(latin, slots[slot]);
      if (warp.ballot(latin <= min(multi_byte, other) + BEAM)) return;
    }
    live = other <= multi_byte + BEAM ? FIRST_LATIN : MULTI_BYTE_CANDIDATES;
  }

  // Takes four pairs at a time, with a lane for each pair and four profiles.
  __device__ void add_profiles(Value value, u64 first, u32 count) {
    static_assert(PROFILES == WARP_LANES && 8 * MAX_LETTERS_COST <= 0xff);
    const u64 begin = first - min(first, u64(PROFILE_BYTES / 2));
    const u32 pairs = min(value.length - begin, u64(PROFILE_BYTES)) - 1;
    const auto symbol = [](u8 byte) { return is_letter(byte) ? byte % 32 : byte < 0x80 ? 0 : 31; };
    const u32* column = reinterpret_cast<const u32*>(tables.model.letters) + warp.rank % 8;
    u32 sums[2] = {};
    for (u32 base = 0; base < pairs; base += WARP_LANES) {
      const u8* at = value.data + begin + base + warp.rank;
      // The first row costs nothing.
      const u32 row = base + warp.rank < pairs ? symbol(at[0]) * 32 + symbol(at[1]) : 0;
      u32 costs = 0;
#pragma unroll
      for (u32 i = 0; i < 8; ++i) costs += column[__shfl_sync(warp.mask, row, i, 8) * 8];
      widen_into(sums, costs);
    }
    u64 four = u64(sums[1]) << 32 | sums[0];
    four += warp.from(warp.rank + 16, four);
    four += warp.from(warp.rank + 8, four);
    const u32 sum = u16(warp.from(warp.rank / 4, four) >> (warp.rank % 4 * 16));
    const u32 profile_cost =
        min(sum - least(warp, sum), MAX_PROFILE_COST) * (1 + count / PLACES_PER_PROFILE);
    for_each([&](u32& cost, u32 candidate) {
      cost += warp.from(tables.model.profiles[candidate], profile_cost);
    });
  }

  __device__ void add_presence(const Survey& survey) {
    u32 count = 0;
    warp.sync();
#pragma unroll
    for (u32 i = 0; i < Survey::WORDS; ++i) {
      const u32 bytes = survey.present[i] & tables.model.telling[i];
      if (bytes >> warp.rank & 1) {
        warp.scratch.rows[count + warp.votes_before(bytes)] = PAIRS + i * WARP_LANES + warp.rank;
      }
      count += __popc(bytes);
    }
    warp.sync();
    add_rows(0, count);
  }

  // The cheapest live candidate that is wanted, in the low byte, under its cost.
  template <class Wanted>
  __device__ u32 best(Wanted is_wanted) {
    u32 key = ~0u;
    for_each([&](u32 cost, u32 candidate) {
      if (candidate < live && is_wanted(candidate)) key = min(key, cost << 8 | candidate);
    });
    return least(warp, key);
  }

  __device__ u32 best() {
    return best([](u32) { return true; });
  }
};

__device__ inline u32 fallback_cost(u8 fallback, u32 places) {
  if (fallback == NO_FALLBACK) return ~0u;
  if (fallback != BINARY) return places * UTF8_PLACE_COST + UTF8_PRIOR;
  return max(places * BINARY_PLACE_COST, BINARY_HEAD_START) - BINARY_HEAD_START;
}

__device__ inline Verdict by_statistics(const Crew& warp, Value value, u8 fallback,
                                        const Survey& survey, const Tables& tables) {
  const Model& model = tables.model;
  const u64 first = value.length - survey.tail_bytes;
  const u32 limit = min(max(value.length / BYTES_PER_PLACE, u64(MIN_PLACES)), u64(MAX_PLACES));
  const u32 count = gather(warp, value, first, limit);

  Costs costs{warp, tables};
  costs.for_each([&](u32& cost, u32 candidate) { cost = model.priors[candidate]; });
  for (u32 done = 0, heat_end = limit / FIRST_HEAT_PARTS; done < count; heat_end *= 2) {
    const bool has_rivals = costs.live > MULTI_BYTE_CANDIDATES;
    const u32 end = has_rivals ? min(heat_end, count) : count;
    if (has_rivals) costs.add_rows(done, end);
    costs.add_characters(done, end);
    if (end < count) costs.drop_laggards();
    done = end;
  }
  if (costs.live > FIRST_LATIN) costs.add_profiles(value, first, count);
  const bool is_whole = count < limit && survey.tail_bytes <= REACH_BYTES;
  if (is_whole && costs.in_character >> warp.rank & 1) costs.slots[0] += CUT_COST;

  // This only adds to the costs of single-byte candidates, so it cannot unseat another.
  u32 winner = costs.best();
  if (u8(winner) >= FIRST_SINGLE_BYTE) {
    costs.add_presence(survey);
    winner = costs.best();
  }

  const u32 cost = winner >> 8, to_beat = fallback_cost(fallback, count);
  if (cost > to_beat) return Verdict::leading(fallback, cost - to_beat);

  const u64* agreements = tables.agreements[model.ranks[u8(winner)]] + warp.rank;
  u64 same_text = ~0ull;
#pragma unroll
  for (u32 i = 0; i < Survey::WORDS; ++i) {
    if (survey.present[i] >> warp.rank & 1) same_text &= agreements[i * WARP_LANES];
  }
  same_text = across(warp, same_text, [](u64 a, u64 b) { return a & b; });
  const u32 rival =
      costs.best([&](u32 candidate) { return (same_text >> model.ranks[candidate] & 1) == 0; });
  return Verdict::leading(model.ids[__ffsll(same_text) - 1], min(rival >> 8, to_beat) - cost);
}
