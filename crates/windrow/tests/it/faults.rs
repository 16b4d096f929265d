//! Every kind of write against a list of rows, with one step of storage failing, or all from it on.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use serde_json::json;
use windrow::{Database, IngestOptions, Policy, PolicyKind, Query, SourceFiles};

use crate::support::{Scratch, batch, hash_key, keys, longs, rows_of, seeded};

/// Each row's id, and the number of the step that wrote it.
type Model = Vec<(i64, i64)>;

#[derive(Debug, Clone, Copy)]
enum Step {
    Load { first: i64, upserts: bool },
    Delete { divisor: i64, purges: bool },
    Rekey(u32),
    Maintain,
    Serve,
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Error,
    FullDisk,
    /// Nothing more reaches the disk, not even the removal of what was staged.
    Stop,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..60_i64, any::<bool>()).prop_map(|(first, upserts)| Step::Load { first, upserts }),
        2 => (2..9_i64, any::<bool>()).prop_map(|(divisor, purges)| Step::Delete { divisor, purges }),
        1 => (2..4_u32).prop_map(Step::Rekey),
        2 => Just(Step::Maintain),
        1 => Just(Step::Serve),
    ]
}

fn expected(model: &Model, step: Step, number: i64) -> Model {
    let mut rows = model.clone();
    match step {
        Step::Load { first, upserts } => {
            rows.retain(|(id, _)| !upserts || !(first..first + 20).contains(id));
            rows.extend((first..first + 20).map(|id| (id, number)));
        }
        Step::Delete { divisor, .. } => rows.retain(|(id, _)| id % divisor != 0),
        Step::Rekey(_) | Step::Maintain | Step::Serve => {}
    }
    rows.sort();
    rows
}

fn apply(scratch: &Scratch, database: &Database, step: Step, number: i64) -> windrow::Result<()> {
    match step {
        Step::Load { first, upserts } => {
            let file = scratch
                .file(&batch([("id", longs(first..first + 20)), ("step", longs([number; 20]))]));
            let options = IngestOptions {
                upsert_on: Vec::from_iter(upserts.then(|| "id".to_owned())),
                ..IngestOptions::default()
            };
            database.ingest("T", &SourceFiles::find(&[file])?, &options).map(drop)
        }
        Step::Delete { divisor, purges } => {
            let text = format!(
                ".delete table T records with (purge={purges}) <| T | where id % {divisor} == 0"
            );
            database.execute(Query::kql(&text)).map(drop)
        }
        Step::Rekey(count) => database.set_policy(
            "T",
            &Policy::from_json(PolicyKind::Partitioning, &keys(&[hash_key("id", count)]))?,
        ),
        Step::Maintain => database.maintain(None).map(drop),
        Step::Serve => database.maintainer().turn(None).map(drop),
    }
}

fn stored(scratch: &Scratch, table: &str) -> Model {
    let rows =
        rows_of(&scratch.database, Query::kql(&format!("{table} | sort by id asc, step asc")));
    rows.iter()
        .filter_map(|row| row.split_once('|'))
        .map(|(id, step)| (id.parse().unwrap(), step.parse().unwrap()))
        .collect()
}

proptest! {
    #![proptest_config(seeded(4))]

    /// A step is tried with a fault ever later in it, until it has taken effect.
    #[test]
    fn a_write_is_whole_or_absent_wherever_it_fails(
        steps in prop::collection::vec((step(), prop::sample::select(&[Fault::Error, Fault::FullDisk, Fault::Stop][..])), 6..9),
    ) {
        let (scratch, mut model) = (Scratch::new(), Model::new());
        scratch.run(".create table T (id:long, step:long)");
        scratch.run(".create materialized-view Copy on table T { T }");
        scratch.set_policy(PolicyKind::Partitioning, &keys(&[hash_key("id", 2)]));
        scratch.set_policy(PolicyKind::Sharding, &json!({"MaxRowCount": 25}));
        for ((step, fault), number) in steps.into_iter().zip(0..) {
            scratch.set_clock(&format!("2024-01-09 {number:02}:00"));
            let after = expected(&model, step, number);
            for at in 0.. {
                let (database, count, has_failed) = (Database::open(&scratch.root(), scratch.options.clone()).unwrap(), AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
                let failed = has_failed.clone();
                database.catalog().inject_faults(move |action| {
                    let fails = match (count.fetch_add(1, Relaxed), fault) {
                        (count, _) if count <= at => count == at,
                        (_, Fault::Error) => false,
                        (_, Fault::FullDisk) => action != "remove",
                        (_, Fault::Stop) => true,
                    };
                    failed.fetch_or(fails, Relaxed);
                    if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
                });
                let outcome = apply(&scratch, &database, step, number);
                drop(database);
                let found = stored(&scratch, "T");
                prop_assert!(found == after || outcome.is_err() && found == model, "{step:?} at {at}: {outcome:?}");
                prop_assert!(outcome.is_ok() || has_failed.load(Relaxed), "{outcome:?}");
                prop_assert_eq!(&stored(&scratch, "Copy"), &found);
                scratch.catalog().clean_up().unwrap();
                if found != model || !has_failed.load(Relaxed) {
                    break;
                }
            }
            model = after;
            scratch.verify();
        }
    }
}
