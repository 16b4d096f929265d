//! `has`, `contains` and their kin.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use memchr::memmem::Finder;
use windrow_kql::{TextMatch, TextTest};

use super::Kernel;

pub(crate) struct Matcher {
    test: TextTest,
    needle: String,
    finder: Finder<'static>,
    /// Whether a match must start a term, and end one. A needle that starts or ends with a separator
    /// has its own boundary there.
    bounds: (bool, bool),
}

impl Matcher {
    pub(crate) fn new(test: TextTest, needle: &str) -> Self {
        let needle = if test.minds_case { needle.to_owned() } else { needle.to_lowercase() };
        let bounds = (
            matches!(test.kind, TextMatch::Has | TextMatch::HasPrefix)
                && needle.starts_with(char::is_alphanumeric),
            matches!(test.kind, TextMatch::Has | TextMatch::HasSuffix)
                && needle.ends_with(char::is_alphanumeric),
        );
        Self { test, finder: Finder::new(needle.as_bytes()).into_owned(), needle, bounds }
    }

    pub(crate) fn name(test: TextTest) -> &'static str {
        TextMatch::NAMED
            .into_iter()
            .find(|(_, kind)| *kind == test.kind)
            .map_or("", |(name, _)| name)
    }

    /// `folded` is room for the text in lower case.
    #[inline]
    pub(crate) fn is_match(&self, text: &str, folded: &mut String) -> bool {
        let text = match self.test.minds_case {
            true => text,
            false if text.is_ascii() => {
                folded.clear();
                folded.push_str(text);
                folded.make_ascii_lowercase();
                folded
            }
            false => {
                *folded = text.to_lowercase();
                folded
            }
        };
        match self.test.kind {
            TextMatch::StartsWith => text.starts_with(&self.needle),
            TextMatch::EndsWith => text.ends_with(&self.needle),
            _ => self.is_within(text),
        }
    }

    fn is_within(&self, text: &str) -> bool {
        let mut from = 0;
        while let Some(start) =
            text.as_bytes().get(from..).and_then(|rest| self.finder.find(rest)).map(|at| from + at)
        {
            let is_inside_a_term = self.bounds.0 && text[..start].ends_with(char::is_alphanumeric)
                || self.bounds.1
                    && text[start + self.needle.len()..].starts_with(char::is_alphanumeric);
            if !is_inside_a_term {
                return true;
            }
            from = start + 1;
        }
        false
    }

    /// Its arguments are the text, and the needle for `explain` to show.
    pub(crate) fn kernel(self) -> Kernel {
        Kernel::new(
            Self::name(self.test),
            self.test.minds_case,
            DataType::Boolean,
            move |args, rows| {
                let (texts, mut folded) = (args[0].to_array(rows)?, String::new());
                let texts = texts.as_string_view();
                Ok(Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(rows, |row| {
                    self.is_match(texts.value(row), &mut folded)
                }))))
            },
        )
    }
}
