//! The last word on a transactional message.

use restante::Verdict::{NotReceived, Received};

use crate::support::*;

#[test]
fn the_sender_keeps_a_transactional_message_until_it_is_received() {
    each_way(|pair| {
        pair.commit("orders", message("completed"));
        pair.commit("orders", message("taken"));
        pair.carry();
        pair.outlast(MINUTE);
        pair.interrupt();
        assert_eq!((pair.carry(), pair.carry_back()), (vec![], vec![]));
        assert_eq!(pair.outgoing_stats().held.awaiting, 2);
        take(&pair.orders()).complete().wait().unwrap();
        pair.orders().receiver("worker").receive(Receive::new().delete()).wait().unwrap().unwrap();
        pair.interrupt();
        assert_eq!(pair.carry_back(), [Received; 2]);
        pair.interrupt();
        pair.assert_settled();
        assert_eq!(pair.transactional_dead_letters(), []);
    });
}

#[test]
fn an_aborted_or_abandoned_receive_sends_no_receipt() {
    each_way(|pair| {
        pair.commit("orders", message("a"));
        pair.carry();
        let receive = |pair: &Pair| {
            let mut transaction = pair.depot.store.transaction();
            let delivery =
                transaction.receive(&pair.orders().receiver("worker"), NOW).wait().unwrap().unwrap();
            transaction.complete(delivery.token());
            (transaction, delivery)
        };
        let (transaction, _delivery) = receive(pair);
        assert_eq!(pair.carry_back(), []);
        transaction.abort().wait().unwrap();
        take(&pair.orders()).abandon().wait().unwrap();
        pair.interrupt();
        assert_eq!(pair.carry_back(), []);
        let (transaction, _delivery) = receive(pair);
        transaction.commit().wait().unwrap();
        assert_eq!(pair.carry_back(), [Received]);
    });
}

#[test]
fn a_second_receipt_goes_out_until_it_is_thanked_for() {
    each_way(|pair| {
        pair.commit("orders", message("a"));
        pair.carry();
        drain(&pair.orders());
        let lost = pair.second_receipts();
        assert_eq!(pair.second_receipts(), []);
        for _ in 0..12 {
            pair.outlast(30 * SECOND);
            assert_eq!(pair.second_receipts(), lost);
        }
        assert_eq!(pair.acknowledge(&lost).len(), 1);
        pair.outlast(30 * SECOND);
        pair.interrupt();
        assert_eq!(pair.carry_back(), [Received]);
        pair.interrupt();
        pair.assert_settled();
    });
}

#[test]
fn a_second_receipt_may_overtake_the_first() {
    each_way(|pair| {
        pair.commit("orders", message("a").journal());
        let first = pair.accept(&pair.envelopes());
        drain(&pair.orders());
        pair.interrupt();
        assert_eq!(pair.carry_back(), [Received]);
        pair.acknowledge(&first);
        pair.assert_settled();
        assert_eq!(bodies(&pair.shop.store.journal()), ["a"]);
    });
}

/// `lose` is done to "orders" once the message is in it.
fn assert_comes_back(options: QueueOptions, refusal: Refusal, lose: impl Fn(&Pair)) {
    each_way(|pair| {
        pair.orders().set_options(options.clone()).wait().unwrap();
        pair.commit("orders", message("a"));
        pair.carry();
        pair.interrupt();
        lose(pair);
        pair.interrupt();
        assert_eq!(pair.carry_back(), [NotReceived(refusal)]);
        pair.interrupt();
        assert_eq!(pair.transactional_dead_letters(), [refused("a", refusal)]);
        pair.assert_settled();
    });
}

#[test]
fn a_purge_at_the_destination_returns_the_message() {
    assert_comes_back(QueueOptions::new(), Refusal::Purged, |pair| _ = pair.orders().purge().wait().unwrap());
}

#[test]
fn a_purge_of_a_locked_message_returns_it() {
    assert_comes_back(QueueOptions::new(), Refusal::Purged, |pair| {
        let _delivery = take(&pair.orders());
        pair.orders().purge().wait().unwrap();
    });
}

