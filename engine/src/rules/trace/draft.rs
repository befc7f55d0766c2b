//! Items of the history as events of a story, before their queues have names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Archive, Order, at_any_time, search};
use crate::format::clue::Clue;
use crate::format::history::{Item, Told};
use crate::model::cause::Cause;
use crate::model::difference::Difference;
use crate::model::entry::{Flags, MessageState, Place, SCHEDULED_FOR_EVER};
use crate::model::event::{Amendment, Define, To};
use crate::model::message::Due;
use crate::model::note::Outcome;
use crate::model::queue::{INCOMING_PREFIX, QueueId, Role};
use crate::model::remark::DeadLetterReason;
use crate::model::time::{self, Millis};
use crate::model::trace::TraceEvent;
use crate::state::Snapshot;

#[derive(Clone)]
pub(super) struct Draft {
    pub(super) order: Order,
    pub(super) queue: QueueId,
    pub(super) target: Option<QueueId>,
    /// Whether the message is still in its queue, wherever a copy went.
    pub(super) stays: bool,
    pub(super) event: TraceEvent,
}

impl Draft {
    /// The event for all of the item's messages. Tags are no event.
    pub(super) fn of(order: Order, item: &Item<'_>) -> Option<Draft> {
        let mut event = TraceEvent::new(time::system_time(item.time), Cause::Sent);
        event.by = item.by.map(str::to_owned);
        event.count = item.runs.iter().map(|(_, count)| count).sum();
        let (mut target, mut stays) = (None, false);
        let queue = match &item.told {
            Told::Tagged(_) => return None,
            Told::Sent(queue, terms, destination) => {
                event.detail = destination.map(str::to_owned);
                event.go(if let Due::At(due) = terms.due { To::Parked(due) } else { To::Ready });
                (event.priority, event.ttl) = (Some(terms.priority), ttl(terms.ttl));
                event.express = terms.flags.has(Flags::EXPRESS);
                event.transactional = terms.flags.has(Flags::TRANSACTIONAL);
                *queue
            }
            Told::Moved(queue, to, cause, amendment) => {
                event.cause = *cause;
                event.go(*to);
                target = to.target();
                amendment.iter().for_each(|amendment| event.amend(amendment, target));
                stays = matches!(to, To::Copy(_) | To::Skip(_));
                *queue
            }
            Told::Cleared(clear) => {
                event.cause = if clear.deletes.is_some() { Cause::QueueDeleted } else { Cause::Purged };
                (event.count, event.queue) =
                    (clear.messages, clear.deletes.as_deref().unwrap_or("").to_owned());
                clear.queue
            }
            Told::Defined(define) => {
                event.cause = if define.before.is_some() { Cause::QueueChanged } else { Cause::QueueCreated };
                event.detail = Some(changes(define)).filter(|changes| !changes.is_empty());
                define.queue
            }
            Told::Ruled(queue, (name, filter)) => {
                event.cause = Cause::QueueChanged;
                event.detail = Some(format!("rule {name} is {}", filter.as_deref().unwrap_or("removed")));
                *queue
            }
            Told::Noted(note) => {
                (event.cause, event.refusal) = match note.outcome {
                    Outcome::Refused(refusal) => (Cause::Refused, Some(refusal)),
                    Outcome::Duplicate(_) => (Cause::Duplicate, None),
                };
                (event.count, event.queue) = (note.count, note.name.to_string());
                note.queue
            }
        };
        Some(Draft { order, queue, target, stays, event })
    }

    /// Whether this purge or deletion takes the messages of that queue.
    pub(super) fn clears(&self, queue: QueueId) -> bool {
        self.queue == queue
            || (self.event.cause == Cause::QueueDeleted && self.queue.family() == queue.family())
    }
}

fn ttl(ttl: Millis) -> Option<std::time::Duration> {
    (ttl != 0).then(|| time::duration(ttl))
}

impl TraceEvent {
    fn go(&mut self, to: To) {
        self.state = match to {
            To::Gone | To::Skip(_) => None,
            To::Ready | To::Queue(_) | To::Copy(_) => Some(MessageState::Ready),
            To::Locked(lock) => {
                self.delivery = Some(lock.failures.saturating_add(1));
                Some(MessageState::Locked)
            }
            To::Parked(rank) => {
                self.due_at = (rank < SCHEDULED_FOR_EVER).then(|| time::system_time(rank));
                Some(MessageState::of(Place::Parked, rank))
            }
        };
    }

