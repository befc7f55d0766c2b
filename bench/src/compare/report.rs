//! Prints a row's outcome, as a table for people or as a line of JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::figures::{Figure, Outcome};
use super::rows::Row;
use super::targets::Target;

pub fn table(out: &mut dyn Write, row: &Row, outcome: &Outcome) -> io::Result<()> {
    let unit = row.unit();
    writeln!(out, "{}: {}", row.name, row.description)?;
    writeln!(out, "  {:<12}{:>12}{:>12}{:>12}{:>12}", unit.name, "median", "lowest", "highest", "p99")?;
    let contestants = outcome.figures.iter().map(|(contestant, figure)| (contestant.name, figure));
    for (name, figure) in contestants.chain(outcome.drive.iter().map(|figure| ("drive", figure))) {
        write!(out, "  {name:<12}")?;
        for value in [figure.median, figure.lowest, figure.highest] {
            write!(out, "{value:>12.*}", unit.decimals)?;
        }
        writeln!(out, "{:>12}", figure.p99.map_or("-".to_owned(), |p99| format!("{p99:.2?}")))?;
    }

    let conjunction = if matches!(row.target, Target::All(_)) { "and" } else { "or" };
    for (index, goal) in row.target.goals().iter().enumerate() {
        let lead = if index == 0 { "target" } else { conjunction };
        write!(out, "  {lead:>6} {}: ", goal.describe(outcome, unit))?;
        match goal.judge(outcome, unit) {
            Some(finding) => writeln!(out, "{}, {}", finding.measured, verdict(Some(finding.met)))?,
            None => writeln!(out, "{}", verdict(None))?,
        }
    }
    writeln!(out, "  result {}\n", verdict(row.target.is_met(outcome, unit)))
}

fn verdict(met: Option<bool>) -> &'static str {
    match met {
        Some(true) => "met",
        Some(false) => "missed",
        None => "not measured",
    }
}

#[derive(Serialize)]
struct JsonLine {
    name: &'static str,
    description: &'static str,
    results: BTreeMap<&'static str, f64>,
    unit: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    p99_us: BTreeMap<&'static str, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drive: Option<f64>,
    met: Option<bool>,
}

pub fn json(out: &mut dyn Write, row: &Row, outcome: &Outcome) -> io::Result<()> {
    let by_contestant = |pick: fn(&Figure) -> Option<f64>| {
        outcome.figures.iter().filter_map(|(who, figure)| Some((who.name, pick(figure)?))).collect()
    };
    let line = JsonLine {
        name: row.name,
        description: row.description,
        results: by_contestant(|figure| Some(figure.median)),
        unit: row.unit().name,
        p99_us: by_contestant(|figure| Some(figure.p99?.as_micros() as f64)),
        drive: outcome.drive.as_ref().map(|figure| figure.median),
        met: row.target.is_met(outcome, row.unit()),
    };
    writeln!(out, "{}", serde_json::to_string(&line)?)
}
