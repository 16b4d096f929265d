//! Kusto's shapes. `.ci/check_server.py` tries them with Kusto's own clients.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use crate::support::{FULL, Running};

#[test]
fn each_version_has_its_tables_and_each_answer_its_cost() {
    let server = Running::new();
    assert_eq!(
        server.command(".create table T (n: long)").json()["Tables"].as_array().unwrap().len(),
        1
    );
    assert_eq!(server.ingest("csv", "1\n2").json()["Tables"][0]["Rows"], json!([[2]]));

    let v1 = server.send(
        "/v1/rest/query?db=default&csl=T%7Ccount",
        &[FULL, ("x-ms-client-request-id", "mine")],
        "",
    );
    let first = json!({
        "TableName": "Table_0",
        "Columns": [{"ColumnName": "Count", "DataType": "Int64", "ColumnType": "long"}],
        "Rows": [[2]],
    });
    assert_eq!(v1.json()["Tables"][0], first);
    assert_eq!(v1.json()["Tables"][3]["Rows"][2][1], "QueryStatus");
    let header = |name: &str| v1.headers[name].to_str().unwrap();
    assert_eq!(
        ["x-ms-client-request-id", "x-ms-request-charge", "x-windrow-rows-scanned"].map(header),
        ["mine", "1.00", "2"]
    );

    let frames = server.query("T | render barchart with (title='A')").json();
    let kinds = frames
        .as_array()
        .unwrap()
        .iter()
        .map(|frame| frame.get("TableKind").unwrap_or(&frame["FrameType"]).clone());
    assert_eq!(
        Json::from_iter(kinds),
        json!([
            "DataSetHeader",
            "QueryProperties",
            "PrimaryResult",
            "QueryCompletionInformation",
            "DataSetCompletion"
        ])
    );
    assert!(
        frames[1]["Rows"][0][2]
            .as_str()
            .unwrap()
            .starts_with(r#"{"Visualization":"barchart","Title":"A""#)
    );
}

#[test]
fn properties_come_as_an_object_or_as_its_text() {
    let server = Running::new();
    let text = "declare query_parameters(n: long, s: string, t: datetime); print n, s, t";
    let properties = json!({"Parameters": {"n": 7, "s": "'; x", "t": "datetime(2024-01-02)"}, "Options": {"servertimeout": "0:02:00"}});
    for properties in [properties.to_string().into(), properties] {
        assert_eq!(
            server.ask("/v2/rest/query", text, properties).rows(),
            json!([[7, "'; x", "2024-01-02T00:00:00Z"]])
        );
    }
    let sql = "SELECT DATE '2024-01-02', CAST(1.5 AS DECIMAL(5, 2)), INTERVAL '1 day', NULL, [1], CAST(0.5 AS FLOAT)";
    let answer = server.ask("/v2/rest/query", sql, json!({"Options": {"query_language": "sql"}}));
    assert_eq!(
        answer.rows(),
        json!([["2024-01-02T00:00:00Z", "1.50", "1.00:00:00", null, [1], 0.5]])
    );
}

#[test]
fn a_wrong_request_is_a_400_that_says_why() {
    let server = Running::new();
    server.command(".create table T (n: long)");
    let with_option =
        |options: Json| server.ask("/v2/rest/query", "T", json!({"Options": options}));
    for (answer, part) in [
        (server.query("Missing"), "Semantic error: line 1, column 1: there is no table `Missing`"),
        (server.query("T | where"), "Syntax error: line 1"),
        (server.query(".drop table T"), "send it to /v1/rest/mgmt"),
        (server.send("/v2/rest/query", &[FULL], "T | count"), "a request is JSON like"),
        (
            server.send("/v2/rest/query", &[FULL], r#"{"db": "other", "csl": "T"}"#),
            "this server's is `default`",
        ),
        (with_option(json!({"query_now": "2020-01-01"})), "does not support"),
        (with_option(json!({"servertimeout": "soon"})), "must be a timespan"),
        (server.ingest("csv", "1\nx"), "line 2, column `n`"),
        (server.ingest("json", r#"{"m": 1}"#), "`m`"),
        (server.ingest("avro", "x"), "Windrow reads csv"),
        (server.ingest("parquet", "x"), "not a readable Parquet file"),
        (server.ingest("csv", b"\x1F\x8B\x08"), "not whole gzip"),
        (server.ingest("json&mappingName=m", "{}"), "no ingestion mappings"),
        (
            server.send("/v1/rest/ingest/default/U?streamFormat=csv", &[FULL], "1"),
            "there is no table `U`",
        ),
    ] {
        assert!(answer.status == 400 && answer.message().contains(part), "{part}: {}", answer.text);
        assert!(!answer.message().contains("--rejects"), "{}", answer.text);
    }
    assert_eq!(server.query("T | count").rows(), json!([[0]]));
}

#[test]
fn a_long_result_streams_and_a_truncated_one_ends_in_an_error() {
    let server = Running::new();
    let range = "range x from 1 to 100000 step 1";
    let whole = server.query(range);
    assert_eq!(
        (whole.rows()[99_999].clone(), whole.headers.get("content-length")),
        (json!([100_000]), None)
    );

    for limit in ["truncationmaxrecords=2", "truncationmaxsize=5"] {
        let cut = server.query(&format!("set {limit}; {range}"));
        assert_eq!(cut.rows()[2]["OneApiErrors"][0]["error"]["code"], "LimitsExceeded");
        assert_eq!(cut.json()[4]["HasErrors"], true);
    }
    let taken =
        server.ask("/v2/rest/query", range, json!({"Options": {"query_take_max_records": 1}}));
    assert_eq!((taken.rows(), taken.json()[4]["HasErrors"].clone()), (json!([[1]]), json!(false)));
}

#[test]
fn racing_loads_each_get_their_own_outcome() {
    let server = Running::new();
    server.command(".create table T (n: long)");
    let send = |n: u64| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        let value = if n.is_multiple_of(10) { "x".to_owned() } else { n.to_string() };
        write!(
            gzip,
            "{}",
            if n.is_multiple_of(3) { json!({"n": value}).to_string() } else { value }
        )
        .unwrap();
        server
            .ingest(if n.is_multiple_of(3) { "multijson" } else { "csv" }, gzip.finish().unwrap())
            .status
    };
    let statuses = std::thread::scope(|scope| {
        let threads = Vec::from_iter((1..=40).map(|n| scope.spawn(move || send(n))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert_eq!(statuses, Vec::from_iter((1..=40).map(|n| if n % 10 == 0 { 400 } else { 200 })));
    assert_eq!(server.query("T | summarize count(), sum(n)").rows(), json!([[36, 720]]));
    server.await_metric(r#"windrow_rows{table="T"} 36.0"#);
}
