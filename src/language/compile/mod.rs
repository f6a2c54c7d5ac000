//! Checks a workflow and turns it into a [`Plan`]. It starts no process.
//!
//! A [`Compiler`] compiles one file, and its methods are spread over these modules by the keys that
//! they handle. Most take a value as it was loaded, and an `At`, which is the cursor at that value
//! in the file, for messages to point at.
//!
//! A method that finds a mistake reports it and returns a placeholder, so that one pass finds every
//! mistake. The loader has already dropped the keys that break the schema. A check is skipped where
//! such a key could explain its failure (`At::dropped`, `At::lost`), so that each mistake is
//! reported once.

mod action;
mod agent_phase;
mod agents;
mod arguments;
mod call;
mod fingerprint;
mod forges;
mod graph;
mod guard;
mod input_value;
mod inputs;
mod inspection;
mod land;
mod layers;
mod loops;
mod model_string;
mod output_schema;
mod phase;
mod project_check;
mod question;
mod references;
mod review;
mod runs_on;
mod sandbox;
mod scope;
mod setting_sources;
mod settings;
mod shape;
mod swarm;
mod task_queue;
mod templates;
mod user;
mod values;
mod workspace;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::base::paths::{short_name, suggest_file};
use crate::harness::Registry;
use crate::language::plan::{Env, Graph, Guard, Outputs, Plan, SecretNames};
use crate::language::workflow::config::Config;
use crate::language::workflow::project::ProjectFile;
use crate::language::workflow::root::{Isolation, Workflow};
use crate::loading::built_in;
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::loading::document::Document;
use crate::loading::files::Files;
use crate::loading::source::{Place, Source};
use crate::model::{LandFlags, RunSpec, SandboxSettings};
use agents::ResolvedAgent;
pub use input_value::convert_argument;
pub use inspection::{CURSOR_WORD, Inspection, Name, NameKind};
use layers::Layers;
pub use loops::MAX_ITEMS;
pub use project_check::CHECK_INPUT;
#[cfg(not(feature = "temporal"))]
pub use runs_on::NEEDS_FEATURE;
pub use runs_on::check_queue_name;
use sandbox::CurrentSandbox;
use scope::Scope;
pub use user::UserSettings;

/// What the command line and the project add to a workflow.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    /// The NAME=VALUE pairs. None when only validating, where inputs need no values.
    pub inputs: Option<&'a [(String, String)]>,
    /// Whether the inputs come from a stored run. The workflow may have dropped some since.
    pub inputs_are_stored: bool,
    /// The NAME=MODEL pairs of `--agent`. A later one overrides an earlier one.
    pub agents: &'a [(String, String)],
    /// The command of `--setup`. A blank one turns setup off.
    pub setup: Option<&'a str>,
    pub project_file: Option<&'a Path>,
    /// Whether `--sandbox` was given.
    pub sandbox: bool,
    pub land_flags: Option<&'a LandFlags>,
    /// Where to note what an editor has asked about.
    pub inspection: Option<&'a RefCell<Inspection>>,
}

impl<'a> Bindings<'a> {
    /// The bindings of a run that has been recorded.
    pub fn of_stored_run(spec: &'a RunSpec) -> Self {
        Self {
            inputs: Some(&spec.inputs),
            inputs_are_stored: true,
            agents: &spec.agents,
            setup: spec.setup.as_deref(),
            sandbox: spec.sandbox,
            land_flags: Some(&spec.land_flags),
            project_file: spec.project_file.as_deref(),
            inspection: None,
        }
    }
}

