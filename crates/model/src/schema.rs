//! Column types and schemas.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{self, DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::json;
use crate::text::suggest;

/// The hidden last column of every extent file, which holds each row's [`crate::OriginId`].
pub const ORIGIN_COLUMN: &str = "_windrow_origin";
const TYPE_KEY: &str = "windrow:type";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("there is no column `{name}`; {hint}")]
    UnknownColumn { name: String, hint: String },
    #[error(
        "column `{column}` is {incoming} here but {existing} in the table or an earlier file; \
         name one type for it with --schema, or load into another table"
    )]
    TypeConflict { column: String, existing: ColumnType, incoming: ColumnType },
    #[error(
        "column `{column}` would hold both times with digits below a microsecond and times \
         outside 1677 to 2262, and no 64-bit unit keeps both; round the new times with \
         --round-to-microseconds if they are the precise ones, or load these rows into another table"
    )]
    NoTimeUnit { column: String },
    #[error(
        "column `{column}` would have to become {kind}, which cannot keep all of its values; \
         load these rows into another table"
    )]
    WouldChange { column: String, kind: ColumnType },
    #[error("there is no type `{name}`; {hint}")]
    UnknownType { name: String, hint: String },
    #[error("cannot read a column from {0:?}; write each once, like At:datetime, Id:string")]
    Malformed(String),
}

impl SchemaError {
    /// For a column whose type, as widened, does not hold some of its values.
    pub fn misfit(Column { name, kind }: &Column) -> Self {
        match kind {
            ColumnType::Datetime(_) => Self::NoTimeUnit { column: name.clone() },
            _ => Self::WouldChange { column: name.clone(), kind: kind.clone() },
        }
    }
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

    /// What one time, in nanoseconds, asks.
    pub fn of(nanos: i128) -> Self {
        match i64::try_from(nanos) {
            Ok(nanos) => Self { precision: nanos % 1_000 != 0, range: false },
            Err(_) => Self { precision: nanos % 1_000 != 0, range: true },
        }
    }

    pub fn are_met_by(self, unit: TimeUnit) -> bool {
        !if unit == TimeUnit::Nanos { self.range } else { self.precision }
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
    /// Any JSON value, kept as its text.
    Dynamic,
}

impl ColumnType {
    /// What `decimal` without sizes stands for.
    pub const DECIMAL: Self = Self::Decimal { precision: 38, scale: 18 };

    /// Whether it can be a hash key.
    pub fn is_hashable(&self) -> bool {
        self.is_text() || matches!(self, Self::Int | Self::Long)
    }

    /// Whether its Arrow type is a string.
    pub fn is_stored_as_text(&self) -> bool {
        self.is_text() || *self == Self::Dynamic
    }

    /// Whether KQL sees it as `dynamic`.
    pub fn is_dynamic(&self) -> bool {
        self.is_nested() || *self == Self::Dynamic
    }

    /// Whether it is a string or a guid.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Guid)
    }

