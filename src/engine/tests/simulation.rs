//! Runs a workflow in memory, on a paused clock that jumps ahead whenever everything is waiting.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use tokio::time::Instant;

use super::fake_history::{FakeHistory, Files};
use super::fake_runner::{Behaviour, FakeRunner, MadeCall};
use crate::base::clock::Clock;
use crate::engine::{Control, Engine, FailedWork, Stop, Width};
use crate::language::compile::{Bindings, compile};
use crate::language::plan::{Action, Plan};
use crate::loading;
use crate::model::{Ending, Event, Model, Note, Origin, PhaseResult, RunSpec, RunStatus, UnitPath};
use crate::store::{Journal, RunState, Store};

const RUN: &str = "simulated";
/// A run that takes longer than this, in paused time, would never end.
const TIME_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// The time of day at which every simulation starts.
pub const START_TIME: Timestamp = Timestamp::UNIX_EPOCH;

/// A clock that follows tokio's paused one, from [`START_TIME`].
#[derive(Clone, Copy)]
pub struct PausedClock(Instant);

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        START_TIME + self.0.elapsed()
    }
}

/// The chance events of one run.
#[derive(Clone, Debug)]
pub struct Circumstances {
    /// Decides how long each call takes, and the engine's own random choices.
    pub seed: u64,
    pub agents_at_once: u32,
    /// For each engine that crashes, how many events it journals first. Each crash is resumed.
    pub crashes: Vec<u64>,
    /// What a person does during the run, in order. Each stop is resumed.
    pub interventions: Vec<Intervention>,
}

#[derive(Clone, Debug)]
pub struct Intervention {
    /// It comes once the run has this many events, and after the intervention before it.
    pub after_events: u64,
    pub act: Act,
}

#[derive(Clone, Debug)]
pub enum Act {
    Tell(Note),
    Stop(Stop),
}

impl Circumstances {
    pub fn calm() -> Self {
        Self {
            seed: 0,
            agents_at_once: 4,
            crashes: Vec::new(),
            interventions: Vec::new(),
        }
    }

    /// Up to two crashes, each within `max_events` of its engine's start.
    pub fn any(max_events: u64) -> impl Strategy<Value = Self> {
        let crashes = prop::collection::vec(1..max_events, 0..3);
        (any::<u64>(), 1..5_u32, crashes).prop_map(|(seed, agents_at_once, crashes)| Self {
            seed,
            agents_at_once,
            crashes,
            interventions: Vec::new(),
        })
    }
}

/// What a simulated run has left behind.
pub struct FinishedRun {
    pub ending: Ending,
    /// The state that the stored events add up to.
    pub state: RunState,
    pub history: FakeHistory,
    /// The calls whose programs were started, in the order in which they were asked for.
    pub calls: Vec<MadeCall>,
}

impl FinishedRun {
    pub fn result_of(&self, phase: &str) -> &PhaseResult {
        let path = UnitPath::default().phase(phase);
        &self.state.conclusion(&path).unwrap().result
    }

    pub fn final_files(&self) -> Rc<Files> {
        self.history.files(self.ending.commit.as_ref().unwrap())
    }
}

/// The model that `harness:name` stands for in a workflow.
pub fn model(harness: &str, name: &str) -> Model {
    Model {
        harness: harness.to_owned(),
        name: Some(name.to_owned()),
        ..Model::auto()
    }
}

/// Compiles a workflow, with no user's config. The error holds the diagnostics.
pub fn compile_workflow(text: &str) -> Result<Plan, String> {
    let path = PathBuf::from("/project/flow.yaml");
    let mut files = loading::files::Files::from_copy([(path.clone(), text.to_owned())].into());
    let bindings = Bindings {
        inputs: Some(&[]),
        ..Bindings::default()
    };
    let (plan, diagnostics) = compile(&path, None, bindings, &mut files);
    plan.ok_or_else(|| {
        diagnostics
            .iter()
            .map(|diagnostic| format!("{diagnostic}\n"))
            .collect()
    })
}

