//! Carrying out one command, by the rules that a store's own calls go through.

use std::sync::Arc;

use super::order::{Operation, Order, Pickup, Signed};
use crate::driver::parcel::Parcel;
use crate::driver::send::{Admitted, Posting};
use crate::driver::transaction::Draft;
use crate::driver::turn::Turn;
use crate::filter::Filter;
use crate::model::answer::Answer;
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::Flags;
use crate::model::error::{Error, Result};
use crate::model::limits::{self, BATCH_OPERATIONS_MAX, MESSAGE_BYTES_MAX};
use crate::model::message::Message;
use crate::model::note::{Outcome, Tags};
use crate::model::queue::{Address, Definition, Kind, QueueId, QueueRef, pause_end};
use crate::model::token::Token;
use crate::rules::callers::Call;
use crate::rules::fate::Ending;
use crate::rules::keys::Change;
use crate::rules::receive::{self, Holder};
use crate::rules::select::{self, Budget};
use crate::rules::settle::{self, Ruling};
use crate::rules::{Step, callers, lifecycle, queues, redrive, topics};
use crate::state::State;

/// No open discards anything here, so an express message is like any other.
fn recoverable(message: &mut Message) {
    message.terms.flags = message.terms.flags.only(Flags::OF_SENDER);
    message.terms.flags.set(Flags::EXPRESS, false);
}

impl Turn<'_> {
    pub(super) fn execute_order(&mut self, index: u64, Signed { order, by, call }: Signed) -> Result<Answer> {
        lifecycle::note_applied(&mut self.step(), index);
        let call = call.map(|id| Call { id, fingerprint: order.fingerprint() });
        if let Some(answer) = call.and_then(|call| callers::recall(&mut self.core.state, call).transpose()) {
            // A repeat that was woken for a message takes none, so another receive must be.
            if let Order::Receive(pickup) = &order {
                let state = &mut self.core.state;
                let queues =
                    Vec::from_iter(pickup.queues.iter().filter_map(|name| Some(state.find(name)?.id)));
                state.effects.stirred.extend(queues);
            }
            return answer;
        }
        match order {
            Order::Send(queue, mut messages) => {
                self.check_targets(messages.iter().map(|message| (&*queue, message)), by.as_ref())?;
                messages.iter_mut().for_each(recoverable);
                let (targets, parcel) =
                    (&[self.state().named(&queue)?], Parcel::new(&messages, None, MESSAGE_BYTES_MAX));
                self.post_once(Posting { targets, by: by.as_ref(), dealings: None }, parcel, call)
            }
            Order::Commit(operations) => {
                let sends = operations.iter().filter_map(|operation| match operation {
                    Operation::Send(queue, message) => Some((&**queue, message)),
                    _ => None,
                });
                self.check_targets(sends, by.as_ref())?;
                let mut draft = draft_of(self.state(), operations, by)?;
                let parcel = draft.finish_alone();
                self.post_once(draft.posting(), parcel, call)
            }
            other => {
                let step = &mut self.step_by(by.as_ref());
                let answer = run(step, other)?;
                // A receive that found nothing has had no effect, and may be made again while its caller waits.
                if let Some(call) = call.filter(|_| answer != Answer::Locked(Vec::new())) {
                    callers::remember(step, call, &answer);
                }
                Ok(answer)
            }
        }
    }

    /// Refuses the sends, and leaves a note of each, unless all their queues exist.
    fn check_targets<'a>(
        &mut self,
        sends: impl Iterator<Item = (&'a str, &'a Message)> + Clone,
        by: Option<&Arc<str>>,
    ) -> Result<()> {
        let mut last = None;
        let mut names = sends.clone().map(|(name, _)| name).filter(|name| last.replace(*name) != Some(name));
        let Some(missing) = names.find_map(|name| self.state().named(name).err()) else { return Ok(()) };
        for (name, message) in sends {
            let found = self.state().find(name).map(|queue| (queue, Refusal::Aborted));
            let (queue, refusal) = found.unwrap_or_else(|| (QueueRef::unknown(name), Refusal::QueueNotFound));
            let tags = message.metadata.as_deref().map(Tags::of).unwrap_or_default();
            self.note(&queue, by, Outcome::Refused(refusal), tags);
        }
        Err(missing)
    }

    /// The answer is remembered ahead of the send, whose record ends with it.
    fn post_once(&mut self, posting: Posting<'_>, mut parcel: Parcel, call: Option<Call>) -> Result<Answer> {
        let mut admitted = Admitted::default();
        let checked = parcel.refusal.as_deref().cloned().map_or(Ok(()), Err);
        if let Err(refusal) = checked.and_then(|()| self.admit(posting, &mut parcel, &mut admitted)) {
            self.refuse(posting, parcel, &refusal);
            return Err(refusal);
        }
        if let Some(call) = call {
            let foreseen = admitted.foresee(self.state().held.next_id, parcel.len());
            callers::remember(&mut self.step(), call, &Answer::Sent(foreseen.all()));
        }
        self.execute(posting, parcel, &mut admitted).map(|(posted, _)| Answer::Sent(posted.all()))
    }
}

