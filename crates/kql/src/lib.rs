//! KQL text to a syntax tree. This crate knows the grammar only: which functions and columns exist
//! is decided when the tree is lowered.
//!
//! ```
//! use windrow_kql::{ExprKind, Operator, parse};
//!
//! let query = parse("Events | where Tenant == 'a' | count")?;
//! let ExprKind::Pipe(_, operators) = query.result.kind else { unreachable!() };
//! assert!(matches!(operators[..], [(_, Operator::Where(_)), (_, Operator::Count(None))]));
//! # Ok::<(), windrow_kql::KqlError>(())
//! ```

mod ast;
mod error;
mod lexer;
mod parser;

pub use ast::*;
pub use error::{KqlError, Problem};
use parser::Parser;
pub use parser::commands::starts_with_verb;
pub use parser::operator_names;

/// The longest query, in bytes. It allows a list of a million short values.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// How deep expressions may nest, and how many operators a pipeline and statements a query may have.
/// Later stages recurse over them, and these keep them within a thread's stack.
pub const MAX_DEPTH: usize = 64;
pub const MAX_OPERATORS: usize = 128;
pub const MAX_STATEMENTS: usize = 1000;

/// A query. A command is refused.
pub fn parse(text: &str) -> Result<Block, KqlError> {
    Parser::read_all(text, Parser::query).map_err(KqlError::of_syntax)
}

/// A query or a command.
pub fn parse_request(text: &str) -> Result<Request, KqlError> {
    Parser::read_all(text, Parser::request).map_err(KqlError::of_syntax)
}

/// A function as it is stored: `(parameters) { body }`.
pub fn parse_function(text: &str) -> Result<Function, KqlError> {
    Parser::read_all(text, Parser::function).map_err(KqlError::of_syntax)
}

/// `name` as KQL has to spell it.
pub fn quoted_name(name: &str) -> String {
    let is_plain = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain {
        name.to_owned()
    } else {
        format!("['{}']", name.replace('\\', "\\\\").replace('\'', "\\'"))
    }
}

/// Whether `text` starts with a dot, after any comments.
pub fn is_command(text: &str) -> bool {
    lexer::skip_blanks(text).starts_with('.')
}

/// Whether `text` is a command that would change the database.
pub fn is_write(text: &str) -> bool {
    let writes =
        |request| matches!(request, Request::Command { command, .. } if !command.only_shows());
    is_command(text) && parse_request(text).is_ok_and(writes)
}

/// The limits that a query's `set` statements ask for, as names and values.
pub fn limits_set_in(text: &str) -> Vec<(String, String)> {
    let block = text.contains("set").then(|| parse(text).ok()).flatten();
    let limit = |statement| match statement {
        Statement::Limit(name, value) => Some((name, value)),
        _ => None,
    };
    block.into_iter().flat_map(|block| block.statements).filter_map(limit).collect()
}

/// Whether `text` ends inside brackets or a string of several lines, or after a `<|`.
pub fn is_unfinished(text: &str) -> bool {
    let tokens = lexer::tokenize(text);
    // Inline data has no syntax.
    if tokens.iter().map(|token| token.text).take(3).eq([".", "ingest", "inline"]) {
        return text.split_once("<|").is_some_and(|(_, data)| data.trim().is_empty());
    }
    let count =
        |marks: [&str; 3]| tokens.iter().filter(|token| marks.contains(&token.text)).count();
    let last =
        tokens.iter().rev().find(|token| !token.text.is_empty()).map_or("", |token| token.text);
    count(["(", "[", "{"]) > count([")", "]", "}"]) || ["```", "<|"].contains(&last)
}
