//! Many beanstalkd clients on one thread. Each waits for the reply to a command before it sends the next.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

pub struct Load {
    pub connections: usize,
    pub job_bytes: usize,
    pub time: Duration,
}

impl Load {
    /// Gives the cycles a second.
    pub fn run(&self, address: SocketAddr) -> Result<f64> {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let mut clients = Vec::new();
            for _ in 0..self.connections {
                clients.push(Client::connect(address, self.job_bytes).await?);
            }
            let began = Instant::now();
            let loops =
                JoinSet::from_iter(clients.into_iter().map(|client| client.cycle_until(began + self.time)));
            let ended = loops.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
            Ok(ended.iter().map(|(cycles, _)| cycles).sum::<u64>() as f64 / began.elapsed().as_secs_f64())
        })
    }
}

struct Client {
    stream: BufReader<TcpStream>,
    put: Vec<u8>,
    body: Vec<u8>,
    line: String,
}

impl Client {
    async fn connect(address: SocketAddr, job_bytes: usize) -> Result<Client> {
        let mut stream = BufReader::new(TcpStream::connect(address).await?);
        stream.get_ref().set_nodelay(true)?;
        let mut line = String::new();
        // So that the server has accepted it before the clock starts.
        ask(&mut stream, b"list-tube-used\r\n", &mut line, "USING").await?;
        let mut body = vec![0; job_bytes];
        fastrand::fill(&mut body);
        body.extend(b"\r\n");
        let put = [format!("put 1024 0 600 {job_bytes}\r\n").as_bytes(), &body].concat();
        Ok(Client { stream, put, body, line })
    }

    /// The connection stays open until all have ended.
    async fn cycle_until(mut self, end: Instant) -> Result<(u64, Client)> {
        let mut cycles = 0;
        while Instant::now() < end {
            ask(&mut self.stream, &self.put, &mut self.line, "INSERTED").await?;
            ask(&mut self.stream, b"reserve\r\n", &mut self.line, "RESERVED").await?;
            let delete = format!("delete {}\r\n", self.line.split(' ').nth(1).context("a job has no id")?);
            self.stream.read_exact(&mut self.body).await?;
            ask(&mut self.stream, delete.as_bytes(), &mut self.line, "DELETED").await?;
            cycles += 1;
        }
        Ok((cycles, self))
    }
}

async fn ask(
    stream: &mut BufReader<TcpStream>,
    command: &[u8],
    line: &mut String,
    expected: &str,
) -> Result<()> {
    stream.write_all(command).await?;
    line.clear();
    stream.read_line(line).await?;
    ensure!(line.starts_with(expected), "the reply was {line:?}, not {expected}");
    Ok(())
}
