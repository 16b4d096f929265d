//! Deleting and replacing rows, and the change feed.

use std::path::Path;

use windrow::{IngestOptions, IngestReport, Query};

use crate::support::{Scratch, hash_key, keys, lines};

/// 300 rows of 30 tenants in 8 partitions, with a view that sums them and a copy under another key.
fn tenants() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(".set T <| range id from 0 to 299 step 1 | extend k = iff(id % 30 == 7, 'zzSECRETzz', strcat('k', id % 30)), v = 1");
    scratch.run(".create materialized-view with (backfill=true) Sums on table T { T | summarize sum(v) by k }");
    scratch.run(".create materialized-view with (backfill=true) Copy on table T { T | extend pair = strcat(k, '-', id % 2) }");
    scratch.run(r#".alter materialized-view Copy policy partitioning '{"PartitionKeys": [{"ColumnName": "pair", "Kind": "Hash"}]}'"#);
    scratch.partition_by(&keys(&[hash_key("k", 8)]));
    scratch.database.maintain(None).unwrap();
    scratch
}

/// The sums of `v` in the table, the view and the copy, which maintenance does not change.
fn sums(scratch: &Scratch) -> Vec<String> {
    let now = || {
        ["T | summarize sum(v)", "Sums | summarize sum(sum_v)", "Copy | summarize sum(v)"]
            .map(|text| scratch.kql(text).remove(0))
    };
    let before = now();
    scratch.database.maintain(None).unwrap();
    scratch.verify();
    assert_eq!(before, now());
    before.into()
}

fn upsert(scratch: &Scratch, on: &[&str], csv: &str) -> windrow::Result<IngestReport> {
    let options = IngestOptions {
        upsert_on: on.iter().map(|name| name.to_string()).collect(),
        again: true,
        ..IngestOptions::default()
    };
    scratch.ingest(&scratch.write("new.csv", csv), &options)
}

#[test]
fn deleting_a_tenant_rewrites_one_extent_and_its_copy_follows() {
    let (scratch, rows) = (tenants(), "<| T | where k == 'k3' and id > 10");
    assert_eq!(
        scratch
            .database
            .explain(Query::kql("Copy | where pair == 'k3-1'"), false)
            .unwrap()
            .extents_scanned,
        1
    );
    let before = scratch.extents();
    assert!(
        scratch.run(&format!(".delete table T records with (whatif=true) {rows}"))[0]
            .ends_with("|9")
    );
    assert_eq!(scratch.extents(), before);
    assert_eq!(scratch.run(&format!(".delete table T records {rows}")).len(), 1);
    assert_eq!(scratch.extents().iter().filter(|extent| !before.contains(extent)).count(), 1);
    assert_eq!(scratch.kql("T | where k == 'k3' | project id"), ["3"]);
    assert_eq!(sums(&scratch), ["291", "300", "291"]);

    for (rows, why) in [
        ("T | summarize count() by k", "must give rows of the table"),
        ("Copy", "must give rows of the table"),
    ] {
        let refused = scratch
            .database
            .execute(Query::kql(&format!(".delete table T records <| {rows}")))
            .err()
            .unwrap();
        assert!(refused.to_string().contains(why), "{refused}");
    }
    scratch.run(".delete table T records <| T | sort by id | take 100");
    assert_eq!(scratch.kql("T | summarize count(), max(id)"), ["191|196"]);
}

#[test]
fn an_upsert_replaces_the_rows_of_its_keys_and_adds_the_rest() {
    let scratch = tenants();
    let before = scratch.extents();
    assert_eq!(
        upsert(&scratch, &["k", "id"], "id,k,v\n3,k3,100\n4,k3,1000\n").unwrap().replaced,
        1
    );
    assert_eq!(before.iter().filter(|extent| !scratch.extents().contains(extent)).count(), 1);
    assert_eq!(sums(&scratch), ["1399", "1400", "1399"]);
    assert_eq!(upsert(&scratch, &["id"], "id,k,v\n4,,0\n,a,5\n").unwrap().replaced, 2);
    assert_eq!(upsert(&scratch, &["id"], "id,k,v\n,b,6\n").unwrap().replaced, 1);

    let stored = scratch.dump();
    let refused = upsert(&scratch, &["id"], "id,k,v\n9,a,1\n9,b,2\n").unwrap_err().to_string();
    assert!(
        refused.contains("several rows of this load have the key") && refused.contains('9'),
        "{refused}"
    );
    assert!(
        upsert(&scratch, &["idd"], "id\n1\n")
            .unwrap_err()
            .to_string()
            .contains("did you mean `id`?")
    );
    assert_eq!((scratch.dump(), sums(&scratch).remove(0)), (stored, "404".to_owned()));
}

fn files_with(folder: &Path, text: &[u8]) -> usize {
    let holds =
        |path: &Path| std::fs::read(path).unwrap().windows(text.len()).any(|bytes| bytes == text);
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { files_with(&path, text) } else { holds(&path).into() })
        .sum()
}

#[test]
fn a_purged_value_is_nowhere_in_the_folder() {
    let scratch = tenants();
    scratch.run(".append T with (creationTime='2020-01-01') <| datatable(id:long, k:string, v:long)[1000, 'zzSECRETzz', 1, 1001, 'old', 1]");
    scratch.run(".alter-merge table T policy retention softdelete = 30d");
    scratch.database.expire(None).unwrap();
    assert_eq!(scratch.count("k == 'zzSECRETzz'"), 10);
    assert!(files_with(&scratch.root(), b"SECRET") >= 5);

    scratch.run(".delete table T records with (purge=true) <| T | where k == 'zzSECRETzz'");
    assert_eq!(files_with(&scratch.root(), b"SECRET"), 0);
    assert_eq!(sums(&scratch), ["290", "290", "290"]);
    scratch.run(".delete table T policy retention");
    scratch.database.restore("T").unwrap();
    assert_eq!(scratch.kql("T | where id >= 1000 | project k"), ["old"]);
    scratch.verify();
}

#[test]
fn the_feed_gives_each_row_once_in_commit_order_whatever_is_rewritten() {
    let scratch = Scratch::new();
    scratch.run(".create table T (load:long, k:string)");
    let (mut cursor, mut seen) = (String::new(), Vec::new());
    for load in 0..7 {
        scratch.run(&format!(
            ".append T <| range i from 1 to 20 step 1 | project {load}, tostring(i)"
        ));
        let newest = format!("T | where cursor_after('{cursor}')");
        if load == 6 {
            assert_eq!(
                scratch.database.explain(Query::kql(&newest), false).unwrap().extents_scanned,
                1
            );
        }
        scratch.partition_by(&keys(&[hash_key("k", 2 + load % 2)]));
        scratch.database.merge(None).unwrap();
        if [2, 5, 6].contains(&load) {
            let older = scratch.count(&format!("cursor_before_or_at('{cursor}')"));
            assert_eq!(
                (older, scratch.kql(&newest.replace("| where", "| project load | where")).len()),
                (seen.len(), 20 * (load as usize + 1) - older)
            );
            let (rows, next) = scratch.database.changes("T", &cursor).unwrap();
            seen.extend(rows.flat_map(|rows| lines(&rows.unwrap().project(&[0]).unwrap())));
            cursor = next;
            assert_eq!(scratch.kql("print cursor_current()"), [&*cursor]);
        }
    }
    assert_eq!(seen, (0..140).map(|row| (row / 20).to_string()).collect::<Vec<_>>());
    assert!(
        scratch
            .database
            .changes("T", "99999")
            .err()
            .unwrap()
            .to_string()
            .contains("is not a cursor of this database")
    );
}
