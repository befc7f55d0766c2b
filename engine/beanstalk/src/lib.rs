//! A server that speaks the beanstalkd protocol, on a [`restante`] store. `restante serve` runs it.
//!
//! A tube is a queue, a job is a message with the same id, and a buried job is a dead letter.
//! `INSERTED` and `DELETED` are sent only once the change would survive a power cut.
//!
//! ```
//! use restante_beanstalk::{Server, ServerOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (path, stop) = (folder.path(), async {});
//! let store = restante::Store::open(path)?;
//! let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! let server = Server::new(&store, ServerOptions::new()).await?;
//! server.serve(listener, stop).await?; // Until the future `stop` has ended.
//! store.close()?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_debug_implementations, unnameable_types)]

// Imports run one way: server → connection → stats, tubes, reservations, wire → job, command.
mod command;
mod connection;
mod job;
mod listener;
mod reservations;
mod server;
mod stats;
mod tubes;
mod wire;

pub use self::listener::Listener;
pub use self::server::{Server, ServerOptions};
pub use self::tubes::tube_options;
