//! Which sandbox a call gets on a runner, and the proof that it holds there.

use super::hosted_run::HostedRun;
use crate::base::error::Result;
use crate::exec::Local;
use crate::exec::sandbox::probe::{cannot_confine, refuse_submodules};
use crate::model::{CallLocation, Request};

impl HostedRun {
    /// Holds a request to the runner's own sandbox, if it has one. It fails if the request has any
    /// sandbox that cannot be kept on this machine.
    pub(super) async fn prepare_sandbox(&self, local: &Local, request: &mut Request) -> Result<()> {
        if self.required_sandbox.is_some() {
            request.sandbox = None;
            refuse_call_that_would_run_outside(local, request)?;
        }
        // The call's setup has the run's sandbox, even where its phase has another.
        let of_run = local.settings.sandbox.settings.as_ref();
        for settings in of_run.into_iter().chain(local.sandbox_for(request)) {
            if self.probed_sandboxes.borrow().contains(settings) {
                continue;
            }
            if let Some(start) = &request.start {
                refuse_submodules(&self.repo, start).await?;
            }
            local
                .sandbox()
                .probe(settings, &local.settings.home)
                .await?;
            self.probed_sandboxes.borrow_mut().push(settings.clone());
        }
        Ok(())
    }
}

fn refuse_call_that_would_run_outside(local: &Local, request: &Request) -> Result<()> {
    if request.start.is_none() || request.location == CallLocation::Project {
        return Err(cannot_confine("a call without a worktree"));
    }
    // flow's client for an HTTP API runs outside, and sends a variable of this machine to the API.
    match local.harness_of(request) {
        Some(harness) if !harness.has_tools() && !harness.layers.is_empty() => {
            let what = format!("`{}`, an HTTP API that a workflow defines", harness.name);
            Err(cannot_confine(&what).help("define it in the runner's config file"))
        }
        _ => Ok(()),
    }
}
