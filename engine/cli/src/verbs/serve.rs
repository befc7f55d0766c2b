//! `restante serve`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, ArgGroup, Args};
use restante::Options;
use restante_beanstalk::ServerOptions;

use crate::server::{self, Config, Plan, process, sockets};
use crate::{report, units};

const JOB_BYTES_MAX: u64 = restante::limits::MESSAGE_BYTES_MAX as u64 - (1 << 20);
/// A store's own limit on a message, unless the jobs need more. It leaves room for a job's property.
const MESSAGE_BYTES_MIN: usize = restante::limits::MESSAGE_BYTES_DEFAULT;
const JOB_OVERHEAD_BYTES: usize = 1 << 10;
const BEANSTALKD: &str = "For scripts that start beanstalkd";

/// Serve a store to beanstalkd clients, and make it if there is none
///
/// INSERTED and DELETED mean that the change survives a power cut. SIGUSR1 makes it refuse new jobs,
/// and SIGTERM or SIGINT stops it.
#[derive(Args)]
#[command(after_help = EXAMPLES, version, disable_version_flag = true)]
#[command(group = ArgGroup::new("store").required(true))]
pub struct Serve {
    /// The store's directory
    #[arg(value_name = "DIR", group = "store")]
    directory: Option<PathBuf>,
    /// Use a store that is thrown away when the server stops
    #[arg(long, group = "store")]
    temporary: bool,
    /// Where to listen: a host, or unix:PATH
    #[arg(short, long, value_name = "HOST", default_value = "127.0.0.1")]
    listen: String,
    /// The TCP port, or 0 for any that is free
    #[arg(short, long, default_value_t = 11300)]
    port: u16,
    /// The largest job, up to 127MiB
    #[arg(short = 'z', long, value_name = "SIZE", default_value = "65535", value_parser = units::size)]
    max_job_bytes: u64,
    /// A TOML file with options of the store and of queues, and triggers
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve /metrics for Prometheus there: HOST:PORT, or a port on the loopback address
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// How many threads serve the connections. More pay only where cores are to spare
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// Become this user once the sockets are bound
    #[arg(short, long)]
    user: Option<String>,
    /// Log more: once for the store's events, twice for connections, three times for each command
    #[arg(short = 'V', long, action = ArgAction::Count)]
    verbose: u8,

    /// The same as DIR
    #[arg(short = 'b', value_name = "DIR", group = "store", help_heading = BEANSTALKD)]
    binlog: Option<PathBuf>,
    /// The size that the log's files grow to
    #[arg(short = 's', value_name = "SIZE", value_parser = units::size, help_heading = BEANSTALKD)]
    segment_bytes: Option<u64>,
    /// No effect: each change is flushed before it is confirmed
    #[arg(short = 'f', value_name = "MS", help_heading = BEANSTALKD)]
    flush_interval: Option<u64>,
    /// No effect either
    #[arg(short = 'F', help_heading = BEANSTALKD)]
    never_flush: bool,
    /// Print the version
    #[arg(short = 'v', action = ArgAction::Version, help_heading = BEANSTALKD)]
    version: (),
}

const EXAMPLES: &str = "\
Examples:
  restante serve store
  restante serve store -l 0.0.0.0 -z 1MiB --metrics 9100
  restante serve store -l unix:/run/jobs.sock --config restante.toml
  restante serve --temporary -p 0";

/// Serving it would hide the jobs in those files.
fn refuse_beanstalkds_folder(directory: &Path) -> Result<()> {
    let mut files = directory.read_dir().into_iter().flatten().flatten();
    ensure!(
        !files.any(|file| file.file_name().as_encoded_bytes().starts_with(b"binlog.")),
        "{} has beanstalkd's own files, whose jobs are not read; drain it first, and use another folder",
        directory.display()
    );
    Ok(())
}

impl Serve {
    pub fn run(self) -> Result<()> {
        process::start_logging(self.verbose);
        if self.never_flush || self.flush_interval.is_some_and(|millis| millis > 0) {
            report::note("-f and -F have no effect: each change is flushed before it is confirmed");
        }
        if self.max_job_bytes > JOB_BYTES_MAX {
            report::note("a job takes 127MiB at most, whatever -z says");
        }
        let job_bytes = self.max_job_bytes.min(JOB_BYTES_MAX) as u32;
        let config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        // Before the store is opened, so that clients who come meanwhile wait and are not refused.
        let (listener, place) = sockets::listen(&self.listen, self.port)?;
        let metrics = self.metrics.as_deref().map(sockets::listen_for_metrics).transpose()?;
        let server = ServerOptions::new().max_job_bytes(job_bytes).may_block(true);
        let server = server.max_connections(process::make_room_for_connections()?);
        self.user.as_deref().map(process::become_user).transpose()?;

        let store =
            Options::new().max_message_bytes(MESSAGE_BYTES_MIN.max(job_bytes as usize + JOB_OVERHEAD_BYTES));
        let store = self
            .segment_bytes
            .map(|bytes| bytes.try_into().unwrap_or(u32::MAX))
            .into_iter()
            .fold(store, Options::segment_bytes);
        let serve = |directory: &Path| {
            server::run(
                directory,
                Plan { store, server, threads: self.threads.into(), config, listener, metrics },
                &place,
            )
        };
        match self.directory.or(self.binlog) {
            Some(directory) => refuse_beanstalkds_folder(&directory).and_then(|()| serve(&directory)),
            None => {
                let folder = tempfile::Builder::new()
                    .prefix("restante-")
                    .tempdir()
                    .context("cannot make a temporary store")?;
                report::note(&format!(
                    "the store in {} is thrown away when the server stops",
                    folder.path().display()
                ));
                serve(folder.path())
            }
        }
    }
}
