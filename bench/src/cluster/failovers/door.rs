//! A proxy before each node. It keeps the node's address across restarts, and holds up the links that are cut.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::cluster::example::wire::Hello;

#[derive(Default)]
pub struct Wiring {
    /// Where each running node listens.
    pub nodes: HashMap<u64, String>,
    /// From which node to which nothing gets through. It arrives late, as TCP has it.
    pub cuts: HashSet<(u64, u64)>,
}

/// Gives its address.
pub async fn open(id: u64, wiring: &Arc<Mutex<Wiring>>) -> Result<String> {
    let (listener, wiring) = (TcpListener::bind("127.0.0.1:0").await?, Arc::clone(wiring));
    let address = listener.local_addr()?.to_string();
    tokio::spawn(async move {
        while let Ok((outside, _)) = listener.accept().await {
            tokio::spawn(admit(id, outside, Arc::clone(&wiring)));
        }
    });
    Ok(address)
}

async fn admit(id: u64, mut outside: TcpStream, wiring: Arc<Mutex<Wiring>>) -> Result<()> {
    let length = outside.read_u32_le().await?;
    let mut hello = vec![0; length.min(64) as usize];
    outside.read_exact(&mut hello).await?;
    let caller = if let Hello::Node { from, .. } = postcard::from_bytes(&hello)? { Some(from) } else { None };
    let address = wiring.lock().nodes.get(&id).cloned().context("the node is down")?;
    let mut inside = TcpStream::connect(address).await?;
    inside.set_nodelay(true).and(outside.set_nodelay(true))?;
    inside.write_all(&[&length.to_le_bytes(), &hello[..]].concat()).await?;
    let (outside, inside) = (outside.split(), inside.split());
    tokio::select! {
        ended = carry(outside.0, inside.1, caller.map(|caller| (caller, id)), &wiring) => ended,
        ended = carry(inside.0, outside.1, caller.map(|caller| (id, caller)), &wiring) => ended,
    }
}

async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    link: Option<(u64, u64)>,
    wiring: &Mutex<Wiring>,
) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer).await? {
        while link.is_some_and(|link| wiring.lock().cuts.contains(&link)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        to.write_all(&buffer[..count]).await?;
    }
    Ok(())
}
