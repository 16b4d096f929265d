//! Maintenance that goes on beside loads and queries.
//!
//! Each turn gives every table at most one partitioning operation and one batch of merges, so neither
//! starves the other, and no table starves the rest. One runs at a time, with all of the memory limit,
//! on threads that the system serves after all others.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use rayon::ThreadPool;
use windrow_catalog::Snapshot;
use windrow_extent::{Silent, pass_share};
use windrow_model::{ExtentId, ExtentMeta, Table, TableId, Totals};

use crate::{Database, Error, Operation, Result, Timespan, Timestamp};

const SECOND: i128 = 1_000_000_000;
/// A backlog waits for this many rows for each partition, so that it is not cut into slivers,
const ROWS_PER_PARTITION: u64 = 16_384;
/// but no longer than this.
pub(crate) const PATIENCE: Timespan = Timespan(60 * SECOND);
/// The first backlog under a policy waits only for a pause of this length, so that users see it work.
const FIRST_PATIENCE: Timespan = Timespan(5 * SECOND);
/// How often a table is looked at for expired extents, and for merges that time has made due.
const REVIEW: Timespan = Timespan(30 * SECOND);
/// How often views and unpartitioned tables take up new loads.
const REFRESH: Timespan = Timespan(5 * SECOND);
/// A turn merges about this many rows, and then lets the partitioner have its turn.
const MERGED_ROWS: u64 = 8_000_000;
const FIRST_REST: Timespan = Timespan(10 * SECOND);
const LONGEST_REST: Timespan = Timespan::hours(1);

/// Something that failed, and will be tried again.
#[derive(Debug, thiserror::Error)]
#[error("{table}: {cause}. That work waits {rest}, and the rest goes on")]
pub struct Setback {
    /// The table that the work was for.
    pub table: String,
    /// Why it failed.
    pub cause: Error,
    /// How long it waits.
    pub rest: Timespan,
}

/// What can be made to wait after a failure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Extent(ExtentId),
    Chore(TableId, Chore),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Chore {
    Materialize,
    Partition,
    Expire,
    Merge,
}

/// The background service. Any number may run on one database, though one is enough.
pub struct Maintainer<'a> {
    database: &'a Database,
    /// By their number of threads.
    pools: HashMap<usize, ThreadPool>,
    due: HashMap<Subject, Timestamp>,
    /// How long each subject waited after its last failure.
    rests: HashMap<Subject, Timespan>,
    /// The sources of the operation in hand.
    sources: Vec<Arc<ExtentMeta>>,
}

impl Database {
    /// The background service, which does nothing until it is [run](Maintainer::run).
    pub fn maintainer(&self) -> Maintainer<'_> {
        Maintainer {
            database: self,
            pools: HashMap::new(),
            due: HashMap::new(),
            rests: HashMap::new(),
            sources: Vec::new(),
        }
    }
}

