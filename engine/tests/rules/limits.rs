//! What is at a limit is taken, and what is past it is refused with the limit's name.

use std::fmt::Debug;

use restante::simulation::{self, SimulatedDisk};
use restante::{Bytes, Token};

use crate::support::*;

const MIB: usize = 1 << 20;

#[track_caller]
fn assert_over<T: Debug>(result: restante::Result<T>, named: &str, at: usize) {
    assert_fails!(result, Error::LimitExceeded { what, limit, .. } if what.contains(named) && *limit == at as u64);
}

fn zeros(bytes: usize) -> Message {
    Message::new(vec![0; bytes])
}

#[test]
fn a_message_has_up_to_16_mib_with_its_properties() {
    let mut world = World::with(Way::PowerCut, Options::new());
    let queue = world.create(defaults());
    assert_over(queue.send(zeros(16 * MIB + 1)).wait(), "message", 16 * MIB);
    assert_over(queue.send_batch([zeros(1), zeros(16 * MIB).label("l")]).wait(), "message", 16 * MIB);
    send(&queue, zeros(16 * MIB));
    assert_eq!(take(&world.interrupt()).body().len(), 16 * MIB);
}

#[test]
fn the_message_limit_rises_to_128_mib_and_a_batch_has_up_to_256() {
    let too_high = Options::new().max_message_bytes(128 * MIB + 1);
    assert_over(simulation::open_on(&too_high, SimulatedDisk::new(1)), "message", 128 * MIB);
    let world = World::with(Way::Plain, Options::new().max_message_bytes(128 * MIB));
    let (queue, largest) = (world.create(defaults()), zeros(128 * MIB));
    assert_over(queue.send_batch([largest.clone(), largest.clone(), zeros(1)]).wait(), "batch", 256 * MIB);
    queue.send_batch([largest.clone(), largest]).wait().unwrap();
    assert_eq!(take(&queue).body().len(), 128 * MIB);
}

#[test]
fn a_lowered_message_limit_binds_only_new_sends() {
    each_restart(|world| {
        send(&world.create(defaults()), zeros(1000));
        world.options = world.options.clone().max_message_bytes(100);
        world.reopen();
        let queue = world.queue("orders");
        assert_over(queue.send(zeros(101)).wait(), "message", 100);
        assert_eq!(take(&queue).body().len(), 1000);
    });
}

#[test]
fn the_properties_of_a_message_have_up_to_64_kib() {
    each_way(|world| {
        let (queue, large) = (world.create(defaults()), "x".repeat(64 << 10));
        for over in [zeros(0).property("p", &*large), zeros(0).label(&large), zeros(0).header(large.clone())]
        {
            assert_over(queue.send(over).wait(), "properties", 64 << 10);
        }
        let within = zeros(0).property("p", &large[32..]);
        send(&queue, within.clone());
        send(&queue, message("small"));
        assert_eq!(take(&world.interrupt()).to_message(), within);
    });
}

#[test]
fn a_batch_has_up_to_65536_operations() {
    let mut world = World::with(Way::PowerCut, Options::new());
    let queue = world.create(defaults());
    assert_over(queue.send_batch(vec![zeros(0); 65_537]).wait(), "batch", 65_536);
    queue.send_batch(vec![zeros(0); 65_536]).wait().unwrap();
    send(&queue, message("one more"));
    let held = world.interrupt().receiver("worker").receive_batch(usize::MAX, NOW).wait().unwrap();
    let tokens = || held.iter().map(Delivery::token);
    let too_many = || tokens().chain([Token::from_bytes([0; 32])]);
    assert_over(world.store.complete_batch(too_many()).wait(), "batch", 65_536);
    assert_over(world.store.renew_batch(too_many()).wait(), "batch", 65_536);
    world.store.complete_batch(tokens()).wait().unwrap();
    assert_eq!(drain(&world.interrupt()), ["one more"]);
}

