//! A plot in characters. Series differ by their mark, so it needs no colours.

use std::ops::Range;

use itertools::Itertools;

use super::{MOST_SERIES, Plot, Style, short};

const HEIGHT: usize = 16;
const MARKS: [char; MOST_SERIES] = ['•', 'o', 'x', '+', '#', '@', '%', '~'];
const FILLS: [char; MOST_SERIES] = ['█', '░', '▓', '▒', '#', '@', '%', '~'];

/// Which of `cells` holds `value`.
fn cell(value: f64, range: &Range<f64>, cells: usize) -> usize {
    (((value - range.start) / (range.end - range.start) * (cells - 1) as f64).round() as usize)
        .min(cells - 1)
}

fn between(a: usize, b: usize) -> std::ops::RangeInclusive<usize> {
    a.min(b)..=a.max(b)
}

impl Plot {
    /// Lines of about `width` characters.
    pub fn text(&self, width: usize) -> String {
        let width = width.clamp(40, 200);
        let marks = if matches!(self.style, Style::Bars | Style::Columns) { FILLS } else { MARKS };
        let body =
            if self.style == Style::Bars { self.bars(width) } else { self.grid(width, marks) };
        let legend = self
            .series
            .iter()
            .zip(marks)
            .map(|((name, _), mark)| format!("{mark} {name}"))
            .join("   ");
        let legend = (self.series.len() > 1).then_some(legend);
        let lines = [self.title.clone()]
            .into_iter()
            .chain(body)
            .chain(legend)
            .chain(self.notes.iter().cloned());
        lines.map(|line| line.replace(char::is_control, " ").trim_end().to_owned()).join("\n")
    }

    fn bars(&self, width: usize) -> Vec<String> {
        let all = self
            .series
            .iter()
            .zip(FILLS)
            .flat_map(|((_, points), fill)| points.iter().map(move |point| (*point, fill)));
        let bars = all.sorted_by(|a, b| a.0.0.total_cmp(&b.0.0)).collect_vec();
        let name = |x| self.x_label(x).chars().take(width / 3).collect::<String>();
        let margin = bars.iter().map(|((x, _), _)| name(*x).chars().count()).max().unwrap_or(0);
        let (range, room) = (self.y_range(), width - margin - 16);
        let line = |&((x, y), fill): &((f64, f64), char)| {
            let (zero, end) = (cell(0.0, &range, room), cell(y, &range, room));
            format!(
                "{:margin$} │{}{} {}",
                name(x),
                " ".repeat(zero.min(end)),
                fill.to_string().repeat(zero.abs_diff(end)),
                short(y)
            )
        };
        bars.iter().map(line).collect()
    }

    fn grid(&self, width: usize, marks: [char; MOST_SERIES]) -> Vec<String> {
        let (xs, ys) = (self.x_range(), self.y_range());
        let y_label = |row: usize| {
            if row.is_multiple_of(5) {
                short(ys.start + (ys.end - ys.start) * row as f64 / (HEIGHT - 1) as f64)
            } else {
                String::new()
            }
        };
        let margin = (0..HEIGHT).map(|row| y_label(row).len()).max().unwrap_or(0);
        let room = width - margin - 2;
        let mut grid = vec![vec![' '; room]; HEIGHT];
        for (index, ((_, points), mark)) in self.series.iter().zip(marks).enumerate() {
            let mut last = None;
            for &(x, y) in points {
                let (column, row) = (cell(x, &xs, room), cell(y, &ys, HEIGHT));
                if self.style == Style::Columns {
                    let share = 0.8 / self.series.len() as f64;
                    let [left, right] = [index, index + 1]
                        .map(|edge| cell(x - 0.4 + share * edge as f64, &xs, room));
                    for row in between(cell(0.0, &ys, HEIGHT), row).filter(|_| y != 0.0) {
                        grid[row][left..right.max(left + 1)].fill(mark);
                    }
                    continue;
                }
                let (from_column, from_row) = last
                    .replace((column, row))
                    .filter(|_| self.style == Style::Lines)
                    .unwrap_or((column, row));
                let steps = column.abs_diff(from_column).max(row.abs_diff(from_row)).max(1);
                let along = |from: usize, to: usize, step: usize| {
                    (from * (steps - step) + to * step + steps / 2) / steps
                };
                (1..=steps).for_each(|step| {
                    grid[along(from_row, row, step)][along(from_column, column, step)] = mark
                });
            }
        }
        let rows =
            grid.iter().enumerate().rev().map(|(row, cells)| {
                format!("{:>margin$} │{}", y_label(row), String::from_iter(cells))
            });
        let axis = [
            format!("{:margin$} └{}", "", "─".repeat(room)),
            format!("{:margin$}  {}", "", self.x_labels(room)),
        ];
        rows.chain(axis).collect()
    }

    /// As many as fit, each under a point.
    fn x_labels(&self, room: usize) -> String {
        let (mut line, mut used, range) = (String::new(), 0, self.x_range());
        for x in self.points().map(|point| point.0).sorted_by(f64::total_cmp).dedup() {
            let label: String = self.x_label(x).chars().take(20).collect();
            let length = label.chars().count();
            let start = cell(x, &range, room).saturating_sub(length / 2);
            if (used == 0 || start >= used + 3) && start + length <= room + 1 {
                line.extend([" ".repeat(start - used), label]);
                used = start + length;
            }
        }
        line
    }
}
