//! Dead-letter queues and redrive.

use restante::{Redrive, Retention, WhenFull};

use crate::support::*;

/// Makes each message a dead letter, with its body as the reason.
fn with_dead_letters<const N: usize>(world: &mut World, bodies: [&str; N]) -> (Queue, [u64; N]) {
    let (queue, ids) = world.filled(defaults(), bodies);
    for body in bodies {
        settle(&queue, Settlement::dead_letter(body, ""));
    }
    (world.interrupt(), ids)
}

#[track_caller]
fn redrive(queue: &Queue, redrive: Redrive) -> u64 {
    queue.dead_letters().redrive(redrive).wait().unwrap()
}

#[test]
fn dead_letter_queues_and_journals_are_reached_by_method_or_name_and_take_no_sends() {
    each_way(|world| {
        world.create(defaults());
        let (queue, store) = (world.interrupt(), &world.store);
        for (member, name) in [
            (queue.dead_letters(), "orders/$deadletter"),
            (queue.transfer_dead_letters(), "orders/$transfer-deadletter"),
            (queue.journal(), "orders/$journal"),
            (store.dead_letters(), "$deadletter"),
            (store.transactional_dead_letters(), "$transactional-deadletter"),
            (store.journal(), "$journal"),
        ] {
            assert_eq!((member.name(), &stats(&world.queue(name)).name[..]), (name, name));
            assert_eq!((drain(&member).len(), member.purge().wait().unwrap()), (0, 0));
            assert_fails!(member.send(message("a")).wait(), Error::NotAllowed { .. });
            assert_fails!(member.delete().wait(), Error::NotAllowed { .. });
            assert_fails!(store.create_queue(name, defaults()).wait(), Error::NotAllowed { .. });
        }
    });
}

#[test]
fn a_dead_letter_keeps_what_it_had_and_says_why_when_and_from_where() {
    each_way(|world| {
        let (queue, original) =
            (world.create(defaults()), message("a").priority(6).label("l").property("p", 1));
        let id = send(&queue, original.clone());
        world.outlast(seconds(5));
        let time = world.clock.now();
        settle(&queue, Settlement::dead_letter("bad-order", "no such customer").note("asked sales"));
        world.outlast(seconds(1 << 30));
        let dead = take(&world.interrupt().dead_letters());
        assert_eq!((dead.id(), dead.to_message(), dead.note()), (id, original, Some("asked sales")));
        let why = dead.dead_lettered().unwrap();
        assert_eq!(why.reason, &DeadLetterReason::Rejected("bad-order".to_owned()));
        assert_eq!((why.description, why.time, why.queue), ("no such customer", time, "orders"));
    });
}

#[test]
fn a_dead_letter_is_not_dead_lettered_again_and_takes_none_of_the_quota() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().max_deliveries(1).max_messages(1).max_bytes(1), ["a"]);
        settle(&queue, Settlement::abandon());
        let queue = world.interrupt();
        send(&queue, message("b"));
        settle(&queue, Settlement::abandon());
        let dead = queue.dead_letters();
        (0..3).for_each(|_| settle(&dead, Settlement::abandon()));
        assert_fails!(take(&dead).dead_letter("again", "").wait(), Error::NotAllowed { .. });
        assert_eq!(stats(&dead).entered, 2);
        assert_eq!(drain(&dead), ["a", "b"]);
    });
}

#[test]
fn a_redriven_message_keeps_its_id_and_starts_afresh() {
    each_way(|world| {
        let (queue, [id]) = world.filled(defaults().max_deliveries(2), ["a"]);
        (0..2).for_each(|_| settle(&queue, Settlement::abandon()));
        assert_eq!(redrive(&world.interrupt(), Redrive::all()), 1);
        let queue = world.interrupt();
        let again = take(&queue);
        assert_eq!((again.id(), again.delivery_count(), again.dead_lettered()), (id, 1, None));
        assert_eq!((text(&again), stats(&queue.dead_letters()).left.redriven), ("a".to_owned(), 1));
    });
}

