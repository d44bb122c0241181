// Raw Snappy blocks, a warp for each. The warp takes 32 compressed bytes at a time:
//
// 1. Each lane reads the element that would start at its byte.
// 2. The lanes follow the chain of true elements from lane 0, doubling the reach in each step.
// 3. A prefix sum places the elements in the output, and all are checked before any is written.
// 4. The output is written 32 bytes at a time, a lane for each byte, whatever element it is in.
//
// Only the verdict leaves the kernel. raw.rs explains a bad block, and accepts the same blocks.

#include "device/column.cuh"

// No copy is longer. A literal that is reaches past the window, so it is the window's last element.
constexpr u32 MAX_SHORT_LENGTH = 64;

struct Element {
  bool is_literal;
  // The tag and what follows it, without a literal's data.
  u32 header_bytes;
  // Up to 2^32.
  u64 length;
  u32 offset;

  __device__ explicit Element(u64 word) {
    const u32 tag = u8(word), kind = tag & 3, upper = tag >> 2;
    is_literal = kind == 0;
    const u32 field_bytes = is_literal ? max(upper, 59u) - 59 : kind + (kind == 3);
    const u32 field = u32(word >> 8) & u32((1ull << (8 * field_bytes)) - 1);
    header_bytes = 1 + field_bytes;
    length = kind == 1 ? (upper & 7) + 4 : u64(is_literal && field_bytes ? field : upper) + 1;
    offset = kind == 1 ? (tag >> 5) << 8 | field : field;
  }

  __device__ u64 compressed_bytes() const { return header_bytes + (is_literal ? length : 0); }
};

constexpr u32 ALL = ~0u;

// The lanes at which a true element starts, given each lane's successor. An element takes at
// least two bytes, so four doublings reach all sixteen that a window can hold.
__device__ inline u32 follow_chain(u32 lane, u32 next) {
  u32 reached = 1u << lane;
#pragma unroll
  for (u32 step = 0; step < 4; ++step) {
    const u32 further = __shfl_sync(ALL, reached, next), after = __shfl_sync(ALL, next, next);
    if (next < WARP_LANES) {
      reached |= further;
      next = after;
    }
  }
  return __shfl_sync(ALL, reached, 0);
}

__device__ inline u32 inclusive_sum(u32 lane, u32 value) {
#pragma unroll
  for (u32 step = 1; step < WARP_LANES; step *= 2) {
    const u32 below = __shfl_up_sync(ALL, value, step);
    if (lane >= step) value += below;
  }
  return value;
}

// Writes the window's short elements. Each lane brings where its element ends in `out`, and how
// far a byte of it lies from its source: in `in` for the lanes in `literals`, otherwise in `out`.
__device__ inline void write_elements(u32 lane, const u8* in, u8* out, u32 total, u32 end,
                                      u32 distance, u32 literals) {
  for (u32 first = 0; first < total; first += WARP_LANES) {
    const u32 at = first + lane;
    u32 owner = 0;
#pragma unroll
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
      if (__shfl_sync(ALL, end, owner + step - 1) <= at) owner += step;
    }
    const u32 back = __shfl_sync(ALL, distance, owner);

    // A copied byte whose source is being written in this very round takes it from that lane.
    u32 byte = 0, source = lane;
    if (at < total) {
      if (literals >> owner & 1) {
        byte = in[at - back];
      } else if (back > lane) {
        byte = *(out + at - back);
      } else {
        source = lane - back;
      }
    }
    if (__any_sync(ALL, source != lane)) {
#pragma unroll
      for (u32 step = 0; step < 5; ++step) source = __shfl_sync(ALL, source, source);
      byte = __shfl_sync(ALL, byte, source);
    }
    if (at < total) out[at] = byte;
    __syncwarp();
  }
}

__device__ inline void write_long_literal(u32 lane, const u8* in, u8* out, u64 length) {
  const u32 head = -u64(out) % 8;
  const u64 tail = length - (length - head) % 8;
  if (lane < head) out[lane] = in[lane];
#pragma unroll 4
  for (u64 at = head + 8 * lane; at < tail; at += 8 * WARP_LANES) {
    *reinterpret_cast<u64*>(out + at) = load_word(in + at);
  }
  if (tail + lane < length) out[tail + lane] = in[tail + lane];
  __syncwarp();
}

// The size of the varint that opens the block if it equals `room`, and otherwise 0.
__device__ inline u32 preamble_bytes(Value block, u64 room) {
  const u64 word = load_word(block.data);
  u64 declared = 0;
  for (u32 i = 0; i < 5 && i < block.length; ++i) {
    declared |= (word >> (8 * i) & 0x7f) << (7 * i);
    if (!(word >> (8 * i) & 0x80)) return declared == room ? i + 1 : 0;
  }
  return 0;
}

__device__ inline bool decode(u32 lane, Value block, u8* out, u64 room) {
  u64 consumed = preamble_bytes(block, room), produced = 0;
  if (consumed == 0) return false;

  while (consumed < block.length) {
    const u8* window = block.data + consumed;
    const u64 left = block.length - consumed;
    const u32 present = min(left, u64(WARP_LANES));
    const Element element(lane < present ? load_word(window + lane) : 0);
    const u64 exit = lane + element.compressed_bytes();
    const u32 chain = follow_chain(lane, exit < present ? u32(exit) : WARP_LANES);
    const bool is_true = chain >> lane & 1;

    const bool is_long = element.length > MAX_SHORT_LENGTH;
    const u32 length = is_true && !is_long ? u32(element.length) : 0;
    const u32 end = inclusive_sum(lane, length), start = end - length;
    const bool bad_offset = element.offset == 0 || element.offset > produced + start;
    const bool is_bad = exit > left || produced + start + element.length > room ||
                        (!element.is_literal && bad_offset);
    if (__any_sync(ALL, is_true && is_bad)) return false;

    const u32 total = __shfl_sync(ALL, end, WARP_LANES - 1);
    const u32 data = lane + element.header_bytes;
    write_elements(lane, window, out + produced, total, end,
                   element.is_literal ? start - data : element.offset,
                   __ballot_sync(ALL, element.is_literal));
    produced += total;

    const u32 last = 31 - __clz(chain);
    const u64 taken = __shfl_sync(ALL, exit, last);
    if (__any_sync(ALL, is_true && is_long)) {
      const u32 from = __shfl_sync(ALL, data, last);
      write_long_literal(lane, window + from, out + produced, taken - from);
      produced += taken - from;
    }
    consumed += taken;
  }
  return produced == room;
}

extern "C" __global__ void snappy_decode(Column blocks, Column decoded, u8* valid) {
  const Team warp{};
  const u64 row = warp.index;
  if (row >= blocks.rows) return;
  u8* out = decoded.data + decoded.start(row);
  const bool ok = decode(warp.rank, blocks.value(row), out, decoded.value(row).length);
  if (warp.rank == 0) valid[row] = ok;
}
