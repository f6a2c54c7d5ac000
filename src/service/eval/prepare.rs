//! Makes an eval of a request, and refuses whatever is sure to fail before anything is spent.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::GOAL_INPUT;
use super::folder::{EvalFolder, new_eval_id};
use super::latest::StoredEvals;
use super::running::ReadyEval;
use super::task_file::{LoadedTasks, load_tasks};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::language::plan::Plan;
use crate::loading::built_in;
use crate::model::AUTO;
use crate::model::eval::{Attempt, Eval, VERSION, Variant};
use crate::service::compiled_run::CompiledRun;
use crate::service::library::{Fetching, Library};
use crate::service::project::PROJECT_FILE;
use crate::service::start::{Spending, StartRequest, WorkflowChoice, unseen_spending};
use crate::service::{RunError, Service};
use crate::view::eval::Estimate;

const MAX_RUNS: usize = 10_000;

pub struct EvalRequest {
    /// Each is a path, a name or a git address.
    pub workflows: Vec<String>,
    /// Each goes to the workflows that have an input of its name.
    pub inputs: Vec<(String, String)>,
    /// Each goes to the workflows that have an agent or a harness of its name.
    pub agents: Vec<(String, String)>,
    pub baseline: Baseline,
    pub tasks: Option<PathBuf>,
    pub repeats: u32,
    /// Its budget is for all runs together.
    pub spending: Spending,
    pub requires_sandbox: bool,
}

/// Who works alone on each task.
pub enum Baseline {
    /// `auto`, if an agent is installed that it can stand for.
    Default,
    Model(String),
    Nobody,
}

/// An eval of which nothing is stored yet.
struct Draft {
    eval: Eval,
    /// One for each variant.
    compiled: Vec<CompiledRun>,
    judge: CompiledRun,
    notices: IndexSet<String>,
}

impl Service {
    /// Says how many runs the eval takes, and what past ones cost. It runs nothing.
    pub async fn estimate_eval(
        &self,
        request: &EvalRequest,
    ) -> Result<(Estimate, Vec<String>), RunError> {
        let mut draft = self.draft_eval(request).await?;
        let eval = match self.unfinished_eval_like(&mut draft) {
            Some((_, unfinished)) => unfinished,
            None => draft.eval,
        };
        let mut notices = Vec::from_iter(draft.notices);
        Ok((self.estimate(&eval, &mut notices)?, notices))
    }

    /// Records a new eval, or takes up the unfinished one that the same request began.
    pub async fn start_eval(
        &self,
        request: &EvalRequest,
    ) -> Result<(ReadyEval, Vec<String>), RunError> {
        let mut draft = self.draft_eval(request).await?;
        let machine = self.home.clone().create()?;
        for compiled in &draft.compiled {
            draft.notices.extend(compiled.check_agents()?);
        }
        for compiled in draft.compiled.iter().chain([&draft.judge]) {
            let origin = compiled.origin_in_clone("", &draft.eval.tasks[0].base);
            compiled.check_sandbox(&machine, &origin).await?;
        }
        let ready = match self.unfinished_eval_like(&mut draft) {
            Some((folder, _)) => self.resume_eval(folder, request.spending).await?,
            None => {
                let mut folder = EvalFolder::new(&machine, &draft.eval.id);
                let lock = folder.lock().await?;
                ReadyEval::new(folder, lock, draft.eval)?
            }
        };
        Ok((ready, Vec::from_iter(draft.notices)))
    }

    /// Takes up a stored eval. Each limit of `spending` replaces the one that it had.
    pub async fn resume_eval(
        &self,
        mut folder: EvalFolder,
        spending: Spending,
    ) -> Result<ReadyEval> {
        let lock = folder.lock().await?;
        let mut eval = folder.load()?;
        eval.taken_up_at = Timestamp::now();
        eval.budget = spending.budget.or(eval.budget);
        eval.wait_for_reset = spending.wait_for_reset.or(eval.wait_for_reset);
        ReadyEval::new(folder, lock, eval)
    }