#[test]
fn deleting_the_queue_returns_the_message() {
    assert_comes_back(QueueOptions::new(), Refusal::Purged, |pair| {
        pair.orders().delete().wait().unwrap();
        pair.depot.create("orders", QueueOptions::new());
    });
}

#[test]
fn a_removal_or_an_eviction_returns_the_message() {
    assert_comes_back(QueueOptions::new(), Refusal::Purged, |pair| {
        pair.orders().remove(pair.orders().peek().wait().unwrap().unwrap().id()).wait().unwrap();
    });
    let small = QueueOptions::new().max_messages(1).when_full(WhenFull::DiscardOldest);
    assert_comes_back(small, Refusal::Purged, |pair| _ = send(&pair.orders(), message("newer")));
}

#[test]
fn expiry_at_the_destination_returns_the_message() {
    for discards in [false, true] {
        let options = QueueOptions::new().ttl(MINUTE).discard_expired(discards);
        assert_comes_back(options, Refusal::Expired, |pair| pair.outlast(MINUTE));
    }
}

#[test]
fn dead_lettering_at_the_destination_returns_the_message_once() {
    assert_comes_back(QueueOptions::new().max_deliveries(1), Refusal::Rejected, |pair| {
        take(&pair.orders()).abandon().wait().unwrap();
        pair.orders().dead_letters().redrive(Redrive::all()).wait().unwrap();
        assert_eq!(drain(&pair.orders()), ["a"]);
    });
}

#[test]
fn a_message_that_is_evicted_as_it_arrives_is_returned() {
    each_way(|pair| {
        let small = QueueOptions::new().max_messages(1).when_full(WhenFull::DiscardOldest);
        send(&pair.depot.create("small", small), message("urgent").priority(9));
        pair.commit("small", message("a"));
        pair.carry();
        pair.interrupt();
        assert_eq!(pair.carry_back(), [NotReceived(Refusal::Purged)]);
    });
}

#[test]
fn a_purge_returns_only_what_it_took() {
    each_way(|pair| {
        pair.depot.create("other", QueueOptions::new().journal(true));
        pair.commit("orders", message("purged"));
        pair.commit("other", message("elsewhere"));
        pair.carry();
        pair.orders().purge().wait().unwrap();
        pair.commit("orders", message("later"));
        pair.carry();
        pair.interrupt();
        assert_eq!(pair.carry_back(), [NotReceived(Refusal::Purged)]);
        assert_eq!([drain(&pair.orders()), drain(&pair.depot.queue("other"))], [["later"], ["elsewhere"]]);
        assert_eq!(pair.carry_back(), [Received; 2]);
        assert_eq!(drain(&pair.depot.queue("other").journal()), ["elsewhere"]);
        assert_eq!(pair.carry_back(), []);
    });
}

#[test]
fn with_no_word_by_the_end_of_its_life_a_message_is_unconfirmed() {
    each_way(|pair| {
        pair.commit("orders", message("accepted").ttl(10 * DAY));
        pair.outlast(DAY);
        pair.carry();
        drain(&pair.orders());
        pair.interrupt();
        pair.outlast(9 * DAY - SECOND);
        assert_eq!(pair.transactional_dead_letters(), []);
        pair.outlast(SECOND);
        assert_eq!(pair.carry_back(), [Received]);
        assert_eq!(
            pair.transactional_dead_letters(),
            [("accepted".to_owned(), DeadLetterReason::Unconfirmed)]
        );
        pair.assert_settled();
    });
}

#[test]
fn only_a_message_that_never_went_out_is_known_not_to_have_arrived() {
    each_way(|pair| {
        pair.commit("orders", message("went"));
        pair.accept(&pair.envelopes());
        pair.commit("orders", message("stayed"));
        pair.interrupt();
        pair.outlast(MINUTE);
        pair.outlast(4 * DAY);
        let expected = [("went", DeadLetterReason::Unconfirmed), ("stayed", DeadLetterReason::NotReached)];
        assert_eq!(pair.transactional_dead_letters(), expected.map(|(text, why)| (text.to_owned(), why)));
    });
}
