//! Bodies whose length and bytes all follow from the number that they begin with.

use anyhow::{Result, ensure};
use restante::{Message, StoredMessage};

use crate::notes::Item;

fn body(number: u64) -> Vec<u8> {
    let mut chance = fastrand::Rng::with_seed(number);
    let bytes = match chance.u32(..1000) {
        // Some of these are larger than a segment.
        0..3 => chance.usize(20_000..100_000),
        3..50 => chance.usize(3_900..4_200),
        _ => chance.usize(8..600),
    };
    let mut body = vec![number as u8; bytes];
    let incompressible = if chance.bool() { bytes } else { bytes / 4 };
    chance.fill(&mut body[..incompressible]);
    body[..8].copy_from_slice(&number.to_le_bytes());
    body
}

/// A few have a low priority, and so are passed over for long in a queue that is never drained.
pub fn message(number: u64) -> Message {
    Message::new(body(number)).priority(if number.is_multiple_of(50) { 0 } else { 3 })
}

pub fn item_of(message: &StoredMessage) -> Result<Item> {
    let number = message.body().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
    ensure!(*message.body() == body(number), "id {} in {} has a wrong body", message.id(), message.queue());
    Ok(Item(message.queue().to_owned(), number))
}
