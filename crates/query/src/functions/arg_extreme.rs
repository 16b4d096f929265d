//! `arg_max` and `arg_min`: for each group, one whole row with the greatest or least first argument.
//! The arguments come back as the fields of a struct, so that all are from the same row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, StructArray, UInt32Array, new_null_array,
};
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature,
    Volatility,
};

pub(crate) const ARG_MAX: &str = "arg_max";

pub(crate) fn arg_extreme(is_max: bool, args: Vec<Expr>) -> Expr {
    AggregateUDF::from(ArgExtreme {
        is_max,
        signature: Signature::variadic_any(Volatility::Immutable),
    })
    .call(args)
}

/// The field of the result that holds argument `index`.
pub(crate) fn field_name(index: usize) -> String {
    format!("c{index}")
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ArgExtreme {
    is_max: bool,
    signature: Signature,
}

impl AggregateUDFImpl for ArgExtreme {
    fn name(&self) -> &'static str {
        if self.is_max { ARG_MAX } else { "arg_min" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        let fields = args
            .iter()
            .enumerate()
            .map(|(index, kind)| Field::new(field_name(index), kind.clone(), true));
        Ok(DataType::Struct(fields.collect()))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[row]", args.name), args.return_type().clone(), true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.winners(&args), ScalarValue::try_from(args.return_type())?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.winners(&args))
    }
}

impl ArgExtreme {
    fn winners(&self, args: &AccumulatorArgs) -> Box<dyn GroupsAccumulator + Sync> {
        let DataType::Struct(fields) = args.return_type().clone() else {
            unreachable!("`return_type` gives a struct")
        };
        match fields[0].data_type() {
            DataType::Int32
            | DataType::Int64
            | DataType::Float64
            | DataType::Timestamp(..)
            | DataType::Duration(_) => Box::new(Winners::new(fields, self.is_max, number_ranks)),
            _ => Box::new(Winners::new(fields, self.is_max, byte_ranks)),
        }
    }
}

/// A rank for each value, such that the winner has the greatest. `None`, for null and NaN, is least.
type Ranker<R> = fn(&ArrayRef, bool) -> Result<Vec<Option<R>>>;

fn number_ranks(values: &ArrayRef, is_max: bool) -> Result<Vec<Option<i64>>> {
    let flip = if is_max { 0 } else { !0 };
    if let Some(reals) = values.as_primitive_opt::<Float64Type>() {
        let sortable = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let rank = |real: f64| (!real.is_nan()).then(|| sortable(real.to_bits() as i64) ^ flip);
        return Ok(reals.iter().map(|real| real.and_then(rank)).collect());
    }
    let integers = cast(values, &DataType::Int64)?;
    Ok(integers.as_primitive::<Int64Type>().iter().map(|integer| Some(integer? ^ flip)).collect())
}

fn byte_ranks(values: &ArrayRef, is_max: bool) -> Result<Vec<Option<Box<[u8]>>>> {
    let options = arrow::compute::SortOptions { descending: !is_max, nulls_first: true };
    let converter =
        RowConverter::new(vec![SortField::new_with_options(values.data_type().clone(), options)])?;
    Ok(converter
        .convert_columns(std::slice::from_ref(values))?
        .iter()
        .map(|row| Some(row.data().into()))
        .collect())
}

/// The best row so far of each group.
struct Winners<R> {
    fields: Fields,
    is_max: bool,
    ranker: Ranker<R>,
    ranks: Vec<Option<R>>,
    /// Each group's row, as a position in `kept`.
    places: Vec<(usize, usize)>,
    /// A null row for groups that have none, and then the winners of each batch.
    kept: Vec<ArrayRef>,
    kept_rows: usize,
}

const NO_ROW: (usize, usize) = (0, 0);

impl<R: Ord + Clone> Winners<R> {
    fn new(fields: Fields, is_max: bool, ranker: Ranker<R>) -> Self {
        let kept = vec![new_null_array(&DataType::Struct(fields.clone()), 1)];
        Self { fields, is_max, ranker, ranks: Vec::new(), places: Vec::new(), kept, kept_rows: 0 }
    }

    fn rows(&self, columns: &[ArrayRef], wanted: Option<&BooleanArray>) -> Result<StructArray> {
        let wanted = wanted.map(|wanted| wanted.iter().map(|keep| keep == Some(true)).collect());
        Ok(StructArray::try_new(self.fields.clone(), columns.to_vec(), wanted)?)
    }

    /// Null rows of `rows` are left out.
    fn offer(&mut self, rows: &StructArray, groups: &[usize], total: usize) -> Result<()> {
        self.ranks.resize(total, None);
        self.places.resize(total, NO_ROW);
        let (batch, mut improved) = (self.kept.len(), Vec::new());
        let ranks = (self.ranker)(rows.column(0), self.is_max)?;
        for (row, (rank, &group)) in ranks.into_iter().zip(groups).enumerate() {
            let place = &mut self.places[group];
            if (rank > self.ranks[group] || *place == NO_ROW) && rows.is_valid(row) {
                if place.0 != batch {
                    improved.push(group);
                }
                (self.ranks[group], *place) = (rank, (batch, row));
            }
        }
        // Only the winners are kept, so that the batch can be freed.
        let winners = improved
            .iter()
            .enumerate()
            .map(|(kept, &group)| std::mem::replace(&mut self.places[group].1, kept) as u32);
        self.kept.push(compacted(&take(rows, &UInt32Array::from_iter_values(winners), None)?));
        self.kept_rows += improved.len() + 1;
        if self.kept_rows > 2 * total + 64 {
            self.kept = vec![self.kept[0].clone(), compacted(&self.gather(&self.places)?)];
            self.places
                .iter_mut()
                .zip(0..)
                .filter(|(place, _)| **place != NO_ROW)
                .for_each(|(place, row)| *place = (1, row));
            self.kept_rows = total;
        }
        Ok(())
    }

    fn gather(&self, places: &[(usize, usize)]) -> Result<ArrayRef> {
        Ok(interleave(&self.kept.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), places)?)
    }
}

