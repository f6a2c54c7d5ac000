//! Runs a call's program in a folder that is ready for it, and waits for its report.
//!
//! This is where the facts that a launch needs are looked up on the machine.

use std::fs;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use super::Call;
use super::keeper::{CallDir, Keeper};
use super::launch::{
    self, AgentTurn, CallLaunch, CannotLaunch, LaunchContext, LaunchInput, ScriptShell,
};
use super::local::Local;
use super::reviewer_guard::{GuardedWorktree, ReviewerGuard};
use crate::base::blocking::run_blocking;
use crate::base::error::{Category, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::{environment, text};
use crate::git::Repo;
use crate::harness::{client, gemini_prompt};
use crate::machine::Ticket;
use crate::model::keeper::Report;
use crate::model::{CallLocation, FailureKind, Format, Request, Transport, Work};
use crate::prompts;

/// The name of the file that holds a diff which is too long for a prompt.
const ATTACHED_DIFF_FILE: &str = "flow-review.diff";
/// The limit on an attached diff, which is far more than any reviewer can read.
const MAX_ATTACHED_BYTES: usize = 128 << 20;

/// Where a program runs, and what it gets beyond its request.
pub(super) struct ProgramOptions<'a> {
    call_dir: CallDir,
    working_dir: &'a Path,
    /// The call's slot under the machine's caps.
    machine_slot: Option<&'a Ticket>,
    attached_diff: Option<PathBuf>,
    /// Text to add to an agent's prompt.
    prompt_suffix: String,
}

impl<'a> ProgramOptions<'a> {
    pub(super) fn new(call_dir: CallDir, working_dir: &'a Path) -> Self {
        Self {
            call_dir,
            working_dir,
            machine_slot: None,
            attached_diff: None,
            prompt_suffix: String::new(),
        }
    }
}

impl Local {
    /// Runs the call's own program, or lets the mock answer in its place.
    pub(super) async fn run_program(
        &self,
        call: Call<'_>,
        working_dir: &Path,
        machine_slot: Option<&Ticket>,
    ) -> Result<Report> {
        let request = call.request;
        let call_dir = self.call_dir(call);
        if self.lacks_tools_for_attached_diff(request) {
            let message = "the diff is too long for a prompt, \
                and it has no tools to read a file with";
            return Ok(Report::not_run(FailureKind::NoAnswer, message));
        }
        if let Some(mock) = self.mock_for(request) {
            let masker = self.masker_for(request);
            return mock.answer(call, &call_dir, working_dir, &masker).await;
        }
        let mut options = ProgramOptions::new(call_dir, working_dir);
        options.machine_slot = machine_slot;
        self.attach_diff(request, &mut options).await?;
        let guarded = match self.guard_reviewer(request, &options).await {
            Ok(guarded) => guarded,
            Err(error) if matches!(error.category, Category::DiskFull | Category::Resumable) => {
                return Err(error);
            }
            Err(error) => return Ok(Report::not_run(FailureKind::Setup, error.to_string())),
        };
        if let Some(guarded) = &guarded {
            options.prompt_suffix += &guarded.prompt_suffix();
        }
        if self.is_in_tmux(request) {
            let socket = client::socket(&options.call_dir.0).display().to_string();
            let socket = text::shell_word(&socket);
            let phase = &request.phase;
            self.queue_notice(format!("watch `{phase}` with: tmux -S {socket} attach"));
        }
        // Dropping the guard puts the change's own files back. If the engine stops waiting here,
        // the agent runs on, so that must happen only once it has ended.
        let guarded = ManuallyDrop::new(guarded);
        let report = self.run_in_keeper(call, &options).await?;
        if let Some(guarded) = ManuallyDrop::into_inner(guarded) {
            run_blocking(move || drop(guarded)).await;
        }
        Ok(report)
    }

    fn lacks_tools_for_attached_diff(&self, request: &Request) -> bool {
        let Work::Agent { attached_diff, .. } = &request.work else {
            return false;
        };
        let harness = self.harness_of(request);
        attached_diff.is_some() && harness.is_some_and(|harness| !harness.has_tools())
    }

