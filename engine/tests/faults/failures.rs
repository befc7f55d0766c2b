//! A write or flush that fails, and a background thread that fails or panics.

use std::assert_matches;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Error, Message, QueueOptions, Receive, Receiver, Settlement, Store};

use crate::support::*;
use crate::watched::{Io, Watched};

fn open(
    disk: &SimulatedDisk,
    watcher: impl Fn(&str, Io) -> io::Result<()> + Send + Sync + 'static,
) -> (Store, Reports) {
    let reports = Reports::default();
    (simulation::open_on(&reports.hook(small()), Watched::new(disk, watcher)).unwrap(), reports)
}

/// Keeps sending whatever the answers, and gives what was confirmed.
fn send_regardless(store: &Store, count: usize) -> Contents {
    let queue = store.create_queue("orders", QueueOptions::new()).wait();
    let send = |_| {
        let body = noise(10_000);
        Some((queue.as_ref().ok()?.send(Message::new(body.clone())).wait().ok()?.id, body))
    };
    (0..count).filter_map(send).collect()
}

#[track_caller]
fn assert_survives(disk: &SimulatedDisk, confirmed: &Contents) {
    let rig = Rig::open(disk.restart(Fault::PowerCut), small(), Threads::Without).unwrap();
    let found = contents(&rig.queue("orders"));
    assert!(confirmed.iter().all(|message| found.contains(message)));
    assert!(found.len() <= confirmed.len() + 1, "a send that was refused is there");
}

#[test]
fn every_ok_survives_one_failed_write_or_flush() {
    for nth in 0..120 {
        let (disk, countdown) = (SimulatedDisk::new(nth), Arc::new(AtomicI64::new(-1)));
        let (left, kind) =
            (Arc::clone(&countdown), [io::ErrorKind::Other, io::ErrorKind::StorageFull][nth as usize % 2]);
        let (store, _) = open(&disk, move |_, io| {
            if !matches!(io, Io::Read(_)) && left.fetch_sub(1, Relaxed) == 0 {
                Err(kind.into())
            } else {
                Ok(())
            }
        });
        countdown.store(nth as i64 / 2, Relaxed);
        let confirmed = send_regardless(&store, 60);
        assert!(countdown.load(Relaxed) < 0);
        assert_survives(&disk, &confirmed);
    }
}

/// A receive-and-delete of the only message is durable, `meanwhile` is called, and only then does its
/// caller look. Gives whether that got the message, and whether it is there after a power cut.
fn take_late(meanwhile: impl FnOnce(&Rig, &Receiver)) -> (restante::Result<bool>, bool) {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    rig.send(&queue, 1, 100);
    let receiver = queue.receiver("test");
    let pending = receiver.receive(Receive::new().delete());
    queue.stats().wait().unwrap();
    meanwhile(&rig, &receiver);
    let answer = pending.wait().map(|delivery| delivery.is_some());
    (answer, !contents(&rig.crash().queue("orders")).is_empty())
}

#[test]
fn a_receive_and_delete_that_is_durable_is_handed_over_though_the_store_has_stopped() {
    for closes in [false, true] {
        let outcome = take_late(|rig, _| {
            rig.disk.plan(0, Fault::PowerCut);
            rig.store.keys().put("key", "value").wait().unwrap_err();
            rig.store.keys().get("key").wait().unwrap_err();
            drop(closes.then(|| rig.store.close()));
        });
        assert!(matches!(outcome, (Ok(true), false)), "{outcome:?}");
    }
}

#[test]
fn a_receive_and_delete_that_was_given_back_is_refused_only_if_that_is_durable() {
    let outcome = take_late(|rig, _| rig.store.close().unwrap());
    assert!(matches!(outcome, (Err(Error::Closed), true)), "{outcome:?}");
    for closes_store in [false, true] {
        let outcome = take_late(|rig, receiver| {
            rig.disk.plan(0, Fault::PowerCut);
            if closes_store { rig.store.close() } else { receiver.close().wait() }.unwrap_err();
            rig.store.keys().put("key", "value").wait().unwrap_err();
        });
        assert!(matches!(outcome, (Err(Error::Unconfirmed { .. }), _)), "{outcome:?}");
    }
}

#[test]
fn a_receive_by_id_shows_no_failed_delivery_that_a_power_cut_takes_back() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let id = rig.send(&queue, 1, 100)[0].0;
    let first = rig.lock(&queue, 1);
    let _unconfirmed = first[0].settle(Settlement::abandon().delay(Duration::from_secs(3600)));
    let second = queue.receiver("test").receive_id(&queue, id, Receive::new()).wait().unwrap();
    assert_eq!(second.failed_deliveries(), 1);
    assert!(rig.crash().queue("orders").peek_id(id).wait().unwrap().failed_deliveries() >= 1);
}

#[test]
fn a_dropped_send_that_waits_for_a_segment_to_be_made_is_carried_out() {
    let (disk, slow) = (SimulatedDisk::new(0), Arc::new(AtomicBool::new(false)));
    let is_slow = Arc::clone(&slow);
    let (store, _) = open(&disk, move |_, _| {
        eventually(|| std::thread::current().name() != Some("restante-spares") || !is_slow.load(Relaxed));
        Ok(())
    });
    let queue = store.create_queue("orders", QueueOptions::new()).wait().unwrap();
    slow.store(true, Relaxed);
    let mut sent = 0;
    while !simulation::has_line(&store) {
        drop(queue.send(Message::new(noise(10_000))));
        sent += 1;
    }
    slow.store(false, Relaxed);
    assert_eq!(queue.stats().wait().unwrap().entered, sent);
}

