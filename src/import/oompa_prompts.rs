//! oompa's prompt files: their includes, their tokens, and the signals that they tell agents to print.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Fields, literal, paragraphs};
use crate::workflow::files::{MAX_FILE_BYTES, read_text};
use crate::workflow::paths::suggest_file;

const INCLUDE: &str = "#oompa_directive:include_file";
/// These come with oompa, so a project need not have them.
const BUNDLED: [&str; 3] = [
    "config/prompts/worker.md",
    "config/prompts/planner.md",
    "config/prompts/executor.md",
];
const PENDING: &str = "{{#each queue.pending}}\n- {{id}}: {{summary}}\n{{/each}}";
const TOKENS: [(&str, &str); 8] = [
    (
        "context_header",
        "(The branch, its head, the queue and recently changed files are in the context below.)",
    ),
    ("queue_md", PENDING),
    ("pending_tasks", PENDING),
    (
        "task_status",
        "{{len queue.pending}} pending, {{len queue.current}} in progress, {{len queue.complete}} complete",
    ),
    ("pending_count", "{{len queue.pending}}"),
    ("current_count", "{{len queue.current}}"),
    ("complete_count", "{{len queue.complete}}"),
    ("TASKS_ROOT", "tasks"),
];
const NO_TASK_FILES: &str = "Whatever is said above, do not claim tasks or write or move their files. A task is handed to you, \
    and new ones go in the `tasks` of the JSON object that ends your reply.";

static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\{\{|\{(\w+)\}|\bCLAIM\([^)\n]*\)|COMPLETE_AND_READY_FOR_MERGE(?:\([^)\n]*\))?|__DONE__",
    )
    .expect("the pattern is valid")
});

pub struct Prompts {
    /// Where the project may be, likeliest first.
    roots: Vec<PathBuf>,
}

impl Prompts {
    pub fn new(dir: &Path, project: &Path) -> Self {
        let above = dir.parent().filter(|_| dir.ends_with("oompa"));
        Self {
            roots: above
                .into_iter()
                .chain([dir, project])
                .map(Path::to_owned)
                .collect(),
        }
    }

    /// The files of its `prompt`, as one template.
    pub fn of(&self, owner: &Fields) -> Option<String> {
        let mut parts = Vec::new();
        for name in owner.texts("prompt") {
            match self.expand(&name, &mut Vec::new(), &mut 0) {
                Ok(text) => parts.push(text),
                Err(_) if BUNDLED.contains(&&*name) && self.find(&name, None).is_none() => {
                    owner.warn(
                        "prompt",
                        format!(
                            "`{name}` is not in the project, so flow's own prompt takes its place"
                        ),
                        "to keep oompa's, copy it there and import again",
                    );
                }
                Err(why) => owner.error("prompt", why, suggest_file(&self.roots[0].join(&name))),
            }
        }
        let has_task_files = parts.iter().any(|text| {
            ["CLAIM(", "pending/", "{TASKS_ROOT}"]
                .iter()
                .any(|words| text.contains(words))
        });
        if has_task_files {
            owner.warn(
                "prompt",
                "its prompt tells agents to claim tasks or to write their files",
                "flow does that itself, and a closing line now says so; you can cut those parts",
            );
        }
        paragraphs(
            parts
                .iter()
                .map(|text| translate(text))
                .chain(has_task_files.then(|| NO_TASK_FILES.to_owned())),
        )
    }

    fn find(&self, name: &str, includer: Option<&PathBuf>) -> Option<PathBuf> {
        let dirs = includer
            .and_then(|file| file.parent())
            .into_iter()
            .chain(self.roots.iter().map(PathBuf::as_path));
        dirs.map(|dir| dir.join(name))
            .find(|path| path.is_file())?
            .canonicalize()
            .ok()
    }

    fn expand(
        &self,
        name: &str,
        open: &mut Vec<PathBuf>,
        bytes: &mut usize,
    ) -> Result<String, String> {
        let path = self
            .find(name, open.last())
            .ok_or_else(|| format!("cannot read `{name}`: there is no such file"))?;
        if open.contains(&path) {
            return Err(format!("`{name}` ends up including itself"));
        }
        let text = read_text(&path).map_err(|why| format!("cannot read `{name}`: {why}"))?;
        *bytes += text.len();
        if *bytes as u64 > MAX_FILE_BYTES {
            return Err("with its includes, the prompt is over the limit of 8 MiB".to_owned());
        }
        open.push(path);
        let mut lines = Vec::new();
        for line in text.lines() {
            lines.push(match line.trim().strip_prefix(INCLUDE) {
                Some(included) => self.expand(included.trim().trim_matches('"'), open, bytes)?,
                None => line.to_owned(),
            });
        }
        open.pop();
        Ok(lines.join("\n"))
    }
}

fn translate(text: &str) -> String {
    let replace = |found: &regex::Captures| match (&found[0], found.get(1)) {
        (whole, Some(name)) => TOKENS
            .iter()
            .find(|(token, _)| *token == name.as_str())
            .map_or(whole, |(_, tag)| tag)
            .to_owned(),
        ("{{", _) => literal("{{"),
        ("__DONE__", _) => r#"{"status": "done", "tasks": []}"#.to_owned(),
        (signal, _) if signal.starts_with("CLAIM") => {
            "nothing (your task is handed to you)".to_owned()
        }
        _ => r#"{"status": "done"}"#.to_owned(),
    };
    MARKS.replace_all(text, replace).into_owned()
}
