//! Instants and durations. Both are 128-bit nanoseconds, so that one type holds every value of a
//! microsecond column and of a nanosecond column exactly.

mod spelling;

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
pub use spelling::{DateOrder, TimeStyle, Unread, Zone};

const MICROSECOND: i128 = 1_000;
const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// Text that is not a time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("{0:?} is not a datetime; write it like 2024-05-01 or 2024-05-01T12:00:00Z")]
    Datetime(String),
    #[error("{0:?} is not a timespan; write it like 1d, 6h, 30m or 1.00:00:00")]
    Timespan(String),
    #[error("{0:?} is not a time zone; write it like Europe/Berlin or +05:30")]
    Zone(String),
}

/// Nanoseconds since 1970-01-01 UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i128);

/// A signed number of nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timespan(pub i128);

/// The instants from `min` to `max`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    pub min: Timestamp,
    pub max: Timestamp,
}

impl Timestamp {
    /// 1970-01-01T00:00:00Z.
    pub const UNIX_EPOCH: Self = Self(0);
    /// 0001-01-01, from which Kusto counts ticks and datetime bins.
    pub const KUSTO_EPOCH: Self = Self(-719_162 * DAY);

    /// The system clock, in whole microseconds.
    pub fn now() -> Self {
        Self::from_micros(Utc::now().timestamp_micros())
    }

    /// The time `micros` microseconds after [`Self::UNIX_EPOCH`].
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros as i128 * MICROSECOND)
    }

    /// Microseconds since 1970, rounded down.
    pub fn micros(self) -> i64 {
        self.0.div_euclid(MICROSECOND).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// `None` beyond the years that `chrono` has.
    pub fn utc(self) -> Option<DateTime<Utc>> {
        // Dividing 128 bits is slow.
        if let Ok(nanos) = i64::try_from(self.0) {
            return Some(DateTime::from_timestamp_nanos(nanos));
        }
        let seconds = i64::try_from(self.0.div_euclid(SECOND)).ok()?;
        DateTime::from_timestamp(seconds, self.0.rem_euclid(SECOND) as u32)
    }

    /// As Kusto writes it, with seven decimals, or nine if it has finer digits.
    pub fn in_ticks(self) -> String {
        let Some(utc) = self.utc() else { return self.to_string() };
        let mut text = utc.to_rfc3339_opts(SecondsFormat::Nanos, true);
        if text.ends_with("00Z") {
            text.replace_range(text.len() - 3.., "Z");
        }
        text
    }

    /// Kusto's `bin_at`: the start of the bin that holds `self`. `size` must be positive.
    pub fn bin_at(self, size: Timespan, reference: Self) -> Self {
        Self(self.0 - (self.0 - reference.0).rem_euclid(size.0))
    }
}

impl Timespan {
    /// That many times 24 hours.
    pub const fn days(days: i64) -> Self {
        Self(days as i128 * DAY)
    }

    /// That many hours.
    pub const fn hours(hours: i64) -> Self {
        Self(hours as i128 * HOUR)
    }

    fn parse_clock(text: &str) -> Option<i128> {
        let (head, rest) = text.split_once(':')?;
        let (days, hours) = head.split_once('.').unwrap_or(("0", head));
        let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
        let part = |text: &str, unit, limit| scale(text, unit).filter(|nanos| *nanos < limit);
        let clock =
            part(hours, HOUR, DAY)? + part(minutes, MINUTE, HOUR)? + part(seconds, SECOND, MINUTE)?;
        Some(scale(days, DAY)? + clock)
    }

    fn parse_with_unit(text: &str) -> Option<i128> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let unit = match unit {
            "d" | "day" | "days" => DAY,
            "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
            "m" | "min" | "minute" | "minutes" => MINUTE,
            "s" | "sec" | "second" | "seconds" => SECOND,
            "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1_000 * MICROSECOND,
            "micro" | "micros" | "microsecond" | "microseconds" => MICROSECOND,
            "tick" | "ticks" => 100,
            _ => return None,
        };
        scale(number.trim_end(), unit)
    }
}

