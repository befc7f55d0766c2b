//! Triggers. A last message that comes behind all others shows that nothing else was handled.

use std::assert_matches;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use restante::{HandlerResult, Transaction, Trigger, TriggerOptions};

use crate::routing::*;

/// A running trigger named "watch", and the bodies that its handler was called with.
struct Watch {
    trigger: Trigger,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Watch {
    fn new(queue: &Queue, options: TriggerOptions) -> Watch {
        Watch::with(queue, options, |_, _| Ok(()))
    }

    fn with(
        queue: &Queue,
        options: TriggerOptions,
        handler: impl Fn(&StoredMessage, &mut Transaction) -> HandlerResult + Send + Sync + 'static,
    ) -> Watch {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&calls);
        let trigger = queue.trigger("watch", options, move |message, transaction| {
            log.lock().unwrap().push(text(message));
            handler(message, transaction)
        });
        Watch { trigger: trigger.unwrap(), calls }
    }

    /// Its calls for bodies that begin with "slow" last until the sender is dropped.
    fn stalling(queue: &Queue, options: TriggerOptions) -> (Watch, mpsc::Sender<()>) {
        let (brake, released) = mpsc::channel();
        let released = Mutex::new(released);
        let watch = Watch::with(queue, options, move |message, _| {
            if message.body().starts_with(b"slow") {
                let _ = released.lock().unwrap().recv();
            }
            Ok(())
        });
        (watch, brake)
    }

    #[track_caller]
    fn calls(&self, at_least: usize) -> Vec<String> {
        eventually(|| self.calls.lock().unwrap().len() >= at_least);
        self.calls.lock().unwrap().clone()
    }
}

fn peek() -> TriggerOptions {
    TriggerOptions::peek().serialized()
}

fn retrieve() -> TriggerOptions {
    TriggerOptions::retrieve().serialized()
}

#[test]
fn a_peek_trigger_runs_for_what_matches_old_and_new_and_changes_nothing() {
    each_way(|world| {
        world.filled(defaults(), ["tea", "milk"]);
        let orders = world.interrupt();
        let watch = Watch::new(&orders, peek().filter(sql("sys.body LIKE '%tea%' OR n = 1")));
        orders.send_batch([numbered("two", 2), numbered("one", 1), message("more tea")]).wait().unwrap();
        assert_eq!(watch.calls(3), ["tea", "one", "more tea"]);
        assert_eq!((stats(&orders).held.ready, take(&orders).delivery_count()), (5, 1));
    });
}

#[test]
fn a_failure_in_peek_mode_is_reported_and_not_tried_again() {
    each_way_without_restart(|world| {
        let (orders, _) = world.filled(defaults(), ["error", "panic"]);
        let out = world.create_named("out", defaults());
        let target = out.clone();
        let watch = Watch::with(
            &orders,
            peek().filter(sql("n IS NULL OR 1 / n = 1")),
            move |message, transaction| {
                transaction.send(&target, message.to_message());
                match &*text(message) {
                    "error" => Err("no luck".into()),
                    "panic" => panic!("at sea"),
                    _ => Ok(()),
                }
            },
        );
        orders.send_batch([numbered("zero", 0), message("last")]).wait().unwrap();
        await_held(&out, 1);
        assert_eq!((watch.calls(3).len(), held(&orders)), (3, 4));
        let reports = [
            "trigger \"watch\" failed on message 1: no luck",
            "trigger \"watch\" failed on message 2: its handler panicked: at sea",
            "trigger \"watch\" failed on message 3: its filter failed: division by zero",
        ];
        assert_eq!(world.take_reports(), reports);
    });
}

