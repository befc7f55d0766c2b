//! The task that turns calls into entries. Those that come while others are being committed share the next.
//!
//! On the leader every change comes through here, and its answers come back in order. So it also keeps
//! the receives that wait, and ticks the timers.

mod call;
mod parked;
mod shortage;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::OneshotReceiverOf;
use restante::driven::{Answer, Command, Wakeups};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use self::call::Call;
pub(crate) use self::call::{Desk, Kind, Reply, Wait};
use self::parked::{Parked, caller_of, wait_of};
use self::shortage::Shortage;
use crate::machine::{COMMANDS_PER_ENTRY_MAX, Home};
use crate::space::Space;
use crate::{Error, Outcome, Proposal, Raft, TypeConfig};

/// One is being committed while the next is on its way. More would only make each smaller.
const ENTRIES_IN_FLIGHT_MAX: usize = 2;
const ENTRY_BYTES: usize = 1 << 20;
/// More than the log adds to the commands of an entry.
const FRAMING_BYTES: usize = 8 * COMMANDS_PER_ENTRY_MAX;
/// While a timer is set: how soon a step of the wall clock is noticed.
const CLOCK_INTERVAL: Duration = Duration::from_millis(500);
/// While entries are applied: how soon a log that is too long is noticed, and timers that no answer has told of.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const TICK_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) commit_timeout: Duration,
    pub(crate) call_bytes_max: usize,
}

struct Flight {
    calls: Vec<Call>,
    outcome: OneshotReceiverOf<TypeConfig, ClientWriteResult<TypeConfig>>,
    given_up_at: Instant,
}

pub(crate) struct Proposer {
    raft: Raft,
    home: Arc<Home>,
    space: Arc<Space>,
    settings: Settings,
    desk: Desk,
    inbox: mpsc::UnboundedReceiver<Call>,
    /// They go into the next entry, ahead of the inbox.
    next: VecDeque<Call>,
    flights: VecDeque<Flight>,
    parked: Parked,
    /// None while the node is idle.
    next_look: Option<Instant>,
    /// A leader that cannot commit does not try a tick again before this.
    no_tick_before: Instant,
    /// The last term in which this node has led, and applied all that came before.
    caught_up_in: Option<u64>,
    shortage: Shortage,
}

/// Returns once this node is sure that it leads, and has applied all that was committed.
pub(crate) async fn confirm_lead(raft: &Raft, patience: Duration) -> Result<(), Error> {
    let confirmed = timeout(patience, raft.ensure_linearizable(ReadPolicy::ReadIndex)).await;
    confirmed.map_err(|_| Error::NotLeader { leader: None })?.map(drop).map_err(Error::of_read)
}

impl Proposer {
    pub(crate) fn new(
        raft: Raft,
        home: Arc<Home>,
        space: Arc<Space>,
        settings: Settings,
    ) -> (Proposer, Desk) {
        let ((desk, inbox), (next, flights, parked), now) =
            (Desk::new(settings.call_bytes_max), Default::default(), Instant::now());
        let proposer = Proposer {
            raft,
            home,
            space,
            settings,
            desk: desk.clone(),
            inbox,
            next,
            flights,
            parked,
            next_look: Some(now),
            no_tick_before: now,
            caught_up_in: None,
            shortage: Shortage::default(),
        };
        (proposer, desk)
    }

