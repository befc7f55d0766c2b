//! The `scale` command: restante alone, with ten times the messages and with 100,000 queues.
//!
//! One child process fills a store, and another reopens it and drains it in the order of sending.
//! Each case is held against the one that makes the same calls on 10 million messages in one queue.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use restante::{Delivery, Message, Pending, Queue, QueueOptions, Receive, Store};
use serde::{Deserialize, Serialize};

use crate::child::{Job, report_and_wait};
use crate::flags::Place;
use crate::pipeline::wait_down_to;
use crate::{bodies, system};

const BODY_BYTES: usize = 32;
/// How many messages are on their way at once.
const IN_FLIGHT: usize = 4000;
const QUEUES_MANY: usize = 100_000;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    place: Place,
    /// The size of the backlog that the others are held against.
    #[arg(long, default_value = "10000000")]
    messages: NonZeroUsize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Case {
    messages: usize,
    queues: usize,
    /// How many messages a call sends or receives. The queues take turns, a call each.
    batch_size: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ScaleJob {
    case: Case,
    drains: bool,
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
    let messages = options.messages.get();
    let groups = [
        (1000, vec![(messages, 1), (10 * messages, 1), (10 * messages, QUEUES_MANY)]),
        (1, vec![(messages, 1), (messages, QUEUES_MANY)]),
    ];
    for (batch_size, cases) in groups {
        let mut baseline = None;
        for (messages, queues) in cases {
            let folder = options.place.fresh_folder()?;
            let case = Case { messages, queues, batch_size };
            let run = |drains| ScaleJob { case, drains }.in_child::<Cost>(folder.path());
            let (fill, drain) = (run(false)?, run(true)?);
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

impl Job for ScaleJob {
    const NAME: &str = "scale";

    fn perform(self, folder: &Path) -> Result<()> {
        let (resident_before, began) = (system::resident_bytes()?, Instant::now());
        let store = Store::open(folder)?;
        let (open_seconds, resident_bytes) =
            (began.elapsed().as_secs_f64(), system::resident_bytes()?.saturating_sub(resident_before));
        let created: Vec<_> = (0..self.case.queues)
            .map(|number| store.create_queue(&format!("queue-{number}"), QueueOptions::new()))
            .collect();
        let queues = created.into_iter().map(Pending::wait).collect::<Result<Vec<_>, _>>()?;
        let seconds = if self.drains { self.drain(&store, &queues)? } else { self.fill(&queues)? };
        report_and_wait(&Cost { seconds, open_seconds, resident_bytes })
    }
}

impl ScaleJob {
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
