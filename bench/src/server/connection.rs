//! A beanstalkd client. Commands gather, and go in one write when a reply is waited for.

use std::fmt;
use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const LINE_END: &[u8] = b"\r\n";

pub struct Connection {
    stream: BufReader<TcpStream>,
    commands: Vec<u8>,
    /// How the replies to those commands must begin, up to the first that asks for a job.
    awaited: Vec<&'static str>,
    reply: String,
    body: Vec<u8>,
}

impl Connection {
    /// Returns once the server has accepted it.
    pub async fn open(address: SocketAddr) -> Result<Connection> {
        let stream = BufReader::new(TcpStream::connect(address).await?);
        stream.get_ref().set_nodelay(true)?;
        let (commands, awaited, reply, body) = Default::default();
        let mut connection = Connection { stream, commands, awaited, reply, body };
        connection.tell(format_args!("list-tube-used"), "USING")?;
        connection.confirm().await?;
        Ok(connection)
    }

    /// Adds a command whose reply must begin with `reply`.
    pub fn tell(&mut self, command: fmt::Arguments<'_>, reply: &'static str) -> Result<()> {
        self.awaited.push(reply);
        self.ask(command)
    }

    pub fn put(&mut self, priority: u32, delay_seconds: u32, body: &[u8]) -> Result<()> {
        self.tell(format_args!("put {priority} {delay_seconds} 600 {}", body.len()), "INSERTED")?;
        self.commands.extend_from_slice(body);
        self.commands.extend_from_slice(LINE_END);
        Ok(())
    }

    /// Adds a command. Unless it was told, its reply is left for [`Connection::next_job`].
    pub fn ask(&mut self, command: fmt::Arguments<'_>) -> Result<()> {
        Ok(write!(self.commands, "{command}\r\n")?)
    }

    /// Sends the commands, checks the replies to those that were told, and gives the last.
    pub async fn confirm(&mut self) -> Result<&str> {
        self.stream.write_all(&self.commands).await?;
        self.commands.clear();
        for expected in self.awaited.drain(..) {
            self.reply.clear();
            self.stream.read_line(&mut self.reply).await?;
            ensure!(self.reply.starts_with(expected), "the reply was {:?}, not {expected}", self.reply);
        }
        Ok(self.reply.trim_end())
    }

    /// Gives a job's id and body, unless none came in time.
    pub async fn next_job(&mut self) -> Result<Option<(u64, &[u8])>> {
        self.awaited.push("");
        let reply = self.confirm().await?;
        if reply == "TIMED_OUT" {
            return Ok(None);
        }
        let job = reply.strip_prefix("RESERVED ").or_else(|| reply.strip_prefix("FOUND "));
        let job = job.and_then(|job| job.split_once(' '));
        let (id, length) = job.with_context(|| format!("the reply was {reply:?}, not a job"))?;
        let (id, length): (u64, usize) = (id.parse()?, length.parse()?);
        self.body.resize(length + LINE_END.len(), 0);
        self.stream.read_exact(&mut self.body).await?;
        Ok(Some((id, &self.body[..length])))
    }
}
