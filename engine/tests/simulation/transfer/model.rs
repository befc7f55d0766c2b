//! What was sent, what was seen of it at the destination, and what the sender may say of it in the end.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::support::*;
use crate::chance::NOISE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Express,
    Transactional,
}

/// How a message left its queue at the destination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Received,
    Lost(Refusal),
    ExpressDiscarded,
}

/// Where in the noise it is.
pub type Body = std::ops::Range<usize>;

#[derive(Debug)]
pub struct Letter {
    pub kind: Kind,
    pub queue: &'static str,
    pub body: Body,
    pub wants_journal: bool,
    pub reach_by: SystemTime,
    pub expires_at: Option<SystemTime>,
    pub is_confirmed: bool,
    /// Whether an envelope with it has been on the network.
    pub went_out: bool,
    /// Its id at the destination.
    pub entered_as: Option<u64>,
    pub entered_at: Option<SystemTime>,
    pub exit: Option<Exit>,
}

/// A message's label is its index.
#[derive(Default)]
pub struct Model {
    pub letters: Vec<Letter>,
    last_transactional: Option<usize>,
}

pub fn number_of(message: &StoredMessage) -> usize {
    message.label().unwrap().parse().unwrap()
}

impl Model {
    /// The messages that are in a queue at the destination, with their ids there.
    pub fn held(&self) -> impl Iterator<Item = (usize, u64)> {
        let held = self.letters.iter().enumerate().filter(|(_, letter)| letter.exit.is_none());
        held.filter_map(|(number, letter)| Some((number, letter.entered_as?)))
    }

    /// To be called in the order of ids.
    pub fn see(&mut self, message: &StoredMessage, now: SystemTime) {
        let number = number_of(message);
        let letter = &mut self.letters[number];
        assert_eq!(
            (message.queue(), letter.exit),
            (letter.queue, None),
            "{number} is astray or back: {letter:?}"
        );
        assert!(*message.body() == NOISE[letter.body.clone()], "the body of {number} is wrong");
        if let Some(id) = letter.entered_as.replace(message.id()) {
            return assert_eq!(id, message.id(), "{number} entered twice: {letter:?}");
        }
        letter.entered_at = Some(now);
        assert!(now <= letter.reach_by, "{number} entered late: {letter:?}");
        assert_eq!(message.is_transactional(), letter.kind == Kind::Transactional);
        if letter.kind == Kind::Transactional {
            assert!(self.last_transactional.replace(number) < Some(number), "{number} is out of order");
        }
    }

    /// Checks the sender's last word on each message, and names the outcomes.
    pub fn judge(&self, shop: &Store) -> Vec<String> {
        let by_number = |queues: &[Queue]| {
            let mut found = BTreeMap::new();
            for message in queues.iter().flat_map(|queue| browse(queue).unwrap()) {
                assert!(found.insert(number_of(&message), message).is_none(), "it is kept twice");
            }
            found
        };
        let dead = by_number(&[shop.dead_letters(), shop.transactional_dead_letters()]);
        let journal = by_number(&[shop.journal()]);
        let mut outcomes = Vec::new();
        for (number, letter) in self.letters.iter().enumerate() {
            let has_entered = letter.entered_as.is_some();
            let may_be_journaled = letter.wants_journal && (has_entered || letter.kind == Kind::Express);
            assert!(may_be_journaled || !journal.contains_key(&number), "{number} is journaled: {letter:?}");
            if let Some(message) = dead.get(&number) {
                let why = message.dead_lettered().unwrap();
                assert!(letter.bears_out(&why), "{number}: {why:?} is untrue of {letter:?}");
                assert_eq!(message.queue() == "$deadletter", letter.kind != Kind::Transactional);
                outcomes.push(why.reason.to_string());
            } else if letter.kind != Kind::Express && (letter.is_confirmed || letter.went_out) {
                assert!(has_entered, "{number} is lost: {letter:?}");
                assert_eq!(journal.contains_key(&number), letter.wants_journal, "{number}: {letter:?}");
                let is_transactional = letter.kind == Kind::Transactional;
                assert!(!is_transactional || letter.exit == Some(Exit::Received), "{number}: {letter:?}");
                outcomes.push(if is_transactional { "confirmed" } else { "entered" }.to_owned());
            }
        }
        outcomes
    }
}

impl Letter {
    fn bears_out(&self, why: &DeadLetter<'_>) -> bool {
        let (is_transactional, is_late) = (self.kind == Kind::Transactional, why.time >= self.reach_by);
        match *why.reason {
            DeadLetterReason::Refused(loss @ (Refusal::Expired | Refusal::Purged | Refusal::Rejected)) => {
                is_transactional && self.exit == Some(Exit::Lost(loss))
            }
            DeadLetterReason::Refused(_) if self.entered_as.is_some() => false,
            DeadLetterReason::Refused(Refusal::QueueNotFound) => self.queue == "nowhere",
            DeadLetterReason::Refused(Refusal::QueueFull) => self.queue == "small",
            DeadLetterReason::Refused(Refusal::Mismatch) => self.queue == "strict" && !is_transactional,
            DeadLetterReason::Refused(Refusal::TooLate) => is_late,
            DeadLetterReason::NotReached if why.description.contains("may have arrived") => {
                is_late && !is_transactional
            }
            DeadLetterReason::NotReached => is_late && !self.went_out,
            DeadLetterReason::Unconfirmed => is_late && is_transactional,
            _ => false,
        }
    }
}
