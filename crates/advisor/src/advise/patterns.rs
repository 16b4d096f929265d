//! Patterns that a survey's sample shows: how rows arrive, and which columns follow from others.

use std::collections::BTreeMap;

use itertools::Itertools;
use windrow::{Timespan, Timestamp};
use windrow_model::{RangePolicy, TimeRange};

use crate::survey::{ColumnSurvey, RowSample};

/// Times this many years outside the rest are taken for mistakes.
const STRAY_YEARS: i64 = 5;

/// Whether rows that are written at about the same time share their value of a column. `order` is
/// the sample's rows in the order of writing.
pub(super) fn lands_on_one_value(cells: &[Option<i64>], order: &[usize]) -> bool {
    let same = order.iter().tuple_windows().filter(|(a, b)| cells[**a] == cells[**b]).count();
    order.len() >= 20 && same * 10 >= order.len() * 8
}

/// Those of `others` that `column` determines: all but one in a thousand of the pairs of rows that
/// agree in it agree in them too.
pub(super) fn determined_by(sample: &RowSample, column: usize, others: &[usize]) -> Vec<usize> {
    const LEAST_PAIRS: usize = 30;
    let keyed =
        sample.columns[column].iter().enumerate().filter_map(|(row, cell)| Some(((*cell)?, row)));
    let sorted = keyed.sorted_unstable().tuple_windows();
    let pairs: Vec<(usize, usize)> =
        sorted.filter(|(a, b)| a.0 == b.0).map(|(a, b)| (a.1, b.1)).collect();
    let follows = |other: &&usize| {
        let cells = &sample.columns[**other];
        pairs.len() >= LEAST_PAIRS
            && pairs
                .iter()
                .filter(|(a, b)| cells[*a] != cells[*b])
                .nth(pairs.len() / 1000)
                .is_none()
    };
    others.iter().filter(follows).copied().collect()
}

/// The range that holds all but the first and last hundredth of `times`.
pub(super) fn bulk(times: impl Iterator<Item = i64>) -> Option<TimeRange> {
    let times: Vec<i64> = times.sorted_unstable().collect();
    let at = |index: usize| times.get(index).copied().map(Timestamp::from_micros);
    Some(TimeRange { min: at(times.len() / 100)?, max: at(times.len() - 1 - times.len() / 100)? })
}

/// The share of the arrivals that hold rows of any one moment, if that is far more than order would
/// give. `arrivals` numbers each sampled row's stretch of the input.
pub(super) fn disorder(
    times: &[Option<i64>],
    arrivals: &[usize],
    usual: &TimeRange,
) -> Option<f64> {
    let mut by_arrival: BTreeMap<usize, Vec<i64>> = BTreeMap::new();
    let is_usual =
        |micros: &i64| (usual.min..=usual.max).contains(&Timestamp::from_micros(*micros));
    for (time, &arrival) in times.iter().zip(arrivals) {
        by_arrival.entry(arrival).or_default().extend(time.filter(is_usual));
    }
    let spans: Vec<TimeRange> =
        by_arrival.into_values().filter_map(|times| bulk(times.into_iter())).collect();
    let covered: i128 = spans.iter().map(|span| (span.max - span.min).0).sum();
    let (overlap, count) =
        (covered as f64 / (usual.max - usual.min).0.max(1) as f64, spans.len() as f64);
    // Within one day a range key has nothing to separate.
    (usual.max - usual.min > Timespan::days(1) && overlap >= (count / 8.0).max(1.8))
        .then_some(overlap / count)
}

/// Times that are far from the rest.
pub(super) struct Strays {
    pub(super) rows: u64,
    /// A window that leaves them out, if the default one would let some in.
    pub(super) window: Option<TimeRange>,
}

pub(super) fn strays(survey: &ColumnSurvey, usual: &TimeRange) -> Strays {
    let (margin, default) =
        (Timespan::days(366 * STRAY_YEARS), RangePolicy::new("", Timespan::days(1)));
    let day = |time: Timestamp| time.bin_at(Timespan::days(1), Timestamp::UNIX_EPOCH);
    let window = TimeRange { min: day(usual.min + Timespan(-margin.0)), max: default.window_end };
    let far = survey.years.iter().filter(|&(&year, _)| {
        ColumnSurvey::year_start(year + 1) <= window.min
            || ColumnSurvey::year_start(year) > usual.max + margin
    });
    let is_let_in = |(&year, _): (&i64, _)| {
        (default.window_start..window.min).contains(&ColumnSurvey::year_start(year))
    };
    Strays {
        rows: far.clone().map(|(_, rows)| rows).sum(),
        window: far.clone().any(is_let_in).then_some(window),
    }
}
