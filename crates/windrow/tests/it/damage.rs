//! Arrow files, and what damage does to a file of any format.

use std::sync::Arc;

use arrow::array::{
    DictionaryArray, ListArray, RecordBatch, StringViewArray, TimestampNanosecondArray,
};
use arrow::datatypes::{Int8Type, Int32Type};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use proptest::prelude::*;
use proptest::sample::Index;
use windrow::IngestOptions;

use crate::support::{Scratch, batch, longs, seeded};
use crate::text::gzip;

fn rows() -> RecordBatch {
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1)]), None]);
    batch([
        ("n", longs([1, 2])),
        ("t", Arc::new(TimestampNanosecondArray::from(vec![Some(100), None]))),
        ("k", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b"]))),
        ("s", Arc::new(StringViewArray::from(vec!["more than twelve bytes", ""]))),
        ("l", Arc::new(lists)),
    ])
}

/// As a file and as a compressed stream.
fn arrow_files() -> [Vec<u8>; 2] {
    let rows = rows();
    let mut file = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    file.write(&rows).unwrap();
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), &rows.schema(), options).unwrap();
    (0..2).for_each(|row| stream.write(&rows.slice(row, 1)).unwrap());
    [file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn arrow_loads_as_parquet_does() {
    let parquet = Scratch::new();
    parquet.load(&rows());
    let [file, stream] = arrow_files();
    for bytes in [gzip(&file), file, stream] {
        let scratch = Scratch::new();
        scratch.load_bytes("in", bytes, &IngestOptions::default()).unwrap();
        assert_eq!(scratch.dump(), parquet.dump());
        scratch.verify();
    }
}

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let (scratch, [file, stream]) = (Scratch::new(), arrow_files());
    let csv = "At;Note;Price\r\n13.05.2024 10:00;\"a \"\"b\"\"\nc\";1,5\r\n14.05.2024;é;NA\r\n";
    let json = r#"{"At":"2024-05-13T10:00:00Z","a":{"b":[1,"\u00e9\n"]},"n":-1.5e3}"#;
    vec![
        ("in.parquet", std::fs::read(scratch.file(&rows())).unwrap()),
        ("in.arrow", file),
        ("in.arrows", stream),
        ("in.csv", csv.into()),
        ("in.csv.gz", gzip(csv.as_bytes())),
        ("in.jsonl", format!("{json}\n{json}\n").into()),
        ("in.json", format!("[{json},\n{json}]").into()),
    ]
}

#[test]
fn a_damaged_file_loads_soundly_or_is_refused_by_name() {
    let samples = samples();
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\0\xFF\x7F\"\\\n\r,;[]{}"[..])];
    let edits = prop::collection::vec((any::<Index>(), byte), 1..4);
    proptest!(seeded(300), |(sample in any::<Index>(), edits in edits, cut in prop::option::weighted(0.2, any::<Index>()))| {
        let (name, mut bytes) = sample.get(&samples).clone();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let scratch = Scratch::new();
        match scratch.load_bytes(name, bytes, &IngestOptions::default()) {
            Ok(_) => scratch.verify(),
            Err(error) => {
                prop_assert!(error.to_string().contains(name), "{error}");
                prop_assert_eq!((scratch.database.tables().unwrap().num_rows(), scratch.extent_files()), (0, 0));
            }
        }
    });
}

#[test]
fn a_file_that_knows_its_length_is_never_loaded_in_part() {
    let scratch = Scratch::new();
    for (name, bytes) in samples()
        .into_iter()
        .filter(|(name, _)| !["in.csv", "in.jsonl", "in.arrows"].contains(name))
    {
        for length in (1..bytes.len()).step_by(bytes.len() / 20) {
            let loaded = scratch.load_bytes(name, &bytes[..length], &IngestOptions::default());
            assert!(loaded.is_err(), "{name} cut to {length}");
        }
    }
}
