//! The running server: the store, the beanstalkd protocol, the triggers and the metrics, from start to stop.

mod config;
mod flag_table;
mod metrics;
pub mod process;
mod program;
pub mod sockets;

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use restante::{Error, Options, Store};
use restante_beanstalk::{Listener, Server, ServerOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

pub use self::config::Config;
use self::sockets::Place;
use crate::{report, store};

pub struct Plan {
    pub store: Options,
    pub server: ServerOptions,
    pub threads: usize,
    pub config: Config,
    pub listener: Listener,
    pub metrics: Option<TcpListener>,
}

pub fn run(directory: &Path, plan: Plan, place: &Place) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(plan.threads).enable_all().build();
    let runtime = runtime.context("cannot start the server's threads")?;
    let _inside = runtime.enter();
    let stop = Arc::new(Notify::new());
    // Before the store is opened, so that no signal finds it open and unwatched.
    let mut drains = signal(SignalKind::user_defined1())?;
    stop_on_signal(Arc::clone(&stop))?;
    let on_failure = Arc::clone(&stop);
    // The store logs its failures itself. After one that stops it, only a restart helps.
    let options = plan.config.options(plan.store).on_error(move |error| {
        if matches!(error, Error::Stopped { .. }) {
            on_failure.notify_one();
        }
    });
    let store = options.open(directory)?;
    let serve = |store: &Store| {
        let kept = plan.config.set_up(store)?;
        let server =
            runtime.block_on(Server::new(store, kept.into_iter().fold(plan.server, ServerOptions::keep)))?;
        let triggers = plan.config.start_triggers(store, runtime.handle())?;
        if let Some(listener) = plan.metrics {
            report::note(&format!("metrics are at http://{}/metrics", listener.local_addr()?));
            listener.set_nonblocking(true)?;
            runtime.spawn(metrics::serve(listener.try_into()?, store.clone(), server.clone()));
        }
        let drained = server.clone();
        runtime.spawn(async move { drains.recv().await.map(|()| drained.drain()) });
        report::note(&format!("listening on {place}"));
        let served = runtime.block_on(server.serve(plan.listener, stop.notified()));
        // Each waits for its programs, and meanwhile the others must start no more.
        std::thread::scope(|scope| {
            triggers.into_iter().for_each(|trigger| drop(scope.spawn(|| drop(trigger))))
        });
        Ok(served?)
    };
    store::finish(&store, serve(&store))
}

/// A second signal ends the process at once, for when a trigger's program holds up the first.
fn stop_on_signal(stop: Arc<Notify>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next().await;
        stop.notify_one();
        next().await;
        report::warning("stopped without closing the store; all that was confirmed is safe");
        program::kill_all();
        std::process::exit(1);
    });
    Ok(())
}
