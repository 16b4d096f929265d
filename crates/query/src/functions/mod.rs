//! DataFusion functions for what KQL computes differently from SQL.

mod arg_extreme;
mod exact;

pub(crate) use arg_extreme::{arg_extreme, field_name};
pub(crate) use exact::{ExactOp, exact};
