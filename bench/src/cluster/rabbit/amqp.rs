//! The few AMQP 0-9-1 methods that a cycle needs. A full client would take CPU time from the server.

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::frame::{CONTENT_BODY, CONTENT_HEADER, Frames, LONGEST_FRAME, LONGEST_PAYLOAD, METHOD, field};

/// The number of a class and that of a method in it, as they are sent.
type Method = [u8; 4];

const CONNECTION_START: Method = [0, 10, 0, 10];
const CONNECTION_START_OK: Method = [0, 10, 0, 11];
const CONNECTION_TUNE: Method = [0, 10, 0, 30];
const CONNECTION_TUNE_OK: Method = [0, 10, 0, 31];
const CONNECTION_OPEN: Method = [0, 10, 0, 40];
const CONNECTION_OPEN_OK: Method = [0, 10, 0, 41];
const CONNECTION_CLOSE: Method = [0, 10, 0, 50];
const CHANNEL_OPEN: Method = [0, 20, 0, 10];
const CHANNEL_OPEN_OK: Method = [0, 20, 0, 11];
const CHANNEL_CLOSE: Method = [0, 20, 0, 40];
const QUEUE_DECLARE: Method = [0, 50, 0, 10];
const QUEUE_DECLARE_OK: Method = [0, 50, 0, 11];
const BASIC_QOS: Method = [0, 60, 0, 10];
const BASIC_QOS_OK: Method = [0, 60, 0, 11];
const BASIC_CONSUME: Method = [0, 60, 0, 20];
const BASIC_PUBLISH: Method = [0, 60, 0, 40];
const BASIC_DELIVER: Method = [0, 60, 0, 60];
const BASIC_ACK: Method = [0, 60, 0, 80];
const BASIC_NACK: Method = [0, 60, 0, 120];
const CONFIRM_SELECT: Method = [0, 85, 0, 10];
const CONFIRM_SELECT_OK: Method = [0, 85, 0, 11];

/// The channel number that stands for the connection itself.
const CONNECTION: u16 = 0;
const CHANNEL: u16 = 1;

const RESERVED: &[u8] = &[0, 0];
const EMPTY_STRING: &[u8] = &[0];
const EMPTY_TABLE: &[u8] = &[0; 4];
const NO_FLAGS: &[u8] = &[0];

/// What the server sends of its own accord.
pub enum Event {
    Confirmed,
    Delivered { tag: u64 },
}

/// A connection with one channel. The methods that are not `async` send nothing until the next flush.
pub struct Channel {
    frames: Frames,
}

impl Channel {
    pub async fn open(port: u16) -> Result<Channel> {
        let frames = Frames::connect(port).await.context("connecting to RabbitMQ")?;
        let mut channel = Channel { frames };
        channel.await_reply(CONNECTION_START).await?;
        let (mechanism, login, locale) = (b"\x05PLAIN", b"\0\0\0\x0c\0guest\0guest", b"\x05en_US");
        channel.frames.push(
            METHOD,
            CONNECTION,
            &[&CONNECTION_START_OK, EMPTY_TABLE, mechanism, login, locale],
        );
        channel.await_reply(CONNECTION_TUNE).await?;
        let (channels, longest) = (CHANNEL.to_be_bytes(), (LONGEST_FRAME as u32).to_be_bytes());
        let no_heartbeat = [0, 0];
        channel.frames.push(METHOD, CONNECTION, &[&CONNECTION_TUNE_OK, &channels, &longest, &no_heartbeat]);
        channel.frames.push(METHOD, CONNECTION, &[&CONNECTION_OPEN, b"\x01/", EMPTY_STRING, NO_FLAGS]);
        channel.await_reply(CONNECTION_OPEN_OK).await?;
        channel.push_method(&[&CHANNEL_OPEN, EMPTY_STRING]);
        channel.await_reply(CHANNEL_OPEN_OK).await?;
        Ok(channel)
    }

    pub async fn declare_quorum_queue(&mut self, queue: &str) -> Result<()> {
        let durable = [0b10];
        let arguments = b"\x0cx-queue-typeS\0\0\0\x06quorum";
        let length = (arguments.len() as u32).to_be_bytes();
        let name = queue.as_bytes();
        self.push_method(&[&QUEUE_DECLARE, RESERVED, &length_of(queue), name, &durable, &length, arguments]);
        self.await_reply(QUEUE_DECLARE_OK).await
    }

