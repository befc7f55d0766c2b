//! A row's figures, as a table for people or as a line of JSON.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::Row;

#[derive(Serialize)]
pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_most: Option<f64>,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Figure {
        Figure { name: name.into(), value, unit, at_most: None }
    }

    pub fn seconds(name: impl Into<String>, time: Duration) -> Figure {
        Figure::new(name, time.as_secs_f64(), "s")
    }

    pub fn millis(name: impl Into<String>, time: Duration) -> Figure {
        Figure::new(name, time.as_secs_f64() * 1e3, "ms")
    }

    /// Sets the target, in the figure's unit.
    pub fn at_most(self, target: impl Into<Option<f64>>) -> Figure {
        Figure { at_most: target.into(), ..self }
    }

    fn is_met(&self) -> bool {
        self.at_most.is_none_or(|target| self.value <= target)
    }
}

pub(super) fn table(out: &mut dyn Write, row: &Row, scale: usize, figures: &[Figure]) -> io::Result<()> {
    let scaled = if scale == 1 { String::new() } else { format!(" (at 1/{scale} of the size)") };
    writeln!(out, "{}: {}{scaled}", row.name, row.description)?;
    let width = figures.iter().map(|figure| figure.name.len()).max().unwrap_or(0);
    let verdict = |met| if met { "met" } else { "missed" };
    for figure @ Figure { name, value, unit, at_most } in figures {
        let decimals = if *value >= 100.0 { 0 } else { 2 };
        let target = at_most.map(|target| format!("target {target}: {}", verdict(figure.is_met())));
        let line = format!("  {name:<width$}{value:>12.decimals$} {unit:<9}{}", target.unwrap_or_default());
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out, "  result {}\n", verdict(figures.iter().all(Figure::is_met)))
}

pub(super) fn json(out: &mut dyn Write, row: &Row, scale: usize, figures: &[Figure]) -> io::Result<()> {
    let met = figures.iter().all(Figure::is_met);
    writeln!(out, "{}", json!({ "name": row.name, "scale": scale, "figures": figures, "met": met }))
}
