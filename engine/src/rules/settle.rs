//! Ending and renewing locks.

use super::Step;
use super::fate::{self, Ending};
use super::moves::{Moves, move_where};
use super::receive::deadline;
use crate::model::cause::Cause;
use crate::model::entry::{DAMAGED, Entry, Key, Place};
use crate::model::error::{Error, Result};
use crate::model::event::{Fate, Lock, To};
use crate::model::limits::{self, BATCH_OPERATIONS_MAX};
use crate::model::queue::QueueId;
use crate::model::settlement::Verb;
use crate::model::time::{Lease, Now};
use crate::model::token::Token;
use crate::state::{Snapshot, View};

/// What becomes of the locks that some tokens stand for.
#[derive(Clone, Copy)]
pub(crate) enum Ruling<'a> {
    End(Ending<'a>),
    Renew,
    /// The messages are being handed over, so their locks' time starts.
    Start,
    /// The body is at hand, so a receive-and-delete can go ahead.
    MarkTaken,
    SetAside,
}

/// Puts tokens into the order that rulings need.
#[inline]
pub(crate) fn sort(tokens: &mut Vec<Token>) {
    if !tokens.is_sorted_by(|one, next| one < next) {
        tokens.sort_unstable();
        tokens.dedup();
    }
}

/// Adds the moves for those of the sorted tokens whose locks last, and gives the other tokens.
#[inline]
fn plan(held: &Snapshot, tokens: &[Token], ruling: Ruling<'_>, now: Now, moves: &mut Moves) -> Vec<Token> {
    let mut lost = Vec::new();
    for tokens in tokens.chunk_by(|one, next| one.queue == next.queue) {
        let Some(view) = held.families.view(tokens[0].queue) else {
            lost.extend(tokens);
            continue;
        };
        let mut cursor = view.place(Place::Locked).from(Key::first_of(tokens[0].serial));
        for token in tokens {
            cursor.seek(Key::first_of(token.serial));
            let lasts = |entry: &&Entry| {
                (entry.rank, entry.id, held.epoch) == (token.serial, token.id, token.epoch)
                    && entry.deadline > now.steady
            };
            match cursor.row().filter(lasts) {
                Some(entry) => moves.add(view.id, Place::Locked, entry, || decide(view, entry, ruling, now)),
                None => lost.push(*token),
            }
        }
    }
    lost
}

#[inline]
fn decide(view: View<'_>, entry: &Entry, ruling: Ruling<'_>, now: Now) -> Fate {
    let relock = |lease: Lease, taken, cause| {
        Fate::new(To::Locked(Lock { lease, deadline: deadline(lease, now), taken, ..Lock::of(entry) }), cause)
    };
    match ruling {
        Ruling::End(ending) => fate::decide(view, entry, ending, now),
        Ruling::Renew => relock(entry.lease, false, Cause::Renewed),
        Ruling::Start => relock(entry.lease, false, Cause::Delivered),
        Ruling::MarkTaken => relock(Lease::UNLIMITED, true, Cause::Delivered),
        Ruling::SetAside => Fate::new(To::Parked(DAMAGED), Cause::Damaged),
    }
}

/// Admits a ruling on all of the sorted tokens, or on none.
#[inline]
pub(crate) fn admit(
    held: &Snapshot,
    tokens: &[Token],
    ruling: Ruling<'_>,
    now: Now,
    moves: &mut Moves,
) -> Result<()> {
    let mut lost = plan(held, tokens, ruling, now, moves);
    if !lost.is_empty() {
        let token = lost.remove(0);
        let still_held =
            held.families.view(token.queue).is_some_and(|view| view.contents().find(token.id).is_some());
        return Err(Error::LockLost { token, still_held, others: lost });
    }
    if matches!(ruling, Ruling::End(ending) if ending.verb == Verb::DeadLetter)
        && let Some(token) = tokens.iter().find(|token| !token.queue.is_main())
        && let Some(view) = held.families.view(token.queue)
    {
        return Err(view.reference().not_allowed("a dead letter or journal entry cannot be dead-lettered"));
    }
    Ok(())
}

/// Carries out a ruling on all of the sorted tokens, or on none.
#[inline]
pub(crate) fn pass(step: &mut Step<'_>, tokens: &[Token], ruling: Ruling<'_>) -> Result<()> {
    let mut moves = Moves::default();
    admit(&step.state.held, tokens, ruling, step.now, &mut moves)?;
    moves.execute(step);
    Ok(())
}

/// Carries out a ruling on those of the tokens whose locks last, and gives the others, sorted.
pub(crate) fn pass_lasting(step: &mut Step<'_>, mut tokens: Vec<Token>, ruling: Ruling<'_>) -> Vec<Token> {
    sort(&mut tokens);
    let mut moves = Moves::default();
    let lost = plan(&step.state.held, &tokens, ruling, step.now, &mut moves);
    moves.execute(step);
    lost
}

/// Sorts a caller's tokens, unless there are too many.
#[inline]
pub(crate) fn sort_batch(tokens: &mut Vec<Token>) -> Result<()> {
    limits::check("tokens in a batch", tokens.len(), BATCH_OPERATIONS_MAX)?;
    sort(tokens);
    Ok(())
}

/// Those of the tokens whose locks have ended, sorted.
pub(crate) fn lost(held: &Snapshot, mut tokens: Vec<Token>, now: Now) -> Vec<Token> {
    sort(&mut tokens);
    plan(held, &tokens, Ruling::Renew, now, &mut Moves::default())
}

/// Ends all of one receiver's locks in a queue.
pub(crate) fn end_locks_of(step: &mut Step<'_>, queue: QueueId, holder: u32, ending: Ending<'_>) {
    let Some(hold) = step.state.held.families.view(queue).and_then(|view| view.contents().holds.get(&holder))
    else {
        return;
    };
    let (span, now) = ((Key::first_of(hold.first_serial), hold.locks), step.now);
    let decide = |view: View<'_>, entry: &Entry| fate::decide(view, entry, ending, now);
    move_where(step, (queue, Place::Locked), span, |entry| entry.holder == holder, decide);
}
