//! A message's properties. Their names and texts share one allocation, since a message may have dozens.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use super::message::Value;

#[derive(Clone, Default)]
pub(crate) struct Properties {
    /// The names and the short texts, in the order in which they were first set.
    texts: String,
    /// In order of names.
    slots: Vec<(Range<usize>, Slot)>,
}

#[derive(Clone)]
enum Slot {
    Whole(Value),
    /// It is made a value when a reader first asks for it.
    Text(Range<usize>, OnceLock<Box<Value>>),
}

/// A value in the form that it has at hand.
pub(crate) enum Lent<'a> {
    Whole(&'a Value),
    Text(&'a str),
}

/// A guess at the length of a name and its text.
pub(crate) const PROPERTY_BYTES_GUESS: usize = 24;
/// Up to here, copying a text costs less than keeping its allocation.
const SHORT_TEXT_BYTES: usize = 128;

impl Properties {
    pub(crate) fn with_capacity(count: usize) -> Properties {
        Properties {
            texts: String::with_capacity(count * PROPERTY_BYTES_GUESS),
            slots: Vec::with_capacity(count),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.find(name).ok().map(|index| self.value(&self.slots[index].1))
    }

    /// The same without allocating.
    #[inline]
    pub(crate) fn lend(&self, name: &str) -> Option<Lent<'_>> {
        self.find(name).ok().map(|index| self.lent_of(&self.slots[index].1))
    }

    pub(crate) fn set(&mut self, name: &str, value: Value) {
        match if self.is_past_all(name) { Err(self.len()) } else { self.find(name) } {
            Ok(index) => self.slots[index].1 = Slot::Whole(value),
            Err(index) => {
                // Few and large steps, since each copies all.
                if self.len() == self.slots.capacity() {
                    let more = (3 * self.len()).max(2);
                    self.slots.reserve_exact(more);
                    self.texts.reserve(more * PROPERTY_BYTES_GUESS);
                }
                let slot = match value {
                    Value::Text(text) if text.len() <= SHORT_TEXT_BYTES => self.slot_for(&text),
                    value => Slot::Whole(value),
                };
                let name = self.keep(name);
                self.slots.insert(index, (name, slot));
            }
        }
    }

    #[inline]
    pub(crate) fn is_past_all(&self, name: &str) -> bool {
        self.slots.last().is_none_or(|(last, _)| self.name(last) < name.as_bytes())
    }

    /// The name must be past all others.
    #[inline]
    pub(crate) fn push(&mut self, name: &str, value: Value) {
        let name = self.keep(name);
        self.slots.push((name, Slot::Whole(value)));
    }

    /// The same for a text.
    #[inline]
    pub(crate) fn push_text(&mut self, name: &str, text: &str) {
        let slot = (self.keep(name), self.slot_for(text));
        self.slots.push(slot);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.slots.iter().map(|(name, slot)| (&self.texts[name.clone()], self.value(slot)))
    }

    /// The same without allocating.
    #[inline]
    pub(crate) fn lent(&self) -> impl Iterator<Item = (&str, Lent<'_>)> {
        self.slots.iter().map(|(name, slot)| (&self.texts[name.clone()], self.lent_of(slot)))
    }

    #[inline]
    fn lent_of<'a>(&'a self, slot: &'a Slot) -> Lent<'a> {
        match slot {
            Slot::Whole(value) => Lent::Whole(value),
            Slot::Text(text, _) => Lent::Text(&self.texts[text.clone()]),
        }
    }

    #[inline]
    fn slot_for(&mut self, text: &str) -> Slot {
        match text.len() {
            ..=SHORT_TEXT_BYTES => Slot::Text(self.keep(text), OnceLock::new()),
            _ => Slot::Whole(text.into()),
        }
    }

    #[inline]
    fn keep(&mut self, text: &str) -> Range<usize> {
        self.texts.push_str(text);
        self.texts.len() - text.len()..self.texts.len()
    }

    fn value<'a>(&'a self, slot: &'a Slot) -> &'a Value {
        match slot {
            Slot::Whole(value) => value,
            Slot::Text(text, value) => value.get_or_init(|| Box::new(self.texts[text.clone()].into())),
        }
    }

    #[inline]
    fn name(&self, place: &Range<usize>) -> &[u8] {
        &self.texts.as_bytes()[place.clone()]
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.slots.binary_search_by(|(place, _)| self.name(place).cmp(name.as_bytes()))
    }
}

impl PartialEq for Properties {
    fn eq(&self, other: &Properties) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn names_set_in_any_order_and_again_behave_as_in_an_ordered_map() {
        let (mut properties, mut model) = (Properties::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..500 {
            let name: String = (0..random.usize(..4)).map(|_| ['a', 'b', 'é'][random.usize(..3)]).collect();
            assert_eq!(properties.get(&name), model.get(&name));
            let text = Value::Text("ü".repeat(random.usize(..SHORT_TEXT_BYTES)));
            let value = if random.bool() { text } else { Value::Integer(number) };
            properties.set(&name, value.clone());
            model.insert(name, value);
            assert!(properties.iter().eq(model.iter().map(|(name, value)| (name.as_str(), value))));
        }
    }
}
