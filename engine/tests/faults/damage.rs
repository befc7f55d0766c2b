//! Bad bytes in a body, or in what leads to it.

use std::assert_matches;

use restante::simulation::{self, Disk, Fault, SimulatedDisk};
use restante::{Error, Receive};

use crate::support::*;

fn flip_a_bit_of(disk: &SimulatedDisk, extension: &str, body: &[u8]) -> String {
    let flip = |bytes: &mut Vec<u8>| find(bytes, body).map(|offset| bytes[offset + 20] ^= 1).is_some();
    names(disk, extension).into_iter().find(|name| disk.edit(name, flip)).unwrap()
}

fn assert_the_head_is_set_aside(rig: Rig, extension: &str, sent: &Contents) {
    let name = flip_a_bit_of(&rig.disk, extension, &sent[0].1);
    let rig = rig.crash();
    let queue = rig.queue("orders");
    assert_same(&rig.drain(&queue, 1), &sent[1..]);
    let names_both =
        |error: &Error| error.to_string().contains(&name) && error.to_string().contains("message 1 ");
    assert!(rig.reports.any(|error| matches!(error, Error::MessageDamaged { .. }) && names_both(error)));

    // It must neither stop compaction, nor keep its file, nor come back.
    rig.pass_segments(30);
    rig.compact();
    assert_eq!(names(&rig.disk, "ids"), [""; 0]);
    assert!(rig.space().queue_packs < 4096 + sent[0].1.len() as u64, "{:?}", rig.space());
    assert!(rig.space().log <= 4 * SEGMENT_BYTES, "{:?}", rig.space());
    let rig = rig.crash();
    let queue = rig.queue("orders");
    assert_eq!(queue.stats().wait().unwrap().held.damaged, 1);
    let by_id = queue.receiver("test").receive_id(&queue, sent[0].0, Receive::new()).wait();
    assert_matches!(by_id, Err(Error::MessageDamaged { .. }));

    let losses = simulation::files(rig.disk.clone()).verify().unwrap().losses;
    assert_eq!(Vec::from_iter(losses.iter().map(ToString::to_string)), ["message 1 of orders"]);
    assert!(queue.make_ready(sent[0].0).wait().unwrap());
    assert_same(&rig.drain(&queue, 1), &[]);
    assert!(rig.reports.any(|error| error.to_string().contains(".queued is damaged")));

    queue.remove(sent[0].0).wait().unwrap();
    rig.compact();
    assert_eq!(rig.space().queue_packs, 0);
}

#[test]
fn a_damaged_body_in_a_segment_is_set_aside_and_those_behind_it_flow() {
    let rig = Rig::new();
    let sent = rig.send(&rig.queue("orders"), 60, 1000);
    rig.pass_segments(5);
    assert_the_head_is_set_aside(rig, "segment", &sent);
}

#[test]
fn a_damaged_body_in_the_log_that_an_open_replays_is_set_aside_too() {
    let rig = Rig::new();
    let sent = rig.send(&rig.queue("orders"), 3, 100);
    simulation::tick(&rig.store).unwrap();
    assert_the_head_is_set_aside(rig, "segment", &sent);
}

#[test]
fn a_damaged_directory_of_a_pack_or_an_id_table_is_reported_and_costs_nothing() {
    for (extension, count) in [("ids", 60), ("queued", 3)] {
        let rig = Rig::new();
        let sent = rig.send(&rig.queue("orders"), count, 1000);
        rig.pass_segments(5);
        let name = names(&rig.disk, extension).remove(0);
        rig.disk.edit(&name, |bytes| *bytes.iter_mut().rfind(|byte| **byte != 0).unwrap() ^= 0x80);
        let rig = rig.crash();
        assert_same(&rig.drain(&rig.queue("orders"), 10), &sent);
        assert!(rig.reports.any(|error| error.to_string().contains(&name)));
    }
}

#[test]
fn an_id_table_that_is_damaged_unreadable_short_or_gone_is_reported_and_costs_nothing() {
    let harms: [fn(&SimulatedDisk, &str); 4] = [
        |disk, name| disk.edit(name, |bytes| bytes[10] ^= 1),
        |disk, name| disk.spoil(name, 0, true),
        |disk, name| disk.edit(name, Vec::clear),
        |disk, name| disk.remove(name).unwrap(),
    ];
    for harm in harms {
        let rig = Rig::new();
        let sent = rig.send(&rig.queue("orders"), 60, 1000);
        rig.pass_segments(5);
        let (name, disk) = (names(&rig.disk, "ids").remove(0), rig.disk.restart(Fault::PowerCut));
        harm(&disk, &name);
        let reader = Rig::open(disk.clone(), small().read_only(true), Threads::Without).unwrap();
        assert_same(&contents(&reader.queue("orders")), &sent);

        let rig = Rig::open(disk, small(), Threads::Without).unwrap();
        let queue = rig.queue("orders");
        rig.lock(&queue, 50).iter().for_each(|delivery| delivery.complete().wait().unwrap());
        assert!(rig.reports.any(|error| error.to_string().contains(&name)));
        rig.compact();
        assert!(simulation::files(rig.disk.clone()).verify().unwrap().is_sound());
        assert_same(&rig.drain(&queue, 10), &sent[50..]);
    }
}

