//! Receives that wait, and all that can end their wait.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::thread::JoinHandle;

use super::{explore, open, spawn, start_timer};
use crate::{Error, Message, Queue, Receive, Result};

/// A body, and how often it was delivered.
type Received = Option<(Vec<u8>, u32)>;

fn start_receive(queue: &Queue) -> JoinHandle<Result<Received>> {
    let (receiver, receive) = (queue.receiver("worker"), Receive::new().wait(Duration::MAX).delete());
    spawn(move || {
        let delivery = receiver.receive(receive).wait()?;
        Ok(delivery.map(|delivery| (delivery.body().to_vec(), delivery.delivery_count())))
    })
}

fn first_delivery(body: &str) -> Received {
    Some((body.into(), 1))
}

#[test]
fn two_receivers_get_one_message_each() {
    explore(|| {
        let (_store, queue) = open();
        let receives = [(); 2].map(|()| start_receive(&queue));
        queue.send_batch(["a", "b"].map(Message::new)).wait().unwrap();
        let mut received = receives.map(|receive| receive.join().unwrap().unwrap());
        received.sort();
        assert_eq!(received, ["a", "b"].map(first_delivery));
    });
}

#[test]
fn the_message_of_a_receive_that_is_dropped_goes_to_the_next_uncounted() {
    explore(|| {
        let (_store, queue) = open();
        let fickle = queue.receiver("fickle");
        let mut dropped = fickle.receive(Duration::MAX);
        let next = start_receive(&queue);
        let sender = spawn(move || queue.send(Message::new("a")).wait().unwrap());
        // A drop alone is no step for loom, which would then try it at only one moment.
        match Pin::new(&mut dropped).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(delivery) => delivery.unwrap().unwrap().release().wait().unwrap(),
            Poll::Pending => drop(dropped),
        }
        assert_eq!(next.join().unwrap().unwrap(), first_delivery("a"));
        sender.join().unwrap();
    });
}

#[test]
fn a_receiver_at_its_cap_is_served_when_a_lock_ends() {
    explore(|| {
        let (_store, queue) = open();
        let receiver = queue.receiver("worker");
        receiver.set_max_locks(1);
        queue.send_batch(["a", "b"].map(Message::new)).wait().unwrap();
        let first = receiver.receive(Duration::ZERO).wait().unwrap().unwrap();
        let settler = spawn(move || first.complete().wait().unwrap());
        assert_eq!(receiver.receive(Duration::MAX).wait().unwrap().unwrap().body(), "b");
        settler.join().unwrap();
    });
}

#[test]
fn a_time_out_wakes_a_timer_that_sleeps() {
    explore(|| {
        let (store, queue) = open();
        let timer = start_timer(&store);
        assert!(queue.receiver("worker").receive(Duration::from_secs(5)).wait().unwrap().is_none());
        store.close().unwrap();
        timer.join().unwrap();
    });
}

#[test]
fn a_message_that_meets_a_time_out_is_delivered_or_stays() {
    static OUTCOMES: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    explore(|| {
        let (store, queue) = open();
        let waiting = queue.receiver("worker").receive(Receive::new().wait(Duration::from_secs(5)).delete());
        let (timer, sent_to) = (start_timer(&store), queue.clone());
        let sender = spawn(move || sent_to.send(Message::new("a")).wait().unwrap());
        let is_delivered = waiting.wait().unwrap().is_some();
        sender.join().unwrap();
        assert_eq!(is_delivered, queue.peek().wait().unwrap().is_none());
        OUTCOMES[usize::from(is_delivered)].store(true, Relaxed);
        store.close().unwrap();
        timer.join().unwrap();
    });
    assert!(OUTCOMES.iter().all(|outcome| outcome.load(Relaxed)), "one of the two always came first");
}

#[test]
fn a_close_ends_the_wait() {
    explore(|| {
        let (store, queue) = open();
        let receive = start_receive(&queue);
        store.close().unwrap();
        assert!(matches!(receive.join().unwrap(), Err(Error::Closed)));
    });
}

#[test]
fn a_failure_ends_the_wait() {
    explore(|| {
        let (store, queue) = open();
        let (waiting, timer) = (queue.receiver("worker").receive(Duration::MAX), start_timer(&store));
        let failure = spawn(move || store.handle.stop(Error::Internal { problem: "on purpose".to_owned() }));
        assert!(matches!(waiting.wait(), Err(Error::Stopped { .. })));
        failure.join().unwrap();
        timer.join().unwrap();
    });
}
