//! The calls that a runner is making: admits each, makes it, and sends heartbeats until it ends.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{FutureExt, LocalBoxFuture, Shared};
use temporalio_sdk::activities::ActivityContext;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::logs;
use super::protocol::{Answer, DeliveryHeader, Heartbeat};
use super::received_call::ReceivedCall;
use super::runner_service::{HEARTBEAT_INTERVAL, RunnerService};
use super::temporal::CancelRequest;
use crate::base::error::Result;
use crate::exec::Cancellation;
use crate::exec::cool_down::cool_down_failure;
use crate::exec::keeper::CallDir;
use crate::machine::census;
use crate::model::CallId;

/// How long a call waits for a free slot here before it is handed back.
const SLOT_TIMEOUT: Duration = Duration::from_secs(1);

/// Identifies a call among those of all runs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallKey {
    pub run: String,
    pub call: CallId,
}

/// A call that is being made. It goes on whatever becomes of the delivery that brought it.
#[derive(Clone)]
pub(super) struct RunningCall {
    pub cancellation: Rc<Cancellation>,
    pub answer: Shared<LocalBoxFuture<'static, Answer>>,
}

impl RunnerService {
    /// Whether another call can start. Temporal's own count of slots is not enough, since
    /// conversations come by the inbox, and other runs use the machine too.
    fn has_free_slot(&self, machine_cap: Option<usize>) -> bool {
        self.running.borrow().len() < self.slots
            && machine_cap.is_none_or(|cap| census(&self.home.queue()).0.len() < cap)
    }

    /// Starts a call, or joins it if it is running. None if the delivery ends before the call does.
    pub(super) async fn take_call(
        self: &Rc<Self>,
        context: &ActivityContext,
        header: DeliveryHeader,
    ) -> Option<Answer> {
        let received_at = Instant::now();
        let key = CallKey {
            run: header.run.clone(),
            call: header.call,
        };
        let dir = CallDir(self.home.call(&header.run, header.call));
        let is_new = || !self.running.borrow().contains_key(&key) && !dir.0.exists();
        if is_new() {
            if self.is_draining.get() {
                return Some(Answer::Draining);
            }
            if let Some(model) = &header.model
                && let Some(failure) = cool_down_failure(&self.home, model)
            {
                return Some(Answer::ModelUnavailable(failure));
            }
        }
        let is_agent = header.model.is_some();
        let machine_cap = is_agent.then(|| self.load_user_settings().machine_caps().total as usize);
        let is_addressed = context.info().task_queue == self.id.inbox;
        while is_new() && !is_addressed && !self.has_free_slot(machine_cap) {
            if received_at.elapsed() > SLOT_TIMEOUT {
                return Some(Answer::Busy);
            }
            sleep(Duration::from_millis(20)).await;
        }
        let cancel_reason = header.cancel;
        let call = self
            .running
            .borrow_mut()
            .entry(key.clone())
            .or_insert_with(|| self.start(key, header))
            .clone();
        if let Some(reason) = cancel_reason {
            call.cancellation.cancel(reason);
        }
        self.send_heartbeats(context, &dir, call).await
    }

    /// Reports on a call until it has an answer. None if the delivery ends before the call does.
    async fn send_heartbeats(
        &self,
        context: &ActivityContext,
        dir: &CallDir,
        mut call: RunningCall,
    ) -> Option<Answer> {
        let mut has_handled_cancel = false;
        loop {
            let heartbeat = Heartbeat {
                runner: self.id.clone(),
                live: dir.current_status(),
                logs: logs::excerpts(dir),
            };
            let _ = context.record_heartbeat(heartbeat).await;
            tokio::select! {
                answer = &mut call.answer => return Some(answer),
                () = context.cancelled(), if !context.is_cancelled() => {}
                () = sleep(HEARTBEAT_INTERVAL / 2) => {}
            }
            if context.is_cancelled()
                && !has_handled_cancel
                && let Ok(request) = self
                    .temporal
                    .cancel_request(&context.info().activity_id)
                    .await
            {
                match request {
                    CancelRequest::CancelCall(reason) => call.cancellation.cancel(reason),
                    CancelRequest::Continue => {}
                    CancelRequest::StopReporting => return None,
                }
                has_handled_cancel = true;
            }
        }
    }

    /// Makes a call in a task of its own, which removes the call from `running` when it ends.
    fn start(self: &Rc<Self>, key: CallKey, header: DeliveryHeader) -> RunningCall {
        let cancellation = Rc::new(Cancellation::default());
        let task = {
            let service = self.clone();
            let cancellation = cancellation.clone();
            async move {
                let result = service.make_call(&header, &cancellation).await;
                service.running.borrow_mut().remove(&key);
                result.unwrap_or_else(|error| Answer::Refused(error.to_string()))
            }
        };
        let answer = task.boxed_local().shared();
        spawn_local(answer.clone());
        RunningCall {
            cancellation,
            answer,
        }
    }

    async fn make_call(
        &self,
        header: &DeliveryHeader,
        cancellation: &Cancellation,
    ) -> Result<Answer> {
        // Only a call that came by the inbox ever has to wait here.
        let _slot = tokio::select! {
            slot = self.free_slots.acquire() => slot.ok(),
            _ = cancellation.cancelled() => None,
        };
        let hosted_run = self.hosted_run(header).await?;
        let call = ReceivedCall {
            hosted_run: &hosted_run,
            header,
            dir: &CallDir(self.home.call(&header.run, header.call)),
            runner: &self.id,
            cancellation,
            log: &|line| (self.log)(&format!("run {} call {}: {line}", header.run, header.call)),
        };
        call.run().await
    }
}
