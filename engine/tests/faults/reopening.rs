//! Every old message can be read, whatever its size and whatever the settings are now.

use std::assert_matches;

use restante::simulation::SimulatedDisk;
use restante::{Delivery, Error, QueueOptions, Settlement};

use crate::support::*;

#[test]
fn another_segment_size_keeps_every_message() {
    let (mut disk, mut sent) = (SimulatedDisk::new(0), Vec::new());
    for segment_bytes in [256 << 10, 0, u32::MAX, 100_000, 2 << 20, 64 << 10] {
        let rig = Rig::open(disk, small().segment_bytes(segment_bytes), Threads::Without).unwrap();
        let queue = rig.queue("orders");
        assert_same(&contents(&queue), &sent);
        for bytes in [100, 30_000, 700_000] {
            sent.extend(rig.send(&queue, 1, bytes));
            rig.pass_segments(8);
        }
        rig.compact();
        disk = rig.close();
    }
}

#[test]
fn a_lower_quota_size_limit_or_disk_limit_binds_only_new_sends() {
    let rig = Rig::new();
    let sent = Vec::from_iter((0..40).flat_map(|_| rig.send(&rig.queue("orders"), 1, 100_000)));
    rig.queue("orders").set_options(QueueOptions::new().max_messages(2)).wait().unwrap();
    let options = small().max_message_bytes(1000).max_disk_bytes(2 << 20);
    let rig = Rig::open(rig.close(), options, Threads::Without).unwrap();
    let queue = rig.queue("orders");
    assert_matches!(rig.try_send(&queue, 1, 1001), Err(Error::LimitExceeded { .. }));
    assert_matches!(rig.try_send(&queue, 1, 10), Err(Error::StoreFull { .. }));
    assert_same(&rig.drain(&queue, 3), &sent);
    rig.compact();
    assert_matches!(rig.try_send(&queue, 3, 10), Err(Error::QueueFull { .. }));
    rig.send(&queue, 2, 1000);
}

#[test]
fn bodies_of_every_size_make_the_round_trip_and_again_as_dead_letters() {
    let limit = 1 << 20;
    let rig = Rig::open(SimulatedDisk::new(0), small().max_message_bytes(limit), Threads::Without).unwrap();
    let queue = rig.queue("orders");
    let sizes = [0, 1, 4095, 4096, 4097, 32_768, 65_536, 200_000, limit];
    let sent = Vec::from_iter(sizes.into_iter().flat_map(|bytes| rig.send(&queue, 1, bytes)));
    assert_matches!(rig.try_send(&queue, 1, limit + 1), Err(Error::LimitExceeded { .. }));

    let rig = rig.crash();
    assert_same(&contents(&rig.queue("orders")), &sent);
    let deliveries = rig.lock(&rig.queue("orders"), 100);
    let rejection = Settlement::dead_letter("r".repeat(255), "d".repeat(4096));
    rig.store.settle_batch(deliveries.iter().map(Delivery::token), rejection).wait().unwrap();
    rig.pass_segments(10);
    rig.compact();
    assert!(rig.space().dead_letter_packs > 0);
    let rig = rig.crash();
    assert_same(&rig.drain(&rig.queue("orders/$deadletter"), 2), &sent);
}
