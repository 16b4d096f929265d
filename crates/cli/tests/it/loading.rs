//! Standard input, watching, and output that loads back.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Shell, finish};

const HARD_ROWS: &str = r#"
{"t":"2024-01-01T00:00:00.0000001Z","s":"007","n":9223372036854775807,"r":0.1,"b":true,"span":"1.00:00:01.5","bag":{"a":[1,"x,y"]},"digits":"12"}
{"s":"","r":"NaN","bag":"text","digits":"1e5"}
{"s":" a;\"b\"\n\u001b[0m","r":-0.0,"bag":7}
{"s":"\\N","r":1e300,"span":"-00:00:00.0000001"}
{"s":"NA","r":"-Infinity"}
{}
"#;

#[test]
fn output_loads_back_to_the_same_values() {
    let shell = Shell::new();
    fs::write(shell.path("in"), HARD_ROWS).unwrap();
    let mut piped = shell.command("ingest t -");
    piped.stdin(File::open(shell.path("in")).unwrap());
    assert_eq!(finish(piped).status, Some(0));
    let select = |table: &str| format!("query --sql -- SELECT * FROM {table} ORDER BY s");
    let original = shell.json(&select("t"));
    assert_eq!(original[2]["s"], "007");
    assert_eq!(original[2]["bag"]["a"][1], "x,y");
    for format in ["csv", "json", "jsonl", "parquet"] {
        let mut export = shell.command(&format!("--output {format} {}", select("t")));
        export.stdout(File::create(shell.path(format)).unwrap());
        assert_eq!(finish(export).status, Some(0));
        shell.ok(&format!("ingest from_{format} {format}"));
        assert_eq!(shell.json(&select(&format!("from_{format}"))), original, "{format}");
    }
    assert!(shell.ok(&select("t")).contains(r#" a;"b"\n\u{1b}[0m"#));
}

#[test]
fn watching_goes_on_until_a_signal() {
    let shell = Shell::new();
    fs::create_dir(shell.path("inbox")).unwrap();
    let mut watcher = shell.command("ingest t --watch inbox").spawn().unwrap();
    fs::write(shell.path("inbox/a.csv"), "Bytes\n1\n2\n").unwrap();
    let said = BufReader::new(watcher.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.starts_with("Loaded 2 rows from 1 file"), "{said}");
    kill_process(Pid::from_child(&watcher), Signal::TERM).unwrap();
    assert_eq!((watcher.wait().unwrap().code(), shell.count()), (Some(0), 2));
}
