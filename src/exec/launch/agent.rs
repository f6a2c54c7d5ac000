//! The launch of an agent: its CLI, or flow's own client for HTTP, ACP or tmux.

use std::path::{Path, PathBuf};

use super::{CallLaunch, CannotLaunch, LaunchContext, LaunchInput, PathAccess, ProgramSpec};
use crate::harness::client::{self, Pane, Route};
use crate::harness::{Harness, Invocation, InvocationInputs, gemini_prompt};
use crate::model::keeper::OutputMode;
use crate::model::{Access, Format, Model, Session, Transport};
use crate::prompts;

/// The folder, inside the call's, for the harness's `files` and the pieces of a prompt for gemini.
const FILES_DIR: &str = "files";
const BRIDGE_FILE: &str = "bridge.json";

/// One turn of an agent, with all that had to be looked up on this machine.
pub struct AgentTurn<'a> {
    pub harness: &'a Harness,
    /// Where the harness's program was found.
    pub harness_program: PathBuf,
    /// flow's own program, which is also the HTTP, ACP and tmux client.
    pub flow_program: PathBuf,
    pub model: &'a Model,
    pub access: Access,
    pub transport: Transport,
    /// The conversation to continue.
    pub session: Option<&'a Session>,
    pub prompt: String,
    /// Whether the prompt goes as files, because gemini would rewrite the `@` words in it.
    pub sends_prompt_as_files: bool,
    /// Whether the working folder holds a change that must not configure the agent.
    pub is_guarded: bool,
    /// A diff that the prompt tells the agent to read.
    pub attached_diff: Option<&'a Path>,
}

/// The launch of an agent's turn, or why its harness cannot be used for it.
pub fn for_agent(context: &LaunchContext, mut turn: AgentTurn) -> Result<CallLaunch, CannotLaunch> {
    let harness = turn.harness;
    if turn.transport == Transport::Tmux
        && let Some(reason) = harness.why_not_in_tmux(turn.access)
    {
        return Err(CannotLaunch::because(reason));
    }
    if turn.transport == Transport::Tmux && context.is_sandboxed {
        let reason = "`transport: tmux` does not work in the sandbox".to_owned();
        return Err(CannotLaunch::because(reason));
    }
    let files_dir = context.call_dir.0.join(FILES_DIR);
    let mut inputs = Vec::new();
    let has_files = turn.sends_prompt_as_files || !harness.files.is_empty();
    if has_files {
        inputs.push(LaunchInput::Folder(files_dir.clone()));
    }
    if turn.sends_prompt_as_files {
        turn.prompt = move_prompt_to_files(&turn.prompt, &files_dir, &mut inputs);
    }
    for (name, text) in &harness.files {
        inputs.push(LaunchInput::File {
            path: files_dir.join(name),
            text: text.into(),
        });
    }
    let invocation = turn.invocation(context, &files_dir);
    inputs.push(LaunchInput::File {
        path: context.call_dir.input(),
        text: std::mem::take(&mut turn.prompt),
    });
    let invocation = match invocation {
        Ok(invocation) => invocation,
        Err(reason) => return Err(CannotLaunch { reason, inputs }),
    };

    let mut paths = turn.paths(context, has_files.then_some(&files_dir));
    let mut spec = ProgramSpec {
        program: turn.harness_program.clone(),
        args: invocation.args,
        env: invocation.env,
        unset_env: harness.unset_env.clone(),
        takes_input: invocation.prompt_on_stdin,
        output_mode: turn.output_mode(harness.format),
    };
    if let Some(route) = turn.client_route(context, &spec.args) {
        // The keeper runs flow's client, which in turn reaches the agent.
        let path = context.call_dir.0.join(BRIDGE_FILE);
        spec.program = turn.flow_program.clone();
        spec.args = vec![client::COMMAND.to_owned(), path.display().to_string()];
        spec.takes_input = true;
        spec.output_mode = turn.output_mode(Format::Bridge);
        paths.read.insert(path.clone());
        if harness.has_tools() {
            paths.read.insert(turn.harness_program.clone());
        }
        let instructions = Box::new(client::Instructions {
            model: turn.model.clone(),
            access: turn.access,
            route,
        });
        inputs.push(LaunchInput::BridgeInstructions { path, instructions });
    }
    Ok(CallLaunch {
        launch: context.launch(spec),
        paths,
        inputs,
    })
}

