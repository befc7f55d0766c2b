//! The order of delivery, and ids.

use restante::Redrive;

use crate::support::*;

#[test]
fn a_queue_delivers_by_priority_and_then_by_arrival() {
    each_way(|world| {
        let queue = world.create(defaults());
        for (body, priority) in [("zero", 0), ("three", 3), ("highest", u32::MAX), ("four", 4), ("two", 2)] {
            send(&queue, message(body).priority(priority));
        }
        send(&queue, message("default"));
        let queue = world.interrupt();
        send(&queue, message("three again").priority(3));
        send(&queue, message("high").priority(1000));
        let expected = ["highest", "high", "four", "three", "default", "three again", "two", "zero"];
        assert_eq!(drain(&queue), expected);
    });
}

#[test]
fn thousands_of_mixed_priorities_come_out_in_order_and_are_found_by_id() {
    each_way(|world| {
        let (queue, mut random) = (world.create(defaults()), fastrand::Rng::with_seed(1));
        let priorities: Vec<u32> = (0..3000).map(|_| random.u32(0..40)).collect();
        let messages = priorities.iter().enumerate().map(|(n, p)| message(&n.to_string()).priority(*p));
        let (messages, padding) = (Vec::from_iter(messages), world.create_named("padding", defaults()));
        let mut sent = Vec::new();
        for messages in messages.chunks(1000) {
            sent.extend(queue.send_batch(messages.to_vec()).wait().unwrap());
            // A segment that they filled by themselves would not be worth compacting.
            send(&padding, Message::new(vec![0; 20_000]));
        }
        padding.delete().wait().unwrap();
        send(&queue, message("last").priority(0));
        let queue = world.interrupt();
        for (number, sent) in sent.iter().enumerate().step_by(97) {
            assert_eq!(text(&peek_id(&queue, sent.id)), number.to_string());
        }
        let mut numbers: Vec<usize> = (0..priorities.len()).collect();
        numbers.sort_by_key(|number| !priorities[*number]);
        let expected: Vec<_> = numbers.iter().map(usize::to_string).chain(["last".to_owned()]).collect();
        assert_eq!(drain(&queue), expected);
    });
}

#[test]
fn ids_rise_from_one_across_queues_and_refusals_leave_no_gap() {
    let world = World::new(Way::Plain);
    let (one, other) = (world.create(defaults().max_messages(1)), world.create_named("other", defaults()));
    assert_eq!((send(&one, message("a")), send(&other, message("b"))), (1, 2));
    assert_fails!(one.send(message("refused")).wait(), Error::QueueFull { .. });
    assert_eq!(other.send_batch([]).wait().unwrap(), []);
    let batch = other.send_batch([message("c"), message("d").priority(9).express()]).wait().unwrap();
    assert_eq!((batch[0].id, batch[1].id, send(&other, message("e"))), (3, 4, 5));
}

#[test]
fn an_id_is_not_used_again_after_a_full_drain() {
    each_way(|world| {
        let (queue, [first]) = world.filled(defaults(), ["a"]);
        drain(&queue);
        assert!(send(&world.interrupt(), message("b")) > first);
    });
}

#[test]
fn the_id_of_an_express_message_that_never_reached_the_disk_is_not_used_again() {
    let mut world = World::with(Way::PowerCut, Options::new());
    let queue = world.create(defaults());
    let stall = world.gates.writes.stall();
    let lost = outcome(queue.send(message("lost").express())).unwrap().id;
    // These go past the ids that the disk knows to be taken, so they must not be shown.
    let batch = || queue.send_batch(vec![message("").express(); 60_000]);
    let (_within, mut beyond) = (batch(), batch());
    assert!(is_waiting(&mut beyond));
    world.cut_power_and(|| drop(stall));
    assert!(send(&world.queue("orders"), message("next")) > lost + 60_000);
}

#[test]
fn a_message_that_comes_back_keeps_its_place() {
    each_way(|world| {
        let (queue, _) =
            world.filled(defaults(), ["expired", "dropped", "abandoned", "released", "untouched"]);
        let [_expired, dropped, abandoned, released] = [(); 4].map(|()| take(&queue));
        released.release().wait().unwrap();
        drop(dropped);
        abandoned.abandon().wait().unwrap();
        world.outlast(seconds(60));
        assert_eq!(stats(&queue).held.ready, 5);
        assert_eq!(drain(&world.interrupt()), ["expired", "dropped", "abandoned", "released", "untouched"]);
    });
}

fn order_after_leaving_and_returning(world: &mut World, options: QueueOptions) -> Vec<String> {
    let (queue, [_, _, deferred, _]) = world.filled(options, ["redriven", "delayed", "deferred", "stayed"]);
    send(&queue, message("lower").priority(1));
    settle(&queue, Settlement::dead_letter("", ""));
    settle(&queue, Settlement::release().delay(seconds(5)));
    settle(&queue, Settlement::defer());
    let queue = world.interrupt();
    queue.make_ready(deferred).wait().unwrap();
    world.outlast(seconds(5));
    queue.dead_letters().redrive(Redrive::all()).wait().unwrap();
    drain(&world.interrupt())
}

#[test]
fn a_message_that_becomes_due_or_moves_in_goes_to_the_tail_of_its_priority() {
    each_way(|world| {
        let order = order_after_leaving_and_returning(world, defaults());
        assert_eq!(order, ["stayed", "deferred", "delayed", "redriven", "lower"]);
    });
}

#[test]
fn a_queue_that_orders_by_id_puts_it_back_among_its_neighbours() {
    each_way(|world| {
        let order = order_after_leaving_and_returning(world, defaults().order_by_id(true));
        assert_eq!(order, ["redriven", "delayed", "deferred", "stayed", "lower"]);
    });
}

#[test]
fn switching_the_order_by_id_never_lets_a_new_message_overtake() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        queue.set_options(defaults().order_by_id(true)).wait().unwrap();
        send(&queue, message("b"));
        let switched_off = queue.set_options(defaults()).wait();
        send(&queue, message("c"));
        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["a", "b", "c"]);
        assert_fails!(switched_off, Error::NotAllowed { .. });
        queue.set_options(defaults()).wait().unwrap();
    });
}

#[test]
fn dead_letters_and_journals_go_by_arrival_alone() {
    each_way(|world| {
        let queue = world.create(defaults().journal(true).order_by_id(true));
        for settlement in [Settlement::complete(), Settlement::dead_letter("", "")] {
            let ids = [("a", 5), ("b", 9), ("c", 1)].map(|(body, p)| send(&queue, message(body).priority(p)));
            for index in [2, 0, 1] {
                take_id(&queue, ids[index]).settle(settlement.clone()).wait().unwrap();
            }
        }
        let queue = world.interrupt();
        for member in [queue.journal(), queue.dead_letters()] {
            settle(&member, Settlement::release().priority(0));
            assert_eq!(drain(&member), ["c", "a", "b"]);
        }
    });
}
