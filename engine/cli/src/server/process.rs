//! What a server sets up about its own process: the log, the limit on descriptors, and the user.

use std::ffi::CString;

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid, initgroups, setgid, setuid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::filter::LevelFilter;

/// For the store's files, the triggers' pipes and the scrapers, or half of all if that is less.
const DESCRIPTORS_KEPT: u64 = 1024;

pub fn start_logging(verbosity: u8) {
    let levels = [LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG];
    let level = levels.get(usize::from(verbosity)).copied().unwrap_or(LevelFilter::TRACE);
    // A log that nobody reads any more is no reason to stop serving.
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    log.with_ansi(false).with_target(false).with_max_level(level).init();
}

/// Raises the limit on descriptors as far as it goes, and gives how many connections that has room for.
pub fn make_room_for_connections() -> Result<u64> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")?;
    Ok(maximum.map_or(u64::MAX, |limit| limit - DESCRIPTORS_KEPT.min(limit / 2)))
}

pub fn become_user(name: &str) -> Result<()> {
    let user = User::from_name(name)?.with_context(|| format!("there is no user named {name:?}"))?;
    if user.uid == geteuid() {
        return Ok(());
    }
    let changed = initgroups(&CString::new(name)?, user.gid).and_then(|()| setgid(user.gid));
    changed.and_then(|()| setuid(user.uid)).with_context(|| format!("cannot become the user {name:?}"))
}
