//! Keeps what flow inherits from a git hook, or from an agent that started it, out of its own processes.

/// The `GIT_` variables that say how to reach servers and who the user is. The rest say which repository to use.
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

/// How agent CLIs mark their children. Their settings share these prefixes, so each marker is named.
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

/// This program. On Linux the link keeps working after an upgrade has replaced the file.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// The same, for another program to start while this process lives.
pub fn own_program_for_others() -> std::io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") {
        Ok(std::fs::canonicalize("/proc/self")?.join("exe"))
    } else {
        own_program()
    }
}
