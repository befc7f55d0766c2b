//! The bytes of one connection. Its buffers hold one job in each direction at most, and take memory
//! for a body only as that arrives.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, Ready};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::watch;

use crate::command::LINE_BYTES_MAX;

/// Most connections are idle, and most commands short.
const READ_BYTES_MIN: usize = 1 << 10;
pub(crate) const BUFFER_BYTES: usize = 32 << 10;
/// How long a client that reads slowly can hold up a stop.
const STOP_GRACE: Duration = Duration::from_secs(1);

type Readiness<'a> = Pin<Box<dyn Future<Output = io::Result<Ready>> + Send + 'a>>;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    fn readiness(&self, interest: Interest) -> Readiness<'_>;
}

impl Stream for TcpStream {
    fn readiness(&self, interest: Interest) -> Readiness<'_> {
        Box::pin(self.ready(interest))
    }
}

impl Stream for UnixStream {
    fn readiness(&self, interest: Interest) -> Readiness<'_> {
        Box::pin(self.ready(interest))
    }
}

/// The server stops by dropping the sender.
pub(crate) type Stop = watch::Receiver<()>;

/// Why a connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Quit,
    HungUp,
    Stopped,
}

pub(crate) struct Wire {
    stream: Box<dyn Stream>,
    stop: Stop,
    input: BytesMut,
    /// Whether the last read filled the buffer, so that more is likely to be there.
    is_streaming: bool,
    /// What has been read since the last wait for input.
    streamed_bytes: u64,
    output: Vec<u8>,
}

impl Wire {
    pub(crate) fn new(stream: Box<dyn Stream>, stop: Stop) -> Wire {
        Wire {
            stream,
            stop,
            input: BytesMut::new(),
            is_streaming: false,
            streamed_bytes: 0,
            output: Vec::new(),
        }
    }

    /// The next line without its CRLF, if that has arrived. One that is too long comes cut, and still too long.
    pub(crate) fn take_line(&mut self) -> Option<BytesMut> {
        let is_end = |index: &usize| self.input[..*index].ends_with(b"\r");
        if let Some(end) = memchr::memchr_iter(b'\n', &self.input).find(is_end) {
            let line = self.input.split_to(end - 1);
            self.input.advance(2);
            return Some(line);
        }
        if let Some(&last) = self.input.last().filter(|_| self.input.len() > LINE_BYTES_MAX) {
            self.input.truncate(LINE_BYTES_MAX);
            self.input.extend_from_slice(&[last]);
        }
        None
    }

    pub(crate) fn take_bytes(&mut self, count: usize) -> Option<Bytes> {
        let taken = (self.input.len() >= count).then(|| self.input.split_to(count).freeze())?;
        if count > BUFFER_BYTES {
            // Or the connection would keep the room that this took.
            self.input = BytesMut::from(&self.input[..]);
        }
        Some(taken)
    }

    /// Drops what has arrived of `count` bytes, and gives how many are still to come.
    pub(crate) fn skip(&mut self, count: u64) -> u64 {
        let skipped = count.min(self.input.len() as u64);
        self.input.advance(skipped as usize);
        count - skipped
    }

    /// Waits for more input.
    pub(crate) async fn fill(&mut self) -> Result<(), End> {
        self.streamed_bytes = 0;
        self.read().await
    }

    /// Takes in more if it has arrived, up to about `bytes_max` since the last wait, and says whether it has.
    /// The end of the input is left for [`Wire::fill`] to find.
    pub(crate) fn fill_at_once(&mut self, bytes_max: u64) -> bool {
        self.is_streaming && self.streamed_bytes < bytes_max && self.read().now_or_never() == Some(Ok(()))
    }

    async fn read(&mut self) -> Result<(), End> {
        self.stop.has_changed().map_err(|_| End::Stopped)?;
        self.input.reserve(if self.is_streaming { BUFFER_BYTES } else { READ_BYTES_MIN });
        let room = self.input.capacity() - self.input.len();
        tokio::select! {
            biased;
            read = self.stream.read_buf(&mut self.input) => {
                let bytes = read.ok().filter(|bytes| *bytes > 0).ok_or(End::HungUp)?;
                self.is_streaming = bytes == room;
                self.streamed_bytes += bytes as u64;
                Ok(())
            }
            _ = self.stop.changed() => Err(End::Stopped),
        }
    }

    /// Waits until the client has hung up or the server stops. What arrives meanwhile is left unread.
    pub(crate) async fn end(&mut self) -> End {
        // Unlike an interest in reading, this one is met by the end of the input, and not by data before it.
        let hung_up = async {
            while self.stream.readiness(Interest::PRIORITY).await.is_ok_and(|ready| !ready.is_read_closed()) {
            }
        };
        tokio::select! {
            biased;
            _ = self.stop.changed() => End::Stopped,
            () = hung_up => End::HungUp,
        }
    }

    /// Adds a line of a word and numbers to the output.
    pub(crate) fn say(&mut self, word: &str, numbers: &[u64]) {
        self.output.extend_from_slice(word.as_bytes());
        for number in numbers {
            self.output.push(b' ');
            self.output.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes());
        }
        self.output.extend_from_slice(b"\r\n");
    }

    /// Adds a chunk of data. A large one is sent at once, and not copied.
    pub(crate) async fn say_chunk(&mut self, chunk: &[u8]) -> Result<(), End> {
        if chunk.len() > BUFFER_BYTES {
            return self.send(chunk, b"\r\n").await;
        }
        self.output.extend_from_slice(chunk);
        self.output.extend_from_slice(b"\r\n");
        Ok(())
    }

    pub(crate) fn is_output_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub(crate) async fn flush(&mut self) -> Result<(), End> {
        if self.output.is_empty() { Ok(()) } else { self.send(b"", b"").await }
    }

    async fn send(&mut self, chunk: &[u8], trailer: &[u8]) -> Result<(), End> {
        let mut all = Buf::chain(&self.output[..], chunk).chain(trailer);
        let write = async {
            // A vectored write costs the kernel more.
            if chunk.is_empty() {
                self.stream.write_all(&self.output).await
            } else {
                self.stream.write_all_buf(&mut all).await
            }
        };
        let out_of_patience = async {
            let _ = self.stop.changed().await;
            tokio::time::sleep(STOP_GRACE).await;
        };
        tokio::select! {
            biased;
            written = write => written.map_err(|_| End::HungUp)?,
            () = out_of_patience => return Err(End::Stopped),
        }
        self.output.clear();
        self.output.shrink_to(BUFFER_BYTES);
        Ok(())
    }
}
