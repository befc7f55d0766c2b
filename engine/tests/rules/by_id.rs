//! What an operator does to messages that are held back.

use crate::support::*;

fn holders(world: &World, id: u64) -> Vec<String> {
    world.store.queues_holding(id).wait().unwrap().iter().map(|queue| queue.name().to_owned()).collect()
}

#[test]
fn the_store_says_which_queues_hold_a_message() {
    each_way(|world| {
        let (orders, audit) = (world.create(defaults()), world.create_named("audit", defaults()));
        let id = world.store.fanout([&orders, &audit]).unwrap().send(message("a")).wait().unwrap().id;
        settle(&orders, Settlement::dead_letter("bad", ""));
        let dead = world.interrupt().dead_letters();
        assert_eq!(holders(world, id), ["orders/$deadletter", "audit"]);
        assert_eq!(holders(world, id + 1), NOTHING);
        assert_eq!((dead.belongs_to(), world.queue("audit").belongs_to()), (Some("orders"), None));
    });
}

#[test]
fn a_receive_by_id_leaves_a_message_that_is_over_its_limit_where_it_is() {
    each_way(|world| {
        let (queue, [id]) = world.filled(defaults(), ["four"]);
        settle(&queue, Settlement::dead_letter("bad", ""));
        let dead = world.interrupt().dead_letters();
        let receiver = dead.receiver("worker");
        let take = |bytes| receiver.receive_id(&dead, id, Receive::new().force().max_bytes(bytes)).wait();
        assert_fails!(take(3), Error::LimitExceeded { found: 4, limit: 3, .. });
        assert_eq!(holders(world, id), ["orders/$deadletter"]);
        assert_eq!(text(&take(4).unwrap()), "four");
    });
}

#[test]
fn a_forced_receive_frees_a_message_of_what_held_it_back_and_no_waiting_receiver_gets_it_first() {
    each_way(|world| {
        let (queue, [dead, deferred]) = world.filled(defaults(), ["dead", "deferred"]);
        settle(&queue, Settlement::dead_letter("bad", ""));
        settle(&queue, Settlement::defer());
        let scheduled = send(&queue, message("scheduled").delay(YEAR));

        let queue = world.interrupt();
        let (operator, mut waiting) =
            (queue.receiver("operator"), queue.receiver("worker").receive(FOR_EVER));
        let force =
            |queue: &Queue, id| operator.receive_id(queue, id, Receive::new().force()).wait().unwrap();
        let mut held = vec![force(&queue.dead_letters(), dead), force(&queue, deferred)];
        assert!(is_waiting(&mut waiting) && held[0].queue() == "orders");
        drop(waiting);
        queue.pause_deliveries(FOR_EVER).wait().unwrap();
        held.push(force(&queue, scheduled));
        queue.resume_deliveries().wait().unwrap();
        operator.close().wait().unwrap();
        assert_eq!(drain(&world.interrupt()), texts(&held));
    });
}

#[test]
fn the_earliest_scheduled_messages_can_be_made_ready_however_many() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["deferred"]);
        settle(&queue, Settlement::defer());
        let late_ones_first =
            (0..5000).rev().map(|hours| message(&hours.to_string()).delay(HOUR * (hours + 1)));
        queue.send_batch(late_ones_first).wait().unwrap();
        assert_eq!(queue.make_first_ready(2).wait().unwrap(), 2);

        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["0", "1"]);
        assert_eq!(
            [4096, u64::MAX, 1].map(|count| queue.make_first_ready(count).wait().unwrap()),
            [4096, 902, 0]
        );
        assert_eq!((stats(&queue).held.ready, stats(&queue).held.deferred), (4998, 1));
    });
}
