//! What openraft replicates here.

use std::fmt;

use bytes::Bytes;
use openraft::errors::ForwardToLeader;
use restante::driven::{Answer, Time, Wakeups};
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(
    /// openraft's types for a group of stores. A node has a number, and an address that only the broker's network reads.
    pub TypeConfig: D = Proposal, R = Outcome
);

/// One entry of the log: the calls that came together, and the leader's time for them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub(crate) wall: u64,
    pub(crate) steady: u64,
    pub(crate) commands: Vec<Bytes>,
}

impl Proposal {
    pub(crate) fn time(&self) -> Time {
        Time::new(self.wall, self.steady)
    }
}

/// Without the bodies, which must stay out of logs.
impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} commands at {}", self.commands.len(), self.wall)
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What a [`Proposal`] has done. It never leaves its node.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(skip)]
    pub(crate) each: Vec<restante::Result<Answer>>,
    #[serde(skip)]
    pub(crate) wakeups: Wakeups,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its number.
    pub id: u64,
    /// What the broker gave as its address.
    pub address: String,
}

impl Node {
    pub(crate) fn leading(pointer: ForwardToLeader<TypeConfig>) -> Option<Node> {
        Some(Node { id: pointer.leader_id?, address: pointer.leader_node?.addr })
    }
}
