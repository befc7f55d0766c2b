//! Creating, changing, pausing, bounding, purging and deleting queues.

use std::time::Duration;

use restante::simulation::{self, SimulatedDisk};
use restante::{Retention, WhenFull};

use crate::support::*;

fn unusual_options() -> QueueOptions {
    defaults()
        .lock(FOR_EVER)
        .max_deliveries(None)
        .backoff(Duration::from_millis(1500))
        .max_backoff(seconds(9))
        .order_by_id(true)
        .max_messages(u64::MAX)
        .max_bytes(1 << 40)
        .when_full(WhenFull::DiscardOldest)
        .journal(true)
        .journal_retention(Retention::new().max_age(FOR_EVER))
        .dead_letter_retention(Retention::new().max_bytes(7))
}

#[test]
fn a_queue_that_does_not_exist_takes_no_sends() {
    each_way(|world| {
        assert_fails!(world.store.queue("orders"), Error::QueueNotFound { queue: name, .. } if name == "orders");
        let (old, _) = world.filled(defaults(), ["old"]);
        old.delete().wait().unwrap();
        world.create(defaults());
        assert_fails!(old.send(message("a")).wait(), Error::QueueNotFound { queue: name, .. } if name == "orders");
        assert_eq!(stats(&world.interrupt()).entered, 0);
        assert_fails!(world.store.queue(""), Error::QueueNotFound { .. });
    });
}

#[test]
fn creating_a_queue_again_with_the_same_options_gives_that_queue() {
    each_way(|world| {
        let finer_than_stored = defaults().lock(Duration::from_micros(2500));
        world.filled(unusual_options(), ["a"]);
        world.create_named("fine", finer_than_stored.clone());
        assert_eq!(world.interrupt().options().unwrap(), unusual_options());
        world.create_named("fine", finer_than_stored);
        assert_eq!(drain(&world.create(unusual_options())), ["a"]);
    });
}

#[test]
fn creating_a_queue_again_with_other_options_names_the_differences() {
    each_way(|world| {
        world.create(defaults());
        world.interrupt();
        let error = world.store.create_queue("orders", defaults().max_deliveries(3).journal(true)).wait();
        let expected = "max deliveries is 10, not 3; journal is off, not on";
        assert_fails!(error, Error::QueueExists { differences, .. } if differences == expected);
    });
}

#[test]
fn options_can_be_changed_but_not_to_nonsense() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        queue.set_options(unusual_options()).wait().unwrap();
        for nonsense in [defaults().lock(NOW), defaults().max_deliveries(0)] {
            assert_fails!(queue.set_options(nonsense.clone()).wait(), Error::Invalid { .. });
            assert_fails!(world.store.create_queue("other", nonsense).wait(), Error::Invalid { .. });
        }
        let queue = world.interrupt();
        assert_eq!(queue.options().unwrap(), unusual_options());
        assert_eq!((drain(&queue), drain(&queue.journal())), (vec!["a".into()], vec!["a".into()]));
    });
}

#[test]
fn queues_are_listed_by_name_without_their_dead_letters() {
    each_way(|world| {
        settle(&world.filled(defaults(), ["a"]).0, Settlement::dead_letter("", ""));
        let [_, gone, _] = ["zebra", "gone", "apple"].map(|name| world.create_named(name, defaults()));
        gone.delete().wait().unwrap();
        world.interrupt();
        let queues = world.store.queues().unwrap();
        assert_eq!(queues.iter().map(Queue::name).collect::<Vec<_>>(), ["apple", "orders", "zebra"]);
    });
}

#[test]
fn a_purge_removes_messages_in_every_state_and_ends_their_locks() {
    each_way(|world| {
        let (queue, ids) = world.filled(defaults(), ["dead", "deferred", "delayed", "locked", "ready"]);
        settle(&queue, Settlement::dead_letter("", ""));
        settle(&queue, Settlement::defer());
        settle(&queue, Settlement::release().delay(seconds(5)));
        let locked = take(&queue);
        assert_eq!(queue.purge().wait().unwrap(), 4);
        assert_fails!(locked.abandon().wait(), Error::LockLost { still_held: false, .. });
        send(&queue, message("later"));
        world.outlast(seconds(60));
        let queue = world.interrupt();
        assert_fails!(queue.peek_id(ids[1]).wait(), Error::MessageNotFound { .. });
        assert_eq!((stats(&queue).left.purged, stats(&queue).bytes), (4, 5));
        assert_eq!(drain(&queue), ["later"]);
        assert_eq!(drain(&queue.dead_letters()), ["dead"]);
    });
}

