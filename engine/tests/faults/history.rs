//! The history over many files: its reach, its bounds, and damage to it.

use std::time::{Duration, SystemTime};

use restante::simulation::{Disk, SimulatedDisk};
use restante::{Cause, Delivery, Find, ManualClock, Message, Options, Receive, Retention, Subject, Trace};

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);
const LIFE: [Cause; 3] = [Cause::Sent, Cause::Delivered, Cause::Completed];

fn clocked() -> (Rig, ManualClock, Options) {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH + 20_000 * DAY);
    let options = small().clock(clock.clone());
    (Rig::open(SimulatedDisk::new(0), options.clone(), Threads::Without).unwrap(), clock, options)
}

/// Sends and completes 100 messages, and gives their ids and message ids.
fn pass(rig: &Rig) -> Vec<(u64, String)> {
    let names = Vec::from_iter((0..100).map(|_| format!("{:x}", fastrand::u128(..))));
    let queue = rig.queue("orders");
    let sent = rig.wait(queue.send_batch(names.iter().map(|name| Message::new(noise(200)).message_id(name))));
    rig.drain(&queue, 100);
    rig.breathe();
    sent.unwrap().iter().map(|sent| sent.id).zip(names).collect()
}

fn trace(rig: &Rig, find: impl Into<Find>) -> Trace {
    rig.wait(rig.store.trace(find)).unwrap()
}

fn causes(trace: &Trace) -> Vec<Cause> {
    trace.stories.iter().flat_map(|story| &story.events).map(|event| event.cause).collect()
}

#[track_caller]
fn assert_whole(rig: &Rig, (id, name): &(u64, String)) {
    for trace in [trace(rig, *id), trace(rig, Find::message_id(name))] {
        assert!(causes(&trace) == LIFE && trace.damage.is_empty(), "{trace}");
        assert_eq!(trace.stories[0].subject, Subject::Message(*id));
    }
}

#[test]
fn stories_are_whole_across_many_files_and_crashes_when_ids_leave_in_any_order() {
    let (mut rig, clock, _) = clocked();
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..60 {
        let queue = rig.queue("scattered");
        let names = Vec::from_iter((0..200).map(|number| format!("{round}-{number}")));
        let messages =
            names.iter().map(|name| Message::new(noise(100)).message_id(name).priority(random.u32(..)));
        sent.extend(rig.wait(queue.send_batch(messages)).unwrap().iter().map(|sent| sent.id).zip(names));
        let deliveries = rig.lock(&queue, 120);
        rig.wait(rig.store.complete_batch(deliveries.iter().map(Delivery::token))).unwrap();
        clock.advance(DAY / 4);
        rig.breathe();
        if round % 7 == 6 {
            rig = rig.crash();
        }
    }
    rig.drain(&rig.queue("scattered"), 500);
    rig.compact();
    let rig = rig.crash();
    assert!(names(&rig.disk, ".history").len() > 3);
    sent.iter().step_by(97).for_each(|sent| assert_whole(&rig, sent));
    let story = trace(&rig, Find::queue("scattered").limit(10_000));
    assert_eq!(story.history_since, None);
    for cause in LIFE {
        let events = story.stories[0].events.iter().filter(|event| event.cause == cause);
        assert_eq!(events.map(|event| event.count).sum::<u64>(), 12_000);
    }
}

#[track_caller]
fn assert_ended(rig: &Rig, held: u64, (id, name): &(u64, String)) {
    let gone = trace(rig, *id);
    assert_eq!((&gone.stories[0].subject, causes(&gone)), (&Subject::Message(*id), vec![]));
    assert!(gone.history_since.is_some());
    assert_eq!(gone.history_since, rig.wait(rig.store.stats()).unwrap().history_since);
    for trace in [gone, trace(rig, Find::message_id(name)), trace(rig, held)] {
        assert!(trace.to_string().contains("has ended"), "{trace}");
    }
    assert_eq!(trace(rig, held).stories[0].held[0].queue, "kept");
}

#[test]
fn the_history_keeps_to_its_size_and_says_where_it_has_ended() {
    let (rig, ..) = clocked();
    rig.wait(rig.store.set_history_retention(Retention::new().max_bytes(64 << 10))).unwrap();
    let rig = rig.crash();
    let held = rig.send(&rig.queue("kept"), 1, 10)[0].0;
    let sent = Vec::from_iter((0..100).flat_map(|_| pass(&rig)));
    rig.compact();
    let rig = rig.crash();
    let files = files(&rig.disk);
    let bytes: usize = names(&rig.disk, ".history").iter().map(|name| files[name].len()).sum();
    assert!((32 << 10..=64 << 10).contains(&bytes), "{bytes}");
    assert_ended(&rig, held, &sent[0]);
    assert_whole(&rig, sent.last().unwrap());
}

