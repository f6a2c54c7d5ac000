//! Tells the user where the workflow that is about to run may not be the one that they expect.

use std::path::Path;

use super::WorkflowChoice;
use crate::base::paths::short_name;
use crate::language::compile;
use crate::language::plan::Plan;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::files::Files;
use crate::loading::{built_in, syntax};
use crate::model::RunSpec;
use crate::service::Project;
use crate::service::project::PROJECT_FILE;

pub fn notices(
    project: &Project,
    choice: &WorkflowChoice,
    spec: &RunSpec,
    plan: &Plan,
) -> Vec<String> {
    let notices = [
        subfolder_notice(project, &spec.path),
        hidden_built_in_notice(choice, &spec.path),
        unused_setup_notice(project, spec, plan),
    ];
    notices.into_iter().flatten().collect()
}

/// A user who runs the flow.yaml of a subfolder may expect its phases to run in that folder.
fn subfolder_notice(project: &Project, workflow: &Path) -> Option<String> {
    let is_of_subfolder = project.working_dir != project.root
        && workflow.parent() == Some(&project.working_dir)
        && workflow.file_stem().is_some_and(|stem| stem == "flow");
    let notice = "phases run at the root of the repository, not in this folder";
    is_of_subfolder.then(|| notice.to_owned())
}

/// For a name that a built-in workflow has, and that has led to a file of the project's.
fn hidden_built_in_notice(choice: &WorkflowChoice, workflow: &Path) -> Option<String> {
    let WorkflowChoice::Written(name) = choice else {
        return None;
    };
    if built_in::find(name)? == workflow {
        return None;
    }
    Some(format!(
        "{} stands in for the built-in workflow `{name}`; `{}{name}` runs that one",
        short_name(workflow),
        built_in::PREFIX
    ))
}

/// A built-in workflow does not read flow.yaml, so a project that has its setup only there would
/// pay for rounds in a worktree that was never prepared.
fn unused_setup_notice(project: &Project, spec: &RunSpec, plan: &Plan) -> Option<String> {
    built_in::text(&spec.path)?;
    if plan.workspace.setup.is_some() || spec.setup.is_some() || plan.graph.only_reviews() {
        return None;
    }
    let own_workflow = project.default_workflow()?;
    // Mistakes in that file are no concern of this run.
    let mistakes = &mut Diagnostics::default();
    let source = compile::read(&own_workflow, &mut Files::default(), mistakes)?;
    let written = syntax::parse(&source, mistakes)?.to_json();
    written.pointer("/workspace/setup")?;
    Some(format!(
        "{} has a `workspace.setup`, but built-in workflows do not read that file, \
         so this run has no setup; move `workspace` to {PROJECT_FILE}, or add --setup",
        short_name(&own_workflow)
    ))
}
