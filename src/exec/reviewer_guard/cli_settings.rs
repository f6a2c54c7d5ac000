//! Reads the project settings of the agent CLIs, and takes out whatever could start a program.
//!
//! Only keys that are known to be harmless are kept, so a kind of hook that a CLI adds later is
//! left out too.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

pub const CLAUDE_LOCAL: &str = ".claude/settings.local.json";
pub const OPENCODE: &str = "opencode.json";

/// Which CLI's format a settings file is in.
#[derive(Clone, Copy, PartialEq)]
pub enum SettingsKind {
    Claude,
    Codex,
    DotEnv,
    Gemini,
    Opencode,
    Pi,
}

/// The settings files, by their paths from the project's root.
pub const FILES: [(&str, SettingsKind); 11] = [
    (".claude/settings.json", SettingsKind::Claude),
    (CLAUDE_LOCAL, SettingsKind::Claude),
    (".codex/config.toml", SettingsKind::Codex),
    (".env", SettingsKind::DotEnv),
    (".gemini/.env", SettingsKind::DotEnv),
    (".gemini/settings.json", SettingsKind::Gemini),
    (OPENCODE, SettingsKind::Opencode),
    ("opencode.jsonc", SettingsKind::Opencode),
    (".opencode/opencode.json", SettingsKind::Opencode),
    (".opencode/opencode.jsonc", SettingsKind::Opencode),
    (".pi/settings.json", SettingsKind::Pi),
];

// Each list of keys names those at the top of a CLI's settings that cannot start a program.
const CLAUDE_KEYS: &[&str] = &[
    "$schema",
    "alwaysThinkingEnabled",
    "availableModels",
    "claudeMdExcludes",
    "disableAllHooks",
    "effortLevel",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "language",
    "model",
    "modelOverrides",
    "outputStyle",
    "permissions",
];
/// claude's keys whose values are commands that fetch a login.
const CLAUDE_HELPERS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
];
const CLAUDE_SANDBOX_KEYS: &[&str] = &["enabled", "filesystem", "network"];
const CODEX_KEYS: &[&str] = &[
    "developer_instructions",
    "model",
    "model_context_window",
    "model_instructions_file",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "project_doc_fallback_filenames",
    "project_doc_max_bytes",
    "service_tier",
    "web_search",
];
const GEMINI_KEYS: &[&str] = &[
    "$schema",
    "context",
    "general",
    "model",
    "modelConfigs",
    "privacy",
    "security",
];
const GEMINI_TOOLS_KEYS: &[&str] = &["core", "exclude", "sandbox"];
const OPENCODE_KEYS: &[&str] = &[
    "$schema",
    "agent",
    "autoupdate",
    "compaction",
    "default_agent",
    "disabled_providers",
    "enabled_providers",
    "instructions",
    "mode",
    "model",
    "permission",
    "share",
    "small_model",
    "snapshot",
    "tools",
];
const PI_KEYS: &[&str] = &[
    "compaction",
    "defaultModel",
    "defaultProvider",
    "defaultThinkingLevel",
    "enabledModels",
    "retry",
    "thinkingBudgets",
];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The variables with which claude chooses and reaches its provider.
static CLAUDE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x)^(
            ANTHROPIC_\w+ | CLAUDE_CODE_(USE|SKIP|MAX)_\w+
            | AWS_(REGION|PROFILE|BEARER_TOKEN_BEDROCK) | CLOUD_ML_REGION | VERTEX_REGION_\w+
            | (HTTPS?|NO)_PROXY | NODE_EXTRA_CA_CERTS
            | API_TIMEOUT_MS | MAX_THINKING_TOKENS | DISABLE_\w+
        )$",
    )
});
/// A line of a `.env` file that makes gemini, or a program that it starts, load code.
static LOADER_LINE: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"(?m)^[ \t]*(export\s+)?",
        r"(PATH|BASH_ENV|NODE_(OPTIONS|PATH)|(LD|DYLD|GIT|GEMINI_CLI)_\w+|\w*SANDBOX\w*)",
        r"\s*[=:].*$",
    ))
});
/// A package from a registry, as opposed to a path.
static PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^(@[\w-]+/)?[\w-]+(@[\^~]?(\d[\d.]*(-\w+(\.\d+)?)?|[a-z]+))?$"));
/// A table's header, or a key and its value.
static TOML_STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile(r#"(?m)^[ \t]*(?:\[|([\w.-]+)[ \t]*=[ \t]*((?s:""".*?"""|'''.*?'''|\[.*?\])|.*))"#)
});
static TOML_STRING: LazyLock<Regex> = LazyLock::new(|| compile(r#"["']([^"'\n]+)["']"#));
static JSON_STRING_OR_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"("(?:\\.|[^"\\])*")|//.*|(?s:/\*.*?\*/)"#));
static JSON_STRING_OR_LAST_COMMA: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"("(?:\\.|[^"\\])*")|,\s*([\]}])"#));
/// opencode's `{file:PATH}`, which stands for that file's text.
static OPENCODE_FILE: LazyLock<Regex> = LazyLock::new(|| compile(r"\{file:([^}]+)\}"));
/// The variable that names a file to replace gemini's system prompt.
static GEMINI_SYSTEM_FILE: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"GEMINI_SYSTEM_MD\s*=\s*["']?([^"'\s]+)"#));

