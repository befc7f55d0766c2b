//! Threads and tasks at work together.

use std::fs;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use restante_wal::disk::Fault;
use restante_wal::{Error, Log, Options, Position, Result};

use crate::support::*;

fn threaded() -> Options {
    Options::new().segment_bytes(256 << 10)
}

/// Has each thread and task confirm records, until `rounds` are done or it meets an error.
fn crowd(log: &Arc<Log>, threads: u64, tasks: u64, rounds: u64) -> (Vec<Record>, Vec<Error>) {
    let body = |seed: u64| payload(seed, if seed % 499 == 1 { 300_000 } else { seed as usize % 700 });
    let outcomes = Arc::new(Mutex::new(Vec::<Result<Record>>::new()));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let spawn = |task: u64| {
        let (log, outcomes) = (Arc::clone(log), Arc::clone(&outcomes));
        runtime.spawn(async move {
            for round in 0..rounds {
                let outcome = async {
                    let (mut records, end) = append(&log, vec![body(task * rounds + round)])?;
                    log.commit(end).await?;
                    assert!(log.durable() >= end);
                    Ok(records.remove(0))
                };
                let outcome = outcome.await;
                if !note(&outcomes, outcome) {
                    break;
                }
            }
        })
    };
    let tasks: Vec<_> = (threads..threads + tasks).map(spawn).collect();
    thread::scope(|scope| {
        for thread in 0..threads {
            let outcomes = &outcomes;
            let go_on = move |round| note(outcomes, try_confirm(log, body(thread * rounds + round)));
            scope.spawn(move || (0..rounds).all(go_on));
        }
    });
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for outcome in outcomes.lock().unwrap().drain(..) {
        match outcome {
            Ok(record) => records.push(record),
            Err(error) => errors.push(error),
        }
    }
    records.sort();
    (records, errors)
}

fn note(outcomes: &Mutex<Vec<Result<Record>>>, outcome: Result<Record>) -> bool {
    let confirmed = outcome.is_ok();
    outcomes.lock().unwrap().push(outcome);
    confirmed
}

fn assert_all_confirmed(options: Options, threads: u64, tasks: u64, rounds: u64, bursts: u64) {
    without_hanging(move || {
        let (folder, mut records) = (folder(), Vec::new());
        let log = Arc::new(open_at(folder.path(), &options).0);
        for _ in 0..bursts {
            records.extend(crowd(&log, threads, tasks, rounds).0);
        }
        assert_eq!(records.len() as u64, (threads + tasks) * rounds * bursts);
        assert_eq!(log.unwritten_bytes(), 0);
        log.close().unwrap();
        assert_same(&open_at(folder.path(), &options).1, &records);
    });
}

#[test]
fn many_threads_and_tasks_are_all_confirmed() {
    assert_all_confirmed(threaded(), 16, 64, 100, 1);
}

#[test]
fn tasks_alone_are_all_confirmed() {
    assert_all_confirmed(threaded(), 0, 3, 5, 40);
}

/// With no flusher and no later caller to cover for it, a lost wake-up is a hang.
#[test]
fn threads_in_short_bursts_wake_one_another_without_the_flusher() {
    assert_all_confirmed(threaded().background(false), 8, 0, 2, 150);
}

#[test]
fn a_failed_write_wakes_every_thread_and_task() {
    without_hanging(|| {
        for at in 0..20 {
            let (disk, log) = create(&threaded());
            let log = Arc::new(log);
            eventually(|| log.spare_bytes() > 0);
            disk.plan(at, Fault::PowerCut);
            let (records, errors) = crowd(&log, 6, 6, 1 << 20);
            assert_eq!(errors.len(), 12);
            assert!(
                errors.iter().all(|error| matches!(error, Error::Unconfirmed { .. } | Error::Stopped { .. }))
            );
            assert!(open(&cut_power(&disk)).1.starts_with(&records));
        }
    });
}

#[test]
fn a_spare_that_could_not_be_made_is_tried_again() {
    let (disk, log) = create(&small().background(true));
    eventually(|| log.spare_bytes() > 0);
    disk.set_capacity(disk.used_bytes());
    confirm_blocks(&log, 5);
    disk.plan(0, Fault::Error(ErrorKind::StorageFull));
    eventually(|| !disk.fault_is_planned());
    disk.set_capacity(u64::MAX);
    eventually(|| log.spare_bytes() > 0);
}

