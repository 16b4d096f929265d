//! The scalar functions, in one table whose parts are the modules here.
//!
//! Most are written for one row, with a signature such as `"sl|l>s"`: a letter for each argument, `|`
//! before those that may be left out, `*` if the last may be repeated, and `>` before the result.
//!
//! | Letter | Type |
//! | --- | --- |
//! | `b` `i` `l` `r` `s` `g` `d` | bool, int, long, real, string, guid, dynamic |
//! | `t` `p` | datetime and timespan. As a result, in the finest unit among the arguments |
//! | `T` `P` | The same in nanoseconds, for a result with Kusto's 100 ns digit |
//! | `x` `v` | Any value, as its string or as it is |
//! | `e` | A constant regular expression |

mod dynamic;
mod logic;
mod numbers;
mod rows;
mod strings;
mod times;

use std::ops::RangeInclusive;

pub(super) use dynamic::index;
pub(super) use logic::is_empty;
use regex::Regex;
pub(super) use rows::ROW_FACTS;
use windrow_kql::{self as kql, ExprKind, Name, Span};
use windrow_model::text::closest;
use windrow_model::{ColumnType, TimeUnit};

use super::scalar::Scalar;
use super::scope::Scope;
use super::{Result, aggregates, wrong};
use crate::functions::{Row, RowFunction, Value};

struct Function {
    name: &'static str,
    body: Body,
}

enum Body {
    ByRow(&'static str, for<'a> fn(Row<'a>) -> Option<Value<'a>>),
    /// It lowers its own arguments, whose number is in the range.
    Special(RangeInclusive<usize>, fn(&Call) -> Result<Scalar>),
}

const fn by_row(
    name: &'static str,
    signature: &'static str,
    compute: for<'a> fn(Row<'a>) -> Option<Value<'a>>,
) -> Function {
    Function { name, body: Body::ByRow(signature, compute) }
}

const fn special(
    name: &'static str,
    arity: RangeInclusive<usize>,
    lower: fn(&Call) -> Result<Scalar>,
) -> Function {
    Function { name, body: Body::Special(arity, lower) }
}

const MANY: usize = usize::MAX;

fn all() -> impl Iterator<Item = &'static Function> {
    [
        logic::FUNCTIONS,
        strings::FUNCTIONS,
        times::FUNCTIONS,
        numbers::FUNCTIONS,
        dynamic::FUNCTIONS,
        rows::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|function| function.name)
}

pub(super) fn exists(name: &str) -> bool {
    names().any(|known| known == name)
}

struct Call<'a> {
    scope: &'a Scope<'a>,
    name: &'static str,
    args: &'a [kql::Expr],
    span: Span,
}

impl Call<'_> {
    fn arg(&self, index: usize) -> Result<Scalar> {
        self.scope.scalar(&self.args[index])
    }

    fn optional(&self, index: usize) -> Result<Option<Scalar>> {
        (index < self.args.len()).then(|| self.arg(index)).transpose()
    }

    fn all(&self) -> Result<Vec<Scalar>> {
        self.scope.scalars(self.args)
    }

    fn result(&self, expr: datafusion::logical_expr::Expr, kind: ColumnType) -> Result<Scalar> {
        Ok(Scalar::new(expr, kind, self.span))
    }

    /// Lowers the arguments as `signature` says, and applies `compute` to each row of them.
    fn by_row(
        &self,
        signature: &str,
        compute: impl for<'a> Fn(Row<'a>) -> Option<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Scalar> {
        let (takes, gives) = signature.split_once('>').expect("a signature has a result");
        let letters: Vec<char> = takes.chars().filter(char::is_ascii_alphabetic).collect();
        let (mut function, mut args) = (RowFunction::new(self.name, compute), Vec::new());
        let values = self.args.iter().filter(|arg| !matches!(arg.kind, ExprKind::Type(_)));
        for (arg, &letter) in values.zip(letters.iter().chain(letters.last().into_iter().cycle())) {
            let value = self.scope.scalar(arg)?;
            if letter == 'e' {
                function.regex = Some(compile(&value.constant_text()?, value.span)?);
            }
            args.push(match letter {
                'x' => value.to(&ColumnType::String)?,
                'v' => value.readable()?,
                _ => value.implicitly(&kind_of(letter, TimeUnit::Micros))?,
            });
        }
        let is_precise = gives.starts_with(char::is_uppercase)
            || args.iter().any(|arg| arg.is_time() && arg.kind.value_scale() == 1);
        let unit = if is_precise { TimeUnit::Nanos } else { TimeUnit::Micros };
        Scalar::computed(
            function,
            args,
            kind_of(gives.chars().next().unwrap_or('s'), unit),
            self.span,
        )
    }
}

fn kind_of(letter: char, unit: TimeUnit) -> ColumnType {
    match letter {
        'b' => ColumnType::Bool,
        'i' => ColumnType::Int,
        'l' => ColumnType::Long,
        'r' => ColumnType::Real,
        'g' => ColumnType::Guid,
        'd' => ColumnType::Dynamic,
        't' | 'T' => ColumnType::Datetime(unit),
        'p' | 'P' => ColumnType::Timespan(unit),
        _ => ColumnType::String,
    }
}

fn arity_of(signature: &str) -> RangeInclusive<usize> {
    let takes = signature.split('>').next().unwrap_or_default();
    let count = |letters: &str| letters.chars().filter(char::is_ascii_alphabetic).count();
    count(takes.split('|').next().unwrap_or_default())..=if takes.ends_with('*') {
        MANY
    } else {
        count(takes)
    }
}

pub(super) fn compile(pattern: &str, span: Span) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        wrong(span, format!("this regular expression is not valid: {cause}"))
    })
}

pub(super) fn check_arity(
    name: &Name,
    allowed: &RangeInclusive<usize>,
    given: usize,
) -> Result<()> {
    let expected = match (*allowed.start(), *allowed.end()) {
        _ if allowed.contains(&given) => return Ok(()),
        (least, MANY) => format!("{least} or more arguments"),
        (1, 1) => "1 argument".to_owned(),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(wrong(name.span, format!("{}() takes {expected}, not {given}", name.text)))
}

pub(super) fn call(scope: &Scope, name: &Name, args: &[kql::Expr], span: Span) -> Result<Scalar> {
    let text = &name.text;
    let Some(function) = all().find(|function| function.name == text) else {
        if aggregates::find(text).is_some() {
            return Err(wrong(
                name.span,
                format!("{text}() is an aggregate; use it directly in `summarize`"),
            ));
        }
        let stored = scope.lowerer.scope.functions().iter();
        let mut known: Vec<&str> = stored
            .map(|function| &*function.name)
            .chain(scope.names.iter().map(|(name, _)| name))
            .collect();
        super::function_names().for_each(|name| known.push(name));
        let hint = closest(text, known)
            .map(|likely| format!("; did you mean `{likely}`?"))
            .unwrap_or_default();
        return Err(wrong(
            name.span,
            format!("Windrow does not support a function `{text}`{hint}"),
        ));
    };
    let call = Call { scope, name: function.name, args, span };
    match &function.body {
        Body::ByRow(signature, compute) => {
            check_arity(name, &arity_of(signature), args.len())?;
            args.iter()
                .filter(|arg| matches!(arg.kind, ExprKind::Type(_)))
                .try_for_each(|arg| scope.scalar(arg).map(drop))?;
            call.by_row(signature, *compute)
        }
        Body::Special(arity, lower) => {
            check_arity(name, arity, args.len()).and_then(|()| lower(&call))
        }
    }
}
