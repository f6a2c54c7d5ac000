//! Checks a workflow and turns it into a [`Plan`]. It starts no process.

mod agents;
mod graph;
mod inputs;
mod land;
mod phase;
pub mod plan;
mod references;
mod review;
mod settings;
mod shape;
mod swarm;
mod values;

use std::path::Path;
use std::rc::Rc;

use serde_json::{Map, Value};

use crate::harness::Registry;
use crate::machine::{MachineCaps, default_agent_cap};
use crate::workflow::config::Config;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::root::Workflow;
use crate::workflow::source::{Files, Source, short_name, suggest_file};
pub use phase::MAX_ITEMS;
pub use plan::Plan;

/// What the command line adds to a workflow.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    /// NAME=VALUE pairs. None when only validating, where inputs need no values.
    pub inputs: Option<&'a [(String, String)]>,
    /// The inputs are a stored run's, so the workflow may have dropped some since.
    pub are_stored: bool,
    /// NAME=MODEL pairs; a later one wins.
    pub agents: &'a [(String, String)],
}

/// The plan, unless there are errors, and everything that is wrong.
pub fn compile(
    path: &Path,
    config: Option<&Path>,
    bindings: Bindings,
    files: &mut Files,
) -> (Option<Plan>, Vec<Diagnostic>) {
    let mut diagnostics = Diagnostics::default();
    let user = UserSettings::load(config, &mut diagnostics);
    let document = read(path, files, &mut diagnostics).and_then(|source| Document::load(source, &mut diagnostics));
    let plan = document.map(|document| Compiler::new(&document, &user, bindings, files, &mut diagnostics).plan());
    (plan.filter(|_| !diagnostics.has_errors()), diagnostics.into_sorted())
}

fn read(path: &Path, files: &mut Files, diagnostics: &mut Diagnostics) -> Option<Rc<Source>> {
    let report = |why: &String| {
        let message = format!("cannot read {}: {why}", short_name(path));
        diagnostics.error(Code::UnreadableFile, None, message).help(suggest_file(path)).file = Some(short_name(path));
    };
    files.read(path).inspect_err(report).ok()
}

/// The user's config file, and the harnesses that it gives on top of the built-in ones.
pub struct UserSettings {
    document: Option<Document<Config>>,
    pub harnesses: Registry,
}

impl UserSettings {
    pub fn load(path: Option<&Path>, diagnostics: &mut Diagnostics) -> Self {
        let source = path.and_then(|path| read(path, &mut Files::default(), diagnostics));
        let document: Option<Document<Config>> = source.and_then(|source| Document::load(source, diagnostics));
        let mut harnesses = Registry::built_in();
        if let Some(document) = &document {
            harnesses.add_layer(&document.value.harnesses, document.at().key("harnesses"), diagnostics);
            settings::check_harness_caps(document.at(), &harnesses, diagnostics);
            if let Some(order) = &document.value.auto {
                let at = document.at().key("auto");
                let models = order.0.iter().enumerate().filter_map(|(index, text)| {
                    agents::parse_model(text, at.item(index).place().into(), &harnesses, &[], diagnostics)
                });
                harnesses.auto = models.filter(|model| !model.is_auto()).collect();
            }
        }
        Self { document, harnesses }
    }

    pub fn machine_caps(&self) -> MachineCaps {
        let written = self.document.as_ref().map(|config| config.value.concurrency.clone()).unwrap_or_default();
        MachineCaps { total: written.total.unwrap_or_else(default_agent_cap), per_harness: written.per_harness }
    }
}

struct Compiler<'a> {
    workflow: &'a Document<Workflow>,
    config: Option<&'a Document<Config>>,
    bindings: Bindings<'a>,
    files: &'a mut Files,
    diagnostics: &'a mut Diagnostics,
    harnesses: Registry,
    machine_caps: MachineCaps,
    /// The inputs whose values are known.
    inputs: Map<String, Value>,
    scope: references::Scope<'a>,
    phase_count: usize,
}

impl<'a> Compiler<'a> {
    fn new(
        workflow: &'a Document<Workflow>,
        user: &'a UserSettings,
        bindings: Bindings<'a>,
        files: &'a mut Files,
        diagnostics: &'a mut Diagnostics,
    ) -> Self {
        let mut harnesses = user.harnesses.clone();
        if let Some(at) = workflow.at().get("harnesses") {
            harnesses.add_layer(&workflow.value.harnesses, at, diagnostics);
        }
        let inputs = inputs::bind(workflow, bindings, diagnostics);
        let (config, scope) = (user.document.as_ref(), references::Scope::default());
        Self {
            workflow,
            config,
            bindings,
            files,
            diagnostics,
            harnesses,
            machine_caps: user.machine_caps(),
            inputs,
            scope,
            phase_count: 0,
        }
    }

    fn plan(mut self) -> Plan {
        let (workflow, at) = (&self.workflow.value, self.workflow.at());
        self.check_named_agents();
        let env = self.env(workflow.env.as_ref(), at.key("env"));
        let workspace = self.workspace();
        let land = self.land();
        let notify = self.notify();
        settings::check_harness_caps(at, &self.harnesses, self.diagnostics);
        let budget = self.budget();
        let inherited = self.defaults();
        let graph = self.enter_graph(&workflow.phases, at.key("phases"), &inherited);
        let outputs = self.outputs(&workflow.outputs, at.key("outputs"));
        let land = self.finish_land(land);
        let stem = at.source.path.file_stem().unwrap_or_default().to_string_lossy();
        Plan {
            name: workflow.name.clone().unwrap_or_else(|| stem.into_owned()),
            description: workflow.description.clone(),
            dir: at.source.dir().to_owned(),
            inputs: self.inputs,
            harnesses: self.harnesses,
            concurrency: workflow.concurrency.clone(),
            machine_caps: self.machine_caps,
            budget,
            env,
            workspace,
            land,
            notify,
            graph,
            outputs,
        }
    }
}
