//! Standard output: buffered, and escaped if it is a terminal.

use std::borrow::Cow;
use std::fmt;
use std::fs::{File, FileType};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use serde::Serialize;

use crate::escape;

const BUFFER_BYTES: usize = 256 << 10;
/// A pipe does not tell when it is empty, so it is asked: often at first, and seldom if its reader is slow.
const READER_POLL_MIN: Duration = Duration::from_micros(100);
const READER_POLL_MAX: Duration = Duration::from_millis(20);

/// Whoever read the output has had enough.
#[derive(Debug)]
pub struct PipeClosed;

impl fmt::Display for PipeClosed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for PipeClosed {}

pub struct Output {
    /// `io::Stdout` would search all that passes for line ends, and cannot be synced.
    writer: BufWriter<File>,
    is_terminal: bool,
    kind: FileType,
}

impl Output {
    pub fn new() -> Result<Output> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(explain)?);
        Ok(Output {
            is_terminal: file.is_terminal(),
            kind: file.metadata().map_err(explain)?.file_type(),
            writer: BufWriter::with_capacity(BUFFER_BYTES, file),
        })
    }

    /// A name as it will be shown, for working out the width of a column.
    pub fn shown<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.is_terminal { escape::text(name.as_bytes()).into() } else { name.into() }
    }

    pub fn line(&mut self, line: impl AsRef<[u8]>) -> Result<()> {
        if self.is_terminal {
            self.unescaped_line(escape::text(line.as_ref()).as_bytes())
        } else {
            self.unescaped_line(line.as_ref())
        }
    }

    pub fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        if self.is_terminal {
            return self.unescaped_line(escape::json(&serde_json::to_string(value)?).as_bytes());
        }
        serde_json::to_writer(&mut self.writer, value).map_err(|error| explain(error.into()))?;
        self.unescaped_line(b"")
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().map_err(explain)
    }

    /// Flushes, and waits for a file's disk or a pipe's reader: the output is about to be the only copy.
    pub fn hand_over(&mut self, awaits_reader: bool) -> Result<()> {
        self.flush()?;
        match self.writer.get_ref() {
            file if self.kind.is_file() => file.sync_data().map_err(explain),
            pipe if self.kind.is_fifo() && awaits_reader => await_reader(pipe).map_err(explain),
            _ => Ok(()),
        }
    }

    fn unescaped_line(&mut self, line: &[u8]) -> Result<()> {
        self.writer.write_all(line).and_then(|()| self.writer.write_all(b"\n")).map_err(explain)
    }
}

/// A pipe takes bytes from its writer even while its reader is failing to start, and loses them with that.
/// The wait has no limit. An interrupt ends it, along with the process.
fn await_reader(pipe: &File) -> io::Result<()> {
    let (began, mut has_left) = (Instant::now(), false);
    while ioctl_fionread(pipe)? > 0 {
        if has_left {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let pause = (began.elapsed() / 16).clamp(READER_POLL_MIN, READER_POLL_MAX);
        let pause = Timespec { tv_sec: 0, tv_nsec: pause.subsec_nanos().into() };
        has_left = retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::empty())], Some(&pause)))? > 0;
    }
    Ok(())
}

/// Prints the whole result of a verb.
pub fn print_line(line: &str) -> Result<()> {
    let mut output = Output::new()?;
    output.line(line)?;
    output.flush()
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => PipeClosed.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}
