// The rounds that mod.rs describes, with three launches each and no sort.
//
// `xor_chain` has a thread for each item. It finds its key's slot in a hash table and links itself
// to the item that came there before, so a chain holds any number of equal keys. That also counts
// the pairs. Once the host has found room for them, `xor_pair` has each item's thread pair it with
// the rest of its chain. Pairs whose leaves have to be looked at are set aside as suspects, and
// `xor_sift` gives each of those a warp.
//
// The order of the items differs from run to run, but the trees that they stand for do not.

#include "device/warp.cuh"

constexpr u32 MAX_WORDS = 5;
constexpr u32 MAX_LEAVES = 512;

// A link is an item's number and 1, so that cleared memory ends every chain.
constexpr u32 NO_LINK = 0;

// These four are mirrored in gpu.rs.
struct alignas(8) Parents {
  u32 first, second;
};

struct Slot {
  // To the latest item with the slot's key.
  u32 link;
  // The items that came after the first.
  u32 followers;
};

struct Tally {
  u64 pairs;
  u32 items, suspects;
};

struct Round {
  const u64* values;
  u64* merged;
  // The parents of the items of each height from 1, with `room` for each height.
  Parents* levels;
  Parents* suspects;
  Slot* slots;
  u32* links;
  Tally* tally;
  u64 slot_count, seed, room;
  u32 items, height, words, rest_words, rest_bits, checks_all;

  __device__ const u64* value(u32 item) const { return values + u64(item) * words; }

  __device__ u64 key(u32 item) const {
    const u32 word = rest_bits / 64, shift = rest_bits % 64;
    const u64 above = word + 1 < words ? value(item)[word + 1] : 0;
    return value(item)[word] >> shift | above << 1 << (63 - shift);
  }

  __device__ u64 first_slot(u64 key) const {
    const u64 mixed = (key ^ seed) * 0xbf58476d1ce4e5b9;
    return __umul64hi((mixed ^ mixed >> 32) * 0x94d049bb133111eb, slot_count);
  }

  // The row at `place` in a tree of this round. The bits of the place are the way down.
  __device__ u32 leaf(Parents node, u32 place) const {
    for (u32 below = height - 1;; --below) {
      const u32 item = place >> below & 1 ? node.second : node.first;
      if (below == 0) return item;
      node = levels[(below - 1) * room + item];
    }
  }
};

// The item that two others would make.
struct Candidate {
  Parents parents;
  u64 words[MAX_WORDS];
  u64 any_bits = 0;

  __device__ Candidate(const Round& round, Parents parents) : parents(parents) {
    const u64 *a = round.value(parents.first), *b = round.value(parents.second);
#pragma unroll
    for (u32 i = 0; i < MAX_WORDS; ++i) {
      words[i] = i < round.rest_words ? __ldg(a + i) ^ __ldg(b + i) : 0;
      any_bits |= words[i];
    }
  }

  __device__ void keep(const Round& round) const {
    const u64 item = atomicAdd(&round.tally->items, 1);
    round.levels[(round.height - 1) * round.room + item] = parents;
#pragma unroll
    for (u32 i = 0; i < MAX_WORDS; ++i) {
      if (i < round.rest_words) round.merged[item * round.rest_words + i] = words[i];
    }
  }
};

__device__ inline u64 thread_index() {
  const Team team{};
  return team.index * WARP_LANES + team.rank;
}

struct Shape {
  u32 rows, bytes, words;
};

// A thread makes one word of one row.
extern "C" __global__ void xor_load(const u8* input, Shape shape, u64* values) {
  const u64 thread = thread_index();
  if (thread >= u64(shape.rows) * shape.words) return;
  const u8* row = input + u64(u32(thread) / shape.words) * shape.bytes;
  const u32 end = shape.bytes - u32(thread) % shape.words * 8;
  u64 word = 0;
  for (u32 at = end - min(end, 8); at < end; ++at) word = word << 8 | row[at];
  values[thread] = word;
}

// Returns a share of the pairs: together the items of a key return 0, 1, 2 and so on.
__device__ inline u32 join_chain(const Round& round, u32 item) {
  const u64 key = round.key(item);
  for (u64 at = round.first_slot(key);; at = at + 1 == round.slot_count ? 0 : at + 1) {
    Slot& slot = round.slots[at];
    const u32 link = atomicCAS(&slot.link, NO_LINK, item + 1);
    if (link == NO_LINK) {
      round.links[item] = NO_LINK;
      return 0;
    }
    if (round.key(link - 1) == key) {
      round.links[item] = atomicExch(&slot.link, item + 1);
      return atomicAdd(&slot.followers, 1) + 1;
    }
  }
}

extern "C" __global__ void xor_chain(Round round) {
  const Team team{};
  const u64 item = thread_index();
  const u64 pairs = team.sum<u64>(item < round.items ? join_chain(round, item) : 0);
  if (team.rank == 0 && pairs > 0) atomicAdd(&round.tally->pairs, pairs);
}

extern "C" __global__ void xor_pair(Round round) {
  const u64 item = thread_index();
  if (item >= round.items) return;
  for (u32 link = round.links[item]; link != NO_LINK; link = round.links[link - 1]) {
    const Candidate candidate(round, {u32(item), link - 1});
    if (round.checks_all || candidate.any_bits == 0) {
      round.suspects[atomicAdd(&round.tally->suspects, 1)] = candidate.parents;
    } else {
      candidate.keep(round);
    }
  }
}

// The lanes put the leaves into a set in shared memory, which is at most half full.
extern "C" __global__ void xor_sift(Round round) {
  const Warp warp{};
  u32* set = warp.shared<u32[2 * MAX_LEAVES]>();
  const u32 leaves = 1 << round.height, suspects = round.tally->suspects;
  for (u64 suspect = warp.index; suspect < suspects; suspect += gridDim.x * Warp::PER_BLOCK) {
    const Parents root = round.suspects[suspect];
    for (u32 at = warp.rank; at < 2 * leaves; at += WARP_LANES) set[at] = NO_LINK;
    __syncwarp();
    bool repeats = false;
    for (u32 place = warp.rank; place < leaves && !repeats; place += WARP_LANES) {
      const u32 link = round.leaf(root, place) + 1;
      u32 at = link * 0x9e3779b9 >> (31 - round.height), held;
      while ((held = atomicCAS(set + at, NO_LINK, link)) != NO_LINK && held != link) {
        at = (at + 1) & (2 * leaves - 1);
      }
      repeats = held == link;
    }
    __syncwarp();
    if (!__any_sync(ALL_LANES, repeats) && warp.rank == 0) Candidate(round, root).keep(round);
  }
}

// A thread finds one leaf of one solution, after the last round.
extern "C" __global__ void xor_list(Round round, u64 first, u64 count, u32* leaves) {
  const u64 thread = thread_index(), place = first + thread;
  if (thread >= count) return;
  const Parents root = round.levels[(round.height - 1) * round.room + (place >> round.height)];
  leaves[thread] = round.leaf(root, place);
}
