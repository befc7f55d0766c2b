//! The faults that the simulated drive knows, and what each may lead to.

use std::io;

/// What can befall one operation of a [`SimulatedDisk`](super::SimulatedDisk).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The power goes during it, and takes any part of what was not flushed.
    PowerCut,
    /// The process dies during it. The drive's cache stays as it is.
    Kill,
    /// It fails with this error. A write leaves any of its sectors, and a flush loses any.
    Error(io::ErrorKind),
    /// A write fails with EIO, and leaves any of its sectors.
    FailedWrite,
    /// A write takes only its first sectors, and the rest fails with ENOSPC.
    ShortWrite,
    /// A write succeeds, but lands in another place of any file. Its own keeps the old bytes.
    MisdirectedWrite,
    /// A flush fails with EIO, and loses any of what it was to flush.
    FailedSync,
    /// A read fails with EIO. The next one succeeds.
    FailedRead,
    /// A read gives a flipped bit, zeros, or other blocks. The next one is right.
    WrongRead,
    /// Somebody else takes all or most of the free space, for a while. It outlasts a crash.
    FullDisk,
}

/// The kinds of error that a fault may lead to.
///
/// None may lead to wrong bytes, a panic, a hang, or a loss that is not reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// An I/O error, and perhaps a log that has stopped.
    Failure,
    /// A refusal for want of space.
    NoSpace,
    /// A report of damage. After a bad read the next open finds none.
    Damage,
    /// A body that cannot be had, however often it is read.
    LostBody,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Io {
    Read,
    Write,
    Sync,
    /// Making, extending or removing a file.
    Reshape,
    /// Any other call, which changes nothing.
    Look,
}

impl Fault {
    pub(super) fn can_befall(self, io: Io) -> bool {
        match self {
            Fault::PowerCut | Fault::Kill | Fault::Error(_) | Fault::FullDisk => true,
            Fault::FailedWrite | Fault::ShortWrite | Fault::MisdirectedWrite => io == Io::Write,
            Fault::FailedSync => io == Io::Sync,
            Fault::FailedRead | Fault::WrongRead => io == Io::Read,
        }
    }

    pub(super) fn is_crash(self) -> bool {
        matches!(self, Fault::PowerCut | Fault::Kill)
    }

    pub(super) fn may_lead_to(self, symptom: Symptom) -> bool {
        match self {
            Fault::MisdirectedWrite => matches!(symptom, Symptom::Damage | Symptom::LostBody),
            Fault::FailedRead | Fault::WrongRead => symptom == Symptom::Damage,
            Fault::FullDisk | Fault::ShortWrite | Fault::Error(io::ErrorKind::StorageFull) => {
                matches!(symptom, Symptom::Failure | Symptom::NoSpace)
            }
            _ => symptom == Symptom::Failure,
        }
    }

    /// What the totals count it as.
    pub(super) fn name(self) -> &'static str {
        match self {
            Fault::PowerCut => "power cuts",
            Fault::Kill => "kills",
            Fault::Error(_) => "failed calls of any kind",
            Fault::FailedWrite => "failed writes",
            Fault::ShortWrite => "short writes",
            Fault::MisdirectedWrite => "misdirected writes",
            Fault::FailedSync => "failed syncs",
            Fault::FailedRead => "failed reads",
            Fault::WrongRead => "wrong reads",
            Fault::FullDisk => "full disks",
        }
    }
}
