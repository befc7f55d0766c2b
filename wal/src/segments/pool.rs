//! The bookkeeping of spare files: which to use next, and what the pool lacks. It does no I/O.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::disk::BLOCK_BYTES;
use crate::{Error, Options};

/// Segments grow until one lasts this long, so that turning to the next is a small part of the work,
/// or until the log has no more than this many. Larger ones would only take space, and time to fill.
const SEGMENT_LIFE: Duration = Duration::from_millis(125);
const SEGMENTS_FEW: u64 = 64;
/// They halve when one lasts longer than this.
const SLUGGISH: Duration = Duration::from_secs(600);
/// Beyond the reserve: the next segment, and one for while its successor is being made.
const SEGMENTS_AHEAD: u64 = 2;
/// Owners release segments in bursts, so a few more than are wanted are worth keeping.
const SEGMENTS_SURPLUS: u64 = 1;
const ANY_SIZE: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spare {
    pub(crate) file: u32,
    pub(crate) capacity: u32,
    /// Whether its blocks were written before, and not only set aside.
    pub(crate) written: bool,
}

pub(super) enum Chore {
    Make(u32),
    /// The file is out of the pool meanwhile, and still counts towards its size.
    Fill(Spare),
    Remove(Spare),
}

pub(super) struct Pool {
    ready: Vec<Spare>,
    pub(super) bytes: u64,
    pub(super) reserve_bytes: u64,
    /// The size of a file that somebody waits for, or zero.
    pub(super) request: u32,
    /// The file that was made for it. It is no surplus until the next segment has been taken.
    pub(super) promised: Option<u32>,
    /// Why the last file could not be made, and when.
    pub(super) failure: Option<(Error, Instant)>,
    /// The size of the files that are made now, and its bounds.
    segment_bytes: u32,
    pub(super) segment_bytes_min: u32,
    segment_bytes_max: u32,
    last_taken: Option<Instant>,
    next_file: u32,
    /// The files that were there at the open. A stray one can make `next_file` wrap around to them.
    found_files: HashSet<u32>,
}

impl Pool {
    pub(super) fn new(found_files: HashSet<u32>, newest_bytes: u32, options: &Options) -> Pool {
        let (segment_bytes_min, segment_bytes_max) = (options.segment_bytes_min(), options.segment_bytes_max);
        Pool {
            ready: Vec::new(),
            bytes: 0,
            reserve_bytes: 0,
            request: 0,
            failure: None,
            segment_bytes: newest_bytes.clamp(segment_bytes_min, segment_bytes_max),
            segment_bytes_min,
            segment_bytes_max,
            last_taken: options.background.then(Instant::now),
            promised: None,
            next_file: found_files.iter().max().map_or(1, |file| file.wrapping_add(1)),
            found_files,
        }
    }

    pub(super) fn unused_file(&mut self) -> u32 {
        loop {
            let file = self.next_file;
            self.next_file = file.wrapping_add(1);
            if !self.found_files.contains(&file) {
                return file;
            }
        }
    }

    fn wanted_bytes(&self) -> u64 {
        self.reserve_bytes + SEGMENTS_AHEAD * u64::from(self.segment_bytes)
    }