/// An unsigned decimal number times `unit`, without the rounding that a float would bring.
fn scale(number: &str, unit: i128) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    digits.peek()?;
    let digits = digits.try_fold(0_u64, |number, digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })?;
    Some(i128::from(digits) * unit / 10_i128.checked_pow(fraction.len().try_into().ok()?)?)
}

impl TimeRange {
    pub fn at(instant: Timestamp) -> Self {
        Self { min: instant, max: instant }
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }
}

impl Add<Timespan> for Timestamp {
    type Output = Self;
    fn add(self, span: Timespan) -> Self {
        Self(self.0 + span.0)
    }
}

impl Sub for Timestamp {
    type Output = Timespan;
    fn sub(self, earlier: Self) -> Timespan {
        Timespan(self.0 - earlier.0)
    }
}

impl FromStr for Timestamp {
    type Err = TimeError;

    /// Any spelling that [`TimeStyle::read`] takes by default.
    fn from_str(text: &str) -> Result<Self, TimeError> {
        TimeStyle::default().read(text.trim()).map_err(|_| TimeError::Datetime(text.to_owned()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.utc() {
            Some(utc) => f.write_str(&utc.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            None => write!(f, "{} ns after 1970", self.0),
        }
    }
}

impl FromStr for Timespan {
    type Err = TimeError;

    /// `1.5h`, or Kusto's clock form `[-][d.]hh:mm[:ss[.fffffff]]`.
    fn from_str(text: &str) -> Result<Self, TimeError> {
        let trimmed = text.trim();
        let (sign, unsigned) = trimmed.strip_prefix('-').map_or((1, trimmed), |rest| (-1, rest));
        Self::parse_clock(unsigned)
            .or_else(|| Self::parse_with_unit(unsigned))
            .map(|nanos| Self(sign * nanos))
            .ok_or_else(|| TimeError::Timespan(text.to_owned()))
    }
}

impl fmt::Display for Timespan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.abs();
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if nanos >= DAY {
            write!(f, "{}.", nanos / DAY)?;
        }
        let (hours, minutes) = (nanos % DAY / HOUR, nanos % HOUR / MINUTE);
        write!(f, "{hours:02}:{minutes:02}:{:02}", nanos % MINUTE / SECOND)?;
        match nanos % SECOND {
            0 => Ok(()),
            fraction if fraction % 100 == 0 => write!(f, ".{:07}", fraction / 100),
            fraction => write!(f, ".{fraction:09}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn datetimes_parse_in_kustos_spellings() {
        for (text, iso) in [
            ("2024-01-31", "2024-01-31T00:00:00Z"),
            ("2024-01-31 10:20", "2024-01-31T10:20:00Z"),
            ("2024-01-31T10:20:30.5Z", "2024-01-31T10:20:30.500Z"),
            ("2024-01-31T10:20:30.1234567", "2024-01-31T10:20:30.123456700Z"),
            ("2024-01-31T10:20:30+02:00", "2024-01-31T08:20:30Z"),
            ("Sat, 8 Nov 14 15:05:02 GMT", "2014-11-08T15:05:02Z"),
            ("9999-12-31 23:59:59", "9999-12-31T23:59:59Z"),
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), iso);
        }
        assert_eq!("0001-01-01".parse(), Ok(Timestamp::KUSTO_EPOCH));
        assert!("01/02/2024".parse::<Timestamp>().is_err());
    }

    #[test]
    fn timespans_parse_with_units_and_as_clocks() {
        for (text, clock) in [
            ("2d", "2.00:00:00"),
            ("1.5h", "01:30:00"),
            ("1 day", "1.00:00:00"),
            ("1tick", "00:00:00.0000001"),
            ("-1.02:03:04.5", "-1.02:03:04.5000000"),
            ("06:00", "06:00:00"),
        ] {
            assert_eq!(text.parse::<Timespan>().unwrap().to_string(), clock);
        }
        for text in ["1", "1w", "24:00:00", "d", "1.2.3h", "99999999999999999999999d"] {
            assert!(text.parse::<Timespan>().is_err(), "{text}");
        }
    }
}
