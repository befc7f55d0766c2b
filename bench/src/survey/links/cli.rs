//! `restante send` of a file of lines, and `restante receive --all` into a pipe, each as a whole command.
//! The input is fixed, whatever `--seconds` says, and goes to one queue, however many the store has.
//! Only the send can be a transaction, and that bounds its lines.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use restante::limits::BATCH_OPERATIONS_MAX;

use super::library::site::{self, Site};
use super::recipe::{DELAY, INBOX, Names, TIME_TO_LIVE};
use crate::bodies;
use crate::survey::audit::Audit;
use crate::survey::cases::{
    Feature, Flow, NAME_BYTES, PRIORITIES, PROPERTIES, PROPERTY_TEXT, SUBSCRIPTIONS, property_name,
    queue_name,
};
use crate::survey::run::{Phase, Run};
use crate::system;

const LINES_MAX: usize = 500_000;
const INPUT_BYTES_MAX: usize = 256 << 20;
const PIPE_BYTES: usize = 1 << 20;

pub fn run(folder: &Path, run: &Run<'_>) -> Result<f64> {
    let work = run.trial.work;
    let lines_max = if work.feature == Feature::Transaction { BATCH_OPERATIONS_MAX } else { LINES_MAX };
    let count = lines_max.min(INPUT_BYTES_MAX / (work.body_bytes + 1 + work.feature.extra_bytes()));
    let lines = Lines { folder, run, count: count.div_ceil(run.trial.scale).max(work.stock) };
    let took = match (work.flow, run.phases) {
        (Flow::ColdDrain, [Phase::Timed]) => lines.print_all("receive")?,
        (Flow::ColdDrain, _) => lines.send()?,
        _ => lines.send()? + lines.between()? + lines.print_all("receive")?,
    };
    Ok(lines.count as f64 / took.as_secs_f64())
}

struct Lines<'a> {
    folder: &'a Path,
    run: &'a Run<'a>,
    count: usize,
}