#[test]
fn a_retrieve_trigger_removes_what_matches_together_with_its_sends() {
    each_way(|world| {
        let (orders, [id, ..]) = world.filled(defaults().journal(true), ["tea", "milk", "tea too"]);
        let topic = news(world, defaults());
        let all = subscribe(&topic, "all", "", defaults());
        let _watch = Watch::with(
            &orders,
            retrieve().filter(sql("sys.body LIKE 'tea%'")),
            move |order, transaction| {
                transaction.send(&topic, order.to_message());
                Ok(())
            },
        );
        await_held(&all, 2);
        let orders = world.interrupt();
        assert_eq!(drain(&world.queue("news/all")), ["tea", "tea too"]);
        assert_eq!((&*text(&take(&orders)), held(&orders.journal())), ("milk", 2));
        assert_eq!(words(world, id)[2], "delivered to watch (1st delivery)");
    });
}

#[test]
fn a_failure_in_retrieve_mode_is_a_failed_delivery_and_is_tried_again() {
    each_way_without_restart(|world| {
        let (orders, _) = world.filled(defaults().max_deliveries(3), ["poison", "flaky", "last"]);
        let out = world.create_named("out", defaults());
        let target = out.clone();
        let watch = Watch::with(&orders, retrieve(), move |message, transaction| {
            transaction.send(&target, message.to_message());
            match (&*text(message), message.failed_deliveries()) {
                ("poison", _) => panic!("at sea"),
                ("flaky", 0) => Err("no luck".into()),
                _ => Ok(()),
            }
        });
        await_held(&out, 2);
        assert_eq!(watch.calls(6), ["poison", "poison", "poison", "flaky", "flaky", "last"]);
        assert_eq!((bodies(&orders.dead_letters()), held(&orders)), (vec!["poison".to_owned()], 0));
        assert_eq!(world.take_reports().len(), 4);
    });
}

#[test]
fn a_retrieve_trigger_tries_again_after_a_back_off_and_a_restart() {
    each_way(|world| {
        let (orders, _) = world.filled(defaults().backoff(HOUR), ["flaky"]);
        let watch = Watch::with(&orders, retrieve(), |_, _| Err("no luck".into()));
        eventually(|| stats(&orders).held.scheduled == 1);
        drop(watch);
        assert_eq!(world.take_reports().len(), 1);
        let orders = world.interrupt();
        let _watch = Watch::new(&orders, retrieve());
        world.outlast(HOUR);
        eventually(|| stats(&orders).left.completed == 1);
    });
}

#[test]
fn a_trigger_hides_nothing_that_it_has_not_taken() {
    each_way_without_restart(|world| {
        let (orders, _) = world.filled(defaults(), ["slow", "two", "three"]);
        let (watch, brake) = Watch::stalling(&orders, retrieve());
        watch.calls(1);
        let two = take(&orders);
        assert_eq!(text(&two), "two");
        drop(brake);
        assert_eq!(watch.calls(2), ["slow", "three"]);
        two.abandon().wait().unwrap();
        // It asks again for one that was locked after a while on the store's clock.
        eventually(|| {
            world.clock.advance(TICK);
            held(&orders) == 0
        });
        assert_eq!(watch.calls(3), ["slow", "three", "two"]);
    });
}

/// Waits until a trigger with one worker has nothing to do.
fn await_rest(queue: &Queue) {
    eventually(|| {
        queue.receivers().unwrap().iter().any(|receiver| receiver.name == "watch" && receiver.waiting)
    });
}

#[test]
fn a_retrieve_trigger_does_not_poll_for_a_message_that_is_held_back() {
    for is_paused in [false, true] {
        in_ways(&[Way::Compaction], |world| {
            let (orders, _) = world.filled(defaults().lock(FOR_EVER), ["slow", "two"]);
            let (watch, brake) = Watch::stalling(&orders, retrieve());
            watch.calls(1);
            let locked = (!is_paused).then(|| take(&orders));
            orders.pause_deliveries(if is_paused { FOR_EVER } else { NOW }).wait().unwrap();
            drop(brake);
            await_rest(&orders);
            // Each try reads the message, since there is no cache.
            let reads = world.gates.reads.passes();
            for _ in 0..50 {
                world.outlast(seconds(1));
                stats(&orders);
                await_rest(&orders);
            }
            assert!(world.gates.reads.passes() - reads < 5, "{}", world.gates.reads.passes() - reads);

            locked.map_or_else(|| orders.resume_deliveries(), |locked| locked.release()).wait().unwrap();
            eventually(|| {
                world.outlast(seconds(1));
                held(&orders) == 0
            });
            assert_eq!(watch.calls(2), ["slow", "two"]);
        });
    }
}

