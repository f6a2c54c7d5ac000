//! Turns a request into what a keeper runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::call::{Program, Request, Role, Work};
use super::local::LocalSettings;
use crate::bridge::{self, Job, Pane, Route};
use crate::error::{OnPath, Result};
use crate::harness::{Failure, FailureKind, Invocation, Turn};
use crate::keeper::{CallDir, Reading, Spec};
use crate::machine::environment;
use crate::prompts;
use crate::workflow::agent::Transport;
use crate::workflow::harness::Format;

/// Linux takes 128 KiB in one argument.
const MAX_INLINE_SCRIPT_BYTES: usize = 100_000;

static BASH: LazyLock<Option<PathBuf>> = LazyLock::new(|| which::which("bash").ok());

impl Program {
    /// The program to start, and its arguments. A script too long for an argument is written into `scratch`.
    pub fn command_line(&self, scratch: &Path) -> Result<(PathBuf, Vec<String>)> {
        let script = match self {
            Self::Argv(words) => {
                return Ok((
                    words.first().cloned().unwrap_or_default().into(),
                    words.iter().skip(1).cloned().collect(),
                ));
            }
            Self::Script(script) => script,
        };
        let (shell, flags) = match &*BASH {
            Some(bash) => (bash.clone(), &["-e", "-o", "pipefail"][..]),
            None => (
                which::which("sh").unwrap_or_else(|_| "/bin/sh".into()),
                &["-e"][..],
            ),
        };
        let mut args: Vec<String> = flags.iter().map(|flag| (*flag).to_owned()).collect();
        if script.len() <= MAX_INLINE_SCRIPT_BYTES {
            args.extend(["-c".to_owned(), "--".to_owned(), script.clone()]);
        } else {
            let file = scratch.join("script");
            fs::write(&file, script).on("write", &file)?;
            args.push(file.to_string_lossy().into_owned());
        }
        Ok((shell, args))
    }
}

/// `afterword` is added to an agent's prompt. The inner error is the call's failure, not flow's.
pub fn spec(
    settings: &LocalSettings,
    request: &Request,
    dir: &CallDir,
    cwd: &Path,
    afterword: &str,
) -> Result<Result<Spec, Failure>> {
    let mut spec = Spec {
        program: PathBuf::new(),
        args: Vec::new(),
        dir: cwd.to_owned(),
        env: request.env.clone(),
        unset_env: Vec::new(),
        takes_input: false,
        limits: request.limits,
        reading: if request.role == Role::Command {
            Reading::Whole
        } else {
            Reading::Excerpt
        },
        slots: settings.home.slots(),
    };
    match &request.work {
        Work::Command { program, stdin } => {
            (spec.program, spec.args) = program.command_line(&dir.0)?;
            spec.takes_input = stdin
                .as_ref()
                .map(|stdin| write(dir.input(), stdin))
                .transpose()?
                .is_some();
        }
        Work::Agent { .. } => {
            if let Err(why) = add_agent(&mut spec, settings, request, dir, afterword)? {
                return Ok(Err(Failure::new(FailureKind::Setup, why)));
            }
        }
    }
    let flow_variables = [
        ("FLOW_RUN", settings.run.clone()),
        ("FLOW_PHASE", request.phase.clone()),
        ("FLOW_ROLE", request.role.to_string()),
        ("FLOW_ROUND", request.round.to_string()),
        (
            "FLOW_MODEL",
            request
                .work
                .model()
                .map(ToString::to_string)
                .unwrap_or_default(),
        ),
        ("FLOW_TASK", request.task.clone().unwrap_or_default()),
        (
            "FLOW_WORKFLOW_DIR",
            settings
                .workflow_dirs
                .get(request.workflow)
                .map(|dir| dir.display().to_string())
                .unwrap_or_default(),
        ),
    ];
    // With these a call could have any runner of the pool run anything.
    if settings.home.shared.is_some() {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        spec.unset_env
            .extend(names.filter(|name| name.starts_with("TEMPORAL_")));
    }
    spec.env
        .extend(flow_variables.map(|(name, value)| (name.to_owned(), value)));
    // Should the worktree lose its `.git`, the agent's git must not find a repository above it.
    if request.start.is_some()
        && settings
            .home
            .dir
            .ancestors()
            .any(|dir| dir.join(".git").exists())
    {
        spec.env.push((
            "GIT_CEILING_DIRECTORIES".to_owned(),
            settings.home.worktrees().to_string_lossy().into_owned(),
        ));
    }
    Ok(Ok(spec))
}

