//! What the store holds. It has no file, thread or clock, and only `apply` changes it: the same
//! events give the same state, whether they happen now or are replayed from the log.

mod alarms;
mod apply;
mod callers;
mod edit;
mod extras;
mod families;
mod mend;
mod queue;
mod relays;
mod rows;
mod sessions;
mod soundness;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::alarms::{Alarms, Timeline};
use self::apply::Gathering;
use self::callers::Callers;
pub(crate) use self::callers::LastCall;
pub(crate) use self::extras::{Pair, PairKey};
pub(crate) use self::families::{Families, Family, View};
pub(crate) use self::mend::Mender;
pub(crate) use self::queue::{Contents, Hold, Queue};
use self::relays::Relays;
pub(crate) use self::rows::{Bounds, IdRange};
pub(crate) use self::sessions::Sessions;
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Key};
use crate::model::error::{Error, Result};
use crate::model::event::To;
use crate::model::queue::{INCOMING_PREFIX, QueueId, QueueRef, Role};
use crate::model::time::Now;
use crate::model::transfer::Debt;
use crate::table::Totals;

/// The part of the state that a checkpoint saves. A clone copies a pointer for each 64 families.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) families: Families,
    pub(crate) epoch: u64,
    /// The first id of this epoch.
    pub(crate) opened_id: u64,
    /// What the two clocks showed at the last `Epoch`.
    pub(crate) clocks: Now,
    pub(crate) next_id: u64,
    pub(crate) reserved_id: u64,
    pub(crate) next_family: u64,
    pub(crate) next_serial: u64,
    /// In a driven store: the index of the last command.
    pub(crate) applied: u64,
}

impl Default for Snapshot {
    fn default() -> Snapshot {
        let mut families = Families::default();
        families.insert(QueueId::STORE, Family::new(Arc::default()));
        Snapshot {
            families,
            epoch: 0,
            opened_id: 1,
            clocks: Now::default(),
            next_id: 1,
            reserved_id: 1,
            next_family: 1,
            next_serial: 1,
            applied: 0,
        }
    }
}

impl Snapshot {
    fn totals(&self) -> Totals {
        self.families.iter().fold(Totals::default(), |totals, (_, family)| totals + family.totals())
    }

    #[inline]
    pub(crate) fn view(&self, queue: &QueueRef) -> Result<View<'_>> {
        self.families.view(queue.id).ok_or_else(|| queue.not_found())
    }
}

/// What the events since the driver last looked mean for the world outside the state.
#[derive(Default)]
pub(crate) struct Effects {
    /// Queues that may have something new for a waiting receiver, or are gone.
    pub(crate) stirred: Vec<QueueId>,
    /// Receivers that hold fewer locks, or whose session has changed.
    pub(crate) relieved: Vec<u32>,
    /// Runs of ids, each a first and a count, whose entries are gone.
    pub(crate) departed: Vec<(u64, u32)>,
    /// The same for those that have one more entry.
    pub(crate) copied: Vec<(u64, u32)>,
    pub(crate) owed: Vec<Owed>,
    /// Whether a purge has taken messages for which receipts are owed.
    pub(crate) written_off: bool,
    /// Covers the entries that became ready other than by a send.
    pub(crate) returned: IdRange,
    /// A bit for each [`key_group`] in which a value has changed.
    pub(crate) changed_keys: u64,
    /// Freeing a large queue takes long, so it is left to be done outside the lock.
    pub(crate) garbage: Vec<Garbage>,
}

/// A message for which a receipt is owed has entered or left its queue.
pub(crate) struct Owed {
    pub(crate) id: u64,
    pub(crate) debt: Debt,
    pub(crate) cause: Cause,
    pub(crate) to: To,
}

pub(crate) const KEY_GROUPS: usize = u64::BITS as usize;

pub(crate) fn key_group(key: &[u8]) -> usize {
    xxhash_rust::xxh3::xxh3_64(key) as usize % KEY_GROUPS
}

pub(crate) type Garbage = Box<dyn Send>;

