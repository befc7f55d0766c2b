//! Looking at a store again and again, from outside.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use restante::{Error, Options, Store, StoreStats};

/// A look replays the newest part of the log. It rests this many times as long, to leave the owner its processor.
const REST_FACTOR: u32 = 4;

pub struct Watch {
    pub directory: PathBuf,
    pub latest: StoreStats,
    pub before: Option<StoreStats>,
    pub is_in_use: bool,
    interval: Duration,
    next_look: Instant,
}

fn stats_of(directory: &Path) -> restante::Result<StoreStats> {
    Options::new().read_only(true).open(directory)?.stats().wait()
}

impl Watch {
    pub fn begin(directory: &Path, interval: Duration) -> Result<Watch> {
        let (latest, is_in_use) = (stats_of(directory)?, Store::is_in_use(directory));
        let next_look = Instant::now() + interval;
        Ok(Watch { directory: directory.to_owned(), latest, before: None, is_in_use, interval, next_look })
    }

    pub fn time_to_next_look(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    pub fn look(&mut self) -> Result<()> {
        let began = Instant::now();
        match stats_of(&self.directory) {
            Ok(stats) => self.before = Some(std::mem::replace(&mut self.latest, stats)),
            // The figures say which moment they are of, so the last ones can stand.
            Err(Error::Outdated) => {}
            Err(error) => return Err(error.into()),
        }
        self.is_in_use = Store::is_in_use(&self.directory);
        self.next_look = began + self.interval.max(began.elapsed() * REST_FACTOR);
        Ok(())
    }
}
