// Decodes the pieces that headers.cuh lists: runs of elements, each with its room in the output.
//
// A warp decodes a piece of up to 64 KiB. A larger one would keep its warp busy long after the
// others, so it is first tried in fragments of that size, which most encoders compress separately:
//
// 1. snappy_link: a warp for each tile of compressed bytes guesses where its first element starts,
//    and reads on until it meets the guess of a later tile.
// 2. snappy_chain: a warp for each large piece follows these links from the true start. It reads
//    for itself wherever a guess was wrong, and so learns each tile's place in the output.
// 3. snappy_cut: the tiles that hold a 64 KiB mark find the element that starts there.
// 4. snappy_decode: a warp decodes the elements between two cuts, or a small piece.
// 5. snappy_whole: if an element or a copy crossed a mark, one warp decodes that piece again.
//
// Then snappy_checksums verifies the output. Only verdicts leave the GPU. The CPU explains a bad
// piece, and accepts the same pieces.

#include "device/crc.cuh"
#include "snappy/decoder.cuh"
#include "snappy/headers.cuh"

// A reader that starts at any byte nearly always falls in with the true elements this soon.
constexpr u32 LEAD_BYTES = 224;

// How many tiles a link may span. This bounds the work that wrong guesses can cause.
constexpr u32 MAX_LINK_TILES = 8;

// The decoder mostly waits for copies from far back, so it is held to the 32 registers that let a
// multiprocessor run 64 warps.
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2048 / BLOCK_THREADS)

// `Pieces` and `Splitting` are mirrored in gpu.rs.
struct Pieces {
  const u8* input;
  u8* output;
  const Piece* list;
  Verdict* verdicts;
};

// The elements from the one at `entry`, in this tile, up to `exit`, in a later one.
struct Link {
  u64 entry, exit, output_bytes;
  // Where their output starts, if the link is on the true chain.
  u64 output;
};

struct Splitting {
  // One more than `count`. The last holds the totals.
  const Large* large;
  u64 count;
  Link* links;
  // Where each fragment's elements start. Zeros at first.
  u64* cuts;

  // The large piece that has this tile or fragment, or null if there is none.
  template <u32 Large::*FIRST>
  __device__ const Large* owner(u64 index) const {
    if (index >= large[count].*FIRST) return nullptr;
    u32 low = 0, high = count;
    while (high - low > 1) {
      const u32 middle = (low + high) / 2;
      (large[middle].*FIRST <= index ? low : high) = middle;
    }
    return large + low;
  }
};
static_assert(sizeof(Link) == 32);

constexpr u64 NOWHERE = ~0ull;

// Walks over a piece's elements without decoding them.
struct Skimmer {
  const Warp& warp;
  const u8* in;
  u64 length;

  // Moves `at` to the first element at or after `stop`, and returns the output that it passed.
  __device__ u64 skim(u64& at, u64 stop) const {
    u32 lane_sum = 0;
    u64 wide_sum = 0;
    while (at < stop) {
      const auto add = [&](const Element& element) {
        lane_sum += element.length;
        return true;
      };
      const Exit exit = warp.shared<Window>().read(warp.rank, in + at, stop - at, length - at, add);
      at += exit.consumed;
      wide_sum += exit.wide_length;
    }
    return wide_sum + warp.from(WARP_LANES - 1, inclusive_sum(lane_sum));
  }

  __device__ u64 leave_tile(u64& at) const {
    return skim(at, min((at / LINK_TILE_BYTES + 1) * LINK_TILE_BYTES, length));
  }

  __device__ u64 guess_entry(u64 tile) const {
    if (tile == 0) return 0;
    u64 at = tile * LINK_TILE_BYTES - LEAD_BYTES;
    skim(at, tile * LINK_TILE_BYTES);
    return at;
  }
};

KERNEL snappy_link(Pieces pieces, Splitting splitting) {
  const Warp warp{};
  const Large* large = splitting.owner<&Large::first_tile>(warp.index);
  if (!large) return;
  const Piece& piece = pieces.list[large->piece];
  const Skimmer skimmer{warp, pieces.input + piece.input, piece.input_bytes};

  const u64 tile = warp.index - large->first_tile, entry = skimmer.guess_entry(tile);
  Link link{entry / LINK_TILE_BYTES == tile ? entry : NOWHERE, entry, 0, NOWHERE};
  for (u32 tiles = 0; tiles < MAX_LINK_TILES && link.entry < skimmer.length; ++tiles) {
    link.output_bytes += skimmer.leave_tile(link.exit);
    if (link.exit >= skimmer.length) break;
    if (skimmer.guess_entry(link.exit / LINK_TILE_BYTES) == link.exit) break;
  }
  if (warp.rank == 0) splitting.links[warp.index] = link;
}

KERNEL snappy_chain(Pieces pieces, Splitting splitting) {
  const Warp warp{};
  if (warp.index >= splitting.count) return;
  const Large* large = splitting.large + warp.index;
  const Piece& piece = pieces.list[large->piece];
  const Skimmer skimmer{warp, pieces.input + piece.input, piece.input_bytes};
  Link* links = splitting.links + large->first_tile;
  const u32 tiles = large[1].first_tile - large->first_tile;

  u64 at = 0, produced = 0;
  while (at < skimmer.length) {
    // The lanes hold the next 32 links, so that following them does not wait for memory.
    const u32 first = at / LINK_TILE_BYTES, mine = first + warp.rank;
    Link link = links[min(mine, tiles - 1)];
    while (at < skimmer.length && at / LINK_TILE_BYTES - first < WARP_LANES) {
      const u32 lane = at / LINK_TILE_BYTES - first;
      Link next{at, warp.from(lane, link.exit), warp.from(lane, link.output_bytes), produced};
      if (warp.from(lane, link.entry) != at) {
        next.exit = at;
        next.output_bytes = skimmer.leave_tile(next.exit);
      }
      if (warp.rank == lane) links[mine] = next;
      at = next.exit;
      produced += next.output_bytes;
    }
  }
  const bool adds_up = at == piece.input_bytes && produced == piece.output_bytes;
  if (!adds_up && warp.rank == 0) pieces.verdicts[large->piece].state = DAMAGED;
}

