//! What `let`, parameters and functions make names mean.

use std::rc::Rc;
use std::sync::Arc;

use windrow_kql::{
    self as kql, ExprKind, Function, Name, Parameter, ParameterType, Span, Statement,
};
use windrow_model::{ColumnType, StoredFunction};

use super::scalar::Scalar;
use super::scope::Scope;
use super::{Lowerer, Relation, Result, functions, with_stack, wrong};

/// Functions are written out where they are called, so these bound the work of one query.
const MOST_CALLS: usize = 10_000;
const MOST_OPEN_CALLS: usize = 32;

#[derive(Clone)]
pub(super) enum Bound {
    Scalar(Scalar),
    Table(Relation),
    /// With the names that its body sees.
    Function(Arc<Function>, Names),
}

/// The newest binding first.
#[derive(Clone, Default)]
pub(super) struct Names(Option<Rc<(String, Bound, Names)>>);

impl Names {
    #[must_use]
    pub(super) fn with(&self, name: &str, bound: Bound) -> Self {
        Self(Some(Rc::new((name.to_owned(), bound, self.clone()))))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Bound)> {
        std::iter::successors(self.0.as_deref(), |(.., older)| older.0.as_deref())
            .map(|(name, bound, _)| (&**name, bound))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Bound> {
        self.iter().find(|(known, _)| *known == name).map(|(_, bound)| bound)
    }
}

impl Lowerer<'_> {
    pub(super) fn define(&self, statements: &[Statement], mut names: Names) -> Result<Names> {
        for statement in statements {
            match statement {
                Statement::Let(name, expr) => {
                    let bound = match Scope::new(self, &names).value(expr)? {
                        Bound::Table(rows) => Bound::Table(rows.labelled(&name.text)),
                        other => other,
                    };
                    names = names.with(&name.text, bound);
                }
                Statement::Function(name, function) => {
                    names = names.with(&name.text, Bound::Function(function.clone(), names.clone()))
                }
                Statement::DataScope(is_hot_only) => self.is_hot_only.set(*is_hot_only),
                Statement::Limit(..) => {}
                Statement::Declare(parameters) => {
                    for parameter in parameters {
                        names = names.with(
                            &parameter.name.text,
                            Bound::Scalar(self.query_parameter(parameter)?),
                        );
                    }
                }
            }
        }
        Ok(names)
    }

    /// The caller's value is text. For a type but string it is a literal of KQL, or the value as it prints.
    fn query_parameter(&self, Parameter { name, kind, default }: &Parameter) -> Result<Scalar> {
        let ParameterType::Scalar(kind) = kind else {
            return Err(wrong(name.span, "a query parameter cannot be a table"));
        };
        let no_names = Names::default();
        let scope = Scope::new(self, &no_names);
        let Some((_, text)) = self.parameters.iter().rfind(|(given, _)| *given == name.text) else {
            let missing = || {
                wrong(
                    name.span,
                    format!("this parameter has no value; give --param {}=VALUE", name.text),
                )
            };
            return scope.scalar(default.as_ref().ok_or_else(missing)?)?.implicitly(kind);
        };
        let literal = kql::parse(text)
            .ok()
            .map(|query| query.result)
            .filter(|expr| matches!(expr.kind, ExprKind::Literal(_)));
        let literal = literal
            .filter(|_| *kind != ColumnType::String)
            .and_then(|expr| scope.scalar(&expr).ok()?.implicitly(kind).ok());
        let value =
            literal.map_or_else(|| Scalar::text(text, name.span).parsed(kind)?.folded(), Ok)?;
        if value.constant().is_some_and(|value| value.is_null()) && !text.ends_with("null)") {
            return Err(wrong(
                name.span,
                format!("this parameter was given {text:?}, which is not a {}", kind.name()),
            ));
        }
        Ok(value)
    }

    fn stored_function(&self, name: &str) -> Option<&StoredFunction> {
        self.scope.functions().iter().find(|function| function.name == name)
    }

