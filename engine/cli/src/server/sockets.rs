//! The sockets that a server listens on.

use std::fmt;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use listenfd::ListenFd;
use restante_beanstalk::Listener;

/// Where clients find the server. Dropping it removes a socket's file.
pub enum Place {
    Tcp(SocketAddr),
    Unix(PathBuf),
    Inherited,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Tcp(address) => address.fmt(formatter),
            Place::Unix(path) => write!(formatter, "unix:{}", path.display()),
            Place::Inherited => formatter.write_str("the socket from the service manager"),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Place::Unix(path) = self {
            remove_if_dead(path);
        }
    }
}

/// A socket that systemd has passed comes before `host` and `port`.
pub fn listen(host: &str, port: u16) -> Result<(Listener, Place)> {
    let mut inherited = ListenFd::from_env();
    let listener = match inherited.take_tcp_listener(0) {
        Ok(tcp) => tcp.map(Listener::from),
        Err(_) => inherited
            .take_unix_listener(0)
            .context("cannot use the socket that was passed")?
            .map(Listener::from),
    };
    if let Some(listener) = listener {
        Ok((listener, Place::Inherited))
    } else if let Some(path) = host.strip_prefix("unix:").map(PathBuf::from) {
        remove_if_dead(&path);
        let listener = UnixListener::bind(&path).with_context(|| format!("cannot listen on {host}"))?;
        Ok((listener.into(), Place::Unix(path)))
    } else {
        let listener = TcpListener::bind((host, port))
            .with_context(|| format!("cannot listen on {host}, port {port}"))?;
        let place = Place::Tcp(listener.local_addr()?);
        Ok((listener.into(), place))
    }
}

/// A server that was killed leaves its socket's file behind. Any other file stays, and so does a live socket.
fn remove_if_dead(path: &Path) {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        // If it stays, the next bind says so.
        let _ = std::fs::remove_file(path);
    }
}

pub fn listen_for_metrics(address: &str) -> Result<TcpListener> {
    match address.trim_start_matches(':').parse() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(address),
    }
    .with_context(|| format!("cannot serve metrics on {address}"))
}
