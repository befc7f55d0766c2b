//! A beanstalkd client, which waits for the reply to a command before it sends the next.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const LINE_END: &[u8] = b"\r\n";

pub struct Connection {
    stream: BufReader<TcpStream>,
    command: Vec<u8>,
    /// The replies to the commands that go ahead of it.
    awaited: &'static [&'static str],
    tube: String,
    reply: String,
    body: Vec<u8>,
}

impl Connection {
    /// Returns once the server has accepted it.
    pub async fn open(address: SocketAddr) -> Result<Connection> {
        let stream = BufReader::new(TcpStream::connect(address).await?);
        stream.get_ref().set_nodelay(true)?;
        let mut connection = Connection {
            stream,
            command: Vec::new(),
            awaited: &[],
            tube: "default".to_owned(),
            reply: String::new(),
            body: Vec::new(),
        };
        write!(connection.command, "list-tube-used")?;
        connection.ask(&["USING"]).await.map(|()| connection)
    }

    /// Makes it use and watch that tube alone. The commands go in one write with the next.
    pub fn move_to(&mut self, tube: &str) -> Result<()> {
        if tube != self.tube {
            write!(self.command, "use {tube}\r\nwatch {tube}\r\nignore {}\r\n", self.tube)?;
            self.awaited = &["USING", "WATCHING 2", "WATCHING 1"];
            tube.clone_into(&mut self.tube);
        }
        Ok(())
    }

    pub async fn put(&mut self, priority: u32, body: &[u8]) -> Result<()> {
        write!(self.command, "put {priority} 0 600 {}\r\n", body.len())?;
        self.command.extend_from_slice(body);
        self.ask(&["INSERTED"]).await
    }

    /// Gives a job's id and body, unless none came in time.
    pub async fn reserve(&mut self, timeout_seconds: Option<u32>) -> Result<Option<(u64, &[u8])>> {
        match timeout_seconds {
            Some(seconds) => write!(self.command, "reserve-with-timeout {seconds}")?,
            None => write!(self.command, "reserve")?,
        }
        self.ask(&["RESERVED ", "TIMED_OUT"]).await?;
        let Some(job) = self.reply.trim_end().strip_prefix("RESERVED ") else { return Ok(None) };
        let (id, length) = job.split_once(' ').context("a job has no length")?;
        let (id, length): (u64, usize) = (id.parse()?, length.parse()?);
        self.body.resize(length + LINE_END.len(), 0);
        self.stream.read_exact(&mut self.body).await?;
        Ok(Some((id, &self.body[..length])))
    }

    pub async fn release(&mut self, id: u64) -> Result<()> {
        write!(self.command, "release {id} 0 0")?;
        self.ask(&["RELEASED"]).await
    }

    pub async fn delete(&mut self, id: u64) -> Result<()> {
        write!(self.command, "delete {id}")?;
        self.ask(&["DELETED"]).await
    }

    /// Sends what is in `command`, and reads a reply that must begin with one of `expected`.
    async fn ask(&mut self, expected: &[&str]) -> Result<()> {
        self.command.extend_from_slice(LINE_END);
        self.stream.write_all(&self.command).await?;
        self.command.clear();
        for earlier in std::mem::take(&mut self.awaited) {
            self.read_reply(&[earlier]).await?;
        }
        self.read_reply(expected).await
    }

    async fn read_reply(&mut self, expected: &[&str]) -> Result<()> {
        self.reply.clear();
        self.stream.read_line(&mut self.reply).await?;
        let is_expected = expected.iter().any(|start| self.reply.starts_with(start));
        ensure!(is_expected, "the reply was {:?}, not {}", self.reply, expected[0]);
        Ok(())
    }
}