    /// Writes the request's attached diff to a file, if it has one, and names that in the prompt.
    async fn attach_diff(&self, request: &Request, options: &mut ProgramOptions<'_>) -> Result<()> {
        let Work::Agent { attached_diff, .. } = &request.work else {
            return Ok(());
        };
        let (Some(range), Some(repo)) = (attached_diff, &self.settings.repo) else {
            return Ok(());
        };
        // Some CLIs read nothing outside their worktree, so the file goes there, and is discarded
        // with the rest of the review. The user's own checkout is left alone.
        let file = if request.start.is_some() {
            options.working_dir.join(ATTACHED_DIFF_FILE)
        } else {
            options.call_dir.0.join(ATTACHED_DIFF_FILE)
        };
        options.prompt_suffix += &prompts::attached_diff(&file.to_string_lossy());
        options.attached_diff = Some(file.clone());
        let diff = repo.diff_for_review(range, MAX_ATTACHED_BYTES).await?;
        let masker = self.masker_for(request);
        run_blocking(move || {
            remove_all(&file).on("replace", &file)?;
            fs::write(&file, &*masker.mask(&diff)).on("write", &file)
        })
        .await
    }

    /// Keeps the change in the working folder from configuring an agent that is to judge it. Gives
    /// None if nothing had to be edited for that.
    async fn guard_reviewer(
        &self,
        request: &Request,
        options: &ProgramOptions<'_>,
    ) -> Result<Option<GuardedWorktree>> {
        let Some(guard) = ReviewerGuard::of(&self.settings, request) else {
            return Ok(None);
        };
        let Some(start) = &request.start else {
            guard.check_users_checkout().await?;
            return Ok(None);
        };
        let backup_dir = options.call_dir.0.join("set-aside");
        let guarded = guard.apply(start, options.working_dir, backup_dir).await?;
        Ok(Some(guarded))
    }

    /// Builds the launch of a call, hands it to a keeper, and waits for the report.
    pub(super) async fn run_in_keeper(
        &self,
        call: Call<'_>,
        options: &ProgramOptions<'_>,
    ) -> Result<Report> {
        let built = self.build_launch(call.request, options).await?;
        if let Some(reason) = call.cancellation.reason() {
            return Ok(Report::failed_before_start(reason.failure()));
        }
        let mut call_launch = match built {
            Ok(call_launch) => call_launch,
            Err(CannotLaunch { reason, inputs }) => {
                write_inputs(inputs).await?;
                return Ok(Report::not_run(FailureKind::Setup, reason));
            }
        };
        self.confine(call.request, &mut call_launch, &options.call_dir)?;
        write_inputs(call_launch.inputs).await?;
        let slot_lock = options.machine_slot.and_then(Ticket::share);
        let keeper = Keeper::start(&options.call_dir, &call_launch.launch, slot_lock).await?;
        let report = keeper.finish(call.cancellation.cancelled()).await?;
        self.tell_of_disabled_repositories(&report);
        Ok(report)
    }

    /// The launch of a request. The inner error fails the call: its harness cannot be used.
    async fn build_launch(
        &self,
        request: &Request,
        options: &ProgramOptions<'_>,
    ) -> Result<Result<CallLaunch, CannotLaunch>> {
        let context = self.launch_context(request, options);
        match &request.work {
            Work::Command { program, stdin } => {
                let shell = ScriptShell::of_this_machine();
                let stdin = stdin.as_deref();
                Ok(Ok(launch::for_command(&context, shell, program, stdin)))
            }
            Work::Agent {
                model,
                access,
                transport,
                prompt,
                session,
                ..
            } => {
                let harness = match self.defined_harness(model) {
                    Ok(harness) => harness,
                    Err(failure) => return Ok(Err(CannotLaunch::because(failure.message))),
                };
                let Some(harness_program) = harness.locate() else {
                    return Ok(Err(CannotLaunch::because(harness.missing_message())));
                };
                let transport = transport.unwrap_or(harness.transport);
                let prompt = harness.escape_prompt(prompt).into_owned() + &options.prompt_suffix;
                let sends_prompt_as_files = harness.format == Format::Gemini
                    && transport == Transport::Headless
                    && gemini_would_rewrite(&prompt, options.working_dir).await;
                let turn = AgentTurn {
                    harness,
                    harness_program,
                    flow_program: environment::own_program().on("find", "flow".as_ref())?,
                    model,
                    access: *access,
                    transport,
                    session: session.as_ref(),
                    prompt,
                    sends_prompt_as_files,
                    is_guarded: ReviewerGuard::of(&self.settings, request).is_some(),
                    attached_diff: options.attached_diff.as_deref(),
                };
                Ok(launch::for_agent(&context, turn))
            }
        }
    }

