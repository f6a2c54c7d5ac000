//! Turns a request into what a keeper runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::call::{Program, Request, Role, Work};
use super::local::LocalSettings;
use crate::error::{OnPath, Result};
use crate::harness::{Failure, FailureKind, Turn};
use crate::keeper::{CallDir, Reading, Spec};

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
            None => (which::which("sh").unwrap_or_else(|_| "/bin/sh".into()), &["-e"][..]),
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
        reading: if request.role == Role::Command { Reading::Whole } else { Reading::Excerpt },
        slots: settings.home.slots(),
    };
    let write = |path: PathBuf, text: &str| fs::write(&path, text).on("write", &path);
    match &request.work {
        Work::Command { program, stdin } => {
            (spec.program, spec.args) = program.command_line(&dir.0)?;
            spec.takes_input = stdin.as_ref().map(|stdin| write(dir.input(), stdin)).transpose()?.is_some();
        }
        Work::Agent { model, access, prompt, session, .. } => {
            let unusable = |why: String| Ok(Err(Failure::new(FailureKind::Setup, why)));
            let Some(harness) = settings.harnesses.get(&model.harness) else {
                return unusable(format!("the harness `{}` is no longer defined", model.harness));
            };
            let Some(program) = harness.locate() else { return unusable(harness.not_installed()) };
            let prompt = harness.guard_prompt(prompt).into_owned() + afterword;
            write(dir.input(), &prompt)?;
            let files = dir.0.join("files");
            for (name, text) in &harness.files {
                fs::create_dir_all(&files).on("make", &files)?;
                write(files.join(name), text)?;
            }
            let turn = Turn {
                model,
                access: *access,
                session: session.as_ref().map(|session| &*session.id),
                prompt: &prompt,
                prompt_file: &dir.input(),
                dir: cwd,
                files: &files,
            };
            let invocation = match harness.invocation(&turn) {
                Ok(invocation) => invocation,
                Err(why) => return unusable(why),
            };
            (spec.program, spec.args, spec.takes_input) = (program, invocation.args, invocation.prompt_on_stdin);
            spec.env.extend(invocation.env);
            spec.unset_env.clone_from(&harness.unset_env);
            let totals_before = session.as_ref().map(|session| session.totals).unwrap_or_default();
            spec.reading = Reading::Agent { format: harness.format, errors: harness.errors.clone(), totals_before };
        }
    }
    let flow_variables = [
        ("FLOW_RUN", settings.run.clone()),
        ("FLOW_PHASE", request.phase.clone()),
        ("FLOW_ROLE", request.role.to_string()),
        ("FLOW_ROUND", request.round.to_string()),
        ("FLOW_MODEL", request.work.model().map(ToString::to_string).unwrap_or_default()),
        ("FLOW_TASK", String::new()),
        ("FLOW_WORKFLOW_DIR", settings.workflow_dir.to_string_lossy().into_owned()),
    ];
    spec.env.extend(flow_variables.map(|(name, value)| (name.to_owned(), value)));
    // Should the worktree lose its `.git`, the agent's git must not find a repository above it.
    if request.start.is_some() && settings.home.dir.ancestors().any(|dir| dir.join(".git").exists()) {
        spec.env.push(("GIT_CEILING_DIRECTORIES".to_owned(), settings.home.worktrees().to_string_lossy().into_owned()));
    }
    Ok(Ok(spec))
}
