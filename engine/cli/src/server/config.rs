//! The configuration file: options of the store and of queues, and triggers.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use restante::{Filter, Options, QueueOptions, Retention, Store, Trigger, TriggerOptions};
use restante_beanstalk::tube_options;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::flag_table::{self, Problem, Table, flag_of};
use super::program::Program;
use crate::flags::QueueFlags;
use crate::units::{self, Limit, limit};
use crate::{json, report};

const TIMEOUT_DEFAULT: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    store: Table,
    queues: BTreeMap<Spanned<String>, Table>,
    triggers: BTreeMap<Spanned<String>, TriggerTable>,
}

#[derive(Default, Args)]
struct StoreTable {
    #[arg(long, value_parser = units::size)]
    cache_bytes: Option<u64>,
    #[arg(long, value_parser = limit(units::size))]
    max_disk_bytes: Option<Limit<u64>>,
    #[arg(long, value_parser = limit(units::duration), requires = "history_max_bytes")]
    history_max_age: Option<Limit<Duration>>,
    #[arg(long, value_parser = limit(units::size), requires = "history_max_age")]
    history_max_bytes: Option<Limit<u64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct TriggerTable {
    queue: String,
    mode: Mode,
    run: Spanned<Vec<String>>,
    filter: Option<Spanned<String>>,
    timeout: Option<Spanned<String>>,
    concurrency: Option<Spanned<usize>>,
    #[serde(default, alias = "start_over")]
    start_over: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Peek,
    Retrieve,
}

struct QueueSetting {
    name: String,
    options: QueueOptions,
    /// Whether it has no table of its own, and so yields to options that somebody has set.
    is_implied: bool,
    offset: usize,
}

struct TriggerSetting {
    name: Spanned<String>,
    queue: String,
    mode: Mode,
    options: TriggerOptions,
    program: Program,
}

#[derive(Default)]
pub struct Config {
    path: PathBuf,
    bytes: Vec<u8>,
    store: StoreTable,
    queues: Vec<QueueSetting>,
    triggers: Vec<TriggerSetting>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Config> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut config = Config { path: path.to_owned(), bytes, ..Config::default() };
        config.parse().map_err(|(offset, problem)| config.wrong_at(offset, problem))?;
        Ok(config)
    }

    fn wrong_at(&self, offset: usize, problem: impl Display) -> anyhow::Error {
        let line = 1 + self.bytes.iter().take(offset).filter(|byte| **byte == b'\n').count();
        anyhow!("{}, line {line}: {problem}", self.path.display())
    }

    fn parse(&mut self) -> Result<(), Problem> {
        let text = str::from_utf8(&self.bytes).map_err(|error| {
            (error.valid_up_to(), "this is not UTF-8; save the file in that encoding".to_owned())
        })?;
        let file: File = toml::from_str(text)
            .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
        self.store = flag_table::read(&file.store, &[])?;

        let empty = Table::new();
        let named =
            file.queues.iter().map(|(name, table)| (name.get_ref().as_str(), name.span().start, Some(table)));
        let implied =
            file.triggers.iter().map(|(name, trigger)| (main_queue(&trigger.queue), name.span().start, None));
        let retrieving = file.triggers.values().filter(|trigger| trigger.mode == Mode::Retrieve);
        let retrieved = HashSet::<&str>::from_iter(retrieving.map(|trigger| trigger.queue.as_str()));
        let (of_a_tube, of_a_retrieved) = (flags_for(&tube_options()), flags_for(&retrieved_options()));
        let mut seen = HashSet::new();
        for (name, offset, table) in named.chain(implied).filter(|(name, ..)| seen.insert(*name)) {
            let defaults = if retrieved.contains(name) { &of_a_retrieved } else { &of_a_tube };
            let options = flag_table::read::<QueueFlags>(table.unwrap_or(&empty), defaults)?.options();
            self.queues.push(QueueSetting {
                name: name.to_owned(),
                options,
                is_implied: table.is_none(),
                offset,
            });
        }
        let folder =
            std::path::absolute(&self.path).map_err(|error| (0, error.to_string()))?.with_file_name("");
        for (name, table) in file.triggers {
            self.triggers.push(table.into_setting(name, &folder)?);
        }
        Ok(())
    }

    pub fn options(&self, options: Options) -> Options {
        let options = options.max_disk_bytes(self.store.max_disk_bytes.and_then(|limit| limit.0));
        self.store.cache_bytes.into_iter().fold(options, |options, bytes| options.cache_bytes(bytes as usize))
    }

