//! Loads whose columns differ from the table's, and rows that cannot be kept.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, StructArray, TimestampNanosecondArray};
use serde_json::{Value as Json, json};
use windrow::{EpochUnit, IngestOptions, PolicyKind, ReadOptions};

use crate::support::{
    Scratch, batch, hash_key, keys, longs, micros, reals, strings, times, write_parquet,
};

fn load(scratch: &Scratch, text: &str) -> Result<Vec<String>, String> {
    let options = IngestOptions { again: true, ..IngestOptions::default() };
    scratch
        .load_bytes("in.csv", text, &options)
        .map(|report| report.notes)
        .map_err(|error| error.to_string())
}

/// Checks the table before and after its extents become one.
fn assert_table(scratch: &Scratch, expected: &str) {
    for _ in 0..2 {
        assert_eq!(scratch.dump(), expected);
        scratch.verify();
        scratch.database.merge(None).unwrap();
    }
}

#[test]
fn columns_match_by_name_and_new_ones_rewrite_nothing() {
    let scratch = Scratch::new();
    load(&scratch, "a,b\n1,x\n").unwrap();
    let first = scratch.extents();
    assert_eq!(
        load(&scratch, "c,a\ntrue,2.5\n").unwrap(),
        ["Column `a` is now real.", "Added column `c`."]
    );
    assert_eq!(scratch.extents()[0], first[0]);
    assert_eq!(
        [scratch.count("a == 1"), scratch.count("a < 1.5"), scratch.count("isnull(c)")],
        [1, 1, 1]
    );
    assert_table(&scratch, "a:real, b:string, c:bool\n1.0|x|null\n2.5|null|true");
}

#[test]
fn the_table_s_types_decide_how_text_is_read() {
    let scratch = Scratch::new();
    load(&scratch, "n,s\n1,x\n").unwrap();
    load(&scratch, "n,s\n2.0,1.50\n\"3\",NA\n").unwrap();
    for (text, remedy) in
        [("n\n4\nfive\n", "\"five\" is not of type long"), ("n\n4\n007\n", "--schema")]
    {
        let message = load(&scratch, text).unwrap_err();
        assert!(
            message.contains("in.csv, line 3, column `n`") && message.contains(remedy),
            "{message}"
        );
    }
    assert_table(&scratch, "n:long, s:string\n1|x\n2|1.50\n3|NA");
}

#[test]
fn a_type_does_not_widen_if_a_value_or_a_hash_would_change() {
    let (huge, keyed, real) = (Scratch::new(), Scratch::new(), Scratch::new());
    load(&huge, "n\n9007199254740993\n").unwrap();
    load(&keyed, "n\n1\n").unwrap();
    keyed.partition_by(&keys(&[hash_key("n", 4)]));
    keyed.database.clear_policy("T", PolicyKind::Partitioning).unwrap();
    for scratch in [&huge, &keyed] {
        assert!(load(scratch, "n\n0.5\n").unwrap_err().contains("line 2, column `n`"));
        let file = scratch.file(&batch([("n", reals(&[2.0, 0.5]))]));
        let message = scratch.ingest(&file, &IngestOptions::default()).unwrap_err().to_string();
        assert!(message.contains("row 2, column `n`"), "{message}");
        assert_eq!((scratch.schema().as_str(), scratch.count("true")), ("n:long", 1));
    }
    load(&real, "n\n0.5\n").unwrap();
    real.load(&batch([("n", longs([7]))]));
    assert!(
        real.ingest(&real.file(&batch([("n", longs([i64::MAX]))])), &IngestOptions::default())
            .is_err()
    );
    assert_table(&real, "n:real\n0.5\n7.0");
}

#[test]
fn a_decimal_gains_digits_without_losing_rows_to_old_bounds() {
    let scratch = Scratch::new();
    let decimal = |digits: i128, scale| -> ArrayRef {
        Arc::new(Decimal128Array::from(vec![digits]).with_precision_and_scale(5, scale).unwrap())
    };
    for column in [longs([2]), decimal(15, 1), decimal(125, 2)] {
        scratch.load(&batch([("d", column)]));
    }
    assert_eq!(scratch.sql("SELECT count(*) FROM T WHERE d >= CAST(1.3 AS DECIMAL(21, 2))"), ["2"]);
    assert_table(&scratch, "d:decimal\n1.25\n1.50\n2.00");
}