    fn amend(&mut self, amendment: &Amendment, target: Option<QueueId>) {
        (self.priority, self.ttl) = (amendment.priority, amendment.ttl.and_then(ttl));
        let Some(Some(remark)) = &amendment.remark else { return };
        match target.map(QueueId::role) {
            None if !matches!(self.cause, Cause::Returned | Cause::Expired) => {
                self.detail.clone_from(&remark.note)
            }
            Some(Role::Main | Role::Journal) => {}
            _ => {
                self.refusal = if let Some(DeadLetterReason::Refused(refusal)) = remark.reason {
                    Some(refusal)
                } else {
                    None
                };
                self.reason.clone_from(&remark.reason);
                self.detail = Some(remark.description.clone()).filter(|description| !description.is_empty());
            }
        }
    }
}

fn changes(Define { definition, before, .. }: &Define) -> String {
    let (is_new, before) = (before.is_none(), before.clone().unwrap_or_default());
    let told = |Difference { option, ours, theirs }| match is_new {
        true => format!("{option} is {ours}"),
        false => format!("{option} is {ours}, was {theirs}"),
    };
    let options = definition.options.differences(&before.options).into_iter().map(told);
    let pause = |what: &str, before: Millis, now: Millis| {
        (before != now).then(|| format!("{what} {}", if now == 0 { "resumed" } else { "paused" }))
    };
    let pauses = [
        pause("sends", before.sends_paused_until, definition.sends_paused_until),
        pause("deliveries", before.deliveries_paused_until, definition.deliveries_paused_until),
    ];
    options.chain(pauses.into_iter().flatten()).collect::<Vec<_>>().join("; ")
}

/// The purges and deletions in some families, and so the names of those that are gone.
pub(super) struct Clearings<'a> {
    held: &'a Snapshot,
    /// By family, the earliest first.
    found: BTreeMap<u64, Vec<Draft>>,
}

impl<'a> Clearings<'a> {
    /// Looks for those of the queues that are `wanted`, and of all that the drafts name and are gone.
    pub(super) fn find<'d>(
        held: &'a Snapshot,
        archive: Archive<'_>,
        drafts: impl Iterator<Item = &'d Draft>,
        wanted: impl Iterator<Item = QueueId>,
    ) -> Clearings<'a> {
        let named = drafts.flat_map(|draft| [Some(draft.queue), draft.target]).flatten();
        let gone = named.filter(|queue| held.families.get(*queue).is_none());
        let families: BTreeSet<_> = gone.chain(wanted).map(|queue| queue.with(Role::Main)).collect();
        let mut found = BTreeMap::<_, Vec<_>>::new();
        if !families.is_empty() {
            let pick = |order, item: &Item<'_>, picked: &mut Vec<Draft>| {
                if matches!(&item.told, Told::Cleared(clear) if families.contains(&clear.queue.with(Role::Main)))
                {
                    picked.extend(Draft::of(order, item));
                }
            };
            search(archive, &at_any_time(families.iter().copied().map(Clue::Cleared)), pick, |draft| {
                found.entry(draft.queue.family()).or_default().push(draft);
                true
            });
        }
        found.values_mut().for_each(|drafts| drafts.reverse());
        Clearings { held, found }
    }

    /// The first that takes a message which was in the queue at that point.
    pub(super) fn first_after(&self, queue: QueueId, order: Order) -> Option<Draft> {
        let drafts = self.found.get(&queue.family())?;
        let mut later = drafts[drafts.partition_point(|draft| draft.order < order)..].iter();
        later.find(|draft| draft.clears(queue)).map(|draft| Draft { queue, ..draft.clone() })
    }

    fn name(&self, queue: QueueId) -> Option<String> {
        let family = match self.held.families.get(queue) {
            Some(family) => Arc::clone(&family.definition.name),
            None => {
                let last = self.found.get(&queue.family())?.last();
                last.filter(|last| last.event.cause == Cause::QueueDeleted)?.event.queue.as_str().into()
            }
        };
        Some(queue.role().name_in(&family).to_string())
    }

    /// The entry that stands for a receipt has the id of its message, and is no part of its story.
    pub(super) fn is_of_a_receipt(&self, draft: &Draft) -> bool {
        let mut names =
            [Some(draft.queue), draft.target].into_iter().flatten().filter_map(|queue| self.name(queue));
        names.any(|name| name.starts_with(INCOMING_PREFIX))
    }

    /// A name stays empty only where the history is damaged.
    pub(super) fn finish(&self, Draft { queue, target, mut event, .. }: Draft) -> TraceEvent {
        event.queue = self.name(queue).unwrap_or(event.queue);
        event.moved_to = target.map(|target| self.name(target).unwrap_or_default());
        event
    }
}
