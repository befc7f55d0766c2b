//! `restante dump`.

use std::ops::ControlFlow;

use anyhow::Result;
use clap::Args;
use restante::{LogEntry, StoreFiles};

use crate::arguments::StorePath;
use crate::output::Output;
use crate::{escape, json, moment, report};

const SHOWN_BODY_BYTES: usize = 60;

/// Print the log that the store still has, with the place of each record
///
/// It goes on past damage, and works while another process has the store open. Older parts of the
/// log have been freed: `trace` tells of those.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Dump {
    #[command(flatten)]
    store: StorePath,
    /// Print a line of JSON for each entry, with whole bodies
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante dump store | tail
  restante dump store --json | jq 'select(.kind == \"move\")'";

impl Dump {
    pub fn run(self) -> Result<()> {
        let (mut output, mut printed) = (Output::new()?, Ok(()));
        StoreFiles::new(&self.store.directory).dump(|entry| {
            printed = match entry {
                Ok(entry) if self.json => output.json_line(&json::log_entry(&entry)),
                Ok(entry) => output.line(line(&entry)),
                Err(damage) => output.flush().map(|()| report::damage(&damage.to_string())),
            };
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        printed.and_then(|()| output.flush())
    }
}

fn line(LogEntry { file, offset, time, kind, text, body, .. }: &LogEntry) -> String {
    let place = format!("{}:{offset}", file.file_name().unwrap_or_default().display());
    let start = body.as_ref().filter(|body| !body.is_empty()).map(|body| {
        let more = if body.len() > SHOWN_BODY_BYTES { "..." } else { "" };
        format!(": {}{more}", escape::text(&body[..body.len().min(SHOWN_BODY_BYTES)]))
    });
    format!(
        "{place:25} {} {kind:7} {text}{}",
        time.map_or("-".to_owned(), moment::show),
        start.unwrap_or_default()
    )
}
