//! Turns oompa's prompt files into flow's templates.
//!
//! Those files include others, hold `{tokens}`, and tell agents to print signals such as
//! `__DONE__`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::paths::suggest_file;
use crate::base::text_file::{MAX_FILE_BYTES, read_text};
use crate::language::import::fields::Fields;
use crate::language::import::values::{escape_tags, join_paragraphs};

const INCLUDE_DIRECTIVE: &str = "#oompa_directive:include_file";

/// The prompt files that come with oompa, so that a project need not have them.
const BUNDLED_FILES: [&str; 3] = [
    "config/prompts/worker.md",
    "config/prompts/planner.md",
    "config/prompts/executor.md",
];

const PENDING_TASKS_TEMPLATE: &str = "{{#each queue.pending}}\n- {{id}}: {{summary}}\n{{/each}}";

/// oompa's tokens, each with the text that takes its place in a template.
const TOKENS: [(&str, &str); 8] = [
    (
        "context_header",
        "(The branch, its head, the queue and recently changed files are in the context below.)",
    ),
    ("queue_md", PENDING_TASKS_TEMPLATE),
    ("pending_tasks", PENDING_TASKS_TEMPLATE),
    (
        "task_status",
        "{{len queue.pending}} pending, {{len queue.current}} in progress, \
         {{len queue.complete}} complete",
    ),
    ("pending_count", "{{len queue.pending}}"),
    ("current_count", "{{len queue.current}}"),
    ("complete_count", "{{len queue.complete}}"),
    ("TASKS_ROOT", "tasks"),
];

/// A closing paragraph for a prompt that tells agents to handle task files, which flow does itself.
const LEAVE_TASK_FILES_ALONE: &str = "Whatever is said above, do not claim tasks or write or move \
    their files. A task is handed to you, and new ones go in the `tasks` of the JSON object that \
    ends your reply.";

/// Matches what has to be translated: `{{`, a `{token}` whose name it captures, or a signal.
static TO_TRANSLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\{\{|\{(\w+)\}|\bCLAIM\([^)\n]*\)|COMPLETE_AND_READY_FOR_MERGE(?:\([^)\n]*\))?|__DONE__",
    )
    .expect("the pattern is valid")
});

/// Finds and reads the prompt files that a config names.
pub struct PromptFiles {
    /// The folders that a file's name may be relative to, likeliest first.
    search_dirs: Vec<PathBuf>,
}

/// What one prompt file has included so far, itself too.
#[derive(Default)]
struct Includes {
    /// The files that are being read, outermost first.
    in_progress: Vec<PathBuf>,
    bytes: usize,
}

impl PromptFiles {
    pub fn new(config_dir: &Path, project: &Path) -> Self {
        let mut search_dirs = Vec::new();
        if config_dir.ends_with("oompa")
            && let Some(parent) = config_dir.parent()
        {
            search_dirs.push(parent.to_owned());
        }
        search_dirs.push(config_dir.to_owned());
        search_dirs.push(project.to_owned());
        Self { search_dirs }
    }

    /// The files under the `prompt` key of a worker, a reviewer or the planner, as one template.
    pub fn template_for(&self, owner: &Fields) -> Option<String> {
        let mut texts = Vec::new();
        for name in owner.texts("prompt") {
            match self.read_with_includes(&name, &mut Includes::default()) {
                Ok(text) => texts.push(text),
                Err(_) if BUNDLED_FILES.contains(&&*name) && self.find(&name, None).is_none() => {
                    let message = format!(
                        "`{name}` is not in the project, so flow's own prompt takes its place"
                    );
                    let help = "to keep oompa's, copy it there and import again";
                    owner.warn("prompt", message, help);
                }
                Err(why) => {
                    let help = suggest_file(&self.search_dirs[0].join(&name));
                    owner.error("prompt", why, help);
                }
            }
        }
        let mut paragraphs: Vec<_> = texts.iter().map(|text| translate(text)).collect();
        if texts.iter().any(|text| mentions_task_files(text)) {
            owner.warn(
                "prompt",
                "its prompt tells agents to claim tasks or to write their files",
                "flow does that itself, and a closing line now says so; you can cut those parts",
            );
            paragraphs.push(LEAVE_TASK_FILES_ALONE.to_owned());
        }
        join_paragraphs(paragraphs)
    }

    /// Looks for a file beside the one that includes it, and then in each of the search folders.
    fn find(&self, name: &str, includer: Option<&PathBuf>) -> Option<PathBuf> {
        let includer_dir = includer.and_then(|file| file.parent());
        let search_dirs = self.search_dirs.iter().map(PathBuf::as_path);
        let dirs = includer_dir.into_iter().chain(search_dirs);
        let path = dirs.map(|dir| dir.join(name)).find(|path| path.is_file())?;
        path.canonicalize().ok()
    }

    fn read_with_includes(&self, name: &str, includes: &mut Includes) -> Result<String, String> {
        let path = self
            .find(name, includes.in_progress.last())
            .ok_or_else(|| format!("cannot read `{name}`: there is no such file"))?;
        if includes.in_progress.contains(&path) {
            return Err(format!("`{name}` ends up including itself"));
        }
        let text = read_text(&path).map_err(|why| format!("cannot read `{name}`: {why}"))?;
        includes.bytes += text.len();
        if includes.bytes as u64 > MAX_FILE_BYTES {
            return Err("with its includes, the prompt is over the limit of 8 MiB".to_owned());
        }
        includes.in_progress.push(path);
        let mut lines = Vec::new();
        for line in text.lines() {
            if let Some(quoted_name) = line.trim().strip_prefix(INCLUDE_DIRECTIVE) {
                let included = quoted_name.trim().trim_matches('"');
                lines.push(self.read_with_includes(included, includes)?);
            } else {
                lines.push(line.to_owned());
            }
        }
        includes.in_progress.pop();
        Ok(lines.join("\n"))
    }
}

fn mentions_task_files(prompt: &str) -> bool {
    ["CLAIM(", "pending/", "{TASKS_ROOT}"]
        .iter()
        .any(|words| prompt.contains(words))
}

/// Puts flow's tags in place of oompa's tokens, and flow's statuses in place of its signals.
fn translate(prompt: &str) -> String {
    TO_TRANSLATE
        .replace_all(prompt, translate_match)
        .into_owned()
}

fn translate_match(found: &Captures) -> String {
    let matched = &found[0];
    if let Some(name) = found.get(1) {
        return match TOKENS.iter().find(|(token, _)| *token == name.as_str()) {
            Some((_, replacement)) => (*replacement).to_owned(),
            None => matched.to_owned(),
        };
    }
    match matched {
        "{{" => escape_tags(matched),
        "__DONE__" => r#"{"status": "done", "tasks": []}"#.to_owned(),
        _ if matched.starts_with("CLAIM") => "nothing (your task is handed to you)".to_owned(),
        _ready_for_merge => r#"{"status": "done"}"#.to_owned(),
    }
}
