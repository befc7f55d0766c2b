//! The table against a plain ordered map, with pages made small so that the tree is deep.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::format::codec::put_delta;

#[derive(Clone, Debug, Default, PartialEq)]
struct Pair(u64, u64);

#[derive(Clone, Copy, Default)]
struct Highest(u64);

impl Summary<Pair> for Highest {
    fn add(&mut self, row: &Pair) {
        self.0 = self.0.max(row.1);
    }

    fn merge(&mut self, other: &Highest) {
        self.0 = self.0.max(other.0);
    }
}

impl Row for Pair {
    type Key = u64;
    type Summary = Highest;

    fn key(&self) -> u64 {
        self.0
    }

    fn weight(&self) -> u64 {
        self.1
    }

    fn extends(&self, before: &Pair) -> bool {
        self.0 == before.0 + 1
    }

    fn encode(&self, before: &Pair, out: &mut Vec<u8>) {
        put_delta(out, before.0, self.0);
        put_delta(out, before.1, self.1);
    }

    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        *self = Pair(input.delta(self.0)?, input.delta(self.1)?);
        Ok(())
    }
}

#[derive(Clone, Debug)]
enum Operation {
    Insert {
        first: u64,
        count: u64,
        stride: u64,
        value: u64,
    },
    Remove {
        from: u64,
        count: usize,
    },
    InsertEach(Vec<u64>),
    /// From a key on, those whose bits are set.
    RemoveEach {
        from: u64,
        chosen: u64,
    },
    SweepAbove(u64),
    Reload,
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        6 => (0..2000u64, 1..80u64, 1..4u64, 0..1000u64)
            .prop_map(|(first, count, stride, value)| Operation::Insert { first, count, stride, value }),
        6 => (0..2000u64, 1..60usize).prop_map(|(from, count)| Operation::Remove { from, count }),
        3 => (0..2000u64, prop::collection::vec(0..200u64, 1..60))
            .prop_map(|(first, steps)| Operation::InsertEach(steps.iter().map(|step| first + step).collect())),
        3 => (0..2000u64, any::<u64>()).prop_map(|(from, chosen)| Operation::RemoveEach { from, chosen }),
        1 => (700..1000u64).prop_map(Operation::SweepAbove),
        1 => Just(Operation::Reload),
    ]
}

fn perform(operation: Operation, table: &mut Table<Pair>, model: &mut BTreeMap<u64, u64>) {
    match operation {
        Operation::Insert { first, count, stride, value } => {
            let keys = (0..count).map(|index| first + index * stride).filter(|key| !model.contains_key(key));
            let rows: Vec<Pair> = keys.map(|key| Pair(key, (value + key * 7) % 1000)).collect();
            model.extend(rows.iter().map(|row| (row.0, row.1)));
            table.insert(&rows).unwrap();
        }
        Operation::Remove { from, count } => {
            let expected: Vec<Pair> =
                model.range(from..).take(count).map(|(&key, &value)| Pair(key, value)).collect();
            let Some(first) = expected.first() else { return };
            let mut taken = Vec::new();
            table.remove(first.0, expected.len() as u32, |row| taken.push(row.clone())).unwrap();
            assert_eq!(taken, expected);
            model.retain(|key, _| !expected.iter().any(|row| row.0 == *key));
        }
        Operation::InsertEach(mut keys) => {
            keys.retain(|key| !model.contains_key(key) && model.insert(*key, key % 1000).is_none());
            table.insert(&Vec::from_iter(keys.iter().map(|key| Pair(*key, key % 1000)))).unwrap();
        }
        Operation::RemoveEach { from, chosen } => {
            let keys = model.range(from..).zip(0..64).filter(|(_, bit)| chosen >> bit & 1 == 1);
            let mut keys: Vec<u64> = keys.map(|((key, _), _)| *key).collect();
            keys.reverse();
            model.retain(|key, _| !keys.contains(key));
            table.remove_each(&mut keys).unwrap();
        }
        Operation::SweepAbove(limit) => {
            while table.summary().0 > limit {
                let swept = table.sweep(|highest| highest.0 > limit, &mut 20, |row| row.1 > limit);
                swept.into_iter().for_each(|row| table.remove(row.0, 1, |_| {}).unwrap());
            }
            model.retain(|_, value| *value <= limit);
        }
        Operation::Reload => {
            let pages = encoded_pages(table);
            *table = Table::from_pages(pages.iter().map(|page| Ok::<_, Malformed>((&page[..], 1)))).unwrap();
        }
    }
}

