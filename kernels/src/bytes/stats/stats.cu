// The tally of each row, from one pass over its bytes.
//
// A team surveys one span, each lane taking eight bytes at a time and looking at the eight after
// them. `stats_tiles` gives a warp to each tile of the long rows, and `stats_rows` then a team to
// each row. Counts, products and UTF-8 sequences belong to the byte that they start at, so they are
// plain sums however a row is cut. Only runs of NULs have to be joined in order.

#include "bytes/counts.cuh"
#include "device/words.cuh"

// From the first byte that is not NUL to just past the last, in a word or a span. It is empty if
// all are NUL.
template <class Position>
struct Extent {
  Position begin, end;
};

// The runs of NULs are the gaps between consecutive extents.
template <class Position>
struct Gaps {
  // Of all the extents so far, and the same in each lane.
  Extent<Position> all{};
  // Of those that this lane has seen.
  Position longest = 0;

  // The whole team calls this, with an extent in each lane.
  __device__ void add(const Team& team, Extent<Position> own) {
    const u32 votes = team.ballot(own.begin < own.end);
    if (votes == 0) return;
    const u32 before = votes & ((1u << team.rank) - 1);
    const Position previous = team.from(31 - __clz(before), own.end);
    if (own.begin < own.end) longest = max(longest, own.begin - (before ? previous : all.end));
    if (all.end == 0) all.begin = team.from(__ffs(votes) - 1, own.begin);
    all.end = team.from(31 - __clz(votes), own.end);
  }

  __device__ Position longest_within(const Team& team, Position length) const {
    return max(team.greatest(longest), length - all.end);
  }
};

// What a span or a row has besides its counts.
struct Sums {
  u64 products, whole_sequences, continued, null_run;
};

struct Survey {
  const u32* counts;
  Sums sums;
  // From the start of the span.
  Extent<u32> extent;
};

// Adds each byte of `a` times the same byte of `b`. NVRTC declares `__dp4a` but does not define it.
__device__ inline u32 add_products(u32 sum, u64 a, u64 b) {
  asm("dp4a.u32.u32 %0, %1, %2, %0; dp4a.u32.u32 %0, %3, %4, %0;"
      : "+r"(sum)
      : "r"(u32(a)), "r"(u32(b)), "r"(u32(a >> 32)), "r"(u32(b >> 32)));
  return sum;
}

__device__ inline Survey survey(const Team& team, Span span) {
  u32* counts = team.cleared_shared(BINS);
  const u32 length = span.end - span.begin;
  const u32 readable = min(span.value.length - span.begin, length + 16ull);
  u32 products = 0, whole_sequences = 0, continued = 0;
  Gaps<u32> gaps;
  for (u32 first = 0; first < length; first += 8 * team.lanes) {
    const u32 at = first + 8 * team.rank;
    Extent<u32> extent{};
    if (at < length) {
      const u8* bytes = span.value.data + span.begin + at;
      const u32 left = readable - at;
      u64 word = load_word(bytes), next = load_word(bytes + 8), nulls = equal(word, 0);
      // A zero adds to no product and continues no sequence.
      if (left < 16) {
        word = padded(word, left, 0);
        next = padded(next, max(left, 8u) - 8, 0);
        nulls = padded(nulls, left, 0);
      }
      count_word(counts, word, left);
      products = add_products(products, word, slide(word, next, 1));
      if (word & HIGH_BITS) {
        const Utf8Leads leads(word, next);
        whole_sequences += __popcll(leads.whole[0] | leads.whole[1] | leads.whole[2]);
        continued += __popcll(leads.reach[0] | leads.reach[1] >> 1 | leads.reach[2] >> 2);
      }
      if (word != 0) {
        extent = {at + (__ffsll(word) - 1) / 8, at + 8 - __clzll(word) / 8};
        for (u32 run = 1; nulls != 0; nulls &= nulls << 8) gaps.longest = max(gaps.longest, run++);
      }
    }
    gaps.add(team, extent);
  }
  team.sync();
  const Sums sums{team.sum(products), team.sum(whole_sequences), team.sum(continued),
                  gaps.longest_within(team, length)};
  return {counts, sums, gaps.all};
}

