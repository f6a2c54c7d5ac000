//! Compiles the sources of a swarm's tasks: `queue.tasks` and `queue.dir`.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use super::Compiler;
use crate::base::paths::tidy;
use crate::base::text;
use crate::language::plan::Items;
use crate::language::workflow::phase::ListOrExpression;
use crate::loading::diagnostic::Code;
use crate::loading::node::At;
use crate::model::task::{MAX_TASKS, Task};

impl Compiler<'_> {
    /// Compiles `queue.tasks`, if there is one.
    pub(super) fn tasks(&mut self, tasks: Option<&ListOrExpression>, at: At) -> Option<Items> {
        let items = match tasks? {
            ListOrExpression::Expression(text) => Items::Computed(self.expression(text, at)),
            ListOrExpression::List(tasks) => Items::Listed(self.listed_tasks(tasks.len(), at)),
        };
        Some(items)
    }

    fn listed_tasks(&mut self, count: usize, at: At) -> Vec<Value> {
        if count > MAX_TASKS {
            let message = "`tasks` is over the limit of 10,000 tasks";
            self.diagnostics.error(Code::Limit, at.place(), message);
        }
        let mut ids = HashSet::new();
        let mut tasks = Vec::new();
        for index in 0..count {
            let at = at.item(index);
            for text_at in [at, at.key("summary"), at.key("description")] {
                self.warn_of_tags_in_item(text_at);
            }
            let task = at.to_json_as_spelt();
            self.check_task(&task, at, &mut ids);
            tasks.push(task);
        }
        tasks
    }

    /// Reports the mistakes in a task, and adds its id to `ids`, which holds the earlier tasks'.
    fn check_task(&mut self, task: &Value, at: At, ids: &mut HashSet<String>) {
        match Task::read(task) {
            Ok(Task { id, .. }) => {
                if !id.is_empty() && !ids.insert(id.clone()) {
                    let message = format!("two tasks have the id `{id}`");
                    self.diagnostics
                        .error(Code::DuplicateKey, at.key("id").place(), message)
                        .help("rename one of the two");
                }
            }
            Err(flaws) => {
                for flaw in flaws {
                    let place = flaw.key.map_or(at, |key| at.key(&key)).place();
                    self.diagnostics
                        .error(Code::InvalidValue, place, flaw.message)
                        .help(flaw.help);
                }
            }
        }
    }

    /// Compiles `queue.dir`, if there is one. An input that is null or empty means no folder.
    pub(super) fn queue_dir(&mut self, written: Option<&str>, at: At) -> Option<PathBuf> {
        let written = written?;
        if written.contains("{{") {
            let value = self.lone_tag(written, at.place())?;
            let dir = text::show(&value).into_owned();
            return if dir.is_empty() {
                None
            } else {
                Some(dir.into())
            };
        }
        let is_fetched = at.source.repository().is_some();
        let is_outside = written.starts_with('/') || tidy(written.as_ref()).starts_with("..");
        if is_fetched && is_outside {
            let message = "a fetched workflow cannot name a folder outside the project";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("take the folder as an input");
        }
        Some(written.into())
    }
}
