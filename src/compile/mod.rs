//! Checks a workflow and turns it into a [`Plan`]. It starts no process.

mod agents;
mod arguments;
mod call;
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
mod user;
mod values;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::harness::Registry;
use crate::machine::MachineCaps;
use crate::workflow::config::Config;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::files::Files;
use crate::workflow::paths::{short_name, suggest_file};
use crate::workflow::root::{Isolation, Workflow};
use crate::workflow::source::{Place, Source};
pub use inputs::admit as admit_input;
pub use phase::MAX_ITEMS;
pub use plan::Plan;
#[cfg(not(feature = "temporal"))]
pub use settings::NEEDS_FEATURE;
pub use settings::check_queue_name;
pub use user::UserSettings;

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
    let document = read(path, files, &mut diagnostics)
        .and_then(|source| Document::load(source, &mut diagnostics));
    let plan = document.map(|document| {
        let (mut whole, inputs) = (
            Whole::around(&document),
            inputs::bind(&document, bindings, &mut diagnostics),
        );
        let outside = Outside {
            harnesses: user.harnesses.clone(),
            inputs,
            ..Outside::default()
        };
        Compiler::new(
            &document,
            user.document.as_ref(),
            outside,
            bindings,
            files,
            &mut diagnostics,
            &mut whole,
        )
        .plan(user.machine_caps())
    });
    (
        plan.filter(|_| !diagnostics.has_errors()),
        diagnostics.into_sorted(),
    )
}

pub fn read(path: &Path, files: &mut Files, diagnostics: &mut Diagnostics) -> Option<Rc<Source>> {
    let report = |why: &String| {
        let message = format!("cannot read {}: {why}", short_name(path));
        diagnostics
            .error(Code::UnreadableFile, None, message)
            .help(suggest_file(path))
            .file = Some(short_name(path));
    };
    files.read(path).inspect_err(report).ok()
}

/// What a workflow and all that it calls have in common.
struct Whole {
    /// The files being compiled, outermost first.
    open: Vec<Rc<Source>>,
    documents: HashMap<PathBuf, Option<Rc<Document<Workflow>>>>,
    dirs: IndexSet<PathBuf>,
    named_files: IndexSet<(PathBuf, String)>,
    /// The plan's. Two files may define a harness of one name, so those of called workflows may be renamed in it.
    harnesses: Registry,
    renamed: HashMap<(PathBuf, String), String>,
    /// All that `--agent` could name.
    agent_names: IndexSet<String>,
    isolation: Isolation,
    phase_count: usize,
}

impl Whole {
    fn around(root: &Document<Workflow>) -> Self {
        let source = root.at().source;
        Self {
            open: vec![source.clone()],
            documents: HashMap::new(),
            dirs: [source.dir().to_owned()].into(),
            named_files: IndexSet::new(),
            harnesses: Registry::default(),
            renamed: HashMap::new(),
            agent_names: IndexSet::new(),
            isolation: root.value.workspace.isolation,
            phase_count: 0,
        }
    }
}

/// What a workflow is given by its caller, or by the command line.
#[derive(Default)]
struct Outside {
    harnesses: Registry,
    aliases: HashMap<String, String>,
    inputs: Map<String, Value>,
    late_inputs: HashMap<String, Place>,
    rebound: HashMap<String, agents::Resolved>,
}

/// Compiles one file.
struct Compiler<'a> {
    workflow: &'a Document<Workflow>,
    config: Option<&'a Document<Config>>,
    bindings: Bindings<'a>,
    files: &'a mut Files,
    diagnostics: &'a mut Diagnostics,
    whole: &'a mut Whole,
    /// By the names that this file uses.
    harnesses: Registry,
    /// From those names to the plan's, where they differ.
    aliases: HashMap<String, String>,
    /// The inputs whose values are known.
    inputs: Map<String, Value>,
    /// Those that the caller works out during the run, and where it does.
    late_inputs: HashMap<String, Place>,
    /// The caller's `agents`.
    rebound: HashMap<String, agents::Resolved>,
    scope: references::Scope<'a>,
}