    /// Creates or changes the queues, and gives their names.
    pub fn set_up(&self, store: &Store) -> Result<Vec<String>> {
        let store = store.acting_as(&self.path.display().to_string());
        if let Some((age, bytes)) = self.store.history_max_age.zip(self.store.history_max_bytes) {
            store.set_history_retention(Retention::new().max_age(age.0).max_bytes(bytes.0)).wait()?;
        }
        for QueueSetting { name, options, is_implied, offset } in &self.queues {
            let set = match store.queue(name).and_then(|queue| Ok((queue.options()?, queue))) {
                Ok((found, _)) if found == *options || (*is_implied && found != tube_options()) => Ok(()),
                Ok((_, queue)) => queue.set_options(options.clone()).wait(),
                Err(_) => store.create_queue(name, options.clone()).wait().map(drop),
            };
            set.map_err(|error| self.wrong_at(*offset, error))?;
        }
        for trigger in self.triggers.iter().filter(|trigger| trigger.mode == Mode::Retrieve) {
            let queue = store.queue(&trigger.queue)?;
            let options = queue.options()?;
            if queue.belongs_to().is_some() || (options.max_deliveries.is_none() && options.backoff.is_zero())
            {
                let (name, queue) = (trigger.name.get_ref(), queue.name());
                report::warning(&format!(
                    "nothing limits the deliveries of {queue:?}, so trigger {name:?} tries a message until it succeeds"
                ));
            }
        }
        Ok(self.queues.iter().map(|queue| queue.name.clone()).collect())
    }

    pub fn start_triggers(&self, store: &Store, runtime: &tokio::runtime::Handle) -> Result<Vec<Trigger>> {
        let start = |TriggerSetting { name, queue, options, program, .. }: &TriggerSetting| {
            let (program, runtime) = (program.clone(), runtime.clone());
            let started = store.queue(queue).and_then(|queue| {
                queue.trigger(name.get_ref(), options.clone(), move |message, _| {
                    Ok(runtime.block_on(program.run(message))?)
                })
            });
            started.map_err(|error| self.wrong_at(name.span().start, error))
        };
        self.triggers.iter().map(start).collect()
    }
}

/// With no limit, a program that always fails would be run again at once, for ever.
fn retrieved_options() -> QueueOptions {
    tube_options().max_deliveries(10).backoff(Duration::from_secs(1)).max_backoff(Duration::from_secs(60))
}

/// The flags of `create` that give these options.
fn flags_for(options: &QueueOptions) -> Vec<String> {
    let (wanted, defaults) = (json::of_options(options), json::of_options(&QueueOptions::new()));
    let changed = wanted.as_object().into_iter().flatten().filter(|(key, value)| defaults[*key] != **value);
    let flag = |(key, value): (&String, &Value)| match value {
        Value::Bool(_) => flag_of(key),
        Value::Null => format!("{}=unlimited", flag_of(key)),
        Value::String(text) => format!("{}={text}", flag_of(key)),
        number => format!("{}={number}", flag_of(key)),
    };
    changed.map(flag).collect()
}

/// A trigger may be on the dead letters or the journal of a queue that is yet to be made.
fn main_queue(name: &str) -> &str {
    restante::SubQueue::parse(name).map(|(queue, _)| queue).filter(|queue| !queue.is_empty()).unwrap_or(name)
}

impl TriggerTable {
    fn into_setting(self, name: Spanned<String>, folder: &Path) -> Result<TriggerSetting, Problem> {
        fn checked<T, U, E: Display>(
            value: &Spanned<T>,
            read: impl FnOnce(&T) -> Result<U, E>,
        ) -> Result<U, Problem> {
            read(value.get_ref()).map_err(|problem| (value.span().start, problem.to_string()))
        }
        let mut options =
            if self.mode == Mode::Peek { TriggerOptions::peek() } else { TriggerOptions::retrieve() };
        if let Some(filter) = &self.filter {
            options = options.filter(checked(filter, |text| Filter::sql(text))?);
        }
        if let Some(concurrency) = &self.concurrency {
            let in_range = |limit: &usize| {
                (1..=256).contains(limit).then_some(*limit).ok_or("expected a number from 1 to 256")
            };
            options = options.concurrency(checked(concurrency, in_range)?);
        }
        if self.start_over {
            options = options.start_over();
        }
        let timeout = self
            .timeout
            .map_or(Ok(TIMEOUT_DEFAULT), |timeout| checked(&timeout, |text| units::timeout(text)))?;
        let program = checked(&self.run, |words| Program::new(name.get_ref(), words, folder, timeout))?;
        Ok(TriggerSetting { name, queue: self.queue, mode: self.mode, options, program })
    }
}
