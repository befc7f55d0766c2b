//! Paging through a queue.

use crate::driver::handout::Handout;
use crate::model::limits::{BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX};
use crate::rules::browse::Bookmark;
use crate::rules::select::Budget;
use crate::{MessageState, Result, StoredMessage};

/// Which messages [`Queue::browse`](crate::Queue::browse) shows.
///
/// The order is: ready ones as they would be delivered, locked ones, scheduled ones by due time,
/// deferred ones, damaged ones.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let queue = Store::open(folder.path())?.create_queue("orders", QueueOptions::new()).wait()?;
/// let mut next = Some(Browse::new().state(MessageState::Ready));
/// while let Some(browse) = next {
///     let page = queue.browse(browse).wait()?;
///     page.messages.iter().for_each(|message| println!("{}", message.id()));
///     next = page.next;
/// }
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Browse {
    pub(super) state: Option<MessageState>,
    pub(super) from: Bookmark,
    pub(super) budget: Budget,
}

impl Default for Browse {
    fn default() -> Browse {
        Browse { state: None, from: Bookmark::default(), budget: Budget { messages: 100, bytes: 16 << 20 } }
    }
}

impl Browse {
    /// The first page of all messages.
    pub fn new() -> Browse {
        Browse::default()
    }

    /// Shows only messages in this state.
    pub fn state(mut self, state: MessageState) -> Browse {
        self.state = Some(state);
        self
    }

    /// The most messages on a page: 100 by default, and from 1 to 65,536.
    pub fn max_messages(mut self, messages: usize) -> Browse {
        self.budget.messages = messages.clamp(1, BATCH_OPERATIONS_MAX);
        self
    }

    /// The most bytes on a page of more than one message: 16 MiB by default, and never over 256 MiB.
    pub fn max_bytes(mut self, bytes: u64) -> Browse {
        self.budget.bytes = bytes.min(BATCH_BYTES_MAX as u64);
        self
    }
}

/// Some messages of a queue.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page {
    /// The messages. A damaged one has no body and no properties.
    pub messages: Vec<StoredMessage>,
    /// Asks for the page after this one, unless this is the last.
    pub next: Option<Browse>,
}

impl Page {
    pub(super) fn of(mut handout: Handout, browse: Browse) -> Result<Page> {
        handout.hand_over()?;
        let messages = std::mem::take(&mut handout.messages);
        Ok(Page { messages, next: handout.next.map(|from| Browse { from, ..browse }) })
    }
}
