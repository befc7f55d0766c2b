//! `restante trace`.

use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, value_parser};
use restante::Find;

use crate::arguments::{self, ReportForm, StorePath};
use crate::output::Output;
use crate::{json, moment, progress, report, suggestion};

/// Tell what became of a message, or what happened to a queue
///
/// It covers messages that are gone, and sends that were refused, as far back as the history
/// reaches. It works while another process has the store open.
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
#[command(group = ArgGroup::new("sought").args(["id", "message_id", "correlation_id", "label", "queue"]).required(true))]
pub struct Trace {
    #[command(flatten)]
    store: StorePath,
    /// The id that the message's send was given
    #[arg(value_parser = parse_id, conflicts_with_all = ["since", "until", "limit"])]
    id: Option<u64>,
    /// The messages that were sent with this message id
    #[arg(long, value_name = "TEXT")]
    message_id: Option<String>,
    /// The messages that were sent with this correlation id
    #[arg(long, value_name = "TEXT")]
    correlation_id: Option<String>,
    /// The messages that were sent with this label
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The story of this queue: who took how many messages, and who purged, redrove or changed it
    #[arg(long)]
    queue: Option<String>,
    /// Only sends, or a queue's events, from this time on; a duration means that long ago
    #[arg(long, value_name = "TIME", value_parser = moment::since)]
    since: Option<SystemTime>,
    /// Only sends, or a queue's events, up to this time; a date means its end
    #[arg(long, value_name = "TIME", value_parser = moment::until)]
    until: Option<SystemTime>,
    /// The latest N messages, or events of a queue, up to 10000
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u16).range(1..=10_000))]
    limit: u16,
    #[command(flatten)]
    form: ReportForm,
}

const USAGE: &str = "\
restante trace [OPTIONS] <DIR> <ID>
       restante trace [OPTIONS] <DIR> <--message-id|--correlation-id|--label> <TEXT>
       restante trace [OPTIONS] <DIR> --queue <QUEUE>";

const EXAMPLES: &str = "\
Examples:
  restante trace store 4711
  restante trace store --message-id order-99
  restante trace store --label invoice --since 'yesterday 9am' --until 2h
  restante trace store --queue orders --json | jq '.stories[0].events[]'";

impl Trace {
    pub fn run(self) -> Result<()> {
        let find = self.find()?;
        self.store.view(|view| {
            let trace = view.ask(|store| {
                let status = || "searching the history".to_owned();
                Ok(progress::during(status, || store.trace(find.clone()).wait())?)
            })?;
            let mut output = Output::new()?;
            if self.form.json {
                output.json_line(&json::trace(&trace, view.is_in_use()))?;
            } else {
                trace.to_string().lines().try_for_each(|line| output.line(line))?;
            }
            output.flush()?;
            if let Some(name) = &self.queue
                && trace.stories.iter().all(|story| story.events.is_empty())
            {
                arguments::check_quoting(name)?;
                if let Some(near) = suggestion::queue_like(view.store(), name).filter(|near| near != name) {
                    report::note(&format!("did you mean {near:?}?"));
                }
            }
            match trace.damage.first() {
                Some(cause) => {
                    bail!("a part of the history cannot be read, so events may be missing: {cause}")
                }
                None => Ok(()),
            }
        })
    }

    fn find(&self) -> Result<Find> {
        let choices = [
            self.id.map(Find::id),
            self.message_id.as_deref().map(Find::message_id),
            self.correlation_id.as_deref().map(Find::correlation_id),
            self.label.as_deref().map(Find::label),
            self.queue.as_deref().map(Find::queue),
        ];
        let mut find = choices.into_iter().flatten().next().expect("the group is required");
        if let Some((since, until)) = self.since.zip(self.until) {
            ensure!(
                since <= until,
                "--since {} is after --until {}",
                moment::show(since),
                moment::show(until)
            );
        }
        find = self.since.into_iter().fold(find, Find::since);
        find = self.until.into_iter().fold(find, Find::until);
        Ok(find.limit(self.limit.into()))
    }
}

fn parse_id(text: &str) -> Result<u64, &'static str> {
    text.parse()
        .map_err(|_| "expected the number that a send printed; for a name, use --message-id or --queue")
}