KERNEL snappy_cut(Pieces pieces, Splitting splitting) {
  const Warp warp{};
  const Large* large = splitting.owner<&Large::first_tile>(warp.index);
  if (!large) return;
  const Link link = splitting.links[warp.index];
  if (link.output == NOWHERE || pieces.verdicts[large->piece].state == DAMAGED) return;
  const Piece& piece = pieces.list[large->piece];
  u64* cuts = splitting.cuts + large->first_fragment;

  const u64 last_mark = (link.output + link.output_bytes - 1) / FRAGMENT_BYTES * FRAGMENT_BYTES;
  for (u64 at = link.entry, produced = link.output; produced <= last_mark;) {
    const u8* in = pieces.input + piece.input + at;
    const auto note_cuts = [&](const Element& element) {
      const u32 end = inclusive_sum(element.length);
      const u64 start = produced + end - element.length;
      if (element.is_present && start % FRAGMENT_BYTES == 0) {
        cuts[start / FRAGMENT_BYTES] = at + element.tag_at - u64(in) % 16;
      }
      produced += warp.from(WARP_LANES - 1, end);
      return true;
    };
    const u64 left = link.exit - at;
    const Exit exit = warp.shared<Window>().read(warp.rank, in, left, left, note_cuts);
    at += exit.consumed;
    produced += exit.wide_length;
  }
}

// Elements and the room that they must fill.
struct Run {
  const u8* in;
  u64 length;
  u8* out;
  u32 room;

  __device__ Run(const Pieces& pieces, const Piece& piece)
      : in(pieces.input + piece.input),
        length(piece.input_bytes),
        out(pieces.output + piece.output),
        room(piece.output_bytes) {}

  __device__ bool decode(const Warp& warp) const {
    return warp.shared<Decoder>().decode(warp.rank, in, length, out, room);
  }

  // The room is downloaded with its neighbours, and must not carry what the memory held before.
  __device__ void clear(const Warp& warp) const {
    __syncwarp();
    clear_bytes(warp.rank, out, room);
  }
};

// The first warps take the fragments of large pieces, and the others a small piece each.
KERNEL snappy_decode(Pieces pieces, Splitting splitting, u64 fragments, u64 piece_count) {
  const Warp warp{};
  if (warp.index >= fragments + piece_count) return;
  const bool is_fragment = warp.index < fragments;
  const Large* large = is_fragment ? splitting.owner<&Large::first_fragment>(warp.index) : nullptr;
  const u32 index = is_fragment ? large->piece : warp.index - fragments;
  const Piece& piece = pieces.list[index];
  State& state = pieces.verdicts[index].state;

  Run run(pieces, piece);
  if (is_fragment) {
    if (state == DAMAGED) return;
    const u32 before = (warp.index - large->first_fragment) * FRAGMENT_BYTES;
    const bool is_last = run.room - before <= FRAGMENT_BYTES;
    const u64 start = splitting.cuts[warp.index];
    const u64 end = is_last ? run.length : splitting.cuts[warp.index + 1];
    const bool has_cuts = (start > 0 || before == 0) && end > start;
    run.in += start;
    run.length = has_cuts ? end - start : 0;
    run.out += before;
    run.room = min(run.room - before, FRAGMENT_BYTES);
  } else {
    if (run.room > FRAGMENT_BYTES) return;
    if (warp.rank == 0) pieces.verdicts[index] = {};
    if (piece.is_stored) return copy_bytes(warp.rank, run.in, run.out, run.room);
  }

  if (run.decode(warp)) return;
  if (warp.rank == 0) state = is_fragment ? NEEDS_WHOLE : DAMAGED;
  run.clear(warp);
}

KERNEL snappy_whole(Pieces pieces, Splitting splitting) {
  const Warp warp{};
  if (warp.index >= splitting.count) return;
  const u32 index = splitting.large[warp.index].piece;
  const Run run(pieces, pieces.list[index]);
  State& state = pieces.verdicts[index].state;
  if (state == SOUND) return;

  const bool is_sound = state == NEEDS_WHOLE && run.decode(warp);
  __syncwarp();
  if (warp.rank == 0) state = is_sound ? SOUND : DAMAGED;
  if (!is_sound) run.clear(warp);
}

KERNEL snappy_checksums(Pieces pieces, const CheckedSpan* spans, u64 count) {
  const Warp warp{};
  if (warp.index >= count) return;
  const CheckedSpan span = spans[warp.index];
  const Piece& piece = pieces.list[span.piece];
  const u8* data = pieces.output + piece.output;
  u32 share = CRCS[span.is_castagnoli].share(warp.rank, data, piece.output_bytes, span.spans_after);
  if (span.spans_after == 0) share ^= ~span.expected;
  if (warp.rank == 0) atomicXor(&pieces.verdicts[span.piece].residue, share);
}
