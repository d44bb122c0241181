//! What a plan shows of the batches that reach a stretch.

use std::time::Duration;

use datafusion::common::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{ExecutionPlanProperties, StatisticsArgs};

use super::Plan;
use crate::cache::memory_source;
use crate::readers;

/// A smaller table is not worth more threads.
const MIN_SPREAD_BYTES: usize = 4 << 20;

/// With rows like these, a full batch has over a hundred megabytes.
const HEAVY_ROW_BYTES: usize = 16 << 10;

/// From this size on, a session with a cache is taken to want it filled.
const MIN_CACHED_BYTES: u64 = 64 << 20;

pub(super) struct Batches {
    /// About how much they hold, or 0 if that is not known.
    bytes: u64,
    /// Whether a filter should pass them on as they are, instead of gathering them into full ones.
    pub are_heavy: bool,
    /// Whether half of the cores would get none, even if they are dealt out.
    pub are_too_few: bool,
    /// How many partitions are expected to have any.
    pub busy_partitions: usize,
}

impl Batches {
    pub fn of(input: &Plan, dealer: Option<&Plan>, config: &ConfigOptions) -> Result<Self> {
        let statistics =
            StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
        let rows = statistics.num_rows.get_value().copied();
        let bytes = statistics.total_byte_size.get_value().copied();
        let (is_reader, partitions) =
            (readers::is_scan(input), input.output_partitioning().partition_count());

        let table = memory_source(input);
        let filled =
            table.map(|table| table.partitions().iter().filter(|batches| !batches.is_empty()));
        let batches =
            rows.map_or(usize::MAX, |rows| rows.div_ceil(config.execution.batch_size.get()));
        let busy_partitions = filled.map_or(partitions, Iterator::count);
        let at_once = match dealer {
            _ if is_reader => partitions,
            Some(dealer) => batches.min(dealer.output_partitioning().partition_count()),
            None if table.is_some() => busy_partitions,
            None => batches.min(partitions),
        };
        let is_small = rows.is_some_and(|rows| rows < 2)
            || bytes.is_some_and(|bytes| bytes < MIN_SPREAD_BYTES);
        Ok(Self {
            bytes: bytes.map_or_else(|| stored_bytes(input), |bytes| bytes as u64),
            are_heavy: is_reader
                || rows
                    .zip(bytes)
                    .is_some_and(|(rows, bytes)| bytes / rows.max(1) >= HEAVY_ROW_BYTES),
            are_too_few: 2 * at_once <= config.execution.target_partitions && !is_small,
            busy_partitions,
        })
    }

    /// How long the cores would take for this many passes, at about a nanosecond a byte. What can be
    /// cached is expected to be read again and again.
    pub fn cpu_time(&self, passes: usize, is_cached: bool, config: &ConfigOptions) -> Duration {
        match is_cached && self.bytes >= MIN_CACHED_BYTES {
            true => Duration::MAX,
            false => Duration::from_nanos(
                self.bytes.saturating_mul(passes as u64)
                    / config.execution.target_partitions.max(1) as u64,
            ),
        }
    }
}

/// Of a scan's files, since Parquet tells no size for a column of bytes. A reader is too slow to count.
fn stored_bytes(input: &Plan) -> u64 {
    let source = input.downcast_ref().map(DataSourceExec::data_source);
    let scan = source
        .and_then(|source| source.downcast_ref::<FileScanConfig>())
        .filter(|_| !readers::is_scan(input));
    scan.iter()
        .flat_map(|scan| &scan.file_groups)
        .flat_map(|group| group.iter())
        .map(|file| file.effective_size())
        .sum()
}

/// Whether it deals the batches of its input out to more partitions.
pub(super) fn is_dealer(plan: &Plan) -> bool {
    plan.downcast_ref::<RepartitionExec>().is_some_and(|node| {
        matches!(node.partitioning(), Partitioning::RoundRobinBatch(_)) && !node.preserve_order()
    })
}
