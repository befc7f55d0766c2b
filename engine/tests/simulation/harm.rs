//! What a store makes of a misdirected write, judged against the same disk healed, which the model vouches for.
//!
//! The open may be refused, and a message may be set aside, each with a report. All else must be the
//! same, but for the loss of the last frames where nothing is left to tell it from a torn write.

use std::collections::BTreeMap;
use std::time::Duration;

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Browse, Bytes, Error, ManualClock, MessageState, Options, Receive, Store};

use crate::machine::{Machine, answer};

/// The body of each message in each queue, unless it is shown as damaged.
type Bodies = BTreeMap<(String, u64), Vec<Option<Bytes>>>;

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
    // Either copy of the manifest stands for both.
    let is_named = |name: &String| {
        path.ends_with(name) || (name.ends_with(".manifest") && path.extension() == Some("manifest".as_ref()))
    };
    assert!(disk.harmed_names().iter().any(is_named), "{error}, but {:?} are harmed", disk.harmed_names());
}

fn open(machine: &Machine) -> restante::Result<Store> {
    let options: Options = machine.options(&mut fastrand::Rng::with_seed(0));
    simulation::open(&options.clock(ManualClock::new(crate::clock::start())), &machine.disk)
}

fn bodies(store: &Store) -> Bodies {
    let mut bodies = Bodies::new();
    for stats in answer(store, store.stats()).unwrap().queues.iter().filter(|stats| stats.held.total() > 0) {
        let browse = Browse::new().max_messages(65_536);
        let (queue, mut next) = (store.queue(&stats.name).unwrap(), Some(browse));
        while let Some(page) = next.map(|browse| answer(store, queue.browse(browse)).unwrap()) {
            for message in &page.messages {
                let body = (message.state() != MessageState::Damaged).then(|| message.body().clone());
                bodies.entry((stats.name.clone(), message.id())).or_default().push(body);
            }
            next = page.next;
        }
    }
    bodies
}

fn assert_right_or_damaged(found: &Bodies, right: &Bodies) {
    assert!(found.keys().eq(right.keys()), "the messages differ: {:?}, {:?}", found.keys(), right.keys());
    for ((message, found), right) in found.iter().zip(right.values()) {
        assert_eq!(found.len(), right.len(), "the copies of {message:?}");
        assert!(found.iter().flatten().all(|body| right[0].as_ref() == Some(body)), "{message:?} is wrong");
    }
}

/// Looks at every message, compacts, and receives all that are ready. Says what came of the harm.
fn use_harmed(disk: &SimulatedDisk) -> &'static str {
    let [healed, harmed] = [disk.healed(), disk.duplicate(0)].map(Machine::new);
    let (twin, store) = (open(&healed).unwrap(), open(&harmed).unwrap());
    let right = bodies(&twin);
    assert_right_or_damaged(&bodies(&store), &right);
    answer(&store, store.compact()).unwrap();
    let (receiver, mut deliveries) = (store.receiver("judge"), Vec::new());
    for (name, id) in right.keys() {
        let (queue, receive) = (store.queue(name).unwrap(), Receive::new().lock(Duration::MAX));
        let received = receiver.receive_id(&queue, *id, receive);
        crate::machine::serve_line(&store).unwrap();
        // Topics, sessions and pauses refuse it, and so does damage.
        deliveries.extend(received.wait().map(|delivery| ((name.clone(), *id), delivery)));
    }
    for (message, delivery) in &deliveries {
        assert!(right[message][0].as_ref() == Some(delivery.body()), "{message:?} is delivered wrong");
    }
    assert_right_or_damaged(&bodies(&store), &right);
    let stats = answer(&store, store.stats()).unwrap();
    let [aside, before] = [stats, answer(&twin, twin.stats()).unwrap()]
        .map(|stats| stats.queues.iter().map(|queue| queue.held.damaged).sum::<u64>());
    let (messages, files): (Vec<_>, Vec<_>) =
        harmed.reported().into_iter().partition(|error| matches!(error, Error::MessageDamaged { .. }));
    assert!(aside - before <= messages.len() as u64, "a message was set aside in silence");
    files.iter().for_each(|error| assert_names_harm(disk, error));
    [healed, harmed].iter().for_each(|machine| drop(machine.disk.restart(Fault::Kill)));
    match (messages.is_empty(), files.is_empty()) {
        (false, _) => "harm that set messages aside",
        (true, false) => "harm that was reported and got round",
        (true, true) => "harm that made no difference",
    }
}
