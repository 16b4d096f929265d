//! Errors that point into the query text.

use crate::Span;

/// Something wrong at a place in a query, found by the parser or by a later stage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub span: Span,
    pub message: String,
}

/// A [`Problem`] with the line that it is on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}\n{excerpt}")]
pub struct KqlError {
    pub message: String,
    pub line: usize,
    pub column: usize,
    /// The parser found it, and not a later stage.
    pub is_syntax: bool,
    excerpt: String,
}

impl KqlError {
    pub(crate) fn of_syntax(self) -> Self {
        Self { is_syntax: true, ..self }
    }
}

impl Problem {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }

    /// `text` must be the query that the span is in.
    pub fn in_text(self, text: &str) -> KqlError {
        const CONTEXT: usize = 80;
        let (earlier, later) = text.split_at(self.span.start);
        let before = earlier.rsplit('\n').next().unwrap_or("");
        let column = before.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let before: String =
            before.chars().skip(column.saturating_sub(CONTEXT)).map(printable).collect();
        let after: String =
            later.lines().next().unwrap_or("").chars().take(CONTEXT).map(printable).collect();
        let marked = text[self.span.start..self.span.end].chars().zip(after.chars()).count().max(1);
        KqlError {
            message: self.message,
            line: earlier.matches('\n').count() + 1,
            column: column + 1,
            is_syntax: false,
            excerpt: format!(
                "  {before}{after}\n  {}{}",
                " ".repeat(column.min(CONTEXT)),
                "^".repeat(marked)
            ),
        }
    }
}
