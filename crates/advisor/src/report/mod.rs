//! How evenly a table's rows, loads and queries fall on its partitions.

mod census;

use std::cmp::Reverse;

use census::{Census, Usage};
use windrow::{Database, Listing, Timestamp};
use windrow_model::Table;
use windrow_model::text::{counted, percent};

use crate::findings::{share, skew};
use crate::{AdvisorError, Chart, Findings, Result, Section};

const LISTED: usize = 10;
/// A partition is hot if it has this many times its even share.
const HOT_SKEW: f64 = 3.0;

type Figure = fn(&Usage) -> u64;

/// Reads the keys and times of `table`, and its query history. With two keys, partitions are those of
/// the hash key.
pub fn report(database: &Database, table: &str) -> Result<Findings> {
    let (snapshot, history) = (database.snapshot()?, database.history(table));
    let table = snapshot.table(table)?;
    let mut census = Census::take(database, &snapshot, table)?;
    let rows: u64 = census.partitions.values().map(|usage| usage.rows).sum();
    if rows == 0 {
        return Err(AdvisorError::NoRows(table.name.clone()));
    }
    let fan_outs = census.add_queries(table, &history);

    let hash = table.definition().and_then(|keys| keys.hash.as_ref());
    let label = |partition: i64| match (table.definition(), hash) {
        (None, _) => "all".to_owned(),
        (_, Some(_)) => partition.to_string(),
        _ if partition == i64::MIN => "outliers".to_owned(),
        _ => Timestamp::from_micros(partition).to_string(),
    };
    let partitions: Vec<(i64, Usage)> =
        census.partitions.iter().map(|(partition, usage)| (*partition, *usage)).collect();
    let of_busiest = |figure: Figure| {
        let busiest =
            partitions.iter().map(|(_, usage)| figure(usage)).max().filter(|most| *most > 0);
        move |(_, usage): &(i64, Usage)| Some(share(figure(usage), busiest?))
    };
    let by_partition = Listing::of(&partitions)
        .text("Partition", |(partition, _)| Some(label(*partition)))
        .long("RowCount", |(_, usage)| Some(usage.rows))
        .long("Bytes", |(_, usage)| Some(usage.bytes))
        .real("RowShare", 4, |(_, usage)| Some(share(usage.rows, rows)))
        .real("QueryMs", 1, |(_, usage)| Some(usage.query_micros as f64 / 1e3))
        .real("QueryHeat", 2, of_busiest(|usage| usage.query_micros))
        .long("RowsLoadedLastHour", |(_, usage)| Some(usage.recent_rows))
        .real("LoadHeat", 2, of_busiest(|usage| usage.recent_rows));

    let mut keys: Vec<(Option<&str>, Option<u64>, u64)> = census
        .keys
        .heaviest(LISTED)
        .into_iter()
        .map(|(key, hash, rows)| (Some(key), Some(hash), rows))
        .collect();
    keys.extend((census.keys.nulls > 0).then_some((None, None, census.keys.nulls)));
    keys.sort_by_key(|(.., rows)| Reverse(*rows));
    let by_key = Listing::of(&keys)
        .text("Key", |(key, ..)| key.map(str::to_owned))
        .long("Partition", |(_, hashed, _)| {
            hash.map(|key| {
                hashed.map_or(key.of_null().into(), |hashed| hashed % u64::from(key.count))
            })
        })
        .long("RowCount", |(.., count)| Some(*count))
        .real("RowShare", 4, |(.., count)| Some(share(*count, rows)));
    let by_query = Listing::of(&fan_outs)
        .text("Query", |query| Some(query.text.to_owned()))
        .long("Runs", |query| Some(query.runs))
        .real("TotalMs", 1, |query| Some(query.milliseconds))
        .real("MeanMs", 2, |query| Some(query.milliseconds / query.runs as f64))
        .long("MeanRowsScanned", |query| Some(query.rows / query.runs));
    let sections = vec![
        Section { title: "Partitions", rows: by_partition.finish()? },
        Section { title: "Heaviest keys", rows: by_key.finish()? },
        Section { title: "Fan-out queries", rows: by_query.finish()? },
    ];

    let bars = |title: &str, y, figure: fn(&Usage) -> f64| {
        let bars: Vec<_> = partitions
            .iter()
            .map(|(partition, usage)| (label(*partition), figure(usage)))
            .collect();
        bars.iter().any(|bar| bar.1 > 0.0).then(|| Chart::Bars {
            title: title.to_owned(),
            x: "Partition",
            y,
            bars,
        })
    };
    let key_bars = keys
        .iter()
        .map(|(key, _, rows)| (key.unwrap_or("(null)").to_owned(), *rows as f64))
        .collect();
    let charts = [
        census.heat.as_ref().map(|heat| heat.chart("Rows by partition and time".to_owned(), label)),
        bars("Rows in each partition", "Rows", |usage| usage.rows as f64),
        bars("Time of the queries that picked each partition", "Milliseconds", |usage| {
            usage.query_micros as f64 / 1e3
        }),
        hash.map(|key| Chart::Ranking {
            title: format!("Heaviest values of {}", key.column),
            unit: "Rows",
            bars: key_bars,
        }),
    ];
    let notes = notes(table, rows, &partitions, history.len() as u64, label);
    Ok(Findings {
        title: format!("Report on {}", table.name),
        sections,
        notes,
        charts: charts.into_iter().flatten().collect(),
    })
}

fn notes(
    table: &Table,
    rows: u64,
    partitions: &[(i64, Usage)],
    queries: u64,
    label: impl Fn(i64) -> String,
) -> Vec<String> {
    let Some(keys) = table.definition() else {
        return vec![format!(
            "{} has no partitioning policy, so every query fans out; `windrow advise` suggests one.",
            table.name
        )];
    };
    let figures = |figure: Figure| partitions.iter().map(move |(_, usage)| figure(usage));
    let mut notes = vec![format!(
        "{} in {} by {keys}. The largest has {:.1} times the mean.",
        counted(rows, "row"),
        counted(partitions.len() as u64, "partition"),
        skew(figures(|usage| usage.rows))
    )];
    let measures: [(&str, Figure); 2] = [
        ("the time of the queries that pick partitions", |usage| usage.query_micros),
        ("the rows of the last hour of loading", |usage| usage.recent_rows),
    ];
    for (what, figure) in measures {
        if let Some((partition, usage)) = partitions
            .iter()
            .max_by_key(|(_, usage)| figure(usage))
            .filter(|_| skew(figures(figure)) >= HOT_SKEW)
        {
            notes.push(format!(
                "Hot partition: {} has {} of {what}.",
                label(*partition),
                percent(share(figure(usage), figures(figure).sum()))
            ));
        }
    }
    notes.push(format!("A heat is a share of the busiest partition's. The history has {queries} of this table's queries."));
    notes
}
