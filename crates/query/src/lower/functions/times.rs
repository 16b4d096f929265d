//! Functions of datetimes and timespans. Weeks start on Sunday, except in `week_of_year`.

use std::fmt::Write;

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime, Offset, TimeZone, Timelike, Utc};
use itertools::Itertools;
use windrow_kql::BinaryOp;
use windrow_model::text::suggest;
use windrow_model::{ColumnType, TimeUnit, Timespan, Timestamp, Zone};

use super::{Call, Function, by_row, special};
use crate::functions::{Kernel, Row, Value};
use crate::lower::scalar::Scalar;
use crate::lower::{Result, arithmetic, wrong};

const TICK: i128 = 100;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

pub(super) const FUNCTIONS: &[Function] = &[
    special("now", 0..=1, |call| from_now(call, BinaryOp::Add)),
    special("ago", 1..=1, |call| from_now(call, BinaryOp::Subtract)),
    special("bin", 2..=2, bin),
    special("floor", 2..=2, bin),
    special("bin_at", 3..=3, bin),
    by_row("startofday", "t|l>t", |row| start(row, Period::Fixed(DAY), 0)),
    by_row("startofweek", "t|l>t", |row| start(row, Period::Week, 0)),
    by_row("startofmonth", "t|l>t", |row| start(row, Period::Months(1), 0)),
    by_row("startofyear", "t|l>t", |row| start(row, Period::Months(12), 0)),
    by_row("endofday", "t|l>T", |row| start(row, Period::Fixed(DAY), 1)),
    by_row("endofweek", "t|l>T", |row| start(row, Period::Week, 1)),
    by_row("endofmonth", "t|l>T", |row| start(row, Period::Months(1), 1)),
    by_row("endofyear", "t|l>T", |row| start(row, Period::Months(12), 1)),
    by_row("dayofweek", "t>p", |row| {
        Some(Timespan::days(utc(row, 0)?.weekday().num_days_from_sunday().into()).into())
    }),
    by_row("dayofmonth", "t>i", |row| Some(utc(row, 0)?.day().into())),
    by_row("dayofyear", "t>i", |row| Some(utc(row, 0)?.ordinal().into())),
    special("hourofday", 1..=1, hour_of_day),
    by_row("monthofyear", "t>i", |row| Some(utc(row, 0)?.month().into())),
    by_row("getmonth", "t>i", |row| Some(utc(row, 0)?.month().into())),
    by_row("getyear", "t>i", |row| Some(utc(row, 0)?.year().into())),
    by_row("week_of_year", "t>i", |row| Some(utc(row, 0)?.iso_week().week().into())),
    special("datetime_add", 3..=3, add),
    special("datetime_diff", 3..=3, |call| {
        let period = choose(call, PERIODS)?;
        call.by_row("stt>l", move |row| {
            Some(
                i64::try_from(period.number(row.time(1)?)? - period.number(row.time(2)?)?)
                    .ok()?
                    .into(),
            )
        })
    }),
    special("datetime_part", 2..=2, |call| {
        let part = choose(call, PARTS)?;
        call.by_row("st>i", move |row| Some(part(utc(row, 1)?).into()))
    }),
    special("format_datetime", 2..=2, |call| format(call, "ts>s")),
    special("format_timespan", 2..=2, |call| format(call, "ps>s")),
    by_row("make_datetime", "lll|llr>T", make_datetime),
    by_row("make_timespan", "ll|rr>P", make_timespan),
    by_row("unixtime_seconds_todatetime", "v>T", |row| since_1970(row, SECOND)),
    by_row("unixtime_milliseconds_todatetime", "v>T", |row| since_1970(row, 1_000_000)),
    by_row("unixtime_microseconds_todatetime", "v>T", |row| since_1970(row, 1_000)),
    by_row("unixtime_nanoseconds_todatetime", "v>T", |row| since_1970(row, 1)),
    by_row("datetime_utc_to_local", "ts>t", |row| {
        let offset = row
            .text(1)?
            .parse::<Zone>()
            .ok()?
            .0
            .offset_from_utc_datetime(&utc(row, 0)?.naive_utc());
        Some((row.time(0)? + Timespan(i128::from(offset.fix().local_minus_utc()) * SECOND)).into())
    }),
    by_row("datetime_local_to_utc", "ts>t", |row| {
        Some(
            Timestamp::from(
                row.text(1)?
                    .parse::<Zone>()
                    .ok()?
                    .0
                    .from_local_datetime(&utc(row, 0)?.naive_utc())
                    .earliest()?,
            )
            .into(),
        )
    }),
];

