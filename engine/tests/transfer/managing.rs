//! Nothing that is done to the outgoing and incoming queues may make a message enter twice, or a receipt untrue.

use restante::Verdict::{Accepted, Received, Refused};

use crate::support::*;

#[test]
fn a_messages_own_lock_does_not_delay_its_envelope() {
    let pair = Pair::new(Way::Plain);
    pair.send("orders", message("a").lock(DAY));
    pair.envelopes();
    pair.outlast(30 * SECOND);
    assert_eq!(pair.carry(), [Accepted]);
}

#[test]
fn a_handle_to_a_queue_on_another_machine_cannot_discard_what_waits_for_the_others() {
    let pair = Pair::new(Way::Plain);
    let (id, other) = (pair.send("orders", message("a")), pair.outgoing.to("other").unwrap());
    let counting =
        [other.purge(), other.delete(), other.make_first_ready(1)].map(|call| call.wait().map(drop));
    let plain = [other.remove(id), other.pause_sends(DAY)].map(Pending::wait);
    assert!(counting.iter().chain(&plain).all(|result| matches!(result, Err(Error::NotAllowed { .. }))));
    assert_eq!(pair.carry(), [Accepted]);
}

#[test]
fn what_awaits_the_last_word_cannot_be_made_ready_or_received() {
    let pair = Pair::new(Way::Plain);
    let id = pair.commit("orders", message("a"));
    pair.carry();
    let incoming = pair.depot.queue(&pair.incoming_stats().name);
    let id_there = pair.orders().peek().wait().unwrap().unwrap().id();
    for (queue, id) in [(pair.outgoing.queue(), id), (&incoming, id_there)] {
        assert!(queue.make_ready(id).wait().is_err(), "{queue:?}");
        assert!(queue.receiver("worker").receive_id(queue, id, Receive::new()).wait().is_err(), "{queue:?}");
    }
    assert_eq!((pair.carry(), pair.carry_back()), (vec![], vec![]));
}

#[test]
fn only_the_broker_takes_from_an_outgoing_queue() {
    let pair = Pair::new(Way::Plain);
    let (queue, id) = (pair.outgoing.queue(), pair.send("orders", message("a")));
    assert!(queue.receiver("worker").receive(NOW).wait().is_err());
    assert!(queue.receiver("worker").receive_id(queue, id, Receive::new()).wait().is_err());
}

#[test]
fn no_option_of_the_outgoing_queue_makes_a_message_enter_twice_or_out_of_order() {
    let changes: [fn(QueueOptions) -> QueueOptions; 6] = [
        |options| options.backoff(SECOND),
        |options| options.max_deliveries(1),
        |options| options.order_by_id(true),
        |options| options.sessions(true),
        |options| options.forward_to("local"),
        |options| options.lock(SECOND),
    ];
    for change in changes {
        let pair = Pair::new(Way::Plain);
        pair.shop.create("local", QueueOptions::new());
        let options = change(pair.outgoing.queue().options().unwrap());
        // It may as well refuse the change.
        println!("{options:?}: {:?}", pair.outgoing.queue().set_options(options.clone()).wait());
        pair.commit("orders", message("a"));
        pair.commit("orders", message("b"));
        pair.accept(&pair.envelopes());
        pair.outlast(MINUTE);
        pair.outlast(MINUTE);
        assert_eq!(pair.carry(), [Accepted; 2]);
        assert_eq!(drain(&pair.orders()), ["a", "b"]);
    }
}

#[test]
fn a_message_cannot_enter_an_outgoing_queue_without_a_destination() {
    let pair = Pair::new(Way::Plain);
    assert!(pair.outgoing.queue().send(message("a")).wait().is_err());
    let local = pair.shop.create("local", QueueOptions::new());
    send(&local, message("b"));
    take(&local).dead_letter("bad", "").wait().unwrap();
    assert!(local.dead_letters().redrive(Redrive::all().to("$outgoing/depot")).wait().is_err());
    assert_eq!(pair.outgoing_stats().entered, 0);
}

#[test]
fn a_purge_of_the_incoming_queue_does_not_forget_what_has_come() {
    each_way(|pair| {
        pair.send("orders", message("a"));
        let envelopes = pair.envelopes();
        pair.accept(&envelopes);
        pair.depot.queue(&pair.incoming_stats().name).purge().wait().unwrap();
        pair.interrupt();
        pair.accept(&envelopes);
        assert_eq!(bodies(&pair.orders()), ["a"]);
    });
}

#[test]
fn a_purge_of_the_outgoing_queue_holds_up_no_later_message() {
    each_way(|pair| {
        pair.commit("orders", message("arrived"));
        pair.carry();
        pair.commit("orders", message("purged"));
        pair.envelopes();
        assert_eq!(pair.outgoing.queue().purge().wait().unwrap(), 2);
        pair.commit("orders", message("later"));
        pair.interrupt();
        assert_eq!(pair.carry(), [Accepted]);
        assert_eq!(drain(&pair.orders()), ["arrived", "later"]);
        assert_eq!(pair.carry_back(), [Received; 2]);
        pair.assert_settled();
    });
}

#[test]
fn nothing_goes_out_while_deliveries_are_paused() {
    each_way(|pair| {
        pair.outgoing.queue().pause_deliveries(MINUTE).wait().unwrap();
        pair.send("orders", message("a"));
        pair.interrupt();
        assert_eq!(pair.carry(), []);
        pair.outlast(MINUTE);
        assert_eq!(pair.carry(), [Accepted]);
    });
}

#[test]
fn a_message_that_is_too_large_for_the_other_store_is_refused() {
    let pair = Pair::new(Way::Plain);
    let options = Options::new().max_message_bytes(1000).clock(pair.clock.clone());
    let small = restante::simulation::open(&options, &restante::simulation::SimulatedDisk::new(0)).unwrap();
    small.set_transfer_options(TransferOptions::new().names(["depot"])).wait().unwrap();
    small.create_queue("orders", QueueOptions::new()).wait().unwrap();
    pair.commit("orders", Message::new(vec![0; 2000]));
    pair.commit("orders", message("a"));
    let receipts = small.accept(pair.envelopes()).wait().unwrap();
    assert_eq!(verdicts(&receipts), [Refused(Refusal::LimitExceeded), Accepted]);
}

#[test]
fn a_purge_at_an_idle_destination_wakes_the_broker_that_waits_for_receipts() {
    let folder = tempfile::tempdir().unwrap();
    let [shop, depot] =
        ["shop", "depot"].map(|name| restante::Store::open(folder.path().join(name)).unwrap());
    depot.set_transfer_options(restante::TransferOptions::new().check_names(false)).wait().unwrap();
    let orders = depot.create_queue("orders", restante::QueueOptions::new()).wait().unwrap();
    let (outgoing, mut transaction) = (shop.outgoing("depot").wait().unwrap(), shop.transaction());
    transaction.send(&outgoing.to("orders").unwrap(), message("purged"));
    transaction.commit().wait().unwrap();
    depot.accept(outgoing.take(1, NOW).wait().unwrap()).wait().unwrap();
    let waiting = depot.incoming(shop.uuid()).wait().unwrap().take(1, MINUTE);
    orders.purge().wait().unwrap();
    assert_eq!(
        verdicts(&waiting.wait().unwrap()),
        [restante::Verdict::NotReceived(restante::Refusal::Purged)]
    );
}
