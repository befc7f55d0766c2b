//! The calls that wait to be admitted, in the order in which they were made.

use std::collections::VecDeque;
use std::sync::Weak;

use super::admission::{UNWRITTEN_BYTES_MAX, Urgency};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::error::{Error, Result};

const CALLS_PER_TURN: usize = 64;

type Dismissal = Box<dyn FnOnce() + Send>;

/// What a call that waited is told when its turn comes.
enum Summons<'t, 'a> {
    Run(&'t mut Turn<'a>, Result<()>),
    Refuse(&'t mut Vec<Dismissal>, Error),
}

struct Call {
    urgency: Urgency,
    /// For a send that waits for the disk to catch up: its reply, to see whether the caller has dropped that.
    reply: Option<Weak<dyn Send + Sync>>,
    summon: Box<dyn FnOnce(Summons<'_, '_>) + Send>,
}

impl Call {
    fn is_given_up(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.strong_count() == 1)
    }
}

#[derive(Default)]
pub(super) struct Line {
    calls: VecDeque<Call>,
    /// Settlements wait only on a full disk, for upkeep to free a segment.
    settlements: VecDeque<Call>,
    /// What the waiting sends store together.
    bytes: u64,
    /// At this many bytes the sends that were given up are cleared out, so that a stalled disk cannot pile them up.
    sweep_at: u64,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.settlements.is_empty()
    }

    /// Whether a new call would have others to wait behind.
    #[inline]
    pub(super) fn is_ahead_of(&self, urgency: Urgency) -> bool {
        !if urgency.passes_the_line() { &self.settlements } else { &self.calls }.is_empty()
    }

    /// Gives the tasks that tell each waiting call of the error.
    pub(super) fn refuse_all(&mut self, error: &Error) -> Vec<Dismissal> {
        let (line, mut refusals) = (std::mem::take(self), Vec::new());
        for call in line.settlements.into_iter().chain(line.calls) {
            (call.summon)(Summons::Refuse(&mut refusals, error.clone()));
        }
        refusals
    }

    fn of(&mut self, urgency: Urgency) -> &mut VecDeque<Call> {
        if urgency.passes_the_line() { &mut self.settlements } else { &mut self.calls }
    }

    /// Gives the sends that were given up, to be dropped outside the lock.
    fn sweep(&mut self) -> VecDeque<Call> {
        let given_up;
        (given_up, self.calls) = std::mem::take(&mut self.calls).into_iter().partition(Call::is_given_up);
        self.bytes = self.calls.iter().map(|call| call.urgency.bytes()).sum();
        self.sweep_at = 2 * self.bytes;
        given_up
    }
}

impl Turn<'_> {
    #[cold]
    pub(super) fn line_up<S, T, F>(&mut self, urgency: Urgency, subject: S, command: F) -> Reply<T>
    where
        S: Send + 'static,
        T: Send + 'static,
        F: FnOnce(&mut Turn<'_>, &S, Result<()>) -> Reply<T> + Send + 'static,
    {
        if self.core.line.bytes > self.core.line.sweep_at {
            let given_up = self.core.line.sweep();
            self.later(move |_| drop(given_up));
        }
        let (promise, reply) = Reply::later();
        // A send that only waits for a file to be made is carried out even if it is dropped, or an
        // idle store would lose it by chance.
        let ahead_bytes = self.driver.log.unwritten_bytes() + self.core.line.bytes;
        let held_back = matches!(urgency, Urgency::Send(_)) && ahead_bytes >= UNWRITTEN_BYTES_MAX;
        let watched = promise.watch().filter(|_| held_back);
        let summon = move |summons: Summons<'_, '_>| match summons {
            Summons::Run(turn, admitted) => {
                let reply = turn.run(urgency, &subject, admitted, command);
                turn.keep(promise, reply);
                turn.later(move |_| drop(subject));
            }
            Summons::Refuse(refusals, error) => refusals.push(Box::new(move || {
                promise.keep(Reply::at_once(Err(error)));
                drop((subject, command));
            })),
        };
        self.core.line.bytes += urgency.bytes();
        self.core.line.of(urgency).push_back(Call { urgency, reply: watched, summon: Box::new(summon) });
        self.ring_timer();
        reply
    }

    /// Runs or refuses some of the calls that have waited long enough. Says whether it stopped for lack of time.
    pub(super) fn serve_line(&mut self) -> bool {
        for line in [Urgency::Settlement, Urgency::InOrder] {
            for served in 0.. {
                let Some(urgency) = self.core.line.of(line).front().map(|call| call.urgency) else { break };
                let admitted = self.admits(urgency);
                if matches!(admitted, Ok(false)) {
                    break;
                } else if served == CALLS_PER_TURN {
                    return true;
                }
                let line = &mut self.core.line;
                let call = line.of(urgency).pop_front().expect("it was just seen");
                line.bytes -= urgency.bytes();
                line.sweep_at = line.sweep_at.min(2 * line.bytes + UNWRITTEN_BYTES_MAX);
                if call.is_given_up() {
                    self.later(move |_| drop(call));
                } else {
                    (call.summon)(Summons::Run(self, admitted.map(drop)));
                }
                self.serve_waiters();
            }
        }
        false
    }
}
