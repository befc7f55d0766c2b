//! The rows of the comparison: the work of each, and its target.

use clap::builder::PossibleValuesParser;

use super::backlog::Measure;
use super::cpu::Case;
use super::figures::Unit;
use super::targets::Baseline::{BestLogStructuredPeer, BestPeer, Drive, Floor};
use super::targets::Goal::{AtMost, LowerP99, Times};
use super::targets::Target::{self, All, Any};
use crate::contestants::{Pile, Workload};

pub struct Row {
    pub name: &'static str,
    pub description: &'static str,
    pub work: Work,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Work {
    /// Each client sends, receives, reads and completes, over and over. Every message counts as a cycle.
    Cycles(Workload),
    /// Each client appends to the log alone.
    Appends(Workload),
    /// Cycles on tokio tasks, beside the peers' cycles on threads: none of them has an async API.
    Tasks {
        ours: Workload,
        peers: Workload,
    },
    Cpu(Case),
    Backlog(Measure),
}

pub const BODY_BYTES: usize = 256;
const MEBIBYTE: f64 = (1 << 20) as f64;
const CACHES_MEBIBYTES: f64 = 64.0;

/// Needs root, or a `--dir` on such a drive, so it runs only when named.
pub const SLOW_DRIVE: &str = "slow-drive";
/// Stands for all the backlog rows.
const BACKLOG: &str = "backlog";

/// The first of the rows on processor time, and a name for them all.
const CPU: &str = "cpu";
const CPU_IN_BATCHES: Target = All(&[AtMost { fixed: 300.0, per_message: 0.0 }]);
const CPU_IN_SINGLE_CALLS: Target = All(&[AtMost { fixed: 1000.0, per_message: 0.0 }]);

const ROWS: &[Row] = &[
    Row {
        name: "lone",
        description: "1 client, single calls",
        work: Work::Cycles(workload(1, 1, BODY_BYTES)),
        target: All(&[Times(0.9, Floor), Times(1.0, BestPeer)]),
    },
    Row {
        name: "threads",
        description: "64 threads, single calls",
        work: Work::Cycles(workload(64, 1, BODY_BYTES)),
        target: All(&[Times(2.0, BestPeer), LowerP99]),
    },
    Row {
        name: "async",
        description: "1,024 tokio tasks, single calls, beside the peers' 64 threads",
        work: Work::Tasks { ours: workload(1024, 1, BODY_BYTES), peers: workload(64, 1, BODY_BYTES) },
        target: All(&[Times(10.0, BestPeer)]),
    },
    Row {
        name: SLOW_DRIVE,
        description: "16 threads, single calls, for a drive whose flush takes 2 ms",
        work: Work::Cycles(workload(16, 1, BODY_BYTES)),
        target: All(&[Times(2.0, BestPeer)]),
    },
    Row {
        name: "batch",
        description: "1 client, batches of 100",
        work: Work::Cycles(workload(1, 100, BODY_BYTES)),
        target: All(&[Times(0.85, Floor), Times(1.0, BestPeer)]),
    },
    Row {
        name: "bulk",
        description: "2 clients, batches of 1,000",
        work: Work::Cycles(workload(2, 1000, BODY_BYTES)),
        target: All(&[Times(0.85, Floor), Times(1.0, BestPeer)]),
    },
    Row {
        name: "large",
        description: "2 clients, batches of 16 × 64 KiB",
        work: Work::Cycles(workload(2, 16, 64 << 10)),
        target: All(&[Times(0.9, Floor), Times(1.0, BestPeer)]),
    },
    Row {
        name: "log",
        description: "the log alone, 64 threads",
        work: Work::Appends(workload(64, 1, BODY_BYTES)),
        target: All(&[Times(2.0, BestPeer)]),
    },
    Row {
        name: CPU,
        description: "processor time for a cycle, in batches of 100",
        work: Work::Cpu(Case { pipelined: false, backlog: 0 }),
        target: CPU_IN_BATCHES,
    },
    Row {
        name: "cpu-backlog",
        description: "the same behind a million messages",
        work: Work::Cpu(Case { pipelined: false, backlog: 1_000_000 }),
        target: CPU_IN_BATCHES,
    },
    Row {
        name: "cpu-single",
        description: "processor time for a cycle, in single calls with 1,000 in flight",
        work: Work::Cpu(Case { pipelined: true, backlog: 0 }),
        target: CPU_IN_SINGLE_CALLS,
    },
    Row {
        name: "cpu-single-backlog",
        description: "the same behind a million messages",
        work: Work::Cpu(Case { pipelined: true, backlog: 1_000_000 }),
        target: CPU_IN_SINGLE_CALLS,
    },
    Row {
        name: "fill",
        description: "sending the backlog, in batches of 1,000",
        work: Work::Backlog(Measure::Fill),
        target: Any(&[Times(2.0, BestPeer), Times(0.9, Drive)]),
    },
    Row {
        name: "memory",
        description: "growth of the resident set on reopening the backlog",
        work: Work::Backlog(Measure::Memory),
        target: All(&[AtMost { fixed: CACHES_MEBIBYTES, per_message: 6.0 / MEBIBYTE }]),
    },
    Row {
        name: "restart",
        description: "from a kill and a cold page cache to the first receive",
        work: Work::Backlog(Measure::Restart),
        target: All(&[Times(2.0, BestLogStructuredPeer)]),
    },
    Row {
        name: "drain",
        description: "receiving and completing the backlog, in batches of 1,000",
        work: Work::Backlog(Measure::Drain),
        target: Any(&[Times(3.0, BestPeer), Times(0.9, Drive)]),
    },
    Row {
        name: "disk",
        description: "space held once drained and idle",
        work: Work::Backlog(Measure::Disk),
        target: All(&[AtMost { fixed: 300.0, per_message: 0.0 }]),
    },
];

const fn workload(clients: usize, batch_size: usize, body_bytes: usize) -> Workload {
    Workload { clients, batch_size, body_bytes, pile: Pile::None }
}

impl Row {
    pub fn unit(&self) -> Unit {
        match self.work {
            Work::Cycles(_) | Work::Tasks { .. } => Unit::CYCLES_A_SECOND,
            Work::Cpu(_) => Unit::NANOSECONDS,
            Work::Appends(_) => Unit::APPENDS_A_SECOND,
            Work::Backlog(Measure::Fill | Measure::Restart) => Unit::SECONDS,
            Work::Backlog(Measure::Memory) => Unit::MEBIBYTES,
            Work::Backlog(Measure::Drain) => Unit::MESSAGES_A_SECOND,
            Work::Backlog(Measure::Disk) => Unit::MEGABYTES,
        }
    }

    fn is_backlog(&self) -> bool {
        matches!(self.work, Work::Backlog(_))
    }
}

pub fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(ROWS.iter().map(|row| row.name).chain([BACKLOG]))
}

pub fn chosen(names: &[String]) -> impl Iterator<Item = &'static Row> {
    ROWS.iter().filter(move |row| match names {
        [] => row.name != SLOW_DRIVE && !row.is_backlog(),
        _ => names.iter().any(|name| match (name.as_str(), row.work) {
            (BACKLOG, Work::Backlog(_)) | (CPU, Work::Cpu(_)) => true,
            (name, _) => name == row.name,
        }),
    })
}
