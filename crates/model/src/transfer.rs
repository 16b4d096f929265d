//! Tables and extents on their way to another process of the same version. Nothing is stored so.

use std::sync::Arc;

use itertools::Itertools;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    ExtentMeta, Partition, PartitionValue, Policy, PolicyKind, Schema, Table, TableId, View,
};

type SentTable =
    (TableId, String, Arc<Schema>, Option<String>, Option<View>, Vec<(String, String)>);

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let policies = PolicyKind::ALL.into_iter().filter_map(|kind| {
            Some((kind.name().to_owned(), self.policy(kind)?.to_json().to_string()))
        });
        let Self { id, name, schema, time_column, view, .. } = self.clone();
        let sent: SentTable = (id, name, schema, time_column, view, policies.collect());
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (id, name, schema, time_column, view, policies) = SentTable::deserialize(deserializer)?;
        let mut table = Self::new(id, name, schema, time_column);
        table.view = view;
        for (kind, json) in policies {
            let json = json.parse().map_err(D::Error::custom)?;
            let policy = kind.parse().and_then(|kind| Policy::from_json(kind, &json));
            policy.and_then(|policy| table.set_policy(policy)).map_err(D::Error::custom)?;
        }
        Ok(table)
    }
}

/// Extents that can be serialized, with each schema and key definition once.
#[derive(Debug, Clone, Default)]
pub struct Extents(pub Vec<Arc<ExtentMeta>>);

/// Each extent has the number of its schema and definition, which are JSON.
type SentExtents<E> = (Vec<String>, Vec<(usize, Option<PartitionValue>, E)>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "ExtentMeta")]
struct OwnFields {
    id: crate::ExtentId,
    path: String,
    rows: u64,
    size: u64,
    lineage: crate::Lineage,
    #[serde(skip)]
    schema: Arc<Schema>,
    columns: Vec<crate::ColumnStats>,
    #[serde(skip)]
    partition: Option<Partition>,
    sort_columns: Vec<String>,
    runs: Vec<u64>,
    key_range: Option<crate::KeyRange>,
    checksums: crate::Checksums,
}

#[derive(Serialize)]
struct Leaving<'a>(#[serde(with = "OwnFields")] &'a ExtentMeta);

#[derive(Deserialize)]
struct Arriving(#[serde(with = "OwnFields")] ExtentMeta);

impl Serialize for Extents {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut shared = Vec::new();
        let extents = self.0.iter().map(|extent| {
            let own =
                (&extent.schema, extent.partition.as_ref().map(|partition| &partition.definition));
            let number = shared.iter().rposition(|known| *known == own).unwrap_or(shared.len());
            shared.extend((number == shared.len()).then_some(own));
            (number, extent.partition.as_ref().map(|partition| partition.value), Leaving(extent))
        });
        let extents = extents.collect();
        let sent: SentExtents<_> = (
            shared.iter().map(serde_json::to_string).try_collect().map_err(S::Error::custom)?,
            extents,
        );
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Extents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shared, extents) = SentExtents::<Arriving>::deserialize(deserializer)?;
        let shared: Vec<(Arc<Schema>, Option<Arc<_>>)> = shared
            .iter()
            .map(|json| serde_json::from_str(json))
            .try_collect()
            .map_err(D::Error::custom)?;
        let whole = |(number, value, Arriving(own)): (usize, Option<PartitionValue>, _)| {
            let (schema, definition) = shared
                .get(number)
                .ok_or_else(|| D::Error::custom("an extent has no schema"))?
                .clone();
            let partition =
                definition.zip(value).map(|(definition, value)| Partition { definition, value });
            Ok(Arc::new(ExtentMeta { schema, partition, ..own }))
        };
        extents.into_iter().map(whole).try_collect().map(Self)
    }
}
