//! Leading one store and its model through the lives that a seed gives it.

use restante_wal::disk::sim::Trial;

use crate::machine::{Machine, Outcome, Struck};

/// The steps of a run, and the most of them that a life takes before its faults are planned.
///
/// Most runs are short, since a check after a crash costs as much as the store holds. The longest
/// have lives in which locks can run out.
const SHAPES: [(usize, usize); 10] =
    [(60, 0), (60, 0), (60, 0), (60, 0), (60, 0), (120, 0), (120, 0), (200, 0), (400, 0), (1000, 150)];

/// Faults that end many runs early would leave the later steps of all untried.
const CUT_SHORT_PERCENT_MAX: u64 = 10;

/// How many runs have ended where the model could not go on.
#[derive(Debug, Default)]
pub struct Endings {
    runs: u64,
    cut_short: u64,
}

impl Endings {
    pub fn add(&mut self, is_whole: bool) {
        self.runs += 1;
        self.cut_short += u64::from(!is_whole);
    }

    #[track_caller]
    pub fn assert_few_are_early(&self) {
        assert!(100 * self.cut_short <= CUT_SHORT_PERCENT_MAX * self.runs, "{self:?}");
    }
}

pub trait Subject {
    fn machine(&mut self) -> &mut Machine;

    /// Opens the store, and checks that it is the model at some step since the last confirmed one.
    fn open(&mut self) -> Outcome;

    /// Makes the queues of a new store.
    fn furnish(&mut self) -> Outcome;

    /// Makes a call of the store and of the model.
    fn step(&mut self) -> Outcome;

    /// Lets go of a store whose process has ended.
    fn forget(&mut self);

    /// Lets time pass before the next open.
    fn stay_down(&mut self);

    fn work(&mut self, steps: usize) -> Outcome {
        (0..steps).try_for_each(|_| self.step())
    }

    fn crash(&mut self) {
        self.machine().crash();
        self.forget();
    }

    fn switch_off(&mut self) {
        self.machine().switch_off();
        self.forget();
    }
}

/// Shows `observe` the subject at the end of each life. Says whether the model has followed it to the last.
pub fn live<S: Subject>(trial: &mut Trial, subject: &mut S, mut observe: impl FnMut(&mut S)) -> bool {
    let ((mut steps, calm_steps_max), mut is_new) = (SHAPES[trial.chance.usize(..SHAPES.len())], true);
    while steps > 0 {
        let disk = subject.machine().disk.clone();
        disk.endanger_recovery();
        let outcome = subject.open().and_then(|()| {
            if is_new && !disk.has_crashed() {
                disk.calm();
                subject.furnish()?;
                is_new = false;
            }
            let endangered_at = steps.saturating_sub(trial.chance.usize(..=calm_steps_max));
            while steps > 0 && !disk.has_crashed() {
                if steps == endangered_at {
                    disk.endanger_work();
                }
                steps -= 1;
                subject.step()?;
            }
            Ok(())
        });
        if let Err(struck) = &outcome {
            subject.machine().explain(struck);
        }
        observe(subject);
        subject.crash();
        disk.count(match outcome {
            Err(Struck::SetAside) => "runs that a damaged message ended",
            Err(Struck::Undecidable) => "runs that a forgotten history ended",
            _ => {
                subject.stay_down();
                continue;
            }
        });
        return false;
    }
    subject.machine().disk.calm();
    let opened = subject.open();
    assert!(matches!(opened, Ok(()) | Err(Struck::Undecidable)), "{opened:?}");
    subject.switch_off();
    true
}
