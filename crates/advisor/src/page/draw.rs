//! Charts as SVG, through plotters, which escapes their text.

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use windrow_model::text::thousands;

use crate::Chart;
use crate::plot::{self, MOST_SERIES, Scale, Style, short};

const WIDTH: u32 = 960;
const INK: RGBColor = RGBColor(0x2B, 0x6C, 0xB0);
/// Okabe and Ito's colours, which colour-blind readers can tell apart, after our own.
const INKS: [RGBColor; MOST_SERIES] = [
    INK,
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(240, 228, 66),
];
const GRID: RGBColor = RGBColor(0xE4, 0xE7, 0xEB);
const FONT: (&str, u32) = ("sans-serif", 15);

type Drawn<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Either a number of things that are named, each one unit wide, or an amount from zero.
#[derive(Clone, Copy)]
enum Axis<'a> {
    Named(&'a str, &'a [String]),
    Amount(&'a str, f64),
    Across(&'a plot::Plot),
    Up(&'a plot::Plot),
}

impl Axis<'_> {
    fn range(self) -> std::ops::Range<f64> {
        match self {
            Self::Named(_, names) => -0.5..names.len().max(1) as f64 - 0.5,
            Self::Amount(_, most) => 0.0..most.max(f64::MIN_POSITIVE) * 1.08,
            Self::Across(plot) => plot.x_range(),
            Self::Up(plot) => plot.y_range().start * 1.08..plot.y_range().end * 1.08,
        }
    }

    fn label(self, at: f64) -> String {
        match self {
            Self::Named(_, names) if at.fract() == 0.0 && at >= 0.0 => {
                let name = names.get(at as usize).map_or("", String::as_str);
                name.chars().take(44).map(|c| if c.is_control() { ' ' } else { c }).collect()
            }
            Self::Named(..) => String::new(),
            Self::Across(plot) => plot.x_label(at),
            Self::Up(_) => short(at),
            Self::Amount(..) if at.fract() == 0.0 => thousands(at as u64),
            Self::Amount(..) => format!("{}", (at * 1e3).round() / 1e3),
        }
    }

    fn title(&self) -> &str {
        match self {
            Self::Named(title, _) | Self::Amount(title, _) => title,
            Self::Across(plot) => &plot.x,
            Self::Up(_) => "",
        }
    }
}

fn plot<'a, 'b>(area: &'a Area<'b>, x: Axis, y: Axis, y_labels: usize) -> Drawn<Plot<'a, 'b>> {
    let widest = match y {
        Axis::Named(_, names) => {
            (0..names.len()).map(|at| y.label(at as f64).chars().count()).max().unwrap_or(0)
        }
        _ => 9,
    };
    let mut plot = ChartBuilder::on(area)
        .margin(10)
        .margin_right(40)
        .x_label_area_size(44)
        .y_label_area_size(36 + 7 * widest as u32)
        .build_cartesian_2d(x.range(), y.range())?;
    let (x_label, y_label) = (|at: &f64| x.label(*at), |at: &f64| y.label(*at));
    let mut mesh = plot.configure_mesh();
    if matches!(x, Axis::Named(..)) {
        mesh.disable_x_mesh();
    }
    if matches!(y, Axis::Named(..)) {
        mesh.disable_y_mesh();
    }
    mesh.max_light_lines(0).bold_line_style(GRID).label_style(FONT).axis_desc_style(FONT);
    mesh.x_desc(x.title()).y_desc(y.title()).x_labels(9).y_labels(y_labels);
    mesh.x_label_formatter(&x_label).y_label_formatter(&y_label).draw()?;
    Ok(plot)
}

fn split(items: &[(String, f64)]) -> (Vec<String>, Vec<(f64, f64)>, f64) {
    let points = items.iter().enumerate().map(|(at, (_, amount))| (at as f64, *amount)).collect();
    (
        items.iter().map(|(name, _)| name.clone()).collect(),
        points,
        items.iter().map(|item| item.1).fold(0.0, f64::max),
    )
}

fn draw_series(area: &Area, of: &plot::Plot) -> Drawn {
    let (names, lies_down) = (
        if let Scale::Names(names) = &of.scale { &names[..] } else { &[] },
        of.style == Style::Bars,
    );
    let reversed: Vec<_> = names.iter().rev().cloned().collect();
    let mut plot = match &of.scale {
        _ if lies_down => plot(area, Axis::Up(of), Axis::Named("", &reversed), names.len() + 1)?,
        Scale::Names(names) => plot(area, Axis::Named(&of.x, names), Axis::Up(of), 6)?,
        _ => plot(area, Axis::Across(of), Axis::Up(of), 6)?,
    };
    for (index, ((name, points), ink)) in of.series.iter().zip(INKS).enumerate() {
        let bar = |&(x, y): &(f64, f64)| {
            let [near, far] =
                [index, index + 1].map(|edge| x - 0.4 + 0.8 * edge as f64 / of.series.len() as f64);
            let turned =
                |(x, y)| if lies_down { (y, names.len() as f64 - 1.0 - x) } else { (x, y) };
            Rectangle::new([(near, 0.0), (far, y)].map(turned), ink.filled())
        };
        let drawn = match of.style {
            Style::Lines if points.len() > 1 => {
                plot.draw_series(LineSeries::new(points.iter().copied(), ink.stroke_width(2)))?
            }
            Style::Lines | Style::Points => {
                plot.draw_series(points.iter().map(|point| Circle::new(*point, 3, ink.filled())))?
            }
            Style::Columns | Style::Bars => plot.draw_series(points.iter().map(bar))?,
        };
        drawn
            .label(name)
            .legend(move |(x, y)| Rectangle::new([(x, y - 5), (x + 12, y + 5)], ink.filled()));
    }
    if of.series.len() > 1 {
        plot.configure_series_labels()
            .position(SeriesLabelPosition::UpperRight)
            .background_style(WHITE.mix(0.85))
            .label_font(FONT)
            .draw()?;
    }
    Ok(())
}

fn draw(area: &Area, chart: &Chart) -> Drawn {
    match chart {
        Chart::Plot(plot) => draw_series(area, plot)?,
        Chart::Bars { x, y, bars, .. } => {
            let (names, points, most) = split(bars);
            let bar = |&(at, amount): &(f64, f64)| {
                Rectangle::new([(at - 0.4, 0.0), (at + 0.4, amount)], INK.filled())
            };
            plot(area, Axis::Named(x, &names), Axis::Amount(y, most), 6)?
                .draw_series(points.iter().map(bar))?;
        }
        Chart::Ranking { unit, bars, .. } => {
            let (names, points, most) = split(&bars.iter().rev().cloned().collect::<Vec<_>>());
            let bar = |&(at, amount): &(f64, f64)| {
                Rectangle::new([(0.0, at - 0.35), (amount, at + 0.35)], INK.filled())
            };
            plot(area, Axis::Amount(unit, most), Axis::Named("", &names), names.len() + 1)?
                .draw_series(points.iter().map(bar))?;
        }
        Chart::Line { x, y, points, .. } => {
            let (names, points, most) = split(points);
            let mut plot = plot(area, Axis::Named(x, &names), Axis::Amount(y, most), 6)?;
            plot.draw_series(LineSeries::new(points.iter().copied(), INK.stroke_width(2)))?;
            plot.draw_series(points.iter().map(|point| Circle::new(*point, 4, INK.filled())))?;
        }
        Chart::Heat { partitions, times, cells, .. } => {
            let most = cells.iter().flatten().copied().max().unwrap_or(0) as f64;
            let all = cells.iter().enumerate().flat_map(|(y, line)| {
                line.iter().enumerate().map(move |(x, rows)| (x as f64, y as f64, *rows))
            });
            let cell = |(x, y, rows): (f64, f64, u64)| {
                Rectangle::new(
                    [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)],
                    INK.mix(0.04 + 0.96 * rows as f64 / most).filled(),
                )
            };
            let time = format!("Time. The darkest cell has {} rows", thousands(most as u64));
            plot(area, Axis::Named(&time, times), Axis::Named("Partition", partitions), 9)?
                .draw_series(all.filter(|cell| cell.2 > 0).map(cell))?;
        }
    }
    Ok(area.present()?)
}

pub(super) fn svg(chart: &Chart) -> Drawn<String> {
    let height = match chart {
        Chart::Heat { .. } => 448,
        Chart::Ranking { bars, .. } => 70 + 26 * bars.len() as u32,
        Chart::Plot(plot::Plot { style: Style::Bars, scale: Scale::Names(names), .. }) => {
            90 + 26 * names.len() as u32
        }
        Chart::Plot(_) => 420,
        _ => 300,
    };
    let mut svg = String::new();
    draw(&SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area(), chart)?;
    Ok(svg)
}
