//! Which column to partition by, from one pass over the data and from the queries.

mod patterns;
mod verdict;
mod whole;

use std::sync::Arc;

use itertools::Itertools;
use verdict::{Candidate, Usage};
use windrow::{Database, Listing, Options, PartitioningPolicy, Profile, SourceFiles, Timespan};
use windrow_extent::Resources;
use windrow_ingest::Prepared;
use windrow_model::Table;
use windrow_query::Tables;

use crate::findings::share;
use crate::page::Heat;
use crate::survey::{Input, Survey};
use crate::workload::Asked;
use crate::{AdvisorError, Chart, Findings, Result, Section, Workload};

/// Files are judged in this many stretches of arrival.
const FILE_ARRIVALS: usize = 64;
const RECENT: Timespan = Timespan(Timespan::hours(1).0 / 2);

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Table(&'a Database, &'a str),
    /// Queries may call these by any table name.
    Files(&'a SourceFiles, &'a Options),
}

#[derive(Debug, Clone)]
pub struct Advice {
    pub findings: Findings,
    /// The best policy, if any column makes a good key, even where the advice is not to partition.
    pub policy: Option<PartitioningPolicy>,
}

/// What is known of a subject once it has been read.
struct Evidence<'a> {
    title: String,
    table: Arc<Table>,
    survey: Survey,
    /// For each sampled row, the stretch of the input that it arrived in.
    arrivals: Vec<usize>,
    queries: Vec<(&'a Asked, Profile)>,
}

/// Judges each column of `subject` as a key. An empty `workload` leaves the data to speak alone.
pub fn advise(subject: Subject, workload: &Workload) -> Result<Advice> {
    let (evidence, options) = match subject {
        Subject::Table(database, name) => (of_table(database, name, workload)?, database.options()),
        Subject::Files(files, options) => (of_files(files, options, workload)?, options),
    };
    if evidence.survey.rows == 0 {
        return Err(AdvisorError::NoRows(evidence.title));
    }
    let candidates = evidence.candidates();
    let policy = whole::best_policy(&candidates);
    let is_recent = |asked: &Asked, profile: &Profile| {
        let now = asked.at.unwrap_or_else(|| (options.clock)());
        profile
            .scans
            .iter()
            .all(|scan| scan.earliest.is_some_and(|earliest| now - earliest <= RECENT))
    };
    let mut notes = whole::notes(
        &candidates,
        evidence.survey.rows,
        evidence.share_of(is_recent),
        policy.as_ref(),
    );
    if evidence.queries.is_empty() {
        notes.push("No queries were given or recorded, so this judges the data alone; --queries FILE makes it surer.".to_owned());
    }
    let rows = Listing::of(&candidates)
        .text("Column", |key| Some(key.name().to_owned()))
        .long("Distinct", |key| Some(key.distinct()))
        .real("LargestKeyShare", 4, |key| Some(key.largest().1))
        .real("NullOrEmptyShare", 4, |key| Some(key.blank_share()))
        .real("PartitionSkew", 2, |key| (!key.is_time()).then(|| key.skew()))
        .flag("NewRowsOnOneValue", |key| key.lands_on_one_value)
        .real("QueriesPruned", 2, |key| Some(key.usage?.pruned))
        .text("Verdict", |key| Some(if key.is_good() { "good" } else { "poor" }.to_owned()))
        .text("Reason", |key| Some(key.reason()))
        .finish()?;
    let charts = evidence.charts(&candidates, policy.as_ref());
    let (title, sections) = (
        format!("Key advice for {}", evidence.title),
        vec![Section { title: "Candidate keys", rows }],
    );
    Ok(Advice { findings: Findings { title, sections, notes, charts }, policy })
}

fn of_table<'a>(database: &Database, name: &str, workload: &'a Workload) -> Result<Evidence<'a>> {
    let (snapshot, options) = (database.snapshot()?, database.options());
    let table = snapshot.table(name)?.clone();
    let queries = workload.profiles(name, |asked| {
        let now = asked.at.unwrap_or_else(|| (options.clock)());
        Ok(database.engine()?.profile(Tables::Stored(database.snapshot()?), asked.query(), now)?)
    })?;
    let extents = snapshot.extents(&table)?;
    let survey = Survey::of(&table, &Input::of_extents(&snapshot, &extents), options)?;
    // A homogeneous extent has rows from all through its loads, so those are the arrivals.
    let arrival = |&(file, _): &(usize, usize)| match &extents[file] {
        extent if extent.partition.is_some() => {
            extents.len() + extent.lineage.first_commit.0 as usize
        }
        _ => file,
    };
    let arrivals = survey.sample.places.iter().map(arrival).collect();
    Ok(Evidence { title: name.to_owned(), table, survey, arrivals, queries })
}

