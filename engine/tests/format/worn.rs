//! A store that has met trouble: compaction has given up a body, and a trigger has left a message unfinished.

use std::assert_matches;
use std::sync::mpsc;

use restante::simulation::{self, SimulatedDisk};
use restante::{
    Error, Filter, ManualClock, Message, Options, Queue, QueueOptions, Receive, StoreFiles, StoredMessage,
    TriggerOptions,
};

use crate::script::flip_a_bit_of;
use crate::support::*;

/// The bodies of a retrieving trigger's first calls.
fn calls(queue: &Queue, filter: &str, count: usize) -> Vec<restante::Bytes> {
    let (seen, calls) = mpsc::channel();
    let handler = move |message: &StoredMessage, _: &mut _| Ok(seen.send(message.body().clone())?);
    let options = TriggerOptions::retrieve().serialized().filter(Filter::sql(filter).unwrap());
    let _trigger = queue.trigger("watcher", options, handler).unwrap();
    calls.iter().take(count).collect()
}

#[test]
#[ignore = "it writes the fixtures"]
fn make_the_worn_store() {
    let disk = SimulatedDisk::seeded(5);
    let options = Options::new().segment_bytes(64 << 10).cache_bytes(0).clock(ManualClock::new(born()));
    let store = simulation::open_on(&options, disk.clone()).unwrap();
    let [harmed, watched] =
        ["harmed", "watched"].map(|name| store.create_queue(name, QueueOptions::new()).done());
    harmed.send_batch(["given up!", "whole"].map(Message::new)).done();
    flip_a_bit_of(&disk, "given up");
    harmed.receiver("worker").receive(NOW).done().unwrap().release().done();

    watched.send_batch(["held", "held too", "passed over", "finished"].map(Message::new)).done();
    let _held = watched.receiver("worker").receive_batch(2, NOW).done();
    assert_eq!(calls(&watched, "sys.body <> 'passed over'", 1), ["finished"]);

    (0..6).for_each(|_| store.keys().put("filler", [0; 50_000]).done());
    store.keys().delete("filler").done();
    store.compact().done();
    store.close().unwrap();
    save("worn", &files_on(&disk));
}

#[test]
fn a_body_that_was_given_up_stays_damaged_and_its_neighbour_whole() {
    let folder = folder_with(&load("worn"));
    let report = StoreFiles::new(&folder).verify().unwrap();
    assert_eq!(Vec::from_iter(report.losses.iter().map(ToString::to_string)), ["message 1 of harmed"]);
    assert!(report.damage[0].to_string().contains("compaction left out"), "{report:?}");

    let store = soon_after().open(&folder).unwrap();
    let harmed = store.queue("harmed").unwrap();
    let receiver = harmed.receiver("test");
    assert_matches!(
        receiver.receive_id(&harmed, 1, Receive::new()).wait(),
        Err(Error::MessageDamaged { .. })
    );
    assert_eq!(receiver.receive(NOW).done().unwrap().body(), "whole");
}

#[test]
fn a_trigger_takes_up_what_it_had_not_finished_and_nothing_else_that_it_had_seen() {
    let folder = folder_with(&load("worn"));
    let store = soon_after().open(&folder).unwrap();
    let watched = store.queue("watched").unwrap();
    watched.send(Message::new("new")).done();
    assert_eq!(calls(&watched, "1 = 1", 3), ["held", "held too", "new"]);
}
