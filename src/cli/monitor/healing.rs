//! `--heal`: resumes crashed runs. The journal counts the heals, so two monitors share one limit.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::cli::Exit;
use crate::cli::host::{self, Launch};
use crate::cli::prepared::Prepared;
use crate::cli::runs::Runs;
use crate::cli::watch::Watch;
use crate::error::Result;
use crate::store::{Event, Journal, RunStatus};
use crate::text;
use crate::workflow::forms::parse_duration;

pub const COMMAND: &str = "__heal";

#[derive(clap::Args)]
pub struct Policy {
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
    policy: Policy,
    under_way: HashSet<String>,
    /// The heals that could not start an engine. Some leave no event, as on a full disk.
    failures: HashMap<String, Vec<(Instant, String)>>,
}

impl Healer {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            under_way: HashSet::new(),
            failures: HashMap::new(),
        }
    }

    fn tries(&self, watch: &Watch) -> usize {
        watch
            .state
            .heals
            .len()
            .max(self.failures.get(&watch.state.id).map_or(0, Vec::len))
    }

    pub fn will_heal(&self, watch: &Watch) -> bool {
        self.policy.heal
            && watch.status == RunStatus::Crashed
            && watch.state.stopping.is_none()
            && self.tries(watch) < self.policy.heal_retries as usize
    }

    fn wait(&self, watch: &Watch) -> Duration {
        let since_heal = watch
            .state
            .heals
            .last()
            .map(|at| Timestamp::now().duration_since(*at).unsigned_abs());
        let since_failure = self
            .failures
            .get(&watch.state.id)
            .and_then(|all| all.last())
            .map(|(at, _)| at.elapsed());
        let since = [since_heal, since_failure].into_iter().flatten().min();
        since.map_or(Duration::ZERO, |since| {
            self.policy.heal_cooldown.saturating_sub(since)
        })
    }

    /// The runs to heal now, each with the command that does it. [`settle`](Self::settle) must follow.
    pub fn due<'a>(
        &mut self,
        watches: impl Iterator<Item = &'a Watch>,
    ) -> Vec<(String, Vec<String>)> {
        let is_due = |watch: &&Watch| {
            self.will_heal(watch)
                && self.wait(watch).is_zero()
                && !self.under_way.contains(&watch.state.id)
        };
        let command = |watch: &Watch| {
            vec![
                COMMAND.to_owned(),
                watch.state.id.clone(),
                watch.state.seq.to_string(),
            ]
        };
        let due: Vec<_> = watches
            .filter(is_due)
            .map(|watch| (watch.state.id.clone(), command(watch)))
            .collect();
        self.under_way.extend(due.iter().map(|(id, _)| id.clone()));
        due
    }

    pub fn settle(&mut self, id: &str, outcome: Result<String, String>) {
        self.under_way.remove(id);
        match outcome {
            Ok(_) => _ = self.failures.remove(id),
            Err(why) => self
                .failures
                .entry(id.to_owned())
                .or_default()
                .push((Instant::now(), why)),
        }
    }

    /// What will become of a crashed run.
    pub fn note(&self, watch: &Watch) -> Option<String> {
        let (id, tries) = (&watch.state.id, self.tries(watch));
        let failure = self
            .failures
            .get(id)
            .and_then(|all| all.last())
            .map(|(_, why)| format!(" The last heal failed: {why}"));
        let fate = match &watch.state.stopping {
            _ if !self.policy.heal || watch.status != RunStatus::Crashed => return None,
            Some(reason) => format!(
                "is not healed, since it was stopping ({})",
                text::headline(reason, 200)
            ),
            None if self.will_heal(watch) => {
                format!(
                    "gets heal {} of {} in {}s",
                    tries + 1,
                    self.policy.heal_retries,
                    self.wait(watch).as_secs()
                )
            }
            None => format!(
                "has crashed again after {}, so healing gave up",
                text::count(tries, "heal")
            ),
        };
        Some(format!("Run {id} {fate}.{}", failure.unwrap_or_default()))
    }
}

#[derive(clap::Args)]
pub struct HealArgs {
    run: String,
    /// The run's last event when it was seen to have crashed.
    seq: u64,
}

/// Unlike a resume it tries nothing again: the run goes on as if it had not crashed.
pub async fn heal(args: HealArgs) -> Result<Exit> {
    let runs = Runs::open()?;
    let Some(lock) = runs.lock(&args.run).await? else {
        return Ok(Exit::Success);
    };
    let state = runs.store.load(&args.run)?;
    // Someone has healed, resumed or stopped it meanwhile.
    if state.seq != args.seq {
        return Ok(Exit::Success);
    }
    let Some(mut prepared) =
        Prepared::again(&runs.home, &state, &mut state.recipe.clone(), false).await?
    else {
        return Ok(Exit::Usage);
    };
    prepared.lock_folders()?;
    let number = state.heals.len() as u32 + 1;
    let watched = host::journal(&runs.home, Journal::new(runs.store, state));
    watched.journal.append(Event::Healed { number })?;
    let launch = Launch {
        detach: true,
        startup_timeout: Duration::from_secs(60),
        json: false,
    };
    launch.go(runs.home, watched, prepared, lock, false).await
}
