//! The cycles of three nodes beside those of a RabbitMQ quorum queue, and the time to fail over.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::task::JoinSet;

use super::Options;
use super::rabbit::{self, Rabbits};
use super::trio::{Caller, Trio};
use crate::alternation::median;
use crate::bodies;

const WARM_UP: Duration = Duration::from_secs(1);

trait Cycler: Send + 'static {
    fn cycle(&mut self, body: &Bytes) -> impl Future<Output = Result<()>> + Send;
}

impl Cycler for Caller {
    async fn cycle(&mut self, body: &Bytes) -> Result<()> {
        self.send(std::slice::from_ref(body)).await?;
        let received = self.receive(Duration::from_secs(5)).await?.context("no message came")?;
        ensure!(bodies::is_intact(&received), "a body came back damaged");
        self.complete().await
    }
}

impl Cycler for rabbit::Client {
    async fn cycle(&mut self, body: &Bytes) -> Result<()> {
        rabbit::Client::cycle(self, body).await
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
    tokio::time::sleep(options.timing.duration).await;
    let rate = (cycles.load(Ordering::Relaxed) - before) as f64 / began.elapsed().as_secs_f64();
    loops.try_join_next().transpose()?.transpose()?;
    loops.shutdown().await;
    Ok(rate)
}

async fn our_rate(options: &Options) -> Result<f64> {
    let folder = options.place.fresh_folder()?;
    let (trio, mut callers) = (Trio::found(folder.path()).await?, Vec::new());
    for _ in 0..options.clients {
        callers.push(trio.caller().await?);
    }
    rate(callers, options).await
}

pub async fn run(options: &Options) -> Result<()> {
    let folder = options.place.fresh_folder()?;
    let rabbits = if options.alone { None } else { Some(Rabbits::start(folder.path()).await?) };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..options.timing.rounds.get() {
        rabbits.iter().for_each(Rabbits::pause);
        ours.push(our_rate(options).await?);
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
    let ours = median(ours).unwrap_or(f64::NAN);
    println!("  {:<24}{ours:>10.0} cycles/s", "restante");
    if let Some(theirs) = median(theirs) {
        println!("  {:<24}{theirs:>10.0} cycles/s; ours is {:.2}x", "RabbitMQ quorum queue", ours / theirs);
    }
    Ok(())
}

pub async fn fail_over(options: &Options) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..options.timing.rounds.get() {
        let folder = options.place.fresh_folder()?;
        let mut trio = Trio::found(folder.path()).await?;
        let (mut client, body, began) =
            (trio.caller().await?, bodies::random_body(options.bytes), Instant::now());
        while began.elapsed() < WARM_UP {
            client.cycle(&body).await?;
        }
        trio.kill_leader().await;
        let killed = Instant::now();
        client.cycle(&body).await?;
        times.push(killed.elapsed().as_secs_f64() * 1e3);
    }
    let (worst, middle) = (times.iter().copied().fold(0.0, f64::max), median(times).unwrap_or(f64::NAN));
    println!(
        "from a SIGKILL of the leader to the end of the next cycle: {middle:.0} ms, and at worst {worst:.0} ms"
    );
    Ok(())
}
