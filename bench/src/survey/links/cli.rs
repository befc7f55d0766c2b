//! `restante send` of a file of lines, and `restante receive --all` into a pipe, each as a whole command.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::bodies;
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, Flow, PROPERTIES, PROPERTY_TEXT, property_name};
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
        _ => lines.send()? + lines.receive()?,
    };
    Ok(lines.count as f64 / took.as_secs_f64())
}

struct Lines<'a> {
    folder: &'a Path,
    run: &'a Run<'a>,
    count: usize,
}

impl Lines<'_> {
    fn command(&self, verb: &str) -> Result<Command> {
        let mut command = Command::new(system::restante_program()?);
        command.arg(verb).arg(self.folder.join("store")).arg("orders").stdout(Stdio::null());
        Ok(command)
    }

    fn bodies(&self) -> impl Iterator<Item = &bytes::Bytes> {
        self.run.pool.bodies.iter().cycle().take(self.count)
    }

    fn send(&self) -> Result<Duration> {
        let path = self.folder.join("lines");
        let mut input = BufWriter::with_capacity(PIPE_BYTES, File::create(&path)?);
        self.bodies().try_for_each(|body| input.write_all(body).and_then(|()| input.write_all(b"\n")))?;
        input.into_inner()?.sync_all()?;
        finish(&mut self.command("create")?)?;

        let mut send = self.command("send")?;
        if self.run.trial.work.feature == Feature::Properties {
            for number in (0..PROPERTIES).step_by(2) {
                send.arg(format!("--property={}:={number}", property_name(number)));
                send.arg(format!("--property={}={PROPERTY_TEXT}", property_name(number + 1)));
            }
        }
        let began = Instant::now();
        finish(send.stdin(File::open(&path)?)).map(|()| began.elapsed())
    }

    fn receive(&self) -> Result<Duration> {
        let (mut audit, mut digest) = (Audit::new(self.run.pool), 0_u64);
        let mut line = vec![0; self.run.trial.work.body_bytes + 1];
        let began = Instant::now();
        let mut child = self.command("receive")?.arg("--all").stdout(Stdio::piped()).spawn()?;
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

fn finish(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
