//! The syntax tree. Nodes that an error may point at carry their place in the text.

use windrow_model::{Timespan, Timestamp};

/// A stretch of the query text, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    #[must_use]
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A tabular expression: a source, and the operators that its rows flow through.
#[derive(Debug, Clone, PartialEq)]
pub struct Pipeline {
    pub source: Source,
    pub operators: Vec<Operator>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Table(Name),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operator {
    Where(Expr),
    Project(Vec<Named>),
    Extend(Vec<Named>),
    Summarize { aggregates: Vec<Named>, by: Vec<Named> },
    Count,
    Take(Expr),
    Sort(Vec<SortKey>),
    Top { count: Expr, by: Vec<SortKey> },
}

/// `expr`, `name = expr`, or `(a, b) = expr` for one that gives several columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub names: Vec<Name>,
    pub expr: Expr,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    Name(String),
    /// `*` as an argument: all other columns.
    Star,
    Call {
        function: Name,
        args: Vec<Expr>,
    },
    Negate(Box<Expr>),
    Binary(Box<Expr>, BinaryOp, Box<Expr>),
    /// Flat, so that a thousand terms are no deeper than two.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    In {
        value: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
        ignore_case: bool,
    },
    Between {
        value: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    EqualIgnoringCase,
    NotEqualIgnoringCase,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null(LiteralType),
    Bool(bool),
    Long(i64),
    Real(f64),
    String(String),
    /// In lower case, with hyphens.
    Guid(String),
    Datetime(Timestamp),
    Timespan(Timespan),
}

/// The types that have a literal of the form `type(text)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LiteralType {
    Bool,
    Long,
    Real,
    Guid,
    Datetime,
    Timespan,
}
