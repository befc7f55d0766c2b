//! The model's filters, and how it passes messages on.

use std::collections::{BTreeMap, BTreeSet};

use restante::{Cause, Unmatched};

use super::model::{Answer, DEAD, LIST, Message, Model, STOPPED};

const HOPS_MAX: u32 = 4;
/// How many resting messages are passed on in one record.
const SLICE: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Is(i64),
    IsNot(i64),
    Missing,
    Urgent,
    /// Fails if `x` is 0.
    Divides,
}

impl Rule {
    pub fn sql(self) -> String {
        match self {
            Rule::Is(value) => format!("x = {value}"),
            Rule::IsNot(value) => format!("NOT (x = {value})"),
            Rule::Missing => "x IS NULL".to_owned(),
            Rule::Urgent => "sys.priority > 3".to_owned(),
            Rule::Divides => "6 / x > 2".to_owned(),
        }
    }

    /// `None` if it fails.
    fn matches(self, message: &Message) -> Option<bool> {
        match self {
            Rule::Is(value) => Some(message.x == Some(value)),
            Rule::IsNot(value) => Some(message.x.is_some_and(|x| x != value)),
            Rule::Missing => Some(message.x.is_none()),
            Rule::Urgent => Some(message.priority > 3),
            Rule::Divides => message.x.map_or(Some(false), |x| Some(6i64.checked_div(x)? > 2)),
        }
    }
}

/// One send, or one slice of resting messages, on its way.
#[derive(Default)]
pub struct Journey {
    pub list: Vec<String>,
    pub list_skips_full: bool,
    skipped: Vec<(u64, String)>,
    /// The topics that it is passing through, whose messages are on their way out.
    distributing: Vec<String>,
}

/// How many messages are already on their way to each queue, and with each message id to one that detects duplicates.
type Coming = BTreeMap<String, u64>;

fn reason_for(error: &str) -> &'static str {
    match error {
        "QueueNotFound" => "refused-queue-not-found",
        "QueueFull" => "refused-queue-full",
        "Paused" => "refused-paused",
        "Mismatch" => "refused-mismatch",
        "Unmatched" => "refused-unmatched",
        _ => "refused-too-many-hops",
    }
}

