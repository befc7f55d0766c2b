//! Ids rise, and each stays with one message for ever.

use std::collections::HashMap;

use super::Fault;
use crate::notes::Item;

#[derive(Default)]
pub(super) struct Ids {
    highest: u64,
    /// For each number, the highest id that was known before it was sent.
    floors: HashMap<u64, u64>,
    by_number: HashMap<u64, u64>,
    numbers: HashMap<u64, u64>,
}

impl Ids {
    /// A message that only moves keeps the floor of its send.
    pub(super) fn expect(&mut self, item: &Item) {
        self.floors.entry(item.1).or_insert(self.highest);
    }

    pub(super) fn see(&mut self, item: &Item, id: u64) -> Result<(), Fault> {
        let problem = if *self.by_number.entry(item.1).or_insert(id) != id {
            "it had another"
        } else if *self.numbers.entry(id).or_insert(item.1) != item.1 {
            "another message had that"
        } else if self.floors.get(&item.1).is_some_and(|floor| id <= *floor) {
            "a higher one was known before its send"
        } else {
            self.highest = self.highest.max(id);
            return Ok(());
        };
        Err(Fault::WrongId { item: item.clone(), id, problem })
    }
}
