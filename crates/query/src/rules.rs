//! Which of DataFusion's optimizer rules each language gets. Planning is most of the time of a keyed
//! query, and every rule walks the plan, so KQL gets only those that its operators can have use for.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use crate::Language;
use crate::scan::PushIntoScan;

const KQL_RULES: &[&str] = &[
    "simplify_expressions",
    "eliminate_duplicated_expr",
    "eliminate_filter",
    "eliminate_limit",
    "push_down_limit",
    "push_down_filter",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
    "optimize_projections",
    "OutputRequirements",
    "join_selection",
    "EnsureRequirements",
    "CombinePartialFinalAggregate",
    "LimitPushdown",
    "SanityCheckPlan",
];

fn is_wanted(rule: &str, language: Language, is_small: bool) -> bool {
    // This one spares a join from gathering columns that nothing reads, which repays it only on many rows.
    language == Language::Sql
        || KQL_RULES.contains(&rule)
        || rule == "ProjectionPushdown" && !is_small
}

pub(crate) fn physical_rules(
    language: Language,
    is_small: bool,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| is_wanted(rule.name(), language, is_small));
    rules.insert(0, Arc::new(PushIntoScan));
    rules
}

pub(crate) fn with_rules(
    builder: SessionStateBuilder,
    language: Language,
    is_small: bool,
) -> SessionStateBuilder {
    let mut logical = Optimizer::new().rules;
    logical.retain(|rule| is_wanted(rule.name(), language, is_small));
    builder
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical_rules(language, is_small))
}
