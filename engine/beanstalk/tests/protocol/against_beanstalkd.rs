//! The same commands go to beanstalkd and to us, and must get the same replies.
//!
//! `RESTANTE_SEED` is the first seed, and `RESTANTE_SEEDS` how many are run.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Instant;

use fastrand::Rng;
use tempfile::TempDir;

use crate::conversations;
use crate::support::{Client, JOB_BYTES_MAX, Ours, dictionary, eventually};

const STEPS: usize = 3000;
const CONNECTIONS: usize = 4;
const TUBES: [&str; 5] = ["default", "a", "b", "Mail.(out)_$+;/-9", "123"];
/// What tells of the process or its files. The test asks each for `stats` as often as it has to.
const PARTICULAR: [&str; 9] =
    ["pid", "version", "rusage", "uptime", "binlog", "hostname", "os", "platform", "cmd-stats"];
const MALFORMED: &str = "|put|put |put 1 0 10|put -1 0 10 2|put 4294967296 0 1 1|PUT 1 0 1 1| stats|peek|peek x|peek 1 |peek 1x|peek -1|\
    peek 18446744073709551616|peek-readyx|peek-x|reserve |reserve-with-timeout|reserve-job|reserve-job x|delete|delete 9 |delete\t1|\
    release 1 1|release 1 1 1 |bury 1|bury 1 1 1|kick|kick x|kick 0x|kick-job|touch 1 x|statsx|stats-job|stats-tube -a|use |use a b|\
    use é|watch a*|use a\0|list-tubes |pause-tube a|pause-tube a x|pause-tube  a  0|peek  0";

struct Theirs {
    process: Child,
    socket: PathBuf,
    _folder: TempDir,
}

impl Theirs {
    fn start() -> Theirs {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let arguments = ["-l", &format!("unix:{}", socket.display()), "-z", &JOB_BYTES_MAX.to_string()];
        let process = Command::new("beanstalkd").args(arguments).spawn().expect("beanstalkd is installed");
        eventually(|| UnixStream::connect(&socket).is_ok());
        Theirs { process, socket, _folder: folder }
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs beanstalkd"]
fn beanstalkd_has_the_same_conversations() {
    std::thread::scope(|scope| {
        for conversation in conversations::ALL {
            let converse = || conversation(&Theirs::start().socket);
            // beanstalkd forgets a job's time-out if it wakes at the very deadline. A real difference fails twice.
            scope.spawn(move || std::panic::catch_unwind(converse).unwrap_or_else(|_| converse()));
        }
    });
}

#[test]
#[ignore = "needs beanstalkd"]
fn random_commands_on_several_connections_get_the_same_replies() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let mut words = BTreeMap::<String, u64>::new();
    for seed in (number("RESTANTE_SEED", 0)..).take(number("RESTANTE_SEEDS", 4) as usize) {
        println!("RESTANTE_SEED={seed}");
        let mut run = Run::new(seed);
        (0..STEPS).for_each(|_| run.step());
        run.words.into_iter().for_each(|(word, count)| *words.entry(word).or_default() += count);
    }
    println!("{words:?}");
    // Nineteen words, and the end of a connection that has quit.
    assert_eq!(words.len(), 20, "some reply was never given");
}

struct Run {
    chance: Rng,
    /// Each to us and to them.
    clients: Vec<[Client; 2]>,
    /// Of each job, with us and with them. They use up an id on a put that lacks its CRLF.
    ids: Vec<[u64; 2]>,
    /// How often each job was reserved by id while it was buried or delayed, which we count as a kick.
    revivals: BTreeMap<u64, u64>,
    /// Delays lie far apart, so that no due times come within a millisecond of each other.
    delays: Vec<u32>,
    words: BTreeMap<String, u64>,
    began: Instant,
    ours: Ours,
    theirs: Theirs,
}

impl Run {
    fn new(seed: u64) -> Run {
        let (ours, theirs, mut chance) = (Ours::start(), Theirs::start(), Rng::with_seed(seed));
        // As the wait for them to listen has done.
        drop(ours.connect());
        let clients = Vec::from_iter(
            (0..CONNECTIONS).map(|_| [&ours.socket, &theirs.socket].map(|socket| Client::connect(socket))),
        );
        let mut delays = Vec::from_iter((1..=STEPS as u32).map(|step| 1000 * step));
        chance.shuffle(&mut delays);
        let (ids, revivals, words) = Default::default();
        let mut run =
            Run { chance, clients, ids, revivals, delays, words, began: Instant::now(), ours, theirs };
        run.await_all(0, "current-connections", &CONNECTIONS.to_string());
        run
    }