#[test]
fn nested_values_gain_fields_and_mix_with_json() {
    let scratch = Scratch::new();
    let bag = |name, values| batch([("bag", Arc::new(StructArray::from(batch([(name, values)]))))]);
    scratch.load(&bag("a", longs([1])));
    scratch.load(&bag("b", strings(["x"])));
    assert_eq!(scratch.dump(), "bag:dynamic\n{a: 1, b: null}\n{a: null, b: x}");
    scratch.load_bytes("in.json", r#"{"bag": {"a": [true]}}"#, &IngestOptions::default()).unwrap();
    assert_table(&scratch, "bag:dynamic\n{\"a\":1}\n{\"a\":[true]}\n{\"a\":null,\"b\":\"x\"}");
}

#[test]
fn text_and_epoch_numbers_in_parquet_can_be_the_time_column() {
    let scratch = Scratch::new();
    let read = ReadOptions {
        epoch: Some(EpochUnit::Milliseconds),
        zone: "+01:00".parse().ok(),
        ..ReadOptions::default()
    };
    let options = IngestOptions { time_column: Some("t".into()), read, ..IngestOptions::default() };
    for column in [strings(["2024-01-01 01:00"]), longs([1500]), micros([3_600_000_000])] {
        scratch.ingest(&scratch.file(&batch([("t", column)])), &options).unwrap();
    }
    assert_table(
        &scratch,
        "t:datetime\n1970-01-01T00:00:00Z\n1970-01-01T00:00:01.500Z\n2024-01-01T00:00:00Z",
    );
}

#[test]
fn folders_of_names_and_values_become_columns() {
    let scratch = Scratch::new();
    let root = scratch.folder.path().join("in");
    write_parquet(
        &root.join("day=2024-01-02/_site=a%2Fb/0.parquet"),
        &batch([("n", longs([1, 2]))]),
    );
    scratch.write("in/day=__HIVE_DEFAULT_PARTITION__/_site=007/n=9/0.csv", "n\n3\n");
    scratch.write("in/0.csv.md5", "x");
    scratch.ingest(&root, &IngestOptions::default()).unwrap();
    assert_table(
        &scratch,
        "n:long, day:datetime, _site:string\n1|2024-01-02T00:00:00Z|a/b\n2|2024-01-02T00:00:00Z|a/b\n3|null|007",
    );
}

#[test]
fn rejected_rows_are_written_out_whole_and_the_rest_load() {
    let scratch = Scratch::new();
    let rejects = scratch.folder.path().join("rejects.jsonl");
    let options = IngestOptions { rejects: Some(rejects.clone()), ..IngestOptions::default() };
    let text = "t,n\n2024-01-01T00:00:00.0000001Z,1\n0001-01-01,2\nshort\n";
    assert_eq!(scratch.load_bytes("a.csv", text, &options).unwrap().rejected, 2);
    scratch.load_bytes("b.jsonl", "{\"n\":3}\n{\"n\":\"x\"}\n{\"n\":4\n", &options).unwrap();
    scratch
        .ingest(
            &scratch
                .file(&batch([("t", times(&["2000-01-01", "9999-01-01"])), ("n", longs([5, 6]))])),
            &options,
        )
        .unwrap();
    assert_table(
        &scratch,
        "t:datetime, n:long\n2000-01-01T00:00:00Z|5\n2024-01-01T00:00:00.000000100Z|1\nnull|3",
    );

    let summary = |line: &str| {
        let row: Json = line.parse().unwrap();
        json!([row.get("Line").or(row.get("Row")), row["Column"], row["Record"]])
    };
    let expected = [
        json!([3, "t", "0001-01-01,2"]),
        json!([4, null, "short"]),
        json!([2, "n", "{\"n\":\"x\"}"]),
        json!([3, null, "{\"n\":4"]),
        json!([2, "t", "{\"t\":\"9999-01-01T00:00:00\",\"n\":6}"]),
    ];
    assert_eq!(
        fs::read_to_string(&rejects).unwrap().lines().map(summary).collect::<Vec<_>>(),
        expected
    );
    assert!(
        scratch.ingest(&rejects, &options).unwrap_err().to_string().contains("among the files")
    );
}

#[test]
fn precise_times_are_rejected_where_the_table_has_ancient_ones() {
    let scratch = Scratch::new();
    scratch.load(&batch([("t", times(&["1000-01-01"]))]));
    let options = IngestOptions {
        rejects: Some(scratch.folder.path().join("r")),
        ..IngestOptions::default()
    };
    let file =
        scratch.file(&batch([("t", Arc::new(TimestampNanosecondArray::from(vec![1_000, 1_001])))]));
    assert_eq!(scratch.ingest(&file, &options).unwrap().rejected, 1);
    assert_table(&scratch, "t:datetime\n1000-01-01T00:00:00Z\n1970-01-01T00:00:00.000001Z");
}
