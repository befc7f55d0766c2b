//! openraft's network over TCP: the calling side, and the answering side.

use std::io;
use std::time::Duration;

use anyhow::Result;
use restante_raft::openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use restante_raft::openraft::network::RPCOption;
use restante_raft::openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, VoteRequest, VoteResponse,
};
use restante_raft::openraft::type_config::alias::{SnapshotOf, VoteOf};
use restante_raft::openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use restante_raft::{Snapshot, Store, TypeConfig};
use serde::de::DeserializeOwned;

use super::wire::{Connection, Hello, NodeRequest};

/// After this a request counts as lost, and its connection is given up. A large one gets as long again for each 4 MiB.
const PATIENCE: Duration = Duration::from_secs(1);

/// The network as the node with this number sees it.
pub struct Network(pub u64);

/// The way to one other node. openraft asks for several, so that heartbeats do not wait behind entries.
pub struct Link {
    address: String,
    hello: Hello,
    /// It is taken out for a request, so one that is cut short leaves none with an answer still to come.
    idle: Option<Connection>,
}

impl RaftNetworkFactory<TypeConfig> for Network {
    type Network = Link;

    async fn new_client(&mut self, to: u64, node: &BasicNode) -> Link {
        Link { address: node.addr.clone(), hello: Hello::Node { from: self.0, to }, idle: None }
    }
}

impl Link {
    async fn send(&mut self, request: &NodeRequest) -> io::Result<Connection> {
        let mut connection = match self.idle.take() {
            Some(connection) => connection,
            None => Connection::open(&self.address, self.hello).await?,
        };
        connection.write(request).await?;
        Ok(connection)
    }

    async fn call<T: DeserializeOwned>(&mut self, request: NodeRequest) -> Result<T, RPCError<TypeConfig>> {
        let bytes = postcard::serialized_size(&request).unwrap_or_default();
        let exchange = async {
            let mut connection = self.send(&request).await?;
            let answer = connection.read().await?;
            self.idle = Some(connection);
            io::Result::Ok(answer)
        };
        let answer = tokio::time::timeout(PATIENCE * (1 + (bytes >> 22) as u32), exchange)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        Ok(answer.map_err(|error| Unreachable::new(&error))?)
    }
}

impl RaftNetworkV2<TypeConfig> for Link {
    type SnapshotData = Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<AppendResult<TypeConfig>, RPCError<TypeConfig>> {
        Ok(self
            .call::<StreamAppendResult<TypeConfig>>(NodeRequest::Append(request))
            .await?
            .map_err(Into::into))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        self.call(NodeRequest::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        self.call(NodeRequest::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<TypeConfig>,
        snapshot: SnapshotOf<TypeConfig, Snapshot>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        let transfer = async {
            let connection = self.send(&NodeRequest::Snapshot(vote, snapshot.meta)).await?;
            let ((), mut connection) = connection.lend(move |_, out| snapshot.snapshot.write_to(out)).await?;
            connection.read().await
        };
        tokio::select! {
            answer = transfer => Ok(answer.map_err(|error| Unreachable::new(&error))?),
            closed = cancel => Err(closed.into()),
        }
    }
}

/// Hands another node's requests to this one, until the connection ends.
pub async fn answer_node(store: &Store, mut connection: Connection) -> Result<()> {
    let raft = store.raft();
    loop {
        match connection.read().await? {
            NodeRequest::Append(request) => {
                let answer: StreamAppendResult<TypeConfig> =
                    raft.append_entries(request).await?.map_err(Into::into);
                connection.write(&answer).await?;
            }
            NodeRequest::Vote(request) => connection.write(&raft.vote(request).await?).await?,
            NodeRequest::PreVote(request) => connection.write(&raft.pre_vote(request).await?).await?,
            NodeRequest::Snapshot(vote, meta) => {
                let store = store.clone();
                let snapshot;
                (snapshot, connection) =
                    connection.lend(move |input, _| store.receive_snapshot(input)).await?;
                let snapshot = SnapshotOf::<TypeConfig, _> { meta, snapshot };
                connection.write(&raft.install_full_snapshot(vote, snapshot).await?).await?;
            }
        }
    }
}
