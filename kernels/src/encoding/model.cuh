// The statistical model. A candidate is a language in an encoding, and a cost is the negative
// logarithm of a chance, in quarters of a bit. Sums of integers are equal on every device.

#pragma once

#include "device/team.cuh"

// In order: the multi-byte candidates, binary data, the other scripts, and the Latin script.
constexpr u32 CANDIDATES = 256;
constexpr u32 MULTI_BYTE_CANDIDATES = 8;
constexpr u32 FIRST_SINGLE_BYTE = 9;
constexpr u32 FIRST_LATIN = 64;

// Languages that ASCII letters can tell apart. The last stands for all other scripts.
constexpr u32 PROFILES = 32;

// A rank is an encoding's place from the most common to the least.
constexpr u32 RANKS = 64;

// Also what an invalid byte costs.
constexpr u32 MAX_COST = 127;
constexpr u32 MAX_LETTERS_COST = 31;

// Leads that are not a difference of costs.
constexpr u8 CERTAIN = 255;
constexpr u8 STRONG = 254;

// Mirrored by `Verdict` in verdict.rs.
struct alignas(2) Verdict {
  u8 id;
  // How much more the best reading with another text costs.
  u8 lead;

  __device__ static Verdict leading(u8 id, u32 lead) { return {id, u8(min(lead, u32(STRONG)))}; }
};

// How one candidate reads bytes. Mirrored by `Alphabet` in model.rs.
struct Alphabet {
  // Where its language's square of costs starts after the model, and how wide that is.
  u32 square;
  u8 width;
  u8 case_pairs[3][3];
  u8 padding[2];
  u8 classes[256];
  // The cost of a byte within its class.
  u8 extras[256];
  u8 cases[256];
};

// The head of model.bin. Mirrored by `Model` in model.rs.
struct Model {
  // What a value pays once for having a byte, and a bit for each byte where that counts.
  u8 presence[256][CANDIDATES];
  u32 telling[8];
  // A pair of ASCII letters.
  u8 letters[32 * 32][PROFILES];
  // All bits are set for a byte that starts a character of two.
  u8 leads[256][MULTI_BYTE_CANDIDATES];
  // A character's first byte: after a multi-byte character, an ASCII letter, or other ASCII.
  u8 starts[3][256][MULTI_BYTE_CANDIDATES];
  u8 trails[128 * 256][MULTI_BYTE_CANDIDATES];
  // A unit of UTF-16.
  u8 units[65536];
  u8 priors[CANDIDATES];
  u8 profiles[CANDIDATES];
  u8 ranks[CANDIDATES];
  u8 ids[RANKS];
  Alphabet alphabets[CANDIDATES];

  __device__ u32 pair_cost(u32 candidate, u8 first, u8 second) const {
    const Alphabet& alphabet = alphabets[candidate];
    const u8* square = reinterpret_cast<const u8*>(this + 1) + alphabet.square;
    const u32 cost = square[alphabet.classes[first] * alphabet.width + alphabet.classes[second]] +
                     alphabet.case_pairs[alphabet.cases[first]][alphabet.cases[second]] +
                     alphabet.extras[second];
    return min(cost, MAX_COST);
  }
};

constexpr u64 MODEL_BYTES = 635744;
static_assert(sizeof(Model) == MODEL_BYTES);

constexpr u32 LANE_CANDIDATES = CANDIDATES / WARP_LANES;
constexpr u32 PAIRS = 65536;

// What stays on a GPU.
struct Tables {
  // A row for each pair of bytes, and then those of `Model::presence`. Byte `slot` of a lane's word
  // belongs to the candidate `slot * WARP_LANES + lane`, so one coalesced load serves them all.
  u64 costs[PAIRS + 256][WARP_LANES];
  // A bit for each rank that reads this byte as this rank does.
  u64 agreements[RANKS][256];
  Model model;
};
