//! `make-series`: a summary by step, whose rows are then gathered into arrays.

use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::ident;
use windrow_kql::{BinaryOp, MakeSeries, Named};
use windrow_model::{ColumnType, TimeUnit, Timespan, Timestamp};

use super::convert::common_kind;
use super::naming::{Outputs, inherited_name, private_name};
use super::scalar::Scalar;
use super::scope::Scope;
use super::{Relation, Result, arithmetic, compare, wrong};
use crate::functions::{RowFunction, Value, lists};

/// Where step 0 starts and how long a step is: exactly, in nanoseconds for times, or as reals.
#[derive(Debug, Clone, Copy)]
enum Grid {
    Exact(i128, i128),
    Real(f64, f64),
}

impl Grid {
    /// The step that `value` is in, and whether it is at the very start of it.
    fn locate(self, value: &Value) -> Option<(i64, bool)> {
        match (self, value) {
            (
                Self::Exact(origin, step),
                &(Value::Time(Timestamp(at)) | Value::Span(Timespan(at))),
            ) => Some(((at - origin).div_euclid(step).try_into().ok()?, (at - origin) % step == 0)),
            (Self::Exact(..), number) => self.locate(&Timespan(number.long()?.into()).into()),
            (Self::Real(origin, step), number) => {
                let steps = (number.real()? - origin) / step;
                // The start of a step, as `bin` computes it, may be a little short of it.
                let is_start = (steps - steps.round()).abs() < 1e-9;
                steps.is_finite().then_some((
                    if is_start { steps.round() } else { steps.floor() } as i64,
                    is_start,
                ))
            }
        }
    }

    fn start_of(self, number: i64, kind: &ColumnType) -> Value<'static> {
        match (self, kind) {
            (Self::Exact(origin, step), ColumnType::Datetime(_)) => {
                Timestamp(origin + step * i128::from(number)).into()
            }
            (Self::Exact(origin, step), ColumnType::Timespan(_)) => {
                Timespan(origin + step * i128::from(number)).into()
            }
            (Self::Exact(origin, step), _) => ((origin + step * i128::from(number)) as i64).into(),
            (Self::Real(origin, step), _) => (origin + step * number as f64).into(),
        }
    }

    fn of(axis: &Scalar, origin: Option<&Scalar>, step: &Scalar) -> Result<Self> {
        let start = if axis.kind.is_datetime() { Timestamp::KUSTO_EPOCH.0 } else { 0 };
        let grid = match (origin.map_or(Some(start), Scalar::exact_constant), step.exact_constant())
        {
            (Some(origin), Some(step)) if axis.is_integer() || !axis.is_number() => {
                Self::Exact(origin, step)
            }
            _ => Self::Real(origin.map_or(Ok(0.0), Scalar::constant_real)?, step.constant_real()?),
        };
        match grid {
            Self::Exact(_, 1..) => Ok(grid),
            Self::Real(_, step) if step > 0.0 => Ok(grid),
            _ => Err(wrong(step.span, "the step must be above zero")),
        }
    }

    fn locate_constant(self, bound: &Scalar) -> Result<(i64, bool)> {
        let value = match (self, bound.exact_constant()) {
            (Self::Exact(..), Some(exact)) => Timespan(exact).into(),
            _ => bound.constant_real()?.into(),
        };
        self.locate(&value)
            .ok_or_else(|| wrong(bound.span, "this is too far from the start for such steps"))
    }
}

