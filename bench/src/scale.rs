//! The `scale` command: restante alone, with ten times the messages and with 100,000 queues.
//!
//! One child process fills a store, and another reopens it and drains it in the order of sending.
//! Each case is held against the one that makes the same calls on 10 million messages in one queue.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use restante::{Delivery, Message, Pending, Queue, QueueOptions, Receive, Store};
use serde::{Deserialize, Serialize};

use crate::pipeline::wait_down_to;
use crate::{bodies, system};

const BODY_BYTES: usize = 32;
/// How many messages are on their way at once.
const IN_FLIGHT: usize = 4000;
const QUEUES_MANY: usize = 100_000;

#[derive(clap::Args)]
pub struct Options {
    /// A folder on the drive to measure.
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    dir: PathBuf,
    /// The size of the backlog that the others are held against.
    #[arg(long, default_value_t = 10_000_000)]
    messages: usize,
}

#[derive(Clone, Copy, clap::Args)]
struct Case {
    messages: usize,
    queues: usize,
    /// How many messages a call sends or receives. The queues take turns, a call each.
    batch_size: usize,
}

#[derive(clap::Args)]
pub struct Phase {
    folder: PathBuf,
    #[command(flatten)]
    case: Case,
    #[arg(long)]
    drain: bool,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    seconds: f64,
    open_seconds: f64,
    resident_bytes: u64,
}

pub fn run(options: &Options) -> Result<()> {
    println!(
        "{:>11}{:>8}{:>7}{:>10}{:>10}{:>11}{:>11}{:>11}",
        "messages", "queues", "batch", "fill ns", "drain ns", "time ratio", "restart s", "bytes each"
    );
    let messages = options.messages;
    let groups = [
        (1000, vec![(messages, 1), (10 * messages, 1), (10 * messages, QUEUES_MANY)]),
        (1, vec![(messages, 1), (messages, QUEUES_MANY)]),
    ];
    for (batch_size, cases) in groups {
        let mut baseline = None;
        for (messages, queues) in cases {
            let folder = tempfile::TempDir::with_prefix_in("restante-bench-", &options.dir)?;
            let case = Case { messages, queues, batch_size };
            let (fill, drain) = (case.spawn(folder.path(), false)?, case.spawn(folder.path(), true)?);
            let [fill_ns, drain_ns] =
                [fill.seconds, drain.seconds].map(|seconds| seconds * 1e9 / messages as f64);
            let ratio = (fill_ns + drain_ns) / *baseline.get_or_insert(fill_ns + drain_ns);
            let (restart, bytes_each) = (drain.open_seconds, drain.resident_bytes as f64 / messages as f64);
            println!(
                "{messages:>11}{queues:>8}{batch_size:>7}{fill_ns:>10.0}{drain_ns:>10.0}{ratio:>11.2}{restart:>11.3}{bytes_each:>11.2}"
            );
        }
    }
    Ok(())
}

impl Case {
    fn spawn(self, folder: &Path, drain: bool) -> Result<Cost> {
        let numbers = [self.messages, self.queues, self.batch_size].map(|number| number.to_string());
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("scale-phase").arg(folder).args(numbers).args(drain.then_some("--drain"));
        serde_json::from_slice(&command.stderr(Stdio::inherit()).output()?.stdout)
            .context("a phase gave no report")
    }
}

impl Phase {
    pub fn run(&self) -> Result<()> {
        let (resident_before, began) = (system::resident_bytes()?, Instant::now());
        let store = Store::open(&self.folder)?;
        let (open_seconds, resident_bytes) =
            (began.elapsed().as_secs_f64(), system::resident_bytes()? - resident_before);
        let created: Vec<_> = (0..self.case.queues)
            .map(|number| store.create_queue(&format!("queue-{number}"), QueueOptions::new()))
            .collect();
        let queues = created.into_iter().map(Pending::wait).collect::<Result<Vec<_>, _>>()?;
        let seconds = if self.drain { self.drain(&store, &queues)? } else { self.fill(&queues)? };
        println!("{}", serde_json::to_string(&Cost { seconds, open_seconds, resident_bytes })?);
        // As if it had crashed: the next phase must not profit from a clean close.
        std::process::exit(0)
    }

    fn fill(&self, queues: &[Queue]) -> Result<f64> {
        let Case { messages, batch_size, .. } = self.case;
        let batches = bodies::batches(1, batch_size, BODY_BYTES);
        let (began, mut in_flight) = (Instant::now(), VecDeque::new());
        for (queue, batch) in queues.iter().cycle().zip(batches.iter().cycle()).take(messages / batch_size) {
            in_flight.push_back(queue.send_batch(batch.iter().cloned().map(Message::new)));
            wait_down_to(&mut in_flight, IN_FLIGHT / batch_size)?;
        }
        wait_down_to(&mut in_flight, 0)?;
        Ok(began.elapsed().as_secs_f64())
    }

    fn drain(&self, store: &Store, queues: &[Queue]) -> Result<f64> {
        let Case { messages, batch_size, .. } = self.case;
        let receivers: Vec<_> = queues.iter().map(|queue| queue.receiver("drain")).collect();
        let (began, mut in_flight) = (Instant::now(), VecDeque::new());
        for receiver in receivers.iter().cycle().take(messages / batch_size) {
            let deliveries = receiver.receive_batch(batch_size, Receive::new()).wait()?;
            let intact = deliveries.iter().filter(|delivery| bodies::is_intact(delivery.body())).count();
            ensure!(intact == batch_size, "asked for {batch_size} messages, and {intact} came back intact");
            in_flight.push_back(store.complete_batch(deliveries.iter().map(Delivery::token)));
            wait_down_to(&mut in_flight, IN_FLIGHT / batch_size)?;
        }
        wait_down_to(&mut in_flight, 0)?;
        Ok(began.elapsed().as_secs_f64())
    }
}