/// Compiles the workflow at `path`. Returns its plan, unless there are errors, and every error and
/// warning.
pub fn compile(
    path: &Path,
    config: Option<&Path>,
    bindings: Bindings,
    files: &mut Files,
) -> (Option<Plan>, Vec<Diagnostic>) {
    let mut diagnostics = Diagnostics::default();
    let user = UserSettings::load(config, &mut diagnostics);
    let project_file = bindings.project_file.and_then(|path| {
        let source = read(path, files, &mut diagnostics)?;
        Document::<ProjectFile>::load(source, &mut diagnostics)
    });
    let source = read(path, files, &mut diagnostics);
    let Some(document) = source.and_then(|source| Document::load(source, &mut diagnostics)) else {
        return (None, diagnostics.into_sorted());
    };
    let mut shared = SharedState::new(&document, project_file.as_ref());
    if let Some(project_file) = &project_file {
        shared.project_check = project_check::command(project_file, bindings, &mut diagnostics);
    }
    let declared = project_check::declared_inputs(&document.value, shared.project_check.as_deref());
    let from_caller = FromCaller {
        harnesses: user.harnesses.clone(),
        known_inputs: inputs::bind(&declared, document.at(), bindings, &mut diagnostics),
        ..FromCaller::default()
    };
    let documents = Documents {
        workflow: &document,
        project_file: project_file.as_ref(),
        config: user.document.as_ref(),
    };
    let compiler = Compiler::new(
        documents,
        from_caller,
        bindings,
        files,
        &mut diagnostics,
        &mut shared,
    );
    let plan = compiler.into_plan(&user);
    if diagnostics.has_errors() {
        return (None, diagnostics.into_sorted());
    }
    (Some(plan), diagnostics.into_sorted())
}

/// Reads a file, or reports why it cannot be read.
pub fn read(path: &Path, files: &mut Files, diagnostics: &mut Diagnostics) -> Option<Rc<Source>> {
    match files.read(path) {
        Ok(source) => Some(source),
        Err(why) => {
            let message = format!("cannot read {}: {why}", short_name(path));
            let diagnostic = diagnostics.error(Code::UnreadableFile, None, message);
            diagnostic.help(suggest_file(path));
            diagnostic.file = Some(short_name(path));
            None
        }
    }
}

/// The state that is shared by the compilers of a workflow and of all the workflows that it calls.
struct SharedState {
    /// The files that are being compiled, outermost first.
    file_stack: Vec<Rc<Source>>,
    /// The called workflows that have been read. None for one that could not be loaded.
    documents: HashMap<PathBuf, Option<Rc<Document<Workflow>>>>,
    /// Becomes [`Plan::dirs`].
    dirs: IndexSet<PathBuf>,
    /// Becomes [`Plan::named_files`].
    named_files: IndexSet<(PathBuf, String)>,
    /// The plan's harnesses. Two files may use one name for different harnesses, so those of called
    /// workflows may have other names here.
    harnesses: Registry,
    /// The plan's name for each harness of a called workflow, by its file and its name there.
    plan_harness_names: HashMap<(PathBuf, String), String>,
    /// The names of the agents in every file, which `--agent` may rebind.
    agent_names: IndexSet<String>,
    /// The outermost workflow's isolation, which applies to all.
    isolation: Isolation,
    /// Whether the outermost workflow keeps worktrees between runs.
    keeps_warm: bool,
    /// The command that fills each workflow's input `check`.
    project_check: Option<String>,
    /// Becomes [`Plan::secrets`].
    secrets: SecretNames,
    /// Each `guard` and `secrets` that covers the phase which is being compiled, as it is written.
    enclosing_guards: Vec<Value>,
    /// Becomes [`Plan::sandbox`].
    run_sandbox: Option<SandboxSettings>,
    /// The sandbox of the phase that is being compiled.
    sandbox: CurrentSandbox,
    phase_count: usize,
}

