//! Runs a query to its last row, on every partition at once.

use std::sync::Arc;
use std::time::Instant;

use bytefusion::{Device, Settings};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

pub const RUNS: usize = 3;

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// A whole result, whatever the order of its rows.
#[derive(Debug, Default)]
pub struct Digest {
    hash: u64,
    float_sum: f64,
}

impl Digest {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(batch.columns(), &RandomState::default(), &mut hashes)?;
        self.hash = hashes.into_iter().fold(self.hash, u64::wrapping_add);
        if let Some(floats) = batch.column(0).as_primitive_opt::<Float64Type>() {
            self.float_sum += floats.values().iter().sum::<f64>();
        }
        Ok(())
    }

    pub fn is_exactly(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// A baseline rounds its floats in its own way.
    pub fn is_near(&self, other: &Self) -> bool {
        self.is_exactly(other) || (self.float_sum / other.float_sum - 1.0).abs() < 1e-9
    }
}

pub struct Session {
    ctx: SessionContext,
    pub fuses: bool,
    pub reads_pages: bool,
}

impl Session {
    /// A session with these partitions as its table `t`.
    pub fn new(partitions: Vec<Vec<RecordBatch>>) -> Result<Self> {
        let ctx = SessionContext::new();
        ctx.register_table(
            "t",
            Arc::new(MemTable::try_new(partitions[0][0].schema(), partitions)?),
        )?;
        crate::baselines::register(&ctx);
        Ok(Self::over(ctx))
    }

    pub fn over(ctx: SessionContext) -> Self {
        Self { ctx, fuses: true, reads_pages: true }
    }

    pub async fn digest(&self, device: Device, sql: &str) -> Result<Digest> {
        self.run(device, sql, Digest::add).await
    }

    /// Seconds from the SQL text to the last batch.
    pub async fn time(&self, device: Device, sql: &str) -> Result<f64> {
        let start = Instant::now();
        self.run(device, sql, |_, _| Ok(())).await?;
        Ok(start.elapsed().as_secs_f64())
    }

    async fn run(
        &self,
        device: Device,
        sql: &str,
        take: fn(&mut Digest, &RecordBatch) -> Result<()>,
    ) -> Result<Digest> {
        let settings = Settings::from_env()?.with_device(device).with_fusion(self.fuses);
        bytefusion::register(&self.ctx, settings.with_parquet_pages(self.reads_pages))?;
        let plan = self.ctx.sql(sql).await?.create_physical_plan().await?;
        let tasks: Vec<_> = execute_stream_partitioned(plan, self.ctx.task_ctx())?
            .into_iter()
            .map(|partition| {
                tokio::spawn(
                    partition.try_fold(Digest::default(), move |mut digest, batch| async move {
                        take(&mut digest, &batch).map(|()| digest)
                    }),
                )
            })
            .collect();
        let mut whole = Digest::default();
        for task in tasks {
            let part = task.await.expect("a partition panicked")?;
            whole.hash = whole.hash.wrapping_add(part.hash);
            whole.float_sum += part.float_sum;
        }
        Ok(whole)
    }
}
