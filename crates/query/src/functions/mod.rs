//! DataFusion functions for what KQL computes differently from SQL, and for what DataFusion gets wrong.

mod arg_extreme;
mod exact;
mod extreme;

pub(crate) use arg_extreme::{ARG_MAX, arg_extreme, field_name};
pub(crate) use exact::{ExactOp, exact};
pub(crate) use extreme::extreme;
