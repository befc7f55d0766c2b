//! What the clients have seen of each message, and what must be true of that.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// The store counts whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(2);

/// The random start of a body.
pub type Key = u128;

struct Story {
    key: Key,
    is_confirmed: bool,
    /// Each lock began at some time between the call that asked for it and the answer.
    locks: Vec<Range<Instant>>,
    completed: Option<Instant>,
}

#[derive(Default)]
pub struct Ledger {
    by_id: HashMap<u64, Story>,
    completed: u64,
    repeated_sends: u64,
}

impl Ledger {
    /// A message can be delivered before its sender hears of it.
    fn story(&mut self, id: u64, key: Key) -> Result<&mut Story> {
        let story = self.by_id.entry(id).or_insert(Story {
            key,
            is_confirmed: false,
            locks: Vec::new(),
            completed: None,
        });
        ensure!(story.key == key, "two messages have the id {id}");
        Ok(story)
    }

    pub fn note_sent(&mut self, id: u64, key: Key, was_repeated: bool) -> Result<()> {
        self.repeated_sends += u64::from(was_repeated);
        self.story(id, key).map(|story| story.is_confirmed = true)
    }

    pub fn note_locked(&mut self, id: u64, key: Key, when: Range<Instant>) -> Result<()> {
        self.story(id, key).map(|story| story.locks.push(when))
    }

    pub fn note_completed(&mut self, id: u64, when: Instant) -> Result<()> {
        let story = self.by_id.get_mut(&id).context("it was never received")?;
        ensure!(story.completed.replace(when).is_none(), "message {id} was completed twice");
        self.completed += 1;
        Ok(())
    }

    pub fn completed(&self) -> u64 {
        self.completed
    }

    /// `held` is what the queue has once every call has had its answer. No lock was ended but by a complete, or by time.
    pub fn check(&self, held: &[u64], lock: Duration) -> Result<()> {
        let held = HashSet::<u64>::from_iter(held.iter().copied());
        ensure!(held.iter().all(|id| self.by_id.contains_key(id)), "the queue holds a duplicate");
        for (id, Story { is_confirmed, locks, completed, .. }) in &self.by_id {
            ensure!(is_confirmed, "message {id} is a duplicate");
            ensure!(completed.is_some() || held.contains(id), "message {id} is lost");
            let came_back = |completed| held.contains(id) || locks.iter().any(|lock| lock.start > completed);
            ensure!(!completed.is_some_and(came_back), "message {id} came back after it was completed");
            let may_follow = |later: &Range<Instant>, earlier: &Range<Instant>| {
                later.end + ROUNDING >= earlier.start + lock
            };
            let mut pairs = locks
                .iter()
                .enumerate()
                .flat_map(|(place, one)| locks[..place].iter().map(move |other| (one, other)));
            ensure!(
                pairs.all(|(one, other)| may_follow(one, other) || may_follow(other, one)),
                "message {id} had two live locks"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let again = self.by_id.values().filter(|story| story.locks.len() > 1).count();
        write!(
            formatter,
            "{} messages were sent ({} by repeated calls), {} completed, and {again} delivered again after a lock ran out",
            self.by_id.len(),
            self.repeated_sends,
            self.completed
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_notices_each_broken_promise() {
        let (start, lock) = (Instant::now(), Duration::from_secs(10));
        let at = |seconds| start + Duration::from_secs(seconds);
        let verdict = |locks: &[(u64, u64)], completed: Option<u64>, held: &[u64]| {
            let mut ledger = Ledger::default();
            ledger.note_sent(1, 1, false)?;
            locks.iter().try_for_each(|(id, time)| ledger.note_locked(*id, 1, at(*time)..at(time + 1)))?;
            completed.into_iter().try_for_each(|time| ledger.note_completed(1, at(time)))?;
            ledger.check(held, lock)
        };
        assert!(verdict(&[(1, 0), (1, 9)], Some(11), &[]).is_ok());
        for (outcome, expected) in [
            (verdict(&[], None, &[]), "is lost"),
            (verdict(&[], None, &[1, 2]), "holds a duplicate"),
            (verdict(&[(2, 0)], None, &[1, 2]), "is a duplicate"),
            (verdict(&[(1, 0)], Some(2), &[1]), "came back"),
            (verdict(&[(1, 0), (1, 20)], Some(2), &[]), "came back"),
            (verdict(&[(1, 0), (1, 8)], None, &[1]), "two live locks"),
        ] {
            assert!(outcome.is_err_and(|error| error.to_string().contains(expected)), "{expected}");
        }
    }
}