/// Adds a prompt for gemini to `inputs` in pieces, and gives the prompt that has it read them.
fn move_prompt_to_files(prompt: &str, files_dir: &Path, inputs: &mut Vec<LaunchInput>) -> String {
    let mut paths = Vec::new();
    for (index, piece) in gemini_prompt::split(prompt).into_iter().enumerate() {
        // gemini inlines files in the order of their names.
        let path = files_dir.join(format!("prompt-{index:05}.md"));
        paths.push(path.clone());
        inputs.push(LaunchInput::File { path, text: piece });
    }
    gemini_prompt::inline(&paths)
}

impl AgentTurn<'_> {
    /// The folder through which a CLI in tmux gets its prompt and gives its answer.
    fn tmux_exchange_dir(&self, context: &LaunchContext) -> Option<PathBuf> {
        let is_in_tmux = self.transport == Transport::Tmux;
        is_in_tmux.then(|| client::exchange_dir(&context.call_dir.0, context.working_dir))
    }

    /// The arguments and variables that the harness's definition gives for this turn.
    fn invocation(&self, context: &LaunchContext, files_dir: &Path) -> Result<Invocation, String> {
        let exchange_dir = self.tmux_exchange_dir(context);
        let answer_file = exchange_dir.as_deref().map(client::answer_file);
        let prompt_file = match &exchange_dir {
            Some(dir) => client::prompt_file(dir),
            None => context.call_dir.input(),
        };
        // A CLI in tmux is only told where its prompt is.
        let pointer_to_prompt =
            exchange_dir.map(|_| prompts::by_file(&prompt_file.to_string_lossy()));
        let mut invocation = self.harness.invocation(&InvocationInputs {
            model: self.model,
            access: self.access,
            is_guarded: self.is_guarded,
            is_sandboxed: context.is_sandboxed,
            session: self.session.map(|session| session.id.as_str()),
            prompt: pointer_to_prompt.as_ref().unwrap_or(&self.prompt),
            prompt_file: &prompt_file,
            dir: context.working_dir,
            files: files_dir,
            answer_file: answer_file.as_deref(),
        })?;
        if self.sends_prompt_as_files {
            let flag = format!("--include-directories={}", files_dir.display());
            invocation.args.push(flag);
        }
        Ok(invocation)
    }

    /// The paths that the agent uses. `files_dir` is given if anything is written in it.
    fn paths(&self, context: &LaunchContext, files_dir: Option<&PathBuf>) -> PathAccess {
        // An agent without tools sees nothing but its prompt.
        let mut paths = PathAccess::default();
        if self.harness.has_tools() {
            paths = context.project_paths(self.access);
            paths.read.extend(files_dir.cloned());
            paths.read.extend(self.attached_diff.map(Path::to_owned));
        }
        paths.read.insert(context.call_dir.input());
        if let Some(exchange_dir) = self.tmux_exchange_dir(context) {
            paths.write.insert(exchange_dir);
            paths.write.insert(client::socket(&context.call_dir.0));
        }
        paths
    }

    /// How flow's own client reaches the agent. None for a headless CLI, which needs no client.
    fn client_route(&self, context: &LaunchContext, args: &[String]) -> Option<Route> {
        let harness = self.harness;
        if let Some(url) = &harness.url {
            return Some(Route::Http {
                url: url.clone(),
                api_key_env: harness.api_key_env.clone(),
            });
        }
        if let Some(exchange_dir) = self.tmux_exchange_dir(context) {
            return Some(Route::Tmux(Pane {
                program: self.harness_program.clone(),
                args: args.to_vec(),
                socket: client::socket(&context.call_dir.0),
                exchange_dir,
                prompts: harness.interactive.prompts.clone(),
                errors: harness.interactive.errors.clone(),
            }));
        }
        if harness.format == Format::Acp {
            return Some(Route::Acp {
                program: self.harness_program.clone(),
                args: args.to_vec(),
                session: self.session.map(|session| session.id.clone()),
            });
        }
        None
    }

    fn output_mode(&self, format: Format) -> OutputMode {
        let totals_before = self.session.map(|session| session.totals);
        OutputMode::Agent {
            format,
            errors: self.harness.errors.clone(),
            totals_before: totals_before.unwrap_or_default(),
        }
    }
}
