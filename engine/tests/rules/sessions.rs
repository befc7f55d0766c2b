//! Sessions: their order, their one receiver, and their state.

use restante::Session;

use crate::routing::*;

fn options() -> QueueOptions {
    defaults().sessions(true)
}

/// Its session is the first letter of its body.
fn part(body: &str) -> Message {
    message(body).session_id(&body[..1])
}

fn filled<const N: usize>(world: &World, options: QueueOptions, bodies: [&str; N]) -> Queue {
    let orders = world.create(options);
    bodies.iter().for_each(|body| _ = send(&orders, part(body)));
    orders
}

#[track_caller]
fn accept(queue: &Queue, id: &str) -> Session {
    queue.accept_session("worker", id, Receive::new()).wait().unwrap()
}

#[track_caller]
fn accept_next(queue: &Queue) -> Option<Session> {
    queue.accept_next_session("worker", NOW).wait().unwrap()
}

#[track_caller]
fn finish(session: &Session) -> Vec<String> {
    texts(&session.receive_batch(usize::MAX, Receive::new().delete()).wait().unwrap())
}

#[test]
fn a_session_queue_needs_session_ids_and_delivers_only_in_sessions() {
    each_way(|world| {
        let orders = world.create(options());
        assert_fails!(
            orders.send(message("none")).wait(),
            Error::Mismatch { required: Requirement::Session, .. }
        );
        let id = send(&orders, part("a1"));
        let orders = world.interrupt();
        let outsider = orders.receiver("outsider");
        assert_fails!(outsider.receive(NOW).wait(), Error::NotAllowed { .. });
        let _owner = accept(&orders, "a");
        assert!(outsider.receive_id(&orders, id, Receive::new()).wait().is_err());
        assert!(accept(&orders, "b").receive_id(&orders, id, Receive::new()).wait().is_err());
        assert_fails!(orders.set_options(defaults()).wait(), Error::NotAllowed { .. });
        let plain = world.create_named("plain", defaults());
        assert_fails!(plain.accept_session("worker", "a", Receive::new()).wait(), Error::NotAllowed { .. });
        assert_fails!(plain.accept_next_session("worker", FOR_EVER).wait(), Error::NotAllowed { .. });
    });
}

#[test]
fn a_session_is_delivered_in_arrival_order_whatever_the_priorities() {
    for by_id in [false, true] {
        each_way(|world| {
            let orders = world.create(options().order_by_id(by_id));
            send(&orders, part("a4").delay(HOUR));
            orders.send_batch([part("a1").priority(0), part("b1"), part("a2").priority(9)]).wait().unwrap();
            send(&world.interrupt(), part("a3").priority(5));
            world.outlast(HOUR);
            let orders = world.interrupt();
            assert_eq!(stats(&orders).sessions, 2);
            assert_eq!(finish(&accept(&orders, "a")), ["a1", "a2", "a3", "a4"]);
            assert_eq!(stats(&orders).sessions, 1);
        });
    }
}

#[test]
fn the_next_session_is_the_free_one_whose_waiting_message_is_oldest() {
    each_way(|world| {
        let orders = filled(world, options(), ["a1", "b1", "c1", "a2"]);
        let first = accept_next(&orders).unwrap();
        next(&first).complete().wait().unwrap();
        first.close().wait().unwrap();
        let orders = world.interrupt();
        assert_eq!(text(&orders.peek().wait().unwrap().unwrap()), "b1");
        let sessions = [(); 3].map(|()| accept_next(&orders).unwrap());
        assert_eq!(sessions.each_ref().map(Session::id), ["b", "c", "a"]);
        assert!(accept_next(&orders).is_none());
    });
}

#[test]
fn the_holder_alone_gets_present_and_future_messages_until_it_closes() {
    each_way_without_restart(|world| {
        let orders = world.create(options());
        let session = accept(&orders, "a");
        let (mut own, mut rival) = (session.receive(FOR_EVER), orders.accept_next_session("rival", FOR_EVER));
        let refused = orders.accept_session("rival", "a", Receive::new()).wait();
        assert_fails!(refused, Error::SessionLocked { holder, .. } if holder == "worker");
        assert!(is_waiting(&mut own));
        send(&orders, part("a1"));
        outcome(own).unwrap().unwrap().complete().wait().unwrap();
        send(&orders, part("a2"));
        let _locked = next(&session);
        world.interrupt();
        assert!(is_waiting(&mut rival));
        session.close().wait().unwrap();
        let again = next(&outcome(rival).unwrap().unwrap());
        assert_eq!((&*text(&again), again.delivery_count()), ("a2", 1));
    });
}