impl Scope<'_> {
    pub(super) fn make_series(&self, rows: Relation, series: &MakeSeries) -> Result<Relation> {
        let (axis, mut step) = (self.over(&rows).scalar(&series.axis)?, self.scalar(&series.step)?);
        let [from, to] = [&series.from, &series.to]
            .map(|bound| bound.as_ref().map(|bound| self.scalar(bound)).transpose());
        let (from, to, span) = (from?, to?, axis.span);
        let origin = from.clone().filter(|_| !series.is_range);
        let grid = Grid::of(&axis, origin.as_ref(), &step)?;
        let last = to.as_ref().map(|to| grid.locate_constant(to)).transpose()?;
        let bounds = (
            from.as_ref().map(|from| grid.locate_constant(from)).transpose()?.map(|(step, _)| step),
            last.map(|(step, is_start)| step - i64::from(is_start && !series.is_range)),
        );

        let mut within = axis.expr.clone().is_not_null();
        let upper = if series.is_range { BinaryOp::LessOrEqual } else { BinaryOp::Less };
        for (op, bound) in [(BinaryOp::GreaterOrEqual, from), (upper, to)] {
            within = bound.into_iter().try_fold(within, |within, bound| {
                Result::Ok(within.and(compare::binary(axis.clone(), op, bound)?))
            })?;
        }
        if origin
            .as_ref()
            .is_some_and(|origin| origin.kind == ColumnType::Datetime(TimeUnit::Nanos))
        {
            step = step.to(&ColumnType::Timespan(TimeUnit::Nanos))?;
        }
        let binned = (private_name("step", 0), arithmetic::bin(axis.clone(), step, origin)?);
        let aggregates: Vec<Named> =
            series.aggregates.iter().map(|(aggregate, _)| aggregate.clone()).collect();
        let summary = self
            .summarize_by(rows.filter(within)?, &aggregates, &series.by, Some(binned), false)?
            .rows;

        let mut columns = summary.all_columns().columns;
        let mut values = columns.split_off(series.by.len());
        let number = RowFunction::new("step", move |row| Some(grid.locate(&row.get(0)?)?.0.into()));
        let steps = private_name("steps", 0);
        let mut lists = vec![
            array_agg(
                Scalar::computed(number, vec![values.remove(0).1], ColumnType::Long, span)?.expr,
            )
            .alias(&steps),
        ];
        if values.len() != aggregates.len() {
            return Err(wrong(span, "each aggregate of a series must give one column"));
        }
        let keys: Vec<_> = columns.iter().map(|(name, _)| ident(name)).collect();
        let mut outputs: Outputs = columns.into_iter().collect();
        for ((name, value), (_, default)) in values.into_iter().zip(&series.aggregates) {
            let list = private_name("values", lists.len());
            let default = self.series_default(&value, default.as_ref())?;
            lists.push(array_agg(value.to(&ColumnType::Dynamic)?.expr).alias(&list));
            let array = lists::series(
                ident(&steps),
                Some(ident(list)),
                bounds,
                default.clone(),
                move |_| default.clone(),
            );
            outputs.set(&name, Scalar::new(array, ColumnType::Dynamic, span));
        }
        let start_of = move |step| grid.start_of(step, &axis.kind).into_json().into_owned();
        let starts = lists::series(ident(&steps), None, bounds, format!("{grid:?}"), start_of);
        outputs.add(
            None,
            inherited_name(&series.axis).as_deref(),
            Scalar::new(starts, ColumnType::Dynamic, span),
        )?;
        let may_be_empty = keys.is_empty() && !series.is_never_empty;
        let gathered = summary.then(|plan| plan.aggregate(keys, lists))?;
        if may_be_empty { gathered.filter(ident(&steps).is_not_null())? } else { gathered }
            .project(outputs)
    }

    /// The JSON for a step without rows: `default`, or else zero, in the type of `value`.
    fn series_default(
        &self,
        value: &Scalar,
        default: Option<&windrow_kql::Expr>,
    ) -> Result<String> {
        let default = match default {
            Some(default) => self.scalar(default)?,
            None if value.is_number() => Scalar::long(0, value.span),
            None => Scalar::null(value.kind.clone(), value.span)?,
        };
        let kind = common_kind(&[value.clone(), default.clone()])?;
        let json = default.to(&kind)?.to(&ColumnType::Dynamic)?.evaluated()?;
        Ok(json.try_as_str().flatten().unwrap_or("null").to_owned())
    }
}