    fn step(&mut self) {
        let (client, tube) = (self.chance.usize(..CONNECTIONS), self.chance.choice(TUBES).unwrap());
        let priority = self.chance.choice([0, 1, 1023, 1024, 1024, 70_000, u32::MAX]).unwrap();
        let delay = if self.chance.u8(..4) == 0 { self.delays.pop().unwrap() } else { 0 };
        let (ttr, bytes) =
            (self.chance.u32(1000..100_000), self.chance.choice([0, 1, 9, 300, 5000]).unwrap());
        let body =
            String::from_iter((0..bytes).map(|_| self.chance.choice(['a', 'b', '\r', '\n', '\0']).unwrap()));
        let command = match self.chance.u8(..100) {
            0..18 => format!("put {priority} {delay} {ttr} {bytes}\r\n{body}"),
            18..32 => "reserve-with-timeout 0".to_owned(),
            32..44 => "delete #".to_owned(),
            44..52 => format!("release # {priority} {delay}"),
            52..59 => format!("bury # {priority}"),
            59..62 => format!("kick {}", self.chance.u8(..4)),
            62..70 => {
                format!("{} #", self.chance.choice(["touch", "kick-job", "peek", "stats-job"]).unwrap())
            }
            70..74 => return self.reserve_by_id(client),
            74..84 => {
                format!("{} {tube}", self.chance.choice(["use", "watch", "ignore", "stats-tube"]).unwrap())
            }
            84..88 => format!("peek-{}", self.chance.choice(["ready", "delayed", "buried"]).unwrap()),
            88..92 => self
                .chance
                .choice(["stats", "list-tubes", "list-tube-used", "list-tubes-watched"])
                .unwrap()
                .to_owned(),
            92 => format!("pause-tube {tube} {}", self.chance.choice([0, 0, 5000]).unwrap()),
            93 => format!("put 1 0 1 {}\r\n{}", JOB_BYTES_MAX + 1, "x".repeat(JOB_BYTES_MAX as usize + 1)),
            94 => return self.put_without_crlf(client),
            95..98 => self.chance.choice(Vec::from_iter(MALFORMED.split('|'))).unwrap().to_owned(),
            98 => return self.wait_for_a_put(client, tube),
            _ => return self.reconnect(client),
        };
        let job = self.some_job();
        self.ask(client, &command, job);
    }

    /// Mostly a recent one, which is likely to be there still.
    fn some_job(&mut self) -> [u64; 2] {
        let reach = self.chance.choice([3, 8, 30, usize::MAX]).unwrap();
        self.chance.choice(self.ids.iter().rev().take(reach).copied()).unwrap_or([0; 2])
    }

    /// `#` stands for the job's id. Gives our reply.
    fn ask(&mut self, client: usize, command: &str, job: [u64; 2]) -> String {
        for (client, id) in self.clients[client].iter_mut().zip(job) {
            client.send(&command.replace('#', &id.to_string()));
        }
        self.compare(client, command)
    }

    fn compare(&mut self, client: usize, command: &str) -> String {
        let [ours, theirs] = self.clients[client].each_mut().map(Client::reply);
        let word = theirs.split(' ').next().unwrap();
        *self.words.entry(word.to_owned()).or_default() += 1;
        let id = |reply: &str| reply.split(' ').nth(1).and_then(|id| id.parse::<u64>().ok());
        match (word, id(&ours).zip(id(&theirs))) {
            ("INSERTED", Some(ids)) if ours.starts_with(word) => self.ids.push(ids.into()),
            ("RESERVED" | "FOUND", Some((our_id, their_id))) => {
                assert_eq!(self.our_id(their_id), our_id, "{command}");
                assert_eq!(ours, theirs.replacen(&their_id.to_string(), &our_id.to_string(), 1), "{command}");
            }
            ("OK", _) if command == "list-tubes" => {
                let [ours, theirs] =
                    [&ours, &theirs].map(|list| std::collections::BTreeSet::from_iter(list.lines()));
                assert_eq!(ours, theirs);
            }
            ("OK", _) if command.starts_with("stats") => self.compare_figures(command, &ours, &theirs),
            _ => assert_eq!(ours, theirs, "{command:.100}"),
        }
        ours
    }