fn draft_of(state: &State, operations: Vec<Operation>, by: Option<Arc<str>>) -> Result<Draft> {
    let mut draft = Draft::new(by);
    for operation in operations {
        match operation {
            Operation::Send(queue, mut message) => {
                recoverable(&mut message);
                draft.send(&Address::new(state.named(&queue)?, None), message, MESSAGE_BYTES_MAX);
            }
            Operation::Settle(token, settlement) => draft.settle(token, settlement),
            Operation::Change(key, expected, value) => {
                draft.change(Change { queue: QueueId::STORE, key, expected, value })
            }
        }
    }
    Ok(draft)
}

/// For all that stores no message.
fn run(step: &mut Step<'_>, order: Order) -> Result<Answer> {
    let (wall, done) = (step.now.wall, |()| Answer::Done);
    let redefine = |step: &mut Step<'_>, name: &str, change: &dyn Fn(&mut Definition)| {
        queues::redefine(step, &step.state.named(name)?, change).map(done)
    };
    match order {
        Order::CreateQueue(_, options)
        | Order::CreateTopic(_, options)
        | Order::Subscribe(.., options)
        | Order::SetOptions(_, options)
            if options.sessions =>
        {
            Err(Error::Invalid { problem: "a replicated queue cannot have sessions" })
        }
        Order::Recall(_) => Err(Error::Invalid { problem: "no call with that id has taken effect" }),
        Order::Tick => Ok(Answer::Done),
        Order::Send(..) | Order::Commit(_) => unreachable!("those store messages"),
        Order::Receive(pickup) => lock(step, &pickup).map(Answer::Locked),
        Order::Settle(tokens, how) => {
            how.check().and_then(|()| pass(step, tokens, Ruling::End(Ending::settled(&how))))
        }
        Order::Renew(tokens) => pass(step, tokens, Ruling::Renew),
        Order::GiveBack(tokens, have_failed) => {
            let ending = if have_failed {
                Ending::failed(Cause::Aborted)
            } else {
                Ending::released(Cause::NotHandedOver)
            };
            settle::pass_lasting(step, tokens, Ruling::End(ending));
            Ok(Answer::Done)
        }
        Order::EndLocks(queues, receiver, have_failed) => {
            Ok(Answer::Count(end_locks(step, &queues, receiver, have_failed)))
        }
        Order::CreateQueue(name, options) => {
            queues::create(step, &name, Kind::Queue, &options).map(|_| Answer::Done)
        }
        Order::CreateTopic(name, options) => {
            queues::create(step, &name, Kind::Topic, &options).map(|_| Answer::Done)
        }
        Order::Subscribe(topic, name, filter, options) => {
            let (topic, filter) =
                (step.state.named(&topic)?, filter.as_deref().map(Filter::sql).transpose()?);
            topics::subscribe(step, &topic, &name, filter.as_ref(), &options).map(|_| Answer::Done)
        }
        Order::SetOptions(name, options) => {
            redefine(step, &name, &|definition| definition.options.clone_from(&options))
        }
        Order::PauseSends(name, span) => {
            redefine(step, &name, &|definition| definition.sends_paused_until = pause_end(wall, span))
        }
        Order::PauseDeliveries(name, span) => {
            redefine(step, &name, &|definition| definition.deliveries_paused_until = pause_end(wall, span))
        }
        Order::Purge(name) => queues::purge(step, &step.state.named(&name)?).map(Answer::Count),
        Order::Delete(name, only_if_empty) => {
            queues::delete(step, &step.state.named(&name)?, only_if_empty).map(Answer::Count)
        }
        Order::Remove(name, id) => receive::remove(step, &step.state.named(&name)?, id).map(done),
        Order::MakeReady(name, id) => {
            receive::make_ready(step, &step.state.named(&name)?, id).map(|made| Answer::Count(made.into()))
        }
        Order::Redrive(name, selection) => {
            redrive::Job::new(step.state.named(&name)?, selection).finish(step).map(Answer::Count)
        }
    }
}

