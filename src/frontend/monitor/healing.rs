//! Decides which crashed runs `--heal` resumes, and when. The journal counts the heals, so two
//! monitors share one limit.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::base::text;
use crate::frontend::action::ActionResult;
use crate::loading::forms::parse_duration;
use crate::model::RunStatus;
use crate::service::resume::HealRequest;
use crate::service::watch::Watch;

#[derive(clap::Args)]
pub struct HealFlags {
    /// Resume crashed runs, in the background
    #[arg(long)]
    heal: bool,
    /// How many times each run may be healed
    #[arg(long, value_name = "N", default_value_t = 3, requires = "heal")]
    heal_retries: u32,
    /// The least time between two heals of a run
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_duration, requires = "heal")]
    heal_cooldown: Duration,
}

pub struct Healer {
    flags: HealFlags,
    /// The runs whose heal has been started, and has not yet given its result.
    under_way: HashSet<String>,
    /// By run, the heals that could not start an engine. Some leave no event, as on a full disk, so
    /// they are counted here.
    failures: HashMap<String, Vec<FailedHeal>>,
}

struct FailedHeal {
    at: Instant,
    why: String,
}

impl Healer {
    pub fn new(flags: HealFlags) -> Self {
        Self {
            flags,
            under_way: HashSet::new(),
            failures: HashMap::new(),
        }
    }

    /// Whether the run is to be healed, now or after its cool-down. A run that crashed while
    /// stopping is left stopped.
    pub fn will_heal(&self, watch: &Watch) -> bool {
        self.flags.heal
            && watch.status == RunStatus::Crashed
            && watch.state.stopping.is_none()
            && self.heals_so_far(watch) < self.flags.heal_retries as usize
    }

    /// The heals to start now. The caller must give the result of each to
    /// [`record_result`](Self::record_result).
    pub fn take_due<'a>(&mut self, watches: impl Iterator<Item = &'a Watch>) -> Vec<HealRequest> {
        let mut due = Vec::new();
        for watch in watches {
            let run = &watch.state.id;
            let is_due = self.will_heal(watch) && self.cool_down_left(watch).is_zero();
            if is_due && !self.under_way.contains(run) {
                self.under_way.insert(run.clone());
                due.push(HealRequest {
                    run: run.clone(),
                    last_seq: watch.state.seq,
                });
            }
        }
        due
    }

    pub fn record_result(&mut self, run: &str, result: ActionResult) {
        self.under_way.remove(run);
        match result {
            Ok(_) => {
                self.failures.remove(run);
            }
            Err(why) => {
                let failures = self.failures.entry(run.to_owned()).or_default();
                let at = Instant::now();
                failures.push(FailedHeal { at, why });
            }
        }
    }

    /// Says what will become of a crashed run. Gives None for any other run, and without `--heal`.
    pub fn describe_prospects(&self, watch: &Watch) -> Option<String> {
        if !self.flags.heal || watch.status != RunStatus::Crashed {
            return None;
        }
        let heals = self.heals_so_far(watch);
        let prospects = if let Some(reason) = &watch.state.stopping {
            let reason = text::headline(reason, 200);
            format!("is not healed, since it was stopping ({reason})")
        } else if self.will_heal(watch) {
            let limit = self.flags.heal_retries;
            let seconds = self.cool_down_left(watch).as_secs();
            format!("gets heal {} of {limit} in {seconds}s", heals + 1)
        } else {
            let heals = text::count(heals, "heal");
            format!("has crashed again after {heals}, so healing gave up")
        };
        let mut description = format!("Run {} {prospects}.", watch.state.id);
        if let Some(failure) = self.failures_of(watch).last() {
            description += &format!(" The last heal failed: {}", failure.why);
        }
        Some(description)
    }

    fn failures_of(&self, watch: &Watch) -> &[FailedHeal] {
        self.failures
            .get(&watch.state.id)
            .map_or(&[], Vec::as_slice)
    }

    /// A failed heal may be in both counts, so they are not added.
    fn heals_so_far(&self, watch: &Watch) -> usize {
        watch.state.heals.len().max(self.failures_of(watch).len())
    }

    fn cool_down_left(&self, watch: &Watch) -> Duration {
        let last_heal = watch.state.heals.last();
        let since_heal = last_heal.map(|at| Timestamp::now().duration_since(*at).unsigned_abs());
        let last_failure = self.failures_of(watch).last();
        let since_failure = last_failure.map(|failure| failure.at.elapsed());
        match since_heal.into_iter().chain(since_failure).min() {
            Some(since_last_try) => self.flags.heal_cooldown.saturating_sub(since_last_try),
            None => Duration::ZERO,
        }
    }
}
