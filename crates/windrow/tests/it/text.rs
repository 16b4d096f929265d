//! Delimited text and JSON as people save them.

use std::io::Write;

use windrow::{DateOrder, DecimalMark, EpochUnit, Header, IngestOptions, ReadOptions};

use crate::support::Scratch;

const CLEAN: &str = "At,Tenant,Count,Price\n\
    2024-05-13T10:00:00Z,acme,1200,1234.5\n\
    2024-05-02T11:30:00Z,\"Zoë, Inc\",,0.25\n";
const TABLE: &str = "At:datetime, Tenant:string, Count:long, Price:real\n\
    2024-05-02T11:30:00Z|Zoë, Inc|null|0.25\n\
    2024-05-13T10:00:00Z|acme|1200|1234.5";

/// The table that one file makes, or why it is refused.
fn loaded(name: &str, bytes: impl AsRef<[u8]>, read: ReadOptions) -> String {
    let scratch = Scratch::new();
    match scratch.load_bytes(name, bytes, &IngestOptions { read, ..IngestOptions::default() }) {
        Ok(_) => scratch.dump(),
        Err(error) => error.to_string(),
    }
}

fn csv(text: &str) -> String {
    loaded("in.csv", text, ReadOptions::default())
}

fn json(text: &str) -> String {
    loaded("in.json", text, ReadOptions::default())
}

#[track_caller]
fn assert_has(found: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| found.contains(part)), "{found}");
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn ways_of_saving_a_table_give_the_same_table() {
    let semicolons = "At;Tenant;Count;Price\n13.05.2024 10:00;acme;1200;1234,5\n02.05.2024 11:30;Zoë, Inc;NA;0,25";
    let quoted = "\"At\",\"Tenant\",\"Count\",\"Price\"\n\"5/13/2024 10:00 AM\",\"acme\",\"1200\",\"1234.5\"\n\
        \"5/2/2024 11:30 AM\",\"Zoë, Inc\",\"\",\"0.25\"\n";
    for text in [
        CLEAN.to_owned(),
        format!("\u{FEFF}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t").replace("ë\t", "ë,"),
        CLEAN.replace(',', ", ").replace("ë,  ", "ë, "),
        CLEAN.replace("At,Tenant", " At , Tenant"),
        CLEAN.replace("T1", " 1").replace('Z', "").replace("\"oë", "\"Zoë"),
        format!("Sales report\n\n{CLEAN}"),
        format!("Sales report,,,\nExported by,Ops,,\n{CLEAN}"),
        format!("sep=;\n{semicolons}"),
        semicolons.to_owned(),
        quoted.to_owned(),
    ] {
        assert_eq!(csv(&text), TABLE, "{text}");
    }
    let marked = || format!("\u{FEFF}{CLEAN}").encode_utf16().collect::<Vec<_>>().into_iter();
    let (first, second) = CLEAN.as_bytes().split_at(30);
    for (name, bytes) in [
        ("little.txt", marked().flat_map(u16::to_le_bytes).collect()),
        ("big.CSV", marked().flat_map(u16::to_be_bytes).collect()),
        ("two-members.csv.gz", [gzip(first), gzip(second)].concat()),
        ("no-extension", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()),
    ] {
        assert_eq!(loaded(name, bytes, ReadOptions::default()), TABLE, "{name}");
    }
}

#[test]
fn ways_of_writing_objects_give_the_same_table() {
    let a = r#"{"At": "2024-05-13T12:00:00+02:00", "Tenant": "acme", "Count": 1200, "Price": 1.2345e3}"#;
    let b = r#"{"Price": 0.25, "Ten\u0061nt": "Zo\u00eb, Inc", "At": "2024-05-02 11:30"}"#;
    for text in [
        format!("{a}\n{b}"),
        format!("\u{FEFF}{a}\r\n \r\n{b},\r\n"),
        format!("[{a},{b}]"),
        format!("[\n{a},\n{b}\n]\n"),
        format!("{a}{b}").replace(", \"", ",\n  \""),
    ] {
        assert_eq!(json(&text), TABLE, "{text}");
    }
}

