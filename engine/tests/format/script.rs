//! The calls that made the two stores. `logged` has them in its log, and `compacted` had upkeep between them.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{
    Delivery, Filter, ManualClock, Message, Options, Queue, QueueOptions, Receive, Redrive, Retention,
    Settlement, Store, Transactions, TransferOptions, TriggerOptions, Unmatched, Value, WhenFull,
};

use crate::by_hand::Manifest;
use crate::support::*;

/// What a trace finds the messages by, even those that have left.
pub const LABEL: &str = "kept";

fn message(body: &'static str) -> Message {
    Message::new(body).label(LABEL)
}

pub fn full_message() -> Message {
    let moment = Duration::new(1234, 567);
    (Message::new(&b"\0every \xFF field"[..]).priority(70_000).ttl(2 * HOUR).lock(7 * SECOND))
        .journal()
        .discardable()
        .authenticated()
        .encrypted()
        .label("étiquette")
        .message_id("the id")
        .correlation_id("the correlation")
        .reply_to("the reply")
        .content_type("text/plain")
        .session_id("the session")
        .header(&b"\x01\x02"[..])
        .property("text", "tea")
        .property("integer", -5)
        .property("float", 1.5)
        .property("boolean", true)
        .property("bytes", vec![0u8, 255])
        .property("early", SystemTime::UNIX_EPOCH - moment)
        .property("late", SystemTime::UNIX_EPOCH + moment)
}

/// Each option is other than its default in one of them.
pub fn queues() -> Vec<(&'static str, QueueOptions)> {
    let (new, kept) =
        (QueueOptions::new, |hours: u32, bytes: u64| Retention::new().max_age(hours * HOUR).max_bytes(bytes));
    vec![
        ("old", new()),
        ("watched", new()),
        ("restarts", new()),
        ("fields", new().require_authenticated(true).transactions(Transactions::Forbidden)),
        ("strict", new().require_encrypted(true).transactions(Transactions::Required).max_bytes(9999)),
        (
            "settled",
            new().journal(true).journal_retention(kept(3, 4000)).dead_letter_retention(kept(5, 6000)),
        ),
        ("failing", new().lock(5 * SECOND).max_deliveries(4).order_by_id(true)),
        ("timed", new().ttl(9 * HOUR).max_deliveries(None)),
        ("brief", new().ttl(SECOND).discard_expired(true).duplicate_window(SECOND)),
        ("latest", new().max_messages(1).when_full(WhenFull::DiscardOldest)),
        ("trimmed", new().journal(true).journal_retention(Retention::new().max_age(SECOND))),
        ("once", new().duplicate_window(HOUR)),
        ("onward", new().forward_to("once")),
        ("astray", new().forward_to("nowhere")),
        ("chat", new().sessions(true).backoff(HOUR).max_backoff(2 * HOUR)),
        ("inbox", new()),
        ("bulk", new()),
    ]
}

