//! What a row asks of restante, and whether the figures meet it.

use std::fmt;

use super::figures::{Figure, Outcome, Unit};
use crate::contestants::Role;

pub enum Target {
    All(&'static [Goal]),
    Any(&'static [Goal]),
}

pub enum Goal {
    /// At least this many times as fast as the baseline.
    Times(f64, Baseline),
    /// A p99 below that of the fastest peer.
    LowerP99,
    /// A limit in the unit of the row.
    AtMost { fixed: f64, per_message: f64 },
}

#[derive(Clone, Copy)]
pub enum Baseline {
    Floor,
    BestPeer,
    BestLogStructuredPeer,
    Drive,
}

/// How restante did against one goal.
pub struct Finding {
    pub measured: String,
    pub met: bool,
}

impl Target {
    pub fn goals(&self) -> &[Goal] {
        let (Self::All(goals) | Self::Any(goals)) = self;
        goals
    }

    /// `None` when the answer hangs on a contestant that did not run.
    pub fn is_met(&self, outcome: &Outcome, unit: Unit) -> Option<bool> {
        let decisive = matches!(self, Self::Any(_));
        let answers: Vec<_> = self.goals().iter().map(|goal| Some(goal.judge(outcome, unit)?.met)).collect();
        if answers.contains(&Some(decisive)) {
            return Some(decisive);
        }
        (!answers.contains(&None)).then_some(!decisive)
    }
}

impl Goal {
    pub fn describe(&self, outcome: &Outcome, unit: Unit) -> String {
        match *self {
            Self::Times(factor, baseline) => format!("{factor} × as fast as {baseline}"),
            Self::LowerP99 => "a lower p99 than the best peer".to_owned(),
            Self::AtMost { fixed, per_message } => {
                format!("at most {:.0} {}", fixed + per_message * outcome.messages as f64, unit.name)
            }
        }
    }

    /// `None` when restante, or what it is held against, did not run.
    pub fn judge(&self, outcome: &Outcome, unit: Unit) -> Option<Finding> {
        let (_, ours) = best(outcome, unit, &[Role::Ours])?;
        let (ratio, other, met) = match *self {
            Self::Times(factor, baseline) => {
                let (name, theirs) = baseline.find(outcome, unit)?;
                let ratio = unit.advantage(ours.median, theirs.median);
                (ratio, name, ratio >= factor)
            }
            Self::LowerP99 => {
                let (name, theirs) = Baseline::BestPeer.find(outcome, unit)?;
                let ratio = ours.p99?.div_duration_f64(theirs.p99?);
                (ratio, name, ratio < 1.0)
            }
            Self::AtMost { fixed, per_message } => {
                let ratio = ours.median / (fixed + per_message * outcome.messages as f64);
                (ratio, "the limit", ratio <= 1.0)
            }
        };
        Some(Finding { measured: format!("{ratio:.2} × {other}"), met })
    }
}

impl Baseline {
    fn find(self, outcome: &Outcome, unit: Unit) -> Option<(&'static str, &Figure)> {
        match self {
            Self::Floor => best(outcome, unit, &[Role::Floor]),
            Self::BestPeer => best(outcome, unit, &[Role::LogStructuredPeer, Role::BTreePeer]),
            Self::BestLogStructuredPeer => best(outcome, unit, &[Role::LogStructuredPeer]),
            Self::Drive => Some(("drive", outcome.drive.as_ref()?)),
        }
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Floor => "the floor",
            Self::BestPeer => "the best peer",
            Self::BestLogStructuredPeer => "the best log-structured peer",
            Self::Drive => "the drive",
        })
    }
}

fn best<'a>(outcome: &'a Outcome, unit: Unit, roles: &[Role]) -> Option<(&'static str, &'a Figure)> {
    let candidates = outcome.figures.iter().filter(|(contestant, _)| roles.contains(&contestant.role));
    let (contestant, figure) =
        candidates.max_by(|(_, one), (_, other)| unit.advantage(one.median, other.median).total_cmp(&1.0))?;
    Some((contestant.name, figure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::figures::Sample;
    use crate::contestants::Contestant;

    const fn contestant(role: Role) -> Contestant {
        Contestant { name: "any", role, open_store: None, open_log: None }
    }

    static CONTESTANTS: [Contestant; 3] =
        [contestant(Role::Ours), contestant(Role::LogStructuredPeer), contestant(Role::BTreePeer)];

    fn outcome(values: [f64; 3]) -> Outcome {
        let figures = CONTESTANTS.iter().zip(values.map(|value| Figure::of(&[Sample { value, p99: None }])));
        Outcome { figures: figures.collect(), drive: None, messages: 0 }
    }

    #[test]
    fn the_best_peer_has_the_highest_rate_or_the_shortest_time() {
        let target = Target::All(&[Goal::Times(2.0, Baseline::BestPeer)]);
        assert_eq!(target.is_met(&outcome([10.0, 5.0, 1.0]), Unit::CYCLES_A_SECOND), Some(true));
        assert_eq!(target.is_met(&outcome([10.0, 1.0, 6.0]), Unit::CYCLES_A_SECOND), Some(false));
        assert_eq!(target.is_met(&outcome([1.0, 2.0, 9.0]), Unit::SECONDS), Some(true));
        assert_eq!(target.is_met(&outcome([1.0, 9.0, 1.5]), Unit::SECONDS), Some(false));
    }

    #[test]
    fn a_missing_baseline_leaves_the_target_open_unless_another_goal_decides_it() {
        let goals = &[Goal::Times(2.0, Baseline::BestPeer), Goal::Times(0.9, Baseline::Floor)];
        let (ahead, behind) = (outcome([9.0, 1.0, 1.0]), outcome([1.0, 9.0, 9.0]));
        assert_eq!(Target::All(goals).is_met(&ahead, Unit::CYCLES_A_SECOND), None);
        assert_eq!(Target::All(goals).is_met(&behind, Unit::CYCLES_A_SECOND), Some(false));
        assert_eq!(Target::Any(goals).is_met(&ahead, Unit::CYCLES_A_SECOND), Some(true));
        assert_eq!(Target::Any(goals).is_met(&behind, Unit::CYCLES_A_SECOND), None);
    }
}
