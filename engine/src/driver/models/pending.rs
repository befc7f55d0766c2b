//! A `Pending` whose answer comes from another thread.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::future::block_on;

use super::{explore, open, spawn};
use crate::driver::reply::Reply;
use crate::{Delivery, Error, Message, Pending, Result};

type Received = Option<Delivery>;

/// The answer is a promise at first, and then waits for the send to be durable.
fn gets_what_another_thread_sends(wait: fn(Pending<Received>) -> Result<Received>) {
    let (store, queue) = open();
    let receiver = queue.receiver("worker");
    let sender = spawn(move || queue.send(Message::new("job")).wait().unwrap());
    let before = store.handle.log.durable();
    let delivery = wait(receiver.receive(Duration::MAX)).unwrap().unwrap();
    assert!(store.handle.log.durable() > before, "it was shown before it was durable");
    assert_eq!(delivery.id(), sender.join().unwrap().id);
}

#[test]
fn a_thread_is_woken() {
    explore(|| gets_what_another_thread_sends(Pending::wait));
}

#[test]
fn a_task_is_woken() {
    explore(|| gets_what_another_thread_sends(block_on));
}

#[test]
fn a_task_that_has_moved_is_woken_by_its_latest_waker() {
    explore(|| {
        gets_what_another_thread_sends(|mut pending| {
            match Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(received) => received,
                Poll::Pending => block_on(pending),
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
