//! Sends the command's queries to a cluster if they read files, and runs the others itself.

mod job;
mod portable;

use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use ballista_core::planner::BallistaQueryPlanner;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan, WriteOp};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::LogicalPlanNode;

use crate::Address;
use crate::codec::LogicalCodec;

pub fn connect(ctx: &SessionContext, scheduler: &Address) -> Result<()> {
    let state = ctx.state();
    let (own, mut config) = (state.config_options(), state.config().clone().upgrade_for_ballista());
    // Ballista turns views off, after which a column would have another type than in one process.
    let options = config.options_mut();
    options.execution.parquet.schema_force_view_types =
        own.execution.parquet.schema_force_view_types;
    options.sql_parser.map_string_types_to_utf8view = own.sql_parser.map_string_types_to_utf8view;
    // Only a client that polls learns its job's id in time to cancel it.
    options.set("ballista.client.pull", "true")?;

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
        let query = match plan {
            LogicalPlan::Copy(copy) => &copy.input,
            LogicalPlan::Dml(insert) if matches!(insert.op, WriteOp::Insert(_)) => &insert.input,
            _ => plan,
        };
        let here = DefaultPhysicalPlanner::default();
        let Some(portable) = portable::for_cluster(query, session).await? else {
            return here.create_physical_plan(plan, session).await;
        };
        let (config, codec) =
            (session.config().ballista_config(), Arc::new(LogicalCodec::default()));
        let cluster = BallistaQueryPlanner::<LogicalPlanNode>::with_extension(
            self.url.clone(),
            config,
            codec,
        );
        let rows = job::cancellable(
            cluster.create_physical_plan(&portable, session).await?,
            self.url.clone(),
        )?;
        if std::ptr::eq(query, plan) {
            return Ok(rows);
        }

        // Ballista would write in a single task too. But it would lose the statement's options, and
        // could write after an interruption, or twice after a failure.
        let schema = Arc::clone(query.schema());
        let stand_in = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
        let write = plan.with_new_exprs(Vec::new(), vec![stand_in])?;
        let with_rows = |node: Arc<dyn ExecutionPlan>| match node.is::<EmptyExec>() {
            true => Ok(Transformed::yes(Arc::clone(&rows))),
            false => Ok(Transformed::no(node)),
        };
        here.create_physical_plan(&write, session).await?.transform_up(with_rows).data()
    }
}