    /// Whether it is a datetime of either unit.
    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Datetime(_))
    }

    /// Whether it is a list, a struct or a map.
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
            Self::String | Self::Guid | Self::Dynamic => DataType::Utf8,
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

    /// The narrowest type that holds every value of `data_type` unchanged.
    pub fn of_arrow(data_type: &DataType) -> Option<Self> {
        use DataType as Arrow;
        let unit = |unit: &datatypes::TimeUnit| match unit {
            datatypes::TimeUnit::Nanosecond => TimeUnit::Nanos,
            _ => TimeUnit::Micros,
        };
        let of = |field: &Field| Self::of_arrow(field.data_type()).map(Box::new);
        Some(match data_type {
            Arrow::Null => Self::Null,
            Arrow::Boolean => Self::Bool,
            Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => Self::Int,
            Arrow::Int64 | Arrow::UInt32 => Self::Long,
            Arrow::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            Arrow::Float16 | Arrow::Float32 | Arrow::Float64 => Self::Real,
            &(Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale)) => Self::decimal(precision, scale)?,
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::String,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
                Self::Binary
            }
            Arrow::Date32 | Arrow::Date64 => Self::Datetime(TimeUnit::Micros),
            Arrow::Timestamp(ticks, _) => Self::Datetime(unit(ticks)),
            Arrow::Time32(ticks) | Arrow::Time64(ticks) | Arrow::Duration(ticks) => {
                Self::Timespan(unit(ticks))
            }
            Arrow::Interval(_) => Self::Timespan(TimeUnit::Micros),
            Arrow::Dictionary(_, values) => Self::of_arrow(values)?,
            Arrow::RunEndEncoded(_, values) => *of(values)?,
            Arrow::List(item)
            | Arrow::LargeList(item)
            | Arrow::FixedSizeList(item, _)
            | Arrow::ListView(item)
            | Arrow::LargeListView(item) => Self::List(of(item)?),
            Arrow::Struct(fields) if !fields.is_empty() => {
                let columns =
                    fields.iter().map(|field| Some(Column::new(field.name(), *of(field)?)));
                let names: HashSet<_> = fields.iter().map(|field| field.name()).collect();
                (names.len() == fields.len())
                    .then_some(Self::Struct(columns.collect::<Option<_>>()?))?
            }
            Arrow::Map(entries, _) => match entries.data_type() {
                Arrow::Struct(pair) if pair.len() == 2 => Self::Map(of(&pair[0])?, of(&pair[1])?),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn decimal(precision: u8, scale: i8) -> Option<Self> {
        let is_valid = (1..=76).contains(&precision) && (0..=precision as i8).contains(&scale);
        is_valid.then_some(Self::Decimal { precision, scale })
    }

    /// The .NET name that Kusto gives beside its own.
    pub fn system_name(&self) -> &'static str {
        match self {
            Self::Bool => "System.SByte",
            Self::Int => "System.Int32",
            Self::Long => "System.Int64",
            Self::Real => "System.Double",
            Self::Decimal { .. } => "System.Data.SqlTypes.SqlDecimal",
            Self::String | Self::Binary => "System.String",
            Self::Guid => "System.Guid",
            Self::Datetime(_) => "System.DateTime",
            Self::Timespan(_) => "System.TimeSpan",
            _ => "System.Object",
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
            Self::List(_) | Self::Struct(_) | Self::Map(..) | Self::Dynamic => "dynamic",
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

/// A name and a type.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Case matters in it.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub kind: ColumnType,
}

impl Column {
    /// The column `name`, of the type `kind`.
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind }
    }

    /// As extent files are written.
    pub fn field(&self) -> Field {
        let field = Field::new(&self.name, self.kind.arrow(), true);
        if self.kind == ColumnType::Dynamic { field.with_metadata(json::marker()) } else { field }
    }

    /// Marks `field` with what its Arrow type does not say, so that [`Self::of_field`] finds it.
    pub fn mark(&self, field: Field) -> Field {
        field.with_metadata(match self.kind {
            ColumnType::Dynamic => json::marker(),
            ColumnType::Guid => [(TYPE_KEY.to_owned(), self.kind.to_string())].into(),
            _ => Default::default(),
        })
    }

    /// `None` if Windrow has no type for it.
    pub fn of_field(field: &Field) -> Option<Self> {
        let kind = match field.metadata().get(TYPE_KEY).map(String::as_str) {
            _ if json::is_marked(field) => ColumnType::Dynamic,
            Some("guid") if field.data_type().is_string() => ColumnType::Guid,
            _ => ColumnType::of_arrow(field.data_type())?,
        };
        Some(Self::new(field.name(), kind))
    }
}

/// The visible columns of a table or of one extent. Columns are matched by name everywhere.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    /// In the order in which the table gained them.
    pub columns: Vec<Column>,
}

impl Schema {
    /// The index of the column `name`.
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

    /// The column that orders rows unless the user names another.
    pub fn first_datetime(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.kind.is_datetime())
    }
}

impl FromStr for ColumnType {
    type Err = SchemaError;

    /// One of Kusto's type names, `binary`, or `decimal(PRECISION,SCALE)`.
    fn from_str(name: &str) -> Result<Self, SchemaError> {
        const NAMES: &str =
            "bool int long real decimal string guid binary datetime timespan dynamic";
        let sized = || {
            let sizes = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            Self::decimal(sizes.0.trim().parse().ok()?, sizes.1.trim().parse().ok()?)
        };
        Ok(match name {
            "bool" | "boolean" => Self::Bool,
            "int" | "int32" => Self::Int,
            "long" | "int64" => Self::Long,
            "real" | "double" => Self::Real,
            "decimal" => Self::DECIMAL,
            "string" => Self::String,
            "guid" | "uuid" | "uniqueid" => Self::Guid,
            "binary" => Self::Binary,
            "datetime" | "date" => Self::Datetime(TimeUnit::Micros),
            "timespan" | "time" => Self::Timespan(TimeUnit::Micros),
            "dynamic" => Self::Dynamic,
            _ => sized().ok_or_else(|| SchemaError::UnknownType {
                name: name.to_owned(),
                hint: suggest(name, "types", NAMES.split(' ')),
            })?,
        })
    }
}

impl FromStr for Schema {
    type Err = SchemaError;

    /// `name:type` pairs with commas between, as `windrow tables` prints them.
    fn from_str(text: &str) -> Result<Self, SchemaError> {
        let text = text.trim();
        let mut rest = text.strip_prefix('(').and_then(|t| t.strip_suffix(')')).unwrap_or(text);
        let mut schema = Self::default();
        while !rest.trim().is_empty() {
            let malformed = || SchemaError::Malformed(rest.trim().to_owned());
            let (name, after) = rest.split_once(':').ok_or_else(malformed)?;
            let sizes =
                if after.trim_start().starts_with("decimal(") { after.find(')') } else { None };
            let end = after[sizes.unwrap_or(0)..].find(',').map(|end| end + sizes.unwrap_or(0));
            if name.trim().is_empty() || schema.position(name.trim()).is_some() {
                return Err(malformed());
            }
            let kind = after[..end.unwrap_or(after.len())].trim().to_lowercase().parse()?;
            schema.columns.push(Column::new(name.trim(), kind));
            rest = end.map_or("", |end| &after[end + 1..]);
        }
        Ok(schema)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs =
            self.columns.iter().map(|column| format!("{}:{}", column.name, column.kind.name()));
        f.write_str(&pairs.collect::<Vec<_>>().join(", "))
    }
}
