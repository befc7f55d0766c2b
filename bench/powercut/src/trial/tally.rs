//! The evidence that a run tested something.

use std::fmt;

use anyhow::{Result, ensure};

use crate::notes::{Chore, Note, Outcome};

/// Fewer rounds may all have stopped early.
const ROUNDS_FOR_EVERY_CHORE: u32 = 10;

/// How often the writer was stopped in an open with its inventory, at work, and in a close.
#[derive(Default)]
struct Stops([u64; 3]);

impl Stops {
    fn count(&mut self, notes_before: &[Note]) {
        let phase = notes_before.iter().rev().find_map(|note| match note {
            Note::Opening => Some(0),
            Note::Found(_) => Some(1),
            Note::Closing => Some(2),
            _ => None,
        });
        self.0[phase.unwrap_or(0)] += 1;
    }
}

#[derive(Default)]
pub struct Tally {
    cuts: Stops,
    kills: Stops,
    confirmed: u64,
    sent: u64,
    /// Those that had not happened, and those that had.
    doubts: [u64; 2],
    inventories: u64,
    inspected: u64,
    torn_tails: u64,
    chores: [u64; 3],
}

impl Tally {
    pub fn count(&mut self, notes: &[Note]) {
        for (index, note) in notes.iter().enumerate() {
            match note {
                Note::Cut => self.cuts.count(&notes[..index]),
                Note::Outcome(_, Outcome::Confirmed { ids, .. }) => {
                    self.confirmed += 1;
                    self.sent += ids.len() as u64;
                }
                Note::Found(contents) => {
                    self.inventories += 1;
                    self.inspected += contents.held.len() as u64;
                    self.torn_tails += u64::from(contents.had_torn_tail);
                }
                Note::Chore(chore) => self.chores[*chore as usize] += 1,
                _ => {}
            }
        }
    }

    pub fn count_kill(&mut self, notes: &[Note]) {
        self.kills.count(notes);
    }

    pub fn count_doubts(&mut self, doubts: [u64; 2]) {
        self.doubts = [self.doubts[0] + doubts[0], self.doubts[1] + doubts[1]];
    }

    pub fn check_coverage(&self, rounds: u32) -> Result<()> {
        for chore in [Chore::Checkpoint, Chore::Compaction, Chore::Recycling] {
            let is_covered = self.chores[chore as usize] > 0 || rounds < ROUNDS_FOR_EVERY_CHORE;
            ensure!(is_covered, "nothing was lost, but no {chore:?} was seen, so the run proves too little");
        }
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, Stops([opening, working, closing])) in [("cuts", &self.cuts), ("kills", &self.kills)] {
            if opening + working + closing > 0 {
                writeln!(
                    out,
                    "  {name:12} {opening} while opening, {working} at work, {closing} while closing"
                )?;
            }
        }
        let Tally { confirmed, sent, doubts: [absent, whole], inventories, inspected, torn_tails, .. } = self;
        let [checkpoints, compactions, recycled] = self.chores;
        writeln!(out, "  confirmed    {confirmed} calls, which sent {sent} messages")?;
        writeln!(out, "  in doubt     {whole} calls were whole, {absent} absent")?;
        writeln!(
            out,
            "  inventories  {inventories}, of {inspected} messages and keys; {torn_tails} met a torn write"
        )?;
        write!(
            out,
            "  upkeep       {checkpoints} checkpoints, {compactions} compactions, {recycled} recycled segments"
        )
    }
}
