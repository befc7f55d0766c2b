//! Holds each inventory against the one before it, and the calls between the two.
//!
//! A confirmed call must have happened, and a refused one must not. One that is in doubt may have,
//! but only as a whole. That leaves exactly one right answer, counters included.

mod ids;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::ids::Ids;
use crate::notes::{Change, Contents, Item, Note, Outcome};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0} is lost, though it was confirmed or shown")]
    Lost(Item),
    #[error("{0} is back, after it was removed or found absent")]
    Back(Item),
    #[error("{0} is there twice")]
    Twice(Item),
    #[error("{0} was never sent, or its send was refused")]
    NeverSent(Item),
    #[error("only a part of a call happened: {0:?}")]
    Partial(Change),
    #[error("{item} has id {id}, but {problem}")]
    WrongId { item: Item, id: u64, problem: &'static str },
    #[error("{queue} counts {counted} messages as entered, but {entered} have")]
    Miscounted { queue: String, counted: u64, entered: u64 },
    #[error("the writer says: {0}")]
    Reported(String),
}

#[derive(Default)]
pub struct Checker {
    /// As of the last inventory.
    held: HashSet<Item>,
    entered: HashMap<String, u64>,
    /// The calls since then, in the order of their attempts.
    calls: Vec<(Change, Option<Outcome>)>,
    gone: HashSet<Item>,
    /// Those of them that were received and deleted.
    taken: HashSet<Item>,
    /// How many messages a receive-and-delete that is in doubt may have removed from each queue.
    may_be_taken: HashMap<String, usize>,
    ids: Ids,
    /// How many calls were in doubt, and turned out not to have happened, or to have.
    pub doubts: [u64; 2],
}

impl Checker {
    /// Takes in the notes of the next process.
    pub fn read(&mut self, notes: Vec<Note>) -> Result<(), Fault> {
        let (mut places, mut is_cut) = (BTreeMap::new(), false);
        for note in notes {
            match note {
                Note::Attempt(call, change) => {
                    change.adds.iter().for_each(|item| self.ids.expect(item));
                    places.insert(call, self.calls.len());
                    self.calls.push((change, None));
                }
                Note::Outcome(call, outcome) => {
                    let (change, answer) = &mut self.calls[places[&call]];
                    if let Outcome::Confirmed { ids, .. } = &outcome {
                        change.adds.iter().zip(ids).try_for_each(|(item, id)| self.ids.see(item, *id))?;
                    }
                    *answer = Some(outcome);
                }
                Note::Found(contents) => self.compare(&contents)?,
                Note::Cut => is_cut = true,
                Note::Trouble(_) if is_cut => {}
                Note::Trouble(text) | Note::Fault(text) => return Err(Fault::Reported(text)),
                Note::Opening | Note::Closing | Note::Chore(_) => {}
            }
        }
        Ok(())
    }

    fn compare(&mut self, contents: &Contents) -> Result<(), Fault> {
        let mut found = HashSet::new();
        if let Some(again) = contents.held.iter().find(|held| !found.insert(&held.item)) {
            return Err(Fault::Twice(again.item.clone()));
        }
        self.follow_calls(&found)?;
        for held in &contents.held {
            // What a receive-and-delete makes durable is a lock, which the next recovery turns into a removal.
            if !(contents.is_read_only && held.is_locked && self.taken.contains(&held.item)) {
                self.check_is_held(&held.item)?;
            }
            held.id.map_or(Ok(()), |id| self.ids.see(&held.item, id))?;
        }
        for item in self.held.extract_if(|item| !found.contains(item)) {
            match self.may_be_taken.get_mut(&item.0) {
                Some(count @ 1..) => *count -= 1,
                _ => return Err(Fault::Lost(item)),
            }
            self.gone.insert(item);
        }
        if !contents.is_read_only {
            self.may_be_taken.clear();
        }
        for (queue, &counted) in &contents.entered {
            let entered = self.entered.get(queue).copied().unwrap_or(0);
            if counted != entered {
                return Err(Fault::Miscounted { queue: queue.clone(), counted, entered });
            }
        }
        Ok(())
    }

    /// Works out what the store should hold. What was `found` decides the calls that are in doubt.
    fn follow_calls(&mut self, found: &HashSet<&Item>) -> Result<(), Fault> {
        let calls = std::mem::take(&mut self.calls);
        // Nothing is delivered that a crash could take back.
        let delivered: HashSet<_> = calls.iter().flat_map(|(change, _)| change.removes.clone()).collect();
        for (change, outcome) in calls {
            match outcome {
                Some(Outcome::Refused) => {}
                Some(Outcome::Confirmed { taken, .. }) => {
                    self.apply(Change { removes: [&change.removes[..], &taken].concat(), ..change })?;
                    self.taken.extend(taken);
                }
                None if change.takes.is_some() => self.may_be_taken.extend(change.takes),
                None => {
                    let added =
                        change.adds.iter().map(|item| found.contains(item) || delivered.contains(item));
                    let mut signs = added.chain(change.removes.iter().map(|item| !found.contains(item)));
                    let has_happened = signs.next().unwrap_or(false);
                    if signs.any(|sign| sign != has_happened) {
                        return Err(Fault::Partial(change));
                    }
                    self.doubts[usize::from(has_happened)] += 1;
                    if has_happened { self.apply(change)? } else { self.gone.extend(change.adds) }
                }
            }
        }
        Ok(())
    }

    fn apply(&mut self, change: Change) -> Result<(), Fault> {
        for item in change.removes {
            self.check_is_held(&item)?;
            self.held.remove(&item);
            self.gone.insert(item);
        }
        for item in change.adds {
            *self.entered.entry(item.0.clone()).or_default() += 1;
            self.held.insert(item);
        }
        Ok(())
    }

    fn check_is_held(&self, item: &Item) -> Result<(), Fault> {
        match (self.held.contains(item), self.gone.contains(item)) {
            (true, _) => Ok(()),
            (false, true) => Err(Fault::Back(item.clone())),
            (false, false) => Err(Fault::NeverSent(item.clone())),
        }
    }
}
