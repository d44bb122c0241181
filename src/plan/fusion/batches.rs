//! What a plan shows of the batches that reach a stretch.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{ExecutionPlanProperties, StatisticsArgs};

use super::Plan;
use crate::readers;

/// A smaller table is not worth more threads.
const MIN_SPREAD_BYTES: usize = 4 << 20;

/// With rows like these, a full batch has over a hundred megabytes.
const HEAVY_ROW_BYTES: usize = 16 << 10;

pub(super) struct Batches {
    /// Whether a filter should pass them on as they are, instead of gathering them into full ones.
    pub are_heavy: bool,
    /// How many threads may share one. That is 1 unless they are too few for half of the cores.
    pub threads: usize,
}

impl Batches {
    pub fn of(input: &Plan, config: &ConfigOptions) -> Result<Self> {
        let statistics =
            StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
        let rows = statistics.num_rows.get_value().copied();
        let bytes = statistics.total_byte_size.get_value().copied();
        let (is_reader, partitions) =
            (readers::is_scan(input), input.output_partitioning().partition_count());

        let source = input.downcast_ref().map(DataSourceExec::data_source);
        let busy = match source.and_then(|source| source.downcast_ref::<MemorySourceConfig>()) {
            Some(table) => table.partitions().iter().filter(|batches| !batches.is_empty()).count(),
            None if is_reader => partitions,
            None => rows.map_or(partitions, |rows| {
                partitions.min(rows.div_ceil(config.execution.batch_size.get()))
            }),
        };
        let cores = config.execution.target_partitions;
        let is_small = rows.is_some_and(|rows| rows < 2)
            || bytes.is_some_and(|bytes| bytes < MIN_SPREAD_BYTES);
        Ok(Self {
            are_heavy: is_reader
                || rows
                    .zip(bytes)
                    .is_some_and(|(rows, bytes)| bytes / rows.max(1) >= HEAVY_ROW_BYTES),
            threads: if 2 * busy <= cores && !is_small { cores } else { 1 },
        })
    }
}

pub(super) fn as_dealer(plan: &Plan) -> Option<&RepartitionExec> {
    plan.downcast_ref::<RepartitionExec>().filter(|node| {
        matches!(node.partitioning(), Partitioning::RoundRobinBatch(_)) && !node.preserve_order()
    })
}

/// Whether it passes on some or all rows of its input, and reads no column.
pub(super) fn only_moves_rows(plan: &Plan) -> bool {
    as_dealer(plan).is_some()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
}

/// `read_blob` has fewer partitions than cores only if each is a single batch. Dealing those out
/// again would just merge them.
pub(super) fn without_idle_repartition(plan: Plan) -> Plan {
    let input = as_dealer(&plan).map(|node| Arc::clone(node.input()));
    input.filter(readers::is_blob_scan).unwrap_or(plan)
}
