//! Traces in a long history. Each message is sent, delivered and completed by single calls, which
//! makes three events. The history keeps its default bound, so the row says how much of it is left.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use restante::{Cause, Find, Store, Subject};

use super::load::{self, IN_FLIGHT, Pool, SMALL_BODY_BYTES};
use super::{Figure, Options, Row};
use crate::alternation::median;
use crate::contestants::restante::Engine;
use crate::{pipeline, system};

pub const ROW: Row = Row {
    name: "trace",
    description: "20 traces after a reopen, in a history of 100 million events and in a scattered one",
    measure,
};

const BY_ID_MILLIS_MAX: f64 = 50.0;
const BY_MESSAGE_ID_MILLIS_MAX: f64 = 1000.0;
const STORY: [Cause; 3] = [Cause::Sent, Cause::Delivered, Cause::Completed];
const MESSAGES: usize = 100_000_000_usize.div_ceil(STORY.len());
const MESSAGES_SCATTERED: usize = 2_000_000;
const TRACES: usize = 20;

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (pool, mut figures) = (Pool::new(SMALL_BODY_BYTES), Vec::new());
    for (case, messages, scattered) in
        [("in order", MESSAGES, false), ("scattered", MESSAGES_SCATTERED, true)]
    {
        let (folder, messages, began) = (options.folder()?, options.count(messages), Instant::now());
        let first_id = make_history(folder.path(), &pool, messages, scattered)?;
        let took = began.elapsed();
        let (oldest, bytes) = reach(folder.path(), first_id, messages)?;
        let events = |messages: usize| (messages * STORY.len()) as f64;
        figures.extend([
            Figure::seconds(format!("{case}, making the history"), took),
            Figure::new(format!("{case}, made"), events(messages), "events"),
            Figure::new(format!("{case}, within the history's reach"), events(messages - oldest), "events"),
            Figure::new(format!("{case}, size of the history"), bytes as f64 / 1e6, "MB"),
        ]);

        let numbers = (0..TRACES).map(|step| oldest + (messages - 1 - oldest) * step / (TRACES - 1));
        let sought: Vec<_> =
            numbers.map(|number| (first_id + number as u64, load::message_id(number))).collect();
        let by_id = time_traces(folder.path(), &sought, |id, _| Find::id(id))?;
        let by_text = time_traces(folder.path(), &sought, |_, text| Find::message_id(text))?;
        for (by, times, target) in
            [("id", by_id, BY_ID_MILLIS_MAX), ("message id", by_text, BY_MESSAGE_ID_MILLIS_MAX)]
        {
            let middle = median(times.iter().map(Duration::as_secs_f64)).unwrap_or_default();
            let worst = times.into_iter().max().unwrap_or_default();
            figures.push(Figure::new(format!("{case}, by {by}, median"), middle * 1e3, "ms").at_most(target));
            figures.push(Figure::millis(format!("{case}, by {by}, worst"), worst).at_most(target));
        }
    }
    Ok(figures)
}

/// Gives the id of the first message. The others follow it without a gap.
fn make_history(folder: &Path, pool: &Pool, messages: usize, scattered: bool) -> Result<u64> {
    let Engine { store, queue } = Engine::open(folder)?;
    let (receiver, mut first_id) = (queue.receiver("tracer"), None);
    let mut send = |numbers: std::ops::Range<usize>| -> Result<()> {
        let calls = numbers.clone().map(|number| {
            let message = pool.message(number).message_id(load::message_id(number));
            queue.send(if scattered { message.priority(fastrand::u32(..)) } else { message })
        });
        for (number, call) in numbers.zip(calls.collect::<Vec<_>>()) {
            let id = call.wait()?.id;
            ensure!(id == *first_id.get_or_insert(id) + number as u64, "message {number} got the id {id}");
        }
        Ok(())
    };
    let drain = |count| pipeline::drain(&receiver, count);
    let mut waves = (0..messages).step_by(IN_FLIGHT).map(|first| first..messages.min(first + IN_FLIGHT));
    if scattered {
        // With all of them waiting, any part of the history can hold a delivery of any id.
        waves.clone().try_for_each(&mut send)?;
        waves.try_for_each(|wave| drain(wave.len()))?;
    } else {
        waves.try_for_each(|wave| send(wave.clone()).and_then(|()| drain(wave.len())))?;
    }
    store.close()?;
    first_id.context("nothing was sent")
}

/// The number of the oldest message whose send the history still has, and the history's size.
fn reach(folder: &Path, first_id: u64, messages: usize) -> Result<(usize, u64)> {
    let store = Store::open(folder)?;
    // Whatever is over the bound goes now, and not between the traces.
    store.compact().wait()?;
    let stats = store.stats().wait()?;
    let (mut oldest, mut known) = (0, if stats.history_since.is_some() { messages - 1 } else { 0 });
    while oldest < known {
        let middle = oldest.midpoint(known);
        let stories = store.trace(first_id + middle as u64).wait()?.stories;
        if stories.iter().flat_map(|story| &story.events).any(|event| event.cause == Cause::Sent) {
            known = middle;
        } else {
            oldest = middle + 1;
        }
    }
    store.close()?;
    Ok((oldest, stats.disk.history))
}

/// Each kind of search starts with cold caches.
fn time_traces(
    folder: &Path,
    sought: &[(u64, String)],
    find: fn(u64, &str) -> Find,
) -> Result<Vec<Duration>> {
    system::evict_from_page_cache(folder)?;
    let (store, mut times) = (Store::open(folder)?, Vec::new());
    for (id, message_id) in sought {
        let began = Instant::now();
        let trace = store.trace(find(*id, message_id)).wait()?;
        times.push(began.elapsed());
        let [story] = &trace.stories[..] else { bail!("message {id} has not exactly one story: {trace:?}") };
        let is_ours = story.subject == Subject::Message(*id) && story.message_id.as_ref() == Some(message_id);
        let is_whole = story.events.iter().map(|event| event.cause).eq(STORY) && trace.damage.is_empty();
        ensure!(is_ours && is_whole, "the trace of message {id} is wrong: {trace:?}");
    }
    store.close()?;
    Ok(times)
}
