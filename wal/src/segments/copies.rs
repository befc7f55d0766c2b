//! The manifest's two files. They are written in place, one after the other, so one is always whole
//! and no update needs a new name or new space.

use crate::disk::{Access, Buffer, Directory, FileName, OpenFile};
use crate::error::contain_panic;
use crate::format::manifest::{FORMAT_VERSION, Manifest, SEGMENT_KIND, Unreadable};
use crate::{Error, Result};

pub(crate) const MANIFEST_KIND: &str = "manifest";
const NAMES: [FileName; 2] =
    [FileName { kind: MANIFEST_KIND, number: 1 }, FileName { kind: MANIFEST_KIND, number: 2 }];

/// What the two files held.
pub(crate) struct ManifestFiles {
    /// `None` if the directory holds no log, or only the start of an attempt to make one.
    pub(crate) manifest: Option<Manifest>,
    /// The copy that is missing, damaged or older comes first.
    order: [FileName; 2],
    /// The copy that is missing or damaged, if one is.
    bad_copy: Option<FileName>,
}

impl ManifestFiles {
    /// A killed writer may have left a copy in the drive's cache; `flush` makes what is read durable.
    pub(crate) fn read(directory: &Directory, flush: bool) -> Result<ManifestFiles> {
        // The other copy may be older, so none is passed over on the word of one read.
        let [first, second] = NAMES.map(|name| match read_copy(directory, name, flush) {
            Ok(Err(Error::Damaged { .. })) => read_copy(directory, name, flush),
            other => other,
        });
        let (first, second) = (first?, second?);
        let generation = |copy: &Result<Manifest>| copy.as_ref().ok().map(|manifest| manifest.generation);
        let (best, other, order) = match generation(&first) > generation(&second) {
            true => (first, second, [NAMES[1], NAMES[0]]),
            false => (second, first, NAMES),
        };
        let manifest = match best {
            Ok(manifest) => Some(manifest),
            // Segments are made only once both copies are whole.
            Err(_) if directory.list(SEGMENT_KIND)?.is_empty() => None,
            Err(damage) => return Err(damage),
        };
        Ok(ManifestFiles { manifest, order, bad_copy: other.err().map(|_| order[0]) })
    }

    /// What is wrong with the copy beside the good one, which held `manifest`.
    pub(crate) fn damage(&self, directory: &Directory, manifest: &Manifest) -> Option<Error> {
        let name = self.bad_copy?;
        let bytes = directory.open(name, Access::Read).and_then(|file| file.read_all());
        if bytes.is_ok_and(|bytes| manifest.may_be_torn_in(&bytes)) {
            tracing::warn!(file = %name, "mending a copy of the manifest, which a power cut may have torn");
            return None;
        }
        Some(directory.damaged(name, 0, "this copy of the manifest was bad or gone, and the open mends it"))
    }

    /// What is wrong with a copy, if that is so each time: the owner may be writing it just now.
    pub(crate) fn check_copies(directory: &Directory) -> Result<Option<Error>> {
        for name in NAMES {
            let looks: Result<Vec<_>> =
                (0..3).map(|_| Ok(read_copy(directory, name, false)?.err())).collect();
            match looks?.into_iter().collect::<Option<Vec<_>>>().and_then(|mut faults| faults.pop()) {
                Some(Error::Damaged { path, offset, is_unreadable, .. }) => {
                    let problem =
                        "this copy of the manifest fails its checksum, and the next open rewrites it";
                    return Ok(Some(Error::Damaged { path, offset, problem, is_unreadable }));
                }
                None => {}
                missing => return Ok(missing),
            }
        }
        Ok(None)
    }

    /// Whether another process has changed the manifest since `known` was read.
    pub(crate) fn has_newer_than(directory: &Directory, known: &Manifest) -> bool {
        match ManifestFiles::read(directory, false) {
            Ok(found) => found.manifest.is_some_and(|current| current.generation > known.generation),
            Err(error) => matches!(error, Error::NewerFormat { .. }),
        }
    }
}

/// The inner error is what the other copy can make up for.
fn read_copy(directory: &Directory, name: FileName, flush: bool) -> Result<Result<Manifest>> {
    let file = match directory.open(name, if flush { Access::Durable } else { Access::Read }) {
        Err(missing @ Error::Missing { .. }) => return Ok(Err(missing)),
        other => other?,
    };
    if flush {
        file.sync()?;
    }
    let bytes = match file.read_all() {
        Err(damage @ Error::Damaged { .. }) => return Ok(Err(damage)),
        other => other?,
    };
    match Manifest::decode(&bytes) {
        Ok(manifest) => Ok(Ok(manifest)),
        Err(Unreadable::Damaged) => {
            Ok(Err(file.damaged(0, "neither copy of the manifest passes its checksum")))
        }
        Err(Unreadable::Newer(found)) => {
            Err(Error::NewerFormat { path: directory.path_of(name), found, supported: FORMAT_VERSION })
        }
    }
}

pub(super) struct Copies {
    /// In the order of writing, so that the only whole copy is never the one at risk.
    files: [OpenFile; 2],
    allocated_bytes: u64,
}

impl Copies {
    pub(super) fn open(directory: &Directory, found: &ManifestFiles) -> Result<Copies> {
        let [first, second] = found.order.map(|name| match directory.open(name, Access::Durable) {
            Err(Error::Missing { .. }) => {
                directory.open(name, Access::Create)?;
                directory.open(name, Access::Durable)
            }
            other => other,
        });
        let files = [first?, second?];
        let allocated_bytes = files[0].size()?.min(files[1].size()?);
        Ok(Copies { files, allocated_bytes })
    }

    /// Keeps the files well ahead of the manifest's size. A failure here harms nothing.
    pub(super) fn make_room(&mut self, bytes: usize) -> Result<()> {
        let wanted = (4 * bytes as u64).next_power_of_two().max(16 << 10);
        if 2 * bytes as u64 <= self.allocated_bytes {
            return Ok(());
        }
        match self.files.iter().try_for_each(|file| file.allocate(wanted)) {
            Ok(()) => self.allocated_bytes = wanted,
            Err(error) if error.is_disk_full() && bytes as u64 <= self.allocated_bytes => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<()> {
        let buffer = Buffer::copy_of(bytes);
        self.files.iter().try_for_each(|file| contain_panic(file.path(), || file.write_at(&buffer, 0)))?;
        // A copy that missed its write would still pass its checksum, and hide segments once the other is lost.
        self.files.iter().try_for_each(|file| match read_back(file, &buffer) {
            Err(Error::Damaged { .. }) => read_back(file, &buffer),
            other => other,
        })
    }
}

fn read_back(file: &OpenFile, written: &[u8]) -> Result<()> {
    let mut found = Buffer::new(written.len());
    contain_panic(file.path(), || file.read_exactly(&mut found, 0))?;
    if *found == *written { Ok(()) } else { Err(file.damaged(0, "it does not hold what was just written")) }
}
