//! Kills and pauses nodes and cuts links, round after round under load, and checks what the clients have seen.

mod door;
mod group;
mod ledger;
mod load;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use self::group::Group;
use self::load::{LOCK, Load, QUEUE};
use super::example::wire::Request;
use crate::flags::Place;
use crate::{bodies, system};

/// A group that takes longer over a step has stopped.
const STEP_TIME_MAX: Duration = Duration::from_secs(120);
const BODY_BYTES: usize = 256;
/// More than the program and its buffers take, even unoptimized.
const EMPTY_NODE_MEBIBYTES: usize = 80;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    place: Place,
    /// How many faults. A node is added after a third of them, and the leader removed after two thirds.
    #[arg(long, default_value_t = 100)]
    rounds: usize,
    /// How many messages the snapshot has that a wiped node catches up from, at the end.
    #[arg(long, default_value_t = 1_000_000)]
    messages: usize,
    /// Picks the faults [default: at random].
    #[arg(long)]
    seed: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    super::on_this_thread(async {
        let seed = options.seed.unwrap_or_else(|| fastrand::u64(..));
        println!("seed {seed}");
        let mut chance = fastrand::Rng::with_seed(seed);
        let mut group = Group::found(options.place.fresh_folder()?).await?;
        group.order(|| Request::Create { queue: QUEUE.to_owned(), lock_ms: LOCK.as_millis() as u64 }).await;
        let mut load = Load::start(&group);
        for round in 0..options.rounds {
            let step = async {
                if round == options.rounds / 3 {
                    println!("added node {}", group.add().await?);
                } else if round == options.rounds * 2 / 3 {
                    let leader = group.leader().await;
                    group.remove(leader).await;
                    println!("removed the leader, node {leader}");
                }
                println!("round {}: {}", round + 1, trouble(&mut group, &mut chance).await?);
                load.progress().await
            };
            timeout(STEP_TIME_MAX, step).await.context("the group has stopped")??;
        }
        let end = async {
            let ledger = load.stop().await?;
            ledger.check(&group.agreed_contents(QUEUE).await?.ids, LOCK)?;
            println!("{ledger}; every node holds the same");
            wipe(&mut group, options.messages).await
        };
        timeout(STEP_TIME_MAX * 3, end).await.context("the nodes never came to hold the same")?
    })
}

/// One fault, which is mended after a while that may or may not be enough for an election.
async fn trouble(group: &mut Group, chance: &mut fastrand::Rng) -> Result<String> {
    let leader = group.leader().await;
    let followers = Vec::from_iter(group.ids().filter(|id| *id != leader));
    let follower = *chance.choice(&followers).context("the leader is alone")?;
    let (victim, role) = if chance.u8(..3) > 0 { (leader, "leader") } else { (follower, "follower") };
    let (kind, time) = (chance.u8(..7), Duration::from_millis(chance.u64(200..2500)));
    let what = match kind {
        0 | 1 => {
            group.kill(victim);
            sleep(time).await;
            group.start(victim).await?;
            format!("killed the {role}")
        }
        2 | 3 => {
            group.signal(victim, Signal::STOP)?;
            sleep(time).await;
            group.signal(victim, Signal::CONT)?;
            format!("paused the {role}")
        }
        4 => {
            group
                .cut_for(time, Vec::from_iter(group.ids().flat_map(|id| [(victim, id), (id, victim)])))
                .await;
            format!("cut off the {role}")
        }
        5 => {
            group.cut_for(time, Vec::from_iter(group.ids().map(|id| (id, victim)))).await;
            format!("let nothing reach the {role}")
        }
        _ => {
            group.cut_for(time, vec![(leader, follower), (follower, leader)]).await;
            "cut the link between the leader and a follower".to_owned()
        }
    };
    Ok(format!("{what} for {} ms", time.as_millis()))
}

/// Replaces a follower by an empty node, behind a backlog that the leader's log no longer has.
async fn wipe(group: &mut Group, messages: usize) -> Result<()> {
    let (queue, mut client) = (|| "backlog".to_owned(), group.client(Duration::from_secs(10)));
    group.order(|| Request::Create { queue: queue(), lock_ms: 1000 }).await;
    for sent in (0..messages).step_by(1000) {
        let bodies = (sent..messages).take(1000).map(|_| bodies::random_body(BODY_BYTES)).collect();
        client.call(Request::Send { queue: queue(), bodies }).await?;
    }
    let leader = group.leader().await;
    let filled = group.status(leader).await?.applied;
    group.order(|| Request::Create { queue: "filler".to_owned(), lock_ms: 1000 }).await;
    while group.status(leader).await?.purged < filled {
        client
            .call(Request::Send { queue: "filler".to_owned(), bodies: vec![vec![0; 256 << 10].into()] })
            .await?;
        sleep(Duration::from_millis(10)).await;
    }
    let follower = group.ids().find(|id| *id != leader).context("the leader is alone")?;
    group.remove(follower).await;

    let (before, began) = (system::reset_peak(group.process_id(leader)?)?, Instant::now());
    let new = group.add().await?;
    let (time, peak) = (began.elapsed(), |id| system::peak_mebibytes(group.process_id(id)?));
    println!(
        "a wiped node caught up with {messages} messages ({} MiB) in {time:.1?}, at a peak of {:.0} MiB; the leader's rose by {:.0} MiB",
        (messages * BODY_BYTES) >> 20,
        peak(new)?,
        peak(leader)? - before
    );
    let allowed = (EMPTY_NODE_MEBIBYTES + ((messages * BODY_BYTES) >> 20) / 4) as f64;
    ensure!(peak(new)? < allowed && peak(leader)? - before < allowed, "the snapshot was held in memory");
    ensure!(group.status(new).await?.purged >= filled, "it did not get them from a snapshot");
    ensure!(group.agreed_contents(&queue()).await?.ids.len() == messages, "the backlog is not whole");
    Ok(())
}
