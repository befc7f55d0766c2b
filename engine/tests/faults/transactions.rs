//! Transactions under power cuts.

use std::time::Duration;

use restante::simulation::Fault;
use restante::{Message, QueueOptions, Result};

use crate::support::*;

/// Moves ten messages from "in" to both "left" and "right", and counts them under a key.
fn forward(rig: &Rig, moved: usize) -> Result<()> {
    let (mut transaction, receiver) = (rig.store.transaction(), rig.store.queue("in")?.receiver("worker"));
    for delivery in rig.wait(transaction.receive_batch(&receiver, 10, Duration::ZERO))? {
        for name in ["left", "right"] {
            let copy = Message::new(delivery.body().clone()).message_id(delivery.id().to_string());
            transaction.send(&rig.store.queue(name)?, copy);
        }
    }
    transaction.put("moved", (moved + 10).to_string());
    rig.wait(transaction.commit()).map(drop)
}

#[test]
fn a_commit_is_all_or_nothing_wherever_the_power_goes() {
    let rig = Rig::new();
    let detecting = QueueOptions::new().duplicate_window(Duration::from_secs(3600));
    rig.wait(rig.store.create_queue("left", detecting)).unwrap();
    rig.queue("right");
    let sent = rig.send(&rig.queue("in"), 40, 2500);
    let prepared = rig.close();
    let bodies =
        |contents: &[(u64, restante::Bytes)]| Vec::from_iter(contents.iter().map(|(_, body)| body.clone()));
    for attempt in 0.. {
        let rig = Rig::open(prepared.duplicate(attempt), small(), Threads::Without).unwrap();
        rig.disk.plan(attempt / 3, Fault::PowerCut);
        let confirmed =
            10 * (0..4).take_while(|round| (forward(&rig, 10 * round).is_ok(), rig.breathe()).0).count();
        let was_cut = rig.disk.has_crashed();
        let rig = rig.crash();
        let moved = rig.wait(rig.store.keys().get("moved")).unwrap();
        let moved: usize = moved.map_or(0, |moved| str::from_utf8(&moved).unwrap().parse().unwrap());
        assert!([confirmed, confirmed + 10].contains(&moved));
        assert_same(&contents(&rig.queue("in")), &sent[moved..]);
        for name in ["left", "right"] {
            assert!(bodies(&contents(&rig.queue(name))) == bodies(&sent[..moved]), "{name}");
        }
        let again = sent.iter().map(|(id, _)| Message::new("").message_id(id.to_string()));
        let again = rig.wait(rig.queue("left").send_batch(again)).unwrap();
        assert_eq!(again.iter().filter(|sent| sent.duplicate).count(), moved);
        if !was_cut {
            return assert_eq!(moved, 40);
        }
    }
}

#[test]
fn an_aborted_first_transaction_leaves_only_the_next() {
    let mut rig = Rig::new();
    for round in 1..=8 {
        let (queue, mut aborted, mut committed) =
            (rig.queue("orders"), rig.store.transaction(), rig.store.transaction());
        aborted.send(&queue, Message::new(noise(10)));
        rig.wait(aborted.abort()).unwrap();
        committed.send(&queue, Message::new(noise(40_000)));
        rig.wait(committed.commit()).unwrap();
        rig = rig.crash();
        let sizes = Vec::from_iter(contents(&rig.queue("orders")).iter().map(|(_, body)| body.len()));
        assert_eq!(sizes, vec![40_000; round]);
    }
}