impl SharedState {
    fn new(root: &Document<Workflow>, project_file: Option<&Document<ProjectFile>>) -> Self {
        let source = root.at().source;
        Self {
            file_stack: vec![source.clone()],
            documents: HashMap::new(),
            dirs: [source.dir().to_owned()].into(),
            named_files: IndexSet::new(),
            harnesses: Registry::default(),
            plan_harness_names: HashMap::new(),
            agent_names: IndexSet::new(),
            isolation: Layers::new(root, project_file).isolation(),
            keeps_warm: Layers::new(root, project_file).keep_warm() > 0,
            project_check: None,
            secrets: SecretNames::default(),
            enclosing_guards: Vec::new(),
            run_sandbox: None,
            sandbox: CurrentSandbox::default(),
            phase_count: 0,
        }
    }
}

/// What a workflow is given by its caller, or by the command line and the user's config. Each field
/// is the first value of the [`Compiler`]'s field of the same name.
#[derive(Default)]
struct FromCaller {
    harnesses: Registry,
    harness_aliases: HashMap<String, String>,
    known_inputs: Map<String, Value>,
    runtime_inputs: HashMap<String, Place>,
    caller_agents: HashMap<String, ResolvedAgent>,
}

/// The workflow that a [`Compiler`] compiles, and the files that give it settings.
struct Documents<'a> {
    workflow: &'a Document<Workflow>,
    project_file: Option<&'a Document<ProjectFile>>,
    config: Option<&'a Document<Config>>,
}

/// The compiler of one file.
struct Compiler<'a> {
    workflow: &'a Document<Workflow>,
    project_file: Option<&'a Document<ProjectFile>>,
    config: Option<&'a Document<Config>>,
    bindings: Bindings<'a>,
    files: &'a mut Files,
    diagnostics: &'a mut Diagnostics,
    shared: &'a mut SharedState,
    /// The harnesses, by the names that this file uses.
    harnesses: Registry,
    /// The plan's name for each of those harnesses that a called workflow defines.
    harness_aliases: HashMap<String, String>,
    /// The inputs whose values are known before the run.
    known_inputs: Map<String, Value>,
    /// The inputs that the caller computes during the run, each with its place under `with`.
    runtime_inputs: HashMap<String, Place>,
    /// The agents that the caller puts in place of this file's.
    caller_agents: HashMap<String, ResolvedAgent>,
    scope: Scope<'a>,
}

/// The parts of a workflow that apply whether it is run directly or called by another.
struct WorkflowBody {
    env: Env,
    guard: Guard,
    graph: Graph,
    outputs: Outputs,
}

impl<'a> Compiler<'a> {
    fn new(
        documents: Documents<'a>,
        from_caller: FromCaller,
        bindings: Bindings<'a>,
        files: &'a mut Files,
        diagnostics: &'a mut Diagnostics,
        shared: &'a mut SharedState,
    ) -> Self {
        let mut compiler = Self {
            workflow: documents.workflow,
            project_file: documents.project_file,
            config: documents.config,
            bindings,
            files,
            diagnostics,
            shared,
            harnesses: from_caller.harnesses,
            harness_aliases: from_caller.harness_aliases,
            known_inputs: from_caller.known_inputs,
            runtime_inputs: from_caller.runtime_inputs,
            caller_agents: from_caller.caller_agents,
            scope: Scope::default(),
        };
        compiler.add_harnesses();
        compiler
    }

