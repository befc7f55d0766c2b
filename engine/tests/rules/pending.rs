//! `Pending` on threads and in tasks: order, dropping, and back-pressure.

use std::collections::BTreeSet;
use std::thread;

use restante::simulation::{self, Fault};
use restante::{Bytes, Page, Token};

use crate::support::*;

const IN_FLIGHT: usize = 5000;

fn receives() -> [Receive; 2] {
    [Receive::new().wait(FOR_EVER), Receive::new().wait(FOR_EVER).delete()]
}

/// A single failure would dead-letter the message, so this shows that none was counted.
fn strict() -> QueueOptions {
    defaults().max_deliveries(1).journal(true)
}

fn assert_back_uncounted(world: &mut World) {
    eventually(|| stats(&world.queue("orders")).held.locked == 0);
    let queue = world.interrupt();
    assert_eq!(stats(&queue).left.total(), 0);
    let again = take(&queue);
    assert_eq!((text(&again), again.delivery_count()), ("a".to_owned(), 1));
}

#[test]
fn handles_can_be_cloned_and_shared_between_threads() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn movable<T: Send + Sync + Unpin + 'static>() {}
    fn plain<T: Copy + Send + Sync>() {}
    let _ =
        [shared::<Store>, shared::<Queue>, shared::<Receiver>, shared::<Delivery>, shared::<StoredMessage>];
    let _ = [shared::<Message>, shared::<Error>, shared::<Options>, shared::<ManualClock>, plain::<Token>];
    let _ = [movable::<Pending<Option<Delivery>>>, movable::<Pending<Queue>>, movable::<Pending<Page>>];
}

#[test]
fn the_last_handle_to_go_closes_the_store() {
    let disk = simulation::SimulatedDisk::new(1);
    let open = || simulation::open_on(&Options::new(), disk.clone());
    let queue = open().unwrap().create_queue("orders", defaults()).wait().unwrap();
    send(&queue, message("a"));
    assert_fails!(open(), Error::InUse { .. });
    drop(queue);
    assert_eq!(drain(&open().unwrap().queue("orders").unwrap()), ["a"]);
}

#[test]
fn thousands_of_calls_from_one_thread_keep_their_order() {
    each_way_without_restart(|world| {
        let queue = world.create(defaults());
        let receiver = queue.receiver("worker");
        let (_doomed, purged) = (queue.send(message("doomed")), queue.purge());
        let calls: Vec<_> = (0..IN_FLIGHT)
            .map(|number| (queue.send(message(&number.to_string())), receiver.receive(NOW)))
            .collect();
        for (number, (sent, received)) in calls.into_iter().enumerate().rev() {
            let delivery = received.wait().unwrap().unwrap();
            assert_eq!((text(&delivery), sent.wait().unwrap().id), (number.to_string(), number as u64 + 2));
        }
        assert_eq!(purged.wait().unwrap(), 1);
    });
}

#[tokio::test]
async fn thousands_of_calls_from_one_task_keep_their_order() {
    for way in [Way::Plain, Way::Compaction] {
        let world = World::new(way);
        let queue = world.store.create_queue("orders", defaults()).await.unwrap();
        let receiver = queue.receiver("worker");
        let receives: Vec<_> = (0..IN_FLIGHT).map(|_| receiver.receive(FOR_EVER)).collect();
        let sends: Vec<_> = (0..IN_FLIGHT).map(|number| queue.send(message(&number.to_string()))).collect();
        let mut completions = Vec::new();
        for (number, (sent, received)) in sends.into_iter().zip(receives).enumerate() {
            let delivery = received.await.unwrap().unwrap();
            assert_eq!((text(&delivery), sent.await.unwrap().id), (number.to_string(), number as u64 + 1));
            completions.push(delivery.complete());
        }
        assert_eq!(queue.stats().await.unwrap().left.completed, IN_FLIGHT as u64);
        for completed in completions {
            completed.await.unwrap();
        }
    }
}

#[test]
fn threads_and_tasks_that_drop_receives_at_random_get_each_message_once() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    each_way_without_restart(|world| {
        let queue = world.create(strict());
        let consume = |receive: Receive| {
            let receiver = queue.receiver("worker");
            runtime.spawn(async move {
                let mut ids = Vec::new();
                loop {
                    let delivery = tokio::select! {
                        received = receiver.receive(receive) => received.unwrap().unwrap(),
                        () = tokio::task::yield_now(), if fastrand::bool() => continue,
                    };
                    // A deleted message has no lock to settle.
                    let _ = delivery.complete().await;
                    if delivery.body().is_empty() {
                        return ids;
                    }
                    ids.push(delivery.id());
                }
            })
        };
        let consumers: Vec<_> = receives().repeat(2).into_iter().map(consume).collect();
        let sent: BTreeSet<u64> = thread::scope(|scope| {
            let produce = || (0..200).map(|_| send(&queue, message("a"))).collect::<Vec<_>>();
            [scope.spawn(produce), scope.spawn(produce)]
                .into_iter()
                .flat_map(|one| one.join().unwrap())
                .collect()
        });
        eventually(|| stats(&queue).held.total() == 0);
        queue.send_batch(vec![message(""); consumers.len()]).wait().unwrap();
        let mut received: Vec<u64> =
            consumers.into_iter().flat_map(|one| runtime.block_on(one).unwrap()).collect();
        received.sort_unstable();
        assert_eq!(received, Vec::from_iter(sent));
    });
}

