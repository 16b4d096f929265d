//! What the KQL cases cannot show: pruning, views over time, and commands that name extents or files.

use proptest::prelude::*;
use windrow::Query;

use crate::support::{Scratch, seeded};

fn hash_policy(entity: &str, column: &str) -> String {
    let key = format!(
        r#"{{"ColumnName": "{column}", "Kind": "Hash", "Properties": {{"MaxPartitionCount": 16}}}}"#
    );
    format!(r#".alter {entity} policy partitioning '{{"PartitionKeys": [{key}]}}'"#)
}

/// 200 devices of 40 makers, in a table keyed by maker and a view keyed by device.
fn devices() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(".set T <| range i from 0 to 999 step 1 | project device = strcat('d', i % 200), maker = strcat('m', i % 40), i");
    scratch.run(&hash_policy("table T", "maker"));
    scratch.run(".create async materialized-view with (backfill=true) Makers on table T { T | summarize take_any(maker) by device }");
    scratch.run(&hash_policy("materialized-view Makers", "device"));
    scratch.run(".create function MakerOf(d:string) { toscalar(Makers | where device == d | project maker) }");
    scratch.database.maintain(None).unwrap();
    scratch
}

/// Each scan's table, and the extents left to it.
fn scans(scratch: &Scratch, text: &str) -> Vec<String> {
    let scans = scratch.database.explain(Query::kql(text), false).unwrap().scans;
    scans
        .iter()
        .map(|scan| format!("{} {}", scan.table, scan.stages[scan.stages.len() - 1].extents))
        .collect()
}

#[test]
fn a_lookup_by_a_second_key_reads_one_partition_of_each_table() {
    let scratch = devices();
    let query = "T | where maker == MakerOf('d47') and device == 'd47' | count";
    assert_eq!(scratch.kql(query), ["5"]);
    assert_eq!(scans(&scratch, query), ["Makers 1", "T 1"]);
}

#[test]
fn pruning_reaches_through_other_operators() {
    let scratch = devices();
    for (query, count, expected) in [
        ("let m = strcat('m', 7); T | where maker == m", "25", &["T 1"][..]),
        ("T | extend j = i * 2 | project who = maker, j | where who == 'm7'", "25", &["T 1"]),
        ("T | where maker in (print 'm7')", "25", &["T 1"]),
        ("union T, T | where maker == 'm7'", "50", &["T 1", "T 1"]),
        ("T | where maker == 'm7' | join kind=inner T on maker", "625", &["T 1", "T 1"]),
        ("T | join kind=inner (T | where maker == 'm7') on maker", "625", &["T 1", "T 1"]),
        ("T | join T on maker | where maker == 'm7'", "25", &["T 1", "T 1"]),
        ("T | where maker == 'm7' | join kind=leftouter T on maker", "625", &["T 1", "T 1"]),
        ("T | summarize count() by maker | where maker == 'm7'", "1", &["T 1"]),
    ] {
        let query = format!("{query} | summarize count()");
        assert_eq!(scratch.kql(&query), [count], "{query}");
        assert_eq!(scans(&scratch, &query), expected, "{query}");
    }
    let parameters = [("m".to_owned(), "m7' or true".to_owned())];
    let query = Query {
        parameters: &parameters,
        ..Query::kql("declare query_parameters(m:string); T | where maker == m")
    };
    assert!(
        scratch.rows(query).is_empty()
            && scratch.database.explain(query, false).unwrap().extents_scanned <= 1
    );
}

/// Over 300,000 rows, a plan has other rules and runs on several threads.
#[test]
fn large_queries_give_what_small_ones_would() {
    let scratch = Scratch::new();
    scratch.run(".set T <| range i from 0 to 319999 step 1 | project i, k = tostring(i % 1000), x = i / 2.0");
    scratch.run(&hash_policy("table T", "k"));
    scratch.database.maintain(None).unwrap();
    for (query, expected) in [
        ("T | lookup (print k = '7', w = 2) on k | summarize sum(w), count()", "640|320000"),
        ("T | join (T | where i < 2 | project k, j = i) on k | summarize count(), max(j)", "2|1"),
        ("T | where x > 1 | summarize dcount(k)", "1000"),
        ("T | extend i = i + 1 | extend i = i + 1 | top 1 by i | project i, k", "320001|999"),
        (
            "T | summarize n = count(), arg_max(i, x) by k | summarize min(n), min(x)",
            "320|159500.0",
        ),
        ("T | sort by i asc | extend gap = x - prev(x) | summarize max(gap)", "0.5"),
    ] {
        assert_eq!(scratch.kql(query), [expected], "{query}");
    }
}

