//! The syntax tree. Nodes that an error may point at carry their place in the text.
//!
//! Tables and scalars are both [`Expr`]s, because a name or a call may be either until it is resolved.

mod command;
mod operator;

use std::sync::Arc;

pub use command::{
    Command, Entity, ExtentChoice, PolicyChange, Properties, Request, SetMode, Show, TagTest,
};
pub use operator::{
    Expansion, Join, JoinKind, MakeSeries, Operator, Parse, ParseKind, Pattern, Render, Segment,
    SortKey, Union, UnionLeg,
};
use windrow_model::{ColumnType, Schema, Timespan, Timestamp};

/// A stretch of the query text, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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

/// A query, or the body of a function.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub result: Expr,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Let(Name, Expr),
    Function(Name, Arc<Function>),
    /// `declare query_parameters`.
    Declare(Vec<Parameter>),
    /// `set query_datascope`, and whether to `hotcache`.
    DataScope(bool),
    /// `set` of an option that changes no result, with its value.
    Limit(String, String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Function {
    pub parameters: Vec<Parameter>,
    pub body: Block,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub name: Name,
    pub kind: ParameterType,
    pub default: Option<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ParameterType {
    Scalar(ColumnType),
    /// A table with at least these columns.
    Table(Schema),
}

/// `expr`, `name = expr`, or `(a, b) = expr` for one that gives several columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub names: Vec<Name>,
    pub expr: Expr,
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
    /// `*`: all columns, or all others.
    Star,
    /// `typeof(long)`.
    Type(ColumnType),
    Call {
        function: Name,
        args: Vec<Expr>,
    },
    /// `value[index]`, or `value.name`.
    Index(Box<Expr>, Box<Expr>),
    Negate(Box<Expr>),
    Binary(Box<Expr>, BinaryOp, Box<Expr>),
    /// Flat, so that a thousand terms are no deeper than two.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// `value has needle` and its kin.
    Text(Box<Expr>, TextTest, Box<Expr>),
    /// `value in (list)` and its kin. An item may be an array, or a table.
    In {
        value: Box<Expr>,
        list: Vec<Expr>,
        test: ListTest,
        negated: bool,
    },
    Between {
        value: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
    /// A table, and the operators that its rows flow through.
    Pipe(Box<Expr>, Vec<(Name, Operator)>),
    Source(Box<Source>),
}

/// What gives rows without reading a named table.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Print(Vec<Named>),
    /// The values are row by row.
    Datatable(Schema, Vec<Expr>),
    /// From, to and step.
    Range(Name, Box<[Expr; 3]>),
    Union(Union),
    /// `T datascope=`, and whether that is `hotcache`.
    Scoped(Expr, bool),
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextTest {
    pub kind: TextMatch,
    pub minds_case: bool,
    pub negated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextMatch {
    Has,
    HasPrefix,
    HasSuffix,
    Contains,
    StartsWith,
    EndsWith,
    Regex,
}

impl TextMatch {
    pub const NAMED: [(&str, Self); 7] = [
        ("has", Self::Has),
        ("hasprefix", Self::HasPrefix),
        ("hassuffix", Self::HasSuffix),
        ("contains", Self::Contains),
        ("startswith", Self::StartsWith),
        ("endswith", Self::EndsWith),
        ("matches", Self::Regex),
    ];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListTest {
    Equal,
    EqualIgnoringCase,
    HasAny,
    HasAll,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null(ColumnType),
    Bool(bool),
    Int(i32),
    Long(i64),
    Real(f64),
    /// As it was written.
    Decimal(String),
    String(String),
    /// In lower case, with hyphens.
    Guid(String),
    Datetime(Timestamp),
    Timespan(Timespan),
    Dynamic(serde_json::Value),
}
