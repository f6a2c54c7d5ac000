//! Checks one layer of harness definitions, and applies each to the harness that it starts from.

use std::path::{Path, PathBuf};

use super::definition::{ArgGroups, ArgTemplate, Harness, Interactive};
use super::registry::Registry;
use super::written::{self, Harnesses, SandboxNeeds};
use crate::base::paths::{expand_home, suggest_file};
use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::files::Files;
use crate::loading::forms::Strings;
use crate::loading::node::At;
use crate::model::{AUTO, HostRule};
use crate::template::{Segment, Template};

/// The variables that a harness's templates can use.
const VARIABLES: [&str; 11] = [
    "answer_file",
    "model",
    "effort",
    "access",
    "guarded",
    "sandboxed",
    "session",
    "prompt",
    "prompt_file",
    "dir",
    "files",
];
/// The longest chain of `extends` that is followed. It ends a chain that leads into a cycle.
const MAX_EXTENDS_DEPTH: usize = 32;

/// Resolves each harness of a layer, given the harnesses of the layers `below` it.
pub fn resolve_layer(
    below: &Registry,
    layer: &Harnesses,
    at: At,
    diagnostics: &mut Diagnostics,
) -> Vec<Harness> {
    let mut resolver = Resolver {
        below,
        layer,
        at,
        diagnostics,
        resolving: Vec::new(),
    };
    layer.0.keys().map(|name| resolver.resolve(name)).collect()
}

