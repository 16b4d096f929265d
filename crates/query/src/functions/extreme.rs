//! `min` and `max`. They are DataFusion's, except for groups of reals, where its answer depends on
//! the order of the rows if one is NaN, and is never infinite.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

pub(crate) fn extreme(is_max: bool) -> AggregateUDF {
    let (inner, wins) =
        if is_max { (max_udaf(), Ordering::Greater) } else { (min_udaf(), Ordering::Less) };
    Extreme { inner, wins }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme {
    inner: Arc<AggregateUDF>,
    wins: Ordering,
}

impl Extreme {
    fn in_total_order<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        let wins = self.wins;
        let keep_better = move |best: &mut T::Native, new: T::Native| {
            if new.compare(*best) == wins {
                *best = new;
            }
        };
        let worst =
            if wins.is_gt() { T::Native::MIN_TOTAL_ORDER } else { T::Native::MAX_TOTAL_ORDER };
        Box::new(
            PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep_better)
                .with_starting_value(worst),
        )
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(args)
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        self.inner.return_type(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.create_sliding_accumulator(args)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match args.return_type() {
            DataType::Float32 => Ok(self.in_total_order::<Float32Type>()),
            DataType::Float64 => Ok(self.in_total_order::<Float64Type>()),
            _ => self.inner.create_groups_accumulator(args),
        }
    }

    fn order_sensitivity(&self) -> datafusion::logical_expr::utils::AggregateOrderSensitivity {
        self.inner.order_sensitivity()
    }
}
