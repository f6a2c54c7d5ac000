//! Which of a swarm's tasks can start, and which never will.

use std::collections::{HashMap, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use serde_json::{Value, json};

use super::{SwarmState, TaskState, TaskStatus};
use crate::text;

/// What the names in `depends_on` stand for: the swarm's tasks, those of earlier runs, and their groups.
struct Names<'a> {
    tasks: HashMap<&'a str, TaskStatus>,
    groups: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Names<'a> {
    fn of(swarm: &'a SwarmState) -> Self {
        let own = swarm
            .live_tasks()
            .map(|state| (&state.task.id, &state.task.group, state.status));
        let earlier = swarm
            .earlier
            .iter()
            .filter(|task| swarm.task(&task.id).is_none())
            .map(|task| {
                (
                    &task.id,
                    &task.group,
                    if task.is_complete {
                        TaskStatus::Complete
                    } else {
                        TaskStatus::Failed
                    },
                )
            });
        let mut names = Self {
            tasks: HashMap::new(),
            groups: HashMap::new(),
        };
        for (id, group, status) in own.chain(earlier) {
            names.tasks.insert(id, status);
            if let Some(group) = group {
                names
                    .groups
                    .entry(group)
                    .or_default()
                    .extend((status != TaskStatus::Complete).then_some(&**id));
            }
        }
        names
    }

    /// The tasks that `name` stands for and that are not complete. None if it names nothing.
    fn awaited(&self, name: &'a str, by: &'a str) -> Option<impl Iterator<Item = &'a str>> {
        let (task, group) = (self.tasks.get(name), self.groups.get(name));
        let itself = task
            .filter(|status| **status != TaskStatus::Complete && (name != by || group.is_none()));
        let members = group
            .into_iter()
            .flatten()
            .copied()
            .filter(move |member| *member != by);
        (task.is_some() || group.is_some()).then(|| itself.map(|_| name).into_iter().chain(members))
    }
}

impl SwarmState {
    pub fn pending(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks
            .values()
            .filter(|task| task.status == TaskStatus::Pending)
    }

    /// Lowest priority first, and otherwise in the order in which they came.
    pub fn ready(&self) -> Vec<&TaskState> {
        let names = std::cell::LazyCell::new(|| Names::of(self));
        let is_ready = |state: &&TaskState| {
            let is_met = |name| {
                names
                    .awaited(name, &state.task.id)
                    .is_some_and(|mut tasks| tasks.next().is_none())
            };
            state
                .follows
                .is_none_or(|attempt| !self.open.contains(&attempt))
                && state.task.depends_on.iter().all(|name| is_met(name))
        };
        let mut ready: Vec<_> = self.pending().filter(is_ready).collect();
        let rank = |state: &TaskState| state.task.priority.unwrap_or(f64::INFINITY);
        ready.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
        ready
    }

    /// The pending tasks that cannot start as things stand, by id, each with the reason.
    pub fn blocked(&self) -> HashMap<&str, String> {
        let (names, mut blocked) = (Names::of(self), HashMap::new());
        let mut unblocks = DiGraphMap::<&str, ()>::new();
        for task in self.pending().map(|state| &*state.task) {
            for name in &task.depends_on {
                let Some(awaited) = names.awaited(name, &task.id) else {
                    blocked.insert(
                        &*task.id,
                        format!("it depends on `{name}`, which is no task or group"),
                    );
                    continue;
                };
                for other in awaited {
                    unblocks.add_edge(other, &task.id, ());
                    if names.tasks.get(other) == Some(&TaskStatus::Failed) {
                        blocked.insert(&task.id, format!("it depends on `{other}`, which failed"));
                    }
                }
            }
        }
        for mut cycle in kosaraju_scc(&unblocks) {
            if cycle.len() > 1 || unblocks.contains_edge(cycle[0], cycle[0]) {
                cycle.sort_unstable();
                let why = format!(
                    "`depends_on` goes round in a cycle through {}",
                    text::list(&cycle, 10)
                );
                blocked.extend(cycle.into_iter().map(|id| (id, why.clone())));
            }
        }
        let mut next: VecDeque<&str> = self
            .pending()
            .map(|state| &*state.task.id)
            .filter(|id| blocked.contains_key(id))
            .collect();
        while let Some(cause) = next.pop_front() {
            for dependant in unblocks.neighbors(cause) {
                blocked.entry(dependant).or_insert_with(|| {
                    next.push_back(dependant);
                    format!("it depends on `{cause}`, which is blocked")
                });
            }
        }
        blocked
    }

    /// How many tasks are pending and not blocked.
    pub fn waiting(&self) -> usize {
        self.pending().count() - self.blocked().len()
    }

    /// What templates see as `queue`, as it was at an earlier event, so that a replay renders the same text.
    pub fn queue_at(&self, seq: u64) -> Value {
        let list = |status| -> Value {
            let tasks = self
                .tasks
                .values()
                .filter_map(|task| task.status_at(seq))
                .filter(|(then, _)| *then == status);
            tasks
                .map(|(_, task)| Value::Object(task.public()))
                .collect()
        };
        json!({
            "pending": list(TaskStatus::Pending),
            "current": list(TaskStatus::Current),
            "complete": list(TaskStatus::Complete),
            "failed": list(TaskStatus::Failed),
        })
    }

    /// The prefix with 1, 2 and so on, less those that are taken.
    pub fn free_ids(&self, prefix: String) -> impl Iterator<Item = String> {
        let is_taken = |id: &String| {
            self.tasks.contains_key(id) || self.earlier.iter().any(|task| task.id == *id)
        };
        (1..)
            .map(move |number: u32| format!("{prefix}{number}"))
            .filter(move |id| !is_taken(id))
    }
}