#[test]
fn waiting_accepts_are_served_in_turn_or_time_out() {
    each_way_without_restart(|world| {
        let orders = world.create(options());
        let [first, second, mut third] = [(); 3].map(|()| orders.accept_next_session("worker", HOUR));
        orders.send_batch(["a1", "a2", "b1"].map(part)).wait().unwrap();
        let sessions = [first, second].map(|accept| outcome(accept).unwrap().unwrap());
        assert_eq!(sessions.each_ref().map(Session::id), ["a", "b"]);
        assert!(is_waiting(&mut third));
        sessions.iter().for_each(|session| drop(finish(session)));
        world.outlast(HOUR);
        assert!(outcome(third).unwrap().is_none());
    });
}

#[test]
fn an_accept_that_is_dropped_holds_no_session() {
    each_way_without_restart(|world| {
        let orders = world.create(options());
        let served = orders.accept_next_session("gone", FOR_EVER);
        send(&orders, part("a1"));
        drop(served);
        drop(orders.accept_session("gone", "a", Receive::new()));
        assert_eq!(outcome(orders.accept_next_session("worker", FOR_EVER)).unwrap().unwrap().id(), "a");
    });
}

#[test]
fn a_session_whose_lock_ends_goes_to_the_next_receiver_with_a_failed_delivery() {
    each_way_without_restart(|world| {
        let orders = filled(world, options(), ["a1"]);
        let session = accept(&orders, "a");
        let delivery = next(&session);
        let (own, mut rival) = (session.receive(FOR_EVER), orders.accept_next_session("rival", FOR_EVER));
        world.clock.advance(seconds(50));
        session.renew().wait().unwrap();
        world.clock.advance(seconds(59));
        assert!(is_waiting(&mut rival));
        world.outlast(seconds(1));
        assert_fails!(outcome(own), Error::SessionLost { .. });
        assert_fails!(session.renew().wait(), Error::SessionLost { .. });
        assert_fails!(session.set_state(Some(b"late")).wait(), Error::SessionLost { .. });
        assert_fails!(delivery.complete().wait(), Error::LockLost { still_held: true, .. });
        let heir = outcome(rival).unwrap().unwrap();
        drop((session, delivery));
        let again = next(&heir);
        assert_eq!(again.delivery_count(), 2);
        assert!(words(world, again.id()).contains(&"lock expired".to_owned()));
        assert_fails!(
            orders.accept_session("third", "a", Receive::new()).wait(),
            Error::SessionLocked { .. }
        );
    });
}

#[test]
fn a_restart_frees_sessions_and_keeps_their_order() {
    each_restart(|world| {
        let session = accept(&filled(world, options(), ["a1", "a2", "b1", "a3"]), "a");
        let _locked = (next(&session), next(&session));
        assert_eq!(finish(&accept_next(&world.interrupt()).unwrap()), ["a1", "a2", "a3"]);
    });
}

#[test]
fn an_abandoned_message_is_the_next_in_its_session() {
    each_way(|world| {
        let session = accept(&filled(world, options(), ["a1", "a2"]), "a");
        next(&session).settle(Settlement::abandon().priority(0)).wait().unwrap();
        session.close().wait().unwrap();
        assert_eq!(finish(&accept(&world.interrupt(), "a")), ["a1", "a2"]);
    });
}

#[test]
fn a_back_off_holds_up_its_whole_session_and_no_other() {
    each_way(|world| {
        let session = accept(&filled(world, options().backoff(seconds(30)), ["a1", "a2", "b1"]), "a");
        next(&session).abandon().wait().unwrap();
        assert_eq!(finish(&session), NOTHING);
        session.close().wait().unwrap();
        let orders = world.interrupt();
        assert_eq!(finish(&accept_next(&orders).unwrap()), ["b1"]);
        assert!(accept_next(&orders).is_none());
        let session = accept(&orders, "a");
        let mut waiting = session.receive_batch(9, FOR_EVER);
        assert!(is_waiting(&mut waiting));
        world.outlast(seconds(30));
        assert_eq!(texts(&outcome(waiting).unwrap()), ["a1", "a2"]);
    });
}

#[test]
fn a_session_goes_on_when_the_message_that_holds_it_up_is_removed_or_expires() {
    each_way_without_restart(|world| {
        let orders = world.create(options().backoff(HOUR));
        let ids = [part("a1"), part("a2").ttl(seconds(10)), part("a3")].map(|part| send(&orders, part));
        let session = accept(&orders, "a");
        next(&session).abandon().wait().unwrap();
        let waiting = session.receive(FOR_EVER);
        orders.remove(ids[0]).wait().unwrap();
        outcome(waiting).unwrap().unwrap().abandon().wait().unwrap();
        let waiting = session.receive(FOR_EVER);
        world.outlast(seconds(10));
        assert_eq!(outcome(waiting).unwrap().unwrap().id(), ids[2]);
    });
}