impl Effects {
    pub(crate) fn clear(&mut self) {
        self.stirred.clear();
        self.relieved.clear();
        self.departed.clear();
        self.copied.clear();
        self.owed.clear();
        (self.written_off, self.changed_keys) = (false, 0);
        self.garbage.clear();
        self.returned = IdRange::default();
    }
}

pub(crate) struct State {
    pub(crate) held: Snapshot,
    pub(crate) effects: Effects,
    pub(crate) alarms: Alarms,
    pub(crate) relays: Relays,
    pub(crate) callers: Callers,
    /// How far the search has got for receipts that are owed for purged messages.
    pub(crate) audit: Option<(QueueId, Key)>,
    sessions: FxHashMap<QueueId, Sessions>,
    names: BTreeMap<Arc<str>, QueueId>,
    /// Of all queues together.
    totals: Totals,
    /// Counts the entries that have gone or changed queues, so that storage knows when to look for garbage.
    departures: u64,
    /// How many locks have run out in this epoch, as far as its events were seen.
    pub(crate) expired_locks: u64,
    /// How many claims the queues have together.
    claims: u64,
    /// The entries of the move that is being applied, or of the sends that are being gathered.
    moving: Vec<Entry>,
    gathering: Option<Gathering>,
}

impl State {
    pub(crate) fn new(mut held: Snapshot) -> State {
        let ids: Vec<QueueId> = held.families.views().map(|view| view.id).collect();
        let (mut relays, mut sessions) = (Relays::default(), FxHashMap::default());
        for view in held.families.views() {
            relays.load(view);
            sessions.extend(view.has_sessions().then(|| (view.id, Sessions::of(view.contents()))));
        }
        for (id, sessions) in &sessions {
            held.families
                .get_mut(*id)
                .into_iter()
                .for_each(|family| family.member_mut(Role::Main).sessions = sessions.len());
        }
        let mut state = State {
            effects: Effects::default(),
            alarms: Alarms::default(),
            relays,
            callers: Callers::default(),
            audit: None,
            sessions,
            names: held
                .families
                .iter()
                .map(|(id, family)| (Arc::clone(&family.definition.name), id))
                .collect(),
            totals: held.totals(),
            departures: 0,
            expired_locks: 0,
            claims: held.families.views().map(|view| view.queue.extras.claims.len()).sum(),
            moving: Vec::new(),
            gathering: None,
            held,
        };
        ids.into_iter().for_each(|id| state.arm(id));
        state
    }

    /// The queue with that name, which may be a dead-letter queue or a journal.
    pub(crate) fn find(&self, name: &str) -> Option<QueueRef> {
        let (family, role) = Role::parse(name);
        let (family, id) = self.names.get_key_value(family)?;
        (!name.is_empty()).then(|| QueueRef { id: id.with(role), name: role.name_in(family) })
    }

    /// The same for a queue that must be there.
    pub(crate) fn named(&self, name: &str) -> Result<QueueRef> {
        self.find(name).ok_or_else(|| Error::QueueNotFound { queue: name.to_owned() })
    }

    /// The queues of the receipts that other stores are owed.
    pub(crate) fn incoming(&self) -> impl Iterator<Item = QueueId> {
        let from = self
            .names
            .range::<str, _>((std::ops::Bound::Included(INCOMING_PREFIX), std::ops::Bound::Unbounded));
        from.take_while(|(name, _)| name.starts_with(INCOMING_PREFIX)).map(|(_, id)| *id)
    }

    pub(crate) fn sessions(&self, queue: QueueId) -> Option<&Sessions> {
        self.sessions.get(&queue)
    }

    /// Gives a session to a receiver, or frees it. No event says so, since a restart frees them all.
    pub(crate) fn set_session_owner(&mut self, queue: QueueId, session: &Arc<str>, owner: Option<u32>) {
        if self.held.families.get(queue).is_some() {
            self.sessions.entry(queue).or_default().set_owner(session, owner);
            self.effects.stirred.push(queue);
        }
    }

    /// How many named queues there are.
    pub(crate) fn queue_count(&self) -> usize {
        self.names.len() - 1
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.totals.memory_bytes
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    pub(crate) fn departures(&self) -> u64 {
        self.departures
    }
}
