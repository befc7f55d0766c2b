//! The latest look as lines of text, with the rates since the one before.

use std::cmp::Reverse;
use std::collections::HashMap;

use bytesize::ByteSize;
use clap::ValueEnum;
use console::{Alignment, measure_text_width, pad_str};
use restante::QueueStats;

use super::Watch;
use crate::{escape, moment, units};

const HEADINGS: [&str; 8] = ["READY", "LOCKED", "LATER", "IN/S", "OUT/S", "FAIL/S", "SIZE", "OLDEST"];
const NAME_WIDTH_MIN: usize = 12;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Order {
    Traffic,
    Held,
    Age,
    Name,
}

impl Order {
    pub fn next(self) -> Order {
        Order::value_variants()[(self as usize + 1) % Order::value_variants().len()]
    }
}

pub struct View {
    pub summary: [String; 3],
    pub heading: String,
    pub rows: Vec<String>,
}

/// A queue, and how many messages a second entered it, left it and failed.
type Row<'a> = (&'a QueueStats, Option<[f64; 3]>);

fn rows_of(watch: &Watch) -> Vec<Row<'_>> {
    let before = HashMap::<&str, _>::from_iter(
        watch.before.iter().flat_map(|stats| &stats.queues).map(|queue| (&*queue.name, queue)),
    );
    let passed = watch.before.as_ref().and_then(|stats| watch.latest.as_of.duration_since(stats.as_of).ok());
    let counters = |queue: &QueueStats| [queue.entered, queue.left.total(), queue.failed_deliveries];
    let rates = |queue: &QueueStats| {
        let (seconds, now) = (passed.filter(|passed| !passed.is_zero())?.as_secs_f64(), counters(queue));
        // A queue that is new, or was deleted and made again, began at zero.
        let then = before
            .get(&*queue.name)
            .map(|queue| counters(queue))
            .filter(|then| then[0] <= now[0])
            .unwrap_or_default();
        Some([0, 1, 2].map(|index| now[index].saturating_sub(then[index]) as f64 / seconds))
    };
    watch.latest.queues.iter().map(|queue| (queue, rates(queue))).collect()
}

fn rate(rates: Option<[f64; 3]>, index: usize) -> String {
    match rates.map(|rates| rates[index]) {
        None => "-".to_owned(),
        Some(rate) if rate > 0.0 && rate < 10.0 => format!("{rate:.1}"),
        Some(rate) => format!("{rate:.0}"),
    }
}

fn cells(&(queue, rates): &Row<'_>) -> [String; 8] {
    let held = &queue.held;
    [
        held.ready.to_string(),
        held.locked.to_string(),
        (held.total() - held.ready - held.locked).to_string(),
        rate(rates, 0),
        rate(rates, 1),
        rate(rates, 2),
        ByteSize(queue.bytes).to_string(),
        queue.oldest_age.map_or_else(|| "-".to_owned(), units::show_age),
    ]
}

fn name(queue: &QueueStats) -> String {
    let is_paused = queue.sends_paused || queue.deliveries_paused;
    escape::text(queue.name.as_bytes()) + if is_paused { " (paused)" } else { "" }
}

impl View {
    /// Names are cut so that the lines fit `width`, as far as they can be.
    pub fn of(watch: &Watch, order: Order, width: usize) -> View {
        let mut rows = rows_of(watch);
        match order {
            Order::Traffic => rows.sort_by_key(|(queue, rates)| {
                Reverse((rates.iter().flatten().sum::<f64>().ceil() as u64, queue.held.total()))
            }),
            Order::Held => rows.sort_by_key(|(queue, _)| Reverse(queue.held.total())),
            Order::Age => rows.sort_by_key(|(queue, _)| Reverse(queue.oldest_age)),
            Order::Name => {}
        }
        let mut table = vec![("QUEUE".to_owned(), HEADINGS.map(str::to_owned))];
        table.extend(rows.iter().map(|row| (name(row.0), cells(row))));
        // No narrower than its heading and a digit, so that the columns seldom jump.
        let widths: [usize; 8] = std::array::from_fn(|column| {
            table.iter().map(|(_, cells)| cells[column].len()).fold(6, usize::max) + 1
        });
        let room = width.saturating_sub(widths.iter().sum()).max(NAME_WIDTH_MIN);
        let name_width =
            table.iter().map(|(name, _)| measure_text_width(name) + 1).fold(0, usize::max).min(room);
        let mut lines = table.iter().map(|(name, cells)| {
            let figures = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}"));
            figures
                .fold(pad_str(name, name_width, Alignment::Left, Some("…")).into_owned(), |line, cell| {
                    line + &cell
                })
        });
        View {
            summary: summary(watch, &rows),
            heading: lines.next().unwrap_or_default(),
            rows: lines.collect(),
        }
    }
}

fn summary(watch: &Watch, rows: &[Row<'_>]) -> [String; 3] {
    let (stats, directory) = (&watch.latest, escape::text(watch.directory.as_os_str().as_encoded_bytes()));
    let rates = watch.before.as_ref().map(|_| {
        [0, 1, 2]
            .map(|index| rows.iter().filter_map(|row| Some(row.1?[index])).fold(0.0, |sum, rate| sum + rate))
    });
    let held = units::show_messages(stats.queues.iter().map(|queue| queue.held.total()).sum());
    let (disk, memory) = (ByteSize(stats.disk.total()), ByteSize(stats.state_bytes));
    [
        format!(
            "{}, {}: {directory}",
            moment::show(stats.as_of),
            if watch.is_in_use { "in use" } else { "not in use" }
        ),
        format!(
            "{held}; each second {} in, {} out; {disk} on disk, {memory} in memory",
            rate(rates, 0),
            rate(rates, 1)
        ),
        String::new(),
    ]
}
