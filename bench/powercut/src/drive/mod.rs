//! The drive: making it, mounting it, and cutting its power.

mod file;
mod medium;
mod tools;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fuser::BackgroundSession;
use tempfile::TempDir;

use self::file::DriveFile;
pub use self::medium::Cut;
use self::medium::Medium;
use self::tools::LoopDevice;
pub use self::tools::{Filesystem, Mounted};
use crate::Watch;

/// What a drive is like.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// What it is formatted with.
    pub filesystem: Filesystem,
    /// Its size. What is written to it is held in memory.
    pub mebibytes: u32,
    /// How long a flush takes.
    pub flush_time: Duration,
}

/// A formatted drive. Dropping it leaves nothing behind.
pub struct Drive {
    filesystem: Filesystem,
    file: DriveFile,
    path: PathBuf,
    folder: PathBuf,
    // These go in this order: the mount, the folder that it was in, and only then the guard against Ctrl-C.
    _session: BackgroundSession,
    _home: TempDir,
    watch: Watch,
}

impl Drive {
    /// Fails, and says what is lacking, unless this process may make a drive.
    pub fn check_means() -> Result<()> {
        ensure!(rustix::process::geteuid().is_root(), "mounting a drive needs root");
        ["/dev/fuse", "/dev/loop-control"].into_iter().try_for_each(|device| {
            File::open(device).map(drop).with_context(|| format!("mounting a drive needs {device}"))
        })
    }

    /// Makes and formats a drive.
    pub fn new(shape: Shape) -> Result<Drive> {
        Drive::check_means()?;
        let (watch, home) = (Watch::new()?, TempDir::with_prefix("restante-drive-")?);
        let (path, folder) = (home.path().join("drive"), home.path().join("mounted"));
        File::create(&path)?;
        fs::create_dir(&folder)?;
        let file = DriveFile::new(Medium::new((shape.mebibytes as usize) << 20), shape.flush_time);
        let session = fuser::spawn_mount(file.clone(), &path, &fuser::Config::default());
        let _session = session.context("cannot mount through FUSE")?;
        let drive = Drive { filesystem: shape.filesystem, file, path, folder, _session, _home: home, watch };
        LoopDevice::attach(&drive.path)?.format(shape.filesystem)?;
        Ok(drive)
    }

    /// Where it is mounted.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Turns the power on, and mounts the filesystem on a new loop device, which has nothing cached.
    pub fn mount(&self) -> Result<Mounted<'_>> {
        // No write of the last mount may land after the power is back.
        self.watch.until("the last loop device to go", || Ok((!self.file.is_open()).then_some(())))?;
        self.file.medium.lock().is_powered = true;
        LoopDevice::attach(&self.path)?.mount(self.filesystem, &self.folder)
    }

    /// From the cut on every request fails, until the drive is mounted again.
    pub fn plan(&self, cut: Cut) {
        self.file.medium.lock().plan(cut);
    }

    /// Whether there has been no cut since it was mounted.
    pub fn is_powered(&self) -> bool {
        self.file.medium.lock().is_powered
    }

    /// Mounts it for as long as a command runs.
    pub fn run(&self, command: &mut Command) -> Result<ExitStatus> {
        let _mounted = self.mount()?;
        self.watch.run(command)
    }
}
