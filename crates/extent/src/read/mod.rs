//! Reading Parquet, a column at a time: users' files and our own extents go through the same code.

mod checked;
mod conform;
mod extent;
mod source;

pub(crate) use checked::CheckedFile;
pub use extent::{ExtentFile, Page};
pub use source::{ParquetSource, TextForm};
