//! What `tune` and `bench` count and model. Their timings are not tested.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use windrow::{Database, Options, Sample, Timespan};
use windrow_advisor::{BenchOptions, Findings, TuneOptions, bench, bench_generated, tune};

use crate::support::{Case, assert_notes, longs, noise, rows, text, times, workload};

const ROWS: u64 = 8000;
const BRIEFLY: BenchOptions = BenchOptions { period: Duration::ZERO };

fn devices() -> Case {
    Case::new([
        ("At", times(ROWS, |row| row as i64)),
        ("Device", text(ROWS, |row| format!("d'\\{}", noise(row, 1) % 400))),
        ("Value", longs(ROWS, |row| noise(row, 2) % 100)),
    ])
}

fn tuned(database: &Database, query: &str, nodes: usize, sample_rows: u64) -> Findings {
    let options = TuneOptions { key: "Device".into(), counts: vec![16, 4], nodes, sample_rows };
    tune(database, "T", &workload(&[query]), &options, TempDir::new().unwrap().path()).unwrap()
}

fn values(findings: &Findings, name: &str) -> Json {
    rows(findings, 0).iter().map(|row| row[name].clone()).collect()
}

#[test]
fn tune_tries_each_setting_and_leaves_the_table_alone() {
    let case = devices();
    let database = case.load(Options::default());
    let commit = database.snapshot().unwrap().commit();
    let findings =
        tuned(&database, r"T | where Device == @'d''\7' | summarize avg(Value)", 1, ROWS);
    assert_eq!(values(&findings, "MaxPartitionCount"), json!([4, 4, 16, 16]));
    assert_eq!(
        values(&findings, "Mode"),
        json!(["Uniform", "ByPartition", "Uniform", "ByPartition"])
    );
    assert_eq!(values(&findings, "Extents"), json!([4, 4, 16, 16]));
    assert_eq!(values(&findings, "ExtentsScanned"), json!([1.0, 1.0, 1.0, 1.0]));
    assert_eq!(rows(&findings, 0).iter().filter(|row| row["Recommended"] == true).count(), 1);
    assert_notes(&findings, "measured on this machine, on all 8,000 rows");
    assert_eq!((database.snapshot().unwrap().commit(), database.history("T").len()), (commit, 0));
}

#[test]
fn a_sample_keeps_the_extents_of_each_partition_and_the_modes_differ_on_a_cluster() {
    let case = devices();
    let load = |day| {
        case.load(Options {
            clock: Arc::new(move || Sample::START + Timespan::days(day)),
            ..Options::default()
        })
    };
    let [.., database] = [0, 2, 4].map(load);
    let findings = tuned(&database, "T | summarize max(Value) by Device", 4, ROWS);
    assert_notes(&findings, "on a 33% sample");
    assert_eq!(values(&findings, "Extents"), json!([12, 12, 48, 48]));
    for row in rows(&findings, 0) {
        let by_partition = row["Mode"] == "ByPartition";
        assert_eq!(row["ModelledShuffleBytes"] == 0, by_partition, "{row}");
        assert!(!by_partition || row["ModelledByteBalance"].as_f64() < Some(1.5), "{row}");
        assert!(by_partition || row["Recommended"] == false, "{row}");
    }
}

#[test]
fn tune_refuses_a_wrong_key_or_query_before_it_copies() {
    let (case, scratch) = (devices(), TempDir::new().unwrap());
    let database = case.load(Options::default());
    for (key, count, query, expected) in [
        ("Devise", 4, "T", "did you mean `Device`?"),
        ("Device", 1, "T", "--counts must be"),
        ("Device", 4, "T | wher 1", "the query from line 1"),
        ("Device", 4, "// none", "there are no queries that read T"),
    ] {
        let options =
            TuneOptions { key: key.into(), counts: vec![count], nodes: 1, sample_rows: ROWS };
        let message = tune(&database, "T", &workload(&[query]), &options, scratch.path())
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bench_compares_three_layouts_on_built_in_or_given_queries() {
    let case = devices();
    let database = case.partitioned("Device", 8);
    let run = |workload| bench(&database, "T", workload, BRIEFLY, TempDir::new().unwrap().path());

    let built_in = run(None).unwrap();
    assert_eq!(
        values(&built_in, "ExtentsScanned"),
        json!([1.0, 8.0, 1.0, 8.0, 8.0, 1.0, 8.0, 8.0, 1.0])
    );
    assert_eq!(values(&built_in, "Answers"), json!(["equal"; 9].to_vec()));
    let read = values(&built_in, "BytesRead");
    assert!(read[0].as_u64().unwrap() * 4 < read[1].as_u64().unwrap());

    let arbitrary = workload(&["T | take 3"]);
    assert_eq!(
        values(&run(Some(&arbitrary)).unwrap(), "Answers")[2],
        "same count; the query may pick among rows"
    );
    let chancy =
        windrow_advisor::Workload::parse("SELECT sum(random()) FROM T", windrow::Language::Sql);
    assert!(run(Some(&chancy)).unwrap_err().to_string().contains("gives another answer"));
}

#[test]
fn bench_without_a_table_runs_the_four_suites() {
    let findings =
        bench_generated(3000, &Options::default(), BRIEFLY, TempDir::new().unwrap().path())
            .unwrap();
    let laid_out = rows(&findings, 0)
        .into_iter()
        .step_by(3)
        .map(|row| json!([row["Query"], row["ExtentsScanned"]]));
    let expected = json!([
        ["Tenant filter", 1.0],
        ["Nothing to prune", 128.0],
        ["Device aggregation", 128.0],
        ["Backfill by time", 1.0]
    ]);
    assert_eq!(laid_out.collect::<Json>(), expected);
}
