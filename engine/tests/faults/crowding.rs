//! A mass of one thing, or a want of space, must not crowd out another.

use std::assert_matches;
use std::time::{Duration, SystemTime};

use restante::simulation::SimulatedDisk;
use restante::{Cause, Error, ManualClock, Message, QueueOptions, Receive};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn causes(rig: &Rig, id: u64) -> Vec<Cause> {
    let trace = rig.wait(rig.store.trace(id)).unwrap();
    trace.stories[0]
        .events
        .iter()
        .map(|event| event.cause)
        .filter(|cause| *cause != Cause::Duplicate)
        .collect()
}

#[test]
fn a_sender_that_repeats_itself_does_not_crowd_out_the_story() {
    let rig = Rig::new();
    let queue =
        rig.wait(rig.store.create_queue("orders", QueueOptions::new().duplicate_window(HOUR))).unwrap();
    let message = |number: usize| Message::new("tea").message_id("m").label(number.to_string());
    let id = rig.wait(queue.send(message(0))).unwrap().id;
    rig.drain(&queue, 1);
    rig.wait(queue.send_batch((1..1200).map(message))).unwrap();
    rig.send(&queue, 1, 1);
    rig.wait(queue.purge()).unwrap();
    assert_eq!(causes(&rig, id), [Cause::Sent, Cause::Delivered, Cause::Completed]);
}

#[test]
fn no_purge_is_blamed_where_a_part_of_the_history_is_missing() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let pad = || {
        let names = (0..100).map(|_| Message::new("").message_id(format!("{:x}", fastrand::u128(..))));
        rig.wait(rig.queue("padding").send_batch(names)).unwrap();
        rig.breathe();
    };
    let id = rig.send(&queue, 1, 1)[0].0;
    pad();
    let file = names(&rig.disk, ".history").pop().unwrap();
    let next_chunk = rig.disk.edit(&file, |bytes| bytes.len());
    rig.drain(&queue, 1);
    pad();
    rig.send(&queue, 1, 1);
    rig.wait(queue.purge()).unwrap();
    rig.disk.edit(&file, |bytes| bytes[next_chunk + 20] ^= 1);
    assert_eq!(causes(&rig, id), [Cause::Sent]);
}

#[test]
fn a_receive_gets_what_is_due_while_masses_of_claims_and_schedules_are_overdue() {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH + 1000 * HOUR);
    let rig = Rig::open(SimulatedDisk::new(0), small().clock(clock.clone()), Threads::With).unwrap();
    let busy = rig.store.create_queue("busy", QueueOptions::new().duplicate_window(HOUR)).wait().unwrap();
    busy.send_batch((0..30_000).map(|number| Message::new("").message_id(number.to_string()).delay(HOUR)))
        .wait()
        .unwrap();
    let quiet = rig.queue("quiet");
    quiet.send(Message::new("due").delay(2 * HOUR)).wait().unwrap();
    let disk = rig.close();
    clock.advance(3 * HOUR);
    let rig = Rig::open(disk, small().clock(clock), Threads::With).unwrap();
    assert_eq!(rig.lock(&rig.queue("quiet"), 1).len(), 1);
}

#[test]
fn a_commit_that_a_full_store_refuses_is_no_failed_delivery() {
    let rig = Rig::open(SimulatedDisk::new(0), small().max_disk_bytes(2 << 20), Threads::Without).unwrap();
    let (orders, invoices) = (rig.queue("orders"), rig.queue("invoices"));
    while rig.try_send(&orders, 1, 20_000).is_ok() {}
    let receiver = orders.receiver("billing");
    for _ in 0..12 {
        let mut transaction = rig.store.transaction();
        let order = rig.wait(transaction.receive(&receiver, Receive::new())).unwrap().unwrap();
        assert_eq!((order.id(), order.delivery_count()), (1, 1));
        transaction.send(&invoices, Message::new(noise(200_000)));
        assert_matches!(rig.wait(transaction.commit()), Err(Error::StoreFull { .. }));
    }
}

#[test]
fn a_full_disk_does_not_take_the_whole_history_at_once() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let named = || (0..40).map(|_| Message::new("").message_id(format!("{:x}", fastrand::u128(..))));
    let id = rig.wait(queue.send_batch(named())).unwrap()[0].id;
    rig.breathe();
    rig.wait(queue.send_batch(named())).unwrap();
    rig.disk.set_capacity(rig.disk.used_bytes());
    rig.breathe();
    assert_eq!(causes(&rig, id), [Cause::Sent]);
}