    /// Lowers the body of `function` with its parameters bound to `args`.
    fn expand(
        &self,
        name: &Name,
        function: &Function,
        names: &Names,
        args: Vec<Bound>,
    ) -> Result<Bound> {
        let least =
            function.parameters.iter().filter(|parameter| parameter.default.is_none()).count();
        functions::check_arity(name, &(least..=function.parameters.len()), args.len())?;
        let (made, open) = self.calls.get();
        if made == MOST_CALLS || open == MOST_OPEN_CALLS {
            let message = format!(
                "functions may nest {MOST_OPEN_CALLS} deep and be called {MOST_CALLS} times; does this one call itself?"
            );
            return Err(wrong(name.span, message));
        }
        let (mut inner, mut args) = (names.clone(), args.into_iter());
        for Parameter { name: parameter, kind, default } in &function.parameters {
            let given = args
                .next()
                .map(Ok)
                .or_else(|| Some(Scope::new(self, names).value(default.as_ref()?)));
            let mismatch = |what: &str| {
                wrong(name.span, format!("{}() needs {what} for `{}`", name.text, parameter.text))
            };
            let bound = match (given.transpose()?, kind) {
                (Some(Bound::Scalar(value)), ParameterType::Scalar(kind)) => Bound::Scalar(
                    value.implicitly(kind).map_err(|_| mismatch(&format!("a {}", kind.name())))?,
                ),
                (Some(Bound::Table(rows)), ParameterType::Table(needed)) => {
                    let has = |name: &str, kind: &ColumnType| {
                        rows.columns
                            .column(name)
                            .is_ok_and(|found| found.kind.name() == kind.name())
                    };
                    if !needed.columns.iter().all(|column| has(&column.name, &column.kind)) {
                        return Err(mismatch(&format!("a table with ({needed})")));
                    }
                    Bound::Table(rows)
                }
                (_, ParameterType::Scalar(_)) => return Err(mismatch("a value")),
                (_, ParameterType::Table(_)) => return Err(mismatch("a table")),
            };
            inner = inner.with(&parameter.text, bound);
        }
        self.calls.set((made + 1, open + 1));
        let result = self
            .define(&function.body.statements, inner)
            .and_then(|names| Scope::new(self, &names).value(&function.body.result));
        self.calls.set((self.calls.get().0, open));
        Ok(match result? {
            Bound::Table(rows) => Bound::Table(rows.labelled(&name.text)),
            other => other,
        })
    }
}

impl Scope<'_> {
    /// A scalar or a table, whichever `expr` is.
    pub(super) fn value(&self, expr: &kql::Expr) -> Result<Bound> {
        with_stack(|| {
            let bound = match &expr.kind {
                ExprKind::Name(name) if self.columns.position(name).is_none() => {
                    self.named(name, expr.span)?
                }
                ExprKind::Call { function, args } => self.call(function, None, args)?,
                ExprKind::Pipe(..) | ExprKind::Source(_) => Some(Bound::Table(self.table(expr)?)),
                _ => None,
            };
            bound.map_or_else(|| self.scalar(expr).map(Bound::Scalar), Ok)
        })
    }

    /// What `name` means, if it is no column. A function stands for its result.
    pub(super) fn named(&self, name: &str, span: Span) -> Result<Option<Bound>> {
        match self.names.get(name) {
            Some(bound @ (Bound::Scalar(_) | Bound::Table(_))) => Ok(Some(bound.clone())),
            None if self.lowerer.scope.has_table(name) => {
                self.stored_table(name, span).map(|rows| Some(Bound::Table(rows)))
            }
            _ => self.user_call(&Name { text: name.to_owned(), span }, None, &[]),
        }
    }

    /// A call, unless it is of a built-in scalar function. `first` is the table that `invoke` passes.
    pub(super) fn call(
        &self,
        name: &Name,
        first: Option<Relation>,
        args: &[kql::Expr],
    ) -> Result<Option<Bound>> {
        let is_let = matches!(self.names.get(&name.text), Some(Bound::Function(..)));
        match self.table_function(name, args)?.filter(|_| !is_let) {
            Some(rows) => Ok(Some(Bound::Table(rows))),
            None if !is_let && functions::exists(&name.text) => Ok(None),
            None => self.user_call(name, first, args),
        }
    }

    fn user_call(
        &self,
        name: &Name,
        first: Option<Relation>,
        args: &[kql::Expr],
    ) -> Result<Option<Bound>> {
        let args = || {
            first
                .map(Bound::Table)
                .map(Ok)
                .into_iter()
                .chain(args.iter().map(|arg| self.value(arg)))
                .collect::<Result<_>>()
        };
        match (self.names.get(&name.text), self.lowerer.stored_function(&name.text)) {
            (Some(Bound::Function(function, names)), _) => {
                self.lowerer.expand(name, function, names, args()?).map(Some)
            }
            (_, Some(stored)) => {
                self.lowerer.runner(name.span, "a stored function, which may change")?;
                let (function, args) = (
                    kql::parse_function(&format!("{} {}", stored.parameters, stored.body))?,
                    args()?,
                );
                let result = self.lowerer.expand(name, &function, &Names::default(), args);
                result
                    .map(Some)
                    .map_err(|error| error.within(&format!("{}()", name.text), name.span))
            }
            _ => Ok(None),
        }
    }
}
