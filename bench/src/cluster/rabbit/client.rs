//! One client's cycle: publish, wait for the confirm, receive, acknowledge.

use anyhow::{Result, bail};

use super::amqp::{Channel, Event};

/// With one, a message never waits behind another at a busy client while some other client has none.
const PREFETCH: u16 = 1;

/// A connection that publishes to the queue and consumes from it.
pub struct Client {
    channel: Channel,
    queue: &'static str,
    consuming: bool,
}

impl Client {
    pub(super) async fn connect(port: u16, queue: &'static str) -> Result<Client> {
        let mut channel = Channel::open(port).await?;
        channel.ask_for_confirms().await?;
        channel.limit_prefetch(PREFETCH).await?;
        Ok(Client { channel, queue, consuming: false })
    }

    /// Publishes one persistent message, waits for its confirm, and receives and acknowledges one. The
    /// acknowledgement leaves in one write with the next cycle's message.
    ///
    /// Each waiting client has put a message in and none can hold two, so all of them get one. A client that
    /// stops cycling must be dropped, or the message pushed to it is missing for another.
    pub async fn cycle(&mut self, body: &[u8]) -> Result<()> {
        // Not on connecting: a client that has yet to begin would be sent the others' messages.
        if !self.consuming {
            self.channel.consume(self.queue);
            self.consuming = true;
        }
        self.channel.publish(self.queue, body);
        self.channel.flush().await?;

        // The delivery may come before the confirm or after it.
        let (mut confirmed, mut delivery) = (false, None);
        loop {
            match self.channel.next_event().await? {
                Event::Confirmed => confirmed = true,
                Event::Delivered { tag } if delivery.is_none() => delivery = Some(tag),
                Event::Delivered { .. } => bail!("RabbitMQ delivered more than the prefetch allows"),
            }
            if let (true, Some(tag)) = (confirmed, delivery) {
                self.channel.acknowledge(tag);
                return Ok(());
            }
        }
    }
}
