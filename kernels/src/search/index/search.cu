// Finds the candidates of each query in an index, as mod.rs describes it.
//
// A block takes one query after another, and each thread some of its lists. They count a window of
// rows at a time in shared memory, a byte for each. A window starts at the least row that any list
// has left, so a query with few entries has few windows. With only a few bands, it is quicker to
// look each entry up in the other lists.

#include "join/runs.cuh"

constexpr u32 WINDOW_ROWS = 32768;

// Each thread can overshoot a counter by one for a moment.
constexpr u32 MAX_NEEDED = 100;
static_assert(MAX_NEEDED + BLOCK_THREADS < 256);

// Lists are in classes by the bits of their length. Those up to this many classes above the longest
// that must be read are read too.
constexpr u32 SPARE_CLASSES = 2;
constexpr u32 CLASSES = 33;

// A window is cut so that no list has more entries in it than the room for candidates, or than
// this.
constexpr u32 LEAST_QUOTA = 64;

constexpr u32 FEW_BANDS = 8;

constexpr u32 NO_ROW = ~0u;
constexpr u32 OWN_WORDS = WINDOW_ROWS / 32 / BLOCK_THREADS;

struct Banding {
  u32 first_bit, bits, count, skips_zero;

  // False for a blank band.
  __device__ bool hash(const u8* value, u32 band, u64& hash) const {
    u64 any = hash = 0;
    for (u32 at = first_bit + band * bits, left = bits; left > 0;) {
      const u32 taken = min(left, 64 - at % 8);
      const u64 word = load_word(value + at / 8) >> (at % 8) << (64 - taken);
      hash = ((hash << 32 | hash >> 32) ^ word) * 0x9e3779b97f4a7c15ull;
      any |= word, at += taken, left -= taken;
    }
    return any != 0 || !skips_zero;
  }
};

struct Shape {
  Banding banding;
  u32 rows, row_bits, slot_bits, tag_bits;

  __device__ u32 start_words() const { return (1u << slot_bits) + 1; }
};

struct Costs {
  float scanned, verified, lookup, step, window, host;

  __device__ float of_lists(float steps, u32 needed, float rows) const {
    const float mean = steps / rows;
    const float share = fminf(mean * __powf(2 * mean / needed, needed - 1.0f), 1);
    return steps * step + share * rows * verified + fminf(steps, 1 + rows / WINDOW_ROWS) * window;
  }
};

struct Request {
  Range range;
  u32 least_shared, most_differing;
};

// What is left of a list: its places among the band's entries, its next row, and the row at which
// it would pass the quota.
struct alignas(16) Cursor {
  u32 at, end, next, bound;
};

struct Outcome {
  u32 start, candidates, is_declined;
};

struct Arguments {
  Rows queries;
  const u32* table;
  const Request* requests;
  Cursor* cursors;
  Outcome* outcomes;
  Shape shape;
  Costs costs;
  u32 may_decline, wants_all;

  __device__ const u32* starts(u32 band) const {
    return table + u64(band) * (shape.start_words() + shape.rows);
  }

  __device__ const u32* entries(u32 band) const { return starts(band) + shape.start_words(); }

  __device__ u32 row(const u32* entries, u32 at, u32 end) const {
    return at < end ? __ldg(entries + at) & ((1u << shape.row_bits) - 1) : NO_ROW;
  }
};

struct Shared {
  uint4 counters[WINDOW_ROWS / sizeof(uint4)];
  // A bit for each candidate in the window.
  u32 found[WINDOW_ROWS / 32];
  u32 classes[CLASSES];
  u32 written;
  u32 of_warps[2][Warp::PER_BLOCK];
};

__device__ inline u32 class_of(u32 length) { return 32 - __clz(length); }

__device__ inline u32 first_not_below(const u32* entries, u32 at, u32 end, u32 bound) {
  while (at < end) {
    const u32 middle = at + (end - at) / 2;
    if (__ldg(entries + middle) < bound) {
      at = middle + 1;
    } else {
      end = middle;
    }
  }
  return at;
}

struct Block {
  const Arguments& given;
  const Candidates& candidates;
  Shared& shared;
  const u32 thread = threadIdx.y * WARP_LANES + threadIdx.x;
  const u32 bands = given.shape.banding.count, quota = max(u32(candidates.room), LEAST_QUOTA);
  Cursor* const cursors = given.cursors + u64(blockIdx.x) * bands;

