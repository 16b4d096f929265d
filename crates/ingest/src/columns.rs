//! Deciding a table's columns after a load, from what it has, what was asked for, and what came.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use rayon::prelude::*;
use windrow_catalog::Snapshot;
use windrow_model::text::closest;
use windrow_model::{Column, ColumnType, ExtentMeta, Schema, Table, TimeNeeds, TimeUnit};

use crate::convert::{Freedom, Plan, Reading};
use crate::error::shown;
use crate::part::Part;
use crate::{IngestError, IngestOptions, Result};

pub(crate) struct Columns<'a> {
    pub(crate) schema: Schema,
    table: &'a Table,
    options: &'a IngestOptions,
    snapshot: Option<&'a Snapshot>,
    /// The table's extents, read only if a type is about to change.
    stored: OnceLock<Vec<Arc<ExtentMeta>>>,
    /// The columns that `--schema` types, and new ones that have to be times.
    asked: Schema,
}

impl<'a> Columns<'a> {
    /// The columns of `table` and of the typed files. `snapshot` has the table, unless it is new.
    pub(crate) fn new(
        table: &'a Table,
        snapshot: Option<&'a Snapshot>,
        options: &'a IngestOptions,
        parts: &[Part],
    ) -> Result<Self> {
        let mut asked = options.read.schema.clone();
        let range_key =
            options.policy.as_ref().and_then(|policy| Some(&policy.range.as_ref()?.column));
        for name in options.time_column.iter().chain(range_key) {
            let is_typed =
                table.schema.column(name).is_ok_and(|column| column.kind != ColumnType::Null);
            if !is_typed && asked.position(name).is_none() {
                asked.columns.push(Column::new(name, ColumnType::Datetime(TimeUnit::Micros)));
            }
        }
        let mut schema = Schema::clone(&table.schema);
        let known = asked.columns.iter().filter(|column| schema.position(&column.name).is_some());
        let known = Schema { columns: known.cloned().collect() };
        schema.extend(&known).map_err(|cause| IngestError::Option { option: "--schema", cause })?;

        let typed =
            parts.iter().filter_map(|part| Some((&part.input, &part.typed.as_ref()?.columns)));
        for (input, file) in typed.dedup_by(|a, b| a.1 == b.1).filter(|_| !options.read.keep_schema)
        {
            let kinds = kinds_of(&schema);
            let incoming = file.schema.columns.iter().filter_map(|column| {
                match (asked.position(&column.name), kinds.get(&*column.name)) {
                    (Some(position), _) => Some(asked.columns[position].clone()),
                    (None, Some(kind)) if is_parsed(&column.kind, kind) => None,
                    (None, _) => Some(column.clone()),
                }
            });
            let incoming = Schema { columns: incoming.collect() };
            schema
                .extend(&incoming)
                .map_err(|cause| IngestError::Schema { file: input.name.clone(), cause })?;
        }
        Ok(Self { schema, table, options, snapshot, stored: OnceLock::new(), asked })
    }

    pub(crate) fn first_plans(&self) -> HashMap<String, Plan> {
        let freedom = if self.options.read.keep_schema { Freedom::None } else { Freedom::Lossless };
        let plan = |column: &Column, freedom| {
            (column.name.clone(), Plan::new(Reading::of(&column.kind), freedom))
        };
        let asked = self.asked.columns.iter().map(|column| {
            plan(self.schema.column(&column.name).unwrap_or(column), Freedom::Declared)
        });
        self.schema.columns.iter().map(|column| plan(column, freedom)).chain(asked).collect()
    }

