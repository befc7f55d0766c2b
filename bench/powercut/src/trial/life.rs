//! The life of one store: the processes that are started on it, stopped and checked.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use restante_powercut::{Cut, Drive, Running, Watch};
use tempfile::TempDir;

use super::Job;
use super::tally::Tally;
use crate::check::Checker;
use crate::notes::{self, Note, Notes};

/// About as long as an open takes.
const OPEN_MICROSECONDS: u64 = 8_000;
/// A writer is killed before its notes are this long. Going by them gives a busy machine the same work.
const NOTES_BYTES_MAX: u64 = 1 << 20;

struct Process {
    running: Running,
    notes: PathBuf,
}

pub struct Life<'a> {
    pub chance: Rng,
    store: PathBuf,
    /// Has been sent SIGKILL, and may not have ended yet.
    dying: Option<Process>,
    notes_folder: TempDir,
    processes: u32,
    checker: Checker,
    tally: &'a mut Tally,
    watch: &'a Watch,
}

impl<'a> Life<'a> {
    pub fn new(store: PathBuf, seed: u64, tally: &'a mut Tally, watch: &'a Watch) -> Result<Life<'a>> {
        let (chance, notes_folder) = (Rng::with_seed(seed), TempDir::with_prefix("restante-notes-")?);
        Ok(Life {
            chance,
            store,
            dying: None,
            notes_folder,
            processes: 0,
            checker: Checker::default(),
            tally,
            watch,
        })
    }

    /// Runs a job that ends by itself.
    pub fn run(&mut self, job: Job) -> Result<()> {
        if matches!(job, Job::Peek) {
            // It takes no lock, so it would not wait for a last write.
            self.bury()?;
        }
        let process = self.start(job, |_| Ok(()))?;
        self.finish(process)
    }

    /// Starts a writer, and kills it in its open or its work. The next process starts without waiting for its end.
    pub fn kill(&mut self) -> Result<()> {
        let mut process = self.start(Job::Work, |_| Ok(()))?;
        let notes_bytes = if self.chance.u32(..4) == 0 { 1 } else { self.chance.u64(1..NOTES_BYTES_MAX) };
        let has_ended = self.watch.until("the writer to get on", || {
            let has_ended = process.running.status()?.is_some();
            Ok((has_ended || fs::metadata(&process.notes)?.len() >= notes_bytes).then_some(has_ended))
        })?;
        thread::sleep(Duration::from_micros(self.chance.u64(..OPEN_MICROSECONDS)));
        if has_ended || process.running.status()?.is_some() {
            self.finish(process)?;
            anyhow::bail!("the writer ended before it was killed");
        }
        process.running.kill()?;
        self.dying = Some(process);
        Ok(())
    }

    /// Starts a job, and cuts the power under it. It goes on until it gives up: what it confirms meanwhile counts.
    pub fn cut(&mut self, job: Job, drive: &Drive, at_write: u32, survival: f64) -> Result<()> {
        let seed = self.chance.u64(..);
        let process = self.start(job, |notes| {
            let notes = Notes::open(notes)?;
            drive.plan(Cut { at_write, survival, seed, witness: Box::new(move || notes.add(&Note::Cut)) });
            Ok(())
        })?;
        self.finish(process)?;
        ensure!(!drive.is_powered(), "the writer ended before the cut");
        Ok(())
    }

    /// Copies the store beside the notes, and keeps both.
    pub fn keep_evidence(&mut self) -> &Path {
        self.dying = None;
        self.notes_folder.disable_cleanup(true);
        // After a cut there is nothing to read, and `cp` says so.
        let _ = self.watch.run(Command::new("cp").arg("-R").arg(&self.store).arg(self.notes_folder.path()));
        self.notes_folder.path()
    }

    fn start(&mut self, job: Job, prepare: impl FnOnce(&Path) -> Result<()>) -> Result<Process> {
        self.processes += 1;
        let notes = self.notes_folder.path().join(format!("{:04}-{job:?}.jsonl", self.processes));
        fs::File::create(&notes)?;
        prepare(&notes)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("child").arg(format!("{job:?}")).args([&self.store, &notes]);
        command.args([self.chance.u64(..), self.processes.into()].map(|number| number.to_string()));
        // Ctrl-C is for this process alone, which must not take the child's death for a fault.
        let process = Process { running: Running::start(command.process_group(0))?, notes };
        self.bury().map(|()| process)
    }

    fn bury(&mut self) -> Result<()> {
        let Some(Process { running, notes }) = self.dying.take() else { return Ok(()) };
        drop(running);
        let notes = notes::read(&notes)?;
        self.tally.count_kill(&notes);
        self.check(notes)
    }

    fn finish(&mut self, mut process: Process) -> Result<()> {
        let status = self.watch.until("a process on the store to end", || process.running.status())?;
        self.check(notes::read(&process.notes)?)?;
        ensure!(status.success(), "a process on the store ended with {status}");
        Ok(())
    }

    fn check(&mut self, notes: Vec<Note>) -> Result<()> {
        self.tally.count(&notes);
        self.checker.read(notes)?;
        self.tally.count_doubts(std::mem::take(&mut self.checker.doubts));
        Ok(())
    }
}
