//! Random data, policies, maintenance and filters against a list of rows in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Float64Array, Int32Array, RecordBatch, StringArray};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};
use windrow::{IngestOptions, Language, PolicyKind, Query, Timestamp};

use crate::support::{Scratch, batch, keys, longs, micros, range_key, rows_of};

const HOUR: i64 = 3_600_000_000;
const KEYS: [&str; 8] = ["", "a", "A", "b", "NULL", "é", "t1", "t2"];
const REALS: [f64; 6] = [-1.5, -0.0, 0.0, 3.0, f64::INFINITY, f64::NAN];
/// In the years 1 and 9999.
const STRAY_HOURS: [i64; 2] = [-17_259_000, 70_389_000];

#[derive(Debug, Clone)]
struct Row {
    id: i64,
    k: Option<String>,
    n: Option<i64>,
    x: Option<f64>,
    t: Option<i64>,
}

/// Rows whose values drift with their id, so that bounds differ between pages and extents.
fn rows(first_id: usize, count: usize, seed: u64) -> Vec<Row> {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let (oddness, tenants) =
        ([0.0, 0.001, 0.2][random.random_range(0..3)], [1, 4, 300][random.random_range(0..3)]);
    let rows = (0..count).map(|index| {
        let mut odd = || random.random_bool(oddness);
        let (nulls, is_odd) = ([odd(), odd(), odd(), odd()], odd());
        let (drift, pick) = ((index * 8 / count) as i64, random.random_range(0..1000_usize));
        let hour = if is_odd { STRAY_HOURS[pick % 2] } else { drift * 12 - 48 + pick as i64 % 12 };
        Row {
            id: (first_id + index) as i64,
            k: (!nulls[0]).then(|| {
                if pick % 3 == 0 {
                    KEYS[pick % 8].to_owned()
                } else {
                    format!("t{}", pick % tenants)
                }
            }),
            n: (!nulls[1]).then_some(drift - 4 + pick as i64 % 2),
            x: (!nulls[2]).then_some(if is_odd {
                REALS[pick % 6]
            } else {
                REALS[drift as usize / 2]
            }),
            t: (!nulls[3]).then_some(hour * HOUR),
        }
    });
    rows.collect()
}

/// With `narrow`, `n` is an int and `x` is left out, so that the schema varies between loads.
fn to_batch(rows: &[Row], narrow: bool) -> RecordBatch {
    let ints = || Arc::new(rows.iter().map(|row| row.n.map(|n| n as i32)).collect::<Int32Array>());
    let all = batch([
        ("id", longs(rows.iter().map(|row| row.id))),
        ("k", Arc::new(rows.iter().map(|row| row.k.as_deref()).collect::<StringArray>())),
        ("n", if narrow { ints() } else { longs(rows.iter().map(|row| row.n)) }),
        ("t", micros(rows.iter().map(|row| row.t))),
        ("x", Arc::new(rows.iter().map(|row| row.x).collect::<Float64Array>())),
    ]);
    if narrow { all.project(&[0, 1, 2, 3]).unwrap() } else { all }
}

#[derive(Debug, Clone, PartialEq, PartialOrd)]
enum Value {
    K(String),
    N(i64),
    X(f64),
    T(i64),
}

impl Value {
    fn column(&self) -> &'static str {
        match self {
            Self::K(_) => "k",
            Self::N(_) => "n",
            Self::X(_) => "x",
            Self::T(_) => "t",
        }
    }

    fn text(&self, language: Language) -> String {
        match (self, language) {
            (Self::K(text), _) => format!("'{text}'"),
            (Self::N(number), _) => number.to_string(),
            (Self::X(real), _) => format!("{real:?}"),
            (Self::T(time), Language::Kql) => {
                format!("datetime({})", Timestamp::from_micros(*time))
            }
            (Self::T(time), Language::Sql) => {
                format!("TIMESTAMP '{}'", Timestamp::from_micros(*time))
            }
        }
    }

    /// The row's value in this value's column.
    fn of(&self, row: &Row, language: Language) -> Option<Self> {
        match self {
            Self::K(_) => {
                row.k.clone().or((language == Language::Kql).then(String::new)).map(Self::K)
            }
            Self::N(_) => row.n.map(Self::N),
            Self::X(_) => row.x.map(Self::X),
            Self::T(_) => row.t.map(Self::T),
        }
    }
}

#[derive(Debug, Clone)]
enum Filter {
    Compare(&'static str, Value),
    In(Vec<Value>),
    IsNull(Value),
    Not(Box<Filter>),
    And(Box<Filter>, Box<Filter>),
    Or(Box<Filter>, Box<Filter>),
}

impl Filter {
    fn text(&self, language: Language) -> String {
        match (self, language) {
            (Self::Compare("==", value), Language::Sql) => {
                Self::Compare("=", value.clone()).text(language)
            }
            (Self::Compare(op, value), _) => {
                format!("{} {op} {}", value.column(), value.text(language))
            }
            (Self::In(values), _) => {
                let list: Vec<String> = values.iter().map(|value| value.text(language)).collect();
                format!("{} in ({})", values[0].column(), list.join(", "))
            }
            (Self::IsNull(like), Language::Kql) => format!("isnull({})", like.column()),
            (Self::IsNull(like), Language::Sql) => format!("{} IS NULL", like.column()),
            (Self::Not(inner), _) => format!("not({})", inner.text(language)),
            (Self::And(a, b), _) => format!("({}) and ({})", a.text(language), b.text(language)),
            (Self::Or(a, b), _) => format!("({}) or ({})", a.text(language), b.text(language)),
        }
    }

