//! Reading times as people and programs write them.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeZone, Utc};

use super::{SECOND, TimeError, Timestamp};

/// How to read a date such as 01/02/2024.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A named time zone, or a fixed offset.
#[derive(Debug, Clone, Copy)]
pub struct Zone(pub Tz);

impl FromStr for Zone {
    type Err = TimeError;

    fn from_str(name: &str) -> Result<Self, TimeError> {
        name.parse().map(Self).map_err(|_| TimeError::Zone(name.to_owned()))
    }
}

/// What the text of a time may leave unsaid.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimeStyle {
    /// For times without a zone. The default is UTC.
    pub zone: Option<Zone>,
    pub order: Option<DateOrder>,
}

/// Why text gave no instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    NotATime,
    /// The clocks of its zone skipped it, or showed it twice.
    ClocksChanged,
}

impl TimeStyle {
    /// Reads ISO 8601, RFC 822 and 850, Apache's log times, and dates with slashes, points or the
    /// month's name. A date with slashes and the year last is read only under an `order`.
    pub fn read(self, text: &str) -> Result<Timestamp, Unread> {
        let bytes = text.as_bytes();
        let is_iso =
            bytes.get(4) == Some(&b'-') && bytes.get(13).is_none_or(|after| *after == b':');
        if bytes.len() > 29 && has_over_nine_decimals(text) {
            return Err(Unread::NotATime);
        }
        let quick = is_iso.then(|| match self.zone {
            None => string_to_datetime(&Utc, text).map(Timestamp::from).ok(),
            Some(Zone(zone)) => string_to_datetime(&zone, text).map(Timestamp::from).ok(),
        });
        quick.flatten().map_or_else(|| self.read_by_parts(text), Ok)
    }

    fn read_by_parts(self, text: &str) -> Result<Timestamp, Unread> {
        let Some((date, rest)) = self.date(text) else {
            return DateTime::parse_from_rfc2822(text)
                .map(Timestamp::from)
                .or(Err(Unread::NotATime));
        };
        let (time, zone) = match rest.strip_prefix(['T', ' ', ':', ',']) {
            Some(rest) => time_of_day(rest.trim_start()).ok_or(Unread::NotATime)?,
            None if rest.is_empty() => (NaiveTime::MIN, String::new()),
            None => return Err(Unread::NotATime),
        };
        let local = date.and_time(time);
        let zone = match (zone.trim(), self.zone) {
            ("", None) | ("Z" | "z", _) => return Ok(local.and_utc().into()),
            ("", Some(zone)) => zone,
            (name, _) => name.parse().or(Err(Unread::NotATime))?,
        };
        zone.0
            .from_local_datetime(&local)
            .single()
            .map(Timestamp::from)
            .ok_or(Unread::ClocksChanged)
    }

    fn date(self, text: &str) -> Option<(NaiveDate, &str)> {
        let unsigned = text.trim_start_matches(['+', '-']);
        let (lead, rest) = unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit())?);
        let mark = rest.chars().next()?;
        let is_named = rest[mark.len_utf8()..].starts_with(char::is_alphabetic);
        let formats: &[&str] = match (lead.len(), mark, self.order) {
            (0, ..) => &["%B %d, %Y", "%B %d %Y", "%A, %d-%b-%y", "%a, %d-%b-%y"],
            (4.., '-', _) => &["%Y-%m-%d"],
            (4, '/', _) => &["%Y/%m/%d"],
            (4, '.', _) => &["%Y.%m.%d"],
            (_, ' ', _) if is_named => &["%d %B %Y"],
            (_, '-', _) if is_named => &["%d-%B-%Y", "%d-%B-%y"],
            (_, '/', _) if is_named => &["%d/%B/%Y"],
            (_, '.', _) => &["%d.%m.%Y"],
            (_, '/', Some(DateOrder::DayFirst)) => &["%d/%m/%Y", "%d/%m/%y"],
            (_, '/', Some(DateOrder::MonthFirst)) => &["%m/%d/%Y", "%m/%d/%y"],
            (_, '-', Some(DateOrder::DayFirst)) => &["%d-%m-%Y"],
            (_, '-', Some(DateOrder::MonthFirst)) => &["%m-%d-%Y"],
            _ => &[],
        };
        // %Y also takes fewer than four digits, which would make a date of a version number.
        let mut dates = formats.iter().map(|format| NaiveDate::parse_and_remainder(text, format));
        dates.find_map(|date| date.ok().filter(|(date, _)| lead.len() >= 4 || date.year() >= 1000))
    }
}

/// The time at the start of `text`, and what follows it.
fn time_of_day(text: &str) -> Option<(NaiveTime, String)> {
    let text = text.replacen(',', ".", 1);
    let formats = match text.contains(['M', 'm']) {
        true => &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"][..],
        false => &["%H:%M:%S%.f", "%H:%M"],
    };
    let parsed = formats.iter().find_map(|form| NaiveTime::parse_and_remainder(&text, form).ok());
    parsed.map(|(time, rest)| (time, rest.to_owned()))
}

/// The parsers drop digits below a nanosecond without a word.
fn has_over_nine_decimals(text: &str) -> bool {
    text.rsplit_once(['.', ',']).is_some_and(|(_, fraction)| {
        fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0')
    })
}

impl<Z: TimeZone> From<DateTime<Z>> for Timestamp {
    fn from(time: DateTime<Z>) -> Self {
        Self(i128::from(time.timestamp()) * SECOND + i128::from(time.timestamp_subsec_nanos()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_give_one_instant() {
        let style = TimeStyle { order: Some(DateOrder::MonthFirst), ..TimeStyle::default() };
        for text in [
            "2024-01-31T14:05:00Z",
            "2024-01-31 14:05",
            "2024-01-31 14:05:00,000 UTC",
            "2024-01-31T15:05:00+0100",
            "2024/01/31 14:05:00.00",
            "31.01.2024 14:05",
            "1/31/2024 2:05 PM",
            "1/31/24 2:05:00 pm",
            "31 January 2024 14:05",
            "31-Jan-24 14:05",
            "Jan 31, 2024, 2:05 PM",
            "31/Jan/2024:09:05:00 -0500",
            "Wed, 31 Jan 2024 14:05:00 GMT",
            "Wednesday, 31-Jan-24 14:05:00 GMT",
        ] {
            let read = style.read(text).map(|time| time.to_string());
            assert_eq!(read.as_deref(), Ok("2024-01-31T14:05:00Z"), "{text}");
        }
        for text in ["1.2.3", "10.12.14", "2024-01-31x", "2024-01-31 10:00:00.0000000001", "é"] {
            assert_eq!(style.read(text), Err(Unread::NotATime), "{text}");
        }
    }

    #[test]
    fn a_zone_applies_only_where_the_text_has_none() {
        let style = TimeStyle { zone: "Europe/Berlin".parse().ok(), order: None };
        let read = |text| style.read(text).map(|time| time.to_string());
        assert_eq!(read("2024-07-01 12:00:00").unwrap(), "2024-07-01T10:00:00Z");
        assert_eq!(read("2024-07-01 12:00:00Z").unwrap(), "2024-07-01T12:00:00Z");
        assert_eq!(read("2024-10-27 02:30:00"), Err(Unread::ClocksChanged));
        assert_eq!(read("2024-03-31 02:30:00"), Err(Unread::ClocksChanged));
    }
}
