//! A kernel that turns calls down, played by a seccomp filter on a thread of the test's own.

use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use restante_wal::disk::{Access, Disk, IoPath, SystemDisk};
use restante_wal::{Error, Position};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::support::*;

/// Runs `work` where `call` fails with `errno`: always, or when one of the rules matches.
/// The threads that it starts inherit the filter.
fn refusing<T: Send>(call: i64, rules: Vec<SeccompRule>, errno: i32, work: impl FnOnce() -> T + Send) -> T {
    let (refuse, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into());
    let filter =
        SeccompFilter::new([(call, rules)].into(), SeccompAction::Allow, refuse, architecture.unwrap());
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    thread::scope(|scope| {
        let filtered = scope.spawn(|| {
            seccompiler::apply_filter(&program).unwrap();
            work()
        });
        filtered.join().unwrap()
    })
}

/// Writes, reads and reopens, and says on which path that ran.
fn exercise(disk: SystemDisk) -> (IoPath, Vec<Record>) {
    let (disk, options) = (Arc::new(disk), small().background(true));
    let open = || replay_and_finish(options.recover_on(disk.clone()).unwrap()).unwrap();
    let (log, mut records) = open();
    records.extend([0, 4095, 4097, 65_536, 100, 13_000].map(|bytes| confirm(&log, payload(1, bytes))));
    assert_readable(&log, &records);
    log.close().unwrap();
    let (log, replayed) = open();
    assert_same(&replayed, &records);
    (log.directory().io_path(), records)
}

fn assert_opens_on_the_usual_path(path: &Path, records: &[Record]) {
    let (log, replayed) = open_at(path, &small());
    assert_same(&replayed, records);
    assert_readable(&log, records);
}

#[test]
fn every_io_path_reads_what_the_others_wrote() {
    let folder = folder();
    for (round, (direct, ring)) in
        [(true, true), (false, true), (true, false), (false, false)].iter().enumerate()
    {
        let allowed = IoPath { direct: *direct, ring: *ring };
        let (used, records) = exercise(SystemDisk::with_io_path(folder.path(), allowed));
        assert!(used.direct <= allowed.direct && used.ring <= allowed.ring);
        assert_eq!(records.len(), 6 * (round + 1));
    }
}

#[test]
fn o_direct_refused_at_open() {
    let (folder, flag) = (folder(), libc::O_DIRECT as u64);
    let direct =
        SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    let rules = vec![SeccompRule::new(vec![direct]).unwrap()];
    let (used, records) =
        refusing(libc::SYS_openat, rules, libc::EINVAL, || exercise(SystemDisk::new(folder.path())));
    assert!(!used.direct);
    assert_opens_on_the_usual_path(folder.path(), &records);
}

/// A filter cannot see a descriptor's flags, but an odd transfer draws the same EINVAL from the kernel.
#[test]
fn o_direct_refused_at_first_use() {
    for first_use_writes in [false, true] {
        let folder = folder();
        let path = folder.path().join("odd");
        fs::write(&path, b"abcdef").unwrap();
        let probe = fs::OpenOptions::new().write(true).custom_flags(libc::O_DIRECT).open(&path);
        let is_refused = probe.and_then(|file| file.write_at(b"b", 1)).is_err();

        let disk = SystemDisk::new(folder.path());
        let file = disk.open("odd", Access::Durable).unwrap();
        if first_use_writes {
            file.write_at(b"xyz", 1).unwrap();
        }
        let mut bytes = [0; 3];
        assert_eq!(file.read_at(&mut bytes, 1).unwrap(), 3);
        assert_eq!(&bytes, if first_use_writes { b"xyz" } else { b"bcd" });
        let (used, records) = exercise(disk);
        assert_eq!(used.direct, !is_refused);
        assert_opens_on_the_usual_path(folder.path(), &records);
    }
}

#[test]
fn io_uring_refused_at_setup_or_at_first_use() {
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter] {
        for errno in [libc::EPERM, libc::ENOSYS, libc::ENOMEM] {
            let folder = folder();
            let (used, records) = refusing(call, vec![], errno, || exercise(SystemDisk::new(folder.path())));
            assert!(!used.ring);
            assert_opens_on_the_usual_path(folder.path(), &records);
        }
    }
}

#[test]
fn fallocate_refused() {
    for errno in [libc::EOPNOTSUPP, libc::ENOSYS] {
        let folder = folder();
        let (_, records) =
            refusing(libc::SYS_fallocate, vec![], errno, || exercise(SystemDisk::new(folder.path())));
        assert_opens_on_the_usual_path(folder.path(), &records);
    }
}

#[test]
fn a_new_directory_is_not_used_unless_its_name_is_flushed() {
    let folder = folder();
    let disk = SystemDisk::new(folder.path().join("new/log"));
    let made = refusing(libc::SYS_fsync, vec![], libc::EIO, || disk.make());
    assert_eq!(made.unwrap_err().raw_os_error(), Some(libc::EIO));
}

#[test]
fn a_real_write_or_flush_that_fails_in_a_roll_over_confirms_nothing() {
    for call in [libc::SYS_pwrite64, libc::SYS_fdatasync, libc::SYS_fsync] {
        let folder = folder();
        let (log, _) = open_at(folder.path(), &small());
        let records = confirm_blocks(&log, 4);
        let outcome = refusing(call, vec![], libc::EIO, || try_confirm(&log, payload(0, 100)));
        assert!(matches!(outcome, Err(Error::Unconfirmed { .. })), "call {call}");
        assert!(log.durable() < Position::new(2, 0));
        drop(log);
        assert_opens_on_the_usual_path(folder.path(), &records);
    }
}
