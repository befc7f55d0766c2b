//! Creating, changing, purging and deleting queues.

use std::sync::Arc;

use super::Step;
use crate::format::codec::{Codec, Input};
use crate::model::error::{Error, Result};
use crate::model::event::{Clear, Define, Event};
use crate::model::limits::{self, QUEUES_MAX};
use crate::model::options::QueueOptions;
use crate::model::queue::{Definition, QueueId, QueueRef, check_queue_name};

/// The options as they will be after a restart, so that comparing them gives the same answer then.
fn as_stored(options: &QueueOptions) -> Result<QueueOptions> {
    options.check()?;
    Ok(Input(&options.to_bytes()).whole().expect("options decode as they were encoded"))
}

pub(crate) fn create(step: &mut Step<'_>, name: &str, options: &QueueOptions) -> Result<QueueRef> {
    check_queue_name(name)?;
    let options = as_stored(options)?;
    if let Some(queue) = step.state.find(name) {
        let differences = step.state.held.view(&queue)?.options().differences(&options);
        return if differences.is_empty() {
            Ok(queue)
        } else {
            Err(Error::QueueExists { name: name.to_owned(), differences })
        };
    }
    limits::check("queues in a store", step.state.queue_count() + 1, QUEUES_MAX)?;
    let queue = QueueRef { id: QueueId::of_family(step.state.held.next_family), name: name.into() };
    let definition = Definition { name: Arc::clone(&queue.name), options, ..Definition::default() };
    define(step, queue.id, definition);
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
    definition.options = as_stored(&definition.options)?;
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

/// Gives the number of messages that went with the queue, its dead letters and journal included.
pub(crate) fn delete(step: &mut Step<'_>, queue: &QueueRef, only_if_empty: bool) -> Result<u64> {
    check_is_main(queue)?;
    let family = step.state.held.families.get(queue.id).ok_or_else(|| queue.not_found())?;
    let messages = family.totals().rows;
    if only_if_empty && messages > 0 {
        return Err(Error::QueueNotEmpty { name: queue.name.to_string(), messages });
    }
    step.emit(&Event::Clear(Clear { queue: queue.id, messages, deletes: Some(Arc::clone(&queue.name)) }));
    Ok(messages)
}
