//! A network within the process, whose links can be cut.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};

use restante_raft::openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use restante_raft::openraft::network::RPCOption;
use restante_raft::openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use restante_raft::openraft::type_config::alias::{SnapshotOf, VoteOf};
use restante_raft::openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use restante_raft::{Raft, Snapshot, TypeConfig};

#[derive(Default)]
pub struct Switch {
    pub nodes: HashMap<u64, Raft>,
    /// Nodes that reach no other.
    pub cut_off: HashSet<u64>,
    /// Nodes whose requests arrive, but who hear nothing.
    pub deaf: HashSet<u64>,
    pub snapshots: usize,
}

#[derive(Clone)]
pub struct Link {
    pub switch: Arc<Mutex<Switch>>,
    pub from: u64,
    pub to: u64,
}

impl RaftNetworkFactory<TypeConfig> for Link {
    type Network = Link;

    async fn new_client(&mut self, to: u64, _: &BasicNode) -> Link {
        Link { to, ..self.clone() }
    }
}

impl Link {
    async fn call<T, E>(
        &self,
        request: impl AsyncFnOnce(Raft) -> Result<T, E>,
    ) -> Result<T, Unreachable<TypeConfig>> {
        let lost = || Unreachable::new(&io::Error::other("the link is cut"));
        let target = {
            let switch = self.switch.lock().unwrap();
            let is_cut = switch.cut_off.contains(&self.from)
                || switch.cut_off.contains(&self.to)
                || switch.deaf.contains(&self.to);
            switch.nodes.get(&self.to).filter(|_| !is_cut).cloned()
        };
        let answer = request(target.ok_or_else(lost)?).await.ok();
        answer.filter(|_| !self.switch.lock().unwrap().deaf.contains(&self.from)).ok_or_else(lost)
    }
}

impl RaftNetworkV2<TypeConfig> for Link {
    type SnapshotData = Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<AppendResult<TypeConfig>, RPCError<TypeConfig>> {
        Ok(self.call(async move |raft| raft.append_entries(request).await).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        Ok(self.call(async move |raft| raft.vote(request).await).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> Result<VoteResponse<TypeConfig>, RPCError<TypeConfig>> {
        Ok(self.call(async move |raft| raft.pre_vote(request).await).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<TypeConfig>,
        snapshot: SnapshotOf<TypeConfig, Snapshot>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        let answer = self.call(async move |raft| raft.install_full_snapshot(vote, snapshot).await).await?;
        self.switch.lock().unwrap().snapshots += 1;
        Ok(answer)
    }
}