#[test]
fn a_column_takes_the_narrowest_type_that_changes_no_value() {
    for (values, expected) in [
        ("1 -2 NA", "long -2 1 null"),
        ("1 2.5 NaN", "real 1.0 2.5 NaN"),
        ("007 8", "string 007 8"),
        ("+4912345 1", "string +4912345 1"),
        ("12345678901234567890 1", "string 1 12345678901234567890"),
        ("9007199254740993 0.5", "string 0.5 9007199254740993"),
        ("0.5 9007199254740993", "string 0.5 9007199254740993"),
        ("1.50 x", "string 1.50 x"),
        ("NA EU", "string EU NA"),
        ("NA NA", "string NA NA"),
        ("TRUE false", "bool false true"),
        ("\"1\" 2", "string 1 2"),
        ("\"\" \\N a", "string  a null"),
        ("5\"_nail \"a\"b", "string \"a\"b 5\"_nail"),
        ("1.2.3 10:30", "string 1.2.3 10:30"),
        ("1.02:03:04.0000001 -00:00:01", "timespan -00:00:01 1.02:03:04.0000001"),
        ("2014-01-01T01:01:01.0000001Z", "datetime 2014-01-01T01:01:01.000000100Z"),
        ("0001-01-01 01/13/2024", "datetime 0001-01-01T00:00:00Z 2024-01-13T00:00:00Z"),
        ("[1] null {}", "dynamic [1] null {}"),
    ] {
        let found = csv(&format!("x\n{}", values.replace(' ', "\n")));
        assert_eq!(found.replace('\n', " "), format!("x:{expected}"), "{values}");
    }
    for (values, expected) in [
        ("1 \"NaN\"", "real 1.0 NaN"),
        ("\"1\" \"2\"", "string 1 2"),
        ("1 \"2\"", "dynamic \"2\" 1"),
        ("\"NA\" [NaN]", "dynamic \"NA\" [\"NaN\"]"),
        ("12345678901234567890 1", "string 1 12345678901234567890"),
        ("\"2024-01-01\" \"soon\"", "string 2024-01-01 soon"),
    ] {
        let lines: String = values.split(' ').map(|value| format!("{{\"x\":{value}}}\n")).collect();
        assert_eq!(json(&lines).replace('\n', " "), format!("x:{expected}"), "{values}");
    }
}

#[test]
fn what_is_ambiguous_names_its_option() {
    type Set = fn(&mut ReadOptions);
    let cases: [(&[u8], &str, Set, &str); 7] = [
        (
            b"d\n01/02/2024",
            "--date-order",
            |read| read.date_order = Some(DateOrder::DayFirst),
            "2024-02-01T00:00:00Z",
        ),
        (
            b"a;n\nx;1.234",
            "--decimal",
            |read| read.decimal_mark = Some(DecimalMark::Comma),
            "x|1234",
        ),
        (
            b"a\tn\nx\t1,234",
            "--decimal",
            |read| read.decimal_mark = Some(DecimalMark::Comma),
            "x|1.234",
        ),
        (
            b"a\nZo\xEB\n",
            "--encoding",
            |read| read.encoding = Some(encoding_rs::WINDOWS_1252),
            "Zo\u{EB}",
        ),
        (
            b"a\0\n\0b\0\n\0",
            "--encoding",
            |read| read.encoding = Some(encoding_rs::UTF_16LE),
            "a:string\nb",
        ),
        (b"x,1\ny,2", "--no-header", |read| read.header = Header::Absent, "Column2:long\nx|1\ny|2"),
        (
            b"Land,2019\nx,2",
            "--header-line 1",
            |read| read.header = Header::Line(1),
            "2019:long\nx|2",
        ),
    ];
    for (bytes, option, set, expected) in cases {
        let mut read = ReadOptions::default();
        assert_has(&loaded("in.csv", bytes, read.clone()), &["in.csv", option]);
        set(&mut read);
        assert!(loaded("in.csv", bytes, read).ends_with(expected), "{option}");
    }
}

#[test]
fn options_give_types_zones_and_units() {
    let read = ReadOptions {
        header: Header::Absent,
        schema: "Id:long, At:datetime, Local:datetime, Cost:decimal(5,2), Note:string"
            .parse()
            .unwrap(),
        zone: "Europe/Berlin".parse().ok(),
        epoch: Some(EpochUnit::Seconds),
        nulls: vec!["-".to_owned()],
        ..ReadOptions::default()
    };
    let found = loaded("in.csv", "007,1521911720.865716,2024-07-01 12:00,1.5,-", read.clone());
    assert!(
        found.ends_with("\n7|2018-03-24T17:15:20.865716Z|2024-07-01T10:00:00Z|1.50|null"),
        "{found}"
    );
    assert_has(
        &loaded("in.csv", "1,0,2024-10-27 02:30,1,", read.clone()),
        &["line 1, column `Local`", "repeated"],
    );
    assert_has(&loaded("in.csv", "1,0,0,1.555,", read), &["column `Cost`", "would change"]);
}