    pub async fn ask_for_confirms(&mut self) -> Result<()> {
        self.push_method(&[&CONFIRM_SELECT, NO_FLAGS]);
        self.await_reply(CONFIRM_SELECT_OK).await
    }

    pub async fn limit_prefetch(&mut self, messages: u16) -> Result<()> {
        let any_size = [0; 4];
        self.push_method(&[&BASIC_QOS, &any_size, &messages.to_be_bytes(), NO_FLAGS]);
        self.await_reply(BASIC_QOS_OK).await
    }

    /// Subscribes to messages that must be acknowledged.
    pub fn consume(&mut self, queue: &str) {
        let (name, tag, no_wait) = (queue.as_bytes(), b"\x01c", [0b1000]);
        self.push_method(&[&BASIC_CONSUME, RESERVED, &length_of(queue), name, tag, &no_wait, EMPTY_TABLE]);
    }

    /// Publishes a persistent message through the default exchange.
    pub fn publish(&mut self, queue: &str, body: &[u8]) {
        let name = queue.as_bytes();
        self.push_method(&[&BASIC_PUBLISH, RESERVED, EMPTY_STRING, &length_of(queue), name, NO_FLAGS]);
        let (class, size) = (&BASIC_PUBLISH[..2], (body.len() as u64).to_be_bytes());
        let (only_delivery_mode, persistent) = ([0x10, 0], [2]);
        self.frames.push(
            CONTENT_HEADER,
            CHANNEL,
            &[class, RESERVED, &size, &only_delivery_mode, &persistent],
        );
        for part in body.chunks(LONGEST_PAYLOAD) {
            self.frames.push(CONTENT_BODY, CHANNEL, &[part]);
        }
    }

    pub fn acknowledge(&mut self, tag: u64) {
        self.push_method(&[&BASIC_ACK, &tag.to_be_bytes(), NO_FLAGS]);
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.frames.flush().await
    }

    pub async fn next_event(&mut self) -> Result<Event> {
        let payload = self.frames.next(METHOD).await?;
        match field(payload, 0)? {
            BASIC_ACK => Ok(Event::Confirmed),
            BASIC_DELIVER => {
                let [consumer_length] = field(payload, 4)?;
                let tag = u64::from_be_bytes(field(payload, 5 + usize::from(consumer_length))?);
                self.read_content().await?;
                Ok(Event::Delivered { tag })
            }
            method => Err(unexpected(method, payload)),
        }
    }

    async fn read_content(&mut self) -> Result<()> {
        let size = u64::from_be_bytes(field(self.frames.next(CONTENT_HEADER).await?, 4)?);
        let mut received = 0;
        while received < size {
            received += self.frames.next(CONTENT_BODY).await?.len() as u64;
        }
        Ok(())
    }

    fn push_method(&mut self, parts: &[&[u8]]) {
        self.frames.push(METHOD, CHANNEL, parts);
    }

    async fn await_reply(&mut self, wanted: Method) -> Result<()> {
        self.flush().await?;
        let payload = self.frames.next(METHOD).await?;
        let method = field(payload, 0)?;
        ensure!(method == wanted, unexpected(method, payload));
        Ok(())
    }
}

fn length_of(name: &str) -> [u8; 1] {
    [u8::try_from(name.len()).expect("the queue's name is a short constant")]
}

fn unexpected(method: Method, payload: &[u8]) -> Error {
    match (method, payload.get(6..)) {
        (CONNECTION_CLOSE | CHANNEL_CLOSE, Some([length, rest @ ..])) => {
            let reason = rest.get(..usize::from(*length)).unwrap_or(rest);
            anyhow!("RabbitMQ closed the channel: {}", String::from_utf8_lossy(reason))
        }
        (BASIC_NACK, _) => anyhow!("RabbitMQ refused a message"),
        _ => anyhow!("RabbitMQ sent the unexpected method {}.{}", method[1], method[3]),
    }
}
