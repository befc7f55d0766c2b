//! The rules of a topic's subscriptions.
//!
//! A rule that demands equalities is filed under a hash of their values, so a message costs a look-up
//! for each set of fields that rules use and it has, and not a test for each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::evaluate::{Datum, INTEGERS_END};
use super::{Comparison, Expression, Facts, Failure, Field, Filter};
use crate::model::queue::QueueId;

/// A queue that a message goes to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub(crate) queue: QueueId,
    /// The rule whose filter had no answer and why, if one had none.
    pub(crate) failure: Option<(Arc<str>, Failure)>,
}

/// A subscription, and the name of one of its rules.
type RuleId = (QueueId, Arc<str>);

/// The rules that demand values of one set of fields, by the hash of those values.
type Buckets = FxHashMap<u64, BTreeMap<RuleId, Filter>>;

#[derive(Clone, Default)]
pub(crate) struct Router {
    /// Changes whenever the answer to a message may.
    pub(crate) version: u64,
    /// Each subscription's rules by name.
    subscriptions: BTreeMap<QueueId, BTreeMap<Arc<str>, Filter>>,
    /// Those that have none, and so take everything.
    unfiltered: BTreeSet<QueueId>,
    /// By the name of one property among their fields, or else by the empty name; and then by all the fields.
    filed: FxHashMap<String, FxHashMap<Vec<Field>, Buckets>>,
}

impl Router {
    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = QueueId> {
        self.subscriptions.keys().copied()
    }

    pub(crate) fn rules(&self, subscription: QueueId) -> impl Iterator<Item = (&Arc<str>, &Filter)> {
        self.subscriptions.get(&subscription).into_iter().flatten()
    }

    pub(crate) fn rule(&self, subscription: QueueId, name: &str) -> Option<&Filter> {
        self.subscriptions.get(&subscription)?.get(name)
    }

    pub(crate) fn subscribe(&mut self, subscription: QueueId) {
        self.version += 1;
        self.subscriptions.insert(subscription, BTreeMap::new());
        self.unfiltered.insert(subscription);
    }

    pub(crate) fn unsubscribe(&mut self, subscription: QueueId) {
        self.version += 1;
        for (name, filter) in self.subscriptions.remove(&subscription).unwrap_or_default() {
            self.unfile((subscription, name), &filter);
        }
        self.unfiltered.remove(&subscription);
    }

    /// Adds, replaces or removes a rule.
    pub(crate) fn set_rule(&mut self, subscription: QueueId, name: Arc<str>, filter: Option<Filter>) {
        self.version += 1;
        let rules = self.subscriptions.entry(subscription).or_default();
        let before = rules.remove(&name);
        rules.extend(filter.clone().map(|filter| (Arc::clone(&name), filter)));
        if rules.is_empty() {
            self.unfiltered.insert(subscription);
        } else {
            self.unfiltered.remove(&subscription);
        }
        before.and_then(|before| self.unfile((subscription, Arc::clone(&name)), &before));
        if let Some(filter) = filter {
            let (fields, hash) = demands(&filter);
            let buckets = self.filed.entry(shelf_of(&fields)).or_default().entry(fields).or_default();
            buckets.entry(hash).or_default().insert((subscription, name), filter);
        }
    }

    fn unfile(&mut self, rule: RuleId, filter: &Filter) -> Option<()> {
        let (fields, hash) = demands(filter);
        let shelf = self.filed.get_mut(&shelf_of(&fields))?;
        let buckets = shelf.get_mut(&fields)?;
        buckets.get_mut(&hash)?.remove(&rule);
        buckets.get(&hash)?.is_empty().then(|| buckets.remove(&hash))?;
        buckets.is_empty().then(|| shelf.remove(&fields))?;
        shelf.is_empty().then(|| drop(self.filed.remove(&shelf_of(&fields))))
    }

    /// Each subscription that takes the message or fails on it, once and in order. A rule that matches
    /// outweighs another that fails.
    pub(crate) fn route(&self, facts: &Facts<'_>) -> SmallVec<[Route; 4]> {
        let mut routes: SmallVec<_> =
            self.unfiltered.iter().map(|queue| Route { queue: *queue, failure: None }).collect();
        let names = facts.metadata.into_iter().flat_map(|metadata| metadata.properties.keys());
        let shelves = names.map(String::as_str).chain([""]).filter_map(|name| self.filed.get(name));
        for (fields, buckets) in shelves.flatten() {
            let rules =
                hash_of(fields.iter().map(|field| facts.get(field))).and_then(|hash| buckets.get(&hash));
            for ((queue, rule), filter) in rules.into_iter().flatten() {
                let outcome = filter.matches(facts);
                let failure = outcome.err().map(|failure| (Arc::clone(rule), failure));
                routes.extend((outcome != Ok(false)).then_some(Route { queue: *queue, failure }));
            }
        }
        routes.sort_unstable();
        routes.dedup_by_key(|route: &mut Route| route.queue);
        routes
    }
}

fn shelf_of(fields: &[Field]) -> String {
    if let Some(Field::Property(name)) = fields.last() { name.clone() } else { String::new() }
}

/// The fields that a filter demands values of, in order, and the hash of those values.
///
/// One that can fail demands none, since it must be tried on every message to see whether it does.
fn demands(filter: &Filter) -> (Vec<Field>, u64) {
    let mut equalities = Vec::new();
    if !filter.expression().any(&|part| matches!(part, Expression::Arithmetic(..) | Expression::Negative(_)))
    {
        collect_equalities(filter.expression(), &mut equalities);
    }
    equalities.sort_by_key(|(field, _)| *field);
    let hash = hash_of(equalities.iter().map(|(_, datum)| Some(*datum))).unwrap_or_default();
    (equalities.into_iter().map(|(field, _)| field.clone()).collect(), hash)
}

fn collect_equalities<'a>(expression: &'a Expression, equalities: &mut Vec<(&'a Field, Datum<'a>)>) {
    match expression {
        Expression::All(parts) => parts.iter().for_each(|part| collect_equalities(part, equalities)),
        Expression::Comparison(sides, Comparison::EQUAL) => {
            if let [Expression::Field(field), Expression::Literal(Some(value))]
            | [Expression::Literal(Some(value)), Expression::Field(field)] = &**sides
            {
                equalities.push((field, Datum::of(value)));
            }
        }
        _ => {}
    }
}

/// Values that are equal hash alike, as 1 and 1.0 do. `None` if one is missing.
fn hash_of<'a>(data: impl Iterator<Item = Option<Datum<'a>>>) -> Option<u64> {
    let mut hasher = FxHasher::default();
    for datum in data {
        match datum? {
            Datum::Text(text) => text.hash(&mut hasher),
            Datum::Integer(integer) => integer.hash(&mut hasher),
            Datum::Float(float) if float.fract() == 0.0 && float < INTEGERS_END => {
                (float as i64).hash(&mut hasher)
            }
            Datum::Float(float) => float.to_bits().hash(&mut hasher),
            Datum::Boolean(boolean) => boolean.hash(&mut hasher),
            Datum::Bytes(bytes) => bytes.hash(&mut hasher),
            Datum::Time(time) => time.hash(&mut hasher),
        }
    }
    Some(hasher.finish())
}