#[test]
fn a_delete_takes_the_dead_letters_and_the_journal_along_and_ends_the_locks() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().journal(true), ["dead", "done", "locked"]);
        settle(&queue, Settlement::dead_letter("", ""));
        settle(&queue, Settlement::complete());
        let locked = take(&queue);
        assert_eq!(queue.delete().wait().unwrap(), 3);
        assert_fails!(locked.complete().wait(), Error::LockLost { still_held: false, .. });
        world.outlast(seconds(60));
        world.interrupt_store();
        assert_fails!(world.store.queue("orders/$deadletter"), Error::QueueNotFound { .. });
        let queue = world.create(defaults());
        assert_eq!(
            [&queue, &queue.dead_letters(), &queue.journal()].map(|queue| stats(queue).entered),
            [0; 3]
        );
    });
}

#[test]
fn delete_if_empty_spares_a_queue_with_a_locked_message_or_a_dead_letter() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        let locked = take(&queue);
        assert_fails!(queue.delete_if_empty().wait(), Error::QueueNotEmpty { messages: 1, .. });
        locked.dead_letter("", "").wait().unwrap();
        let queue = world.interrupt();
        assert_fails!(queue.delete_if_empty().wait(), Error::QueueNotEmpty { messages: 1, .. });
        drain(&queue.dead_letters());
        queue.delete_if_empty().wait().unwrap();
        world.interrupt_store();
        assert!(world.store.queues().unwrap().is_empty());
    });
}

/// The store has no threads, so work that was put off in slices would never be done.
#[test]
fn purge_and_delete_take_one_step_and_the_same_writes_whatever_the_queue_holds() {
    let cost = |messages: usize, remove: fn(&Queue) -> Pending<u64>| {
        let disk = SimulatedDisk::new(1);
        let store = simulation::open(&Options::new(), &disk).unwrap();
        fn helped<T>(store: &Store, pending: Pending<T>) -> T {
            (0..3).for_each(|_| simulation::tick(store).unwrap());
            pending.wait().unwrap()
        }
        let queue = helped(&store, store.create_queue("orders", defaults()));
        helped(&store, queue.send_batch(vec![message("x"); messages]));
        let before = disk.operations();
        assert_eq!(remove(&queue).wait().unwrap(), messages as u64);
        disk.operations() - before
    };
    for remove in [Queue::purge, Queue::delete] {
        assert_eq!(cost(20_000, remove), cost(1, remove));
    }
}

#[test]
fn paused_sends_are_refused_until_resumed_while_deliveries_go_on() {
    each_way(|world| {
        world.filled(defaults(), ["a"]).0.pause_sends(FOR_EVER).wait().unwrap();
        world.outlast(seconds(1 << 30));
        let queue = world.interrupt();
        assert_fails!(queue.send(message("b")).wait(), Error::Paused { what: Traffic::Sends, .. });
        assert_eq!((stats(&queue).sends_paused, drain(&queue).len()), (true, 1));
        queue.resume_sends().wait().unwrap();
        send(&world.interrupt(), message("c"));
    });
}

#[test]
fn paused_deliveries_wait_until_resumed_while_sends_go_on() {
    each_way(|world| {
        world.create(defaults()).pause_deliveries(FOR_EVER).wait().unwrap();
        let queue = world.interrupt();
        let (id, receiver) = (send(&queue, message("a")), queue.receiver("worker"));
        assert_eq!((stats(&queue).deliveries_paused, drain(&queue).len()), (true, 0));
        let by_id = receiver.receive_id(&queue, id, Receive::new());
        assert_fails!(by_id.wait(), Error::Paused { what: Traffic::Deliveries, .. });
        let waiting = receiver.receive(FOR_EVER);
        queue.resume_deliveries().wait().unwrap();
        assert_eq!(outcome(waiting).unwrap().unwrap().id(), id);
    });
}

