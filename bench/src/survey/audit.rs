//! The bodies that a run sends, and the check that those come back.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::bodies::{self, Content};
use crate::contestants::Batch;

const POOL_BYTES: usize = 8 << 20;
const POOL_BODIES_MAX: usize = 32_768;
/// Every body has its length and its seal checked, and one in so many is compared byte for byte.
const COMPARED_ONE_IN: usize = 251;

/// Bodies that are made ahead, and sent over and over.
pub struct Pool {
    pub bodies: Vec<Bytes>,
    by_seal: HashMap<u64, Bytes>,
}

impl Pool {
    pub fn new(content: Content, body_bytes: usize, scale: usize) -> Arc<Pool> {
        let count = POOL_BYTES.div_ceil(body_bytes.max(1)).min(POOL_BODIES_MAX).div_ceil(scale).max(2);
        let bodies: Vec<_> = (0..count).map(|_| bodies::body(content, body_bytes)).collect();
        let by_seal = bodies.iter().map(|body| (bodies::seal_of(body), body.clone())).collect();
        Arc::new(Pool { bodies, by_seal })
    }

    /// One client's share, in batches, each with its digest.
    pub fn batches(&self, client: usize, clients: usize, batch_size: usize) -> Vec<(Batch, u64)> {
        let share = self.bodies.len().div_ceil(clients);
        let mut bodies = self.bodies.iter().cycle().skip(client * share).cloned();
        let batches = (0..share.div_ceil(batch_size)).map(|_| bodies.by_ref().take(batch_size).collect());
        batches.map(|batch: Batch| (batch.clone(), bodies::digest(&batch))).collect()
    }
}

/// What one client has received.
pub struct Audit {
    pool: Arc<Pool>,
    body_bytes: usize,
    /// The seals of the messages that it has not settled.
    held: Vec<u64>,
    seen: usize,
    wrong: usize,
}

impl Audit {
    pub fn new(pool: &Arc<Pool>) -> Audit {
        Audit {
            pool: Arc::clone(pool),
            body_bytes: pool.bodies[0].len(),
            held: Vec::new(),
            seen: 0,
            wrong: 0,
        }
    }

    /// Checks a body that stays in its queue.
    pub fn check(&mut self, body: &[u8]) {
        let is_sealed = body.len() == self.body_bytes && (body.is_empty() || bodies::is_intact(body));
        let was_sent = || self.pool.by_seal.get(&bodies::seal_of(body)).is_some_and(|sent| sent == body);
        self.wrong += usize::from(!is_sealed || (self.seen.is_multiple_of(COMPARED_ONE_IN) && !was_sent()));
        self.seen += 1;
    }

    pub fn receive(&mut self, body: &[u8]) {
        self.check(body);
        self.held.push(bodies::seal_of(body));
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn give_back(&mut self, count: usize) {
        self.held.truncate(self.held.len() - count);
    }

    /// Gives the digest of what was held.
    pub fn complete(&mut self) -> Result<u64> {
        ensure!(self.wrong == 0, "{} bodies came back that were not sent", self.wrong);
        Ok(self.held.drain(..).fold(0, u64::wrapping_add))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_was_cut_short_or_changed_in_the_middle_is_noticed() {
        let pool = Pool::new(Content::Random, 64, 10_000);
        let verdict = |body: &[u8]| {
            let mut audit = Audit::new(&pool);
            audit.receive(body);
            audit.complete().ok()
        };
        let mut body = pool.bodies[0].to_vec();
        assert_eq!(verdict(&body), Some(bodies::digest(&pool.bodies[..1])));
        assert_eq!(verdict(&[]), None);
        body[32] ^= 1;
        assert_eq!(verdict(&body), None);
    }
}