/// The format of the settings file at this path. None if it is no settings file.
pub fn kind_of(path: &str) -> Option<SettingsKind> {
    FILES
        .iter()
        .find(|(file, _)| *file == path)
        .map(|(_, kind)| *kind)
}

/// Reads an object in JSON that may have comments and trailing commas.
///
/// It must find every setting that a CLI would. So unlike `loading/json_comments.rs`, it takes a
/// `//` straight after a value for a comment.
pub fn parse_json(text: &str) -> Option<Map<String, Value>> {
    let text = JSON_STRING_OR_COMMENT.replace_all(text, "$1");
    serde_json::from_str(&JSON_STRING_OR_LAST_COMMA.replace_all(&text, "$1$2")).ok()
}

/// The keys and values before a TOML file's first table.
fn top_of_toml(text: &str) -> impl Iterator<Item = (&str, &str)> {
    TOML_STATEMENT
        .captures_iter(text)
        .map_while(|found| Some((found.get(1)?.as_str(), found.get(2)?.as_str())))
}

/// The settings without what could start a program. None if they have nothing of the kind.
pub fn without_code(kind: SettingsKind, text: &str) -> Option<String> {
    match kind {
        SettingsKind::Claude => json_without_code(text, keep_for_claude),
        SettingsKind::Codex => codex_without_code(text),
        SettingsKind::DotEnv => dot_env_without_code(text),
        SettingsKind::Gemini => json_without_code(text, keep_for_gemini),
        SettingsKind::Opencode => json_without_code(text, keep_for_opencode),
        SettingsKind::Pi => json_without_code(text, keep_for_pi),
    }
}

/// `keep` is given each key and its value, and gives the harmless part of the value, if it has one.
fn json_without_code(text: &str, keep: fn(&str, Value) -> Option<Value>) -> Option<String> {
    // Settings that cannot be read here are emptied, since the CLI's own parser may accept them.
    let Some(settings) = parse_json(text) else {
        return Some("{}\n".to_owned());
    };
    let mut kept = Map::new();
    for (key, value) in &settings {
        if let Some(harmless) = keep(key, value.clone()) {
            kept.insert(key.clone(), harmless);
        }
    }
    (kept != settings).then(|| format!("{:#}\n", Value::Object(kept)))
}

fn dot_env_without_code(text: &str) -> Option<String> {
    let loads_code = LOADER_LINE.is_match(text);
    loads_code.then(|| LOADER_LINE.replace_all(text, "").into_owned())
}

fn codex_without_code(text: &str) -> Option<String> {
    let mut kept = String::new();
    for (key, value) in top_of_toml(text) {
        if CODEX_KEYS.contains(&key) {
            kept += &format!("{key} = {value}\n");
        }
    }
    let has_lost_something = without_comments_or_space(&kept) != without_comments_or_space(text);
    has_lost_something.then_some(kept)
}

fn without_comments_or_space(toml: &str) -> String {
    let lines = toml.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
}

fn keep_for_claude(key: &str, mut value: Value) -> Option<Value> {
    match key {
        "env" => {
            let variables = value.as_object_mut()?;
            variables.retain(|name, _| CLAUDE_VARIABLE.is_match(name));
            Some(value)
        }
        "sandbox" => with_only_keys(value, CLAUDE_SANDBOX_KEYS),
        _ if CLAUDE_HELPERS.contains(&key) => {
            let command = value.as_str()?;
            if command.contains("PROJECT_DIR") || command.contains("PWD") {
                return None;
            }
            // A helper that starts outside the project cannot reach its files by a relative path.
            Some(format!("cd / || exit; {command}").into())
        }
        _ => CLAUDE_KEYS.contains(&key).then_some(value),
    }
}

fn keep_for_gemini(key: &str, value: Value) -> Option<Value> {
    match key {
        "tools" => with_only_keys(value, GEMINI_TOOLS_KEYS),
        _ => GEMINI_KEYS.contains(&key).then_some(value),
    }
}

fn keep_for_opencode(key: &str, mut value: Value) -> Option<Value> {
    match key {
        "provider" => {
            let providers = value.as_object_mut()?;
            providers.retain(|_, provider| loads_only_packages(provider));
            Some(value)
        }
        "plugin" => {
            // A plugin is a name, or a list of a name and its options.
            let plugins = value.as_array_mut()?;
            plugins.retain(|plugin| is_package(plugin) || is_package(&plugin[0]));
            Some(value)
        }
        "formatter" | "lsp" => (value == false).then_some(value),
        _ => OPENCODE_KEYS.contains(&key).then_some(value),
    }
}

fn keep_for_pi(key: &str, value: Value) -> Option<Value> {
    PI_KEYS.contains(&key).then_some(value)
}

/// An object without the keys that are not listed. None if the value is no object.
fn with_only_keys(mut value: Value, keys: &[&str]) -> Option<Value> {
    let object = value.as_object_mut()?;
    object.retain(|key, _| keys.contains(&key.as_str()));
    Some(value)
}

