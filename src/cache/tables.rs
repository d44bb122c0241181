//! Tells which rows of a table in memory a batch is. Its scan gives each partition's batches in order,
//! but cuts large ones, and a slice is another array.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;

use super::{CachedColumn, Origin, Owner, ROW_BITS};
use crate::session::SessionOptions;

pub(crate) fn memory_source(plan: &Arc<dyn ExecutionPlan>) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// The columns of such a scan that a pipeline has as its sources.
#[derive(Debug)]
pub(crate) struct CachedTable {
    /// Each with its place among the scan's results, and its arrays in all batches that have rows.
    columns: Vec<(usize, Vec<ArrayRef>, Arc<CachedColumn>)>,
    /// The first of those batches in each partition.
    firsts: Vec<usize>,
}

impl CachedTable {
    /// `None` for any other plan, or if the session keeps nothing.
    pub fn new(
        session: &SessionOptions,
        scan: &Arc<dyn ExecutionPlan>,
        sources: &[usize],
    ) -> Option<Arc<Self>> {
        let table =
            memory_source(scan).filter(|_| session.settings.caches() && !sources.is_empty())?;
        let (mut batches, mut firsts) = (Vec::new(), Vec::new());
        for partition in table.partitions() {
            firsts.push(batches.len());
            batches.extend(partition.iter().filter(|batch| batch.num_rows() > 0));
        }
        let column = |&source: &usize| {
            let index = table.projection().as_ref().map_or(source, |kept| kept[source]);
            let arrays: Vec<_> =
                batches.iter().map(|batch| Arc::clone(batch.column(index))).collect();
            let cached = CachedColumn::new(
                session,
                scan.schema().field(source).name(),
                arrays.iter().map(Owner::Array),
            )?;
            Some((source, arrays, cached))
        };
        Some(Arc::new(Self { columns: sources.iter().map(column).collect::<Option<_>>()?, firsts }))
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|(_, _, column)| column.name.clone()).collect()
    }

    /// Gives an origin for each source of each morsel of a partition, which it must see in order. It gives
    /// none once the batches are not the table's, as after another rule has changed the scan.
    pub fn origins(self: Arc<Self>, partition: usize) -> impl FnMut(&[RecordBatch]) -> Vec<Origin> {
        let mut next = self.firsts.get(partition).map(|&first| (first, 0));
        move |batches| {
            let mut address = |batch: &RecordBatch| {
                let ((place, row), rows) = (next.take()?, batch.num_rows());
                let mut length = 0;
                for (source, arrays, _) in &self.columns {
                    let whole = arrays.get(place).filter(|whole| row + rows <= whole.len())?;
                    let own = batch.column(*source);
                    (Arc::ptr_eq(whole, own)
                        || whole.slice(row, rows).to_data().ptr_eq(&own.to_data()))
                    .then_some(())?;
                    length = whole.len();
                }
                next =
                    Some(if row + rows == length { (place + 1, 0) } else { (place, row + rows) });
                let start = (place as u64) << ROW_BITS | row as u64;
                Some(start..start + rows as u64)
            };
            let Some(addresses) = batches.iter().map(&mut address).collect::<Option<Vec<_>>>()
            else {
                return Vec::new();
            };
            self.columns.iter().map(|(_, _, column)| column.look_up(addresses.clone())).collect()
        }
    }
}
