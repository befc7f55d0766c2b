//! A store that is driven by numbered commands, for replication. `restante-raft` is built on it.
//!
//! Stores that are given the same commands with the same times hold the same, and give the same answers,
//! whenever each has been restarted. So locks outlast a restart, and time moves only with a command.
//!
//! ```
//! use restante::driven::{Answer, Command};
//! use restante::{Message, Options, QueueOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (here, there) = (folder.path().join("a"), folder.path().join("b"));
//! let (leader, follower) = (Options::new().open_driven(here)?, Options::new().open_driven(there)?);
//! let commands = [Command::create_queue("orders", QueueOptions::new()), Command::send("orders", [Message::new("tea")])];
//! for (index, command) in (1..).zip(commands) {
//!     let (time, bytes) = (leader.now(), command.to_bytes()); // These go into the replicated log.
//!     follower.follow(time);
//!     let answers = [&leader, &follower].map(|store| store.apply(index, time, &bytes));
//!     assert!(matches!(answers, [Ok(Some(Ok(one))), Ok(Some(Ok(other)))] if one == other));
//! }
//! assert_eq!(follower.view().queue("orders")?.stats().wait()?.held.ready, 1);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod command;

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use restante_wal::disk::{Disk, SystemDisk};

pub use self::command::{Command, Operations};
use crate::driver::Mode;
pub use crate::model::answer::{Answer, CallId};
use crate::model::time::Now;
use crate::storage::inspect::stream;
use crate::{Error, Options, Pending, Result, Store, StoreFiles, StoredMessage, Token};

/// The moment of a command, in milliseconds on two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Time {
    /// Since 1970. Expiry, schedules and pauses go by it.
    pub wall_millis: u64,
    /// Since the first command, on a clock that nobody sets. Locks and duplicate windows go by it.
    /// One that is less than the last command's counts as that.
    pub steady_millis: u64,
}

impl Time {
    /// The moment that [`Driven::now`] gave with these two numbers.
    pub const fn new(wall_millis: u64, steady_millis: u64) -> Time {
        Time { wall_millis, steady_millis }
    }
}

/// Which waiting receives should try again.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Wakeups {
    /// The names of queues, each with how many messages it has ready.
    pub ready: Vec<(Arc<str>, u64)>,
    /// Whether a queue was deleted, so that a receive from it would now fail.
    pub any_deleted: bool,
}

/// A store that changes only by [`Driven::apply`]. Clones are the same store.
#[derive(Clone, Debug)]
pub struct Driven(Store);

impl Options {
    /// Opens a driven store, and makes it if there is none. The open changes nothing in it.
    ///
    /// The limits on messages and on space bind only [`Driven::check`].
    pub fn open_driven(&self, path: impl AsRef<Path>) -> Result<Driven> {
        self.open_driven_on(Arc::new(SystemDisk::new(path.as_ref())))
    }

    pub(super) fn open_driven_on(&self, disk: Arc<dyn Disk>) -> Result<Driven> {
        if self.settings.mode == Mode::ReadOnly {
            return Err(Error::Invalid {
                problem: "a driven store writes; use `open` to look at one read-only",
            });
        }
        let mut options = self.clone();
        options.settings.mode = Mode::Driven;
        options.open_on(disk).map(Driven)
    }
}

impl Driven {
    /// The index of the last command that it has carried out, or 0. A crash takes it back to some
    /// earlier one, though never behind a [`flush`](Driven::flush), and the commands since must be given again.
    pub fn applied(&self) -> u64 {
        self.0.handle.applied()
    }

    /// The time for a new command. A new leader must not ask before it has applied all that the others have stamped.
    pub fn now(&self) -> Time {
        let Now { wall, steady } = self.0.handle.clock.now();
        Time::new(wall, steady)
    }

    /// Has the steady clock go on from the time of a command that another store has stamped. Call it for each
    /// of those: a clock that stayed ahead would end every lock when this store came to lead. It also
    /// forgets the wake-ups so far, so a follower need not take them.
    pub fn follow(&self, time: Time) {
        self.0.handle.follow(time.steady_millis);
    }