#[test]
fn the_history_reaches_thirty_days_back_by_default() {
    let (rig, clock, _) = clocked();
    let held = rig.send(&rig.queue("kept"), 1, 10)[0].0;
    let days = Vec::from_iter((0..40).map(|_| (clock.advance(DAY), pass(&rig)).1));
    rig.compact();
    let rig = rig.crash();
    assert_ended(&rig, held, &days[5][0]);
    days[10..].iter().for_each(|day| assert_whole(&rig, &day[0]));
}

#[test]
fn a_history_of_no_bytes_keeps_no_files() {
    let (rig, ..) = clocked();
    let held = rig.send(&rig.queue("kept"), 1, 10)[0].0;
    let first = pass(&rig);
    rig.wait(rig.store.set_history_retention(Retention::new().max_bytes(0))).unwrap();
    (0..10).for_each(|_| drop(pass(&rig)));
    rig.compact();
    assert_eq!(names(&rig.disk, ".history"), [""; 0]);
    assert_ended(&rig.crash(), held, &first[0]);
}

#[test]
fn the_history_does_not_claim_what_it_has_forgotten_after_a_step_back_of_the_clock() {
    let (rig, clock, _) = clocked();
    rig.wait(rig.store.set_history_retention(Retention::new().max_bytes(0))).unwrap();
    let (id, sent_at) = (rig.send(&rig.queue("kept"), 1, 10)[0].0, clock.now());
    clock.set(sent_at - DAY);
    pass(&rig);
    let forgotten = trace(&rig, id);
    assert!(causes(&forgotten).is_empty() && forgotten.history_since >= Some(sent_at), "{forgotten}");
}

#[test]
fn a_damaged_or_missing_history_file_stops_nothing_and_is_reported() {
    let (rig, clock, options) = clocked();
    let kept = rig.send(&rig.queue("kept"), 3, 100);
    let days = Vec::from_iter((0..8).map(|_| (clock.advance(DAY), pass(&rig)).1));
    rig.compact();
    let whole = rig.close();
    let harms: [fn(&SimulatedDisk, &str); 4] = [
        |disk, name| disk.remove(name).unwrap(),
        |disk, name| disk.edit(name, Vec::clear),
        |disk, name| disk.edit(name, |bytes| bytes.fill(0xA5)),
        |disk, name| disk.edit(name, |bytes| bytes[200] ^= 1),
    ];
    assert!(names(&whole, ".history").len() > 1);
    for (name, harm) in names(&whole, ".history").iter().flat_map(|name| harms.map(|harm| (name, harm))) {
        let disk = whole.duplicate(0);
        harm(&disk, name);
        let rig = Rig::open(disk, options.clone(), Threads::Without).unwrap();
        let later = Vec::from_iter((0..5).flat_map(|_| pass(&rig)));
        rig.compact();
        let rig = rig.crash();
        let traces = Vec::from_iter(days.iter().map(|day| trace(&rig, day[0].0)));
        assert!(traces.iter().any(|trace| causes(trace) == LIFE));
        assert!(traces.iter().any(|trace| trace.to_string().contains(name)), "{name} is not reported");
        for trace in traces {
            assert!(causes(&trace) == LIFE || !trace.damage.is_empty(), "{trace}");
            assert!(matches!(trace.stories[0].subject, Subject::Message(_)), "{trace}");
        }
        assert_eq!(causes(&trace(&rig, later[0].0)), LIFE);
        assert_same(&contents(&rig.queue("kept")), &kept);
    }
}

#[test]
fn a_damaged_body_is_told_in_its_story() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let (id, body) = rig.send(&queue, 1, 100).remove(0);
    for name in rig.disk.names() {
        rig.disk.edit(&name, |bytes| find(bytes, &body).map(|offset| bytes[offset] ^= 1));
    }
    assert!(rig.wait(queue.receiver("worker").receive(Receive::new())).unwrap().is_none());
    assert_eq!(causes(&trace(&rig, id)).last(), Some(&Cause::Damaged));
}
