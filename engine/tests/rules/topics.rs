//! Topics and their subscriptions.

use restante::QueueKind;

use crate::routing::*;

#[test]
fn a_send_reaches_each_subscription_with_a_matching_rule_once() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        subscribe(&topic, "small", "n < 5", defaults());
        let either = subscribe(&topic, "either", "n = 7", defaults());
        either.set_rule("large", sql("n > 6")).wait().unwrap();
        either.set_rule("again", Filter::equalities([("n", 7)]).unwrap()).wait().unwrap();
        let first = send(&topic, numbered("one", 1));
        world.interrupt_store();
        world.queue("news").send_batch([numbered("seven", 7), numbered("five", 5)]).wait().unwrap();
        world.interrupt_store();

        assert_eq!(text(&peek_id(&world.queue("news/small"), first)), "one");
        assert_eq!(drain(&world.queue("news/all")), ["one", "seven", "five"]);
        assert_eq!(drain(&world.queue("news/small")), ["one"]);
        assert_eq!(drain(&world.queue("news/either")), ["seven"]);
        let topic = stats(&world.queue("news"));
        assert_eq!((topic.kind, topic.entered, topic.left.forwarded), (QueueKind::Topic, 3, 3));
        assert_eq!(stats(&world.queue("news/all")).kind, QueueKind::Subscription);
    });
}

#[test]
fn changed_rules_apply_to_later_sends_and_no_rule_takes_everything() {
    each_way(|world| {
        let some =
            subscribe(&news(world, defaults().unmatched(Unmatched::Discard)), "some", "n = 1", defaults());
        send(&world.queue("news"), numbered("early", 1));
        some.set_rule("default", sql("n = 2")).wait().unwrap();
        world.interrupt_store();
        let (topic, some) = (world.queue("news"), world.queue("news/some"));
        assert_eq!(some.rules().unwrap(), [("default".to_owned(), sql("n = 2"))]);
        topic.send_batch([numbered("one", 1), numbered("two", 2)]).wait().unwrap();
        some.remove_rule("default").wait().unwrap();
        world.interrupt_store();
        send(&world.queue("news"), message("any"));
        assert_eq!(drain(&world.queue("news/some")), ["early", "two", "any"]);
    });
}

#[test]
fn subscribing_again_succeeds_only_with_the_same_filter_and_options() {
    each_way(|world| {
        subscribe(&news(world, defaults()), "some", "n = 1", defaults());
        let orders = world.create(defaults());
        assert_fails!(orders.set_rule("rule", sql("n = 1")).wait(), Error::NotAllowed { .. });
        world.interrupt_store();
        let topic = news(world, defaults());
        subscribe(&topic, "some", "n = 1", defaults());
        let again = |filter, options| topic.subscribe("some", sql(filter), options).wait();
        assert_fails!(again("n = 2", defaults()), Error::QueueExists { .. });
        assert_fails!(again("n = 1", defaults().journal(true)), Error::QueueExists { .. });
        assert_fails!(world.store.create_queue("news", defaults()).wait(), Error::QueueExists { .. });
        assert_fails!(world.store.topic("orders"), Error::NotAllowed { .. });
        assert_eq!((topic.subscriptions().unwrap().len(), world.store.topics().unwrap().len()), (1, 1));
    });
}

#[test]
fn a_subscription_settles_journals_and_redrives_by_itself() {
    each_way(|world| {
        let topic = news(world, defaults());
        let strict = subscribe(&topic, "strict", "", defaults().max_deliveries(1));
        let kept = subscribe(&topic, "kept", "", defaults().journal(true));
        let id = send(&topic, message("one"));
        settle(&strict, Settlement::abandon());
        assert_eq!(take(&kept).complete().wait().ok(), Some(()));
        world.interrupt_store();

        let (strict, kept) = (world.queue("news/strict"), world.queue("news/kept"));
        assert_eq!(peek_id(&strict.dead_letters(), id).dead_lettered().unwrap().queue, "news/strict");
        assert_eq!(strict.dead_letters().redrive(Redrive::all()).wait().unwrap(), 1);
        assert_eq!((drain(&strict), held(&kept)), (vec!["one".to_owned()], 0));
        assert_eq!(bodies(&kept.journal()), ["one"]);
    });
}

