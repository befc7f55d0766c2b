//! Reads all that a store holds, and checks what needs no notes: bodies, states and sums.

use anyhow::{Result, bail, ensure};
use restante::{Browse, MessageState, QueueStats, Store};

use super::body;
use crate::notes::{Contents, Held, Item};

pub fn key_item(key: &str, value: u64) -> Item {
    Item(format!("key {key}"), value)
}

pub fn value_of(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_le_bytes(bytes.try_into()?))
}

pub fn take(store: &Store, is_read_only: bool) -> Result<Contents> {
    let stats = store.stats().wait()?;
    let mut contents = Contents { is_read_only, had_torn_tail: stats.cut_bytes > 0, ..Contents::default() };
    for queue in &stats.queues {
        let (held, QueueStats { name, entered, left, .. }) = (messages(store, &queue.name)?, queue);
        let count = held.len() as u64;
        ensure!(
            count == queue.held.total() && *entered == count + left.total(),
            "{name} has {count} messages, and its counters do not add up: {queue:?}"
        );
        ensure!(is_read_only || queue.held.ready == count, "not all in {name} are ready: {:?}", queue.held);
        contents.held.extend(held);
        contents.entered.insert(name.clone(), *entered);
    }
    for (key, value) in store.keys().scan("").wait()? {
        let item = key_item(str::from_utf8(&key)?, value_of(&value)?);
        contents.held.push(Held { item, id: None, is_locked: false });
    }
    Ok(contents)
}

fn messages(store: &Store, name: &str) -> Result<Vec<Held>> {
    let (queue, mut held) = (store.queue(name)?, Vec::new());
    let mut next = Some(Browse::new().max_messages(500));
    while let Some(browse) = next {
        let page = queue.browse(browse).wait()?;
        for message in &page.messages {
            if message.state() == MessageState::Damaged {
                queue.peek_id(message.id()).wait()?;
                bail!("id {} in {name} was shown as damaged, and then was not", message.id());
            }
            let is_locked = message.state() == MessageState::Locked;
            held.push(Held { item: body::item_of(message)?, id: Some(message.id()), is_locked });
        }
        next = page.next;
    }
    Ok(held)
}
