// Finds the values in decompressed Parquet pages.
//
// 1. pages_split: a thread block for each page follows the lengths that stand before its values.
// 2. pages_join_prefixes: a team puts each value of DELTA_BYTE_ARRAY together.
// 3. pages_check_text: once the values are gathered, a warp for each tile counts the bytes that
//    are part of valid UTF-8.

#include "device/warp.cuh"
#include "device/words.cuh"

constexpr u32 LENGTH_BYTES = 4;

// Each length tells where the next one is, so a page is read one value after another. A step takes
// twenty times as long in device memory as in shared memory, so the threads stage 32 KiB at a time.
constexpr u32 VECTORS_PER_THREAD = 16;
constexpr u32 STAGED_VECTORS = VECTORS_PER_THREAD * BLOCK_THREADS;

// Mirrored in gpu.rs. The block has `PADDING_BYTES` after it.
struct PlainValues {
  const u8* block;
  // `count + 1` places: of each value's length, and of their end. All from the first that would
  // lie outside the block are `bytes + 1`.
  u32* bounds;
  u32 bytes, start, count, unused;
};
static_assert(sizeof(PlainValues) == 32);

struct Staged {
  uint4 vectors[STAGED_VECTORS + 1];

  // Takes as many vectors as fit, of which the first `bytes` may be read.
  __device__ void fill(u32 thread, const uint4* from, u32 bytes) {
    uint4 loaded[VECTORS_PER_THREAD];
#pragma unroll
    for (u32 i = 0, vector = thread; i < VECTORS_PER_THREAD; ++i, vector += BLOCK_THREADS) {
      loaded[i] = 16 * vector < bytes ? from[vector] : uint4{};
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < VECTORS_PER_THREAD; ++i) vectors[thread + i * BLOCK_THREADS] = loaded[i];
    __syncthreads();
  }

  __device__ u32 number_at(u32 at) const {
    const u32* words = reinterpret_cast<const u32*>(vectors) + at / 4;
    return __funnelshift_r(words[0], words[1], 8 * at);
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) pages_split(const PlainValues* list) {
  __shared__ Staged staged;
  const PlainValues values = list[blockIdx.x];
  const u32 thread = threadIdx.y * WARP_LANES + threadIdx.x;

  // Places count from the vector that holds the first byte.
  const u32 skew = u64(values.block) % 16, end = skew + values.bytes, outside = end + 1;
  const uint4* vectors = reinterpret_cast<const uint4*>(values.block - skew);
  u32 at = skew + values.start, staged_from = 0, staged_to = 0;
  if (thread == 0) values.bounds[0] = values.start;

  // All threads take the same steps, and each keeps one result, to write them together.
  for (u32 first = 0; first < values.count; first += BLOCK_THREADS) {
    const u32 steps = min(values.count - first, BLOCK_THREADS);
    u32 mine = outside;
    for (u32 step = 0; step < steps; ++step) {
      if (at + LENGTH_BYTES > staged_to) {
        if (at + LENGTH_BYTES > end) break;
        staged_from = at / 16 * 16;
        staged_to = min(staged_from + 16 * STAGED_VECTORS, end);
        staged.fill(thread, vectors + at / 16, end - staged_from);
      }
      const u32 length = staged.number_at(at - staged_from);
      at += LENGTH_BYTES;
      at += min(length, outside - at);
      if (thread == step) mine = at;
    }
    if (thread < steps) values.bounds[1 + first + thread] = mine - skew;
  }
}

// Mirrored in gpu.rs. delta.rs says what a parent is.
struct Entry {
  const u8* suffix;
  u32 prefix, parent;
};

extern "C" __global__ void pages_join_prefixes(Column joined, const u32* picks, const Entry* entries) {
  const Team team{};
  if (team.index >= joined.rows) return;
  u8* out = joined.data + joined.start(team.index);
  for (u32 end = joined.value(team.index).length, index = picks[team.index]; end > 0;) {
    const Entry entry = entries[index];
    for (u32 at = entry.prefix + team.rank; at < end; at += team.lanes) out[at] = entry.suffix[at - entry.prefix];
    end = entry.prefix, index = entry.parent;
  }
}

// Valid sequences cannot overlap. So the column is text if they cover all its bytes, and no row
// starts inside one. `covered` starts at 0, and reaches the column's size only then.
extern "C" __global__ void pages_check_text(Column column, u64* covered) {
  const Team team{};
  const u64 low = team.index * TILE_BYTES, high = min(low + TILE_BYTES, column.bytes);
  if (low >= high) return;
  i64 count = 0;
  Span{{column.data, column.bytes}, low, high}.for_each_word(team, [&](u64 at) {
    const u64 word = padded(load_word(column.data + at), high - at, 0xff);
    count += __popcll(~word & HIGH_BITS);
    if (word & HIGH_BITS) {
      const Utf8Leads leads(word, load_word(column.data + at + 8));
      for (u32 i = 0; i < 3; ++i) count += (i + 2) * __popcll(leads.whole[i]);
    }
  });
  const u64 last = column.row_holding(high - 1);
  for (u64 row = column.row_holding(low) + team.rank; row <= last; row += team.lanes) {
    count -= column.data[column.start(row)] >> 6 == 2;
  }
  count = team.sum(count);
  if (team.rank == 0) atomicAdd(covered, u64(count));
}
