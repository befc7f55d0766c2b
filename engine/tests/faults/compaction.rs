//! Space comes back, whatever is kept, and nothing else comes back with it.

use std::assert_matches;
use std::time::{Duration, Instant};

use restante::simulation::{self, SimulatedDisk};
use restante::{Delivery, Error, Options, QueueOptions, Redrive, Settlement};

use crate::support::*;

/// The reserve, the files that are made ahead, and the log since the older checkpoint.
const SETTLED_BYTES: u64 = 16 * SEGMENT_BYTES;

#[test]
fn disk_use_settles_while_a_dead_letter_and_a_locked_message_are_kept() {
    let rig = Rig::new();
    let kept = rig.queue("kept");
    let sent = rig.send(&kept, 2, 1000);
    let deliveries = rig.lock(&kept, 2);
    deliveries[0].dead_letter("kept", "").wait().unwrap();
    for _ in 0..100 {
        rig.pass_segments(1);
        assert!(rig.disk.used_bytes() <= SETTLED_BYTES, "{:?}", rig.space());
    }
    deliveries[1].release().wait().unwrap();
    let kept = rig.crash().queue("kept");
    assert_same(&[contents(&kept.dead_letters()), contents(&kept)].concat(), &sent);
}

#[test]
fn locking_and_releasing_the_same_messages_for_ever_takes_bounded_space() {
    let rig = Rig::new();
    let queue = rig.queue("busy");
    let sent = rig.send(&queue, 1000, 100);
    for round in 0..1000 {
        let deliveries = rig.lock(&queue, 1000);
        rig.store.settle_batch(deliveries.iter().map(Delivery::token), Settlement::release()).wait().unwrap();
        if round % 8 == 0 {
            rig.breathe();
        }
        assert!(rig.disk.used_bytes() <= SETTLED_BYTES + 110_000, "{:?}", rig.space());
    }
    assert_same(&contents(&rig.crash().queue("busy")), &sent);
}

#[test]
fn space_returns_after_a_purge_with_no_more_traffic_and_then_the_disk_rests() {
    let rig = Rig::open(SimulatedDisk::new(0), small(), Threads::With).unwrap();
    let queue = rig.queue("backlog");
    (0..100).for_each(|_| drop(rig.send(&queue, 6, 10_000)));
    let deliveries = rig.lock(&queue, 600);
    let rejection = Settlement::dead_letter("expired", "");
    rig.store.settle_batch(deliveries.iter().map(Delivery::token), rejection).wait().unwrap();
    assert!(rig.disk.used_bytes() > 100 * SEGMENT_BYTES);
    assert_eq!(queue.dead_letters().purge().wait().unwrap(), 600);
    eventually(|| rig.disk.used_bytes() <= SETTLED_BYTES);

    // Longer than any interval of the store's threads.
    let (quiet, mut last) = (Duration::from_millis(2500), (0, Instant::now()));
    eventually(|| {
        if rig.disk.operations() != last.0 {
            last = (rig.disk.operations(), Instant::now());
        }
        last.1.elapsed() > quiet
    });
}

#[test]
fn a_completed_message_stays_completed_when_only_the_later_segment_is_compacted() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let sent = rig.send(&queue, 62, 1000);
    let holds_them = |disk: &SimulatedDisk| {
        files(disk).iter().any(|(name, bytes)| name.ends_with("segment") && find(bytes, &sent[0].1).is_some())
    };
    rig.pass_segments(1);
    rig.lock(&queue, 1)[0].complete().wait().unwrap();
    rig.pass_segments(20);
    rig.compact();
    assert!(holds_them(&rig.disk) && rig.space().queue_packs == 0, "the full segment is left alone");
    assert!(rig.space().log <= 4 * SEGMENT_BYTES, "the later ones have gone");
    assert_same(&contents(&rig.crash().queue("orders")), &sent[1..]);
}

