//! bytefusion inside an app's own DataFusion session, through SQL and through the DataFrame API.

use bytefusion::functions::{encoding_name, entropy, try_snappy_decode};
use bytefusion::{Settings, WithBytefusion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::from_env()?.with_device_memory(2 << 30).without_readers();
    let state =
        SessionStateBuilder::new().with_default_features().with_bytefusion(settings).build();
    let ctx = SessionContext::from(state);
    ctx.register_parquet("sample", "sql/sample.parquet", ParquetReadOptions::new()).await?;

    ctx.sql("SELECT count(*) AS payloads, entropy_agg(payload) AS entropy FROM sample")
        .await?
        .show()
        .await?;

    let body = coalesce(vec![try_snappy_decode(col("payload")), col("payload")]);
    ctx.table("sample")
        .await?
        .filter(entropy(body.clone()).lt(lit(6.0)))?
        .select(vec![col("name"), encoding_name(body).alias("encoding")])?
        .show()
        .await
}
