//! What a later release has written is refused in so many words, and nothing changes.

use std::ops::ControlFlow;

use restante::driven::{Command, Driven, Time};
use restante::{Envelope, Error, Receipt, Result, StoreFiles};

use crate::by_hand::{MANIFESTS, Manifest, seal_manifest};
use crate::support::*;
use crate::{inventory, transfer};

/// The store with version 2 in one copy of the manifest, in the other, and in the root.
fn newer_stores(fixture: &str) -> [Files; 3] {
    let root = Manifest::of(&load(fixture)).root_offset;
    [(&MANIFESTS[..1], 12), (&MANIFESTS[1..], 12), (&MANIFESTS[..], root)].map(|(copies, offset)| {
        let mut files = load(fixture);
        for name in copies {
            let manifest = files.get_mut(*name).unwrap();
            manifest[offset] = 2;
            seal_manifest(manifest);
        }
        files
    })
}

#[track_caller]
fn assert_asks_for_an_upgrade<T>(outcome: Result<T>) -> Error {
    let Err(error) = outcome else { panic!("it was taken") };
    assert!(error.to_string().ends_with("; upgrade"), "{error}");
    error
}

#[test]
fn a_newer_store_is_refused_by_every_way_in() {
    for files in ["compacted", "driven"].into_iter().flat_map(newer_stores) {
        let folder = folder_with(&files);
        let (outside, target) = (StoreFiles::new(&folder), folder.path().join("copy"));
        for outcome in [
            soon_after().create(true).open(&folder).map(drop),
            soon_after().read_only(true).open(&folder).map(drop),
            soon_after().open_driven(&folder).map(drop),
            outside.verify().map(drop),
            outside.backup(&target).map(drop),
            outside.salvage(&target).map(drop),
            outside.dump(|_| ControlFlow::Break(())),
        ] {
            let error = assert_asks_for_an_upgrade(outcome);
            assert!(matches!(error, Error::NewerFormat { found: 2, supported: 1, .. }), "{error}");
        }
        assert!(!target.exists() && files_in(folder.path()) == files);
    }
}

/// As `docs/format.md` has it.
fn snapshot_of(files: &Files, version: u8) -> Vec<u8> {
    let kinds = ["manifest", "segment", "checkpoint", "ids", "queued", "journal", "deadletters", "history"];
    let mut snapshot = [&b"restante snapshot"[..], &[version]].concat();
    for (index, kind) in kinds.iter().enumerate().rev() {
        for (name, bytes) in files.iter().filter(|(name, _)| name.ends_with(kind)) {
            let (number, size) = (name[..8].parse::<u32>().unwrap(), bytes.len() as u64);
            snapshot.extend(sealed(&[&[index as u8 + 1], &number.to_le_bytes(), &size.to_le_bytes(), bytes]));
        }
    }
    [snapshot, vec![0]].concat()
}

#[test]
fn a_newer_snapshot_or_one_of_a_newer_store_leaves_no_store() {
    let (files, folder) = (load("compacted"), folder_with(&Files::new()));
    let of_newer_stores = newer_stores("compacted").map(|files| snapshot_of(&files, 1));
    for snapshot in of_newer_stores.into_iter().chain([snapshot_of(&files, 2)]) {
        assert_asks_for_an_upgrade(Driven::restore(&snapshot[..], &folder));
        assert!(files_in(folder.path()).is_empty());
    }
    Driven::restore(&snapshot_of(&files, 1)[..], &folder).unwrap();
    assert!(files_in(folder.path()) == files);
}

#[test]
fn a_newer_command_does_not_even_run_the_timers() {
    let folder = folder_with(&load("driven"));
    let store = soon_after().open_driven(&folder).unwrap();
    let (late, applied) = (Time::new(BORN_MILLIS + (1 << 32), 1 << 32), store.applied());
    let mut command = Command::tick().to_bytes();
    command[0] = 2;
    assert_asks_for_an_upgrade(store.apply(applied + 1, late, &command));
    assert_eq!(
        (store.applied(), store.view().queue("jobs").unwrap().stats().done().held.locked),
        (applied, 1)
    );
    assert_reads(&inventory::contents(&store.view()), "driven-contents.txt");
}

#[test]
fn a_newer_envelope_or_receipt_is_told_from_a_damaged_one() {
    assert_asks_for_an_upgrade(Envelope::from_bytes(&sealed(&[b"E\x02anything"])));
    assert_asks_for_an_upgrade(Receipt::from_bytes(&sealed(&[b"R\x02anything"])));
    let mut damaged = transfer::letter(0);
    damaged[1] = 2;
    assert!(Envelope::from_bytes(&damaged).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn an_unknown_flag_is_refused_and_not_passed_over() {
    assert!(
        Envelope::from_bytes(&transfer::letter(1 << 21)).unwrap_err().to_string().contains("unknown flag")
    );
}

#[test]
fn an_unknown_kind_of_record_event_or_cause_stops_an_open_and_changes_nothing() {
    let events = |event: &[u8]| [&[2][..], &BORN_MILLIS.to_le_bytes()[..7], event].concat();
    let unknown_causes = [23, 25, 26, 27, 28, 29, 42].map(|cause| events(&[1, 4, 0, 0, 0, cause, 0, 0]));
    for record in [b"\x03new".to_vec(), events(&[7, 0])].into_iter().chain(unknown_causes) {
        let (folder, mut batch) = (folder_with(&load("compacted")), restante_wal::Batch::new());
        let log = restante_wal::Options::new().recover(folder.path()).unwrap().finish().unwrap();
        batch.push(&record);
        log.append(&batch).and_then(|_| log.close()).unwrap();
        let files = files_in(folder.path());
        assert!(matches!(soon_after().open(&folder), Err(Error::Damaged { .. })), "{record:?}");
        assert!(files_in(folder.path()) == files);
    }
}