#[test]
fn a_malformed_file_is_refused_with_its_line() {
    let deep = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels), "]".repeat(levels));
    let wide: String = (0..10_001).map(|column| format!("c{column},")).collect();
    for (found, parts) in [
        (csv("a,b\n1,2\n3\n"), ["line 3", "1 field"]),
        (csv("a,b\n1,2\n3,4\n5,6,7\n"), ["line 4", "3 fields"]),
        (csv("a,b\n1,\"x\n2,y\n"), ["line 2", "never closed"]),
        (csv("a,a\nx,y\n"), ["column `a`", "two columns"]),
        (csv(""), ["in.csv", "no columns"]),
        (csv(&format!("{wide}\n")), ["c10000", "at most 10,000 columns"]),
        (json("{\"a\":1}\n{\"a\":"), ["line 2", "cut short"]),
        (json("[{\"a\":1},\n{\"a\":2}"), ["line 2", "never closed"]),
        (json("{\"a\":1}\n7\n"), ["line 2", "not a JSON object"]),
        (json("{\"a\":1,\"a\":2}"), ["line 1", "key twice"]),
        (json(&deep(101)), ["column `a`", "100 levels"]),
        (json(&deep(100_000)), ["line 1", "too deeply"]),
        (loaded("README.md", "# Data", ReadOptions::default()), ["README.md", "--format"]),
        (loaded("in.xlsx", b"PK\x03\x04", ReadOptions::default()), ["in.xlsx", "save it as CSV"]),
        (
            loaded("in.csv.gz", &gzip(CLEAN.as_bytes())[..60], ReadOptions::default()),
            ["in.csv.gz", "copied whole"],
        ),
    ] {
        assert_has(&found, &parts);
    }
}

#[test]
fn a_row_or_an_expansion_past_its_limit_is_refused() {
    let scratch = Scratch::with_memory(Some(16 << 20));
    let load = |name, bytes| {
        scratch.load_bytes(name, bytes, &IngestOptions::default()).unwrap_err().to_string()
    };
    assert_has(
        &load("long.csv", format!("a\n{}\n", "x".repeat(3 << 20)).into_bytes()),
        &["line 2", "over the limit of 2.0 MiB"],
    );
    let frame = zstd::encode_all(&[b"PAR1\x15", &[0; 1 << 20][..]].concat()[..], 1).unwrap();
    assert_has(&load("bomb.zst", frame.repeat(300)), &["bomb.zst", "expands to over 256.0 MiB"]);
}

#[test]
fn the_whole_input_decides_a_type() {
    // At this limit the input is many pieces, and most of them spill.
    let scratch = Scratch::with_memory(Some(16 << 20));
    let row = |n: usize| {
        format!("{{\"n\":{n},\"r\":{n},\"t\":\"2024-01-01\",\"d\":\"01/02/2024\",\"m\":1.50}}\n")
    };
    let last = r#"{"n":-1,"r":0.5,"t":"never","d":"01/13/2024","m":"x","b":true}"#;
    let lines: String = (0..30_000).map(row).chain([last.to_owned()]).collect();
    scratch.load_bytes("in.jsonl", lines, &IngestOptions::default()).unwrap();
    assert_eq!(scratch.schema(), "n:long, r:real, t:string, d:datetime, m:dynamic, b:bool");
    assert_eq!(
        scratch.sql("SELECT count(*), sum(r), min(t), min(d), max(m), count(b) FROM T"),
        ["30001|449985000.5|2024-01-01|2024-01-02T00:00:00Z|1.50|1"]
    );
    scratch.verify();
}

#[test]
fn pieces_are_never_cut_inside_quotes() {
    let scratch = Scratch::with_memory(Some(16 << 20));
    let note = format!("{}\n\"\"second\"\",\r\nline", "x".repeat(300));
    let rows: String = (0..5000).map(|n| format!("{n},{n}\" nail,\"{note}\"\n")).collect();
    scratch
        .load_bytes(
            "in.csv",
            format!("\u{FEFF}\"n\",\"size\",\"note\"\n{rows}"),
            &IngestOptions::default(),
        )
        .unwrap();
    assert_eq!(
        scratch.sql("SELECT count(*), sum(n), max(size), min(note), count(DISTINCT note) FROM T"),
        [format!("5000|12497500|999\" nail|{}|1", note.replace("\"\"", "\""))]
    );
}
