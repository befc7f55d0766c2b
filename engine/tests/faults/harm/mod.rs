//! Seeded harm to any file: a flipped bit, a bad sector, a cut, or a deletion. No open, check, backup or
//! salvage may then give a wrong body, lose something in silence, or allocate by a length that it has read.
//!
//! `RESTANTE_HARMS=10000` runs more cases, and `RESTANTE_SEED` one.

mod blow;
pub mod specimen;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use restante::simulation::{self, SimulatedDisk};
use restante::{Bytes, Error, Loss, Message, Report};

use self::blow::{Blow, Harm, KINDS, Targets};
use self::specimen::{BATCH_MAX, Holdings, Specimen, drain_sessions, holdings, keys};
use crate::support::*;
use crate::watched::{Io, Watched};

const CASES: u64 = 300;
const CASES_PER_SPECIMEN: u64 = 100;
/// A few copies of the specimen, which takes about a megabyte.
const MEMORY_BYTES_MAX: u64 = 24 << 20;
const PACK_BLOCK_BYTES: usize = 32 << 10;

#[test]
fn no_harm_to_a_file_gives_a_wrong_body_or_a_silent_loss() {
    let number = |name| std::env::var(name).ok().map(|number: String| number.parse::<u64>().unwrap());
    let seeds =
        number("RESTANTE_SEED").map_or(0..number("RESTANTE_HARMS").unwrap_or(CASES), |seed| seed..seed + 1);
    let (mut tally, mut outcomes) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for seeds in Vec::from_iter(seeds.clone())
        .chunk_by(|one, next| one / CASES_PER_SPECIMEN == next / CASES_PER_SPECIMEN)
    {
        let specimen = Specimen::grow(seeds[0] / CASES_PER_SPECIMEN);
        let targets = Targets::of(&specimen.disk);
        for &seed in seeds {
            let disk = specimen.disk.duplicate(seed);
            let blow = targets.strike(&disk, &mut fastrand::Rng::with_seed(seed));
            let case = Case { specimen: &specimen, blow: &blow, disk };
            let run = || {
                let memory = allocation_counter::measure(|| *outcomes.entry(case.check()).or_default() += 1);
                assert!(memory.bytes_max < MEMORY_BYTES_MAX, "{memory:?}");
            };
            assert!(
                catch_unwind(AssertUnwindSafe(run)).is_ok(),
                "failed with RESTANTE_SEED={seed}: {blow:?}"
            );
            *tally.entry((blow.file.rsplit_once('.').unwrap().1.to_owned(), blow.harm)).or_default() += 1;
        }
    }
    println!("{tally:?}\n{outcomes:?}");
    let is_covered = KINDS.iter().all(|kind| tally.contains_key(&((*kind).to_owned(), Harm::Flip)));
    assert!(seeds.end - seeds.start < CASES || (is_covered && outcomes.len() >= 5));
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
        let opened = self.check_open();
        assert!(
            !verified.is_sound() || (opened == "opens" && !self.blow.hits_data),
            "the check has missed it"
        );

        let copy = SimulatedDisk::new(0);
        match simulation::backup(&files_of_store, &copy) {
            Ok(_) => assert!(verified.losses.is_empty() && open_copy(&copy).0 == self.specimen.holdings),
            Err(error) => assert!(!verified.losses.is_empty() && copy.names().is_empty(), "{error}"),
        }
        let copy = SimulatedDisk::new(0);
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

    fn check_open(&self) -> &'static str {
        let disk = self.disk.duplicate(0);
        let rig = match Rig::open(disk.clone(), small(), Threads::Without) {
            Ok(rig) => rig,
            Err(error) => {
                assert!(self.is_named_in(&error) && files(&disk) == files(&self.disk), "{error}");
                return "is refused";
            }
        };
        let (held, expected) = (holdings(&rig.store), &self.specimen.holdings);
        assert!(held.keys().eq(expected.keys()) && keys(&rig.store) == self.specimen.keys);
        assert!(held.iter().all(|(key, body)| body.is_none() || *body == expected[key]), "a wrong body");
        for (id, body) in rig.drain(&rig.queue("orders"), 50) {
            assert!(body == self.specimen.bodies[&id], "a wrong body is delivered");
        }
        for &id in self.specimen.bodies.keys().step_by(40) {
            let trace = rig.store.trace(id).wait().unwrap();
            assert!(!trace.damage.is_empty() || !trace.stories[0].events.is_empty(), "{trace}");
        }
        rig.breathe();
        let is_set_aside = held.values().any(Option::is_none);
        assert!(!rig.reports.any(|error| !error.to_string().contains(&self.blow.file)));
        if is_set_aside || rig.reports.any(|_| true) { "opens and reports" } else { "opens" }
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
        let is_listed = |(name, id): &(String, u64)| {
            report.losses.iter().any(
                |loss| matches!(loss, Loss::Messages { queue, ids, .. } if queue == name && ids.contains(id)),
            )
        };
        let has_gap = report.losses.iter().any(|loss| matches!(loss, Loss::Changes { .. }));
        if has_gap {
            self.check_gap(report, &held);
        } else {
            assert!(held.keys().eq(expected.keys().filter(|key| !is_listed(key))), "{:?}", report.losses);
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
        match (has_gap, lost.is_empty()) {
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

fn open_copy(copy: &SimulatedDisk) -> (Holdings, Rig) {
    // What the copy had not flushed does not count.
    let disk = copy.restart(simulation::Fault::PowerCut);
    let verified = simulation::files(disk.clone()).verify().unwrap();
    assert!(verified.is_sound(), "{:?}", verified.damage);
    let rig = Rig::open(disk, small(), Threads::Without).unwrap();
    (holdings(&rig.store), rig)
}