#[test]
fn extents_are_merged_and_dropped_by_id() {
    let scratch = Scratch::new();
    for (number, tag) in [(1, "a"), (2, "a"), (3, "drop-by:b")] {
        scratch.run(&format!(r#".set-or-append T with (tags='["{tag}"]') <| print n = {number}"#));
    }
    let ids = |test: &str| {
        scratch.run(&format!(".show table T extents {test} | project ExtentId")).join(", ")
    };
    let refused =
        scratch.database.execute(Query::kql(&format!(".merge T ({})", ids("")))).err().unwrap();
    assert!(refused.to_string().contains("different drop-by: tags"));

    let pair = ids("where tags has 'a'");
    scratch.run(&format!(".merge dryrun T ({pair})"));
    let id = scratch.run(&format!(".merge async T ({pair}) with (rebuild=true)")).remove(0);
    assert_eq!(scratch.run(&format!(".show operations {id} | project State")), ["Completed"]);
    assert_eq!(
        scratch.run(".show commands | where CommandType == 'ExtentsRebuild' | count"),
        ["1"]
    );
    scratch.run(&format!(".drop extents ({}) from T", ids("where tags !has 'a'")));
    assert_eq!(
        (scratch.kql("T | summarize sum(n)"), scratch.extents().len()),
        (vec!["3".to_owned()], 1)
    );
    scratch.verify();
}

#[test]
fn files_are_ingested_by_position_each_time() {
    let scratch = Scratch::new();
    scratch.run(".create table T (a:long, b:string)");
    let command = format!(
        ".ingest into table T (@'{}')",
        scratch.write("day=1/rows.csv", "1,007\n2,b\n").display()
    );
    scratch.run(&command);
    scratch.run(&command);
    assert_eq!(scratch.dump(), "a:long, b:string\n1|007\n1|007\n2|b\n2|b");
    assert!(
        scratch.database.query(Query::kql(".drop table T")).is_err(),
        "a query changes nothing"
    );
}

#[test]
fn a_script_is_cut_between_commands_and_not_inside_them() {
    let script = ".create function f() {\n\n1 }\n.show tables\n// Rows\n.ingest inline into table T <|\n(\n.NET\n\nT";
    let lines: Vec<_> = windrow::statements(script).into_iter().map(|(line, _)| line).collect();
    assert_eq!(lines, [1, 4, 6, 10]);
}

proptest! {
    #![proptest_config(seeded(6))]

    /// Each step loads rows, and then perhaps runs a kind of maintenance.
    #[test]
    fn a_view_equals_its_query_however_far_maintenance_is(steps in prop::collection::vec((1..40, 0..4), 2..6)) {
        let summary = "T | where n != 3 | summarize count(), sum(n), avg(n), min(n), dcount(n), arg_max(id, n) by k";
        let scratch = Scratch::new();
        scratch.run(".create table T (id:long, k:string, n:long)");
        scratch.run(&hash_policy("table T", "k"));
        scratch.run(&format!(".create materialized-view V on table T {{ {summary} }}"));
        scratch.run(&hash_policy("materialized-view V", "k"));
        for (step, (rows, work)) in steps.into_iter().enumerate() {
            scratch.run(&format!(".append T <| range i from 1 to {rows} step 1 | project i + {step}00, tostring(i % 5), iff(i == 7, long(null), i % 11)"));
            let database = &scratch.database;
            match work {
                0 => database.maintain(None).map(drop).unwrap(),
                1 => database.materialize(None).map(drop).unwrap(),
                2 => database.partition(None).and_then(|_| database.merge(None)).map(drop).unwrap(),
                _ => {}
            }
            prop_assert_eq!(scratch.kql("V | sort by k"), scratch.kql(&format!("{summary} | sort by k")));
        }
        scratch.verify();
    }
}
