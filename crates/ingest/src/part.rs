//! One input on its way into a table.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use windrow_extent::{ExtentError, Progress, Source};
use windrow_model::{Column, ColumnType, Schema, TimeNeeds, TimeUnit};

use crate::Result;
use crate::convert::{Cell, Context, Converted, Form, Gatherer, Plan, Records};
use crate::error::Place;
use crate::input::Input;
use crate::spill::Spill;
use crate::staged::{InFolders, Staged};
use crate::text::{self, Found};
use crate::typed::{Typed, restage};

pub(crate) struct Part {
    pub(crate) input: Input,
    /// `None` for text.
    pub(crate) typed: Option<Typed>,
    /// `None` while the file is read as it is.
    pieces: Option<Vec<Converted>>,
    /// The columns of a typed file that `pieces` has converted.
    converted: Vec<String>,
    /// One row with the values of its `name=value` folders.
    folders: Option<Converted>,
    /// What the datetime columns of a typed file need, for those that have been read.
    time_needs: HashMap<String, TimeNeeds>,
    pub(crate) found: Found,
}

/// What is known so far about the table that the parts are for.
pub(crate) struct Target<'a> {
    pub(crate) kinds: HashMap<&'a str, &'a ColumnType>,
    pub(crate) plans: &'a HashMap<String, Plan>,
    /// The names for a file without a header.
    pub(crate) by_position: &'a [String],
}

impl Records for Input {
    fn place(&self, _: &Range<usize>) -> Place {
        Place::of(self.name.parent().unwrap_or(&self.name))
    }

    fn text(&self, _: &Range<usize>) -> String {
        String::new()
    }
}

impl Part {
    pub(crate) fn new(input: Input, context: &Context) -> Result<Self> {
        let typed = (!input.is_text()).then(|| Typed::inspect(&input, context)).transpose()?;
        let (converted, time_needs, found) = Default::default();
        Ok(Self { input, typed, pieces: None, converted, folders: None, time_needs, found })
    }

    /// Its pieces, and then the row of its folders.
    pub(crate) fn all_converted(&self) -> impl Iterator<Item = &Converted> {
        self.pieces.iter().flatten().chain(&self.folders)
    }

    pub(crate) fn rows(&self) -> u64 {
        match (&self.pieces, &self.typed) {
            (None, Some(typed)) => typed.rows,
            (pieces, _) => pieces
                .iter()
                .flatten()
                .flat_map(|piece| &piece.groups)
                .map(|group| group.rows as u64)
                .sum(),
        }
    }

    /// Converts whatever is not yet as `target` has it, and says whether there was any.
    pub(crate) fn catch_up(
        &mut self,
        target: &Target,
        context: &Context,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let is_stale = |piece: &Converted| !piece.suits(target.plans);
        let mut has_worked = self.pieces.iter().flatten().any(is_stale);
        if let Some(typed) = &self.typed {
            let columns = typed.columns.schema.columns.iter();
            let unfit =
                columns.filter(|column| !self.is_readable_as_it_is(typed, column, target, context));
            let unfit: Vec<String> = unfit.map(|column| column.name.clone()).collect();
            has_worked |= unfit != self.converted;
            if has_worked {
                self.pieces = Some(restage(&self.input, typed, &unfit, context)?);
                self.converted = unfit;
            }
        } else if has_worked || self.pieces.is_none() {
            let is_wanted = |index: usize| {
                self.pieces.as_ref().and_then(|pieces| pieces.get(index)).is_none_or(is_stale)
            };
            let names = target
                .by_position
                .iter()
                .filter(|name| self.input.folder_columns.iter().all(|(own, _)| own != *name));
            let names: Vec<String> = names.cloned().collect();
            let (fresh, found) = text::convert(&self.input, context, &names, &is_wanted, progress)?;
            let mut earlier = self.pieces.take().into_iter().flatten();
            self.pieces =
                Some(fresh.into_iter().filter_map(|fresh| fresh.or(earlier.next())).collect());
            (self.found, has_worked) = (found, true);
        }
        if !self.input.folder_columns.is_empty() && self.folders.as_ref().is_none_or(is_stale) {
            self.folders = Some(Converted::settled(|| self.convert_folders(context))?);
            has_worked = true;
        }
        Ok(has_worked)
    }

