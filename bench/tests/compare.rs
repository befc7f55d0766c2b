//! Runs the `compare` command on the floor, and checks the form of its output, never a time.

use std::process::{Command, Output};

use serde_json::Value;

fn compare(arguments: &[&str]) -> Output {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder");
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    command.args(["compare", "--rounds=1", "--seconds=0.05", "--dir"]).arg(folder.path()).args(arguments);
    let output = command.output().expect("the command starts");
    assert_eq!(folder.path().read_dir().expect("the folder remains").count(), 0, "a run left files behind");
    output
}

#[test]
fn json_has_one_line_for_each_named_row() {
    let output = compare(&["threads", "log", "--json", "--only=floor"]);
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["threads", "log"]);
    assert!(rows.iter().all(|row| row["results"]["floor"].is_number()));
}

#[test]
fn an_unknown_name_is_refused_with_the_known_ones() {
    for (argument, known) in [("nonesuch", "threads"), ("--only=nonesuch", "floor")] {
        let output = compare(&[argument]);
        assert!(!output.status.success());
        assert!(String::from_utf8(output.stderr).unwrap().contains(known));
    }
}