#[test]
fn deleting_a_topic_takes_its_subscriptions_and_wakes_their_receivers() {
    each_way(|world| {
        let topic = news(world, defaults());
        let [gone, _, idle] = [("gone", ""), ("full", ""), ("idle", "n = 1")]
            .map(|(name, filter)| subscribe(&topic, name, filter, defaults()));
        gone.delete().wait().unwrap();
        send(&topic, message("one"));
        let receiver = idle.receiver("worker");
        let waiting = receiver.receive(FOR_EVER);
        assert_fails!(topic.delete_if_empty().wait(), Error::QueueNotEmpty { messages: 1, .. });
        assert_eq!(topic.delete().wait().unwrap(), 1);
        assert_fails!(outcome(waiting), Error::QueueNotFound { .. });
        world.interrupt_store();
        assert_fails!(world.store.queue("news/full"), Error::QueueNotFound { .. });
        assert_fails!(news(world, defaults()).send(message("two")).wait(), Error::Unmatched { .. });
    });
}

#[test]
fn a_send_wakes_a_waiting_receiver_of_each_subscription() {
    each_way_without_restart(|world| {
        let topic = news(world, defaults());
        let receivers = ["a", "b"].map(|name| subscribe(&topic, name, "", defaults()).receiver(name));
        let waiting = receivers.each_ref().map(|receiver| receiver.receive(FOR_EVER));
        send(&topic, message("one"));
        assert_eq!(waiting.map(|receive| text(&outcome(receive).unwrap().unwrap())), ["one", "one"]);
    });
}

#[test]
fn a_message_that_nobody_takes_is_refused_by_default() {
    each_way(|world| {
        let topic = news(world, defaults());
        let some = subscribe(&topic, "some", "n = 1", defaults());
        let batch = topic.send_batch([numbered("one", 1), numbered("two", 2).label("stray")]);
        assert_fails!(batch.wait(), Error::Unmatched { .. });
        assert_eq!((held(&some), stats(&topic).entered, stats(&topic).refused), (0, 0, 2));
        world.interrupt_store();
        let told =
            ["A message (\"stray\") was never stored.", "sent to news, and refused: no subscription took it"];
        assert_eq!(words(world, Find::label("stray")), told);
    });
}

#[test]
fn a_message_that_nobody_takes_can_be_discarded_and_counted() {
    each_way(|world| {
        let id = send(&news(world, defaults().unmatched(Unmatched::Discard)), message("stray"));
        world.interrupt_store();
        let topic = world.queue("news");
        assert_eq!((stats(&topic).left.undeliverable, held(&topic.dead_letters())), (1, 0));
        assert_eq!(words(world, id)[2..], ["matched no subscription of news; discarded"]);
    });
}

#[test]
fn a_message_that_nobody_takes_can_be_dead_lettered_and_redriven_to_a_later_subscription() {
    each_way(|world| {
        let id = send(&news(world, defaults().unmatched(Unmatched::DeadLetter)), numbered("stray", 1));
        world.interrupt_store();
        let topic = world.store.topic("news").unwrap();
        assert_eq!(reasons(&topic.dead_letters()), [DeadLetterReason::Unmatched]);
        assert_eq!(words(world, id)[2..], ["matched no subscription of news; dead-lettered"]);
        let late = subscribe(&topic, "late", "n = 1", defaults());
        assert_eq!(topic.dead_letters().redrive(Redrive::all()).wait().unwrap(), 1);
        await_held(&late, 1);
        world.interrupt_store();
        assert!(peek_id(&world.queue("news/late"), id).dead_lettered().is_none());
    });
}

#[test]
fn a_failing_filter_dead_letters_in_its_own_subscription_alone() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        subscribe(&topic, "ratio", "10 / n > 1", defaults());
        subscribe(&topic, "none", "n = 5", defaults());
        subscribe(&topic, "huge", "n + 9223372036854775807 + 1 > 0", defaults());
        let id = send(&topic, numbered("zero", 0).ttl(HOUR));
        world.interrupt_store();
        let told = [
            "sent to news, priority 3",
            "copied to news/all",
            "copied to news/ratio/$deadletter (the filter of rule default failed: division by zero)",
            "copied to news/huge/$deadletter (the filter of rule default failed: overflow)",
        ];
        assert_eq!(words(world, id)[1..], told);
        assert_eq!(story(world, id).held.len(), 3);
        assert_eq!(drain(&world.queue("news/all")), ["zero"]);
        world.outlast(HOUR);
        let ratio = world.queue("news/ratio");
        assert_eq!((held(&ratio), reasons(&ratio.dead_letters())), (0, vec![DeadLetterReason::FilterFailed]));
        assert_eq!(peek_id(&ratio.dead_letters(), id).dead_lettered().unwrap().queue, "news/ratio");
        ratio.dead_letters().redrive(Redrive::all()).wait().unwrap();
        assert_eq!(drain(&ratio), ["zero"]);
    });
}

