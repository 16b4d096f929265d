//! A closure over arrays as a DataFusion function.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

type Run = dyn Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync;

pub(crate) struct Kernel {
    name: &'static str,
    /// Whatever the closure has captured. DataFusion computes equal calls only once.
    identity: String,
    output: DataType,
    signature: Signature,
    run: Arc<Run>,
}

impl Kernel {
    /// `run` gets the arguments, of which some may be constants, and the number of rows.
    pub(crate) fn new(
        name: &'static str,
        identity: impl fmt::Debug,
        output: DataType,
        run: impl Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name, identity: format!("{identity:?}"), output, signature, run: Arc::new(run) }
    }

    /// `run` gets a whole array for each argument.
    pub(crate) fn on_arrays(
        name: &'static str,
        identity: impl fmt::Debug,
        output: DataType,
        run: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, identity, output, move |args, rows| {
            run(&args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?)
        })
    }

    /// For one that gives another value each time.
    pub(crate) fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    pub(crate) fn call(mut self, args: Vec<Expr>) -> Expr {
        if args.is_empty() {
            self.signature = Signature::nullary(self.signature.volatility);
        }
        ScalarUDF::from(self).call(args)
    }

    fn key(&self) -> (&str, &str, &DataType) {
        (self.name, &self.identity, &self.output)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // DataFusion finds common calls by their name and their hash, without asking `eq`.
        self.key().hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.run)(&call.args, call.number_rows).map(ColumnarValue::Array)
    }
}

/// `value`, or null where `condition` is not true. Unlike `CASE`, it moves no value.
pub(crate) fn only_if(value: Expr, kind: DataType, condition: Expr) -> Expr {
    let kernel = Kernel::on_arrays("only_if", (), kind, |args| {
        let condition = args[1].as_boolean();
        let holds = condition
            .nulls()
            .map_or(condition.values().clone(), |known| condition.values() & known.inner());
        Ok(nullif(&args[0], &BooleanArray::from(!&holds))?)
    });
    kernel.call(vec![value, condition])
}
