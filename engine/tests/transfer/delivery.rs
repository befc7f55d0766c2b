//! From the outgoing queue into the destination, over a network that cannot be trusted.

use std::assert_matches;

use restante::Verdict::{Accepted, Later};
use restante::simulation;

use crate::support::*;

#[test]
fn a_message_waits_in_the_outgoing_queue_until_its_receipt_is_back() {
    each_way(|pair| {
        let id = pair.send("orders", message("a"));
        pair.interrupt();
        assert_eq!(pair.shop.store.machines().unwrap(), ["depot"]);
        assert_eq!(pair.outgoing.queue().peek_id(id).wait().unwrap().destination(), Some("orders"));
        let envelopes = pair.envelopes();
        assert_eq!((envelopes[0].sender(), envelopes[0].machine()), (pair.shop.store.uuid(), "depot"));
        assert_eq!(envelopes[0].queue().unwrap(), "orders");
        let receipts = pair.accept(&envelopes);
        assert_eq!((receipts[0].id(), receipts[0].verdict()), (id, Accepted));
        pair.interrupt();
        assert_eq!(pair.outgoing_stats().held.total(), 1);
        pair.acknowledge(&receipts);
        pair.interrupt();
        pair.assert_settled();
        assert_eq!(drain(&pair.orders()), ["a"]);
        assert_eq!(pair.carry_back(), []);
    });
}

#[test]
fn a_message_arrives_with_all_its_fields() {
    each_way(|pair| {
        let sent =
            message("a").priority(7).message_id("m").correlation_id("c").reply_to("r").content_type("t");
        pair.send("orders", sent.session_id("s").header("h").property("n", 1).authenticated().lock(DAY));
        pair.interrupt();
        pair.carry();
        pair.interrupt();
        let got = take(&pair.orders());
        let texts = [got.label(), got.message_id(), got.correlation_id(), got.reply_to(), got.content_type()];
        assert_eq!(texts, ["a", "m", "c", "r", "t"].map(Some));
        assert_eq!((got.session_id(), &got.header().unwrap()[..]), (Some("s"), &b"h"[..]));
        assert_eq!((got.priority(), got.property("n"), got.lock()), (7, Some(&1.into()), Some(DAY)));
        assert_eq!((got.is_authenticated(), got.is_transactional(), got.destination()), (true, false, None));
        assert_eq!((got.delivery_count(), got.expires_at()), (1, None));
    });
}

#[test]
fn a_lost_envelope_goes_out_again_however_often() {
    each_way(|pair| {
        pair.send("orders", message("a"));
        for _ in 0..12 {
            assert_eq!((pair.envelopes().len(), pair.envelopes().len()), (1, 0));
            pair.outlast(30 * SECOND);
        }
        assert_eq!(pair.envelopes().len(), 1);
        pair.reconnect();
        pair.interrupt();
        assert_eq!(pair.carry(), [Accepted]);
        assert_eq!(bodies(&pair.orders()), ["a"]);
    });
}

#[test]
fn a_repeated_envelope_enters_once_even_after_its_message_is_gone() {
    each_way(|pair| {
        pair.send("orders", message("a"));
        let envelopes = pair.envelopes();
        let receipts = pair.accept(&[envelopes.clone(), envelopes.clone()].concat());
        assert_eq!(verdicts(&receipts), [Accepted; 2]);
        assert_eq!(drain(&pair.orders()), ["a"]);
        pair.interrupt();
        assert_eq!(verdicts(&pair.accept(&envelopes)), [Accepted]);
        pair.acknowledge(&receipts);
        pair.send("orders", message("b"));
        pair.carry();
        pair.interrupt();
        pair.acknowledge(&pair.accept(&envelopes));
        assert_eq!(drain(&pair.orders()), ["b"]);
        pair.assert_settled();
    });
}

