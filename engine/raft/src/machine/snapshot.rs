//! A snapshot, on its way from one node to another.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use restante::driven::Driven;
use tempfile::TempDir;

use super::Home;

/// The whole store of a node, for one that is too far behind for the log. It is never held in memory.
///
/// The leader's network calls [`Snapshot::write_to`]. The follower's gives those bytes to
/// [`Store::receive_snapshot`](crate::Store::receive_snapshot), and what that gives to
/// [`Raft::install_full_snapshot`](openraft::Raft::install_full_snapshot).
pub struct Snapshot(Source);

enum Source {
    /// Nothing is copied until somebody wants it. By then the store may be further on, which does no
    /// harm: all that it has applied is committed, and it passes over the commands that it has had.
    Own(Arc<Home>),
    Received(TempDir),
}

impl Snapshot {
    pub(super) fn of(home: &Arc<Home>) -> Snapshot {
        Snapshot(Source::Own(Arc::clone(home)))
    }

    /// Writes it to a stream, which marks its own end. It blocks, and first makes a compressed copy on disk.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        let Source::Own(home) = &self.0 else {
            return Err(io::Error::other("a snapshot that was received can only be installed"));
        };
        home.store().snapshot(home.scratch()?, out).map_err(io::Error::other)
    }

    pub(crate) fn receive(home: &Home, input: impl Read) -> io::Result<Snapshot> {
        let folder = home.scratch()?;
        Driven::restore(input, &folder).map_err(io::Error::other)?;
        Ok(Snapshot(Source::Received(folder)))
    }

    /// It blocks.
    pub(super) fn install(self, home: &Home) -> io::Result<Driven> {
        if let Source::Received(folder) = &self.0 {
            return home.replace_store(folder.path());
        }
        // A network within one process hands it over as it is.
        let (input, out) = io::pipe()?;
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| self.write_to(out));
            let received = Snapshot::receive(home, input);
            sender.join().expect("sending does not panic").and(received)?.install(home)
        })
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
