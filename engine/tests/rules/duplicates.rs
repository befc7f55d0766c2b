//! Duplicate detection.

use restante::{Redrive, Sent};

use crate::support::*;

fn detecting() -> QueueOptions {
    defaults().duplicate_window(seconds(60))
}

fn named(message_id: &str) -> Message {
    message(message_id).message_id(message_id)
}

fn answer(sent: &Sent) -> (u64, bool) {
    (sent.id, sent.duplicate)
}

#[track_caller]
fn offer(queue: &Queue, message: Message) -> (u64, bool) {
    answer(&queue.send(message).wait().unwrap())
}

#[test]
fn detection_is_off_by_default_and_goes_by_queue_and_message_id() {
    let world = World::new(Way::Plain);
    let plain = world.create(defaults());
    let [one, other] = ["one", "other"].map(|name| world.create_named(name, detecting()));
    for queue in [&plain, &plain, &one, &other] {
        assert!(!offer(queue, named("a")).1 && !offer(queue, message("a")).1);
    }
}

#[test]
fn a_duplicate_stores_nothing_and_gets_the_first_id_even_when_that_is_gone() {
    each_way(|world| {
        let first = send(&world.create(detecting()), named("a"));
        let queue = world.interrupt();
        assert_eq!(offer(&queue, message("other body").message_id("a")), (first, true));
        assert_eq!(drain(&queue), ["a"]);
        queue.purge().wait().unwrap();
        let queue = world.interrupt();
        assert_eq!(offer(&queue, named("a")), (first, true));
        assert_eq!((stats(&queue).entered, stats(&queue).duplicates), (1, 2));
    });
}

#[test]
fn a_duplicate_does_not_extend_the_window() {
    each_way(|world| {
        let queue = world.create(detecting());
        let first = send(&queue, named("a"));
        world.clock.advance(seconds(40));
        assert_eq!(offer(&queue, named("a")), (first, true));
        let queue = world.interrupt();
        world.assert_takes(seconds(20), || !offer(&queue, named("a")).1);
        let (second, duplicate) = offer(&world.interrupt(), named("a"));
        assert!(duplicate && second > first);
    });
}

#[test]
fn duplicates_within_a_batch_or_a_transaction_are_left_out() {
    each_way(|world| {
        let queue = world.create(detecting());
        send(&queue, named("a"));
        let sent = queue.send_batch(["b", "a", "c", "b", "d"].map(named)).wait().unwrap();
        assert_eq!(
            Vec::from_iter(sent.iter().map(answer)),
            [(2, false), (1, true), (3, false), (2, true), (4, false)]
        );
        let mut transaction = world.store.transaction();
        ["d", "e", "e"].into_iter().for_each(|name| transaction.send(&queue, named(name)));
        let sent = transaction.commit().wait().unwrap();
        assert_eq!(Vec::from_iter(sent.iter().map(answer)), [(4, true), (5, false), (5, true)]);
        assert_eq!(drain(&world.interrupt()), ["a", "b", "c", "d", "e"]);
    });
}

#[test]
fn an_aborted_or_refused_send_does_not_enter_the_window() {
    each_way(|world| {
        let (queue, _) = world.filled(detecting().max_messages(1), ["in the way"]);
        assert_fails!(queue.send(named("a")).wait(), Error::QueueFull { .. });
        drain(&queue);
        let mut transaction = world.store.transaction();
        transaction.send(&queue, named("a"));
        transaction.abort().wait().unwrap();
        assert!(!offer(&world.interrupt(), named("a")).1);
    });
}

#[test]
fn a_full_queue_still_answers_a_duplicate() {
    let world = World::new(Way::Plain);
    let queue = world.create(detecting().max_messages(1));
    let first = send(&queue, named("a"));
    assert_eq!(offer(&queue, named("a")), (first, true));
}

#[test]
fn a_duplicate_is_not_confirmed_before_the_first_is_on_disk() {
    let world = World::new(Way::Plain);
    let queue = world.create(detecting());
    let stall = world.gates.writes.stall();
    let (first, mut second) = (queue.send(named("a")), queue.send(named("a")));
    assert!(is_waiting(&mut second));
    drop(stall);
    assert_eq!(answer(&second.wait().unwrap()), (first.wait().unwrap().id, true));
}

#[test]
fn an_express_message_suppresses_only_express_ones_and_only_until_a_restart() {
    each_restart(|world| {
        let queue = world.create(detecting());
        let [express, _] = ["a", "b"].map(|name| send(&queue, named(name).express()));
        assert_eq!(offer(&queue, named("a").express()), (express, true));
        let (recoverable, duplicate) = offer(&queue, named("a"));
        assert!(!duplicate);
        let queue = world.interrupt();
        assert_eq!(offer(&queue, named("a").express()), (recoverable, true));
        assert!(!offer(&queue, named("b").express()).1);
    });
}

#[test]
fn a_redrive_is_not_taken_for_a_duplicate() {
    each_way(|world| {
        let queue = world.create(detecting());
        send(&queue, named("a"));
        settle(&queue, Settlement::dead_letter("bad", ""));
        assert_eq!(world.interrupt().dead_letters().redrive(Redrive::all()).wait().unwrap(), 1);
        assert_eq!(drain(&world.interrupt()), ["a"]);
    });
}

#[test]
fn a_step_of_the_wall_clock_changes_no_window_even_across_a_restart() {
    for forward in [true, false] {
        each_way(|world| {
            let queue = world.create(detecting());
            let first = send(&queue, named("a"));
            world.clock.advance(seconds(10));
            world.clock.set(if forward { world.clock.now() + YEAR } else { world.clock.now() - YEAR });
            world.clock.advance(seconds(10));
            assert_eq!((offer(&queue, named("a")), stats(&queue).duplicates), ((first, true), 1));
            let queue = world.interrupt();
            world.assert_takes(seconds(40), || !offer(&queue, named("a")).1);
        });
    }
}

#[test]
fn the_window_runs_on_while_the_store_is_closed() {
    for crash in [false, true] {
        let mut world = World::new(Way::Plain);
        send(&world.create(detecting()), named("a"));
        world.restart_after(crash, |clock| clock.advance(seconds(45)));
        let queue = world.queue("orders");
        world.assert_takes(seconds(15), || !offer(&queue, named("a")).1);
    }
}

#[test]
fn a_step_back_while_the_store_is_closed_does_not_lengthen_the_window() {
    for crash in [false, true] {
        let mut world = World::new(Way::Plain);
        send(&world.create(detecting()), named("a"));
        world.restart_after(crash, |clock| clock.set(clock.now() - YEAR));
        let queue = world.queue("orders");
        world.assert_takes(seconds(60), || !offer(&queue, named("a")).1);
    }
}

#[test]
fn thousands_of_ids_are_remembered_and_give_their_memory_back() {
    each_way(|world| {
        let batch = || (0..5000).map(|number| named(&number.to_string()));
        let queue = world.create(detecting());
        let first = queue.send_batch(batch()).wait().unwrap();
        queue.purge().wait().unwrap();
        let again = world.interrupt().send_batch(batch()).wait().unwrap();
        assert!(first.iter().zip(&again).all(|(first, again)| answer(again) == (first.id, true)));
        let state_bytes = || world.store.stats().wait().unwrap().state_bytes;
        let before = state_bytes();
        world.outlast(HOUR);
        eventually(|| state_bytes() < before / 4);
    });
}