fn of_files<'a>(
    files: &SourceFiles,
    options: &Options,
    workload: &'a Workload,
) -> Result<Evidence<'a>> {
    let resources = Resources::new(options.work_memory(), &*options.progress);
    let prepared = options.pool()?.install(|| Prepared::read(files, resources))?;
    let (table, engine) = (Arc::new(prepared.table.clone()), options.engine()?);
    let queries = workload.profiles(&table.name, |asked| {
        Ok(engine.profile(Tables::StandIn(table.clone()), asked.query(), (options.clock)())?)
    })?;
    let survey = Survey::of(&table, &Input::of_files(&prepared), options)?;
    let sampled = survey.sample.places.len();
    let stretches = FILE_ARRIVALS.min(sampled / 20).max(1);
    let title = match &files.paths()[..] {
        [only] => only.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        all => format!("{} files", all.len()),
    };
    Ok(Evidence {
        title,
        table,
        survey,
        arrivals: (0..sampled).map(|row| row * stretches / sampled).collect(),
        queries,
    })
}

impl Evidence<'_> {
    fn share_of(&self, applies: impl Fn(&Asked, &Profile) -> bool) -> f64 {
        let weight = |all: bool| {
            self.queries
                .iter()
                .filter(|(asked, profile)| all || applies(asked, profile))
                .map(|(asked, _)| asked.weight)
                .sum()
        };
        share(weight(false), weight(true))
    }

    fn usage(&self, column: &String) -> Option<Usage> {
        let prunes =
            |profile: &Profile| profile.scans.iter().any(|scan| scan.pruning.contains(column));
        (!self.queries.is_empty()).then(|| Usage {
            pruned: self.share_of(|_, profile| prunes(profile)),
            grouped: self
                .share_of(|_, profile| !prunes(profile) && profile.grouped.contains(column)),
        })
    }

    fn cells(&self, name: &str) -> Option<&[Option<i64>]> {
        let position = self.survey.columns.iter().position(|survey| survey.column.name == name)?;
        Some(&self.survey.sample.columns[position])
    }

    /// Best first.
    fn candidates(&self) -> Vec<Candidate<'_>> {
        let Survey { rows, columns, sample } = &self.survey;
        // Extents are sorted, and files may be, so a row's time says best when it was written.
        let times = self.table.time_column.as_ref().and_then(|name| self.cells(name));
        let written: Vec<usize> =
            (0..sample.places.len()).sorted_by_key(|&row| times.map(|times| times[row])).collect();
        let judged = columns.iter().zip(&sample.columns).map(|(survey, cells)| {
            let usual = survey
                .column
                .kind
                .is_datetime()
                .then(|| patterns::bulk(cells.iter().flatten().copied()))
                .flatten();
            let disorder =
                usual.and_then(|usual| patterns::disorder(cells, &self.arrivals, &usual));
            let lands_on_one_value =
                disorder.is_none() && patterns::lands_on_one_value(cells, &written);
            Candidate {
                survey,
                rows: *rows,
                usage: self.usage(&survey.column.name),
                lands_on_one_value,
                usual,
                disorder,
                coarser: None,
            }
        });
        let mut candidates: Vec<Candidate> = judged.collect();

        let good: Vec<usize> =
            candidates.iter().positions(|key| key.is_good() && !key.is_time()).collect();
        for &fine in &good {
            let distinct = |column: &usize| candidates[*column].distinct();
            let coarser: Vec<usize> = good
                .iter()
                .copied()
                .filter(|other| distinct(other) * 2 <= distinct(&fine))
                .collect();
            let determined =
                patterns::determined_by(sample, fine, &coarser).into_iter().max_by_key(distinct);
            candidates[fine].coarser =
                determined.map(|column| columns[column].column.name.as_str());
        }
        candidates.sort_by_cached_key(|key| {
            let (unused, skew) =
                (((1.0 - key.use_share()) * 100.0) as i64, (key.skew() * 100.0) as i64);
            (!key.is_good(), key.coarser.is_some(), unused, !key.has_many_values(), skew)
        });
        candidates
    }

    /// What the best hash key, or the least bad, would do.
    fn charts(&self, candidates: &[Candidate], policy: Option<&PartitioningPolicy>) -> Vec<Chart> {
        let Some(key) = candidates.iter().find(|key| !key.is_time()) else { return Vec::new() };
        let count = policy.and_then(|policy| policy.hash.as_ref()).map_or(128, |hash| hash.count);
        let labels: Vec<String> = (0..count).map(|partition| partition.to_string()).collect();
        let rows =
            key.survey.sketch.partition_rows(count as usize).into_iter().map(|rows| rows as f64);
        let title = format!("Rows in each of {count} partitions by {}", key.name());
        let mut charts = vec![Chart::Bars {
            title,
            x: "Partition",
            y: "Rows",
            bars: labels.iter().cloned().zip(rows).collect(),
        }];

        let times =
            self.table.time_column.as_ref().and_then(|name| self.cells(name)).unwrap_or_default();
        if let Some((usual, keys)) =
            patterns::bulk(times.iter().flatten().copied()).zip(self.cells(key.name()))
        {
            let mut heat = Heat::new(usual);
            for (hash, time) in keys.iter().zip(times) {
                heat.add(hash.map_or(0, |hash| (hash as u64 % u64::from(count)) as i64), *time);
            }
            charts.push(heat.chart(
                format!("Sampled rows by partition of {} and time", key.name()),
                |partition| partition.to_string(),
            ));
        }
        charts
    }
}