// One for each tile.
struct Slot {
  // The totals of the long row that starts in the tile.
  u64 counts[BINS];
  Sums sums;
  // Of the tile's part of that row, and of the row that reaches into it. They count from the row's
  // start.
  Extent<u64> starting, continuing;
};
constexpr u32 SLOT_BYTES = 2112;
static_assert(sizeof(Slot) == SLOT_BYTES);

extern "C" __global__ void stats_tiles(Column column, Slot* slots) {
  const Team team{};
  column.for_each_long_span(team.index, [&](u64 row, Span span) {
    const Survey part = survey(team, span);
    Slot &totals = slots[column.long_row_slot(row)], &own = slots[team.index];
    add_counts(team, part.counts, totals.counts);
    if (team.rank != 0) return;
    atomicAdd(&totals.sums.products, part.sums.products);
    atomicAdd(&totals.sums.whole_sequences, part.sums.whole_sequences);
    atomicAdd(&totals.sums.continued, part.sums.continued);
    atomicMax(&totals.sums.null_run, part.sums.null_run);
    (&totals == &own ? own.starting : own.continuing) = {span.begin + part.extent.begin,
                                                         span.begin + part.extent.end};
  });
}

// Mirrored in mod.rs.
struct Tally {
  u64 length;
  double entropy;
  u64 distinct, sum, squares, products, count_squares[2];
  u64 printable, controls, null_run, characters, continued;
};
constexpr u32 TALLY_BYTES = 104;
static_assert(sizeof(Tally) == TALLY_BYTES);

// All sums of a short row fit 32 bits.
template <class Square, class Count>
__device__ Tally finish(const Team& team, Value value, const Count* counts, Sums sums) {
  Count distinct = 0, sum = 0, squares = 0, printable = 0, controls = 0, ascii = 0;
  Square count_squares = 0;
  for (u32 byte = team.rank; byte < BINS; byte += team.lanes) {
    const Count count = counts[byte];
    distinct += count != 0;
    sum += byte * count;
    squares += byte * byte * count;
    count_squares += Square(count) * count;
    if (byte >= 0x20 && byte < 0x7f) printable += count;
    if (byte < 0x20 && byte != '\t' && byte != '\n' && byte != '\r') controls += count;
    if (byte < 0x80) ascii += count;
  }
  const u128 all_squares = team.sum(count_squares);
  const u32 around = value.length == 0 ? 0 : value.data[0] * value.data[value.length - 1];
  return {value.length,
          entropy(team, counts, value.length),
          team.sum(distinct),
          team.sum(sum),
          team.sum(squares),
          sums.products + around,
          {u64(all_squares), u64(all_squares >> 64)},
          team.sum(printable),
          team.sum(controls),
          sums.null_run,
          team.sum(ascii) + sums.whole_sequences,
          sums.continued};
}

__device__ inline Tally tally_long(const Team& team, Column column, u64 row, const Slot* slots) {
  const Value value = column.value(row);
  const u64 first = column.long_row_slot(row), last = (column.start(row + 1) - 1) / TILE_BYTES;
  Gaps<u64> gaps;
  for (u64 tile = first + team.rank; tile - team.rank <= last; tile += team.lanes) {
    gaps.add(team, tile > last     ? Extent<u64>{}
                   : tile == first ? slots[tile].starting
                                   : slots[tile].continuing);
  }
  Sums sums = slots[first].sums;
  sums.null_run = max(sums.null_run, gaps.longest_within(team, value.length));
  return finish<u128>(team, value, slots[first].counts, sums);
}

extern "C" __global__ void stats_rows(Column column, const Slot* slots, Tally* tallies) {
  const Team team{};
  const u64 row = team.index;
  if (row >= column.rows) return;
  const Value value = column.value(row);
  Tally tally;
  if (value.is_long()) {
    tally = tally_long(team, column, row, slots);
  } else {
    const Survey whole = survey(team, Span::whole(value));
    tally = finish<u32>(team, value, whole.counts, whole.sums);
  }
  if (team.rank == 0) tallies[row] = tally;
}
