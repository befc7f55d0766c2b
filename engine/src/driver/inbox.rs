//! The requests for one of the store's threads.

use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender};

use super::lock;

pub(super) struct Inbox<T> {
    /// `None` once the store has closed.
    sender: Mutex<Option<Sender<T>>>,
    pub(super) requests: Receiver<T>,
}

impl<T> Inbox<T> {
    pub(super) fn new() -> Inbox<T> {
        let (sender, requests) = crossbeam_channel::unbounded();
        Inbox { sender: Mutex::new(Some(sender)), requests }
    }

    /// After a close the request is dropped, which fails its promise.
    pub(super) fn put(&self, request: T) {
        // Dropping a request may call the store, so it is not done under this lock.
        let unsent = match &*lock(&self.sender) {
            Some(sender) => sender.send(request).err().map(|unsent| unsent.0),
            None => Some(request),
        };
        drop(unsent);
    }

    /// Lets the thread end once it has answered what it was asked.
    pub(super) fn close(&self) {
        lock(&self.sender).take();
    }
}
