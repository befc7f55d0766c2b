//! restante, with default options. All clients share one queue, which is the dearer way to use it.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::Result;
use restante::{Message, Queue, QueueOptions, Receive, Receiver, Token};

use super::{Batch, Client, Contestant, Log, OURS, Role, Store};

pub const CONTESTANT: Contestant = Contestant {
    name: OURS,
    role: Role::Ours,
    open_store: Some(|folder, _| Ok(Box::new(Engine::open(folder)?))),
    open_log: Some(|folder, _| {
        let log = restante_wal::Options::new().recover(folder)?.finish()?;
        Ok(Box::new(RecyclingLog { log, newest_segment: AtomicU32::new(1) }))
    }),
};

pub struct Engine {
    pub store: restante::Store,
    pub queue: Queue,
}

impl Engine {
    pub fn open(folder: &Path) -> Result<Engine> {
        let store = restante::Store::open(folder)?;
        let queue = store.create_queue("bench", QueueOptions::new()).wait()?;
        Ok(Engine { store, queue })
    }
}

impl Store for Engine {
    fn client(&self, number: usize) -> Result<Box<dyn Client + '_>> {
        let receiver = self.queue.receiver(&format!("client-{number}"));
        Ok(Box::new(EngineClient { engine: self, receiver, tokens: Vec::new() }))
    }
}

struct EngineClient<'a> {
    engine: &'a Engine,
    receiver: Receiver,
    tokens: Vec<Token>,
}

impl Client for EngineClient<'_> {
    fn send(&mut self, batch: &Batch) -> Result<()> {
        match &batch[..] {
            [body] => _ = self.engine.queue.send(Message::new(body.clone())).wait()?,
            bodies => _ = self.engine.queue.send_batch(bodies.iter().cloned().map(Message::new)).wait()?,
        }
        Ok(())
    }

    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let take = |delivery: restante::Delivery| {
            read(delivery.body());
            delivery.token()
        };
        match count {
            1 => self.tokens.extend(self.receiver.receive(Receive::new()).wait()?.map(take)),
            _ => self
                .tokens
                .extend(self.receiver.receive_batch(count, Receive::new()).wait()?.into_iter().map(take)),
        }
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        let completed = match self.tokens[..] {
            [token] => self.engine.store.complete(token),
            _ => self.engine.store.complete_batch(self.tokens.iter().copied()),
        };
        self.tokens.clear();
        Ok(completed.wait()?)
    }
}

/// Releases each segment when the next begins, so that recycling is at work.
struct RecyclingLog {
    log: restante_wal::Log,
    newest_segment: AtomicU32,
}

impl Log for RecyclingLog {
    fn append(&self, _client: usize, record: &[u8]) -> Result<()> {
        let mut batch = restante_wal::Batch::with_capacity(record.len() + restante_wal::RECORD_HEADER_BYTES);
        batch.push(record);
        let end = self.log.append(&batch)?.end;
        self.log.commit(end).wait()?;
        if end.segment() > self.newest_segment.load(Relaxed) {
            let full: Vec<u32> =
                (self.newest_segment.fetch_max(end.segment(), Relaxed)..end.segment()).collect();
            if !full.is_empty() {
                self.log.publish(&[], &full)?;
            }
        }
        Ok(())
    }
}