    /// Ends when `stop` is sent or dropped, once the calls that were made before have been answered.
    pub(crate) async fn run(mut self, mut stop: oneshot::Receiver<()>) {
        let (mut role, mut is_stopping) = (self.raft.server_metrics(), false);
        let mut alarm = std::pin::pin!(sleep_until(Instant::now()));
        while !is_stopping || !self.flights.is_empty() || !self.next.is_empty() || !self.inbox.is_empty() {
            let due = self.attend().await;
            // An alarm that is early does no harm, and setting it costs more than a look.
            if let Some(due) = due.filter(|due| *due < alarm.deadline() || alarm.is_elapsed()) {
                alarm.as_mut().reset(due);
            }
            let has_room = self.flights.len() < ENTRIES_IN_FLIGHT_MAX;
            tokio::select! {
                biased;
                Some(outcome) = async { Some((&mut self.flights.front_mut()?.outcome).await) } => {
                    let outcome = outcome.map_err(|_| Error::Unconfirmed).and_then(|written| written.map_err(Error::of_write));
                    self.land(outcome.map(|written| written.data));
                }
                _ = &mut stop, if !is_stopping => {
                    is_stopping = true;
                    self.inbox.close();
                }
                Ok(()) = role.changed() => {
                    if let Err(pointer) = self.raft.as_leader() {
                        self.fail_parked(&Error::not_leader(pointer));
                    }
                }
                Some(call) = self.inbox.recv(), if has_room => {
                    self.next.push_back(call);
                    // So the other tasks that are ready make their calls in time for this entry.
                    tokio::task::yield_now().await;
                }
                () = self.home.changed.notified(), if self.next_look.is_none() => {
                    self.next_look = Some(Instant::now() + LOOK_INTERVAL);
                }
                () = &mut alarm, if due.is_some() => {}
            }
        }
        self.fail_parked(&Error::closed());
    }

    /// Does what is due, and gives when something next will be.
    async fn attend(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while self.flights.front().is_some_and(|flight| flight.given_up_at <= now) {
            self.land(Err(Error::Unconfirmed));
        }
        while let Some(call) = self.parked.next_overdue(now) {
            call.reply(Answer::Locked(Vec::new()), &self.desk);
        }
        if self.next_look.is_some_and(|due| due <= now) {
            self.next_look = self.trim_log().await.then_some(now + LOOK_INTERVAL);
        }
        let is_idle = self.flights.is_empty() && self.next.is_empty() && self.inbox.is_empty();
        let timers =
            (is_idle && self.raft.is_leader()).then(|| self.home.store().next_deadline().ok().flatten());
        let mut tick = timers.flatten().map(|left| (now + left.min(CLOCK_INTERVAL)).max(self.no_tick_before));
        if tick.take_if(|due| *due <= now).is_some() {
            drop(self.desk.submit(&Command::tick(), Kind::Plain));
        }
        while self.flights.len() < ENTRIES_IN_FLIGHT_MAX && self.propose().await {
            // If the calls were refused, no answer will come to have the timers looked at again.
            tick = self.flights.is_empty().then_some(self.no_tick_before);
        }
        let deadlines = [tick, self.parked.deadline(), self.flights.front().map(|flight| flight.given_up_at)];
        deadlines.into_iter().chain([self.next_look]).flatten().min()
    }

    /// Says whether there were any calls.
    async fn propose(&mut self) -> bool {
        let (mut calls, mut bytes) = (Vec::new(), 0);
        while calls.len() < COMMANDS_PER_ENTRY_MAX && bytes < ENTRY_BYTES {
            let Some(call) = self.next.pop_front().or_else(|| self.inbox.try_recv().ok()) else { break };
            bytes += call.command.len();
            calls.push(call);
        }
        if calls.is_empty() {
            return false;
        } else if let Err(error) = self.prepare(bytes).await {
            self.fail(calls, &error);
            return true;
        }
        let (time, commands) =
            (self.home.store().now(), calls.iter().map(|call| call.command.clone()).collect());
        let (responder, outcome) = ProgressResponder::complete_only();
        match self
            .raft
            .client_write_ff(
                Proposal { wall: time.wall_millis, steady: time.steady_millis, commands },
                Some(responder),
            )
            .await
        {
            Ok(()) => self.flights.push_back(Flight {
                calls,
                outcome,
                given_up_at: Instant::now() + self.settings.commit_timeout,
            }),
            Err(fatal) => self.fail(calls, &Error::stopped(fatal)),
        }
        true
    }

