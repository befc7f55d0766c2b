//! `restante stats`.

use std::borrow::Cow;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use restante::{QueueKind, QueueStats, StoreStats};

use crate::arguments::{ReportForm, StorePath};
use crate::output::Output;
use crate::setup::{self, Setups};
use crate::{json, moment, units};

/// Show what each queue holds and what has left it, and the space that the store takes
///
/// With --json it gives every count, and each queue's options and rules. It works while another process
/// has the store open.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Stats {
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    form: ReportForm,
}

const EXAMPLES: &str = "\
Examples:
  restante stats store
  restante stats store --json | jq .queues.orders.ready";

/// The other counts get a column only if some queue has any.
const ALWAYS_SHOWN: [&str; 3] = ["ready", "entered", "completed"];

impl Stats {
    pub fn run(self) -> Result<()> {
        self.store.view(|view| {
            let stats = view.ask(|store| Ok(store.stats().wait()?))?;
            let setups = setup::of_all(view.store(), &stats)?;
            let mut output = Output::new()?;
            if self.form.json {
                output.json_line(&json::stats(&stats, &setups, view.is_in_use()))?;
            } else {
                print_queues(&stats.queues, &mut output)?;
                print_routes(&setups, &mut output)?;
                print_disk(&stats, &mut output)?;
            }
            output.flush()
        })
    }
}

fn print_queues(queues: &[QueueStats], output: &mut Output) -> Result<()> {
    if queues.is_empty() {
        return output.line("There are no queues.");
    }
    let names = queues.iter().map(|queue| output.shown(&queue.name));
    let names: Vec<Cow<'_, str>> = [Cow::from("QUEUE")].into_iter().chain(names).collect();
    let name_width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut rows: Vec<String> = names.iter().map(|name| format!("{name:name_width$}")).collect();

    if queues.iter().any(|queue| queue.kind != QueueKind::Queue) {
        add_column(&mut rows, "kind", queues.iter().map(|queue| queue.kind.to_string()));
    }
    add_column(&mut rows, "size", queues.iter().map(|queue| ByteSize(queue.bytes).to_string()));
    let table: Vec<Vec<u64>> =
        queues.iter().map(|queue| counts(queue).map(|(_, count)| count).collect()).collect();
    for (index, (heading, _)) in counts(&queues[0]).enumerate() {
        if ALWAYS_SHOWN.contains(&heading) || table.iter().any(|row| row[index] > 0) {
            add_column(&mut rows, heading, table.iter().map(|row| row[index].to_string()));
        }
    }
    if queues.iter().any(|queue| queue.oldest_age.is_some()) {
        let oldest = |queue: &QueueStats| queue.oldest_age.map_or_else(|| "-".to_owned(), units::show_age);
        add_column(&mut rows, "oldest", queues.iter().map(oldest));
    }
    if queues.iter().any(|queue| queue.sends_paused || queue.deliveries_paused) {
        add_column(&mut rows, "paused", queues.iter().map(|queue| paused(queue).to_owned()));
    }
    rows.iter().try_for_each(|row| output.line(row))
}

fn counts(queue: &QueueStats) -> impl Iterator<Item = (&'static str, u64)> + use<> {
    let never_entered = [("refused", queue.refused), ("duplicates", queue.duplicates)];
    let held = queue.held.counts().chain([("sessions", queue.sessions)]);
    held.chain([("entered", queue.entered)]).chain(queue.left.counts()).chain(never_entered)
}

fn paused(queue: &QueueStats) -> &'static str {
    match (queue.sends_paused, queue.deliveries_paused) {
        (true, true) => "both",
        (true, false) => "sends",
        (false, true) => "deliveries",
        (false, false) => "no",
    }
}

fn add_column(rows: &mut [String], heading: &str, cells: impl Iterator<Item = String>) {
    let cells: Vec<String> = [heading.to_uppercase().replace('_', "-")].into_iter().chain(cells).collect();
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    rows.iter_mut().zip(cells).for_each(|(row, cell)| *row += &format!("  {cell:>width$}"));
}

/// The subscriptions' rules, and who forwards where.
fn print_routes(setups: &Setups, output: &mut Output) -> Result<()> {
    let mut lines = Vec::new();
    for (name, setup) in setups {
        let rules = setup.rules.iter().flatten();
        lines.extend(rules.map(|(rule, filter)| format!("{name} has the rule {rule}: {filter}")));
        lines.extend(setup.options.forward_to.iter().map(|target| format!("{name} forwards to {target}")));
    }
    if !lines.is_empty() {
        output.line("")?;
    }
    lines.iter().try_for_each(|line| output.line(line))
}

fn print_disk(stats: &StoreStats, output: &mut Output) -> Result<()> {
    let parts = stats.disk.counts().filter(|(_, bytes)| *bytes > 0);
    let parts: Vec<String> =
        parts.map(|(part, bytes)| format!("{} {}", part.replace('_', " "), ByteSize(bytes))).collect();
    output.line("")?;
    output.line(format!("On disk: {} ({})", ByteSize(stats.disk.total()), parts.join(", ")))?;
    let reach = stats.history_since.map_or_else(|| "when the store was made".to_owned(), moment::show);
    output.line(format!("History: back to {reach}"))?;
    if stats.cut_bytes > 0 {
        output.line(format!("Opening cut off an unconfirmed write of {}", ByteSize(stats.cut_bytes)))?;
    }
    Ok(())
}
