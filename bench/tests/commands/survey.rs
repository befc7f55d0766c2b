//! These need the `restante` program, which `cargo test --workspace` builds.

use std::process::Command;

use crate::{bench, complaint, json, lines, run};

fn survey(arguments: &[&str]) -> Command {
    bench(&[&["survey", "--seconds=0.002", "--scale=2000"], arguments].concat())
}

#[test]
fn every_work_gets_back_what_it_sent() {
    let cases = json(&mut survey(&["async", "--only=restante"]));
    let names: Vec<_> = cases.iter().map(|case| case["name"].as_str().unwrap()).collect();
    assert_eq!(names, lines(&mut survey(&["async", "--list"])));
    assert!(names.contains(&"async/transfer/batch"));
    assert!(cases.iter().all(|case| case["results"]["restante"].is_number()), "{cases:?}");
}

#[test]
fn the_other_interfaces_get_back_what_they_sent_too() {
    let names = [
        "replicated/cold/batch",
        "cli/dead-letter/batch",
        "server/dead-letter/batch",
        "replicated/keys/batch",
        "server/topic/batch",
    ];
    let cases = json(survey(&names).arg("--only=restante"));
    assert_eq!(Vec::from_iter(cases.iter().map(|case| case["name"].as_str().unwrap())), names);
    assert!(cases.iter().all(|case| case["results"]["restante"].is_number()), "{cases:?}");
}

#[test]
fn the_table_ranks_every_interface_by_its_distance_from_the_floor() {
    let table = lines(&mut survey(&["plain/single", "cli/cold", "--only=restante,floor"]));
    let distance = |line: &String| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap();
    let distances: Vec<_> = table[1..].iter().map(distance).collect();
    assert_eq!(distances.len(), 5);
    assert!(distances.is_sorted_by(|one, other| one >= other), "{table:?}");
}

#[test]
fn a_case_that_fails_is_named_and_the_others_go_on() {
    // With this path, beanstalkd cannot be found.
    let output = run(survey(&["server/empty", "async/keys/single"]).env("PATH", "/dev/null"));
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("server/empty/single: beanstalkd failed"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("async/keys/single"));
}

#[test]
fn an_unknown_name_is_refused() {
    assert!(complaint(&mut survey(&["nonesuch"])).contains("--list"));
}
