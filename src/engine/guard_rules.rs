//! The guard that is in force at one place in a run: those of the project file, the workflows and
//! the phases around it, joined.

use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::Value;

use super::context::Context;
use super::{Abort, Engine};
use crate::base::globs::{self, PathGlobs};
use crate::base::text;
use crate::language::plan::Guard;
use crate::model::{Breach, BrokenRule, CommitId};

#[derive(Clone, Default)]
pub struct GuardRules {
    /// Globs of the files that agents may not touch.
    pub protect: Vec<String>,
    /// Globs of the tests and their configuration.
    pub tests: Vec<String>,
    pub max_file_size: Option<u64>,
    /// The globs of `--allow`.
    pub allow: Vec<String>,
}

impl GuardRules {
    /// Whether a change could break these rules.
    pub fn can_be_broken(&self) -> bool {
        !self.protect.is_empty() || self.max_file_size.is_some()
    }

    /// A breach for each of the `changed` files that is protected.
    pub fn protected_among(&self, changed: Vec<String>) -> Vec<Breach> {
        let protected = PathGlobs::new(&self.protect);
        let paths = changed.into_iter().filter(|path| protected.is_match(path));
        let rule = || BrokenRule::Protected;
        paths.map(|path| Breach { path, rule: rule() }).collect()
    }

    /// Those of the files that match `tests`.
    pub fn tests_among(&self, mut files: Vec<String>) -> Vec<String> {
        let tests = PathGlobs::new(&self.tests);
        files.retain(|file| tests.is_match(file));
        files
    }

    /// Parts the breaches that a person has allowed from those that stand. `--allow` never covers a
    /// secret, since a wide glob that was meant for other files would publish it.
    pub fn split_allowed(&self, breaches: Vec<Breach>) -> (Vec<Breach>, Vec<Breach>) {
        let allowed = PathGlobs::new(&self.allow);
        let is_allowed =
            |breach: &Breach| breach.secret().is_none() && allowed.is_match(&breach.path);
        breaches.into_iter().partition(is_allowed)
    }
}

impl Engine<'_> {
    /// The context's guard, with `guard` added. `commit` is where a `{{file}}` would read.
    pub(super) async fn extend_guard(
        &self,
        context: &Context,
        guard: &Guard,
        commit: Option<&CommitId>,
    ) -> Result<Rc<GuardRules>, Abort> {
        let mut rules = GuardRules::clone(&context.guard);
        rules.protect.extend_from_slice(&guard.protect);
        for tag in &guard.protect_tags {
            let value = self.argument_value(context, tag, commit).await?;
            rules
                .protect
                .extend(globs_of_paths(&value).map_err(Abort::Fail)?);
        }
        let distinct: IndexSet<String> = rules.protect.into_iter().collect();
        rules.protect = Vec::from_iter(distinct);
        rules.tests.extend_from_slice(&guard.tests);
        rules.max_file_size = guard.max_file_size.or(rules.max_file_size);
        Ok(Rc::new(rules))
    }
}

/// A glob for each path that a tag under `protect` gives.
fn globs_of_paths(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::String(path) if path.is_empty() => Ok(Vec::new()),
        Value::String(path) => Ok(vec![globs::literal(path)]),
        Value::Array(items) => {
            let globs: Result<Vec<_>, _> = items.iter().map(globs_of_paths).collect();
            Ok(globs?.concat())
        }
        other => Err(format!(
            "a tag under `guard.protect` gives {}, which is not a path or a list of paths",
            text::headline(&other.to_string(), 80)
        )),
    }
}
