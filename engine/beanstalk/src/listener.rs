//! Where connections come from.

use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use socket2::SockRef;

use crate::wire::Stream;

/// Thousands of workers come back at once after a restart. The system may allow fewer.
const BACKLOG: i32 = 16_384;

/// A socket that listens. Make it from a `std` TCP or Unix listener with `into`.
#[derive(Debug)]
pub struct Listener(Socket<TcpListener, UnixListener>);

#[derive(Debug)]
pub(crate) enum Socket<Tcp, Unix> {
    Tcp(Tcp),
    Unix(Unix),
}

impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Listener {
        Listener(Socket::Tcp(listener))
    }
}

impl From<UnixListener> for Listener {
    fn from(listener: UnixListener) -> Listener {
        Listener(Socket::Unix(listener))
    }
}

pub(crate) type Acceptor = Socket<tokio::net::TcpListener, tokio::net::UnixListener>;

impl Listener {
    pub(crate) fn into_acceptor(self) -> io::Result<Acceptor> {
        let prepare =
            |socket: SockRef<'_>| socket.listen(BACKLOG).and_then(|()| socket.set_nonblocking(true));
        match self.0 {
            Socket::Tcp(listener) => {
                prepare((&listener).into()).and_then(|()| listener.try_into().map(Socket::Tcp))
            }
            Socket::Unix(listener) => {
                prepare((&listener).into()).and_then(|()| listener.try_into().map(Socket::Unix))
            }
        }
    }
}

impl Acceptor {
    /// The next connection, and the client's name for traces.
    pub(crate) async fn accept(&self) -> io::Result<(Box<dyn Stream>, String)> {
        match self {
            Socket::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                stream.set_nodelay(true)?;
                // So that a worker whose machine has vanished does not wait for ever.
                SockRef::from(&stream).set_keepalive(true)?;
                Ok((Box::new(stream), address.to_string()))
            }
            Socket::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let peer = stream.peer_cred()?;
                let name =
                    peer.pid().map_or_else(|| format!("uid {}", peer.uid()), |pid| format!("pid {pid}"));
                Ok((Box::new(stream), name))
            }
        }
    }
}