pub fn is_in_tmux(settings: &LocalSettings, request: &Request) -> bool {
    let Work::Agent {
        model, transport, ..
    } = &request.work
    else {
        return false;
    };
    transport.or(settings
        .harnesses
        .get(&model.harness)
        .map(|harness| harness.transport))
        == Some(Transport::Tmux)
}

fn write(path: PathBuf, text: &str) -> Result<()> {
    fs::write(&path, text).on("write", &path)
}

/// The inner error says why the harness cannot be used.
fn add_agent(
    spec: &mut Spec,
    settings: &LocalSettings,
    request: &Request,
    dir: &CallDir,
    afterword: &str,
) -> Result<Result<(), String>> {
    let Work::Agent {
        model,
        access,
        prompt,
        session,
        ..
    } = &request.work
    else {
        return Ok(Ok(()));
    };
    let Some(harness) = settings.harnesses.get(&model.harness) else {
        return Ok(Err(format!(
            "the harness `{}` is no longer defined",
            model.harness
        )));
    };
    let Some(program) = harness.locate() else {
        return Ok(Err(harness.not_installed()));
    };
    let exchange_dir =
        is_in_tmux(settings, request).then(|| bridge::exchange_dir(&dir.0, &spec.dir));
    if let Some(why) = exchange_dir
        .as_ref()
        .and_then(|_| harness.refuses_tmux(*access))
    {
        return Ok(Err(why));
    }
    let prompt = harness.guard_prompt(prompt).into_owned() + afterword;
    write(dir.input(), &prompt)?;
    let files = dir.0.join("files");
    for (name, text) in &harness.files {
        fs::create_dir_all(&files).on("make", &files)?;
        write(files.join(name), text)?;
    }
    let prompt_file = exchange_dir
        .as_deref()
        .map_or_else(|| dir.input(), bridge::prompt_file);
    let answer_file = exchange_dir.as_deref().map(bridge::answer_file);
    let turn = Turn {
        model,
        access: *access,
        session: session.as_ref().map(|session| &*session.id),
        prompt: &if exchange_dir.is_some() {
            prompts::by_file(&prompt_file.to_string_lossy())
        } else {
            prompt
        },
        prompt_file: &prompt_file,
        dir: &spec.dir,
        files: &files,
        answer_file: answer_file.as_deref(),
    };
    let Invocation {
        args,
        env,
        prompt_on_stdin,
    } = match harness.invocation(&turn) {
        Ok(invocation) => invocation,
        Err(why) => return Ok(Err(why)),
    };
    spec.env.extend(env);
    spec.unset_env.clone_from(&harness.unset_env);
    let totals_before = session
        .as_ref()
        .map(|session| session.totals)
        .unwrap_or_default();
    let reading = |format| Reading::Agent {
        format,
        errors: harness.errors.clone(),
        totals_before,
    };
    let route = match (&harness.url, exchange_dir) {
        (Some(url), _) => Route::Http {
            url: url.clone(),
            api_key_env: harness.api_key_env.clone(),
        },
        (None, Some(exchange_dir)) => {
            let (prompts, errors) = (
                harness.interactive.prompts.clone(),
                harness.interactive.errors.clone(),
            );
            Route::Tmux(Pane {
                program,
                args,
                socket: bridge::socket(&dir.0),
                exchange_dir,
                prompts,
                errors,
            })
        }
        _ if harness.format == Format::Acp => Route::Acp {
            program,
            args,
            session: session.as_ref().map(|session| session.id.clone()),
        },
        _ => {
            (spec.program, spec.args, spec.takes_input, spec.reading) =
                (program, args, prompt_on_stdin, reading(harness.format));
            return Ok(Ok(()));
        }
    };
    let job = dir.0.join("bridge.json");
    Job {
        model: model.clone(),
        access: *access,
        route,
    }
    .write(&job)?;
    spec.program = environment::own_program().on("find", "flow".as_ref())?;
    (spec.args, spec.takes_input, spec.reading) = (
        vec![
            bridge::COMMAND.to_owned(),
            job.to_string_lossy().into_owned(),
        ],
        true,
        reading(Format::Bridge),
    );
    Ok(Ok(()))
}
