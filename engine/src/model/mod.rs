//! The vocabulary: plain values that every other module shares. It calls nothing else.

pub(crate) mod answer;
pub(crate) mod cause;
pub(crate) mod claim;
pub(crate) mod difference;
pub(crate) mod entry;
pub(crate) mod error;
pub(crate) mod event;
pub mod limits;
pub(crate) mod message;
mod named;
pub(crate) mod note;
pub(crate) mod options;
pub(crate) mod properties;
pub(crate) mod queue;
pub(crate) mod remark;
pub(crate) mod report;
pub(crate) mod settlement;
pub(crate) mod stats;
pub(crate) mod stored;
pub(crate) mod tally;
pub(crate) mod time;
pub(crate) mod token;
pub(crate) mod trace;
pub(crate) mod transfer;
pub(crate) mod window;
