// Encoding detection, in two steps.
//
// The evidence decides most rows. Then each row that it left undecided gets a warp, in which each
// lane keeps the costs of eight candidates. A step has two kernels: `_tiles` gives a warp to each
// tile of the long rows, and `_rows` runs after it, with a team for each row.

#include "encoding/evidence.cuh"
#include "encoding/statistics.cuh"

extern "C" __global__ void evidence_tiles(Column column, u64* slots) {
  tally_tiles<Bytes>(column, slots);
  tally_tiles<Units>(column, slots);
}

extern "C" __global__ void evidence_rows(Column column, const u64* slots, const Tables* tables,
                                         Verdict* verdicts) {
  const Team team{};
  if (team.index >= column.rows) return;
  const Verdict verdict = by_evidence(Row(team, column, slots), tables->model);
  if (team.rank == 0) verdicts[team.index] = verdict;
}

extern "C" __global__ void histogram_rule_tiles(Column column, u64* slots) {
  tally_tiles<Histogram>(column, slots);
}

extern "C" __global__ void histogram_rule_rows(Column column, const u64* slots, Verdict* verdicts) {
  const Team team{};
  if (team.index >= column.rows) return;
  const u8 id = by_histogram(Row(team, column, slots));
  if (team.rank == 0) verdicts[team.index] = {id, CERTAIN};
}

extern "C" __global__ void statistics_tiles(Column column, Survey* surveys,
                                            const Verdict* verdicts) {
  const Crew warp(Warp{});
  column.for_each_long_span(warp.index, [&](u64 row, Span span) {
    if (verdicts[row].id != UNDECIDED) return;
    const Survey part = Survey::of(warp, span);
    if (warp.rank == 0) surveys[column.long_row_slot(row)].merge(part);
  });
}

extern "C" __global__ void statistics_rows(Column column, const Survey* surveys,
                                           const Tables* tables, Verdict* verdicts) {
  const Crew warp(Warp{});
  const u64 row = warp.index;
  if (row >= column.rows || verdicts[row].id != UNDECIDED) return;
  const Value value = column.value(row);
  const Survey survey =
      value.is_long() ? surveys[column.long_row_slot(row)] : Survey::of(warp, Span::whole(value));
  const Verdict verdict = by_statistics(warp, value, verdicts[row].lead, survey, *tables);
  if (warp.rank == 0) verdicts[row] = verdict;
}

// Runs once on each GPU, with a warp for each row of costs.
extern "C" __global__ void expand_costs(Tables* tables, u32 rows) {
  const Warp warp{};
  const u32 row = warp.index;
  if (row >= rows) return;
  const Model& model = tables->model;
  u64 costs = 0;
  for (u32 slot = 0; slot < LANE_CANDIDATES; ++slot) {
    const u32 candidate = slot * WARP_LANES + warp.rank;
    const u64 cost = row < PAIRS ? model.pair_cost(candidate, row >> 8, row)
                                 : model.presence[row - PAIRS][candidate];
    costs |= cost << (8 * slot);
  }
  tables->costs[row][warp.rank] = costs;
}
