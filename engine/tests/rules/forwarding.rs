//! Queues and subscriptions that pass their messages on.

use crate::routing::*;

fn to(target: &str) -> QueueOptions {
    defaults().forward_to(target)
}

fn stopped(queue: &Queue) -> Vec<Refusal> {
    let refusal = |reason| match reason {
        DeadLetterReason::Refused(refusal) => refusal,
        other => panic!("{other:?}"),
    };
    reasons(&queue.transfer_dead_letters()).into_iter().map(refusal).collect()
}

#[test]
fn a_message_is_forwarded_with_its_send_through_queues_and_topics() {
    each_way(|world| {
        let end = world.create_named("end", defaults());
        subscribe(&news(world, defaults()), "some", "n = 1", to("end"));
        let id = send(&world.create(to("news")), numbered("one", 1).priority(7));
        assert_eq!(held(&end), 1);
        let orders = world.interrupt();
        assert_eq!((stats(&orders).left.forwarded, peek_id(&world.queue("end"), id).priority()), (1, 7));
        let told = [
            &*format!("Message {id} is in end."),
            "sent to orders, priority 7",
            "forwarded from orders to news",
            "copied to news/some",
            "forwarded from news/some to end",
        ];
        assert_eq!(words(world, id), told);
    });
}

#[test]
fn four_hops_are_made_and_the_fifth_is_not() {
    each_way(|world| {
        let chain = [0, 1, 2, 3, 4].map(|n| world.create_named(&format!("q{n}"), to(&format!("q{}", n + 1))));
        world.create_named("q5", defaults());
        send(&chain[1], message("four"));
        let id = send(&chain[0], message("five"));
        world.interrupt_store();
        assert_eq!(drain(&world.queue("q5")), ["four"]);
        assert_eq!(stopped(&world.queue("q4")), [Refusal::TooManyHops]);
        let told =
            "stopped in q4/$transfer-deadletter (it was to go to q5, but it had been forwarded four times)";
        assert_eq!(words(world, id).last().unwrap(), told);
    });
}

#[test]
fn what_the_target_does_not_take_enters_the_transfer_dead_letters_of_the_source() {
    each_way(|world| {
        let orders = world.create(to("end"));
        send(&orders, message("missing"));
        let end = world.create_named("end", defaults().max_messages(1).require_encrypted(true));
        send(&orders, message("plain"));
        orders.send_batch(["fits", "full"].map(|body| message(body).encrypted())).wait().unwrap();
        end.pause_sends(FOR_EVER).wait().unwrap();
        send(&orders, message("paused").encrypted());
        news(world, defaults());
        orders.set_options(to("news")).wait().unwrap();
        send(&orders, message("stray"));

        let orders = world.interrupt();
        let why = [
            Refusal::QueueNotFound,
            Refusal::Mismatch,
            Refusal::QueueFull,
            Refusal::Paused,
            Refusal::Unmatched,
        ];
        assert_eq!(stopped(&orders), why);
        assert_eq!((held(&orders), held(&orders.dead_letters())), (0, 0));
        assert_eq!(drain(&world.queue("end")), ["fits"]);
    });
}

#[test]
fn a_stopped_message_goes_on_when_it_is_redriven() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "on", "", to("end"));
        subscribe(&topic, "other", "", defaults());
        send(&topic, message("one").session_id("ada"));
        world.interrupt_store();
        let end = world.create_named("end", defaults().sessions(true));
        world.queue("news/on").transfer_dead_letters().redrive(Redrive::all()).wait().unwrap();
        await_held(&end, 1);
        assert_eq!(text(&next(&end.accept_session("worker", "ada", Receive::new()).wait().unwrap())), "one");
        assert_eq!(held(&world.queue("news/other")), 1);
    });
}

#[test]
fn the_duplicate_window_and_time_to_live_of_the_target_apply() {
    each_way(|world| {
        world.create_named("end", defaults().duplicate_window(HOUR).ttl(seconds(60)));
        let orders = world.create(to("end"));
        orders.send_batch(["one", "two"].map(|body| message(body).message_id("m"))).wait().unwrap();
        send(&world.interrupt(), message("three").message_id("m"));
        let end = world.queue("end");
        assert_eq!((bodies(&end), stats(&end).duplicates), (vec!["one".to_owned()], 2));
        world.assert_takes(seconds(60), || held(&end.dead_letters()) == 1);
    });
}

#[test]
fn a_message_that_a_topic_behind_a_forward_refused_is_no_duplicate_when_redriven() {
    each_way(|world| {
        let topic = news(world, defaults().duplicate_window(HOUR));
        let orders = world.create(to("news"));
        send(&orders, message("one").message_id("m"));
        let late = subscribe(&topic, "late", "", defaults());
        orders.transfer_dead_letters().redrive(Redrive::all()).wait().unwrap();
        await_held(&late, 1);
    });
}

#[test]
fn a_scheduled_message_is_forwarded_when_it_is_due() {
    each_way(|world| {
        world.create_named("end", defaults().ttl(seconds(60)));
        send(&world.create(to("end")), message("later").delay(HOUR));
        send(&world.interrupt(), message("now").ttl(seconds(1)).discardable());
        assert_eq!(drain(&world.queue("end")), ["now"]);
        world.outlast(HOUR);
        let end = world.queue("end");
        await_held(&end, 1);
        world.assert_takes(seconds(60), || held(&end.dead_letters()) == 1);
    });
}

