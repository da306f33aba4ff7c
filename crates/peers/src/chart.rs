//! The hit results as an SVG chart: a panel of bars for each case.

use std::fmt::Write;

use anyhow::{Context, Result};

use crate::bench::Report;
use crate::case::{Case, figure};

const PANEL_WIDTH: usize = 440;
const LABEL_WIDTH: usize = 120;
const BAR_WIDTH: f64 = 220.0;
const LINE: usize = 18;
const HEAD: usize = 64;

pub fn hits(report: &Report) -> Result<String> {
    let hits = report.sections.iter().find(|section| section.name == "hits");
    let cases = &hits.context("the chart needs the `hits` section")?.cases;
    let (mut panels, mut top) = (String::new(), HEAD);
    for pair in cases.chunks(2) {
        for (column, case) in pair.iter().enumerate() {
            panel(&mut panels, case, 16 + column * PANEL_WIDTH, top)?;
        }
        top += (pair.iter().map(|case| case.rows.len()).max().unwrap_or(0) + 2) * LINE;
    }
    let width = 2 * PANEL_WIDTH + 32;
    let (mib, rounds, machine) = (report.mib, report.rounds, escaped(&report.machine.to_string()));
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}" height="{top}" font-family="sans-serif" font-size="12" fill="#222">
<title>Time for a hit, numapool and its peers</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">Nanoseconds for a hit on {mib} MiB of 8 KiB pages (shorter is better)</text>
<text x="16" y="42" fill="#555">Median and range of {rounds} rounds; each panel has its own scale. {machine}</text>
{panels}</svg>
"##
    ))
}

fn panel(svg: &mut String, case: &Case, left: usize, top: usize) -> Result<()> {
    let (title, y) = (escaped(&case.title), top + 12);
    writeln!(svg, r#"<text x="{left}" y="{y}" font-weight="bold">{title}</text>"#)?;
    let scale = BAR_WIDTH / case.rows.iter().map(|row| row.value.max).fold(1e-9, f64::max);
    let mut rows: Vec<_> = case.rows.iter().collect();
    rows.sort_by(|a, b| a.value.median.total_cmp(&b.value.median));
    for (line, row) in rows.into_iter().enumerate() {
        let (x, y) = ((left + LABEL_WIDTH) as f64, top + (line + 1) * LINE);
        let [bar, min, max] = [row.value.median, row.value.min, row.value.max].map(|v| v * scale);
        let colour = if row.ratio.is_none() { "#0b6bcb" } else { "#b4bcc6" };
        let times = row.ratio.map_or(String::new(), |r| format!(" ({}×)", figure(r.median)));
        let (name, value) = (escaped(&row.name), figure(row.value.median));
        let (label, from, to, after, middle, base) =
            (x - 6.0, x + min, x + max, x + max + 5.0, y + 7, y + 11);
        writeln!(
            svg,
            r##"<text x="{label}" y="{base}" text-anchor="end">{name}</text><rect x="{x}" y="{y}" width="{bar:.1}" height="14" fill="{colour}"/><path d="M{from:.1} {middle}H{to:.1}" stroke="#222"/><text x="{after:.1}" y="{base}">{value}{times}</text>"##
        )?;
    }
    Ok(())
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
