//! The verbs. Each file has one verb's arguments, help and work.

mod compact;
mod create;
mod create_topic;
mod delete;
mod peek;
mod purge;
mod receive;
mod redrive;
mod send;
mod stats;
mod subscribe;
mod trace;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Verb {
    Create(create::Create),
    CreateTopic(create_topic::CreateTopic),
    Subscribe(subscribe::Subscribe),
    Send(send::Send),
    Receive(receive::Receive),
    Peek(peek::Peek),
    Stats(stats::Stats),
    Trace(trace::Trace),
    Redrive(redrive::Redrive),
    Purge(purge::Purge),
    Delete(delete::Delete),
    Compact(compact::Compact),
}

impl Verb {
    pub fn run(self) -> Result<()> {
        match self {
            Verb::Create(verb) => verb.run(),
            Verb::CreateTopic(verb) => verb.run(),
            Verb::Subscribe(verb) => verb.run(),
            Verb::Send(verb) => verb.run(),
            Verb::Receive(verb) => verb.run(),
            Verb::Peek(verb) => verb.run(),
            Verb::Stats(verb) => verb.run(),
            Verb::Trace(verb) => verb.run(),
            Verb::Redrive(verb) => verb.run(),
            Verb::Purge(verb) => verb.run(),
            Verb::Delete(verb) => verb.run(),
            Verb::Compact(verb) => verb.run(),
        }
    }
}
