//! The thread that waits for appends, and so as a rule writes them. openraft's own task must not block.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use openraft::RaftTypeConfig;
use openraft::storage::IOFlushed;
use restante_wal::Commit;

/// While appends follow their confirmations within this, the thread stays awake for the next. On a fast drive,
/// waking it is a good part of an append's time.
const LINGER: Duration = Duration::from_micros(100);

#[derive(Clone)]
pub(super) struct Confirmer<C: RaftTypeConfig>(mpsc::Sender<(Commit, IOFlushed<C>)>);

impl<C: RaftTypeConfig> Confirmer<C> {
    /// It ends with the last clone.
    pub(super) fn start() -> io::Result<Confirmer<C>> {
        let (sender, appends) = mpsc::channel();
        std::thread::Builder::new().name("restante-confirm".to_owned()).spawn(move || run(&appends))?;
        Ok(Confirmer(sender))
    }

    pub(super) fn confirm(&self, commit: Commit, callback: IOFlushed<C>) -> io::Result<()> {
        self.0.send((commit, callback)).map_err(|_| io::Error::other("the log's thread has ended"))
    }
}

fn run<C: RaftTypeConfig>(appends: &mpsc::Receiver<(Commit, IOFlushed<C>)>) {
    let mut lingers = false;
    loop {
        let (idle_since, mut next) = (Instant::now(), appends.try_recv().ok());
        while lingers && next.is_none() && idle_since.elapsed() < LINGER {
            std::thread::yield_now();
            next = appends.try_recv().ok();
        }
        let Some((commit, callback)) = next.or_else(|| appends.recv().ok()) else { return };
        lingers = idle_since.elapsed() < LINGER;
        callback.io_completed(commit.wait().map_err(io::Error::other));
    }
}
