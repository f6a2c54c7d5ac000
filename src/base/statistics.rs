//! Says how far a rate that was measured on a few cases can be trusted.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

/// How often an interval may miss the truth, and how often equals may be called different.
pub const ERROR_RATE: f64 = 0.05;
const UPPER_QUANTILE: f64 = 1.0 - ERROR_RATE / 2.0;

/// The lowest and the highest rate of a 95% interval.
pub type Interval = [f64; 2];

/// How many of some tries succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub successes: u32,
    pub tries: u32,
}

impl Tally {
    pub fn count(&mut self, has_succeeded: bool) {
        self.tries += 1;
        self.successes += u32::from(has_succeeded);
    }

    pub fn sum(tallies: &[Self]) -> Self {
        Self {
            successes: tallies.iter().map(|it| it.successes).sum(),
            tries: tallies.iter().map(|it| it.tries).sum(),
        }
    }

    /// None if there were no tries.
    pub fn rate(self) -> Option<f64> {
        (self.tries > 0).then(|| f64::from(self.successes) / f64::from(self.tries))
    }

    /// The interval for tries that are independent of one another. None if there were none.
    pub fn interval(self) -> Option<Interval> {
        Some(wilson_interval(self.rate()?, self.tries.into()))
    }
}

/// Wilson's score interval. Unlike the usual one, it holds for few tries, and for rates near 0 or 1.
fn wilson_interval(rate: f64, tries: f64) -> Interval {
    let z = Normal::standard().inverse_cdf(UPPER_QUANTILE);
    let pull = z * z / tries;
    let centre = (rate + pull / 2.0) / (1.0 + pull);
    let spread = (rate * (1.0 - rate) + pull / 4.0) / tries;
    let half_width = z * spread.sqrt() / (1.0 + pull);
    // Rounding must not leave a rate of exactly 0 or 1 outside its own interval.
    [
        (centre - half_width).clamp(0.0, rate),
        (centre + half_width).clamp(rate, 1.0),
    ]
}

/// The interval for tries that come in groups, such as the repeats of each task.
///
/// Tries at one task tend to end alike, so they tell less than as many tasks would. This is Wilson's
/// interval for the number of independent tries that would vary as much as these groups do.
pub fn interval_of_groups(groups: &[Tally]) -> Option<Interval> {
    let groups = Vec::from_iter(groups.iter().copied().filter(|group| group.tries > 0));
    let all = Tally::sum(&groups);
    let rate = all.rate()?;
    let group_count = groups.len() as f64;
    let tries = f64::from(all.tries);
    let student = StudentsT::new(0.0, 1.0, group_count - 1.0);
    // One group, or tries that all ended alike, show nothing of how groups differ.
    let (Ok(student), true) = (student, 0.0 < rate && rate < 1.0) else {
        return Some(wilson_interval(rate, group_count));
    };
    let deviation = |group: &Tally| f64::from(group.successes) - rate * f64::from(group.tries);
    let squares: f64 = groups.iter().map(|group| deviation(group).powi(2)).sum();
    let variance = squares / tries.powi(2) * group_count / (group_count - 1.0);
    // The variance is itself only an estimate, and a poor one where the groups are few.
    let z = Normal::standard().inverse_cdf(UPPER_QUANTILE);
    let discount = (z / student.inverse_cdf(UPPER_QUANTILE)).powi(2);
    let independent_tries = (rate * (1.0 - rate) / variance).min(tries) * discount;
    Some(wilson_interval(rate, independent_tries.max(group_count)))
}

/// The sign test: how often two equals would differ at least this much, in either direction.
pub fn chance_of_such_a_lead(wins: u32, losses: u32) -> f64 {
    let tosses = u64::from(wins) + u64::from(losses);
    let fair_coin = Binomial::new(0.5, tosses).expect("a half is a probability");
    (2.0 * fair_coin.cdf(wins.min(losses).into())).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(interval: Option<Interval>) -> Interval {
        interval.unwrap().map(|end| (end * 1e4).round() / 1e4)
    }

    fn tally(successes: u32, tries: u32) -> Tally {
        Tally { successes, tries }
    }

    /// The expected values are those of SciPy's `binomtest(...).proportion_ci(method="wilson")`.
    #[test]
    fn intervals_agree_with_scipy() {
        assert_eq!(rounded(tally(81, 263).interval()), [0.2553, 0.3662]);
        assert_eq!(rounded(tally(15, 148).interval()), [0.0624, 0.1605]);
        assert_eq!(rounded(tally(0, 20).interval()), [0.0, 0.1611]);
        assert_eq!(rounded(tally(1, 29).interval()), [0.0061, 0.1718]);
        assert_eq!(rounded(tally(10, 10).interval()), [0.7225, 1.0]);
        assert_eq!(tally(0, 0).interval(), None);
    }

    #[test]
    fn groups_of_one_try_are_independent_tries() {
        let groups = [tally(1, 1), tally(0, 1), tally(1, 1), tally(0, 0)];
        assert_eq!(interval_of_groups(&groups), tally(2, 3).interval());
    }

    #[test]
    fn repeats_narrow_an_interval_only_if_they_end_differently() {
        let alike = [[tally(4, 4), tally(0, 4)]; 10].concat();
        assert_eq!(interval_of_groups(&alike), tally(10, 20).interval());
        let [low, _] = interval_of_groups(&[tally(2, 4); 20]).unwrap();
        assert!(low > tally(10, 20).interval().unwrap()[0]);
        assert!(low < tally(40, 80).interval().unwrap()[0]);
    }

    #[test]
    fn six_wins_are_the_fewest_that_tell() {
        let chance = |wins, losses| (chance_of_such_a_lead(wins, losses) * 1024.0).round();
        assert_eq!(chance(0, 0), 1024.0);
        assert_eq!(chance(5, 0), 64.0);
        assert_eq!(chance(0, 6), 32.0);
        assert_eq!(chance(9, 1), 22.0);
    }
}
