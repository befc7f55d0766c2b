//! The journal of a queue, and the store's own.

use restante::Retention;

use crate::support::*;

#[test]
fn a_queue_journals_what_receivers_remove_with_their_name_and_the_time() {
    each_way(|world| {
        let (_, ids) = world.filled(defaults().journal(true), ["completed", "deleted"]);
        world.outlast(seconds(5));
        let (queue, time) = (world.interrupt(), world.clock.now());
        next(&queue.receiver("one")).complete().wait().unwrap();
        queue.receiver("two").receive(Receive::new().delete()).wait().unwrap().unwrap();
        world.interrupt();
        world.outlast(seconds(1 << 30));
        let journal = world.queue("orders/$journal");
        for (id, receiver) in ids.into_iter().zip(["one", "two"]) {
            let kept = peek_id(&journal, id);
            let entry = kept.journaled().unwrap();
            assert_eq!((entry.receiver, entry.time, entry.queue), (receiver, time, "orders"));
        }
        assert_eq!(drain(&journal), ["completed", "deleted"]);
        assert_eq!(stats(&journal).entered, 2);
    });
}

#[test]
fn nothing_else_enters_a_journal() {
    for journal in [false, true] {
        each_way(|world| {
            let queue = world.create(defaults().journal(journal));
            let ids = ["dead", "abandoned", "removed"].map(|body| send(&queue, message(body).journal()));
            queue.peek().wait().unwrap();
            settle(&queue, Settlement::dead_letter("", ""));
            settle(&queue, Settlement::abandon());
            queue.remove(ids[2]).wait().unwrap();
            queue.purge().wait().unwrap();
            let queue = world.interrupt();
            assert_eq!(drain(&queue.dead_letters()), ["dead"]);
            assert_eq!((stats(&queue.journal()).entered, stats(&world.store.journal()).entered), (0, 0));
        });
    }
}

#[test]
fn a_flagged_message_enters_the_journal_of_the_store_when_it_is_removed() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["plain"]);
        let id = send(&queue, message("flagged").journal());
        let queue = world.interrupt();
        assert_eq!(stats(&world.store.journal()).entered, 0);
        drain(&queue);
        assert_eq!(queue.delete().wait().unwrap(), 0);
        world.interrupt_store();
        let kept = peek_id(&world.store.journal(), id);
        assert_eq!(kept.journaled().map(|entry| (entry.receiver, entry.queue)), Some(("drain", "orders")));
        assert_eq!(drain(&world.store.journal()), ["flagged"]);
        assert_eq!(stats(&world.store.journal()).held.total(), 0);
    });
}

#[test]
fn a_flagged_message_in_a_queue_that_journals_is_kept_once() {
    each_way(|world| {
        send(&world.create(defaults().journal(true)), message("a").journal());
        drain(&world.interrupt());
        assert_eq!(drain(&world.interrupt().journal()), ["a"]);
        assert_eq!(stats(&world.store.journal()).entered, 0);
    });
}

#[test]
fn a_journal_loses_its_earliest_arrivals_to_its_bounds_and_counts_them() {
    let retention = Retention::new().max_bytes(2).max_age(seconds(100));
    for own in [true, false] {
        each_way(|world| {
            let queue = world.create(defaults().journal(own).journal_retention(retention));
            if !own {
                world.store.set_journal_retention(retention).wait().unwrap();
            }
            let ids = ["a", "b", "c"].map(|body| send(&queue, message(body).journal()));
            for id in ids.into_iter().rev() {
                world.clock.advance(seconds(10));
                take_id(&queue, id).complete().wait().unwrap();
            }
            world.interrupt();
            let journal = world.queue(if own { "orders/$journal" } else { "$journal" });
            assert_eq!(stats(&journal).left.trimmed, 1);
            world.assert_takes(seconds(90), || stats(&journal).left.trimmed == 2);
            assert_eq!(drain(&journal), ["a"]);
        });
    }
}

#[test]
fn a_new_bound_applies_to_what_a_journal_holds() {
    each_way(|world| {
        drain(&world.filled(defaults().journal(true), ["a", "b"]).0);
        let bounded = defaults().journal_retention(Retention::new().max_bytes(1));
        world.interrupt().set_options(bounded).wait().unwrap();
        assert_eq!(drain(&world.interrupt().journal()), ["b"]);
    });
}
