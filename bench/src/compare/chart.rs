//! The `chart` command: draws the throughput rows of `compare --json` as an SVG.
//!
//! It has no background, and its colours stand out from a white page and from a black one.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::figures::Unit;
use crate::contestants::{FLOOR, OURS, best_peer};

const WIDTH: usize = 720;
const BAR_LEFT: usize = 96;
const BAR_WIDTH_MAX: f64 = 500.0;
const LINE_HEIGHT: usize = 18;
const ROW_GAP: usize = 12;
const TEXT_COLOUR: &str = "#757b84";
const OUR_COLOUR: &str = "#2f81f7";
const FLOOR_COLOUR: &str = "#949ba5";
const PEER_COLOUR: &str = "#d9822b";

#[derive(Deserialize)]
struct Row {
    name: String,
    description: String,
    unit: String,
    results: BTreeMap<String, f64>,
}

pub fn run() -> Result<()> {
    Ok(io::stdout().write_all(draw(io::stdin().lock())?.as_bytes())?)
}

fn draw(input: impl BufRead) -> Result<String> {
    let (mut shapes, mut bottom) = (String::new(), 0);
    for row in serde_json::Deserializer::from_reader(input).into_iter::<Row>() {
        let row = row.context("the input is not what `compare --json` prints")?;
        if [Unit::CYCLES_A_SECOND.name, Unit::APPENDS_A_SECOND.name].contains(&row.unit.as_str()) {
            let lines = row.lines();
            for (line, top) in lines.iter().zip((bottom..).step_by(LINE_HEIGHT)) {
                shapes += &format!("<g transform=\"translate(0 {top})\">{line}</g>\n");
            }
            bottom += lines.len() * LINE_HEIGHT + ROW_GAP;
        }
    }
    ensure!(bottom > 0, "the input has no row of throughput; pipe `compare --json` into this");
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom}" viewBox="0 0 {WIDTH} {bottom}" font-family="sans-serif" font-size="13" fill="{TEXT_COLOUR}" role="img">
<title>The throughput of restante, the floor and the best peer. Each row has its own scale, and longer is faster.</title>
{shapes}</svg>
"#
    ))
}

impl Row {
    /// Its heading and its bars, each drawn at the top of the picture.
    fn lines(&self) -> Vec<String> {
        let own = |name| Some((name, *self.results.get(name)?));
        let peer = best_peer(self.results.iter().map(|(name, rate)| (name.as_str(), *rate)));
        let bars = [(own(OURS), OUR_COLOUR), (own(FLOOR), FLOOR_COLOUR), (peer, PEER_COLOUR)];
        let bars: Vec<_> = bars.into_iter().filter_map(|(result, colour)| Some((result?, colour))).collect();
        let highest = bars.iter().map(|((_, rate), _)| *rate).fold(f64::MIN_POSITIVE, f64::max);

        let [name, description, unit] = [&self.name, &self.description, &self.unit].map(|text| escaped(text));
        let heading = format!(
            r#"<text y="13"><tspan font-weight="bold">{name}</tspan>: {description} ({unit})</text>"#
        );
        let bars = bars.into_iter().map(|((name, rate), colour)| {
            let width = (BAR_WIDTH_MAX * rate / highest).round() as usize;
            let (name_right, figure_left) = (BAR_LEFT - 8, BAR_LEFT + width + 6);
            let (name, figure) = (escaped(name), figure(rate));
            format!(
                r#"<text x="{name_right}" y="13" text-anchor="end">{name}</text><rect x="{BAR_LEFT}" y="2" width="{width}" height="13" rx="2" fill="{colour}"/><text x="{figure_left}" y="13">{figure}</text>"#
            )
        });
        [heading].into_iter().chain(bars).collect()
    }
}

/// To three digits, which is more than runs agree on.
fn figure(rate: f64) -> String {
    let rounded: f64 = format!("{rate:.2e}").parse().expect("a number was written");
    let (value, suffix) = match rounded {
        1e6.. => (rounded / 1e6, " M"),
        1e3.. => (rounded / 1e3, " k"),
        _ => (rounded, ""),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}{suffix}")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_bars_to_its_own_scale_for_ours_the_floor_and_the_best_peer() {
        let input = r#"
            {"name": "a<b", "description": "x & y", "unit": "cycles/s",
             "results": {"restante": 500, "floor": 1000, "fjall": 100, "redb": 200}}
            {"name": "cpu", "description": "", "unit": "ns", "results": {"restante": 300}}
            {"name": "log", "description": "", "unit": "appends/s", "results": {"restante": 7}}"#;
        let svg = draw(input.as_bytes()).unwrap();
        let widths: Vec<_> = svg.split(r#"y="2" width=""#).skip(1).map(|rest| &rest[..3]).collect();
        assert_eq!(widths, ["250", "500", "100", "500"]);
        assert!(svg.contains(">redb<") && !svg.contains("fjall") && !svg.contains("cpu"));
        assert!(svg.contains("a&lt;b</tspan>: x &amp; y"));
    }

    #[test]
    fn other_input_is_refused() {
        assert!(draw(&b""[..]).is_err() && draw(&b"lone: 1 client"[..]).is_err());
    }

    #[test]
    fn a_figure_has_three_digits() {
        let figures = [0.0, 5_644.0, 45_040.0, 999_700.0, 3_041_000.0].map(figure);
        assert_eq!(figures, ["0.00", "5.64 k", "45.0 k", "1.00 M", "3.04 M"]);
    }
}