#[test]
fn a_message_whose_deliveries_nothing_limits_is_tried_ever_more_seldom() {
    in_ways(&[Way::Plain], |world| {
        let (orders, _) = world.filled(defaults(), ["poison"]);
        settle(&orders, Settlement::dead_letter("bad", ""));
        let (clock, (tried, tries)) = (world.clock.clone(), mpsc::channel());
        let watch = Watch::with(&orders.dead_letters(), TriggerOptions::retrieve(), move |_, _| {
            tried.send(clock.now())?;
            Err("no luck".into())
        });
        assert_eq!(watch.calls(10).len(), 10);
        eventually(|| {
            world.clock.advance(Duration::from_millis(50));
            watch.calls(10).len() >= 16
        });
        drop(watch);
        let times = Vec::from_iter(tries.try_iter());
        for (pauses, pair) in times[9..16].windows(2).enumerate() {
            assert!(pair[1] >= pair[0] + Duration::from_millis(100 << pauses), "{times:?}");
        }
        assert_eq!((world.take_reports().len(), stats(&orders.dead_letters()).held.ready), (times.len(), 1));
    });
}

#[test]
fn a_peek_trigger_sees_a_message_that_backs_off_in_its_session() {
    each_way(|world| {
        let orders = world.create(defaults().sessions(true).backoff(HOUR));
        orders.send_batch(["one", "two"].map(|body| message(body).session_id("ada"))).wait().unwrap();
        let session = orders.accept_session("worker", "ada", Receive::new()).wait().unwrap();
        next(&session).abandon().wait().unwrap();
        drop(session);
        let orders = world.interrupt();
        let watch = Watch::new(&orders, peek());
        assert_eq!(watch.calls(2), ["one", "two"]);
        world.outlast(HOUR);
        send(&orders, message("last").session_id("ada"));
        assert_eq!(watch.calls(3), ["one", "two", "last"]);
    });
}

#[test]
fn what_a_peek_trigger_has_committed_is_not_repeated_after_a_crash() {
    const MESSAGES: usize = 300;
    in_ways(&[Way::PowerCut], |world| {
        let orders = world.create(defaults());
        world.create_named("out", defaults());
        orders.send_batch((0..MESSAGES).map(|n| message(&format!("{n:03}")))).wait().unwrap();
        for goal in [20, 40, 60, 80, MESSAGES as u64] {
            let (out, target) = (world.queue("out"), world.queue("out"));
            let _watch =
                Watch::with(&world.queue("orders"), TriggerOptions::peek(), move |message, transaction| {
                    transaction.send(&target, message.to_message());
                    Ok(())
                });
            eventually(|| held(&out) >= goal);
            world.interrupt_store();
        }
        let mut copies = bodies(&world.queue("out"));
        copies.sort();
        assert_eq!(copies, bodies(&world.queue("orders")));
    });
}

#[test]
fn a_trigger_tests_each_arrival_once_even_if_it_cuts_in_or_comes_back() {
    each_way(|world| {
        let orders = world.create(defaults());
        orders
            .send_batch([message("1").priority(5), message("2").priority(5), message("3"), message("4")])
            .wait()
            .unwrap();
        let watch = Watch::new(&orders, peek());
        watch.calls(4);
        send(&orders, message("5").priority(4));
        settle(&orders, Settlement::abandon());
        settle(&orders, Settlement::release().priority(1));
        send(&orders, message("6").priority(0));
        assert_eq!(watch.calls(6), ["1", "2", "3", "4", "5", "6"]);
        drop(watch);

        let orders = world.interrupt();
        orders.send_batch([message("7").priority(9), message("8").priority(0)]).wait().unwrap();
        assert_eq!(Watch::new(&orders, peek()).calls(2), ["7", "8"]);
        assert_eq!(
            Watch::new(&orders, peek().start_over()).calls(8),
            ["7", "2", "5", "3", "4", "1", "6", "8"]
        );
    });
}

