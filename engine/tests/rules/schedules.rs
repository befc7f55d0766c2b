//! Scheduled and deferred messages, and steps of the wall clock.

use restante::WhenFull;

use crate::support::*;

#[test]
fn a_scheduled_message_is_not_delivered_before_its_time() {
    each_way(|world| {
        let queue = world.create(defaults());
        send(&queue, message("later").at(world.clock.now() + seconds(20)));
        let id = send(&queue, message("sooner").delay(seconds(10)));
        send(&queue, message("past").at(world.clock.now() - seconds(20)));
        let queue = world.interrupt();
        assert_eq!(peek_id(&queue, id).due_at(), Some(world.clock.now() + seconds(10) + TICK));
        let page = queue.browse(Browse::new().state(MessageState::Scheduled)).wait().unwrap();
        assert_eq!(Vec::from_iter(page.messages.iter().map(text)), ["sooner", "later"]);
        assert_eq!(drain(&queue), ["past"]);
        world.assert_takes(seconds(10), || drain(&queue) == ["sooner"]);
        assert_eq!(stats(&queue).held.scheduled, 1);
    });
}

#[test]
fn batches_that_mix_due_times_and_priorities_keep_each_order() {
    each_way(|world| {
        let (queue, mut random) = (world.create(defaults()), fastrand::Rng::with_seed(1));
        let mut terms = Vec::new();
        for _ in 0..40 {
            let (priority, count) = (random.u32(..100), random.usize(1..100));
            let stretch = match random.u8(..3) {
                0 => Vec::from_iter((0..count).map(|_| (0, random.u32(..100)))),
                1 => Vec::from_iter((0..count).map(|_| (random.u64(1..50), priority))),
                _ => vec![(0, priority); count],
            };
            terms.extend(stretch);
        }
        let messages = Vec::from_iter(terms.iter().enumerate().map(|(number, (delay, priority))| {
            message(&number.to_string()).delay(seconds(*delay)).priority(*priority)
        }));
        for batch in messages.chunks(500) {
            queue.send_batch(batch.to_vec()).wait().unwrap();
        }
        let queue = world.interrupt();
        let (mut ready, mut scheduled): (Vec<_>, Vec<_>) = (0..terms.len()).partition(|at| terms[*at].0 == 0);
        ready.sort_by_key(|at| !terms[*at].1);
        scheduled.sort_by_key(|at| terms[*at].0);
        let browse = Browse::new().state(MessageState::Scheduled).max_messages(terms.len());
        let page = queue.browse(browse).wait().unwrap().messages;
        assert!(page.iter().map(text).eq(scheduled.iter().map(usize::to_string)));
        assert!(page.iter().step_by(37).all(|shown| peek_id(&queue, shown.id()).due_at() == shown.due_at()));
        assert_eq!(drain(&queue), Vec::from_iter(ready.iter().map(usize::to_string)));
    });
}

#[test]
fn a_message_that_becomes_due_wakes_a_waiting_receiver() {
    each_way(|world| {
        send(&world.create(defaults()), message("a").delay(seconds(10)));
        let receiver = world.interrupt().receiver("worker");
        let mut waiting = receiver.receive(FOR_EVER);
        world.clock.advance(seconds(9));
        assert!(is_waiting(&mut waiting));
        world.outlast(seconds(1));
        assert_eq!(outcome(waiting).unwrap().unwrap().delivery_count(), 1);
    });
}

#[test]
fn a_scheduled_message_can_be_cancelled_or_made_due_by_id() {
    each_way(|world| {
        let queue = world.create(defaults());
        let [cancelled, hurried] = ["a", "b"].map(|body| send(&queue, message(body).delay(seconds(10))));
        let never = send(&queue, message("c").delay(FOR_EVER));
        let queue = world.interrupt();
        queue.remove(cancelled).wait().unwrap();
        queue.make_ready(hurried).wait().unwrap();
        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["b"]);
        world.clock.advance(100 * YEAR);
        assert_eq!(drain(&queue), NOTHING);
        queue.make_ready(never).wait().unwrap();
        assert_eq!(drain(&queue), ["c"]);
    });
}

