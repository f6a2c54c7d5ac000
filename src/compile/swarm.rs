//! Compiles a swarm: its workers, its planner and its queue.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use super::Compiler;
use super::phase::Inherited;
use super::plan::{Agent, AgentAction, Items, Planner, Swarm, Worker};
use super::shape::Shape;
use crate::digest::Digest;
use crate::workflow::agent::Access;
use crate::workflow::diagnostic::Code;
use crate::workflow::node::At;
use crate::workflow::paths::tidy;
use crate::workflow::phase::{ListOrExpression, Phase};
use crate::workflow::root::Isolation;
use crate::workflow::swarm as written;
use crate::workflow::task::{MAX_TASKS, Task};

const MAX_WORKERS: usize = 1000;

impl Compiler<'_> {
    /// Lets what follows name `task` and `queue`.
    pub(super) fn enter_swarm(&mut self) {
        self.scope.variables.extend([
            ("queue".to_owned(), Shape::of_queue()),
            ("task".to_owned(), Shape::Any),
        ]);
        self.scope.reads_queue = false;
    }

    pub(super) fn swarm(&mut self, phase: &Phase, at: At, inherited: &Inherited) -> Swarm {
        let gates = self.gates(phase, at, inherited);
        let kinds = phase
            .workers
            .clone()
            .unwrap_or_else(|| vec![written::Worker::default()]);
        let mut workers = Vec::new();
        for (index, kind) in kinds.iter().enumerate() {
            let own = at.key("workers").item(index);
            let count = self
                .count(kind.count.as_ref(), own.key("count"))
                .unwrap_or(1);
            let worker = Rc::new(self.worker(kind, own, &gates, inherited));
            workers.extend(std::iter::repeat_n(
                worker,
                (count as usize).min(MAX_WORKERS + 1 - workers.len()),
            ));
        }
        if workers.len() > MAX_WORKERS {
            self.diagnostics.error(
                Code::Limit,
                at.key("workers").place(),
                "a swarm has at most 1,000 workers",
            );
        }
        // The planner and the queue come before any task.
        self.scope.variables.pop();
        let planner = phase
            .planner
            .as_ref()
            .map(|planner| self.planner(planner, phase, at.key("planner"), inherited));
        self.scope.variables.pop();
        self.check_swarm_can_work(phase, at, &workers);
        let (queue, at) = (phase.queue.clone().unwrap_or_default(), at.key("queue"));
        Swarm {
            workers,
            planner,
            check: gates.check,
            tasks: queue
                .tasks
                .as_ref()
                .map(|tasks| self.tasks(tasks, at.key("tasks"))),
            dir: queue
                .dir
                .as_deref()
                .and_then(|dir| self.queue_dir(dir, at.key("dir"))),
            max_attempts: self
                .count(queue.max_attempts.as_ref(), at.key("max_attempts"))
                .unwrap_or(2),
            wait: self
                .wait(queue.wait.as_ref(), at.key("wait"))
                .unwrap_or_default(),
            reads_queue: self.scope.reads_queue,
        }
    }

    fn check_swarm_can_work(&mut self, phase: &Phase, at: At, workers: &[Rc<Worker>]) {
        let place = ["workers", "planner", "queue"]
            .iter()
            .find_map(|key| at.get(key))
            .unwrap_or(at)
            .key_place();
        if self.whole.isolation == Isolation::None {
            self.diagnostics
                .error(
                    Code::InvalidValue,
                    place.clone(),
                    "a swarm needs worktrees, and `isolation` is `none`",
                )
                .help("remove `workspace.isolation`, or use `for_each`");
        }
        let is_fed = phase.queue.as_ref().is_some_and(|queue| {
            queue.dir.is_some()
                || queue.tasks.is_some()
                || queue.wait.is_some()
                || !at.key("queue").dropped().is_empty()
        });
        let may_plan = phase.planner.is_some()
            || workers.iter().any(|worker| worker.can_plan)
            || (0..workers.len()).any(|index| !at.key("workers").item(index).dropped().is_empty());
        if !is_fed && !may_plan && at.dropped().is_empty() {
            self.diagnostics
                .error(Code::MissingKey, place, "nothing gives this swarm any tasks")
                .help("add a `planner`, `queue.tasks` or `queue.dir`, or give a worker `can_plan: true`");
        }
    }

    fn worker(
        &mut self,
        worker: &written::Worker,
        at: At,
        gates: &AgentAction,
        inherited: &Inherited,
    ) -> Worker {
        let agent = match &worker.agent {
            Some(agent) => self.agent(Some((agent, at.key("agent"))), Access::Write),
            None => inherited.agent.clone(),
        };
        let own_review = worker
            .review
            .as_ref()
            .map(|review| Rc::new(self.review(review, at.key("review"))));
        let action = AgentAction {
            prompt: self.prompt(worker.prompt_file.as_ref(), worker.prompt.as_deref(), at),
            check: gates.check.clone(),
            gates: Digest::of(&(
                &gates.gates,
                own_review.as_ref().map(|_| at.key("review").node.to_json()),
            )),
            review: own_review.or(gates.review.clone()),
            on_exhausted: gates.on_exhausted,
            ..AgentAction::ungated(agent, gates.max_rounds)
        };
        Worker {
            action,
            max_tasks: self.count(worker.max_tasks.as_ref(), at.key("max_tasks")),
            can_plan: worker.can_plan,
            roles: worker.roles.0.clone(),
            wait_between: self
                .wait(worker.wait_between.as_ref(), at.key("wait_between"))
                .unwrap_or_default(),
            max_resumes: worker.max_resumes.unwrap_or(5),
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
            Some(agent) => self.agent(Some((agent, at.key("agent"))), Access::Read),
            None => Agent {
                access: Access::Read,
                ..inherited.agent.clone()
            },
        };
        let prompt = self.prompt(planner.prompt_file.as_ref(), planner.prompt.as_deref(), at);
        let has_goal =
            self.workflow.value.inputs.0.contains_key("goal") || phase.description.is_some();
        if planner.prompt.is_none()
            && planner.prompt_file.is_none()
            && !has_goal
            && at.dropped().is_empty()
        {
            self.diagnostics
                .error(
                    Code::MissingKey,
                    at.key_place(),
                    "the planner has no goal, so it will choose its own",
                )
                .help("give it a `prompt`, or declare an input called `goal`")
                .as_warning();
        }
        Planner {
            action: AgentAction {
                prompt,
                ..AgentAction::ungated(agent, 1)
            },
            max_pending: self
                .count(planner.max_pending.as_ref(), at.key("max_pending"))
                .unwrap_or(10),
            max_calls: self
                .count(planner.max_calls.as_ref(), at.key("max_calls"))
                .unwrap_or(5),
        }
    }

    fn tasks(&mut self, tasks: &ListOrExpression, at: At) -> Items {
        let count = match tasks {
            ListOrExpression::Expression(text) => {
                return Items::Computed(self.expression(text, at));
            }
            ListOrExpression::List(tasks) => tasks.len(),
        };
        if count > MAX_TASKS {
            self.diagnostics.error(
                Code::Limit,
                at.place(),
                "`tasks` is over the limit of 10,000 tasks",
            );
        }
        let mut ids = HashSet::new();
        let listed = (0..count).map(|index| at.item(index)).map(|at| {
            // For its warning of tags, which are not rendered here either.
            [at, at.key("summary"), at.key("description")]
                .into_iter()
                .for_each(|text| _ = self.listed_item(text));
            let value = at.to_json_as_spelt();
            match Task::read(&value) {
                Ok(Task { id, .. }) if !id.is_empty() && !ids.insert(id.clone()) => {
                    self.diagnostics
                        .error(
                            Code::DuplicateKey,
                            at.key("id").place(),
                            format!("two tasks have the id `{id}`"),
                        )
                        .help("rename one of the two");
                }
                Ok(_) => {}
                Err(flaws) => flaws.into_iter().for_each(|flaw| {
                    let place = flaw.key.map_or(at, |key| at.key(&key)).place();
                    self.diagnostics
                        .error(Code::InvalidValue, place, flaw.message)
                        .help(flaw.help);
                }),
            }
            value
        });
        Items::Listed(listed.collect())
    }

    /// An input that is null or empty stands for no folder.
    fn queue_dir(&mut self, written: &str, at: At) -> Option<PathBuf> {
        if !written.contains("{{") {
            if at.source.repository().is_some()
                && (written.starts_with('/') || tidy(written.as_ref()).starts_with(".."))
            {
                self.diagnostics
                    .error(
                        Code::InvalidValue,
                        at.place(),
                        "a fetched workflow cannot name a folder outside the project",
                    )
                    .help("take the folder as an input");
            }
            return Some(written.into());
        }
        let value = self.lone_tag(written, at.place())?;
        Some(crate::template::show(&value).into_owned())
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from)
    }
}
