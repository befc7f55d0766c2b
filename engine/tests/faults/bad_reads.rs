//! Reads that give other bytes than were written: once, or because another file is in the place.

use restante::simulation::{self, Fault, SimulatedDisk};

use crate::support::*;

/// Has a bad read befall each read of `work` in turn, in several ways.
fn at_every_read(disk: &SimulatedDisk, work: impl Fn(SimulatedDisk)) {
    for seed in 0..16 {
        for read in 0.. {
            let disk = disk.duplicate(seed << 16 | read);
            disk.plan(read, if seed == 0 { Fault::FailedRead } else { Fault::WrongRead });
            work(disk.clone());
            if disk.fault_is_planned() {
                break;
            }
        }
    }
}

#[test]
fn no_message_is_set_aside_for_one_bad_read() {
    let rig = Rig::new();
    let mut sent = rig.send(&rig.queue("orders"), 2, 1000);
    rig.pass_segments(3);
    rig.compact();
    assert!(rig.space().queue_packs > 0);
    sent.extend(rig.send(&rig.queue("orders"), 2, 1000));
    at_every_read(&rig.close(), |disk| {
        let rig = Rig::open(disk, small(), Threads::Without).unwrap();
        assert_same(&rig.drain(&rig.queue("orders"), 1), &sent);
    });
}

#[test]
fn an_open_that_passes_a_damaged_body_cuts_nothing_for_one_bad_read() {
    let rig = Rig::new();
    let sent = Vec::from_iter((0..3).flat_map(|_| rig.send(&rig.queue("orders"), 1, 1000)));
    let disk = rig.disk.restart(Fault::PowerCut);
    for name in names(&disk, "segment") {
        disk.edit(&name, |bytes| find(bytes, &sent[0].1).map(|offset| bytes[offset] ^= 1));
    }
    at_every_read(&disk, |disk| {
        // A refusal loses nothing.
        let store = simulation::open(&small(), &disk).or_else(|_| simulation::open(&small(), &disk)).unwrap();
        assert_eq!(store.queue("orders").unwrap().stats().wait().unwrap().held.total(), 3);
    });
}

#[test]
fn a_last_frame_is_not_cut_as_torn_where_a_damaged_checkpoint_vouches_for_it() {
    let rig = Rig::new();
    rig.pass_segments(3);
    let sent = rig.send(&rig.queue("orders"), 1, 30_000);
    let before = names(&rig.disk, "checkpoint");
    eventually(|| simulation::upkeep(&rig.store, || ()).is_ok() && names(&rig.disk, "checkpoint") != before);
    let disk = rig.disk.restart(Fault::PowerCut);
    disk.edit(&names(&disk, "checkpoint").pop().unwrap(), |bytes| bytes.fill(0));
    let wipe = |bytes: &mut Vec<u8>| find(bytes, &sent[0].1).map(|at| bytes[at / 4096 * 4096..].fill(0));
    let name = names(&disk, "segment").into_iter().find(|name| disk.edit(name, wipe).is_some()).unwrap();
    let error = simulation::open(&small(), &disk).unwrap_err().to_string();
    assert!(error.contains(&name) && error.contains("before its latest checkpoint"), "{error}");
    let report = simulation::files(disk).verify().unwrap();
    assert!(report.damage.iter().any(|found| found.to_string() == error) && !report.losses.is_empty());
}

#[test]
fn no_body_is_delivered_from_another_stores_pack_of_the_same_name_and_shape() {
    let [own, other] = [(); 2].map(|()| {
        let rig = Rig::new();
        rig.send(&rig.queue("orders"), 2, 1000);
        rig.pass_segments(3);
        rig.compact();
        rig.close()
    });
    let [name] = &names(&own, "queued")[..] else { panic!("there is not one pack") };
    own.edit(name, |bytes| bytes.copy_from_slice(&files(&other)[name]));
    let rig = Rig::open(own, small(), Threads::Without).unwrap();
    assert_same(&rig.drain(&rig.queue("orders"), 10), &[]);
    assert!(rig.reports.any(|error| error.to_string().contains(name)));
}
