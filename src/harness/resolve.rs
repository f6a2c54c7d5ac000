//! Resolves harness definitions, layer upon layer: built in, the user's config, the workflow.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::definition::{Groups, Harness, Layer, Word};
use super::model::{AUTO, Model};
use crate::template::{Segment, Template};
use crate::text;
use crate::workflow::config::Config;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::files::Files;
use crate::workflow::forms::Strings;
use crate::workflow::harness::{self as written, Harnesses};
use crate::workflow::node::At;
use crate::workflow::paths::suggest_file;
use crate::workflow::source::Source;

const VARIABLES: [&str; 9] = [
    "answer_file",
    "model",
    "effort",
    "access",
    "session",
    "prompt",
    "prompt_file",
    "dir",
    "files",
];

#[derive(Clone, Debug, Default)]
pub struct Registry {
    harnesses: IndexMap<String, Rc<Harness>>,
    /// What `auto` tries, in order.
    pub auto: Vec<Model>,
    layers: Vec<Rc<Layer>>,
}

impl Registry {
    pub fn built_in() -> Self {
        let text = include_str!("builtin.yaml").to_owned();
        let root: crate::workflow::node::Node =
            serde_saphyr::from_str(&text).expect("the built-in harnesses parse");
        let config: Config =
            serde_json::from_value(root.to_json()).expect("the built-in harnesses are valid");
        let source = Rc::new(Source {
            name: "built in".to_owned(),
            path: PathBuf::new(),
            text,
        });
        let mut registry = Self::default();
        registry.add_layer(
            &config.harnesses,
            At::root(&source, &root).key("harnesses"),
            &mut Diagnostics::default(),
        );
        registry.auto = registry
            .all()
            .filter(|harness| harness.has_tools())
            .map(|harness| Model {
                harness: harness.name.clone(),
                ..Model::auto()
            })
            .collect();
        registry
    }

    pub fn get(&self, name: &str) -> Option<&Rc<Harness>> {
        self.harnesses.get(name)
    }

    /// Adds a called workflow's harness under its name, or under that with a number if it is taken, and says which.
    pub fn adopt(&mut self, harness: &Rc<Harness>) -> String {
        let names = [harness.name.clone()]
            .into_iter()
            .chain((2..).map(|number: u32| format!("{}_{number}", harness.name)));
        let name = names
            .into_iter()
            .find(|name| self.get(name).is_none())
            .unwrap_or_default();
        self.harnesses.insert(name.clone(), harness.clone());
        name
    }

    pub fn lineage(&self, model: &Model) -> String {
        self.get(&model.harness)
            .map_or_else(|| model.harness.clone(), |harness| harness.lineage(model))
    }

    /// What `auto` is, cool-downs aside.
    pub fn first_installed(&self) -> Option<&Model> {
        self.installed_auto().next()
    }

