//! Memory for messages that are unlike each other: one child fills a store and is killed, and another reopens it.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use restante::{Browse, Message, Receive};
use serde::{Deserialize, Serialize};

use super::load::{BODY_BYTES, Pool};
use super::{Figure, Options, Row};
use crate::child::{Job, report_and_wait};
use crate::contestants::restante::Engine;
use crate::{bodies, system};

pub const ROW: Row =
    Row { name: "memory", description: "10 million unlike messages, killed and reopened", measure };

const MESSAGES: usize = 10_000_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Unlike {
    Sizes,
    Priorities,
}

#[derive(Serialize, Deserialize)]
pub struct MemoryJob {
    messages: usize,
    /// None for the child that reopens.
    fill: Option<Unlike>,
}

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (messages, mut figures) = (options.count(MESSAGES), Vec::new());
    for (unlike, name, bytes_each_max) in
        [(Unlike::Sizes, "sizes from 0 to 512 bytes", 6.0), (Unlike::Priorities, "random priorities", 32.0)]
    {
        let folder = options.folder()?;
        MemoryJob { messages, fill: Some(unlike) }.in_child::<()>(folder.path())?;
        let resident_bytes: u64 = MemoryJob { messages, fill: None }.in_child(folder.path())?;
        figures.push(
            Figure::new(name, resident_bytes as f64 / messages as f64, "B each").at_most(bytes_each_max),
        );
    }
    Ok(figures)
}

impl Job for MemoryJob {
    const NAME: &str = ROW.name;

    fn perform(self, folder: &Path) -> Result<()> {
        let Some(unlike) = self.fill else { return reopen(folder, self.messages) };
        let (engine, largest) = (Engine::open(folder)?, bodies::random_body(2 * BODY_BYTES));
        Pool::new(BODY_BYTES).fill(&engine.queue, self.messages, |message| match unlike {
            Unlike::Sizes => Message::new(largest.slice(..fastrand::usize(..=largest.len()))),
            Unlike::Priorities => message.priority(fastrand::u32(..)),
        })?;
        report_and_wait(&())
    }
}

fn reopen(folder: &Path, messages: usize) -> Result<()> {
    let (resident_before, engine) = (system::resident_bytes()?, Engine::open(folder)?);
    let receiver = engine.queue.receiver("first");
    receiver.receive(Receive::new()).wait()?.context("the queue is empty")?;
    let resident_bytes = system::resident_bytes()?.saturating_sub(resident_before);
    let held = engine.queue.stats().wait()?.held.total();
    ensure!(held == messages as u64, "{messages} were sent, and {held} are held");
    let first = engine.queue.browse(Browse::new().max_messages(100)).wait()?.messages;
    let traits =
        HashSet::<_>::from_iter(first.iter().map(|message| (message.body().len(), message.priority())));
    ensure!(traits.len() > first.len() / 2, "the messages came back alike");
    report_and_wait(&resident_bytes)
}
