//! Messages whose stored bytes have gone bad.

use crate::support::*;

const DOOMED: &str = "this body goes bad on the disk";

/// A queue of three messages that are not in memory, and the id of the first, which is damaged.
fn with_damage(way: Way) -> (World, Queue, u64) {
    let world = World::with(way, Options::new().segment_bytes(64 << 10).cache_bytes(0));
    let (queue, [id, ..]) = world.filled(defaults(), [DOOMED, "b", "c"]);
    let flipped = world.disk.names().into_iter().filter(|name| {
        world.disk.edit(name, |bytes| {
            let found = bytes.windows(DOOMED.len()).position(|window| window == DOOMED.as_bytes());
            found.map(|offset| bytes[offset] ^= 1).is_some()
        })
    });
    assert_eq!(flipped.count(), 1);
    (world, queue, id)
}

#[test]
fn a_damaged_message_is_set_aside_and_reported_and_those_behind_it_flow() {
    for receive in [Receive::new(), Receive::new().delete()] {
        for (count, expected) in [(1, &["b"][..]), (3, &["b", "c"])] {
            let (world, queue, id) = with_damage(Way::Plain);
            let receiver = queue.receiver("worker");
            assert_eq!(texts(&receiver.receive_batch(count, receive).wait().unwrap()), expected);
            assert_eq!((stats(&queue).held.damaged, world.take_reports().len()), (1, 1));
            let shown = queue.browse(Browse::new().state(MessageState::Damaged)).wait().unwrap().messages;
            assert_eq!((shown.len(), shown[0].id(), shown[0].body().len()), (1, id, 0));
        }
    }
}

#[test]
fn a_damaged_message_stays_aside_until_it_is_removed() {
    for way in [Way::Plain, Way::Compaction, Way::CompactionAndPowerCut] {
        let (mut world, queue, id) = with_damage(way);
        let by_id = |queue: &Queue| queue.receiver("worker").receive_id(queue, id, Receive::new()).wait();
        assert_fails!(by_id(&queue), Error::MessageDamaged { .. });
        let queue = world.interrupt();
        assert_fails!(by_id(&queue), Error::MessageDamaged { .. });
        assert_fails!(queue.peek_id(id).wait(), Error::MessageDamaged { .. });
        queue.make_ready(id).wait().unwrap();
        assert_fails!(by_id(&queue), Error::MessageDamaged { .. });
        assert_eq!(text(&queue.peek().wait().unwrap().unwrap()), "b");
        queue.remove(id).wait().unwrap();
        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["b", "c"]);
        assert_eq!(stats(&queue).held.total(), 0);
    }
}

#[test]
fn a_look_at_a_damaged_message_says_so_and_changes_nothing() {
    let (_world, queue, damaged) = with_damage(Way::Plain);
    assert_eq!(text(&queue.peek().wait().unwrap().unwrap()), "b");
    assert_fails!(queue.peek_id(damaged).wait(), Error::MessageDamaged { id, .. } if *id == damaged);
    let shown = queue.browse(Browse::new()).wait().unwrap().messages;
    assert_eq!((shown[0].state(), text(&shown[1])), (MessageState::Damaged, "b".to_owned()));
    assert_eq!(stats(&queue).held.ready, 3);
}
