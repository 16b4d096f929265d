//! A Parquet file's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::Type;
use windrow_extent::{CREATED_BY, ExtentError, ParquetSource, Source};
use windrow_model::{Column, ColumnType, ORIGIN_COLUMN, TimeNeeds, TimeUnit};

use super::{BATCH_ROWS, Columns, exact_times};
use crate::Result;
use crate::input::Input;

/// For each leaf under `stored`, whether it is an INT96.
fn int96_leaves(stored: &Type) -> Vec<bool> {
    match stored.is_primitive() {
        true => vec![stored.get_physical_type() == Physical::INT96],
        false => stored.get_fields().iter().flat_map(|field| int96_leaves(field)).collect(),
    }
}

/// `data_type` with `unit` for those of its leaves that `is_int96` says so of, in order.
fn with_unit(
    data_type: &DataType,
    is_int96: &mut impl Iterator<Item = bool>,
    unit: TimeUnit,
) -> DataType {
    let mut field = |field: &FieldRef| {
        Arc::new((**field).clone().with_data_type(with_unit(field.data_type(), is_int96, unit)))
    };
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        DataType::List(item) => DataType::List(field(item)),
        DataType::LargeList(item) => DataType::LargeList(field(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item), *size),
        DataType::Map(entries, is_sorted) => DataType::Map(field(entries), *is_sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(unit.arrow(), Some("UTC".into())),
        _ => data_type.clone(),
    }
}

fn open_with(
    input: &Input,
    mut unit_of: impl FnMut(&str, &Type) -> TimeUnit,
) -> std::result::Result<ParquetSource, ExtentError> {
    ParquetSource::open(&input.path, &input.name, |field, stored| {
        let (leaves, unit) = (int96_leaves(stored), unit_of(field.name(), stored));
        leaves.contains(&true).then(|| with_unit(field.data_type(), &mut leaves.into_iter(), unit))
    })
}

pub(super) fn open(
    input: &Input,
    unit_of: impl Fn(&str) -> TimeUnit,
) -> std::result::Result<ParquetSource, ExtentError> {
    open_with(input, |name, _| unit_of(name))
}

/// The columns, and the number of rows.
pub(super) fn inspect(input: &Input) -> Result<(Columns, u64)> {
    let mut declared = Vec::new();
    let source = open_with(input, |_, stored| {
        let info = stored.get_basic_info();
        let kind = match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Uuid), _) => Some(ColumnType::Guid),
            (_, ConvertedType::JSON) => Some(ColumnType::Dynamic),
            (_, ConvertedType::INTERVAL) => Some(ColumnType::Timespan(TimeUnit::Micros)),
            _ => None,
        };
        declared.push((kind, int96_leaves(stored).contains(&true)));
        TimeUnit::Nanos
    })?;
    let writer = |created_by: &'static str| created_by.split(' ').next();
    let created_by = source.metadata().file_metadata().created_by();
    let is_extent = created_by.and_then(|name| name.split(' ').next()) == writer(CREATED_BY);

    let mut columns = Columns::default();
    for (field, (kind, has_int96)) in source.fields().fields().iter().zip(declared) {
        if is_extent && field.name() == ORIGIN_COLUMN {
            continue;
        }
        let is_nested = field.data_type().is_nested();
        columns.add(input, field, kind.filter(|_| !is_nested))?;
        if let Some(column) = columns.schema.columns.last_mut().filter(|_| is_nested && has_int96) {
            match coarser_type(input, &source, column)? {
                Some(kind) => column.kind = kind,
                None => columns.nested_precise.push(column.name.clone()),
            }
        }
    }
    let rows = source.row_groups().fold(0_u64, |rows, more| rows.saturating_add(more as u64));
    Ok((columns, rows))
}

/// The type of a nested `column` with its INT96 times in microseconds, unless they need more.
fn coarser_type(
    input: &Input,
    nanos: &ParquetSource,
    column: &Column,
) -> Result<Option<ColumnType>> {
    fn leaves(array: ArrayRef) -> Vec<ArrayRef> {
        match array.to_data().child_data() {
            [] => vec![array],
            children => {
                children.iter().flat_map(|child| leaves(make_array(child.clone()))).collect()
            }
        }
    }

    let micros = open(input, |_| TimeUnit::Micros)?;
    let kind = ColumnType::of_arrow(micros.fields().field_with_name(&column.name)?.data_type());
    let coarse = Column::new(&column.name, kind.unwrap_or(column.kind.clone()));
    let mut needs = TimeNeeds::default();
    for (group, rows) in micros.row_groups().enumerate() {
        let fine = nanos.read_rows(group, column, 0..rows, BATCH_ROWS)?;
        for (coarse, fine) in micros.read_rows(group, &coarse, 0..rows, BATCH_ROWS)?.zip(fine) {
            let pairs = leaves(coarse?).into_iter().zip(leaves(fine?));
            for (coarse, fine) in
                pairs.filter(|(coarse, fine)| coarse.data_type() != fine.data_type())
            {
                exact_times(&coarse, Some(&fine), |time| {
                    needs = needs.and(time.map(TimeNeeds::of).unwrap_or_default())
                })?;
            }
        }
    }
    if needs.precision && needs.range {
        let problem =
            "no 64-bit unit keeps both the range and the digits of its times; convert the column";
        return Err(input.place().in_column(&column.name).refuse(problem));
    }
    Ok((!needs.precision).then_some(coarse.kind))
}
