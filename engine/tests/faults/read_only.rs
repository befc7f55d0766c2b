//! Looking into a real directory that another handle may be writing to.

use std::assert_matches;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use restante::{
    Browse, Cause, Delivery, Error, Find, ManualClock, Message, Queue, QueueOptions, Receive, Redrive,
    Result, Retention, Store,
};

use crate::support::*;

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn look(path: &Path) -> Result<Store> {
    small().read_only(true).open(path)
}

fn create(store: &Store, name: &str) -> Queue {
    store.create_queue(name, QueueOptions::new()).wait().unwrap()
}

fn files_at(path: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn it_shows_one_moment_with_its_locks_and_express_messages_and_says_which() {
    let (folder, clock) = (folder(), ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)));
    let options = small().clock(clock.clone());
    let (store, opened) = (options.open(folder.path()).unwrap(), clock.now());
    let queue = create(&store, "orders");
    queue.send_batch([Message::new("a"), Message::new("b").express()]).wait().unwrap();
    let delivery = queue.receiver("billing").receive(Receive::new()).wait().unwrap().unwrap();
    store.keys().put("key", "value").wait().unwrap();

    let view = options.read_only(true).open(folder.path()).unwrap();
    delivery.complete().wait().unwrap();
    clock.advance(Duration::from_secs(3600));
    let (figures, queue) = (view.stats().wait().unwrap(), view.queue("orders").unwrap());
    let held = queue.stats().wait().unwrap().held;
    assert_eq!((held.locked, held.ready, figures.as_of, view.as_of()), (1, 1, opened, opened));
    assert_eq!(queue.peek().wait().unwrap().unwrap().body(), "b");
    assert_eq!(view.trace(1).wait().unwrap().stories[0].held[0].locked_by.as_deref(), Some("billing"));
    assert_eq!(view.keys().get("key").wait().unwrap().unwrap(), "value");
    assert!(Store::is_in_use(folder.path()));
    store.close().unwrap();
    assert!(!Store::is_in_use(folder.path()));
    small().open(folder.path()).unwrap();
}

#[test]
fn it_refuses_every_change_and_alters_no_byte() {
    let (empty, folder) = (folder(), folder());
    let store = small().open(folder.path()).unwrap();
    let queue = create(&store, "orders");
    queue.send_batch([Message::new("a"), Message::new("b").ttl(Duration::from_secs(3600))]).wait().unwrap();
    let delivery = queue.receiver("billing").receive(Receive::new()).wait().unwrap().unwrap();
    store.close().unwrap();
    assert_matches!(look(&empty.path().join("absent")), Err(Error::StoreNotFound { .. }));
    assert!(files_at(empty.path()).is_empty());

    let before = files_at(folder.path());
    let later = ManualClock::new(SystemTime::now() + Duration::from_secs(7200));
    let view = small().clock(later).read_only(true).open(folder.path()).unwrap();
    let queue = view.queue("orders").unwrap();
    let (receiver, mut transaction) = (queue.receiver("worker"), view.transaction());
    transaction.send(&queue, Message::new("c"));
    let results = [
        queue.send(Message::new("c")).wait().map(drop),
        queue.send(Message::new("c").express()).wait().map(drop),
        transaction.commit().wait().map(drop),
        receiver.receive(Receive::new()).wait().map(drop),
        receiver.receive(Duration::MAX).wait().map(drop),
        receiver.receive_id(&queue, 1, Receive::new().delete()).wait().map(drop),
        view.complete(delivery.token()).wait(),
        view.renew(delivery.token()).wait(),
        view.create_queue("other", QueueOptions::new()).wait().map(drop),
        view.keys().put("key", "value").wait(),
        view.set_history_retention(Retention::new()).wait(),
        view.compact().wait(),
        queue.remove(1).wait(),
        queue.pause_sends(Duration::MAX).wait(),
        queue.dead_letters().redrive(Redrive::all()).wait().map(drop),
        queue.purge().wait().map(drop),
        queue.delete().wait().map(drop),
    ];
    for (index, result) in results.into_iter().enumerate() {
        assert!(matches!(result, Err(Error::ReadOnly)), "call {index}: {result:?}");
    }
    let figures = queue.stats().wait().unwrap();
    assert_eq!((figures.held.ready, figures.refused), (2, 0));
    drop(receiver);
    view.close().unwrap();
    assert!(files_at(folder.path()) == before);
}