    /// `None` is null.
    fn holds(&self, row: &Row, language: Language) -> Option<bool> {
        let either = |a: &Self, b: &Self, decisive: bool| match (
            a.holds(row, language),
            b.holds(row, language),
        ) {
            (Some(one), _) | (_, Some(one)) if one == decisive => Some(decisive),
            (a, b) => a.and(b),
        };
        match self {
            Self::Compare(op, value) => match (value.of(row, language), language, *op) {
                (None, Language::Kql, "==" | "!=") => Some(*op == "!="),
                (None, ..) => None,
                (Some(Value::X(nan)), Language::Sql, _) if nan.is_nan() => {
                    Some(matches!(*op, "!=" | ">" | ">="))
                }
                (Some(found), _, "==") => Some(found == *value),
                (Some(found), _, "!=") => Some(found != *value),
                (Some(found), _, "<") => Some(found < *value),
                (Some(found), _, "<=") => Some(found <= *value),
                (Some(found), _, ">") => Some(found > *value),
                (Some(found), ..) => Some(found >= *value),
            },
            Self::In(values) => {
                let each = values
                    .iter()
                    .map(|value| Self::Compare("==", value.clone()).holds(row, language));
                each.collect::<Option<Vec<bool>>>().map(|each| each.contains(&true))
            }
            Self::IsNull(like) => Some(like.of(row, language).is_none()),
            Self::Not(inner) => inner.holds(row, language).map(|holds| !holds),
            Self::And(a, b) => either(a, b, false),
            Self::Or(a, b) => either(a, b, true),
        }
    }
}

fn filter() -> impl Strategy<Value = Filter> {
    let k = select(&KEYS[..]).prop_map(|key| Value::K(key.to_owned())).boxed();
    let n = (-5..6_i64).prop_map(Value::N).boxed();
    let x = select(&REALS[..4]).prop_map(Value::X).boxed();
    let t = prop_oneof![4 => (-5..5_i64).prop_map(|half_days| half_days * 12), 1 => select(&STRAY_HOURS[..])];
    let t = t.prop_map(|hour| Value::T(hour * HOUR)).boxed();
    let ordered = prop_oneof![n.clone(), x.clone(), t.clone()].boxed();
    let compare = |ops: &'static [&str], values: BoxedStrategy<Value>| {
        (select(ops), values).prop_map(|(op, value)| Filter::Compare(op, value))
    };
    let test = prop_oneof![
        3 => compare(&["==", "==", "!="], k.clone()),
        5 => compare(&["==", "!=", "<", "<=", ">", ">="], ordered.clone()),
        2 => prop_oneof![vec(k.clone(), 1..6), vec(n, 1..6), vec(x, 1..6), vec(t, 1..6)].prop_map(Filter::In),
        1 => prop_oneof![k, ordered].prop_map(Filter::IsNull),
    ];
    test.prop_recursive(3, 6, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| Filter::Not(inner.into())),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Filter::And(a.into(), b.into())),
            (inner.clone(), inner).prop_map(|(a, b)| Filter::Or(a.into(), b.into())),
        ]
    })
}

#[derive(Debug, Clone)]
enum Step {
    Load { rows: usize, seed: u64, narrow: bool, partition: bool },
    Set(PolicyKind, Json),
    ClearPolicy,
    Partition,
    Merge,
}

