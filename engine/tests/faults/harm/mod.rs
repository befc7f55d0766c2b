//! Seeded harm to any file: a flipped bit, a bad sector, a cut, or a deletion. No open, check, backup or
//! salvage may then give a wrong body, lose something in silence, or allocate by a length that it has read.
//!
//! `RESTANTE_HARMS=10000` runs more cases, and `RESTANTE_SEED` one.

mod blow;
pub mod specimen;

use std::collections::{BTreeMap, BTreeSet};

use restante::simulation::{self, SimulatedDisk};
use restante::{Bytes, Error, Loss, Message, Report};
use restante_wal::disk::sim::{self, Watchdog};

use self::blow::{Blow, Harm, KINDS, Targets};
use self::specimen::{BATCH_MAX, Holdings, Specimen, drain_sessions, holdings, keys, later};
use crate::support::*;
use crate::watched::{Io, Watched};

const CASES: u64 = 360;
const CASES_PER_SPECIMEN: u64 = 120;
/// One case in this many goes to the header field whose turn it is, since chance would miss some.
const FIELD_INTERVAL: u64 = 6;
/// A few copies of the specimen, which takes about a megabyte.
const HEAP_BYTES_MAX: u64 = 24 << 20;
/// No buffer need be larger than a file of it.
const BUFFER_BYTES_MAX: u64 = 4 << 20;
const PACK_BLOCK_BYTES: usize = 32 << 10;

#[test]
fn no_harm_to_a_file_gives_a_wrong_body_or_a_silent_loss() {
    let number = |name| std::env::var(name).ok().map(|number: String| number.parse::<u64>().unwrap());
    let seeds =
        number("RESTANTE_SEED").map_or(0..number("RESTANTE_HARMS").unwrap_or(CASES), |seed| seed..seed + 1);
    let (mut tally, mut outcomes) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    let (fields, watchdog) = (blow::fields(), Watchdog::start());
    let mut spared = fields.clone();
    for seeds in Vec::from_iter(seeds.clone())
        .chunk_by(|one, next| one / CASES_PER_SPECIMEN == next / CASES_PER_SPECIMEN)
    {
        let growing = watchdog.begin(format!("RESTANTE_SEED={}", seeds[0]));
        let specimen = Specimen::grow(seeds[0] / CASES_PER_SPECIMEN);
        let targets = Targets::of(&specimen.disk);
        drop(growing);
        for &seed in seeds {
            let (disk, mut rng) = (specimen.disk.duplicate(seed), fastrand::Rng::with_seed(seed));
            let field = &fields[(seed / FIELD_INTERVAL) as usize % fields.len()];
            let blow = (seed % FIELD_INTERVAL == 0)
                .then(|| targets.strike_field(&disk, field, &mut rng))
                .flatten()
                .inspect(|_| spared.retain(|other| other != field))
                .unwrap_or_else(|| targets.strike(&disk, &mut rng));
            let _trying = watchdog.begin(format!("RESTANTE_SEED={seed}: {blow:?}"));
            let case = Case { specimen: &specimen, blow: &blow, disk };
            within_memory(|| *outcomes.entry(case.check()).or_default() += 1);
            *tally.entry((blow.file.rsplit_once('.').unwrap().1.to_owned(), blow.harm)).or_default() += 1;
        }
    }
    println!("{tally:?}\n{outcomes:?}");
    if seeds.end - seeds.start >= CASES {
        assert!(KINDS.iter().all(|kind| tally.contains_key(&((*kind).to_owned(), Harm::Flip))));
        assert!(spared.is_empty(), "no bit was flipped in {spared:?}");
        assert!(outcomes.len() >= 5);
    }
}

#[test]
fn a_seed_repeats_its_specimen_byte_for_byte() {
    assert!(files(&Specimen::grow(0).disk) == files(&Specimen::grow(0).disk));
}

/// Measures the heap, and the disk's buffers, which are not on it.
fn within_memory(work: impl FnOnce()) {
    let mut buffer_bytes = 0;
    let heap = allocation_counter::measure(|| buffer_bytes = sim::buffer_bytes_max(work));
    assert!(heap.bytes_max < HEAP_BYTES_MAX, "{heap:?}");
    assert!((1..BUFFER_BYTES_MAX).contains(&buffer_bytes), "{buffer_bytes} bytes of buffers");
}

struct Case<'a> {
    specimen: &'a Specimen,
    blow: &'a Blow,
    disk: SimulatedDisk,
}

