//! The stories of messages.

use std::collections::BTreeMap;

use super::draft::{Clearings, Draft};
use super::{Archive, Order, at_any_time, search};
use crate::format::clue::{Clue, Query};
use crate::format::history::{Item, Told};
use crate::model::cause::Cause;
use crate::model::entry::MessageState;
use crate::model::note::{Outcome, Tag, Tags};
use crate::model::queue::{Kind, QueueId};
use crate::model::trace::{Find, Story, Subject, Whereabouts};
use crate::rules::browse;
use crate::state::{IdRange, Snapshot};

const EVENTS_MAX: usize = 1000;
/// Of those, so that a sender which is stuck repeating itself does not crowd out the rest.
const DUPLICATES_MAX: usize = 100;

/// What is known of one message.
#[derive(Default)]
struct Dossier {
    tags: Tags<String>,
    /// The latest first, while they are being gathered.
    drafts: Vec<Draft>,
    duplicates: usize,
    omitted_events: u64,
    /// Whether any that is omitted may have moved the message.
    has_gap: bool,
    held: Vec<Whereabouts>,
}

enum Finding {
    Tags(Tags<String>),
    Event(Box<Draft>),
}

pub(super) fn by_id(held: &Snapshot, archive: Archive<'_>, id: u64, forgotten_id: u64) -> Vec<Story> {
    let mut stories = stories_of(held, archive, &[id]);
    let is_accounted_for = id == 0 || id > forgotten_id || id >= held.next_id;
    if is_accounted_for && stories[0].events.is_empty() && stories[0].held.is_empty() {
        stories[0].subject = Subject::UnusedId(id);
    }
    stories
}

/// A send that had the tag: a message, or the story of one that was refused.
type Match = Result<u64, Box<Story>>;

pub(super) fn by_tag(
    held: &Snapshot,
    archive: Archive<'_>,
    (tag, text): (Tag, &str),
    find: &Find,
) -> (Vec<Story>, bool) {
    let has_tag = |tags: Tags<&str>| tags.0[tag as usize] == Some(text);
    let pick = |order, item: &Item<'_>, picked: &mut Vec<Match>| match &item.told {
        _ if !find.times.contains(&item.time) => {}
        Told::Tagged(tags) if has_tag(*tags) => picked.push(Ok(item.runs[0].0)),
        Told::Noted(note) => {
            let Some(tags) = note.tags.as_ref().filter(|tags| has_tag(tags.borrowed())) else { return };
            picked.push(match note.outcome {
                Outcome::Duplicate(first_id) => Ok(first_id),
                Outcome::Refused(_) => {
                    let events = Draft::of(order, item).map(|draft| draft.event).into_iter().collect();
                    Err(Box::new(Story { events, ..tagged(Subject::Refused, tags.clone()) }))
                }
            });
        }
        _ => {}
    };
    // A message stands where its earliest match does, which is found last.
    let (mut ids, mut refused, mut matches, mut more) = (BTreeMap::new(), Vec::new(), 0, false);
    search(archive, &Query { clues: vec![Clue::Tag(tag, text)], times: find.times.clone() }, pick, |found| {
        more =
            ids.len() + refused.len() == find.limit && !found.as_ref().is_ok_and(|id| ids.contains_key(id));
        matches += 1;
        match found {
            _ if more => {}
            Ok(id) => drop(ids.insert(id, matches)),
            Err(story) => refused.push((matches, *story)),
        }
        !more
    });
    let stories = stories_of(held, archive, &Vec::from_iter(ids.keys().copied()));
    let mut stories: Vec<_> = ids.into_values().zip(stories).chain(refused).collect();
    stories.sort_by_key(|(found, _)| std::cmp::Reverse(*found));
    (stories.into_iter().map(|(_, story)| story).collect(), more)
}

fn tagged(subject: Subject, Tags([label, message_id, correlation_id]): Tags<String>) -> Story {
    Story { label, message_id, correlation_id, ..Story::new(subject) }
}

/// One for each of the ascending ids.
fn stories_of(held: &Snapshot, archive: Archive<'_>, ids: &[u64]) -> Vec<Story> {
    let mut dossiers = gather(archive, ids);
    locate(held, ids, &mut dossiers);
    let loose: Vec<_> = dossiers.iter().map(Dossier::loose_ends).collect();
    let drafts = dossiers.iter().flat_map(|dossier| &dossier.drafts);
    let clearings =
        Clearings::find(held, archive, drafts, loose.iter().flat_map(|ends| ends.keys().copied()));
    let stories = ids.iter().zip(dossiers).zip(loose).map(|((id, mut dossier), ends)| {
        if !ends.is_empty() {
            dossier.add_clearings(&clearings);
        }
        dossier.drafts.retain(|draft| !clearings.is_of_a_receipt(draft));
        dossier.drafts.sort_by_key(|draft| draft.order);
        carry_forward(&mut dossier.drafts);
        Story {
            events: dossier.drafts.into_iter().map(|draft| clearings.finish(draft)).collect(),
            held: dossier.held,
            omitted_events: dossier.omitted_events,
            ..tagged(Subject::Message(*id), dossier.tags)
        }
    });
    stories.collect()
}

