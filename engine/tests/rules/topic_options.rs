//! Quotas, duplicates, times to live, requirements and transactions, where a send has several targets.

use restante::{Transactions, WhenFull};

use crate::routing::*;

#[test]
fn a_full_subscription_refuses_the_whole_send() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        subscribe(&topic, "tight", "n = 1", defaults().max_messages(1));
        assert_fails!(topic.send_batch([numbered("a", 1), numbered("b", 1)]).wait(), Error::QueueFull { .. });
        send(&topic, numbered("one", 1));
        world.interrupt_store();
        let topic = world.queue("news");
        assert_fails!(topic.send(numbered("two", 1)).wait(), Error::QueueFull { queue: name, .. } if name == "news/tight");
        send(&topic, numbered("three", 3));
        assert_eq!(drain(&world.queue("news/all")), ["one", "three"]);
    });
}

#[test]
fn a_full_subscription_can_be_skipped_and_is_named() {
    each_way(|world| {
        let topic = news(world, defaults().skip_full(true));
        subscribe(&topic, "tight", "", defaults().max_messages(1));
        subscribe(&topic, "all", "", defaults());
        let sent = topic.send_batch(["one", "two"].map(message)).wait().unwrap();
        assert_eq!((sent[0].skipped(), sent[1].skipped()), (&[][..], &["news/tight".to_owned()][..]));
        world.interrupt_store();
        assert_eq!(bodies(&world.queue("news/tight")), ["one"]);
        assert_eq!(bodies(&world.queue("news/all")), ["one", "two"]);
        assert_eq!(words(world, sent[1].id)[2], "not copied to news/tight, which was full");
    });
}

#[test]
fn a_subscription_that_discards_its_oldest_leaves_the_other_copies() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "latest", "", defaults().max_messages(1).when_full(WhenFull::DiscardOldest));
        subscribe(&topic, "all", "", defaults());
        topic.send_batch(["one", "two", "three"].map(message)).wait().unwrap();
        world.interrupt_store();
        assert_eq!(drain(&world.queue("news/latest")), ["three"]);
        assert_eq!(drain(&world.queue("news/all")), ["one", "two", "three"]);
    });
}

#[test]
fn a_duplicate_window_holds_on_a_topic_and_on_a_subscription() {
    each_way(|world| {
        let topic = news(world, defaults().duplicate_window(seconds(60)));
        subscribe(&topic, "all", "n > 0", defaults());
        subscribe(&topic, "wary", "n > 0", defaults().duplicate_window(HOUR));
        assert_fails!(topic.send(numbered("refused", 0).message_id("m")).wait(), Error::Unmatched { .. });
        let first = send(&topic, numbered("one", 1).message_id("m"));
        world.interrupt_store();
        let topic = world.queue("news");
        let batch = [numbered("again", 0).message_id("m"), numbered("other", 1)];
        let sent = topic.send_batch(batch).wait().unwrap();
        assert_eq!((sent[0].id, sent[0].duplicate, sent[1].duplicate), (first, true, false));
        world.outlast(seconds(60));
        let late = send(&topic, numbered("late", 1).message_id("m"));
        world.interrupt_store();
        assert_eq!(drain(&world.queue("news/all")), ["one", "other", "late"]);
        assert_eq!(drain(&world.queue("news/wary")), ["one", "other"]);
        assert_eq!(stats(&world.queue("news/wary")).duplicates, 1);
        assert_eq!(words(world, late)[3], "taken for a duplicate by news/wary, and not stored there");
    });
}

#[test]
fn a_full_subscription_does_not_refuse_what_it_takes_for_a_duplicate() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        subscribe(&topic, "tight", "", defaults().max_messages(1).duplicate_window(HOUR));
        topic.send_batch(["one", "two"].map(|body| message(body).message_id("m"))).wait().unwrap();
        world.interrupt_store();
        let (topic, tight) = (world.queue("news"), world.queue("news/tight"));
        send(&topic, message("three").message_id("m"));
        world.store.fanout([&topic, &tight]).unwrap().send(message("four").message_id("m")).wait().unwrap();
        assert_fails!(topic.send(message("other").message_id("n")).wait(), Error::QueueFull { .. });
        assert_eq!(bodies(&world.queue("news/all")), ["one", "two", "three", "four"]);
        assert_eq!((bodies(&tight), stats(&tight).duplicates), (vec!["one".to_owned()], 4));
    });
}