    /// The models that `auto` may be on this machine, in order of preference.
    pub fn installed_auto(&self) -> impl Iterator<Item = &Model> {
        self.auto.iter().filter(|model| {
            self.get(&model.harness)
                .is_some_and(|harness| harness.locate().is_some())
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.harnesses.keys().map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Harness>> {
        self.harnesses.values()
    }

    /// Puts a harness under a name that may not be its own.
    #[cfg(feature = "temporal")]
    pub fn insert(&mut self, name: &str, harness: Rc<Harness>) {
        self.harnesses.insert(name.to_owned(), harness);
    }

    pub fn add_workflows_layer(
        &mut self,
        layer: &Harnesses,
        at: At,
        diagnostics: &mut Diagnostics,
    ) {
        self.layers.push(Rc::new(Layer {
            dir: at.source.dir().to_owned(),
            written: at.to_json_as_spelt(),
        }));
        self.add_layer(layer, at, diagnostics);
    }

    pub fn add_layer(&mut self, layer: &Harnesses, at: At, diagnostics: &mut Diagnostics) {
        let mut resolver = Resolver {
            below: self,
            layer,
            at,
            diagnostics,
            resolving: Vec::new(),
        };
        let resolved: Vec<_> = layer.0.keys().map(|name| resolver.resolve(name)).collect();
        // A definition that was refused still counts as known, so that its users are not blamed too.
        let refused = at.dropped().iter().map(|name| Harness {
            name: name.clone(),
            ..Harness::default()
        });
        for harness in resolved.into_iter().chain(refused) {
            self.harnesses.insert(
                harness.name.clone(),
                Rc::new(Harness {
                    layers: self.layers.clone(),
                    ..harness
                }),
            );
        }
    }
}

struct Resolver<'a> {
    below: &'a Registry,
    layer: &'a Harnesses,
    at: At<'a>,
    diagnostics: &'a mut Diagnostics,
    resolving: Vec<&'a str>,
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, name: &'a str) -> Harness {
        let (written, at) = (&self.layer.0[name], self.at.key(name));
        if name == AUTO {
            self.diagnostics
                .error(Code::InvalidValue, at.key_place(), "`auto` is reserved")
                .help("choose another name");
        }
        self.resolving.push(name);
        let mut harness = self.base(name, written, at);
        self.resolving.pop();
        harness.name = name.to_owned();
        self.overlay(&mut harness, written, at);
        harness
    }

    fn base(&mut self, name: &str, written: &'a written::Harness, at: At) -> Harness {
        let below = |name: &str| self.below.get(name).map(|harness| Harness::clone(harness));
        let Some(parent) = written.extends.as_deref() else {
            if written.command.is_some()
                || (written.url.is_some() && below(name).is_none_or(|below| below.url.is_none()))
            {
                return Harness::default();
            }
            return below(name).unwrap_or_else(|| {
                if at.dropped().is_empty() {
                    self.diagnostics
                        .error(
                            Code::MissingKey,
                            at.key_place(),
                            format!("the harness `{name}` has no `command`"),
                        )
                        .help("add `command` or `url`, or `extends` to start from another harness");
                }
                Harness::default()
            });
        };
        let place = at.key("extends").place();
        let base = if parent == name || !self.layer.0.contains_key(parent) {
            below(parent)
        } else if self.resolving.first() == Some(&parent) || self.resolving.len() > 32 {
            let path = [&self.resolving[..], &[parent]].concat().join(" -> ");
            if self.resolving.iter().min() == Some(&parent) {
                self.diagnostics.error(
                    Code::Cycle,
                    place,
                    format!("harnesses extend each other: {path}"),
                );
            }
            return Harness::default();
        } else {
            Some(self.resolve(parent))
        };
        let Some(mut base) = base else {
            let known = self
                .below
                .names()
                .chain(self.layer.0.keys().map(String::as_str))
                .filter(|known| *known != name);
            self.diagnostics
                .error(
                    Code::UnknownHarness,
                    place,
                    format!("unknown harness `{parent}`"),
                )
                .help(text::suggest(parent, known));
            return Harness::default();
        };
        if !base.is_router() {
            base.lineage.get_or_insert_with(|| parent.to_owned());
        }
        base
    }

    fn overlay(&mut self, harness: &mut Harness, written: &written::Harness, at: At) {
        if let Some(command) = &written.command {
            let at = at.key("command");
            let program = at.item(0).spelling();
            if command.0.len() == 1 && program.contains(' ') && !program.contains('/') {
                self.diagnostics
                    .error(
                        Code::InvalidValue,
                        at.item(0).place(),
                        "`command` is a list of words, not a shell script",
                    )
                    .help(format!(
                        "write it as [{}]",
                        program.split_whitespace().collect::<Vec<_>>().join(", ")
                    ));
            }
            harness.program = beside(at.source.dir(), &program);
            let is_relative = program.contains('/') && !program.starts_with(['/', '~']);
            if let Some(Err(why)) = is_relative.then(|| at.source.beside(&program)) {
                self.diagnostics
                    .error(Code::UnreadableFile, at.item(0).place(), why)
                    .help("keep the program in the repository");
            } else if program.starts_with('.') && !harness.program.exists() {
                self.diagnostics
                    .error(
                        Code::UnreadableFile,
                        at.item(0).place(),
                        format!("there is no `{program}` beside this file"),
                    )
                    .help(suggest_file(&harness.program))
                    .as_warning();
            }
            harness.first_args = (1..command.0.len())
                .map(|index| self.word(at.item(index)))
                .collect();
        }
        self.overlay_groups(&mut harness.groups, &written.args, at.key("args"));
        self.overlay_route(harness, written, at);
        harness.format = written.format.unwrap_or(harness.format);
        harness.env.extend(
            written
                .env
                .0
                .keys()
                .map(|name| (name.clone(), self.word(at.key("env").key(name)))),
        );
        harness
            .unset_env
            .extend(written.unset_env.0.iter().cloned());
        for name in written
            .files
            .keys()
            .filter(|name| Path::new(name).file_name() != Some(name.as_ref()))
        {
            let place = at.key("files").key(name).key_place();
            self.diagnostics.error(
                Code::InvalidValue,
                place,
                format!("`{name}` is not a plain file name"),
            );
        }
        harness.files.extend(written.files.clone());
        for (index, error) in written.errors.iter().enumerate() {
            self.check_pattern(&error.pattern, at.key("errors").item(index).key("match"));
        }
        harness.errors.splice(0..0, written.errors.iter().cloned());
        harness.lineage = written.lineage.clone().or(harness.lineage.take());
        harness.prices = written
            .prices
            .clone()
            .unwrap_or(std::mem::take(&mut harness.prices));
        harness.api_key_env = written.api_key_env.clone().or(harness.api_key_env.take());
        harness.version_args = written.version_args.clone().or(harness.version_args.take());
        harness.login_args = written.login_args.clone().or(harness.login_args.take());
        harness.install = written.install.clone().or(harness.install.take());
        harness.login = written.login.clone().or(harness.login.take());
    }

    fn overlay_groups(&mut self, groups: &mut Groups, args: &written::Args, at: At) {
        for (key, group, words) in [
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
            if let Some(Strings(words)) = words {
                *group = (0..words.len())
                    .map(|index| self.word(at.key(key).item(index)))
                    .collect();
            }
        }
    }

    fn overlay_route(&mut self, harness: &mut Harness, written: &written::Harness, at: At) {
        if let Some(url) = &written.url {
            let problem = match reqwest::Url::parse(url) {
                _ if written.command.is_some() => {
                    Some("a harness has a `command` or a `url`, not both")
                }
                Ok(url) if url.password().is_some() => {
                    Some("a key in `url` would be stored; name its variable in `api_key_env`")
                }
                Ok(url) if ["http", "https"].contains(&url.scheme()) => None,
                _ => Some("this is not an address such as http://127.0.0.1:8080/v1"),
            };
            problem.inspect(|problem| {
                _ = self
                    .diagnostics
                    .error(Code::InvalidValue, at.key("url").place(), *problem)
            });
        }
        harness.url = written
            .url
            .clone()
            .or(harness.url.take().filter(|_| written.command.is_none()));
        harness.transport = written.transport.unwrap_or(harness.transport);
        let Some(tmux) = &written.tmux else { return };
        let (interactive, at) = (&mut harness.interactive, at.key("tmux"));
        self.overlay_groups(&mut interactive.groups, &tmux.args, at.key("args"));
        for (index, prompt) in tmux.prompts.iter().flatten().enumerate() {
            self.check_pattern(&prompt.pattern, at.key("prompts").item(index).key("match"));
        }
        for (index, pattern) in tmux.errors.iter().flat_map(|errors| &errors.0).enumerate() {
            self.check_pattern(pattern, at.key("errors").item(index));
        }
        interactive
            .prompts
            .splice(0..0, tmux.prompts.iter().flatten().cloned());
        interactive
            .errors
            .extend(tmux.errors.iter().flat_map(|errors| errors.0.clone()));
    }

    fn check_pattern(&mut self, pattern: &str, at: At) {
        // The built-in ones are checked by a test; compiling them here would slow every command.
        if let Some(Err(why)) =
            (!at.source.path.as_os_str().is_empty()).then(|| regex::Regex::new(pattern))
        {
            self.diagnostics
                .error(
                    Code::InvalidValue,
                    at.place(),
                    "this is not a valid regular expression",
                )
                .help(
                    why.to_string()
                        .lines()
                        .last()
                        .unwrap_or_default()
                        .trim_start_matches("error: "),
                );
        }
    }

    fn word(&mut self, at: At) -> Word {
        let (template, references) = Template::compile(
            &at.spelling(),
            &at.place(),
            &mut Files::default(),
            self.diagnostics,
        );
        let mut carries_prompt = false;
        for reference in &references {
            let Some(Segment::Field(name)) =
                reference.readings.last().and_then(|path| path.first())
            else {
                continue;
            };
            carries_prompt |= name.starts_with("prompt");
            if !VARIABLES.contains(&&**name) {
                self.diagnostics
                    .error(
                        Code::UnknownField,
                        reference.place_of(name),
                        format!("a harness cannot use `{name}`"),
                    )
                    .help(text::suggest(name, VARIABLES));
            }
        }
        Word {
            template,
            carries_prompt,
        }
    }
}

/// A program named by a path is relative to the file that names it; a bare name is looked up on PATH.
fn beside(dir: &Path, program: &str) -> PathBuf {
    match (program.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ if program.contains('/') => dir.join(program).components().collect(),
        _ => PathBuf::from(program),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::document::Document;

    #[test]
    fn the_built_in_harnesses_pass_the_checks_that_a_users_would() {
        let source = Source {
            name: String::new(),
            path: "builtin.yaml".into(),
            text: include_str!("builtin.yaml").to_owned(),
        };
        let mut diagnostics = Diagnostics::default();
        let config = Document::<Config>::load(Rc::new(source), &mut diagnostics).unwrap();
        Registry::default().add_layer(
            &config.value.harnesses,
            config.at().key("harnesses"),
            &mut diagnostics,
        );
        assert_eq!(
            diagnostics
                .into_sorted()
                .into_iter()
                .map(|found| found.message)
                .collect::<Vec<_>>(),
            [""; 0]
        );
    }
}
