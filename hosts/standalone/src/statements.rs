//! What is done to a statement before DataFusion plans it.

use std::ops::ControlFlow;
use std::sync::Arc;

use bytefusion::hosting;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Expr, Value, Visit, Visitor};
use datafusion_cli::catalog::substitute_tilde;

use crate::formats::Format;
use crate::places::{is_glob, url_of, url_of_file};
use crate::{file_tables, json, stores, writes};

/// DataFusion copies and drops expressions by recursion, and a deeper one could exhaust the stack.
const MAX_DEPTH: usize = 4096;

/// Marks the configuration of a session in which a statement has given a store options.
pub struct HasStoreOptions;

/// Plans a statement. Options such as `aws.region` go to the store that it names.
pub async fn plan(ctx: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
    let mut inner = &mut statement;
    while let Statement::Explain(explain) = inner {
        inner = &mut explain.statement;
    }
    if is_too_deep(inner) {
        std::mem::forget(statement);
        return plan_err!("an expression is more than {MAX_DEPTH} operators deep");
    }
    json::regroup_arrows(inner);
    match inner {
        Statement::CopyTo(copy) => {
            configure(ctx, std::slice::from_ref(&copy.target), &mut copy.options)?;
            follow_ending(copy);
            copy.target = url_of(&copy.target)?.to_string();
        }
        Statement::CreateExternalTable(table) => {
            configure(ctx, &table.locations, &mut table.options)?;
            for place in std::mem::take(&mut table.locations) {
                table.locations.extend(locations(ctx, place).await?);
            }
        }
        _ => {}
    }
    let state = file_tables::planning_state(ctx.state(), inner);
    writes::planned(state.statement_to_plan(statement).await?)
}

/// Writes a file as `FROM` will read it, as far as the statement leaves that open.
fn follow_ending(copy: &mut CopyToStatement) {
    let Some((format, _)) = Format::of(&copy.target) else { return };
    if copy.stored_as.get_or_insert(format.name.into()).eq_ignore_ascii_case(format.name) {
        // Of two equal keys, the later counts.
        let implied =
            format.options.into_iter().map(|(key, text)| (key, Value::SingleQuotedString(text)));
        copy.options.splice(..0, implied);
    }
}

fn configure(
    ctx: &SessionContext,
    places: &[String],
    all: &mut Vec<(String, Value)>,
) -> Result<()> {
    let options = stores::take_options(all);
    for place in places {
        let url = url_of(place)?;
        if !options.is_empty() {
            let footers = ctx.runtime_env().cache_manager.get_file_metadata_cache();
            ctx.register_object_store(url.as_ref(), stores::open(url.as_ref(), &options, footers)?);
            ctx.state_ref().write().config_mut().set_extension(Arc::new(HasStoreOptions));
        }
    }
    Ok(())
}

/// DataFusion takes only a local glob, so another becomes the files that it matches now.
async fn locations(ctx: &SessionContext, place: String) -> Result<Vec<String>> {
    if !place.contains("://") {
        let place = substitute_tilde(place);
        let only_looks_like_glob = is_glob(&place) && std::path::Path::new(&place).exists();
        return Ok(vec![if only_looks_like_glob { url_of(&place)?.to_string() } else { place }]);
    }
    if !is_glob(&place) {
        return Ok(vec![url_of(&place)?.to_string()]);
    }
    let (store, files) = hosting::list(&ctx.state(), &place, |_| true).await?;
    files.iter().map(|file| Ok(url_of_file(&store, &file.meta)?.to_string())).collect()
}

fn is_too_deep(statement: &Statement) -> bool {
    struct Depth(usize);

    impl Visitor for Depth {
        type Break = ();

        fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 += 1;
            if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }
    }

    match statement {
        Statement::Statement(statement) => statement.visit(&mut Depth(0)).is_break(),
        Statement::CopyTo(copy) => {
            matches!(&copy.source, CopyToSource::Query(query) if query.visit(&mut Depth(0)).is_break())
        }
        _ => false,
    }
}
