//! What a checkpoint costs, what it saves a restart, and what happens when one is lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use restante::simulation::{self, Disk, Fault, SimulatedDisk};
use restante::{Error, Message};

use crate::support::*;
use crate::watched::{Io, Watched};

type Harm = fn(&SimulatedDisk, &str);

const HARMS: [Harm; 3] = [
    |disk, name| disk.edit(name, |bytes| bytes[9] ^= 1),
    |disk, name| disk.edit(name, Vec::clear),
    |disk, name| disk.remove(name).unwrap(),
];

/// A store with two checkpoints that share no file, and what its queue holds.
fn checkpointed() -> (SimulatedDisk, Contents) {
    let rig = Rig::open(SimulatedDisk::new(0), small().segment_bytes(1 << 20), Threads::Without).unwrap();
    let (kept, mut sent) = (rig.queue("kept"), Vec::new());
    for _ in 0..5 {
        sent.extend(rig.send(&kept, 3, 1000));
        rig.pass_segments(12);
    }
    let disk = rig.close();
    assert_eq!(names(&disk, "checkpoint").len(), 2);
    (disk, sent)
}

#[test]
fn a_damaged_emptied_or_removed_checkpoint_falls_back_to_the_one_before() {
    let (whole, sent) = checkpointed();
    for harm in HARMS {
        let disk = whole.duplicate(0);
        let newest = names(&disk, "checkpoint").pop().unwrap();
        harm(&disk, &newest);
        let rig = Rig::open(disk, small(), Threads::Without).unwrap();
        assert!(rig.reports.any(|error| error.to_string().contains(&newest)));
        assert_same(&contents(&rig.queue("kept")), &sent);

        rig.pass_segments(20);
        let rig = rig.crash();
        assert!(!rig.reports.any(|_| true), "the damage has been replaced");
        assert_same(&contents(&rig.queue("kept")), &sent);
    }
}

#[test]
fn with_both_checkpoints_lost_the_open_is_refused_and_deletes_nothing() {
    let (whole, _) = checkpointed();
    for harm in HARMS {
        let disk = whole.duplicate(0);
        names(&disk, "checkpoint").iter().for_each(|name| harm(&disk, name));
        let before = files(&disk);
        let error = simulation::open(&small(), &disk).unwrap_err();
        assert!(matches!(error, Error::Damaged { .. } | Error::Missing { .. }), "{error}");
        assert!(error.to_string().contains(".checkpoint") && files(&disk) == before);
    }
}

#[test]
fn a_checkpoint_writes_only_the_pages_that_have_changed_and_shares_none_with_the_last() {
    let rig = Rig::new();
    let backlog = rig.queue("backlog");
    for _ in 0..100 {
        let batch = (0..1000).map(|_| Message::new(noise(fastrand::usize(..40))));
        backlog.send_batch(batch).wait().unwrap();
    }
    rig.pass_segments(5);
    rig.compact();
    let (before, whole_bytes) = (files(&rig.disk), rig.space().checkpoints / 2);

    rig.lock(&backlog, 1)[0].complete().wait().unwrap();
    rig.send(&backlog, 1, 10);
    rig.pass_segments(5);
    let mut written = files(&rig.disk);
    written.retain(|name, _| name.ends_with("checkpoint") && !before.contains_key(name));
    assert!(!written.is_empty());
    assert!(written.values().all(|bytes| (bytes.len() as u64) < whole_bytes / 8), "of {whole_bytes}");
    let expected = contents(&backlog);
    let disk = rig.close();

    // The two checkpoints have no file in common, so either makes up for the other.
    assert!(names(&disk, "checkpoint").len() >= 4);
    for name in names(&disk, "checkpoint") {
        let disk = disk.duplicate(0);
        disk.remove(&name).unwrap();
        assert_same(
            &contents(&Rig::open(disk, small(), Threads::Without).unwrap().queue("backlog")),
            &expected,
        );
    }
}

#[test]
fn a_restart_reads_no_old_bodies() {
    let rig = Rig::new();
    let (backlog, mut sent) = (rig.queue("backlog"), Vec::new());
    for _ in 0..200 {
        sent.extend(rig.send(&backlog, 6, 10_000));
        rig.breathe();
    }
    let (disk, read_bytes) = (rig.disk.restart(Fault::PowerCut), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&read_bytes);
    let watched = Watched::new(&disk, move |_, io| {
        count.fetch_add(if let Io::Read(bytes) = io { bytes } else { 0 }, Relaxed);
        Ok(())
    });
    let store = simulation::open_on(&small(), watched).unwrap();
    assert!((read_bytes.load(Relaxed) as u64) < 6 * SEGMENT_BYTES, "{read_bytes:?} of 200 segments");
    assert_same(&contents(&store.queue("backlog").unwrap()), &sent);
}

#[test]
fn scattered_bodies_after_a_restart_share_the_reads_of_their_id_table() {
    let options = small().segment_bytes(1 << 20).cache_bytes(1 << 20);
    let rig = Rig::open(SimulatedDisk::new(0), options.clone(), Threads::Without).unwrap();
    let sent = Vec::from_iter((0..10).flat_map(|_| rig.send(&rig.queue("backlog"), 800, 100)));
    rig.pass_segments(40);
    let (disk, reads) = (rig.close(), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&reads);
    let watched = Watched::new(&disk, move |name, io| {
        count.fetch_add(usize::from(name.ends_with("ids") && matches!(io, Io::Read(_))), Relaxed);
        Ok(())
    });
    let store = simulation::open_on(&options, watched).unwrap();
    let (backlog, before) = (store.queue("backlog").unwrap(), reads.load(Relaxed));
    for (id, body) in sent.iter().step_by(300) {
        assert_eq!(backlog.peek_id(*id).wait().unwrap().body(), body);
    }
    // Each of the 27 is in a block of its own.
    assert!((1..=4).contains(&(reads.load(Relaxed) - before)), "{reads:?} less {before}");
}
