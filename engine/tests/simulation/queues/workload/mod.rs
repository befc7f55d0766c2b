//! The calls that a seed picks. Each is made of the store and of the model.
//!
//! Time moves in whole seconds and locks end between them, so no outcome hangs on a millisecond.

mod keys;
mod queues;
mod receiving;
pub mod sending;
mod transactions;

use std::time::Duration;

use fastrand::Rng;
use restante::{Queue, simulation};

pub use self::transactions::OpenTransaction;
use crate::chance::{NOISE, one_in, pick};
use crate::clock;
use crate::lives::Subject;
use crate::machine::Outcome;
use crate::queues::model;
use crate::queues::run::Run;

type Action = fn(&mut Run) -> Outcome;

pub const STEP_SECONDS_MAX: u64 = 20;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// What callers do, each with its weight. It can also happen in the middle of upkeep.
const CALLS: [(u32, Action); 18] = [
    (26, sending::send),
    (20, receiving::receive),
    (4, receiving::receive_by_id),
    (20, receiving::settle),
    (2, receiving::replace_receiver),
    (8, transactions::extend),
    (6, transactions::end),
    (3, keys::change),
    (1, keys::get),
    (5, advance),
    (1, queues::purge),
    (2, queues::remove),
    (1, queues::make_ready),
    (2, queues::define_or_delete),
    (4, queues::redrive),
    (10, Run::wait_for_one),
    (6, Run::wait_for_all),
    (3, Run::tick),
];
const CHORES: [(u32, Action); 6] =
    [(100, call), (12, upkeep), (3, compact), (1, reopen), (1, step_clock), (1, Run::compare_live)];

pub fn furnish(run: &mut Run) -> Outcome {
    NAMES[..3].iter().try_for_each(|name| queues::define(run, name))
}

pub fn step(run: &mut Run) -> Outcome {
    pick(&mut run.chance, &CHORES)(run)
}

fn call(run: &mut Run) -> Outcome {
    pick(&mut run.chance, &CALLS)(run)?;
    run.catch_up()
}

fn priority(chance: &mut Rng) -> u32 {
    chance.choice([3, 3, 3, 3, 0, 7, 15, 16, 1 << 31, u32::MAX]).unwrap()
}

fn seconds(chance: &mut Rng, most: u64) -> Duration {
    Duration::from_secs(chance.u64(1..=most))
}

fn lock_time(chance: &mut Rng) -> Duration {
    Duration::from_millis(500 + 1000 * chance.u64(..8))
}

fn queue_where(run: &mut Run, chosen: impl Fn(&str, &model::Queue) -> bool) -> Outcome<Option<Queue>> {
    let queues = run.history.model().queues.iter().filter(|(name, queue)| chosen(name, queue));
    let name = run.chance.choice(Vec::from_iter(queues.map(|(name, _)| name.clone())));
    Ok(name.map(|name| run.store().queue(&name)).transpose()?)
}

/// Mostly a queue that was created, so that journals and dead letters live long enough to be packed.
fn queue_with_messages(run: &mut Run) -> Outcome<Option<Queue>> {
    let any = one_in(&mut run.chance, 5);
    queue_where(run, |_, queue| !queue.messages.is_empty() && (any || queue.options.is_some()))
}

fn advance(run: &mut Run) -> Outcome {
    run.clock.advance(seconds(&mut run.chance, 3));
    let now = run.now();
    run.history.change(|model| model.now = now);
    Ok(())
}

fn step_clock(run: &mut Run) -> Outcome {
    let now = run.now().as_secs();
    let stepped = clock::stepped(&mut run.chance, now, STEP_SECONDS_MAX);
    run.step_clock(Duration::from_secs(stepped))
}

fn upkeep(run: &mut Run) -> Outcome {
    let mut interlude = Ok(());
    run.is_in_upkeep = true;
    let kept = simulation::upkeep(&run.store(), || {
        if interlude.is_ok() && run.chance.bool() {
            interlude = call(run).and_then(|()| call(run));
        }
    });
    run.is_in_upkeep = false;
    interlude.and_then(|()| run.survive(kept.map(drop)))
}

pub fn compact(run: &mut Run) -> Outcome {
    let compacted = run.store().compact().wait();
    run.survive(compacted)
}

fn reopen(run: &mut Run) -> Outcome {
    run.close()?;
    run.stay_down();
    run.open()
}
