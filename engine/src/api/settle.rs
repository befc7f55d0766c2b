//! Settling and renewing by token, for the store and for deliveries.

use crate::driver::reply::Reply;
use crate::driver::{Driver, Urgency};
use crate::rules::fate::Ending;
use crate::rules::settle::{self, Ruling};
use crate::{Pending, Settlement, Token};

/// `tokens` must be sorted.
#[inline]
pub(super) fn settle(
    driver: &Driver,
    tokens: impl AsRef<[Token]> + Send + 'static,
    settlement: Settlement,
) -> Pending<()> {
    if let Err(refusal) = settlement.check() {
        return Pending::refused(refusal);
    }
    Pending::new(driver.call(Urgency::Settlement, &(), move |turn, ()| {
        let settled =
            settle::pass(&mut turn.step(), tokens.as_ref(), Ruling::End(Ending::settled(&settlement)));
        turn.reply(settled)
    }))
}

/// `tokens` must be sorted.
pub(super) fn renew(driver: &Driver, tokens: impl AsRef<[Token]> + Send + 'static) -> Pending<()> {
    Pending::new(driver.call(Urgency::Settlement, &(), move |turn, ()| {
        match settle::pass(&mut turn.step(), tokens.as_ref(), Ruling::Renew) {
            // No lock outlives a crash, so there is nothing to wait for.
            Ok(()) => Reply::at_once(Ok(())),
            Err(refusal) => turn.reply(Err(refusal)),
        }
    }))
}

/// Runs `call` on the tokens, sorted and each once, unless there are too many.
#[inline]
pub(super) fn with_many(
    tokens: impl IntoIterator<Item = Token>,
    call: impl FnOnce(Vec<Token>) -> Pending<()>,
) -> Pending<()> {
    let mut tokens: Vec<Token> = tokens.into_iter().collect();
    if let Err(refusal) = settle::sort_batch(&mut tokens) {
        return Pending::refused(refusal);
    }
    call(tokens)
}
