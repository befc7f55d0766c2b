//! What a misdirected write has done: the disk as it should have been, and the one loss that may go unreported.

use std::path::Path;
use std::sync::Arc;

use super::SimulatedDisk;
use crate::disk::Directory;
use crate::format::frame::next_frame_offset;
use crate::read::frames::{Found, Frames};
use crate::segments::ManifestFiles;
use crate::{Position, Result};

/// Frames at the end of the log that were harmed, and that nothing is left to vouch for.
#[derive(Debug)]
pub struct HarmedTail {
    /// Where the first of them begins.
    pub start: Position,
    /// The disk as it would be if they had never been written, and nothing else were harmed.
    /// An update of the manifest that reached neither copy is left out too.
    pub without: SimulatedDisk,
    /// What the totals count it as.
    pub name: &'static str,
}

impl SimulatedDisk {
    /// Has the power go in place of any read that would meet harm, for a model that knows no damaged messages.
    pub fn crash_at_harm(&self) {
        self.drive().crashes_at_harm = true;
    }

    /// The files that a misdirected write has missed or hit, and that were not written over since.
    pub fn harmed_names(&self) -> Vec<String> {
        let medium = &self.drive().medium;
        let harmed = medium.names.iter().filter(|(_, file)| !medium.files[file].harmed.is_empty());
        harmed.map(|(name, _)| name.clone()).collect()
    }

    /// Whether the file that an error names is one of those. Either copy of the manifest stands for both.
    pub fn is_harmed(&self, path: &Path) -> bool {
        let is_manifest = path.extension() == Some("manifest".as_ref());
        self.harmed_names()
            .iter()
            .any(|name| path.ends_with(name) || (is_manifest && name.ends_with(".manifest")))
    }

    /// Makes it as if every write had landed in its place.
    pub fn heal(&self) {
        for contents in self.drive().medium.files.values_mut().filter(|contents| !contents.harmed.is_empty())
        {
            Arc::make_mut(contents).harmed.clear();
        }
    }

    /// A duplicate that is healed.
    #[must_use]
    pub fn healed(&self) -> SimulatedDisk {
        let healed = self.duplicate(0);
        healed.heal();
        healed
    }

    /// The harm that no recovery can tell from a torn write, if there is such.
    ///
    /// The log was not closed, the frame lies past the end that the manifest records, it would be
    /// whole but for the harm, and no header of a later frame can be read.
    pub fn harmed_tail(&self) -> Result<Option<HarmedTail>> {
        let without = self.healed();
        let [harmed, healed] =
            [self.duplicate(0), without.clone()].map(|disk| Directory::new(Arc::new(disk)));
        let manifest = ManifestFiles::read(&harmed, false)?.manifest.filter(|manifest| !manifest.closed);
        let newest = manifest
            .and_then(|manifest| Some((*manifest.segments.last()?, manifest.epoch, manifest.generation)));
        let Some((newest, epoch, generation)) = newest else {
            return Ok(None);
        };
        // The write that missed may be the first of an update that a crash has cut short. Healed, it
        // would vouch for the frames that it hit.
        if ManifestFiles::read(&healed, false)?.manifest.is_some_and(|healed| healed.generation > generation)
        {
            let missed = self.harmed_names().into_iter().filter(|name| name.ends_with(".manifest"));
            missed.for_each(|name| without.edit(&name, |bytes| bytes.fill(0)));
        }
        let (mut harmed, mut healed) = (Frames::open(&harmed, newest)?, Frames::open(&healed, newest)?);
        let (mut offset, mut lost) = (next_frame_offset(newest.end), Vec::new());
        while let Some((header, _)) = healed.header(offset)? {
            if harmed.header(offset)?.is_some_and(|(header, _)| header.epoch == epoch) {
                lost.clear();
            }
            if is_whole(&mut healed, offset, epoch)? && !is_whole(&mut harmed, offset, epoch)? {
                lost.push(offset);
            }
            offset = next_frame_offset(offset + header.bytes());
        }
        let name = match lost.len() {
            0 => return Ok(None),
            1 => "excused: harm to the very last frame",
            _ => "excused: one write harmed the last frames",
        };
        without.edit(&newest.file_name().to_string(), |bytes| bytes[lost[0] as usize..].fill(0));
        Ok(Some(HarmedTail { start: newest.position(lost[0]), without, name }))
    }
}

fn is_whole(frames: &mut Frames, offset: u32, epoch: u64) -> Result<bool> {
    Ok(matches!(frames.frame(offset)?, Found::Frame { header, .. } if header.epoch == epoch))
}