#[test]
fn a_trigger_sees_scheduled_messages_when_due_and_those_that_a_waiting_receiver_takes() {
    each_way_without_restart(|world| {
        let orders = world.create(defaults());
        let (watch, receiver) = (Watch::new(&orders, peek()), orders.receiver("worker"));
        send(&orders, message("later").delay(seconds(10)));
        let waiting = receiver.receive(FOR_EVER);
        send(&orders, message("now"));
        let _locked = outcome(waiting).unwrap();
        assert_eq!(watch.calls(1), ["now"]);
        world.outlast(seconds(10));
        assert_eq!(watch.calls(2), ["now", "later"]);
    });
}

#[test]
fn closing_the_store_stops_a_trigger_and_keeps_its_progress() {
    in_ways(&[Way::Reopen], |world| {
        let watch = Watch::new(&world.filled(defaults(), ["one", "two"]).0, TriggerOptions::peek());
        watch.calls(2);
        let orders = world.interrupt();
        assert!(!watch.trigger.is_running());
        send(&orders, message("three"));
        assert_eq!(Watch::new(&orders, peek()).calls(1), ["three"]);
    });
}

#[test]
fn after_a_crash_the_call_that_was_under_way_repeats() {
    for options in [peek(), retrieve()] {
        in_ways(&[Way::PowerCut], |world| {
            let (orders, _) = world.filled(defaults(), ["one", "two"]);
            Watch::new(&orders, options.clone()).calls(2);
            orders.send_batch(["slow", "last"].map(message)).wait().unwrap();
            let (watch, brake) = Watch::stalling(&orders, options.clone());
            watch.calls(1);
            world.cut_power_and(|| drop(brake));
            assert_eq!(Watch::new(&world.queue("orders"), options.clone()).calls(2), ["slow", "last"]);
        });
    }
}

#[test]
fn a_serialized_trigger_takes_an_urgent_arrival_before_its_backlog() {
    for options in [peek(), retrieve()] {
        in_ways(&[Way::Plain], |world| {
            let orders = world.create(defaults());
            let backlog: Vec<String> = (0..700).map(|n| n.to_string()).collect();
            send(&orders, message("slow"));
            orders.send_batch(backlog.iter().map(|body| message(body))).wait().unwrap();
            let (watch, brake) = Watch::stalling(&orders, options.clone());
            watch.calls(1);
            orders.send_batch(["a", "b", "c"].map(|body| message(body).priority(9))).wait().unwrap();
            drop(brake);
            let calls = watch.calls(704);
            assert_eq!(calls[..4], ["slow", "a", "b", "c"]);
            assert_eq!(calls[4..], backlog);
        });
    }
}

#[test]
fn a_trigger_handles_several_messages_at_once_up_to_its_limit() {
    each_way_without_restart(|world| {
        let orders = world.create(defaults());
        let (watch, brake) = Watch::stalling(&orders, TriggerOptions::retrieve().concurrency(3));
        (0..8).for_each(|n| _ = send(&orders, message(&format!("slow {n}"))));
        watch.calls(3);
        world.interrupt();
        assert_eq!((watch.calls(3).len(), stats(&orders).held.locked), (3, 3));
        drop(brake);
        eventually(|| held(&orders) == 0);
        assert_eq!(watch.calls(8).len(), 8);
    });
}

#[test]
fn a_trigger_has_its_name_to_itself_and_stops_with_its_queue() {
    each_way_without_restart(|world| {
        let orders = world.create(defaults());
        let watch = Watch::new(&orders, TriggerOptions::peek());
        assert_fails!(orders.trigger("watch", peek(), |_, _| Ok(())), Error::NotAllowed { .. });
        orders.delete().wait().unwrap();
        eventually(|| !watch.trigger.is_running());
        drop(watch);
        assert_eq!(world.take_reports(), ["there is no queue named \"orders\"; create it first"]);
    });
}

