//! Runs the `survey` command at a tiny scale, and checks the form of its output, never a time.

use std::process::{Command, Output};

use serde_json::Value;

fn survey(arguments: &[&str]) -> Output {
    // A disk in memory, since each of the many runs flushes the whole filesystem.
    let folder = tempfile::tempdir_in("/dev/shm").expect("a temporary folder");
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    command.args(["survey", "--seconds=0.002", "--scale=2000", "--dir"]).arg(folder.path()).args(arguments);
    let output = command.output().expect("the command starts");
    assert_eq!(folder.path().read_dir().expect("the folder remains").count(), 0, "a run left files behind");
    output
}

fn lines(arguments: &[&str]) -> Vec<String> {
    let output = survey(arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

#[test]
fn every_work_gets_back_what_it_sent() {
    let cases = lines(&["async", "--json", "--only=restante"]);
    let cases: Vec<Value> = cases.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let names: Vec<_> = cases.iter().map(|case| case["name"].as_str().unwrap()).collect();
    assert_eq!(names, lines(&["async", "--list"]));
    assert!(names.contains(&"async/transfer/batch"));
    assert!(cases.iter().all(|case| case["results"]["restante"].is_number()), "{cases:?}");
}

#[test]
fn the_table_ranks_every_interface_by_its_distance_from_the_floor() {
    let table = lines(&["plain/single", "cli/cold", "--only=restante,floor"]);
    let distance = |line: &String| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap();
    let distances: Vec<_> = table[1..].iter().map(distance).collect();
    assert_eq!(distances.len(), 5);
    assert!(distances.is_sorted_by(|one, other| one >= other), "{table:?}");
}

#[test]
fn a_case_that_fails_is_named_and_the_others_go_on() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    command.args(["survey", "--seconds=0.002", "--scale=2000", "--dir=/dev/shm", "--json"]);
    // With no path, beanstalkd cannot be found.
    let output =
        command.args(["server/empty", "async/keys/single"]).env("PATH", "/dev/null").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("server/empty/single: beanstalkd failed"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("async/keys/single"));
}

#[test]
fn an_unknown_name_is_refused() {
    let output = survey(&["nonesuch"]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("--list"));
}