pub fn topics() -> [(&'static str, QueueOptions); 2] {
    [
        ("news", QueueOptions::new().unmatched(Unmatched::DeadLetter).skip_full(true)),
        ("quiet", QueueOptions::new().unmatched(Unmatched::Discard)),
    ]
}

pub fn transfer_options() -> TransferOptions {
    TransferOptions::new().names(["shop", "shop.example"]).dead_letter_always(true)
}

#[test]
#[ignore = "it writes the fixtures"]
fn make_the_stores() {
    for (name, has_upkeep) in [("logged", false), ("compacted", true)] {
        let mut run = Run::after_salvage(has_upkeep);
        run.close_and_crash();
        if has_upkeep {
            run.leave_the_first_segment();
        }
        let envelope = run.transfer();
        for scene in [Run::fill, Run::settle, Run::fail, Run::wait, Run::route, Run::keep, Run::manage] {
            run.advance(SECOND);
            scene(&mut run);
            // It has the notes of refused sends written.
            run.store.stats().done();
            if has_upkeep {
                run.store.compact().done();
            }
        }
        run.finish();
        save(name, &files_on(&run.disk.restart(Fault::PowerCut)));
        save("envelope", &Files::from([("accepted".to_owned(), envelope)]));
    }
}

struct Run {
    store: Store,
    disk: SimulatedDisk,
    clock: ManualClock,
    options: Options,
    /// Their locks last to the end.
    held: Vec<Delivery>,
}

pub fn flip_a_bit_of(disk: &SimulatedDisk, body: &str) {
    let flip = |bytes: &mut Vec<u8>| {
        bytes
            .windows(body.len())
            .position(|found| found == body.as_bytes())
            .map(|at| bytes[at + body.len()] ^= 1)
    };
    assert!(
        disk.names()
            .iter()
            .filter(|name| name.ends_with("segment"))
            .any(|name| disk.edit(name, flip).is_some())
    );
}

impl Run {
    /// One body is lost, and another has lost its event.
    fn after_salvage(has_upkeep: bool) -> Run {
        let (clock, first, disk) =
            (ManualClock::new(born()), SimulatedDisk::seeded(1), SimulatedDisk::seeded(2));
        let options = Options::new().clock(clock.clone()).cache_bytes(0);
        let store = simulation::open(&options, &first).unwrap();
        let old = store.create_queue("old", QueueOptions::new()).done();
        old.send(message("orphan")).done();
        old.send(message("lost!")).done();
        store.close().unwrap();
        let entries = dump(&simulation::files(first.clone()));
        let send = entries.iter().find(|entry| entry.kind == "store").unwrap();
        first.edit(send.file.file_name().unwrap().to_str().unwrap(), |bytes| {
            bytes[send.offset as usize + 10] ^= 1
        });
        flip_a_bit_of(&first, "lost");
        assert_eq!(simulation::salvage(&simulation::files(first), &disk).unwrap().dead_lettered, 1);

        let options = if has_upkeep { options.segment_bytes(64 << 10) } else { options };
        clock.advance(SECOND);
        let store = simulation::open_on(&options, disk.clone()).unwrap();
        for (name, options) in queues() {
            store.create_queue(name, options).done();
        }
        Run { store, disk, clock, options, held: Vec::new() }
    }

    fn queue(&self, name: &str) -> Queue {
        self.store.queue(name).unwrap()
    }

    fn send(&self, queue: &str, message: Message) -> u64 {
        let sent = self.queue(queue).send(message).done();
        simulation::tick(&self.store).unwrap();
        sent.id
    }

    fn lock(&self, queue: &str) -> Delivery {
        self.queue(queue).receiver("worker").receive(NOW).done().unwrap()
    }

    fn send_and_lock(&self, queue: &str, message: Message) -> Delivery {
        let (id, queue) = (self.send(queue, message), self.queue(queue));
        queue.receiver("worker").receive_id(&queue, id, Receive::new()).done()
    }

    fn advance(&self, duration: Duration) {
        self.clock.advance(duration);
        simulation::tick(&self.store).unwrap();
    }

    /// A trigger has seen two messages. A close ends one lock, and a crash the next.
    fn close_and_crash(&mut self) {
        self.queue("watched").send_batch([message("seen"), message("seen too")]).done();
        let (seen, calls) = mpsc::channel();
        let handler = move |message: &restante::StoredMessage, _: &mut _| Ok(seen.send(message.id())?);
        let trigger = self.queue("watched").trigger("watcher", TriggerOptions::peek().serialized(), handler);
        assert_eq!(calls.iter().take(2).count(), 2);
        drop(trigger);
        self.queue("restarts").send(message("survivor")).done();
        let _closed = self.lock("restarts");
        self.store.close().unwrap();

        self.store = simulation::open(&self.options, &self.disk).unwrap();
        let _crashed = self.lock("restarts");
        self.send("restarts", message("fleeting").express());
        self.store.set_transfer_options(transfer_options()).done();
        self.disk = self.disk.restart(Fault::PowerCut);
        self.store = simulation::open(&self.options, &self.disk).unwrap();
    }

    /// A salvage makes it large. What fills it leaves no trace.
    fn leave_the_first_segment(&self) {
        let segments = || Manifest::of(&files_on(&self.disk)).segments.len();
        while segments() == 1 {
            self.store.keys().put("filler", [0; 50_000]).done();
        }
        self.store.keys().delete("filler").done();
    }

    /// Messages go to another store and come from it. It gives an envelope that was accepted.
    fn transfer(&mut self) -> Vec<u8> {
        let (shop, depot) =
            (&self.store, simulation::open(&self.options, &SimulatedDisk::seeded(3)).unwrap());
        depot.set_transfer_options(TransferOptions::new().check_names(false)).done();
        let orders = depot.create_queue("orders", QueueOptions::new()).done();
        let (outgoing, incoming) = (shop.outgoing("depot").done(), depot.incoming(shop.uuid()).done());
        let commit = |store: &Store, queue: Queue, message| {
            let mut transaction = store.transaction();
            transaction.send(&queue, message);
            transaction.commit().done();
        };
        let to = |queue| outgoing.to(queue).unwrap();
        commit(shop, to("orders"), message("confirmed"));
        commit(shop, to("orders"), message("awaiting"));
        commit(shop, to("orders"), message("unconfirmed").ttl(SECOND));
        to("orders").send(message("accepted").journal()).done();
        to("missing").send(message("returned")).done();
        shop.acknowledge(depot.accept(outgoing.take(9, NOW).done()).done()).done();
        orders.receiver("clerk").receive(Receive::new().delete()).done().unwrap();
        simulation::tick(&depot).unwrap();
        assert_eq!(shop.acknowledge(incoming.take(9, NOW).done()).done().len(), 1);
        to("orders").send_batch([message("not reached").time_to_reach(SECOND), message("waiting")]).done();
        self.advance(2 * SECOND);

        let back = depot.outgoing("shop").done();
        for body in ["received", "removed", "owes a receipt"] {
            commit(&depot, back.to("inbox").unwrap(), message(body));
        }
        let envelopes = back.take(9, NOW).done();
        shop.accept(envelopes.clone()).done();
        self.lock("inbox").complete().done();
        self.queue("inbox").remove(self.queue("inbox").peek().done().unwrap().id()).done();
        envelopes[2].to_bytes()
    }

    /// A segment's worth stays, and so does a value that fills a checkpoint's file.
    fn fill(&mut self) {
        self.queue("bulk").send_batch((b'a'..=b'f').map(|byte| Message::new(vec![byte; 10_000]))).done();
        self.store.keys().put("large", [b'v'; 3000]).done();
        self.queue("fields").acting_as("sender").send(full_message()).done();
        self.queue("strict").send(message("refused")).wait().unwrap_err();
        let mut transaction = self.store.transaction();
        transaction.send(&self.queue("strict"), message("committed").encrypted());
        transaction.put(b"\0key", "value");
        transaction.commit().done();
    }

    fn settle(&mut self) {
        for (body, settlement) in [
            ("completed", Settlement::complete()),
            ("redriven", Settlement::dead_letter("early", "")),
            ("rejected", Settlement::dead_letter("stale", "too old").note("a note")),
            ("abandoned", Settlement::abandon().priority(1).note("try again")),
            ("released", Settlement::release().delay(HOUR)),
            ("deferred", Settlement::defer()),
        ] {
            self.send_and_lock("settled", message(body)).settle(settlement).done();
        }
        self.queue("settled").dead_letters().acting_as("operator").redrive(Redrive::all().first(1)).done();
        self.send("settled", message("taken").priority(9));
        self.queue("settled").receiver("taker").receive(Receive::new().delete()).done().unwrap();
        let locked = self.send_and_lock("settled", message("locked").lock(HOUR));
        locked.renew().done();
        let parked =
            self.send_and_lock("settled", message("locked while scheduled").delay(HOUR).lock(2 * HOUR));
        self.held.extend([locked, parked]);
        self.send("settled", message("damaged!").priority(9));
        flip_a_bit_of(&self.disk, "damaged");
        self.lock("settled").release().done();
        flip_a_bit_of(&self.disk, "damaged");
    }

    /// One message meets each end of a lock.
    fn fail(&mut self) {
        self.send("failing", message("poison"));
        let receiver = || self.queue("failing").receiver("worker");
        let (closing, mut transaction) = (receiver(), self.store.transaction());
        drop(closing.receive(NOW));
        let _delivery = closing.receive(NOW).done().unwrap();
        closing.close().done();
        drop(self.lock("failing"));
        let _delivery = transaction.receive(&receiver(), NOW).done().unwrap();
        transaction.abort().done();
        let _delivery = self.lock("failing");
        self.advance(6 * SECOND);
        self.lock("failing").abandon().done();
        self.queue("failing").send_batch([message("by id"), message("by id too")]).done();
    }

    fn wait(&mut self) {
        self.send("timed", message("due").delay(SECOND));
        self.send("timed", message("expired").ttl(SECOND));
        self.send("timed", message("scheduled").at(born() + HOUR));
        self.send("timed", message("never").delay(Duration::MAX));
        self.send("brief", message("discarded").message_id("lapsed"));
        self.send("latest", message("evicted"));
        self.send("latest", message("newest"));
        self.send_and_lock("trimmed", message("trimmed")).complete().done();
        self.advance(60 * SECOND);
    }

    fn route(&mut self) {
        let [news, quiet] = topics().map(|(name, options)| self.store.create_topic(name, options).done());
        let (sql, new) = (|text| Filter::sql(text).unwrap(), QueueOptions::new);
        let some = news.subscribe("some", sql("x > 1 AND sys.label LIKE 'k%'"), new()).done();
        some.set_rule("red", Filter::equalities([("colour", Value::from("red"))]).unwrap()).done();
        some.set_rule("removed", sql("x = 7")).done();
        some.remove_rule("removed").done();
        news.subscribe("small", sql("x > 1"), new().max_messages(1)).done();
        news.subscribe("fragile", sql("6 / x = 2"), new()).done();
        for (body, x) in [("copied", 2), ("skipped", 3), ("fails a filter", 0), ("unmatched", 1)] {
            self.send("news", message(body).property("x", x));
        }
        quiet.send(message("unheard")).done();
        self.send("once", message("first").message_id("one"));
        self.send("once", message("duplicate").message_id("one"));
        self.send("onward", message("forwarded").message_id("two"));
        self.send("onward", message("forwarded duplicate").message_id("one"));
        self.send("astray", message("not forwarded"));
    }

    /// One session has a state, and is held up by a back-off.
    fn keep(&mut self) {
        for (body, session) in [("hello", "ann"), ("again", "ann"), ("hi", "bob")] {
            self.send("chat", message(body).session_id(session));
        }
        let session = self.queue("chat").accept_session("worker", "ann", Receive::new()).done();
        session.set_state(Some(b"greeted")).done();
        session.receive(NOW).done().unwrap().abandon().done();
        session.close().done();
        self.store.keys().put("deleted", "").done();
        self.store.keys().delete("deleted").done();
    }

    fn manage(&mut self) {
        let store = self.store.acting_as("operator");
        store.set_history_retention(Retention::new().max_age(99 * HOUR).max_bytes(1 << 20)).done();
        store.set_journal_retention(Retention::new().max_bytes(5000)).done();
        let passing = store.create_queue("passing", QueueOptions::new()).done();
        passing.send(message("purged")).done();
        passing.purge().done();
        passing.set_options(QueueOptions::new().max_deliveries(2)).done();
        passing.send(message("deleted")).done();
        passing.delete().done();
        self.queue("old").pause_sends(HOUR).done();
        self.queue("old").pause_deliveries(2 * HOUR).done();
    }

    /// Each kind of event once more, after the last checkpoint.
    fn finish(&mut self) {
        self.clock.set(self.clock.now() + 60 * SECOND);
        let tail = self.store.create_queue("tail", QueueOptions::new()).done();
        self.send("tail", message("purged last"));
        tail.purge().done();
        self.send_and_lock("tail", message("completed last")).complete().done();
        self.send("tail", message("express").express());
        self.send("tail", Message::new("sent last"));
        self.queue("old").send(message("refused last")).wait().unwrap_err();
        self.store.stats().done();
        self.store.keys().put("last", "word").done();
    }
}
