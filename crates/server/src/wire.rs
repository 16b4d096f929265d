//! Results in Kusto's JSON: version 1's tables and version 2's frames.
//!
//! Python's streaming reader needs `FrameType` first in a frame and `Rows` last.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;
use windrow::json::Cells;
use windrow::{Column, ColumnType, Render, Rows, Timestamp};

use crate::budget::query_charge;
use crate::refusal::Refusal;
use crate::request::Asked;

const V2_PROPERTIES: &str = "TableId:int Key:string Value:dynamic";
const V2_STATUS: &str = "Timestamp:datetime ClientRequestId:string ActivityId:guid SubActivityId:guid \
    ParentActivityId:guid Level:int LevelName:string StatusCode:int StatusCodeName:string EventType:int \
    EventTypeName:string Payload:string";
const V1_STATUS: &str = "Timestamp:datetime Severity:int SeverityName:string StatusCode:int \
    StatusDescription:string Count:int RequestId:guid ActivityId:guid SubActivityId:guid ClientActivityId:string";
const V1_CONTENTS: &str = "Ordinal:long Kind:string Name:string Id:string PrettyName:string";
const RENDER_PROPERTIES: &str =
    "Title XColumn Series YColumns AnomalyColumns XTitle YTitle XAxis YAxis Legend YSplit Kind";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    /// Version 1, with the result alone.
    Command,
    V1,
    V2,
}

/// Writes the rows of one result, and counts them.
pub(crate) struct RowWriter {
    columns: Vec<Column>,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
}

impl RowWriter {
    pub(crate) fn new(schema: &Schema) -> Result<Self, Refusal> {
        let column = |field: &Field| {
            Column::of_field(field).ok_or_else(|| {
                Refusal::bad_request(format!(
                    "Kusto has no type for the column `{}`; cast it",
                    field.name()
                ))
            })
        };
        let columns =
            schema.fields().iter().map(|field| column(field)).collect::<Result<_, _>>()?;
        Ok(Self { columns, rows: 0, bytes: 0 })
    }

    /// SQL has types that Kusto lacks, and decimals travel as text so that no digit is lost.
    pub(crate) fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for ((column, field), array) in
            self.columns.iter().zip(batch.schema_ref().fields()).zip(batch.columns())
        {
            let array = match &column.kind {
                ColumnType::Decimal { .. } => cast(array, &ColumnType::String.arrow())?,
                // KQL keeps a missing guid as an empty string.
                ColumnType::Guid => {
                    let text = cast(array, &ColumnType::String.arrow())?;
                    nullif(&text, &eq(&text, &StringArray::new_scalar(""))?)?
                }
                kind if kind.is_stored_as_text() => array.clone(),
                kind => windrow_extent::conform(array.clone(), kind)?,
            };
            fields.push(
                Field::clone(field).with_data_type(array.data_type().clone()).with_nullable(true),
            );
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
    }

    pub(crate) fn cells(batch: &RecordBatch) -> Result<Vec<Cells<'_>>, ArrowError> {
        batch
            .schema_ref()
            .fields()
            .iter()
            .zip(batch.columns())
            .map(|(field, array)| Cells::new(field, array))
            .collect()
    }

    pub(crate) fn write(&mut self, out: &mut Vec<u8>, columns: &mut [Cells], row: usize) {
        let before = out.len();
        out.extend(if self.rows == 0 { "[" } else { ",[" }.as_bytes());
        for (index, cells) in columns.iter_mut().enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend(cells.json(row).as_bytes());
        }
        out.push(b']');
        self.rows += 1;
        self.bytes += (out.len() - before) as u64;
    }
}

impl Version {
    fn column(self, name: &str, kind: &ColumnType) -> Json {
        let kind = match kind {
            ColumnType::Null | ColumnType::Binary => &ColumnType::String,
            other => other,
        };
        let system = kind.system_name().rsplit('.').next();
        match self {
            Self::V2 => json!({"ColumnName": name, "ColumnType": kind.name()}),
            _ => json!({"ColumnName": name, "DataType": system, "ColumnType": kind.name()}),
        }
    }

    /// A whole table of the protocol's own. `columns` are written `name:type`.
    pub(crate) fn table(self, id: usize, kind: &str, columns: &str, rows: Json) -> Json {
        let columns = columns.split_whitespace().filter_map(|column| column.split_once(':'));
        let columns = columns
            .map(|(name, kind)| self.column(name, &kind.parse().expect("the types are ours")));
        let (columns, name) = (
            Json::from_iter(columns),
            if kind == "QueryProperties" { "@ExtendedProperties" } else { kind },
        );
        match self {
            Self::V2 => json!({
                "FrameType": "DataTable", "TableId": id, "TableKind": kind, "TableName": name, "Columns": columns, "Rows": rows,
            }),
            _ => json!({"TableName": format!("Table_{id}"), "Columns": columns, "Rows": rows}),
        }
    }

