//! KQL text to a syntax tree. This crate knows the grammar only: which functions and columns exist
//! is decided when the tree is lowered.
//!
//! ```
//! use windrow_kql::{Operator, parse};
//!
//! let query = parse("Events | where Tenant == 'a' | count")?;
//! assert!(matches!(query.operators[..], [Operator::Where(_), Operator::Count]));
//! # Ok::<(), windrow_kql::KqlError>(())
//! ```

mod ast;
mod error;
mod lexer;
mod parser;

pub use ast::{
    BinaryOp, Expr, ExprKind, Literal, LiteralType, Name, Named, Operator, Pipeline, SortKey,
    Source, Span,
};
pub use error::{KqlError, Problem};

/// The longest query, in bytes. It allows a list of a million short values.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// How deep expressions may nest, and how many operators a query may have. Later stages recurse
/// over both, and these keep them within a thread's stack.
pub const MAX_DEPTH: usize = 64;
pub const MAX_OPERATORS: usize = 128;

pub fn parse(text: &str) -> Result<Pipeline, KqlError> {
    parser::parse(text).map_err(|problem| problem.in_text(text))
}
