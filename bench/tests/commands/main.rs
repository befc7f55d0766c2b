//! Runs the commands at a tiny scale, and checks the form of their output, never a time.

mod compare;
mod features;
mod survey;

use std::process::{Command, Output};

use serde_json::Value;

const MEMORY_DISK: &str = "/dev/shm";

fn bench(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    command.args(arguments);
    command
}

fn run(command: &mut Command) -> Output {
    // Each of the many runs flushes its whole filesystem, so one in memory is best, if it has room.
    let has_room = rustix::fs::statvfs(MEMORY_DISK).is_ok_and(|disk| disk.f_bavail * disk.f_frsize > 2 << 30);
    let parent = if has_room { MEMORY_DISK } else { env!("CARGO_TARGET_TMPDIR") };
    let folder = tempfile::tempdir_in(parent).expect("a temporary folder");
    let output = command.arg("--dir").arg(folder.path()).output().expect("the command starts");
    assert_eq!(folder.path().read_dir().expect("the folder remains").count(), 0, "a run left files behind");
    output
}

/// What a command prints, which must succeed.
fn lines(command: &mut Command) -> Vec<String> {
    let output = run(command);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

fn json(command: &mut Command) -> Vec<Value> {
    lines(command.arg("--json")).iter().map(|line| serde_json::from_str(line).expect("it is JSON")).collect()
}

/// What a command complains of, which must fail without a panic.
fn complaint(command: &mut Command) -> String {
    let output = run(command);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_number_that_no_run_can_have_is_refused() {
    for command in ["server", "cluster"] {
        for flag in ["--seconds=-1", "--rounds=0", "--bytes=3"] {
            assert!(complaint(&mut bench(&[command, flag])).contains("invalid value"));
        }
    }
}
