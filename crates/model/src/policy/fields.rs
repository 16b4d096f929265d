//! Typed access to a JSON object, with errors that give the field, the value and what is valid.

use std::ops::RangeInclusive;

use serde_json::{Map, Value as Json};

use super::PolicyError;
use crate::text::{closest, suggest};
use crate::{Timespan, Timestamp};

/// Real policies are under 1 KiB, with 10 brackets at most. The bracket limit bounds recursion.
const MAX_BYTES: usize = 1 << 20;
const MAX_BRACKETS: usize = 100;

/// The JSON object in `text`, without the command and quotes around it. Kusto accepts comments and
/// trailing commas, so this reads JSON5.
pub(super) fn pasted_json(text: &str) -> Result<Json, PolicyError> {
    let syntax = |problem: &str| PolicyError::Syntax(problem.to_owned());
    if text.len() > MAX_BYTES || text.matches(['{', '[']).count() > MAX_BRACKETS {
        return Err(syntax("it is over 1 MiB, or has over 100 objects and arrays"));
    }
    let start = text.find('{').ok_or_else(|| syntax("it has no object in { and }"))?;
    let end = text.rfind('}').filter(|end| *end > start).map_or(text.len(), |end| end + 1);
    // Blanks keep the line and column of a syntax error true.
    let blanks = text[..start].chars().map(|c| if c == '\n' { c } else { ' ' });
    let object: String = blanks.chain(text[start..end].chars()).collect();
    json5::from_str(&object).map_err(|error| syntax(&error.to_string()))
}

/// An object whose field names are all known. As in Kusto, their case does not matter, and a null
/// is the same as an absent field.
pub(super) struct Fields<'a> {
    object: &'a Map<String, Json>,
    path: String,
}

/// One field of an object, which may be absent.
pub(super) struct Field<'a, T> {
    path: String,
    json: Option<&'a Json>,
    value: Option<T>,
    valid: String,
}

impl<T> Field<'_, T> {
    pub(super) fn optional(self) -> Result<Option<T>, PolicyError> {
        match (self.json, self.value) {
            (Some(json), None) => Err(invalid(self.path, json, self.valid)),
            (_, value) => Ok(value),
        }
    }

    pub(super) fn or(self, default: T) -> Result<T, PolicyError> {
        Ok(self.optional()?.unwrap_or(default))
    }

    pub(super) fn required(self) -> Result<T, PolicyError> {
        let missing = PolicyError::Missing { field: self.path.clone(), valid: self.valid.clone() };
        self.optional()?.ok_or(missing)
    }
}

pub(super) fn invalid(field: String, json: &Json, valid: impl Into<String>) -> PolicyError {
    PolicyError::Invalid { field, value: json.to_string(), valid: valid.into() }
}

impl<'a> Fields<'a> {
    pub(super) fn new(json: &'a Json, path: &str, known: &[&str]) -> Result<Self, PolicyError> {
        let name = if path.is_empty() { "the policy" } else { path };
        let object = json.as_object().ok_or_else(|| invalid(name.into(), json, "an object"))?;
        let fields = Self { object, path: path.to_owned() };
        match object.keys().find(|key| !known.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            Some(unknown) => Err(PolicyError::UnknownField {
                field: fields.path_of(unknown),
                hint: suggest(unknown, "fields", known.iter().copied()),
            }),
            None => Ok(fields),
        }
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }

    fn get(&self, name: &str) -> Option<&'a Json> {
        let mut entries = self.object.iter();
        entries.find(|(key, json)| key.eq_ignore_ascii_case(name) && !json.is_null()).map(|e| e.1)
    }

    pub(super) fn field<T>(
        &self,
        name: &str,
        valid: impl Into<String>,
        read: impl FnOnce(&'a Json) -> Option<T>,
    ) -> Field<'a, T> {
        let json = self.get(name);
        Field { path: self.path_of(name), json, value: json.and_then(read), valid: valid.into() }
    }

    /// A nested object. An absent one reads as empty.
    pub(super) fn object(&self, name: &str, known: &[&str]) -> Result<Self, PolicyError> {
        static EMPTY: std::sync::LazyLock<Json> = std::sync::LazyLock::new(|| Map::new().into());
        Self::new(self.get(name).unwrap_or(&EMPTY), &self.path_of(name), known)
    }

    pub(super) fn integer(&self, name: &str, range: RangeInclusive<u64>) -> Field<'a, u64> {
        let valid = match range.end() {
            &u64::MAX => format!("a whole number, {} or more", range.start()),
            end => format!("a whole number from {} to {end}", range.start()),
        };
        self.field(name, valid, |json| {
            let whole = json.as_f64().filter(|real| real.fract() == 0.0 && *real >= 0.0);
            let number = json.as_u64().or(whole.map(|real| real as u64));
            number.or_else(|| json.as_str()?.trim().parse().ok()).filter(|n| range.contains(n))
        })
    }

    pub(super) fn names(&self, name: &str, count: RangeInclusive<usize>) -> Field<'a, Vec<String>> {
        let valid =
            format!("a list of {} to {} different column names", count.start(), count.end());
        self.field(name, valid, |json| {
            let names: Vec<String> = serde_json::from_value(json.clone()).ok()?;
            let are_different =
                || names.iter().enumerate().all(|(at, name)| !names[..at].contains(name));
            (count.contains(&names.len()) && are_different()).then_some(names)
        })
    }

    pub(super) fn boolean(&self, name: &str) -> Field<'a, bool> {
        self.field(name, "true or false", |json| {
            json.as_bool().or_else(|| json.as_str()?.to_lowercase().parse().ok())
        })
    }

    pub(super) fn datetime(&self, name: &str) -> Field<'a, Timestamp> {
        let valid = "a datetime such as \"2024-05-01\" or \"2024-05-01T12:00:00Z\"";
        self.field(name, valid, |json| json.as_str()?.parse().ok())
    }

    pub(super) fn timespan(&self, name: &str) -> Field<'a, Timespan> {
        let valid = "a timespan in whole microseconds, above zero and up to 10,000 years, \
                     such as \"1.00:00:00\", \"1d\" or \"6h\"";
        self.field(name, valid, |json| {
            let span: Timespan = json.as_str()?.parse().ok()?;
            (span.0 > 0 && span.0 % 1_000 == 0 && span <= Timespan::days(3_652_425)).then_some(span)
        })
    }

    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Field<'a, T> {
        let names = || choices.iter().map(|(name, _)| *name);
        let mut valid = names().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" or ");
        let likely = self.get(name).and_then(Json::as_str).and_then(|text| closest(text, names()));
        if let Some(likely) = likely.filter(|_| choices.len() > 1) {
            valid += &format!("; did you mean {likely:?}?");
        }
        self.field(name, valid, |json| {
            let text = json.as_str()?.trim();
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|choice| choice.1)
        })
    }
}
