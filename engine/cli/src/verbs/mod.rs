//! The verbs. Each file has one verb's arguments, help and work.

mod backup;
mod compact;
mod completions;
mod create;
mod create_topic;
mod delete;
mod dump;
mod peek;
mod purge;
mod receive;
mod redrive;
mod salvage;
mod send;
mod serve;
mod stats;
mod subscribe;
mod top;
mod trace;
mod verify;

use anyhow::Result;
use clap::{Command, Subcommand};

#[derive(Subcommand)]
pub enum Verb {
    Create(create::Create),
    CreateTopic(create_topic::CreateTopic),
    Subscribe(subscribe::Subscribe),
    Send(send::Send),
    Receive(receive::Receive),
    Peek(peek::Peek),
    Stats(stats::Stats),
    Top(top::Top),
    Trace(trace::Trace),
    Redrive(redrive::Redrive),
    Purge(purge::Purge),
    Delete(delete::Delete),
    Compact(compact::Compact),
    Verify(verify::Verify),
    Backup(backup::Backup),
    Salvage(salvage::Salvage),
    Dump(dump::Dump),
    Serve(serve::Serve),
    Completions(completions::Completions),
}

impl Verb {
    pub fn run(self, program: fn() -> Command) -> Result<()> {
        match self {
            Verb::Create(verb) => verb.run(),
            Verb::CreateTopic(verb) => verb.run(),
            Verb::Subscribe(verb) => verb.run(),
            Verb::Send(verb) => verb.run(),
            Verb::Receive(verb) => verb.run(),
            Verb::Peek(verb) => verb.run(),
            Verb::Stats(verb) => verb.run(),
            Verb::Top(verb) => verb.run(),
            Verb::Trace(verb) => verb.run(),
            Verb::Redrive(verb) => verb.run(),
            Verb::Purge(verb) => verb.run(),
            Verb::Delete(verb) => verb.run(),
            Verb::Compact(verb) => verb.run(),
            Verb::Verify(verb) => verb.run(),
            Verb::Backup(verb) => verb.run(),
            Verb::Salvage(verb) => verb.run(),
            Verb::Dump(verb) => verb.run(),
            Verb::Serve(verb) => verb.run(),
            Verb::Completions(verb) => verb.run(program()),
        }
    }
}
