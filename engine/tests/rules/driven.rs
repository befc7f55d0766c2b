//! A store that changes only by numbered commands.

use std::cell::Cell;
use std::path::Path;

use restante::driven::{Answer, CallId, Command, Driven, Operations, Time};
use restante::{Find, Refusal, StoreFiles, Token};

use crate::support::*;

const MINUTE: u64 = 60_000;

struct Replica {
    store: Driven,
    /// The time since the first command.
    millis: Cell<u64>,
}

impl Replica {
    /// With the queue "orders".
    fn new(path: &Path) -> Replica {
        let replica = Replica::open(path);
        replica.run(Command::create_queue("orders", defaults())).unwrap();
        replica
    }

    fn open(path: &Path) -> Replica {
        Replica { store: Options::new().open_driven(path).unwrap(), millis: Cell::new(0) }
    }

    fn run(&self, command: Command) -> restante::Result<Answer> {
        let time = Time::new(1_800_000_000_000 + self.millis.get(), self.millis.get());
        self.store.apply(self.store.applied() + 10, time, &command.to_bytes()).unwrap().unwrap()
    }

    fn receive(&self, max_messages: usize) -> Vec<Token> {
        let Ok(Answer::Locked(tokens)) = self.run(receive(max_messages)) else { panic!("it was refused") };
        tokens
    }

    fn held(&self) -> [u64; 2] {
        let held = stats(&self.store.view().queue("orders").unwrap()).held;
        [held.ready, held.locked]
    }
}

fn receive(max_messages: usize) -> Command {
    Command::receive(&["orders".to_owned()], 1, max_messages, Receive::new()).acting_as("worker")
}

fn send_one(body: &str) -> Command {
    Command::send("orders", [message(body)])
}

#[test]
fn an_open_changes_nothing_so_locks_and_express_messages_outlast_it() {
    let folder = tempfile::tempdir().unwrap();
    let replica = Replica::new(folder.path());
    replica.run(Command::send("orders", [message("a"), message("b").express()])).unwrap();
    let tokens = replica.receive(1);
    replica.store.set_memo("so far").unwrap();
    replica.store.close().unwrap();

    let replica = Replica::open(folder.path());
    assert_eq!(
        (replica.store.applied(), replica.store.memo().unwrap(), replica.held()),
        (30, "so far".into(), [1, 1])
    );
    assert!(
        replica.store.apply(30, replica.store.now(), &Command::purge("orders").to_bytes()).unwrap().is_none()
    );
    assert_eq!(text(&replica.store.read(&tokens).wait().unwrap()[0].1), "a");
    replica.run(Command::settle(tokens.clone(), Settlement::complete())).unwrap();
    assert!(replica.store.read(&tokens).wait().unwrap().is_empty());
    assert_eq!(replica.store.view().stats().wait().unwrap().queues.len(), 1);
}

#[test]
fn time_moves_only_with_a_command_and_the_store_says_when_it_wants_one() {
    let folder = tempfile::tempdir().unwrap();
    let clock = ManualClock::new(std::time::SystemTime::now());
    let replica = Replica {
        store: Options::new().clock(clock.clone()).open_driven(folder.path()).unwrap(),
        millis: Cell::new(5 * MINUTE),
    };
    replica.run(Command::create_queue("orders", defaults())).unwrap();
    replica.run(send_one("a")).unwrap();
    assert_eq!(replica.store.next_deadline().unwrap(), None);
    assert_eq!(replica.store.take_wakeups().ready, [("orders".into(), 1)]);
    replica.receive(1);
    assert_eq!(replica.store.next_deadline().unwrap().unwrap().as_secs(), 60);

    clock.advance(HOUR);
    assert_eq!((replica.held(), replica.store.next_deadline().unwrap()), ([0, 1], Some(NOW)));
    assert!(replica.store.take_wakeups().ready.is_empty());
    replica.millis.set(replica.store.now().steady_millis);
    replica.run(Command::tick()).unwrap();
    assert_eq!((replica.held(), replica.store.take_wakeups().ready.len()), ([1, 0], 1));
    replica.run(Command::delete("orders")).unwrap();
    assert!(replica.store.take_wakeups().any_deleted);
}

#[test]
fn a_call_that_is_made_again_gets_its_first_answer_for_ten_minutes() {
    let folder = tempfile::tempdir().unwrap();
    let (replica, call) = (Replica::new(folder.path()), |number| CallId::new(7, number));
    assert_eq!(replica.run(receive(1).once(call(1))).unwrap(), Answer::Locked(Vec::new()));
    replica.run(Command::send("orders", [message("a").lock(HOUR), message("b")])).unwrap();
    let locked = replica.run(receive(1).once(call(1))).unwrap();
    assert_eq!((replica.run(receive(1).once(call(1))).unwrap(), replica.held()), (locked, [1, 1]));

    replica.millis.set(9 * MINUTE);
    let sent = replica.run(send_one("c").once(call(2))).unwrap();
    replica.millis.set(19 * MINUTE);
    assert_eq!((replica.run(send_one("c").once(call(2))).unwrap(), replica.held()), (sent, [2, 1]));
    assert_fails!(replica.run(send_one("late").once(call(1))), Error::Invalid { .. });
}

