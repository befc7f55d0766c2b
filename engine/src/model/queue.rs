//! How queues are told apart. A named queue, its two dead-letter queues and its journal are one family.

use std::sync::Arc;

use super::error::{Error, Result};
use super::limits;
use super::options::{QueueOptions, Retention};
use super::time::Millis;

/// Which member of its family a queue is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main,
    DeadLetters,
    /// In the store's own family, the transactional dead letters.
    TransferDeadLetters,
    Journal,
}

impl Role {
    pub(crate) const ALL: [Role; 4] =
        [Role::Main, Role::DeadLetters, Role::TransferDeadLetters, Role::Journal];

    fn word(self, of_store: bool) -> &'static str {
        match self {
            Role::Main => "",
            Role::DeadLetters => "$deadletter",
            Role::TransferDeadLetters if of_store => "$transactional-deadletter",
            Role::TransferDeadLetters => "$transfer-deadletter",
            Role::Journal => "$journal",
        }
    }

    /// The name of this member of the family with that name. The store's own family has an empty one.
    pub(crate) fn name_in(self, family: &Arc<str>) -> Arc<str> {
        match self {
            Role::Main => Arc::clone(family),
            _ if family.is_empty() => self.word(true).into(),
            _ => format!("{family}/{}", self.word(false)).into(),
        }
    }

    /// The family and the member that a name stands for.
    pub(crate) fn parse(name: &str) -> (&str, Role) {
        let (family, word) =
            name.rsplit_once('/').filter(|(family, _)| !family.is_empty()).unwrap_or(("", name));
        let role = Role::ALL[1..].iter().find(|role| role.word(family.is_empty()) == word);
        role.map_or((name, Role::Main), |&role| (family, role))
    }
}

/// A family's number, which is never used twice, and a role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(pub(crate) u64);

impl QueueId {
    /// The store's own family, which has no main queue.
    pub(crate) const STORE: QueueId = QueueId(0);

    pub(crate) fn of_family(number: u64) -> QueueId {
        QueueId(number << 2)
    }

    #[inline]
    pub(crate) fn family(self) -> u64 {
        self.0 >> 2
    }

    #[inline]
    pub(crate) fn role(self) -> Role {
        Role::ALL[self.0 as usize & 3]
    }

    #[inline]
    pub(crate) fn is_main(self) -> bool {
        self.role() == Role::Main
    }

    pub(crate) fn with(self, role: Role) -> QueueId {
        QueueId(self.0 & !3 | role as u64)
    }
}

/// A queue as a caller knows it. The name outlives the queue, for the error that says it is gone.
#[derive(Clone, Debug)]
pub(crate) struct QueueRef {
    pub(crate) id: QueueId,
    pub(crate) name: Arc<str>,
}

impl QueueRef {
    pub(crate) fn not_found(&self) -> Error {
        Error::QueueNotFound { name: self.name.to_string() }
    }

    pub(crate) fn not_allowed(&self, problem: &'static str) -> Error {
        Error::NotAllowed { name: self.name.to_string(), problem }
    }

    pub(crate) fn message_not_found(&self, id: u64) -> Error {
        Error::MessageNotFound { queue: self.name.to_string(), id }
    }

    pub(crate) fn message_damaged(&self, id: u64) -> Error {
        Error::MessageDamaged { queue: self.name.to_string(), id, cause: None }
    }
}

/// All that is set about a family.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub(crate) name: Arc<str>,
    pub(crate) options: QueueOptions,
    /// On the wall clock. Zero when there is no pause.
    pub(crate) sends_paused_until: Millis,
    pub(crate) deliveries_paused_until: Millis,
    /// In the store's own family: how much history is kept, if not the default.
    pub(crate) history: Option<Retention>,
}

/// A queue, and the name of whoever calls it.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) queue: QueueRef,
    pub(crate) by: Option<Arc<str>>,
}

pub(crate) fn check_queue_name(name: &str) -> Result<()> {
    limits::check_name(name)?;
    if Role::parse(name).1 != Role::Main {
        return Err(Error::NotAllowed {
            name: name.to_owned(),
            problem: "the name is that of a dead-letter queue or journal, which come with their queue",
        });
    }
    Ok(())
}
