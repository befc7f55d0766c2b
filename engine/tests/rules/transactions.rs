//! Transactions, and what a queue may require of its messages.

use restante::{Transaction, Transactions};

use crate::support::*;

/// Receives from "orders", sends that on to "invoices", and notes it under a key.
fn forward(world: &World) -> (Transaction, Delivery) {
    let mut transaction = world.store.transaction();
    let delivery =
        transaction.receive(&world.queue("orders").receiver("billing"), NOW).wait().unwrap().unwrap();
    transaction.send(&world.queue("invoices"), delivery.to_message());
    transaction.put("last", delivery.body());
    (transaction, delivery)
}

fn two_queues(world: &World) -> (Queue, Queue) {
    (world.filled(defaults(), ["a", "b"]).0, world.create_named("invoices", defaults()))
}

#[track_caller]
fn assert_nothing_arrived(world: &World) {
    assert_eq!(stats(&world.queue("invoices")).entered, 0);
    assert_eq!(world.store.keys().get("last").wait().unwrap(), None);
}

#[test]
fn nobody_sees_a_transaction_until_its_commit_and_then_all_of_it() {
    each_way(|world| {
        two_queues(world);
        let (transaction, _) = forward(world);
        assert_nothing_arrived(world);
        assert_eq!(transaction.commit().wait().unwrap().len(), 1);
        assert_eq!(drain(&world.interrupt()), ["b"]);
        assert_eq!(drain(&world.queue("invoices")), ["a"]);
        assert_eq!(world.store.keys().get("last").wait().unwrap().unwrap(), "a");
    });
}

#[test]
fn its_messages_are_recoverable_and_arrive_together_in_the_order_of_their_sends() {
    each_way(|world| {
        let (queue, other) = (world.create(defaults()), world.create_named("other", defaults()));
        let mut transaction = world.store.transaction();
        transaction.send(&queue, message("a").express());
        send(&queue, message("outside"));
        transaction.send(&other, message("b"));
        transaction.send(&queue, message("c"));
        let sent = transaction.commit().wait().unwrap();
        assert_eq!(Vec::from_iter(sent.iter().map(|sent| sent.id)), [2, 3, 4]);
        let queue = world.interrupt();
        assert!(peek_id(&queue, 2).is_transactional() && !peek_id(&queue, 2).is_express());
        assert_eq!(drain(&queue), ["outside", "a", "c"]);
        assert_eq!(drain(&world.queue("other")), ["b"]);
    });
}

#[test]
fn an_abort_a_drop_a_lost_lock_or_a_refusal_undoes_it_as_a_failed_delivery() {
    let endings: [fn(&World, Transaction); 4] = [
        |_, transaction| transaction.abort().wait().unwrap(),
        |_, transaction| drop(transaction),
        |world, transaction| {
            world.outlast(seconds(60));
            assert_fails!(transaction.commit().wait(), Error::LockLost { still_held: true, .. });
        },
        |_, mut transaction| {
            transaction.compare_and_set("absent", Some(b"there"), None);
            assert_fails!(transaction.commit().wait(), Error::KeyChanged { found: None, .. });
        },
    ];
    for end in endings {
        each_way(|world| {
            let (queue, _) = two_queues(world);
            let (transaction, delivery) = forward(world);
            end(world, transaction);
            assert_fails!(delivery.complete().wait(), Error::LockLost { .. });
            // This waits for the disk, which a drop does not.
            send(&queue, message("c"));
            let again = take(&world.interrupt());
            assert_eq!((text(&again), again.delivery_count()), ("a".to_owned(), 2));
            assert_nothing_arrived(world);
        });
    }
}

#[test]
fn a_restart_undoes_it() {
    each_restart(|world| {
        two_queues(world);
        let (transaction, _) = forward(world);
        let queue = world.interrupt();
        assert!(transaction.commit().wait().is_err());
        assert_eq!(drain(&queue), ["a", "b"]);
        assert_nothing_arrived(world);
    });
}

#[test]
fn a_token_from_outside_stays_valid_unless_it_is_committed() {
    let world = World::new(Way::Plain);
    let (queue, invoices) = two_queues(&world);
    let delivery = take(&queue);
    let completing = || {
        let mut transaction = world.store.transaction();
        transaction.complete(delivery.token());
        transaction
    };
    completing().abort().wait().unwrap();
    let mut refused = completing();
    refused.send(&invoices.dead_letters(), message("x"));
    assert_fails!(refused.commit().wait(), Error::NotAllowed { .. });
    let (first, second) = (completing(), completing());
    first.commit().wait().unwrap();
    assert_fails!(second.commit().wait(), Error::LockLost { still_held: false, .. });
    assert_eq!(stats(&queue).left.completed, 1);
}

#[test]
fn it_may_settle_what_it_received_in_any_way() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().journal(true), ["dead", "deferred", "abandoned", "done"]);
        let mut transaction = world.store.transaction();
        let deliveries = transaction.receive_batch(&queue.receiver("billing"), 10, NOW).wait().unwrap();
        let settlements = [Settlement::dead_letter("bad", ""), Settlement::defer(), Settlement::abandon()];
        for (delivery, settlement) in deliveries.iter().zip(settlements) {
            transaction.settle(delivery.token(), settlement);
        }
        drop(deliveries);
        transaction.commit().wait().unwrap();
        let queue = world.interrupt();
        assert_eq!(
            [&queue.journal(), &queue.dead_letters(), &queue].map(drain),
            [["done"], ["dead"], ["abandoned"]]
        );
        assert_eq!(stats(&queue).held.deferred, 1);
    });
}

