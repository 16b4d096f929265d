//! The row order policy: what rows are sorted by within an extent, after the hash key.

use serde_json::{Value as Json, json};

use super::PolicyError;
use super::fields::Fields;
use crate::{ColumnType, Schema};

pub(super) const FIELDS: &[&str] = &["Keys"];

/// Order inside an extent only brings equal values together, so rows always ascend. A key's direction
/// is kept to be shown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RowOrderPolicy {
    /// Each column, and whether it was given as ascending.
    pub keys: Vec<(String, bool)>,
}

impl RowOrderPolicy {
    pub(super) fn read(root: &Fields) -> Result<Self, PolicyError> {
        let keys = root.field("Keys", "an array of keys", Json::as_array).required()?;
        let key = |(index, json)| {
            let key = Fields::new(json, &format!("Keys[{index}]"), &["Name", "Order"])?;
            let name = key.field("Name", "the name of a column", Json::as_str).required()?;
            Ok((
                name.to_owned(),
                key.choice("Order", &[("Ascending", true), ("Descending", false)]).or(true)?,
            ))
        };
        Ok(Self { keys: keys.iter().enumerate().map(key).collect::<Result<_, _>>()? })
    }

    pub(super) fn to_json(&self) -> Json {
        let key = |(name, ascends): &(String, bool)| json!({"Name": name, "Order": if *ascends { "Ascending" } else { "Descending" }});
        json!({"Keys": self.keys.iter().map(key).collect::<Vec<_>>()})
    }

    pub(crate) fn check(&self, schema: &Schema) -> Result<(), PolicyError> {
        self.keys.iter().try_for_each(|(name, _)| {
            let problem = match schema.column(name).map(|column| &column.kind) {
                Ok(ColumnType::Datetime(_) | ColumnType::Timespan(_)) => return Ok(()),
                Ok(kind) if kind.is_hashable() => return Ok(()),
                Ok(kind) => format!("it is {kind}, and must be text, an integer or a time"),
                Err(unknown) => unknown.to_string(),
            };
            Err(PolicyError::Column { kind: "row order", column: name.clone(), problem })
        })
    }
}
