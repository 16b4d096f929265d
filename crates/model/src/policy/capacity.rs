//! The capacity policy, which is a whole database's: how much of the machine maintenance may use.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::{Fields, pasted_json};

const PARTITION: &str = "ExtentsPartitionCapacity";
const MERGE: &str = "ExtentsMergeCapacity";
const IN_ALL: &str = "ClusterMaximumConcurrentOperations";
const ON_A_NODE: &str = "MaximumConcurrentOperationsPerNode";

/// One of Kusto's operations takes one thread, so its limits on them are ours on threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CapacityPolicy {
    pub partition: u64,
    pub merge: u64,
}

impl Default for CapacityPolicy {
    fn default() -> Self {
        Self { partition: 32, merge: 5 }
    }
}

impl CapacityPolicy {
    /// This policy with the limits that `text` gives. Kusto's lower limits are accepted, and idle.
    pub fn merged(self, text: &str) -> Result<Self, PolicyError> {
        let json = pasted_json(text)?;
        let root = Fields::new(&json, "", &[PARTITION, MERGE])?;
        let partition = root.object(PARTITION, &["ClusterMinimumConcurrentOperations", IN_ALL])?;
        let merge =
            root.object(MERGE, &["MinimumConcurrentOperationsPerNode", ON_A_NODE, IN_ALL])?;
        let limit = |fields: &Fields, name, default| fields.integer(name, 1..=u64::MAX).or(default);
        Ok(Self {
            partition: limit(&partition, IN_ALL, self.partition)?,
            merge: limit(&merge, ON_A_NODE, self.merge)?.min(limit(&merge, IN_ALL, u64::MAX)?),
        })
    }

    pub fn to_json(self) -> Json {
        json!({PARTITION: {IN_ALL: self.partition}, MERGE: {ON_A_NODE: self.merge}})
    }
}
