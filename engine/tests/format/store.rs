//! The two stores that the script has made: they have everything, and it reads as it did.

use std::collections::BTreeSet;
use std::sync::mpsc;

use restante::{
    Envelope, Find, LogEntry, Message, Receive, Refusal, Store, StoreFiles, StoredMessage, TriggerOptions,
    Verdict,
};
use tempfile::TempDir;

use crate::by_hand::Manifest;
use crate::script::{self, LABEL};
use crate::support::*;
use crate::{by_hand, inventory};

const STORES: [&str; 2] = ["logged", "compacted"];
const CAUSES: &str = "sent duplicate refused delivered renewed completed taken abandoned released rejected \
    deferred aborted lock-expired receiver-dropped receiver-closed not-handed-over store-closed crash due expired \
    express-discarded removed damaged lost salvaged evicted trimmed redriven copied distributed skipped unmatched \
    filter-failed forwarded not-forwarded accepted confirmed returned purged queue-created queue-changed \
    queue-deleted";

fn traces(store: &Store) -> String {
    inventory::traces(store, LABEL, &["settled", "news/some", "passing", "old"])
}

/// What an open replays.
fn tail(fixture: &str) -> Vec<LogEntry> {
    let files = load(fixture);
    let (manifest, folder) = (Manifest::of(&files), folder_with(&files));
    let from = manifest.checkpoints().pop().unwrap().position;
    let mut entries = dump(&StoreFiles::new(&folder));
    entries.retain(|entry| {
        let segment = manifest.segments.iter().find(|segment| entry.file.ends_with(&segment.file)).unwrap();
        (segment.number, entry.offset) >= from
    });
    entries
}

fn open(fixture: &str) -> (Store, TempDir) {
    let folder = folder_with(&load(fixture));
    (soon_after().open(&folder).unwrap(), folder)
}

#[test]
fn the_compacted_store_has_every_kind_of_file() {
    let files = load("compacted");
    let kinds = BTreeSet::from_iter(files.keys().map(|name| &name[9..]));
    let all = ["checkpoint", "deadletters", "history", "ids", "journal", "manifest", "queued", "segment"];
    assert_eq!(kinds, all.into());
    assert!(by_hand::MANIFESTS.iter().all(|name| files.contains_key(*name)));
    let checkpoints = Manifest::of(&files).checkpoints();
    assert!(checkpoints.len() == 2 && checkpoints.iter().all(|checkpoint| checkpoint.files >= 2));
}

#[test]
fn each_store_has_every_kind_of_event_to_replay() {
    for fixture in STORES {
        let kinds = BTreeSet::from_iter(tail(fixture).iter().map(|entry| entry.kind));
        assert_eq!(kinds, ["clear", "define", "epoch", "message", "move", "note", "set", "store"].into());
    }
    let words = String::from_iter(tail("logged").into_iter().map(|entry| entry.text + "\n"));
    let places = [
        "ready ->",
        "locked ->",
        "parked ->",
        "-> gone",
        "-> ready",
        "-> locked",
        "-> \"",
        "a copy",
        "no copy",
    ];
    let parked = ["-> scheduled", "-> awaiting", "-> deferred", "-> damaged"];
    let others =
        ["set to", "\" deleted", "remembered", "forgotten", "rule \"", "refused (", "a duplicate of"];
    for part in places.iter().chain(&parked).chain(&others) {
        assert!(words.contains(part), "no event has {part:?}");
    }
}

#[test]
fn the_history_has_every_cause() {
    let (store, _folder) = open("compacted");
    let told = traces(&store);
    for cause in CAUSES.split_whitespace() {
        assert!(told.contains(&format!(": {cause} in")), "{cause}");
    }
}

#[test]
fn all_that_they_hold_and_tell_reads_as_it_did() {
    for fixture in STORES {
        let folder = folder_with(&load(fixture));
        let report = StoreFiles::new(&folder).verify().unwrap();
        assert!(report.is_sound() && report.losses.is_empty(), "{report:?}");
        let store = soon_after().read_only(true).open(&folder).unwrap();
        assert_reads(&inventory::contents(&store), "store-contents.txt");
        assert_reads(&traces(&store), "store-traces.txt");
        assert!(store.stats().done().background_error.is_none());
    }
}