#[test]
fn each_copy_lives_for_the_shortest_time_on_its_way() {
    each_way(|world| {
        let topic = news(world, defaults().ttl(HOUR));
        subscribe(&topic, "brief", "", defaults().ttl(seconds(60)));
        subscribe(&topic, "long", "", defaults().ttl(YEAR));
        send(&topic, message("one"));
        world.interrupt_store();
        let [brief, long] = ["news/brief", "news/long"].map(|name| world.queue(name).dead_letters());
        world.assert_takes(seconds(60), || held(&brief) == 1);
        assert_eq!(held(&long), 0);
        world.outlast(HOUR - seconds(60));
        assert_eq!(reasons(&long), [DeadLetterReason::Expired]);
    });
}

#[test]
fn what_a_topic_or_a_matching_subscription_requires_binds_the_send() {
    each_way(|world| {
        let topic = news(world, defaults().require_authenticated(true));
        let all = subscribe(&topic, "all", "", defaults());
        subscribe(&topic, "secret", "n = 1", defaults().require_encrypted(true));
        subscribe(&topic, "paused", "n = 2", defaults()).pause_sends(FOR_EVER).wait().unwrap();
        let sent = |message: Message| topic.send(message.authenticated()).wait();
        assert_fails!(
            topic.send(message("a")).wait(),
            Error::Mismatch { required: Requirement::Authenticated, .. }
        );
        assert_fails!(sent(numbered("b", 1)), Error::Mismatch { required: Requirement::Encrypted, .. });
        assert_fails!(sent(numbered("c", 2)), Error::Paused { .. });
        sent(numbered("d", 1).encrypted()).unwrap();
        assert_eq!(drain(&all), ["d"]);
    });
}

#[test]
fn an_express_message_leaves_every_subscription_at_a_restart() {
    each_restart(|world| {
        let topic = news(world, defaults());
        let _ = ["a", "b"].map(|name| subscribe(&topic, name, "", defaults()));
        send(&topic, message("fleeting").express());
        send(&topic, message("lasting"));
        world.interrupt_store();
        for subscription in ["news/a", "news/b"].map(|name| world.queue(name)) {
            assert_eq!(drain(&subscription), ["lasting"]);
            assert_eq!(stats(&subscription).left.express_discarded, 1);
        }
    });
}

#[test]
fn a_transaction_sends_to_topics_and_queues_wholly_or_not_at_all() {
    each_way(|world| {
        let topic = news(world, defaults().transactions(Transactions::Required));
        let some = subscribe(&topic, "some", "n = 1", defaults().transactions(Transactions::Required));
        let (orders, _) = world.filled(defaults(), ["input"]);
        let input = take(&orders);
        let commit = |n| {
            let mut transaction = world.store.transaction();
            transaction.complete(input.token());
            transaction.send(&topic, numbered("one", 1));
            transaction.send(&some, message("two"));
            transaction.send(&orders, message("output"));
            transaction.send(&topic, numbered("three", n));
            assert_eq!(held(&some), 0);
            transaction.commit().wait()
        };
        assert_fails!(commit(2), Error::Unmatched { .. });
        commit(1).unwrap();
        assert_eq!(drain(&world.interrupt()), ["output"]);
        assert_eq!(drain(&world.queue("news/some")), ["one", "two", "three"]);
    });
}

#[test]
fn a_quota_counts_what_a_transaction_sends_directly_and_through_a_topic() {
    each_way(|world| {
        let topic = news(world, defaults());
        let tight = subscribe(&topic, "tight", "", defaults().max_messages(1));
        let mut transaction = world.store.transaction();
        transaction.send(&topic, message("one"));
        transaction.send(&tight, message("two"));
        assert_fails!(transaction.commit().wait(), Error::QueueFull { .. });
        assert_eq!(held(&tight), 0);
    });
}