/// A trigger whose handler sends each message on to `target`.
fn copying(queue: &Queue, options: TriggerOptions, target: &Queue) -> Watch {
    let target = target.clone();
    Watch::with(queue, options, move |message, transaction| {
        transaction.send(&target, message.to_message());
        Ok(())
    })
}

#[test]
fn a_full_or_paused_target_is_no_failure_and_a_serialized_trigger_keeps_its_order() {
    for (options, is_paused) in [(peek(), false), (peek(), true), (retrieve(), false), (retrieve(), true)] {
        in_ways(&[Way::Plain], |world| {
            let (orders, _) = world.filled(defaults().max_deliveries(1), ["one", "two"]);
            let out = world.create_named("out", defaults().max_messages(if is_paused { 9 } else { 1 }));
            send(&out, message("filler"));
            out.pause_sends(if is_paused { FOR_EVER } else { NOW }).wait().unwrap();
            let watch = copying(&orders, options.clone(), &out);
            assert_eq!(watch.calls(2)[..2], ["one", "one"]);
            out.set_options(defaults()).wait().and(out.resume_sends().wait()).unwrap();
            await_held(&out, 3);
            drop(watch);
            assert_eq!(drain(&out), ["filler", "one", "two"]);
            assert_eq!(stats(&orders).failed_deliveries, 0);
            assert!(world.take_reports().iter().all(|report| report.contains("queue \"out\"")));
        });
    }
}

#[test]
fn a_send_that_is_larger_than_its_targets_quota_is_a_failure_and_holds_up_nothing() {
    for options in [peek(), retrieve()] {
        let world = World::new(Way::Plain);
        let (orders, _) = world.filled(defaults().max_deliveries(1), ["far too long", "two"]);
        let out = world.create_named("out", defaults().max_bytes(5));
        let watch = copying(&orders, options, &out);
        await_held(&out, 1);
        assert_eq!(watch.calls(2), ["far too long", "two"]);
        drop(watch);
        assert_matches!(&world.take_reports()[..], [report] if report.contains("send less at once"));
    }
}

#[test]
fn a_store_at_the_limit_of_its_state_is_no_failure_of_a_handler() {
    let world = World::with(Way::Plain, Options::new().max_state_bytes(20_000));
    let (orders, _) = world.filled(defaults(), ["one"]);
    let [out, ballast] = ["out", "ballast"].map(|name| world.create_named(name, defaults()));
    while ballast.send_batch((0..500).map(|bytes| Message::new(vec![0; bytes % 7]))).wait().is_ok() {}
    let watch = copying(&orders, peek(), &out);
    watch.calls(2);
    ballast.purge().wait().unwrap();
    await_held(&out, 1);
}

#[test]
fn a_serialized_trigger_keeps_its_order_across_a_pause_of_deliveries() {
    in_ways(&[Way::Plain], |world| {
        let (orders, _) = world.filled(defaults(), ["slow", "two", "three"]);
        let (watch, brake) = Watch::stalling(&orders, retrieve());
        watch.calls(1);
        orders.pause_deliveries(FOR_EVER).wait().unwrap();
        drop(brake);
        await_rest(&orders);
        send(&orders, message("four"));
        orders.resume_deliveries().wait().unwrap();
        assert_eq!(watch.calls(4), ["slow", "two", "three", "four"]);
    });
}

#[test]
fn a_trigger_takes_on_no_more_while_ten_thousand_wait_for_another_try() {
    const MESSAGES: usize = 12_000;
    let world = World::with(Way::Plain, Options::new());
    let [orders, out] = ["orders", "out"].map(|name| world.create_named(name, defaults()));
    orders.send_batch((0..MESSAGES).map(|_| message(""))).wait().unwrap();
    out.pause_sends(FOR_EVER).wait().unwrap();
    let watch = copying(&orders, TriggerOptions::retrieve(), &out);
    watch.calls(10_000);
    await_rest(&orders);
    assert!(watch.calls(0).len() < 11_000);

    out.resume_sends().wait().unwrap();
    eventually(|| {
        world.outlast(seconds(1));
        held(&orders) == 0
    });
    assert_eq!(held(&out), MESSAGES as u64);
}
