//! Commands on tables, functions and materialized views.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde_json::json;
use windrow_catalog::{IfExists, NewView};
use windrow_kql::{Entity, Name, Properties};
use windrow_model::text::suggest;
use windrow_model::{StoredFunction, Table, View};
use windrow_query::ViewPart;

use super::Run;
use crate::views::{columns_of, summarizes};
use crate::{Listing, Result, Schema, Timestamp};

impl Run<'_> {
    pub(super) fn create_table(
        &self,
        name: &Name,
        columns: &Schema,
        merges: bool,
        properties: &Properties,
    ) -> Result<RecordBatch> {
        let notes = self.given(properties, "docstring folder")?.notes()?;
        let if_exists = if merges { IfExists::Update } else { IfExists::Keep };
        self.database
            .catalog
            .create_table(&name.text, columns, &notes, if_exists)
            .map_err(|error| self.wrong(name, error))?;
        schema(self.name(), self.afterwards()?.table_or_view(name)?, true)
    }

    pub(super) fn create_function(
        &self,
        name: &Name,
        [parameters, body]: [&String; 2],
        replaces: bool,
        if_not_exists: bool,
        properties: &Properties,
    ) -> Result<RecordBatch> {
        let notes = self.given(properties, "docstring folder skipvalidation")?.notes()?;
        let function = StoredFunction {
            name: name.text.clone(),
            parameters: parameters.clone(),
            body: body.clone(),
            notes,
        };
        let if_exists = if replaces { IfExists::Update } else { keep_if(if_not_exists) };
        self.database
            .catalog
            .create_function(&function, if_exists)
            .map_err(|error| self.wrong(name, error))?;
        self.afterwards()?.show(Entity::Function, Some(name))
    }

    pub(super) fn create_view(
        &self,
        name: &Name,
        source: &Name,
        query: &str,
        if_not_exists: bool,
        properties: &Properties,
    ) -> Result<RecordBatch> {
        let given =
            self.given(properties, "backfill effectiveDateTime docString folder autoUpdateSchema")?;
        let (database, source) = (self.database, self.stored(Entity::Table, source)?);
        let mut draft = Table::default();
        draft.view =
            Some(View { source: source.name.clone(), query: query.to_owned(), ..View::default() });
        // Planning checks the query, and gives the columns that the view will store.
        let schema = columns_of(&database.engine()?.view(
            database.snapshot()?,
            &Arc::new(draft),
            ViewPart::Compacted,
        )?)?;
        let backfills = given.is_set("backfill")?;
        let since =
            given.get("effectiveDateTime")?.or(Some(Timestamp::KUSTO_EPOCH)).filter(|_| backfills);
        let view = NewView {
            name: &name.text,
            schema: &schema,
            source,
            query,
            is_copy: !summarizes(query),
            since,
            notes: &given.notes()?,
        };
        database
            .catalog
            .create_view(&view, keep_if(if_not_exists))
            .map_err(|error| self.wrong(name, error))?;
        database.materialize(Some(&name.text))?;
        self.afterwards()?.show(Entity::View, Some(name))
    }

    pub(super) fn drop(
        &self,
        entity: Entity,
        names: &[Name],
        if_exists: bool,
    ) -> Result<RecordBatch> {
        let catalog = &self.database.catalog;
        if entity == Entity::Function {
            let found = names
                .iter()
                .map(|name| self.function(name))
                .filter(|found| found.is_ok() || !if_exists);
            let found = found.collect::<Result<Vec<_>>>()?;
            catalog.drop_functions(
                &found.iter().map(|function| &*function.name).collect::<Vec<_>>(),
            )?;
            return self.afterwards()?.show(entity, None);
        }
        let named = names.iter().filter(|name| !if_exists || self.table_or_view(name).is_ok());
        catalog.drop_tables(
            &named.map(|name| self.stored(entity, name).cloned()).collect::<Result<Vec<_>>>()?,
        )?;
        match self.afterwards()? {
            run if entity == Entity::View => run.show(entity, None),
            run => Listing::of(&run.all_stored(entity))
                .string("TableName", |table| &table.name)
                .fixed("DatabaseName", self.name())
                .finish(),
        }
    }

    pub(super) fn clear(&self, table: &Name) -> Result<RecordBatch> {
        self.database.update_views_of(&table.text, true)?;
        self.database.catalog.clear_table(self.stored(Entity::Table, table)?)?;
        Listing::of(&[()]).fixed("Status", "Success").finish()
    }

    fn function(&self, name: &Name) -> Result<&StoredFunction> {
        let all = self.snapshot.functions();
        all.iter().find(|function| function.name == name.text).ok_or_else(|| {
            let hint = suggest(&name.text, "functions", all.iter().map(|function| &*function.name));
            self.wrong(name, format!("there is no function `{}`; {hint}", name.text))
        })
    }

    pub(super) fn show(&self, entity: Entity, name: Option<&Name>) -> Result<RecordBatch> {
        match (entity, name) {
            (Entity::Function, Some(name)) => functions(std::slice::from_ref(self.function(name)?)),
            (Entity::Function, None) => functions(self.snapshot.functions()),
            (Entity::View, Some(name)) => views(&[self.stored(entity, name)?]),
            (Entity::View, None) => views(&self.all_stored(entity)),
            (Entity::Table, Some(name)) => Listing::of(&self.stored(entity, name)?.schema.columns)
                .string("AttributeName", |column| &column.name)
                .string("AttributeType", |column| column.kind.name())
                .finish(),
            (Entity::Table, None) => Listing::of(&self.all_stored(entity))
                .string("TableName", |table| &table.name)
                .fixed("DatabaseName", self.name())
                .notes(|table| &table.notes)
                .finish(),
        }
    }
}

