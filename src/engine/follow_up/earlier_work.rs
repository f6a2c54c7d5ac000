//! Gathers what a follow-up's agent and reviewers are told of the work that came before.

use super::past_context::PastContext;
use super::source::finished_units;
use crate::base::text;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::{Action, AgentAction};
use crate::model::FollowUp;
use crate::prompts::EarlierWork;
use crate::store::FollowUpState;
use crate::store::swarm::TaskStatus;

const MAX_TASK_BYTES: usize = 20_000;
const MAX_PARTS: usize = 200;
const MAX_PART_CHARS: usize = 300;

impl Engine<'_> {
    pub(super) async fn earlier_work(
        &self,
        own: &FollowUpState,
        source: &PastContext<'_>,
        action: &AgentAction,
    ) -> Result<EarlierWork, Halt> {
        let prompt = match &source.phase.action {
            Action::Swarm(swarm) if let Some(planner) = &swarm.planner => &planner.action.prompt,
            _ => &action.prompt,
        };
        let start = self.past_start(&own.follow_up.source);
        let task = self.render_prompt(&source.context, prompt, start.as_ref());
        let task = match task.await {
            Ok(task) => task,
            // The prompt may read an ignored file that is gone by now. The request stands alone.
            Err(Abort::Fail(_)) => String::new(),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        Ok(EarlierWork {
            task: text::abridge(task.trim(), MAX_TASK_BYTES).into_owned(),
            parts: self.describe_parts(&own.follow_up),
            additions: self.earlier_additions(own),
        })
    }

    /// A line for each item or task that the source's phase finished.
    fn describe_parts(&self, follow_up: &FollowUp) -> Vec<String> {
        let state = self.journal.state();
        let mut parts = Vec::new();
        if let Some(swarm) = state.swarms.get(&follow_up.source) {
            let tasks = swarm.live_tasks();
            let done = tasks.filter(|task| task.status == TaskStatus::Complete);
            parts.extend(done.map(|done| format!("{}: {}", done.task.id, done.task.summary)));
        } else if follow_up.is_one_of_several {
            for unit in finished_units(self.plan, &state) {
                if unit.path.definition() == follow_up.source.definition() {
                    let name = state.units.get(&unit.path).and_then(|it| it.item.clone());
                    let result = &unit.conclusion.result;
                    let name = name.unwrap_or_else(|| unit.path.public());
                    let output = text::show(&result.output);
                    parts.push(format!("{name} ({}): {output}", result.status));
                }
            }
        }
        let line = |part: &String| text::headline(&self.mask(part), MAX_PART_CHARS);
        parts.iter().take(MAX_PARTS).map(line).collect()
    }

    /// The notes that agents have had, and the follow-ups that have passed, oldest first.
    fn earlier_additions(&self, own: &FollowUpState) -> Vec<String> {
        let state = self.journal.state();
        let mut additions = Vec::new();
        for note in &state.notes {
            if note
                .heard_by
                .iter()
                .any(|path| state.follow_up_at(path).is_none() || state.has_passed(path))
            {
                additions.push((note.seq, &note.note.text));
            }
        }
        for earlier in &state.follow_ups {
            if state.has_passed(&earlier.path) {
                additions.push((earlier.seq, &earlier.follow_up.text));
            }
        }
        additions.retain(|(seq, _)| *seq < own.seq);
        additions.sort();
        let abridged = |(_, text): (u64, &String)| text::abridge(text, MAX_TASK_BYTES).into_owned();
        additions.into_iter().map(abridged).collect()
    }
}
