//! Subscriptions and their rules.

use super::{Step, queues};
use crate::filter::Filter;
use crate::filter::router::Router;
use crate::model::error::{Error, Result};
use crate::model::event::{Event, Setting};
use crate::model::limits;
use crate::model::options::QueueOptions;
use crate::model::queue::{Kind, QueueRef};
use crate::state::State;

/// The name of the rule that a subscription is made with.
const FIRST_RULE: &str = "default";

/// Creates a subscription with its first rule, unless it exists just so.
pub(crate) fn subscribe(
    step: &mut Step<'_>,
    topic: &QueueRef,
    name: &str,
    filter: Option<&Filter>,
    options: &QueueOptions,
) -> Result<QueueRef> {
    if step.state.held.view(topic)?.kind() != Kind::Topic {
        return Err(topic.not_a_topic());
    }
    limits::check_name(name)?;
    filter.map_or(Ok(()), check)?;
    let name = format!("{}/{name}", topic.name);
    let is_new = step.state.find(&name).is_none();
    let subscription = queues::create(step, &name, Kind::Subscription(topic.id), options)?;
    let found = router_of(step.state, &subscription)?.rule(subscription.id, FIRST_RULE);
    if !is_new && found != filter {
        let [found, asked] = [found, filter]
            .map(|filter| filter.map_or("none".to_owned(), |filter| format!("{:?}", filter.text())));
        return Err(Error::QueueExists {
            queue: name,
            differences: format!("filter is {found}, not {asked}"),
        });
    }
    set_rule(step, &subscription, FIRST_RULE, filter).map(|()| subscription)
}

/// Adds, replaces or removes a rule.
pub(crate) fn set_rule(
    step: &mut Step<'_>,
    subscription: &QueueRef,
    name: &str,
    filter: Option<&Filter>,
) -> Result<()> {
    limits::check_name(name)?;
    filter.map_or(Ok(()), check)?;
    if router_of(step.state, subscription)?.rule(subscription.id, name) != filter {
        step.emit(&Event::Set(
            subscription.id,
            Setting::Rule(name.to_owned(), filter.map(Filter::to_string)),
        ));
    }
    Ok(())
}

pub(crate) fn router_of<'a>(state: &'a State, subscription: &QueueRef) -> Result<&'a Router> {
    let router = match state.held.view(subscription)?.kind() {
        Kind::Subscription(topic) => state.relays.router(topic),
        _ => None,
    };
    router.map(|router| &**router).ok_or_else(|| subscription.not_allowed("only a subscription has rules"))
}

fn check(filter: &Filter) -> Result<()> {
    if filter.reads_the_body() {
        Err(Error::Invalid { problem: "only a trigger's filter can look at sys.body" })
    } else {
        Ok(())
    }
}
