//! The broker's own state, under ordered keys.

use std::collections::VecDeque;
use std::fmt;

use bytes::Bytes;

use crate::driver::Urgency;
use crate::model::queue::QueueId;
use crate::rules::keys;
use crate::state::{Pair, PairKey};
use crate::table::Table;
use crate::{Pending, Store, Transaction};

/// How many pairs a scan unpacks at a time.
const SCAN_PAIRS: usize = 64;

/// Values under ordered byte keys, for a broker's bindings, users and offsets. They are as durable as
/// messages, and a [`Transaction`] can change both together.
///
/// A key takes up to 64 KiB, and a value 1 MiB. All of them are held in memory.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let keys = restante::Store::open(folder.path())?.keys();
/// keys.put("user/ada", "admin").wait()?;
/// keys.compare_and_set("user/bob", None, Some(b"guest")).wait()?;
/// assert_eq!(keys.scan("user/").wait()?.count(), 2);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keys {
    pub(super) store: Store,
}

impl Keys {
    /// The value under a key.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Pending<Option<Bytes>> {
        let key = PairKey::from(key.as_ref());
        Pending::new(self.store.handle.call(Urgency::Look, &(), move |turn, ()| {
            turn.reply_about(&key, keys::get(&turn.state().held, QueueId::STORE, &key))
        }))
    }

    /// The keys that begin with a prefix and their values, in order, all from one moment.
    pub fn scan(&self, prefix: impl AsRef<[u8]>) -> Pending<Scan> {
        let prefix = PairKey::from(prefix.as_ref());
        Pending::new(self.store.handle.call(Urgency::Look, &(), move |turn, ()| {
            let values = keys::values(&turn.state().held, QueueId::STORE);
            turn.reply(Ok(Scan { values, next: Some(prefix.clone()), prefix, unpacked: VecDeque::new() }))
        }))
    }

    /// Sets the value under a key.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Pending<()> {
        self.change(|transaction| transaction.put(key, value))
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Pending<()> {
        self.change(|transaction| transaction.delete(key))
    }

    /// Sets or removes a key if it has the expected value, where `None` is none at all. Otherwise it
    /// fails with [`Error::KeyChanged`](crate::Error::KeyChanged), which has the present value.
    pub fn compare_and_set(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Pending<()> {
        self.change(|transaction| transaction.compare_and_set(key, expected, value))
    }

    fn change(&self, change: impl FnOnce(&mut Transaction)) -> Pending<()> {
        let mut transaction = self.store.transaction();
        change(&mut transaction);
        transaction.commit_with(drop)
    }
}

/// Some keys, each with its value. Later changes do not show in it.
pub struct Scan {
    values: Table<Pair>,
    prefix: PairKey,
    next: Option<PairKey>,
    unpacked: VecDeque<Pair>,
}

impl Iterator for Scan {
    type Item = (Bytes, Bytes);

    fn next(&mut self) -> Option<(Bytes, Bytes)> {
        if self.unpacked.is_empty() {
            let mut pairs =
                self.values.from(self.next.take()?).take_while(|pair| pair.key.starts_with(&self.prefix));
            self.unpacked.extend(pairs.by_ref().take(SCAN_PAIRS));
            self.next = pairs.next().map(|pair| pair.key);
        }
        self.unpacked
            .pop_front()
            .map(|pair| (Bytes::copy_from_slice(&pair.key), Bytes::from_owner(pair.value)))
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Scan")
            .field("prefix", &Bytes::copy_from_slice(&self.prefix))
            .finish_non_exhaustive()
    }
}
