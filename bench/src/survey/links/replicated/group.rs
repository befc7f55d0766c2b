//! Three nodes in this process, each with one thread, which reach each other over the example's TCP network.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use restante_raft::openraft::{BasicNode, RaftNetworkFactory};
use restante_raft::{Options, Store, TypeConfig};
use tokio::runtime::{Builder, Runtime};

use crate::cluster::example::network::{self, Link, Network};
use crate::cluster::example::wire::{Connection, Hello};
use crate::survey::run::PATIENCE;

const LEADER: u64 = 1;

pub struct Node {
    pub store: Store,
    pub runtime: Runtime,
}

pub struct Group {
    pub leader: Node,
    followers: [Node; 2],
}

impl Group {
    /// Founds it or opens it again, and returns once the leader takes calls.
    pub fn open(folder: &Path) -> Result<Group> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let [first, second, third] = [bind()?, bind()?, bind()?];
        let addresses =
            [first.local_addr()?, second.local_addr()?, third.local_addr()?].map(|at| at.to_string());
        let start =
            |id, listener| Node::start(Directory { id, addresses: addresses.clone() }, listener, folder);
        let group = Group { followers: [start(2, second)?, start(3, third)?], leader: start(LEADER, first)? };
        group.leader.store.initialize((1..).zip(addresses)).wait()?;
        let began = Instant::now();
        while group.leader.store.view().wait().is_err() {
            ensure!(began.elapsed() < PATIENCE, "no leader was elected");
            thread::sleep(Duration::from_millis(5));
        }
        Ok(group)
    }

    pub fn close(self) -> Result<()> {
        let nodes = [&self.leader].into_iter().chain(&self.followers);
        Ok(nodes.map(|node| node.store.close()).try_for_each(|closed| closed.wait())?)
    }
}

impl Node {
    fn start(directory: Directory, listener: TcpListener, folder: &Path) -> Result<Node> {
        let (id, runtime) =
            (directory.id, Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        // The clients stay with one node, however busy the machine is.
        let options = Options::new().raft(|config| config.enable_elect = id == LEADER);
        let store = runtime.block_on(options.open(id, folder.join(id.to_string()), directory))?;
        runtime.spawn(answer_nodes(store.clone(), listener));
        Ok(Node { store, runtime })
    }
}

async fn answer_nodes(store: Store, listener: TcpListener) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (store, mut connection) = (store.clone(), Connection::new(listener.accept().await?.0)?);
        tokio::spawn(async move {
            connection.read::<Hello>().await?;
            network::answer_node(&store, connection).await
        });
    }
}

/// A group that is opened again has other ports than those that it was founded with.
struct Directory {
    id: u64,
    addresses: [String; 3],
}

impl RaftNetworkFactory<TypeConfig> for Directory {
    type Network = Link;

    async fn new_client(&mut self, to: u64, _: &BasicNode) -> Link {
        Network(self.id).new_client(to, &BasicNode::new(&self.addresses[to as usize - 1])).await
    }
}
