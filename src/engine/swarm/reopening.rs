//! Decides whether a swarm keeps its merged work when a phase before it has been redone.
//!
//! It does if nothing that the swarm sees has changed: its starting files, and the data that its
//! templates read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Abort, Coordinator};
use crate::base::digest::Digest;
use crate::language::plan::{Items, Uses};
use crate::model::CommitId;
use crate::model::swarm::SwarmOpening;
use crate::store::swarm::Attempt;
use crate::template::Segment;

/// A digest of each value that a swarm reads from outside itself, by the value's path.
type DataRead = BTreeMap<String, Digest>;

/// What a swarm had done under earlier engines.
struct EarlierWork {
    opening: SwarmOpening,
    /// None if that was not recorded.
    data_read: Option<DataRead>,
    head: CommitId,
    /// Whether any attempt has made a commit, or may yet.
    has_commits: bool,
}

impl EarlierWork {
    fn read_the_same(&self, data_read: &DataRead) -> bool {
        let Some(earlier) = &self.data_read else {
            return data_read.is_empty();
        };
        // A path that only one of the two has comes from an edit to the swarm itself, and such an
        // edit keeps the work.
        data_read
            .iter()
            .all(|(path, now)| earlier.get(path).is_none_or(|then| then == now))
    }
}

impl Coordinator<'_> {
    /// The values from outside the swarm that decide what its tasks are.
    pub(super) async fn data_read(&self) -> Result<DataRead, Abort> {
        let scope = &self.context.scope;
        let mut read = DataRead::new();
        // Another item is other work, even where the swarm's templates do not name it.
        for (name, value) in &scope.variables {
            read.insert(name.clone(), Digest::of(value));
        }
        for uses in self.uses_of_templates() {
            let data = self.engine.data(self.context, uses).await?;
            for path in &uses.paths {
                let fields: Vec<&str> = path.iter().map_while(field_name).collect();
                let may_come_from_a_phase = match fields.first() {
                    None | Some(&("phases" | "previous")) => true,
                    Some(&"inputs") => scope.callee_inputs.is_some(),
                    Some(_) => false,
                };
                if may_come_from_a_phase {
                    read.insert(fields.join("."), Digest::of(value_at(&data, &fields)));
                }
            }
        }
        Ok(read)
    }

    /// What the swarm's prompts, its `env` and its `queue.tasks` read.
    fn uses_of_templates(&self) -> Vec<&Uses> {
        let planner = self.swarm.planner.iter().map(|planner| &planner.action);
        let workers = self.swarm.worker_kinds().map(|kind| &kind.action);
        let prompts = planner.chain(workers).flat_map(|action| &action.prompt);
        let env = self.phase.env.iter().map(|(_, value)| value);
        let mut uses: Vec<_> = prompts.chain(env).map(|template| &template.uses).collect();
        if let Some(Items::Computed(tasks)) = &self.swarm.tasks {
            uses.push(&tasks.uses);
        }
        uses
    }

    /// The commit from which the swarm goes on, if its basis has changed but its work still stands.
    pub(super) async fn carried_head(
        &self,
        basis: &Digest,
        data_read: &DataRead,
    ) -> Result<Option<CommitId>, Abort> {
        let Some(earlier) = self.earlier_work() else {
            return Ok(None);
        };
        if earlier.opening.basis == *basis || !earlier.read_the_same(data_read) {
            return Ok(None);
        }
        let history = self.engine.history()?;
        if history.differ(&earlier.opening.start, self.start).await? {
            return Ok(None);
        }
        if !earlier.has_commits {
            return Ok(Some(self.start.clone()));
        }
        let head = earlier.head;
        if history.contains(&head, self.start).await? {
            return Ok(Some(head));
        }
        // The new start has the same files in another commit. Later joins must find that commit in
        // the swarm's history.
        let message = "Merge the swarm's new starting commit, which has the same files";
        let carried = history
            .commit(&head.tree(), &[&head, self.start], message)
            .await?;
        self.engine.keep_commit("batch", &carried).await?;
        Ok(Some(carried))
    }

    fn earlier_work(&self) -> Option<EarlierWork> {
        let run = self.engine.journal.state();
        let state = run.swarms.get(&self.context.path)?;
        // A `resume --from` since the swarm was last opened asks for a fresh start.
        if state.opened_seq <= self.context.epoch {
            return None;
        }
        let opening = state.opening.clone()?;
        let mut ends = state.attempts.iter().map(Attempt::end);
        Some(EarlierWork {
            data_read: state.data_read.clone(),
            head: state.head.as_ref().unwrap_or(&opening.start).clone(),
            has_commits: ends.any(|end| end.is_none_or(|end| end.commit.is_some())),
            opening,
        })
    }
}

fn field_name(segment: &Segment) -> Option<&str> {
    match segment {
        Segment::Field(name) => Some(name),
        Segment::Element => None,
    }
}

/// The value at the end of the fields, or as far as they lead through objects. A template may go on
/// into a list, or ask for something that is no field.
fn value_at<'a>(data: &'a Value, fields: &[&str]) -> &'a Value {
    match fields.split_first() {
        Some((first, rest)) if data.is_object() => value_at(&data[first], rest),
        _ => data,
    }
}