/// The action of a workflow's first phase.
pub fn first_action(plan: &Plan) -> &Action {
    &plan.graph.dag[plan.graph.order[0]].action
}

/// Runs a plan from a commit that has no files, until it ends.
pub fn simulate(plan: &Plan, circumstances: &Circumstances, behaviour: Behaviour) -> FinishedRun {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let run = run_to_the_end(plan, circumstances, behaviour);
        tokio::time::timeout(TIME_LIMIT, run)
            .await
            .expect("the run ends")
    })
}

async fn run_to_the_end(
    plan: &Plan,
    circumstances: &Circumstances,
    behaviour: Behaviour<'_>,
) -> FinishedRun {
    let clock = PausedClock(Instant::now());
    let mut random = fastrand::Rng::with_seed(circumstances.seed);
    let history = FakeHistory::default();
    let runner = FakeRunner {
        history: &history,
        behaviour,
        clock,
        random: random.fork().into(),
        made: Default::default(),
    };
    let store = Store::in_memory().unwrap();
    let mut journal = Journal::with_clock(store, RunState::new(RUN), Box::new(clock));
    let origin = Origin {
        base: Some(history.add_commit(Files::new(), &[])),
        ..Origin::default()
    };
    journal
        .append(Event::RunStarted {
            origin,
            run_spec: RunSpec::default(),
        })
        .unwrap();
    let mut crashes = circumstances.crashes.iter();
    let mut interventions = VecDeque::from_iter(&circumstances.interventions);
    let ending = loop {
        journal.append(engine_started(plan)).unwrap();
        let engine = Engine {
            plan,
            journal: &journal,
            runner: &runner,
            history: Some(&history),
            repo: None,
            secrets: &Default::default(),
            control: &Control::default(),
            width: Width {
                agents: circumstances.agents_at_once,
                commands: 4,
            },
            random: random.fork().into(),
        };
        let ending = run_or_crash(engine, crashes.next().copied(), &mut interventions).await;
        if let Some(ending) = ending.filter(|ending| ending.status != RunStatus::Stopped) {
            break ending;
        }
        // The next engine knows only what was stored.
        let state = journal.store.load(RUN).unwrap();
        journal = Journal::with_clock(journal.store, state, Box::new(clock));
        // Some notes are sent while the run has no engine.
        if let Some(next) = interventions.pop_front_if(|_| random.u8(..4) == 0) {
            next.carry_out(plan, &journal, &Control::default());
        }
    };
    FinishedRun {
        ending,
        state: journal.store.load(RUN).unwrap(),
        calls: runner.made.into_inner().into_values().collect(),
        history,
    }
}

/// Runs an engine. It gives None if the engine was dropped, once it had journaled `max_events`.
async fn run_or_crash(
    engine: Engine<'_>,
    max_events: Option<u64>,
    interventions: &mut VecDeque<&Intervention>,
) -> Option<Ending> {
    let first_seq = engine.journal.state().seq;
    let is_time_to_crash = |state: &RunState| (state.seq - first_seq >= max_events?).then_some(());
    let intervene = async {
        while let Some(&next) = interventions.front() {
            let is_due = |state: &RunState| (state.seq >= next.after_events).then_some(());
            engine.journal.until(is_due).await;
            interventions.pop_front();
            next.carry_out(engine.plan, engine.journal, engine.control);
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = engine.journal.until(is_time_to_crash) => None,
        ending = engine.run(&FailedWork::Keep) => Some(ending),
        never = intervene => never,
    }
}

impl Intervention {
    fn carry_out(&self, plan: &Plan, journal: &Journal, control: &Control) {
        match &self.act {
            Act::Tell(note) => drop(control.add_note(journal, plan, note.clone()).unwrap()),
            Act::Stop(how) => control.stop(*how, "a person stopped it"),
        }
    }
}

fn engine_started(plan: &Plan) -> Event {
    let phases = plan.graph.dag.node_weights();
    Event::EngineStarted {
        pid: 0,
        phases: phases.map(|phase| phase.id.clone()).collect(),
        descriptions: Default::default(),
        outline: Vec::new(),
        budget: plan.budget,
        copied_paths: None,
    }
}
