//! A few rounds of `kill`, which needs no root.

use std::process::Command;

#[test]
fn a_killed_writer_loses_nothing_and_the_run_leaves_no_files() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-powercut"));
    let output =
        command.args(["kill", "--rounds=15", "--seed=1", "--dir"]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("every check passed"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
