//! The three kinds of statistics, as the YAML that beanstalkd writes.

use std::fmt::{Display, Write};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::utsname::uname;
use restante::{MessageState, QueueStats, StoreStats, StoredMessage};

use crate::command::COMMANDS;
use crate::job::{self, Whereabouts};
use crate::tubes::Counts;

/// The release of beanstalkd whose protocol this is, for clients that ask, and then ours.
const VERSION: &str = concat!("1.12+restante.", env!("CARGO_PKG_VERSION"));
const URGENT_BELOW: u32 = 1024;
/// The commands that `stats` counts, in its order.
const COUNTED: &str = "put peek peek-ready peek-delayed peek-buried reserve reserve-with-timeout delete release \
    use watch ignore bury kick touch stats stats-job stats-tube list-tubes list-tube-used list-tubes-watched pause-tube";

/// What `stats` shows beside the store's figures.
pub(crate) struct Totals {
    /// By the place in [`COMMANDS`].
    pub(crate) commands: [AtomicU64; COMMANDS.len()],
    pub(crate) jobs: AtomicU64,
    pub(crate) connections: AtomicU64,
    pub(crate) connections_ever: AtomicU64,
    pub(crate) producers: AtomicU64,
    pub(crate) workers: AtomicU64,
    pub(crate) waiting: AtomicU64,
    pub(crate) is_draining: AtomicBool,
    started: Instant,
    id: u64,
}

impl Totals {
    pub(crate) fn new() -> Totals {
        Totals {
            commands: Default::default(),
            jobs: 0.into(),
            connections: 0.into(),
            connections_ever: 0.into(),
            producers: 0.into(),
            workers: 0.into(),
            waiting: 0.into(),
            is_draining: false.into(),
            started: Instant::now(),
            id: RandomState::new().hash_one(0),
        }
    }
}

/// The jobs of one tube or of all, by state.
#[derive(Default)]
pub(crate) struct Jobs {
    urgent: u64,
    ready: u64,
    reserved: u64,
    delayed: u64,
    buried: u64,
}

impl Jobs {
    pub(crate) fn add_buried(&mut self, dead_letters: &QueueStats) {
        self.buried += dead_letters.held.total();
    }

    pub(crate) fn add(&mut self, QueueStats { held, ready_by_priority, .. }: &QueueStats) {
        let urgent = ready_by_priority.iter().filter(|(priority, _)| job::flip(*priority) < URGENT_BELOW);
        self.urgent += urgent.map(|(_, count)| count).sum::<u64>();
        self.ready += held.ready;
        self.reserved += held.locked;
        self.delayed += held.scheduled + held.deferred;
    }
}

struct Yaml(String);

impl Yaml {
    fn new() -> Yaml {
        Yaml("---\n".to_owned())
    }

    fn put(&mut self, key: impl Display, value: impl Display) -> &mut Yaml {
        let _ = writeln!(self.0, "{key}: {value}");
        self
    }

    fn count(&mut self, key: impl Display, count: &AtomicU64) -> &mut Yaml {
        self.put(key, count.load(Relaxed))
    }

    fn seconds(&mut self, key: &str, duration: Duration) -> &mut Yaml {
        self.put(key, duration.as_secs().min(u32::MAX.into()))
    }

    fn jobs(&mut self, jobs: &Jobs) -> &mut Yaml {
        self.put("current-jobs-urgent", jobs.urgent).put("current-jobs-ready", jobs.ready);
        self.put("current-jobs-reserved", jobs.reserved).put("current-jobs-delayed", jobs.delayed);
        self.put("current-jobs-buried", jobs.buried)
    }
}

pub(crate) fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().fold(Yaml::new().0, |list, name| list + &format!("- {name}\n"))
}

pub(crate) fn of_job(message: &StoredMessage, place: &Whereabouts, ttr: Duration, now: SystemTime) -> String {
    let state = match message.state() {
        MessageState::Locked => "reserved",
        _ if place.is_buried() => "buried",
        MessageState::Ready => "ready",
        _ => "delayed",
    };
    let time_left = message.lock_left().or_else(|| message.due_at()?.duration_since(now).ok());
    let (tally, mut yaml) = (message.tally(), Yaml::new());
    yaml.put("id", message.id()).put("tube", place.tube()).put("state", state);
    yaml.put("pri", job::flip(message.priority()));
    yaml.seconds("age", now.duration_since(message.sent_at()).unwrap_or_default());
    yaml.put("delay", job::delay_seconds(message)).seconds("ttr", ttr);
    yaml.seconds("time-left", time_left.unwrap_or_default()).put("file", 0);
    yaml.put("reserves", tally.deliveries)
        .put("timeouts", tally.expired_locks)
        .put("releases", tally.releases);
    yaml.put("buries", tally.dead_letterings).put("kicks", tally.revivals);
    yaml.0
}

pub(crate) fn of_tube(own: &QueueStats, buried: &QueueStats, counts: &Counts) -> String {
    let (mut jobs, mut yaml) = (Jobs::default(), Yaml::new());
    jobs.add(own);
    jobs.add_buried(buried);
    yaml.put("name", &own.name).jobs(&jobs).count("total-jobs", &counts.jobs);
    yaml.count("current-using", &counts.using).count("current-watching", &counts.watching);
    yaml.count("current-waiting", &counts.waiting);
    yaml.count("cmd-delete", &counts.deletes).count("cmd-pause-tube", &counts.pauses);
    // A pause outlasts a restart, and its length does not.
    let pause = Duration::from_secs(counts.pause_seconds.load(Relaxed)).max(own.deliveries_paused_for);
    yaml.seconds("pause", if own.deliveries_paused { pause } else { Duration::ZERO });
    yaml.seconds("pause-time-left", own.deliveries_paused_for);
    yaml.0
}

pub(crate) fn of_server(
    store: &StoreStats,
    jobs: &Jobs,
    totals: &Totals,
    (tubes, job_bytes_max): (usize, u32),
) -> String {
    let mut yaml = Yaml::new();
    yaml.jobs(jobs);
    for word in COUNTED.split(' ') {
        let place = COMMANDS.iter().position(|(start, _)| start.trim_end() == word).expect("it is a command");
        yaml.count(format_args!("cmd-{word}"), &totals.commands[place]);
    }
    yaml.put("job-timeouts", store.expired_locks).count("total-jobs", &totals.jobs);
    yaml.put("max-job-size", job_bytes_max).put("current-tubes", tubes);
    yaml.count("current-connections", &totals.connections).count("current-producers", &totals.producers);
    yaml.count("current-workers", &totals.workers).count("current-waiting", &totals.waiting);
    yaml.count("total-connections", &totals.connections_ever);
    yaml.put("pid", std::process::id()).put("version", format_args!("{VERSION:?}"));
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        for (key, time) in [("rusage-utime", usage.user_time()), ("rusage-stime", usage.system_time())] {
            yaml.put(key, format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()));
        }
    }
    yaml.seconds("uptime", totals.started.elapsed());
    // The store's files have no such numbers, but clients expect the keys.
    yaml.put("binlog-oldest-index", 0).put("binlog-current-index", 0).put("binlog-records-migrated", 0);
    yaml.put("binlog-records-written", store.flushes.group_size.sum()).put("binlog-max-size", 0);
    yaml.put("draining", totals.is_draining.load(Relaxed)).put("id", format_args!("{:016x}", totals.id));
    if let Ok(system) = uname() {
        for (key, text) in
            [("hostname", system.nodename()), ("os", system.version()), ("platform", system.machine())]
        {
            yaml.put(key, format_args!("{text:?}"));
        }
    }
    yaml.0
}