  // Folds two values of all threads. It is also a barrier.
  template <class Fold>
  __device__ uint2 all(uint2 own, Fold fold) const {
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
      own = {fold(own.x, __shfl_xor_sync(ALL_LANES, own.x, step)),
             fold(own.y, __shfl_xor_sync(ALL_LANES, own.y, step))};
    }
    __syncthreads();
    if (threadIdx.x == 0)
      shared.of_warps[0][threadIdx.y] = own.x, shared.of_warps[1][threadIdx.y] = own.y;
    __syncthreads();
    own = {shared.of_warps[0][0], shared.of_warps[1][0]};
    for (u32 warp = 1; warp < Warp::PER_BLOCK; ++warp) {
      own = {fold(own.x, shared.of_warps[0][warp]), fold(own.y, shared.of_warps[1][warp])};
    }
    return own;
  }

  __device__ uint2 least(uint2 own) const {
    return all(own, [](u32 a, u32 b) { return min(a, b); });
  }

  // The sums saturate.
  __device__ uint2 sums(uint2 own) const {
    return all(own, [](u32 a, u32 b) { return a + min(b, ~a); });
  }

  // Finds the lists. Gives the number of bands that are not blank, and of lists that are not empty.
  __device__ uint2 find_lists(const u8* query, Range range) const {
    const Shape& shape = given.shape;
    __syncthreads();
    if (thread < CLASSES) shared.classes[thread] = 0;
    if (thread == 0) shared.written = 0;
    __syncthreads();
    uint2 counts{};
    for (u32 band = thread; band < bands; band += BLOCK_THREADS) {
      Cursor cursor{};
      if (u64 hash; shape.banding.hash(query, band, hash)) {
        const u32 key = hash >> (64 - shape.slot_bits - shape.tag_bits);
        const u32 tag = (key & ((1u << shape.tag_bits) - 1)) << shape.row_bits;
        const u32 *slot = given.starts(band) + (key >> shape.tag_bits),
                  *entries = given.entries(band);
        cursor = {__ldg(slot), __ldg(slot + 1)};
        if (shape.tag_bits > 0 || range.start > 0) {
          cursor.at = first_not_below(entries, cursor.at, cursor.end, tag | range.start);
        }
        if (shape.tag_bits > 0 || range.end < shape.rows) {
          cursor.end = first_not_below(entries, cursor.at, cursor.end, tag | range.end);
        }
        counts = {counts.x + 1, counts.y + (cursor.at < cursor.end)};
        if (cursor.at < cursor.end) atomicAdd(&shared.classes[class_of(cursor.end - cursor.at)], 1);
      }
      cursors[band] = cursor;
    }
    return sums(counts);
  }

  // Passes over the longest lists. Gives their number and the entries of the others, and sets
  // `ahead`.
  __device__ uint2 choose_lists(u32 needed, uint2& ahead) const {
    u32 pivot = CLASSES - 1;
    for (u32 longer = shared.classes[pivot]; longer < needed;) longer += shared.classes[--pivot];
    uint2 counts{};
    ahead = {NO_ROW, NO_ROW};
    for (u32 band = thread; band < bands; band += BLOCK_THREADS) {
      Cursor cursor = cursors[band];
      if (class_of(cursor.end - cursor.at) > pivot + SPARE_CLASSES)
        cursor.at = cursor.end, ++counts.x;
      counts.y += min(cursor.end - cursor.at, ~counts.y);
      cursor.next = given.row(given.entries(band), cursor.at, cursor.end);
      cursor.bound = given.row(given.entries(band), cursor.at + quota, cursor.end);
      ahead = {min(ahead.x, cursor.next), min(ahead.y, cursor.bound)};
      cursors[band] = cursor;
    }
    ahead = least(ahead);
    return sums(counts);
  }

  // True if the row has now been counted `needed` times.
  __device__ bool count(u32 place, u32 needed) const {
    u32* word = reinterpret_cast<u32*>(shared.counters) + place / 4;
    const u32 shift = place % 4 * 8, before = atomicAdd(word, 1u << shift) >> shift & 0xff;
    if (before >= needed) atomicSub(word, 1u << shift);
    if (before + 1 != needed) return false;
    atomicOr(&shared.found[place / 32], 1u << (place % 32));
    return true;
  }

  // Counts a window, and sets `ahead` to the least next row and bound. True if it has a candidate.
  __device__ bool count_window(Range window, u32 needed, uint2& ahead) const {
    bool has_found = false;
    ahead = {NO_ROW, NO_ROW};
    for (u32 band = thread; band < bands; band += BLOCK_THREADS) {
      Cursor cursor = cursors[band];
      if (cursor.next < window.end) {
        const u32* entries = given.entries(band);
        do {
          // The loads of several entries overlap.
          constexpr u32 AT_ONCE = 6;
          u32 rows[AT_ONCE];
#pragma unroll
          for (u32 i = 0; i < AT_ONCE; ++i)
            rows[i] = given.row(entries, cursor.at + 1 + i, cursor.end);
#pragma unroll
          for (u32 i = 0; i < AT_ONCE; ++i) {
            if (cursor.next >= window.end) break;
            has_found |= count(cursor.next - window.start, needed);
            cursor.next = rows[i], ++cursor.at;
          }
        } while (cursor.next < window.end);
        cursor.bound = given.row(entries, cursor.at + quota, cursor.end);
        cursors[band] = cursor;
      }
      ahead = {min(ahead.x, cursor.next), min(ahead.y, cursor.bound)};
    }
    ahead = least(ahead);
    const u32 used = (window.end - window.start + sizeof(uint4) - 1) / sizeof(uint4);
    for (u32 at = thread; at < used; at += BLOCK_THREADS) shared.counters[at] = {};
    return __syncthreads_or(has_found);
  }

  // Writes the window's candidates in order, as far as there is room. Gives the first that has
  // none.
  __device__ u32 write(u32 query, u32 first_row, u32& written) const {
    u32* own = shared.found + thread * OWN_WORDS;
    u32 count = 0;
    for (u32 word = 0; word < OWN_WORDS; ++word) count += __popc(own[word]);
    const u32 in_warp = inclusive_sum(count);
    if (threadIdx.x == WARP_LANES - 1) shared.of_warps[0][threadIdx.y] = in_warp;
    __syncthreads();
    u32 place = written + in_warp - count, left_out = NO_ROW;
    for (u32 warp = 0; warp < Warp::PER_BLOCK; ++warp) {
      place += warp < threadIdx.y ? shared.of_warps[0][warp] : 0;
      written += shared.of_warps[0][warp];
    }
    for (u32 word = 0; word < OWN_WORDS; own[word++] = 0) {
      for (u32 bits = own[word]; bits != 0; bits &= bits - 1, ++place) {
        const u32 row = first_row + (thread * OWN_WORDS + word) * 32 + __ffs(bits) - 1;
        if (place < candidates.room) {
          candidates.rows[query * candidates.room + place] = row;
        } else {
          left_out = min(left_out, row);
        }
      }
    }
    written = min(written, u32(candidates.room));
    return least({left_out, 0}).x;
  }

  __device__ bool is_listed(u32 band, u32 row) const {
    const Cursor cursor = cursors[band];
    if (cursor.at == cursor.end) return false;
    const u32* entries = given.entries(band);
    const u32 entry = __ldg(entries + cursor.at) - cursor.next + row;
    const u32 at = first_not_below(entries, cursor.at, cursor.end, entry);
    return at < cursor.end && __ldg(entries + at) == entry;
  }

  // Writes all candidates, each from the first list that has it. There is room for every entry.
  __device__ u32 write_all(u32 query, u32 needed) const {
    for (u32 band = 0; band < bands; ++band) {
      const Cursor cursor = cursors[band];
      for (u32 at = cursor.at + thread; at < cursor.end; at += BLOCK_THREADS) {
        const u32 row = given.row(given.entries(band), at, cursor.end);
        u32 other = 0, lists = 1;
        while (other < band && !is_listed(other, row)) ++other;
        if (other < band) continue;
        while (++other < bands && lists < needed) lists += is_listed(other, row);
        if (lists < needed) continue;
        candidates.rows[query * candidates.room + atomicAdd(&shared.written, 1)] = row;
      }
    }
    __syncthreads();
    return shared.written;
  }

  __device__ Outcome look_up(u32 query) const {
    const Request request = given.requests[query];
    const Range range = request.range;
    const uint2 lists = find_lists(given.queries[query], range);
    u32 needed = max(request.least_shared, lists.x - min(lists.x, request.most_differing));
    if (needed == 0) return {range.start, 0, true};
    if (lists.y < needed) return {range.end, 0, false};

    uint2 ahead;
    const uint2 chosen = choose_lists(needed, ahead);
    needed = min(needed - chosen.x, MAX_NEEDED);
    const float rows = range.end - range.start;
    const bool is_costly = given.may_decline && given.costs.of_lists(chosen.y, needed, rows) >
                                                    rows * given.costs.scanned;
    if (is_costly && given.wants_all) return {range.start, 0, true};

    if (bands <= FEW_BANDS && chosen.y <= candidates.room) {
      return {range.end, write_all(query, needed), false};
    }

    u32 written = 0;
    while (ahead.x != NO_ROW) {
      const Range window{ahead.x, min(ahead.x + WINDOW_ROWS, min(ahead.y, range.end))};
      const u32 left_out =
          count_window(window, needed, ahead) ? write(query, window.start, written) : NO_ROW;
      if (written == candidates.room)
        return {min(min(left_out, ahead.x), range.end), written, false};
      // Long lists are mostly those of many matches, so the first few may be quick to find.
      if (is_costly) return {window.end, written, true};
    }
    return {range.end, written, false};
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 6)
    search_look_up(Arguments given, Candidates candidates) {
  __shared__ Shared shared;
  const Block block{given, candidates, shared};
  for (u32 at = block.thread; at < WINDOW_ROWS / sizeof(uint4); at += BLOCK_THREADS)
    shared.counters[at] = {};
  for (u32 at = block.thread; at < WINDOW_ROWS / 32; at += BLOCK_THREADS) shared.found[at] = 0;
  for (u32 query = blockIdx.x; query < given.queries.count; query += gridDim.x) {
    const Outcome outcome = block.look_up(query);
    if (block.thread == 0)
      given.outcomes[query] = outcome, candidates.lengths[query] = outcome.candidates;
  }
}
