//! A message's properties. The names share one allocation, since a message may have dozens.

use std::fmt;
use std::ops::Range;

use super::message::Value;

#[derive(Clone, Default)]
pub(crate) struct Properties {
    /// In the order in which they were first set.
    names: String,
    /// In order of names.
    values: Vec<(Range<usize>, Value)>,
}

/// A guess at the length of a name.
const NAME_BYTES: usize = 16;

impl Properties {
    pub(crate) fn with_capacity(count: usize) -> Properties {
        Properties { names: String::with_capacity(count * NAME_BYTES), values: Vec::with_capacity(count) }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.find(name).ok().map(|index| &self.values[index].1)
    }

    pub(crate) fn set(&mut self, name: &str, value: Value) {
        let is_last = self.values.last().is_none_or(|(last, _)| self.name(last) < name.as_bytes());
        match if is_last { Err(self.values.len()) } else { self.find(name) } {
            Ok(index) => self.values[index].1 = value,
            Err(index) => {
                self.values.insert(index, (self.names.len()..self.names.len() + name.len(), value));
                self.names.push_str(name);
            }
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (&self.names[name.clone()], value))
    }

    fn name(&self, place: &Range<usize>) -> &[u8] {
        &self.names.as_bytes()[place.clone()]
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.values.binary_search_by(|(place, _)| self.name(place).cmp(name.as_bytes()))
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
            properties.set(&name, Value::Integer(number));
            model.insert(name, Value::Integer(number));
            assert!(properties.iter().eq(model.iter().map(|(name, value)| (name.as_str(), value))));
        }
    }
}