impl<'a> Compiler<'a> {
    fn new(
        workflow: &'a Document<Workflow>,
        config: Option<&'a Document<Config>>,
        outside: Outside,
        bindings: Bindings<'a>,
        files: &'a mut Files,
        diagnostics: &'a mut Diagnostics,
        whole: &'a mut Whole,
    ) -> Self {
        let Outside {
            mut harnesses,
            mut aliases,
            inputs,
            late_inputs,
            rebound,
        } = outside;
        if let Some(at) = workflow.at().get("harnesses") {
            harnesses.add_workflows_layer(&workflow.value.harnesses, at, diagnostics);
        }
        if whole.open.len() == 1 {
            whole.harnesses = harnesses.clone();
        } else {
            for harness in workflow
                .value
                .harnesses
                .0
                .keys()
                .filter_map(|name| harnesses.get(name))
            {
                let known = whole
                    .renamed
                    .entry((workflow.at().source.path.clone(), harness.name.clone()));
                aliases.insert(
                    harness.name.clone(),
                    known
                        .or_insert_with(|| whole.harnesses.adopt(harness))
                        .clone(),
                );
            }
        }
        let scope = references::Scope::default();
        Self {
            workflow,
            config,
            bindings,
            files,
            diagnostics,
            whole,
            harnesses,
            aliases,
            inputs,
            late_inputs,
            rebound,
            scope,
        }
    }

    /// All of a workflow that counts when it is called. It runs where its caller does, unless it says otherwise.
    fn contents(&mut self, runs_on: Option<String>) -> (plan::Env, plan::Graph, plan::Outputs) {
        let (workflow, at) = (&self.workflow.value, self.workflow.at());
        self.check_named_agents();
        ["env", "harnesses", "workspace"]
            .into_iter()
            .filter_map(|key| at.get(key))
            .for_each(|at| self.note_named_files(at));
        let env = self.env(workflow.env.as_ref(), at.key("env"));
        let inherited = self.defaults(runs_on);
        let graph = self.enter_graph(&workflow.phases, at.key("phases"), &inherited);
        (
            env,
            graph,
            self.outputs(&workflow.outputs, at.key("outputs")),
        )
    }

    fn plan(mut self, machine_caps: MachineCaps) -> Plan {
        let (workflow, at) = (&self.workflow.value, self.workflow.at());
        let (workspace, land, notify, budget) =
            (self.workspace(), self.land(), self.notify(), self.budget());
        let (env, graph, outputs) = self.contents(None);
        let land = self.finish_land(land);
        self.check_agent_flags();
        settings::check_harness_caps(at, &self.whole.harnesses, self.diagnostics);
        let stem = at
            .source
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        Plan {
            name: workflow.name.clone().unwrap_or_else(|| stem.into_owned()),
            description: workflow.description.clone(),
            dirs: self.whole.dirs.iter().cloned().collect(),
            named_files: self.whole.named_files.iter().cloned().collect(),
            declared_inputs: workflow.inputs.0.clone(),
            inputs: self.inputs,
            named_agents: workflow.agents.0.keys().cloned().collect(),
            harnesses: self.whole.harnesses.clone(),
            concurrency: workflow.concurrency.clone(),
            machine_caps,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::built_in;

    const JSON: &str = r#"{"phases": {"a": {"run": ["x"], "for_each": "[1].map(n, n)", "timeout": "1h 30m"}, // a comment
      "b": {"needs": "a", "ask": "{{#each phases.a.items as |it|}}{{it.item}}{{else}}\u00e9{{/each}}",}}}"#;

    proptest::proptest! {
        #![proptest_config(crate::mangle::config(20))]

        #[test]
        fn any_damaged_workflow_gives_a_plan_or_errors_that_can_be_drawn(edits in crate::mangle::edits()) {
            let built_ins = built_in::names().filter_map(|name| Some(("/flow.yaml", built_in::text(&built_in::path(name))?)));
            for (path, sample) in built_ins.chain([("/flow.json", JSON)]) {
                let mut files = Files::from_copy([(path.into(), crate::mangle::apply(sample, &edits))].into());
                let (plan, diagnostics) = compile(path.as_ref(), None, Bindings::default(), &mut files);
                assert_eq!(plan.is_none(), crate::ui::diagnostics::errors_in(&diagnostics) > 0);
                for drawn in diagnostics.iter().map(crate::ui::diagnostics::draw) {
                    assert!(!console::strip_ansi_codes(&drawn).contains(['\0', '\x1b', '\u{202e}']), "{drawn}");
                }
            }
        }
    }
}