/// It is common in keys, and needs no calendar.
fn hour_of_day(call: &Call) -> Result<Scalar> {
    let time = call.arg(0)?.implicitly(&ColumnType::Datetime(TimeUnit::Micros))?;
    let hour = (3600 * SECOND / time.kind.value_scale()) as i64;
    let kernel = Kernel::on_arrays("hourofday", hour, DataType::Int32, move |args| {
        let ticks = cast(&args[0], &DataType::Int64)?;
        Ok(Arc::new(
            ticks
                .as_primitive::<Int64Type>()
                .unary::<_, Int32Type>(|ticks| ticks.div_euclid(hour).rem_euclid(24) as i32),
        ))
    });
    call.result(kernel.call(vec![time.expr]), ColumnType::Int)?.folded()
}

fn utc(row: Row<'_>, argument: usize) -> Option<DateTime<Utc>> {
    row.time(argument)?.utc()
}

fn from_now(call: &Call, op: BinaryOp) -> Result<Scalar> {
    call.scope.lowerer.runner(call.span, "the current time")?;
    let now = Scalar::time(call.scope.lowerer.now.0, ColumnType::Datetime, call.span)?;
    let Some(offset) = call.optional(0)? else { return Ok(now) };
    arithmetic::binary(
        now,
        op,
        offset.require("a timespan such as 1h", |offset| {
            matches!(offset.kind, ColumnType::Timespan(_))
        })?,
    )
}

fn bin(call: &Call) -> Result<Scalar> {
    arithmetic::bin(call.arg(0)?, call.arg(1)?, call.optional(2)?)
}

#[derive(Clone, Copy)]
enum Period {
    /// In nanoseconds.
    Fixed(i128),
    Week,
    Months(i128),
}

const PERIODS: &[(&str, Period)] = &[
    ("year", Period::Months(12)),
    ("quarter", Period::Months(3)),
    ("month", Period::Months(1)),
    ("week", Period::Week),
    ("day", Period::Fixed(DAY)),
    ("hour", Period::Fixed(3600 * SECOND)),
    ("minute", Period::Fixed(60 * SECOND)),
    ("second", Period::Fixed(SECOND)),
    ("millisecond", Period::Fixed(1_000_000)),
    ("microsecond", Period::Fixed(1_000)),
    ("nanosecond", Period::Fixed(1)),
];

type Part = fn(DateTime<Utc>) -> u32;

const PARTS: &[(&str, Part)] = &[
    ("year", |time| time.year() as u32),
    ("quarter", |time| time.quarter()),
    ("month", |time| time.month()),
    ("week_of_year", |time| time.iso_week().week()),
    ("day", |time| time.day()),
    ("dayofyear", |time| time.ordinal()),
    ("hour", |time| time.hour()),
    ("minute", |time| time.minute()),
    ("second", |time| time.second()),
    ("millisecond", |time| time.timestamp_subsec_millis()),
    ("microsecond", |time| time.timestamp_subsec_micros()),
    ("nanosecond", |time| time.timestamp_subsec_nanos()),
];

/// The one of `choices` that the first argument names.
fn choose<T: Copy>(call: &Call, choices: &[(&str, T)]) -> Result<T> {
    let name = call.arg(0)?.constant_text()?.to_lowercase();
    choices.iter().find(|(known, _)| *known == name).map(|(_, choice)| *choice).ok_or_else(|| {
        wrong(
            call.args[0].span,
            format!(
                "there is no period `{name}`; {}",
                suggest(&name, "periods", choices.iter().map(|(name, _)| *name))
            ),
        )
    })
}

impl Period {
    /// 1970-01-01 was a Thursday.
    const DAYS_AFTER_SUNDAY: i128 = 4;

    /// Of the period that holds `time`.
    fn number(self, time: Timestamp) -> Option<i128> {
        Some(match self {
            Self::Fixed(length) => time.0.div_euclid(length),
            Self::Week => (time.0 + Self::DAYS_AFTER_SUNDAY * DAY).div_euclid(7 * DAY),
            Self::Months(length) => time
                .utc()
                .map(|utc| i128::from(utc.year()) * 12 + i128::from(utc.month0()))?
                .div_euclid(length),
        })
    }

    fn start(self, number: i128) -> Option<Timestamp> {
        Some(match self {
            Self::Fixed(length) => Timestamp(number * length),
            Self::Week => Timestamp((7 * number - Self::DAYS_AFTER_SUNDAY) * DAY),
            Self::Months(length) => {
                let (year, month) =
                    ((number * length).div_euclid(12), (number * length).rem_euclid(12));
                NaiveDate::from_ymd_opt(year.try_into().ok()?, month as u32 + 1, 1)?
                    .and_time(NaiveTime::MIN)
                    .and_utc()
                    .into()
            }
        })
    }
}