#[test]
fn redrive_takes_one_by_id_those_of_a_reason_or_the_first_few() {
    each_way(|world| {
        let (queue, ids) = with_dead_letters(world, ["a", "x", "b", "x", "c", "x", "d"]);
        assert_eq!(redrive(&queue, Redrive::id(ids[4]).first(0)), 0);
        assert_eq!(redrive(&queue, Redrive::id(ids[4])), 1);
        assert_eq!(redrive(&queue, Redrive::all().reason(DeadLetterReason::MaxDeliveries)), 0);
        assert_eq!(
            redrive(&queue, Redrive::all().reason(DeadLetterReason::Rejected("x".into())).first(2)),
            2
        );
        assert_eq!(redrive(&queue, Redrive::all().first(2)), 2);
        assert_fails!(
            queue.dead_letters().redrive(Redrive::id(ids[4])).wait(),
            Error::MessageNotFound { .. }
        );
        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["c", "x", "x", "a", "b"]);
        assert_eq!(drain(&queue.dead_letters()), ["x", "d"]);
    });
}

#[test]
fn redrive_can_move_messages_on_to_another_queue_and_leaves_those_that_are_held() {
    each_way(|world| {
        let (queue, ids) = with_dead_letters(world, ["held", "b"]);
        let dead = queue.dead_letters();
        assert_fails!(dead.redrive(Redrive::all().to("retry")).wait(), Error::QueueNotFound { .. });
        assert_fails!(dead.redrive(Redrive::all().to("orders/$journal")).wait(), Error::NotAllowed { .. });
        assert_fails!(queue.redrive(Redrive::all()).wait(), Error::NotAllowed { .. });
        send(&world.create_named("retry", defaults()), message("there"));
        let _held = take(&dead);
        assert_fails!(dead.redrive(Redrive::id(ids[0])).wait(), Error::MessageLocked { .. });
        assert_eq!(redrive(&queue, Redrive::all().to("retry")), 1);
        queue.delete().wait().unwrap();
        world.interrupt_store();
        assert_eq!(text(&peek_id(&world.queue("retry"), ids[1])), "b");
        assert_eq!(drain(&world.queue("retry")), ["there", "b"]);
    });
}

#[test]
fn a_redrive_into_a_full_queue_says_how_far_it_got_and_loses_nothing() {
    each_way(|world| {
        let (queue, _) = with_dead_letters(world, ["a", "b", "c"]);
        queue.set_options(defaults().max_messages(2)).wait().unwrap();
        assert_fails!(
            queue.dead_letters().redrive(Redrive::all()).wait(),
            Error::Interrupted { done: 2, .. }
        );
        let queue = world.interrupt();
        assert_fails!(queue.dead_letters().redrive(Redrive::all()).wait(), Error::QueueFull { .. });
        queue.set_options(defaults().max_messages(2).when_full(WhenFull::DiscardOldest)).wait().unwrap();
        assert_eq!((redrive(&queue, Redrive::all()), stats(&queue).left.evicted), (1, 1));
        assert_eq!(drain(&queue), ["b", "c"]);
    });
}

#[test]
fn a_long_redrive_that_a_power_cut_stops_leaves_each_message_in_one_queue() {
    in_ways(&[Way::PowerCut], |world| {
        let (queue, bodies) =
            (world.create(defaults()), (0..10_000).map(|n| n.to_string()).collect::<Vec<_>>());
        queue.send_batch(bodies.iter().map(|body| message(body))).wait().unwrap();
        let held = queue.receiver("worker").receive_batch(usize::MAX, NOW).wait().unwrap();
        world
            .store
            .settle_batch(held.iter().map(Delivery::token), Settlement::dead_letter("", ""))
            .wait()
            .unwrap();
        let _cut_short = queue.dead_letters().redrive(Redrive::all());
        let moved = stats(&queue).held.ready;
        let queue = world.interrupt();
        let survived = stats(&queue).held.ready;
        assert!(survived >= moved);
        assert_eq!(survived + redrive(&queue, Redrive::all()), 10_000);
        assert_eq!(drain(&queue), bodies);
    });
}

#[test]
fn dead_letters_can_be_bounded_by_bytes_and_age() {
    each_way(|world| {
        let retention = Retention::new().max_bytes(4).max_age(seconds(100));
        let (queue, _) = world.filled(defaults().dead_letter_retention(retention), ["aa", "bb", "cc"]);
        world.outlast(seconds(500));
        (0..3).for_each(|_| settle(&queue, Settlement::dead_letter("", "")));
        let dead = world.interrupt().dead_letters();
        assert_eq!(
            (text(&dead.peek().wait().unwrap().unwrap()), stats(&dead).left.trimmed),
            ("bb".to_owned(), 1)
        );
        world.assert_takes(seconds(100), || stats(&dead).left.trimmed == 3);
    });
}
