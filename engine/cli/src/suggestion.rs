//! What somebody may have meant by a name that is not there.

use anyhow::anyhow;
use restante::{Error, Store};

/// How alike two names must be, from 0 to 1.
const LIKENESS_MIN: f64 = 0.6;

pub fn closest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let typed = typed.to_lowercase();
    let likeness = |name: &T| strsim::normalized_damerau_levenshtein(&typed, &name.as_ref().to_lowercase());
    let rated = known
        .into_iter()
        .map(|name| (likeness(&name), name))
        .filter(|(likeness, _)| *likeness >= LIKENESS_MIN);
    rated.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, name)| name)
}

/// A queue or topic of the store, or else a dead-letter queue or journal of one, with a name like this.
pub fn queue_like(store: &Store, typed: &str) -> Option<String> {
    let mut queues = store.queues().ok()?;
    queues.extend(store.topics().ok()?.iter().map(|topic| (**topic).clone()));
    if typed.contains('/') {
        let members = queues
            .iter()
            .flat_map(|queue| [queue.dead_letters(), queue.transfer_dead_letters(), queue.journal()]);
        queues.extend(Vec::from_iter(members));
    }
    closest(typed, queues.iter().map(restante::Queue::name)).map(str::to_owned)
}

/// Adds a suggestion to an error that says that there is no such queue.
pub fn with_queue_like(store: &Store, error: Error) -> anyhow::Error {
    match &error {
        Error::QueueNotFound { queue: name, .. } if let Some(near) = queue_like(store, name) => {
            anyhow!("there is no queue named {name:?}; did you mean {near:?}?")
        }
        _ => error.into(),
    }
}
