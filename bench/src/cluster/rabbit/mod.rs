//! The RabbitMQ contestant: one quorum queue on three nodes, and what is checked about it between runs.

mod amqp;
mod client;
mod frame;
mod nodes;
mod settings;

use std::path::Path;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Signal;

use amqp::Channel;
pub use client::Client;
use nodes::{NODES, Nodes};

const QUEUE: &str = "cycles";

/// Three clustered RabbitMQ nodes with one durable quorum queue. Dropping it kills their processes.
pub struct Rabbits {
    nodes: Nodes,
    /// Asking starts a process, so the clients of one run share the answer.
    leader: Mutex<Option<usize>>,
}

impl Rabbits {
    /// Starts the nodes with their data under `folder`, and returns once the queue has three online members.
    /// The nodes end with the calling thread at the latest.
    pub async fn start(folder: &Path) -> Result<Rabbits> {
        let nodes = Nodes::start(folder).await?;
        Channel::open(nodes.amqp_port(0)).await?.declare_quorum_queue(QUEUE).await?;
        let rabbits = Rabbits { nodes, leader: Mutex::new(None) };
        rabbits.leader().await?;
        Ok(rabbits)
    }

    /// Stops the nodes where they are, so that they take no CPU time.
    pub fn pause(&self) {
        self.nodes.signal(Signal::STOP);
    }

    /// Lets the nodes go on. The next client looks for the leader afresh, in case a pause caused an election.
    pub fn resume(&self) {
        self.nodes.signal(Signal::CONT);
        *self.leader.lock() = None;
    }

    /// Connects to the node that leads the queue.
    pub async fn client(&self) -> Result<Client> {
        Client::connect(self.nodes.amqp_port(self.leader().await?), QUEUE).await
    }

    /// Empties the queue. The nodes must be running, and every client dropped or its task aborted.
    pub async fn purge(&self) -> Result<()> {
        *self.leader.lock() = None;
        let leader = self.leader().await?;
        // A closing channel may still publish, and gives back what it has not acknowledged. The total counts
        // those messages too, which the count that AMQP reports does not.
        let purge = format!(
            "[] = rabbit_channel:list(),
             {{ok, _}} = rabbit_fifo_client:purge({member}),
             {{ok, {{_, 0}}, _}} = ra:local_query({member}, fun rabbit_fifo:query_messages_total/1),
             ok.",
            member = local_member()
        );
        self.nodes.evaluate_until_it_holds(leader, &purge).await.context("emptying the queue")?;
        Ok(())
    }

    /// Finds the leader once the members themselves say that one of them leads and the two others follow.
    async fn leader(&self) -> Result<usize> {
        if let Some(leader) = *self.leader.lock() {
            return Ok(leader);
        }
        let find = format!(
            "{{ok, Members, _}} = ra:members({member}),
             Roles = [{{erpc:call(Node, ets, lookup_element, [ra_state, Name, 2]), Node}}
                      || {{Name, Node}} <- Members],
             [{{follower, _}}, {{follower, _}}, {{leader, Leader}}] = lists:sort(Roles),
             Leader.",
            member = local_member()
        );
        let answer = self.nodes.evaluate_until_it_holds(0, &find).await;
        let answer = answer.context("waiting for the queue to have three online members")?;
        let leader = (0..NODES).find(|&node| answer.contains(&nodes::name(node)));
        let leader = leader.with_context(|| format!("the queue's leader {answer} is none of the nodes"))?;
        *self.leader.lock() = Some(leader);
        Ok(leader)
    }
}

/// The queue's Raft member on the node that evaluates it, in Erlang. `%2F` is the virtual host `/`.
fn local_member() -> String {
    format!("{{'%2F_{QUEUE}', node()}}")
}
