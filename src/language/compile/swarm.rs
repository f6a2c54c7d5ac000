//! Compiles a swarm, with its workers and its planner.

use std::rc::Rc;

use super::Compiler;
use super::phase::Inherited;
use super::shape::Shape;
use crate::base::digest::Digest;
use crate::language::plan::{Agent, AgentAction, Planner, Swarm, Worker};
use crate::language::workflow::phase::Phase;
use crate::language::workflow::root::Isolation;
use crate::language::workflow::swarm as written;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::Access;

const MAX_WORKERS: usize = 1000;
const DEFAULT_MAX_ATTEMPTS: u32 = 2;
const DEFAULT_MAX_RESUMES: u32 = 5;
const DEFAULT_MAX_PENDING: u32 = 10;
const DEFAULT_MAX_PLANNER_CALLS: u32 = 5;

impl Compiler<'_> {
    /// Puts `queue` and `task` in scope. [`swarm`](Self::swarm) takes them out again.
    pub(super) fn enter_swarm(&mut self) {
        self.scope.push_variable("queue", Shape::of_queue());
        self.scope.push_variable("task", Shape::Any);
        self.scope.reads_queue = false;
    }

    pub(super) fn swarm(&mut self, phase: &Phase, at: At, inherited: &Inherited) -> Swarm {
        let gates = self.gates(phase, at, inherited);
        let workers = self.workers(phase, at.key("workers"), &gates, inherited);

        // The planner works before there is a task, so `task` goes out of scope.
        self.scope.variables.pop();
        let planner = phase
            .planner
            .as_ref()
            .map(|planner| self.planner(planner, phase, at.key("planner"), inherited));

        // The keys under `queue` define the queue, so `queue` goes out of scope too.
        self.scope.variables.pop();
        self.check_swarm_can_work(phase, at, &workers);
        let queue = phase.queue.clone().unwrap_or_default();
        let at = at.key("queue");
        let tasks = self.tasks(queue.tasks.as_ref(), at.key("tasks"));
        let dir = self.queue_dir(queue.dir.as_deref(), at.key("dir"));
        let max_attempts = self.count(queue.max_attempts.as_ref(), at.key("max_attempts"));
        let wait = self.wait(queue.wait.as_ref(), at.key("wait"));
        Swarm {
            workers,
            planner,
            check: gates.check,
            tasks,
            dir,
            max_attempts: max_attempts.unwrap_or(DEFAULT_MAX_ATTEMPTS),
            wait: wait.unwrap_or_default(),
            on_red_start: queue.on_red_start.unwrap_or_default(),
            reads_queue: self.scope.reads_queue,
        }
    }

    /// Reports a swarm that has no worktrees, or no source of tasks.
    fn check_swarm_can_work(&mut self, phase: &Phase, at: At, workers: &[Rc<Worker>]) {
        let action_keys = ["workers", "planner", "queue"];
        let action_at = action_keys.iter().find_map(|key| at.get(key));
        let place = action_at.unwrap_or(at).key_place();
        if self.shared.isolation == Isolation::None {
            let message = "a swarm needs worktrees, and `isolation` is `none`";
            self.diagnostics
                .error(Code::InvalidValue, place.clone(), message)
                .help("remove `workspace.isolation`, or use `for_each`");
        }
        let queue_may_get_tasks = phase.queue.as_ref().is_some_and(|queue| {
            queue.dir.is_some()
                || queue.tasks.is_some()
                || queue.wait.is_some()
                || !at.key("queue").dropped().is_empty()
        });
        let may_plan = phase.planner.is_some()
            || workers.iter().any(|worker| worker.can_plan)
            || (0..workers.len()).any(|index| !at.key("workers").item(index).dropped().is_empty());
        if !queue_may_get_tasks && !may_plan && at.dropped().is_empty() {
            let message = "nothing gives this swarm any tasks";
            let help = "add a `planner`, `queue.tasks` or `queue.dir`, or give a worker \
                        `can_plan: true`";
            self.diagnostics
                .error(Code::MissingKey, place, message)
                .help(help);
        }
    }

    /// Compiles `workers`, with each kind repeated `count` times.
    fn workers(
        &mut self,
        phase: &Phase,
        at: At,
        gates: &AgentAction,
        inherited: &Inherited,
    ) -> Vec<Rc<Worker>> {
        let one_default_worker = [written::Worker::default()];
        let kinds = phase.workers.as_deref().unwrap_or(&one_default_worker);
        let mut workers = Vec::new();
        for (index, kind) in kinds.iter().enumerate() {
            let at = at.item(index);
            let count = self.count(kind.count.as_ref(), at.key("count"));
            let worker = Rc::new(self.worker(kind, at, gates, inherited));
            workers.extend(std::iter::repeat_n(worker, count.unwrap_or(1) as usize));
            // One worker over the limit is enough to report it.
            workers.truncate(MAX_WORKERS + 1);
        }
        if workers.len() > MAX_WORKERS {
            let message = "a swarm has at most 1,000 workers";
            self.diagnostics.error(Code::Limit, at.place(), message);
        }
        workers
    }

    /// Compiles one kind of worker. `gates` holds the phase's check and review.
    fn worker(
        &mut self,
        worker: &written::Worker,
        at: At,
        gates: &AgentAction,
        inherited: &Inherited,
    ) -> Worker {
        let agent = match &worker.agent {
            Some(agent) => self.agent(agent, at.key("agent"), Access::Write),
            None => inherited.agent.clone(),
        };
        let own_review = worker
            .review
            .as_ref()
            .map(|review| Rc::new(self.review(review, at.key("review"))));
        let action = AgentAction {
            prompt: self.prompt(worker.prompt_file.as_ref(), worker.prompt.as_deref(), at),
            can_ask: self
                .switch(worker.can_ask.as_ref(), at.key("can_ask"))
                .unwrap_or(gates.can_ask),
            check: gates.check.clone(),
            gates: Digest::of(&(
                &gates.gates,
                own_review.as_ref().map(|_| at.key("review").node.to_json()),
            )),
            review: own_review.or(gates.review.clone()),
            on_exhausted: gates.on_exhausted,
            escalate: gates.escalate.clone(),
            ..AgentAction::ungated(agent, gates.max_rounds)
        };
        let max_tasks = self.count(worker.max_tasks.as_ref(), at.key("max_tasks"));
        let wait_between = self.wait(worker.wait_between.as_ref(), at.key("wait_between"));
        Worker {
            action,
            max_tasks,
            can_plan: worker.can_plan,
            roles: worker.roles.0.clone(),
            wait_between: wait_between.unwrap_or_default(),
            max_resumes: worker.max_resumes.unwrap_or(DEFAULT_MAX_RESUMES),
        }
    }

    fn planner(
        &mut self,
        planner: &written::Planner,
        phase: &Phase,
        at: At,
        inherited: &Inherited,
    ) -> Planner {
        let agent = match &planner.agent {
            Some(agent) => self.agent(agent, at.key("agent"), Access::Read),
            None => Agent {
                access: Access::Read,
                ..inherited.agent.clone()
            },
        };
        let prompt = self.prompt(planner.prompt_file.as_ref(), planner.prompt.as_deref(), at);
        let has_goal = planner.prompt.is_some()
            || planner.prompt_file.is_some()
            || self.workflow.value.inputs.0.contains_key("goal")
            || phase.description.is_some();
        if !has_goal && at.dropped().is_empty() {
            let message = "the planner has no goal, so it will choose its own";
            self.diagnostics
                .error(Code::MissingKey, at.key_place(), message)
                .help("give it a `prompt`, or declare an input called `goal`")
                .as_warning();
        }
        let max_pending = self.count(planner.max_pending.as_ref(), at.key("max_pending"));
        let max_calls = self.count(planner.max_calls.as_ref(), at.key("max_calls"));
        Planner {
            action: AgentAction {
                prompt,
                ..AgentAction::ungated(agent, 1)
            },
            max_pending: max_pending.unwrap_or(DEFAULT_MAX_PENDING),
            max_calls: max_calls.unwrap_or(DEFAULT_MAX_PLANNER_CALLS),
        }
    }
}
