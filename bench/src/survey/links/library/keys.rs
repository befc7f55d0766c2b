//! One client's calls on keys: bodies are the values of new keys, and a batch is a transaction.

use anyhow::{Context, Result};
use restante::Store;

use super::Waiting;
use crate::contestants::Batch;
use crate::survey::audit::Audit;
use crate::survey::links::recipe::Names;
use crate::survey::run::Link;

pub struct KeysLink {
    store: Store,
    waiting: Waiting,
    names: Names,
    keys: Vec<String>,
}

impl KeysLink {
    pub fn new(store: &Store, client: usize, waiting: Waiting) -> KeysLink {
        KeysLink { store: store.clone(), waiting, names: Names::of(client), keys: Vec::new() }
    }
}

impl Link for KeysLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        self.keys = batch.iter().map(|_| self.names.next()).collect();
        if let [key] = &self.keys[..] {
            return Ok(self.waiting.on(self.store.keys().put(key, &batch[0])).await?);
        }
        let mut transaction = self.store.transaction();
        self.keys.iter().zip(&batch[..]).for_each(|(key, body)| transaction.put(key, body));
        Ok(self.waiting.on(transaction.commit()).await.map(drop)?)
    }

    async fn receive(&mut self, _count: usize, audit: &mut Audit) -> Result<()> {
        let keys = self.store.keys();
        for get in self.keys.iter().map(|key| keys.get(key)).collect::<Vec<_>>() {
            audit.receive(&self.waiting.on(get).await?.context("a key that was put is not there")?);
        }
        Ok(())
    }

    async fn complete(&mut self) -> Result<()> {
        if let [key] = &self.keys[..] {
            return Ok(self.waiting.on(self.store.keys().delete(key)).await?);
        }
        let mut transaction = self.store.transaction();
        self.keys.iter().for_each(|key| transaction.delete(key));
        Ok(self.waiting.on(transaction.commit()).await.map(drop)?)
    }
}
