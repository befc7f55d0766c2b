//! A driven store: its locks, its memo and the answers that it remembers, in a checkpoint and in the log.

use restante::driven::{Answer, CallId, Command, Driven, Time};
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{ManualClock, Message, Options, QueueOptions, Receive, Settlement};

use crate::inventory;
use crate::support::*;

const LAST_INDEX: u64 = 60;

/// Each is the last call of its caller, and has another kind of answer.
fn calls() -> [Command; 6] {
    let message = |body: &'static str| Message::new(body).label("kept");
    let commands = [
        Command::create_queue("jobs", QueueOptions::new().lock(HOUR)),
        Command::send("jobs", [message("first"), message("second").priority(7)]),
        Command::receive(&["jobs".to_owned()], 1, 1, Receive::new()),
        Command::send("jobs", [message("later").delay(HOUR), Message::new(vec![b'x'; 5000])]),
        Command::make_ready("jobs", 3),
        Command::send("jobs", [message("last")]),
    ];
    let mut callers = 1..;
    commands.map(|command| command.acting_as("node").once(CallId::new(callers.next().unwrap(), 9)))
}

fn apply(store: &Driven, index: u64, command: &Command) -> Answer {
    let time = Time::new(BORN_MILLIS + 100 * index, 100 * index);
    store.apply(index, time, &command.to_bytes()).unwrap().unwrap().unwrap()
}

#[test]
#[ignore = "it writes the fixtures"]
fn make_the_driven_store() {
    let disk = SimulatedDisk::seeded(4);
    let options = Options::new().segment_bytes(64 << 10).clock(ManualClock::new(born()));
    let mut store = simulation::open_driven(&options, &disk).unwrap();
    for (index, command) in (10..).step_by(10).zip(calls()) {
        apply(&store, index, &command);
        if index == 40 {
            // A close writes a checkpoint.
            store.set_memo("the memo").and_then(|()| store.close()).unwrap();
            store = simulation::open_driven(&options, &disk).unwrap();
        }
    }
    store.flush().done();
    save("driven", &files_on(&disk.restart(Fault::PowerCut)));
}

#[test]
fn all_that_it_holds_and_tells_reads_as_it_did() {
    let files = load("driven");
    assert!(files.keys().any(|name| name.ends_with("checkpoint")));
    let folder = folder_with(&files);
    let store = soon_after().open_driven(&folder).unwrap();
    assert_eq!((store.applied(), store.memo().unwrap()), (LAST_INDEX, "the memo".into()));
    assert_reads(&inventory::contents(&store.view()), "driven-contents.txt");
    assert_reads(&inventory::traces(&store.view(), "kept", &["jobs"]), "driven-traces.txt");
}

#[test]
fn its_calls_get_their_first_answers_again_and_its_lock_lasts() {
    let folder = folder_with(&load("driven"));
    let store = soon_after().open_driven(&folder).unwrap();
    let answers =
        Vec::from_iter((LAST_INDEX + 1..).zip(calls()).map(|(index, call)| apply(&store, index, &call)));
    let [
        Answer::Done,
        Answer::Sent(first),
        Answer::Locked(tokens),
        Answer::Sent(more),
        Answer::Count(1),
        Answer::Sent(last),
    ] = &answers[..]
    else {
        panic!("{answers:?}")
    };
    assert_eq!(
        Vec::from_iter([first, more, last].into_iter().flatten().map(|sent| sent.id)),
        [1, 2, 3, 4, 5]
    );
    assert_eq!(store.read(tokens).done()[0].1.body(), "second");
    assert_eq!(apply(&store, 99, &Command::settle(tokens.clone(), Settlement::complete())), Answer::Done);
    let stats = store.view().queue("jobs").unwrap().stats().done();
    assert_eq!((stats.entered, stats.left.completed), (5, 1));
}
