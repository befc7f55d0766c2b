//! What the long runs ask of the operating system.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::time::{ClockId, clock_gettime};
use tempfile::TempDir;
use walkdir::WalkDir;

const STAT_BLOCK_BYTES: u64 = 512;

pub fn fresh_folder(parent: &Path) -> Result<TempDir> {
    let folder = TempDir::with_prefix_in("restante-bench-", parent)?;
    // What the run before left unwritten must not be charged to this one.
    flush_filesystem(folder.path())?;
    Ok(folder)
}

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
    let files = WalkDir::new(folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|metadata| metadata.blocks() * STAT_BLOCK_BYTES).sum()
}

pub fn process_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

pub fn resident_bytes() -> Result<u64> {
    let sizes = fs::read_to_string("/proc/self/statm")?;
    let pages: u64 = sizes.split(' ').nth(1).context("/proc/self/statm has no resident size")?.parse()?;
    Ok(pages * rustix::param::page_size() as u64)
}

/// What the process has handed to `write` and its kin, on all its threads.
pub fn written_bytes() -> Result<u64> {
    let counts = std::fs::read_to_string("/proc/self/io")?;
    Ok(counts
        .lines()
        .find_map(|line| line.strip_prefix("wchar: "))
        .context("the kernel counts no writes")?
        .parse()?)
}

/// The most memory that a process has had resident.
pub fn peak_mebibytes(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the kernel shows no peak of memory")?.parse::<f64>()? / 1024.0)
}

/// Has the peak start again from what the process has now, and gives that.
pub fn reset_peak(process: u32) -> Result<f64> {
    fs::write(format!("/proc/{process}/clear_refs"), "5")?;
    peak_mebibytes(process)
}
