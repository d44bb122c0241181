//! Verifies the checksums of the pages that DataFusion's own scan fetches.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::Header;
use bytes::Bytes;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileReaderFactory, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;

use super::{Plan, footer};

/// The rule that has each Parquet scan do so. It comes after the pipeline's, which verifies its own
/// pages.
#[derive(Debug)]
pub struct PageChecksums;

impl PhysicalOptimizerRule for PageChecksums {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let replace = |node: Plan| {
            let scan = node.downcast_ref::<DataSourceExec>();
            let Some((config, source)) =
                scan.and_then(|scan| scan.downcast_to_file_source::<ParquetSource>())
            else {
                return Ok(Transformed::no(node));
            };
            let mut config = config.clone();
            config.file_source = Arc::new(verifying(source.clone(), &config.object_store_url));
            Ok(Transformed::yes(DataSourceExec::from_data_source(config) as _))
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "bytefusion_page_checksums"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(super) fn verifying(source: ParquetSource, store: &ObjectStoreUrl) -> ParquetSource {
    match source.parquet_file_reader_factory().cloned() {
        Some(inner) => source.with_parquet_file_reader_factory(Arc::new(Verifying {
            inner,
            name: store.to_string(),
        })),
        None => source,
    }
}

/// A reader with the name of its file, or their factory with that of its store.
#[derive(Debug)]
struct Verifying<T> {
    inner: T,
    name: String,
}

impl ParquetFileReaderFactory for Verifying<Arc<dyn ParquetFileReaderFactory>> {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let name = format!("{}{}", self.name, file.path());
        Ok(Box::new(Verifying {
            inner: self.inner.create_reader(partition, file, footer_bytes, metrics)?,
            name,
        }))
    }
}

/// Where the body of the first page that fails its checksum is, and how it does. The scan fetches whole
/// chunks or whole pages, and says itself what is wrong with a header.
fn first_failure(start: u64, bytes: &[u8]) -> Option<(u64, String)> {
    let mut at = start;
    loop {
        let header = Header::parse(&bytes[(at - start) as usize..], at)?;
        let body =
            bytes.get((header.body.start - start) as usize..(header.body.end - start) as usize)?;
        if let Err(cause) = header.verify(body) {
            return Some((header.body.start, cause));
        }
        at = header.body.end;
    }
}

impl Verifying<Box<dyn AsyncFileReader + Send>> {
    async fn verify(&mut self, start: u64, bytes: &[u8]) -> ParquetResult<()> {
        let Some((at, cause)) = first_failure(start, bytes) else { return Ok(()) };
        let footer = footer::read(self.inner.as_mut()).await?;
        let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let Some(chunk) = chunks
            .find(|chunk| footer::bytes_of(chunk).is_some_and(|bytes| bytes.contains(&start)))
        else {
            return Ok(());
        };
        let (column, file) = (chunk.column_path().string(), &self.name);
        Err(ParquetError::General(format!(
            "column '{column}' of {file}: the page at byte {at} is corrupt: {cause}"
        )))
    }
}

impl AsyncFileReader for Verifying<Box<dyn AsyncFileReader + Send>> {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        Box::pin(async move {
            let bytes = self.inner.get_bytes(range.clone()).await?;
            self.verify(range.start, &bytes).await.map(|()| bytes)
        })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            let all = self.inner.get_byte_ranges(ranges.clone()).await?;
            for (range, bytes) in ranges.iter().zip(&all) {
                self.verify(range.start, bytes).await?;
            }
            Ok(all)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        self.inner.get_metadata(options)
    }
}