    /// The project's latest unfinished eval with the draft's definition. Any other is pointed out.
    fn unfinished_eval_like(&self, draft: &mut Draft) -> Option<(EvalFolder, Eval)> {
        let StoredEvals { mut evals, damaged } = self.stored_evals();
        draft.notices.extend(damaged.iter().map(Error::to_string));
        evals.retain(|(_, eval)| !eval.is_finished());
        let is_same = |(_, eval): &(_, Eval)| eval.definition == draft.eval.definition;
        if let Some(index) = evals.iter().position(is_same) {
            let id = &evals[index].1.id;
            draft
                .notices
                .insert(format!("this goes on with {id}, which is unfinished"));
            return Some(evals.swap_remove(index));
        }
        if let Some((_, Eval { id, .. })) = evals.first() {
            draft.notices.insert(format!(
                "{id} is unfinished, but its workflows, tasks or settings are not these; \
                 `flow resume {id}` goes on with it"
            ));
        }
        None
    }

    async fn draft_eval(&self, request: &EvalRequest) -> Result<Draft, RunError> {
        let (repo, _) = self.repository_with_history().await?;
        let mut notices = Vec::new();
        let (judge_spec, judge) = self
            .spec_of_judge(request.requires_sandbox, &mut notices)
            .await?;
        let dir = self.tasks_folder(request.tasks.as_deref());
        let tasks = load_tasks(&dir, &repo, judge.projects_check()).await?;
        let goal = first_goal(&tasks)?;

        let mut variants = Vec::new();
        let mut all_compiled = Vec::new();
        for (start, baseline) in self
            .requests_of_variants(request, &judge.plan, goal, &mut notices)
            .await?
        {
            let (spec, compiled) = self.spec_for_clones(&start, &mut notices).await?;
            let plan = &compiled.plan;
            refuse_unconfined_judge(plan, &judge.plan)?;
            notices.extend(unseen_spending(
                plan,
                request.spending.budget.or(plan.budget),
            ));
            variants.push(Variant {
                name: unused_name(&plan.name, &variants),
                workflow: plan.name.clone(),
                baseline,
                spec,
            });
            all_compiled.push(compiled);
        }
        let eval = Eval {
            version: VERSION,
            id: new_eval_id(),
            project: self.project.root.clone(),
            taken_up_at: Timestamp::now(),
            definition: Digest::of(&(&variants, &judge_spec, &tasks.usable, request.repeats)),
            attempts: attempts(variants.len(), tasks.usable.len(), request.repeats)?,
            variants,
            judge: judge_spec,
            secret_names: all_compiled
                .iter()
                .flat_map(|it| it.plan.secrets.names.clone())
                .collect(),
            tasks: tasks.usable,
            unusable_tasks: tasks.unusable,
            tried_tasks: 0,
            budget: request.spending.budget,
            wait_for_reset: request.spending.wait_for_reset,
            time_worked: Duration::ZERO,
            spent_usd: 0.0,
        };
        if eval.attempts.len() > eval.budget.calls() as usize {
            notices.push(format!(
                "the eval takes at least {} agent calls, so it will stop at its budget of {} (--budget-calls)",
                eval.attempts.len(),
                eval.budget.calls()
            ));
        }
        Ok(Draft {
            eval,
            compiled: all_compiled,
            judge,
            notices: IndexSet::from_iter(notices),
        })
    }

    /// A request for each workflow, and then one for the baseline, which comes with its model.
    async fn requests_of_variants(
        &self,
        request: &EvalRequest,
        judge: &Plan,
        goal: &str,
        notices: &mut Vec<String>,
    ) -> Result<Vec<(StartRequest, Option<String>)>, RunError> {
        let start = |workflow, plan: &Plan| {
            let mut inputs = request.inputs.clone();
            inputs.retain(|(name, _)| plan.declared_inputs.contains_key(name));
            inputs.push((GOAL_INPUT.to_owned(), goal.to_owned()));
            let mut agents = request.agents.clone();
            agents.retain(|(name, _)| plan.rebindable_names.contains(name));
            StartRequest {
                workflow,
                inputs,
                agents,
                requires_sandbox: request.requires_sandbox,
                answers_yes: true,
                ..StartRequest::default()
            }
        };
        let mut requests = Vec::new();
        for written in &request.workflows {
            let plan = self
                .outline_of(&WorkflowChoice::Written(written.clone()))
                .await?;
            requests.push((start(WorkflowChoice::Written(written.clone()), &plan), None));
        }
        if let Some(model) = model_of_baseline(request, judge, notices) {
            let workflow = WorkflowChoice::BuiltIn(built_in::BASELINE);
            let mut alone = start(workflow.clone(), &self.outline_of(&workflow).await?);
            alone
                .agents
                .push((built_in::BASELINE.to_owned(), model.clone()));
            requests.push((alone, Some(model)));
        }
        refuse_unused_arguments(request, requests.iter().map(|(start, _)| start))?;
        Ok(requests)
    }

