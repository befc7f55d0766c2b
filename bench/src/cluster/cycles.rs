//! The cycles of three nodes beside those of a RabbitMQ quorum queue, and the time to fail over.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Options;
use super::example::client::{self, Client};
use super::example::process::Process;
use super::example::wire::{Reply, Request};
use super::rabbit::{self, Rabbits};
use crate::compare::figures::median;
use crate::{bodies, system};

const QUEUE: &str = "orders";
const PATIENCE: Duration = Duration::from_secs(10);
const WARM_UP: Duration = Duration::from_secs(1);

trait Cycler: Send + 'static {
    fn cycle(&mut self, body: &Bytes) -> impl Future<Output = Result<()>> + Send;
}

impl Cycler for Client {
    async fn cycle(&mut self, body: &Bytes) -> Result<()> {
        self.call(Request::Send { queue: QUEUE.to_owned(), bodies: vec![body.clone()] }).await?;
        let received = self.call(Request::Receive { queue: QUEUE.to_owned(), wait_ms: 5000 }).await?;
        let Reply::Received(Some(message)) = received else { bail!("no message came, but {received:?}") };
        ensure!(bodies::is_intact(&message.body), "a body came back damaged");
        let completed = self.call(Request::Complete(message.token)).await?;
        ensure!(matches!(completed, Reply::Done), "a complete gave {completed:?}");
        Ok(())
    }
}

impl Cycler for rabbit::Client {
    async fn cycle(&mut self, body: &Bytes) -> Result<()> {
        rabbit::Client::cycle(self, body).await
    }
}

struct Group {
    nodes: Vec<Process>,
    _folder: TempDir,
}

impl Group {
    async fn found(options: &Options) -> Result<Group> {
        let folder = system::fresh_folder(&options.dir)?;
        let nodes = (1..=3).map(|id| Process::start(id, folder.path(), &[])).collect::<Result<_>>()?;
        let group = Group { nodes, _folder: folder };
        let mut client = group.client();
        client.call(Request::Found((1..).zip(group.addresses()).collect())).await?;
        client.call(Request::Create { queue: QUEUE.to_owned(), lock_ms: 60_000 }).await?;
        Ok(group)
    }

    fn addresses(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.address.clone()).collect()
    }

    fn client(&self) -> Client {
        Client::new(self.addresses(), PATIENCE)
    }
}

/// Gives cycles a second.
async fn rate(clients: Vec<impl Cycler>, options: &Options) -> Result<f64> {
    let (cycles, mut loops) = (Arc::new(AtomicU64::new(0)), JoinSet::<Result<()>>::new());
    for mut client in clients {
        let (cycles, body) = (Arc::clone(&cycles), bodies::random_body(options.bytes));
        loops.spawn(async move {
            loop {
                client.cycle(&body).await?;
                cycles.fetch_add(1, Ordering::Relaxed);
            }
        });
    }
    tokio::time::sleep(WARM_UP).await;
    let (before, began) = (cycles.load(Ordering::Relaxed), Instant::now());
    tokio::time::sleep(options.time()).await;
    let rate = (cycles.load(Ordering::Relaxed) - before) as f64 / began.elapsed().as_secs_f64();
    loops.try_join_next().transpose()?.transpose()?;
    loops.shutdown().await;
    Ok(rate)
}

pub async fn run(options: &Options) -> Result<()> {
    let folder = system::fresh_folder(&std::path::absolute(&options.dir)?)?;
    let rabbits = if options.alone { None } else { Some(Rabbits::start(folder.path()).await?) };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        rabbits.iter().for_each(Rabbits::pause);
        let group = Group::found(options).await?;
        ours.push(rate((0..options.clients).map(|_| group.client()).collect(), options).await?);
        drop(group);
        let Some(rabbits) = &rabbits else { continue };
        rabbits.resume();
        tokio::time::sleep(WARM_UP).await;
        let mut clients = Vec::new();
        for _ in 0..options.clients {
            clients.push(rabbits.client().await?);
        }
        theirs.push(rate(clients, options).await?);
        rabbits.purge().await?;
    }
    println!(
        "{} clients send, receive and complete messages of {} bytes on three nodes",
        options.clients, options.bytes
    );
    let ours = median(ours.into_iter()).unwrap_or(f64::NAN);
    println!("  {:<24}{ours:>10.0} cycles/s", "restante");
    if let Some(theirs) = median(theirs.into_iter()) {
        println!("  {:<24}{theirs:>10.0} cycles/s; ours is {:.2}x", "RabbitMQ quorum queue", ours / theirs);
    }
    Ok(())
}

pub async fn fail_over(options: &Options) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..options.rounds {
        let mut group = Group::found(options).await?;
        let (mut client, body, began) = (group.client(), bodies::random_body(options.bytes), Instant::now());
        while began.elapsed() < WARM_UP {
            client.cycle(&body).await?;
        }
        drop(group.nodes.remove(client::leader_among(&group.addresses()).await));
        let killed = Instant::now();
        client.cycle(&body).await?;
        times.push(killed.elapsed().as_secs_f64() * 1e3);
    }
    let (worst, middle) =
        (times.iter().copied().fold(0.0, f64::max), median(times.into_iter()).unwrap_or(f64::NAN));
    println!(
        "from a SIGKILL of the leader to the end of the next cycle: {middle:.0} ms, and at worst {worst:.0} ms"
    );
    Ok(())
}