#[test]
fn a_dropped_write_reaches_the_disk_with_no_further_call() {
    let world = World::new(Way::Plain);
    let (queue, _) = world.filled(defaults(), ["done"]);
    let held = take(&queue);
    drop((held.complete(), queue.send(message("dropped"))));
    eventually(|| {
        let copy = world.disk.duplicate(1).restart(Fault::PowerCut);
        drain(&simulation::open_on(&world.options, copy).unwrap().queue("orders").unwrap()) == ["dropped"]
    });
}

#[test]
fn a_receive_that_is_dropped_while_it_waits_takes_nothing() {
    for receive in receives() {
        each_way(|world| {
            let queue = world.create(strict());
            let receiver = queue.receiver("worker");
            assert!(is_waiting(&mut receiver.receive(receive)));
            assert!(!queue.receivers().unwrap()[0].waiting);
            send(&queue, message("a"));
            assert_back_uncounted(world);
        });
    }
}

#[test]
fn a_receive_that_is_dropped_once_it_was_served_passes_its_message_on() {
    for receive in receives() {
        each_way(|world| {
            let queue = world.create(strict());
            let receiver = queue.receiver("worker");
            let (first, second) = (receiver.receive(receive), receiver.receive_batch(5, receive));
            send(&queue, message("a"));
            drop(first);
            eventually(|| !queue.receivers().unwrap()[0].waiting);
            drop(second);
            assert_back_uncounted(world);
        });
    }
}

#[test]
fn a_receive_that_is_dropped_unpolled_gives_its_message_back() {
    for receive in receives() {
        each_way(|world| {
            let (_, [id]) = world.filled(strict(), ["a"]);
            let queue = world.interrupt();
            drop(queue.receiver("by id").receive_id(&queue, id, receive));
            eventually(|| stats(&queue).held.ready == 1);
            drop(queue.receiver("worker").receive(receive));
            assert_back_uncounted(world);
        });
    }
}

#[tokio::test]
async fn a_receive_that_loses_a_select_while_the_disk_is_busy_gives_its_message_back() {
    for receive in receives() {
        for way in [Way::Plain, Way::Compaction, Way::CompactionAndPowerCut] {
            let mut world = World::new(way);
            let queue = world.create(strict());
            let stall = if way == Way::Plain {
                let stall = world.gates.writes.stall();
                drop(queue.send(message("a")));
                stall
            } else {
                send(&queue, message("a"));
                world.interrupt();
                world.gates.reads.stall()
            };
            let receiver = world.queue("orders").receiver("worker");
            tokio::select! {
                biased;
                received = receiver.receive(receive) => panic!("the disk is stalled, but {received:?}"),
                () = tokio::task::yield_now() => {}
            }
            drop((receiver, stall));
            assert_back_uncounted(&mut world);
        }
    }
}

#[test]
fn a_receive_that_the_close_of_the_store_overtakes_loses_nothing() {
    for receive in receives() {
        each_way_without_restart(|world| {
            world.filled(strict(), ["a"]);
            let _never_polled = world.interrupt().receiver("worker").receive(receive);
            world.reopen();
            assert_back_uncounted(world);
        });
    }
}

#[test]
fn past_64_mib_unwritten_sends_wait_their_turn_while_settlements_get_in() {
    let world = World::with(Way::Plain, Options::new());
    let (queue, body) = (world.create(defaults()), Bytes::from(vec![0; 1 << 20]));
    let other = world.create_named("other", defaults());
    send(&other, message("held"));
    let held = take(&other);

    let stall = world.gates.writes.stall();
    let send = |label: &str| queue.send(Message::new(body.clone()).label(label));
    let kept: Vec<_> = (0..65).map(|_| send("kept")).collect();
    drop(send("given up"));
    let mut express = queue.send(message("express").express());
    let counted = queue.stats();
    assert!(is_waiting(&mut express));
    let completed = held.complete();
    assert_eq!(other.receivers().unwrap()[0].locks, 0);

    drop(stall);
    completed.wait().unwrap();
    let ids: Vec<u64> = kept.into_iter().chain([express]).map(|sent| sent.wait().unwrap().id).collect();
    assert_eq!(ids, Vec::from_iter(2..68));
    assert_eq!(counted.wait().unwrap().entered, 66);
}