impl Maintainer<'_> {
    /// Works on `table` and its views, or on everything, until `stop` gets a message or is closed. It
    /// then ends after the turn in hand. Only a catalog that cannot be read ends it sooner.
    pub fn run(
        &mut self,
        table: Option<&str>,
        stop: &Receiver<()>,
        mut report: impl FnMut(Vec<Operation>, Vec<Setback>),
    ) -> Result<()> {
        loop {
            let (done, setbacks) = self.turn(table)?;
            let pause = Duration::from_millis(if done.is_empty() { 250 } else { 0 });
            report(done, setbacks);
            if stop.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
        }
    }

    /// Does the work that is due now.
    pub fn turn(&mut self, table: Option<&str>) -> Result<(Vec<Operation>, Vec<Setback>)> {
        let (mut done, mut setbacks) = (Vec::new(), Vec::new());
        self.database.clean_up();
        for table in self.database.with_views(table)? {
            for chore in [Chore::Materialize, Chore::Partition, Chore::Expire, Chore::Merge] {
                let subject = Subject::Chore(table.id, chore);
                if !self.is_due(subject) {
                    continue;
                }
                match self.chore(&table.name, chore) {
                    Ok(operations) => {
                        self.rests.remove(&subject);
                        done.extend(operations);
                    }
                    Err(cause) => setbacks.push(self.back_off(subject, &table.name, cause)),
                }
                self.sources.clear();
            }
        }
        Ok((done, setbacks))
    }

    fn is_due(&self, subject: Subject) -> bool {
        self.due.get(&subject).is_none_or(|due| *due <= self.database.now())
    }

    /// An error that names an extent is that extent's alone. Any other, such as a full disk, is the chore's.
    fn back_off(&mut self, chore: Subject, table: &str, cause: Error) -> Setback {
        let message = cause.to_string();
        let subject = self
            .sources
            .iter()
            .find(|extent| message.contains(&extent.path))
            .map_or(chore, |extent| Subject::Extent(extent.id));
        let rest = *self
            .rests
            .entry(subject)
            .and_modify(|rest| *rest = Timespan(rest.0 * 2).min(LONGEST_REST))
            .or_insert(FIRST_REST);
        self.due.remove(&chore);
        self.due.insert(subject, self.database.now() + rest);
        Setback { table: table.to_owned(), cause, rest }
    }

    fn chore(&mut self, name: &str, chore: Chore) -> Result<Vec<Operation>> {
        let (database, now) = (self.database, self.database.now());
        let _beside_others = database.catalog.share_rewriting()?;
        let snapshot = database.snapshot()?;
        let Ok(table) = snapshot.table(name) else { return Ok(Vec::new()) };
        let (done, pause) = match chore {
            Chore::Materialize => (Vec::from_iter(database.materialize_view(name)?), REFRESH),
            Chore::Partition => (self.partition(&snapshot, table)?, Timespan(0)),
            Chore::Expire => (Vec::from_iter(database.expire_table(&snapshot, table)?), REVIEW),
            Chore::Merge => match self.merge(&snapshot, table)? {
                done if done.is_empty() => {
                    (done, if table.definition().is_some() { REVIEW } else { REFRESH })
                }
                done => (done, Timespan(0)),
            },
        };
        if chore == Chore::Partition
            && !done.is_empty()
            && !self.rests.contains_key(&Subject::Chore(table.id, Chore::Merge))
        {
            self.due.remove(&Subject::Chore(table.id, Chore::Merge));
        }
        self.due.insert(Subject::Chore(table.id, chore), now + pause);
        Ok(done)
    }

    fn partition(&mut self, snapshot: &Snapshot, table: &Table) -> Result<Vec<Operation>> {
        let (database, Some(policy)) = (self.database, table.partitioning()) else {
            return Ok(Vec::new());
        };
        let (mut backlog, memory) = (snapshot.backlog(table)?, database.options().work_memory());
        backlog.retain(|extent| self.is_due(Subject::Extent(extent.id)));
        let wanted =
            ROWS_PER_PARTITION * policy.hash.as_ref().map_or(32, |key| u64::from(key.count));
        let is_large = |extents: &[Arc<ExtentMeta>]| {
            Totals::of(extents).rows >= wanted.max(policy.min_rows_per_operation)
        };
        let newest = backlog.iter().map(|extent| extent.lineage.loaded.max).max();
        let is_first = newest.is_some_and(|newest| database.now() - newest >= FIRST_PATIENCE)
            && snapshot.totals(table)?.extents == backlog.len() as u64;
        let is_overdue = |extent: &Arc<ExtentMeta>| {
            is_first || database.now() - extent.lineage.loaded.min >= PATIENCE
        };
        let room = |extent: &ExtentMeta| pass_share(table, extent, memory);
        let operations = windrow_partitioner::plan_operations(table, &backlog, room);
        // The newest may be the few that an operation had no room for, and they can wait for more.
        let resources = database.options().resources(&Silent);
        let ready =
            operations.iter().filter(|sources| is_large(sources) || sources.iter().any(is_overdue));
        let mut ready = Vec::from_iter(ready.take(resources.at_once()).cloned());
        if ready.is_empty() {
            let Some(oldest) = operations.last().filter(|_| is_large(&backlog)) else {
                return Ok(Vec::new());
            };
            ready.push(oldest.clone());
        }
        self.sources = ready.concat();
        let clock = &*database.options().clock;
        let run = || {
            windrow_partitioner::run_operations(&database.catalog, table, ready, resources, clock)
        };
        Ok(self.pool(snapshot.capacity()?.partition)?.install(run)?)
    }

    fn merge(&mut self, snapshot: &Snapshot, table: &Table) -> Result<Vec<Operation>> {
        let (database, mut extents) = (self.database, snapshot.extents(table)?);
        extents.retain(|extent| self.is_due(Subject::Extent(extent.id)));
        let (memory, mut rows) = (database.options().work_memory(), 0);
        let mut plans =
            windrow_merge::plan_background_merges(table, &extents, memory, database.now());
        plans.sort_by_key(|plan| std::cmp::Reverse(plan.sources.len()));
        plans.truncate(windrow_merge::PLANS_PER_COMMIT);
        plans.retain(|plan| {
            let has_room = rows < MERGED_ROWS;
            rows += Totals::of(&plan.sources).rows;
            has_room
        });
        if plans.is_empty() {
            return Ok(Vec::new());
        }
        self.sources = plans.iter().flat_map(|plan| plan.sources.clone()).collect();
        let (resources, clock) =
            (database.options().resources(&Silent), &*database.options().clock);
        let run = || windrow_merge::run_plans(&database.catalog, table, &plans, resources, clock);
        Ok(self.pool(snapshot.capacity()?.merge)?.install(run)?)
    }

    fn pool(&mut self, capacity: u64) -> Result<&ThreadPool> {
        let options = self.database.options();
        let threads = (options.threads() as u64).min(capacity) as usize;
        let builder =
            options.pool_builder().num_threads(threads).start_handler(|_| yield_to_others());
        Ok(match self.pools.entry(threads) {
            Entry::Occupied(pool) => pool.into_mut(),
            Entry::Vacant(place) => place.insert(builder.build()?),
        })
    }
}

/// Only on Linux is the priority a thread's own.
fn yield_to_others() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointers. If it fails, the thread keeps its priority.
    unsafe {
        libc::nice(19)
    };
}
