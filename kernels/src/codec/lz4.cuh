// Turns an LZ4 block into elements, with one crew.

#pragma once

#include "codec/guessing.cuh"

struct Lz4Reader {
  // An odd number of words spreads the lanes over the banks.
  static constexpr u32 MIN_STEP_BYTES = 20, MAX_STEP_BYTES = 124;
  using Input = StagedInput<MAX_STEP_BYTES * WARP_LANES / 4 + 32>;

  Input& input;
  const u8* data;
  u32 length;
  // The place in the block of the first byte of `input`.
  u32 staged_from = 0;

  __device__ const u8* literals() const { return data; }

  template <bool IS_WRITTEN>
  __device__ Ending next(Stretch<IS_WRITTEN>& out, u8*) const {
    u32& at = out.at;
    if (at >= length) return Ending::DAMAGED;
    const u32 token = reinterpret_cast<const u8*>(input.words)[at++ - staged_from];
    u32 literals = token >> 4, match = token & 15;
    if ((literals == 15 && !extend(at, literals)) || literals > length - at) return Ending::DAMAGED;
    if (literals > 0) out.add(Element::literal(literals, at));
    at += literals;
    if (length - at < 2) return at == length ? Ending::BLOCK_ENDS : Ending::DAMAGED;
    const u32 distance = IS_WRITTEN ? byte(at) | byte(at + 1) << 8 : 0;
    at += 2;
    if (match == 15 && !extend(at, match)) return Ending::DAMAGED;
    out.add(Element::copy(match + 4, distance));
    return Ending::GOES_ON;
  }

  template <class Crew>
  __device__ bool decode(RunWriter<Crew>& out, u32 most_bytes) {
    Ending ending = Ending::GOES_ON;
    for (u32 at = 0; ending == Ending::GOES_ON;) {
      const u32 step = min(max((length - at) / Crew::LANES + 1, MIN_STEP_BYTES), MAX_STEP_BYTES);
      const u32 own = min(at + out.crew.place * WARP_LANES * step, length);
      staged_from = own - input.fill(out.crew.warp.rank, data + own, length - own);
      ending = read_tokens(out, *this, at, step, most_bytes);
    }
    return ending == Ending::BLOCK_ENDS;
  }

 private:
  // A sequence with long literals ends far from where it starts.
  __device__ u32 byte(u32 at) const {
    return at - staged_from < Input::BYTES ? reinterpret_cast<const u8*>(input.words)[at - staged_from] : data[at];
  }

  // A count of 15 goes on in the next bytes. False if those end first, or it is too large.
  __device__ bool extend(u32& at, u32& count) const {
    for (u32 more = 255; more == 255; count += more) {
      if (at >= length || count > MAX_VALUE_BYTES - 512) return false;
      more = byte(at++);
    }
    return true;
  }
};
