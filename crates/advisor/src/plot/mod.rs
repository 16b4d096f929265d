//! What a query's `render` asks for, as series of points.

mod text;

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use itertools::Itertools;
use windrow::json::{self, Cells};
use windrow::{Column, ColumnType, Render, Schema, Timespan, Timestamp};

use crate::{AdvisorError, Result};

/// More than these cannot be told apart.
pub(crate) const MOST_SERIES: usize = 8;
const MOST_NAMES: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Lines,
    Points,
    Columns,
    /// Columns that lie down.
    Bars,
}

#[derive(Debug, Clone)]
pub(crate) enum Scale {
    /// Seconds since 1970.
    Times,
    Numbers,
    /// Positions in this list.
    Names(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Plot {
    pub title: String,
    /// What had to be left out.
    pub notes: Vec<String>,
    pub(crate) x: String,
    pub(crate) scale: Scale,
    pub(crate) style: Style,
    pub(crate) series: Vec<(String, Vec<(f64, f64)>)>,
}

fn style_of(render: &Render) -> Option<Style> {
    Some(match &*render.visualization {
        "timechart" | "linechart" | "areachart" => Style::Lines,
        "scatterchart" => Style::Points,
        "columnchart" => Style::Columns,
        "barchart" | "piechart" => Style::Bars,
        _ => return None,
    })
}

/// A cell's value, or the items of the array that `make-series` left in it.
fn values(cells: &mut Cells, column: &Column, row: usize) -> Vec<String> {
    let Some(text) = cells.text(row) else { return vec![String::new()] };
    match json::items(text).filter(|_| column.kind.is_dynamic()) {
        Some(items) => items.iter().map(|item| item.trim_matches('"').to_owned()).collect(),
        None => vec![text.to_owned()],
    }
}

/// A timespan counts in seconds.
fn amount(text: &str) -> Option<f64> {
    let number = text.parse().ok().or_else(|| Some(text.parse::<Timespan>().ok()?.0 as f64 / 1e9));
    number.filter(|number: &f64| number.is_finite())
}

fn seconds(text: &str) -> Option<f64> {
    Some(text.contains('T').then(|| text.parse::<Timestamp>().ok())??.0 as f64 / 1e9)
}

/// The positions of the columns for x, for y, and for telling series apart.
fn roles(render: &Render, schema: &Schema) -> Result<(usize, Vec<usize>, Vec<usize>)> {
    use ColumnType::{Decimal, Int, Long, Real};
    let find = |name: &String| schema.column(name).map(|_| schema.position(name).unwrap_or(0));
    let named = |property| {
        render
            .property(property)
            .iter()
            .map(find)
            .try_collect::<_, Vec<_>, _>()
            .map_err(|error| AdvisorError::Chart(error.to_string()))
    };
    let kinds = || schema.columns.iter().map(|column| &column.kind);
    let time =
        kinds().position(ColumnType::is_datetime).filter(|_| render.visualization == "timechart");
    let x =
        named("xcolumn")?.pop().or(time).or(kinds().rposition(ColumnType::is_dynamic)).unwrap_or(0);
    let is_amount = |kind: &ColumnType| {
        kind.is_dynamic()
            || matches!(kind, Int | Long | Real | Decimal { .. } | ColumnType::Timespan(_))
    };
    let (mut ys, mut labels) = (named("ycolumns")?, named("series")?);
    if ys.is_empty() {
        ys = kinds().positions(is_amount).filter(|at| *at != x && !labels.contains(at)).collect();
    }
    if labels.is_empty() {
        labels = kinds().positions(|kind| !is_amount(kind)).filter(|at| *at != x).collect();
    }
    let missing =
        || AdvisorError::Chart("it needs a column of numbers beside its x column".to_owned());
    if ys.is_empty() { Err(missing()) } else { Ok((x, ys, labels)) }
}

impl Plot {
    /// Whether it is a kind of chart that Windrow draws.
    pub fn draws(render: &Render) -> bool {
        style_of(render).is_some()
    }

    pub fn of(render: &Render, rows: &RecordBatch) -> Result<Self> {
        let style = style_of(render).ok_or_else(|| {
            AdvisorError::Chart(format!("Windrow has no {}", render.visualization))
        })?;
        let fields = rows.schema_ref().fields();
        let column = |field: &_| {
            Column::of_field(field).unwrap_or_else(|| Column::new(field.name(), ColumnType::String))
        };
        let schema = Schema { columns: fields.iter().map(|field| column(&**field)).collect() };
        let ((x, ys, labels), columns) = (roles(render, &schema)?, &schema.columns);
        let mut cells: Vec<_> = fields
            .iter()
            .zip(rows.columns())
            .map(|(field, array)| Cells::new(field, array))
            .try_collect()?;

        let (mut series, mut positions) =
            (Vec::<(String, Vec<(String, f64)>)>::new(), HashMap::new());
        for row in 0..rows.num_rows() {
            let label =
                labels.iter().map(|&at| cells[at].text(row).unwrap_or("").to_owned()).join(", ");
            let xs = values(&mut cells[x], &columns[x], row);
            for &y in &ys {
                let name = [&label, &columns[y].name][usize::from(labels.is_empty())
                    ..1 + usize::from(labels.is_empty() || ys.len() > 1)]
                    .iter()
                    .join(": ");
                let position = *positions.entry(name.clone()).or_insert(series.len());
                series.extend((position == series.len()).then(|| (name, Vec::new())));
                let points = xs.iter().zip(values(&mut cells[y], &columns[y], row));
                series[position]
                    .1
                    .extend(points.filter_map(|(x, y)| Some((x.clone(), amount(&y)?))));
            }
        }

        let mut notes = Vec::new();
        if series.len() > MOST_SERIES {
            notes.push(format!(
                "Only the {MOST_SERIES} largest of {} series are drawn.",
                series.len()
            ));
            let size =
                |points: &[(String, f64)]| points.iter().map(|point| point.1.abs()).sum::<f64>();
            series = series
                .into_iter()
                .k_largest_by(MOST_SERIES, |a, b| size(&a.1).total_cmp(&size(&b.1)))
                .collect();
        }
        let xs = || series.iter().flat_map(|(_, points)| points).map(|(x, _)| x);
        let are_all = |read: fn(&str) -> Option<f64>| {
            matches!(style, Style::Lines | Style::Points)
                && xs().all(|x| x.is_empty() || read(x).is_some())
        };
        let scale = if are_all(seconds) {
            Scale::Times
        } else if are_all(amount) {
            Scale::Numbers
        } else {
            let mut names: Vec<String> = xs().unique().cloned().collect();
            if names.iter().all(|name| seconds(name).or(amount(name)).is_some())
                && style != Style::Bars
            {
                names.sort_by(|a, b| {
                    seconds(a)
                        .or(amount(a))
                        .partial_cmp(&seconds(b).or(amount(b)))
                        .unwrap_or(std::cmp::Ordering::Equal)
                });
            }
            notes.extend((names.len() > MOST_NAMES).then(|| {
                format!(
                    "Only the first {MOST_NAMES} of {} values of {} are drawn.",
                    names.len(),
                    columns[x].name
                )
            }));
            names.truncate(MOST_NAMES);
            Scale::Names(names)
        };
        let place = |x: &str| match &scale {
            Scale::Times => seconds(x),
            Scale::Numbers => amount(x),
            Scale::Names(names) => names.iter().position(|name| name == x).map(|at| at as f64),
        };
        let placed = |points: &[(String, f64)]| {
            points
                .iter()
                .filter_map(|(x, y)| Some((place(x)?, *y)))
                .sorted_by(|a, b| a.0.total_cmp(&b.0))
                .collect()
        };
        let series = series.iter().map(|(name, points)| (name.clone(), placed(points))).collect();
        let title = render.property("title").first().cloned();
        let title = title.unwrap_or_else(|| {
            format!("{} by {}", ys.iter().map(|&y| &columns[y].name).join(", "), columns[x].name)
        });
        Ok(Self { title, notes, x: columns[x].name.clone(), scale, style, series })
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.series.iter().flat_map(|(_, points)| points.iter().copied())
    }

    pub(crate) fn x_range(&self) -> Range<f64> {
        match &self.scale {
            Scale::Names(names) => -0.5..names.len().max(1) as f64 - 0.5,
            _ => spanning(self.points().map(|point| point.0)),
        }
    }

    /// It includes zero, so that heights can be compared.
    pub(crate) fn y_range(&self) -> Range<f64> {
        spanning(self.points().map(|point| point.1).chain([0.0]))
    }

    pub(crate) fn x_label(&self, at: f64) -> String {
        match &self.scale {
            Scale::Names(names) => names
                .get(at.round() as usize)
                .map_or("", |name| name.trim_end_matches("T00:00:00Z"))
                .to_owned(),
            Scale::Numbers => short(at),
            Scale::Times => {
                let (range, time) = (self.x_range(), Timestamp((at * 1e9) as i128).utc());
                let format = match range.end - range.start {
                    ..600.0 => "%H:%M:%S",
                    ..864_000.0 => "%m-%d %H:%M",
                    _ => "%Y-%m-%d",
                };
                time.map(|time| time.format(format).to_string()).unwrap_or_default()
            }
        }
    }
}

fn spanning(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = values.minmax().into_option().unwrap_or_default();
    // Halving keeps the width finite.
    let (low, high) = (low.max(f64::MIN / 4.0), high.min(f64::MAX / 4.0));
    low..if high > low { high } else { low + (low.abs() * 1e-9).max(1.0) }
}

/// A number in a few digits.
pub(crate) fn short(number: f64) -> String {
    match number.abs() {
        0.0 => "0".to_owned(),
        0.001..100.0 => ((number * 1e3).round() / 1e3).to_string(),
        100.0..1e12 => format!(
            "{}{}",
            if number < 0.0 { "-" } else { "" },
            windrow::text::thousands(number.abs().round() as u64)
        ),
        _ => format!("{number:.2e}"),
    }
}
