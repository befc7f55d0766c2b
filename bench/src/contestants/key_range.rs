//! The cheapest queue that an ordered store can be made into: each client has a range of consecutive
//! keys, and keeps its locks in memory. A receive writes nothing and never steps over deleted keys.

use std::ops::Range;

use anyhow::Result;
use bytes::Bytes;

use super::{Batch, Client, Store};

pub const KEYS_PER_CLIENT: u64 = 1 << 40;

/// What a peer must offer to become a queue. Inserts and removals are durable on return.
pub trait OrderedStore: Sync + 'static {
    /// The lowest and the highest key that is stored among one client's `keys`.
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>>;
    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()>;
    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()>;
    /// Removes `keys`, which are the lowest that their client has.
    fn remove(&self, keys: Range<u64>) -> Result<()>;
}

impl<S: OrderedStore> Store for S {
    fn client(&self, number: usize) -> Result<Box<dyn Client + '_>> {
        // Key zero stays unused, since it is no valid index of a Raft log.
        let keys = number as u64 * KEYS_PER_CLIENT + 1..(number as u64 + 1) * KEYS_PER_CLIENT;
        let stored = self.first_and_last(keys.clone())?;
        let ready = stored.map_or(keys.start..keys.start, |(first, last)| first..last + 1);
        Ok(Box::new(KeyRangeClient { store: self, locked: ready.start..ready.start, ready }))
    }
}

struct KeyRangeClient<'a, S> {
    store: &'a S,
    locked: Range<u64>,
    ready: Range<u64>,
}

impl<S: OrderedStore> Client for KeyRangeClient<'_, S> {
    fn send(&mut self, batch: &Batch) -> Result<()> {
        self.store.insert(self.ready.end, batch)?;
        self.ready.end += batch.len() as u64;
        Ok(())
    }

    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.locked = self.ready.start..self.ready.end.min(self.ready.start + count as u64);
        self.ready.start = self.locked.end;
        self.store.read(self.locked.clone(), read)
    }

    fn complete(&mut self) -> Result<()> {
        self.store.remove(self.locked.clone())
    }
}
