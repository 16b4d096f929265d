//! Findings as one HTML page. It has no script and loads nothing, and its policy forbids both.

mod draw;
mod heat;

use arrow::array::RecordBatch;
pub(crate) use heat::Heat;
use html_escape::encode_text;
use itertools::Itertools;
use windrow::json::Cells;

use crate::{AdvisorError, Chart, Findings, Plot, Result, Section};

impl Findings {
    pub fn html(&self) -> Result<String> {
        let title = encode_text(&self.title);
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n",
            include_str!("style.css")
        );
        page.extend(self.notes.iter().map(|note| format!("<p>{}</p>\n", encode_text(note))));
        for chart in &self.charts {
            let (Chart::Bars { title, .. }
            | Chart::Ranking { title, .. }
            | Chart::Line { title, .. }
            | Chart::Heat { title, .. }
            | Chart::Plot(Plot { title, .. })) = chart;
            let svg = draw::svg(chart).map_err(|error| AdvisorError::Chart(error.to_string()))?;
            page += &format!("<h2>{}</h2>\n{svg}\n", encode_text(title));
        }
        for Section { title, rows } in
            self.sections.iter().filter(|section| section.rows.num_rows() > 0)
        {
            page += &format!(
                "<h2>{title}</h2>\n<div class=\"rows\"><table>\n{}</table></div>\n",
                table(rows)?
            );
        }
        Ok(page + "</html>\n")
    }
}

fn table(rows: &RecordBatch) -> Result<String> {
    let fields = rows.schema_ref().fields().iter();
    let columns = fields.zip(rows.columns()).map(|(field, column)| Cells::new(field, column));
    let mut columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
    let line = |tag: &str, texts: Vec<String>| {
        let mut cells = texts.iter().zip(rows.columns()).map(|(text, column)| {
            let class = match column.data_type() {
                kind if kind.is_numeric() => " class=\"number\"",
                _ if text.len() > 40 => " class=\"long\"",
                _ => "",
            };
            format!("<{tag}{class}>{}</{tag}>", encode_text(text))
        });
        format!("<tr>{}</tr>\n", cells.join(""))
    };
    let header =
        line("th", rows.schema().fields().iter().map(|field| field.name().clone()).collect());
    let lines = (0..rows.num_rows()).map(|row| {
        line(
            "td",
            columns.iter_mut().map(|cells| cells.text(row).unwrap_or("").to_owned()).collect(),
        )
    });
    Ok(header + &lines.collect::<String>())
}
