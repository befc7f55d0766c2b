//! What the scenarios about topics, forwarding, sessions and triggers share.

pub use restante::{Cause, Filter, Find, Redrive, Refusal, Topic, Unmatched};

pub use crate::support::*;

/// Creates the topic "news".
pub fn news(world: &World, options: QueueOptions) -> Topic {
    world.store.create_topic("news", options).wait().unwrap()
}

pub fn sql(text: &str) -> Filter {
    Filter::sql(text).unwrap()
}

/// An empty filter stands for none.
#[track_caller]
pub fn subscribe(topic: &Topic, name: &str, filter: &str, options: QueueOptions) -> Queue {
    topic.subscribe(name, (!filter.is_empty()).then(|| sql(filter)), options).wait().unwrap()
}

/// A message with the property `n`.
pub fn numbered(body: &str, n: i64) -> Message {
    message(body).property("n", n)
}

/// What a queue holds, which stays there.
#[track_caller]
pub fn contents(queue: &Queue) -> Vec<StoredMessage> {
    queue.browse(Browse::new().max_messages(10_000)).wait().unwrap().messages
}

#[track_caller]
pub fn bodies(queue: &Queue) -> Vec<String> {
    contents(queue).iter().map(text).collect()
}

#[track_caller]
pub fn held(queue: &Queue) -> u64 {
    stats(queue).held.total()
}

/// Waits until the store's thread has passed on what rested elsewhere.
#[track_caller]
pub fn await_held(queue: &Queue, count: u64) {
    eventually(|| held(queue) >= count);
    assert_eq!(held(queue), count);
}

#[track_caller]
pub fn reasons(dead_letters: &Queue) -> Vec<DeadLetterReason> {
    contents(dead_letters).iter().map(|letter| letter.dead_lettered().unwrap().reason.clone()).collect()
}

/// The printed trace of a message, without its times and days.
#[track_caller]
pub fn words(world: &World, find: impl Into<Find>) -> Vec<String> {
    let printed = trace(world, find).to_string();
    let lines = printed.lines().filter(|line| !line.starts_with("  On "));
    lines.map(|line| line.trim().split_once("  ").map_or(line, |(_, what)| what).to_owned()).collect()
}