    /// The names for the fields of a file without a header.
    pub(crate) fn by_position(&self) -> Vec<String> {
        let asked = &self.options.read.schema;
        let schema = if asked.columns.is_empty() { &*self.table.schema } else { asked };
        schema.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// Brings the schema up to date with what has been converted, and narrows the plans where the
    /// table cannot follow them.
    pub(crate) fn settle(
        &mut self,
        parts: &mut [Part],
        plans: &mut HashMap<String, Plan>,
    ) -> Result<()> {
        let mut seen: HashMap<Arc<str>, (bool, TimeNeeds)> = HashMap::new();
        let mut names: HashSet<String> =
            self.schema.columns.iter().map(|column| column.name.clone()).collect();
        for part in parts.iter() {
            for (name, piece) in part.all_converted().flat_map(|piece| &piece.columns) {
                let (has_value, needs) = seen.entry(name.clone()).or_default();
                (*has_value, *needs) =
                    (*has_value || piece.reading != Reading::Null, needs.and(piece.needs));
                let is_padding = plans[&**name].reading == Reading::Null
                    && part.found.unnamed.iter().any(|own| **own == **name);
                if !is_padding && !names.contains(&**name) {
                    names.insert(name.to_string());
                    self.schema.columns.push(Column::new(&**name, ColumnType::Null));
                }
            }
        }
        for position in 0..self.schema.columns.len() {
            let mut column = self.schema.columns[position].clone();
            let Some(plan) = plans.get_mut(&column.name) else { continue };
            let (has_value, needs) = seen.get(&*column.name).copied().unwrap_or_default();
            self.settle_reading(&column.name, plan)?;
            let kind = plan.reading.kind();
            if Reading::of(&column.kind).kind() != kind || column.kind.is_nested() && has_value {
                column.kind = kind;
            }
            self.settle_unit(&mut column, plan, needs, parts)?;
            self.keep_stored_values(&mut column, position, plan)?;
            self.schema.columns[position] = column;
        }
        Ok(())
    }

    fn is_hash_key(&self, name: &str) -> bool {
        let policy = self.options.policy.as_ref().or(self.table.partitioning());
        policy.and_then(|policy| policy.hash.as_ref()).is_some_and(|key| key.column == name)
    }

    fn settle_reading(&self, name: &str, plan: &mut Plan) -> Result<()> {
        if plan.freedom == Freedom::Any
            && self.is_hash_key(name)
            && !plan.reading.kind().is_hashable()
        {
            *plan = Plan::new(Reading::Text, Freedom::Declared);
        } else if plan.reading.is_provisional() {
            plan.reading = Reading::Text;
        }
        match plan.open_question().zip(plan.witness.clone()) {
            Some((question, (place, value))) => {
                Err(place.refuse(format!("{} {question}", shown(&value))))
            }
            None => Ok(()),
        }
    }

    /// Where no unit holds all times, one is fixed in `plan`, and the rows that it does not hold fail.
    fn settle_unit(
        &self,
        column: &mut Column,
        plan: &mut Plan,
        mut needs: TimeNeeds,
        parts: &mut [Part],
    ) -> Result<()> {
        let name = &column.name;
        let is_known =
            self.table.schema.column(name).is_ok_and(|known| known.kind != ColumnType::Null);
        let unit = match &mut column.kind {
            ColumnType::Datetime(unit) if self.options.round_to_microseconds => {
                *unit = TimeUnit::Micros;
                return Ok(());
            }
            ColumnType::Datetime(unit) | ColumnType::Timespan(unit) if plan.unit.is_none() => unit,
            _ => return Ok(()),
        };
        let may_be_precise = |part: &Part| {
            part.typed.as_ref().is_some_and(|typed| typed.columns.precise.contains(name))
        };
        if *unit == TimeUnit::Nanos || needs.precision || parts.iter().any(may_be_precise) {
            let each: Vec<_> = parts
                .par_iter_mut()
                .map(|part| part.read_time_needs(name))
                .collect::<Result<_>>()?;
            needs = each.into_iter().fold(needs, TimeNeeds::and);
        }
        match needs.unit(name, *unit) {
            Ok(fitting) if plan.reading != Reading::Timespan || fitting >= *unit => *unit = fitting,
            // In a new column it is the stray dates that go, and not the precise ones.
            _ => *unit = *plan.unit.insert(if is_known { *unit } else { TimeUnit::Nanos }),
        }
        Ok(())
    }

    /// Takes back a change of type that would change a stored value, or leave the key without a hash.
    fn keep_stored_values(
        &self,
        column: &mut Column,
        position: usize,
        plan: &mut Plan,
    ) -> Result<()> {
        let old = self.table.schema.columns.get(position).filter(|old| *old != column);
        let (Some(old), Some(snapshot)) = (old, self.snapshot) else { return Ok(()) };
        if self.stored.get().is_none() {
            let _ = self.stored.set(snapshot.extents(self.table)?);
        }
        let is_rounded = self.options.round_to_microseconds && old.kind.is_datetime();
        let fits = self.stored.get().into_iter().flatten().all(|extent| extent.fits(column));
        if is_rounded || fits && (column.kind.is_hashable() || !self.is_hash_key(&column.name)) {
            return Ok(());
        }
        match old.kind {
            ColumnType::Datetime(unit) | ColumnType::Timespan(unit) => plan.unit = Some(unit),
            _ => *plan = Plan::new(Reading::of(&old.kind), Freedom::None),
        }
        column.clone_from(old);
        Ok(())
    }

    /// Fails if `--schema` names a column that no file has.
    pub(crate) fn check_asked(&self) -> Result<()> {
        let mut names = self.options.read.schema.columns.iter().map(|column| &column.name);
        let found = names.try_for_each(|name| self.schema.column(name).map(drop));
        found.map_err(|cause| IngestError::Option { option: "--schema", cause })
    }

    /// What the user may not expect of the columns.
    pub(crate) fn notes(&self, plans: &HashMap<String, Plan>) -> Vec<String> {
        let old = &self.table.schema.columns;
        let changes = self.schema.columns.iter().enumerate().filter_map(|(position, Column { name, kind })| {
            match (old.get(position), plans.get(name).and_then(|plan| plan.witness.as_ref())) {
                (_, Some((place, value))) if kind.is_stored_as_text() => Some(format!(
                    "{place} has {}, so the column is {}. --schema gives it another type, --decimal reads separated thousands, and --rejects sets rows aside.",
                    shown(value),
                    kind.name()
                )),
                (Some(old), _) => (old.kind.name() != kind.name()).then(|| format!("Column `{name}` is now {kind}.")),
                (None, _) if old.is_empty() => None,
                (None, _) => {
                    let like = closest(name, old.iter().map(|column| column.name.as_str()));
                    let like = like.filter(|like| like.eq_ignore_ascii_case(name)).map(|like| format!(", beside `{like}`"));
                    Some(format!("Added column `{name}`{}.", like.unwrap_or_default()))
                }
            }
        });
        changes.collect()
    }
}

pub(crate) fn kinds_of(schema: &Schema) -> HashMap<&str, &ColumnType> {
    schema.columns.iter().map(|column| (&*column.name, &column.kind)).collect()
}

/// Whether a file's values of type `from` go into a column of type `to` by way of their text.
fn is_parsed(from: &ColumnType, to: &ColumnType) -> bool {
    use ColumnType::{Datetime, Dynamic, Int, Long, Real, String};
    matches!(
        (from, to),
        (String | Int | Long | Real, Datetime(_)) | (_, Dynamic) | (Dynamic, String)
    )
}