fn partitioning() -> impl Strategy<Value = Step> {
    let hash = (select(&["k", "k", "n"][..]), 2..6_u32, 1..3_u32).prop_map(|(column, count, seed)| {
        let properties = json!({"MaxPartitionCount": count, "Seed": seed});
        match (column, seed) {
            ("k", 2) => json!({"ColumnNames": ["k", "n"], "Kind": "MultiHash", "Properties": properties}),
            _ => json!({"ColumnName": column, "Kind": "Hash", "Properties": properties}),
        }
    });
    let range = (select(&["1d", "36h", "30d"][..]), any::<bool>()).prop_map(|(size, overrides)| {
        let mut key = range_key("t", size);
        key["Properties"]["OverrideCreationTime"] = json!(overrides);
        key
    });
    (hash, range, select(&[0..1, 0..1, 1..2, 0..2][..]), select(&[0, 1][..])).prop_map(
        |(hash, range, used, most)| {
            let mut policy = keys(&[hash, range][used]);
            policy["MaxRowCountPerOperation"] = json!(most);
            Step::Set(PolicyKind::Partitioning, policy)
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let load =
        (prop_oneof![3 => 0..60_usize, 1 => 9_000..14_000_usize], any::<(u64, bool, bool)>());
    prop_oneof![
        5 => load.prop_map(|(rows, (seed, narrow, partition))| Step::Load { rows, seed, narrow, partition }),
        2 => partitioning(),
        1 => select(&[700, 5000][..]).prop_map(|rows| Step::Set(PolicyKind::Sharding, json!({"MaxRowCount": rows}))),
        1 => any::<bool>().prop_map(|allow| Step::Set(PolicyKind::Merge, json!({"AllowRebuild": allow}))),
        1 => Just(Step::Set(PolicyKind::Index, json!({"BloomFilterColumns": ["k", "n"]}))),
        1 => Just(Step::ClearPolicy),
        3 => Just(Step::Partition),
        3 => Just(Step::Merge),
    ]
}

fn apply(scratch: &Scratch, model: &mut Vec<Row>, step: &Step) {
    let database = &scratch.database;
    match *step {
        Step::Load { rows: count, seed, narrow, partition } => {
            let mut new = rows(model.len(), count, seed);
            let partition =
                partition && database.policy("T", PolicyKind::Partitioning).unwrap().is_some();
            let options = IngestOptions { partition, ..IngestOptions::default() };
            scratch.ingest(&scratch.file(&to_batch(&new, narrow)), &options).unwrap();
            new.iter_mut().filter(|_| narrow).for_each(|row| row.x = None);
            model.extend(new);
        }
        Step::Set(kind, ref policy) => scratch.set_policy(kind, policy),
        Step::ClearPolicy => database.clear_policy("T", PolicyKind::Partitioning).unwrap(),
        Step::Partition => drop(database.partition(None).unwrap()),
        Step::Merge => drop(database.merge(None).unwrap()),
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn check(scratch: &Scratch, query: Query, expected: Vec<String>) {
    let expected = sorted(expected);
    for query in [query, query.without_pruning()] {
        assert!(sorted(rows_of(&scratch.database, query)) == expected, "wrong answer to {query:?}");
    }
}

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("null".to_owned(), |value| value.to_string())
}

fn check_filter(scratch: &Scratch, model: &[Row], filter: &Filter) {
    let kept = |language| model.iter().filter(move |row| filter.holds(row, language) == Some(true));
    let sql = format!("SELECT id FROM T WHERE {}", filter.text(Language::Sql));
    check(scratch, Query::sql(&sql), kept(Language::Sql).map(|row| row.id.to_string()).collect());

    let kql = format!("T | where {}", filter.text(Language::Kql));
    let mut groups: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    kept(Language::Kql)
        .for_each(|row| groups.entry(row.k.as_deref().unwrap_or("")).or_default().push(row));
    let summaries = groups.iter().map(|(key, rows)| {
        let (sum, last) = (rows.iter().map(|row| row.id).sum::<i64>(), rows[rows.len() - 1]);
        format!("{key}|{}|{sum}|{}|{}", rows.len(), last.id, or_null(last.n))
    });
    check(
        scratch,
        Query::kql(&format!("{kql} | summarize count(), sum(id), arg_max(id, n) by k")),
        summaries.collect(),
    );

    // These two take the scan's ways with sorted keys.
    let counts = groups
        .iter()
        .map(|(key, rows)| format!("{key}|{}", rows.iter().filter_map(|row| row.n).sum::<i64>()));
    check(scratch, Query::kql(&format!("{kql} | summarize sum(n) by k")), counts.collect());
    let latest = groups.iter().map(|(key, rows)| {
        format!(
            "{key}|{}",
            or_null(rows.iter().filter_map(|row| row.t).max().map(Timestamp::from_micros))
        )
    });
    check(scratch, Query::kql(&format!("{kql} | summarize arg_max(t) by k")), latest.collect());

    let mut times: Vec<Option<i64>> = kept(Language::Kql).map(|row| row.t).collect();
    times.sort();
    let latest = times.iter().rev().take(7).map(|time| or_null(time.map(Timestamp::from_micros)));
    check(scratch, Query::kql(&format!("{kql} | top 7 by t | project t")), latest.collect());
}

proptest! {
    #![proptest_config(crate::support::seeded(24))]

    #[test]
    fn rows_are_conserved_and_answers_match_the_model(first in partitioning(), steps in vec((step(), filter()), 4..10)) {
        let (scratch, mut model) = (Scratch::new(), rows(0, 20, 0));
        scratch.load(&to_batch(&model, false));
        apply(&scratch, &mut model, &first);
        for (step, filter) in &steps {
            apply(&scratch, &mut model, step);
            check_filter(&scratch, &model, filter);
        }
        scratch.database.maintain(None).unwrap();
        assert_eq!(scratch.database.maintain(None).unwrap(), []);
        let line = |Row { id, k, n, x, t }: &Row| {
            let (x, t) = (x.map(|x| format!("{x:?}")), t.map(Timestamp::from_micros));
            format!("{id}|{}|{}|{}|{}", or_null(k.as_ref()), or_null(*n), or_null(t), or_null(x))
        };
        check(&scratch, Query::sql("SELECT * FROM T"), model.iter().map(line).collect());
        scratch.verify();
    }
}