    fn our_id(&self, their_id: u64) -> u64 {
        self.ids.iter().find(|ids| ids[1] == their_id).unwrap()[0]
    }

    fn compare_figures(&self, command: &str, ours: &str, theirs: &str) {
        let keys = |reply: &str| {
            Vec::from_iter(reply.lines().skip(1).map(|line| line.split(':').next().unwrap().to_owned()))
        };
        assert_eq!(keys(ours), keys(theirs), "{command}");
        let (ours, theirs) = (dictionary(ours), dictionary(theirs));
        for (key, their_value) in &theirs {
            let [our_number, their_number] =
                [&ours[key], their_value].map(|value| value.parse::<u64>().unwrap_or(0));
            let is_alike = match key.as_str() {
                "id" => command == "stats" || self.our_id(their_number) == our_number,
                // The two were asked a moment apart, which on a busy machine can be long.
                "age" | "time-left" | "pause-time-left" => {
                    our_number.abs_diff(their_number) <= 1 + self.began.elapsed().as_secs() / 2
                }
                "kicks" => {
                    our_number == their_number + self.revivals.get(&ours["id"].parse().unwrap()).unwrap_or(&0)
                }
                _ => {
                    ours[key] == *their_value
                        || PARTICULAR.iter().any(|start| {
                            key.starts_with(start) && key != "cmd-stats-job" && key != "cmd-stats-tube"
                        })
                }
            };
            assert!(is_alike, "{command}: {key}\nours: {ours:?}\ntheirs: {theirs:?}");
        }
    }

    fn reserve_by_id(&mut self, client: usize) {
        let job = self.some_job();
        let state = dictionary(&self.ask(client, "stats-job #", job)).remove("state");
        self.ask(client, "reserve-job #", job);
        *self.revivals.entry(job[0]).or_default() +=
            u64::from(matches!(state.as_deref(), Some("buried" | "delayed")));
    }

    fn put_without_crlf(&mut self, client: usize) {
        self.ask(client, "put 1 0 1 2\r\nabcdlist-tube-used", [0; 2]);
        self.compare(client, "list-tube-used");
    }

    fn wait_for_a_put(&mut self, worker: usize, tube: &str) {
        let producer = (worker + 1) % CONNECTIONS;
        self.ask(worker, &format!("watch {tube}"), [0; 2]);
        self.ask(producer, &format!("use {tube}"), [0; 2]);
        self.ask(producer, &format!("pause-tube {tube} 0"), [0; 2]);
        while self.ask(worker, "reserve-with-timeout 0", [0; 2]) != "TIMED_OUT" {}
        self.clients[worker].iter_mut().for_each(|client| client.send("reserve"));
        self.await_all(producer, "current-waiting", "1");
        self.ask(producer, &format!("stats-tube {tube}"), [0; 2]);
        self.ask(producer, "put 5 0 5000 1\r\na", [0; 2]);
        self.compare(worker, "reserve");
    }

    fn reconnect(&mut self, client: usize) {
        if self.chance.bool() {
            self.ask(client, "quit", [0; 2]);
        }
        self.clients.swap_remove(client);
        self.await_all(0, "current-connections", &(CONNECTIONS - 1).to_string());
        self.clients.push([&self.ours.socket, &self.theirs.socket].map(|socket| Client::connect(socket)));
        self.await_all(0, "current-connections", &CONNECTIONS.to_string());
    }

    fn await_all(&mut self, client: usize, key: &str, value: &str) {
        self.clients[client].iter_mut().for_each(|client| client.await_figures("stats", key, value));
    }
}
