//! Runs the `features` command at a tiny scale, and checks the form of its output, never a time.

use std::process::Command;

use serde_json::Value;

#[test]
fn every_row_passes_its_own_checks_and_has_a_target() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    let output =
        command.args(["features", "--json", "--scale=10000", "--dir"]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "a run left files behind");
    let text = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(rows.iter().any(|row| row["name"] == "trace"));
    for row in rows {
        let figures = row["figures"].as_array().unwrap();
        assert!(figures.iter().all(|figure| figure["value"].is_number()), "{row}");
        assert!(figures.iter().any(|figure| figure["at_most"].is_number()), "{row}");
    }
}
