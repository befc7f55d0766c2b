//! Creating, changing, purging and deleting queues.

use std::sync::Arc;

use super::Step;
use crate::format::codec::{Codec, Input};
use crate::model::difference::Difference;
use crate::model::error::{Error, Result};
use crate::model::event::{Clear, Define, Event};
use crate::model::limits::{self, QUEUES_MAX};
use crate::model::options::QueueOptions;
use crate::model::queue::{
    Definition, INCOMING_PREFIX, Kind, OUTGOING_PREFIX, QueueId, QueueRef, check_queue_name,
};

/// The options as they will be after a restart, so that comparing them gives the same answer then.
fn as_stored(options: &QueueOptions, kind: Kind) -> Result<QueueOptions> {
    options.check()?;
    let retries = options.max_deliveries.is_some() || !options.backoff.is_zero();
    let problem = match kind {
        Kind::Queue | Kind::Subscription(_) => None,
        _ if options.sessions || options.forward_to.is_some() => {
            Some("only a queue or a subscription can use sessions, or forward")
        }
        Kind::Outgoing | Kind::Incoming if retries => {
            Some("a queue for another store takes no limit on deliveries, and no back-off")
        }
        _ => None,
    };
    problem.map_or(Ok(()), |problem| Err(Error::Invalid { problem }))?;
    Ok(Input(&options.to_bytes()).whole().expect("options decode as they were encoded"))
}

/// Creates a queue that a caller has named, unless it exists just so.
pub(crate) fn create(
    step: &mut Step<'_>,
    name: &str,
    kind: Kind,
    options: &QueueOptions,
) -> Result<QueueRef> {
    check_queue_name(name)?;
    if name.starts_with(OUTGOING_PREFIX) || name.starts_with(INCOMING_PREFIX) {
        return Err(Error::NotAllowed {
            queue: name.to_owned(),
            problem: "such names are for the queues between machines",
        });
    }
    let Some(queue) = step.state.find(name) else { return add(step, name, kind, options) };
    let found = step.state.held.view(&queue)?;
    let differences = match (found.kind().shown(), kind.shown()) {
        _ if found.kind() == kind => {
            let differences = found.options().differences(&as_stored(options, kind)?).into_iter();
            let told = |Difference { option, ours, theirs }| format!("{option} is {ours}, not {theirs}");
            Vec::from_iter(differences.map(told)).join("; ")
        }
        (found, asked) => {
            format!("it is a {found}, not a {asked}{}", if found == asked { " of this topic" } else { "" })
        }
    };
    if differences.is_empty() {
        Ok(queue)
    } else {
        Err(Error::QueueExists { queue: name.to_owned(), differences })
    }
}

pub(super) fn add(step: &mut Step<'_>, name: &str, kind: Kind, options: &QueueOptions) -> Result<QueueRef> {
    let options = as_stored(options, kind)?;
    limits::check("queues in a store", step.state.queue_count() + 1, QUEUES_MAX)?;
    let queue = QueueRef { id: QueueId::of_family(step.state.held.next_family), name: name.into() };
    define(
        step,
        queue.id,
        Definition { name: Arc::clone(&queue.name), kind, options, ..Definition::default() },
    );
    Ok(queue)
}

pub(super) fn define(step: &mut Step<'_>, queue: QueueId, definition: Definition) {
    let before = step.state.held.families.get(queue).map(|family| Arc::clone(&family.definition));
    step.emit(&Event::Define(Define { queue, definition: Arc::new(definition), before }));
}

fn check_is_main(queue: &QueueRef) -> Result<()> {
    if queue.id.is_main() {
        return Ok(());
    }
    Err(queue.not_allowed("a dead-letter queue or journal is set up and deleted with its queue"))
}

pub(crate) fn redefine(
    step: &mut Step<'_>,
    queue: &QueueRef,
    change: impl FnOnce(&mut Definition),
) -> Result<()> {
    check_is_main(queue)?;
    let view = step.state.held.view(queue)?;
    let mut definition = Definition::clone(view.definition);
    change(&mut definition);
    definition.options = as_stored(&definition.options, definition.kind)?;
    if view.options().sessions != definition.options.sessions && view.contents().totals().rows > 0 {
        return Err(queue.not_allowed("sessions can be switched on or off only while the queue is empty"));
    }
    // An entry that goes by arrival sorts before all that go by id, so new ones would overtake.
    if view.options().order_by_id && !definition.options.order_by_id && view.contents().totals().rows > 0 {
        return Err(queue.not_allowed("order by id can be switched off only while the queue is empty"));
    }
    define(step, queue.id, definition);
    Ok(())
}

/// Gives the number of messages that it removed.
pub(crate) fn purge(step: &mut Step<'_>, queue: &QueueRef) -> Result<u64> {
    let messages = step.state.held.view(queue)?.contents().totals().rows;
    if messages > 0 {
        step.emit(&Event::Clear(Clear { queue: queue.id, messages, deletes: None }));
    }
    Ok(messages)
}

/// Gives the number of messages that went with the queue: its dead letters, journal and subscriptions included.
pub(crate) fn delete(step: &mut Step<'_>, queue: &QueueRef, only_if_empty: bool) -> Result<u64> {
    check_is_main(queue)?;
    step.state.held.view(queue)?;
    let subscriptions =
        step.state.relays.router(queue.id).into_iter().flat_map(|router| router.subscriptions());
    let clears = subscriptions.chain([queue.id]).filter_map(|queue| {
        let family = step.state.held.families.get(queue)?;
        Some(Clear {
            queue,
            messages: family.totals().rows,
            deletes: Some(Arc::clone(&family.definition.name)),
        })
    });
    let clears: Vec<Clear> = clears.collect();
    let messages = clears.iter().map(|clear| clear.messages).sum();
    if only_if_empty && messages > 0 {
        return Err(Error::QueueNotEmpty { queue: queue.name.to_string(), messages });
    }
    clears.into_iter().for_each(|clear| step.emit(&Event::Clear(clear)));
    Ok(messages)
}
