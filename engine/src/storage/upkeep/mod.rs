//! The background work on files, in rounds: free what is dead, seal and checkpoint, compact.
//!
//! A round works from one snapshot, and starts only once the log is durable through it. New files are
//! flushed before the manifest names them, and old ones go only after it has stopped doing so.

mod round;

use std::collections::HashSet;
use std::time::Instant;

use restante_wal::{Log, Position};

use crate::model::error::{Error, Result};
use crate::model::stats::DiskStats;
use crate::model::time::Millis;
use crate::state::Snapshot;
use crate::storage::blobs::FileKind;
use crate::storage::catalog::{Checkpoint, Root, Span};
use crate::storage::checkpoint::Line;
use crate::storage::review::{Rest, Review};
use crate::storage::{Locations, compaction};

use self::round::Round;

/// How hard a round tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urge {
    /// Only what is worth its cost, and not too often.
    Routine,
    /// The same without regard to time, so that a simulation repeats.
    #[cfg(feature = "simulation")]
    Untimed,
    /// Space is short.
    Starved,
    /// Everything that gains anything.
    Thorough,
    /// Only what makes the next open quick.
    Closing,
}

/// The state as of a position in the log.
pub(crate) struct Survey {
    pub(crate) held: Snapshot,
    pub(crate) locations: Locations,
    pub(crate) position: Position,
    pub(crate) departures: u64,
    pub(crate) state_bytes: u64,
    pub(crate) wall: Millis,
    pub(crate) disk_bytes_max: Option<u64>,
    pub(crate) lacks_space: bool,
}

/// The running store, as upkeep needs it.
pub(crate) trait Host {
    fn survey(&mut self) -> Result<Survey>;

    /// Changes where bodies are looked for, and returns once no read goes by the old locations.
    fn relocate(&mut self, change: &dyn Fn(&mut Locations));

    /// Lets commits through between two steps. It fails if the work is to be given up.
    fn pause(&mut self) -> Result<()>;

    /// Tells of a failure that the round got round.
    fn report(&mut self, error: Error);
}

/// What a round leaves to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// It got somewhere, and another round may get further.
    Progressing,
    /// It put something off.
    Later,
    /// There is nothing to do until the store is used again.
    Settled,
}

/// How much spare space the log keeps, and for what.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reserve {
    /// Sends leave this much, so that the store can be drained on a full disk.
    pub(crate) bytes: u64,
    /// Even settlements leave this much, for the checkpoints that free the log.
    pub(crate) checkpoint_bytes: u64,
}

pub(crate) struct Upkeep {
    root: Root,
    /// The checkpoint that was last loaded or written. Any later one is damaged.
    newest: usize,
    line: Line,
    /// Whether the next open would meet damaged bodies again.
    replay_is_damaged: bool,
    /// The root that the manifest has.
    published: Root,
    /// Whether the directory may have files of ours that no root lists.
    untidy: bool,
    review: Review,
    checkpoint_rest: Rest,
    checkpointed_at: Instant,
    /// The number of the first file that the last checkpoint wrote.
    checkpoint_began_at_file: u32,
    /// How large the state was at each of the last two checkpoints.
    saved_bytes: [u64; 2],
    last_position: Position,
    compacted: bool,
    /// The fault may lie in the newest file of the history, so the next try begins another.
    history_has_failed: bool,
}

impl Upkeep {
    pub(super) fn new(root: Root, newest: usize, replay_is_damaged: bool) -> Upkeep {
        Upkeep {
            published: root.clone(),
            newest,
            replay_is_damaged,
            line: Line::after_load(),
            untidy: true,
            review: Review::default(),
            checkpoint_rest: Rest::default(),
            checkpointed_at: Instant::now(),
            checkpoint_began_at_file: root.next_file_number,
            saved_bytes: [root.checkpoints.iter().map(Checkpoint::page_bytes).max().unwrap_or(0); 2],
            last_position: root.checkpoints[newest].position,
            compacted: false,
            history_has_failed: false,
            root,
        }
    }

    pub(crate) fn round(&mut self, log: &Log, host: &mut dyn Host, urge: Urge) -> Result<Outlook> {
        let survey = host.survey()?;
        log.commit(survey.position).wait()?;
        let reserve = reserve(log, survey.state_bytes);
        let idle = std::mem::replace(&mut self.last_position, survey.position) == survey.position;
        let mut round = Round { upkeep: self, log, host, urge, survey, idle, reserve, spare_bytes_kept: 0 };
        round.run().inspect_err(|_| self.untidy = true)
    }

    /// Where the log ended at the last round.
    pub(crate) fn last_position(&self) -> Position {
        self.last_position
    }

    pub(crate) fn compacted_last_round(&self) -> bool {
        self.compacted
    }

    /// The space that the engine's own files take.
    pub(crate) fn files(&self) -> DiskStats {
        let mut disk = DiskStats::default();
        for file in self.root.files().collect::<HashSet<_>>() {
            *match file.kind {
                FileKind::Checkpoint => &mut disk.checkpoints,
                FileKind::History => &mut disk.history,
                FileKind::Ids => &mut disk.log,
                FileKind::Queued => &mut disk.queue_packs,
                FileKind::Journal => &mut disk.journal_packs,
                FileKind::DeadLetters => &mut disk.dead_letter_packs,
            } += file.bytes;
        }
        disk
    }

    /// What compaction could free at most, by the last census.
    pub(crate) fn garbage_bytes(&self) -> u64 {
        let garbage = |span: &Span| Some(compaction::garbage_bytes(span, self.review.live(span.ids)?));
        self.root.catalog.spans.iter().filter_map(garbage).sum()
    }

    fn checkpoint(&self) -> &Checkpoint {
        &self.root.checkpoints[self.newest]
    }
}

/// One segment for settlements to go into, one for the pack that compaction writes, and one to
/// break up for two checkpoints, with as much more as those take.
pub(crate) fn reserve(log: &Log, state_bytes: u64) -> Reserve {
    let segments = log.segments();
    let segment_bytes =
        segments.iter().map(|segment| segment.bytes).max().unwrap_or(0).min(log.segment_bytes_max());
    let checkpoint_bytes = segment_bytes / 4 + 2 * state_bytes;
    Reserve { bytes: 3 * segment_bytes + 2 * state_bytes, checkpoint_bytes }
}