    /// A workflow's plan with no inputs, which tells what inputs and agents it has.
    async fn outline_of(&self, workflow: &WorkflowChoice) -> Result<Plan, RunError> {
        let mut library = Library::new(&self.home, &self.project.root, Fetching::default());
        let path = self.path_of(workflow, &mut library).await?;
        let (plan, diagnostics) = library.compile_without_inputs(&path).await;
        let plan = plan.ok_or(RunError::Mistakes(diagnostics))?;
        if !plan.declared_inputs.contains_key(GOAL_INPUT) {
            let error = Error::usage(format!("`{}` has no input `{GOAL_INPUT}`", plan.name));
            return Err(error
                .help("add one, since that is how it is given each task")
                .into());
        }
        Ok(plan)
    }
}

fn first_goal(tasks: &LoadedTasks) -> Result<&str> {
    match tasks.usable.first() {
        Some(task) => Ok(&task.goal),
        None => Err(super::running::no_usable_task(&tasks.unusable)),
    }
}

fn model_of_baseline(
    request: &EvalRequest,
    judge: &Plan,
    notices: &mut Vec<String>,
) -> Option<String> {
    let is_auto_rebound = request.agents.iter().any(|(name, _)| name == AUTO);
    match &request.baseline {
        Baseline::Model(model) => Some(model.clone()),
        Baseline::Nobody => None,
        Baseline::Default if is_auto_rebound || judge.harnesses.first_installed().is_some() => {
            Some(AUTO.to_owned())
        }
        Baseline::Default => {
            let notice = "there is no baseline, since `auto` finds no agent installed; --baseline MODEL names one";
            notices.push(notice.to_owned());
            None
        }
    }
}

/// Refuses an input or an `--agent` that no workflow takes, since it is most likely misspelt.
fn refuse_unused_arguments<'a>(
    request: &EvalRequest,
    starts: impl Iterator<Item = &'a StartRequest> + Clone,
) -> Result<()> {
    for input @ (name, _) in &request.inputs {
        if name == GOAL_INPUT {
            return Err(Error::usage("each task gives its own `goal`").help("leave that input out"));
        }
        if !starts.clone().any(|start| start.inputs.contains(input)) {
            let message = format!(
                "none of the workflows has an input `{}`",
                text::headline(name, 60)
            );
            return Err(Error::usage(message).help("`flow run WORKFLOW --help` lists its inputs"));
        }
    }
    for binding @ (name, _) in &request.agents {
        if !starts.clone().any(|start| start.agents.contains(binding)) {
            let message = format!(
                "--agent: none of the workflows has an agent `{}`",
                text::headline(name, 60)
            );
            return Err(
                Error::usage(message).help("name one of their `agents`, a harness or `auto`")
            );
        }
    }
    Ok(())
}

/// The hidden tests run an agent's code, and take their sandbox from the project alone.
fn refuse_unconfined_judge(workflow: &Plan, judge: &Plan) -> Result<()> {
    if !workflow.has_sandbox() || judge.sandbox.is_some() {
        return Ok(());
    }
    let name = &workflow.name;
    let message =
        format!("`{name}` has a sandbox, but the hidden tests would run its work outside one");
    Err(Error::usage(message).help(format!(
        "move `sandbox` to {PROJECT_FILE}, or add --sandbox"
    )))
}

/// A workflow may be given twice, to see how much two runs of it differ by chance.
fn unused_name(name: &str, variants: &[Variant]) -> String {
    let numbered = (2..).map(|number| format!("{name} ({number})"));
    let mut names = [name.to_owned()].into_iter().chain(numbered);
    let unused = names.find(|name| variants.iter().all(|it| it.name != *name));
    unused.unwrap_or_default()
}

/// All variants try a task before any tries the next, so that a stopped eval still has pairs.
fn attempts(variants: usize, tasks: usize, repeats: u32) -> Result<Vec<Attempt>> {
    let count = (variants * tasks).saturating_mul(repeats as usize);
    if count > MAX_RUNS {
        let error = Error::usage(format!(
            "that takes {count} runs, and an eval has at most {MAX_RUNS}"
        ));
        return Err(error.help("give it fewer tasks, or a smaller --repeat"));
    }
    let attempt = |index: usize| Attempt {
        variant: index % variants,
        task: index / variants % tasks,
        repeat: (index / variants / tasks) as u32 + 1,
        run: None,
        outage: None,
        has_met_error: false,
        result: None,
    };
    Ok((0..count).map(attempt).collect())
}