    pub(super) fn files(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn is_short(&self) -> bool {
        self.bytes < self.wanted_bytes()
    }

    pub(super) fn add(&mut self, spare: Spare) {
        self.bytes += u64::from(spare.capacity);
        self.ready.push(spare);
    }

    /// Has the file made that a caller lacks: one of `bytes`, or else one more for what it must leave.
    pub(super) fn ask_for(&mut self, bytes: Option<u32>) {
        let fitting = bytes.and_then(|bytes| self.best(bytes));
        self.promised = fitting.map(|index| self.ready[index].file).or(self.promised);
        self.request = self.request.max(bytes.filter(|_| fitting.is_none()).unwrap_or(ANY_SIZE));
        self.failure = None;
    }

    pub(super) fn add_made(&mut self, spare: Spare) {
        self.add(spare);
        if spare.capacity >= self.request && std::mem::take(&mut self.request) > ANY_SIZE {
            self.promised = Some(spare.file);
        }
    }

    fn remove(&mut self, index: usize) -> Spare {
        let spare = self.ready.remove(index);
        self.bytes -= u64::from(spare.capacity);
        spare
    }

    /// Written blocks halve the time of a small commit.
    fn usefulness(&self, spare: &Spare) -> (bool, bool, u32) {
        (spare.capacity == self.segment_bytes, spare.written, spare.capacity)
    }

    /// On a full disk the large files are saved for last.
    fn best(&self, bytes: u32) -> Option<usize> {
        let fitting = self.ready.iter().enumerate().filter(|(_, spare)| spare.capacity >= bytes);
        let best = match self.failure {
            None => fitting.max_by_key(|(_, spare)| self.usefulness(spare)),
            Some(_) => fitting.min_by_key(|(_, spare)| spare.capacity),
        };
        best.map(|(index, _)| index)
    }

    /// Whether `leave` bytes remain, after a segment of at least `bytes` is taken if one is needed.
    pub(super) fn can_give(&self, bytes: Option<u32>, leave: u64) -> bool {
        let taken = bytes.map_or(Some(0), |bytes| self.best(bytes).map(|index| self.ready[index].capacity));
        taken.is_some_and(|taken| self.bytes - u64::from(taken) >= leave)
    }

    /// The file for a segment of at least `bytes`, or else the size to make one.
    pub(super) fn take(&mut self, bytes: u32) -> Result<Spare, u32> {
        self.promised = None;
        self.best(bytes).map(|index| self.remove(index)).ok_or(self.segment_bytes.max(bytes))
    }

    /// Notes that a segment of `full_bytes` has filled, and fits the size of the next files to the log.
    pub(super) fn adapt(&mut self, full_bytes: u32, log_bytes: u64) {
        // Without threads a run must repeat, so the clock has no say.
        let lasted = self.last_taken.as_mut().map(|last| std::mem::replace(last, Instant::now()).elapsed());
        let size = u64::from(self.segment_bytes);
        let brisk =
            |lasted: Duration| lasted.mul_f64(size as f64 / f64::from(full_bytes.max(1))) < SEGMENT_LIFE;
        if lasted.is_none_or(brisk) || log_bytes > SEGMENTS_FEW * size {
            self.segment_bytes = (self.segment_bytes * 2).min(self.segment_bytes_max);
        } else if lasted > Some(SLUGGISH) && 2 * log_bytes < SEGMENTS_FEW * size {
            self.segment_bytes = self.half_of(self.segment_bytes);
        }
    }

    pub(super) fn half_of(&self, capacity: u32) -> u32 {
        (capacity / 2).next_multiple_of(BLOCK_BYTES as u32).max(self.segment_bytes_min)
    }

    /// Whether a file that the manifest no longer lists is worth keeping. One that is too small to be
    /// used again still serves as reserve, and removing a file can stall the drive.
    pub(super) fn wants(&self, spare: &Spare) -> bool {
        spare.capacity <= self.segment_bytes_max
    }

    /// The least useful file, if `leave` bytes remain without it.
    fn least(&self, leave: u64) -> Option<usize> {
        let free = self.ready.iter().enumerate().filter(|(_, spare)| Some(spare.file) != self.promised);
        let (index, spare) = free.min_by_key(|(_, spare)| self.usefulness(spare))?;
        (self.bytes - u64::from(spare.capacity) >= leave).then_some(index)
    }

    pub(super) fn take_least(&mut self, leave: u64) -> Option<Spare> {
        self.least(leave).map(|index| self.remove(index))
    }

    pub(super) fn surplus(&self) -> Option<usize> {
        let promised = self.ready.iter().find(|spare| Some(spare.file) == self.promised);
        let kept = SEGMENTS_SURPLUS * u64::from(self.segment_bytes)
            + promised.map_or(0, |spare| u64::from(spare.capacity));
        let outsized =
            |spare: &Spare| spare.capacity > self.segment_bytes_max && Some(spare.file) != self.promised;
        self.ready.iter().position(outsized).or_else(|| self.least(self.wanted_bytes() + kept))
    }

    pub(super) fn take_surplus(&mut self) -> Option<Spare> {
        self.surplus().map(|index| self.remove(index))
    }

    pub(super) fn next_chore(&mut self, may_fill: bool, may_remove: bool) -> Option<Chore> {
        let full_sized =
            self.ready.iter().filter(|spare| spare.capacity >= self.segment_bytes).count() as u64;
        if self.failure.is_none() && (self.request > 0 || self.is_short() || full_sized < SEGMENTS_AHEAD) {
            return Some(Chore::Make(self.segment_bytes.max(self.request)));
        }
        if may_remove && let Some(surplus) = self.take_surplus() {
            return Some(Chore::Remove(surplus));
        }
        let next = self.best(0).filter(|_| may_fill && !self.is_short())?;
        let Spare { written, capacity, .. } = self.ready[next];
        // While it is out, another must be there for whoever was promised room.
        let has_stand_in = self.ready.iter().filter(|spare| spare.capacity >= capacity).count() > 1;
        (!written && has_stand_in && capacity <= self.segment_bytes_max)
            .then(|| Chore::Fill(self.ready.remove(next)))
    }

    pub(super) fn put_back(&mut self, filled: Spare) {
        self.ready.push(filled);
    }
}