#[test]
fn a_transactional_message_waits_for_those_before_it_and_others_do_not() {
    each_way(|pair| {
        pair.commit("orders", message("a"));
        pair.commit("orders", message("b"));
        pair.send("orders", message("plain"));
        let receipts = pair.accept(&pair.envelopes()[1..]);
        assert_eq!(verdicts(&receipts), [Later, Accepted]);
        pair.acknowledge(&receipts);
        pair.interrupt();
        pair.outlast(30 * SECOND);
        let mut envelopes = pair.envelopes();
        envelopes.reverse();
        assert_eq!(verdicts(&pair.accept(&envelopes)), [Accepted; 2]);
        assert_eq!(bodies(&pair.orders()), ["plain", "a", "b"]);
    });
}

#[test]
fn a_message_that_is_given_up_holds_up_no_other_and_cannot_arrive_behind_them() {
    each_way(|pair| {
        let id = pair.commit("orders", message("a"));
        let late = pair.envelopes();
        pair.reconnect();
        pair.outgoing.queue().remove(id).wait().unwrap();
        pair.commit("orders", message("b"));
        assert_eq!(pair.carry(), [Accepted]);
        pair.interrupt();
        pair.accept(&late);
        assert_eq!(bodies(&pair.orders()), ["b"]);
    });
}

#[test]
fn a_scheduled_message_goes_out_when_it_is_due_and_holds_up_no_other() {
    each_way(|pair| {
        pair.commit("orders", message("a"));
        pair.commit("orders", message("later").delay(DAY));
        pair.commit("orders", message("b"));
        pair.carry();
        pair.outlast(SECOND);
        pair.carry();
        assert_eq!(bodies(&pair.orders()), ["a", "b"]);
        pair.interrupt();
        pair.outlast(DAY);
        assert_eq!(pair.carry(), [Accepted]);
        assert_eq!(drain(&pair.orders()), ["a", "b", "later"]);
        pair.carry_back();
        pair.assert_settled();
    });
}

#[test]
fn an_outgoing_queue_that_is_made_again_is_not_taken_for_the_old_one() {
    each_way(|pair| {
        pair.send("orders", message("a"));
        let old = pair.accept(&pair.envelopes());
        pair.outgoing.queue().delete().wait().unwrap();
        pair.reconnect();
        pair.send("orders", message("b"));
        pair.interrupt();
        pair.acknowledge(&old);
        assert_eq!(pair.carry(), [Accepted]);
        assert_eq!(bodies(&pair.orders()), ["a", "b"]);
    });
}

#[test]
fn two_senders_are_kept_apart_and_take_only_their_own_receipts() {
    let pair = Pair::new(Way::Plain);
    let other = Machine::new(&pair.clock);
    let outgoing = other.outgoing("depot");
    send(&outgoing.to("orders").unwrap(), message("other"));
    pair.send("orders", message("shop"));
    let receipts = pair.accept(&outgoing.take(1, NOW).wait().unwrap());
    assert_matches!(pair.shop.store.acknowledge(receipts).wait(), Err(Error::Invalid { .. }));
    assert_eq!(pair.carry(), [Accepted]);
    assert_eq!(bodies(&pair.orders()), ["other", "shop"]);
}

#[test]
fn an_express_message_stays_express_and_its_loss_holds_up_no_other() {
    let mut pair = Pair::new(Way::PowerCut);
    pair.send("orders", message("arrives").express());
    pair.carry();
    assert!(pair.orders().peek().wait().unwrap().unwrap().is_express());
    pair.send("orders", message("lost").express());
    pair.commit("orders", message("kept"));
    pair.interrupt();
    assert_eq!(pair.carry(), [Accepted]);
    assert_eq!(bodies(&pair.orders()), ["kept"]);
}