struct Resolver<'a> {
    below: &'a Registry,
    layer: &'a Harnesses,
    at: At<'a>,
    diagnostics: &'a mut Diagnostics,
    /// The harnesses that are being resolved. Each extends the next.
    resolving: Vec<&'a str>,
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, name: &'a str) -> Harness {
        let written = &self.layer.0[name];
        let at = self.at.key(name);
        if name == AUTO {
            self.diagnostics
                .error(Code::InvalidValue, at.key_place(), "`auto` is reserved")
                .help("choose another name");
        }
        self.resolving.push(name);
        let mut harness = match &written.extends {
            Some(parent) => self.extended_base(name, parent, at),
            None => self.implicit_base(name, written, at),
        };
        self.resolving.pop();
        harness.name = name.to_owned();
        self.apply(&mut harness, written, at);
        harness
    }

    fn harness_below(&self, name: &str) -> Option<Harness> {
        self.below.get(name).map(|harness| Harness::clone(harness))
    }

    /// What a definition without `extends` starts from. That is the harness of the same name in a
    /// lower layer, unless the definition gives a `command`, or a `url` where there was none.
    fn implicit_base(&mut self, name: &str, written: &written::Harness, at: At) -> Harness {
        let below = self.harness_below(name);
        let had_url = below.as_ref().is_some_and(|below| below.url.is_some());
        if written.command.is_some() || (written.url.is_some() && !had_url) {
            return Harness::default();
        }
        if below.is_none() && at.dropped().is_empty() {
            let message = format!("the harness `{name}` has no `command`");
            self.diagnostics
                .error(Code::MissingKey, at.key_place(), message)
                .help("add `command` or `url`, or `extends` to start from another harness");
        }
        below.unwrap_or_default()
    }

    /// What a definition with `extends: parent` starts from.
    fn extended_base(&mut self, name: &str, parent: &'a str, at: At) -> Harness {
        let place = at.key("extends").place();
        let is_cycle =
            self.resolving.first() == Some(&parent) || self.resolving.len() > MAX_EXTENDS_DEPTH;
        let base = if parent == name || !self.layer.0.contains_key(parent) {
            self.harness_below(parent)
        } else if is_cycle {
            // Each member of a cycle finds it, so only the first in the alphabet reports it.
            if self.resolving.iter().min() == Some(&parent) {
                let path = self.resolving.join(" -> ");
                let message = format!("harnesses extend each other: {path} -> {parent}");
                self.diagnostics.error(Code::Cycle, place, message);
            }
            return Harness::default();
        } else {
            Some(self.resolve(parent))
        };
        let Some(mut base) = base else {
            let in_layer = self.layer.0.keys().map(String::as_str);
            let known = self.below.names().chain(in_layer);
            let message = format!("unknown harness `{parent}`");
            self.diagnostics
                .error(Code::UnknownHarness, place, message)
                .help(text::suggest(parent, known.filter(|other| *other != name)));
            return Harness::default();
        };
        if !base.is_router() {
            base.lineage.get_or_insert_with(|| parent.to_owned());
        }
        base
    }

    /// Applies each key of a definition to the harness that it starts from.
    fn apply(&mut self, harness: &mut Harness, written: &written::Harness, at: At) {
        if let Some(command) = &written.command {
            self.apply_command(harness, command, at.key("command"));
        }
        self.apply_args(&mut harness.groups, &written.args, at.key("args"));
        if let Some(url) = &written.url {
            if let Some(problem) = problem_with_url(url, written) {
                let place = at.key("url").place();
                self.diagnostics.error(Code::InvalidValue, place, problem);
            }
            harness.url = Some(url.clone());
        }
        if let Some(tmux) = &written.tmux {
            self.apply_tmux(&mut harness.interactive, tmux, at.key("tmux"));
        }
        harness.transport = written.transport.unwrap_or(harness.transport);
        harness.format = written.format.unwrap_or(harness.format);
        for name in written.env.0.keys() {
            let value = self.compile_template(at.key("env").key(name));
            harness.env.insert(name.clone(), value);
        }
        harness.unset_env.extend_from_slice(&written.unset_env.0);
        for (name, contents) in &written.files {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                let place = at.key("files").key(name).key_place();
                let message = format!("`{name}` is not a plain file name");
                self.diagnostics.error(Code::InvalidValue, place, message);
            }
            harness.files.insert(name.clone(), contents.clone());
        }
        for (index, error) in written.errors.iter().enumerate() {
            self.check_pattern(&error.pattern, at.key("errors").item(index).key("match"));
            harness.errors.insert(index, error.clone());
        }
        if let Some(prices) = &written.prices {
            harness.prices = prices.clone();
        }
        self.apply_sandbox(&mut harness.sandbox, &written.sandbox, at.key("sandbox"));
        replace_if_given(&mut harness.lineage, &written.lineage);
        replace_if_given(&mut harness.api_key_env, &written.api_key_env);
        replace_if_given(&mut harness.version_args, &written.version_args);
        replace_if_given(&mut harness.login_args, &written.login_args);
        replace_if_given(&mut harness.open_args, &written.open_args);
        replace_if_given(&mut harness.install, &written.install);
        replace_if_given(&mut harness.login, &written.login);
    }

    fn apply_sandbox(&mut self, needs: &mut SandboxNeeds, written: &SandboxNeeds, at: At) {
        for (key, hosts) in [
            ("hosts", &written.hosts),
            ("quiet_hosts", &written.quiet_hosts),
        ] {
            for (index, host) in hosts.0.iter().enumerate() {
                if let Err(problem) = host.parse::<HostRule>() {
                    let place = at.key(key).item(index).place();
                    self.diagnostics
                        .error(Code::InvalidValue, place, format!("`{host}` {problem}"))
                        .help("write it as in api.example.com, *.example.com or localhost:8080");
                }
            }
        }
        for (list, added) in [
            (&mut needs.hosts, &written.hosts),
            (&mut needs.quiet_hosts, &written.quiet_hosts),
            (&mut needs.login, &written.login),
            (&mut needs.state, &written.state),
            (&mut needs.settings, &written.settings),
            (&mut needs.scratch, &written.scratch),
            (&mut needs.env, &written.env),
            (&mut needs.url_env, &written.url_env),
            (&mut needs.url_files, &written.url_files),
        ] {
            list.0.extend_from_slice(&added.0);
        }
    }

    fn apply_command(&mut self, harness: &mut Harness, command: &Strings, at: At) {
        let program = at.item(0).spelling();
        let place = || at.item(0).place();
        if command.0.len() == 1 && program.contains(' ') && !program.contains('/') {
            let words: Vec<_> = program.split_whitespace().collect();
            let message = "`command` is a list of words, not a shell script";
            self.diagnostics
                .error(Code::InvalidValue, place(), message)
                .help(format!("write it as [{}]", words.join(", ")));
        }
        harness.url = None;
        harness.program = program_path(at.source.dir(), &program);
        let is_relative = program.contains('/') && !program.starts_with(['/', '~']);
        if is_relative && let Err(reason) = at.source.beside(&program) {
            self.diagnostics
                .error(Code::UnreadableFile, place(), reason)
                .help("keep the program in the repository");
        } else if program.starts_with('.') && !harness.program.exists() {
            let message = format!("there is no `{program}` beside this file");
            self.diagnostics
                .error(Code::UnreadableFile, place(), message)
                .help(suggest_file(&harness.program))
                .as_warning();
        }
        harness.first_args = (1..command.0.len())
            .map(|index| self.compile_template(at.item(index)))
            .collect();
    }

    fn apply_args(&mut self, groups: &mut ArgGroups, args: &written::Args, at: At) {
        for (key, group, written) in [
            ("always", &mut groups.always, &args.always),
            ("model", &mut groups.model, &args.model),
            ("effort", &mut groups.effort, &args.effort),
            ("read", &mut groups.read, &args.read),
            ("write", &mut groups.write, &args.write),
            ("full", &mut groups.full, &args.full),
            ("fresh", &mut groups.fresh, &args.fresh),
            ("resume", &mut groups.resume, &args.resume),
            ("last", &mut groups.last, &args.last),
        ] {
            if let Some(Strings(written)) = written {
                *group = (0..written.len())
                    .map(|index| self.compile_template(at.key(key).item(index)))
                    .collect();
            }
        }
    }

    fn apply_tmux(&mut self, interactive: &mut Interactive, tmux: &written::Tmux, at: At) {
        self.apply_args(&mut interactive.groups, &tmux.args, at.key("args"));
        for (index, prompt) in tmux.prompts.iter().flatten().enumerate() {
            self.check_pattern(&prompt.pattern, at.key("prompts").item(index).key("match"));
            interactive.prompts.insert(index, prompt.clone());
        }
        if let Some(Strings(patterns)) = &tmux.errors {
            for (index, pattern) in patterns.iter().enumerate() {
                self.check_pattern(pattern, at.key("errors").item(index));
                interactive.errors.push(pattern.clone());
            }
        }
    }

    fn check_pattern(&mut self, pattern: &str, at: At) {
        // A test checks the built-in patterns, since compiling them here would slow every command.
        let is_built_in = at.source.path.as_os_str().is_empty();
        if !is_built_in && let Err(error) = regex::Regex::new(pattern) {
            let explanation = error.to_string();
            let last_line = explanation.lines().last().unwrap_or_default();
            let message = "this is not a valid regular expression";
            self.diagnostics
                .error(Code::InvalidValue, at.place(), message)
                .help(last_line.trim_start_matches("error: "));
        }
    }

    fn compile_template(&mut self, at: At) -> ArgTemplate {
        let files = &mut Files::default();
        let (template, references) =
            Template::compile(&at.spelling(), &at.place(), files, self.diagnostics);
        let mut has_prompt = false;
        for reference in &references {
            let path = reference.possible_paths.last();
            let Some(Segment::Field(name)) = path.and_then(|path| path.first()) else {
                continue;
            };
            has_prompt |= name.starts_with("prompt");
            if !VARIABLES.contains(&&**name) {
                let message = format!("a harness cannot use `{name}`");
                self.diagnostics
                    .error(Code::UnknownField, reference.place_of(name), message)
                    .help(text::suggest(name, VARIABLES));
            }
        }
        ArgTemplate {
            template,
            has_prompt,
        }
    }
}

fn replace_if_given<T: Clone>(setting: &mut Option<T>, written: &Option<T>) {
    if written.is_some() {
        setting.clone_from(written);
    }
}

fn problem_with_url(url: &str, written: &written::Harness) -> Option<&'static str> {
    if written.command.is_some() {
        return Some("a harness has a `command` or a `url`, not both");
    }
    match reqwest::Url::parse(url) {
        Ok(url) if url.password().is_some() => {
            Some("a key in `url` would be stored; name its variable in `api_key_env`")
        }
        Ok(url) if ["http", "https"].contains(&url.scheme()) => None,
        _ => Some("this is not an address such as http://127.0.0.1:8080/v1"),
    }
}

/// The path of a program that a file in `dir` names. A bare name is kept, to be looked up on PATH.
fn program_path(dir: &Path, program: &str) -> PathBuf {
    if program.contains('/') {
        dir.join(expand_home(program.as_ref()))
            .components()
            .collect()
    } else {
        PathBuf::from(program)
    }
}
