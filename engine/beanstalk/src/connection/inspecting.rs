//! The commands of an operator: peeks, kicks, pauses and statistics.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use restante::{Browse, Error, MessageState, Queue, Redrive, StoredMessage, SubQueue};

use super::{Connection, NOT_FOUND, Outcome};
use crate::job::{self, Whereabouts};
use crate::stats::{self, Jobs};
use crate::tubes::Counts;

impl Connection<'_> {
    pub(super) async fn show(&mut self, job: Option<StoredMessage>) -> Outcome {
        self.say_job("FOUND", &job.ok_or(NOT_FOUND)?).await
    }

    pub(super) async fn peek(&mut self, id: u64) -> Outcome {
        let (_, job) = self.with_job(id, |place| place.queue.peek_id(id)).await?;
        self.show(Some(job)).await
    }

    pub(super) async fn peek_delayed(&mut self) -> Outcome {
        let first = Browse::new().state(MessageState::Scheduled).max_messages(1);
        let job = self.used.queue.browse(first).await?.messages.pop().ok_or(NOT_FOUND)?;
        // A browse shows a damaged message with no body, where a peek fails.
        if job.state() == MessageState::Damaged {
            self.peek(job.id()).await
        } else {
            self.show(Some(job)).await
        }
    }

    pub(super) async fn kick(&mut self, bound: u64) -> Outcome {
        let tube = &self.used.queue;
        let kicked = match tube.dead_letters().redrive(Redrive::all().first(bound)).await {
            Ok(0) => tube.make_first_ready(bound).await,
            buried => buried,
        };
        match kicked {
            Ok(done) | Err(Error::Interrupted { done, .. }) => self.say("KICKED", &[done]),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn kick_job(&mut self, id: u64) -> Outcome {
        let kick = |place: &Whereabouts| {
            let (queue, is_buried) = (place.queue.clone(), place.is_buried());
            async move {
                if is_buried {
                    Ok(queue.redrive(Redrive::id(id)).await? > 0)
                } else {
                    queue.make_ready(id).await
                }
            }
        };
        let (_, kicked) = self.with_job(id, kick).await?;
        if kicked { self.say("KICKED", &[]) } else { Err(NOT_FOUND) }
    }

    fn find_tube(&self, name: &str) -> Outcome<(Queue, Arc<Counts>)> {
        self.store.queue(name).ok().zip(self.shared.tubes.counts(name)).ok_or(NOT_FOUND)
    }

    pub(super) async fn pause_tube(&mut self, name: &str, seconds: u32) -> Outcome {
        let (queue, counts) = self.find_tube(name)?;
        queue.pause_deliveries(job::seconds(seconds)).await?;
        counts.pauses.fetch_add(1, Relaxed);
        counts.pause_seconds.store(seconds.into(), Relaxed);
        self.say("PAUSED", &[])
    }

    pub(super) async fn say_yaml(&mut self, yaml: String) -> Outcome {
        self.wire.say("OK", &[yaml.len() as u64]);
        Ok(self.wire.say_chunk(yaml.as_bytes()).await?)
    }

    pub(super) async fn stats_job(&mut self, id: u64) -> Outcome {
        let (place, job) = self.with_job(id, |place| place.queue.peek_id(id)).await?;
        let ttr = job.lock().map_or_else(|| place.queue.options().map(|options| options.lock), Ok)?;
        self.say_yaml(stats::of_job(&job, &place, ttr, self.store.as_of())).await
    }

    pub(super) async fn stats_tube(&mut self, name: &str) -> Outcome {
        let (queue, counts) = self.find_tube(name)?;
        let (own, buried) = (queue.stats(), queue.dead_letters().stats());
        self.say_yaml(stats::of_tube(&own.await?, &buried.await?, &counts)).await
    }

    pub(super) async fn stats(&mut self) -> Outcome {
        let (store, mut jobs) = (self.store.stats().await?, Jobs::default());
        let tubes = HashSet::<String>::from_iter(self.shared.tubes.names());
        for queue in &store.queues {
            match SubQueue::parse(&queue.name) {
                None if tubes.contains(&queue.name) => jobs.add(queue),
                Some((tube, SubQueue::DeadLetters)) if tubes.contains(tube) => jobs.add_buried(queue),
                _ => {}
            }
        }
        let limits = (tubes.len(), self.shared.job_bytes_max);
        self.say_yaml(stats::of_server(&store, &jobs, &self.shared.totals, limits)).await
    }
}