#[test]
fn a_queue_that_begins_to_forward_passes_on_what_it_holds_in_order() {
    each_way(|world| {
        let mut expected: Vec<String> = (0..600).map(|n| n.to_string()).collect();
        world.create_named("end", defaults());
        world.create(defaults()).send_batch(expected.iter().map(|body| message(body))).wait().unwrap();
        let orders = world.interrupt();
        orders.set_options(to("end")).wait().unwrap();
        send(&orders, message("last"));
        expected.push("last".to_owned());
        world.interrupt_store();
        await_held(&world.queue("end"), 601);
        assert_eq!(drain(&world.queue("end")), expected);
    });
}

#[test]
fn a_locked_message_is_forwarded_only_if_it_comes_back() {
    each_way_without_restart(|world| {
        let end = world.create_named("end", defaults());
        let (orders, _) = world.filled(defaults(), ["done", "back", "ready"]);
        let (done, back) = (take(&orders), take(&orders));
        orders.set_options(to("end")).wait().unwrap();
        await_held(&end, 1);
        done.complete().wait().unwrap();
        back.abandon().wait().unwrap();
        await_held(&end, 2);
        assert_eq!(drain(&end), ["ready", "back"]);
    });
}

#[test]
fn a_cycle_ends_when_the_hops_run_out() {
    each_way(|world| {
        world.create_named("other", to("orders"));
        world.create(to("other")).send_batch(["one", "two"].map(message)).wait().unwrap();
        assert_eq!(stopped(&world.interrupt()), [Refusal::TooManyHops; 2]);
    });
}

#[test]
fn a_queue_that_forwards_to_itself_stops_its_messages() {
    each_way(|world| {
        let orders = world.create(to("orders"));
        orders.send_batch(["one", "two"].map(message)).wait().unwrap();
        assert_eq!(stopped(&orders), [Refusal::TooManyHops; 2]);
        assert_eq!(held(&world.interrupt()), 0);
    });
}

#[test]
fn a_cycle_of_queues_with_long_backlogs_comes_to_rest() {
    in_ways(&[Way::PowerCut], |world| {
        let queues = [("a", "b"), ("b", "a")].map(|(name, target)| {
            let queue = world.create_named(name, to(target));
            queue.pause_deliveries(HOUR).wait().unwrap();
            queue.send_batch(vec![message("round"); 1000]).wait().unwrap();
            queue
        });
        world.outlast(HOUR);
        eventually(|| queues.iter().map(|queue| held(&queue.transfer_dead_letters())).sum::<u64>() == 2000);
        world.interrupt_store();
    });
}

#[test]
fn a_subscription_that_forwards_to_its_own_topic_comes_to_rest() {
    for by_id in [false, true] {
        each_way(|world| {
            let topic = news(world, defaults().order_by_id(by_id));
            subscribe(&topic, "back", "", to("news").order_by_id(by_id));
            subscribe(&topic, "all", "", defaults().order_by_id(by_id));
            topic.send_batch(["one", "two"].map(message)).wait().unwrap();
            world.interrupt_store();
            assert_eq!(stopped(&world.queue("news/back")), [Refusal::TooManyHops; 2]);
            assert_eq!((held(&world.queue("news")), drain(&world.queue("news/all")).len()), (0, 10));
        });
    }
}

#[test]
fn two_subscriptions_that_forward_to_one_queue_give_it_two_arrivals() {
    for (by_id, order) in [(false, ["two", "two"]), (true, ["one", "one"])] {
        each_way(|world| {
            let topic = news(world, defaults());
            world.create(defaults().order_by_id(by_id));
            let _ = ["a", "b"].map(|name| subscribe(&topic, name, "", to("orders")));
            send(&topic, message("one").delay(HOUR));
            send(&topic, message("two"));
            world.outlast(HOUR);
            await_held(&world.queue("orders"), 4);
            assert_eq!(drain(&world.interrupt())[..2], order);
        });
    }
}

#[test]
fn a_waiting_receiver_gets_nothing_from_a_queue_that_forwards() {
    each_way_without_restart(|world| {
        let end = world.create_named("end", defaults());
        let orders = world.create(defaults());
        let receiver = orders.receiver("worker");
        let _waiting = receiver.receive(FOR_EVER);
        orders.set_options(to("end")).wait().unwrap();
        send(&orders, message("later").delay(HOUR));
        world.outlast(HOUR);
        await_held(&end, 1);
    });
}

#[test]
fn a_forward_does_not_take_the_room_of_a_later_send_in_its_transaction() {
    each_way(|world| {
        let end = world.create_named("end", defaults().max_messages(1));
        let (orders, mut transaction) = (world.create(to("end")), world.store.transaction());
        transaction.send(&orders, message("forwarded"));
        transaction.send(&end, message("direct"));
        transaction.commit().wait().unwrap();
        assert_eq!(stopped(&world.interrupt()), [Refusal::QueueFull]);
        assert_eq!(bodies(&world.queue("end")), ["direct"]);
    });
}

#[test]
fn a_redrive_through_a_forward_is_not_taken_for_a_duplicate() {
    each_way(|world| {
        let end = world.create_named("end", defaults().duplicate_window(seconds(3600)));
        send(&world.create(to("end")), message("one").message_id("m"));
        settle(&end, Settlement::dead_letter("bad", ""));
        world.interrupt();
        let end = world.queue("end");
        end.dead_letters().redrive(Redrive::all().to("orders")).wait().unwrap();
        await_held(&end, 1);
    });
}

#[test]
fn a_cycle_ends_even_where_its_messages_rest_on_the_way() {
    each_way(|world| {
        let orders = world.create(defaults());
        orders.send_batch((0..600).map(|_| message("round"))).wait().unwrap();
        world.create_named("back", to("orders"));
        orders.set_options(to("back")).wait().unwrap();
        await_held(&orders.transfer_dead_letters(), 600);
        assert_eq!(stats(&orders).left.forwarded, 2 * 600);
    });
}