    /// Refuses a command with a message over this machine's limit, or for which it has no space. Ask before it gets an index.
    ///
    /// `waiting_bytes` is the size of the commands that have passed this check, and are yet to be applied.
    /// With them it must fit the store's size limit, and `free_bytes`: what the caller can spare of the disk.
    pub fn check(&self, command: &Command, waiting_bytes: u64, free_bytes: u64) -> Result<()> {
        self.0.handle.check_order(&command.0, waiting_bytes, free_bytes)
    }

    /// Lets the timers run up to `time`, and carries out the bytes of a [`Command`]. Call it from one
    /// thread at a time, with indexes that rise from 1, with any gaps.
    ///
    /// It gives the answer or the refusal, which every store gives alike, or `None` if it is past that
    /// index already. An outer error means that this store cannot go on, as on a full disk. It does not
    /// wait for a flush, and blocks only while the disk is far behind.
    pub fn apply(&self, index: u64, time: Time, command: &[u8]) -> Result<Option<Result<Answer>>> {
        self.0.handle.apply(index, Now::checked(time.wall_millis, time.steady_millis)?, command)
    }

    /// How long until a timer is due, if any is set. Then it wants a command, if only [`Command::tick`].
    pub fn next_deadline(&self) -> Result<Option<Duration>> {
        self.0.handle.time_to_deadline()
    }

    /// What the commands since the last call mean for receives that wait.
    pub fn take_wakeups(&self) -> Wakeups {
        let all = self.0.handle.take_stirred();
        let any_deleted = all.iter().any(|(name, _)| name.is_none());
        Wakeups {
            ready: all.into_iter().filter_map(|(name, count)| Some((name?, count))).collect(),
            any_deleted,
        }
    }

    /// The messages of those tokens whose locks last, in their order. If this store's copy of one is
    /// damaged it fails with [`Error::MessageDamaged`], and sets nothing aside.
    pub fn read(&self, tokens: &[Token]) -> Pending<Vec<(Token, StoredMessage)>> {
        Pending::messages(self.0.handle.read_locked(tokens), |mut handout| {
            handout.hand_over_intact()?;
            // No open begins an epoch here.
            Ok(handout.messages.drain(..).map(|message| (message.lock_token(0), message)).collect())
        })
    }

    /// The store as it is from moment to moment, for statistics, peek, browse, trace and the reading of
    /// keys. All else gets [`Error::ReadOnly`].
    pub fn view(&self) -> Store {
        self.0.clone()
    }

    /// Keeps up to 1 MiB for the caller, in order with the commands: a crash that takes a command back takes later memos too.
    pub fn set_memo(&self, memo: impl Into<Bytes>) -> Result<()> {
        self.0.handle.set_memo(memo.into())
    }

    /// The last memo.
    pub fn memo(&self) -> Option<Bytes> {
        self.0.handle.memo()
    }

    /// Confirms that the commands and the memo so far survive a power cut.
    pub fn flush(&self) -> Pending<()> {
        Pending::new(self.0.handle.flush())
    }

    /// Writes the whole store to a stream, as of some command no earlier than the last before this call.
    /// It blocks, and commands go on meanwhile. `scratch` is a directory for a compressed copy, which it removes.
    pub fn snapshot(&self, scratch: impl AsRef<Path>, mut out: impl Write) -> Result<()> {
        self.flush().wait()?;
        let (files, scratch) = (StoreFiles::new(self.0.handle.log.directory().path()), scratch.as_ref());
        drop(files.backup(scratch)?);
        stream::send(Arc::new(SystemDisk::new(scratch)), &mut out)
    }

    /// Makes a store in a directory that has none, from what [`Driven::snapshot`] wrote. It blocks. The
    /// store is whole and durable, or the call fails and leaves none.
    pub fn restore(mut input: impl Read, path: impl AsRef<Path>) -> Result<()> {
        stream::receive(&mut input, Arc::new(SystemDisk::new(path.as_ref())))
    }

    /// Flushes the store, and frees its directory. It blocks, and changes nothing in it.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}
