//! A full disk, or a store at its size limit, refuses sends and does everything else.

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Error, Queue};

use crate::support::*;

const CAPACITY_BYTES: u64 = 48 * SEGMENT_BYTES;

#[derive(Clone, Copy)]
enum Bound {
    Disk,
    Setting,
}

/// Under the setting the disk has no bound, so that a store which goes past it is found out.
fn bounded(bound: Bound, threads: Threads) -> Rig {
    let disk = SimulatedDisk::new(0);
    let options = match bound {
        Bound::Disk => (disk.set_capacity(CAPACITY_BYTES), small()).1,
        Bound::Setting => small().max_disk_bytes(CAPACITY_BYTES),
    };
    Rig::open(disk, options, threads).unwrap()
}

#[track_caller]
fn unless_full(rig: &Rig, queue: &Queue, count: usize, bytes: usize) -> Option<Contents> {
    match rig.try_send(queue, count, bytes) {
        Err(Error::StoreFull { .. }) => None,
        other => Some(other.unwrap()),
    }
}

/// Sends until that is refused even after the store has freed all that it can.
fn fill(rig: &Rig, mut send: impl FnMut() -> Option<Contents>) -> Contents {
    let mut sent = Vec::new();
    while let Some(more) = send().or_else(|| (drop(rig.store.compact().wait()), send()).1) {
        sent.extend(more);
        rig.breathe();
    }
    sent
}

fn assert_sends_resume(rig: &Rig, queue: &Queue) {
    for _ in 0..20 {
        eventually(|| (rig.breathe(), unless_full(rig, queue, 6, 10_000).is_some()).1);
    }
    assert!(rig.disk.peak_bytes() <= CAPACITY_BYTES, "it took {}", rig.disk.peak_bytes());
}

fn crash_in_a_roll_over_and_drain_with_no_byte_free(threads: Threads) {
    let rig = bounded(Bound::Disk, threads);
    let queue = rig.queue("orders");
    let sent = fill(&rig, || unless_full(&rig, &queue, 10, 2000));
    assert!(sent.len() as u64 * 2000 > CAPACITY_BYTES / 2);
    let full = rig.close();
    // Only settlements get in by now. These are more than a segment's worth.
    let mut cuts_in_a_roll_over = 0;
    for operation in 0..40 {
        let rig = Rig::open(full.duplicate(operation), small(), threads).unwrap();
        let (queue, mut completed) = (rig.queue("orders"), 0);
        let deliveries = rig.lock(&queue, 60);
        rig.disk.plan(operation, Fault::PowerCut);
        for delivery in &deliveries {
            let (operations, completing) = (rig.disk.operations(), delivery.complete());
            if rig.disk.has_crashed() || rig.wait(completing).is_err() {
                // Within a segment, a settlement is a single write.
                cuts_in_a_roll_over += usize::from(rig.disk.operations() > operations + 1);
                break;
            }
            completed += 1;
        }
        let disk = rig.disk.restart(Fault::PowerCut);
        disk.set_capacity(disk.used_bytes().min(CAPACITY_BYTES));
        let rig = Rig::open(disk, small(), threads).unwrap();
        let drained = rig.drain(&rig.queue("orders"), 100);
        assert!((completed..=completed + 1).contains(&(sent.len() - drained.len())));
        assert_same(&drained, &sent[sent.len() - drained.len()..]);
    }
    assert!(cuts_in_a_roll_over > 0);
}

fn drain_one_at_a_time(bound: Bound, threads: Threads, bytes: usize) {
    let rig = bounded(bound, threads);
    let queue = rig.queue("orders");
    let sent = fill(&rig, || unless_full(&rig, &queue, 20_000 / bytes, bytes));
    let rig = rig.crash();
    let queue = rig.queue("orders");
    assert_same(&rig.drain(&queue, 1), &sent);
    assert_sends_resume(&rig, &queue);
}

/// That upkeep found nothing to free says nothing about the segments that were settled into since.
#[test]
fn it_drains_when_settlements_outrun_an_upkeep_that_had_found_nothing_to_free() {
    let rig = bounded(Bound::Disk, Threads::Without);
    let queue = rig.queue("orders");
    let mut sent = fill(&rig, || unless_full(&rig, &queue, 100, 200));
    eventually(|| match unless_full(&rig, &queue, 100, 200) {
        Some(more) => (sent.extend(more), false).1,
        None => !simulation::upkeep(&rig.store, || ()).unwrap_or(false),
    });
    assert_same(&rig.drain(&queue, 1), &sent);
}

