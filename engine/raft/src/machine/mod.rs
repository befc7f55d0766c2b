//! A driven store as openraft's state machine.
//!
//! Applying waits for no flush, so a commit has only that of the log on its path. After a crash the
//! store is some way back, and openraft applies the log again. The log is purged only up to a
//! snapshot, and to build one is to flush the store.

mod home;
mod snapshot;

use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, OptionalSend, RaftSnapshotBuilder};
use restante::driven::{Answer, Driven};
use tokio::time::Instant;

pub(crate) use self::home::Home;
pub use self::snapshot::Snapshot;
use crate::space::ROOM_PATIENCE;
use crate::{Outcome, Proposal, TypeConfig};

/// A command's index is that of its entry, and then its place there.
pub(crate) const COMMANDS_PER_ENTRY_MAX: usize = 1 << 12;
const ROOM_RETRY: Duration = Duration::from_millis(200);
const MEMO_VERSION: u8 = 1;

/// The last entry that is applied in whole, and the membership then. It is the store's memo.
type Progress = SnapshotMetaOf<TypeConfig>;

/// openraft's state machine for a [`Store`](crate::Store), which [`Options::open`](crate::Options::open) makes.
#[derive(Clone)]
pub struct StateMachine {
    pub(crate) home: Arc<Home>,
    progress: Progress,
    /// What the last snapshot is said to be of.
    snapshot: Arc<Mutex<Option<Progress>>>,
}

impl StateMachine {
    /// Opens it in a directory, and makes it if there is none. It blocks. Without a `Store` nothing can
    /// propose to it, so this serves only openraft's test suite. Not a stable API.
    #[doc(hidden)]
    pub fn open(path: impl AsRef<Path>, options: restante::Options) -> io::Result<StateMachine> {
        let home = Arc::new(Home::open(path.as_ref(), options)?);
        let progress = match home.store().memo().as_deref() {
            None => Progress::default(),
            Some([MEMO_VERSION, fields @ ..]) => {
                let (last_log_id, last_membership) =
                    postcard::from_bytes(fields).map_err(io::Error::other)?;
                Progress { last_log_id, last_membership }
            }
            Some([version, ..]) if *version > MEMO_VERSION => {
                return Err(io::Error::other("a later release wrote the store's memo; upgrade"));
            }
            Some(_) => return Err(io::Error::other("another program wrote the store's memo")),
        };
        Ok(StateMachine { home, progress, snapshot: Arc::default() })
    }

    async fn record_progress(&self, store: &Driven) -> io::Result<()> {
        let fields = (&self.progress.last_log_id, &self.progress.last_membership);
        let mut memo = vec![MEMO_VERSION];
        postcard::to_extend(&fields, &mut memo).map_err(io::Error::other)?;
        let memo = Bytes::from(memo);
        once_there_is_room(ROOM_PATIENCE, || store.set_memo(memo.clone())).await
    }

