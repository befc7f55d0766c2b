//! Runs that take turns, so that a drive's swings fall on all alike, and their medians.

use std::num::NonZeroUsize;

use anyhow::Result;

/// Gives each entrant with its samples, or with its first error, after which it runs no more.
pub fn alternate<E, S>(
    rounds: NonZeroUsize,
    entrants: impl IntoIterator<Item = E>,
    mut run: impl FnMut(&E) -> Result<S>,
) -> Vec<(E, Result<Vec<S>>)> {
    let mut runs: Vec<_> = entrants.into_iter().map(|entrant| (entrant, Ok(Vec::new()))).collect();
    for _ in 0..rounds.get() {
        for (entrant, outcome) in &mut runs {
            let Ok(samples) = outcome else { continue };
            match run(entrant) {
                Ok(sample) => samples.push(sample),
                Err(error) => *outcome = Err(error),
            }
        }
    }
    runs
}

/// For each entrant, the median of each of the figures that a run gives.
pub fn medians<E, const ENTRANTS: usize, const FIGURES: usize>(
    rounds: NonZeroUsize,
    entrants: [E; ENTRANTS],
    run: impl FnMut(&E) -> Result<[f64; FIGURES]>,
) -> Result<[[f64; FIGURES]; ENTRANTS]> {
    let mut medians = [[0.0; FIGURES]; ENTRANTS];
    for ((_, samples), medians) in alternate(rounds, entrants, run).into_iter().zip(&mut medians) {
        let samples = samples?;
        let of = |figure: usize| median(samples.iter().map(|sample| sample[figure]));
        *medians = std::array::from_fn(|figure| of(figure).expect("there is at least one round"));
    }
    Ok(medians)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn the_median_is_the_middle_value_or_lies_between_two() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median([]), None);
    }

    #[test]
    fn entrants_take_turns_and_one_that_fails_drops_out() {
        let mut order = String::new();
        let runs = alternate(NonZeroUsize::new(3).unwrap(), ['a', 'b', 'c'], |entrant| {
            order.push(*entrant);
            ensure!(order != "abcab", "it broke");
            Ok(order.len())
        });
        assert_eq!(order, "abcabcac");
        let samples: Vec<_> = runs.into_iter().map(|(_, samples)| samples.ok()).collect();
        assert_eq!(samples, [Some(vec![1, 4, 7]), None, Some(vec![3, 6, 8])]);
    }
}