#[test]
fn a_deferred_message_stays_deferred_however_long_it_waits() {
    each_way(|world| {
        let (queue, [id]) = world.filled(defaults().max_deliveries(1), ["a"]);
        take(&queue).defer().wait().unwrap();
        for _ in 0..2 {
            world.clock.advance(YEAR);
            let queue = world.interrupt();
            assert_eq!((drain(&queue).len(), stats(&queue).held.deferred), (0, 1));
            let delivery = take_id(&queue, id);
            assert_eq!(delivery.delivery_count(), 1);
            delivery.defer().wait().unwrap();
        }
    });
}

#[test]
fn a_full_queue_discards_scheduled_and_deferred_messages_too() {
    each_way(|world| {
        let queue = world.create(defaults().max_messages(4).when_full(WhenFull::DiscardOldest));
        let deferred = send(&queue, message("deferred"));
        settle(&queue, Settlement::defer());
        let ready = send(&queue, message("ready"));
        let scheduled = send(&queue, message("scheduled").delay(seconds(10)));
        let lowest = send(&queue, message("lowest").priority(0).delay(seconds(20)));
        let queue = world.interrupt();
        for evicted in [lowest, deferred, ready, scheduled] {
            peek_id(&queue, evicted);
            send(&queue, message("new"));
            assert_fails!(queue.peek_id(evicted).wait(), Error::MessageNotFound { .. });
        }
        let figures = stats(&world.interrupt());
        assert_eq!((figures.held.ready, figures.held.total(), figures.left.evicted), (4, 4, 4));
    });
}

#[test]
fn steps_of_the_wall_clock_change_no_lock_and_no_order() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["locked", "a"]);
        let (_delivery, began) = (take(&queue), world.clock.now());
        for (wall, body) in [(began + YEAR, "b"), (began - YEAR, "c"), (began, "d")] {
            world.clock.set(wall);
            send(&queue, message(body));
            assert_eq!(stats(&world.interrupt()).held.locked, 1);
        }
        world.clock.set(began - YEAR);
        world.assert_takes(seconds(60), || stats(&queue).held.locked == 0);
        assert_eq!(drain(&queue), ["locked", "a", "b", "c", "d"]);
    });
}

#[test]
fn a_step_forward_expires_and_makes_due_what_it_passes() {
    each_way(|world| {
        let queue = world.create(defaults());
        send(&queue, message("expired").ttl(HOUR));
        send(&queue, message("due").delay(HOUR));
        send(&queue, message("not due").delay(3 * HOUR));
        let queue = world.interrupt();
        let watcher = queue.dead_letters().receiver("watcher");
        let waiting = watcher.receive(FOR_EVER);
        world.clock.set(world.clock.now() + 2 * HOUR);
        world.clock.advance(seconds(1));
        assert_eq!(text(&outcome(waiting).unwrap().unwrap()), "expired");
        assert_eq!(drain(&queue), ["due"]);
    });
}

#[test]
fn a_step_a_year_ahead_and_back_does_no_harm_to_later_messages() {
    each_way(|world| {
        let (queue, began) = (world.create(defaults()), world.clock.now());
        world.clock.set(began + YEAR);
        send(&queue, message("ahead").ttl(HOUR));
        world.interrupt();
        world.clock.set(began);
        let queue = world.interrupt();
        let id = send(&queue, message("short").ttl(seconds(10)));
        send(&queue, message("delayed").delay(seconds(20)));
        assert_eq!(peek_id(&queue, id).sent_at(), began);
        let queue = world.interrupt();
        world.assert_takes(seconds(10), || stats(&queue).left.dead_lettered == 1);
        assert_eq!(drain(&queue), ["ahead"]);
        world.outlast(seconds(10));
        assert_eq!(drain(&queue), ["delayed"]);
    });
}
