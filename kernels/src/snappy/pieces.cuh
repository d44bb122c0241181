// The list of pieces, as the header kernels or the host make it and the decoder reads it. These
// structs are mirrored in gpu.rs.

#pragma once

#include "device/team.cuh"

constexpr u32 FRAGMENT_BYTES = 65536;
constexpr u32 LINK_TILE_BYTES = 8192;

struct Piece {
  u64 input, input_bytes, output;
  u32 output_bytes;
  // Plain bytes, not elements.
  u32 is_stored;
};

enum State : u32 { SOUND, DAMAGED, NEEDS_WHOLE };

// All zeros for a good piece. Those of large pieces start so.
struct Verdict {
  State state;
  // The computed checksum XOR the stored one.
  u32 residue;
};

struct CheckedSpan {
  u32 piece, spans_after, expected, is_castagnoli;
};

// A large piece, and where its items start among those of all large pieces.
struct Large {
  u32 piece, first_tile, first_fragment;
};
static_assert(sizeof(Piece) == 32 && sizeof(Large) == 12);
