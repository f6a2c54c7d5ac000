//! The tools that list, check and start workflows.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::arguments;
use super::reply::{Refusal, Reply};
use super::runs::OwnRun;
use crate::base::error::Error;
use crate::base::text;
use crate::frontend::terminal::diagnostics;
use crate::git::Repo;
use crate::language::plan::Plan;
use crate::service::host::DEFAULT_STARTUP_TIMEOUT;
use crate::service::start::{StartRequest, WorkflowChoice};
use crate::service::validation::check_file;
use crate::service::{Service, is_called_by_an_agent};
use crate::view::pages::{StartForm, start_form};

const CHOOSE_ANOTHER: &str = "Call list_workflows for the workflows that can be used.";

#[derive(Serialize)]
struct Listed {
    workflow: String,
    #[serde(flatten)]
    form: Option<StartForm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
}

pub async fn list(service: &Service) -> Result<Reply, Refusal> {
    let mut listed = Vec::new();
    for name in service.catalogue().into_keys() {
        // A link in a folder of workflows may lead out of the project.
        let Ok(path) = service.find_own_workflow(&name).await else {
            continue;
        };
        let form = plan_of(service, &path).await.as_ref().map(start_form);
        listed.push(Listed {
            workflow: name,
            error: form
                .is_none()
                .then_some("It or the project file has mistakes. validate_workflow lists them."),
            form,
        });
    }
    let next = "Call start_run with one of these. An input whose default is null must be given. \
                builtin:task suits most changes.";
    Ok(Reply::new(json!({ "workflows": listed }), next))
}

async fn plan_of(service: &Service, path: &Path) -> Option<Plan> {
    let mut library = service.library_without_fetching();
    library.compile_without_inputs(path).await.0
}

pub async fn validate(
    service: &Service,
    arguments: arguments::ValidateWorkflow,
) -> Result<Reply, Refusal> {
    let found = service.find_own_workflow(&arguments.workflow).await;
    let path = found.map_err(|error| Refusal::new(error, CHOOSE_ANOTHER))?;
    let mut library = service.library_without_fetching();
    let checked = check_file(&service.project, &path, &mut library).await;
    let is_valid = checked.contents.is_some();
    let next = match is_valid {
        true => "The file is valid. start_run can start a valid workflow.",
        false => "Edit the file as each `help` says, and call validate_workflow again.",
    };
    Ok(Reply::new(diagnostics::to_json(&checked.diagnostics), next).with("is_valid", is_valid))
}

pub async fn start(service: &Service, arguments: arguments::StartRun) -> Result<Reply, Refusal> {
    // A run's agents have the user's MCP servers too, and each new run would start more of them.
    // Some CLIs pass no variables on to a server, so the folder is looked at too.
    let is_in_a_runs_worktree = service
        .home
        .run_of_worktree(&service.project.root)
        .is_some();
    if is_called_by_an_agent() || is_in_a_runs_worktree {
        let error = Error::usage("this session is inside a flow run, so it cannot start another");
        return Err(Refusal::new(error, "Do the task yourself."));
    }
    let found = service.find_own_workflow(&arguments.workflow).await;
    found.map_err(|error| Refusal::new(error, CHOOSE_ANOTHER))?;
    check_start(service, &arguments).await?;
    let given = arguments
        .inputs
        .into_iter()
        .filter(|(_, value)| !value.is_null());
    let request = StartRequest {
        workflow: WorkflowChoice::Written(arguments.workflow),
        inputs: given
            .map(|(name, value)| (name, text::show(&value).into_owned()))
            .collect(),
        ..StartRequest::default()
    };
    let next = "No run was started. If an input is wrong, correct it and call start_run again: \
                list_workflows gives the inputs. Otherwise tell the user the error.";
    let ready = service.start(&request).await;
    let ready = ready.map_err(|error| Refusal::new(error, next))?;
    let state = ready.detach(DEFAULT_STARTUP_TIMEOUT).await?;
    let run = OwnRun::load(service, &state.id)?;
    let reply = run.reply().with("notices", &run.state.notices);
    Ok(match run.state.notices.is_empty() {
        true => reply,
        false => {
            reply.preceded_by("Tell the user each of the `notices`, which are given only here.")
        }
    })
}

/// Refuses what the command line allows, but what a model is unlikely to mean.
async fn check_start(service: &Service, arguments: &arguments::StartRun) -> Result<(), Refusal> {
    let root = &service.project.root;
    if let Some(reason) = why_there_can_be_no_worktrees(root).await? {
        let message = format!(
            "{} {reason}, so agents would edit it directly",
            root.display()
        );
        let next = "Ask the user to start you in a repository that has a commit, \
                    or to use `flow run` themselves.";
        return Err(Refusal::new(Error::usage(message), next));
    }
    for (name, value) in &arguments.inputs {
        let file = value.as_str().and_then(|text| text.strip_prefix('@'));
        if let Some(file) = file.filter(|file| root.join(file).is_file()) {
            let message = format!("the input `{name}` is `@{file}`, and start_run reads no file");
            let next = "Give the file's text as the input, or a sentence that names the file.";
            return Err(Refusal::new(Error::usage(message), next));
        }
    }
    Ok(())
}

async fn why_there_can_be_no_worktrees(root: &Path) -> Result<Option<&'static str>, Error> {
    let Some(repo) = Repo::discover(root).await? else {
        return Ok(Some("is not in a git repository"));
    };
    let head = repo.resolve("HEAD").await?;
    Ok(head.is_none().then_some("has no commit"))
}
