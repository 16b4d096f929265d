//! What `with (name = value, ...)` gave a command.

use std::fmt::Display;
use std::str::FromStr;

use windrow_kql::{Name, Properties};
use windrow_model::Notes;
use windrow_model::text::suggest;

use super::Run;
use crate::{Error, Result};

pub(super) struct Given<'a> {
    run: &'a Run<'a>,
    properties: &'a Properties,
}

impl Run<'_> {
    /// Refuses a property whose name is not in `known`, since ignoring it could change the outcome.
    pub(super) fn given<'a>(
        &'a self,
        properties: &'a Properties,
        known: &str,
    ) -> Result<Given<'a>> {
        let is_known =
            |name: &Name| known.split(' ').any(|known| known.eq_ignore_ascii_case(&name.text));
        match properties.iter().find(|(name, _)| !is_known(name)) {
            Some((name, _)) => {
                let hint = suggest(&name.text, "properties", known.split(' '));
                Err(self
                    .wrong(name, format!("Windrow does not support `{}` here; {hint}", name.text)))
            }
            None => Ok(Given { run: self, properties }),
        }
    }
}

impl Given<'_> {
    pub(super) fn read<T, E: Display>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let found =
            self.properties.iter().rev().find(|(given, _)| given.text.eq_ignore_ascii_case(name));
        let wrong =
            |given: &Name, why: E| -> Error { self.run.wrong(given, format!("{name}: {why}")) };
        found.map(|(given, value)| read(value).map_err(|why| wrong(given, why))).transpose()
    }

    pub(super) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub(super) fn is_set(&self, name: &str) -> Result<bool> {
        Ok(self.read(name, |value| value.to_lowercase().parse::<bool>())?.unwrap_or_default())
    }

    pub(super) fn list(&self, name: &str) -> Result<Vec<String>> {
        let read = |value: &str| {
            serde_json::from_str(value)
                .map_err(|_| r#"write a JSON list of strings, like '["a", "b"]'"#)
        };
        Ok(self.read(name, read)?.unwrap_or_default())
    }

    pub(super) fn notes(&self) -> Result<Notes> {
        Ok(Notes { folder: self.get("folder")?, docstring: self.get("docstring")? })
    }
}
