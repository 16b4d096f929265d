//! Delta Lake logs. `.ci/check_cluster.py` has another engine read them.

use std::collections::BTreeSet;
use std::io;

use serde_json::Value as Json;
use windrow::{Database, IngestOptions, Timespan};

use crate::support::{Scratch, batch, hash_key, keys, longs, strings};

const LOG: &str = "extents/T/_delta_log";

/// Replays the log of `T`, and checks that it ends at the table's extents. Gives each version's actions.
pub fn check_log(database: &Database, read: impl Fn(&str) -> Vec<u8>) -> Vec<Vec<Json>> {
    let count = database
        .storage()
        .list(LOG)
        .unwrap()
        .iter()
        .filter(|entry| entry.path.ends_with(".json"))
        .count();
    let text = |version| String::from_utf8(read(&format!("{LOG}/{version:020}.json"))).unwrap();
    let versions = Vec::from_iter((0..count).map(|version| {
        Vec::from_iter(text(version).lines().map(|line| line.parse::<Json>().unwrap()))
    }));
    let mut files = BTreeSet::new();
    for action in versions.iter().flatten() {
        assert!(
            action["add"]["path"]
                .as_str()
                .is_none_or(|name| files.insert(format!("extents/T/{name}")))
        );
        assert!(
            action["remove"]["path"]
                .as_str()
                .is_none_or(|name| files.remove(&format!("extents/T/{name}")))
        );
    }
    let snapshot = database.snapshot().unwrap();
    assert_eq!(
        files,
        snapshot
            .extents(snapshot.table("T").unwrap())
            .unwrap()
            .iter()
            .map(|extent| extent.path.clone())
            .collect()
    );
    versions
}

fn log_of(scratch: &Scratch) -> Vec<Vec<Json>> {
    check_log(&scratch.database, |path| std::fs::read(scratch.root().join(path)).unwrap())
}

fn published(grace: Timespan) -> Scratch {
    let scratch = Scratch::new();
    scratch.load(&batch([("k", strings(["acme", "secretive"])), ("n", longs([1, 2]))]));
    assert_eq!(
        scratch.database.publish("T", grace).unwrap(),
        scratch.database.folder().join("extents/T").to_str().unwrap()
    );
    scratch
}

#[test]
fn each_commit_is_a_version_and_maintenance_changes_no_data() {
    let scratch = published(Timespan::days(1));
    scratch.run(".ingest inline into table T <| acme,3");
    scratch.partition_by(&keys(&[hash_key("k", 128)]));
    scratch.run(".delete table T records <| T | where n == 1");
    scratch.run(".create-merge table T (more: real)");
    let changes = |actions: &Vec<Json>| {
        let flags = actions
            .iter()
            .flat_map(|action| [&action["add"], &action["remove"]])
            .filter_map(|file| file["dataChange"].as_bool());
        Vec::from_iter(BTreeSet::from_iter(flags))
    };
    let log = log_of(&scratch);
    assert_eq!(
        Vec::from_iter(log.iter().map(changes)),
        [vec![true], vec![true], vec![false], vec![true], vec![]]
    );
    assert!(
        log[4][2]["metaData"]["schemaString"]
            .as_str()
            .unwrap()
            .contains(r#""name":"more","type":"double""#)
    );
    assert_eq!(
        log[0][3]["add"]["stats"],
        r#"{"numRecords":2,"minValues":{"k":"acme","n":1},"maxValues":{"k":"secretive","n":2},"nullCount":{"k":0,"n":0}}"#
    );
}

#[test]
fn a_replaced_file_stays_for_the_grace_period_unless_its_rows_are_purged() {
    for (grace, files) in [(Timespan(0), 2), (Timespan::days(1), 3)] {
        let scratch = published(grace);
        scratch.partition_by(&keys(&[hash_key("k", 128)]));
        scratch.database.maintain(None).unwrap();
        assert_eq!(scratch.extent_files(), files + 1, "the log's folder is one");
        scratch.verify();

        scratch.run(".delete table T records with (purge=true) <| T | where k == 'secretive'");
        let all = scratch.database.storage().list("").unwrap();
        let has_it = |path: &str| {
            std::fs::read(scratch.root().join(path))
                .unwrap()
                .windows(9)
                .any(|part| part == b"secretive")
        };
        assert!(all.iter().all(|entry| !has_it(&entry.path)) && scratch.extent_files() == 2);
        assert_eq!(
            scratch.database.storage().list(LOG).unwrap().len(),
            3,
            "a version, its checkpoint and the pointer"
        );
    }
}

#[test]
fn a_version_that_could_not_be_written_is_written_by_the_next_process() {
    let scratch = published(Timespan(0));
    let failing = Database::open(&scratch.root(), scratch.options.clone()).unwrap();
    failing.catalog().inject_faults(|step| {
        if step == "publish" { Err(io::Error::other("injected")) } else { Ok(()) }
    });
    failing.append("T", [batch([("n", longs([3]))])]).unwrap();
    failing.maintain(None).unwrap();
    assert_eq!(
        (scratch.database.storage().list(LOG).unwrap().len(), scratch.extent_files()),
        (1, 4)
    );
    scratch.database.maintain(None).unwrap();
    assert_eq!((log_of(&scratch).len(), scratch.extent_files()), (3, 2));
}

#[test]
fn a_column_that_delta_lacks_is_refused_by_name_now_and_later() {
    for (text, column) in [
        ("k,p\na,00:01:00", "`p`"),
        ("k,t\na,2024-01-01T00:00:00.1234567Z", "`t`"),
        ("k,two words\na,1", "`two words`"),
        ("k,K\na,1", "`K`"),
        ("k,n\na,1.5", "`n`"),
    ] {
        let scratch = published(Timespan(0));
        let load = || scratch.load_bytes("more.csv", text, &IngestOptions::default());
        let later = load().unwrap_err().to_string();
        assert_eq!((scratch.kql("T | count"), log_of(&scratch).len()), (vec!["2".to_owned()], 1));
        assert!(
            scratch.database.stop_publishing("T").unwrap()
                && scratch.database.storage().list(LOG).unwrap().is_empty()
        );
        load().unwrap();
        let now = scratch.database.publish("T", Timespan(0)).unwrap_err().to_string();
        assert!(later.contains(column) && now.contains(column), "{later}\n{now}");
    }
}

#[test]
fn a_dropped_table_takes_its_log_with_it() {
    let scratch = published(Timespan::days(1));
    scratch.run(".drop table T");
    assert!(scratch.database.storage().list(LOG).unwrap().is_empty());
    scratch.load(&batch([("other", longs([1]))]));
    scratch.database.publish("T", Timespan(0)).unwrap();
    assert_eq!(log_of(&scratch).len(), 1);
}
