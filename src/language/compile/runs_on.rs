//! Compiles `runs_on`, and finds the files that runners need from the workflow's folder.

use std::sync::LazyLock;

use regex::Regex;

use super::Compiler;
use crate::base::text;
use crate::language::workflow::actions::ActionKind;
use crate::language::workflow::root::Isolation;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;

/// The value of `runs_on` that means this machine.
const LOCAL: &str = "local";

/// The help for using runners with a build of flow that does not support them.
pub const NEEDS_FEATURE: &str = "build flow with the feature `temporal`: in its source, run \
                                 `cargo install --path . --features temporal`";

/// Matches `$FLOW_WORKFLOW_DIR/<path>` in JSON text, with any braces or quotes. Captures the path.
static NAMED_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"FLOW_WORKFLOW_DIR\}?\\?"?/([^\s"'`;|&<>()$,*\]}\\]+)"#)
        .expect("the pattern is valid")
});

/// Returns the name if a queue may have it, or else the rule that it breaks.
pub fn check_queue_name(name: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if name.chars().all(is_allowed) && (1..=100).contains(&name.len()) && name != LOCAL {
        return Ok(name.to_owned());
    }
    Err("a queue's name is up to 100 letters, digits, `_` and `-`, and is not `local`".to_owned())
}

impl Compiler<'_> {
    /// The queue that `runs_on` names, or the inherited one if it is absent. None for this machine.
    pub(super) fn runs_on(
        &mut self,
        written: Option<&str>,
        at: At,
        inherited: Option<String>,
    ) -> Option<String> {
        let queue = match written {
            None => return inherited,
            Some(tag) if tag.contains("{{") => {
                text::show(&self.lone_tag(tag, at.place())?).into_owned()
            }
            Some(name) => name.to_owned(),
        };
        if queue.is_empty() || queue == LOCAL {
            return None;
        }
        if let Err(why) = check_queue_name(&queue) {
            self.diagnostics.error(Code::InvalidValue, at.place(), why);
        } else if self.shared.isolation == Isolation::None {
            let message = "work reaches a runner as commits, and `isolation` is `none`";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("remove one of the two");
        } else if cfg!(not(feature = "temporal")) {
            let message = "this build of flow can only mock `runs_on`";
            self.diagnostics
                .error(Code::Feature, at.place(), message)
                .help(NEEDS_FEATURE)
                .as_warning();
        }
        Some(queue)
    }

    /// Records the files that are named by those keys of a phase that may reach a runner, or
    /// run in the sandbox.
    pub(super) fn record_named_files_of_phase(
        &mut self,
        kind: Option<ActionKind>,
        at: At,
        has_queue: bool,
    ) {
        for key in at.keys() {
            let may_reach_runner = match kind {
                // Any phase of a group may have a queue, and each inherits the group's `env`.
                Some(ActionKind::Group) => key == "env",
                _ => has_queue,
            };
            if may_reach_runner || self.shared.sandbox.is_on() {
                self.record_named_files(at.key(key));
            }
        }
    }

    /// Records each path below `$FLOW_WORKFLOW_DIR` that appears anywhere in the value at `at`.
    pub(super) fn record_named_files(&mut self, at: At) {
        let json = at.node.to_json().to_string();
        // The pattern is slow to compile, and most workflows never need it.
        if !json.contains("FLOW_WORKFLOW_DIR") {
            return;
        }
        for captures in NAMED_FILE.captures_iter(&json) {
            let dir = at.source.dir().to_owned();
            let path = captures[1].trim_end_matches(['.', ':']).to_owned();
            self.shared.named_files.insert((dir, path));
        }
    }
}