#[test]
fn a_transaction_makes_room_in_a_subscription_for_what_it_sends_to_the_topic() {
    each_way(|world| {
        let topic = news(world, defaults());
        let tight = subscribe(&topic, "tight", "", defaults().max_messages(1));
        send(&topic, message("one"));
        let (delivery, mut transaction) = (take(&tight), world.store.transaction());
        transaction.complete(delivery.token());
        transaction.send(&topic, message("two"));
        transaction.commit().wait().unwrap();
        assert_eq!(drain(&tight), ["two"]);
    });
}

#[test]
fn a_list_gives_one_message_to_its_queues_and_topics_or_to_none() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "all", "", defaults());
        let (orders, tight) =
            (world.create(defaults()), world.create_named("tight", defaults().max_messages(1)));
        let list = world.store.fanout([&orders, &topic, &tight]).unwrap();
        let id = list.send(message("one")).wait().unwrap().id;
        assert_fails!(list.send(message("two")).wait(), Error::QueueFull { .. });
        let list = list.skip_full();
        assert_eq!(list.send(message("three")).wait().unwrap().skipped(), ["tight"]);
        tight.delete().wait().unwrap();
        assert_fails!(list.send(message("four")).wait(), Error::QueueNotFound { .. });
        assert_eq!(bodies(&world.interrupt()), ["one", "three"]);
        assert_eq!(bodies(&world.queue("news/all")), ["one", "three"]);
        assert_eq!(words(world, id)[1..3], ["sent to a list of queues, priority 3", "copied to orders"]);
    });
}

#[test]
fn a_scheduled_send_to_a_list_waits_in_each_target_and_lives_from_its_due_time() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "some", "n = 1", defaults());
        let orders = world.create(defaults().ttl(seconds(60)));
        world.store.fanout([&orders, &topic]).unwrap().send(numbered("one", 1).delay(HOUR)).wait().unwrap();
        let orders = world.interrupt();
        assert_eq!(held(&world.queue("news/some")), 0);
        world.assert_takes(HOUR, || stats(&orders).held.ready == 1);
        await_held(&world.queue("news/some"), 1);
        world.outlast(seconds(60));
        assert_eq!(reasons(&orders.dead_letters()), [DeadLetterReason::Expired]);
    });
}

#[test]
fn a_message_that_reaches_a_queue_twice_is_kept_twice_and_its_id_means_the_earlier() {
    for by_id in [false, true] {
        each_way(|world| {
            let orders = world.create(defaults().order_by_id(by_id));
            let list = world.store.fanout([&orders, &orders]).unwrap();
            let id = list.send_batch(["one", "two"].map(message)).wait().unwrap()[0].id;
            take_id(&orders, id).settle(Settlement::release().note("earlier")).wait().unwrap();
            let orders = world.interrupt();
            assert_eq!(held(&orders), 4);
            assert_eq!(peek_id(&orders, id).note(), Some("earlier"));
            take_id(&orders, id).defer().wait().unwrap();
            assert_eq!(peek_id(&orders, id).state(), MessageState::Deferred);
            assert_eq!(words(world, id)[0], format!("Message {id} is in orders, deferred."));
            orders.remove(id).wait().unwrap();
            let orders = world.interrupt();
            assert_eq!(peek_id(&orders, id).note(), None);
            let mut rest = drain(&orders);
            rest.sort();
            assert_eq!(rest, ["one", "two", "two"]);
        });
    }
}

#[test]
fn both_arrivals_of_a_message_can_be_locked_scheduled_and_dead_lettered() {
    for by_id in [false, true] {
        each_way(|world| {
            let orders = world.create(defaults().order_by_id(by_id).max_deliveries(1));
            world.store.fanout([&orders, &orders]).unwrap().send(message("one").delay(HOUR)).wait().unwrap();
            let orders = world.interrupt();
            world.outlast(HOUR);
            let both = [take(&orders), take(&orders)];
            both.iter().rev().for_each(|delivery| delivery.abandon().wait().unwrap());
            let orders = world.interrupt();
            assert_eq!(orders.dead_letters().redrive(Redrive::all()).wait().unwrap(), 2);
            assert_eq!(drain(&world.interrupt()), ["one", "one"]);
        });
    }
}
