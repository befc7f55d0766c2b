//! The commands of a producer.

use std::sync::atomic::Ordering::Relaxed;

use super::{Connection, Counted, Failure, Outcome, let_others_join, word_for};
use crate::command::Put;
use crate::job;

impl Connection<'_> {
    /// Its answer comes from [`Connection::answer_puts`].
    pub(super) async fn put(&mut self, put: Put) -> Outcome {
        let mut bytes = u64::from(put.bytes) + 2;
        if put.bytes > self.shared.job_bytes_max {
            while let left @ 1.. = self.wire.skip(bytes) {
                bytes = left;
                self.fill().await?;
            }
            return Err(Failure::Refused("JOB_TOO_BIG"));
        }
        self.as_producer.get_or_insert_with(|| Counted::among(&self.shared.totals.producers));
        let chunk = loop {
            match self.wire.take_bytes(bytes as usize) {
                Some(chunk) => break chunk,
                None => self.fill().await?,
            }
        };
        if !chunk.ends_with(b"\r\n") {
            return Err(Failure::Refused("EXPECTED_CRLF"));
        } else if self.shared.totals.is_draining.load(Relaxed) {
            return Err(Failure::Refused("DRAINING"));
        }
        self.puts.push(self.used.queue.send(job::message(put, chunk.slice(..put.bytes as usize))));
        Ok(())
    }

    pub(super) async fn answer_puts(&mut self) {
        if !self.puts.is_empty() {
            let_others_join().await;
        }
        for put in std::mem::take(&mut self.puts) {
            match self.shared.confirm(put).await {
                Ok(sent) => {
                    self.shared.totals.jobs.fetch_add(1, Relaxed);
                    self.used.counts.jobs.fetch_add(1, Relaxed);
                    self.wire.say("INSERTED", &[sent.id]);
                }
                Err(error) => self.wire.say(word_for(&error, self.receiver.name()), &[]),
            }
        }
    }

    pub(super) async fn use_tube(&mut self, name: &str) -> Outcome {
        let tube = self.enter(name).await?;
        tube.counts.using.fetch_add(1, Relaxed);
        let before = std::mem::replace(&mut self.used, tube);
        before.counts.using.fetch_sub(1, Relaxed);
        self.shared.tubes.leave(before).await;
        self.say_using()
    }

    pub(super) fn say_using(&mut self) -> Outcome {
        self.say(&format!("USING {}", self.used.queue.name()), &[])
    }
}