/// The same rows, without the text of other rows that their views keep alive.
fn compacted(rows: &ArrayRef) -> ArrayRef {
    let (fields, columns, nulls) = rows.as_struct().clone().into_parts();
    let compact = |column: ArrayRef| {
        column.as_string_view_opt().map_or(column.clone(), |text| Arc::new(text.gc()) as ArrayRef)
    };
    Arc::new(StructArray::new(fields, columns.into_iter().map(compact).collect(), nulls))
}

impl<R: Ord + Clone + Send + 'static> GroupsAccumulator for Winners<R> {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        wanted: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.offer(&self.rows(columns, wanted)?, groups, total)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.offer(states[0].as_struct(), groups, total)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        emit.take_needed(&mut self.ranks);
        let places = emit.take_needed(&mut self.places);
        let rows = self.gather(&places)?;
        if self.places.is_empty() {
            self.kept.truncate(1);
            self.kept_rows = 0;
        }
        Ok(rows)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(
        &self,
        columns: &[ArrayRef],
        wanted: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.rows(columns, wanted)?)])
    }

    fn size(&self) -> usize {
        let per_group = size_of::<Option<R>>() + size_of::<(usize, usize)>();
        self.places.capacity() * per_group
            + self.kept.iter().map(|rows| rows.get_array_memory_size()).sum::<usize>()
    }
}

/// Without `by`, all rows are group zero.
pub(super) struct OneGroup {
    groups: Box<dyn GroupsAccumulator + Sync>,
    /// The result, until a row arrives.
    empty: Option<ScalarValue>,
}

impl OneGroup {
    pub(super) fn new(groups: Box<dyn GroupsAccumulator + Sync>, empty: ScalarValue) -> Self {
        Self { groups, empty: Some(empty) }
    }
}

impl std::fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OneGroup")
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.empty = None;
        self.groups.update_batch(columns, &vec![0; columns[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.empty = None;
        self.groups.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.empty
            .clone()
            .map_or_else(|| ScalarValue::try_from_array(&self.groups.evaluate(EmitTo::All)?, 0), Ok)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        self.groups.size()
    }
}
