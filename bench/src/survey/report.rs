//! Prints the cases, ranked as a table for people, or as a line of JSON each.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::contestants::{FLOOR, OURS, best_peer};

#[derive(Serialize)]
pub struct Case {
    name: String,
    /// The median of each contestant, in messages a second.
    results: BTreeMap<&'static str, f64>,
    /// restante's time over the floor's.
    distance: Option<f64>,
}

impl Case {
    pub fn new(name: String, results: BTreeMap<&'static str, f64>) -> Case {
        let distance = results.get(FLOOR).zip(results.get(OURS)).map(|(floor, ours)| floor / ours);
        Case { name, results, distance }
    }
}

pub fn table(out: &mut dyn Write, mut cases: Vec<Case>) -> io::Result<()> {
    cases.sort_by(|one, other| other.distance.unwrap_or(0.0).total_cmp(&one.distance.unwrap_or(0.0)));
    let mut line = |[name, distance, ours, floor, peer, rate, lead]: [&str; 7]| {
        writeln!(out, "{name:<36}{distance:>9}{ours:>11}{floor:>11}  {peer:<12}{rate:>10}{lead:>9}")
    };
    line(["messages a second", "distance", OURS, FLOOR, "best peer", "", "ours is"])?;
    let number =
        |value: Option<f64>, decimals| value.map_or("-".to_owned(), |value| format!("{value:.decimals$}"));
    for case in &cases {
        let (ours, (peer, rate)) = (
            case.results.get(OURS).copied(),
            best_peer(case.results.iter().map(|(name, rate)| (*name, *rate))).unzip(),
        );
        line([
            &case.name,
            &number(case.distance, 2),
            &number(ours, 0),
            &number(case.results.get(FLOOR).copied(), 0),
            peer.unwrap_or("-"),
            &number(rate, 0),
            &number(ours.zip(rate).map(|(ours, rate)| ours / rate), 2),
        ])?;
    }
    Ok(())
}
