//! The system's programs for loop devices and filesystems. What they set up is undone on drop.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const UNMOUNT_TRIES: u32 = 100;
const UNMOUNT_INTERVAL: Duration = Duration::from_millis(20);

/// A filesystem that can be made on the drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Filesystem {
    /// Needs `mkfs.ext4`, from e2fsprogs.
    Ext4,
    /// Needs `mkfs.xfs`, from xfsprogs, and 300 MiB.
    Xfs,
    /// Needs `mkfs.btrfs`, from btrfs-progs.
    Btrfs,
}

impl fmt::Display for Filesystem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Filesystem {
    /// The drive is new and all zeros, so nothing is discarded, and nothing is left to be zeroed while it is in use.
    fn mkfs_options(self) -> &'static [&'static str] {
        match self {
            Filesystem::Ext4 => {
                &["-q", "-b4096", "-m0", "-Enodiscard,lazy_itable_init=0,lazy_journal_init=1"]
            }
            Filesystem::Xfs | Filesystem::Btrfs => &["-q", "-K"],
        }
    }
}

/// Gives the program's output. In a process group of its own, Ctrl-C cannot stop it half way.
fn call(program: &str, options: &[&str], paths: &[&dyn AsRef<OsStr>]) -> Result<String> {
    let mut command = Command::new(program);
    command.args(options).args(paths).process_group(0);
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

pub(super) struct LoopDevice(String);

impl LoopDevice {
    pub(super) fn attach(file: &Path) -> Result<LoopDevice> {
        call("losetup", &["--find", "--show"], &[&file]).map(LoopDevice)
    }

    pub(super) fn format(&self, filesystem: Filesystem) -> Result<()> {
        call(&format!("mkfs.{filesystem}"), filesystem.mkfs_options(), &[&self.0]).map(drop)
    }

    /// Detaching a device that is in use makes it go with the mount.
    pub(super) fn mount(self, filesystem: Filesystem, folder: &Path) -> Result<Mounted<'_>> {
        call("mount", &["--types", &filesystem.to_string()], &[&self.0, &folder]).map(|_| Mounted(folder))
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        if let Err(error) = call("losetup", &["--detach"], &[&self.0]) {
            eprintln!("{error:#}");
        }
    }
}

/// The drive's filesystem, which stays mounted until this is dropped.
pub struct Mounted<'a>(&'a Path);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        // A killed process can hold its files for a moment after it has gone.
        for _ in 0..UNMOUNT_TRIES {
            if call("umount", &[], &[&self.0]).is_ok() {
                return;
            }
            thread::sleep(UNMOUNT_INTERVAL);
        }
        if let Err(error) = call("umount", &["--lazy"], &[&self.0]) {
            eprintln!("{error:#}");
        }
    }
}
