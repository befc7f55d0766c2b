//! An index over the answers that a driven store keeps. It follows from them, and is built when it is first needed.

use std::collections::HashMap;

use crate::model::time::Millis;

#[derive(Default)]
pub(crate) struct Callers {
    pub(crate) last_calls: Option<HashMap<u128, LastCall>>,
    /// It only saves looking, so it may be too early.
    pub(crate) none_lapse_until: Millis,
}

#[derive(Clone, Copy)]
pub(crate) struct LastCall {
    /// Of its command.
    pub(crate) index: u64,
    pub(crate) number: u64,
}