impl Lines<'_> {
    fn feature(&self) -> Feature {
        self.run.trial.work.feature
    }

    fn command(&self, verb: &str, queue: &str) -> Result<Command> {
        let mut command = Command::new(system::restante_program()?);
        command.arg(verb).arg(self.folder.join(site::FOLDER)).arg(queue).stdout(Stdio::null());
        Ok(command)
    }

    fn bodies(&self) -> impl Iterator<Item = &bytes::Bytes> {
        self.run.pool.bodies.iter().cycle().take(self.count)
    }

    /// What differs from one message to the next can only be said in JSON.
    fn own_member(&self, index: usize, names: &mut Names) -> Option<String> {
        Some(match self.feature() {
            Feature::Priorities => format!(r#""priority":{}"#, fastrand::u32(..PRIORITIES)),
            Feature::Duplicates => format!(r#""message_id":"{}""#, names.next()),
            Feature::Sessions => {
                format!(r#""session_id":"{:0NAME_BYTES$}""#, index / self.run.trial.shape.batch_size)
            }
            Feature::Topic => {
                format!(r#""properties":{{"{}":{}}}"#, property_name(0), fastrand::usize(..SUBSCRIPTIONS))
            }
            _ => return None,
        })
    }

    /// Says whether it is JSON.
    fn write_input(&self, path: &Path) -> Result<bool> {
        let mut input = BufWriter::with_capacity(PIPE_BYTES, File::create(path)?);
        let (mut names, mut is_json) = (Names::of(0), false);
        for (index, body) in self.bodies().enumerate() {
            if let Some(member) = self.own_member(index, &mut names) {
                write!(input, r#"{{"body_base64":"{}",{member}}}"#, BASE64_STANDARD.encode(body))?;
                is_json = true;
            } else {
                input.write_all(body)?;
            }
            input.write_all(b"\n")?;
        }
        input.into_inner()?.sync_all()?;
        Ok(is_json)
    }

    fn send(&self) -> Result<Duration> {
        let (path, site) = (self.folder.join("lines"), Site::open(self.folder, self.run.trial)?);
        let mut send = self.command("send", site.entrance.as_ref().unwrap_or(&site.queues[0]).name())?;
        site.close()?;
        send.args(self.write_input(&path)?.then_some("--jsonl"));
        match self.feature() {
            Feature::Properties => {
                for number in (0..PROPERTIES).step_by(2) {
                    send.arg(format!("--property={}:={number}", property_name(number)));
                    send.arg(format!("--property={}={PROPERTY_TEXT}", property_name(number + 1)));
                }
            }
            Feature::Schedule => _ = send.arg(format!("--delay={}ms", DELAY.as_millis())),
            Feature::TimeToLive => _ = send.arg(format!("--ttl={}s", TIME_TO_LIVE.as_secs())),
            Feature::Transaction => _ = send.arg("--transaction"),
            _ => {}
        }
        time(send.stdin(File::open(&path)?))
    }

    /// What comes between the send and the receive.
    fn between(&self) -> Result<Duration> {
        let abandon = || {
            let count = format!("--count={}", self.feature().given_back(self.count, 0));
            time(self.command("receive", &queue_name(0))?.args(["--abandon", &count]))
        };
        match self.feature() {
            Feature::Abandon => abandon(),
            Feature::DeadLetter => Ok(abandon()? + self.redrive()?),
            // So that all are due. The wait is not timed.
            Feature::Schedule => {
                thread::sleep(DELAY);
                Ok(Duration::ZERO)
            }
            Feature::Peek => self.print_all("peek"),
            _ => Ok(Duration::ZERO),
        }
    }

    fn redrive(&self) -> Result<Duration> {
        let began = Instant::now();
        let output = self.command("redrive", &queue_name(0))?.stdout(Stdio::piped()).output()?;
        let took = began.elapsed();
        let moved = String::from_iter(output.stdout.into_iter().filter(u8::is_ascii_digit).map(char::from));
        ensure!(moved == self.count.to_string(), "`restante redrive` moved {moved:?} of {}", self.count);
        Ok(took)
    }

    /// Runs the verb on each queue that has messages, and checks that it prints what was sent.
    fn print_all(&self, verb: &str) -> Result<Duration> {
        let queues = match self.feature() {
            Feature::Topic => {
                (0..SUBSCRIPTIONS).map(|each| format!("{INBOX}/{}", queue_name(each))).collect()
            }
            _ => vec![queue_name(0)],
        };
        let (mut audit, mut digest, mut count) = (Audit::new(self.run.pool), 0_u64, 0);
        let mut line = vec![0; self.run.trial.work.body_bytes + 1];
        let began = Instant::now();
        for queue in queues {
            let mut child = self.command(verb, &queue)?.arg("--all").stdout(Stdio::piped()).spawn()?;
            let mut output = BufReader::with_capacity(PIPE_BYTES, child.stdout.take().expect("it is piped"));
            while !output.fill_buf()?.is_empty() {
                output.read_exact(&mut line).context("a line is cut short")?;
                audit.receive(line.strip_suffix(b"\n").context("a line has another length than was sent")?);
                (digest, count) = (digest.wrapping_add(audit.complete()?), count + 1);
            }
            let status = child.wait()?;
            ensure!(status.success(), "`restante {verb}` ended with {status}");
        }
        let took = began.elapsed();
        ensure!(count == self.count, "`restante {verb}` printed {count} lines of {}", self.count);
        let sent = self.bodies().map(|body| bodies::seal_of(body)).fold(0, u64::wrapping_add);
        ensure!(digest == sent, "other bodies were printed than sent");
        Ok(took)
    }
}

fn time(command: &mut Command) -> Result<Duration> {
    let began = Instant::now();
    let status = command.status()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(began.elapsed())
}
