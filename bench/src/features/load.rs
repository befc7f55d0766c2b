//! The messages that the rows send.

use anyhow::Result;
use restante::{Bytes, Message, Queue};

use crate::{bodies, pipeline};

pub const BATCH_SIZE: usize = 1000;
pub const BODY_BYTES: usize = 256;
pub const SMALL_BODY_BYTES: usize = 32;
/// How many messages of a fill are on their way at once.
pub const IN_FLIGHT: usize = 4000;

/// Bodies that are made ahead, so that they count neither as time nor as the store's memory.
pub struct Pool(Vec<Bytes>);

impl Pool {
    pub fn new(body_bytes: usize) -> Pool {
        Pool(bodies::batches(1, BATCH_SIZE, body_bytes).concat())
    }

    pub fn message(&self, number: usize) -> Message {
        Message::new(self.body(number).clone())
    }

    pub fn body(&self, number: usize) -> &Bytes {
        &self.0[number % self.0.len()]
    }

    /// Sends that many messages in batches, each as `dress` leaves it.
    pub fn fill(&self, queue: &Queue, count: usize, dress: impl Fn(Message) -> Message) -> Result<()> {
        let batches = (0..count).step_by(BATCH_SIZE).map(|first| first..count.min(first + BATCH_SIZE));
        let sends =
            batches.map(|numbers| queue.send_batch(numbers.map(|number| dress(self.message(number)))));
        pipeline::run(IN_FLIGHT / BATCH_SIZE, sends)
    }
}

/// Looks like a random UUID, but follows from the number, so that a check can make it again.
pub fn message_id(number: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let (mut bits, mut text) = (random.u128(..), String::with_capacity(36));
    for place in 0..32 {
        if matches!(place, 8 | 12 | 16 | 20) {
            text.push('-');
        }
        text.push(char::from(b"0123456789abcdef"[bits as usize % 16]));
        bits >>= 4;
    }
    text
}
