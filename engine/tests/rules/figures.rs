//! What a broker shows of messages, queues and the store.

use crate::support::*;

fn tally(message: &StoredMessage) -> (u32, [u16; 4]) {
    let tally = message.tally();
    (tally.deliveries, [tally.releases, tally.expired_locks, tally.dead_letterings, tally.revivals])
}

#[test]
fn a_tally_counts_what_happens_to_a_message_and_no_redrive_resets_it() {
    each_way(|world| {
        let (queue, [id, bystander]) = world.filled(defaults().lock(HOUR), ["a", "b"]);
        let receiver = queue.receiver("worker");
        drop(receiver.receive(NOW));
        eventually(|| stats(&queue).held.ready == 2);
        assert_eq!(tally(&next(&receiver)), (1, [0; 4]));
        world.outlast(HOUR);
        next(&receiver).settle(Settlement::release().delay(YEAR)).wait().unwrap();
        assert!(queue.make_ready(id).wait().unwrap() && !queue.make_ready(id).wait().unwrap());
        take_id(&queue, id).settle(Settlement::dead_letter("bad", "").note("see me")).wait().unwrap();

        let queue = world.interrupt();
        queue.dead_letters().redrive(restante::Redrive::all()).wait().unwrap();
        let redriven = peek_id(&world.interrupt(), id);
        assert_eq!((tally(&redriven), redriven.failed_deliveries()), ((3, [1, 1, 1, 2]), 0));
        assert_eq!(redriven.note(), Some("see me"));
        assert_eq!(tally(&peek_id(&world.queue("orders"), bystander)), (0, [0; 4]));
        assert_eq!(stats(&world.queue("orders")).failed_deliveries, 1);
    });
}

#[test]
fn a_message_that_falls_due_is_not_counted_as_revived() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    send(&queue, message("a").delay(HOUR));
    world.outlast(HOUR);
    assert_eq!(tally(&take(&queue)), (1, [0; 4]));
}

#[test]
fn a_lock_and_a_pause_say_how_long_they_last() {
    each_way_without_restart(|world| {
        let (queue, [id]) = world.filled(defaults().lock(HOUR), ["a"]);
        send(&queue, message("b").lock(seconds(5000)));
        send(&queue, message("c").lock(FOR_EVER));
        assert_eq!(peek_id(&queue, id).lock_left(), None);
        let held = queue.receiver("worker").receive_batch(3, NOW).wait().unwrap();
        assert_eq!(Vec::from_iter(held.iter().map(Delivery::lock_duration)), [HOUR, seconds(5000), FOR_EVER]);
        queue.pause_deliveries(HOUR).wait().unwrap();
        world.clock.advance(seconds(600));

        let queue = world.interrupt();
        let left = [id, id + 2].map(|id| peek_id(&queue, id).lock_left().unwrap().as_secs());
        assert_eq!((left, stats(&queue).deliveries_paused_for.as_secs()), ([3000, u64::MAX], 3000));
        queue.pause_deliveries(FOR_EVER).wait().unwrap();
        assert_eq!(stats(&queue).deliveries_paused_for, FOR_EVER);
        queue.resume_deliveries().wait().unwrap();
        assert_eq!(stats(&queue).deliveries_paused_for, NOW);
    });
}

#[test]
fn the_store_counts_flushes_and_expired_locks_since_it_was_opened() {
    let mut world = World::new(Way::Plain);
    let (queue, _) = world.filled(defaults(), ["a"]);
    let figures = |world: &World| world.store.stats().wait().unwrap();
    let before = figures(&world).flushes;
    for _ in 0..10 {
        send(&queue, Message::new(vec![0; 1000]));
    }
    let after = figures(&world).flushes;
    assert_eq!(after.latency_micros.count(), after.group_size.count());
    assert_eq!(
        [
            after.group_size.count() - before.group_size.count(),
            after.group_size.sum() - before.group_size.sum()
        ],
        [10, 10]
    );
    assert!((10_000..12_000).contains(&(after.bytes - before.bytes)));

    let _held = take(&queue);
    world.outlast(seconds(60));
    assert_eq!(figures(&world).expired_locks, 1);
    world.reopen();
    assert_eq!(figures(&world).expired_locks, 0);
}

#[test]
fn garbage_is_what_has_left_files_that_are_not_worth_compacting() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    let garbage_bytes = || {
        world.store.compact().wait().unwrap();
        world.store.stats().wait().unwrap().garbage_bytes
    };
    let mut chance = fastrand::Rng::with_seed(0);
    let body = |_| Message::new(Vec::from_iter((0..1000).map(|_| chance.u8(..))));
    let messages = Vec::from_iter((0..1000).map(body));
    for batch in messages.chunks(60) {
        queue.send_batch(batch.to_vec()).wait().unwrap();
    }
    let before = garbage_bytes();
    Vec::from_iter((1..=1000).step_by(20).map(|id| queue.remove(id)))
        .into_iter()
        .for_each(|removal| removal.wait().unwrap());
    assert!((40_000..55_000).contains(&(garbage_bytes() - before)));
    queue.purge().wait().unwrap();
    assert_eq!(garbage_bytes(), 0);
}