#[test]
fn the_answers_of_callers_that_have_gone_take_no_lasting_memory() {
    let folder = tempfile::tempdir().unwrap();
    let replica = Replica::new(folder.path());
    let state_bytes = Vec::from_iter((0..8).map(|period| {
        replica.millis.set(period * 10 * MINUTE);
        for caller in 0..1000 {
            replica.run(Command::tick().once(CallId::new(u128::from(period * 1000 + caller), 1))).unwrap();
        }
        replica.store.view().stats().wait().unwrap().state_bytes
    }));
    assert!(state_bytes[7] < 3 * state_bytes[0] && state_bytes[0] < state_bytes[1], "{state_bytes:?}");
}

#[test]
fn only_commands_change_it() {
    let folder = tempfile::tempdir().unwrap();
    let [path, alone, salvaged] = ["replica", "alone", "salvaged"].map(|name| folder.path().join(name));
    let replica = Replica::new(&path);
    replica.run(send_one("a")).unwrap();
    let queue = replica.store.view().queue("orders").unwrap();
    assert_fails!(queue.send(message("b")).wait(), Error::ReadOnly);
    assert_fails!(queue.receiver("worker").receive(NOW).wait(), Error::ReadOnly);
    assert_fails!(replica.store.apply(99, replica.store.now(), b"\x02\0\0\0"), Error::Invalid { .. });
    assert_fails!(
        replica.store.check(&Command::send("orders", [Message::new(vec![0; 17 << 20])]), 0, u64::MAX),
        Error::LimitExceeded { .. }
    );
    assert_eq!((replica.store.applied(), stats(&queue).refused), (20, 0));
    replica.store.close().unwrap();

    assert_fails!(Store::open(&path), Error::WrongKind { is_driven: true, .. });
    drop(Store::open(&alone).unwrap());
    assert!(StoreFiles::new(&path).salvage(&salvaged).unwrap().is_sound());
    for path in [&alone, &salvaged] {
        assert_fails!(Options::new().open_driven(path), Error::WrongKind { is_driven: false, .. });
    }
    assert_eq!(drain(&Store::open(salvaged).unwrap().queue("orders").unwrap()), ["a"]);
}

#[test]
fn a_snapshot_gives_a_store_that_goes_on_alike_and_a_bad_one_gives_none() {
    let folder = tempfile::tempdir().unwrap();
    let [path, scratch, copy] = ["replica", "scratch", "copy"].map(|name| folder.path().join(name));
    let (replica, mut snapshot) = (Replica::new(&path), Vec::new());
    replica.run(Command::send("orders", [message("a"), message("b")])).unwrap();
    let tokens = replica.receive(1);
    replica.store.snapshot(&scratch, &mut snapshot).unwrap();
    assert_eq!(scratch.read_dir().unwrap().count(), 0);

    for place in [0, 19, 25, 30, snapshot.len() / 2, snapshot.len() - 2, snapshot.len() - 1] {
        let mut flipped = snapshot.clone();
        flipped[place] ^= 1;
        for bad in [&snapshot[..place], &flipped] {
            assert!(Driven::restore(bad, &copy).is_err() && copy.read_dir().unwrap().count() == 0, "{place}");
        }
    }
    Driven::restore(&snapshot[..], &copy).unwrap();
    assert_fails!(Driven::restore(&snapshot[..], &copy), Error::StoreExists { .. });
    let twin = Replica::open(&copy);
    for command in [Command::settle(tokens, Settlement::abandon()), send_one("c"), receive(9)] {
        assert_eq!(twin.run(command.clone()).unwrap(), replica.run(command).unwrap());
    }
    assert_eq!((twin.held(), twin.store.applied()), ([0, 3], 60));
}

#[test]
fn a_send_to_a_name_that_no_queue_has_leaves_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (replica, mut operations) = (Replica::new(folder.path()), Operations::new());
    ["orders", "oders", "ordres"].iter().for_each(|queue| operations.send(queue, message("").label("tea")));
    for command in [Command::send("odrers", [message("").label("tea")]), Command::commit(operations)] {
        assert_fails!(replica.run(command), Error::QueueNotFound { .. });
    }
    replica.millis.set(MINUTE);
    replica.run(Command::tick()).unwrap();
    let stories = replica.store.view().trace(Find::label("tea")).wait().unwrap().stories;
    let told = stories.iter().map(|story| (&*story.events[0].queue, story.events[0].refusal.unwrap()));
    let missing = Refusal::QueueNotFound;
    assert_eq!(
        Vec::from_iter(told),
        [("odrers", missing), ("orders", Refusal::Aborted), ("oders", missing), ("ordres", missing)]
    );
}

#[test]
fn options_that_say_read_only_open_no_driven_store() {
    let folder = tempfile::tempdir().unwrap();
    assert_fails!(Options::new().read_only(true).open_driven(folder.path()), Error::Invalid { .. });
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
