//! Transactions, which stay open while other calls are made.

use super::{Outcome, keys, one_in, queue_where, receiving, sending};
use crate::queues::model::{self, Change, Model};
use crate::queues::run::{Promise, Run};

const OPEN_MAX: usize = 2;

pub struct OpenTransaction {
    pub real: restante::Transaction,
    pub modelled: model::Transaction,
    /// It keeps them open.
    pub receivers: Vec<usize>,
}

/// It stays in the run while it grows, since dropping it at a fault would be a call of the store.
pub fn extend(run: &mut Run) -> Outcome {
    if run.transactions.is_empty() || (run.transactions.len() < OPEN_MAX && run.chance.bool()) {
        let (real, modelled) = (run.store().transaction(), model::Transaction::default());
        run.transactions.push(OpenTransaction { real, modelled, receivers: Vec::new() });
    }
    let index = run.chance.usize(..run.transactions.len());
    (0..run.chance.usize(1..5)).try_for_each(|_| match run.chance.u32(..6) {
        0..3 => send(run, index),
        3..5 => receiving::receive_next(run, Some(index)),
        _ => {
            change_key(run, index);
            Ok(())
        }
    })
}

fn send(run: &mut Run, index: usize) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| queue.options.is_some())? else { return Ok(()) };
    // One whose queue was deleted is doomed already.
    if !run.transactions[index].modelled.sends.iter().all(|send| run.history.model().has_target(send)) {
        return Ok(());
    }
    let count = run.chance.usize(1..4);
    for mut send in sending::sends(run, &queue, count) {
        let open = &mut run.transactions[index];
        open.real.send(&queue, sending::message_of(&send.draft));
        (send.draft.express, send.draft.transactional) = (false, true);
        open.modelled.sends.push(send);
    }
    Ok(())
}

fn change_key(run: &mut Run, index: usize) {
    let (change, open) = (keys::pick_change(run), &mut run.transactions[index]);
    match &change {
        Change { key, expected: Some(old), value } => {
            open.real.compare_and_set(key, old.as_deref(), value.as_deref())
        }
        Change { key, value: Some(value), .. } => open.real.put(key, value),
        Change { key, .. } => open.real.delete(key),
    }
    open.modelled.changes.push(change);
}

/// Adds settlements of any deliveries, its own or not.
fn settle(run: &mut Run, open: &mut OpenTransaction) {
    let mut tokens = receiving::pick_tokens(run, 4);
    let completed = tokens.split_off(run.chance.usize(..=tokens.len()));
    let numbers = Vec::from_iter(tokens.iter().map(|(_, number)| *number));
    let ending = receiving::pick_ending(run, &numbers);
    tokens.iter().for_each(|(token, _)| open.real.settle(*token, receiving::settlement_of(&ending)));
    completed.iter().for_each(|(token, _)| open.real.complete(*token));
    open.modelled.settled = Some((numbers, ending));
    open.modelled.completed = completed.iter().map(|(_, number)| *number).collect();
}

pub fn end(run: &mut Run) -> Outcome {
    if run.transactions.is_empty() {
        extend(run)?;
    }
    let mut open = run.transactions.remove(run.chance.usize(..run.transactions.len()));
    if run.chance.bool() {
        settle(run, &mut open);
    }
    let OpenTransaction { real, modelled, .. } = open;
    let abort = |model: &mut Model| model.abort(&modelled);
    if !one_in(&mut run.chance, 4) {
        let reply = (real.commit(), sending::ids as fn(_) -> _);
        let sequel = |model: &mut Model, had_room: bool| match had_room {
            true => model.abort(&modelled),
            false => model.abort_blamelessly(&modelled),
        };
        return run.call_then(Promise::DurableIds, reply, |model| model.commit(&modelled), Some(&sequel));
    } else if run.chance.bool() {
        drop(real);
        run.history.change(abort);
        return run.serve_line();
    }
    // With nothing to give back, it has nothing to wait for.
    let promise = if modelled.received.is_empty() { Promise::Ids } else { Promise::Durable };
    run.call(promise, (real.abort(), |()| Vec::new()), |model| {
        abort(model);
        Ok(Vec::new())
    })
}
