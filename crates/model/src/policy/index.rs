//! The index policy: the columns for which new extents get Bloom filters.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::Fields;
use super::partitioning::key_type;
use crate::Schema;

pub(super) const FIELDS: &[&str] = &["BloomFilterColumns"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexPolicy {
    pub columns: Vec<String>,
}

impl IndexPolicy {
    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        Ok(Self { columns: root.names("BloomFilterColumns", 0..=64).required()? })
    }

    pub(super) fn to_json(&self) -> Json {
        json!({"BloomFilterColumns": self.columns})
    }

    pub(crate) fn check(&self, schema: &Schema) -> Result<(), PolicyError> {
        self.columns
            .iter()
            .try_for_each(|column| key_type(schema, "Bloom filter", column).map(drop))
    }
}