#[test]
fn an_append_that_nobody_waits_for_reaches_the_disk() {
    let folder = folder();
    let (log, _) = open_at(folder.path(), &threaded());
    // The pauses find the flusher ticking, and asleep.
    for pause_ms in [0, 0, 1, 3, 5, 50] {
        thread::sleep(Duration::from_millis(pause_ms));
        let (records, end) = append(&log, vec![payload(pause_ms, 100)]).unwrap();
        eventually(|| log.durable() >= end);
        assert_readable(&log, &records);
    }
}

#[test]
fn an_idle_log_marks_its_last_frame_as_confirmed() {
    let (folder, crashed) = (folder(), folder());
    let (log, _) = open_at(folder.path(), &threaded());
    let (records, end) = append(&log, vec![payload(0, 100)]).unwrap();
    eventually(|| log.durable() > end && log.spare_bytes() > 0);

    let (name, offset) = (file_of(&log, end), records[0].0.offset() as usize);
    let mut files = files_at(folder.path());
    files.get_mut(&name).unwrap()[offset + 50] ^= 1;
    files.iter().for_each(|(name, bytes)| fs::write(crashed.path().join(name), bytes).unwrap());
    let error = threaded().recover(crashed.path()).unwrap().finish().unwrap_err();
    assert_eq!(damage(error), (name, offset));
}

#[test]
fn an_idle_log_does_no_more_io_after_its_mark() {
    let (disk, log) = create(&threaded());
    let (_, end) = append(&log, vec![payload(0, 100)]).unwrap();
    eventually(|| log.durable() > end && log.spare_bytes() > 0);
    let before = disk.operations();
    thread::sleep(Duration::from_millis(1500));
    assert_eq!(disk.operations(), before);
}

#[test]
fn a_close_amid_appends_keeps_each_that_it_did_not_refuse() {
    without_hanging(|| {
        for frames in 0..30 {
            let folder = folder();
            let log = Arc::new(open_at(folder.path(), &threaded()).0);
            let (records, errors) = thread::scope(|scope| {
                let crowd = scope.spawn(|| crowd(&log, 4, 4, 1 << 20));
                eventually(|| log.durable() >= Position::new(1, frames * 4096));
                log.close().unwrap();
                crowd.join().unwrap()
            });
            assert!(errors.iter().all(|error| matches!(error, Error::Closed)), "{errors:?}");
            assert_same(&open_at(folder.path(), &threaded()).1, &records);
        }
    });
}

#[test]
fn a_close_amid_maintenance_leaves_nothing_at_work_in_an_unlocked_directory() {
    without_hanging(|| {
        let options = Options::new().segment_bytes(1 << 20).background(false);
        for _ in 0..30 {
            let (disk, log) = create(&options);
            thread::scope(|scope| {
                let before = disk.operations();
                scope.spawn(|| log.maintain());
                while disk.operations() < before + 2 {
                    thread::yield_now();
                }
                log.close().unwrap();
                let _lock = loop {
                    if let Some(lock) = restante_wal::disk::Disk::lock(&disk).unwrap() {
                        break lock;
                    }
                };
                let unlocked = disk.operations();
                thread::sleep(Duration::from_millis(5));
                assert_eq!(disk.operations(), unlocked);
            });
        }
    });
}

#[test]
fn a_read_that_races_a_release_gives_the_record_or_out_of_range() {
    without_hanging(|| {
        let folder = folder();
        let (log, _) = open_at(folder.path(), &small().background(true));
        let body = |position: Position| payload(position.into(), 1000);
        let latest = AtomicU64::new(0);
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for _ in 0..300 {
                    let position = Position::new(log.end().segment() + 1, 44);
                    let (records, end) = append(&log, vec![body(position), vec![0; 13_000]]).unwrap();
                    log.commit(end).wait().unwrap();
                    if records[0].0 == position {
                        latest.store(position.into(), SeqCst);
                    }
                    log.publish(&[], &[end.segment() - 1]).unwrap();
                }
            });
            let mut reader = log.reader();
            while !writer.is_finished() {
                let position = Position::from(latest.load(SeqCst));
                match reader.read(position) {
                    Ok(payload) => assert!(payload == body(position)),
                    Err(error) => assert!(matches!(error, Error::OutOfRange { .. }), "{error}"),
                }
            }
        });
        assert_ne!(latest.into_inner(), 0);
    });
}
