//! What goes over a connection: values in postcard's encoding, each after its length.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use restante_raft::TypeConfig;
use restante_raft::openraft::raft::{AppendEntriesRequest, VoteRequest};
use restante_raft::openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// More than the largest entry, with the default of `Options::max_call_bytes`.
const VALUE_BYTES_MAX: usize = 64 << 20;
/// A leader is silent while it copies its store for a snapshot.
const LENT_PATIENCE: Duration = Duration::from_secs(600);

/// The first value on a connection. Nobody is asked to prove it: a broker would add TLS here.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Hello {
    Client,
    /// With the number of the node that is meant, since another may have its address by now.
    Node {
        from: u64,
        to: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub enum NodeRequest {
    Append(AppendEntriesRequest<TypeConfig>),
    Vote(VoteRequest<TypeConfig>),
    PreVote(VoteRequest<TypeConfig>),
    /// The snapshot's bytes follow.
    Snapshot(VoteOf<TypeConfig>, SnapshotMetaOf<TypeConfig>),
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub caller: u128,
    pub number: u64,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Found(Vec<(u64, String)>),
    AddNode(u64, String),
    RemoveNode(u64),
    Create {
        queue: String,
        lock_ms: u64,
    },
    Send {
        queue: String,
        bodies: Vec<Bytes>,
    },
    Receive {
        queue: String,
        wait_ms: u64,
    },
    Complete([u8; 32]),
    /// Any node answers this and the next, from what it has.
    Status,
    Contents(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Sent(Vec<u64>),
    Received(Option<Delivered>),
    Status(Status),
    Contents(Contents),
    /// The lock had run out, and the message is not completed.
    LockLost,
    /// The call must be made again, at the leader's address if that is known.
    Again(Option<String>),
    Refused(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Delivered {
    pub id: u64,
    pub token: [u8; 32],
    pub body: Bytes,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub ids: Vec<u64>,
    /// Of each message's body, time, state, lock and counts, and of the queue's counters.
    pub digest: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub leads: bool,
    pub applied: Option<u64>,
    /// The last entry that is no longer in its log.
    pub purged: Option<u64>,
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        Ok(Connection { stream: BufReader::new(stream), buffer: Vec::new() })
    }

    pub async fn open(address: &str, hello: Hello) -> io::Result<Connection> {
        let mut connection = Connection::new(TcpStream::connect(address).await?)?;
        connection.write(&hello).await?;
        Ok(connection)
    }

    pub async fn write(&mut self, value: &(impl Serialize + Sync)) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.extend([0; 4]);
        self.buffer = postcard::serialize_with_flavor(value, std::mem::take(&mut self.buffer))
            .map_err(io::Error::other)?;
        let length = self.buffer.len() as u32 - 4;
        self.buffer[..4].copy_from_slice(&length.to_le_bytes());
        self.stream.write_all(&self.buffer).await
    }

    pub async fn read<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = self.stream.read_u32_le().await? as usize;
        if length > VALUE_BYTES_MAX {
            return Err(io::Error::other("a value is too long"));
        }
        self.buffer.resize(length, 0);
        self.stream.read_exact(&mut self.buffer).await?;
        postcard::from_bytes(&self.buffer).map_err(io::Error::other)
    }

    /// Lends the connection to work that blocks, to read from or write to.
    pub async fn lend<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut dyn Read, &std::net::TcpStream) -> io::Result<T> + Send + 'static,
    ) -> io::Result<(T, Connection)> {
        let (unread, stream) = (self.stream.buffer().to_vec(), self.stream.into_inner().into_std()?);
        let lent = tokio::task::spawn_blocking(move || {
            stream.set_nonblocking(false)?;
            stream.set_read_timeout(Some(LENT_PATIENCE))?;
            stream.set_write_timeout(Some(LENT_PATIENCE))?;
            let outcome = work(&mut Read::chain(&unread[..], &stream), &stream)?;
            stream.set_nonblocking(true).map(|()| (outcome, stream))
        });
        let (outcome, stream) = lent.await??;
        Ok((outcome, Connection::new(TcpStream::from_std(stream)?)?))
    }
}
