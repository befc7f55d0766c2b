//! What the runs ask of the operating system.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};
use walkdir::WalkDir;

const STAT_BLOCK_BYTES: u64 = 512;

/// The `restante` program that was built beside this one.
pub fn restante_program() -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("restante");
    ensure!(path.exists(), "{} is not there; `cargo build` makes it", path.display());
    Ok(path)
}

pub fn flush_filesystem(folder: &Path) -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

pub fn evict_from_page_cache(folder: &Path) -> Result<()> {
    for entry in WalkDir::new(folder) {
        let file = File::open(entry?.path())?;
        // The kernel drops only clean pages.
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// The space that a folder takes on the drive. Files that its store removes meanwhile are left out.
pub fn allocated_bytes(folder: &Path) -> u64 {
    let files =
        WalkDir::new(folder).into_iter().filter_map(|entry| fs::symlink_metadata(entry.ok()?.path()).ok());
    files.map(|metadata| metadata.blocks() * STAT_BLOCK_BYTES).sum()
}

pub fn signal(process: u32, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(process.try_into()?).context("no process has the id 0")?, signal)?)
}

pub fn process_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// The processor time of the process, less that of the calling thread.
pub fn time_of_other_threads() -> Result<Duration> {
    let own = clock_gettime(ClockId::ThreadCPUTime).try_into()?;
    Ok(process_time()?.saturating_sub(own))
}

/// How often each thread but the calling one has left a processor, by its id.
pub fn switches_of_other_threads() -> Result<HashMap<OsString, u64>> {
    let (own, mut threads) = (fs::read_link("/proc/thread-self")?, HashMap::new());
    for entry in fs::read_dir("/proc/self/task")? {
        let entry = entry?;
        // A thread may end at any moment.
        if let Ok(status) = fs::read_to_string(entry.path().join("status"))
            && !own.ends_with(entry.file_name())
        {
            let count = |kind| number_named(&format!("{kind}_ctxt_switches"), &status);
            threads.insert(entry.file_name(), count("voluntary")? + count("nonvoluntary")?);
        }
    }
    Ok(threads)
}

pub fn resident_bytes() -> Result<u64> {
    let sizes = fs::read_to_string("/proc/self/statm")?;
    let pages: u64 = sizes.split(' ').nth(1).context("/proc/self/statm has no resident size")?.parse()?;
    Ok(pages * rustix::param::page_size() as u64)
}

/// What the process has handed to `write` and its kin, on all its threads.
pub fn written_bytes() -> Result<u64> {
    number_named("wchar", &fs::read_to_string("/proc/self/io")?)
}

/// The most memory that a process has had resident.
pub fn peak_mebibytes(process: u32) -> Result<f64> {
    Ok(number_named("VmHWM", &fs::read_to_string(format!("/proc/{process}/status"))?)? as f64 / 1024.0)
}

/// Has the peak start again from what the process has now, and gives that.
pub fn reset_peak(process: u32) -> Result<f64> {
    fs::write(format!("/proc/{process}/clear_refs"), "5")?;
    peak_mebibytes(process)
}

/// From one of the kernel's lists of `NAME: NUMBER`.
fn number_named(name: &str, list: &str) -> Result<u64> {
    let value =
        list.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next());
    Ok(value.with_context(|| format!("the kernel shows no {name}"))?.parse()?)
}
