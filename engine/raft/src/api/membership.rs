//! The nodes of a group: who leads, founding it, and adding and removing.

use std::collections::{BTreeMap, BTreeSet};

use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ChangeMembershipError, ClientWriteError, InitializeError, RaftError};
use openraft::{BasicNode, ChangeMembers, Membership};

use crate::{Error, Node, Pending, Store, TypeConfig};

const NOT_A_FOUNDER: &str =
    "this node is not among those that are to found the group; add it, or call one of them";
const NUMBER_TAKEN: &str =
    "the group has a node with that number at another address; give the new one a new number";
const LAST_NODE: &str = "the last node of a group cannot be removed; add another first";
const CALLED_OFF: &str = "the node was removed before it had caught up; add it again if it is wanted";

/// A change takes several entries, and the first may stand.
fn of_membership_change(error: RaftError<TypeConfig, ClientWriteError<TypeConfig>>) -> Error {
    let RaftError::APIError(ClientWriteError::ChangeMembershipError(refusal)) = error else {
        return Error::Unconfirmed;
    };
    match refusal {
        ChangeMembershipError::InProgress(_) => Error::MembershipChanging,
        ChangeMembershipError::EmptyMembership(_) => Error::BadMembership { problem: LAST_NODE },
        ChangeMembershipError::LearnerNotFound(_) => Error::BadMembership { problem: CALLED_OFF },
        other => Error::other(other),
    }
}

impl Store {
    /// The leader, as far as this node knows.
    pub fn leader(&self) -> Option<Node> {
        let metrics = self.shared.raft.server_metrics().borrow_watched().clone();
        let id = metrics.current_leader?;
        Some(Node { id, address: metrics.membership_config.get_node(&id)?.addr.clone() })
    }

    /// Founds a group of new nodes, this one among them, each with its number and address. Call it on one of
    /// them, once: on a node that has a group it does nothing, but on one that was wiped it would found another.
    pub fn initialize(&self, nodes: impl IntoIterator<Item = (u64, String)>) -> Pending<()> {
        let nodes = BTreeMap::from_iter(nodes.into_iter().map(|(id, address)| (id, BasicNode::new(address))));
        let raft = self.shared.raft.clone();
        self.spawn(async move {
            match raft.initialize(Membership::from(nodes)).await {
                Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => Ok(()),
                Err(RaftError::APIError(InitializeError::NotInMembers(_))) => {
                    Err(Error::BadMembership { problem: NOT_A_FOUNDER })
                }
                Err(RaftError::Fatal(fatal)) => Err(Error::stopped(fatal)),
                Err(error) => Err(Error::other(error)),
            }
        })
    }

    /// Adds a new node that is running. It gets a vote once it has caught up, and this returns then, however
    /// long that takes. If the call fails on the way, make it again. To call it off, remove the node.
    pub fn add_node(&self, id: u64, address: &str) -> Pending<()> {
        let (raft, node) = (self.shared.raft.clone(), BasicNode::new(address));
        self.spawn(async move {
            raft.as_leader().map_err(Error::not_leader)?;
            // openraft would keep the old address, and count that node's vote for the new one.
            let members = raft.server_metrics().borrow_watched().membership_config.clone();
            if members.get_node(&id).is_some_and(|known| *known != node) {
                return Err(Error::BadMembership { problem: NUMBER_TAKEN });
            }
            let added = raft.add_learner(id, node, false).await.map_err(of_membership_change)?;
            let has_caught_up = |metrics: &openraft::RaftMetrics<TypeConfig>| {
                let matched = |nodes: &BTreeMap<_, _>| {
                    nodes.get(&id).is_none_or(|matched| *matched >= Some(added.log_id))
                };
                metrics.replication.as_ref().is_none_or(matched)
            };
            raft.wait(None)
                .metrics(has_caught_up, "the new node catches up")
                .await
                .map_err(|_| Error::Unconfirmed)?;
            let change = ChangeMembers::AddVoterIds(BTreeSet::from([id]));
            raft.change_membership(change, false).await.map(drop).map_err(of_membership_change)
        })
    }

    /// Removes a node, which need not be running, and may be this one. If the call fails on the way, make it again.
    pub fn remove_node(&self, id: u64) -> Pending<()> {
        let raft = self.shared.raft.clone();
        self.spawn(async move {
            raft.as_leader().map_err(Error::not_leader)?;
            let is_voter =
                raft.server_metrics().borrow_watched().membership_config.voter_ids().any(|voter| voter == id);
            let change = if is_voter { ChangeMembers::RemoveVoters } else { ChangeMembers::RemoveNodes }(
                BTreeSet::from([id]),
            );
            raft.change_membership(change, false).await.map(drop).map_err(of_membership_change)
        })
    }
}