fn gather(archive: Archive<'_>, ids: &[u64]) -> Vec<Dossier> {
    let mut dossiers: Vec<_> = ids.iter().map(|_| Dossier::default()).collect();
    let pick = |order, item: &Item<'_>, picked: &mut Vec<(usize, Finding)>| {
        let duplicated = match &item.told {
            Told::Noted(note) if let Outcome::Duplicate(first_id @ 1..) = note.outcome => Some((first_id, 1)),
            _ => None,
        };
        for (first, count) in item.runs.iter().copied().chain(duplicated) {
            let from = ids.partition_point(|id| *id < first);
            for index in (from..ids.len()).take_while(|index| ids[*index] - first < count) {
                let finding = match &item.told {
                    Told::Tagged(tags) => Some(Finding::Tags((*tags).to_owned())),
                    _ => Draft::of(order, item).map(|draft| Finding::Event(Box::new(draft))),
                };
                picked.extend(finding.map(|finding| (index, finding)));
            }
        }
    };
    if !ids.is_empty() {
        search(archive, &at_any_time(ids.iter().copied().map(Clue::Id)), pick, |(index, finding)| {
            let dossier: &mut Dossier = &mut dossiers[index];
            match finding {
                Finding::Tags(tags) => dossier.tags = tags,
                Finding::Event(draft) => dossier.add(*draft),
            }
            true
        });
    }
    dossiers
}

fn locate(held: &Snapshot, ids: &[u64], dossiers: &mut [Dossier]) {
    for view in held.families.views().filter(|view| view.kind() != Kind::Incoming) {
        let mut range = IdRange::default();
        view.contents().places.iter().for_each(|place| range.include(place.summary().ids));
        let from = ids.partition_point(|id| *id < range.first);
        for (id, dossier) in
            ids[from..].iter().zip(&mut dossiers[from..]).take_while(|(id, _)| **id <= range.last)
        {
            let Some(message) = browse::find(view, *id) else { continue };
            dossier.held.push(Whereabouts {
                queue: message.queue().to_owned(),
                state: message.state(),
                locked_by: message.locked_by().map(str::to_owned),
                due_at: message.due_at(),
            });
        }
    }
}

/// By queue: how many copies of a message are there, and its last event there.
type Ends = BTreeMap<QueueId, (u64, Order)>;

impl Dossier {
    fn add(&mut self, draft: Draft) {
        let is_duplicate = draft.event.cause == Cause::Duplicate;
        self.duplicates += usize::from(is_duplicate);
        let has_room = self.drafts.len() < EVENTS_MAX && (!is_duplicate || self.duplicates <= DUPLICATES_MAX);
        if has_room || draft.event.cause == Cause::Sent {
            self.drafts.push(draft);
        } else {
            (self.omitted_events, self.has_gap) = (self.omitted_events + 1, self.has_gap || !is_duplicate);
        }
    }

    /// The queues that the message's own events leave it in, unless those are just the ones that hold it.
    /// A purge or a deletion may have taken it from any of them.
    fn loose_ends(&self) -> Ends {
        let ends = self.follow(|_, _, _| false);
        let is_held = ends.len() == self.held.len() && ends.values().all(|(copies, _)| *copies == 1);
        if is_held && !self.has_gap { Ends::new() } else { ends }
    }

    fn add_clearings(&mut self, clearings: &Clearings<'_>) {
        let mut found = Vec::new();
        let ends = self.follow(|queue, from, to| {
            let clearing = clearings.first_after(queue, from).filter(|clearing| clearing.order < to);
            clearing.map(|clearing| found.push(clearing)).is_some()
        });
        found.extend(ends.into_iter().filter_map(|(queue, (_, order))| clearings.first_after(queue, order)));
        self.drafts.append(&mut found);
    }

    /// Counts the copies in each queue, since one may be there twice, or come again after a purge.
    fn follow(&self, mut is_cleared_between: impl FnMut(QueueId, Order, Order) -> bool) -> Ends {
        let mut ends = Ends::new();
        // Where the send left it says nothing once later events are missing.
        let tells = |draft: &&Draft| {
            draft.event.cause != Cause::Duplicate && !(self.has_gap && draft.event.cause == Cause::Sent)
        };
        for Draft { order, queue, target, stays, event } in self.drafts.iter().rev().filter(tells) {
            let mut count = |queue, change: fn(u64) -> u64| {
                let before =
                    ends.remove(&queue).filter(|(_, last)| !is_cleared_between(queue, *last, *order));
                let copies = change(before.map_or(0, |(copies, _)| copies));
                ends.extend((copies > 0).then_some((queue, (copies, *order))));
            };
            match (target, event.state) {
                _ if *stays => {}
                _ if event.cause == Cause::Sent => count(*queue, |copies| copies + 1),
                (None, Some(_)) => count(*queue, |copies| copies.max(1)),
                _ => count(*queue, |copies| copies.saturating_sub(1)),
            }
            if let (Some(target), Some(_)) = (target, event.state) {
                count(*target, |copies| copies + 1);
            }
        }
        ends
    }
}

/// Gives the end of a lock its receiver, and an expiry its time to live.
fn carry_forward(drafts: &mut [Draft]) {
    let (mut holders, mut ttls) = (BTreeMap::new(), BTreeMap::new());
    for Draft { queue, target, stays, event, .. } in drafts {
        // Like duplicates share a note. Any other count is of the messages that shared the event.
        if event.cause != Cause::Duplicate || *stays {
            event.count = 1;
        }
        let holder = holders.get(queue).cloned();
        match event.cause {
            Cause::Duplicate | Cause::Purged | Cause::QueueDeleted => continue,
            Cause::Copied | Cause::Forwarded => {
                let ttl = event.ttl.or(ttls.get(queue).copied().flatten());
                ttls.extend(target.map(|target| (target, ttl)));
            }
            Cause::Sent | Cause::Redriven => drop(ttls.insert(target.unwrap_or(*queue), event.ttl)),
            Cause::Expired => event.ttl = ttls.get(queue).copied().flatten(),
            Cause::Delivered => drop(holders.insert(*queue, event.by.clone())),
            _ => event.by = holder.unwrap_or(event.by.take()),
        }
        if event.state != Some(MessageState::Locked) && !*stays {
            holders.remove(queue);
        }
    }
}
