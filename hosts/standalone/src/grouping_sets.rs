//! A guard against a fault of DataFusion's, to be deleted when the test below fails.
//!
//! DataFusion keeps what it knows of a key, such as that it is constant or sorted, when `ROLLUP`,
//! `CUBE` or `GROUPING SETS` puts NULL in its place. It then splits groups and drops sorts. So each
//! key goes behind a condition that always holds, and of which nothing can be known.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::{Expr, LogicalPlan, lit, when};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(crate) struct OpaqueGroupingKeys;

impl AnalyzerRule for OpaqueGroupingKeys {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| node.map_expressions(hide_keys)).data()
    }

    fn name(&self) -> &str {
        "bytefusion_opaque_grouping_keys"
    }
}

fn hide_keys(expression: Expr) -> Result<Transformed<Expr>> {
    let Expr::GroupingSet(sets) = &expression else { return Ok(Transformed::no(expression)) };
    let keys: Vec<_> = sets.distinct_expr().into_iter().cloned().collect();
    expression.map_children(|key| {
        // Keys that are known to be equal get conditions that differ.
        let bound = 1.0 + keys.iter().take_while(|other| **other != key).count() as f64;
        let (table, name) = key.qualified_name();
        let hidden = when(random().lt(lit(bound)), key.unalias()).end()?;
        Ok(Transformed::yes(hidden.alias_qualified(table, name)))
    })
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::{SessionConfig, SessionContext};

    #[tokio::test]
    async fn datafusion_still_needs_this_guard() {
        let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        let sql =
            "SELECT g, k, count(*) FROM (SELECT value % 10000 g, value % 3 k FROM range(1000000))
                   WHERE k = 1 GROUP BY ROLLUP(g, k)";
        let batches = ctx.sql(sql).await.unwrap().collect().await.unwrap();
        assert_ne!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 20_001);
    }
}
