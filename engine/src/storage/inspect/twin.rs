//! A new store that is written from outside: packs, then checkpoints, and last the manifest that makes it one.

use std::sync::Arc;

use restante_wal::disk::{Directory, Disk};
use restante_wal::{Position, Recovery};

use super::destination::{fill_new_directory, store_files};
use super::reading::Reading;
use crate::format::codec::Codec;
use crate::model::error::Result;
use crate::state::IdRange;
use crate::storage::blobs::{BlobFile, Desk};
use crate::storage::catalog::{Catalog, Class, Home, Root, Span};
use crate::storage::census::Survivor;
use crate::storage::checkpoint::{self, Line};
use crate::storage::history::Shelf;
use crate::storage::ledger::Ledger;
use crate::storage::pack::{Fingerprint, PackWriter};

/// As large as those that compaction writes by default.
const SPAN_BYTES: u64 = 16 << 20;

pub(super) struct Twin {
    /// It holds the directory's lock, and has written nothing.
    recovery: Option<Recovery>,
    directory: Directory,
    next_file_number: u32,
    spans: Vec<Span>,
    ids: IdRange,
    bytes: u64,
    writers: [Option<(PackWriter, Fingerprint)>; 3],
}

impl Desk for Twin {
    fn directory(&self) -> &Directory {
        &self.directory
    }

    fn next_file_number(&mut self) -> u32 {
        self.next_file_number = self.next_file_number.wrapping_add(1).max(1);
        self.next_file_number
    }

    fn pause(&mut self) -> Result<()> {
        Ok(())
    }

    fn free_space(&mut self) -> bool {
        false
    }
}

impl Twin {
    /// Has `fill` write a store where there is none. If that fails, it leaves none.
    pub(super) fn make<T>(disk: Arc<dyn Disk>, fill: impl FnOnce(&mut Twin) -> Result<T>) -> Result<T> {
        fill_new_directory(disk, |directory, recovery| {
            let (next_file_number, spans, ids, bytes, writers) = Default::default();
            let (recovery, directory) = (Some(recovery), directory.clone());
            let mut twin = Twin { recovery, directory, next_file_number, spans, ids, bytes, writers };
            fill(&mut twin)
        })
    }

    /// Ids must ascend.
    pub(super) fn push(&mut self, &Survivor { id, class, bytes }: &Survivor, record: &[u8]) -> Result<()> {
        let (mut writer, mut contents) = match self.writers[class as usize].take() {
            Some(open) => open,
            None => (PackWriter::new(class, self)?, Fingerprint::default()),
        };
        writer.push(id, record, self)?;
        contents.add(id, bytes);
        self.writers[class as usize] = Some((writer, contents));
        self.ids.include(IdRange::of(id));
        self.bytes += record.len() as u64 + 8;
        if self.bytes >= SPAN_BYTES { self.end_span() } else { Ok(()) }
    }

    fn end_span(&mut self) -> Result<()> {
        let writers = Class::ALL.map(|class| self.writers[class as usize].take());
        let packs = writers.into_iter().flatten().map(|(writer, contents)| writer.finish(contents, self));
        let (packs, ids) = (packs.collect::<Result<Vec<_>>>()?, std::mem::take(&mut self.ids));
        self.spans.extend((!packs.is_empty()).then_some(Span { ids, home: Home::Packs(packs) }));
        self.bytes = 0;
        Ok(())
    }

    pub(super) fn finish(&mut self, mut reading: Reading, history: Shelf) -> Result<()> {
        self.end_span()?;
        // The pages know where the original has them, and no file here may pass for one of those.
        self.next_file_number = self.next_file_number.max(reading.root.next_file_number);
        let (start, mut recent) = (Position::new(1, 0), reading.locations.recent);
        recent.push(start, reading.mender.history.take());
        let contents = (&reading.state.held, &Ledger::default(), &recent, start);
        let save = |_| checkpoint::save(contents, &Line::after_load(), 0, self);
        let checkpoints = (0..2).map(save).collect::<Result<_>>()?;
        let catalog = Arc::new(Catalog { sealed_below: 0, spans: std::mem::take(&mut self.spans), history });
        let root = Root { next_file_number: self.next_file_number(), checkpoints, catalog };
        let listed: std::collections::HashSet<_> = root.files().map(BlobFile::name).collect();
        let mut outdated = store_files(&self.directory)?.into_iter().filter(|file| !listed.contains(file));
        outdated.try_for_each(|file| self.directory.remove(file))?;
        self.directory.sync()?;
        let mut recovery = self.recovery.take().expect("a twin is finished once");
        recovery.take_over(&root.to_bytes(), reading.log.epoch());
        Ok(recovery.finish()?.close()?)
    }
}
