//! Inputs whose columns have types: Parquet and Arrow. Most are read as they are. One with a
//! column that has to be converted, or whose rows may be rejected, is staged like text.

mod ipc;
mod parquet;
mod restage;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit as ArrowUnit};
use itertools::Itertools;
pub(crate) use restage::restage;
use windrow_extent::Source;
use windrow_model::text::thousands;
use windrow_model::{Column, ColumnType, ORIGIN_COLUMN, Schema, TimeNeeds, TimeUnit};

use crate::convert::Context;
use crate::input::Input;
use crate::limits::{MOST_COLUMNS, MOST_TYPE_DEPTH};
use crate::staged::Staged;
use crate::{Format, Result};

const BATCH_ROWS: usize = 1 << 16;

/// What a load needs to know about a file before it writes. A footer is not kept, because a load
/// may have more files than memory has room for footers.
pub(crate) struct Typed {
    pub(crate) columns: Arc<Columns>,
    pub(crate) rows: u64,
    /// The rows of an Arrow file.
    staged: Option<Arc<Staged>>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Columns {
    /// Datetime columns are all in microseconds here.
    pub(crate) schema: Schema,
    /// The datetime columns that may need more.
    pub(crate) precise: Vec<String>,
    /// The columns of text that is said to be JSON or guids.
    pub(crate) unchecked: Vec<String>,
    /// The datetime columns that have no zone.
    pub(crate) local: Vec<String>,
    /// The nested columns whose INT96 times need nanoseconds.
    nested_precise: Vec<String>,
}

impl Columns {
    fn add(&mut self, input: &Input, field: &Field, kind: Option<ColumnType>) -> Result<()> {
        let (name, data_type) = (field.name(), field.data_type());
        let refuse = |problem: String| Err(input.place().in_column(name).refuse(problem));
        if name == ORIGIN_COLUMN {
            return refuse("this name is reserved; rename or drop the column".to_owned());
        } else if self.schema.columns.len() == MOST_COLUMNS {
            return refuse(format!(
                "a table has at most {} columns",
                thousands(MOST_COLUMNS as u64)
            ));
        } else if is_deeper_than(data_type, MOST_TYPE_DEPTH) {
            return refuse(format!("it is nested over {MOST_TYPE_DEPTH} levels deep; flatten it"));
        }
        let marked = match field.extension_type_name() {
            Some("arrow.uuid") if *data_type == DataType::FixedSizeBinary(16) => {
                Some(ColumnType::Guid)
            }
            _ => Column::of_field(field).map(|column| column.kind),
        };
        let kind = match kind.or(marked) {
            Some(ColumnType::Datetime(_)) => ColumnType::Datetime(TimeUnit::Micros),
            Some(kind) => kind,
            None => {
                return refuse(format!("type {data_type} cannot be stored; convert the column"));
            }
        };
        if data_type.is_string() && kind != ColumnType::String {
            self.unchecked.push(name.clone());
        }
        if let DataType::Timestamp(ArrowUnit::Nanosecond, _) = data_type {
            self.precise.push(name.clone());
        }
        if let DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64 = data_type {
            self.local.push(name.clone());
        }
        self.schema.columns.push(Column::new(name, kind));
        Ok(())
    }
}

fn is_deeper_than(data_type: &DataType, levels: usize) -> bool {
    let children = match data_type {
        DataType::Struct(fields) => fields.iter().collect(),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::Map(item, _)
        | DataType::RunEndEncoded(_, item) => vec![item],
        DataType::Dictionary(_, values) => return is_deeper_than(values, levels),
        _ => Vec::new(),
    };
    children.iter().any(|child| levels == 0 || is_deeper_than(child.data_type(), levels - 1))
}

impl Typed {
    pub(crate) fn inspect(input: &Input, context: &Context) -> Result<Self> {
        let (columns, rows, staged) = match input.format {
            Format::Arrow => {
                let (columns, staged) = ipc::stage(input, context)?;
                (columns, staged.groups().iter().sum::<usize>() as u64, Some(Arc::new(staged)))
            }
            _ => parquet::inspect(input).map(|(columns, rows)| (columns, rows, None))?,
        };
        if let Some(name) =
            columns.schema.columns.iter().map(|column| &column.name).duplicates().next()
        {
            return Err(input
                .place()
                .in_column(name)
                .refuse("two columns have this name; rename one"));
        }
        Ok(Self { columns: Arc::new(columns), rows, staged })
    }