#[test]
fn a_token_that_is_settled_twice_moves_its_message_at_most_once() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        let (delivery, mut transaction) = (take(&queue), world.store.transaction());
        transaction.complete(delivery.token());
        transaction.settle(delivery.token(), Settlement::dead_letter("bad", ""));
        let committed = transaction.commit().wait().is_ok();
        assert_eq!(stats(&world.interrupt()).left.total(), u64::from(committed));
    });
}

#[test]
fn one_queue_that_refuses_its_send_refuses_all_of_it() {
    each_way(|world| {
        two_queues(world);
        let small = world.create_named("small", defaults().max_messages(1));
        let (mut transaction, _) = forward(world);
        transaction.send(&small, message("fits"));
        transaction.send(&small, message("does not"));
        assert_fails!(transaction.commit().wait(), Error::QueueFull { .. });
        assert_eq!(drain(&world.interrupt()), ["a", "b"]);
        assert_nothing_arrived(world);
        assert_eq!(stats(&world.queue("small")).entered, 0);
    });
}

#[test]
fn it_may_send_to_a_full_queue_in_the_place_of_what_it_completes() {
    for options in [defaults().max_messages(1), defaults().max_bytes(1500)] {
        each_way(|world| {
            let (queue, body) = (world.create(options.clone()), "x".repeat(1000));
            send(&queue, message(&body));
            let replace = |settlement: Settlement| {
                let mut transaction = world.store.transaction();
                let delivery = transaction.receive(&queue.receiver("worker"), NOW).wait().unwrap().unwrap();
                transaction.send(&queue, message(&body));
                transaction.settle(delivery.token(), settlement);
                transaction.commit().wait()
            };
            assert_fails!(replace(Settlement::release()), Error::QueueFull { .. });
            replace(Settlement::complete()).unwrap();
            replace(Settlement::dead_letter("bad", "")).unwrap();
            let figures = stats(&world.interrupt());
            assert_eq!((figures.entered, figures.held.total()), (3, 1));
        });
    }
}

#[test]
fn it_takes_from_no_operations_up_to_its_limit() {
    let mut world = World::with(Way::PowerCut, Options::new());
    let queue = world.create(defaults());
    let commit = |sends: usize| {
        let mut transaction = world.store.transaction();
        (0..sends).for_each(|_| transaction.send(&queue, message("")));
        transaction.commit().wait().map(|sent| sent.len())
    };
    assert_eq!((commit(0).unwrap(), commit(65_536).unwrap()), (0, 65_536));
    assert_fails!(commit(65_537), Error::LimitExceeded { .. });
    assert_eq!(stats(&world.interrupt()).entered, 65_536);
}

#[test]
fn it_cannot_reach_into_another_store() {
    let (world, other) = (World::new(Way::Plain), World::new(Way::Plain));
    let ((own, _), (foreign, _)) = (world.filled(defaults(), ["a"]), other.filled(defaults(), ["a"]));
    let mut transaction = world.store.transaction();
    assert_fails!(transaction.receive(&foreign.receiver("worker"), NOW).wait(), Error::Invalid { .. });
    transaction.send(&foreign, message("b"));
    assert_fails!(transaction.commit().wait(), Error::Invalid { .. });
    assert_eq!((stats(&own).entered, stats(&foreign).entered), (1, 1));
}

#[test]
fn a_queue_may_require_or_forbid_transactions() {
    for (transactions, inside) in [(Transactions::Required, true), (Transactions::Forbidden, false)] {
        each_way(|world| {
            world.create(defaults().transactions(transactions));
            let (queue, mut transaction) = (world.interrupt(), world.store.transaction());
            transaction.send(&queue, message("a"));
            let results = (transaction.commit().wait().map(drop), queue.send(message("a")).wait().map(drop));
            let (taken, refused) = if inside { results } else { (results.1, results.0) };
            taken.unwrap();
            assert_fails!(refused, Error::Mismatch { .. });
            assert_eq!((stats(&queue).entered, stats(&queue).refused), (1, 1));
        });
    }
}

#[test]
fn a_queue_may_require_authenticated_or_encrypted_messages() {
    each_way(|world| {
        world.create(defaults().require_authenticated(true).require_encrypted(true));
        let (queue, good) = (world.interrupt(), message("a").authenticated().encrypted());
        assert_fails!(
            queue.send(message("a").encrypted()).wait(),
            Error::Mismatch { required: Requirement::Authenticated, .. }
        );
        let batch = [good.clone(), message("a").authenticated()];
        assert_fails!(
            queue.send_batch(batch).wait(),
            Error::Mismatch { required: Requirement::Encrypted, .. }
        );
        let id = send(&queue, good);
        let queue = world.interrupt();
        assert!(peek_id(&queue, id).is_authenticated() && peek_id(&queue, id).is_encrypted());
        assert_eq!(stats(&queue).entered, 1);
    });
}
