//! What the partitioner and merging choose to do.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use serde_json::json;
use windrow::{IngestOptions, OperationKind, Policy, PolicyKind, Query, SourceFiles};
use windrow_extent::{ExtentFile, TextForm};
use windrow_model::{Column, ColumnType, ORIGIN_COLUMN, TimeRange};

use crate::support::{
    Scratch, batch, hash_key, keys, lines, longs, micros, range_key, strings, time, times,
};

fn tenants(rows: i64) -> RecordBatch {
    batch([
        ("k", strings((0..rows).map(|row| format!("t{}", row % 7)))),
        ("t", micros((0..rows).rev())),
    ])
}

#[test]
fn the_largest_backlog_goes_first_and_small_ones_do_not_wait_for_it() {
    let scratch = Scratch::new();
    let mut policy = keys(&[hash_key("k", 2)]);
    policy["MaxRowCountPerOperation"] = json!(100);
    for (table, loads) in [("Small", &[10][..]), ("Tall", &[97, 98, 99])] {
        for &rows in loads {
            let files = SourceFiles::find(&[scratch.file(&tenants(rows))]).unwrap();
            scratch.database.ingest(table, &files, &IngestOptions::default()).unwrap();
        }
        scratch
            .database
            .set_policy(table, &Policy::from_json(PolicyKind::Partitioning, &policy).unwrap())
            .unwrap();
    }
    let order: Vec<u64> =
        scratch.database.partition(None).unwrap().iter().map(|operation| operation.rows).collect();
    assert_eq!(order, [99, 10, 98, 97]);
}

#[test]
fn the_targets_choose_how_many_sources_an_operation_takes() {
    for (targets, expected) in [
        (json!({}), vec![4]),
        (json!({"MaxRowCountPerOperation": 250}), vec![2, 2]),
        (json!({"MaxOriginalSizePerOperation": 1}), vec![1, 1, 1, 1]),
        (json!({"MaxOriginalSizePerOperation": 1, "MinRowCountPerOperation": 250}), vec![1, 3]),
    ] {
        let (scratch, mut policy) = (Scratch::new(), targets);
        (0..4).for_each(|_| scratch.load(&tenants(100)));
        policy["PartitionKeys"] = json!([hash_key("k", 2)]);
        scratch.set_policy(PolicyKind::Partitioning, &policy);
        let sources: Vec<u64> =
            scratch.database.partition(None).unwrap().iter().map(|op| op.extents_in).collect();
        assert_eq!(sources, expected, "{policy}");
    }
}

#[test]
fn rows_from_before_the_effective_time_are_merged_but_not_partitioned() {
    let (scratch, mut policy) = (Scratch::new(), keys(&[hash_key("k", 2)]));
    for now in ["2024-01-09", "2024-01-09", "2024-01-09 02:00", "2024-01-09 02:00"] {
        scratch.set_clock(now);
        scratch.load(&tenants(10));
    }
    policy["EffectiveDateTime"] = json!("2024-01-09 01:00");
    scratch.set_policy(PolicyKind::Partitioning, &policy);
    scratch.database.merge(None).unwrap();
    assert_eq!(lines(&scratch.database.status().unwrap()), ["T|3|40|0|0.0|2|20|20|0|true"]);
    scratch.database.partition(None).unwrap();
    assert_eq!(lines(&scratch.database.status().unwrap()), ["T|3|40|20|50.0|0|0|20|20|true"]);
}

#[test]
fn changing_the_assignment_mode_rewrites_nothing() {
    let (scratch, mut key) = (Scratch::new(), hash_key("k", 2));
    scratch.load(&tenants(10));
    scratch.partition_by(&keys(&[key.clone()]));
    key["Properties"]["PartitionAssignmentMode"] = json!("ByPartition");
    scratch.set_policy(PolicyKind::Partitioning, &keys(&[key]));
    assert_eq!(scratch.database.maintain(None).unwrap(), []);
}

#[test]
fn loads_from_different_days_never_share_an_extent() {
    let scratch = Scratch::new();
    for now in ["2024-01-09", "2024-01-09 23:00", "2024-01-11"] {
        scratch.set_clock(now);
        scratch.load(&batch([("k", strings(["a"]))]));
    }
    scratch.partition_by(&keys(&[hash_key("k", 2)]));
    scratch.database.merge(None).unwrap();
    assert_eq!(scratch.extents().iter().map(|extent| extent.rows).collect::<Vec<_>>(), [1, 2]);
    scratch.set_policy(
        PolicyKind::Merge,
        &json!({"MaxRangeInHours": 48, "Lookback": {"Kind": "Custom", "CustomPeriod": "1h"}}),
    );
    assert_eq!(scratch.database.merge(None).unwrap(), []);
    scratch.set_policy(PolicyKind::Merge, &json!({"MaxRangeInHours": 48}));
    assert_eq!(scratch.database.merge(None).unwrap()[0].kind, OperationKind::Rebuild);
    assert_eq!(
        scratch.extents()[0].lineage.created,
        TimeRange { min: time("2024-01-09"), max: time("2024-01-11") }
    );
}

