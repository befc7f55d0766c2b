//! Messages that kill the process that receives them.

use crate::support::*;

/// Works through "orders" in batches, and loses power at each body that begins with "poison".
fn work_through(world: &mut World, batch: usize) -> (Vec<String>, usize) {
    let (mut done, mut crashes) = (Vec::new(), 0);
    loop {
        let receiver = world.queue("orders").receiver("worker");
        let deliveries = receiver.receive_batch(batch, NOW).wait().unwrap();
        if deliveries.is_empty() {
            return (done, crashes);
        } else if texts(&deliveries).iter().any(|body| body.starts_with("poison")) {
            crashes += 1;
            assert!(crashes < 50, "it never ends");
            world.cut_power();
        } else {
            world.store.complete_batch(deliveries.iter().map(Delivery::token)).wait().unwrap();
            done.extend(texts(&deliveries));
        }
    }
}

#[test]
fn a_message_that_always_kills_the_process_is_dead_lettered_without_its_batch() {
    for (max_deliveries, batch) in [(1, 1), (1, 10), (2, 10), (3, 4), (10, 1), (10, 10)] {
        println!("{max_deliveries} deliveries, in batches of {batch}");
        let mut world = World::new(Way::Plain);
        let bodies = ["a", "b", "poison 1", "c", "d", "poison 2", "e"];
        world.filled(defaults().max_deliveries(max_deliveries), bodies);
        let (mut done, crashes) = work_through(&mut world, batch);
        done.sort();
        assert_eq!(done, ["a", "b", "c", "d", "e"]);
        assert_eq!(drain(&world.queue("orders/$deadletter")), ["poison 1", "poison 2"]);
        assert!(crashes <= 2 * (max_deliveries as usize + 3), "{crashes} crashes");
    }
}

#[test]
fn it_is_found_out_deep_in_a_large_batch() {
    let mut world = World::new(Way::Plain);
    let bodies = (0..600).map(|number| message(if number == 500 { "poison" } else { "good" }));
    world.create(defaults().max_deliveries(3)).send_batch(bodies).wait().unwrap();
    assert_eq!(work_through(&mut world, 1000).0.len(), 599);
    assert_eq!(drain(&world.queue("orders/$deadletter")), ["poison"]);
}

#[test]
fn after_a_crash_a_receive_waits_for_its_lock_to_reach_the_disk() {
    let mut world = World::with(Way::Plain, Options::new());
    world.filled(defaults(), ["a"]);
    world.cut_power();
    let receiver = world.queue("orders").receiver("worker");
    let stall = world.gates.writes.stall();
    let mut receiving = receiver.receive(NOW);
    (0..1000).for_each(|_| assert!((std::thread::yield_now(), is_waiting(&mut receiving)).1));
    drop(stall);
    let _delivery = receiving.wait().unwrap().unwrap();
    world.cut_power();
    assert_eq!(take(&world.queue("orders")).delivery_count(), 2);
}

#[test]
fn many_short_queues_do_not_make_every_receive_after_a_crash_wait() {
    let (mut world, names) = (World::with(Way::Plain, Options::new()), 0..100);
    for name in names.clone() {
        let queue = world.store.create_queue(&name.to_string(), defaults()).wait().unwrap();
        queue.send_batch((0..200).map(|_| message("a"))).wait().unwrap();
    }
    world.filled(defaults(), ["last"]);
    world.cut_power();
    for receiver in names.map(|name| world.queue(&name.to_string()).receiver("worker")) {
        let receives = Vec::from_iter((0..200).map(|_| receiver.receive(NOW)));
        receives.into_iter().for_each(|receiving| assert!(receiving.wait().unwrap().is_some()));
    }
    let receiver = world.queue("orders").receiver("worker");
    world.store.stats().wait().unwrap();
    let _stall = world.gates.writes.stall();
    let mut receiving = receiver.receive(NOW);
    eventually(|| !is_waiting(&mut receiving));
}

#[test]
fn suspects_are_delivered_alone_and_one_at_a_time() {
    each_way(|world| {
        world.filled(defaults(), ["a", "b"]);
        world.cut_power();
        for _ in 0..2 {
            let locked = world.queue("orders").receiver("worker").receive_batch(10, NOW).wait().unwrap();
            assert_eq!(locked.len(), 2);
            world.cut_power();
        }
        let queue = world.interrupt();
        let (one, other) = (queue.receiver("one"), queue.receiver("other"));
        let first = one.receive_batch(10, NOW).wait().unwrap();
        assert_eq!(texts(&first), ["a"]);
        let mut second = other.receive_batch(10, FOR_EVER);
        assert!(is_waiting(&mut second));
        first[0].complete().wait().unwrap();
        assert_eq!(texts(&outcome(second).unwrap()), ["b"]);
    });
}
