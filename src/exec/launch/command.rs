//! The launch of a command, a check or a setup.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{CallLaunch, LaunchContext, LaunchInput, ProgramSpec};
use crate::base::error::Result;
use crate::model::keeper::OutputMode;
use crate::model::{Access, Program, Role};

/// The longest script that is passed as an argument. Linux allows 128 KiB in one.
pub(super) const MAX_INLINE_SCRIPT_BYTES: usize = 100_000;

/// The shell that runs scripts.
pub enum ScriptShell {
    Bash(PathBuf),
    /// A POSIX shell, which may lack `pipefail`.
    Posix(PathBuf),
}

impl ScriptShell {
    /// This machine's bash, or else its sh. It is looked up once.
    pub fn of_this_machine() -> &'static Self {
        static SHELL: LazyLock<ScriptShell> = LazyLock::new(|| match which::which("bash") {
            Ok(bash) => ScriptShell::Bash(bash),
            Err(_) => ScriptShell::Posix(which::which("sh").unwrap_or_else(|_| "/bin/sh".into())),
        });
        &SHELL
    }

    fn program(&self) -> &Path {
        match self {
            Self::Bash(program) | Self::Posix(program) => program,
        }
    }

    /// The flags that make a script stop at its first failure.
    fn flags(&self) -> &'static [&'static str] {
        match self {
            Self::Bash(_) => &["-e", "-o", "pipefail"],
            Self::Posix(_) => &["-e"],
        }
    }
}

struct CommandLine {
    program: PathBuf,
    args: Vec<String>,
    /// The file that holds a script which is too long for an argument.
    script_file: Option<LaunchInput>,
}

impl CommandLine {
    fn new(program: &Program, shell: &ScriptShell, script_dir: &Path) -> Self {
        match program {
            Program::Script(script) => Self::of_script(script, shell, script_dir),
            Program::Argv(words) => Self {
                program: words.first().cloned().unwrap_or_default().into(),
                args: words.iter().skip(1).cloned().collect(),
                script_file: None,
            },
        }
    }

    fn of_script(script: &str, shell: &ScriptShell, script_dir: &Path) -> Self {
        let mut args: Vec<String> = shell.flags().iter().map(ToString::to_string).collect();
        let mut script_file = None;
        if script.len() <= MAX_INLINE_SCRIPT_BYTES {
            args.extend(["-c", "--", script].map(str::to_owned));
        } else {
            let path = script_dir.join("script");
            args.push(path.to_string_lossy().into_owned());
            let text = script.into();
            script_file = Some(LaunchInput::File { path, text });
        }
        Self {
            program: shell.program().to_owned(),
            args,
            script_file,
        }
    }
}

impl Program {
    /// The program to start and its arguments, for a command that is not a call. A script that is
    /// too long for an argument is written into `script_dir`.
    pub fn command_line(&self, script_dir: &Path) -> Result<(PathBuf, Vec<String>)> {
        let line = CommandLine::new(self, ScriptShell::of_this_machine(), script_dir);
        if let Some(script_file) = &line.script_file {
            script_file.write()?;
        }
        Ok((line.program, line.args))
    }
}

/// The launch of `program`, which gets `stdin` as its standard input.
pub fn for_command(
    context: &LaunchContext,
    shell: &ScriptShell,
    program: &Program,
    stdin: Option<&str>,
) -> CallLaunch {
    let line = CommandLine::new(program, shell, &context.call_dir.0);
    let mut inputs = Vec::from_iter(line.script_file);
    if let Some(stdin) = stdin {
        inputs.push(LaunchInput::File {
            path: context.call_dir.input(),
            text: stdin.into(),
        });
    }
    let mut paths = context.project_paths(Access::Write);
    for input in &inputs {
        if let LaunchInput::File { path, .. } = input {
            paths.read.insert(path.clone());
        }
    }
    // A command's output is its phase's result. That of a check or a setup only explains a failure.
    let output_mode = match context.request.role {
        Role::Command => OutputMode::Whole,
        _ => OutputMode::Excerpt,
    };
    let launch = context.launch(ProgramSpec {
        program: line.program,
        args: line.args,
        env: Vec::new(),
        unset_env: Vec::new(),
        takes_input: stdin.is_some(),
        output_mode,
    });
    CallLaunch {
        launch,
        paths,
        inputs,
    }
}
