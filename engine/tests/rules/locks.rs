//! Peek-lock, receive-and-delete, tokens and delivery counts.

use std::time::Duration;

use restante::Token;

use crate::support::*;

fn assert_lock_lasts(world: &World, queue: &Queue, duration: Duration) {
    world.assert_takes(duration, || stats(queue).held.locked == 0);
}

#[test]
fn a_locked_message_is_hidden_for_a_minute() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        let _locked = take(&queue);
        world.interrupt();
        world.assert_takes(seconds(60), || !drain(&queue).is_empty());
    });
}

#[test]
fn a_lock_lasts_what_the_call_or_else_the_message_or_else_the_queue_says() {
    each_way(|world| {
        let (queue, [plain]) = world.filled(defaults().lock(seconds(10)), ["plain"]);
        let own = send(&queue, message("own").lock(seconds(20)));
        let queue = world.interrupt();
        let (receiver, by_call) = (queue.receiver("worker"), Receive::new().lock(seconds(5)));
        for (id, receive, lasts) in
            [(plain, Receive::new(), 10), (own, by_call, 5), (own, Receive::new(), 20)]
        {
            receiver.receive_id(&queue, id, receive).wait().unwrap();
            assert_lock_lasts(world, &queue, seconds(lasts));
        }
    });
}

#[test]
fn each_message_of_a_batch_has_its_own_lock_which_may_have_no_limit() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().lock(FOR_EVER), ["a"]);
        send(&queue, message("short").lock(seconds(1)));
        send(&queue, message("c").lock(FOR_EVER));
        let queue = world.interrupt();
        let batch = queue.receiver("worker").receive_batch(3, NOW).wait().unwrap();
        world.outlast(seconds(1 << 30));
        assert_eq!(drain(&queue), ["short"]);
        world.store.complete_batch([batch[0].token(), batch[2].token()]).wait().unwrap();
    });
}

#[test]
fn a_lock_counts_from_the_hand_over() {
    for unclaimed in [seconds(50), seconds(500)] {
        each_way_without_restart(|world| {
            let (queue, _) = world.filled(defaults(), ["a"]);
            let pending = world.interrupt().receiver("worker").receive(NOW);
            world.clock.advance(unclaimed);
            assert_eq!(stats(&queue).held.locked, 1);
            let locked = pending.wait().unwrap().unwrap();
            assert_eq!(locked.delivery_count(), 1);
            assert_lock_lasts(world, &queue, seconds(60));
        });
    }
}

#[test]
fn a_slow_read_does_not_use_up_a_lock() {
    in_ways(&[Way::Compaction], |world| {
        world.filled(defaults().max_deliveries(1), ["a"]);
        let queue = world.interrupt();
        let stall = world.gates.reads.stall();
        let pending = queue.receiver("worker").receive(NOW);
        world.outlast(seconds(60));
        assert_eq!(stats(&queue).held.locked, 1);
        drop(stall);
        let locked = pending.wait().unwrap().unwrap();
        assert_eq!(locked.delivery_count(), 1);
        assert_lock_lasts(world, &queue, seconds(60));
    });
}

#[test]
fn a_slow_write_does_not_use_up_a_lock() {
    each_way_without_restart(|world| {
        let queue = world.create(defaults().max_deliveries(1));
        let pending = queue.receiver("worker").receive(FOR_EVER);
        let stall = world.gates.writes.stall();
        let _sent = queue.send(message("a"));
        world.outlast(seconds(60));
        drop(stall);
        let locked = pending.wait().unwrap().expect("the receive waits for ever");
        assert_eq!(locked.delivery_count(), 1);
        assert_lock_lasts(world, &queue, seconds(60));
    });
}

#[test]
fn renewing_sets_a_lock_to_now_plus_its_time() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["a", "b"]);
        let receive = Receive::new().lock(seconds(10));
        let batch = queue.receiver("worker").receive_batch(2, receive).wait().unwrap();
        world.clock.advance(seconds(8));
        batch[0].renew().wait().unwrap();
        world.store.renew(batch[1].token()).wait().unwrap();
        world.interrupt();
        world.clock.advance(seconds(8));
        world.store.renew_batch(batch.iter().map(Delivery::token)).wait().unwrap();
        assert_lock_lasts(world, &queue, seconds(10));
        assert_fails!(batch[0].renew().wait(), Error::LockLost { still_held: true, .. });
    });
}

#[test]
fn a_message_that_was_received_and_deleted_never_comes_again() {
    each_way(|world| {
        world.filled(defaults(), ["a", "b", "c"]);
        let receiver = world.interrupt().receiver("worker");
        let taken = receiver.receive_batch(2, Receive::new().delete()).wait().unwrap();
        assert_eq!(texts(&taken), ["a", "b"]);
        let queue = world.interrupt();
        assert_fails!(
            world.store.complete(taken[0].token()).wait(),
            Error::LockLost { still_held: false, .. }
        );
        drop((receiver, taken));
        world.outlast(seconds(60));
        assert_eq!(stats(&queue).left.completed, 2);
        assert_eq!(drain(&queue), ["c"]);
    });
}

