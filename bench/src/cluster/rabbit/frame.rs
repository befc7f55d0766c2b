//! AMQP 0-9-1 framing: a kind, a channel, a length, the payload and an end mark.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub const METHOD: u8 = 1;
pub const CONTENT_HEADER: u8 = 2;
pub const CONTENT_BODY: u8 = 3;

/// The longest frame that either side may send, which is RabbitMQ's default.
pub const LONGEST_FRAME: usize = 128 * 1024;
pub const LONGEST_PAYLOAD: usize = LONGEST_FRAME - HEAD_LENGTH - 1;

const HEAD_LENGTH: usize = 7;
const END: u8 = 0xCE;

/// A socket buffered both ways, so that many frames share a system call.
pub struct Frames {
    socket: TcpStream,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    /// How much of `incoming` has been handed out.
    taken: usize,
}

impl Frames {
    pub async fn connect(port: u16) -> Result<Frames> {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await?;
        socket.set_nodelay(true)?;
        socket.write_all(b"AMQP\x00\x00\x09\x01").await?;
        Ok(Frames { socket, outgoing: Vec::new(), incoming: Vec::with_capacity(4096), taken: 0 })
    }

    /// Adds a frame to the next flush. Its payload is the parts, end to end.
    pub fn push(&mut self, kind: u8, channel: u16, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.outgoing.push(kind);
        self.outgoing.extend(channel.to_be_bytes());
        self.outgoing.extend((length as u32).to_be_bytes());
        for part in parts {
            self.outgoing.extend_from_slice(part);
        }
        self.outgoing.push(END);
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.socket.write_all(&self.outgoing).await?;
        self.outgoing.clear();
        Ok(())
    }

    /// The payload of the next frame, which must be of this kind.
    pub async fn next(&mut self, kind: u8) -> Result<&[u8]> {
        self.fill(HEAD_LENGTH).await?;
        let head = &self.incoming[self.taken..];
        ensure!(head[0] == kind, "RabbitMQ sent a frame of kind {} in place of {kind}", head[0]);
        let length = u32::from_be_bytes(field(head, 3)?) as usize;
        ensure!(length <= LONGEST_PAYLOAD, "RabbitMQ sent a frame of {length} bytes");
        self.fill(HEAD_LENGTH + length + 1).await?;
        let start = self.taken + HEAD_LENGTH;
        ensure!(self.incoming[start + length] == END, "RabbitMQ sent a frame without its end mark");
        self.taken = start + length + 1;
        Ok(&self.incoming[start..start + length])
    }

    async fn fill(&mut self, wanted: usize) -> Result<()> {
        while self.incoming.len() - self.taken < wanted {
            self.incoming.drain(..self.taken);
            self.taken = 0;
            ensure!(self.socket.read_buf(&mut self.incoming).await? > 0, "RabbitMQ closed the connection");
        }
        Ok(())
    }
}

/// The `LENGTH` bytes at `offset`.
pub fn field<const LENGTH: usize>(bytes: &[u8], offset: usize) -> Result<[u8; LENGTH]> {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk).copied();
    field.context("RabbitMQ sent a frame that is too short")
}