#[test]
fn a_trace_follows_each_copy_to_its_own_end() {
    each_way(|world| {
        let topic = news(world, defaults());
        let [a, b, _] = ["a", "b", "c"].map(|name| subscribe(&topic, name, "", defaults()));
        let id = send(&topic, message("one").message_id("m"));
        settle(&a, Settlement::complete());
        b.purge().wait().unwrap();
        world.interrupt_store();
        let story = story(world, Find::message_id("m"));
        let places = |cause| {
            story
                .events
                .iter()
                .filter(|event| event.cause == cause)
                .map(|event| &*event.queue)
                .collect::<Vec<_>>()
        };
        assert_eq!((places(Cause::Completed), places(Cause::Purged)), (vec!["news/a"], vec!["news/b"]));
        let told = words(world, id);
        assert_eq!(told[0], format!("Message {id} (\"m\") is in news/c."));
        assert!(told.iter().any(|line| line.contains("completed") && line.contains("news/a")), "{told:#?}");
        assert!(words(world, Find::queue("news/a")).contains(&"1 message copied to news/a".to_owned()));
    });
}

#[test]
fn a_scheduled_message_meets_the_subscriptions_that_are_there_when_it_is_due() {
    each_way(|world| {
        let topic = news(world, defaults());
        let ids = [1, 1, 2].map(|n| send(&topic, numbered("later", n).delay(HOUR)));
        topic.remove(ids[1]).wait().unwrap();
        subscribe(&topic, "late", "n = 1", defaults());
        world.interrupt_store();
        let (topic, late) = (world.queue("news"), world.queue("news/late"));
        assert_eq!((stats(&topic).held.scheduled, held(&late)), (2, 0));
        world.outlast(HOUR);
        await_held(&topic.dead_letters(), 1);
        world.interrupt_store();
        assert_eq!(
            contents(&world.queue("news/late")).iter().map(StoredMessage::id).collect::<Vec<_>>(),
            [ids[0]]
        );
        assert_eq!(held(&world.queue("news")), 0);
    });
}

#[test]
fn a_topic_whose_deliveries_are_paused_keeps_its_messages_in_order() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        topic.pause_deliveries(HOUR).wait().unwrap();
        topic.send_batch(["one", "two"].map(message)).wait().unwrap();
        world.interrupt_store();
        assert_eq!(held(&world.queue("news/all")), 0);
        world.outlast(HOUR);
        await_held(&world.queue("news/all"), 2);
        assert_eq!(drain(&world.queue("news/all")), ["one", "two"]);
    });
}

#[test]
fn a_send_does_not_overtake_what_a_pause_has_kept_in_a_topic() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        topic.pause_deliveries(HOUR).wait().unwrap();
        topic.send_batch(["one", "two"].map(message)).wait().unwrap();
        world.interrupt_store();
        world.outlast(HOUR);
        send(&world.queue("news"), message("three"));
        await_held(&world.queue("news/all"), 3);
        assert_eq!(drain(&world.queue("news/all")), ["one", "two", "three"]);
    });
}

#[test]
fn a_body_that_many_subscriptions_hold_is_stored_once_and_its_sparse_segment_is_compacted() {
    const BYTES: u64 = 200 << 10;
    let mut world = World::with(Way::Plain, Options::new().segment_bytes(1 << 20).cache_bytes(0));
    let topic = news(&world, defaults());
    let names: Vec<_> =
        (0..100).map(|n| subscribe(&topic, &n.to_string(), "", defaults()).name().to_owned()).collect();
    // Noise, since packs are compressed.
    let seeds =
        std::iter::successors(Some(1_u64), |seed| Some(seed.wrapping_mul(6_364_136_223_846_793_005) + 1));
    let body: Vec<u8> = seeds.map(|seed| (seed >> 56) as u8).take(BYTES as usize).collect();
    send(&topic, Message::new(body.clone()));
    assert!(world.store.stats().wait().unwrap().disk.log <= 2 << 20);

    let churn = world.create(defaults());
    for _ in 0..12 {
        send(&churn, Message::new(body.clone()));
        churn.purge().wait().unwrap();
    }
    world.store.compact().wait().unwrap();
    let packs = world.store.stats().wait().unwrap().disk.queue_packs;
    assert!((BYTES..2 * BYTES).contains(&packs), "{packs}");
    for name in &names[1..] {
        world.queue(name).purge().wait().unwrap();
    }
    world.store.compact().wait().unwrap();
    world.cut_power();
    assert!(take(&world.queue(&names[0])).body() == &body);
}