    /// Whether reading `column` as the table's type is sure to change no value.
    fn is_readable_as_it_is(
        &self,
        typed: &Typed,
        Column { name, kind }: &Column,
        target: &Target,
        context: &Context,
    ) -> bool {
        let (Some(&wanted), Some(plan)) = (target.kinds.get(&**name), target.plans.get(name))
        else {
            return false;
        };
        match (kind, wanted) {
            _ if typed.columns.unchecked.contains(name) => false,
            (ColumnType::Long, ColumnType::Real) => false,
            (ColumnType::Binary, ColumnType::String) => true,
            (ColumnType::Datetime(_), ColumnType::Datetime(_)) => {
                let needs = self.time_needs.get(name).copied().unwrap_or_default();
                plan.unit.is_none_or(|unit| needs.are_met_by(unit))
                    && (context.options.read.zone.is_none() || !typed.columns.local.contains(name))
            }
            _ => wanted.widen(kind).as_ref() == Some(wanted),
        }
    }

    /// A column that the file has itself is not taken from a folder.
    fn convert_folders(&self, context: &Context) -> Result<Converted> {
        let is_own = |name: &str| match &self.typed {
            Some(typed) => typed.columns.schema.position(name).is_some(),
            None => self
                .pieces
                .iter()
                .flatten()
                .flat_map(|piece| &piece.columns)
                .any(|(own, _)| **own == *name),
        };
        let mut row = Gatherer::new(context, &self.input, context.style(b',')).without_rejects();
        for (name, value) in self.input.folder_columns.iter().filter(|(name, _)| !is_own(name)) {
            let column = row.column(name, &(0..0))?;
            row.set(
                column,
                value.as_deref().map_or_else(Cell::default, |value| Cell::new(value, Form::Plain)),
            );
        }
        row.end_row(0..0)?;
        row.finish(Vec::new())
    }

    /// What the times of `name` need, in a typed file that gives them as they are.
    pub(crate) fn read_time_needs(&mut self, name: &str) -> Result<TimeNeeds> {
        let is_times = |typed: &&Typed| {
            let schema = &typed.columns.schema;
            schema
                .position(name)
                .is_some_and(|position| schema.columns[position].kind.is_datetime())
        };
        if let Some(typed) = self.typed.as_ref().filter(is_times)
            && !self.time_needs.contains_key(name)
        {
            self.time_needs.insert(name.to_owned(), typed.time_needs(&self.input, name)?);
        }
        Ok(self.time_needs.get(name).copied().unwrap_or_default())
    }

    /// Its rows, to be read as the columns of `schema`.
    pub(crate) fn source(
        &self,
        schema: &Schema,
        spill: &Arc<Spill>,
    ) -> std::result::Result<Arc<dyn Source>, ExtentError> {
        let staged = |pieces: &[Converted]| Staged {
            name: self.input.name.clone(),
            spill: spill.clone(),
            groups: pieces.iter().flat_map(|piece| piece.groups.iter().cloned()).collect(),
        };
        let rows = match (&self.pieces, &self.typed) {
            (None, Some(typed)) => typed.open(&self.input, &|name| match schema
                .position(name)
                .map(|at| &schema.columns[at].kind)
            {
                Some(ColumnType::Datetime(unit)) => *unit,
                _ => TimeUnit::Micros,
            })?,
            (pieces, _) => Arc::new(staged(pieces.as_deref().unwrap_or_default())),
        };
        Ok(match &self.folders {
            Some(folders) => {
                Arc::new(InFolders { rows, folders: staged(std::slice::from_ref(folders)) })
            }
            None => rows,
        })
    }
}