fn pass(step: &mut Step<'_>, mut tokens: Vec<Token>, ruling: Ruling<'_>) -> Result<Answer> {
    settle::sort_batch(&mut tokens)?;
    settle::pass(step, &tokens, ruling).map(|()| Answer::Done)
}

fn lock(step: &mut Step<'_>, pickup: &Pickup) -> Result<Vec<Token>> {
    let holder = Holder { number: pickup.receiver, name: step.by.cloned().unwrap_or_default() };
    limits::check_name(&holder.name)?;
    let mut queues = pickup.queues.iter().map(|name| step.state.named(name)).collect::<Result<Vec<_>>>()?;
    queues.sort_by_key(|queue| queue.id);
    queues.dedup_by_key(|queue| queue.id);
    let mut selected = Vec::new();
    match (pickup.id, &queues[..]) {
        (Some(id), [queue]) => selected.push(receive::select_id(
            step,
            queue,
            id,
            (&holder, None),
            (pickup.is_forced, pickup.bytes),
        )?),
        _ => {
            let budget = Budget {
                messages: (pickup.messages as usize).min(BATCH_OPERATIONS_MAX),
                bytes: pickup.bytes,
            };
            select::next(&step.state.held, (&queues, false), budget, step.now, &mut selected)?;
        }
    }
    // A receive that was woken for one queue may have taken from another, and left the first to somebody else.
    step.state.effects.stirred.extend(queues.iter().map(|queue| queue.id));
    receive::lock(step, &mut selected, &holder, (pickup.lease, true), false);
    Ok(selected.iter().map(|message| message.lock_token(step.state.held.epoch)).collect())
}

fn end_locks(step: &mut Step<'_>, queues: &[String], receiver: Option<u32>, have_failed: bool) -> u64 {
    let ending = if have_failed {
        Ending::failed(Cause::ReceiverDropped)
    } else {
        Ending::released(Cause::ReceiverClosed)
    };
    let mut ended = 0;
    for queue in Vec::from_iter(queues.iter().filter_map(|name| step.state.find(name))) {
        let holds =
            step.state.held.families.view(queue.id).into_iter().flat_map(|view| &view.contents().holds);
        let own = holds.filter(|(number, hold)| {
            Some(&hold.name) == step.by && receiver.is_none_or(|own| own == **number)
        });
        for (number, locks) in Vec::from_iter(own.map(|(number, hold)| (*number, hold.locks))) {
            settle::end_locks_of(step, queue.id, number, ending);
            ended += locks;
        }
    }
    ended
}
