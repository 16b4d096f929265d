//! The one writer of extent files.

mod destination;
mod format;
mod join;
mod sink;
mod writer;

pub use destination::Destination;
pub use format::CREATED_BY;
pub(crate) use format::{FileFormat, file_columns};
pub(crate) use join::{chunks_of, join};
pub(crate) use writer::ExtentWriter;
