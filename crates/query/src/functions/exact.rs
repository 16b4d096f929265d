//! Arithmetic on longs and times that gives null, as Kusto does, where there is no result.

use arrow::array::{Array, AsArray, Int64Array, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ExactOp {
    Add,
    Subtract,
    Divide,
    /// Never negative.
    Modulo,
    /// Rounds down to `origin` plus a multiple of the right side.
    Bin {
        origin: i128,
    },
}

/// `op` on two 64-bit values, each first multiplied by its factor to bring it to `output`'s unit.
pub(crate) fn exact(op: ExactOp, operands: [(Expr, i64); 2], output: DataType) -> Expr {
    let [(left, left_factor), (right, right_factor)] = operands;
    let signature = Signature::any(2, Volatility::Immutable);
    ScalarUDF::from(Exact { op, factors: [left_factor, right_factor], output, signature })
        .call(vec![left, right])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Exact {
    op: ExactOp,
    factors: [i64; 2],
    output: DataType,
    signature: Signature,
}

impl Exact {
    /// The operation with its right side fixed, so that what depends on that alone is done once.
    fn against(&self, right: i64) -> impl Fn(i64) -> Option<i64> {
        let (op, [left_factor, right_factor]) = (self.op, self.factors);
        let right = right.checked_mul(right_factor);
        let phase = match (op, right) {
            (ExactOp::Bin { origin }, Some(size @ 1..)) => {
                Some(origin.rem_euclid(size.into()) as i64)
            }
            _ => None,
        };
        move |left| {
            let (left, right) = (left.checked_mul(left_factor)?, right?);
            match op {
                ExactOp::Add => left.checked_add(right),
                ExactOp::Subtract => left.checked_sub(right),
                ExactOp::Divide => left.checked_div(right),
                ExactOp::Modulo => left.checked_rem_euclid(right),
                ExactOp::Bin { .. } => {
                    let excess = phase.map(|phase| left.rem_euclid(right) - phase)?;
                    left.checked_sub(if excess < 0 { excess + right } else { excess })
                }
            }
        }
    }
}

impl ScalarUDFImpl for Exact {
    fn name(&self) -> &'static str {
        match self.op {
            ExactOp::Add => "add",
            ExactOp::Subtract => "subtract",
            ExactOp::Divide => "divide",
            ExactOp::Modulo => "modulo",
            ExactOp::Bin { .. } => "bin",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let integers = |value: &ColumnarValue, rows| -> Result<Int64Array> {
            let rows = if let ColumnarValue::Array(array) = value { array.len() } else { rows };
            Ok(cast(&value.to_array(rows)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
        };
        let (left, right) =
            (integers(&call.args[0], call.number_rows)?, integers(&call.args[1], 1)?);
        let result: Int64Array = match (&call.args[1], right.iter().next().flatten()) {
            (ColumnarValue::Scalar(_), Some(right)) => left.unary_opt(self.against(right)),
            (ColumnarValue::Scalar(_), None) => Int64Array::new_null(left.len()),
            _ => left.iter().zip(&right).map(|(left, right)| self.against(right?)(left?)).collect(),
        };
        let typed = result.into_data().into_builder().data_type(self.output.clone()).build()?;
        Ok(ColumnarValue::Array(make_array(typed)))
    }
}