#[test]
fn a_span_that_compaction_had_to_leave_goes_once_its_damaged_message_is_set_aside() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let sent = rig.send(&queue, 3, 1000);
    let name = flip_a_bit_of(&rig.disk, "segment", &sent[0].1);
    rig.pass_segments(5);
    rig.compact();
    assert!(rig.reports.any(|error| error.to_string().contains(&name)));
    assert_eq!(names(&rig.disk, "ids").len(), 1);

    rig.lock(&queue, 1)[0].release().wait().unwrap();
    rig.compact();
    assert_eq!(names(&rig.disk, "ids").len(), 0);
    assert_same(&rig.drain(&queue, 1), &sent[1..]);
}

#[test]
fn a_damaged_body_in_a_pack_is_set_aside_and_those_behind_it_flow() {
    let rig = Rig::new();
    // A pack is checked by the block, and each of these fills one.
    let mut sent = Vec::new();
    for _ in 0..3 {
        sent.extend(rig.send(&rig.queue("orders"), 1, 20_000));
        rig.pass_segments(2);
    }
    rig.compact();
    assert_the_head_is_set_aside(rig, "queued", &sent);
}

#[test]
fn a_bad_sector_sets_aside_only_the_messages_in_its_block_until_it_is_mended() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let sent = rig.send(&queue, 5, 10_000);
    let locate = |name: String| {
        rig.disk.edit(&name, |bytes| find(bytes, &sent[2].1)).map(|offset| (name, offset + 5000))
    };
    let (name, offset) = names(&rig.disk, "segment").into_iter().find_map(locate).unwrap();
    rig.disk.spoil(&name, offset, true);
    assert_same(&rig.drain(&queue, 10), &[&sent[..2], &sent[3..]].concat());
    assert_eq!(queue.stats().wait().unwrap().held.damaged, 1);

    rig.pass_segments(5);
    rig.compact();
    rig.disk.spoil(&name, offset, false);
    queue.make_ready(sent[2].0).wait().unwrap();
    assert_same(&rig.drain(&queue, 10), &sent[2..3]);
}

#[test]
fn a_bad_sector_in_a_manifest_copy_or_the_newest_checkpoint_is_reported_and_loses_nothing() {
    for (extension, newest) in [("manifest", false), ("manifest", true), ("checkpoint", true)] {
        let rig = Rig::new();
        let sent = rig.send(&rig.queue("orders"), 20, 1000);
        rig.pass_segments(5);
        let names = names(&rig.disk, extension);
        rig.disk.spoil(if newest { &names[names.len() - 1] } else { &names[0] }, 0, true);
        let rig = rig.crash();
        assert_same(&contents(&rig.queue("orders")), &sent);
        assert!(rig.reports.any(|error| error.to_string().contains(extension)));
    }
}

#[test]
fn a_damaged_body_is_given_up_only_on_request_and_with_a_report() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let sent = rig.send(&queue, 2, 1000);
    let name = flip_a_bit_of(&rig.disk, "segment", &sent[0].1);
    assert_same(&rig.drain(&queue, 1), &sent[1..]);
    let is_kept = || files(&rig.disk).get(&name).is_some_and(|bytes| find(bytes, &sent[0].1).is_some());
    let is_told = || rig.reports.any(|error| error.to_string().contains("compaction gives up"));
    rig.pass_segments(30);
    assert!(is_kept() && !is_told() && names(&rig.disk, "ids").len() == 1);

    rig.compact();
    assert!(is_told() && names(&rig.disk, "ids").is_empty());
}

#[test]
fn compaction_reports_the_damage_that_it_gets_round() {
    let rig = Rig::new();
    let queue = rig.queue("orders");
    let sent = rig.send(&queue, 60, 1000);
    rig.pass_segments(5);
    rig.lock(&queue, 50).iter().for_each(|delivery| delivery.complete().wait().unwrap());
    let name = names(&rig.disk, "ids").remove(0);
    rig.disk.edit(&name, |bytes| bytes[10] ^= 1);
    rig.compact();
    assert!(rig.reports.any(|error| error.to_string().contains(&name)));
    assert_same(&rig.drain(&queue, 10), &sent[50..]);
}
