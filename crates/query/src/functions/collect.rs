//! `make_list` and `make_set`: each group's dynamic values as one JSON array.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeStringArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature,
    Volatility,
};
use windrow_model::json;

use super::arg_extreme::OneGroup;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Collect {
    pub(crate) is_distinct: bool,
    /// An array gives its items instead of itself.
    pub(crate) flattens: bool,
    pub(crate) most_items: usize,
}

impl Collect {
    pub(crate) fn call(self, json: Expr) -> Expr {
        AggregateUDF::from(Function(self, Signature::any(1, Volatility::Immutable)))
            .call(vec![json])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Collect, Signature);

impl AggregateUDFImpl for Function {
    fn name(&self) -> &'static str {
        if self.0.is_distinct { "make_set" } else { "make_list" }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeUtf8)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[items]", args.name), DataType::LargeUtf8, true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let empty = datafusion::common::ScalarValue::LargeUtf8(Some("[]".to_owned()));
        Ok(Box::new(OneGroup::new(Box::new(Arrays::new(self.0)), empty)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Arrays::new(self.0)))
    }
}

#[derive(Default)]
struct Group {
    /// The items, each after a comma.
    text: String,
    items: usize,
    seen: HashSet<Box<str>, foldhash::fast::RandomState>,
}

impl Group {
    /// A guess at a set's table is made from its length, since `size` is asked after each batch.
    fn bytes(&self) -> usize {
        self.text.len() * if self.seen.is_empty() { 1 } else { 2 } + 32 * self.seen.len()
    }

    fn into_array(self) -> String {
        format!("[{}]", self.text.get(1..).unwrap_or_default())
    }
}

struct Arrays {
    how: Collect,
    groups: Vec<Group>,
    bytes: usize,
}

impl Arrays {
    fn new(how: Collect) -> Self {
        Self { how, groups: Vec::new(), bytes: 0 }
    }

    fn add(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        wanted: Option<&BooleanArray>,
        total: usize,
        flattens: bool,
    ) {
        self.groups.resize_with(total, Group::default);
        for (row, (value, &group)) in values.as_string::<i64>().iter().zip(groups).enumerate() {
            let Some(value) = value
                .filter(|_| wanted.is_none_or(|wanted| wanted.is_valid(row) && wanted.value(row)))
            else {
                continue;
            };
            let group = &mut self.groups[group];
            let before = group.bytes();
            let mut push = |item: &str| {
                let is_new = !self.how.is_distinct || !group.seen.contains(item);
                if is_new && group.items < self.how.most_items && item != "null" {
                    group.seen.extend(self.how.is_distinct.then(|| item.into()));
                    group.text.extend([",", item]);
                    group.items += 1;
                }
            };
            match flattens.then(|| json::items(value)).flatten() {
                Some(items) => items.into_iter().for_each(push),
                None => push(value),
            }
            self.bytes += group.bytes() - before;
        }
    }
}

impl GroupsAccumulator for Arrays {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        wanted: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.add(&values[0], groups, wanted, total, self.how.flattens);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.add(&states[0], groups, None, total, true);
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let groups = emit.take_needed(&mut self.groups);
        self.bytes -= groups.iter().map(Group::bytes).sum::<usize>();
        Ok(Arc::new(LargeStringArray::from_iter_values(groups.into_iter().map(Group::into_array))))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        wanted: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (mut each, rows) = (Self::new(self.how), values[0].len());
        each.update_batch(values, &Vec::from_iter(0..rows), wanted, rows)?;
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.bytes + self.groups.capacity() * size_of::<Group>()
    }
}
