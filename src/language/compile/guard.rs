//! Compiles `guard` and `secrets`.

use bytesize::ByteSize;

use super::Compiler;
use super::values::lone_tag_path;
use crate::language::plan::Guard;
use crate::language::workflow::guard::{self as written, Size};
use crate::loading::diagnostic::Code;
use crate::loading::forms::Text;
use crate::loading::node::At;

impl Compiler<'_> {
    /// Compiles the workflow's `guard`. That of the outermost one includes the project file's.
    pub(super) fn top_level_guard(&mut self) -> Guard {
        let mut guard = Guard::default();
        for layer in self.own_layers().iter().rev() {
            if let Some(written) = layer.guard {
                self.add_to_guard(&mut guard, written, layer.root.key("guard"));
            }
        }
        guard
    }

    /// Adds the workflow's `secrets` to the run's. The outermost one adds the project file's too.
    pub(super) fn add_secrets(&mut self) {
        for layer in self.own_layers().iter() {
            let Some(at) = layer.root.get("secrets") else {
                continue;
            };
            self.shared.enclosing_guards.push(at.node.to_json());
            for (index, written) in layer.secrets.0.iter().enumerate() {
                self.add_secret(written, at.item(index));
            }
        }
    }

    fn add_secret(&mut self, written: &str, at: At) {
        let exempt_name = written.strip_prefix('!');
        let name = exempt_name.unwrap_or(written);
        let is_name_character = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if name.is_empty() || !name.chars().all(is_name_character) {
            let message = "this is not the name of a variable";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("list names and not values, as in [NPM_TOKEN, \"!PUBLIC_KEY\"]");
        } else if exempt_name.is_none() {
            self.shared.secrets.names.push(name.to_owned());
        } else if at.source.repository().is_some() {
            let message = "a fetched workflow cannot exempt a secret";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help("only the project file or a workflow of your own can");
        } else {
            self.shared.secrets.exempt.push(name.to_owned());
        }
    }

    pub(super) fn phase_guard(&mut self, written: &written::Guard, at: At) -> Guard {
        let mut guard = Guard::default();
        self.add_to_guard(&mut guard, written, at);
        guard
    }

    /// It also notes the guard in `enclosing_guards`, from which the caller removes it once the
    /// phases that it covers are compiled.
    fn add_to_guard(&mut self, guard: &mut Guard, written: &written::Guard, at: At) {
        self.shared.enclosing_guards.push(at.node.to_json());
        for (index, pattern) in written.protect.0.iter().enumerate() {
            let at = at.key("protect").item(index);
            if pattern.starts_with("{{") && lone_tag_path(pattern).is_some() {
                guard.protect_tags.push(self.argument(at));
            } else {
                self.check_guard_glob(pattern, at);
                guard.protect.push(pattern.clone());
            }
        }
        for (index, pattern) in written.tests.0.iter().enumerate() {
            self.check_guard_glob(pattern, at.key("tests").item(index));
            guard.tests.push(pattern.clone());
        }
        if let Some(size) = &written.max_file_size {
            guard.max_file_size = self.size(size, at.key("max_file_size"));
        }
    }

    /// A glob that can match nothing would leave a guard that seems to be in force, and is not.
    fn check_guard_glob(&mut self, pattern: &str, at: At) {
        let (problem, help) = if pattern.contains("{{") {
            (
                "has a tag in it",
                "an item is a glob, or under `protect` one lone tag that gives paths",
            )
        } else if pattern.starts_with('!') {
            (
                "makes an exception, which a guard cannot",
                "list only what is to be guarded; `--allow` makes an exception for one run",
            )
        } else if pattern.split('/').any(|name| name == "..") || pattern.trim().is_empty() {
            (
                "names nothing in the project",
                "write it from the repository's root, as in .github/**",
            )
        } else if pattern.contains('\\') && !pattern.contains('/') {
            ("has a backslash", "put `/` between folders, as git does")
        } else {
            return self.check_glob(pattern, at);
        };
        self.diagnostics
            .error(
                Code::InvalidValue,
                at.place(),
                format!("`{pattern}` {problem}"),
            )
            .help(help);
    }

    fn size(&mut self, Size(Text(written)): &Size, at: At) -> Option<u64> {
        if let Ok(ByteSize(bytes @ 1..)) = written.trim().parse() {
            return Some(bytes);
        }
        self.diagnostics
            .error(
                Code::InvalidValue,
                at.place(),
                format!("`{written}` is not a size"),
            )
            .help("write it as in 500kB, 5MB or 1GiB");
        None
    }
}
