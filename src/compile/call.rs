//! Compiles `uses`: finds the called workflow, and compiles it as a group with inputs of its own.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::agents::Resolved;
use super::plan::{Callee, Group};
use super::{Compiler, Outside};
use crate::digest::Digest;
use crate::harness::AUTO;
use crate::text;
use crate::workflow::address::{Address, FORMS, is_address};
use crate::workflow::built_in;
use crate::workflow::diagnostic::Code;
use crate::workflow::document::Document;
use crate::workflow::node::At;
use crate::workflow::paths::{suggest_file, tidy, workflow_in};
use crate::workflow::phase::Phase;
use crate::workflow::root::Workflow;
use crate::workflow::source::Source;

const MAX_DEPTH: usize = 16;

impl Compiler<'_> {
    /// None after a mistake, or while its repository has yet to be fetched.
    pub(super) fn call(
        &mut self,
        phase: &Phase,
        written: &str,
        at: At,
        runs_on: Option<String>,
    ) -> Option<Group> {
        let document = self
            .find_callee(written, at.key("uses"))
            .and_then(|path| self.load_callee(path, written, at.key("uses")));
        let arguments = self.arguments(phase, at, document.as_deref());
        let rebound = self.rebound_agents(phase, at, document.as_deref());
        let document = document?;
        let source = document.at().source;
        let outside = Outside {
            harnesses: self.harnesses.clone(),
            aliases: self.aliases.clone(),
            inputs: arguments.known,
            late_inputs: arguments.late,
            rebound,
        };
        self.whole.open.push(source.clone());
        let mut inner = Compiler::new(
            &document,
            self.config,
            outside,
            self.bindings,
            self.files,
            self.diagnostics,
            self.whole,
        );
        let (env, graph, outputs) = inner.contents(runs_on);
        self.whole.open.pop();
        let callee = Callee {
            name: written.to_owned(),
            arguments: arguments.all,
            inputs: document.value.inputs.0.clone(),
            env,
            dir: self.whole.dirs.insert_full(source.dir().to_owned()).0,
            text: Digest::of_bytes(source.text.as_bytes()),
        };
        let myself = self.myself();
        let names = outputs.iter().map(|(name, _)| name.clone()).collect();
        let is_whole =
            document.at().dropped().is_empty() && document.at().key("outputs").dropped().is_empty();
        self.scope.frames[myself.depth]
            .called_outputs
            .extend(is_whole.then_some((myself.index, names)));
        Some(Group {
            graph,
            outputs,
            callee: Some(callee),
        })
    }

    fn find_callee(&mut self, written: &str, at: At) -> Option<PathBuf> {
        let mut refuse = |code, message: String, help: String| {
            self.diagnostics.error(code, at.place(), message).help(help);
            None
        };
        // With its ref forgotten, an address may be a path too, to files that nothing pins.
        if is_address(written) || written.contains("//") {
            let address = match Address::parse(written, at.source.dir()) {
                Ok(address) if address.remote.is_relative && at.source.repository().is_some() => {
                    return refuse(
                        Code::Fetch,
                        format!(
                            "a fetched workflow cannot name `{written}`, outside its repository"
                        ),
                        "give the repository's full address".to_owned(),
                    );
                }
                Ok(address) => address,
                Err(why) => {
                    return refuse(
                        Code::InvalidValue,
                        format!("cannot use this address: {why}"),
                        FORMS.to_owned(),
                    );
                }
            };
            return match self
                .files
                .checkout(&address.remote)?
                .and_then(|dir| workflow_in(&dir, &address))
            {
                Ok(path) => Some(path),
                Err(error) => refuse(Code::Fetch, error.message, error.help.unwrap_or_default()),
            };
        }
        if written.contains(['/', '.']) {
            return match at.source.beside(written) {
                Ok(path) => Some(tidy_if_same(path)),
                Err(why) => refuse(
                    Code::UnreadableFile,
                    format!("cannot use `{written}`: {why}"),
                    at.source.hint_for(written),
                ),
            };
        }
        built_in::find(written).or_else(|| {
            let help = format!(
                "{}; a file of your own is written as ./{written}.yaml",
                text::suggest(written, built_in::names())
            );
            refuse(
                Code::UnreadableFile,
                format!("there is no built-in workflow `{written}`"),
                help,
            )
        })
    }

    fn load_callee(
        &mut self,
        path: PathBuf,
        written: &str,
        at: At,
    ) -> Option<Rc<Document<Workflow>>> {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        if let Some(first) = self
            .whole
            .open
            .iter()
            .position(|open| real(&open.path) == real(&path))
        {
            let name = |source: &Rc<Source>| {
                source
                    .path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned()
            };
            let names: Vec<_> = self.whole.open[first..]
                .iter()
                .chain([&self.whole.open[first]])
                .map(name)
                .collect();
            self.diagnostics
                .error(
                    Code::Cycle,
                    at.place(),
                    format!(
                        "workflows use each other in a cycle: {}",
                        names.join(" -> ")
                    ),
                )
                .help("remove one of these `uses`; to loop, use `repeat`");
            return None;
        }
        if self.whole.open.len() > MAX_DEPTH {
            self.diagnostics
                .error(
                    Code::Limit,
                    at.place(),
                    format!("`uses` is over the limit of {MAX_DEPTH} levels"),
                )
                .help("nest less");
            return None;
        }
        if let Some(known) = self.whole.documents.get(&path) {
            return known.clone();
        }
        let unreadable = |why| {
            self.diagnostics
                .error(
                    Code::UnreadableFile,
                    at.place(),
                    format!("cannot read `{written}`: {why}"),
                )
                .help(suggest_file(&path));
        };
        let source = self.files.read(&path).map_err(unreadable).ok()?;
        let document = Document::load(source, self.diagnostics).map(Rc::new);
        self.whole.documents.insert(path, document.clone());
        document
    }

    /// They are resolved here, since they are written in the caller's names.
    fn rebound_agents(
        &mut self,
        phase: &Phase,
        at: At,
        callee: Option<&Document<Workflow>>,
    ) -> HashMap<String, Resolved> {
        let mut rebound = HashMap::new();
        for (name, agent) in phase.agents.iter().flat_map(|agents| &agents.0) {
            let at = at.key("agents").key(name);
            let lacks_it = |callee: &&Document<Workflow>| {
                !callee.value.agents.0.contains_key(name)
                    && name != AUTO
                    && !callee.at().lost("agents")
                    && !callee.at().key("agents").lost(name)
            };
            if let Some(callee) = callee.filter(lacks_it) {
                self.diagnostics
                    .error(
                        Code::UnknownAgent,
                        at.key_place(),
                        format!("the called workflow has no agent `{name}`"),
                    )
                    .help(text::suggest(
                        name,
                        callee
                            .value
                            .agents
                            .0
                            .keys()
                            .map(String::as_str)
                            .chain([AUTO]),
                    ));
            }
            rebound.insert(name.clone(), self.resolve_agent(Some((agent, at))));
        }
        rebound
    }
}

/// Without `..`, unless a link on the way makes that another file.
fn tidy_if_same(path: PathBuf) -> PathBuf {
    let tidied = tidy(&path);
    if tidied.canonicalize().ok() == path.canonicalize().ok() {
        tidied
    } else {
        path
    }
}
