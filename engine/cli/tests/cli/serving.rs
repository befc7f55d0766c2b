//! The program as a server, and a client of it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::Folder;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Serving {
    process: Child,
    log: BufReader<ChildStderr>,
    /// What it has written to standard error so far.
    pub said: String,
}

impl Serving {
    /// Returns once it listens, on a port of its choice.
    pub fn start(folder: &Folder, arguments: &str) -> Serving {
        Serving::of(folder.command(&format!("serve -p 0 {arguments}")))
    }

    pub fn of(mut command: Command) -> Serving {
        let mut process = command.spawn().unwrap();
        let mut serving =
            Serving { log: BufReader::new(process.stderr.take().unwrap()), process, said: String::new() };
        while !serving.said.contains("listening on") {
            assert!(serving.log.read_line(&mut serving.said).unwrap() > 0, "{}", serving.said);
        }
        serving
    }

    /// The word that follows `lead` in what it has said.
    pub fn word_after(&self, lead: &str) -> &str {
        self.said.split_once(lead).unwrap().1.split_whitespace().next().unwrap()
    }

    pub fn connect(&self) -> Client<TcpStream> {
        let stream = TcpStream::connect(self.word_after("listening on ")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(BufReader::new(stream))
    }

    pub fn get(&self, path: &str) -> String {
        let address = self.word_after("http://").trim_end_matches("/metrics");
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Gives all that it has said.
    pub fn stop(mut self) -> String {
        self.signal(Signal::TERM);
        self.log.read_to_string(&mut self.said).unwrap();
        assert!(self.process.wait().unwrap().success(), "{}", self.said);
        std::mem::take(&mut self.said)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

pub struct Client<S>(pub BufReader<S>);

impl<S: Read + Write> Client<S> {
    /// Gives the reply's line, and its chunk if it has one.
    pub fn ask(&mut self, command: &str) -> String {
        self.0.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        if let ["OK" | "FOUND" | "RESERVED", .., bytes] = Vec::from_iter(reply.split_whitespace())[..] {
            let bytes: u64 = bytes.parse().unwrap();
            self.0.by_ref().take(bytes + 2).read_to_string(&mut reply).unwrap();
        }
        reply.trim_end().to_owned()
    }

    pub fn put(&mut self, body: &str) -> String {
        self.ask(&format!("put 1 0 600 {}\r\n{body}", body.len()))
    }

    #[track_caller]
    pub fn await_line(&mut self, command: &str, line: &str) {
        let began = Instant::now();
        while !self.ask(command).lines().any(|found| found == line) {
            assert!(began.elapsed() < PATIENCE, "{}", self.ask(command));
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