#[test]
fn a_pause_holds_up_accepts_and_receives_until_it_ends() {
    each_way_without_restart(|world| {
        let orders = filled(world, options(), ["a1", "b1"]);
        let session = accept(&orders, "a");
        orders.pause_deliveries(seconds(10)).wait().unwrap();
        let (mut own, mut other) = (session.receive(FOR_EVER), orders.accept_next_session("other", FOR_EVER));
        assert!(is_waiting(&mut own) && is_waiting(&mut other));
        world.outlast(seconds(10));
        assert_eq!(text(&outcome(own).unwrap().unwrap()), "a1");
        assert_eq!(outcome(other).unwrap().unwrap().id(), "b");
    });
}

#[test]
fn a_deferred_or_redriven_message_belongs_to_its_session() {
    each_way(|world| {
        let session = accept(&filled(world, options(), ["a1", "a2", "a3"]), "a");
        next(&session).dead_letter("bad", "").wait().unwrap();
        let deferred = next(&session);
        deferred.defer().wait().unwrap();
        session.close().wait().unwrap();
        let orders = world.interrupt();
        orders.dead_letters().redrive(Redrive::all()).wait().unwrap();
        let session = accept(&orders, "a");
        assert_eq!(finish(&session), ["a3", "a1"]);
        assert_eq!(text(&session.receive_id(&orders, deferred.id(), Receive::new()).wait().unwrap()), "a2");
    });
}

#[test]
fn a_subscription_uses_sessions_also_for_what_its_filter_had_dead_lettered() {
    each_way(|world| {
        let topic = news(world, defaults());
        subscribe(&topic, "carts", "1 / n = 1", options());
        assert_fails!(topic.send(numbered("none", 1)).wait(), Error::Mismatch { .. });
        let parts = [("a0", 0), ("a1", 1), ("b1", 1), ("a2", 1)].map(|(body, n)| part(body).property("n", n));
        topic.send_batch(parts).wait().unwrap();
        world.interrupt_store();
        let carts = world.queue("news/carts");
        carts.dead_letters().redrive(Redrive::all()).wait().unwrap();
        assert_eq!(finish(&accept_next(&carts).unwrap()), ["a1", "a2", "a0"]);
    });
}

#[test]
fn a_dead_letter_of_a_plain_queue_can_be_redriven_into_its_session() {
    each_way(|world| {
        let (orders, plain) = (world.create(options()), world.create_named("plain", defaults()));
        send(&plain, part("a1"));
        settle(&plain, Settlement::dead_letter("bad", ""));
        plain.dead_letters().redrive(Redrive::all().to("orders")).wait().unwrap();
        assert_eq!(finish(&accept(&orders, "a")), ["a1"]);
    });
}

#[test]
fn a_purge_leaves_a_session_held_and_a_delete_ends_it() {
    each_way_without_restart(|world| {
        let orders = filled(world, options().backoff(HOUR), ["a1", "a2", "b1"]);
        let session = accept(&orders, "a");
        let (failed, locked) = (next(&session), next(&session));
        failed.abandon().wait().unwrap();
        let waiting = session.receive(FOR_EVER);
        assert_eq!(orders.purge().wait().unwrap(), 3);
        assert_fails!(locked.complete().wait(), Error::LockLost { still_held: false, .. });
        let rival = orders.accept_next_session("rival", FOR_EVER);
        send(&orders, part("a3"));
        assert_eq!(text(&outcome(waiting).unwrap().unwrap()), "a3");
        let waiting = session.receive(FOR_EVER);
        orders.delete().wait().unwrap();
        assert_fails!(outcome(waiting), Error::QueueNotFound { .. });
        assert_fails!(outcome(rival), Error::QueueNotFound { .. });
        assert_fails!(session.set_state(Some(b"late")).wait(), Error::QueueNotFound { .. });
        world.outlast(HOUR);
    });
}

#[test]
fn the_state_of_a_session_outlives_its_messages_and_is_set_with_a_transaction() {
    each_way(|world| {
        let session = accept(&filled(world, options(), ["a1"]), "a");
        let (delivery, mut transaction) = (next(&session), world.store.transaction());
        transaction.set_session_state(&session, Some(b"aborted"));
        transaction.abort().wait().unwrap();
        assert_eq!(session.state().wait().unwrap(), None);
        let mut transaction = world.store.transaction();
        transaction.complete(delivery.token());
        transaction.set_session_state(&session, Some(b"paid"));
        transaction.commit().wait().unwrap();
        session.close().wait().unwrap();

        let orders = world.interrupt();
        let state = |queue: &Queue, id| accept(queue, id).state().wait().unwrap();
        assert_eq!((held(&orders), state(&orders, "a"), state(&orders, "b")), (0, Some("paid".into()), None));
        assert_eq!(world.store.keys().get("a").wait().unwrap(), None);
        orders.delete().wait().unwrap();
        assert_eq!(state(&world.create(options()), "a"), None);
    });
}
