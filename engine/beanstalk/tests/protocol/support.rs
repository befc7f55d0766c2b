//! A server on a Unix socket in a folder of its own, and a client that blocks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use restante::Store;
use restante_beanstalk::{Server, ServerOptions};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub use crate::waiting::eventually;

const PATIENCE: Duration = Duration::from_secs(30);
pub const JOB_BYTES_MAX: u32 = 100_000;

pub struct Ours {
    pub store: Store,
    pub server: Server,
    pub socket: PathBuf,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    folder: Option<TempDir>,
}

impl Ours {
    pub fn start() -> Ours {
        Ours::with(ServerOptions::new(), |_| {})
    }

    pub fn with(options: ServerOptions, prepare: impl FnOnce(&Store)) -> Ours {
        Ours::in_folder(tempfile::tempdir().unwrap(), options, prepare)
    }

    fn in_folder(folder: TempDir, options: ServerOptions, prepare: impl FnOnce(&Store)) -> Ours {
        let (store, socket) =
            (Store::open(folder.path().join("store")).unwrap(), folder.path().join("socket"));
        prepare(&store);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let server = runtime.block_on(Server::new(&store, options.max_job_bytes(JOB_BYTES_MAX))).unwrap();
        let (listener, serving, (stop, stopped)) =
            (UnixListener::bind(&socket).unwrap(), server.clone(), oneshot::channel());
        let thread = thread::spawn(move || {
            runtime.block_on(serving.serve(listener, async { stopped.await.unwrap() })).unwrap()
        });
        Ours { store, server, socket, running: Some((stop, thread)), folder: Some(folder) }
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.socket)
    }

    pub fn stop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            stop.send(()).unwrap();
            thread.join().unwrap();
        }
    }

    pub fn restart(mut self) -> Ours {
        self.stop();
        self.store.close().unwrap();
        std::fs::remove_file(&self.socket).unwrap();
        Ours::in_folder(self.folder.take().unwrap(), ServerOptions::new(), |_| {})
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        self.stop();
        self.store.close().unwrap();
    }
}

pub struct Client(pub BufReader<UnixStream>);

impl Client {
    pub fn connect(socket: &Path) -> Client {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(BufReader::new(stream))
    }

    pub fn send(&mut self, command: &str) {
        self.0.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
    }

    /// A line, and after a CRLF its chunk if it has one. Empty if the server has hung up.
    pub fn reply(&mut self) -> String {
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        if ["OK ", "FOUND ", "RESERVED "].iter().any(|word| reply.starts_with(word)) {
            let bytes: u64 = reply.trim_end().rsplit(' ').next().unwrap().parse().unwrap();
            self.0.by_ref().take(bytes + 2).read_to_string(&mut reply).unwrap();
        }
        if !reply.is_empty() {
            assert_eq!(reply.split_off(reply.len() - 2), "\r\n");
        }
        reply
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.send(command);
        self.reply()
    }

    /// Each command with the reply that it must get.
    #[track_caller]
    pub fn expect(&mut self, conversation: &[(&str, &str)]) {
        for (command, reply) in conversation {
            assert_eq!(self.ask(command), *reply, "{command:.100}");
        }
    }

    /// The values of these keys, which like them are set apart by spaces.
    pub fn figures(&mut self, command: &str, keys: &str) -> String {
        let all = dictionary(&self.ask(command));
        Vec::from_iter(keys.split(' ').map(|key| all[key].as_str())).join(" ")
    }

    #[track_caller]
    pub fn await_figures(&mut self, command: &str, keys: &str, values: &str) {
        eventually(|| self.figures(command, keys) == values);
    }

    /// In order of names.
    pub fn tubes(&mut self) -> String {
        let list = self.ask("list-tubes");
        let mut names = Vec::from_iter(list.lines().filter_map(|line| line.strip_prefix("- ")));
        names.sort_unstable();
        names.join(" ")
    }
}

pub fn dictionary(reply: &str) -> BTreeMap<String, String> {
    let pairs = reply.lines().filter_map(|line| line.split_once(": "));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
