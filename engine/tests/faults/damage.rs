//! Bad bytes in a body.

use restante::simulation::SimulatedDisk;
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

    // It must neither stop compaction nor come back after it.
    rig.pass_segments(30);
    rig.compact();
    assert!(rig.space().log <= 4 * SEGMENT_BYTES, "{:?}", rig.space());
    let rig = rig.crash();
    let queue = rig.queue("orders");
    assert_eq!(queue.stats().wait().unwrap().held.damaged, 1);
    let by_id = queue.receiver("test").receive_id(&queue, sent[0].0, Receive::new()).wait();
    assert!(matches!(by_id, Err(Error::MessageDamaged { .. })));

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
    restante::simulation::tick(&rig.store).unwrap();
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

    rig.disk.spoil(&name, offset, false);
    queue.make_ready(sent[2].0).wait().unwrap();
    assert_same(&rig.drain(&queue, 10), &sent[2..3]);
}

#[test]
fn a_bad_sector_in_a_manifest_copy_or_the_newest_checkpoint_loses_nothing() {
    for (extension, newest) in [("manifest", false), ("manifest", true), ("checkpoint", true)] {
        let rig = Rig::new();
        let sent = rig.send(&rig.queue("orders"), 20, 1000);
        rig.pass_segments(5);
        let names = names(&rig.disk, extension);
        rig.disk.spoil(if newest { &names[names.len() - 1] } else { &names[0] }, 0, true);
        assert_same(&contents(&rig.crash().queue("orders")), &sent);
    }
}
