//! What statistics and traces show on both machines.

use crate::support::*;

#[test]
fn statistics_follow_a_message_on_both_machines() {
    each_way(|pair| {
        pair.depot.create("signed", QueueOptions::new().require_authenticated(true));
        pair.send("orders", message("plain"));
        pair.commit("orders", message("transactional"));
        pair.send("signed", message("refused"));
        let outgoing = pair.outgoing_stats();
        assert_eq!((&*outgoing.name, outgoing.kind), ("$outgoing/depot", QueueKind::Outgoing));
        assert_eq!(outgoing.held.ready, 3);
        let envelopes = pair.envelopes();
        assert_eq!(pair.outgoing_stats().held.locked, 3);
        pair.accept(&envelopes);
        pair.acknowledge(&pair.accept(&envelopes));
        pair.interrupt();
        let QueueStats { held, left, .. } = pair.outgoing_stats();
        assert_eq!((held.awaiting, left.transferred, left.dead_lettered), (1, 1, 1));
        assert_eq!((stats(&pair.orders()).entered, stats(&pair.depot.queue("signed")).refused), (2, 1));
        assert_eq!(pair.incoming_stats().held.awaiting, 1);
        drain(&pair.orders());
        assert_eq!(pair.incoming_stats().held.ready, 1);
        pair.carry_back();
        pair.interrupt();
        assert_eq!((pair.outgoing_stats().left.transferred, pair.incoming_stats().left.transferred), (2, 1));
    });
}

#[test]
fn each_machine_tells_its_part_of_a_messages_story() {
    each_way(|pair| {
        let id = pair.commit("orders", message("a"));
        pair.carry();
        pair.interrupt();
        let held = pair.shop.story(id).held.remove(0);
        assert_eq!((&*held.queue, held.state), ("$outgoing/depot", MessageState::Awaiting));
        drain(&pair.orders());
        pair.carry_back();
        pair.interrupt();

        let there = pair.shop.story(id);
        assert_eq!(causes(&there), [Cause::Sent, Cause::Delivered, Cause::Accepted, Cause::Confirmed]);
        assert_eq!((there.events[0].detail.as_deref(), there.held), (Some("orders"), vec![]));
        let mut here = pair.depot.story(Find::label("a"));
        let sender = format!("store {:032x}", u128::from_be_bytes(pair.shop.store.uuid()));
        assert_eq!((here.events[0].by.as_ref(), here.events[0].transactional), (Some(&sender), true));
        here.events.retain(|event| event.queue == "orders" && event.cause != Cause::Copied);
        assert_eq!(causes(&here), [Cause::Sent, Cause::Delivered, Cause::Completed]);
    });
}

#[test]
fn both_machines_say_why_a_message_was_refused() {
    each_way(|pair| {
        let kept = pair.send("nowhere", message("kept"));
        let discarded = pair.send("nowhere", message("discarded").discardable());
        pair.carry();
        pair.interrupt();
        for (id, label, moved_to) in [(kept, "kept", Some("$deadletter")), (discarded, "discarded", None)] {
            let last = pair.shop.story(id).events.pop().unwrap();
            assert_eq!((last.cause, last.refusal), (Cause::Returned, Some(Refusal::QueueNotFound)));
            assert_eq!(last.moved_to.as_deref(), moved_to);
            let words = pair.shop.store.trace(id).wait().unwrap().to_string();
            assert!(words.contains("the queue did not exist"), "{words}");

            let story = pair.depot.story(Find::label(label));
            assert_eq!((&story.subject, causes(&story)), (&Subject::Refused, vec![Cause::Refused]));
            let event = &story.events[0];
            assert_eq!((&*event.queue, event.refusal), ("nowhere", Some(Refusal::QueueNotFound)));
        }
        let letter = pair.shop.store.dead_letters().peek_id(kept).wait().unwrap();
        assert_eq!(letter.dead_lettered().unwrap().queue, "$outgoing/depot");
        assert_eq!(letter.destination(), Some("nowhere"));
    });
}

#[test]
fn the_sender_says_that_a_message_was_purged_there_or_ran_out_of_time() {
    each_way(|pair| {
        let purged = pair.commit("orders", message("purged"));
        pair.carry();
        pair.orders().purge().wait().unwrap();
        pair.carry_back();
        let late = pair.send("orders", message("late"));
        pair.outlast(4 * DAY);
        pair.interrupt();
        let last = pair.shop.story(purged).events.pop().unwrap();
        assert_eq!((last.cause, last.refusal), (Cause::Returned, Some(Refusal::Purged)));
        assert_eq!(last.moved_to.as_deref(), Some("$transactional-deadletter"));
        let last = pair.shop.story(late).events.pop().unwrap();
        assert_eq!((last.cause, last.reason), (Cause::Expired, Some(DeadLetterReason::NotReached)));
        assert!(causes(&pair.depot.story(Find::label("purged"))).contains(&Cause::Purged));
    });
}
