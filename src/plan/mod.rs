//! Physical optimizer rules, and the plan nodes that they put in.

mod similarity;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::Settings;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The rules that `settings` ask for and that are not `present`.
///
/// They run after DataFusion's own, so each node has the properties of the one that it replaces.
pub(crate) fn missing_rules(settings: &Settings, present: &[Rule]) -> Vec<Rule> {
    let all: [Rule; 1] = [Arc::new(similarity::SimilarityJoinRule)];
    let is_missing = |rule: &Rule| present.iter().all(|known| known.name() != rule.name());
    all.into_iter().filter(|rule| settings.optimizer_rules && is_missing(rule)).collect()
}

/// A state takes a physical rule only by being built again.
pub(crate) fn add_rules(state: &mut SessionState, settings: &Settings) -> Result<()> {
    let rules = missing_rules(settings, state.physical_optimizers());
    if rules.is_empty() {
        return Ok(());
    }
    let builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().into());
    let mut rebuilt =
        rules.into_iter().fold(builder, SessionStateBuilder::with_physical_optimizer_rule).build();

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