impl Case<'_> {
    /// Gives what the open and the salvage came to.
    fn check(&self) -> (&'static str, &'static str) {
        let before = files(&self.disk);
        let files_of_store = simulation::files(Watched::new(&self.disk, |_, io| {
            assert!(matches!(io, Io::Sync | Io::Read(..=0x20_0000)), "a write, or an outsized read");
            Ok(())
        }));
        let verified = files_of_store.verify().unwrap();
        self.check_places(&verified);
        let opened = self.check_open(&verified);
        assert!(
            !verified.is_sound() || (opened == "opens" && !self.blow.hits_data),
            "the check has missed it"
        );

        let copy = SimulatedDisk::seeded(u64::MAX);
        match simulation::backup(&files_of_store, &copy) {
            Ok(_) => assert!(verified.losses.is_empty() && open_copy(&copy).0 == self.specimen.holdings),
            Err(error) => assert!(!verified.losses.is_empty() && copy.names().is_empty(), "{error}"),
        }
        let copy = SimulatedDisk::seeded(u64::MAX);
        let salvaged = simulation::salvage(&files_of_store, &copy).unwrap();
        assert_eq!((salvaged.messages, &salvaged.losses), (verified.messages, &verified.losses));
        assert!(files(&self.disk) == before, "the original has changed");
        (opened, self.check_salvage(&salvaged, &copy))
    }

    fn check_places(&self, report: &Report) {
        assert!(report.damage.iter().all(|error| self.is_named_in(error)), "{:?}", report.damage);
        assert!(report.losses.is_empty() || !report.is_sound());
        if let (Harm::Flip, [Error::Damaged { offset, .. }, ..]) = (self.blow.harm, &report.damage[..]) {
            assert!(
                (*offset as usize..*offset as usize + PACK_BLOCK_BYTES + 100).contains(&self.blow.offset),
                "{offset}"
            );
        }
    }

    fn is_named_in(&self, error: &Error) -> bool {
        matches!(error, Error::Damaged { path, .. } | Error::Missing { path, .. } if path.ends_with(&self.blow.file))
    }

    fn check_open(&self, verified: &Report) -> &'static str {
        let disk = self.disk.duplicate(0);
        let rig = match Rig::open(disk.clone(), later(), Threads::Without) {
            Ok(rig) => rig,
            Err(error) => {
                assert!(self.is_named_in(&error) && files(&disk) == files(&self.disk), "{error}");
                return "is refused";
            }
        };
        let (held, expected) = (holdings(&rig.store), &self.specimen.holdings);
        assert!(held.keys().eq(expected.keys()) && keys(&rig.store) == self.specimen.keys);
        assert!(held.iter().all(|(key, body)| body.is_none() || *body == expected[key]), "a wrong body");
        let damaged = BTreeSet::from_iter(held.iter().filter(|(_, body)| body.is_none()).map(|(key, _)| key));
        self.check_damaged(&damaged, verified);
        self.check_drain(&rig, &damaged);
        for &id in self.specimen.bodies.keys().step_by(40) {
            let trace = rig.store.trace(id).wait().unwrap();
            assert!(!trace.damage.is_empty() || !trace.stories[0].events.is_empty(), "{trace}");
        }
        rig.breathe();
        assert!(!rig.reports.any(|error| !error.to_string().contains(&self.blow.file)));
        if !damaged.is_empty() || rig.reports.any(|_| true) { "opens and reports" } else { "opens" }
    }

    /// An open store lacks the bodies that a check says are lost, and no others.
    fn check_damaged(&self, damaged: &BTreeSet<&(String, u64)>, verified: &Report) {
        let holdings = &self.specimen.holdings;
        if has_gap(verified) {
            assert!(damaged.is_empty() || self.blow.file.ends_with("segment"), "{damaged:?}");
        } else {
            assert_eq!(*damaged, BTreeSet::from_iter(holdings.keys().filter(|key| is_listed(verified, key))));
        }
    }

    /// Each ready message is delivered in its turn, or else it is damaged, set aside and reported.
    fn check_drain(&self, rig: &Rig, damaged: &BTreeSet<&(String, u64)>) {
        // Backwards, so that a journal is drained before its queue adds to it. Sessions are received otherwise.
        for (name, ready) in self.specimen.ready.iter().rev().filter(|(name, _)| *name != "chat") {
            let (aside, whole): (Vec<u64>, Vec<u64>) =
                ready.iter().partition(|id| damaged.contains(&(name.clone(), **id)));
            let queue = rig.queue(name);
            let expected = Vec::from_iter(whole.iter().map(|id| (*id, self.specimen.bodies[id].clone())));
            assert_same(&rig.drain(&queue, 50), &expected);
            assert_eq!(rig.wait(queue.stats()).unwrap().held.damaged, aside.len() as u64, "in {name}");
            for wanted in aside {
                let tells =
                    |error: &Error| matches!(error, Error::MessageDamaged { id, .. } if *id == wanted);
                assert!(rig.reports.any(tells), "message {wanted} is set aside in silence");
            }
        }
    }

    fn check_salvage(&self, report: &Report, copy: &SimulatedDisk) -> &'static str {
        let Specimen { bodies, holdings: expected, .. } = self.specimen;
        let (held, rig) = open_copy(copy);
        for ((queue, id), body) in &held {
            let is_adopted =
                || queue == "$deadletter" && bodies.values().any(|sent| Some(sent) == body.as_ref());
            assert!(
                bodies.get(id).map_or_else(is_adopted, |sent| Some(sent) == body.as_ref()),
                "a wrong body"
            );
        }
        if has_gap(report) {
            self.check_gap(report, &held);
        } else {
            assert!(
                held.keys().eq(expected.keys().filter(|key| !is_listed(report, key))),
                "{:?}",
                report.losses
            );
            assert!(keys(&rig.store) == self.specimen.keys);
        }
        let saved = BTreeSet::from_iter(held.values().flatten());
        let lost =
            BTreeSet::<&Bytes>::from_iter(expected.values().flatten().filter(|body| !saved.contains(body)));
        if self.blow.harm == Harm::Flip {
            let bytes: usize = lost.iter().map(|body| body.len()).sum();
            assert!(lost.len() <= 1 || (!self.blow.file.ends_with("segment") && bytes <= PACK_BLOCK_BYTES));
        }

        if let Ok(chat) = rig.store.queue("chat") {
            let waiting = held.keys().filter(|(queue, _)| queue == "chat").map(|(_, id)| id);
            assert!(drain_sessions(&chat).iter().eq(waiting));
        }
        let sent = rig.queue("afterwards").send(Message::new("")).wait().unwrap();
        assert!(bodies.keys().all(|id| *id < sent.id), "an id is used again");
        rig.compact();
        assert!(!rig.reports.any(|_| true));
        match (has_gap(report), lost.is_empty()) {
            (true, _) => "loses changes",
            (false, false) => "loses messages",
            (false, true) => "loses no message",
        }
    }

    /// A message may be in a queue that it had left, or among the dead letters. If it is nowhere, that is said.
    fn check_gap(&self, report: &Report, held: &Holdings) {
        let saved = BTreeSet::from_iter(held.keys().map(|(_, id)| id));
        for (queue, id) in self.specimen.holdings.keys().filter(|(_, id)| !saved.contains(id)) {
            let is_listed = report.losses.iter().any(|loss| match loss {
                Loss::Messages { ids, .. } => ids.contains(id),
                Loss::Changes { ids, .. } => ids.contains(id),
                _ => false,
            });
            assert!(is_listed, "message {id} of {queue} is lost in silence: {:?}", report.losses);
        }
        let strays = self.specimen.holdings.keys().filter(|key| !held.contains_key(key));
        let is_one_command = !report.stand_ins.is_empty() || strays.count() <= 3 * BATCH_MAX;
        assert!(self.blow.harm != Harm::Flip || is_one_command || report.dead_lettered > 0);
    }
}

fn has_gap(report: &Report) -> bool {
    report.losses.iter().any(|loss| matches!(loss, Loss::Changes { .. }))
}

fn is_listed(report: &Report, (name, id): &(String, u64)) -> bool {
    let lists =
        |loss: &Loss| matches!(loss, Loss::Messages { queue, ids, .. } if queue == name && ids.contains(id));
    report.losses.iter().any(lists)
}

fn open_copy(copy: &SimulatedDisk) -> (Holdings, Rig) {
    // What the copy had not flushed does not count.
    let disk = copy.restart(simulation::Fault::PowerCut);
    let verified = simulation::files(disk.clone()).verify().unwrap();
    assert!(verified.is_sound(), "{:?}", verified.damage);
    let rig = Rig::open(disk, later(), Threads::Without).unwrap();
    (holdings(&rig.store), rig)
}
