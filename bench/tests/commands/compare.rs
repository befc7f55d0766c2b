use std::io::Write;
use std::process::{Command, Stdio};

use crate::{bench, complaint, json};

fn compare(arguments: &[&str]) -> Command {
    bench(&[&["compare", "--rounds=1", "--seconds=0.05"], arguments].concat())
}

#[test]
fn json_has_one_line_for_each_named_row_and_the_chart_draws_those() {
    let rows = json(&mut compare(&["threads", "log", "--only=floor"]));
    assert_eq!(rows.iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["threads", "log"]);
    assert!(rows.iter().all(|row| row["results"]["floor"].is_number()));

    let mut chart = bench(&["chart"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(chart.stdin.take().unwrap(), "{}\n{}", rows[0], rows[1]).unwrap();
    let svg = String::from_utf8(chart.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(svg.matches("<rect").count(), 2, "{svg}");
}

#[test]
fn a_backlog_is_filled_and_drained_by_child_processes() {
    let rows = json(&mut compare(&["backlog", "--only=restante", "--messages=1500", "--idle-seconds=0"]));
    assert_eq!(rows.len(), 5);
    assert!(rows.iter().all(|row| row["results"]["restante"].is_number()));
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    for (argument, known) in [("nonesuch", "threads"), ("--only=nonesuch", "floor")] {
        assert!(complaint(&mut compare(&[argument])).contains(known));
    }
}
