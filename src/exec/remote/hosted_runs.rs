//! The runs that a runner hosts: opens each for its first call, and cleans up once it is over.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::git_transport::remove_refs;
use super::hosted_run::HostedRun;
use super::protocol::DeliveryHeader;
use super::runner_service::RunnerService;
use super::{call_dirs, paths_in};
use crate::base::error::Result;
use crate::exec::keeper::CallDir;
use crate::model::{CallId, CancelReason};

/// How long a run may send nothing before the runner cleans up after it. The run can still go on
/// afterwards, with the earlier turns of its conversations in its prompts.
const MAX_IDLE_TIME: Duration = Duration::from_secs(3 * 24 * 3600);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

impl RunnerService {
    /// The run that a delivery belongs to.
    pub(super) async fn hosted_run(&self, header: &DeliveryHeader) -> Result<Rc<HostedRun>> {
        let mut runs = self.hosted_runs.lock().await;
        let git_remote = self.git_remote.as_ref().unwrap_or(&header.git_remote);
        if let Some(run) = runs.get(&header.run)
            && run.git_remote == *git_remote
        {
            return Ok(run.clone());
        }
        // A run that was resumed with another git remote needs another cache.
        if let Some(outdated) = runs.remove(&header.run) {
            outdated.clean_up().await?;
        }
        let mut run = HostedRun::open(&self.home, header, git_remote.clone()).await?;
        run.required_sandbox.clone_from(&self.required_sandbox);
        let run = Rc::new(run);
        runs.insert(header.run.clone(), run.clone());
        Ok(run)
    }

    /// Cleans up after a run that has ended, unless it has sent a call later than `last_call`.
    pub(super) async fn end_run(self: Rc<Self>, run: String, last_call: CallId) {
        let dirs = call_dirs(&self.home, &run);
        let mut call_ids: Vec<_> = dirs.iter().filter_map(call_id_of).collect();
        let mut running = Vec::new();
        for (key, call) in self.running.borrow().iter() {
            if key.run == run {
                call_ids.push(key.call);
                running.push(call.clone());
            }
        }
        if call_ids.iter().any(|id| *id > last_call) {
            return;
        }
        // A call that is still running here was made again elsewhere, so nobody waits for it.
        for call in &running {
            call.cancellation.cancel(CancelReason::WithRun);
        }
        join_all(running.into_iter().map(|call| call.answer)).await;
        let hosted_run = self.hosted_runs.lock().await.get(&run).cloned();
        if let Some(hosted_run) = hosted_run {
            let pushed = hosted_run.pushed_refs.take();
            let is_own = |name: &str| pushed.iter().any(|own| own == name);
            let _ = remove_refs(&hosted_run.repo, &hosted_run.git_remote, &run, is_own).await;
        }
        self.forget(&run).await;
    }

    /// Cleans up after each run that has been idle for too long. This never returns.
    pub(super) async fn forget_idle_runs(&self) {
        loop {
            for dir in paths_in(&self.home.dir.join("runs")) {
                if let Some(run) = dir.file_name().and_then(|name| name.to_str())
                    && self.is_idle(run)
                {
                    self.forget(run).await;
                }
            }
            tokio::time::sleep(IDLE_CHECK_INTERVAL).await;
        }
    }

    fn is_idle(&self, run: &str) -> bool {
        let run_dir = self.home.run(run);
        let since_last_change = [run_dir.join("calls"), run_dir]
            .iter()
            .filter_map(|dir| dir.metadata().ok()?.modified().ok()?.elapsed().ok())
            .min();
        let has_running_call = self.running.borrow().keys().any(|key| key.run == run);
        !has_running_call && since_last_change > Some(MAX_IDLE_TIME)
    }

    async fn forget(&self, run: &str) {
        if let Err(error) = self.try_to_forget(run).await {
            (self.log)(&format!("cannot clear up after run {run}: {error}"));
        }
    }

    async fn try_to_forget(&self, run: &str) -> Result<()> {
        let mut runs = self.hosted_runs.lock().await;
        let hosted_run = match runs.remove(run) {
            Some(hosted_run) => Some(hosted_run),
            None => HostedRun::reopen(&self.home, run).await?.map(Rc::new),
        };
        let Some(hosted_run) = hosted_run else {
            return Ok(());
        };
        // The lock is held until the run's folder is gone, so that a resume of the run waits.
        hosted_run.clean_up().await?;
        drop(runs);
        hosted_run.repo.collect_garbage().await
    }
}

fn call_id_of(dir: &CallDir) -> Option<CallId> {
    let name = dir.0.file_name()?.to_str()?;
    name.parse().ok().map(CallId)
}