    /// `unit_of` gives the unit that each INT96 column is decoded to. An INT96 has both range and
    /// precision, and the decoder silently drops whichever the unit lacks.
    pub(crate) fn open(
        &self,
        input: &Input,
        unit_of: &dyn Fn(&str) -> TimeUnit,
    ) -> std::result::Result<Arc<dyn Source>, windrow_extent::ExtentError> {
        let nested_unit = |name: &str| {
            self.columns
                .nested_precise
                .iter()
                .any(|precise| precise == name)
                .then_some(TimeUnit::Nanos)
        };
        Ok(match &self.staged {
            Some(staged) => staged.clone(),
            None => {
                Arc::new(parquet::open(input, |name| nested_unit(name).unwrap_or(unit_of(name)))?)
            }
        })
    }

    /// Reads a datetime column to see what its values need. Footer statistics are never trusted.
    pub(crate) fn time_needs(&self, input: &Input, column: &str) -> Result<TimeNeeds> {
        let (times, mut needs) = (Times::open(self, input)?, TimeNeeds::default());
        for (group, rows) in times.micros.groups().into_iter().enumerate() {
            times.read(group, column, 0..rows, |nanos| {
                needs = needs.and(nanos.map(TimeNeeds::of).unwrap_or_default())
            })?;
        }
        Ok(needs)
    }
}

/// A file opened in both units, which together give each time exactly.
struct Times<'a> {
    precise: &'a [String],
    micros: Arc<dyn Source>,
    nanos: Arc<dyn Source>,
}

impl<'a> Times<'a> {
    fn open(typed: &'a Typed, input: &Input) -> Result<Self> {
        let [micros, nanos] =
            [TimeUnit::Micros, TimeUnit::Nanos].map(|unit| typed.open(input, &|_| unit));
        Ok(Self { precise: &typed.columns.precise, micros: micros?, nanos: nanos? })
    }

    /// Visits each row's time in nanoseconds.
    fn read(
        &self,
        group: usize,
        name: &str,
        rows: std::ops::Range<usize>,
        mut visit: impl FnMut(Option<i128>),
    ) -> Result<()> {
        let read = |source: &dyn Source, unit| {
            source.read_rows(
                group,
                &Column::new(name, ColumnType::Datetime(unit)),
                rows.clone(),
                BATCH_ROWS,
            )
        };
        let is_precise = self.precise.iter().any(|precise| precise == name);
        let mut precise = is_precise.then(|| read(&*self.nanos, TimeUnit::Nanos)).transpose()?;
        for coarse in read(&*self.micros, TimeUnit::Micros)? {
            let fine = precise.as_mut().and_then(Iterator::next).transpose()?;
            exact_times(&coarse?, fine.as_ref(), &mut visit)?;
        }
        Ok(())
    }
}

/// Visits the times that are `micros` in one unit and `nanos`, perhaps wrapped, in the other.
fn exact_times(
    micros: &ArrayRef,
    nanos: Option<&ArrayRef>,
    mut visit: impl FnMut(Option<i128>),
) -> Result<()> {
    let ticks = |array| {
        cast(array, &DataType::Int64).map(|ticks| ticks.as_primitive::<Int64Type>().clone())
    };
    let nanos = nanos.map(|array| ticks(array)).transpose()?;
    for (row, micros) in ticks(micros)?.iter().enumerate() {
        visit(micros.map(|micros| {
            // Nanoseconds that wrapped still have the right last digits.
            let extra = nanos
                .as_ref()
                .map_or(0, |nanos| nanos.value(row).wrapping_sub(micros.wrapping_mul(1_000)));
            i128::from(micros) * 1_000 + i128::from(extra)
        }));
    }
    Ok(())
}
