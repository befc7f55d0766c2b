//! `restante subscribe`.

use anyhow::{Result, bail};
use clap::Args;
use restante::{Error, Filter, Options};

use crate::arguments::{Actor, StorePath};
use crate::escape;
use crate::flags::QueueFlags;
use crate::suggestion;

/// How many characters are shown on each side of a filter's fault, so that the line does not wrap.
const EXCERPT_REACH: usize = 35;

/// Create a subscription of a topic: the queue TOPIC/NAME
///
/// It gets the messages that are sent from now on. A subscription that exists with the same filter
/// and options is no error.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Subscribe {
    #[command(flatten)]
    store: StorePath,
    /// The topic's name
    topic: String,
    /// The subscription's name
    name: String,
    /// Take only messages for which this is true of their properties and sys.FIELDs [default: take all]
    #[arg(long, value_name = "SQL", value_parser = parse_filter)]
    filter: Option<Filter>,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    flags: QueueFlags,
}

const EXAMPLES: &str = r#"Examples:
  restante subscribe store sales audit
  restante subscribe store sales large --filter "amount > 100 AND region IN ('eu', 'uk')"
  restante subscribe store sales refunds --filter "sys.label LIKE 'refund%'" --forward-to billing"#;

impl Subscribe {
    pub fn run(self) -> Result<()> {
        self.store.open(Options::new(), |store| {
            let topic = match store.acting_as(&self.actor.name()).topic(&self.topic) {
                Err(Error::QueueNotFound { queue: name, .. }) => {
                    match suggestion::closest(&name, store.topics()?.iter().map(|topic| topic.name())) {
                        Some(near) => bail!("there is no topic named {name:?}; did you mean {near:?}?"),
                        None => bail!("there is no topic named {name:?}; make it with create-topic first"),
                    }
                }
                found => found?,
            };
            topic.subscribe(&self.name, self.filter.clone(), self.flags.options()).wait()?;
            Ok(())
        })
    }
}

fn parse_filter(text: &str) -> Result<Filter, String> {
    Filter::sql(text).map_err(|error| match error {
        Error::BadFilter { position, .. } => format!("{error}\n{}", point_at(text, position - 1)),
        _ => error.to_string(),
    })
}

/// The text around a character, with a mark under that.
fn point_at(text: &str, index: usize) -> String {
    let letters = text.chars().map(|letter| if letter.is_whitespace() { ' ' } else { letter });
    let start = index.saturating_sub(EXCERPT_REACH);
    let before: String = letters.clone().take(index).skip(start).collect();
    let before = format!("{}{}", if start > 0 { "..." } else { "" }, escape::text(before.as_bytes()));
    let after: String = letters.clone().skip(index).take(EXCERPT_REACH).collect();
    let more = if letters.count() > index + EXCERPT_REACH { "..." } else { "" };
    let indent = " ".repeat(before.chars().count());
    format!("  {before}{}{more}\n  {indent}^", escape::text(after.as_bytes()))
}
