//! A sender that has been rolled back or copied, and so gives its numbers again.

use restante::Verdict::{Accepted, Refused};

use crate::support::*;

const REUSED: Verdict = Refused(Refusal::NumberReused);

/// Runs `lost` at the shop, and then puts that back to where it was before.
fn roll_back<T>(pair: &mut Pair, lost: impl FnOnce(&Pair) -> T) -> T {
    let earlier = pair.shop.copy();
    let outcome = lost(pair);
    pair.shop = earlier;
    pair.reconnect();
    outcome
}

#[test]
fn a_new_message_with_a_number_that_was_answered_is_dead_lettered_in_any_order() {
    // Another body tells them apart, and so does another time.
    for (body, pause) in [("new", NOW), ("old", SECOND)] {
        each_way(|pair| {
            roll_back(pair, |pair| {
                pair.send("orders", message("old"));
                assert_eq!(pair.carry(), [Accepted]);
            });
            pair.clock.advance(pause);
            pair.send("orders", message(body));
            pair.send("orders", message("beyond"));
            let envelopes = pair.envelopes();
            assert_eq!(verdicts(&pair.accept(&envelopes[1..])), [Accepted]);
            pair.interrupt();
            let receipts = pair.accept(&envelopes);
            assert_eq!(verdicts(&receipts), [REUSED, Accepted]);
            pair.acknowledge(&receipts);
            assert_eq!(pair.dead_letters(), [refused(body, Refusal::NumberReused)]);
            assert_eq!(bodies(&pair.orders()), ["old", "beyond"]);
        });
    }
}

#[test]
fn one_with_a_number_that_was_settled_is_dead_lettered_and_a_redrive_brings_it_there() {
    each_way(|pair| {
        roll_back(pair, |pair| {
            for body in ["one", "two"] {
                pair.send("orders", message(body));
                pair.carry();
            }
        });
        pair.send("orders", message("new"));
        for expected in [REUSED, REUSED, Accepted] {
            pair.interrupt();
            assert_eq!(pair.carry(), [expected]);
            pair.shop.store.dead_letters().redrive(Redrive::all()).wait().unwrap();
        }
        assert_eq!(bodies(&pair.orders()), ["one", "two", "new"]);
    });
}

#[test]
fn the_receipts_for_an_earlier_message_do_not_settle_a_new_one_with_its_numbers() {
    each_way(|pair| {
        let first = roll_back(pair, |pair| {
            pair.commit("orders", message("old"));
            pair.accept(&pair.envelopes())
        });
        pair.outlast(SECOND);
        pair.commit("orders", message("new"));
        drain(&pair.orders());
        pair.interrupt();
        pair.acknowledge(&first);
        assert_eq!(pair.carry_back(), [Verdict::Received]);
        assert_eq!(pair.carry(), [REUSED]);
        assert_eq!(pair.transactional_dead_letters(), [refused("new", Refusal::NumberReused)]);
    });
}

#[test]
fn fingerprints_do_not_pile_up_under_large_batches() {
    const BATCH: usize = 20_000;
    let pair = Pair::new(Way::Plain);
    let outgoing = &pair.outgoing;
    let round = || {
        outgoing.to("orders").unwrap().send_batch((0..BATCH).map(|_| message(""))).wait().unwrap();
        // These stores have no thread to go on with a long call.
        for envelopes in outgoing.take(BATCH, NOW).wait().unwrap().chunks(100) {
            let receipts = pair.accept(envelopes);
            assert_eq!(verdicts(&receipts), [Accepted; 100]);
            pair.acknowledge(&receipts);
        }
        pair.orders().purge().wait().unwrap();
        pair.depot.store.stats().wait().unwrap().state_bytes
    };
    let (first, _, third) = (round(), round(), round());
    assert!(third < first + first / 4, "{first} bytes have become {third}");
}
