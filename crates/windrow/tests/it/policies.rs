//! Reading policies as people write them, and the ready ones in policies/.

use serde_json::json;
use windrow::{IngestOptions, Policy, PolicyKind, Query, Sample};

use crate::support::{Scratch, batch, hash_key, keys, longs, micros, range_key, strings};

const KUSTO: &str = r#"{"PartitionKeys": [
  {"ColumnName": "k", "Kind": "Hash", "Properties":
    {"Function": "XxHash64", "MaxPartitionCount": 64, "Seed": 7, "PartitionAssignmentMode": "ByPartition"}},
  {"ColumnName": "t", "Kind": "UniformRange", "Properties":
    {"Reference": "2021-01-01T00:00:00Z", "RangeSize": "7.00:00:00", "OverrideCreationTime": true}}],
 "EffectiveDateTime": "2024-03-01T00:00:00Z",
 "MinRowCountPerOperation": 1, "MaxRowCountPerOperation": 2, "MaxOriginalSizePerOperation": 3}"#;

fn parse(text: &str) -> Result<Policy, String> {
    Policy::parse(PolicyKind::Partitioning, text).map_err(|error| error.to_string())
}

#[test]
fn a_policy_prints_as_kusto_does() {
    assert_eq!(parse(KUSTO).unwrap().to_json(), KUSTO.parse::<serde_json::Value>().unwrap());
}

#[test]
fn pasted_forms_read_as_the_clean_one() {
    for pasted in [
        format!(".alter table T policy partitioning ```\r\n{KUSTO}\r\n```"),
        format!(".alter table T policy partitioning @'{KUSTO}'"),
        json!({"PolicyName": "DataPartitioningPolicy", "EntityName": "[D].[T]", "Policy": KUSTO})
            .to_string(),
        KUSTO.replace("}}]", "},}, // the range key\n]"),
        KUSTO
            .replace("ByPartition", "Default")
            .replace("MaxPartitionCount\": 64", "maxPartitionCount\": \"64\""),
        KUSTO
            .replace("7.00:00:00", "7d")
            .replace("03-01T00:00:00Z", "03-01")
            .replace(":00Z", ":00.0000000"),
    ] {
        assert_eq!(parse(&pasted), parse(KUSTO), "{pasted}");
    }
}

#[test]
fn a_wrong_policy_is_refused_with_the_field_the_value_and_the_choices() {
    for (right, wrong, expected) in [
        (
            ": 64",
            ": 4096",
            "PartitionKeys[0].Properties.MaxPartitionCount is 4096, but must be a whole number from 2 to 2048",
        ),
        (": 64", ": 1", "MaxPartitionCount is 1, but must be"),
        ("\"Seed\": 7", "\"Seed\": -1", "Seed is -1, but must be a whole number, 1 or more"),
        ("XxHash64", "Md5", "Function is \"Md5\", but must be \"XxHash64\""),
        (
            "ByPartition",
            "ByPartiton",
            "must be \"Uniform\" or \"ByPartition\" or \"Default\"; did you mean \"ByPartition\"?",
        ),
        (
            "UniformRange",
            "Range",
            "PartitionKeys[1].Kind is \"Range\", but must be \"Hash\" or \"UniformRange\"",
        ),
        ("7.00:00:00", "00:00:00", "RangeSize is \"00:00:00\", but must be a timespan"),
        ("2024-03-01T00:00:00Z", "soon", "EffectiveDateTime is \"soon\", but must be a datetime"),
        (
            "MaxPartitionCount",
            "MaxPartitonCount",
            "is not a field of this policy; did you mean `MaxPartitionCount`?",
        ),
        (
            "EffectiveDateTime",
            "AllowMerge",
            "it belongs to the merge policy, which needs --kind merge",
        ),
        ("\"ColumnName\": \"k\",", "", "PartitionKeys[0].ColumnName is missing"),
        ("Operation\": 1", "Operation\": 5", "MinRowCountPerOperation is 5, but must be at most"),
        ("\"Seed\": 7,", "\"Seed\": 7", "line 3"),
    ] {
        let message = parse(&KUSTO.replace(right, wrong)).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    assert!(
        parse(&keys(&[]).to_string())
            .unwrap_err()
            .contains("one Hash key, one UniformRange key, or one of each")
    );
    assert!(
        parse(&keys(&[hash_key("a", 2), hash_key("b", 2)]).to_string())
            .unwrap_err()
            .contains("a kind not used before")
    );
    assert!(parse(&"{\"a\":".repeat(100_000)).unwrap_err().contains("over 100 objects"));
}

#[test]
fn a_key_must_be_a_column_of_a_suitable_type() {
    let scratch = Scratch::new();
    scratch.load(&batch([("tenant", strings(["a"])), ("n", longs([1])), ("t", micros([1]))]));
    for (key, expected) in [
        (hash_key("Tenant", 2), "there is no column `Tenant`; did you mean `tenant`?"),
        (
            hash_key("t", 2),
            "that column is datetime and the key must be string, guid, int or long; the suitable columns are tenant, n",
        ),
        (range_key("n", "1d"), "that column is long and the key must be datetime"),
    ] {
        let policy = Policy::from_json(PolicyKind::Partitioning, &keys(&[key])).unwrap();
        let message = scratch.database.set_policy("T", &policy).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(scratch.database.policy("T", PolicyKind::Partitioning).unwrap(), None);
}

#[test]
fn each_ready_policy_makes_the_forecast_extents_and_prunes_its_query() {
    let sample = Sample { rows: 6000, days: 2, out_of_order: 0.5, ..Sample::default() };
    let (tenant, day) =
        (format!("TenantId == '{}'", sample.tenant_id(1)), "Timestamp >= datetime(2026-01-02)");
    for (policy, filter, extents) in [
        (include_str!("../../../../policies/tenant-filter.json"), tenant.clone(), 128),
        (
            include_str!("../../../../policies/device-aggregation.json"),
            "DeviceId == 'dev-0000050'".to_owned(),
            128,
        ),
        (include_str!("../../../../policies/backfill-by-day.json"), day.to_owned(), 2),
        (
            include_str!("../../../../policies/hash-plus-day.json"),
            format!("{tenant} and {day}"),
            256,
        ),
    ] {
        let scratch = Scratch::new();
        let files = sample.write(&scratch.folder.path().join("in"), &scratch.options).unwrap();
        scratch.ingest(&files[0], &IngestOptions::default()).unwrap();
        scratch.database.set_policy("T", &parse(policy).unwrap()).unwrap();
        let forecast = scratch.database.forecast("T").unwrap().unwrap();
        assert!(forecast.to_string().contains("These extents are tiny"));
        scratch.database.maintain(None).unwrap();
        let explanation =
            scratch.database.explain(Query::kql(&format!("T | where {filter}")), false).unwrap();
        assert_eq!(
            (forecast.totals.extents, explanation.extents_total, explanation.extents_scanned),
            (extents, extents, 1)
        );
    }
}
