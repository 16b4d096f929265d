//! Working out a Parquet file's columns, and what its times ask of a column's unit.

use std::path::Path;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit as ArrowUnit};
use itertools::Itertools;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::schema::types::Type;
use windrow_extent::{CREATED_BY, ExtentError, ParquetSource, TextForm};
use windrow_model::{Column, ColumnType, ORIGIN_COLUMN, Schema, TimeNeeds, TimeUnit};

use crate::{IngestError, Result};

const BATCH_ROWS: usize = 1 << 16;

/// What a load needs to know about a file before it writes. The footer is not kept, because a load
/// may have more files than memory has room for footers.
pub(crate) struct Inspected {
    /// Datetime columns are all in microseconds here. `nanosecond_columns` may need more.
    pub(crate) schema: Schema,
    pub(crate) nanosecond_columns: Vec<String>,
    pub(crate) rows: u64,
}

fn is_int96(stored: &Type) -> bool {
    stored.is_primitive() && stored.get_physical_type() == Physical::INT96
}

/// Opens a file, to decode each INT96 column in the unit that `unit_of` gives it. An INT96 has both
/// range and precision, and the decoder silently drops whichever the unit lacks.
pub(crate) fn open(
    path: &Path,
    unit_of: impl Fn(&str) -> TimeUnit,
) -> std::result::Result<ParquetSource, ExtentError> {
    ParquetSource::open(path, |field, stored| {
        is_int96(stored).then(|| DataType::Timestamp(unit_of(field.name()).arrow(), None))
    })
}

pub(crate) fn inspect(path: &Path) -> Result<Inspected> {
    let source = open(path, |_| TimeUnit::Nanos)?;
    let footer = source.metadata().file_metadata();
    let refuse = |column: &str, problem: &str| IngestError::Column {
        file: path.to_owned(),
        column: column.to_owned(),
        problem: problem.to_owned(),
    };
    let fields = source.fields().fields();
    if let Some(name) = fields.iter().map(|field| field.name()).duplicates().next() {
        return Err(refuse(name, "two columns have this name; rename one"));
    }
    let leaves = footer.schema_descr().columns().iter();
    if let Some(leaf) =
        leaves.filter(|leaf| leaf.path().parts().len() > 1).find(|leaf| is_int96(leaf.self_type()))
    {
        return Err(refuse(
            &leaf.path().string(),
            "a nested INT96 time cannot be loaded; write it as a timestamp",
        ));
    }
    let writer = |created_by: &'static str| created_by.split(' ').next();
    let is_extent =
        footer.created_by().and_then(|name| name.split(' ').next()) == writer(CREATED_BY);

    let mut inspected = Inspected {
        schema: Schema::default(),
        nanosecond_columns: Vec::new(),
        rows: source.row_groups().fold(0, |rows, more| rows.saturating_add(more as u64)),
    };
    for (field, stored) in fields.iter().zip(footer.schema().get_fields()) {
        let kind = match (field.data_type(), stored.get_basic_info().logical_type_ref()) {
            _ if field.name() == ORIGIN_COLUMN && is_extent => continue,
            _ if field.name() == ORIGIN_COLUMN => {
                return Err(refuse(
                    ORIGIN_COLUMN,
                    "this name is reserved; rename or drop the column",
                ));
            }
            (DataType::FixedSizeBinary(16), Some(LogicalType::Uuid)) => Some(ColumnType::Guid),
            (DataType::Timestamp(ArrowUnit::Nanosecond, _), _) => {
                inspected.nanosecond_columns.push(field.name().clone());
                Some(ColumnType::Datetime(TimeUnit::Micros))
            }
            (data_type, _) => column_type(data_type),
        };
        let problem = || format!("type {} cannot be stored; convert the column", field.data_type());
        let kind = kind.ok_or_else(|| refuse(field.name(), &problem()))?;
        inspected.schema.columns.push(Column::new(field.name(), kind));
    }
    if inspected.schema.columns.is_empty() {
        return Err(IngestError::NoColumns(path.to_owned()));
    }
    Ok(inspected)
}

