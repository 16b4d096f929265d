//! The report, the history that it reads, and the page that shows it.

use std::sync::Arc;

use serde_json::json;
use windrow::{Database, IngestOptions, Options, Query, Timespan, Timestamp};
use windrow_advisor::{Subject, Workload, advise, report};

use crate::support::{Case, assert_notes, noise, rows, text, times};

const MARKUP: &str = "</text><script>alert(1)</script>";

/// `a` is in partition 6 of 8, and has half of the rows.
fn tenants() -> Case {
    let tenant = |row: u64| match row % 4 {
        0 | 1 => "a".to_owned(),
        2 => MARKUP.to_owned(),
        _ => format!("t{}", noise(row, 1) % 200),
    };
    Case::new([
        ("At", times(4000, |row| row as i64 * 60_000_000)),
        ("<Tenant>", text(4000, tenant)),
    ])
}

fn ask(database: &Database, text: &str) {
    database.query(Query::kql(text)).unwrap().for_each(drop);
}

#[test]
fn the_report_finds_heavy_keys_hot_partitions_and_fan_outs() {
    let case = tenants();
    let database = case.partitioned("<Tenant>", 8);
    // A later load, which is not partitioned yet, has rows of one tenant only.
    let later =
        Options { clock: Arc::new(|| Timestamp::now() + Timespan::hours(2)), ..Options::default() };
    let burst = Case::new([("<Tenant>", text(100, |_| "World".to_owned()))]);
    Database::open(&case.folder.path().join("db"), later)
        .unwrap()
        .ingest("T", &burst.files, &IngestOptions::default())
        .unwrap();
    for text in
        ["T | where ['<Tenant>'] == 'a' | count", "T | summarize max(At)", "T | summarize max(At)"]
    {
        ask(&database, text);
    }

    let findings = report(&database, "T").unwrap();
    let partitions = rows(&findings, 0);
    assert_eq!(partitions.iter().map(|row| row["RowCount"].as_u64().unwrap()).sum::<u64>(), 4100);
    let heat =
        |name: &str| partitions.iter().map(|row| row[name].as_f64().unwrap()).collect::<Vec<_>>();
    assert_eq!(heat("QueryHeat"), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!(heat("LoadHeat"), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    assert_eq!(
        rows(&findings, 1)[0],
        json!({"Key": "a", "Partition": 6, "RowCount": 2000, "RowShare": 0.4878})
    );
    let [fan_out] = &rows(&findings, 2)[..] else { panic!("not one fan-out") };
    assert_eq!(
        json!([fan_out["Query"], fan_out["Runs"], fan_out["MeanRowsScanned"]]),
        json!(["T | summarize max(At)", 2, 4100])
    );
    assert_notes(&findings, "Hot partition: 6 has 100% of the time");
    assert_notes(&findings, "Hot partition: 7 has 100% of the rows");
}

#[test]
fn a_page_keeps_keys_as_text_and_needs_nothing_else() {
    let case = tenants();
    let database = case.partitioned("<Tenant>", 8);
    ask(&database, &format!("T | where isnull(At) // {MARKUP}"));
    let advice = advise(Subject::Table(&database, "T"), &Workload::default()).unwrap().findings;
    for (findings, charts) in [(report(&database, "T").unwrap(), 3), (advice, 2)] {
        let page = findings.html().unwrap();
        assert!(
            page.contains("&lt;Tenant&gt;")
                && !page.contains("<Tenant>")
                && !page.contains("<script")
        );
        assert_eq!(page.matches("<svg").count(), charts);
        assert!(
            !page.replace("http://www.w3.org/2000/svg", "").contains("http:")
                && !page.contains("src=")
        );
    }
}

#[test]
fn the_history_is_bounded_and_can_be_switched_off() {
    let case = tenants();
    let silent = case.load(Options { history: false, ..Options::default() });
    ask(&silent, "T | count");
    assert_eq!(silent.history("T").len(), 0);

    let database = Database::open(&case.folder.path().join("db"), Options::default()).unwrap();
    let padding = " ".repeat(16_000);
    (0..600).for_each(|number| ask(&database, &format!("T | count //{padding}{number}")));
    let kept = database.history("T");
    assert!(
        (250..=525).contains(&kept.len()) && kept[kept.len() - 1].text.ends_with("599"),
        "{}",
        kept.len()
    );
}