    /// This workflow and the project file, in their order of precedence.
    fn layers(&self) -> Layers<'a> {
        Layers::new(self.workflow, self.project_file)
    }

    /// As [`layers`](Self::layers), for the settings that a called workflow inherits from its
    /// caller. It need not take those from the project file again.
    fn own_layers(&self) -> Layers<'a> {
        if self.is_outermost() {
            self.layers()
        } else {
            self.layers().without_project_file()
        }
    }

    /// Whether this is the workflow that the user runs, and not one that it calls.
    fn is_outermost(&self) -> bool {
        self.shared.file_stack.len() == 1
    }

    /// Adds the harnesses that this file defines to those that it can name, and to the plan's.
    fn add_harnesses(&mut self) {
        let written = &self.workflow.value.harnesses;
        let root = self.workflow.at();
        if let Some(at) = root.get("harnesses") {
            self.harnesses
                .add_workflows_layer(written, at, self.diagnostics);
        }
        if self.is_outermost() {
            self.shared.harnesses = self.harnesses.clone();
            return;
        }
        for name in written.0.keys() {
            let Some(harness) = self.harnesses.get(name) else {
                continue;
            };
            let key = (root.source.path.clone(), harness.name.clone());
            let entry = self.shared.plan_harness_names.entry(key);
            let plan_name = entry.or_insert_with(|| self.shared.harnesses.adopt(harness));
            self.harness_aliases
                .insert(harness.name.clone(), plan_name.clone());
        }
    }

    /// Compiles the body. Its phases use the caller's queue, unless they or `defaults` say
    /// otherwise.
    fn body(&mut self, caller_runs_on: Option<String>) -> WorkflowBody {
        let workflow = &self.workflow.value;
        let root = self.workflow.at();
        self.check_named_agents();
        self.enter_workflows_sandbox();
        for key in ["env", "harnesses", "workspace"] {
            if let Some(at) = root.get(key) {
                self.record_named_files(at);
            }
        }
        let env = self.top_level_env();
        let guard = self.top_level_guard();
        self.add_secrets();
        let inherited = self.defaults(caller_runs_on);
        let graph = self.enter_graph(&workflow.phases, root.key("phases"), &inherited);
        let outputs = self.outputs(&workflow.outputs, root.key("outputs"));
        WorkflowBody {
            env,
            guard,
            graph,
            outputs,
        }
    }

    /// Whether this is the built-in `review`, which must run no code of the change that it judges.
    fn is_built_in_review(&self) -> bool {
        self.workflow.at().source.path == built_in::path("review")
    }

    /// Compiles the outermost workflow.
    fn into_plan(mut self, user: &UserSettings) -> Plan {
        let workflow = &self.workflow.value;
        let root = self.workflow.at();
        self.note_inputs();
        let workspace = self.workspace();
        let notify = self.notify();
        let budget = self.budget();
        let concurrency = self.concurrency();
        self.enter_users_sandbox(user.sandbox.clone());
        let body = self.body(None);
        let mut land_layers = self.layers();
        if body.graph.only_reviews() {
            land_layers = land_layers.without_project_file();
        }
        let land = self.land(&land_layers, &workspace);
        if let Some((_, at)) = land_layers.find("land", "check") {
            self.warn_of_unconfined_land_check(&body.graph, at);
        }
        let settings = self.setting_sources(&land_layers);
        self.check_agent_flags();
        for layer in self.layers().iter() {
            settings::check_harness_caps(layer.root, &self.shared.harnesses, self.diagnostics);
        }
        let project_check = self.shared.project_check.as_deref();
        let stem = root.source.path.file_stem().unwrap_or_default();
        let default_name = stem.to_string_lossy().into_owned();
        Plan {
            name: workflow.name.clone().unwrap_or(default_name),
            description: workflow.description.clone(),
            // A stored run has the text of the release that started it.
            is_built_in: built_in::has_text(&root.source.text)
                || built_in::text(&root.source.path).is_some(),
            dirs: self.shared.dirs.iter().cloned().collect(),
            named_files: self.shared.named_files.iter().cloned().collect(),
            declared_inputs: project_check::declared_inputs(workflow, project_check),
            rebindable_names: self.rebindable_names(),
            inputs: self.known_inputs,
            named_agents: workflow.agents.0.keys().cloned().collect(),
            harnesses: self.shared.harnesses.clone(),
            concurrency,
            machine_caps: user.machine_caps(),
            forges: user.forges.clone(),
            budget,
            env: body.env,
            guard: body.guard,
            secrets: self.shared.secrets.clone(),
            sandbox: self.shared.run_sandbox.clone(),
            workspace,
            land,
            notify,
            graph: body.graph,
            outputs: body.outputs,
            settings,
        }
    }
}
