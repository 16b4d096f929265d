//! Commands on policies.

use arrow::array::RecordBatch;
use serde_json::Value as Json;
use windrow_kql::{Name, PolicyChange};
use windrow_model::CapacityPolicy;

use super::Run;
use crate::{Listing, Policy, PolicyKind, Result};

impl Run<'_> {
    pub(super) fn policy(
        &self,
        name: &Name,
        kind: PolicyKind,
        change: &PolicyChange,
    ) -> Result<RecordBatch> {
        let (table, database) = (self.table_or_view(name)?, self.database);
        match (change, table.policy(kind)) {
            (PolicyChange::Show, _) => {}
            (PolicyChange::Delete, _) => database.clear_policy(&table.name, kind)?,
            (PolicyChange::Merge(text), Some(old)) => {
                database.set_policy(&table.name, &old.merged(text)?)?
            }
            (PolicyChange::Merge(text) | PolicyChange::Replace(text), _) => {
                database.set_policy(&table.name, &Policy::parse(kind, text)?)?
            }
        }
        let policy_name = match kind {
            PolicyKind::Partitioning => "DataPartitioningPolicy",
            PolicyKind::Merge => "ExtentsMergePolicy",
            PolicyKind::Sharding => "DataShardingPolicy",
            PolicyKind::RowOrder => "RowOrderPolicy",
            PolicyKind::Retention => "RetentionPolicy",
            PolicyKind::Caching => "CachingPolicy",
            PolicyKind::Index => "IndexPolicy",
        };
        let json =
            database.policy(&table.name, kind)?.map_or(Json::Null, |policy| policy.to_json());
        let entity = if table.view.is_some() { "MaterializedView" } else { "Table" };
        shown(policy_name, &format!("[{}].[{}]", self.name(), table.name), &json, entity)
    }

    pub(super) fn capacity_policy(&self, change: &PolicyChange) -> Result<RecordBatch> {
        let catalog = &self.database.catalog;
        match change {
            PolicyChange::Replace(text) => {
                catalog.set_capacity(CapacityPolicy::default().merged(text)?)?
            }
            PolicyChange::Merge(text) => {
                catalog.set_capacity(self.snapshot.capacity()?.merged(text)?)?
            }
            PolicyChange::Show | PolicyChange::Delete => {}
        }
        shown("CapacityPolicy", "", &self.snapshot.capacity()?.to_json(), "Cluster")
    }

    /// What other processes are doing is not known.
    pub(super) fn show_capacity(&self) -> Result<RecordBatch> {
        let CapacityPolicy { partition, merge } = self.snapshot.capacity()?;
        Listing::of(&[("extents-partition", partition), ("extents-merge", merge)])
            .string("Resource", |(name, _)| name)
            .long("Total", |(_, limit)| {
                Some((self.database.options().threads() as u64).min(*limit))
            })
            .long("Consumed", |_| None)
            .long("Remaining", |_| None)
            .fixed("Origin", "CapacityPolicy")
            .finish()
    }
}

fn shown(name: &str, entity: &str, policy: &Json, kind: &str) -> Result<RecordBatch> {
    Listing::of(&[()])
        .fixed("PolicyName", name)
        .fixed("EntityName", entity)
        .fixed("Policy", &policy.to_string())
        .fixed("ChildEntities", "")
        .fixed("EntityType", kind)
        .finish()
}
