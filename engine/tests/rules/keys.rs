//! The broker's own state.

use std::collections::BTreeMap;

use crate::support::*;

fn scan(world: &World, prefix: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let pairs = world.store.keys().scan(prefix).wait().unwrap();
    pairs.map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

#[test]
fn keys_are_kept_in_byte_order_and_scanned_by_prefix() {
    each_way(|world| {
        let (mut model, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
        for round in 0..3 {
            let keys = world.store.keys();
            let changes = Vec::from_iter((0..1000).map(|_| {
                let key =
                    Vec::from_iter((0..random.usize(0..7)).map(|_| [0, 1, b'a', 255][random.usize(0..4)]));
                if random.u8(0..4) == 0 {
                    model.remove(&key);
                    keys.delete(key)
                } else {
                    let value = vec![round; random.usize(0..40)];
                    model.insert(key.clone(), value.clone());
                    keys.put(key, value)
                }
            }));
            changes.into_iter().for_each(|change| change.wait().unwrap());
            world.interrupt_store();
            for prefix in [&[][..], &[0], &[255], &[255, 255], b"a\x01", b"b"] {
                let expected = model.clone().into_iter().filter(|(key, _)| key.starts_with(prefix));
                assert_eq!(scan(world, prefix), Vec::from_iter(expected));
            }
        }
    });
}

#[test]
fn a_scan_does_not_show_later_changes() {
    let world = World::new(Way::Plain);
    let keys = world.store.keys();
    keys.put("a", "1").wait().unwrap();
    let scan = keys.scan("").wait().unwrap();
    keys.put("a", "2").wait().unwrap();
    keys.put("b", "2").wait().unwrap();
    assert_eq!(Vec::from_iter(scan), [("a".into(), "1".into())]);
}

#[test]
fn compare_and_set_tells_an_empty_value_from_none_and_gives_what_it_found() {
    each_way(|world| {
        world.store.keys().compare_and_set("a", None, Some(b"")).wait().unwrap();
        world.interrupt_store();
        let keys = world.store.keys();
        let refused = keys.compare_and_set("a", None, Some(b"1")).wait();
        assert_fails!(refused, Error::KeyChanged { found: Some(found), .. } if found.is_empty());
        keys.compare_and_set("a", Some(b""), None).wait().unwrap();
        world.interrupt_store();
        assert_eq!(world.store.keys().get("a").wait().unwrap(), None);
    });
}

#[test]
fn compare_and_set_sees_the_earlier_changes_of_its_transaction() {
    each_way(|world| {
        let mut transaction = world.store.transaction();
        transaction.put("a", "1");
        transaction.compare_and_set("a", Some(b"1"), Some(b"2"));
        transaction.put("b", "1");
        transaction.delete("b");
        transaction.compare_and_set("b", None, None);
        transaction.commit().wait().unwrap();
        world.interrupt_store();
        assert_eq!(scan(world, b""), [(b"a".to_vec(), b"2".to_vec())]);
    });
}

#[test]
fn keys_and_values_may_be_as_large_as_their_limits() {
    each_way(|world| {
        let keys = world.store.keys();
        let pairs = Vec::from_iter((0..4).map(|byte| (vec![byte; 64 << 10], vec![byte; 1 << 20])));
        pairs.iter().for_each(|(key, value)| keys.put(key, value).wait().unwrap());
        assert_fails!(keys.put(vec![9; (64 << 10) + 1], "").wait(), Error::LimitExceeded { .. });
        assert_fails!(keys.put("a", vec![9; (1 << 20) + 1]).wait(), Error::LimitExceeded { .. });
        world.interrupt_store();
        assert!(scan(world, b"") == pairs);
    });
}

#[test]
fn a_value_is_not_shown_before_it_is_on_disk() {
    let world = World::new(Way::Plain);
    let (keys, stall) = (world.store.keys(), world.gates.writes.stall());
    let (mut put, mut got) = (keys.put("a", "1"), keys.get("a"));
    assert!(is_waiting(&mut put) && is_waiting(&mut got));
    drop(stall);
    assert_eq!(got.wait().unwrap().unwrap(), "1");
}

#[test]
fn a_deletion_is_not_shown_before_it_is_on_disk_and_a_settled_value_waits_for_no_other_write() {
    let world = World::new(Way::Plain);
    let keys = world.store.keys();
    keys.put("a", "1").wait().unwrap();
    let stall = world.gates.writes.stall();
    let mut created = world.store.create_queue("other", restante::QueueOptions::new());
    assert_eq!(keys.get("a").wait().unwrap().unwrap(), "1");
    let (mut deleted, mut got) = (keys.delete("a"), keys.get("a"));
    assert!(is_waiting(&mut created) && is_waiting(&mut deleted) && is_waiting(&mut got));
    drop(stall);
    assert_eq!(got.wait().unwrap(), None);
}
