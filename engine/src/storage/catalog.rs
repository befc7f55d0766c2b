//! The engine's root in the log's manifest: its checkpoints, and where the older bodies are.

use std::sync::Arc;

use restante_wal::Position;
use restante_wal::disk::{BLOCK_BYTES, Directory, FileName};

use super::blobs::{Blob, BlobFile, FileKind};
use super::blocks::BlockFile;
use super::history::Shelf;
use super::pack::Pack;
use crate::format::codec::{Codec, Decoded, Input, Malformed, codec_for_enum, codec_for_struct};
use crate::model::error::{Error, Result};
use crate::model::queue::{QueueId, Role};
use crate::state::IdRange;

/// Of all that the engine stores. The log has its own, since another release of that may lie beneath.
const FORMAT_VERSION: u32 = 1;
/// What an error in the root names.
pub(super) const MANIFEST: FileName = FileName { kind: "manifest", number: 1 };
/// More than any one file holds, and little enough to be added up.
const CONTENTS_MAX: u64 = 1 << 40;

/// Kinds of messages that leave at different times, and so are packed apart. One that is held in
/// several ways belongs to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Queued,
    DeadLetters,
    Journal,
}

impl Class {
    pub(super) const ALL: [Class; 3] = [Class::Queued, Class::DeadLetters, Class::Journal];

    #[inline]
    pub(crate) fn of(queue: QueueId) -> Class {
        match queue.role() {
            Role::Main => Class::Queued,
            Role::DeadLetters | Role::TransferDeadLetters => Class::DeadLetters,
            Role::Journal => Class::Journal,
        }
    }

    pub(super) fn file_kind(self) -> FileKind {
        match self {
            Class::Queued => FileKind::Queued,
            Class::DeadLetters => FileKind::DeadLetters,
            Class::Journal => FileKind::Journal,
        }
    }
}

/// A range of ids, and where their bodies are.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) ids: IdRange,
    pub(super) home: Home,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Home {
    /// A segment's number and size, and its id table.
    Segment(u32, u64, BlockFile),
    /// At most one of each class.
    Packs(Vec<Pack>),
}

impl Span {
    pub(super) fn segment(&self) -> Option<u32> {
        match self.home {
            Home::Segment(number, ..) => Some(number),
            Home::Packs(_) => None,
        }
    }

    pub(super) fn packs(&self) -> &[Pack] {
        match &self.home {
            Home::Segment(..) => &[],
            Home::Packs(packs) => packs,
        }
    }

    pub(super) fn pack(&self, class: Class) -> Option<&Pack> {
        self.packs().iter().find(|pack| pack.blocks.file.kind == class.file_kind())
    }

    /// Its id table, or its packs.
    pub(super) fn block_files(&self) -> impl Iterator<Item = &BlockFile> {
        let ids = if let Home::Segment(_, _, ids) = &self.home { Some(ids) } else { None };
        ids.into_iter().chain(self.packs().iter().map(|pack| &pack.blocks))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Catalog {
    /// The ledger has the segments from this one on. An earlier one that no span names holds nothing live.
    pub(super) sealed_below: u32,
    /// In order, and apart.
    pub(super) spans: Vec<Span>,
    pub(super) history: Shelf,
}

/// The state as of a position in the log.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Checkpoint {
    pub(super) position: Position,
    /// The files that hold its pages, each with how much of it they take. None for the empty state.
    pub(super) files: Vec<(BlobFile, u64)>,
    /// In the last file: everything but the pages, and where they are.
    pub(super) outline: Blob,
}

impl Checkpoint {
    pub(super) fn page_bytes(&self) -> u64 {
        self.files.iter().map(|(_, used)| used).sum()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Root {
    pub(super) next_file_number: u32,
    /// Oldest first. The log is kept from the first one's position on.
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) catalog: Arc<Catalog>,
}

impl Root {
    /// The root that the manifest in a directory has given these bytes for.
    pub(super) fn read(directory: &Directory, bytes: &[u8]) -> Result<Root> {
        match Input(bytes).get() {
            Ok(found) if found > FORMAT_VERSION => Err(Error::NewerFormat {
                path: directory.path_of(MANIFEST),
                found,
                supported: FORMAT_VERSION,
            }),
            _ => Ok(Root::from_bytes(bytes).map_err(|bad| directory.damaged(MANIFEST, 0, bad.0))?),
        }
    }

    fn from_bytes(bytes: &[u8]) -> Decoded<Root> {
        if bytes.is_empty() {
            return Ok(Root {
                next_file_number: 1,
                checkpoints: vec![Checkpoint::default()],
                catalog: Arc::default(),
            });
        }
        let root: Root = Input(bytes).whole()?;
        let in_order = root.catalog.spans.is_sorted_by(|one, next| one.ids.last < next.ids.first);
        let are_ranges = root.catalog.spans.iter().all(|span| span.ids.first <= span.ids.last);
        if !in_order || !are_ranges || root.checkpoints.is_empty() {
            return Err(Malformed("the catalog is out of order"));
        }
        root.has_possible_sizes().then_some(root).ok_or(Malformed("the catalog has a size that cannot be"))
    }

    fn has_possible_sizes(&self) -> bool {
        let used = self.checkpoints.iter().flat_map(|checkpoint| &checkpoint.files).map(|(_, used)| *used);
        let packs = self.catalog.spans.iter().flat_map(Span::packs);
        let packed = packs.flat_map(|pack| [pack.contents.messages, pack.contents.bytes]);
        self.files().all(|file| file.bytes.is_multiple_of(BLOCK_BYTES as u64) && file.bytes <= 1 << u32::BITS)
            && used.chain(packed).all(|size| size <= CONTENTS_MAX)
    }

    pub(super) fn body_files(&self) -> impl Iterator<Item = &BlobFile> {
        self.catalog.spans.iter().flat_map(Span::block_files).map(|blocks| &blocks.file)
    }

    /// With repeats, where checkpoints share a file.
    pub(super) fn files(&self) -> impl Iterator<Item = &BlobFile> {
        self.checkpoints
            .iter()
            .flat_map(|checkpoint| &checkpoint.files)
            .map(|(file, _)| file)
            .chain(self.body_files())
            .chain(self.catalog.history.files())
    }
}

/// Whether a root is the same once encoded and decoded again. `None` if the bytes are no root.
#[cfg(feature = "simulation")]
pub fn root_round_trips(bytes: &[u8]) -> Option<bool> {
    Root::from_bytes(bytes).ok().map(|root| Root::from_bytes(&root.to_bytes()) == Ok(root))
}

impl Codec for Root {
    fn encode(&self, out: &mut Vec<u8>) {
        (FORMAT_VERSION, self.next_file_number).encode(out);
        self.checkpoints.encode(out);
        self.catalog.encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Root> {
        if input.get::<u32>()? != FORMAT_VERSION {
            return Err(Malformed("the root's version is unknown"));
        }
        Ok(Root { next_file_number: input.get()?, checkpoints: input.get()?, catalog: input.get()? })
    }
}

codec_for_struct!(Checkpoint { position, files, outline });
codec_for_struct!(Catalog { sealed_below, spans, history });
codec_for_struct!(Span { ids, home });
codec_for_struct!(IdRange { first, last });
codec_for_enum!(Home { 0 => Segment(number, bytes, ids), 1 => Packs(packs) });

impl Codec for Position {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.segment(), self.offset()).encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Position> {
        Ok(Position::new(input.get()?, input.get()?))
    }
}