#[test]
fn a_pause_for_a_time_ends_by_itself() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        queue.pause_sends(seconds(10)).wait().unwrap();
        queue.pause_deliveries(seconds(20)).wait().unwrap();
        let queue = world.interrupt();
        let mut waiting = queue.receiver("worker").receive(FOR_EVER);
        world.assert_takes(seconds(10), || queue.send(message("b")).wait().is_ok());
        assert!(stats(&queue).deliveries_paused && is_waiting(&mut waiting));
        world.outlast(seconds(10));
        assert_eq!(text(&outcome(waiting).unwrap().unwrap()), "a");
    });
}

#[test]
fn a_send_past_the_message_quota_is_refused_as_a_whole() {
    each_way(|world| {
        settle(&world.filled(defaults().max_messages(3), ["deferred", "locked"]).0, Settlement::defer());
        let queue = world.interrupt();
        let locked = take(&queue);
        let refused = queue.send_batch([message("c"), message("d")]).wait();
        assert_fails!(refused, Error::QueueFull { quota: 3, unit: QuotaUnit::Messages, .. });
        send(&queue, message("e"));
        assert_fails!(queue.send(message("f")).wait(), Error::QueueFull { .. });
        locked.complete().wait().unwrap();
        send(&queue, message("g"));
        assert_eq!(drain(&queue), ["e", "g"]);
    });
}

#[test]
fn a_send_past_the_byte_quota_is_refused() {
    each_way(|world| {
        world.filled(defaults().max_bytes(10), ["123456"]);
        let queue = world.interrupt();
        assert_fails!(
            queue.send(message("12345")).wait(),
            Error::QueueFull { quota: 10, unit: QuotaUnit::Bytes, .. }
        );
        assert_fails!(queue.send(message("").label("12345")).wait(), Error::QueueFull { .. });
        send(&queue, message("1234"));
    });
}

#[test]
fn a_full_queue_can_discard_its_oldest_unlocked_message_of_the_lowest_priority() {
    each_way(|world| {
        let queue = world.create(defaults().max_messages(4).when_full(WhenFull::DiscardOldest));
        let sends = [("high", 5), ("locked", 1), ("oldest", 1), ("newer", 1)];
        let ids = sends.map(|(body, priority)| send(&queue, message(body).priority(priority)));
        let queue = world.interrupt();
        let locked = take_id(&queue, ids[1]);
        send(&queue, message("new"));
        send(&queue, message("lowest of all").priority(0));
        locked.release().wait().unwrap();
        let queue = world.interrupt();
        assert_eq!(stats(&queue).left.evicted, 2);
        assert_eq!(drain(&queue), ["high", "new", "locked", "newer"]);
    });
}

#[test]
fn discarding_makes_as_much_room_as_is_needed_and_none_for_what_cannot_fit() {
    each_way(|world| {
        world.filled(defaults().max_bytes(10).when_full(WhenFull::DiscardOldest), ["aaa", "bbb", "ccc"]);
        let queue = world.interrupt();
        assert_fails!(queue.send(message("eleven bytes")).wait(), Error::QueueFull { .. });
        send(&queue, message("dddddd"));
        let locked = queue.receiver("worker").receive_batch(9, NOW).wait().unwrap();
        assert_eq!(texts(&locked), ["ccc", "dddddd"]);
        assert_fails!(queue.send(message("ee")).wait(), Error::QueueFull { .. });
    });
}

#[test]
fn a_lowered_quota_discards_nothing_that_is_held() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a", "b", "c"]);
        queue.set_options(defaults().max_messages(1).when_full(WhenFull::DiscardOldest)).wait().unwrap();
        let queue = world.interrupt();
        send(&queue, message("d"));
        assert_eq!(drain(&queue), ["b", "c", "d"]);
    });
}