    /// All that comes before the first row.
    pub(crate) fn open(self, out: &mut Vec<u8>, writer: &RowWriter, render: Option<&Render>) {
        let columns = Json::from_iter(
            writer.columns.iter().map(|column| self.column(&column.name, &column.kind)),
        );
        let text = match self {
            Self::V2 => {
                let rows = json!([[1, "Visualization", visualization(render)]]);
                let properties = self.table(0, "QueryProperties", V2_PROPERTIES, rows);
                format!(
                    r#"[{{"FrameType":"DataSetHeader","IsProgressive":false,"Version":"v2.0"}},{properties},{{"FrameType":"DataTable","TableId":1,"TableKind":"PrimaryResult","TableName":"PrimaryResult","Columns":{columns},"Rows":["#
                )
            }
            _ => format!(r#"{{"Tables":[{{"TableName":"Table_0","Columns":{columns},"Rows":["#),
        };
        out.extend(text.into_bytes());
    }

    /// All that comes after the last. Python's client heeds only a failure that stands among the rows.
    pub(crate) fn close(
        self,
        out: &mut Vec<u8>,
        writer: &RowWriter,
        rows: &Rows,
        asked: &Asked,
        failure: Option<&Refusal>,
        took: Duration,
    ) {
        if let Some(failure) = failure.filter(|_| !asked.defers_failure || self == Self::Command) {
            let row = json!({"OneApiErrors": [failure.json()], "Exceptions": [failure.message]});
            out.extend(format!("{}{row}", if writer.rows > 0 { "," } else { "" }).into_bytes());
        }
        out.extend(b"]}");
        let (now, activity, request) =
            (Timestamp::now().to_string(), asked.caller.activity, &asked.caller.request_id);
        let (level, level_name, code, code_name, outcome) = match failure {
            Some(failure) => (2, "Error", -2_147_467_259, "E_FAIL", &*failure.message),
            None => (4, "Info", 0, "S_OK (0)", "Query completed successfully"),
        };
        let statistics = || statistics(writer, rows, took).to_string();
        let rest = match self {
            Self::Command => Vec::new(),
            Self::V1 => {
                let status = |level, name, code, text: &str| {
                    json!([now, level, name, code, text, 1, activity, activity, activity, request])
                };
                let entry = |id, kind, name| json!([id, kind, name, Uuid::nil(), ""]);
                let contents = [
                    (0, "QueryResult", "PrimaryResult"),
                    (1, "QueryProperties", "@ExtendedProperties"),
                    (2, "QueryStatus", "QueryStatus"),
                ];
                vec![
                    self.table(1, "", "Value:string", json!([[visualization(rows.render())]])),
                    self.table(
                        2,
                        "",
                        V1_STATUS,
                        json!([
                            status(level, level_name, code, outcome),
                            status(6, "Stats", 0, &statistics())
                        ]),
                    ),
                    self.table(
                        3,
                        "",
                        V1_CONTENTS,
                        contents.map(|(id, kind, name)| entry(id, kind, name)).into(),
                    ),
                ]
            }
            Self::V2 => {
                let payload = json!({"Count": 1, "Text": outcome}).to_string();
                let status = json!([
                    [
                        now,
                        request,
                        activity,
                        activity,
                        activity,
                        level,
                        level_name,
                        code,
                        code_name,
                        4,
                        "QueryInfo",
                        payload
                    ],
                    [
                        now,
                        request,
                        activity,
                        activity,
                        activity,
                        6,
                        "Stats",
                        0,
                        "S_OK (0)",
                        0,
                        "QueryResourceConsumption",
                        statistics()
                    ],
                ]);
                let mut end = json!({"FrameType": "DataSetCompletion", "HasErrors": failure.is_some(), "Cancelled": false});
                failure.inspect(|failure| end["OneApiErrors"] = json!([failure.json()]));
                vec![self.table(2, "QueryCompletionInformation", V2_STATUS, status), end]
            }
        };
        for part in rest {
            out.push(b',');
            serde_json::to_writer(&mut *out, &part).expect("writing to memory cannot fail");
        }
        out.extend(if self == Self::V2 { "]" } else { "]}" }.as_bytes());
    }
}

/// As text, which is how Kusto sends it.
fn visualization(render: Option<&Render>) -> String {
    let mut object = Map::from_iter([(
        "Visualization".to_owned(),
        json!(render.map(|render| &render.visualization)),
    )]);
    for name in RENDER_PROPERTIES.split(' ') {
        let values = render
            .map(|render| render.property(&name.to_lowercase()))
            .filter(|values| !values.is_empty());
        object.insert(name.to_owned(), json!(values.map(|values| values.join(","))));
    }
    Json::from(object).to_string()
}

fn statistics(writer: &RowWriter, rows: &Rows, took: Duration) -> Json {
    let scans = &rows.cost().scans;
    json!({
        "ExecutionTime": took.as_secs_f64(),
        "resource_usage": {"request_charge": query_charge(rows.cost())},
        "input_dataset_statistics": {
            "extents": {"scanned": scans.iter().map(|scan| scan.extents).sum::<u64>()},
            "rows": {"scanned": scans.iter().map(|scan| scan.rows).sum::<u64>()},
        },
        "dataset_statistics": [{"table_row_count": writer.rows, "table_size": writer.bytes}],
    })
}
