//! The calls that a seed picks to receive, to settle, and to hold sessions.

use std::time::Duration;

use restante::{Bytes, Cause, Error, Receive, Receiver, Settlement};

use super::model::Model;
use super::run::{Run, Tenant, wait};
use super::workload::{SESSIONS, queue_where};
use crate::chance::one_in;
use crate::machine::Outcome;

/// The holder of all locks outside sessions.
const PLAIN: u64 = 0;

fn take(run: &mut Run, receiver: &Receiver, name: &str, session: Option<&str>, holder: u64) -> Outcome {
    let count = run.chance.usize(1..4);
    let expected = run.change(|model| model.receive(name, session, holder, count));
    let found = wait(&run.store(), receiver.receive_batch(count, Receive::new()))??;
    let ids = Vec::from_iter(found.iter().map(|delivery| delivery.id()));
    assert_eq!(ids, Vec::from_iter(expected.iter().map(|(id, _)| *id)), "from {name}, {session:?}");
    let numbered = found.iter().zip(expected);
    run.tokens.extend(numbered.map(|(delivery, (_, number))| (delivery.token(), number, name.contains('$'))));
    Ok(())
}

pub fn receive(run: &mut Run) -> Outcome {
    let queue = queue_where(run, |_, queue| {
        !queue.is_topic && !queue.options.sessions && !queue.messages.is_empty()
    })?;
    let Some(queue) = queue else { return Ok(()) };
    let receiver = queue.receiver("plain");
    run.receivers.push(receiver.clone());
    take(run, &receiver, queue.name(), None, PLAIN)
}

pub fn settle(run: &mut Run) -> Outcome {
    if run.tokens.is_empty() {
        return Ok(());
    }
    let (token, delivery, is_dead) = run.tokens.swap_remove(run.chance.usize(..run.tokens.len()));
    let (settlement, cause) = match run.chance.u32(..7) {
        0 | 1 => (Settlement::abandon(), Cause::Abandoned),
        2 => (Settlement::release(), Cause::Released),
        3 if !is_dead => (Settlement::dead_letter("unwanted", ""), Cause::Rejected),
        _ => (Settlement::complete(), Cause::Completed),
    };
    run.call(
        run.store().settle(token, settlement),
        |()| Vec::new(),
        |model| model.end_locks(cause, |other, _| other == delivery).then(Vec::new).ok_or("LockLost"),
    )
}

/// Locks end between whole seconds, so no outcome hangs on a millisecond.
pub fn accept(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| queue.options.sessions)? else { return Ok(()) };
    let (store, name, lease) = (run.store(), queue.name(), run.chance.u64(..5));
    let receive = Receive::new().lock(Duration::from_millis(500 + 1000 * lease));
    let accepted = if one_in(&mut run.chance, 3) {
        let id = run.chance.choice(SESSIONS).unwrap();
        let is_held = run.model().queues[name].owners.contains_key(id);
        match wait(&store, queue.accept_session("tenant", id, receive))? {
            Ok(session) if !is_held => Some((session, id)),
            Err(Error::SessionLocked { .. }) if is_held => None,
            found => panic!("accepting {id} in {name} gives {found:?}"),
        }
    } else {
        let id = run.model().next_session(name);
        let session = wait(&store, queue.accept_next_session("tenant", receive))??;
        assert_eq!(session.as_ref().map(|session| session.id()), id, "the next session in {name}");
        session.zip(id)
    };
    let Some((session, id)) = accepted else { return Ok(()) };
    let holder = run.change(|model| {
        let (holder, last) = (model.count(), model.now + lease);
        model.queue(name).owners.insert(id, (holder, last));
        holder
    });
    run.tenants.push(Tenant { session, queue: name.to_owned(), id, holder, lease });
    Ok(())
}

/// The index of a tenant that holds its session. One whose lock has ended must learn so, and is let go.
fn tenant(run: &mut Run) -> Outcome<Option<usize>> {
    while !run.tenants.is_empty() {
        let index = run.chance.usize(..run.tenants.len());
        if run.model().holds_session(run.tenants[index].holder) {
            return Ok(Some(index));
        }
        let session = run.tenants.swap_remove(index).session;
        let refused = match run.chance.bool() {
            true => wait(&run.store(), session.set_state(Some(b"too late")))?,
            false => wait(&run.store(), session.receive(Receive::new()))?.map(drop),
        };
        assert!(matches!(refused, Err(Error::SessionLost { .. })), "{refused:?}");
    }
    Ok(None)
}

pub fn receive_in_session(run: &mut Run) -> Outcome {
    let Some(index) = tenant(run)? else { return Ok(()) };
    let Tenant { session, queue, id, holder, .. } = &run.tenants[index];
    let (session, queue, id, holder) = (session.clone(), queue.clone(), *id, *holder);
    take(run, &session, &queue, Some(id), holder)
}

pub fn use_session(run: &mut Run) -> Outcome {
    let Some(index) = tenant(run)? else { return Ok(()) };
    let Tenant { ref session, ref queue, id, holder, lease } = run.tenants[index];
    let (session, name, store) = (session.clone(), queue.clone(), run.store());
    let state = (!one_in(&mut run.chance, 5)).then(|| Bytes::from(run.chance.u32(..).to_string()));
    let set = |model: &mut Model| match state.clone() {
        Some(state) => _ = model.queue(&name).states.insert(id, state),
        None => _ = model.queue(&name).states.remove(id),
    };
    match run.chance.u32(..7) {
        0 => run.command(session.close(), |model| model.end_session(holder, Cause::ReceiverClosed))?,
        1 => {
            run.change(|model| model.end_session(holder, Cause::ReceiverDropped));
            drop((session, run.tenants.swap_remove(index)));
            return run.command(store.stats(), |_| {});
        }
        2 => {
            let last = run.model().now + lease;
            run.change(|model| model.queue(&name).owners.insert(id, (holder, last)));
            return Ok(wait(&store, session.renew())??);
        }
        3 => {
            assert_eq!(wait(&store, session.state())??.as_ref(), run.model().queues[&name].states.get(id));
            return Ok(());
        }
        4 => return run.command(session.set_state(state.as_deref()), set),
        _ => {
            let Some((token, delivery, _)) = run.tokens.pop() else { return Ok(()) };
            let mut transaction = store.transaction();
            transaction.set_session_state(&session, state.as_deref());
            transaction.complete(token);
            return run.call(
                transaction.commit(),
                |_| Vec::new(),
                |model| {
                    let is_locked = model.end_locks(Cause::Completed, |other, _| other == delivery);
                    is_locked.then(|| set(model)).map(|()| Vec::new()).ok_or("LockLost")
                },
            );
        }
    }
    run.tenants.swap_remove(index);
    Ok(())
}