    fn last_snapshot(&self) -> MutexGuard<'_, Option<Progress>> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An entry cannot be refused, so a store whose reserve is used up waits for upkeep to make room. If none
/// comes the node stops: a leader that applies nothing would still commit, and lock messages that nobody gets.
async fn once_there_is_room<T>(
    patience: Duration,
    change: impl Fn() -> restante::Result<T>,
) -> io::Result<T> {
    let mut given_up_at = None;
    loop {
        match change() {
            Err(restante::Error::Io { cause, path, .. })
                if matches!(cause.kind(), StorageFull | QuotaExceeded) =>
            {
                if *given_up_at.get_or_insert_with(|| Instant::now() + patience) <= Instant::now() {
                    let problem = format!(
                        "the disk of {} is full, and the store's reserve is used up; make room, and open the node again",
                        path.display()
                    );
                    return Err(io::Error::new(cause.kind(), problem));
                }
                tokio::time::sleep(ROOM_RETRY).await;
            }
            outcome => return outcome.map_err(io::Error::other),
        }
    }
}

async fn carry_out(
    store: &Driven,
    entry: u64,
    proposal: &Proposal,
) -> io::Result<Vec<restante::Result<Answer>>> {
    let mut each = Vec::with_capacity(proposal.commands.len());
    for (index, command) in ((entry + 1) * COMMANDS_PER_ENTRY_MAX as u64..).zip(&proposal.commands) {
        // Nobody waits for a command that the store has had already.
        each.extend(
            once_there_is_room(ROOM_PATIENCE, || store.apply(index, proposal.time(), command)).await?,
        );
    }
    Ok(each)
}

impl RaftStateMachine<TypeConfig> for StateMachine {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = StateMachine;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<TypeConfig>>, StoredMembershipOf<TypeConfig>)> {
        Ok((self.progress.last_log_id, self.progress.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + OptionalSend,
    {
        let store = self.home.store();
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut each = Vec::new();
            match entry.payload {
                EntryPayload::Normal(proposal) => {
                    // Following its own entries would lose the time that each takes to commit.
                    if responder.is_none() {
                        store.follow(proposal.time());
                    }
                    each = carry_out(&store, entry.log_id.index, &proposal).await?
                }
                EntryPayload::Membership(members) => {
                    self.progress.last_membership =
                        StoredMembershipOf::<TypeConfig>::new(Some(entry.log_id), members)
                }
                EntryPayload::Blank => {}
            }
            self.progress.last_log_id = Some(entry.log_id);
            if let Some(responder) = responder {
                responder.send(Outcome { each, wakeups: store.take_wakeups() });
            }
            tokio::task::coop::consume_budget().await;
        }
        self.home.changed.notify_one();
        self.record_progress(&store).await
    }

    async fn get_snapshot_builder(&mut self) -> StateMachine {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &Progress, snapshot: Snapshot) -> io::Result<()> {
        let home = Arc::clone(&self.home);
        let store = tokio::task::spawn_blocking(move || snapshot.install(&home)).await??;
        self.progress = meta.clone();
        self.record_progress(&store).await?;
        store.flush().await.map_err(io::Error::other)?;
        *self.last_snapshot() = Some(meta.clone());
        tracing::info!(%meta, "installed a snapshot");
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<TypeConfig, Snapshot>>> {
        Ok(self
            .last_snapshot()
            .clone()
            .map(|meta| SnapshotOf::<TypeConfig, _> { meta, snapshot: Snapshot::of(&self.home) }))
    }
}

impl RaftSnapshotBuilder<TypeConfig> for StateMachine {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<TypeConfig, Snapshot>> {
        match self.home.store().flush().await {
            // It was flushed as it closed, or is being replaced by a store that is further on.
            Ok(()) | Err(restante::Error::Closed) => {}
            Err(error) => return Err(io::Error::other(error)),
        }
        let mut last = self.last_snapshot();
        if last.as_ref().is_none_or(|last| last.last_log_id < self.progress.last_log_id) {
            *last = Some(self.progress.clone());
        }
        Ok(SnapshotOf::<TypeConfig, _> { meta: self.progress.clone(), snapshot: Snapshot::of(&self.home) })
    }
}

impl fmt::Debug for StateMachine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("StateMachine").field(&self.home.store()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use restante_wal::disk::{LimitedDisk, SimulatedDisk};

    use super::*;

    fn no_room() -> restante::Error {
        let disk = Arc::new(LimitedDisk::new(Arc::new(SimulatedDisk::new(0)), 0));
        let opened = restante_wal::Options::new().recover_on(disk).and_then(|recovery| recovery.finish());
        opened.map(drop).expect_err("nothing fits").into()
    }

    #[tokio::test]
    async fn a_change_waits_for_room_and_stops_the_node_if_none_comes() {
        let has_room = Cell::new(false);
        let change = || if has_room.replace(true) { Ok(()) } else { Err(no_room()) };
        once_there_is_room(Duration::from_hours(1), change).await.expect("the second try finds room");

        let stuck = once_there_is_room(ROOM_RETRY, || Err::<(), _>(no_room())).await;
        assert!(stuck.is_err_and(|error| error.to_string().ends_with("make room, and open the node again")));
    }
}
