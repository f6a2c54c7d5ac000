//! What in a run needs a person: a question, an ending that is no success, or a caveat.

use serde::Serialize;

use crate::base::text;
use crate::model::RunStatus;
use crate::store::RunState;
use crate::view::format::project_name;
use crate::view::status;
use crate::view::unit::distinct_label;

const MAX_CHARS: usize = 300;

#[derive(Clone, Serialize)]
pub struct Concern {
    pub kind: ConcernKind,
    run: String,
    workflow: String,
    project_name: String,
    is_mocked: bool,
    text: String,
    /// The page remembers by this which concerns were dismissed. It is new each time the run ends.
    /// A question has none, since it stays until it is answered.
    dismissal_key: Option<String>,
}

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConcernKind {
    Question,
    Crashed,
    Failed,
    Stopped,
    Caveat,
}

pub fn concerns(state: &RunState, status: RunStatus) -> Vec<Concern> {
    let ended_at = state.ended_at.unwrap_or(state.last_event_at);
    let concern = |kind, text: &str| Concern {
        kind,
        run: state.id.clone(),
        workflow: text::headline(&state.origin.workflow, 60),
        project_name: project_name(&state.origin.project),
        is_mocked: state.run_spec.mock.is_some(),
        text: text::headline(text, MAX_CHARS),
        dismissal_key: (kind != ConcernKind::Question).then(|| format!("{} {ended_at}", state.id)),
    };
    let reason = status::reason(state, status).unwrap_or_default();
    match status {
        RunStatus::Running | RunStatus::Waiting => {
            let questions = state.questions.iter().map(|question| {
                let label = distinct_label(state, &question.path);
                let text = format!("{label}: {}", question.text.trim_start());
                concern(ConcernKind::Question, &text)
            });
            questions.collect()
        }
        RunStatus::Crashed => vec![concern(ConcernKind::Crashed, &reason)],
        RunStatus::Failed => vec![concern(ConcernKind::Failed, &reason)],
        RunStatus::Stopped => vec![concern(ConcernKind::Stopped, &reason)],
        RunStatus::Succeeded => match state.caveats().as_slice() {
            [] => Vec::new(),
            [only] => vec![concern(ConcernKind::Caveat, &only.to_string())],
            all @ [first, ..] => {
                let text = format!("{} caveats, first {first}", all.len());
                vec![concern(ConcernKind::Caveat, &text)]
            }
        },
    }
}
