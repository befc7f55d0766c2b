//! Peeking, browsing, and reaching a message by its id.

use crate::support::*;

fn pages(queue: &Queue, first: Browse) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(first));
    while let Some(browse) = next {
        let page = queue.browse(browse).wait().unwrap();
        pages.push(page.messages.iter().map(text).collect());
        next = page.next;
    }
    pages
}

/// Gives the ids of a ready, a scheduled and a deferred message.
fn one_in_each_state(world: &mut World) -> (Queue, [u64; 3]) {
    let (queue, [deferred, scheduled, ready]) = world.filled(defaults(), ["deferred", "scheduled", "ready"]);
    settle(&queue, Settlement::defer());
    settle(&queue, Settlement::release().delay(seconds(100)));
    (world.interrupt(), [ready, scheduled, deferred])
}

#[test]
fn peek_shows_the_next_message_to_be_delivered_and_changes_nothing() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["later"]);
        send(&queue, message("urgent").priority(9));
        let queue = world.interrupt();
        let mut held = Vec::new();
        for expected in ["urgent", "later"] {
            let before = stats(&queue);
            assert_eq!(text(&queue.peek().wait().unwrap().unwrap()), expected);
            pages(&queue, Browse::new());
            assert_eq!(stats(&queue), before);
            held.push(take(&queue));
        }
        assert_eq!((texts(&held).concat(), held[0].delivery_count()), ("urgentlater".to_owned(), 1));
        assert!(queue.peek().wait().unwrap().is_none());
    });
}

#[test]
fn browse_pages_through_each_state_and_says_which() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["deferred", "late", "soon", "locked", "a", "b"]);
        settle(&queue, Settlement::defer());
        settle(&queue, Settlement::release().delay(seconds(20)));
        settle(&queue, Settlement::release().delay(seconds(10)));
        let queue = world.interrupt();
        let _locked = take(&queue);
        assert_eq!(
            pages(&queue, Browse::new().max_messages(3)),
            [["a", "b", "locked"], ["soon", "late", "deferred"]]
        );
        assert_eq!(pages(&queue, Browse::new().max_bytes(7))[..2], [vec!["a", "b"], vec!["locked"]]);
        for (state, expected) in [
            (MessageState::Ready, &["a", "b"][..]),
            (MessageState::Locked, &["locked"]),
            (MessageState::Scheduled, &["soon", "late"]),
            (MessageState::Deferred, &["deferred"]),
            (MessageState::Damaged, &[]),
        ] {
            assert_eq!(pages(&queue, Browse::new().state(state).max_messages(1)).concat(), expected);
            for shown in queue.browse(Browse::new().state(state)).wait().unwrap().messages {
                assert_eq!(
                    (shown.state(), shown.due_at().is_some()),
                    (state, state == MessageState::Scheduled)
                );
            }
        }
    });
}

#[test]
fn a_browse_goes_on_where_it_was_though_messages_have_left() {
    each_way(|world| {
        let (queue, ids) = world.filled(defaults(), ["a", "b", "c", "d"]);
        let next = queue.browse(Browse::new().max_messages(2)).wait().unwrap().next.unwrap();
        for id in [ids[0], ids[2]] {
            queue.remove(id).wait().unwrap();
        }
        assert_eq!(pages(&world.interrupt(), next), [["d"]]);
    });
}

#[test]
fn a_message_in_any_state_is_locked_by_id_and_goes_back_to_that_state() {
    each_way(|world| {
        let (queue, ids) = one_in_each_state(world);
        let look = |queue: &Queue| ids.map(|id| peek_id(queue, id)).map(|one| (one.state(), one.due_at()));
        let before = look(&queue);
        assert_eq!(
            before.map(|one| one.0),
            [MessageState::Ready, MessageState::Scheduled, MessageState::Deferred]
        );
        let held = ids.map(|id| take_id(&queue, id));
        assert_eq!(texts(&held), ["ready", "scheduled", "deferred"]);
        world.store.settle_batch(held.iter().map(Delivery::token), Settlement::release()).wait().unwrap();
        assert_eq!(look(&world.interrupt()), before);
    });
}

#[test]
fn a_message_in_any_state_is_removed_by_id_and_then_said_to_be_gone() {
    each_way(|world| {
        let (queue, ids) = one_in_each_state(world);
        queue.remove(ids[0]).wait().unwrap();
        queue.remove(ids[1]).wait().unwrap();
        let taken = queue.receiver("worker").receive_id(&queue, ids[2], Receive::new().delete());
        assert_eq!(text(&taken.wait().unwrap()), "deferred");
        let queue = world.interrupt();
        for gone in ids.into_iter().chain([0, u64::MAX]) {
            assert_fails!(queue.peek_id(gone).wait(), Error::MessageNotFound { id, .. } if *id == gone);
            assert_fails!(queue.remove(gone).wait(), Error::MessageNotFound { .. });
            let by_id = queue.receiver("worker").receive_id(&queue, gone, Receive::new());
            assert_fails!(by_id.wait(), Error::MessageNotFound { .. });
        }
        assert_eq!((stats(&queue).left.removed, stats(&queue).left.completed), (2, 1));
    });
}

#[test]
fn a_message_that_another_holds_cannot_be_taken_or_removed_by_id() {
    each_way_without_restart(|world| {
        let (queue, [id]) = world.filled(defaults(), ["a"]);
        let held = take(&queue);
        let by_id = world.interrupt().receiver("rival").receive_id(&queue, id, Receive::new());
        assert_fails!(by_id.wait(), Error::MessageLocked { holder, .. } if holder == "worker");
        assert_fails!(queue.remove(id).wait(), Error::MessageLocked { .. });
        held.complete().wait().unwrap();
    });
}

#[test]
fn a_receiver_can_take_its_own_message_again_by_id_even_at_its_cap() {
    each_way_without_restart(|world| {
        let (queue, [id]) = world.filled(defaults(), ["a"]);
        let receiver = world.interrupt().receiver("worker");
        receiver.set_max_locks(1);
        let first = next(&receiver);
        let second = receiver.receive_id(&queue, id, Receive::new()).wait().unwrap();
        assert_fails!(first.complete().wait(), Error::LockLost { still_held: true, .. });
        assert_eq!(second.delivery_count(), 1);
        second.complete().wait().unwrap();
    });
}