    fn launch_context<'a>(
        &'a self,
        request: &'a Request,
        options: &'a ProgramOptions<'_>,
    ) -> LaunchContext<'a> {
        let settings = &self.settings;
        let working_dir = options.working_dir;
        let workflow_dir = settings.workflow_dirs.get(request.workflow);
        let is_in_worktree = request.start.is_some();
        LaunchContext {
            run: &settings.run,
            request,
            call_dir: &options.call_dir,
            working_dir,
            git_dir: settings.repo.as_deref().map(Repo::shared_git_dir),
            workflow_dir: workflow_dir.map(PathBuf::as_path),
            search_paths: &settings.search_paths,
            secrets: settings.secrets.clone(),
            slot_numbers_dir: settings.home.slot_numbers(),
            git_ceiling: if is_in_worktree {
                git_ceiling(working_dir)
            } else {
                None
            },
            hidden_variables: self.hidden_variables(request),
            machine_slot_id: options.machine_slot.map(Ticket::id),
            is_sandboxed: self.sandbox_for(request).is_some(),
        }
    }

    /// The inherited variables that a call must not see, unless its workflow declares them.
    fn hidden_variables(&self, request: &Request) -> Vec<String> {
        let mut names = Vec::new();
        if request.location != CallLocation::Project {
            names.clone_from(&self.settings.forge_tokens);
        }
        let is_on_runner = self.settings.home.shared.is_some();
        if is_on_runner {
            names.extend(temporal_variables());
        }
        names
    }

    pub(super) fn is_in_tmux(&self, request: &Request) -> bool {
        let Work::Agent { transport, .. } = &request.work else {
            return false;
        };
        let harness_default = self.harness_of(request).map(|harness| harness.transport);
        transport.or(harness_default) == Some(Transport::Tmux)
    }
}

/// Writes a launch's files, which may hold a prompt or an input of many megabytes.
async fn write_inputs(inputs: Vec<LaunchInput>) -> Result<()> {
    if inputs.is_empty() {
        return Ok(());
    }
    run_blocking(move || inputs.iter().try_for_each(LaunchInput::write)).await
}

/// Whether gemini would take some `@` word of the prompt for a file. Finding out may walk the whole
/// working folder.
async fn gemini_would_rewrite(prompt: &str, working_dir: &Path) -> bool {
    if !prompt.contains('@') {
        return false;
    }
    let prompt = prompt.to_owned();
    let working_dir = working_dir.to_owned();
    run_blocking(move || gemini_prompt::would_be_rewritten(&prompt, &working_dir)).await
}

/// The worktree's parent, if some repository lies above the worktree. Should the worktree lose its
/// `.git`, the program's git must not find that repository instead.
fn git_ceiling(worktree: &Path) -> Option<&Path> {
    let parent = worktree.parent()?;
    let has_repository_above = parent.ancestors().any(|dir| dir.join(".git").exists());
    has_repository_above.then_some(parent)
}

/// The names of the inherited variables that give access to Temporal. With them, a call could make
/// any runner run anything.
fn temporal_variables() -> Vec<String> {
    std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("TEMPORAL_"))
        .collect()
}
