//! What a message carries, and how durable it is.

use std::time::{Duration, SystemTime};

use restante::{Bytes, Value};

use crate::support::*;

#[test]
fn a_message_keeps_all_that_its_sender_gave_it() {
    let before_1970 = SystemTime::UNIX_EPOCH - Duration::new(5, 7);
    let full = Message::new(vec![0, 255, 1])
        .priority(6)
        .lock(seconds(7))
        .label("étiquette")
        .message_id("m")
        .correlation_id("c")
        .reply_to("r")
        .content_type("t")
        .session_id("s")
        .header(vec![9, 0])
        .property("text", "")
        .property("integer", i64::MIN)
        .property("float", -0.25)
        .property("boolean", true)
        .property("bytes", vec![0u8, 200])
        .property("time", before_1970);
    each_way(|world| {
        let (id, sent_at) = (send(&world.create(defaults()), full.clone()), world.clock.now());
        world.outlast(seconds(1));
        let got = take(&world.interrupt());
        assert_eq!(got.to_message(), full);
        assert_eq!((got.id(), got.sent_at(), got.priority(), got.queue()), (id, sent_at, 6, "orders"));
        let texts = [got.label(), got.message_id(), got.correlation_id(), got.reply_to(), got.content_type()];
        assert_eq!(texts, ["étiquette", "m", "c", "r", "t"].map(Some));
        assert_eq!((got.session_id(), got.header()), (Some("s"), Some(&Bytes::from_static(&[9, 0]))));
        assert_eq!((got.property("time"), got.properties().count()), (Some(&Value::Time(before_1970)), 6));
    });
}

#[test]
fn an_empty_message_is_a_message() {
    each_way(|world| {
        world.filled(defaults(), [""]);
        let got = take(&world.interrupt());
        assert_eq!((got.to_message(), got.label(), got.state()), (message(""), None, MessageState::Locked));
    });
}

#[test]
fn a_recoverable_send_is_neither_confirmed_nor_delivered_before_it_is_on_disk() {
    each_way_without_restart(|world| {
        let queue = world.create(defaults());
        let stall = world.gates.writes.stall();
        let mut sent = queue.send_batch([message("a"), message("b").express()]);
        let (mut peeked, mut received) = (queue.peek(), queue.receiver("worker").receive(NOW));
        assert!(is_waiting(&mut sent) && is_waiting(&mut peeked) && is_waiting(&mut received));
        drop(stall);
        assert_eq!(received.wait().unwrap().unwrap().id(), sent.wait().unwrap()[0].id);
        assert_eq!(text(&peeked.wait().unwrap().unwrap()), "a");
    });
}

#[test]
fn every_confirmed_send_survives_a_power_cut() {
    let mut world = World::new(Way::PowerCut);
    world.create(defaults());
    let bodies: Vec<String> = (0..30).map(|number| number.to_string().repeat(number * 50)).collect();
    for body in &bodies {
        send(&world.queue("orders"), message(body));
        world.cut_power();
    }
    assert_eq!(drain(&world.queue("orders")), bodies);
}

#[test]
fn an_express_message_is_sent_and_received_without_waiting_for_the_disk() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    let _stall = world.gates.writes.stall();
    outcome(queue.send(message("quick").express())).unwrap();
    assert!(outcome(queue.receiver("worker").receive(NOW)).unwrap().unwrap().is_express());
}

#[test]
fn an_express_message_lasts_while_the_store_is_open() {
    each_way_without_restart(|world| {
        send(&world.create(defaults()), message("quick").express());
        assert_eq!(drain(&world.interrupt()), ["quick"]);
    });
}

#[test]
fn express_messages_in_any_state_are_discarded_and_counted_at_the_next_open() {
    each_restart(|world| {
        let queue = world.create(defaults().journal(true));
        queue.send_batch(vec![message("quick").express(); 5]).wait().unwrap();
        for settlement in [Settlement::defer(), Settlement::dead_letter("", ""), Settlement::complete()] {
            settle(&queue, settlement);
        }
        let _locked = take(&queue);
        send(&queue, message("recoverable"));
        world.interrupt();
        let queue = world.interrupt();
        let discarded =
            [&queue, &queue.dead_letters(), &queue.journal()].map(|q| stats(q).left.express_discarded);
        assert_eq!((discarded, stats(&queue).held.total()), ([3, 1, 1], 1));
        assert_eq!(drain(&queue), ["recoverable"]);
    });
}
