//! One pass over rows, in bounded memory, that sketches each column that could be a key.

mod blocks;
mod hashed;
mod sample;
mod sketch;

use std::collections::BTreeMap;

pub(crate) use blocks::{Block, Input, times_of};
pub(crate) use hashed::Hashed;
use itertools::Itertools;
use parking_lot::Mutex;
pub(crate) use sample::RowSample;
pub(crate) use sketch::Sketch;
use windrow::{Options, Timestamp};
use windrow_model::{Column, ColumnType, Table};

use crate::Result;

/// The mean Gregorian year, in microseconds. Stray dates are told by years, not by days.
const YEAR: i64 = 31_556_952_000_000;

pub(crate) struct ColumnSurvey {
    pub(crate) column: Column,
    pub(crate) sketch: Sketch,
    /// For a datetime, the rows in each year, counted from 1970.
    pub(crate) years: BTreeMap<i64, u64>,
}

impl ColumnSurvey {
    pub(crate) fn year_start(year: i64) -> Timestamp {
        Timestamp::from_micros(year.saturating_mul(YEAR))
    }
}

pub(crate) struct Survey {
    pub(crate) rows: u64,
    pub(crate) columns: Vec<ColumnSurvey>,
    pub(crate) sample: RowSample,
}

pub(crate) fn can_be_key(kind: &ColumnType) -> bool {
    kind.is_text() || matches!(kind, ColumnType::Int | ColumnType::Long | ColumnType::Datetime(_))
}

impl Survey {
    pub(crate) fn of(table: &Table, input: &Input, options: &Options) -> Result<Self> {
        let columns: Vec<Column> = table
            .schema
            .columns
            .iter()
            .filter(|column| can_be_key(&column.kind))
            .cloned()
            .collect();
        let budget = options.work_memory() / 4 / columns.len().max(1) as u64;
        let survey = |column: &Column| ColumnSurvey {
            column: column.clone(),
            sketch: Sketch::within(budget),
            years: BTreeMap::new(),
        };
        let surveys: Vec<Mutex<ColumnSurvey>> =
            columns.iter().map(survey).map(Mutex::new).collect();
        let sample = Mutex::new(RowSample::new(columns.len(), input.rows, budget));

        input.for_each_block(&columns, "Surveying", options, |block| {
            let picked = sample.lock().pick(&block);
            let mut sampled = Vec::with_capacity(columns.len());
            for ((array, survey), column) in block.arrays.iter().zip(&surveys).zip(&columns) {
                let hashed = Hashed::of(array)?;
                let times =
                    column.kind.is_datetime().then(|| times_of(array, &column.kind)).transpose()?;
                sampled.push(RowSample::cells(&picked, &hashed, times.as_ref()));
                let mut survey = survey.lock();
                survey.sketch.add(&hashed);
                times.iter().for_each(|times| count_years(times, &mut survey.years));
            }
            sample.lock().add(&block, &picked, sampled);
            Ok(())
        })?;
        let columns = surveys.into_iter().map(Mutex::into_inner).collect();
        Ok(Self { rows: input.rows, columns, sample: sample.into_inner().in_arrival_order() })
    }
}

fn count_years(times: &arrow::array::Int64Array, years: &mut BTreeMap<i64, u64>) {
    let each = times.iter().flatten().map(|micros| micros.div_euclid(YEAR));
    each.dedup_with_count().for_each(|(rows, year)| *years.entry(year).or_default() += rows as u64);
}