#[test]
fn queued_messages_the_journal_and_dead_letters_are_packed_apart() {
    let rig = Rig::new();
    let queue = rig.store.create_queue("orders", QueueOptions::new().journal(true)).wait().unwrap();
    let sent = rig.send(&queue, 3, 1000);
    let deliveries = rig.lock(&queue, 2);
    deliveries[0].complete().wait().unwrap();
    deliveries[1].dead_letter("bad", "").wait().unwrap();
    rig.pass_segments(5);
    rig.compact();
    for (extension, own) in ["journal", "deadletters", "queued"].into_iter().zip(&sent) {
        let [name] = &names(&rig.disk, extension)[..] else { panic!("{:?}", rig.disk.names()) };
        let pack = &files(&rig.disk)[name];
        assert!(sent.iter().all(|(id, body)| find(pack, body).is_some() == (*id == own.0)), "{name}");
    }

    let others = [names(&rig.disk, "deadletters"), names(&rig.disk, "queued")];
    queue.journal().purge().wait().unwrap();
    rig.compact();
    assert_eq!(rig.space().journal_packs, 0);
    assert_eq!([names(&rig.disk, "deadletters"), names(&rig.disk, "queued")], others, "not written again");
    let queue = rig.crash().queue("orders");
    assert_same(&[contents(&queue.dead_letters()), contents(&queue)].concat(), &sent[1..]);
}

#[test]
fn a_purge_of_locked_messages_leaves_no_count_and_no_body_behind() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    (0..30).for_each(|_| drop(rig.send(&queue, 6, 10_000)));
    let deliveries = rig.lock(&queue, 100);
    assert_eq!(queue.purge().wait().unwrap(), 180);
    assert_matches!(deliveries[0].complete().wait(), Err(Error::LockLost { still_held: false, .. }));
    rig.compact();
    assert!(rig.space().total() - rig.space().reserve <= 3 * SEGMENT_BYTES, "{:?}", rig.space());
    drop(deliveries);

    let sent = rig.send(&queue, 3, 100);
    assert_same(&rig.drain(&queue, 1), &sent);
    let stats = rig.crash().queue("orders").stats().wait().unwrap();
    assert_eq!((stats.held.total(), stats.bytes, stats.left.purged, stats.entered), (0, 0, 180, 183));
}

#[test]
fn a_purge_waits_for_the_redrive_that_was_called_before_it() {
    let rig = Rig::open(SimulatedDisk::new(0), Options::new(), Threads::With).unwrap();
    let queue = rig.queue("orders");
    rig.send(&queue, 20_000, 16);
    let locked = rig.lock(&queue, 20_000);
    rig.store
        .settle_batch(locked.iter().map(Delivery::token), Settlement::dead_letter("bad", ""))
        .wait()
        .unwrap();
    let (redriven, purged) = (queue.dead_letters().redrive(Redrive::all()), queue.dead_letters().purge());
    assert_eq!((redriven.wait().unwrap(), purged.wait().unwrap()), (20_000, 0));
}

#[test]
fn compaction_ends_when_long_descriptions_outweigh_their_messages() {
    let rig = Rig::new();
    for number in 0..100 {
        let queue = rig.queue(&format!("queue-{number}"));
        rig.send(&queue, 1, 16);
        rig.lock(&queue, 1)[0].dead_letter("bad", "x".repeat(4096)).wait().unwrap();
    }
    assert!((0..20).any(|_| !simulation::upkeep(&rig.store, || ()).unwrap()));
    assert!(rig.store.stats().wait().unwrap().state_bytes > 100 * 4096);
}

#[test]
fn a_send_larger_than_the_segments_of_a_quiet_store_gets_its_file_and_gives_it_back() {
    for threads in [Threads::With, Threads::Without] {
        let rig = Rig::open(SimulatedDisk::new(0), Options::new().segment_bytes(4 << 20), threads).unwrap();
        let queue = rig.queue("orders");
        rig.pass_segments(20);
        for bytes in [3 << 20, 9 << 20] {
            let sent = rig.send(&queue, 1, bytes);
            assert_same(&rig.drain(&queue, 1), &sent);
        }
        queue.pause_sends(std::time::Duration::MAX).wait().unwrap();
        assert!(rig.try_send(&queue, 4, 15 << 20).is_err());
        rig.compact();
        assert!(rig.space().reserve < 40 << 20, "{:?}", rig.space());
    }
}
