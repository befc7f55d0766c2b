//! What a store makes of a misdirected write, judged against the same disk healed, which the model vouches for.
//!
//! The open may be refused, and a message may be set aside, each with a report. All else must be the
//! same, but for the loss of the last frames where nothing is left to tell it from a torn write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Browse, Bytes, Error, ManualClock, MessageState, Options, Receive, Receiver, Store};

use crate::machine::{Machine, Outcome, answer, is_failure, serve_line};

const HOMES_OF_BODIES: [&str; 4] = [".segment", ".queued", ".deadletters", ".journal"];

/// The body of each message in each queue, unless it is shown as damaged.
pub type Bodies = BTreeMap<(String, u64), Vec<Option<Bytes>>>;

pub fn judge(disk: &SimulatedDisk) {
    let whole = simulation::describe_replayed(&disk.healed()).unwrap();
    disk.count(match simulation::describe_replayed(disk) {
        Ok(state) if state == whole => use_harmed(disk),
        Ok(state) => {
            let tail = disk.harmed_tail().unwrap().expect("harm has changed the state, and is not reported");
            assert_eq!(
                state,
                simulation::describe_replayed(&tail.without).unwrap(),
                "more than {tail:?} is lost"
            );
            tail.name
        }
        Err(error) => {
            assert_names_harm(disk, &error);
            "harm that the open reported"
        }
    });
}

fn assert_names_harm(disk: &SimulatedDisk, error: &Error) {
    let Error::Damaged { path, .. } = error else { panic!("harm has led to: {error}") };
    assert!(disk.is_harmed(path), "{error}, but {:?} are harmed", disk.harmed_names());
}

fn open(machine: &Machine) -> restante::Result<Store> {
    let options: Options = machine.options(&mut fastrand::Rng::with_seed(0));
    simulation::open(&options.clock(ManualClock::new(crate::clock::start())), &machine.disk)
}

pub fn bodies(store: &Store) -> Outcome<Bodies> {
    let mut bodies = Bodies::new();
    for stats in answer(store, store.stats())?.queues.iter().filter(|stats| stats.held.total() > 0) {
        let browse = Browse::new().max_messages(65_536);
        let (queue, mut next) = (store.queue(&stats.name)?, Some(browse));
        while let Some(page) = next.map(|browse| answer(store, queue.browse(browse))).transpose()? {
            for message in &page.messages {
                let body = (message.state() != MessageState::Damaged).then(|| message.body().clone());
                bodies.entry((stats.name.clone(), message.id())).or_default().push(body);
            }
            next = page.next;
        }
    }
    Ok(bodies)
}

fn assert_right_or_damaged(disk: &SimulatedDisk, found: &Bodies, right: &Bodies) {
    let harmed = disk.harmed_names();
    let may_lack_bodies = harmed.iter().any(|name| HOMES_OF_BODIES.iter().any(|kind| name.ends_with(kind)));
    assert!(found.keys().eq(right.keys()), "the messages differ: {:?}, {:?}", found.keys(), right.keys());
    for ((message, found), right) in found.iter().zip(right.values()) {
        assert_eq!(found.len(), right.len(), "the copies of {message:?}");
        assert!(found.iter().flatten().all(|body| right[0].as_ref() == Some(body)), "{message:?} is wrong");
        assert!(may_lack_bodies || found == right, "{message:?} is damaged, but only {harmed:?} are harmed");
    }
}

/// Asks for each message by its id. Topics, sessions and pauses refuse that, and so does damage.
fn receive_each<'a>(
    store: &Store,
    receiver: &Receiver,
    held: &'a Bodies,
) -> BTreeMap<&'a (String, u64), restante::Result<Bytes>> {
    let receive = |message @ (name, id): &'a (String, u64)| {
        let received =
            receiver.receive_id(&store.queue(name).unwrap(), *id, Receive::new().lock(Duration::MAX));
        serve_line(store).unwrap();
        (message, received.wait().map(|delivery| delivery.body().clone()))
    };
    held.keys().map(receive).collect()
}

/// Looks at every message, compacts, and receives all that are ready. Says what came of the harm.
fn use_harmed(disk: &SimulatedDisk) -> &'static str {
    let [healed, harmed] = [disk.healed(), disk.duplicate(0)].map(Machine::new);
    let (twin, store) = (open(&healed).unwrap(), open(&harmed).unwrap());
    let right = bodies(&twin).unwrap();
    assert_right_or_damaged(disk, &bodies(&store).unwrap(), &right);
    answer(&store, store.compact()).unwrap();
    // They last to the end, or their locks would fail and move messages.
    let receivers = [&twin, &store].map(|store| (store, store.receiver("judge")));
    let [expected, received] =
        receivers.each_ref().map(|(store, receiver)| receive_each(store, receiver, &right));
    let (held, mut aside) = (bodies(&store).unwrap(), BTreeSet::new());
    assert_right_or_damaged(disk, &held, &right);
    let reported = harmed.reported();
    for error in &reported {
        if let Error::MessageDamaged { queue, id, cause, .. } = error {
            assert_names_harm(disk, cause.as_ref().expect("a message is set aside without a cause"));
            aside.insert((queue.clone(), *id));
        } else {
            assert_names_harm(disk, error);
        }
    }
    assert!(aside.iter().all(|message| held[message].contains(&None)), "not all of {aside:?} are set aside");
    for (message, received) in received {
        match received {
            Ok(body) => assert!(right[message].contains(&Some(body)), "{message:?} is delivered wrong"),
            Err(Error::MessageDamaged { .. })
                if aside.contains(message) || right[message].contains(&None) => {}
            Err(error) => assert!(expected[message].is_err() && !is_failure(&error), "{message:?}: {error}"),
        }
    }
    let [after, before] = [&store, &twin].map(|store| {
        answer(store, store.stats()).unwrap().queues.iter().map(|queue| queue.held.damaged).sum::<u64>()
    });
    let told = reported.iter().filter(|error| matches!(error, Error::MessageDamaged { .. })).count();
    assert_eq!(after - before, told as u64, "the messages that were set aside, and those that were reported");
    [healed, harmed].iter().for_each(|machine| drop(machine.disk.restart(Fault::Kill)));
    match (aside.is_empty(), reported.is_empty()) {
        (false, _) => "harm that set messages aside",
        (true, false) => "harm that was reported and got round",
        (true, true) => "harm that made no difference",
    }
}