fn interleave_a_kept_and_a_drained_queue(bound: Bound, threads: Threads) {
    let rig = bounded(bound, threads);
    let (kept, drained, mut sent) = (rig.queue("kept"), rig.queue("drained"), Vec::new());
    fill(&rig, || {
        sent.extend(unless_full(&rig, &kept, 3, 3000)?);
        let passing = unless_full(&rig, &drained, 6, 3000)?;
        assert_same(&rig.drain(&drained, 10), &passing);
        Some(Vec::new())
    });
    assert!(
        sent.len() as u64 * 3000 > CAPACITY_BYTES / 2,
        "only {} were kept: {:?}",
        sent.len(),
        rig.space()
    );
    assert_same(&rig.drain(&kept, 7), &sent);
    assert_sends_resume(&rig, &kept);
}

fn purge(bound: Bound, threads: Threads) {
    let rig = bounded(bound, threads);
    let queue = rig.queue("orders");
    let sent = fill(&rig, || unless_full(&rig, &queue, 10, 2000));
    assert_eq!(rig.wait(queue.purge()).unwrap(), sent.len() as u64);
    assert_sends_resume(&rig, &queue);
}

/// Each open and close writes to the log, and frees nothing.
fn reopen_again_and_again(bound: Bound, threads: Threads) {
    let mut rig = bounded(bound, threads);
    let queue = rig.queue("orders");
    let sent = fill(&rig, || unless_full(&rig, &queue, 10, 2000));
    for _ in 0..150 {
        rig = rig.crash();
    }
    assert!(!simulation::has_line(&rig.store));
    assert_same(&rig.drain(&rig.queue("orders"), 100), &sent);
    assert_sends_resume(&rig, &rig.queue("orders"));
}

/// Segments begin at 1 MiB and grow, so the reserve is made of files of several sizes.
fn fill_and_drain_with_growing_segments(threads: Threads) {
    let disk = SimulatedDisk::new(0);
    disk.set_capacity(40 << 20);
    let rig = Rig::open(disk, small().segment_bytes(4 << 20), threads).unwrap();
    let (kept, drained, mut sent) = (rig.queue("kept"), rig.queue("drained"), Vec::new());
    fill(&rig, || {
        sent.extend(unless_full(&rig, &kept, 10, 10_000)?);
        unless_full(&rig, &drained, 10, 10_000)
    });
    rig.drain(&drained, 1);
    let rig = rig.crash();
    assert_same(&rig.drain(&rig.queue("kept"), 1), &sent);
    eventually(|| (rig.breathe(), unless_full(&rig, &rig.queue("kept"), 10, 10_000).is_some()).1);
}

macro_rules! with_and_without_threads {
    ($($name:ident: $test:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn with_threads() {
                $test(Threads::With);
            }

            #[test]
            fn without_threads() {
                $test(Threads::Without);
            }
        }
    )*};
}

with_and_without_threads! {
    after_a_crash_in_a_roll_over_it_opens_and_drains_with_no_byte_free:
        crash_in_a_roll_over_and_drain_with_no_byte_free;
    it_drains_one_message_at_a_time: |threads| drain_one_at_a_time(Bound::Disk, threads, 2000);
    it_drains_one_small_message_at_a_time: |threads| drain_one_at_a_time(Bound::Disk, threads, 200);
    at_its_limit_it_drains_one_message_at_a_time: |threads| drain_one_at_a_time(Bound::Setting, threads, 2000);
    sends_resume_after_a_kept_and_a_drained_queue_have_filled_it:
        |threads| interleave_a_kept_and_a_drained_queue(Bound::Disk, threads);
    sends_resume_after_a_kept_and_a_drained_queue_have_reached_the_limit:
        |threads| interleave_a_kept_and_a_drained_queue(Bound::Setting, threads);
    sends_resume_after_a_purge: |threads| purge(Bound::Disk, threads);
    at_its_limit_sends_resume_after_a_purge: |threads| purge(Bound::Setting, threads);
    it_drains_when_its_segments_differ_in_size: fill_and_drain_with_growing_segments;
    it_opens_after_any_number_of_crashes: |threads| reopen_again_and_again(Bound::Disk, threads);
}
