//! Expiry where space matters.

use std::time::{Duration, SystemTime};

use restante::simulation::SimulatedDisk;
use restante::{Cause, Error, Find, ManualClock, Message, Queue, QueueOptions, Refusal};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn expiring(options: QueueOptions, disk: SimulatedDisk) -> (Rig, Queue, ManualClock) {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH + 500_000 * HOUR);
    let rig = Rig::open(disk, small().clock(clock.clone()), Threads::With).unwrap();
    let queue = rig.wait(rig.store.create_queue("orders", options.ttl(HOUR))).unwrap();
    (rig, queue, clock)
}

#[test]
fn space_returns_with_no_more_traffic_after_a_backlog_has_expired() {
    for discard in [false, true] {
        let (rig, queue, clock) =
            expiring(QueueOptions::new().discard_expired(discard), SimulatedDisk::new(0));
        (0..100).for_each(|_| drop(rig.send(&queue, 30, 2000)));
        clock.advance(2 * HOUR);
        if !discard {
            eventually(|| queue.dead_letters().stats().wait().unwrap().held.ready == 3000);
            queue.dead_letters().purge().wait().unwrap();
        }
        eventually(|| rig.disk.used_bytes() < 20 * SEGMENT_BYTES);
    }
}

#[test]
fn a_compaction_and_a_reopen_at_half_time_neither_end_nor_renew_a_time_to_live() {
    let (rig, queue, clock) = expiring(QueueOptions::new(), SimulatedDisk::new(0));
    let sent = rig.send(&queue, 3, 1000);
    rig.pass_segments(5);
    rig.compact();
    assert!(rig.space().queue_packs > 0);
    let disk = rig.close();
    clock.advance(HOUR / 2);
    let rig = Rig::open(disk, small().clock(clock.clone()), Threads::Without).unwrap();
    let queue = rig.queue("orders");
    clock.advance(HOUR / 2 - Duration::from_secs(1));
    rig.breathe();
    assert_same(&contents(&queue), &sent);
    clock.advance(Duration::from_secs(2));
    rig.breathe();
    assert_same(&contents(&queue), &[]);
    assert_same(&contents(&queue.dead_letters()), &sent);
}

#[test]
fn a_full_disk_tells_of_its_refusals_and_is_emptied_by_expiry() {
    let disk = SimulatedDisk::new(0);
    disk.set_capacity(48 * SEGMENT_BYTES);
    let (rig, queue, clock) = expiring(QueueOptions::new().discard_expired(true), disk);
    let send = || queue.send(Message::new(noise(10_000)).label("large")).wait();
    let refusal = std::iter::repeat_with(send).find_map(Result::err).unwrap();
    assert!(matches!(refusal, Error::StoreFull { .. }), "{refusal}");
    let trace = rig.store.trace(Find::label("large").limit(1)).wait().unwrap();
    let event = &trace.stories[0].events[0];
    assert_eq!((event.cause, event.refusal), (Cause::Refused, Some(Refusal::StoreFull)));
    clock.advance(2 * HOUR);
    (0..100).for_each(|_| eventually(|| send().is_ok()));
}
