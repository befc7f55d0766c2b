//! What a salvage makes of each kind of loss.

use std::assert_matches;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use restante::simulation::{self, Disk, SimulatedDisk};
use restante::{Cause, DeadLetterReason, Error, Loss, Message, QueueOptions, Redrive, Report};

use crate::harm::specimen::{Specimen, holdings};
use crate::support::*;
use crate::watched::Watched;

/// Flips a bit in the record of the last event whose words have that text.
fn damage_event(disk: &SimulatedDisk, text: &str) {
    let mut found = None;
    let look = |entry: restante::Result<restante::LogEntry>| {
        found = entry.ok().filter(|entry| entry.text.contains(text)).or(found.take());
        std::ops::ControlFlow::Continue(())
    };
    simulation::files(disk.clone()).dump(look).unwrap();
    let entry = found.unwrap();
    disk.edit(entry.file.file_name().unwrap().to_str().unwrap(), |bytes| {
        bytes[entry.offset as usize + 10] ^= 1
    });
}

fn salvage(disk: &SimulatedDisk) -> (Report, Rig) {
    let copy = SimulatedDisk::new(0);
    let report = simulation::salvage(&simulation::files(disk.clone()), &copy).unwrap();
    (report, Rig::open(copy, small(), Threads::Without).unwrap())
}

/// Its segments are large, so that no checkpoint is written.
fn unsaved() -> Rig {
    Rig::open(SimulatedDisk::new(0), small().segment_bytes(32 << 20), Threads::Without).unwrap()
}

#[test]
fn a_damaged_body_is_listed_traced_and_can_be_sent_again() {
    let rig = unsaved();
    let options = QueueOptions::new().duplicate_window(Duration::from_hours(1));
    let (orders, bodies) =
        (rig.store.create_queue("orders", options).wait().unwrap(), [noise(99), noise(99), noise(99)]);
    let message = |index: usize| Message::new(bodies[index].clone()).message_id(format!("order-{index}"));
    orders.send_batch((0..3).map(message)).wait().unwrap();
    let disk = rig.close();
    names(&disk, "segment").iter().for_each(|name| {
        disk.edit(name, |bytes| find(bytes, &bodies[1]).into_iter().for_each(|offset| bytes[offset] ^= 1))
    });

    let (report, rig) = salvage(&disk);
    assert_eq!(Vec::from_iter(report.losses.iter().map(Loss::to_string)), ["message 2 of orders"]);
    assert_same(&contents(&rig.queue("orders")), &[(1, bodies[0].clone()), (3, bodies[2].clone())]);
    let story = rig.store.trace(2).wait().unwrap().stories.remove(0);
    assert_eq!(Vec::from_iter(story.events.iter().map(|event| event.cause)), [Cause::Sent, Cause::Lost]);
    let again = rig.queue("orders").send_batch((0..2).map(message)).wait().unwrap();
    assert!(again[0].duplicate && !again[1].duplicate);
}

#[test]
fn a_lost_completion_brings_its_message_back_and_later_ones_hold() {
    let rig = unsaved();
    let sent = rig.send(&rig.queue("orders"), 4, 50);
    rig.lock(&rig.queue("orders"), 3).iter().for_each(|delivery| delivery.complete().wait().unwrap());
    let disk = rig.close();
    damage_event(&disk, "1 in \"orders\", locked -> gone");
    assert_matches!(simulation::open(&small(), &disk), Err(Error::Damaged { .. }));

    let (report, rig) = salvage(&disk);
    assert!(
        matches!(&report.losses[..], [Loss::Changes { ids, .. }] if ids.is_empty()),
        "{:?}",
        report.losses
    );
    assert_same(&contents(&rig.queue("orders")), &[sent[0].clone(), sent[3].clone()]);
}

#[test]
fn bodies_whose_send_is_lost_become_dead_letters_that_can_be_redriven() {
    let rig = unsaved();
    let (lost, later) = (rig.send(&rig.queue("orders"), 2, 50), rig.send(&rig.queue("orders"), 1, 50));
    let disk = rig.close();
    damage_event(&disk, "1-2 in");

    let (report, rig) = salvage(&disk);
    assert!(
        matches!(&report.losses[..], [Loss::Changes { ids, .. }] if *ids == (1..3))
            && report.dead_lettered == 2
    );
    let first = rig.store.dead_letters().peek().wait().unwrap().unwrap();
    assert_eq!(first.dead_lettered().unwrap().reason, &DeadLetterReason::Salvaged);
    assert_matches!(
        rig.wait(rig.store.dead_letters().redrive(Redrive::all())),
        Err(Error::NotAllowed { .. })
    );
    assert_eq!(rig.wait(rig.store.dead_letters().redrive(Redrive::all().to("orders"))).unwrap(), 2);
    let bodies = |contents: Contents| Vec::from_iter(contents.into_iter().map(|(_, body)| body));
    assert!(bodies(rig.drain(&rig.queue("orders"), 9)) == bodies([later, lost].concat()));
    assert!(rig.store.trace(1).wait().unwrap().to_string().contains("history has ended"));
}

