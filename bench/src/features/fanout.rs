//! Large messages to many subscriptions: what the process writes for each, its upkeep included.

use std::time::Instant;

use anyhow::{Result, ensure};
use restante::{Message, QueueOptions, Receive, Store};

use super::{Figure, Options, Row};
use crate::{pipeline, system};

pub const ROW: Row =
    Row { name: "fanout", description: "messages of 64 KiB to 1,000 subscriptions", measure };

const WRITTEN_KIB_MAX: f64 = 128.0;
const SUBSCRIPTIONS: usize = 1000;
const MESSAGES: usize = 2000;
const BODY_BYTES: usize = 64 << 10;

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (folder, messages) = (options.folder()?, MESSAGES.div_ceil(options.scale.get()));
    let store = Store::open(folder.path())?;
    let topic = store.create_topic("bench", QueueOptions::new()).wait()?;
    let subscribe = |number: usize| topic.subscribe(&number.to_string(), None, QueueOptions::new());
    pipeline::run(SUBSCRIPTIONS, (0..SUBSCRIPTIONS).map(subscribe))?;
    let body: restante::Bytes = (0..BODY_BYTES).map(|_| fastrand::u8(..)).collect();

    let (written_before, began) = (system::written_bytes()?, Instant::now());
    pipeline::run(0, (0..messages).map(|_| topic.send(Message::new(body.clone()))))?;
    let (took, written) = (began.elapsed(), system::written_bytes()? - written_before);

    for subscription in topic.subscriptions()? {
        ensure!(
            subscription.stats().wait()?.held.ready == messages as u64,
            "{subscription:?} lacks messages"
        );
        let first = subscription.receiver("bench").receive(Receive::new()).wait()?;
        ensure!(first.is_some_and(|first| *first.body() == body), "{subscription:?} has another body");
    }
    Ok(vec![
        Figure::new("written for a message", written as f64 / 1024.0 / messages as f64, "KiB")
            .at_most(WRITTEN_KIB_MAX),
        Figure::millis("a send", took / messages as u32),
    ])
}
