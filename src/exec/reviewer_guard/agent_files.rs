//! The names of the files in a project that agent CLIs take as instructions or settings.
//!
//! One list serves every harness, since the CLIs read one another's files and a custom harness may
//! wrap any of them.

/// The folders that belong to some CLI, with all that they hold.
pub const CLI_FOLDERS: [&str; 8] = [
    ".agents",
    ".claude",
    ".codex",
    ".gemini",
    ".kimi",
    ".kimi-code",
    ".opencode",
    ".pi",
];

/// The file that lists MCP servers, which are programs to start.
pub const MCP_SERVERS: &str = ".mcp.json";

/// The files of instructions. A CLI loads them from its working folder, and from any other in which
/// it reads a file.
const INSTRUCTIONS: [&str; 6] = [
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "context.md",
    "gemini.md",
];

/// The lists that hide files from a CLI's tools.
const IGNORE_LISTS: [&str; 3] = [".geminiignore", ".ignore", ".rgignore"];

/// The folders, inside a CLI's own, from which it takes only prose.
const PROSE_FOLDERS: [&str; 7] = [
    "agent", "agents", "command", "commands", "prompts", "skill", "skills",
];

/// The settings files that a CLI reads only at the project's root.
const SETTINGS_AT_ROOT: [&str; 4] = [".env", MCP_SERVERS, "opencode.json", "opencode.jsonc"];

/// A path as a file system that ignores case, like that of macOS, compares it.
pub fn fold_case(path: &str) -> String {
    path.to_uppercase().to_lowercase()
}

/// Whether some CLI is configured by the file at this path, which is relative to the project's
/// root.
pub fn configures_agent(path: &str) -> bool {
    let path = fold_case(path);
    let is_known = |name| {
        CLI_FOLDERS.contains(&name) || INSTRUCTIONS.contains(&name) || IGNORE_LISTS.contains(&name)
    };
    SETTINGS_AT_ROOT.contains(&path.as_str()) || path.split('/').any(is_known)
}

/// Whether a CLI loads the files that this one names after an `@`.
pub fn can_import(path: &str) -> bool {
    let path = fold_case(path);
    let name = path.rsplit('/').next().unwrap_or_default();
    INSTRUCTIONS.contains(&name) || path.contains(".claude/rules/")
}

/// Whether a file is text for a model to read, and not something that a CLI could run.
pub fn is_prose(path: &str) -> bool {
    let path = fold_case(path);
    path.ends_with(".md") || path.ends_with(".txt")
}

/// Whether a CLI takes only prose from this folder, which is inside one of the [`CLI_FOLDERS`].
pub fn is_prose_folder(path: &str) -> bool {
    let mut names = path.split('/');
    match (names.next(), names.next()) {
        // codex's rules say which commands may leave its sandbox.
        (Some(cli), Some("rules")) => cli != ".codex",
        (_, Some(name)) => PROSE_FOLDERS.contains(&name),
        _ => false,
    }
}
