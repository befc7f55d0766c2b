//! Topics, and queues with sessions, forwarding or duplicate detection, on the other machine.

use restante::Verdict::{Accepted, NotReceived, Received, Refused};

use crate::support::*;

fn create_topic(pair: &Pair, options: QueueOptions) {
    let topic = pair.depot.store.create_topic("news", options).wait().unwrap();
    for (name, filter) in [("some", "n > 0"), ("large", "n > 100")] {
        topic.subscribe(name, Filter::sql(filter).unwrap(), QueueOptions::new()).wait().unwrap();
    }
}

#[test]
fn a_topic_gives_a_message_to_its_subscriptions_and_has_then_received_it() {
    each_way(|pair| {
        create_topic(pair, QueueOptions::new());
        pair.send("news", message("small").property("n", 1));
        pair.commit("news", message("large").property("n", 101));
        pair.commit("news", message("unwanted"));
        pair.accept(&pair.envelopes());
        pair.interrupt();
        pair.outlast(MINUTE);
        assert_eq!(pair.carry(), [Accepted, Accepted, Refused(Refusal::Unmatched)]);
        assert_eq!(pair.carry_back(), [Received]);
        assert_eq!(drain(&pair.depot.queue("news/some")), ["small", "large"]);
        assert_eq!(drain(&pair.depot.queue("news/large")), ["large"]);
        assert_eq!(pair.carry_back(), []);
        pair.assert_settled();
    });
}

#[test]
fn what_a_topic_accepts_and_no_subscription_takes_is_returned() {
    for unmatched in [Unmatched::DeadLetter, Unmatched::Discard] {
        each_way(|pair| {
            create_topic(pair, QueueOptions::new().unmatched(unmatched));
            pair.commit("news", message("a"));
            assert_eq!(pair.carry(), [Accepted]);
            pair.interrupt();
            assert_eq!(pair.carry_back(), [NotReceived(Refusal::Unmatched)]);
            pair.assert_settled();
        });
    }
}

#[test]
fn a_queue_with_sessions_keeps_each_in_order_and_refuses_a_message_without() {
    each_way(|pair| {
        pair.depot.create("chats", QueueOptions::new().sessions(true));
        for (text, session) in [("a1", "a"), ("b1", "b"), ("a2", "a")] {
            pair.commit("chats", message(text).session_id(session));
        }
        pair.send("chats", message("none"));
        assert_eq!(pair.carry(), [Accepted, Accepted, Accepted, Refused(Refusal::Mismatch)]);
        pair.interrupt();
        for expected in [&["a1", "a2"][..], &["b1"]] {
            let session =
                pair.depot.queue("chats").accept_next_session("worker", NOW).wait().unwrap().unwrap();
            let deliveries = session.receive_batch(10, NOW).wait().unwrap();
            assert_eq!(deliveries.iter().map(|delivery| text(delivery)).collect::<Vec<_>>(), expected);
            deliveries.iter().for_each(|delivery| delivery.complete().wait().unwrap());
        }
        assert_eq!(pair.carry_back(), [Received; 3]);
        pair.assert_settled();
    });
}

#[test]
fn a_queue_that_forwards_has_received_what_it_could_pass_on() {
    each_way(|pair| {
        pair.depot.create("front", QueueOptions::new().forward_to("orders"));
        pair.depot.create("astray", QueueOptions::new().forward_to("nowhere"));
        pair.commit("front", message("a"));
        pair.commit("astray", message("b"));
        assert_eq!(pair.carry(), [Accepted; 2]);
        pair.interrupt();
        assert_eq!(pair.carry_back(), [Received, NotReceived(Refusal::Rejected)]);
        assert_eq!(drain(&pair.orders()), ["a"]);
        assert_eq!(pair.carry_back(), []);
        pair.assert_settled();
    });
}

#[test]
fn a_duplicate_of_a_message_id_is_settled_without_entering() {
    each_way(|pair| {
        pair.orders().set_options(QueueOptions::new().duplicate_window(DAY)).wait().unwrap();
        pair.send("orders", message("first").message_id("m"));
        pair.send("orders", message("plain").message_id("m"));
        pair.commit("orders", message("transactional").message_id("m"));
        assert_eq!(pair.carry(), [Accepted, Accepted, Received]);
        pair.interrupt();
        assert_eq!((bodies(&pair.orders()), stats(&pair.orders()).duplicates), (vec!["first".to_owned()], 2));
        pair.assert_settled();
    });
}

#[test]
fn a_message_from_another_machine_can_be_sent_on_to_a_third() {
    let pair = Pair::new(Way::Plain);
    pair.commit("orders", message("a"));
    pair.carry();
    let (delivery, third) = (take(&pair.orders()), pair.depot.outgoing("third"));
    let mut transaction = pair.depot.store.transaction();
    transaction.send(&third.to("archive").unwrap(), delivery.to_message());
    transaction.complete(delivery.token());
    transaction.commit().wait().unwrap();
    assert_eq!(pair.carry_back(), [Received]);
    assert_eq!(third.take(10, NOW).wait().unwrap()[0].queue().unwrap(), "archive");
    pair.assert_settled();
}
