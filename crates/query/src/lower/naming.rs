//! The names that Kusto gives to an operator's columns.

use std::collections::HashMap;

use windrow_kql::{self as kql, ExprKind, Literal, Named};

use super::scalar::Scalar;
use super::{Result, aggregates, wrong};

/// The functions whose result is named after their first argument.
const KEEP_NAME: &str = "abs acos asin atan atan2 bin bin_at binary_and binary_not binary_or \
    binary_shift_left binary_shift_right binary_xor ceiling cos exp exp2 floor format_datetime log \
    log10 log2 parse_json round sin split sqrt startofday tan tobool toboolean todatetime todecimal \
    todouble todynamic toguid tohex toint tolong toreal tostring totimespan";

/// The columns that an operator gives.
#[derive(Default)]
pub(super) struct Outputs {
    pub(super) columns: Vec<(String, Scalar)>,
    positions: HashMap<String, usize>,
}

impl Outputs {
    pub(super) fn get(&self, name: &str) -> Option<&Scalar> {
        self.positions.get(name).map(|&position| &self.columns[position].1)
    }

    /// Replaces the column called `name` where it stands, or else adds it.
    pub(super) fn set(&mut self, name: &str, value: Scalar) {
        match *self.positions.entry(name.to_owned()).or_insert(self.columns.len()) {
            position if position < self.columns.len() => self.columns[position].1 = value,
            _ => self.columns.push((name.to_owned(), value)),
        }
    }

    /// Adds a column under the name that the user `gave`, which must be new, or else under `default`,
    /// which gains a number if it is taken. Without either, it is `Column1` and so on.
    pub(super) fn add(
        &mut self,
        gave: Option<&kql::Name>,
        default: Option<&str>,
        value: Scalar,
    ) -> Result<String> {
        let name = match (gave, default) {
            (Some(name), _) if self.get(&name.text).is_some() => {
                return Err(wrong(
                    name.span,
                    format!("there are two columns called `{}`; rename one", name.text),
                ));
            }
            (Some(name), _) => name.text.clone(),
            (None, Some(default)) if self.get(default).is_none() => default.to_owned(),
            (None, default) => {
                let mut numbered =
                    (1..).map(|number| format!("{}{number}", default.unwrap_or("Column")));
                numbered.find(|name| self.get(name).is_none()).unwrap_or_default()
            }
        };
        self.set(&name, value);
        Ok(name)
    }

    pub(super) fn add_named(&mut self, named: &Named, value: Scalar) -> Result<String> {
        self.add(only_name(named)?, inherited_name(&named.expr).as_deref(), value)
    }

    /// As `extend` does: a column that is named again is replaced.
    pub(super) fn extend_with(&mut self, named: &Named, value: Scalar) -> Result<String> {
        match only_name(named)?
            .map(|name| name.text.clone())
            .or_else(|| inherited_name(&named.expr))
        {
            Some(name) => Ok((self.set(&name, value), name).1),
            None => self.add(None, None, value),
        }
    }
}

impl FromIterator<(String, Scalar)> for Outputs {
    fn from_iter<I: IntoIterator<Item = (String, Scalar)>>(columns: I) -> Self {
        let mut outputs = Self::default();
        columns.into_iter().for_each(|(name, value)| outputs.set(&name, value));
        outputs
    }
}

/// The name that an expression has without being given one, if it has any.
pub(super) fn inherited_name(expr: &kql::Expr) -> Option<String> {
    match &expr.kind {
        ExprKind::Name(name) => Some(name.clone()),
        ExprKind::Index(value, index) => {
            let step = match &index.kind {
                ExprKind::Literal(Literal::String(key)) => key.clone(),
                ExprKind::Literal(Literal::Long(position)) => position.to_string(),
                _ => return None,
            };
            Some(inherited_name(value).map_or(step.clone(), |name| format!("{name}_{step}")))
        }
        ExprKind::Call { function, args } => {
            let first = || inherited_name(args.first()?);
            match &*function.text {
                "strlen" => Some(format!("strlen_{}", first().unwrap_or_default())),
                "gettype" => Some(format!("type_{}", first().unwrap_or_default())),
                "array_sort_asc" | "array_sort_desc" => {
                    Some(format!("{}_sorted", first().unwrap_or("array0".to_owned())))
                }
                name if KEEP_NAME.split(' ').any(|known| known == name) => first(),
                name => aggregates::find(name).map(|aggregate| aggregate.default_name(args)),
            }
        }
        _ => None,
    }
}

pub(super) fn only_name(named: &Named) -> Result<Option<&kql::Name>> {
    match &named.names[..] {
        [_, surplus, ..] => {
            Err(wrong(surplus.span, "this expression gives one column, so it takes one name"))
        }
        names => Ok(names.first()),
    }
}

/// A name that no column has, as it cannot be typed.
pub(super) fn private_name(role: &str, index: usize) -> String {
    format!("\u{1}{role}{index}")
}
