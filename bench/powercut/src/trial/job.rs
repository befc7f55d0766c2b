//! What a child process is started for.

use std::path::Path;

use anyhow::Result;
use restante_wal::disk::Access;

use crate::control;
use crate::notes::{Note, Notes};
use crate::writer::{Chores, Writer};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Job {
    /// Works until it is stopped.
    Work,
    /// Recovers the store, takes the inventory, and closes it.
    Look,
    /// Takes the inventory read-only.
    Peek,
    ControlFlushed,
    ControlUnflushed,
    ControlLook,
}

impl Job {
    /// Whatever goes wrong goes into the notes, and the parent judges it.
    pub fn perform(self, store: &Path, notes: &Path, seed: u64, serial: u32) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        let notes = Notes::open(notes)?;
        tracing::subscriber::set_global_default(Chores::new(notes.clone()))?;
        let (for_panics, print) = (notes.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            for_panics.add(&Note::Fault(panic.to_string()));
            print(panic);
        }));
        let (writer, chance) =
            (Writer::new(store, notes.clone(), serial), &mut fastrand::Rng::with_seed(seed));
        let done = match self {
            Job::Work => writer.keep_working(chance),
            Job::Look => writer.visit(0, chance),
            Job::Peek => writer.peek(chance),
            Job::ControlFlushed => control::write(store, &notes, Access::Durable),
            Job::ControlUnflushed => control::write(store, &notes, Access::Write),
            Job::ControlLook => control::look(store, &notes),
        };
        done.unwrap_or_else(|error| notes.add_error(&error));
        Ok(())
    }
}
