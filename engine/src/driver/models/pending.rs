//! A `Pending` whose answer comes from another thread.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::future::block_on;
use restante_wal::Log;

use super::{explore, open, spawn};
use crate::driver::reply::Reply;
use crate::{Delivery, Error, Message, Pending, Result};

type Received = Option<Delivery>;

/// The answer is a promise at first, and then waits for the send to be durable.
fn gets_what_another_thread_sends(wait: fn(Pending<Received>, &Log) -> Result<Received>) {
    let (store, queue) = open();
    let (receiver, log) = (queue.receiver("worker"), &store.handle.log);
    let before = log.durable();
    // A sender that waited would make the send durable, whether the receive asks for that or not.
    let sender = spawn(move || queue.send(Message::new("job")));
    let delivery = wait(receiver.receive(Duration::MAX), log).unwrap().unwrap();
    assert!(log.durable() > before, "it was shown before it was durable");
    assert_eq!(delivery.id(), sender.join().unwrap().wait().unwrap().id);
}

/// The log has no flusher here, so this writes for the task, but only once that has been put off.
fn as_a_task(mut pending: Pending<Received>, log: &Log) -> Result<Received> {
    block_on(poll_fn(|context| {
        let polled = Pin::new(&mut pending).poll(context);
        if polled.is_pending() {
            log.commit(log.end()).wait().unwrap();
        }
        polled
    }))
}

#[test]
fn a_thread_is_woken() {
    explore(|| gets_what_another_thread_sends(|pending, _| pending.wait()));
}

#[test]
fn a_task_is_woken() {
    explore(|| gets_what_another_thread_sends(as_a_task));
}

#[test]
fn a_task_that_has_moved_is_woken_by_its_latest_waker() {
    explore(|| {
        gets_what_another_thread_sends(|mut pending, log| {
            match Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(received) => received,
                Poll::Pending => as_a_task(pending, log),
            }
        })
    });
}

#[test]
fn a_promise_that_is_dropped_ends_the_wait() {
    explore(|| {
        let (promise, reply) = Reply::<()>::later();
        let other = spawn(move || drop(promise));
        assert!(matches!(reply.wait(), Err(Error::Closed)));
        other.join().unwrap();
    });
}
