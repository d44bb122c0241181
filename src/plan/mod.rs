//! The optimizer rules, with the similarity join and the clusters' node. The pipeline has a module of its own.

mod clusters;
mod computed;
mod early_calls;
mod fixed_sizes;
mod guards;
mod rebuilding;
mod similarity;
mod sort_keys;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::pipeline::PipelineRule;
use clusters::ClusterRule;
pub(crate) use computed::computed;
use early_calls::EarlyCalls;
use fixed_sizes::FixedSizes;
use guards::Guards;
use similarity::{EarlyMeasures, SimilarityJoinRule, UnorderedInputs};
use sort_keys::SortKeys;

/// Adds the rules that a builder lacks. All physical ones but the first run after DataFusion's own,
/// so they see which rows each call really gets, and their nodes keep the properties of those that
/// they replace.
pub(crate) fn with_rules(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut present = builder.physical_optimizer_rules().clone().unwrap_or_default();
    present.extend(builder.physical_optimizers().iter().flat_map(|all| all.rules.clone()));
    if has_rules(&present) {
        return builder;
    }
    builder.analyzer().get_or_insert_default().rules.insert(0, Arc::new(FixedSizes));
    builder
        .physical_optimizers()
        .get_or_insert_default()
        .rules
        .insert(0, Arc::new(UnorderedInputs));
    let builder = builder
        .with_analyzer_rule(Arc::new(SortKeys))
        .with_analyzer_rule(Arc::new(Guards))
        .with_analyzer_rule(Arc::new(EarlyMeasures))
        .with_analyzer_rule(Arc::new(EarlyCalls));
    physical_rules().into_iter().fold(builder, SessionStateBuilder::with_physical_optimizer_rule)
}

pub(crate) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    vec![Arc::new(SimilarityJoinRule), Arc::new(ClusterRule), Arc::new(PipelineRule)]
}

fn has_rules(present: &[Arc<dyn PhysicalOptimizerRule + Send + Sync>]) -> bool {
    present.iter().any(|rule| rule.name() == SimilarityJoinRule.name())
}

/// A state takes a physical rule only by being built again.
pub(crate) fn add_rules(state: &mut SessionState) -> Result<()> {
    if has_rules(state.physical_optimizers()) {
        return Ok(());
    }
    let builder = SessionStateBuilder::new_from_existing(state.clone());
    let mut rebuilt = with_rules(builder.with_session_id(state.session_id().into())).build();

    // Functions are registered again in no order. One that the app has replaced, but that lives on
    // under an alias, may thereby have taken its name back.
    macro_rules! restore {
        ($($functions:ident $register:ident),*) => {$(
            for (name, function) in state.$functions() {
                if function.name() == name && rebuilt.$functions().get(name) != Some(function) {
                    rebuilt.$register(Arc::clone(function))?;
                }
            }
        )*};
    }
    restore!(scalar_functions register_udf, aggregate_functions register_udaf, window_functions register_udwf);
    *state = rebuilt;
    Ok(())
}