#[test]
fn the_older_checkpoint_and_its_log_give_the_same() {
    let mut files = load("compacted");
    let newest = files.keys().rfind(|name| name.ends_with("checkpoint")).unwrap().clone();
    files.remove(&newest);
    let folder = folder_with(&files);
    let store = soon_after().read_only(true).open(&folder).unwrap();
    assert_reads(&inventory::contents(&store), "store-contents.txt");
    assert!(store.stats().done().background_error.unwrap().to_string().contains(&newest));
}

#[test]
fn options_and_every_field_of_a_message_are_as_they_were_given() {
    for (store, _folder) in STORES.map(open) {
        for (name, options) in script::queues().into_iter().chain(script::topics()) {
            assert_eq!(store.queue(name).unwrap().options().unwrap(), options, "{name}");
        }
        assert_eq!(store.journal().options().unwrap().journal_retention.max_bytes, Some(5000));
        assert_eq!(store.transfer_options().unwrap(), script::transfer_options());
        let full = store.queue("fields").unwrap().peek().done().unwrap();
        assert_eq!(full.to_message(), script::full_message());
        for find in
            [Find::label("étiquette"), Find::message_id("the id"), Find::correlation_id("the correlation")]
        {
            assert_eq!(inventory::stories(&store, find), inventory::stories(&store, Find::id(full.id())));
        }
    }
}

#[test]
fn duplicates_sessions_rules_and_triggers_go_on_where_they_were() {
    for (store, _folder) in STORES.map(open) {
        let queue = |name| store.queue(name).unwrap();
        let send = |name, id| queue(name).send(Message::new("").message_id(id)).done();
        let first = queue("once").peek().done().unwrap().id();
        assert_eq!((send("once", "one").id, send("once", "two").duplicate), (first, true));
        assert!(!send("once", "three").duplicate && !send("brief", "lapsed").duplicate);

        let next = queue("chat").accept_next_session("test", NOW).done().unwrap();
        assert_eq!(next.receive(NOW).done().unwrap().body(), "hi");
        let held_up = queue("chat").accept_session("test", "ann", Receive::new()).done();
        assert_eq!(held_up.state().done().unwrap(), "greeted");
        assert!(held_up.receive(NOW).done().is_none());

        let red = queue("news").send(Message::new("").property("colour", "red")).done();
        assert_eq!(
            Vec::from_iter(store.queues_holding(red.id).done().iter().map(|queue| queue.name())),
            ["news/some"]
        );

        let (unseen, (seen, calls)) = (send("watched", "new").id, mpsc::channel());
        let handler = move |message: &StoredMessage, _: &mut _| Ok(seen.send(message.id())?);
        let _trigger =
            queue("watched").trigger("watcher", TriggerOptions::peek().serialized(), handler).unwrap();
        assert_eq!(calls.recv(), Ok(unseen));
    }
}

#[test]
fn transfers_go_on_where_they_were() {
    let envelope = Envelope::from_bytes(&load("envelope")["accepted"]).unwrap();
    for (store, _folder) in STORES.map(open) {
        let inbox = store.queue("inbox").unwrap();
        assert_eq!(store.accept([envelope.clone()]).done()[0].verdict(), Verdict::Accepted);
        assert_eq!(inbox.stats().done().entered, 3);

        inbox.receiver("test").receive(Receive::new().delete()).done().unwrap();
        let (incoming, mut receipts) = (store.incoming(envelope.sender()).done(), Vec::new());
        while receipts.len() < 3 {
            receipts.extend(
                incoming.take(9, HOUR).done().iter().map(|receipt| (receipt.id(), receipt.verdict())),
            );
        }
        let (id, removed) = (envelope.id(), Verdict::NotReceived(Refusal::Purged));
        assert_eq!(receipts, [(id - 2, Verdict::Received), (id - 1, removed), (id, Verdict::Received)]);

        let waiting = store.outgoing("depot").done().take(9, NOW).done();
        assert_eq!(Vec::from_iter(waiting.iter().map(Envelope::queue)), [Some("orders")]);
        assert_eq!(waiting[0].sender(), Manifest::of(&load("logged")).uuid);
    }
}

#[test]
fn an_open_ends_the_locks_discards_the_express_message_and_gives_no_id_again() {
    for (store, _folder) in STORES.map(open) {
        let (settled, tail) = (store.queue("settled").unwrap().stats().done(), store.queue("tail").unwrap());
        assert_eq!((settled.held.locked, settled.held.scheduled, settled.held.ready), (0, 2, 3));
        assert_eq!(tail.stats().done().left.express_discarded, 1);
        assert!(tail.send(Message::new("")).done().id > tail.peek().done().unwrap().id());
    }
}
