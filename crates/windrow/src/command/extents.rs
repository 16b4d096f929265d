//! Commands on extents.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use windrow_catalog::Swap;
use windrow_kql::{Entity, ExtentChoice, Name, Properties, Request, TagTest};
use windrow_merge::MergePlan;
use windrow_model::{ExtentMeta, Table};

use super::Run;
use crate::json::Cells;
use crate::listings::TableStatus;
use crate::{Error, Listing, Result};

type Found<'a> = Vec<(&'a Arc<Table>, Arc<ExtentMeta>)>;

impl Run<'_> {
    /// The extents of the tables that are named, or of all.
    fn extents_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a Name>,
        find: impl Fn(&Name) -> Result<Arc<Table>>,
    ) -> Result<Found<'_>> {
        let named = names.into_iter().map(|name| Ok(find(name)?.id)).collect::<Result<Vec<_>>>()?;
        let is_wanted = |table: &&Arc<Table>| {
            if named.is_empty() { table.view.is_none() } else { named.contains(&table.id) }
        };
        let mut found = Vec::new();
        for table in self.snapshot.tables().iter().filter(is_wanted) {
            found.extend(self.snapshot.extents(table)?.into_iter().map(|extent| (table, extent)));
        }
        Ok(found)
    }

    /// Those of `among` with these ids, each once. All must be there.
    fn listed<'a>(&self, among: Found<'a>, ids: &[Name]) -> Result<Found<'a>> {
        let known: HashMap<_, _> =
            among.into_iter().map(|found| (found.1.id.to_string(), found)).collect();
        let missing = |id| {
            self.wrong(
                id,
                "there is no such extent; it may have been merged, so list the extents again",
            )
        };
        let mut seen = HashSet::new();
        ids.iter()
            .filter(|id| seen.insert(&id.text))
            .map(|id| known.get(&id.text).cloned().ok_or_else(|| missing(id)))
            .collect()
    }

    pub(super) fn show_extents(
        &self,
        tables: &[Name],
        ids: &[Name],
        is_hot: bool,
        tags: &[TagTest],
    ) -> Result<RecordBatch> {
        let passes = |extent: &ExtentMeta, TagTest { text, is_whole, negated }: &TagTest| {
            let matches = |tag: &String| {
                if *is_whole {
                    tag == text
                } else {
                    tag.to_lowercase().contains(&text.to_lowercase())
                }
            };
            extent.lineage.tags.iter().any(matches) != *negated
        };
        let mut found = self.extents_of(tables, |name| self.table_or_view(name).cloned())?;
        found.retain(|(table, extent)| !is_hot || table.is_hot(extent, self.database.now()));
        let ids: HashSet<_> = ids.iter().map(|id| id.text.clone()).collect();
        found.retain(|(_, extent)| {
            (ids.is_empty() || ids.contains(&extent.id.to_string()))
                && tags.iter().all(|test| passes(extent, test))
        });
        Listing::of(&found)
            .guid("ExtentId", |(_, extent)| Some(extent.id.0))
            .fixed("DatabaseName", self.name())
            .string("TableName", |(table, _)| &table.name)
            .time("MaxCreatedOn", |(_, extent)| Some(extent.lineage.created.max))
            .sizes(|(_, extent)| extent)
            .long("Blocks", |(_, extent)| Some(extent.runs.len() as u64))
            .long("Segments", |_| Some(1))
            .fixed("ExtentContainerId", "")
            .long("RowCount", |(_, extent)| Some(extent.rows))
            .time("MinCreatedOn", |(_, extent)| Some(extent.lineage.created.min))
            .text("Tags", |(_, extent)| {
                Some(Vec::from_iter(extent.lineage.tags.iter().cloned()).join("\r\n"))
            })
            .fixed("Kind", "Parquet")
            .long("DeletedRowCount", |_| Some(0))
            .finish()
    }

    pub(super) fn partitioning_statistics(&self) -> Result<RecordBatch> {
        let tables = self.snapshot.tables().iter().filter(|table| table.partitioning().is_some());
        Listing::of(
            &tables
                .map(|table| TableStatus::of(&self.snapshot, table))
                .collect::<Result<Vec<_>>>()?,
        )
        .string("TableName", |status| &status.table.name)
        .dynamic("PartitioningPolicy", |status| {
            Some(status.table.policy(crate::PolicyKind::Partitioning)?.to_json())
        })
        .partitioned_rows()
        .finish()
    }

    pub(super) fn merge(
        &self,
        name: &Name,
        ids: &[Name],
        is_dry_run: bool,
        properties: &Properties,
    ) -> Result<RecordBatch> {
        let (database, table) = (self.database, self.table_or_view(name)?);
        let rebuilds = self.given(properties, "rebuild")?.is_set("rebuild")?;
        let found = self.listed(self.extents_of([name], |_| Ok(table.clone()))?, ids)?;
        let sources: Vec<_> = found.into_iter().map(|(_, extent)| extent).collect();
        let plan = MergePlan::of(sources.clone(), rebuilds, database.options().work_memory())
            .map_err(|why| self.wrong(name, why))?;
        let started = database.now();
        let result = if is_dry_run {
            String::new()
        } else {
            let _beside_others = database.catalog.share_rewriting()?;
            database.write(|resources| {
                let staging = database.catalog.stage(&table.name)?;
                let done = windrow_merge::execute(
                    table,
                    &[plan],
                    &staging,
                    resources,
                    &*database.options().clock,
                )?;
                let made: Vec<_> =
                    done[0].outputs.iter().map(|extent| extent.id.to_string()).collect();
                Ok(match database.catalog.swap(staging, table, &done)? {
                    Swap::Committed(_) => made.join(","),
                    Swap::Lost(_) => "Abandoned".to_owned(),
                })
            })?
        };
        let duration = database.now() - started;
        Listing::of(&sources)
            .text("OriginalExtentId", |extent| Some(extent.id.to_string()))
            .fixed("ResultExtentId", &result)
            .span("Duration", |_| Some(duration))
            .finish()
    }

    pub(super) fn drop_extents(
        &self,
        choice: &ExtentChoice,
        is_dry_run: bool,
    ) -> Result<RecordBatch> {
        let of = |table: &Option<Name>| {
            self.extents_of(table, |name| self.stored(Entity::Table, name).cloned())
        };
        let found = match choice {
            ExtentChoice::Listed { ids, table } => self.listed(of(table)?, ids)?,
            ExtentChoice::Found(request) => self.listed(of(&None)?, &self.extent_ids(request)?)?,
            ExtentChoice::Older { age, table, limit } => {
                let (mut found, now) = (of(table)?, self.database.now());
                found.retain(|(_, extent)| {
                    age.is_none_or(|age| now - extent.lineage.created.max > age)
                });
                found.sort_by_key(|(_, extent)| (extent.lineage.created.max, extent.id));
                found.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
                found
            }
        };
        if !is_dry_run {
            let tables: HashSet<_> = found.iter().map(|(table, _)| &table.name).collect();
            tables.into_iter().try_for_each(|table| self.database.update_views_of(table, true))?;
            self.database
                .catalog
                .drop_extents(&found.iter().map(|(_, extent)| extent.id).collect::<Vec<_>>())?;
        }
        Listing::of(&found)
            .guid("ExtentId", |(_, extent)| Some(extent.id.0))
            .string("TableName", |(table, _)| &table.name)
            .time("CreatedOn", |(_, extent)| Some(extent.lineage.created.max))
            .finish()
    }

    fn extent_ids(&self, request: &Request) -> Result<Vec<Name>> {
        let rows = self.database.request(self.query, self.access, request)?;
        let (schema, mut ids) = (rows.schema(), Vec::new());
        let missing = Error::Setting {
            setting: "the query of .drop extents",
            valid: "one with the column ExtentId",
        };
        let position = schema.column_with_name("ExtentId").ok_or(missing)?.0;
        for batch in rows {
            let batch = batch?;
            let mut cells = Cells::new(&schema.fields()[position], batch.column(position))?;
            for row in 0..batch.num_rows() {
                ids.extend(
                    cells
                        .text(row)
                        .map(|id| Name { text: id.to_lowercase(), span: Default::default() }),
                );
            }
        }
        Ok(ids)
    }
}

impl<T> Listing<'_, T> {
    pub(super) fn sizes(self, extent: impl Fn(&T) -> &ExtentMeta) -> Self {
        self.real("OriginalSize", 0, |item| Some(extent(item).original_size() as f64))
            .real("ExtentSize", 0, |item| Some(extent(item).size as f64))
            .real("CompressedSize", 0, |item| Some(extent(item).size as f64))
            .real("IndexSize", 0, |_| Some(0.0))
    }
}
