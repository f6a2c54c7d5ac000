//! This process's environment: removes the variables that flow must not pass on, and finds flow's
//! own program.

use std::io;
use std::path::PathBuf;

/// Prefixes of the `GIT_` variables that are kept, since they say how to reach servers and who the
/// user is. The other `GIT_` variables say which repository to use.
const KEPT_GIT_PREFIXES: &[&str] = &[
    "GIT_SSH",
    "GIT_SSL",
    "GIT_ASKPASS",
    "GIT_PROXY",
    "GIT_LFS",
    "GIT_ALLOW_PROTOCOL",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

/// The variables that agent CLIs set for the programs that they start. Each is listed by name,
/// because the CLIs' settings have the same prefixes and must stay.
const NESTING_MARKERS: &[&str] = &[
    "AGENT",
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_EFFORT",
    "CLAUDE_PID",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CODEX_VERSION",
    "GEMINI_CLI",
    "GEMINI_CLI_IN_SHELL",
    "GEMINI_CLI_NESTED_SESSION",
    "GEMINI_CLI_NO_RELAUNCH",
    "OPENCODE",
    "OPENCODE_PID",
    "PI_CODING_AGENT",
];

/// Removes the variables that flow inherits when a git hook or an agent starts it, so that they do
/// not reach the git commands and the agents that flow itself starts.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn scrub() {
    for (name, _) in std::env::vars_os() {
        let Some(name) = name.to_str() else { continue };
        let points_git_elsewhere = name.starts_with("GIT_")
            && !KEPT_GIT_PREFIXES.iter().any(|kept| name.starts_with(kept));
        if points_git_elsewhere || NESTING_MARKERS.contains(&name) {
            // SAFETY: the caller promises that this is the only thread.
            unsafe { std::env::remove_var(name) };
        }
    }
}

/// The path by which flow starts another copy of itself. On Linux it keeps working after an upgrade
/// has replaced the file.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// The path by which another program, such as tmux, can start flow while this process lives.
pub fn own_program_for_others() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok(std::fs::canonicalize("/proc/self")?.join("exe"))
    } else {
        own_program()
    }
}