fn encoded_pages(table: &Table<Pair>) -> Vec<Vec<u8>> {
    let encode = |page: &Page<Pair>| {
        let mut bytes = Vec::new();
        page.encode(&mut bytes);
        bytes
    };
    table.pages().into_iter().map(encode).collect()
}

fn assert_same(table: &Table<Pair>, model: &BTreeMap<u64, u64>, probe: u64) {
    let pair = |(&key, &value)| Pair(key, value);
    assert!(table.rows().eq(model.iter().map(pair)));
    assert_eq!(table.from(probe).row().cloned(), model.range(probe..).next().map(pair));
    assert_eq!(table.rank(probe), model.range(..probe).count() as u64);
    assert_eq!(table.last().cloned(), model.last_key_value().map(pair));
    assert_eq!((table.len(), table.totals().weight), (model.len() as u64, model.values().sum()));
    let mut cursor = table.from(probe / 2);
    cursor.seek(probe);
    assert_eq!(cursor.row(), table.from(probe).row());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn it_behaves_as_an_ordered_map_and_snapshots_stay_as_they_were(
        steps in prop::collection::vec((operation(), 0..2300u64), 1..150),
    ) {
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        for (operation, probe) in steps {
            let before = (probe % 3 == 0).then(|| (table.clone(), model.clone()));
            perform(operation, &mut table, &mut model);
            assert_same(&table, &model, probe);
            if let Some((table, model)) = before {
                assert_same(&table, &model, probe);
            }
        }
    }

    #[test]
    fn a_page_keeps_its_address_only_while_its_rows_are_unchanged(
        operations in prop::collection::vec(operation(), 1..100),
    ) {
        let (mut table, mut model, mut saved) = (Table::default(), BTreeMap::new(), Vec::new());
        for operation in operations.into_iter().filter(|operation| !matches!(operation, Operation::Reload)) {
            perform(operation, &mut table, &mut model);
            for (page, bytes) in table.pages().into_iter().zip(encoded_pages(&table)) {
                if page.address(1) == 0 {
                    saved.push(bytes.clone());
                    page.set_address(1, saved.len() as u64);
                }
                assert_eq!(saved[page.address(1) as usize - 1], bytes);
            }
        }
    }
}

#[test]
fn a_duplicate_key_and_an_absent_one_are_errors() {
    let table = || {
        let mut table = Table::default();
        table.insert(&(1..100).map(|key| Pair(2 * key, 0)).collect::<Vec<_>>()).unwrap();
        table
    };
    for key in (2..200).step_by(2) {
        assert_eq!(table().insert(&[Pair(key, 1)]), Err(DUPLICATE));
        assert_eq!(table().remove(key + 1, 1, |_| {}), Err(ABSENT));
        assert_eq!(table().insert(&[key - 1, key, key + 1].map(|key| Pair(key, 1))), Err(DUPLICATE));
        assert_eq!(table().remove_each(&mut [key, key + 1, key + 2]), Err(ABSENT));
        assert_eq!(table().remove_each(&mut [key, key, key]), Err(ABSENT));
    }
    assert_eq!(table().remove(190, 6, |_| {}), Err(ABSENT));
}

#[test]
fn pages_merge_when_most_rows_are_removed() {
    let mut table = Table::default();
    table.insert(&(0..16_000).map(|key| Pair(key, 0)).collect::<Vec<_>>()).unwrap();
    (0..16_000).filter(|key| key % 16 != 0).for_each(|key| table.remove(key, 1, |_| {}).unwrap());
    assert!(table.pages().len() <= 500, "{} pages for 1,000 rows", table.pages().len());
}
