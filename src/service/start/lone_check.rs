//! Runs the check of the built-in `task` on a commit, with no agent and outside any run.

use crate::base::error::{Error, Result};
use crate::engine::{base_data, render_command, render_env};
use crate::exec::{Call, Cancellation, Runner};
use crate::language::plan::{Action, Check, Plan};
use crate::model::{
    CallId, CallLocation, CancelReason, Limits, Origin, Outcome, Program, Request, Role, Work,
};

pub struct LoneCheck {
    /// A shell and its arguments, the last of which is the user's command.
    pub words: Vec<String>,
    env: Vec<(String, String)>,
    limits: Limits,
}

impl LoneCheck {
    pub fn of(plan: &Plan, run: &str, origin: &Origin) -> Result<Self> {
        let data = base_data(plan, run, origin);
        let no_check = || Error::new("the built-in workflow `task` has no check");
        let check = first_check(plan).ok_or_else(no_check)?;
        let Program::Argv(words) = render_command(&check.run, &data).map_err(Error::usage)? else {
            return Err(no_check());
        };
        let limits = Limits {
            total: (check.timeout).unwrap_or(plan.workspace.timeouts.for_command().total),
            idle: None,
        };
        let mut env = render_env(&plan.env, &data).map_err(Error::usage)?;
        env.extend(render_env(&check.env, &data).map_err(Error::usage)?);
        Ok(Self { words, env, limits })
    }

    /// The command as the user wrote it. None if it is blank.
    pub fn command(&self) -> Option<String> {
        let last_word = self.words.last();
        last_word.filter(|it| !it.trim().is_empty()).cloned()
    }

    /// The call that runs it in a clean worktree at the origin's base.
    pub fn into_request(self, phase: &str, origin: &Origin) -> Request {
        let work = Work::Command {
            program: Program::Argv(self.words),
            stdin: None,
        };
        Request {
            start: origin.base.clone(),
            env: self.env,
            location: CallLocation::Clean,
            ..Request::outside_any_run(phase, Role::Check, work, self.limits)
        }
    }
}

fn first_check(plan: &Plan) -> Option<&Check> {
    let mut phases = plan.graph.all_phases().into_iter();
    phases.find_map(|entry| match &entry.phase.action {
        Action::Agent(action) => action.check.as_deref(),
        _ => None,
    })
}

/// Makes the call. If `interrupted` comes first, it ends the call's processes and gives None.
pub async fn call_unless(
    interrupted: impl Future<Output = ()>,
    runner: &dyn Runner,
    id: CallId,
    request: &Request,
) -> Result<Option<Outcome>> {
    let cancellation = Cancellation::default();
    let call = Call {
        id,
        request,
        cancellation: &cancellation,
        on_placed: &|_| {},
    };
    let mut running = runner.call(call, &|_| Ok(true));
    tokio::select! {
        outcome = &mut running => return outcome.map(Some),
        () = interrupted => cancellation.cancel(CancelReason::WithRun),
    }
    running.await?;
    Ok(None)
}
