//! Holds the intervals and the comparisons to what they claim, with agents whose rates are known.

use std::time::Duration;

use super::comparison::ComparisonVerdict;
use super::*;

const TRIALS: u32 = 2000;

fn result(verdict: AttemptVerdict) -> AttemptResult {
    AttemptResult {
        verdict,
        why: None,
        cost: Cost::of_one_call(Some(1.5)),
        time: Duration::from_secs(10),
    }
}

/// How the tasks of one trial are drawn.
#[derive(Clone, Copy, Debug)]
struct Setting {
    tasks: usize,
    repeats: u32,
    /// The share of all possible tasks that the agent solves.
    rate: f64,
    /// The share of tasks that are always solved or never. The others are solved at `rate`.
    settled: f64,
}

impl Setting {
    /// The chance that each task is solved in one attempt.
    fn draw_tasks(self, random: &mut fastrand::Rng) -> Vec<f64> {
        let mut draw = |_| match random.f64() < self.settled {
            true => f64::from(u8::from(random.f64() < self.rate)),
            false => self.rate,
        };
        (0..self.tasks).map(&mut draw).collect()
    }
}

struct ScriptedAgent {
    solved: AttemptResult,
    wrong: AttemptResult,
}

impl ScriptedAgent {
    fn new() -> Self {
        Self {
            solved: result(AttemptVerdict::Solved),
            wrong: result(AttemptVerdict::Wrong),
        }
    }

    fn attempt(&self, chances: &[f64], repeats: u32, random: &mut fastrand::Rng) -> Counted<'_> {
        let mut counted = Counted::new();
        for (task, chance) in chances.iter().enumerate() {
            for repeat in 1..=repeats {
                let result = if random.f64() < *chance {
                    &self.solved
                } else {
                    &self.wrong
                };
                counted.insert((task, repeat), result);
            }
        }
        counted
    }
}

fn settings() -> Vec<Setting> {
    let mut settings = Vec::new();
    for (tasks, repeats) in [(10, 1), (30, 1), (10, 3), (30, 3)] {
        for (rate, settled) in [(0.15, 0.0), (0.5, 0.0), (0.5, 0.5), (0.8, 0.9)] {
            settings.push(Setting {
                tasks,
                repeats,
                rate,
                settled,
            });
        }
    }
    settings
}

fn share_of_trials(mut trial: impl FnMut() -> bool) -> f64 {
    (0..TRIALS).filter(|_| trial()).count() as f64 / f64::from(TRIALS)
}

#[test]
fn the_intervals_cover_the_true_rate_about_95_times_in_100() {
    let agent = ScriptedAgent::new();
    let random = &mut fastrand::Rng::with_seed(1);
    let mut coverages = Vec::new();
    for setting in settings() {
        let coverage = share_of_trials(|| {
            let counted = agent.attempt(&setting.draw_tasks(random), setting.repeats, random);
            let [low, high] = VariantResults::of(&counted, setting.tasks)
                .interval
                .unwrap();
            (low..=high).contains(&setting.rate)
        });
        println!("{setting:?}: {coverage}");
        assert!(coverage > 0.93, "{setting:?}: {coverage}");
        coverages.push(coverage);
    }
    let mean = coverages.iter().sum::<f64>() / coverages.len() as f64;
    assert!(mean < 0.98, "the intervals are too wide: {mean}");
}

#[test]
fn equal_workflows_are_rarely_called_different_even_if_there_are_several() {
    let agent = ScriptedAgent::new();
    let random = &mut fastrand::Rng::with_seed(2);
    for setting in settings().into_iter().filter(|setting| setting.tasks == 30) {
        let false_alarms = share_of_trials(|| {
            let chances = setting.draw_tasks(random);
            let [baseline, workflows @ ..] =
                [(); 3].map(|()| agent.attempt(&chances, setting.repeats, random));
            let verdict_of = |own| Comparison::of(own, &baseline, "", workflows.len()).verdict;
            workflows
                .iter()
                .any(|own| verdict_of(own) != ComparisonVerdict::TooFewTasks)
        });
        println!("{setting:?}: {false_alarms}");
        assert!(false_alarms < 0.05, "{setting:?}: {false_alarms}");
    }
}

#[test]
fn a_large_difference_is_mostly_found_with_thirty_tasks() {
    let agent = ScriptedAgent::new();
    let random = &mut fastrand::Rng::with_seed(3);
    let mut found_with = |rates: [f64; 2]| {
        share_of_trials(|| {
            let [own, other] = rates.map(|rate| agent.attempt(&[rate; 30], 1, random));
            Comparison::of(&own, &other, "", 1).verdict == ComparisonVerdict::Better
        })
    };
    let [large, small] = [found_with([0.8, 0.4]), found_with([0.6, 0.5])];
    println!("80% against 40%: {large}; 60% against 50%: {small}");
    assert!(large > 0.8, "{large}");
    assert!(small < 0.15, "{small}");
    assert_eq!(found_with([0.4, 0.8]), 0.0);
}

#[test]
fn only_repeats_that_both_have_are_compared_and_each_task_counts_once() {
    let ScriptedAgent { solved, wrong } = &ScriptedAgent::new();
    let own = Counted::from([
        ((0, 1), solved),
        ((0, 2), solved),
        ((1, 1), wrong),
        ((1, 2), solved),
        ((2, 1), solved),
    ]);
    let other = Counted::from([((0, 1), wrong), ((0, 2), wrong), ((1, 1), wrong)]);
    let comparison = Comparison::of(&own, &other, "", 1);
    assert_eq!(
        [comparison.better, comparison.worse, comparison.same],
        [1, 0, 1]
    );

    // Five attempts of $1.50 and ten seconds solved four.
    let results = VariantResults::of(&own, 3);
    assert_eq!(
        [results.attempted, results.solved, results.wrong],
        [5, 4, 1]
    );
    assert_eq!(results.cost_per_solved, Some(1.875));
    assert_eq!(results.seconds, Some(10.0));
}