impl Model {
    /// Whether the queue has room for that many more like this one.
    pub fn takes(&self, name: &str, message: &Message, count: u64) -> Result<(), &'static str> {
        let queue = self.queues.get(name).ok_or("QueueNotFound")?;
        if queue.sends_paused {
            Err("Paused")
        } else if queue.options.sessions && message.session.is_none() {
            Err("Mismatch")
        } else if queue.options.max_messages.is_some_and(|max| queue.messages.len() as u64 + count > max) {
            Err("QueueFull")
        } else {
            Ok(())
        }
    }

    /// Where a topic or a list may send a message, in the order in which they are served.
    fn outlets(&self, name: &str, journey: &Journey) -> Vec<String> {
        if name == LIST {
            return journey.list.clone();
        }
        let is_own = |other: &&String| !other.contains('$') && other.starts_with(&format!("{name}/"));
        let mut subscriptions = Vec::from_iter(self.queues.keys().filter(is_own).cloned());
        subscriptions.sort_by_key(|subscription| self.queues[subscription].born);
        subscriptions
    }

    /// Whether the outlet wants the message. `None` if no rule matches and one fails.
    fn wants(&self, source: &str, outlet: &str, message: &Message) -> Option<bool> {
        let verdicts = Vec::from_iter(self.queues[outlet].rules.values().map(|rule| rule.matches(message)));
        if source == LIST || verdicts.is_empty() || verdicts.contains(&Some(true)) {
            return Some(true);
        }
        (!verdicts.contains(&None)).then_some(false)
    }

    fn is_unmatched(&self, name: &str, message: &Message, journey: &Journey) -> bool {
        self.outlets(name, journey).iter().all(|outlet| self.wants(name, outlet, message) == Some(false))
    }

    fn skips_full(&self, name: &str, journey: &Journey) -> bool {
        if name == LIST { journey.list_skips_full } else { self.queues[name].options.skip_full }
    }

    /// Whether the queue takes the message, and all that get it from there if it is a topic or a list.
    fn admit(
        &self,
        name: &str,
        message: &Message,
        coming: &mut Coming,
        journey: &Journey,
    ) -> Result<(), &'static str> {
        let mut more = coming.clone();
        let count = more.entry(name.to_owned()).or_default();
        *count += 1;
        self.takes(name, message, *count)?;
        let queue = &self.queues[name];
        if name == LIST || (queue.is_topic && message.due.is_none()) {
            if queue.options.unmatched == Unmatched::Refuse && self.is_unmatched(name, message, journey) {
                return Err("Unmatched");
            }
            let outlets = self.outlets(name, journey);
            for outlet in outlets.iter().filter(|outlet| self.wants(name, outlet, message) == Some(true)) {
                let detects = self.queues[outlet].options.duplicate_window.is_some() && !message.is_redriven;
                let claim = message.message_id.filter(|_| detects).map(|id| format!("{id} in {outlet}"));
                let is_claimed = |claim| more.contains_key(claim) || self.first_of(outlet, message).is_some();
                if claim.as_ref().is_some_and(is_claimed) {
                    continue;
                }
                match self.admit(outlet, message, &mut more, journey) {
                    Err("QueueFull") if self.skips_full(name, journey) => continue,
                    admitted => admitted?,
                }
                more.extend(claim.map(|claim| (claim, 1)));
            }
        }
        *coming = more;
        Ok(())
    }

    /// Gives each id with the queues that were passed over.
    pub fn send(&mut self, name: &str, messages: &[Message], mut journey: Journey) -> Answer {
        if self.queues[name].sends_paused {
            return Err("Paused");
        }
        let (mut coming, mut trial, mut replies, mut new) =
            (Coming::new(), self.clone(), Vec::new(), Vec::new());
        for message in messages {
            let expires = message.ttl.map(|ttl| message.due.unwrap_or(self.now) + ttl);
            let message = Message { id: trial.next_id, expires, ..message.clone() };
            let first = trial.first_of(name, &message);
            replies.push((first.unwrap_or(message.id), first.is_some()));
            if first.is_none() {
                self.admit(name, &message, &mut coming, &journey)?;
                trial.claim(name, &message);
                trial.next_id += 1;
                new.push(message);
            }
        }
        *self = trial;
        let (at_once, mut stored) = (self.passes_on_at_once(name, &journey), Vec::new());
        for message in new {
            stored.push(self.enter(name, &message));
            self.tell(name, message.id, Cause::Sent, None);
        }
        if name == LIST || (at_once && messages[0].due.is_none()) {
            self.pass_on(name, &stored, &mut journey);
        }
        let reply = |(id, is_duplicate): (u64, bool)| {
            let skipped =
                journey.skipped.iter().filter(|(of, _)| *of == id && !is_duplicate).map(|(_, name)| name);
            format!("{id} {is_duplicate} {:?}", BTreeSet::from_iter(skipped))
        };
        Ok(replies.into_iter().map(reply).collect())
    }

    /// The id that the queue takes the message for a duplicate of.
    fn first_of(&self, name: &str, message: &Message) -> Option<u64> {
        let queue = self.queues.get(name).filter(|queue| queue.options.duplicate_window.is_some())?;
        queue.claims.get(message.message_id?).filter(|(_, last)| *last >= self.now).map(|(id, _)| *id)
    }

    fn claim(&mut self, name: &str, message: &Message) {
        let last = self.queues[name].options.duplicate_window.map(|window| self.now + window.as_secs());
        self.queue(name).claims.extend(message.message_id.zip(last.map(|last| (message.id, last))));
    }

    /// Whether a message that is passed on gets into the queue.
    fn board(
        &mut self,
        name: &str,
        message: &Message,
        coming: &mut Coming,
        journey: &Journey,
    ) -> Result<(), &'static str> {
        if message.is_redriven {
            return self.admit(name, message, coming, journey);
        } else if self.first_of(name, message).is_some() {
            return Err("Duplicate");
        }
        self.admit(name, message, coming, journey).map(|()| self.claim(name, message))
    }

    fn passes_on(&self, name: &str) -> bool {
        let queue = &self.queues[name];
        (queue.is_topic || queue.options.forward_to.is_some()) && !queue.deliveries_paused
    }

    /// Nothing overtakes those that wait in a queue.
    fn passes_on_at_once(&self, name: &str, journey: &Journey) -> bool {
        self.queues.contains_key(name)
            && self.passes_on(name)
            && (self.ready(name).is_empty() || journey.distributing.iter().any(|topic| topic == name))
    }

    /// Passes on what rests in the oldest queue that has such messages. Says whether there was one.
    pub fn pump(&mut self) -> bool {
        let resting = self.queues.keys().filter(|name| self.passes_on(name) && !self.ready(name).is_empty());
        let Some(name) = resting.min_by_key(|name| self.queues[*name].born).cloned() else { return false };
        let ready = self.ready(&name);
        self.pass_on(&name, &ready[..ready.len().min(SLICE)], &mut Journey::default());
        true
    }

    fn pass_on(&mut self, name: &str, messages: &[Message], journey: &mut Journey) {
        match self.queues[name].options.forward_to.clone() {
            Some(target) => self.forward(name, &target, messages, journey),
            None => self.distribute(name, messages, journey),
        }
    }

    fn forward(&mut self, name: &str, target: &str, messages: &[Message], journey: &mut Journey) {
        let goes_on = target == name || self.passes_on_at_once(target, journey);
        let (mut coming, mut arrived) = (Coming::new(), Vec::new());
        let admit = |message: &Message| match message.hops {
            HOPS_MAX.. => Err("TooManyHops"),
            _ => self.board(target, message, &mut coming, journey),
        };
        let verdicts = Vec::from_iter(messages.iter().zip(messages.iter().map(admit)));
        for (message, verdict) in &verdicts {
            if *verdict == Err("Duplicate") {
                self.tell(name, message.id, Cause::Duplicate, Some(target));
            } else if verdict.is_ok() {
                self.leave(name, message, "forwarded");
                arrived.push(self.enter(target, &Message { hops: message.hops + 1, ..(*message).clone() }));
                self.tell(name, message.id, Cause::Forwarded, Some(target));
            }
        }
        for (message, verdict) in verdicts {
            match verdict {
                Ok(()) => {}
                Err("Duplicate") => self.discard(name, message, Cause::Distributed, "forwarded"),
                Err(error) => {
                    self.leave(name, message, "dead_lettered");
                    self.bury(
                        name,
                        &format!("{name}{STOPPED}"),
                        message,
                        Cause::NotForwarded,
                        reason_for(error),
                    );
                }
            }
        }
        if goes_on && !arrived.is_empty() {
            self.pass_on(target, &arrived, journey);
        }
    }

    fn distribute(&mut self, name: &str, messages: &[Message], journey: &mut Journey) {
        journey.distributing.push(name.to_owned());
        for outlet in self.outlets(name, journey) {
            let (goes_on, mut coming, mut arrived) =
                (self.passes_on_at_once(&outlet, journey), Coming::new(), Vec::new());
            let judge = |message| match self.wants(name, &outlet, message) {
                Some(false) => None,
                Some(true) => Some((message, self.board(&outlet, message, &mut coming, journey))),
                None => Some((message, Err("FilterFailed"))),
            };
            let mut verdicts = Vec::from_iter(messages.iter().filter_map(judge));
            verdicts.sort_by_key(|(_, verdict)| verdict.is_err_and(|error| error != "Duplicate"));
            for (message, verdict) in verdicts {
                match verdict {
                    Ok(()) => {
                        arrived.push(self.enter(&outlet, message));
                        self.tell(name, message.id, Cause::Copied, Some(&outlet));
                    }
                    Err("QueueFull") if self.skips_full(name, journey) => {
                        journey.skipped.push((message.id, outlet.clone()));
                        self.tell(name, message.id, Cause::Skipped, Some(&outlet));
                    }
                    Err("Duplicate") => self.tell(name, message.id, Cause::Duplicate, Some(&outlet)),
                    Err("FilterFailed") => self.bury(
                        name,
                        &format!("{outlet}{DEAD}"),
                        message,
                        Cause::FilterFailed,
                        "filter-failed",
                    ),
                    Err(error) => {
                        let to = format!("{outlet}{STOPPED}");
                        self.bury(name, &to, message, Cause::NotForwarded, reason_for(error));
                    }
                }
            }
            if goes_on && arrived.first().is_some_and(|first| first.due.is_none()) {
                self.pass_on(&outlet, &arrived, journey);
            }
        }
        journey.distributing.pop();
        for message in messages {
            if !self.is_unmatched(name, message, journey) {
                self.discard(name, message, Cause::Distributed, "forwarded");
            } else if self.queues[name].options.unmatched == Unmatched::Discard {
                self.discard(name, message, Cause::Unmatched, "undeliverable");
            } else {
                self.leave(name, message, "dead_lettered");
                self.bury(name, &format!("{name}{DEAD}"), message, Cause::Unmatched, "unmatched");
            }
        }
    }
}
