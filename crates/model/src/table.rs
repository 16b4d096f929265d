//! A table's definition: its schema and policies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AssignmentMode, CachingPolicy, ExtentMeta, HashKey, IndexPolicy, KeyDefinition, MergePolicy,
    Notes, PartitioningPolicy, Policy, PolicyError, PolicyKind, RetentionPolicy, RowOrderPolicy,
    Schema, ShardingPolicy, Timestamp, View, place,
};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TableId(pub i64);

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub id: TableId,
    pub name: String,
    pub schema: Arc<Schema>,
    /// The datetime column that orders rows within an extent, or within a key.
    pub time_column: Option<String>,
    /// The policy, and the key definition that it gives under `schema`.
    partitioning: Option<(PartitioningPolicy, Arc<KeyDefinition>)>,
    pub merge: MergePolicy,
    pub sharding: ShardingPolicy,
    pub row_order: Option<RowOrderPolicy>,
    pub retention: Option<RetentionPolicy>,
    pub caching: Option<CachingPolicy>,
    pub index: IndexPolicy,
    pub notes: Notes,
    pub view: Option<View>,
}

impl Table {
    pub fn new(
        id: TableId,
        name: String,
        schema: Arc<Schema>,
        time_column: Option<String>,
    ) -> Self {
        Self { id, name, schema, time_column, ..Self::default() }
    }

    pub fn is_valid_name(name: &str) -> bool {
        (1..=1024).contains(&name.chars().count()) && !name.contains(char::is_control)
    }

    /// Replaces one policy, after checking it against the schema.
    pub fn set_policy(&mut self, policy: Policy) -> Result<(), PolicyError> {
        match policy {
            Policy::Partitioning(policy) => {
                let definition = Arc::new(policy.definition(&self.schema)?);
                self.partitioning = Some((policy, definition));
            }
            Policy::Merge(policy) => self.merge = policy,
            Policy::Sharding(policy) => self.sharding = policy,
            Policy::Retention(_) if self.view.as_ref().is_some_and(|view| !view.is_copy) => {
                return Err(PolicyError::RetentionOfSummary);
            }
            Policy::Retention(policy) => self.retention = Some(policy),
            Policy::Caching(policy) => self.caching = Some(policy),
            Policy::Index(policy) => self.index = policy.check(&self.schema).map(|()| policy)?,
            Policy::RowOrder(policy) => {
                self.row_order = Some(policy.check(&self.schema).map(|()| policy)?)
            }
        }
        Ok(())
    }

    /// The policy in force. Only the merge, sharding and index policies have a default.
    pub fn policy(&self, kind: PolicyKind) -> Option<Policy> {
        match kind {
            PolicyKind::Partitioning => self.partitioning().cloned().map(Policy::Partitioning),
            PolicyKind::Merge => Some(Policy::Merge(self.merge.clone())),
            PolicyKind::Sharding => Some(Policy::Sharding(self.sharding.clone())),
            PolicyKind::RowOrder => self.row_order.clone().map(Policy::RowOrder),
            PolicyKind::Retention => self.retention.map(Policy::Retention),
            PolicyKind::Caching => self.caching.clone().map(Policy::Caching),
            PolicyKind::Index => Some(Policy::Index(self.index.clone())),
        }
    }

    pub fn partitioning(&self) -> Option<&PartitioningPolicy> {
        self.partitioning.as_ref().map(|(policy, _)| policy)
    }

    pub fn definition(&self) -> Option<&Arc<KeyDefinition>> {
        self.partitioning.as_ref().map(|(_, definition)| definition)
    }

    pub fn assignment_mode(&self) -> AssignmentMode {
        let key = self.partitioning().and_then(|policy| policy.hash.as_ref());
        key.map_or(AssignmentMode::Uniform, |key| key.mode)
    }

    /// Which of `nodes` reads `extent`.
    pub fn node_of(&self, extent: &ExtentMeta, nodes: usize) -> usize {
        place(extent.id, extent.partition.as_ref(), self.assignment_mode(), nodes)
    }

    pub fn overrides_creation_time(&self) -> bool {
        let range = self.partitioning().and_then(|policy| policy.range.as_ref());
        range.is_some_and(|range| range.override_creation_time)
    }

    /// Whether `extent` is homogeneous under the current policy.
    pub fn is_partitioned(&self, extent: &ExtentMeta) -> bool {
        extent.partition.as_ref().is_some_and(|p| Some(&p.definition) == self.definition())
    }

    /// Whether the partitioner still has to rewrite `extent`.
    pub fn awaits_partitioner(&self, extent: &ExtentMeta) -> bool {
        self.partitioning().is_some_and(|policy| {
            !self.is_partitioned(extent)
                && policy.effective.is_none_or(|effective| extent.lineage.loaded.max >= effective)
        })
    }

    /// Whether even the newest rows of `extent` are past the retention period. If the partitioner is going
    /// to give it creation times, it waits for those.
    pub fn has_expired(&self, extent: &ExtentMeta, now: Timestamp) -> bool {
        self.retention.is_some_and(|policy| policy.has_expired(extent.lineage.created.max, now))
            && !(self.overrides_creation_time() && self.awaits_partitioner(extent))
    }

    pub fn is_hot(&self, extent: &ExtentMeta, now: Timestamp) -> bool {
        self.caching.as_ref().is_none_or(|policy| policy.is_hot(extent.lineage.created, now))
    }

    /// The columns by which a new extent under `definition`, or under none, is sorted.
    pub fn sort_columns(&self, definition: Option<&KeyDefinition>) -> Vec<String> {
        let usual = match definition {
            Some(definition) => definition.sort_columns(self.time_column.as_deref()),
            None => self.time_column.iter().cloned().collect(),
        };
        let key = definition.and_then(|definition| definition.hash.as_ref());
        let asked = self.row_order.iter().flat_map(|policy| &policy.keys).map(|(name, _)| name);
        let mut columns = Vec::new();
        for name in key.into_iter().flat_map(HashKey::columns).chain(asked).chain(&usual) {
            columns.extend((!columns.contains(name)).then(|| name.clone()));
        }
        columns
    }
}
