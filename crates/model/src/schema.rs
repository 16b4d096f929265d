//! Column types, and the rule by which a table's schema grows without changing a stored value.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self, DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::text::suggest;

/// The hidden last column of every extent file, which holds each row's [`crate::OriginId`].
pub const ORIGIN_COLUMN: &str = "_windrow_origin";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("there is no column `{name}`; {hint}")]
    UnknownColumn { name: String, hint: String },
    #[error(
        "column `{column}` is {incoming} here but {existing} in the table or an earlier file; \
         convert the column, or load into another table"
    )]
    TypeConflict { column: String, existing: ColumnType, incoming: ColumnType },
    #[error(
        "column `{column}` would hold both times with digits below a microsecond and times \
         outside 1677 to 2262, and no 64-bit unit keeps both; round the new times with \
         --round-to-microseconds if they are the precise ones, or load these rows into another table"
    )]
    NoTimeUnit { column: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    Micros,
    Nanos,
}

impl TimeUnit {
    pub const fn nanos(self) -> i128 {
        match self {
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }

    pub const fn arrow(self) -> datatypes::TimeUnit {
        match self {
            Self::Micros => datatypes::TimeUnit::Microsecond,
            Self::Nanos => datatypes::TimeUnit::Nanosecond,
        }
    }
}

/// What a set of times asks of the unit that stores them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeNeeds {
    /// Some time has digits below a microsecond.
    pub precision: bool,
    /// Some time is outside the range of 64-bit nanoseconds.
    pub range: bool,
}

impl TimeNeeds {
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self { precision: self.precision || other.precision, range: self.range || other.range }
    }

    /// The unit that holds the times, which is `current` if either would.
    pub fn unit(self, column: &str, current: TimeUnit) -> Result<TimeUnit, SchemaError> {
        match (self.precision, self.range) {
            (true, true) => Err(SchemaError::NoTimeUnit { column: column.to_owned() }),
            (true, false) => Ok(TimeUnit::Nanos),
            (false, true) => Ok(TimeUnit::Micros),
            (false, false) => Ok(current),
        }
    }
}

/// The type of a column, which may always hold nulls. Its JSON form is stored in the catalog.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    /// Only nulls so far, from a file that gave the column no type.
    Null,
    Bool,
    Int,
    Long,
    Real,
    Decimal {
        precision: u8,
        scale: i8,
    },
    String,
    /// Kept as lower-case text, which is also how it is hashed.
    Guid,
    Binary,
    Datetime(TimeUnit),
    Timespan(TimeUnit),
    List(Box<ColumnType>),
    Struct(Vec<Column>),
    Map(Box<ColumnType>, Box<ColumnType>),
}

impl ColumnType {
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Guid)
    }

    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Datetime(_))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map(..))
    }

    /// What a stored integer is multiplied by to give its [`crate::Value`].
    pub fn value_scale(&self) -> i128 {
        match self {
            Self::Datetime(unit) | Self::Timespan(unit) => unit.nanos(),
            _ => 1,
        }
    }

    /// The type that extent files are written from.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Real => DataType::Float64,
            &Self::Decimal { precision: precision @ ..=38, scale } => {
                DataType::Decimal128(precision, scale)
            }
            &Self::Decimal { precision, scale } => DataType::Decimal256(precision, scale),
            Self::String | Self::Guid => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Datetime(unit) => DataType::Timestamp(unit.arrow(), Some("UTC".into())),
            Self::Timespan(unit) => DataType::Duration(unit.arrow()),
            Self::List(item) => DataType::List(Arc::new(Field::new("element", item.arrow(), true))),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Column::field).collect()),
            Self::Map(key, value) => {
                let pair = Fields::from(vec![
                    Field::new("key", key.arrow(), false),
                    Field::new("value", value.arrow(), true),
                ]);
                DataType::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
            }
        }
    }

    /// A type that holds the values of both. A datetime keeps this side's unit, because only the
    /// values can say whether it has to change: see [`TimeNeeds`].
    fn widen(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (a, b) if a == b => Some(a.clone()),
            (Self::Null, typed) | (typed, Self::Null) => Some(typed.clone()),
            (Self::Int, Self::Long) | (Self::Long, Self::Int) => Some(Self::Long),
            (Self::String, Self::Guid) | (Self::Guid, Self::String) => Some(Self::String),
            (Self::Datetime(_), Self::Datetime(_)) => Some(self.clone()),
            _ => None,
        }
    }

    /// Kusto's name for the type.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Long => "long",
            Self::Real => "real",
            Self::Decimal { .. } => "decimal",
            Self::String => "string",
            Self::Guid => "guid",
            Self::Binary => "binary",
            Self::Datetime(_) => "datetime",
            Self::Timespan(_) => "timespan",
            Self::List(_) | Self::Struct(_) | Self::Map(..) => "dynamic",
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Timespan(TimeUnit::Nanos) => f.write_str("timespan(ns)"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}:{}", field.name, field.kind)).collect();
                write!(f, "struct<{}>", fields.join(", "))
            }
            _ => f.write_str(self.name()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.kind.arrow(), true)
    }
}

/// The visible columns of a table or of one extent. Columns are matched by name everywhere.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    pub columns: Vec<Column>,
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The column called `name`, or an error that suggests another.
    pub fn column(&self, name: &str) -> Result<&Column, SchemaError> {
        self.position(name).map(|index| &self.columns[index]).ok_or_else(|| {
            let hint = suggest(name, "columns", self.columns.iter().map(|c| c.name.as_str()));
            SchemaError::UnknownColumn { name: name.to_owned(), hint }
        })
    }

    pub fn first_datetime(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.kind.is_datetime())
    }

    /// Adds the columns that only `incoming` has, and widens types where no value changes.
    pub fn extend(&mut self, incoming: &Self) -> Result<(), SchemaError> {
        let positions: HashMap<String, usize> =
            self.columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        for column in &incoming.columns {
            let Some(&position) = positions.get(&column.name) else {
                self.columns.push(column.clone());
                continue;
            };
            let existing = &mut self.columns[position].kind;
            *existing = existing.widen(&column.kind).ok_or_else(|| SchemaError::TypeConflict {
                column: column.name.clone(),
                existing: existing.clone(),
                incoming: column.kind.clone(),
            })?;
        }
        Ok(())
    }
}
