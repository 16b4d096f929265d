//! Grouping inside the scan, with DataFusion's own accumulators. What it adds is that a key in
//! dictionary codes is looked up once for each code, and not once for each row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Int32Type, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::morsel::{Columns, batch};
use super::text::decoded;
use super::{Morsel, Scan};

/// States are passed on once they are this large, and the final step may then spill them.
const MOST_STATE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// For a later step to combine.
    States,
    Values,
}

pub(super) struct Aggregation {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    /// The scan's columns that some expression computes with, which cannot stay coded.
    computed: Vec<usize>,
    output: Output,
    pub(super) schema: SchemaRef,
}

impl Aggregation {
    /// `None` unless `first` is a plain grouping whose aggregates all work on many groups at once.
    pub(super) fn new(first: &AggregateExec, output: Output, schema: SchemaRef) -> Option<Self> {
        let (grouping, aggregates) = (first.group_expr(), first.aggr_expr().to_vec());
        let is_plain = grouping.is_single()
            && !grouping.expr().is_empty()
            && first.filter_expr().iter().all(Option::is_none)
            && aggregates.iter().all(|a| {
                a.groups_accumulator_supported() && a.order_bys().is_empty() && !a.is_distinct()
            });
        let keys = grouping.input_exprs();
        let arguments = aggregates.iter().flat_map(|aggregate| aggregate.expressions());
        let expressions = keys.iter().filter(|key| !key.is::<Column>()).cloned().chain(arguments);
        let computed = expressions
            .flat_map(|expr| collect_columns(&expr))
            .map(|column| column.index())
            .collect();
        is_plain.then_some(Self { keys, aggregates, computed, output, schema })
    }

    pub(super) fn run(
        self: Arc<Self>,
        scan: Arc<Scan>,
        morsels: Vec<Morsel>,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut morsels = morsels.into_iter();
        let mut next = move || {
            let mut groups: Option<Groups> = None;
            for morsel in morsels.by_ref() {
                let Some(columns) = scan.read(&morsel)? else { continue };
                let groups = match &mut groups {
                    Some(groups) => groups,
                    None => groups.insert(Groups::new(&self)?),
                };
                groups.update(&self, &scan.schema, columns)?;
                if self.output == Output::States && groups.size() > MOST_STATE_BYTES {
                    break;
                }
            }
            groups.map(|groups| groups.emit(&self)).transpose()
        };
        std::iter::from_fn(move || next().transpose())
    }
}

struct Groups {
    keys: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the current morsel.
    of_row: Vec<usize>,
}

impl Groups {
    fn new(aggregation: &Aggregation) -> Result<Self> {
        let key_schema =
            Arc::new(Schema::new(&aggregation.schema.fields()[..aggregation.keys.len()]));
        let accumulators =
            aggregation.aggregates.iter().map(|aggregate| aggregate.create_groups_accumulator());
        Ok(Self {
            keys: new_group_values(key_schema, &GroupOrdering::None)?,
            accumulators: accumulators.collect::<Result<_>>()?,
            of_row: Vec::new(),
        })
    }

    fn size(&self) -> usize {
        self.keys.size()
            + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    fn update(
        &mut self,
        aggregation: &Aggregation,
        schema: &Schema,
        columns: Columns,
    ) -> Result<()> {
        let Columns { arrays: stored, rows } = columns;
        let mut arrays = stored.clone();
        for &column in &aggregation.computed {
            arrays[column] = decoded(&arrays[column])?;
        }
        let fields = schema
            .fields()
            .iter()
            .zip(&arrays)
            .map(|(f, array)| Field::new(f.name(), array.data_type().clone(), true));
        let input = batch(&Arc::new(Schema::new(fields.collect::<Vec<_>>())), arrays, rows)?;
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&input)?.into_array(rows);

        let keys = aggregation.keys.iter().map(|key| match key.downcast_ref::<Column>() {
            Some(column) => Ok(stored[column.index()].clone()),
            None => evaluate(key),
        });
        self.assign(&keys.collect::<Result<Vec<_>>>()?, rows)?;
        for (aggregate, accumulator) in aggregation.aggregates.iter().zip(&mut self.accumulators) {
            let arguments: Vec<ArrayRef> =
                aggregate.expressions().iter().map(evaluate).collect::<Result<_>>()?;
            accumulator.update_batch(&arguments, &self.of_row, None, self.keys.len())?;
        }
        Ok(())
    }

    /// Finds each row's group. If all keys are coded, one row stands for all with the same codes.
    fn assign(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        let coded: Option<Vec<_>> =
            keys.iter().map(|key| key.as_dictionary_opt::<Int32Type>()).collect();
        let combinations = coded
            .iter()
            .flatten()
            .try_fold(1_usize, |all, key| all.checked_mul(key.values().len()));
        let (Some(coded), Some(combinations)) =
            (coded, combinations.filter(|all| *all <= 4 * rows))
        else {
            let keys = keys.iter().map(decoded).collect::<std::result::Result<Vec<_>, _>>()?;
            return self.keys.intern(&keys, &mut self.of_row);
        };
        let mut codes = coded[0].keys().values().clone();
        for key in &coded[1..] {
            let entries = key.values().len() as i32;
            codes = codes
                .iter()
                .zip(key.keys().values())
                .map(|(high, low)| high * entries + low)
                .collect();
        }
        let mut row_of = vec![u32::MAX; combinations];
        codes.iter().zip(0..).for_each(|(&code, row)| row_of[code as usize] = row);
        let samples =
            UInt32Array::from_iter_values(row_of.iter().copied().filter(|row| *row != u32::MAX));
        let keys = keys.iter().map(|key| decoded(&take(key, &samples, None)?));
        self.keys.intern(&keys.collect::<std::result::Result<Vec<_>, _>>()?, &mut self.of_row)?;

        let mut group_of = vec![0; combinations];
        for (&row, &group) in samples.values().iter().zip(&self.of_row) {
            group_of[codes[row as usize] as usize] = group;
        }
        self.of_row.clear();
        self.of_row.extend(codes.iter().map(|&code| group_of[code as usize]));
        Ok(())
    }

    fn emit(mut self, aggregation: &Aggregation) -> Result<RecordBatch> {
        let rows = self.keys.len();
        let mut arrays = self.keys.emit(EmitTo::All)?;
        for accumulator in &mut self.accumulators {
            match aggregation.output {
                Output::States => arrays.extend(accumulator.state(EmitTo::All)?),
                Output::Values => arrays.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        batch(&aggregation.schema, arrays, rows)
    }
}