#[test]
fn receive_and_delete_hands_nothing_over_before_the_removal_is_on_disk() {
    each_way_without_restart(|world| {
        world.filled(defaults(), ["a"]);
        let receiver = world.interrupt().receiver("worker");
        let stall = world.gates.writes.stall();
        let mut pending = receiver.receive(Receive::new().delete());
        assert!(is_waiting(&mut pending));
        drop(stall);
        eventually(|| {
            // Whatever is written from the hand-over on is lost.
            let stall = world.gates.writes.stall();
            let handed_over = !is_waiting(&mut pending);
            if handed_over {
                world.cut_power_and(|| drop(stall));
            }
            handed_over
        });
        assert_eq!(stats(&world.queue("orders")).held.total(), 0);
    });
}

#[test]
fn the_token_of_an_earlier_delivery_changes_nothing() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        let first = take(&queue);
        world.outlast(seconds(60));
        assert_fails!(first.complete().wait(), Error::LockLost { still_held: true, .. });
        let second = take(&world.interrupt());
        assert_ne!(first.token(), second.token());
        assert_fails!(first.abandon().wait(), Error::LockLost { still_held: true, .. });
        world.store.complete(Token::from_bytes(second.token().to_bytes())).wait().unwrap();
        assert_fails!(first.release().wait(), Error::LockLost { still_held: false, .. });
        assert_fails!(second.complete().wait(), Error::LockLost { still_held: false, .. });
    });
}

#[test]
fn a_token_from_before_a_restart_changes_nothing() {
    each_restart(|world| {
        let before = take(&world.filled(defaults(), ["a"]).0);
        let after = take(&world.interrupt());
        assert_ne!(before.token(), after.token());
        assert_fails!(world.store.complete(before.token()).wait(), Error::LockLost { still_held: true, .. });
        after.complete().wait().unwrap();
    });
}

#[test]
fn a_garbled_token_changes_nothing() {
    let world = World::new(Way::Plain);
    let locked = take(&world.filled(defaults(), ["a"]).0);
    for index in 0..32 {
        let mut bytes = locked.token().to_bytes();
        bytes[index] ^= 0x81;
        assert_fails!(world.store.complete(Token::from_bytes(bytes)).wait(), Error::LockLost { .. });
    }
    assert_fails!(world.store.renew(Token::from_bytes([255; 32])).wait(), Error::LockLost { .. });
    locked.complete().wait().unwrap();
}

#[test]
fn abandon_expiry_and_a_dropped_receiver_count_as_failed_deliveries() {
    each_way(|world| {
        let first = take(&world.filled(defaults(), ["a"]).0);
        first.abandon().wait().unwrap();
        let queue = world.interrupt();
        let second = take(&queue);
        world.outlast(seconds(60));
        assert_eq!(
            (first.delivery_count(), second.delivery_count(), take(&queue).delivery_count()),
            (1, 2, 3)
        );
        assert_eq!(stats(&queue).held.ready, 1);
        assert_eq!(take(&world.interrupt()).delivery_count(), 4);
    });
}

#[test]
fn release_and_closing_the_receiver_or_the_store_do_not_count() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().max_deliveries(1), ["a"]);
        settle(&queue, Settlement::release());
        let receiver = queue.receiver("worker");
        next(&receiver);
        receiver.close().wait().unwrap();
        let _locked = take(&world.interrupt());
        world.reopen();
        assert_eq!(take(&world.queue("orders")).delivery_count(), 1);
    });
}

#[test]
fn a_crash_counts_as_a_failed_delivery_once_the_lock_is_on_disk() {
    in_ways(&[Way::PowerCut, Way::CompactionAndPowerCut], |world| {
        let (mut queue, [id]) = world.filled(defaults().max_deliveries(2), ["a"]);
        for count in 1..=2 {
            let locked = take(&queue);
            assert_eq!((locked.delivery_count(), stats(&queue).held.locked), (count, 1));
            queue = world.interrupt();
        }
        assert!(peek_id(&queue.dead_letters(), id).dead_lettered().unwrap().description.contains("crashed"));
    });
}

#[test]
fn a_crash_before_the_lock_is_on_disk_leaves_the_count_one_too_low() {
    in_ways(&[Way::PowerCut], |world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        settle(&queue, Settlement::abandon());
        let stall = world.gates.writes.stall();
        let locked = outcome(queue.receiver("worker").receive(NOW)).unwrap().unwrap();
        world.cut_power_and(|| drop(stall));
        assert_eq!((locked.delivery_count(), take(&world.queue("orders")).delivery_count()), (2, 2));
    });
}
