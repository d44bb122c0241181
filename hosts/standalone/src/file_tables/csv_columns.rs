//! Infers the columns of CSV files.
//!
//! DataFusion cuts a file into chunks for that, at times inside quotes. So it gets the first records
//! of each file as one chunk.

use std::sync::Arc;

use async_trait::async_trait;
use csv_core::{ReadFieldResult, ReaderBuilder};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::datasource::file_format::csv::{CsvFormat, CsvFormatFactory};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{DEFAULT_SCHEMA_INFER_MAX_RECORD, FileFormatFactory};
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

/// `CREATE EXTERNAL TABLE ... STORED AS CSV`.
#[derive(Debug)]
pub(crate) struct CsvTables;

#[async_trait]
impl TableProviderFactory for CsvTables {
    async fn create(
        &self,
        state: &dyn Session,
        statement: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        if !statement.schema.fields().is_empty() {
            return DefaultTableFactory::new().create(state, statement).await;
        }
        // DataFusion finds the files and partitions, and reads only a header.
        let mut untyped = statement.clone();
        untyped.options.insert("format.schema_infer_max_rec".into(), "0".into());
        let untyped = DefaultTableFactory::new().create(state, &untyped).await?;
        let untyped: &ListingTable = untyped.downcast_ref().expect("CSV files make a listing");
        let (paths, mut options) = (untyped.table_paths().clone(), untyped.options().clone());
        options.format = CsvFormatFactory::new().create(state, &statement.options)?;

        let (store, mut files) = (state.runtime_env().object_store(&paths[0])?, Vec::new());
        for path in &paths {
            let listed = path.list_all_files(state, &store, &options.file_extension).await?;
            files.extend(listed.try_collect::<Vec<_>>().await?);
        }
        files.retain(|file| file.size > 0);
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        let csv = options.format.downcast_ref().expect("its factory made it");
        let schema = infer(state, &store, csv, &files).await?;
        let config = ListingTableConfig::new_with_multi_paths(paths).with_listing_options(options);
        let table = ListingTable::try_new(config.with_schema(schema))?;
        Ok(Arc::new(table.with_definition(statement.definition.clone())))
    }
}

pub(super) async fn infer(
    state: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    csv: &CsvFormat,
    files: &[ObjectMeta],
) -> Result<SchemaRef> {
    let mut records = csv.options().schema_infer_max_rec.unwrap_or(DEFAULT_SCHEMA_INFER_MAX_RECORD);
    let mut schemas = Vec::new();
    for file in files {
        let head = head(store, csv, file, records.saturating_add(1)).await?;
        let chunks = stream::iter((!head.is_empty()).then(|| Ok(head.into())));
        let (schema, read) = csv.infer_schema_from_stream(state, records, chunks).await?;
        schemas.push(schema);
        records -= read;
        if records == 0 {
            break;
        }
    }
    Ok(Schema::try_merge(schemas)?.into())
}

/// The text of at least this many whole records, or all of it.
async fn head(
    store: &Arc<dyn ObjectStore>,
    csv: &CsvFormat,
    file: &ObjectMeta,
    records: usize,
) -> Result<Vec<u8>> {
    let options = csv.options();
    let stored = store.get(&file.location).await?.into_stream().err_into().boxed();
    let mut parts = FileCompressionType::from(options.compression).convert_stream(stored)?;
    let mut reader = ReaderBuilder::new()
        .delimiter(options.delimiter)
        .quote(options.quote)
        .escape(options.escape)
        .comment(options.comment)
        .build();
    let (mut head, mut field, mut ended) = (Vec::new(), [0; 4096], 0);
    while ended < records
        && let Some(part) = parts.try_next().await?
    {
        head.extend_from_slice(&part);
        let mut rest = &part[..];
        while !rest.is_empty() {
            let (outcome, read, _) = reader.read_field(rest, &mut field);
            ended += usize::from(outcome == ReadFieldResult::Field { record_end: true });
            rest = &rest[read..];
        }
    }
    Ok(head)
}
