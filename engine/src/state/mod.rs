//! What the store holds. It has no file, thread or clock, and only `apply` changes it: the same
//! events give the same state, whether they happen now or are replayed from the log.

mod alarms;
mod apply;
mod extras;
mod families;
mod queue;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::alarms::{Alarms, Timeline};
pub(crate) use self::extras::Pair;
pub(crate) use self::families::{Families, Family, View};
pub(crate) use self::queue::{Contents, Hold, Queue};
pub(crate) use self::rows::{Bounds, IdRange};
use crate::model::entry::Entry;
use crate::model::error::Result;
use crate::model::queue::{QueueId, QueueRef, Role};
use crate::model::time::Now;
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
        }
    }
}

impl Snapshot {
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
    /// Receivers that hold fewer locks.
    pub(crate) relieved: Vec<u32>,
    /// Runs of ids, each a first and a count, whose entries are gone.
    pub(crate) departed: Vec<(u64, u32)>,
    /// Covers the entries that became ready other than by a send.
    pub(crate) returned: IdRange,
    /// Freeing a large queue takes long, so it is left to be done outside the lock.
    pub(crate) garbage: Vec<Garbage>,
}

pub(crate) type Garbage = Box<dyn Send>;

impl Effects {
    pub(crate) fn clear(&mut self) {
        self.stirred.clear();
        self.relieved.clear();
        self.departed.clear();
        self.garbage.clear();
        self.returned = IdRange::default();
    }
}

pub(crate) struct State {
    pub(crate) held: Snapshot,
    pub(crate) effects: Effects,
    pub(crate) alarms: Alarms,
    names: BTreeMap<Arc<str>, QueueId>,
    /// Of all queues together.
    totals: Totals,
    /// Counts the entries that have gone or changed queues, so that storage knows when to look for garbage.
    departures: u64,
    /// How many claims the queues have together.
    claims: u64,
    /// The entries of the move that is being applied.
    moving: Vec<Entry>,
}

impl State {
    pub(crate) fn new(held: Snapshot) -> State {
        let ids: Vec<QueueId> = held.families.views().map(|view| view.id).collect();
        let names =
            held.families.iter().map(|(id, family)| (Arc::clone(&family.definition.name), id)).collect();
        let totals =
            held.families.iter().fold(Totals::default(), |totals, (_, family)| totals + family.totals());
        let claims = held.families.views().map(|view| view.queue.extras.claims.len()).sum();
        let (effects, alarms) = Default::default();
        let mut state =
            State { held, effects, alarms, names, totals, departures: 0, claims, moving: Vec::new() };
        ids.into_iter().for_each(|id| state.arm(id));
        state
    }

    /// The queue with that name, which may be a dead-letter queue or a journal.
    pub(crate) fn find(&self, name: &str) -> Option<QueueRef> {
        let (family, role) = Role::parse(name);
        let (family, id) = self.names.get_key_value(family)?;
        (!name.is_empty()).then(|| QueueRef { id: id.with(role), name: role.name_in(family) })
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
