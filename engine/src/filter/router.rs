//! The rules of a topic's subscriptions.
//!
//! A rule that demands equalities is filed under their values, so a message costs a look-up
//! for each set of fields that rules use and it has, and not a test for each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use rustc_hash::FxHashMap;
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

/// Values in a form that is the same just if they are equal.
type Key = SmallVec<u8, 32>;

/// The rules that demand values of one set of fields, each with its filter if that demands more.
type Buckets = FxHashMap<Key, BTreeMap<RuleId, Option<Filter>>>;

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
            let Demands { fields, key, are_all } = Demands::of(&filter);
            let buckets = self.filed.entry(shelf_of(&fields)).or_default().entry(fields).or_default();
            buckets.entry(key).or_default().insert((subscription, name), (!are_all).then_some(filter));
        }
    }

    fn unfile(&mut self, rule: RuleId, filter: &Filter) -> Option<()> {
        let Demands { fields, key, .. } = Demands::of(filter);
        let shelf = self.filed.get_mut(&shelf_of(&fields))?;
        let buckets = shelf.get_mut(&fields)?;
        buckets.get_mut(&key)?.remove(&rule);
        buckets.get(&key)?.is_empty().then(|| buckets.remove(&key))?;
        buckets.is_empty().then(|| shelf.remove(&fields))?;
        shelf.is_empty().then(|| drop(self.filed.remove(&shelf_of(&fields))))
    }

    /// Each subscription that takes the message or fails on it, once and in order. A rule that matches
    /// outweighs another that fails.
    pub(crate) fn route(&self, facts: &Facts<'_>) -> SmallVec<Route, 4> {
        let mut routes: SmallVec<_, _> =
            self.unfiltered.iter().map(|queue| Route { queue: *queue, failure: None }).collect();
        let names =
            facts.metadata.into_iter().flat_map(|metadata| metadata.properties.lent().map(|(name, _)| name));
        let shelves = names.chain([""]).filter_map(|name| self.filed.get(name));
        for (fields, buckets) in shelves.flatten() {
            let rules = key_of(fields.iter().map(|field| facts.get(field))).and_then(|key| buckets.get(&key));
            for ((queue, rule), filter) in rules.into_iter().flatten() {
                let outcome = filter.as_ref().map_or(Ok(true), |filter| filter.matches(facts));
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

/// The equalities that a filter demands.
struct Demands {
    /// In order.
    fields: Vec<Field>,
    key: Key,
    /// Whether it demands nothing else. Among many rules, walking a filter costs a cache miss for each part.
    are_all: bool,
}

impl Demands {
    /// One that can fail demands none, since it must be tried on every message to see whether it does.
    fn of(filter: &Filter) -> Demands {
        let can_fail =
            |part: &Expression| matches!(part, Expression::Arithmetic(..) | Expression::Negative(_));
        let (expression, mut equalities) = (filter.expression(), Vec::new());
        let are_all = !expression.any(&can_fail) && collect_equalities(expression, &mut equalities);
        equalities.sort_by_key(|(field, _)| *field);
        let key = key_of(equalities.iter().map(|(_, datum)| Some(*datum))).unwrap_or_default();
        Demands { fields: equalities.into_iter().map(|(field, _)| field.clone()).collect(), key, are_all }
    }
}

/// Says whether the expression has nothing but those.
fn collect_equalities<'a>(expression: &'a Expression, equalities: &mut Vec<(&'a Field, Datum<'a>)>) -> bool {
    match expression {
        Expression::All(parts) => {
            parts.iter().filter(|part| !collect_equalities(part, equalities)).count() == 0
        }
        Expression::Comparison(sides, Comparison::EQUAL) => match &**sides {
            [Expression::Field(field), Expression::Literal(Some(value))]
            | [Expression::Literal(Some(value)), Expression::Field(field)] => {
                equalities.push((field, Datum::of(value)));
                true
            }
            _ => false,
        },
        _ => false,
    }
}

/// 1 and 1.0 have the same. `None` if a value is missing.
fn key_of<'a>(data: impl Iterator<Item = Option<Datum<'a>>>) -> Option<Key> {
    let mut key = Key::new();
    let mut push = |kind: u8, bytes: &[u8]| {
        key.push(kind);
        key.extend(&(bytes.len() as u32).to_le_bytes());
        key.extend(bytes);
    };
    for datum in data {
        match datum? {
            Datum::Text(text) => push(0, text.as_bytes()),
            Datum::Integer(integer) => push(1, &integer.to_le_bytes()),
            Datum::Float(float) if float.fract() == 0.0 && (-INTEGERS_END..INTEGERS_END).contains(&float) => {
                push(1, &(float as i64).to_le_bytes())
            }
            Datum::Float(float) => push(2, &float.to_le_bytes()),
            Datum::Boolean(boolean) => push(3, &[boolean.into()]),
            Datum::Bytes(bytes) => push(4, bytes),
            Datum::Time(time) => match time.duration_since(UNIX_EPOCH) {
                Ok(after) => push(5, &after.as_nanos().to_le_bytes()),
                Err(before) => push(6, &before.duration().as_nanos().to_le_bytes()),
            },
        }
    }
    Some(key)
}
