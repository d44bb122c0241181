//! A plan loses some things on its way through a cluster, and would then give other rows. This
//! works around those that it can, and finds the others.

use std::sync::Arc;

use bytefusion::hosting::ReaderCall;
use bytefusion_standalone::HasStoreOptions;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;

type Table = Arc<dyn TableProvider>;

/// The plan as the cluster should get it, or `None` if it is for this process.
pub async fn for_cluster(plan: &LogicalPlan, session: &dyn Session) -> Result<Option<LogicalPlan>> {
    let (mut tables, mut obstacle) = (Vec::new(), None);
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) => tables.push(source_as_provider(&scan.source)?),
            LogicalPlan::RecursiveQuery(_) => obstacle = Some("it is recursive"),
            LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => {
                obstacle = Some("it is no plain query or write")
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !tables.iter().any(has_files) {
        return Ok(None);
    }
    if session.config().get_extension::<HasStoreOptions>().is_some() {
        obstacle = Some("a store has options that only this process knows");
    }
    let of_table = || tables.iter().filter_map(|table| table.downcast_ref()).find_map(obstacle_in);
    if let Some(obstacle) = obstacle.or_else(of_table) {
        log::warn!("this statement runs here and not on the cluster, because {obstacle}");
        return Ok(None);
    }

    let mut replacements = Vec::new();
    for table in tables {
        replacements.push((Arc::clone(&table), replacement(table, session).await?));
    }
    let replace = |mut node: LogicalPlan| {
        match &mut node {
            LogicalPlan::TableScan(scan) => {
                let table = source_as_provider(&scan.source)?;
                if let Some((_, new)) =
                    replacements.iter().find(|(old, _)| Arc::ptr_eq(old, &table))
                {
                    scan.source = provider_as_source(Arc::clone(new));
                }
                split_as_in_columns(&mut scan.table_name);
            }
            LogicalPlan::SubqueryAlias(alias) => split_as_in_columns(&mut alias.alias),
            _ => return Ok(Transformed::no(node)),
        }
        Ok(Transformed::yes(node))
    };
    plan.clone().transform_up_with_subqueries(replace).data().map(Some)
}

fn has_files(table: &Table) -> bool {
    table.is::<ListingTable>() || ReaderCall::of(table.as_ref()).is_some()
}

/// A column's table travels as text, so `data.parquet` arrives as a table of the schema `data`.
fn split_as_in_columns(name: &mut TableReference) {
    *name = TableReference::parse_str_normalized(&name.to_string(), true);
}

fn obstacle_in(table: &ListingTable) -> Option<&'static str> {
    let format = &table.options().format;
    let is_plain = if let Some(csv) = format.downcast_ref::<CsvFormat>() {
        csv.options().terminator.is_none()
    } else if let Some(json) = format.downcast_ref::<JsonFormat>() {
        json.options().newline_delimited
    } else {
        format.is::<ParquetFormat>()
    };
    if !is_plain || format.compression_type().is_some_and(|kind| kind.is_compressed()) {
        return Some("Ballista reads only Parquet, and uncompressed lines of CSV or JSON");
    }
    extension(table).is_none().then_some("Ballista loses the glob of an external table")
}

/// The ending that tells the table's files from others, if its globs say no more than that.
fn extension(table: &ListingTable) -> Option<&str> {
    let mut globs = table.table_paths().iter().map(|path| path.get_glob().as_ref());
    match globs.next().filter(|first| globs.all(|other| other == *first))? {
        None => Some(&table.options().file_extension),
        Some(glob) => {
            glob.as_str().strip_prefix('*').filter(|rest| !rest.contains(['*', '?', '[', '/']))
        }
    }
}

/// A table with the same rows, that reaches the scheduler unchanged.
async fn replacement(table: Table, session: &dyn Session) -> Result<Table> {
    let schema = table.schema();
    if !has_files(&table) {
        let rows = collect(table.scan(session, None, &[], None).await?, session.task_ctx()).await?;
        return Ok(Arc::new(MemTable::try_new(schema, vec![rows])?));
    }
    let Some(listing) = table.downcast_ref::<ListingTable>() else { return Ok(table) };
    let options =
        listing.options().clone().with_file_extension(extension(listing).unwrap_or_default());
    let in_files: Vec<_> =
        (0..schema.fields().len() - options.table_partition_cols.len()).collect();
    let config = ListingTableConfig::new_with_multi_paths(listing.table_paths().clone())
        .with_listing_options(options)
        .with_schema(Arc::new(schema.project(&in_files)?));
    Ok(Arc::new(ListingTable::try_new(config)?))
}