/// The narrowest column type that holds every value of `data_type` unchanged.
fn column_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType as Arrow;
    let unit = |unit: &ArrowUnit| {
        if *unit == ArrowUnit::Nanosecond { TimeUnit::Nanos } else { TimeUnit::Micros }
    };
    let of = |field: &Field| column_type(field.data_type()).map(Box::new);
    Some(match data_type {
        Arrow::Null => ColumnType::Null,
        Arrow::Boolean => ColumnType::Bool,
        Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => ColumnType::Int,
        Arrow::Int64 | Arrow::UInt32 => ColumnType::Long,
        Arrow::UInt64 => ColumnType::Decimal { precision: 20, scale: 0 },
        Arrow::Float16 | Arrow::Float32 | Arrow::Float64 => ColumnType::Real,
        &(Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale)) => ColumnType::Decimal { precision, scale },
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => ColumnType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            ColumnType::Binary
        }
        Arrow::Date32 | Arrow::Date64 => ColumnType::Datetime(TimeUnit::Micros),
        Arrow::Timestamp(ticks, _) => ColumnType::Datetime(unit(ticks)),
        Arrow::Time32(ticks) | Arrow::Time64(ticks) | Arrow::Duration(ticks) => {
            ColumnType::Timespan(unit(ticks))
        }
        Arrow::Dictionary(_, values) => column_type(values)?,
        Arrow::List(item) | Arrow::LargeList(item) | Arrow::FixedSizeList(item, _) => {
            ColumnType::List(of(item)?)
        }
        Arrow::Struct(fields) if !fields.is_empty() => {
            let columns = fields.iter().map(|field| Some(Column::new(field.name(), *of(field)?)));
            ColumnType::Struct(columns.collect::<Option<_>>()?)
        }
        Arrow::Map(entries, _) => match entries.data_type() {
            Arrow::Struct(pair) if pair.len() == 2 => ColumnType::Map(of(&pair[0])?, of(&pair[1])?),
            _ => return None,
        },
        _ => return None,
    })
}

/// Reads a datetime column to see what its values need. Footer statistics are never trusted.
pub(crate) fn time_needs(path: &Path, column: &str) -> Result<TimeNeeds> {
    let [micros, nanos] = [TimeUnit::Micros, TimeUnit::Nanos].map(|unit| open(path, |_| unit));
    let (micros, nanos) = (micros?, nanos?);
    let stored = nanos.fields().field_with_name(column).map(Field::data_type);
    let is_precise = matches!(stored, Ok(DataType::Timestamp(ArrowUnit::Nanosecond, _)));
    let ticks = |array: ArrayRef| cast(&array, &DataType::Int64).map_err(ExtentError::from);

    let mut needs = TimeNeeds::default();
    for (group, rows) in micros.row_groups().enumerate() {
        let read = |source: &ParquetSource, unit| {
            let (column, all) = (Column::new(column, ColumnType::Datetime(unit)), 0..rows);
            source.read(group, &column, &[all], BATCH_ROWS, TextForm::Plain)
        };
        let mut precise = is_precise.then(|| read(&nanos, TimeUnit::Nanos)).transpose()?;
        for coarse in read(&micros, TimeUnit::Micros)? {
            let coarse = ticks(coarse?)?;
            let fine =
                precise.as_mut().and_then(Iterator::next).map(|fine| ticks(fine?)).transpose()?;
            let fine = fine.as_ref().map(|fine| fine.as_primitive::<Int64Type>());
            for (row, micros) in coarse.as_primitive::<Int64Type>().iter().enumerate() {
                let Some(micros) = micros else { continue };
                // Nanoseconds that wrapped still have the right last digits.
                let extra =
                    fine.map_or(0, |fine| fine.value(row).wrapping_sub(micros.wrapping_mul(1_000)));
                needs.precision |= extra != 0;
                needs.range |=
                    i64::try_from(i128::from(micros) * 1_000 + i128::from(extra)).is_err();
            }
        }
    }
    Ok(needs)
}
