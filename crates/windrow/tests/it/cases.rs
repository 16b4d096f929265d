//! The query cases of testdata/queries, whose results were worked out from each language's rules.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use windrow::{Language, Query, statements};

use crate::support::{Scratch, hash_key, keys, range_key};

fn table() -> RecordBatch {
    let columns = [
        ("id", DataType::Int64),
        ("key", DataType::Utf8),
        ("n", DataType::Int32),
        ("x", DataType::Float64),
        ("t", DataType::Timestamp(TimeUnit::Microsecond, None)),
        ("ok", DataType::Boolean),
    ];
    let schema = Schema::new(columns.map(|(name, kind)| Field::new(name, kind, true)).to_vec());
    let text = include_bytes!("../../../../testdata/queries/table.csv");
    let mut reader = arrow::csv::ReaderBuilder::new(Arc::new(schema))
        .with_header(true)
        .build(&text[..])
        .unwrap();
    reader.next().unwrap().unwrap()
}

fn check(scratch: &Scratch, language: Language, cases: &str) {
    for (line, case) in statements(cases) {
        let lines: Vec<&str> = case.lines().filter(|line| !line.starts_with("//")).collect();
        let query = Query { language, ..Query::kql(lines[0]) };
        match (scratch.database.query(query), lines[1].strip_prefix("error: ")) {
            (Err(error), Some(expected)) => {
                assert!(error.to_string().contains(expected), "line {line}: {error}")
            }
            (Err(error), None) => panic!("line {line}: {error}"),
            (Ok(rows), _) => {
                let names: Vec<String> =
                    rows.schema().fields().iter().map(|field| field.name().clone()).collect();
                assert_eq!(
                    [vec![names.join("|")], scratch.rows(query)].concat(),
                    lines[1..],
                    "line {line}"
                );
            }
        }
    }
}

#[test]
fn kql_cases_hold_in_every_layout() {
    Scratch::at_each_stage(&table(), &keys(&[hash_key("key", 2)]), |scratch| {
        check(scratch, Language::Kql, include_str!("../../../../testdata/queries/kql.txt"));
    });
}

#[test]
fn sql_cases_hold_in_every_layout() {
    Scratch::at_each_stage(
        &table(),
        &keys(&[hash_key("key", 2), range_key("t", "30d")]),
        |scratch| {
            check(scratch, Language::Sql, include_str!("../../../../testdata/queries/sql.txt"));
        },
    );
}

#[test]
fn the_largest_queries_that_parse_also_run() {
    let scratch = Scratch::new();
    scratch.load(&table());
    let many = |item: &dyn Fn(usize) -> String, between: &str| {
        (0..2000).map(item).collect::<Vec<_>>().join(between)
    };
    assert_eq!(scratch.count(&many(&|n| format!("id == {}", n + 6), " or ")), 1);
    assert_eq!(scratch.count(&format!("id in ({})", many(&|n| (n + 5).to_string(), ", "))), 2);
    assert_eq!(scratch.count(&format!("id{} == 61", " + 1".repeat(60))), 1);
    assert_eq!(scratch.count(&format!("{}ok{}", "not(".repeat(60), ")".repeat(60))), 3);
    assert_eq!(
        scratch.kql(&format!("T{} | summarize max(id)", " | extend id = id + 1".repeat(120))),
        ["126"]
    );
}

#[test]
fn explain_gives_each_stage_and_names_what_it_could_not_use() {
    let scratch = Scratch::new();
    scratch.load(&table());
    let explain = |text: &str| scratch.database.explain(Query::kql(text), true).unwrap();
    assert!(explain("T").to_string().contains("fan-out: the table has no partitioning policy"));
    scratch.partition_by(&keys(&[hash_key("key", 2048), range_key("t", "1d")]));

    let keyed =
        explain("T | where key in ('beta', 'acme') and t < datetime(2024-01-01) and n != 0");
    let extents: Vec<_> =
        keyed.scans[0].stages.iter().map(|stage| (stage.stage, stage.extents)).collect();
    assert_eq!(
        extents[..4],
        [("table", 6), ("hash partition", 3), ("range partition", 2), ("column bounds", 1)]
    );
    assert_eq!((keyed.extents_scanned, keyed.rows_scanned, keyed.rows_total), (1, 1, 6));
    assert!(keyed.scans[0].fan_out.is_none() && keyed.unused_filters.is_empty());
    assert!(
        keyed
            .analysis
            .is_some_and(|analysis| analysis.rows_returned == 1 && analysis.bytes_read > 0)
    );

    for (text, filter, reason) in [
        ("T | where key =~ 'acme'", "lower(key) == \"acme\"", "ignores case"),
        ("T | where key != 'acme'", "key != \"acme\"", "only == and in"),
        (
            "T | where key == 'acme' or id == 1",
            "(key == \"acme\") or (id == 1)",
            "every side of an `or`",
        ),
        ("T | where id + 1 > 2", "(id + 1) > 2", "computed value"),
        ("T | where id > n", "id > n", "not a constant"),
        ("T | take 3 | where key == 'acme'", "key == \"acme\"", "a later step"),
    ] {
        let explanation = explain(text);
        assert!(
            explanation.to_string().contains("fan-out: no filter picks values of the key `key`")
        );
        let [unused] = &explanation.unused_filters[..] else { panic!("{text}: {explanation}") };
        assert!(unused.filter == filter && unused.reason.contains(reason), "{text}: {explanation}");
    }
}
