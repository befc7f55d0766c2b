//! The topics' routers, and the queues that have messages to pass on. Both follow from what is saved.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::View;
use crate::filter::Filter;
use crate::filter::router::Router;
use crate::model::entry::Place;
use crate::model::queue::{Kind, QueueId, prefix};

#[derive(Default)]
pub(crate) struct Relays {
    /// By topic. Senders use them outside the lock, so a change copies one that is in use.
    routers: FxHashMap<QueueId, Arc<Router>>,
    /// Those with ready messages, which a send has not passed on at once.
    pub(crate) backlogged: BTreeSet<QueueId>,
}

impl Relays {
    pub(crate) fn router(&self, topic: QueueId) -> Option<&Arc<Router>> {
        self.routers.get(&topic)
    }

    fn router_of(&mut self, subscription: Kind) -> Option<&mut Router> {
        let Kind::Subscription(topic) = subscription else { return None };
        self.routers.get_mut(&topic).map(Arc::make_mut)
    }

    /// Takes in a saved queue. A topic comes before its subscriptions.
    pub(super) fn load(&mut self, view: View<'_>) {
        self.add(view.id, view.kind());
        self.note(view);
        if matches!(view.kind(), Kind::Subscription(_)) {
            let pairs = view.queue.extras.values.from(prefix::RULE.into());
            for pair in pairs.take_while(|pair| pair.key.starts_with(prefix::RULE)) {
                let filter = Filter::sql(&String::from_utf8_lossy(&pair.value));
                self.set_rule(view, &String::from_utf8_lossy(&pair.key[prefix::RULE.len()..]), filter.ok());
            }
        }
    }

    pub(super) fn add(&mut self, id: QueueId, kind: Kind) {
        if kind == Kind::Topic {
            self.routers.insert(id, Arc::default());
        } else if let Some(router) = self.router_of(kind) {
            router.subscribe(id);
        }
    }

    pub(super) fn remove(&mut self, id: QueueId, kind: Kind) -> Option<Arc<Router>> {
        self.backlogged.remove(&id);
        self.router_of(kind).into_iter().for_each(|router| router.unsubscribe(id));
        self.routers.remove(&id)
    }

    pub(super) fn set_rule(&mut self, subscription: View<'_>, name: &str, filter: Option<Filter>) {
        if let Some(router) = self.router_of(subscription.kind()) {
            router.set_rule(subscription.id, name.into(), filter);
        }
    }

    /// A pause of deliveries holds them.
    pub(super) fn note(&mut self, view: View<'_>) {
        if view.relays()
            && !view.place(Place::Ready).is_empty()
            && view.definition.deliveries_paused_until == 0
        {
            self.backlogged.insert(view.id);
        } else {
            self.backlogged.remove(&view.id);
        }
    }
}
