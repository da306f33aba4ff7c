//! SVG charts.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::failure::usage;
use crate::output::{NewFile, grouped, plain};

const FONT: &str = "sans-serif";
/// Okabe and Ito's palette, which colour-blind readers tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(153, 153, 153),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(0, 0, 0),
];

/// The file for a chart, unless its name promises another kind of picture.
pub(super) fn new_file(path: &Path) -> Result<NewFile> {
    let ends_in = |kind: &str| path.extension().is_some_and(|end| end.eq_ignore_ascii_case(kind));
    if ["png", "jpg", "jpeg", "gif", "webp", "pdf"].into_iter().any(ends_in) {
        return Err(usage(format!("a chart is SVG, so it cannot be saved as {path:?}")));
    }
    NewFile::create(path)
}

/// Text that XML can hold. The backend escapes markup.
fn label(text: &str, most: usize) -> String {
    let text = plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

/// One group of bars for each of `groups`, with a bar for each of `series`. The last series stands
/// out. Values are 1 or more, and a bar too long for the page is cut and keeps its figure.
pub(super) fn bars(title: &str, series: &[String], groups: &[(&str, Vec<f64>)]) -> Result<String> {
    const LEFT: i32 = 210;
    const TOP: i32 = 72;
    const BAR: i32 = 10;
    const PIXELS_PER_UNIT: f64 = 260.0;
    const LONGEST: f64 = 2.0;
    let colour = |index: usize| COLOURS[(series.len() - 1 - index) % COLOURS.len()].filled();
    let x = |value: f64| LEFT + (value.min(LONGEST) * PIXELS_PER_UNIT) as i32;
    let text =
        |size: i32, side| (FONT, size).into_font().color(&BLACK).pos(Pos::new(side, VPos::Center));
    let pitch = BAR * (series.len() as i32 + 1);
    let bottom = TOP + pitch * groups.len() as i32;

    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (800, bottom as u32 + 10)).into_drawing_area();
    page.fill(&WHITE)?;
    page.draw(&Text::new(label(title, 120), (400, 20), text(18, HPos::Center)))?;
    for (index, name) in series.iter().enumerate() {
        let left = LEFT - 40 + 115 * index as i32;
        page.draw(&Rectangle::new([(left, 44), (left + 12, 56)], colour(index)))?;
        page.draw(&Text::new(label(name, 14), (left + 17, 50), text(15, HPos::Left)))?;
    }
    for (row, (name, values)) in groups.iter().enumerate() {
        let top = TOP + pitch * row as i32;
        page.draw(&Text::new(
            label(name, 28),
            (LEFT - 8, top + (pitch - BAR) / 2),
            text(15, HPos::Right),
        ))?;
        for (index, &value) in values.iter().enumerate() {
            let top = top + BAR * index as i32;
            page.draw(&Rectangle::new([(LEFT, top), (x(value), top + BAR - 1)], colour(index)))?;
            let figure = format!("{}{value:.2}", if value > LONGEST { "» " } else { "" });
            page.draw(&Text::new(figure, (x(value) + 4, top + BAR / 2), text(12, HPos::Left)))?;
        }
    }
    page.draw(&PathElement::new([(x(1.0), TOP - 4), (x(1.0), bottom)], BLACK.mix(0.4)))?;
    page.present()?;
    drop(page);
    Ok(svg)
}

/// A curve of miss ratios over frames for each of `series`.
pub(super) fn curves(
    title: &str,
    x_name: &str,
    series: &[(String, Vec<(u64, f64)>)],
) -> Result<String> {
    let points = || series.iter().flat_map(|(_, points)| points);
    let least = points().map(|point| point.0).min().unwrap_or(1) as f64;
    let most = points().map(|point| point.0).max().unwrap_or(1) as f64;
    let highest = points().map(|point| 100.0 * point.1).fold(1.0, f64::max);

    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (800, 500)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(label(title, 80), (FONT, 20))
        .margin(20)
        .x_label_area_size(45)
        .y_label_area_size(60)
        .build_cartesian_2d((least / 1.5..most * 1.5).log_scale().base(2.0), 0.0..highest * 1.05)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style((FONT, 15))
        .x_desc(x_name)
        .y_desc("misses, % of requests")
        .x_label_formatter(&|&frames| grouped(frames.round() as u64))
        .draw()?;
    for ((name, points), &colour) in series.iter().zip(COLOURS.iter().cycle()) {
        let mut points: Vec<_> =
            points.iter().map(|&(frames, ratio)| (frames as f64, 100.0 * ratio)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart.draw_series(points.iter().map(|&point| Circle::new(point, 3, colour.filled())))?;
        chart
            .draw_series([PathElement::new(points, colour.stroke_width(2))])?
            .label(label(name, 40))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerLeft)
        .label_font((FONT, 15))
        .background_style(WHITE)
        .draw()?;
    page.present()?;
    drop((chart, page));
    Ok(svg)
}