/// The start of a period, or with a `later` of 1, its last tick.
fn start(row: Row<'_>, period: Period, later: i128) -> Option<Value<'_>> {
    let number = period.number(row.time(0)?)? + i128::from(row.long_or(1, 0)?) + later;
    Some((period.start(number)? + Timespan(-later * TICK)).into())
}

/// A day that the new month lacks becomes its last.
fn add(call: &Call) -> Result<Scalar> {
    let period = choose(call, PERIODS)?;
    call.by_row(if let Period::Fixed(1) = period { "slt>T" } else { "slt>t" }, move |row| {
        let (count, time) = (i128::from(row.long(1)?), row.time(2)?);
        Some(Value::Time(match period {
            Period::Fixed(length) => time + Timespan(count * length),
            Period::Week => time + Timespan(count * 7 * DAY),
            Period::Months(length) => {
                let months = Months::new((count * length).unsigned_abs().try_into().ok()?);
                if count < 0 {
                    time.utc()?.checked_sub_months(months)
                } else {
                    time.utc()?.checked_add_months(months)
                }?
                .into()
            }
        }))
    })
}

fn seconds_in_ticks(seconds: f64) -> Option<i128> {
    (0.0..60.0).contains(&seconds).then(|| (seconds * 1e7).round() as i128 * TICK)
}

fn make_datetime(row: Row<'_>) -> Option<Value<'_>> {
    let part = |argument| u32::try_from(row.long_or(argument, 0)?).ok();
    let day = NaiveDate::from_ymd_opt(
        part(0).filter(|year| (1..=9999).contains(year))? as i32,
        part(1)?,
        part(2)?,
    )?;
    let seconds = if row.len() > 5 { seconds_in_ticks(row.real(5)?)? } else { 0 };
    Some(
        (Timestamp::from(day.and_hms_opt(part(3)?, part(4)?, 0)?.and_utc()) + Timespan(seconds))
            .into(),
    )
}

/// Hours and minutes, with seconds after them, and then also with days before them.
fn make_timespan(row: Row<'_>) -> Option<Value<'_>> {
    let first = usize::from(row.len() == 4);
    let part = |argument, limit| {
        row.long(argument).filter(|part| (0..limit).contains(part)).map(i128::from)
    };
    let days = if first == 1 { i128::from(row.long(0)?) } else { 0 };
    let seconds = if row.len() > 2 { seconds_in_ticks(row.real(first + 2)?)? } else { 0 };
    Some(
        Timespan(
            days * DAY + (part(first, 24)? * 60 + part(first + 1, 60)?) * 60 * SECOND + seconds,
        )
        .into(),
    )
}

fn since_1970(row: Row<'_>, unit: i128) -> Option<Value<'_>> {
    let value = row.get(0)?;
    let real = value.real().filter(|real| real.is_finite())?;
    let whole = if real.fract() == 0.0 { value.long()? } else { real as i64 };
    // A real has no digits below a microsecond at today's times.
    let nanos =
        i128::from(whole) * unit + (real.fract() * unit as f64 / 1e3).round() as i128 * 1_000;
    Some(Timestamp(nanos - nanos.rem_euclid(TICK)).into())
}

/// A format is runs of one letter, with delimiters between.
fn format(call: &Call, signature: &str) -> Result<Scalar> {
    let pattern = call.arg(1)?.constant_text()?;
    let runs: Vec<(usize, char)> = pattern.chars().dedup_with_count().collect();
    if let Some((_, letter)) =
        runs.iter().find(|(_, letter)| !"yMdHhmsfFt /-:,._[]".contains(*letter))
    {
        return Err(wrong(
            call.args[1].span,
            format!("`{letter}` is not part of a format; write it like 'yyyy-MM-dd HH:mm:ss.fff'"),
        ));
    }
    call.by_row(signature, move |row| {
        let span = row.span(0);
        let time = span.map_or_else(|| utc(row, 0), |span| Timestamp(span.0.abs() % DAY).utc())?;
        let mut text = if span.is_some_and(|span| span.0 < 0) { "-" } else { "" }.to_owned();
        for &(width, letter) in &runs {
            let fraction =
                || format!("{:09}", time.timestamp_subsec_nanos())[..width.min(7)].to_owned();
            let number = match letter {
                'y' if width <= 2 => i64::from(time.year() % 100),
                'y' => time.year().into(),
                'M' => time.month().into(),
                'd' => span.map_or(time.day().into(), |span| (span.0.abs() / DAY) as i64),
                'h' if span.is_none() => time.hour12().1.into(),
                'H' | 'h' => time.hour().into(),
                'm' => time.minute().into(),
                's' => time.second().into(),
                other => {
                    text += &match other {
                        'f' => fraction(),
                        'F' => fraction().trim_end_matches('0').to_owned(),
                        't' => if time.hour12().0 { "PM" } else { "AM" }.to_owned(),
                        _ => other.to_string().repeat(width),
                    };
                    continue;
                }
            };
            write!(text, "{number:00$}", width.min(16)).ok()?;
        }
        Some(text.into())
    })
}