#[test]
fn a_checkpoint_that_fails_in_the_background_is_reported_and_tried_again() {
    let (disk, failing) = (SimulatedDisk::new(0), Arc::new(AtomicBool::new(true)));
    let fails = Arc::clone(&failing);
    let (store, reports) =
        open(&disk, move |name, _| match name.ends_with("checkpoint") && fails.load(Relaxed) {
            true => Err(io::Error::other("a bad sector")),
            false => Ok(()),
        });
    let confirmed = send_regardless(&store, 40);
    assert_eq!(confirmed.len(), 40);
    eventually(|| reports.any(|error| error.to_string().contains("a bad sector")));
    eventually(|| store.stats().wait().unwrap().background_error.is_some());

    failing.store(false, Relaxed);
    eventually(|| {
        let stats = store.stats().wait().unwrap();
        stats.background_error.is_none() && stats.disk.checkpoints > 0
    });
    assert_survives(&disk, &confirmed);
}

/// Has the named thread panic at its next I/O, while `provoke` is called until that is reported.
fn assert_a_panic_is_reported(thread: &'static str, provoke: impl Fn(&Store)) {
    let (disk, armed) = (SimulatedDisk::new(0), Arc::new(AtomicBool::new(false)));
    let is_armed = Arc::clone(&armed);
    let (store, reports) = open(&disk, move |_, _| {
        assert!(
            std::thread::current().name() != Some(thread) || !is_armed.swap(false, Relaxed),
            "a planted bug"
        );
        Ok(())
    });
    let confirmed = send_regardless(&store, 20);
    armed.store(true, Relaxed);
    eventually(|| {
        provoke(&store);
        reports.any(|error| error.to_string().contains("a planted bug"))
    });
    assert_matches!(store.stats().wait(), Err(Error::Stopped { .. }));
    let _ = store.close();
    assert_survives(&disk, &confirmed);
}

fn send_elsewhere(store: &Store) -> restante::Result<restante::Pending<restante::Sent>> {
    let queue = store.queue("other").or_else(|_| store.create_queue("other", QueueOptions::new()).wait())?;
    Ok(queue.send(Message::new(noise(10_000))))
}

#[test]
fn a_panic_in_upkeep_stops_the_store_and_is_reported() {
    assert_a_panic_is_reported("restante-upkeep", |store| {
        drop(send_elsewhere(store).map(|sent| sent.wait()))
    });
}

#[test]
fn a_panic_in_a_read_stops_the_store_and_is_reported() {
    assert_a_panic_is_reported("restante-read", |store| {
        drop(store.queue("orders").map(|queue| queue.peek().wait()))
    });
}

#[test]
fn a_panic_in_a_write_that_nobody_waits_for_stops_the_store_and_is_reported() {
    assert_a_panic_is_reported("restante-flush", |store| {
        drop(send_elsewhere(store));
        std::thread::sleep(std::time::Duration::from_millis(20));
    });
}

#[test]
fn a_panic_in_making_a_segment_leaves_no_send_waiting() {
    let (disk, armed) = (SimulatedDisk::new(0), Arc::new(AtomicBool::new(true)));
    let is_armed = Arc::clone(&armed);
    let (store, _) = open(&disk, move |_, _| {
        let is_spares = std::thread::current().name() == Some("restante-spares");
        assert!(!is_spares || !is_armed.swap(false, Relaxed), "a planted bug");
        Ok(())
    });
    let sender = std::thread::spawn(move || (send_regardless(&store, 60), store));
    eventually(|| sender.is_finished());
    assert!(!armed.load(Relaxed));
    let (confirmed, _store) = sender.join().unwrap();
    assert_survives(&disk, &confirmed);
}

#[test]
fn a_read_that_waited_behind_a_put_shows_no_value_that_the_log_has_refused() {
    let (disk, slow) = (SimulatedDisk::new(0), Arc::new(AtomicBool::new(false)));
    let (is_slow, is_failing) = (Arc::clone(&slow), Arc::new(AtomicBool::new(false)));
    let failing = Arc::clone(&is_failing);
    let (store, _) = open(&disk, move |_, _| {
        if std::thread::current().name() == Some("restante-spares") {
            eventually(|| !is_slow.load(Relaxed));
        } else if is_failing.load(Relaxed) {
            return Err(io::Error::other("a bad sector"));
        }
        Ok(())
    });
    let queue = store.create_queue("orders", QueueOptions::new()).wait().unwrap();
    queue.send(Message::new("first")).wait().unwrap();
    let delivery = queue.receiver("test").receive(Receive::new()).wait().unwrap().unwrap();
    slow.store(true, Relaxed);
    while !simulation::has_line(&store) {
        drop(queue.send(Message::new(noise(10_000))));
    }
    let (put, get) = (store.keys().put("key", "value"), store.keys().get("key"));
    // A settlement passes the line, and its write stops the log while those two still wait.
    failing.store(true, Relaxed);
    let completed = delivery.complete().wait();
    slow.store(false, Relaxed);
    let outcomes = (completed.is_ok(), put.wait().is_ok(), get.wait().ok().flatten());
    assert_eq!(outcomes, (false, false, None));
}
