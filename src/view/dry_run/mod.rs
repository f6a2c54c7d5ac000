//! `flow run --dry-run`: a plan's phases and prompts, with a `<placeholder>` for what only a run
//! knows.

mod phase;
mod placeholders;
mod sandbox;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::base::text;
use crate::language::plan::{Action, Graph, Plan, Setting};
use crate::model::{PhaseSandbox, Via};
use phase::PhasePreview;

const LAST_LINE: &str =
    "This was a dry run: nothing was started. Text in <angle brackets> is known only during a run.";

/// What a run of a plan would do. `--json` prints it as it is.
#[derive(Serialize)]
pub struct Preview {
    workflow: String,
    description: Option<String>,
    /// Every phase, each group followed by the phases inside it.
    phases: Vec<PhasePreview>,
    /// The models that would resolve merge conflicts.
    resolver: Option<String>,
    land: Via,
    /// The part of the sandbox's policy that all calls share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<crate::model::SandboxPolicy>,
    /// The run's settings, each with the file or the flag that it comes from.
    settings: Vec<Setting>,
}

impl Preview {
    /// Previews a plan. `data` is what templates can read before any phase has run: `inputs` and
    /// `run`.
    pub fn of(
        plan: &Plan,
        data: &Value,
        project: &Path,
        land: Via,
        settings: Vec<Setting>,
    ) -> Self {
        let resolver = plan.workspace.resolver.as_ref();
        Self {
            workflow: plan.name.clone(),
            description: plan.description.clone(),
            phases: GraphPreviewer {
                project,
                only_some_are_sandboxed: plan.sandbox.is_none() && plan.has_sandbox(),
            }
            .preview(&plan.graph, "", data),
            resolver: resolver.map(|action| action.agent.describe()),
            land,
            sandbox: None,
            settings,
        }
    }

    pub fn text(&self) -> String {
        let mut title = self.workflow.clone();
        if let Some(description) = &self.description {
            title += &format!(": {}", description.trim_end());
        }
        let mut paragraphs = vec![text::printable(&title).into_owned()];
        paragraphs.extend(self.phases.iter().map(PhasePreview::text));
        if let Some(models) = &self.resolver {
            paragraphs.push(format!("resolver: {}", text::printable(models)));
        }
        if self.land != Via::Branch {
            paragraphs.push(format!("land: {}", self.land));
        }
        paragraphs.extend(self.sandbox.as_ref().map(sandbox::describe));
        if !self.settings.is_empty() {
            let lines: Vec<_> = self.settings.iter().map(describe_setting).collect();
            paragraphs.push(format!("settings:\n{}", lines.join("\n")));
        }
        paragraphs.push(LAST_LINE.to_owned());
        paragraphs.join("\n\n")
    }
}

fn describe_setting(Setting { key, value, source }: &Setting) -> String {
    let value = text::headline(&value.trim().replace('\n', "; "), 200);
    text::printable(&format!("  {key}: {value}  (from {source})")).into_owned()
}

struct GraphPreviewer<'a> {
    project: &'a Path,
    /// Whether some phases have a sandbox though the run has none. The others then say so.
    only_some_are_sandboxed: bool,
}

impl GraphPreviewer<'_> {
    /// Previews the phases of a graph and of the groups in it. `prefix` goes before each phase's id.
    fn preview(&self, graph: &Graph, prefix: &str, data: &Value) -> Vec<PhasePreview> {
        let mut previews = Vec::new();
        for &index in &graph.order {
            let phase = &graph.dag[index];
            let path = format!("{prefix}{}", phase.id);
            let inner_prefix = format!("{path}/");
            let needs = graph.needs(index).into_iter();
            let needs = needs.map(|need| graph.dag[need].id.clone()).collect();
            let mut phase_data = data.clone();
            let mut preview = PhasePreview::new(path, needs);
            preview.add_modifiers(phase, &mut phase_data);
            let off = self.only_some_are_sandboxed.then_some(&PhaseSandbox::Off);
            if let Some(sandbox) = phase.sandbox.as_ref().or(off) {
                preview.add("sandbox", sandbox::describe_of_phase(sandbox));
            }
            preview.add_action(&phase.action, &phase_data, self.project);
            previews.push(preview);
            if let Action::Group(group) = &phase.action {
                let inner_data = match &group.callee {
                    Some(callee) => placeholders::data_for_callee(callee, &phase_data),
                    None => phase_data,
                };
                previews.extend(self.preview(&group.graph, &inner_prefix, &inner_data));
            }
        }
        previews
    }
}
