//! The proof of a lock.

use super::queue::QueueId;

/// Stands for one delivery of one message, and settles it while its lock lasts.
///
/// A broker can put it on the wire with [`Token::to_bytes`]. It is no secret: whoever can call the
/// store can guess one.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// # orders.send(Message::new("tea")).wait()?;
/// let billing = orders.receiver("billing-1");
/// let bytes = billing.receive(Receive::new()).wait()?.expect("it was sent").token().to_bytes();
/// store.complete(Token::from_bytes(bytes)).wait()?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token {
    pub(crate) queue: QueueId,
    /// Counts the store's deliveries. A crash can take some back, so the epoch tells those apart.
    pub(crate) serial: u64,
    pub(crate) epoch: u64,
    pub(crate) id: u64,
}

impl Token {
    /// The id of the message.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The token as bytes.
    pub fn to_bytes(self) -> [u8; 32] {
        let words = [self.queue.0, self.serial, self.epoch, self.id].map(u64::to_le_bytes);
        std::array::from_fn(|index| words[index / 8][index % 8])
    }

    /// The token that [`Token::to_bytes`] gave these bytes for. Other bytes give a token that settles nothing.
    pub fn from_bytes(bytes: [u8; 32]) -> Token {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Token { queue: QueueId(word(0)), serial: word(1), epoch: word(2), id: word(3) }
    }
}
