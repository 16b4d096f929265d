//! What an analysis found, apart from how it is shown.

use arrow::array::RecordBatch;
use windrow::Render;

use crate::{Plot, Result};

#[derive(Debug, Clone)]
pub struct Findings {
    pub title: String,
    /// The first is the main result.
    pub sections: Vec<Section>,
    /// Conclusions, in plain words.
    pub notes: Vec<String>,
    pub charts: Vec<Chart>,
}

impl Findings {
    /// A query's rows under a `summary`, with the chart that its `render` asks for.
    pub fn of_result(summary: String, rows: RecordBatch, render: Option<&Render>) -> Result<Self> {
        let drawn = render.filter(|render| Plot::draws(render));
        let plot = drawn.map(|render| Plot::of(render, &rows)).transpose()?;
        let notes = plot.iter().flat_map(|plot| plot.notes.clone());
        Ok(Self {
            title: "Query result".to_owned(),
            notes: [summary].into_iter().chain(notes).collect(),
            sections: vec![Section { title: "Rows", rows }],
            charts: plot.into_iter().map(Chart::Plot).collect(),
        })
    }
}

#[derive(Debug, Clone)]
pub struct Section {
    pub title: &'static str,
    pub rows: RecordBatch,
}

#[derive(Debug, Clone)]
pub enum Chart {
    Bars {
        title: String,
        x: &'static str,
        y: &'static str,
        bars: Vec<(String, f64)>,
    },
    /// Bars that lie down, for long labels.
    Ranking {
        title: String,
        unit: &'static str,
        bars: Vec<(String, f64)>,
    },
    /// Points at even steps.
    Line {
        title: String,
        x: &'static str,
        y: &'static str,
        points: Vec<(String, f64)>,
    },
    /// `cells` has a list for each partition, with a number of rows for each time.
    Heat {
        title: String,
        partitions: Vec<String>,
        times: Vec<String>,
        cells: Vec<Vec<u64>>,
    },
    Plot(Plot),
}

/// The largest of `amounts` over their mean, so 1 is even.
pub(crate) fn skew(amounts: impl IntoIterator<Item = u64>) -> f64 {
    let (count, sum, max) = amounts
        .into_iter()
        .fold((0, 0, 0), |(count, sum, max), n| (count + 1, sum + n, n.max(max)));
    if sum == 0 { 1.0 } else { max as f64 * f64::from(count) / sum as f64 }
}

pub(crate) fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
