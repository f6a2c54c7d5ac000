//! Compiles `uses`: finds the called workflow, and compiles it as a group with inputs of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::agents::ResolvedAgent;
use super::shape::Shape;
use super::{Compiler, Documents, FromCaller, project_check};
use crate::base::digest::Digest;
use crate::base::paths::tidy;
use crate::language::plan::{Callee, Group};
use crate::language::workflow::phase::Phase;
use crate::language::workflow::root::Workflow;
use crate::loading::address::{Address, FORMS, is_address, workflow_in};
use crate::loading::built_in;
use crate::loading::diagnostic::Code;
use crate::loading::document::Document;
use crate::loading::help::Help;
use crate::loading::node::At;
use crate::model::AUTO;

const MAX_DEPTH: usize = 16;

impl Compiler<'_> {
    /// Compiles a phase that has `uses`. None after a mistake, or if the called workflow's
    /// repository has yet to be fetched.
    pub(super) fn call(
        &mut self,
        phase: &Phase,
        uses: &str,
        at: At,
        runs_on: Option<String>,
    ) -> Option<Group> {
        let path = self.find_callee(uses, at.key("uses"));
        let document = path.and_then(|path| self.load_callee(path, uses, at.key("uses")));
        // These may have mistakes of their own, so they are compiled even without the workflow.
        let arguments = self.arguments(phase, at, document.as_deref());
        let caller_agents = self.agents_for_callee(phase, at, document.as_deref());
        let document = document?;
        let root = document.at();
        self.offer_keys_of_callee(at, &document);

        let from_caller = FromCaller {
            harnesses: self.harnesses.clone(),
            harness_aliases: self.harness_aliases.clone(),
            known_inputs: arguments.known_inputs,
            runtime_inputs: arguments.runtime_inputs,
            caller_agents,
        };
        self.shared.file_stack.push(root.source.clone());
        let documents = Documents {
            workflow: &document,
            project_file: self.project_file,
            config: self.config,
        };
        let mut compiler = Compiler::new(
            documents,
            from_caller,
            self.bindings,
            self.files,
            self.diagnostics,
            self.shared,
        );
        let body = compiler.body(runs_on);
        self.shared.file_stack.pop();

        let knows_all_outputs =
            root.dropped().is_empty() && root.key("outputs").dropped().is_empty();
        if knows_all_outputs {
            let outputs = Shape::of_named_outputs(root.get("outputs"));
            let this_phase = self.scope.current_phase();
            let frame = &mut self.scope.frames[this_phase.depth];
            frame.callee_outputs.insert(this_phase.index, outputs);
        }
        let (dir, _) = self.shared.dirs.insert_full(root.source.dir().to_owned());
        let project_check = self.shared.project_check.as_deref();
        let callee = Callee {
            name: uses.to_owned(),
            is_built_in: built_in::has_text(&root.source.text),
            arguments: arguments.all,
            inputs: project_check::declared_inputs(&document.value, project_check),
            env: body.env,
            guard: body.guard,
            dir,
            source_digest: Digest::of_bytes(root.source.text.as_bytes()),
        };
        Some(Group {
            graph: body.graph,
            outputs: body.outputs,
            callee: Some(callee),
        })
    }

    /// The file that `uses` names, as a git address, a path or the name of a built-in workflow.
    fn find_callee(&mut self, uses: &str, at: At) -> Option<PathBuf> {
        if let Some(name) = uses.strip_prefix(built_in::PREFIX) {
            return self.find_built_in(name, at);
        }
        // An address that lacks its ref could pass for a path, to files that no commit pins.
        if is_address(uses) || uses.contains("//") {
            self.find_in_repository(uses, at)
        } else if uses.contains(['/', '.']) {
            self.find_file(uses, at)
        } else {
            self.find_built_in(uses, at)
        }
    }

    fn find_in_repository(&mut self, uses: &str, at: At) -> Option<PathBuf> {
        let address = match Address::parse(uses, at.source.dir()) {
            Ok(address) => address,
            Err(why) => {
                let message = format!("cannot use this address: {why}");
                self.diagnostics
                    .error(Code::InvalidValue, at.place(), message)
                    .help(FORMS);
                return None;
            }
        };
        if address.remote.is_relative && at.source.repository().is_some() {
            let message =
                format!("a fetched workflow cannot name `{uses}`, outside its repository");
            self.diagnostics
                .error(Code::Fetch, at.place(), message)
                .help("give the repository's full address");
            return None;
        }
        let checkout = self.files.checkout(&address.remote)?;
        match checkout.and_then(|dir| workflow_in(&dir, &address)) {
            Ok(path) => Some(path),
            Err(error) => {
                self.diagnostics
                    .error(Code::Fetch, at.place(), error.message)
                    .help(error.help.unwrap_or_default());
                None
            }
        }
    }

    fn find_file(&mut self, uses: &str, at: At) -> Option<PathBuf> {
        match at.source.beside(uses) {
            Ok(path) => Some(tidy_if_same_file(path)),
            Err(why) => {
                let message = format!("cannot use `{uses}`: {why}");
                self.diagnostics
                    .error(Code::UnreadableFile, at.place(), message)
                    .help(at.source.hint_for(uses));
                None
            }
        }
    }

    fn find_built_in(&mut self, name: &str, at: At) -> Option<PathBuf> {
        let path = built_in::find(name);
        if path.is_none() {
            let message = format!("there is no built-in workflow `{name}`");
            let mut help = Help::for_name(name, built_in::names());
            help.text += &format!("; a file of your own is written as ./{name}.yaml");
            self.diagnostics
                .error(Code::UnreadableFile, at.place(), message)
                .help(help);
        }
        path
    }

    /// Loads the called workflow, unless calling it would make a cycle or nest too deeply.
    fn load_callee(&mut self, path: PathBuf, uses: &str, at: At) -> Option<Rc<Document<Workflow>>> {
        if let Some(cycle) = self.cycle_through(&path) {
            let message = format!("workflows use each other in a cycle: {cycle}");
            self.diagnostics
                .error(Code::Cycle, at.place(), message)
                .help("remove one of these `uses`; to loop, use `repeat`");
            return None;
        }
        if self.shared.file_stack.len() > MAX_DEPTH {
            let message = format!("`uses` is over the limit of {MAX_DEPTH} levels");
            self.diagnostics
                .error(Code::Limit, at.place(), message)
                .help("nest less");
            return None;
        }
        if let Some(loaded) = self.shared.documents.get(&path) {
            return loaded.clone();
        }
        let source = match self.files.read(&path) {
            Ok(source) => source,
            Err(why) => {
                let message = format!("cannot read `{uses}`: {why}");
                self.diagnostics
                    .error(Code::UnreadableFile, at.place(), message)
                    .help(Help::for_file(&path));
                return None;
            }
        };
        let document = Document::load(source, self.diagnostics).map(Rc::new);
        self.shared.documents.insert(path, document.clone());
        document
    }

    /// The cycle that calling `path` would close, such as `a.yaml -> b.yaml -> a.yaml`.
    fn cycle_through(&self, path: &Path) -> Option<String> {
        // A built-in workflow has no file, so its path cannot be made canonical.
        let canonical = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let callee = canonical(path);
        let stack = &self.shared.file_stack;
        let first = stack
            .iter()
            .position(|source| canonical(&source.path) == callee)?;
        let mut names = Vec::new();
        for source in stack[first..].iter().chain([&stack[first]]) {
            let name = source.path.file_name().unwrap_or_default();
            names.push(name.to_string_lossy());
        }
        Some(names.join(" -> "))
    }

    /// Compiles the phase's `agents`. They use the caller's names, so the caller resolves them.
    fn agents_for_callee(
        &mut self,
        phase: &Phase,
        at: At,
        callee: Option<&Document<Workflow>>,
    ) -> HashMap<String, ResolvedAgent> {
        let mut resolved = HashMap::new();
        for (name, agent) in phase.agents.iter().flat_map(|agents| &agents.0) {
            let at = at.key("agents").key(name);
            if let Some(callee) = callee {
                self.check_callee_has_agent(callee, name, at);
            }
            resolved.insert(name.clone(), self.resolve_agent(agent, at));
        }
        resolved
    }

    fn check_callee_has_agent(&mut self, callee: &Document<Workflow>, name: &str, at: At) {
        let agents = &callee.value.agents.0;
        let may_be_dropped = callee.at().lost("agents") || callee.at().key("agents").lost(name);
        if agents.contains_key(name) || name == AUTO || may_be_dropped {
            return;
        }
        let message = format!("the called workflow has no agent `{name}`");
        let names = agents.keys().map(String::as_str).chain([AUTO]);
        self.diagnostics
            .error(Code::UnknownAgent, at.key_place(), message)
            .help(Help::for_name(name, names));
    }
}

/// The path without `..`, unless a symbolic link on the way would make that another file.
fn tidy_if_same_file(path: PathBuf) -> PathBuf {
    let tidied = tidy(&path);
    if tidied.canonicalize().ok() == path.canonicalize().ok() {
        tidied
    } else {
        path
    }
}
