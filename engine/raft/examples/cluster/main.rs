//! Starts three nodes on the loopback address, kills the leader, and goes on with the other two.
//!
//! `cargo run --example cluster`

mod client;
mod network;
mod node;
mod process;
mod wire;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use self::client::Client;
use self::process::Process;
use self::wire::{Reply, Request};

const PATIENCE: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => tour().await,
        [verb, id, folder] if verb == "node" => {
            node::run(id.parse()?, Path::new(folder), Default::default()).await
        }
        _ => bail!("it takes no arguments"),
    }
}

async fn tour() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut nodes = (1..=3).map(|id| Process::start(id, folder.path(), &[])).collect::<Result<Vec<_>>>()?;
    let addresses = Vec::from_iter(nodes.iter().map(|node| node.address.clone()));
    println!("three nodes listen at {}", addresses.join(", "));

    let (mut client, queue) = (Client::new(addresses.clone(), PATIENCE), || "orders".to_owned());
    client.call(Request::Found((1..).zip(addresses.clone()).collect())).await?;
    client.call(Request::Create { queue: queue(), lock_ms: 60_000 }).await?;
    client.call(Request::Send { queue: queue(), bodies: vec!["tea".into(), "coffee".into()] }).await?;
    let first = receive(&mut client).await?;

    let leader = client::leader_among(&addresses).await;
    println!("killing the leader, at {}", nodes.remove(leader).address);
    let killed = Instant::now();
    let Reply::Done = client.call(Request::Complete(first)).await? else { bail!("the lock was lost") };
    println!(
        "completed it at the new leader after {:.1?} and {} repeated calls",
        killed.elapsed(),
        client.repeats
    );
    receive(&mut client).await.map(drop)
}

/// Gives the token.
async fn receive(client: &mut Client) -> Result<[u8; 32]> {
    let reply = client.call(Request::Receive { queue: "orders".to_owned(), wait_ms: 1000 }).await?;
    let Reply::Received(Some(message)) = reply else { bail!("no message came, but {reply:?}") };
    println!("received message {}: {}", message.id, String::from_utf8_lossy(&message.body));
    Ok(message.token)
}