/// Each body in "kept" begins with its position there, and `confirmed` of them were sent before this call.
fn inspect(path: &Path, confirmed: u64) -> Result<()> {
    let view = look(path)?;
    for queue in view.stats().wait()?.queues {
        assert_eq!(queue.entered, queue.held.total() + queue.left.total());
    }
    let kept = view.queue("kept")?.browse(Browse::new().max_messages(10_000)).wait()?.messages;
    assert!(kept.len() as u64 >= confirmed);
    for (position, message) in (0u64..).zip(&kept) {
        assert!(message.body().starts_with(&position.to_le_bytes()), "{message:?}");
    }
    let passing = view.queue("passing")?;
    let page = passing.browse(Browse::new()).wait()?;
    assert!(page.messages.iter().all(|message| message.body().len() == 10_000), "{:?}", page.messages);
    assert_eq!(passing.peek().wait()?.is_some(), passing.stats().wait()?.held.ready > 0);
    let trace = view.trace(Find::label("kept").limit(3)).wait()?;
    assert!(trace.damage.is_empty(), "{trace}");
    assert!(trace.stories.iter().all(|story| story.events[0].cause == Cause::Sent));
    Ok(())
}

#[test]
fn beside_a_writer_that_rolls_and_compacts_it_is_right_or_outdated() {
    let (folder, confirmed) = (folder(), AtomicU64::new(0));
    let store = small().open(folder.path()).unwrap();
    store.set_history_retention(Retention::new().max_bytes(16 << 10)).wait().unwrap();
    let (kept, passing) = (create(&store, "kept"), create(&store, "passing"));
    let write = || {
        let receiver = passing.receiver("worker");
        for position in 0..300u64 {
            let body = [&position.to_le_bytes()[..], &noise(500)].concat();
            kept.send(Message::new(body).label("kept")).wait().unwrap();
            confirmed.store(position + 1, SeqCst);
            passing.send_batch((0..3).map(|_| Message::new(noise(10_000)))).wait().unwrap();
            let deliveries = receiver.receive_batch(3, Receive::new()).wait().unwrap();
            store.complete_batch(deliveries.iter().map(Delivery::token)).wait().unwrap();
            if position % 20 == 19 {
                store.compact().wait().unwrap();
            }
        }
    };
    thread::scope(|scope| {
        let writer = scope.spawn(write);
        while !writer.is_finished() {
            match inspect(folder.path(), confirmed.load(SeqCst)) {
                Ok(()) | Err(Error::Outdated) => {}
                Err(error) => panic!("{error:?}"),
            }
        }
    });
    eventually(|| inspect(folder.path(), 300).is_ok());
}

#[test]
fn a_body_that_the_owner_has_freed_since_is_outdated_and_not_damaged() {
    let folder = folder();
    let store = small().open(folder.path()).unwrap();
    let queue = create(&store, "orders");
    queue.send(Message::new(noise(10_000))).wait().unwrap();
    let view = look(folder.path()).unwrap();
    for _ in 0..40 {
        queue.purge().wait().unwrap();
        queue.send(Message::new(noise(40_000))).wait().unwrap();
        store.compact().wait().unwrap();
    }
    let queue = view.queue("orders").unwrap();
    let results = [
        queue.peek().wait().map(drop),
        queue.peek_id(1).wait().map(drop),
        queue.browse(Browse::new()).wait().map(drop),
    ];
    assert!(results.iter().all(|result| matches!(result, Err(Error::Outdated))), "{results:?}");
}
