//! A folder with a store named `store`, and the program run in it.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::thread;

use restante::{Queue, Store};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_restante");

pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    /// With a queue `q` that is created with these flags.
    pub fn with_queue(flags: &str) -> Folder {
        let folder = Folder::empty();
        folder.run(&format!("create store q {flags}")).text();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn store_path(&self) -> PathBuf {
        self.path().join("store")
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split_whitespace()).current_dir(self.path());
        command.env("LOGNAME", "ada").env("TZ", "UTC");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a shell script that finds the program as `restante`.
    pub fn shell(&self, script: &str) -> Command {
        let programs = Path::new(PROGRAM).parent().unwrap().display();
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.path());
        command.env("LOGNAME", "ada").env("TZ", "UTC");
        command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        command
    }

    pub fn start(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        let (mut child, input) = (self.start(arguments), input.as_ref());
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            // The program stops reading at a refusal.
            scope.spawn(move || drop(stdin.write_all(input)));
            Outcome::of(child)
        })
    }

    pub fn stats(&self, queue: &str) -> Value {
        self.run("stats store --json").objects()[0]["queues"][queue].take()
    }

    pub fn bodies(&self, queue: &str) -> String {
        self.run(&format!("peek store {queue} --all")).text()
    }

    pub fn with_library<T>(&self, queue: &str, work: impl FnOnce(&Queue) -> T) -> T {
        let store = Store::open(self.store_path()).unwrap();
        let result = work(&store.queue(queue).unwrap());
        store.close().unwrap();
        result
    }
}

pub struct Outcome(pub Output);

impl Outcome {
    pub fn of(child: Child) -> Outcome {
        Outcome(child.wait_with_output().unwrap())
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    /// The output of a run that succeeded and had nothing to remark.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        assert_eq!((self.stderr().as_str(), self.0.status.code()), ("", Some(0)));
        self.0.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub fn objects(self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The output of a run that succeeded and remarked this.
    #[track_caller]
    pub fn remarks(self, remark: &str) -> String {
        assert!(self.stderr().contains(remark), "{:?} does not say {remark:?}", self.stderr());
        assert!(self.0.status.success(), "{}", self.stderr());
        String::from_utf8(self.0.stdout).unwrap()
    }

    /// The output of a run that failed and named this cause.
    #[track_caller]
    pub fn fails_with(self, cause: &str) -> String {
        assert!(self.stderr().contains(cause), "{:?} does not name {cause:?}", self.stderr());
        assert!(matches!(self.0.status.code(), Some(1 | 2)), "{}", self.0.status);
        String::from_utf8(self.0.stdout).unwrap()
    }

    /// The output of a run that did its work in spite of damage, and said this.
    #[track_caller]
    pub fn meets_damage(self, remark: &str) -> String {
        assert!(self.stderr().contains(remark), "{:?} does not say {remark:?}", self.stderr());
        assert_eq!(self.0.status.code(), Some(3));
        String::from_utf8(self.0.stdout).unwrap()
    }

    #[track_caller]
    pub fn ends_as_for_a_closed_pipe(self) {
        assert_eq!((self.stderr().as_str(), self.0.status.code()), ("", Some(141)));
    }
}

/// What `seq` prints.
pub fn numbers(range: RangeInclusive<u64>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
