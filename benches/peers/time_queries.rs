//! Times queries in a running process, as the peer benchmark times the peers' Python packages.
//!
//! `time_queries DATABASE [--no-history]` reads one JSON request a line, `{"queries": [...], "clients": n}`, runs
//! each query once with `n` at a time, and answers `{"each": [seconds...], "total": seconds}`.
//! A query is SQL if it starts with `SELECT`. `$WINDROW_WORKERS` has them run on workers.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windrow::{Cluster, Database, Options, Query, Token};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: time_queries DATABASE")?;
    let history = !std::env::args().any(|arg| arg == "--no-history");
    let cluster = |urls: String| {
        anyhow::Ok(Cluster::new(
            &Vec::from_iter(urls.split(',')),
            Token::full(Some(folder.as_ref()))?,
        )?)
    };
    let workers = std::env::var("WINDROW_WORKERS").ok().map(cluster).transpose()?;
    let database =
        Database::open(Path::new(&folder), Options { history, workers, ..Options::default() })?;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let queries: Vec<String> = serde_json::from_value(request["queries"].clone())?;
        let next = AtomicUsize::new(0);
        let client = || {
            let mine = std::iter::from_fn(|| queries.get(next.fetch_add(1, Ordering::Relaxed)));
            mine.map(|text| seconds(&database, text)).collect::<Result<Vec<f64>>>()
        };
        let started = Instant::now();
        let each = std::thread::scope(|scope| {
            let others: Vec<_> = (1..request["clients"].as_u64().unwrap_or(1))
                .map(|_| scope.spawn(client))
                .collect();
            let own = client();
            let others =
                others.into_iter().map(|other| other.join().expect("queries do not panic"));
            others.chain([own]).collect::<Result<Vec<_>>>()
        })?;
        println!("{}", json!({"each": each.concat(), "total": started.elapsed().as_secs_f64()}));
    }
    Ok(())
}

/// From the query's text until its whole result is in memory.
fn seconds(database: &Database, text: &str) -> Result<f64> {
    let query = if text.starts_with("SELECT") { Query::sql(text) } else { Query::kql(text) };
    let started = Instant::now();
    let batches = database.query(query)?.collect::<Result<Vec<_>, _>>()?;
    let took = started.elapsed();
    std::hint::black_box(batches);
    Ok(took.as_secs_f64())
}