fn keep_if(if_not_exists: bool) -> IfExists {
    if if_not_exists { IfExists::Keep } else { IfExists::Fail }
}

pub(super) fn schema(database: &str, table: &Arc<Table>, as_json: bool) -> Result<RecordBatch> {
    let columns = table.schema.columns.iter();
    let text = if as_json {
        let columns = columns.map(|column| json!({"Name": column.name, "Type": column.kind.system_name(), "CslType": column.kind.name()}));
        json!({"Name": table.name, "OrderedColumns": columns.collect::<Vec<_>>()}).to_string()
    } else {
        let columns = columns.map(|column| {
            format!("{}:{}", windrow_kql::quoted_name(&column.name), column.kind.name())
        });
        columns.collect::<Vec<_>>().join(",")
    };
    Listing::of(&[table])
        .fixed("TableName", &table.name)
        .fixed("Schema", &text)
        .fixed("DatabaseName", database)
        .notes(|table| &table.notes)
        .finish()
}

fn functions(functions: &[StoredFunction]) -> Result<RecordBatch> {
    Listing::of(functions)
        .string("Name", |function| &function.name)
        .string("Parameters", |function| &function.parameters)
        .string("Body", |function| &function.body)
        .notes(|function| &function.notes)
        .finish()
}

fn views(tables: &[&Arc<Table>]) -> Result<RecordBatch> {
    let views: Vec<_> =
        tables.iter().filter_map(|table| Some((table, table.view.as_ref()?))).collect();
    Listing::of(&views)
        .string("Name", |(table, _)| &table.name)
        .string("SourceTable", |(_, view)| &view.source)
        .string("Query", |(_, view)| &view.query)
        .time("MaterializedTo", |(_, view)| view.last_run)
        .time("LastRun", |(_, view)| view.last_run)
        .string("LastRunResult", |(_, view)| view.last_run.map_or("", |_| "Completed"))
        .flag("IsHealthy", |_| true)
        .flag("IsEnabled", |_| true)
        .notes(|(table, _)| &table.notes)
        .flag("AutoUpdateSchema", |_| true)
        .time("EffectiveDateTime", |_| None)
        .span("Lookback", |_| None)
        .fixed("LookbackColumn", "")
        .finish()
}
