//! The story of a queue.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::draft::{Clearings, Draft};
use super::{Archive, search};
use crate::format::clue::{Clue, Query};
use crate::format::history::{Item, Told};
use crate::model::queue::{QueueId, Role};
use crate::model::time::{Millis, NEVER};
use crate::model::trace::{Find, Story, Subject, TraceEvent};
use crate::state::Snapshot;

const MINUTE: Millis = 60_000;

/// Like events, with what makes them so and their minute. `None` for one that stands by itself.
struct Line {
    likeness: Option<(u64, Millis)>,
    draft: Draft,
}

/// Lines that later events can join: those since the minute began, or the queue was last purged or changed.
#[derive(Default)]
struct Open {
    minute: Millis,
    indexes: FxHashMap<u64, usize>,
}

impl Open {
    /// Gives the line to join, or else notes that the next is of this likeness.
    fn join(&mut self, likeness: Option<(u64, Millis)>, lines: usize) -> Option<usize> {
        if lines == 0
            || likeness.is_none_or(|(_, minute)| std::mem::replace(&mut self.minute, minute) != minute)
        {
            self.indexes.clear();
        }
        self.minute = likeness?.1;
        Some(*self.indexes.entry(likeness?.0).or_insert(lines)).filter(|index| *index < lines)
    }
}

pub(super) fn story(held: &Snapshot, archive: Archive<'_>, name: &str, find: &Find) -> (Vec<Story>, bool) {
    let queues = queues_named(held, archive, name);
    let clues = queues.iter().flat_map(|queue| [Clue::Queue(*queue), Clue::Cleared(*queue)]).collect();
    // Each chunk is summed up as it is read, and those sums are joined again across chunks.
    let (mut in_chunk, mut across, mut lines) = (Open::default(), Open::default(), Vec::<Draft>::new());
    let pick = |order, item: &Item<'_>, picked: &mut Vec<Line>| {
        let Some((likeness, count)) = concerns(&queues, item).filter(|_| find.times.contains(&item.time))
        else {
            return;
        };
        let likeness = likeness.map(|likeness| (likeness, item.time / MINUTE));
        match in_chunk.join(likeness, picked.len()) {
            Some(index) => picked[index].draft.event.count_in(count),
            None => picked.extend(Draft::of(order, item).map(|draft| Line { likeness, draft })),
        }
    };
    search(archive, &Query { clues, times: find.times.clone() }, pick, |Line { likeness, mut draft }| {
        match across.join(likeness, lines.len()) {
            Some(index) => {
                draft.event.count_in(lines[index].event.count);
                lines[index] = draft;
            }
            None => lines.push(draft),
        }
        // The counts are whole only once nothing can join them any more.
        lines.len() <= find.limit || across.indexes.len() > 1
    });
    lines.sort_by_key(|draft| draft.order);
    let omitted = lines.len().saturating_sub(find.limit);
    let clearings = Clearings::find(held, archive, lines[omitted..].iter(), std::iter::empty());
    let events = lines.drain(omitted..).map(|draft| summed_up(clearings.finish(draft))).collect();
    (vec![Story { events, ..Story::new(Subject::Queue(name.to_owned())) }], omitted > 0)
}

fn queues_named(held: &Snapshot, archive: Archive<'_>, name: &str) -> BTreeSet<QueueId> {
    let (family, role) = Role::parse(name);
    let living =
        held.families.iter().filter(|(_, found)| *found.definition.name == *family && !name.is_empty());
    let mut queues: BTreeSet<_> = living.map(|(id, _)| id.with(role)).collect();
    let pick = |_, item: &Item<'_>, picked: &mut Vec<QueueId>| match &item.told {
        Told::Cleared(clear) if clear.deletes.as_deref() == Some(family) => {
            picked.push(clear.queue.with(role))
        }
        _ => {}
    };
    search(archive, &Query { clues: vec![Clue::Deleted(family)], times: 0..=NEVER }, pick, |queue| {
        queues.insert(queue);
        true
    });
    queues
}

/// If the item is about one of the queues: what it must have in common with another to join it, and its count.
#[inline]
fn concerns(queues: &BTreeSet<QueueId>, item: &Item<'_>) -> Option<(Option<u64>, u64)> {
    let count = item.runs.iter().map(|(_, count)| count).sum();
    let (queue, what, count) = match &item.told {
        Told::Tagged(_) => return None,
        Told::Sent(queue, ..) => (*queue, None, count),
        Told::Moved(queue, to, cause, _) => {
            let target = to.target();
            let likeness = FxBuildHasher.hash_one((queue, cause, target, item.by));
            return [Some(*queue), target]
                .iter()
                .flatten()
                .any(|queue| queues.contains(queue))
                .then_some((Some(likeness), count));
        }
        Told::Noted(note) => (note.queue, Some(note.outcome.unlisted()), note.count),
        Told::Defined(define) => return queues.contains(&define.queue).then_some((None, 0)),
        Told::Ruled(queue, _) => return queues.contains(queue).then_some((None, 0)),
        Told::Cleared(clear) => {
            let is_deleted = || Role::ALL.iter().any(|role| queues.contains(&clear.queue.with(*role)));
            let cleared = queues.contains(&clear.queue) || (clear.deletes.is_some() && is_deleted());
            return cleared.then_some((None, clear.messages));
        }
    };
    queues.contains(&queue).then(|| (Some(FxBuildHasher.hash_one((queue, what, item.by))), count))
}

impl TraceEvent {
    fn count_in(&mut self, more: u64) {
        self.count = self.count.saturating_add(more);
    }
}

/// Leaves what holds for all of a line's messages.
fn summed_up(event: TraceEvent) -> TraceEvent {
    let TraceEvent { time, cause, queue, by, count, moved_to, refusal, detail, .. } = event;
    TraceEvent {
        queue,
        by,
        count,
        moved_to,
        refusal,
        detail: detail.filter(|_| count == 0),
        ..TraceEvent::new(time, cause)
    }
}
