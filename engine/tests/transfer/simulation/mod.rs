//! Two stores that crash, and a network that loses, repeats, delays and reorders, against a plain model.
//!
//! `RESTANTE_SEED=n` repeats one seed, and `RESTANTE_SEEDS=n` runs that many.

mod model;
mod node;
mod run;

use std::collections::BTreeMap;

use self::run::Run;

const SEEDS: u64 = 60;
const STEPS: usize = 600;

/// What the runs together must have brought about.
const OUTCOMES: [&str; 11] = [
    "entered",
    "confirmed",
    "not-reached",
    "unconfirmed",
    "refused-no-such-queue",
    "refused-queue-full",
    "refused-mismatch",
    "refused-too-late",
    "refused-expired",
    "refused-purged",
    "refused-rejected",
];

/// Names the seed if the test fails.
struct Trying(u64);

impl Drop for Trying {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with RESTANTE_SEED={}", self.0);
        }
    }
}

#[test]
fn each_message_enters_once_or_comes_back_with_a_true_reason() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds =
        number("RESTANTE_SEED").map_or(0..number("RESTANTE_SEEDS").unwrap_or(SEEDS), |seed| seed..seed + 1);
    let (mut outcomes, mut crashes) = (BTreeMap::<String, u64>::new(), 0);
    for seed in seeds.clone() {
        let _trying = Trying(seed);
        let mut run = Run::new(seed);
        (0..STEPS).for_each(|_| run.step());
        run.heal();
        run.check().into_iter().for_each(|outcome| *outcomes.entry(outcome).or_default() += 1);
        crashes += run.crashes();
    }
    println!("{crashes} crashes, {outcomes:?}");
    if seeds.count() >= SEEDS as usize {
        assert!(OUTCOMES.iter().all(|outcome| outcomes.contains_key(*outcome)), "only {outcomes:?}");
    }
}
