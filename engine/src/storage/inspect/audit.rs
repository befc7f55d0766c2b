//! Checking every checksum in the manifest, the segments, the checkpoints, the id tables and the packs.

use restante_wal::{Inspection, Position, SegmentInfo};

use super::{Damage, Site, begin};
use crate::model::error::{Error, Result};
use crate::storage::blobs::BlobFile;
use crate::storage::catalog::Span;
use crate::storage::checkpoint;
use crate::storage::tape::{self, Passage};

pub(super) fn run(site: Site<'_>, damage: &mut Damage) -> Result<()> {
    let (mut inspection, root) = begin(site.disk)?;
    let directory = inspection.directory().clone();
    damage.extend(inspection.check_manifest()?.map(Error::from));
    for checkpoint in &root.checkpoints {
        match checkpoint::load(&directory, checkpoint) {
            Err(error) if !error.is_damage() => return Err(error),
            Err(error) if are_listed(site, checkpoint.files.iter().map(|(file, _)| file))? => {
                damage.extend([error])
            }
            _ => (site.progress)(checkpoint.page_bytes()),
        }
    }
    for segment in inspection.segments() {
        play_while_listed(site, &mut inspection, segment, |passage| {
            if let Passage::Damage(error) | Passage::Flaw(error) = passage {
                damage.extend([error]);
            }
            Ok(())
        })?;
        (site.progress)(segment.bytes);
    }
    for blocks in root.catalog.spans.iter().flat_map(Span::block_files) {
        let found = blocks.for_each_block(&directory, |_| Ok(()))?;
        if !found.is_empty() && are_listed(site, [&blocks.file])? {
            damage.extend(found);
        }
        (site.progress)(blocks.file.bytes);
    }
    Ok(())
}

/// Plays a whole segment, unless its owner releases it: then the rest may be anything, and that is no damage.
pub(super) fn play_while_listed(
    site: Site<'_>,
    inspection: &mut Inspection,
    segment: SegmentInfo,
    mut visit: impl FnMut(Passage<'_>) -> Result<()>,
) -> Result<()> {
    let is_listed = || Ok::<_, Error>(begin(site.disk)?.0.segments().contains(&segment));
    let played = tape::play(inspection, segment, Position::ZERO, |passage| match passage {
        Passage::Damage(_) | Passage::Flaw(_) if !is_listed()? => Err(Error::Outdated),
        passage => visit(passage),
    });
    match played {
        Err(error) if (error.is_damage() || matches!(error, Error::Outdated)) && !is_listed()? => Ok(()),
        other => other,
    }
}

fn are_listed<'a>(site: Site<'_>, files: impl IntoIterator<Item = &'a BlobFile>) -> Result<bool> {
    let (_, root) = begin(site.disk)?;
    Ok(files.into_iter().all(|file| root.files().any(|listed| listed == file)))
}