#[test]
fn names_and_ids_have_up_to_255_bytes() {
    let (longest, over) = ("é".repeat(127) + "x", "é".repeat(128));
    each_way(|world| {
        assert_over(world.store.create_queue(&over, defaults()).wait(), "name", 255);
        assert_fails!(world.store.create_queue("", defaults()).wait(), Error::Invalid { .. });
        let queue = world.create_named(&longest, defaults().journal(true));
        assert_over(queue.receiver(&over).receive(NOW).wait(), "name", 255);
        assert_fails!(queue.receiver("").receive(NOW).wait(), Error::Invalid { .. });
        assert_over(queue.send(zeros(0).message_id(&over)).wait(), "message id", 255);
        assert_over(queue.send(zeros(0).session_id(&over)).wait(), "session id", 255);
        send(&queue, zeros(0).message_id(&longest).session_id(&longest));
        next(&queue.receiver(&longest)).complete().wait().unwrap();
        world.interrupt_store();
        let kept = take(&world.queue(&format!("{longest}/$journal")));
        assert_eq!((kept.journaled().unwrap().receiver, kept.message_id()), (&*longest, Some(&*longest)));
    });
}

#[test]
fn a_name_is_never_used_as_a_path() {
    let names = ["../orders", "a/b", ".", "nul\0", "Case", "case", "/$journal", "$other"];
    each_way(|world| {
        for name in names {
            send(&world.create_named(name, defaults()), message(name));
        }
        world.interrupt_store();
        assert_eq!(names.map(|name| drain(&world.queue(name)).concat()), names);
        assert!(world.disk.names().iter().all(|file| !file.contains("orders") && !file.contains('/')));
    });
}

#[test]
fn a_note_a_reason_and_a_description_have_limits() {
    each_way(|world| {
        let (locked, long) = (take(&world.filled(defaults(), ["a"]).0), |bytes| "x".repeat(bytes));
        assert_over(locked.settle(Settlement::abandon().note(long(257))).wait(), "note", 256);
        assert_over(locked.dead_letter(long(256), "").wait(), "reason", 255);
        assert_over(locked.dead_letter("", long(4097)).wait(), "description", 4096);
        locked.settle(Settlement::dead_letter(long(255), long(4096)).note(long(256))).wait().unwrap();
        let dead = take(&world.interrupt().dead_letters());
        assert_eq!(
            (dead.note().unwrap().len(), dead.dead_lettered().unwrap().description.len()),
            (256, 4096)
        );
    });
}

#[test]
fn a_store_has_up_to_a_million_queues() {
    let world = World::with(Way::Plain, Options::new());
    let create = |number: usize| world.store.create_queue(&format!("{number:06}"), defaults());
    for last in (9_999..1_000_000).step_by(10_000) {
        for created in (last - 9_999..=last).map(create).collect::<Vec<_>>() {
            created.wait().unwrap();
        }
    }
    assert_over(create(1_000_000).wait(), "queues", 1_000_000);
    create(7).wait().unwrap().delete().wait().unwrap();
    create(1_000_000).wait().unwrap();
    // A close would write a checkpoint of them all.
    let _ = world.disk.restart(simulation::Fault::Kill);
}

#[test]
fn a_cache_of_any_size_serves() {
    for bytes in [0, 1, 5000, usize::MAX] {
        let mut world = World::with(Way::Reopen, Options::new().segment_bytes(64 << 10).cache_bytes(bytes));
        let (queue, body) = (world.create(defaults()), Bytes::from(vec![7; 1000]));
        queue.send_batch(vec![Message::new(body.clone()); 20]).wait().unwrap();
        assert_eq!(take(&queue).body(), &body);
        assert_eq!(drain(&world.interrupt()), vec!["\x07".repeat(1000); 20]);
    }
}

#[test]
fn past_the_limit_of_the_state_sends_are_refused_and_the_store_can_be_drained() {
    let mut world = World::with(Way::Reopen, Options::new().max_state_bytes(20_000));
    let queue = world.create(defaults());
    let batch = || queue.send_batch((0..500).map(|bytes| zeros(bytes % 7))).wait();
    assert_over((0..100).try_for_each(|_| batch().map(drop)), "max_state_bytes", 20_000);
    world.options = world.options.clone().max_state_bytes(10_000);
    world.interrupt();
    assert_over(world.store.create_queue("new", defaults()).wait(), "max_state_bytes", 10_000);
    // As a broker does when it starts.
    let queue = world.create(defaults());
    assert!(drain(&queue).len() >= 500);
    send(&queue, message("room again"));
}
