//! Which of DataFusion's optimizer rules each language gets. Planning is most of the time of a keyed
//! query, and every rule walks the plan, so KQL gets only those that its operators can have use for.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Optimizer;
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

pub(crate) fn with_rules(
    builder: SessionStateBuilder,
    language: Language,
    is_small: bool,
) -> SessionStateBuilder {
    // This one spares a join from gathering columns that nothing reads, which repays it only on many rows.
    let is_wanted = |name: &str| {
        language == Language::Sql
            || KQL_RULES.contains(&name)
            || name == "ProjectionPushdown" && !is_small
    };
    let (mut logical, mut physical) = (Optimizer::new().rules, PhysicalOptimizer::new().rules);
    logical.retain(|rule| is_wanted(rule.name()));
    physical.retain(|rule| is_wanted(rule.name()));
    physical.insert(0, Arc::new(PushIntoScan));
    builder.with_optimizer_rules(logical).with_physical_optimizer_rules(physical)
}
