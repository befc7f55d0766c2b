//! All queues by number, copy-on-write in chunks so that a snapshot of a million is cheap.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::queue::{Contents, Queue};
use crate::model::entry::{Entry, Flags, Place, rank_of_priority};
use crate::model::options::{QueueOptions, Retention};
use crate::model::queue::{Definition, Kind, QueueId, QueueRef, Role};
use crate::table::{Table, Totals};

const CHUNK_FAMILIES: u64 = 64;

/// What a dead-letter queue or journal is until its first message comes.
static UNUSED: Queue = Queue::EMPTY;

#[derive(Clone)]
pub(crate) struct Family {
    pub(crate) definition: Arc<Definition>,
    main: Queue,
    others: [Option<Box<Queue>>; 3],
}

impl Family {
    pub(crate) fn new(definition: Arc<Definition>) -> Family {
        Family { definition, main: Queue::EMPTY, others: Default::default() }
    }

    /// The queue with that role, if it has been used.
    #[inline]
    pub(crate) fn member(&self, role: Role) -> Option<&Queue> {
        match role {
            Role::Main => Some(&self.main),
            _ => self.others[role as usize - 1].as_deref(),
        }
    }

    #[inline]
    pub(super) fn parts_mut(&mut self, role: Role) -> (&Arc<Definition>, &mut Queue) {
        let queue = match role {
            Role::Main => &mut self.main,
            _ => self.others[role as usize - 1].get_or_insert_with(|| Box::new(Queue::EMPTY)),
        };
        (&self.definition, queue)
    }

    pub(crate) fn member_mut(&mut self, role: Role) -> &mut Queue {
        self.parts_mut(role).1
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (Role, &Queue)> {
        Role::ALL.into_iter().filter_map(|role| Some((role, self.member(role)?)))
    }

    pub(crate) fn totals(&self) -> Totals {
        let own = (size_of::<Family>() + size_of::<Definition>() + self.definition.name.len()) as u64;
        let own = Totals { memory_bytes: own, ..Totals::default() };
        self.members().fold(own, |totals, (_, queue)| totals + queue.totals())
    }
}

/// A queue with its family's definition.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) id: QueueId,
    pub(crate) definition: &'a Arc<Definition>,
    pub(crate) queue: &'a Queue,
}

impl<'a> View<'a> {
    #[inline]
    pub(crate) fn options(&self) -> &'a QueueOptions {
        &self.definition.options
    }

    #[inline]
    pub(crate) fn contents(&self) -> &'a Contents {
        &self.queue.contents
    }

    #[inline]
    pub(crate) fn place(&self, place: Place) -> &'a Table<Entry> {
        self.queue.contents.place(place)
    }

    /// A dead-letter queue or journal is an ordinary queue, whatever its family is.
    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        if self.id.is_main() { self.definition.kind } else { Kind::Queue }
    }

    #[inline]
    pub(crate) fn has_sessions(&self) -> bool {
        self.options().sessions && self.id.is_main()
    }

    /// Whether its ready messages are to be passed on: as a topic, as a list, or by forwarding.
    #[inline]
    pub(crate) fn relays(&self) -> bool {
        self.id.is_main()
            && (self.definition.kind == Kind::Topic
                || self.options().forward_to.is_some()
                || self.id == QueueId::STORE)
    }

    /// Whether its ready messages are ranked by priority, and not by session or by arrival alone.
    #[inline]
    pub(crate) fn goes_by_priority(&self) -> bool {
        self.id.is_main() && !self.options().sessions && !self.definition.kind.is_shipped()
    }

    /// The rank that an entry has here while it is ready.
    #[inline]
    pub(crate) fn ready_rank(&self, entry: &Entry) -> u64 {
        if self.goes_by_priority() {
            rank_of_priority(entry.priority)
        } else {
            entry.session().filter(|_| self.has_sessions()).map_or(0, |session| session.number)
        }
    }

    /// Gives an entry the key that it gets here as that arrival.
    #[inline]
    pub(crate) fn seat(&self, entry: &mut Entry, arrival: u64) {
        entry.flags.set(Flags::BY_ID, self.options().order_by_id && self.goes_by_priority());
        (entry.rank, entry.arrival) = (self.ready_rank(entry), arrival);
    }

    pub(crate) fn reference(&self) -> QueueRef {
        QueueRef { id: self.id, name: self.id.role().name_in(&self.definition.name) }
    }

    #[inline]
    pub(crate) fn retention(&self) -> Option<&'a Retention> {
        match self.id.role() {
            Role::Main => None,
            Role::Journal => Some(&self.options().journal_retention),
            Role::DeadLetters | Role::TransferDeadLetters => Some(&self.options().dead_letter_retention),
        }
    }
}

type Chunk = [Option<Arc<Family>>; CHUNK_FAMILIES as usize];

#[derive(Clone, Default)]
pub(crate) struct Families {
    chunks: FxHashMap<u64, Arc<Chunk>>,
}

#[inline]
fn slot_of(id: QueueId) -> (u64, usize) {
    (id.family() / CHUNK_FAMILIES, (id.family() % CHUNK_FAMILIES) as usize)
}

impl Families {
    #[inline]
    pub(crate) fn get(&self, id: QueueId) -> Option<&Family> {
        let (chunk, slot) = slot_of(id);
        self.chunks.get(&chunk)?[slot].as_deref()
    }

    #[inline]
    pub(crate) fn view(&self, id: QueueId) -> Option<View<'_>> {
        let family = self.get(id)?;
        Some(View { id, definition: &family.definition, queue: family.member(id.role()).unwrap_or(&UNUSED) })
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: QueueId) -> Option<&mut Family> {
        let (chunk, slot) = slot_of(id);
        Arc::make_mut(self.chunks.get_mut(&chunk)?)[slot].as_mut().map(Arc::make_mut)
    }

    pub(crate) fn insert(&mut self, id: QueueId, family: Family) {
        let (chunk, slot) = slot_of(id);
        let chunk =
            self.chunks.entry(chunk).or_insert_with(|| Arc::new([const { None }; CHUNK_FAMILIES as usize]));
        Arc::make_mut(chunk)[slot] = Some(Arc::new(family));
    }

    pub(super) fn remove(&mut self, id: QueueId) -> Option<Family> {
        let (number, slot) = slot_of(id);
        let chunk = Arc::make_mut(self.chunks.get_mut(&number)?);
        let family = chunk[slot].take();
        if chunk.iter().all(Option::is_none) {
            self.chunks.remove(&number);
        }
        family.map(Arc::unwrap_or_clone)
    }

    /// Each family with the id of its main queue, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (QueueId, &Family)> {
        let mut chunks: Vec<_> = self.chunks.iter().collect();
        chunks.sort_unstable_by_key(|(number, _)| **number);
        chunks.into_iter().flat_map(|(number, chunk)| {
            let numbered = (number * CHUNK_FAMILIES..).zip(chunk.iter());
            numbered.filter_map(|(number, family)| Some((QueueId::of_family(number), family.as_deref()?)))
        })
    }

    /// Every queue that has been used.
    pub(crate) fn views(&self) -> impl Iterator<Item = View<'_>> {
        self.iter().flat_map(|(id, family)| {
            family.members().map(move |(role, queue)| View {
                id: id.with(role),
                definition: &family.definition,
                queue,
            })
        })
    }
}
