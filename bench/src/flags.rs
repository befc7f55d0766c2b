//! The flags that several commands have.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::bodies::BODY_BYTES_MIN;
use crate::system::flush_filesystem;

#[derive(clap::Args)]
pub struct Place {
    /// A folder on the drive to measure [default: the temporary folder]. Each run makes a folder in it, and
    /// removes that afterwards.
    #[arg(long)]
    pub dir: Option<PathBuf>,
}

impl Place {
    /// Its path is absolute.
    pub fn fresh_folder(&self) -> Result<TempDir> {
        let parent = std::path::absolute(self.dir.clone().unwrap_or_else(std::env::temp_dir))?;
        let folder =
            fs::create_dir_all(&parent).and_then(|()| TempDir::with_prefix_in("restante-bench-", &parent));
        let folder = folder.with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        // What the run before left unwritten must not be charged to this one.
        flush_filesystem(folder.path())?;
        Ok(folder)
    }
}

#[derive(clap::Args)]
pub struct Timing {
    /// How many runs each median is taken from.
    #[arg(long, default_value = "5")]
    pub rounds: NonZeroUsize,
    /// How long a run is timed. A warm-up comes on top of that.
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "3", value_parser = positive_seconds)]
    pub duration: Duration,
}

pub fn positive_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "must be above zero");
    Ok(duration)
}

pub fn body_bytes(text: &str) -> Result<usize> {
    let bytes = text.parse()?;
    ensure!(bytes >= BODY_BYTES_MIN, "must be at least {BODY_BYTES_MIN}, so that a body can be checked");
    Ok(bytes)
}
