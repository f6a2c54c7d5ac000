//! Tells which of a swarm's pending tasks can start, and which never will.

use std::cell::LazyCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use serde_json::{Value, json};

use super::{SwarmState, TaskState, TaskStatus};
use crate::base::text;

/// Everything that a name in `depends_on` can stand for: the swarm's tasks, those of earlier runs,
/// and their groups.
#[derive(Default)]
struct DependencyNames<'a> {
    /// The status of each task, by id.
    tasks: HashMap<&'a str, TaskStatus>,
    /// For each group, the ids of its tasks that are not complete.
    groups: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> DependencyNames<'a> {
    fn of(swarm: &'a SwarmState) -> Self {
        let mut names = Self::default();
        for state in swarm.live_tasks() {
            names.add(&state.task.id, state.task.group.as_deref(), state.status);
        }
        for earlier in &swarm.earlier {
            if swarm.task(&earlier.id).is_some() {
                continue;
            }
            let status = if earlier.is_complete {
                TaskStatus::Complete
            } else {
                TaskStatus::Failed
            };
            names.add(&earlier.id, earlier.group.as_deref(), status);
        }
        names
    }

    fn add(&mut self, id: &'a str, group: Option<&'a str>, status: TaskStatus) {
        self.tasks.insert(id, status);
        if let Some(group) = group {
            let incomplete = self.groups.entry(group).or_default();
            if status != TaskStatus::Complete {
                incomplete.push(id);
            }
        }
    }

    /// The ids of the incomplete tasks that the task `dependant` waits for by depending on `name`.
    /// None if `name` is no task or group.
    fn awaited(&self, name: &'a str, dependant: &'a str) -> Option<impl Iterator<Item = &'a str>> {
        let status = self.tasks.get(name);
        let group = self.groups.get(name);
        if status.is_none() && group.is_none() {
            return None;
        }
        // A task may depend on its own group, even one that is named like the task. It then waits
        // for the other members, and not for itself.
        let means_only_group = name == dependant && group.is_some();
        let is_incomplete = status.is_some_and(|status| *status != TaskStatus::Complete);
        let named_task = (is_incomplete && !means_only_group).then_some(name);
        let members = group.into_iter().flatten().copied();
        let other_members = members.filter(move |member| *member != dependant);
        Some(named_task.into_iter().chain(other_members))
    }

    /// Whether the task `dependant` need not wait for `name`.
    fn is_met(&self, name: &'a str, dependant: &'a str) -> bool {
        self.awaited(name, dependant)
            .is_some_and(|mut tasks| tasks.next().is_none())
    }
}

impl SwarmState {
    pub fn pending(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks
            .values()
            .filter(|task| task.status == TaskStatus::Pending)
    }

    /// The pending tasks that can start now: those with the lowest number for a priority first, and
    /// otherwise in the order in which they were added.
    pub fn ready(&self) -> Vec<&TaskState> {
        let names = LazyCell::new(|| DependencyNames::of(self));
        let mut ready = Vec::new();
        for state in self.pending() {
            let task = &state.task;
            let waits_for_proposer = state.proposed_by.is_some_and(|id| self.open.contains(&id));
            if !waits_for_proposer
                && task
                    .depends_on
                    .iter()
                    .all(|name| names.is_met(name, &task.id))
            {
                ready.push(state);
            }
        }
        let rank = |state: &TaskState| state.task.priority.unwrap_or(f64::INFINITY);
        ready.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
        ready
    }

    /// The pending tasks that can never start as things stand, by id, each with the reason.
    pub fn blocked(&self) -> HashMap<&str, String> {
        let names = DependencyNames::of(self);
        let mut blocked = HashMap::<&str, String>::new();
        // An edge leads from a task to one that waits for it.
        let mut dependants = DiGraphMap::<&str, ()>::new();
        for TaskState { task, .. } in self.pending() {
            for name in &task.depends_on {
                let Some(awaited) = names.awaited(name, &task.id) else {
                    let why = format!("it depends on `{name}`, which is no task or group");
                    blocked.insert(&task.id, why);
                    continue;
                };
                for other in awaited {
                    dependants.add_edge(other, &task.id, ());
                    if names.tasks.get(other) == Some(&TaskStatus::Failed) {
                        blocked.insert(&task.id, format!("it depends on `{other}`, which failed"));
                    }
                }
            }
        }
        for cycle in cycles_in(&dependants) {
            let members = text::list(&cycle, 10);
            let why = format!("`depends_on` goes round in a cycle through {members}");
            for id in cycle {
                blocked.insert(id, why.clone());
            }
        }
        // Whatever waits for a blocked task is blocked too.
        let mut causes: VecDeque<&str> = self
            .pending()
            .map(|state| state.task.id.as_str())
            .filter(|id| blocked.contains_key(id))
            .collect();
        while let Some(cause) = causes.pop_front() {
            for dependant in dependants.neighbors(cause) {
                if let Entry::Vacant(entry) = blocked.entry(dependant) {
                    entry.insert(format!("it depends on `{cause}`, which is blocked"));
                    causes.push_back(dependant);
                }
            }
        }
        blocked
    }

    /// How many tasks are pending and not blocked.
    pub fn waiting(&self) -> usize {
        self.pending().count() - self.blocked().len()
    }

    /// The value that templates see as `queue`, as it was at event `seq`, so that a replay renders
    /// the same text.
    pub fn queue_at(&self, seq: u64) -> Value {
        let tasks_with = |wanted: TaskStatus| -> Value {
            self.tasks
                .values()
                .filter_map(|task| task.status_at(seq))
                .filter(|(status, _)| *status == wanted)
                .map(|(_, task)| Value::Object(task.public()))
                .collect()
        };
        json!({
            "pending": tasks_with(TaskStatus::Pending),
            "current": tasks_with(TaskStatus::Current),
            "complete": tasks_with(TaskStatus::Complete),
            "failed": tasks_with(TaskStatus::Failed),
        })
    }

    /// Ids for new tasks: `prefix` followed by 1, 2 and so on, without those that are taken.
    pub fn free_ids(&self, prefix: String) -> impl Iterator<Item = String> {
        let is_taken = |id: &String| {
            self.tasks.contains_key(id) || self.earlier.iter().any(|task| task.id == *id)
        };
        (1..)
            .map(move |number: u32| format!("{prefix}{number}"))
            .filter(move |id| !is_taken(id))
    }
}

/// Each set of tasks that all wait for one another, with its ids in order.
fn cycles_in<'a>(graph: &DiGraphMap<&'a str, ()>) -> Vec<Vec<&'a str>> {
    let mut cycles = kosaraju_scc(graph);
    cycles.retain(|ids| ids.len() > 1 || graph.contains_edge(ids[0], ids[0]));
    for ids in &mut cycles {
        ids.sort_unstable();
    }
    cycles
}
