//! What the destination refuses, and what becomes of it at the sender.

use restante::Verdict::{Accepted, Later, Refused};

use crate::support::*;

#[test]
fn each_refusal_comes_back_with_its_reason() {
    each_way(|pair| {
        pair.depot.create("strict", QueueOptions::new().transactions(Transactions::Required));
        pair.depot.create("signed", QueueOptions::new().require_authenticated(true));
        send(&pair.depot.create("full", QueueOptions::new().max_messages(1)), message("filler"));
        let cases = [
            ("nowhere", Refusal::QueueNotFound),
            ("strict", Refusal::Mismatch),
            ("signed", Refusal::Mismatch),
            ("full", Refusal::QueueFull),
        ];
        for (queue, _) in cases {
            pair.send(queue, message(queue));
        }
        assert_eq!(pair.carry(), cases.map(|(_, refusal)| Refused(refusal)));
        pair.interrupt();
        assert_eq!(pair.dead_letters(), cases.map(|(queue, refusal)| refused(queue, refusal)));
        assert_eq!(pair.transactional_dead_letters(), []);
        pair.assert_settled();
    });
}

#[test]
fn a_transactional_message_is_refused_into_its_own_dead_letter_queue() {
    each_way(|pair| {
        pair.depot.create("plain", QueueOptions::new().transactions(Transactions::Forbidden));
        pair.depot.create("strict", QueueOptions::new().transactions(Transactions::Required));
        pair.commit("plain", message("a"));
        pair.commit("strict", message("b"));
        assert_eq!(pair.carry(), [Refused(Refusal::Mismatch), Accepted]);
        pair.interrupt();
        assert_eq!(pair.transactional_dead_letters(), [refused("a", Refusal::Mismatch)]);
        assert_eq!((pair.dead_letters(), pair.incoming_stats().entered), (vec![], 1));
    });
}

#[test]
fn another_machines_name_is_refused_unless_the_check_is_off() {
    each_way(|pair| {
        let verdict_for = |pair: &Pair, machine| {
            let outgoing = pair.shop.outgoing(machine);
            send(&outgoing.to("orders").unwrap(), message(machine));
            let receipts = pair.accept(&outgoing.take(1, NOW).wait().unwrap());
            pair.acknowledge(&receipts);
            receipts[0].verdict()
        };
        pair.depot.set(TransferOptions::new().names(["depot", "depot.example"]));
        pair.interrupt();
        assert_eq!(verdict_for(pair, "DEPOT.example"), Accepted);
        assert_eq!(verdict_for(pair, "alias"), Refused(Refusal::WrongMachine));
        pair.depot.set(TransferOptions::new().check_names(false));
        pair.interrupt();
        assert_eq!(verdict_for(pair, "alias"), Accepted);
        assert_eq!(pair.dead_letters(), [refused("alias", Refusal::WrongMachine)]);
    });
}

#[test]
fn an_envelope_that_comes_after_its_deadline_is_refused() {
    each_way(|pair| {
        pair.send("orders", message("a").time_to_reach(SECOND));
        let envelopes = pair.envelopes();
        pair.outlast(SECOND);
        let receipts = pair.accept(&envelopes);
        assert_eq!(verdicts(&receipts), [Refused(Refusal::TooLate)]);
        pair.acknowledge(&receipts);
        pair.interrupt();
        assert_eq!(pair.dead_letters(), [refused("a", Refusal::TooLate)]);
        assert_eq!(bodies(&pair.orders()), NOTHING);
    });
}

#[test]
fn an_envelope_that_comes_again_gets_its_first_answer() {
    each_way(|pair| {
        pair.send("new", message("refused"));
        pair.send("orders", message("accepted").time_to_reach(MINUTE));
        let envelopes = pair.envelopes();
        let first = pair.accept(&envelopes);
        pair.depot.create("new", QueueOptions::new());
        pair.outlast(MINUTE);
        pair.interrupt();
        assert_eq!(pair.accept(&envelopes), first);
        assert_eq!(bodies(&pair.depot.queue("new")), NOTHING);
    });
}

#[test]
fn a_queue_whose_sends_are_paused_gets_the_message_later() {
    each_way(|pair| {
        pair.orders().pause_sends(MINUTE).wait().unwrap();
        pair.send("orders", message("a"));
        assert_eq!(pair.carry(), [Later]);
        pair.interrupt();
        pair.outlast(MINUTE);
        assert_eq!(pair.carry(), [Accepted]);
    });
}

