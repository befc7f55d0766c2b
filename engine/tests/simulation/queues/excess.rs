//! More than a trace lists. Seeded runs never get there, but a fuzzer that repeats a step does.

use std::time::Duration;

use fastrand::Rng;
use restante::simulation::SimulatedDisk;
use restante::{Cause, Find, Queue, QueueOptions, Receive, Trace};

use super::model::{Draft, Ending, LABEL};
use super::run::{Promise, Run};
use super::workload::sending;
use crate::lives::Subject;
use crate::machine::{Machine, answer};

fn begin() -> (Run, Queue) {
    let mut run = Run::new(Rng::with_seed(0), Machine::new(SimulatedDisk::new(0)));
    run.open().unwrap();
    let options = QueueOptions::new().duplicate_window(Duration::from_secs(60));
    let queue = answer(&run.store(), run.store().create_queue("a", options.clone())).unwrap();
    run.history.step(|model| model.define("a", options)).unwrap();
    (run, queue)
}

/// One batch, whose message ids take turns.
fn send(run: &mut Run, queue: &Queue, count: usize, message_ids: &[&'static str]) {
    let mut sends = sending::sends(run, queue, count);
    for (send, id) in sends.iter_mut().zip(message_ids.iter().cycle()) {
        send.draft = Draft { labelled: true, message_id: Some(id), ..Draft::default() };
    }
    let sent = queue.send_batch(sends.iter().map(|send| sending::message_of(&send.draft)));
    run.call(Promise::DurableIds, (sent, sending::ids), |model| model.send(&sends)).unwrap();
    run.wait_for_all().unwrap();
}

/// Compares the store with the model, live and after a crash.
fn compare(mut run: Run) -> Trace {
    run.compare_live().unwrap();
    run.crash();
    run.open().unwrap();
    answer(&run.store(), run.store().trace(Find::label(LABEL))).unwrap()
}

#[test]
fn a_story_admits_to_the_duplicates_that_it_leaves_out() {
    let (mut run, queue) = begin();
    (0..120).for_each(|_| send(&mut run, &queue, 2, &["m1"]));
    assert_eq!(compare(run).stories[0].omitted_events, 20);
}

#[test]
fn a_trace_admits_to_the_duplicates_that_were_only_counted() {
    let (mut run, queue) = begin();
    send(&mut run, &queue, 5000, &["m1", "m2"]);
    send(&mut run, &queue, 4, &["m3"]);
    assert!(compare(run).unlisted_sends > 3);
}

#[test]
fn a_long_story_has_the_send_and_the_latest_events_of_the_model() {
    let (mut run, queue) = begin();
    send(&mut run, &queue, 1, &["m1"]);
    for _ in 0..510 {
        let received = run.receivers[0].receive_id(&queue, 1, Receive::new());
        let delivery = answer(&run.store(), received).unwrap();
        answer(&run.store(), delivery.release()).unwrap();
        run.history.step(|model| {
            let numbers = model.lock("a", &[1], 0, None);
            model.settle(&numbers, &Ending::by(Cause::Released)).unwrap();
        });
    }
    assert_eq!(compare(run).stories[0].omitted_events, 20);
}