#[test]
fn a_large_batch_is_accepted_whole_and_in_order() {
    let pair = Pair::new(Way::Plain);
    let texts: Vec<String> = (0..700).map(|number| number.to_string()).collect();
    let (mut transaction, remote) = (pair.shop.store.transaction(), pair.outgoing.to("orders").unwrap());
    texts.iter().for_each(|text| transaction.send(&remote, message(text)));
    transaction.commit().wait().unwrap();
    let receipts = pair.depot.store.accept(pair.outgoing.take(1000, NOW).wait().unwrap().into_iter().rev());
    pair.depot.tick();
    let thanks = pair.shop.store.acknowledge(receipts.wait().unwrap());
    pair.shop.tick();
    assert_eq!(thanks.wait().unwrap(), []);
    assert_eq!((pair.outgoing_stats().held.awaiting, bodies(&pair.orders())), (700, texts));
    pair.orders().purge().wait().unwrap();
    assert_eq!((0..8).map(|_| pair.carry_back().len()).sum::<usize>(), 700);
    pair.assert_settled();
}

#[test]
fn what_the_destination_remembers_does_not_grow_with_the_traffic() {
    let pair = Pair::new(Way::Plain);
    let remembered_after = |rounds| {
        for _ in 0..rounds {
            for queue in ["orders", "nowhere"].repeat(10) {
                pair.send(queue, message("a"));
            }
            pair.carry();
            drain(&pair.orders());
        }
        simulation::describe(&pair.depot.store).unwrap().len()
    };
    let (early, late) = (remembered_after(10), remembered_after(50));
    assert!(late < early + early / 10, "{early} grew to {late}");
}

#[test]
fn the_time_to_reach_the_queue_is_four_days_or_what_the_message_says() {
    each_way(|pair| {
        pair.send("orders", message("default"));
        pair.send("orders", message("own").time_to_reach(2 * DAY));
        pair.send("orders", message("short-lived").time_to_reach(3 * DAY).ttl(DAY));
        let mut expected = Vec::new();
        for (days, text) in [(1, "short-lived"), (1, "own"), (2, "default")] {
            pair.outlast(days * DAY - SECOND);
            pair.interrupt();
            assert_eq!(pair.dead_letters(), expected);
            pair.outlast(SECOND);
            expected.push((text.to_owned(), DeadLetterReason::NotReached));
            assert_eq!(pair.dead_letters(), expected);
        }
        assert_eq!(pair.carry(), []);
    });
}

#[test]
fn the_time_to_reach_the_queue_means_nothing_after_arrival() {
    each_way(|pair| {
        pair.send("orders", message("a").time_to_reach(MINUTE));
        pair.commit("orders", message("b").time_to_reach(MINUTE));
        pair.commit("orders", message("c"));
        pair.carry();
        pair.interrupt();
        pair.outlast(10 * DAY);
        assert_eq!(drain(&pair.orders()), ["a", "b", "c"]);
        assert_eq!(pair.carry_back(), [Verdict::Received; 2]);
        assert_eq!(pair.transactional_dead_letters(), []);
    });
}

#[test]
fn the_time_to_live_counts_from_the_send_on_the_first_machine() {
    each_way(|pair| {
        pair.send("orders", message("a").ttl(10 * DAY));
        pair.outlast(3 * DAY);
        pair.carry();
        pair.interrupt();
        pair.outlast(7 * DAY - SECOND);
        assert_eq!(bodies(&pair.orders()), ["a"]);
        pair.outlast(SECOND);
        assert_eq!(reasons(&pair.orders().dead_letters()), [("a".to_owned(), DeadLetterReason::Expired)]);
    });
}

#[test]
fn the_senders_journal_gets_one_copy_of_what_the_other_store_has_accepted() {
    each_way(|pair| {
        pair.send("orders", message("plain").journal());
        pair.commit("orders", message("transactional").journal());
        pair.send("nowhere", message("refused").journal());
        pair.send("orders", message("unmarked"));
        let receipts = pair.accept(&pair.envelopes());
        assert_eq!(bodies(&pair.shop.store.journal()), NOTHING);
        for _ in 0..2 {
            pair.acknowledge(&receipts);
            pair.interrupt();
            assert_eq!(bodies(&pair.shop.store.journal()), ["plain", "transactional"]);
        }
        drain(&pair.orders());
        pair.carry_back();
        pair.interrupt();
        assert_eq!(bodies(&pair.shop.store.journal()), ["plain", "transactional"]);
        assert_eq!(bodies(&pair.depot.store.journal()), NOTHING);
    });
}
