//! The small stores that seeds are taken from, with some of everything that the format can hold.

use std::any::Any;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use restante::simulation::{self, SimulatedDisk};
use restante::{
    Filter, Message, Pending, Queue, QueueOptions, Receive, Redrive, Result, Retention, Settlement, Store,
    TransferOptions, Unmatched, WhenFull,
};

use crate::exercise::Subject;
use crate::image::{Image, UUID};

/// The store sends to itself under this name.
pub const MACHINE: &str = "here";
const MINUTE: Duration = Duration::from_secs(60);

/// A store with no checkpoint, whose log makes every queue.
pub static YOUNG: LazyLock<Image> = LazyLock::new(|| {
    let subject = new_store();
    let _locks = traffic(&subject).expect("the traffic is valid");
    subject.image()
});

/// One with two checkpoints, id tables, packs of each kind, history files, and a log to replay.
pub static OLD: LazyLock<Image> = LazyLock::new(|| grow_old(&new_store()).expect("the traffic is valid"));

/// The same as of its newest checkpoint, which makes it quicker to open.
pub static SETTLED: LazyLock<Image> = LazyLock::new(|| {
    let mut image = OLD.clone();
    image.take_tail();
    image
});

fn new_store() -> Subject {
    let open = |disk| Subject::open(disk).expect("a new store opens");
    // By way of an image, so that it has the fixed UUID.
    open(open(SimulatedDisk::new(0)).image().disk())
}

fn grow_old(subject: &Subject) -> Result<Image> {
    let store = &subject.store;
    drop(traffic(subject)?);
    store.compact().wait()?;
    // Enough for a second page in a table.
    let bulk = store.create_queue("bulk", QueueOptions::new()).wait()?;
    bulk.send_batch((0..260).map(|_| Message::new(""))).wait()?;
    let locks = traffic(subject)?;
    simulation::upkeep(store, || ())?;
    drop(locks);
    let _locks = traffic(subject)?;
    Ok(subject.image())
}

pub fn rich_message(message_id: &str) -> Message {
    let message = Message::new("body").label("label").message_id(message_id).correlation_id("pair");
    let message = message.reply_to("jobs").content_type("text").session_id("ada").header("head");
    let message = message.property("a", "text").property("b", 7).property("c", 0.5).property("d", true);
    message.property("e", vec![1, 2]).property("f", SystemTime::UNIX_EPOCH + MINUTE)
}

/// Gives what holds the locks that it leaves.
fn traffic(subject: &Subject) -> Result<impl Any> {
    subject.clock.advance(Duration::from_secs(1));
    let store = &subject.store.acting_as("me");
    let locks = (settlements(store)?, routing(store)?, transfers(store)?);
    store.keys().put("key", "value").wait()?;
    let doomed = store.create_queue("doomed", QueueOptions::new()).wait()?;
    unawaited(doomed.send(Message::new("purged")));
    unawaited(doomed.purge());
    unawaited(doomed.pause_sends(MINUTE));
    assert!(doomed.send(Message::new("refused").label("label")).wait().is_err());
    doomed.delete().wait()?;
    Ok(locks)
}

/// Calls that are not waited for share a frame, which keeps the log short.
fn unawaited<T>(_: Pending<T>) {}

fn settlements(store: &Store) -> Result<impl Any + use<>> {
    let kept = Retention::new().max_age(30 * MINUTE).max_bytes(4000);
    let options = QueueOptions::new().journal(true).journal_retention(kept).duplicate_window(MINUTE / 2);
    let jobs = store.create_queue("jobs", options.backoff(MINUTE).max_deliveries(3)).wait()?;
    let plain = (0..7).map(|_| Message::new("job"));
    let timed = [Message::new("late").delay(10 * MINUTE), Message::new("brief").ttl(10 * MINUTE).priority(0)];
    let others = [rich_message("once"), Message::new("quick").express(), Message::new("urgent").priority(99)];
    unawaited(jobs.send_batch(plain.chain(timed).chain(others)));
    let receiver = jobs.receiver("worker");
    let deliveries = receiver.receive_batch(7, Receive::new()).wait()?;
    let rejected = || Settlement::dead_letter("bad", "it is wrong");
    let abandoned = Settlement::abandon().note("again").priority(5);
    let endings = [Settlement::complete(), abandoned, Settlement::defer(), rejected(), rejected()];
    deliveries.iter().zip(endings).for_each(|(delivery, ending)| unawaited(delivery.settle(ending)));
    unawaited(deliveries[5].renew());
    jobs.dead_letters().redrive(Redrive::all().first(1)).wait()?;
    Ok(receiver)
}

fn routing(store: &Store) -> Result<impl Any + use<>> {
    let topic = store.create_topic("news", QueueOptions::new().unmatched(Unmatched::DeadLetter)).wait()?;
    let small = QueueOptions::new().max_messages(2).when_full(WhenFull::DiscardOldest).order_by_id(true);
    let few = topic.subscribe("few", Filter::sql("b * 2 > 9")?, small).wait()?;
    let onward = QueueOptions::new().forward_to("carts");
    topic.subscribe("on", Filter::equalities([("a", "text")])?, onward).wait()?;
    let carts = store.create_queue("carts", QueueOptions::new().sessions(true)).wait()?;
    unawaited(topic.send_batch([
        rich_message("news"),
        rich_message("soon").delay(MINUTE),
        Message::new("odd"),
    ]));
    unawaited(store.fanout([&few, &carts])?.send(rich_message("both").session_id("bob")));
    let session = carts.accept_session("clerk", "ada", Receive::new()).wait()?;
    unawaited(session.set_state(Some(b"state")));
    session.receive(Receive::new()).wait()?;
    Ok(session)
}

fn transfers(store: &Store) -> Result<impl Any + use<>> {
    unawaited(store.set_transfer_options(TransferOptions::new().names([MACHINE])));
    let (inbox, outgoing) =
        (store.create_queue("inbox", QueueOptions::new()).wait()?, store.outgoing(MACHINE).wait()?);
    send_letters(store, &outgoing.to("inbox")?)?;
    let receipts = store.accept(outgoing.take(3, Receive::new()).wait()?).wait()?;
    unawaited(store.acknowledge(receipts.into_iter().skip(1)));
    inbox.receiver("reader").receive_batch(2, Receive::new().delete()).wait()?;
    Ok((outgoing, store.incoming(UUID).wait()?))
}

/// A plain one, and two in a transaction.
pub fn send_letters(store: &Store, remote: &Queue) -> Result<()> {
    unawaited(remote.send(rich_message("letter").journal().ttl(20 * MINUTE)));
    let mut transaction = store.transaction();
    transaction.send(remote, Message::new("first").journal());
    transaction.send(remote, Message::new("second").ttl(20 * MINUTE));
    transaction.commit().wait().map(drop)
}