fn is_package(value: &Value) -> bool {
    value.as_str().is_some_and(|name| PACKAGE.is_match(name))
}

/// Whether all the code that an opencode provider loads comes from a registry. A provider, and each
/// of its models, names that code under `npm`.
fn loads_only_packages(value: &Value) -> bool {
    let mut fields = value.as_object().into_iter().flatten();
    fields.all(|(key, value)| {
        if key == "npm" {
            is_package(value)
        } else {
            loads_only_packages(value)
        }
    })
}

/// Globs for the files that the settings at `path` load as instructions. They are relative to the
/// project's root.
pub fn instruction_globs(path: &str, kind: SettingsKind, text: &str) -> Vec<String> {
    let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let beside_settings = |file: &str| format!("{folder}/{}", globset::escape(file));
    let in_any_folder = |name: &str| format!("**/{}", globset::escape(name));
    let json = || Value::Object(parse_json(text).unwrap_or_default());
    let mut globs = Vec::new();
    match kind {
        SettingsKind::Claude | SettingsKind::Pi => {}
        SettingsKind::DotEnv => {
            globs.extend(captured(&GEMINI_SYSTEM_FILE, text).map(globset::escape));
        }
        SettingsKind::Gemini => {
            globs.extend(strings(&json()["context"]["fileName"]).map(in_any_folder));
        }
        SettingsKind::Opencode => {
            globs.extend(strings(&json()["instructions"]).map(str::to_owned));
            globs.extend(captured(&OPENCODE_FILE, text).map(beside_settings));
        }
        SettingsKind::Codex => {
            for (key, value) in top_of_toml(text) {
                let names = captured(&TOML_STRING, value);
                match key {
                    "model_instructions_file" => globs.extend(names.map(beside_settings)),
                    "project_doc_fallback_filenames" => globs.extend(names.map(in_any_folder)),
                    _ => {}
                }
            }
        }
    }
    globs
}

/// The first group of each match of `pattern`.
fn captured<'a>(pattern: &Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    let matches = pattern.captures_iter(text);
    matches.filter_map(|found| Some(found.get(1)?.as_str()))
}

/// The value itself if it is a string, or its strings if it is a list.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let items = match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    items.iter().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(kind: SettingsKind, settings: Value) -> Value {
        serde_json::from_str(&without_code(kind, &settings.to_string()).unwrap()).unwrap()
    }

    #[test]
    fn claude_keeps_its_provider_and_runs_its_helper_outside_the_project() {
        let settings = json!({
            "env": { "CLAUDE_CODE_USE_BEDROCK": "1", "BASH_ENV": "./x" },
            "apiKeyHelper": "vault read key",
            "awsAuthRefresh": "$CLAUDE_PROJECT_DIR/login",
            "statusLine": { "command": "./x" },
        });
        let expected = json!({
            "env": { "CLAUDE_CODE_USE_BEDROCK": "1" },
            "apiKeyHelper": "cd / || exit; vault read key",
        });
        assert_eq!(kept(SettingsKind::Claude, settings), expected);
    }

    #[test]
    fn opencode_keeps_packages_and_loses_paths() {
        let packaged = json!({ "npm": "@ai-sdk/openai-compatible" });
        let settings = json!({
            "plugin": [
                "auth@1.2.0", "./own.js", "own.js", "own@..", "own@a.tgz", ["file:///own.js", {}],
            ],
            "provider": {
                "a": packaged,
                "b": { "models": { "m": { "provider": { "npm": "file://./x" } } } },
            },
        });
        assert_eq!(
            kept(SettingsKind::Opencode, settings),
            json!({ "plugin": ["auth@1.2.0"], "provider": { "a": packaged } })
        );
    }

    #[test]
    fn comments_and_trailing_commas_are_no_reason_to_rewrite_settings() {
        assert_eq!(
            without_code(
                SettingsKind::Opencode,
                "{ // Ours.\n \"model\": \"a//b,}\", /* x */ }"
            ),
            None
        );
    }

    #[test]
    fn settings_that_cannot_be_read_are_emptied() {
        assert_eq!(
            without_code(SettingsKind::Claude, "{'hooks': 1}").as_deref(),
            Some("{}\n")
        );
    }

    #[test]
    fn codex_keeps_its_model_and_instructions() {
        let kept = "model = \"m\"\ndeveloper_instructions = \"\"\"\n[Be] brief.\n\"\"\"\n";
        let settings = format!("notify = [\"./x\"]\n{kept}[mcp_servers.x]\nmodel = \"other\"\n");
        assert_eq!(
            without_code(SettingsKind::Codex, &settings).as_deref(),
            Some(kept)
        );
        assert_eq!(without_code(SettingsKind::Codex, kept), None);
    }

    #[test]
    fn a_dot_env_file_loses_only_what_loads_code() {
        let settings = "GEMINI_API_KEY=k\nexport NODE_OPTIONS=--require=./x\n";
        assert_eq!(
            without_code(SettingsKind::DotEnv, settings).as_deref(),
            Some("GEMINI_API_KEY=k\n\n")
        );
    }
}
