//! Runs a query to its last row, on every partition at once.

use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Instant;

use bytefusion::{Device, Settings};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

pub const RUNS: usize = 3;

/// A query is not repeated once its runs have taken this long.
const LONG_SECONDS: f64 = 3.0;

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// A whole result, whatever the order of its rows.
#[derive(Debug, Default)]
pub struct Digest {
    hash: u64,
    hash_without_floats: u64,
    float_sum: f64,
}

impl Digest {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let hash = |columns: &[ArrayRef]| -> Result<u64> {
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(columns, &RandomState::default(), &mut hashes)?;
            Ok(hashes.into_iter().fold(0, u64::wrapping_add))
        };
        let (floats, others): (Vec<_>, Vec<_>) =
            batch.columns().iter().cloned().partition(|column| column.data_type().is_floating());
        let all = hash(batch.columns())?;
        self.merge(Self {
            hash: all,
            hash_without_floats: if floats.is_empty() { all } else { hash(&others)? },
            float_sum: floats
                .iter()
                .flat_map(|floats| floats.as_primitive::<Float64Type>().values())
                .sum(),
        });
        Ok(())
    }

    fn merge(&mut self, part: Self) {
        self.hash = self.hash.wrapping_add(part.hash);
        self.hash_without_floats = self.hash_without_floats.wrapping_add(part.hash_without_floats);
        self.float_sum += part.float_sum;
    }

    pub fn is_exactly(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// A baseline rounds its floats in its own way, and `avg` adds them in any order.
    pub fn is_near(&self, other: &Self) -> bool {
        let floats_are_near = (self.float_sum / other.float_sum - 1.0).abs() < 1e-9;
        self.is_exactly(other)
            || (floats_are_near && self.hash_without_floats == other.hash_without_floats)
    }
}

pub struct Session {
    ctx: SessionContext,
    pub fuses: bool,
    pub reads_pages: bool,
    pub cache_bytes: u64,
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
        Self { ctx, fuses: true, reads_pages: true, cache_bytes: 0 }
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

    /// Ends a table's row with the seconds on the GPU, `auto` and the CPU, whose results must agree.
    pub async fn print_each_device(&self, sql: &str, has_gpu: bool) -> Result<()> {
        let mut wanted = None;
        for device in [Device::Gpu, Device::Auto, Device::Cpu] {
            if device == Device::Gpu && !has_gpu {
                print!(" |");
                continue;
            }
            let mut times = Vec::new();
            while times.len() < RUNS && times.iter().sum::<f64>() < LONG_SECONDS {
                let start = Instant::now();
                let found = self.digest(device, sql).await?;
                times.push(start.elapsed().as_secs_f64());
                assert!(
                    *wanted.get_or_insert(found.hash) == found.hash,
                    "{sql} differs on {device}"
                );
            }
            print!(" {:.2} |", median(times));
            stdout().flush()?;
        }
        println!();
        Ok(())
    }

    /// The bytes that all queries so far have sent to the GPU, and fetched from it.
    pub async fn traffic(&self) -> Result<[i64; 2]> {
        let sql =
            "SELECT CAST(sum(bytes_to_device) AS BIGINT), CAST(sum(bytes_from_device) AS BIGINT)
                   FROM bytefusion_stats()";
        let totals = self.ctx.sql(sql).await?.collect().await?.remove(0);
        Ok([0, 1].map(|place| totals.column(place).as_primitive::<Int64Type>().value(0)))
    }

    async fn run(
        &self,
        device: Device,
        sql: &str,
        take: fn(&mut Digest, &RecordBatch) -> Result<()>,
    ) -> Result<Digest> {
        let settings = Settings::from_env()?.with_device(device).with_fusion(self.fuses);
        bytefusion::register(
            &self.ctx,
            settings.with_parquet_pages(self.reads_pages).with_device_cache(self.cache_bytes),
        )?;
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
            whole.merge(task.await.expect("a partition panicked")?);
        }
        Ok(whole)
    }
}
