//! A plain account of what a log has promised, against which each recovery is checked.

use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;
use restante_wal::disk::SimulatedDisk;
use restante_wal::{Error, Log, Position, Recovery, Result};

use crate::support::{Record, append, recover, small};

#[derive(Clone, Default)]
struct Published {
    root: Vec<u8>,
    released: BTreeSet<u32>,
}

#[derive(Clone, Default)]
pub struct Model {
    /// Each append that may be in the log, with its end.
    appends: Vec<Rc<(Vec<Record>, Position)>>,
    /// What ends here or before was confirmed, or shown by a replay.
    promised: Position,
    published: Published,
    /// A publish that may or may not have taken effect.
    unconfirmed: Option<Published>,
    epoch: u64,
    uuid: Option<[u8; 16]>,
}

impl Model {
    pub fn append(&mut self, log: &Log, payloads: Vec<Vec<u8>>) -> Result<()> {
        self.appends.push(Rc::new(append(log, payloads)?));
        Ok(())
    }

    pub fn commit(&mut self, log: &Log) -> Result<()> {
        let end = log.end();
        let committed = log.commit(end).wait();
        assert_eq!(committed.is_ok(), log.durable() == end);
        self.promised = self.promised.max(log.durable());
        committed
    }

    pub fn publish(&mut self, log: &Log, root: Vec<u8>, release: &[u32]) -> Result<()> {
        let mut next = Published { root, released: self.published.released.clone() };
        next.released.extend(release);
        let outcome = log.publish(&next.root, release);
        match outcome {
            Ok(()) => self.published = next,
            Err(Error::Unconfirmed { .. }) => self.unconfirmed = Some(next),
            Err(_) => {}
        }
        outcome
    }

    pub fn close(&mut self, log: &Log) -> Result<()> {
        log.close()?;
        self.promised = log.end();
        Ok(())
    }

    /// Reads one of the records that must be there.
    pub fn read(&self, log: &Log, chance: &mut Rng) -> Result<()> {
        let Some(append) = chance.choice(Vec::from_iter(self.kept())) else { return Ok(()) };
        let (position, payload) = chance.choice(&append.0).unwrap();
        assert!(log.reader().read(*position)? == payload, "the record at {position} has changed");
        Ok(())
    }

    /// Takes back the promises for what lies past `start`, and says whether there were any.
    pub fn excuse_from(&mut self, start: Position) -> bool {
        let is_lost = self.kept().any(|append| append.1 > start);
        self.appends.retain(|append| append.1 <= start);
        self.promised = self.appends.last().map_or(Position::ZERO, |append| append.1).min(self.promised);
        is_lost
    }

    /// Opens the log, checks all that it shows, and holds it to that from now on.
    pub fn open(&mut self, disk: &SimulatedDisk) -> Result<Log> {
        let mut recovery = recover(disk, &small())?;
        self.check_root(&recovery);
        self.check_replay(&mut recovery)?;
        let log = recovery.finish()?;
        assert!(log.epoch() > self.epoch, "an epoch is used twice");
        assert_eq!(*self.uuid.get_or_insert(log.uuid()), log.uuid());
        assert!(log.end() >= self.promised, "positions go back");
        self.epoch = log.epoch();
        Ok(log)
    }

    /// The records that must be there.
    pub fn records(&self) -> Vec<Record> {
        self.kept().flat_map(|append| append.0.clone()).collect()
    }

    fn kept(&self) -> impl Iterator<Item = &Rc<(Vec<Record>, Position)>> {
        let promised = self.appends.iter().filter(|append| append.1 <= self.promised);
        promised.filter(|append| !self.published.released.contains(&append.1.segment()))
    }

    fn check_root(&mut self, recovery: &Recovery) {
        if let Some(published) = self.unconfirmed.take().filter(|next| next.root == recovery.root()) {
            self.published = published;
        }
        assert!(recovery.root() == self.published.root, "the root is not the last one published");
        let listed: Vec<u32> = recovery.segments().iter().map(|segment| segment.number).collect();
        let made = 1..=listed.last().copied().unwrap_or(0);
        let expected: Vec<u32> = made.filter(|number| !self.published.released.contains(number)).collect();
        assert_eq!(listed, expected, "the root and the releases are not one step");
        self.appends.retain(|append| !self.published.released.contains(&append.1.segment()));
    }

    fn check_replay(&mut self, recovery: &mut Recovery) -> Result<()> {
        let (mut whole, mut part) = (0, 0);
        let replayed = recovery.replay(Position::ZERO, |position, payload| {
            let Some((records, end)) = self.appends.get(whole).map(Rc::as_ref) else {
                panic!("the record at {position} was cut, released or never appended");
            };
            assert_eq!(position, records[part].0, "the appends are not a prefix");
            assert!(payload == records[part].1, "the record at {position} has changed");
            self.promised = self.promised.max(*end);
            part += 1;
            if part == records.len() {
                (whole, part) = (whole + 1, 0);
            }
            Ok::<_, Error>(())
        });
        assert_eq!(part, 0, "an append is shown in part");
        replayed?;
        if let Some(lost) = self.appends.get(whole) {
            assert!(lost.1 > self.promised, "the append that ends at {} was promised, and is lost", lost.1);
        }
        self.appends.truncate(whole);
        Ok(())
    }
}
