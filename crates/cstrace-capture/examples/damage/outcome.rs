//! Holds a damaged decode against the clean one.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::decode::{Decoded, Ran};

pub struct Outcome {
    is_changed: bool,
    /// Whether there is a loss to report that the clean decode lacks.
    is_noticed: bool,
    /// Instructions in ranges that are reported more often than they ran.
    invented: u64,
    reported: u64,
    pub has_recovered: bool,
    /// Whether the damage took a sync point's ID away, so that the one after it counts.
    pub has_lost_id: bool,
}

impl Outcome {
    /// Each source's ranges must end with its own in `after`.
    pub fn of(clean: &Decoded, damaged: &Decoded, after: &[Vec<Ran>]) -> Self {
        let is_new =
            |(cause, count): (&&str, &usize)| count > clean.losses.get(cause).unwrap_or(&0);
        Self {
            is_changed: clean.ran != damaged.ran,
            is_noticed: damaged.losses.iter().any(is_new),
            invented: clean.ran.iter().zip(&damaged.ran).map(|(a, b)| invented(a, b)).sum(),
            reported: damaged.ran.iter().map(|ran| instructions(ran)).sum(),
            has_recovered: damaged.ran.iter().zip(after).all(|(ran, after)| ran.ends_with(after)),
            has_lost_id: false,
        }
    }

    /// Trace that ends early is unchanged if it gives the start of the clean decode.
    pub fn of_cut(clean: &Decoded, cut: &Decoded) -> Self {
        let is_changed = clean.ran.iter().zip(&cut.ran).any(|(all, ran)| !all.starts_with(ran));
        Self { is_changed, ..Self::of(clean, cut, &[]) }
    }
}

fn instructions(ran: &[Ran]) -> u64 {
    ran.iter().map(|range| u64::from(range.instructions)).sum()
}

fn invented(clean: &[Ran], damaged: &[Ran]) -> u64 {
    let start = clean.iter().zip(damaged).take_while(|(a, b)| a == b).count();
    let (clean, damaged) = (&clean[start..], &damaged[start..]);
    let end = clean.iter().rev().zip(damaged.iter().rev()).take_while(|(a, b)| a == b).count();
    let mut excess = FxHashMap::<Ran, i64>::default();
    for (ranges, sign) in [(damaged, 1), (clean, -1)] {
        ranges[..ranges.len() - end].iter().for_each(|&it| *excess.entry(it).or_default() += sign);
    }
    excess.iter().map(|(range, &count)| count.max(0) as u64 * u64::from(range.instructions)).sum()
}

#[derive(Default)]
pub struct Rates(Vec<Outcome>);

impl Rates {
    pub const HEADING: &str = " trials  same path  noticed  unnoticed  invented: median     mean     most   share  sync: missed  ID lost  unnoticed";

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, outcome: Outcome) {
        self.0.push(outcome);
    }
}

/// What is invented is told of the trials that changed the path, noticed or not.
impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changed = || self.0.iter().filter(|it| it.is_changed);
        let (trials, noticed) = (self.0.len(), changed().filter(|it| it.is_noticed).count());
        let mut invented = Vec::from_iter(changed().map(|it| it.invented));
        invented.sort_unstable();
        let [same, noticed, unnoticed] =
            [trials - invented.len(), noticed, invented.len() - noticed]
                .map(|count| 100.0 * count as f64 / trials as f64);
        let [median, most] = [invented.get(invented.len() / 2), invented.last()]
            .map(|count| count.copied().unwrap_or(0));
        let sum = invented.iter().sum::<u64>();
        let mean = sum / invented.len().max(1) as u64;
        let share = 100.0 * sum as f64 / changed().map(|it| it.reported).sum::<u64>().max(1) as f64;
        let missed = self.0.iter().filter(|it| !it.has_recovered).count();
        let lost = || self.0.iter().filter(|it| it.has_lost_id);
        let (lost, silent) = (lost().count(), lost().filter(|it| !it.is_noticed).count());
        write!(f, "{trials:7} {same:9.1}% {noticed:7.1}% {unnoticed:9.1}% {median:17} ")?;
        write!(f, "{mean:8} {most:8} {share:6.2}% {missed:13} {lost:8} {silent:10}")
    }
}