#[test]
fn the_queues_that_a_store_keeps_for_itself_take_no_envelopes() {
    let pair = Pair::new(Way::Plain);
    pair.depot.outgoing("third");
    let incoming = pair.incoming_stats().name;
    for queue in ["$journal", "$deadletter", "orders/$deadletter", "$outgoing/third", &incoming] {
        pair.send(queue, message(queue));
        assert_eq!(pair.carry(), [Refused(Refusal::NotAllowed)], "{queue}");
    }
}

#[test]
fn a_discardable_message_that_fails_is_only_counted() {
    each_way(|pair| {
        pair.send("nowhere", message("a").discardable());
        pair.commit("nowhere", message("b").discardable());
        pair.carry();
        pair.send("orders", message("c").discardable());
        pair.outlast(4 * DAY);
        pair.interrupt();
        assert_eq!((pair.dead_letters(), pair.transactional_dead_letters()), (vec![], vec![]));
        let left = pair.outgoing_stats().left;
        assert_eq!((left.undeliverable, left.expired, left.total()), (2, 1, 3));
    });
}

#[test]
fn a_store_may_keep_failed_transactional_messages_whatever_they_say() {
    each_way(|pair| {
        pair.shop.set(TransferOptions::new().dead_letter_always(true));
        pair.interrupt();
        pair.send("nowhere", message("a").discardable());
        pair.commit("nowhere", message("b").discardable());
        pair.carry();
        assert_eq!(pair.dead_letters(), []);
        assert_eq!(pair.transactional_dead_letters(), [refused("b", Refusal::QueueNotFound)]);
    });
}

#[test]
fn a_redrive_sends_a_returned_message_again_and_its_old_receipt_does_no_harm() {
    each_way(|pair| {
        pair.send("new", message("a"));
        pair.commit("new", message("b"));
        let old = pair.accept(&pair.envelopes());
        pair.acknowledge(&old);
        pair.depot.create("new", QueueOptions::new());
        pair.outlast(5 * DAY);
        pair.interrupt();
        for dead_letters in [pair.shop.store.dead_letters(), pair.shop.store.transactional_dead_letters()] {
            assert_eq!(dead_letters.redrive(Redrive::all()).wait().unwrap(), 1);
        }
        pair.acknowledge(&old);
        pair.interrupt();
        assert_eq!(pair.carry(), [Accepted; 2]);
        assert_eq!(drain(&pair.depot.queue("new")), ["a", "b"]);
        assert_eq!(pair.carry_back(), [Verdict::Received]);
        pair.assert_settled();
    });
}

#[test]
fn a_redrive_gives_a_message_its_whole_time_to_live_again() {
    each_way(|pair| {
        pair.commit("orders", message("a").ttl(DAY));
        pair.outlast(2 * DAY);
        pair.shop.store.transactional_dead_letters().redrive(Redrive::all()).wait().unwrap();
        pair.interrupt();
        assert_eq!(pair.carry(), [Accepted]);
        pair.outlast(DAY - SECOND);
        assert_eq!((bodies(&pair.orders()).len(), pair.outgoing_stats().held.awaiting), (1, 1));
        pair.outlast(SECOND);
        assert_eq!((bodies(&pair.orders()).len(), pair.outgoing_stats().held.awaiting), (0, 0));
    });
}

#[test]
fn a_returned_message_can_be_redriven_to_a_local_queue() {
    each_way(|pair| {
        pair.shop.create("local", QueueOptions::new());
        pair.send("nowhere", message("a"));
        pair.carry();
        pair.shop.store.dead_letters().redrive(Redrive::all().to("local")).wait().unwrap();
        pair.interrupt();
        let delivery = take(&pair.shop.queue("local"));
        assert_eq!((delivery.destination(), delivery.delivery_count()), (None, 1));
    });
}

#[test]
fn the_stores_own_dead_letters_can_be_bounded_by_bytes_and_age() {
    each_way(|pair| {
        let retention = Retention::new().max_bytes(4).max_age(DAY);
        pair.shop.store.set_dead_letter_retention(retention).wait().unwrap();
        pair.interrupt();
        for body in ["aa", "bb", "cc"] {
            pair.send("missing", Message::new(body));
            pair.commit("missing", Message::new(body));
        }
        pair.carry();
        pair.outlast(MINUTE);
        let queues = [pair.shop.store.dead_letters(), pair.shop.store.transactional_dead_letters()];
        assert_eq!(queues.each_ref().map(bodies), [["bb", "cc"]; 2]);
        pair.outlast(DAY);
        assert_eq!(queues.each_ref().map(|queue| stats(queue).left.trimmed), [3; 2]);
    });
}
