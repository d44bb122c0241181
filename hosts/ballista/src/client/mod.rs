//! Sends the command's queries to a cluster if they read files, and runs the others itself.

use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use ballista_core::planner::BallistaQueryPlanner;
use bytefusion::hosting::ReaderCall;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::datasource::listing::{ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::LogicalPlanNode;

use crate::Address;
use crate::codec::LogicalCodec;

type Table = Arc<dyn TableProvider>;

pub fn connect(ctx: &SessionContext, scheduler: &Address) -> Result<()> {
    let state = ctx.state();
    let (own, mut config) = (state.config_options(), state.config().clone().upgrade_for_ballista());
    // Ballista turns views off, after which a column would have another type than in one process.
    let options = config.options_mut();
    options.execution.parquet.schema_force_view_types =
        own.execution.parquet.schema_force_view_types;
    options.sql_parser.map_string_types_to_utf8view = own.sql_parser.map_string_types_to_utf8view;

    let planner = Planner { url: format!("http://{}:{}", scheduler.host, scheduler.port) };
    *ctx.state_ref().write() = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().into())
        .with_config(config.with_create_default_catalog_and_schema(false))
        .with_optimizer_rules(with_ballista_optimizer_rules(state.optimizers()))
        .with_query_planner(Arc::new(planner))
        .build();
    Ok(())
}

#[derive(Debug)]
struct Planner {
    url: String,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let tables = tables(plan)?;
        let fills_memory = match plan {
            LogicalPlan::Dml(change) => !has_files(&source_as_provider(&change.target)?),
            _ => false,
        };
        if fills_memory || !tables.iter().any(has_files) {
            return DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await;
        }
        let mut replacements = Vec::new();
        for table in tables {
            replacements.push((Arc::clone(&table), portable(table, session).await?));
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
                }
                // A relative path starts from this process's folder.
                LogicalPlan::Copy(copy) => {
                    copy.output_url = ListingTableUrl::parse(&copy.output_url)?.to_string()
                }
                _ => return Ok(Transformed::no(node)),
            }
            Ok(Transformed::yes(node))
        };
        let plan = plan.clone().transform_up_with_subqueries(replace).data()?;
        let (config, codec) =
            (session.config().ballista_config(), Arc::new(LogicalCodec::default()));
        let cluster = BallistaQueryPlanner::<LogicalPlanNode>::with_extension(
            self.url.clone(),
            config,
            codec,
        );
        cluster.create_physical_plan(&plan, session).await
    }
}

fn tables(plan: &LogicalPlan) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            tables.push(source_as_provider(&scan.source)?);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(tables)
}

fn has_files(table: &Table) -> bool {
    table.is::<ListingTable>() || ReaderCall::of(table.as_ref()).is_some()
}

/// A table with the same rows, that reaches the scheduler unchanged.
async fn portable(table: Table, session: &dyn Session) -> Result<Table> {
    if let Some(listing) = table.downcast_ref::<ListingTable>() {
        return Ok(without_globs(listing)?.unwrap_or(table));
    }
    if has_files(&table) || table.is::<CteWorkTable>() {
        return Ok(table);
    }
    let rows = collect(table.scan(session, None, &[], None).await?, session.task_ctx()).await?;
    Ok(Arc::new(MemTable::try_new(table.schema(), vec![rows])?))
}

/// A plan loses the globs of `CREATE EXTERNAL TABLE` on its way, and would read every file. One
/// that only gives an extension can travel as that.
fn without_globs(table: &ListingTable) -> Result<Option<Table>> {
    let globs: Vec<_> = table.table_paths().iter().map(ListingTableUrl::get_glob).collect();
    let Some(glob) = globs.iter().copied().flatten().next() else { return Ok(None) };
    let extension =
        glob.as_str().strip_prefix('*').filter(|rest| !rest.contains(['*', '?', '[', '/']));
    let Some(extension) = extension.filter(|_| globs.iter().all(|other| other == &globs[0])) else {
        return plan_err!(
            "a cluster cannot read the glob '{glob}' of an external table; write it after FROM"
        );
    };
    let (schema, options) =
        (table.schema(), table.options().clone().with_file_extension(extension));
    let in_files: Vec<_> =
        (0..schema.fields().len() - options.table_partition_cols.len()).collect();
    let config = ListingTableConfig::new_with_multi_paths(table.table_paths().clone())
        .with_listing_options(options)
        .with_schema(Arc::new(schema.project(&in_files)?));
    Ok(Some(Arc::new(ListingTable::try_new(config)?)))
}