#[test]
fn an_overridden_creation_time_follows_the_rows_except_for_outliers() {
    let (scratch, mut key) = (Scratch::new(), range_key("t", "30d"));
    key["Properties"]["OverrideCreationTime"] = json!(true);
    for (now, days) in
        [("2024-01-09", ["1970-01-02", "0003-01-01"]), ("2024-02-01", ["1970-01-29", "3020-01-01"])]
    {
        scratch.set_clock(now);
        scratch.load(&batch([("t", times(&days))]));
    }
    scratch.partition_by(&keys(&[key]));
    scratch.database.merge(None).unwrap();
    let created = scratch.database.extents("T").unwrap().project(&[3, 4, 8]).unwrap();
    let expected = [
        "1970-01-02T00:00:00Z|1970-01-29T00:00:00Z|false",
        "2024-01-09T00:00:00Z|2024-01-09T00:00:00Z|true",
        "2024-02-01T00:00:00Z|2024-02-01T00:00:00Z|true",
    ];
    assert_eq!(
        lines(&created).into_iter().collect::<BTreeSet<_>>(),
        expected.map(String::from).into()
    );
}

#[test]
fn a_partition_over_the_cap_is_split_by_key_and_stays_split() {
    let scratch = Scratch::new();
    scratch.load(&tenants(7000));
    scratch.set_policy(PolicyKind::Sharding, &json!({"MaxRowCount": 1000}));
    scratch.partition_by(&keys(&[hash_key("k", 2)]));
    assert_eq!(scratch.database.merge(None).unwrap(), []);
    assert_eq!(scratch.extents().iter().map(|extent| extent.rows).collect::<Vec<_>>(), [1000; 7]);
    assert_eq!(
        scratch.database.explain(Query::kql("T | where k == 't3'"), false).unwrap().extents_scanned,
        1
    );
}

#[test]
fn a_key_is_found_within_a_page_or_two() {
    let scratch = Scratch::new();
    scratch.load(&batch([("k", longs((0..80_000).map(|row| row % 400)))]));
    scratch.partition_by(&keys(&[hash_key("k", 2)]));
    let explanation = scratch.database.explain(Query::kql("T | where k == 123"), false).unwrap();
    let by_page = &explanation.scans[0].stages[4];
    assert!(
        explanation.rows_scanned > 30_000 && by_page.stage == "page index" && by_page.rows <= 8192,
        "{explanation}"
    );
    assert_eq!(scratch.count("k == 123"), 200);
}

#[test]
fn a_row_keeps_its_origin_through_every_rewrite() {
    let scratch = Scratch::new();
    let origins = || {
        let mut pairs = BTreeSet::new();
        for extent in scratch.extents() {
            let file = ExtentFile::open(scratch.database.storage(), &extent).unwrap();
            for (run, rows) in file.source.row_groups().enumerate() {
                let read = |name| {
                    let (column, all) = (Column::new(name, ColumnType::Long), 0..rows);
                    file.source
                        .read(run, &column, &[all], rows, TextForm::Plain)
                        .unwrap()
                        .next()
                        .unwrap()
                        .unwrap()
                };
                pairs.extend(lines(&batch([
                    ("load", read("load")),
                    ("origin", read(ORIGIN_COLUMN)),
                ])));
            }
        }
        pairs
    };
    (0..4).for_each(|load| scratch.load(&batch([("k", longs(0..9)), ("load", longs([load; 9]))])));
    let loaded = origins();
    assert_eq!(loaded.iter().map(|pair| &pair[2..]).collect::<BTreeSet<_>>().len(), 4);
    for (count, allow_rebuild) in [(3, true), (2, false)] {
        let mut policy = keys(&[hash_key("k", count)]);
        policy["MaxRowCountPerOperation"] = json!(1);
        scratch.set_policy(PolicyKind::Merge, &json!({"AllowRebuild": allow_rebuild}));
        scratch.partition_by(&policy);
        assert!(!scratch.database.merge(None).unwrap().is_empty());
        assert_eq!(origins(), loaded);
    }
    assert!(
        scratch
            .extents()
            .iter()
            .all(|extent| (extent.lineage.first_commit.0, extent.lineage.last_commit.0) == (1, 4))
    );
}

#[test]
fn a_small_memory_limit_changes_the_passes_and_not_the_rows() {
    let scratch = Scratch::with_memory(Some(16 << 20));
    let text = strings((0..50_000).map(|row| format!("{row:0500}")));
    scratch.load(&batch([("k", longs((0..50_000).map(|row| row % 301))), ("text", text)]));
    scratch.partition_by(&keys(&[hash_key("k", 256)]));
    let in_passes = scratch.extents().len();
    scratch.database.merge(None).unwrap();
    assert!(scratch.extents().len() < in_passes);
    assert_eq!(
        scratch.kql("T | summarize count() by text | summarize count(), max(count_)"),
        ["50000|1"]
    );
    let sorted = scratch.kql("T | sort by text | project k, text");
    assert!(
        sorted.len() == 50_000 && sorted[0].starts_with("33|"),
        "a sort larger than memory spills"
    );
    assert_eq!(scratch.kql("T | where k == 7 | top 1 by text"), [format!("7|{:0500}", 49_973)]);
    scratch.verify();
}