    /// An append that meets a full disk stops the node, where a refusal leaves it time to trim the log. Once
    /// that has not helped, it is better stopped than leading a group that can settle nothing.
    async fn prepare(&mut self, entry_bytes: usize) -> Result<(), Error> {
        self.catch_up().await?;
        let Err(cause) = self.space.await_log_room(entry_bytes + FRAMING_BYTES).await else {
            self.shortage = Shortage::default();
            return Ok(());
        };
        self.home.changed.notify_one();
        if self.shortage.is_hopeless(Instant::now()) {
            Ok(())
        } else {
            Err(restante::Error::from(cause).into())
        }
    }

    /// A leader's clock goes on from the last leader's entries, so it stamps none before it has applied those.
    async fn catch_up(&mut self) -> Result<(), Error> {
        let term = Some(self.raft.as_leader().map_err(Error::not_leader)?.leader_id().term);
        if self.caught_up_in != term {
            confirm_lead(&self.raft, self.settings.commit_timeout).await?;
            self.caught_up_in = term;
        }
        Ok(())
    }

    /// Answers the calls of the oldest entry.
    fn land(&mut self, outcome: Result<Outcome, Error>) {
        let Some(Flight { calls, .. }) = self.flights.pop_front() else { return };
        let Outcome { each, wakeups } = match outcome {
            Ok(answers) if answers.each.len() == calls.len() => answers,
            other => return self.fail(calls, &other.err().unwrap_or(Error::Unconfirmed)),
        };
        let now = Instant::now();
        for (call, answer) in calls.into_iter().zip(each) {
            if let Kind::Close(receiver) = call.kind {
                self.end_waits_of(receiver);
            }
            match answer {
                Ok(Answer::Locked(tokens)) if tokens.is_empty() => self.park(call, now),
                Ok(answer) => {
                    // A repeat of the receive may wait too, and is perhaps the only one that is still heard.
                    let caller = caller_of(&call);
                    self.next.extend(std::iter::from_fn(|| self.parked.next_by(caller?)));
                    call.reply(answer, &self.desk);
                }
                Err(refusal) => call.fail(refusal.into()),
            }
        }
        self.unpark(wakeups);
    }

    /// For a receive that has found nothing.
    fn park(&mut self, call: Call, now: Instant) {
        match wait_of(&call) {
            Some(wait) if wait.is_closed.load(Ordering::Relaxed) => {
                call.fail(restante::Error::ReceiverClosed.into())
            }
            Some(wait) if wait.until > now => self.parked.add(call),
            _ => call.reply(Answer::Locked(Vec::new()), &self.desk),
        }
    }

    fn end_waits_of(&mut self, receiver: u32) {
        while let Some(call) = self.parked.next_of(receiver) {
            call.fail(restante::Error::ReceiverClosed.into());
        }
    }

    fn unpark(&mut self, Wakeups { ready: queues, any_deleted, .. }: Wakeups) {
        if any_deleted {
            self.next.extend(self.parked.take_all());
        }
        for (queue, ready) in queues {
            self.next.extend((0..ready).map_while(|_| self.parked.next_for(&queue)));
        }
    }

    /// What the entry stirs, if it is committed after all, will not be heard of. So the waits end too.
    fn fail(&mut self, calls: Vec<Call>, error: &Error) {
        self.no_tick_before = Instant::now() + TICK_RETRY;
        calls.into_iter().for_each(|call| call.fail(error.clone()));
        let had_no_effect =
            if let Error::Unconfirmed = error { &Error::NotLeader { leader: None } } else { error };
        self.fail_parked(had_no_effect);
    }

    fn fail_parked(&mut self, error: &Error) {
        self.parked.take_all().for_each(|call| call.fail(error.clone()));
    }

    /// Says whether to look again: openraft purges no further than the last snapshot, which may be yet to come.
    async fn trim_log(&self) -> bool {
        let Some(last) = self.space.last_to_purge() else { return false };
        // If these fail the node has stopped, and each call says so.
        self.raft.trigger().snapshot().await.is_ok() && self.raft.trigger().purge_log(last).await.is_ok()
    }
}
