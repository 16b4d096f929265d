//! Rows as an Excel workbook. A string is always a text cell, so none is ever run as a formula, and a
//! value that Excel's numbers or dates would change is text too.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet};

use super::cells_of;

const MOST_ROWS: u32 = 1_048_576;
/// Excel keeps this many digits of a number.
const MOST_DIGITS: usize = 15;

pub(super) struct Book(Workbook);

impl Book {
    pub(super) fn new() -> Self {
        Self(Workbook::new())
    }

    pub(super) fn add_sheet(
        &mut self,
        name: &str,
        schema: &SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let sheet =
            self.0.add_worksheet_with_constant_memory().set_name(name)?.set_freeze_panes(1, 0)?;
        let (bold, date) =
            (Format::new().set_bold(), Format::new().set_num_format("yyyy-mm-dd hh:mm:ss"));
        for (field, column) in schema.fields().iter().zip(0..) {
            sheet.set_column_width(column, field.name().len().clamp(20, 60) as f64)?;
            sheet.write_string_with_format(0, column, field.name(), &bold)?;
        }
        let mut line = 0;
        for batch in batches {
            let batch = batch?;
            let mut columns = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                line += 1;
                ensure!(
                    line < MOST_ROWS,
                    "a sheet holds 1,048,575 rows; narrow the query, or use --output csv"
                );
                for ((cells, field), column) in columns.iter_mut().zip(schema.fields()).zip(0..) {
                    let Some(text) = cells.text(row) else { continue };
                    write_cell(sheet, (line, column), field.data_type(), text, &date)
                        .with_context(|| {
                            format!(
                                "row {line}, column `{}` does not fit a cell; use --output csv",
                                field.name()
                            )
                        })?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn save(mut self, out: &mut impl Write) -> Result<()> {
        Ok(out.write_all(&self.0.save_to_buffer()?)?)
    }
}

fn write_cell(
    sheet: &mut Worksheet,
    (line, column): (u32, u16),
    kind: &DataType,
    text: &str,
    date: &Format,
) -> Result<()> {
    let is_exact =
        kind.is_floating() || text.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
    let number = || text.parse::<f64>().ok().filter(|number| number.is_finite() && is_exact);
    // Excel's dates have milliseconds, and are right from March 1900.
    let datetime = || {
        ExcelDateTime::parse_from_str(text)
            .ok()
            .filter(|_| text.len() <= "2026-01-01T00:00:00.000Z".len() && text >= "1900-03")
    };
    match (
        kind,
        kind.is_numeric().then(number).flatten(),
        matches!(kind, DataType::Timestamp(..)).then(datetime).flatten(),
    ) {
        (DataType::Boolean, ..) => sheet.write_boolean(line, column, text == "true")?,
        (_, Some(number), _) => sheet.write_number(line, column, number)?,
        (.., Some(datetime)) => sheet.write_datetime_with_format(line, column, datetime, date)?,
        _ => sheet.write_string(line, column, text)?,
    };
    Ok(())
}
