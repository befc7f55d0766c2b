//! `restante send` of a file of lines, and `restante receive --all` into a pipe, each as a whole command.
//! The input is fixed, whatever `--seconds` says, and goes to one queue, however many the store has.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::library::site::{self, Site};
use crate::bodies;
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, Flow, PRIORITIES, PROPERTIES, PROPERTY_TEXT, property_name, queue_name};
use crate::survey::run::{Phase, Run};
use crate::system;

const LINES_MAX: usize = 500_000;
const INPUT_BYTES_MAX: usize = 256 << 20;
const PIPE_BYTES: usize = 1 << 20;

pub fn run(folder: &Path, run: &Run<'_>) -> Result<f64> {
    let work = run.trial.work;
    let count = LINES_MAX.min(INPUT_BYTES_MAX / (work.body_bytes + 1 + work.feature.extra_bytes()));
    let lines = Lines { folder, run, count: count.div_ceil(run.trial.scale) };
    let took = match (work.flow, run.phases) {
        (Flow::ColdDrain, [Phase::Timed]) => lines.receive()?,
        (Flow::ColdDrain, _) => lines.send()?,
        _ => lines.send()? + lines.abandon()? + lines.receive()?,
    };
    Ok(lines.count as f64 / took.as_secs_f64())
}

struct Lines<'a> {
    folder: &'a Path,
    run: &'a Run<'a>,
    count: usize,
}

impl Lines<'_> {
    fn command(&self, verb: &str, queue: &str) -> Result<Command> {
        let mut command = Command::new(system::restante_program()?);
        command.arg(verb).arg(self.folder.join(site::FOLDER)).arg(queue).stdout(Stdio::null());
        Ok(command)
    }

    fn bodies(&self) -> impl Iterator<Item = &bytes::Bytes> {
        self.run.pool.bodies.iter().cycle().take(self.count)
    }

    /// Only JSON lines can each have a priority.
    fn write_input(&self, path: &Path) -> Result<()> {
        let mut input = BufWriter::with_capacity(PIPE_BYTES, File::create(path)?);
        for body in self.bodies() {
            if self.run.trial.work.feature == Feature::Priorities {
                let (body, priority) = (BASE64_STANDARD.encode(body), fastrand::u32(..PRIORITIES));
                write!(input, r#"{{"body_base64":"{body}","priority":{priority}}}"#)?;
            } else {
                input.write_all(body)?;
            }
            input.write_all(b"\n")?;
        }
        Ok(input.into_inner()?.sync_all()?)
    }

    fn send(&self) -> Result<Duration> {
        let (path, site) = (self.folder.join("lines"), Site::open(self.folder, self.run.trial)?);
        let mut send = self.command("send", site.entrance.as_ref().unwrap_or(&site.queues[0]).name())?;
        site.close()?;
        self.write_input(&path)?;
        match self.run.trial.work.feature {
            Feature::Properties => {
                for number in (0..PROPERTIES).step_by(2) {
                    send.arg(format!("--property={}:={number}", property_name(number)));
                    send.arg(format!("--property={}={PROPERTY_TEXT}", property_name(number + 1)));
                }
            }
            Feature::Priorities => _ = send.arg("--jsonl"),
            Feature::TimeToLive => _ = send.arg("--ttl=1h"),
            _ => {}
        }
        time(send.stdin(File::open(&path)?))
    }

    fn abandon(&self) -> Result<Duration> {
        match self.run.trial.work.feature.given_back(self.count, 0) {
            0 => Ok(Duration::ZERO),
            count => time(
                self.command("receive", &queue_name(0))?.args(["--abandon", &format!("--count={count}")]),
            ),
        }
    }

    fn receive(&self) -> Result<Duration> {
        let (mut audit, mut digest) = (Audit::new(self.run.pool), 0_u64);
        let mut line = vec![0; self.run.trial.work.body_bytes + 1];
        let began = Instant::now();
        let mut child =
            self.command("receive", &queue_name(0))?.arg("--all").stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::with_capacity(PIPE_BYTES, child.stdout.take().expect("it is piped"));
        for _ in 0..self.count {
            output.read_exact(&mut line).context("too few lines were received")?;
            audit.receive(line.strip_suffix(b"\n").context("a line has another length than was sent")?);
            digest = digest.wrapping_add(audit.complete()?);
        }
        ensure!(output.read(&mut line)? == 0, "too many lines were received");
        let (status, took) = (child.wait()?, began.elapsed());
        ensure!(status.success(), "`restante receive` ended with {status}");
        let sent = self.bodies().map(|body| bodies::seal_of(body)).fold(0, u64::wrapping_add);
        ensure!(digest == sent, "other bodies were received than sent");
        Ok(took)
    }
}

fn time(command: &mut Command) -> Result<Duration> {
    let began = Instant::now();
    let status = command.status()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(began.elapsed())
}