#[test]
fn a_purge_does_not_take_what_a_lost_move_had_saved_from_it() {
    let rig = unsaved();
    let orders = rig.queue("orders");
    let sent = rig.send(&orders, 1, 50);
    rig.lock(&orders, 1)[0].dead_letter("bad", "").wait().unwrap();
    rig.send(&orders, 1, 50);
    orders.purge().wait().unwrap();
    let disk = rig.close();
    damage_event(&disk, "rejected");

    let (_, rig) = salvage(&disk);
    assert_same(&contents(&rig.store.dead_letters()), &sent);
    assert_same(&contents(&rig.queue("orders")), &[]);
}

#[test]
fn a_queue_whose_creation_is_lost_keeps_its_messages_under_another_name() {
    let rig = unsaved();
    let sent = rig.send(&rig.queue("orders"), 2, 50);
    let disk = rig.close();
    damage_event(&disk, "created");

    let (report, rig) = salvage(&disk);
    assert_eq!(report.stand_ins, ["salvaged-1"]);
    assert_same(&contents(&rig.queue("salvaged-1")), &sent);
}

#[test]
fn a_topic_whose_creation_is_lost_comes_back_with_its_subscriptions() {
    let rig = unsaved();
    let topic = rig.store.create_topic("news", QueueOptions::new()).wait().unwrap();
    topic.subscribe("all", None, QueueOptions::new()).wait().unwrap();
    let sent = rig.send(&rig.queue("news"), 2, 50);
    let disk = rig.close();
    damage_event(&disk, "\"news\" created");

    let (report, rig) = salvage(&disk);
    assert_eq!(report.stand_ins, ["news"]);
    let later = rig.send(&rig.queue("news"), 1, 50);
    assert_same(&contents(&rig.queue("news/all")), &[sent, later].concat());
}

#[test]
fn a_damaged_length_costs_one_message_even_among_bodies_that_look_like_records() {
    let rig = unsaved();
    let body = |_| Vec::from_iter((0..4096).flat_map(|_| fastrand::u32(..20_000).to_le_bytes()));
    let bodies = Vec::from_iter((0..10).map(body));
    rig.queue("orders").send_batch(bodies.iter().cloned().map(Message::new)).wait().unwrap();
    let disk = rig.close();
    for name in names(&disk, "segment") {
        disk.edit(&name, |bytes| find(bytes, &bodies[3]).into_iter().for_each(|body| bytes[body - 9] ^= 1));
    }
    let (report, _) = salvage(&disk);
    assert_eq!(Vec::from_iter(report.losses.iter().map(Loss::to_string)), ["message 4 of orders"]);
}

#[test]
fn a_lost_pack_takes_few_reads_however_many_messages_it_had() {
    let (rig, backup) = (unsaved(), SimulatedDisk::new(0));
    rig.send(&rig.queue("orders"), 2000, 10);
    assert!(simulation::backup(&simulation::files(rig.close()), &backup).unwrap().is_sound());
    names(&backup, "queued").iter().for_each(|name| backup.remove(name).unwrap());
    let reads = AtomicU32::new(0);
    let files = simulation::files(Watched::new(&backup, move |_, _| {
        assert!(reads.fetch_add(1, Relaxed) < 500);
        Ok(())
    }));
    assert_eq!(files.verify().unwrap().losses[0].to_string(), "messages 1 to 2000 of orders");
}

#[test]
fn without_an_id_table_or_without_any_checkpoint_no_body_is_lost() {
    let (specimen, backup) = (Specimen::grow(1), SimulatedDisk::new(0));
    assert!(simulation::backup(&simulation::files(specimen.disk.clone()), &backup).unwrap().is_sound());
    let used_backup = Rig::open(backup.duplicate(0), small(), Threads::Without).unwrap().close();
    let (original, checkpoint) = (&specimen.disk, "checkpoint");
    for (disk, extension) in
        [(original, "ids"), (original, checkpoint), (&backup, checkpoint), (&used_backup, checkpoint)]
    {
        let disk = disk.duplicate(0);
        names(&disk, extension).iter().for_each(|name| disk.remove(name).unwrap());
        let (report, rig) = salvage(&disk);
        assert!(!report.is_sound() && report.losses.is_empty() == (extension == "ids"));
        let held = holdings(&rig.store);
        for ((queue, id), body) in &specimen.holdings {
            assert!(held.iter().any(|((_, other), saved)| (other, saved) == (id, body)), "{id} of {queue}");
        }
    }
}

#[test]
fn a_store_in_use_and_a_directory_with_a_store_are_refused() {
    let (rig, other) = (Rig::new(), Rig::new().close());
    let (original, before) = (simulation::files(rig.disk.clone()), files(&other));
    assert_matches!(simulation::salvage(&original, &SimulatedDisk::new(0)), Err(Error::InUse { .. }));
    assert_matches!(simulation::backup(&original, &other), Err(Error::StoreExists { .. }));
    assert!(files(&other) == before);
}
