//! Follows one call from the engine, through as many deliveries as it takes.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::logs::LogMirror;
use super::protocol::{Answer, DeliveryHeader, Reply};
use super::queue::{Queue, display_name, refusal_error};
use super::record::DeliveryRecord;
use super::sender::Remote;
use super::temporal::ActivityState;
use crate::base::error::Result;
use crate::exec::Call;
use crate::exec::keeper::CallDir;
use crate::exec::limiter::Slot;
use crate::model::keeper::LiveStatus;
use crate::model::{CancelReason, Failure, FailureKind, Outcome, RunnerId};

/// How long the server, or a queue's runners, may be away during a run before the run stops.
const MAX_OUTAGE: Duration = Duration::from_secs(300);
/// How long the runner that has a call has to take another delivery of it.
const INBOX_CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// The same after an outage, when the runner may still be waiting to connect again.
const INBOX_CLAIM_TIMEOUT_AFTER_OUTAGE: Duration = Duration::from_secs(25);
/// How long a delivery waits in a queue. It then expires, unless an engine is there to repeat it.
const QUEUE_CLAIM_TIMEOUT: Duration = Duration::from_secs(600);
/// How many runners a call may be lost with, so that one which crashes them cannot crash them all.
const MAX_LOSSES: u32 = 3;
/// How often a call that is refused is offered again, in case the queue has another runner.
const MAX_REFUSALS: usize = 5;
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(50);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The outcome that has the engine make the call again, with the conversation in its prompt.
fn conversation_gone(message: String) -> Outcome {
    Outcome::not_run(Failure::new(FailureKind::ConversationGone, message))
}

fn lost_too_often() -> Outcome {
    let message = format!("it was lost with its runner {MAX_LOSSES} times");
    Outcome {
        ran: true,
        ..Outcome::not_run(Failure::new(FailureKind::Unknown, message))
    }
}

/// What to do once a delivery has ended.
#[expect(
    clippy::large_enum_variant,
    reason = "it is returned and matched, never stored"
)]
enum Next {
    Finish(Outcome),
    DeliverAgain,
}

/// The state of one call's deliveries.
pub struct Delivery<'a> {
    remote: &'a Remote,
    queue: &'a Queue,
    call: Call<'a>,
    dir: CallDir,
    record: DeliveryRecord,
    mirror: LogMirror,
    /// The call's slot in the queue's backlog, which it holds until a runner takes it.
    backlog_slot: Option<Slot>,
    outage_began_at: Option<Instant>,
    /// How many times the call has been lost with its runner.
    losses: u32,
    /// The runner of each refusal so far.
    refused_by: Vec<RunnerId>,
    /// Whether an earlier engine sent the latest delivery. If that delivery was refused it is made
    /// again, since the cause may have been fixed in the meantime.
    is_inherited: bool,
}

impl<'a> Delivery<'a> {
    /// Continues from the call's record, if an earlier engine left one.
    pub fn new(
        remote: &'a Remote,
        queue: &'a Queue,
        call: Call<'a>,
        mut header: DeliveryHeader,
        backlog_slot: Option<Slot>,
    ) -> Self {
        let dir = remote.local.call_dir(call);
        let session = call.request.work.session();
        let record = match DeliveryRecord::read(&dir) {
            Some(earlier) => {
                header.delivery = earlier.header.delivery;
                DeliveryRecord { header, ..earlier }
            }
            None => DeliveryRecord {
                header,
                runner: session.and_then(|session| session.runner.as_deref().cloned()),
                is_addressed: false,
                all_runners: Default::default(),
            },
        };
        Self {
            remote,
            queue,
            call,
            mirror: LogMirror::resume(&dir),
            dir,
            is_inherited: record.header.delivery > 0,
            record,
            backlog_slot,
            outage_began_at: None,
            losses: 0,
            refused_by: Vec::new(),
        }
    }

    fn cancel_reason(&self) -> Option<CancelReason> {
        self.call.cancellation.reason()
    }

    fn continues_conversation(&self) -> bool {
        self.call.request.work.session().is_some()
    }

    /// Delivers the call until it has an outcome.
    pub async fn follow(mut self) -> Result<Outcome> {
        if !self.is_inherited {
            self.send().await?;
        }
        loop {
            let next = match self.wait_for_final_state().await? {
                ActivityState::Answered(reply) => self.after_reply(reply).await?,
                ActivityState::Cancelled(Some(reason)) if self.record.runner.is_none() => {
                    Next::Finish(Outcome::not_run(reason.failure()))
                }
                ActivityState::Lost(Some(runner)) => {
                    self.record_runner(&runner)?;
                    Next::DeliverAgain
                }
                ActivityState::Unclaimed if self.record.is_addressed => {
                    self.after_runner_is_gone().await?
                }
                _ => Next::DeliverAgain,
            };
            if let Next::Finish(outcome) = next {
                return Ok(outcome);
            }
            // If a runner may still be making a cancelled call, the next delivery tells it to stop.
            if self.record.runner.is_none()
                && let Some(reason) = self.cancel_reason()
            {
                return Ok(Outcome::not_run(reason.failure()));
            }
            self.is_inherited = false;
            self.send().await?;
        }
    }

    async fn after_reply(&mut self, Reply { runner, answer }: Reply) -> Result<Next> {
        let is_last_offer = self.refused_by.len() >= MAX_REFUSALS
            && !self.queue.has_runner_besides(&self.refused_by);
        match answer {
            Answer::Done(result, ref_name) => {
                self.record_runner(&runner)?;
                let outcome = self
                    .remote
                    .fetch_result(self.call, &result, &ref_name)
                    .await?;
                return Ok(Next::Finish(outcome));
            }
            Answer::PushFailed(reason) => {
                // The call was made, so it stays with this runner and no other makes it again.
                self.record_runner(&runner)?;
                if !self.is_inherited {
                    return Err(refusal_error(&runner, &reason));
                }
            }
            Answer::Interrupted => {
                self.losses += 1;
                if self.losses >= MAX_LOSSES {
                    return Ok(Next::Finish(lost_too_often()));
                }
            }
            Answer::Refused(_) if self.is_inherited => {}
            _ if self.continues_conversation() => {
                let name = display_name(&runner);
                let message = format!("its runner, {name}, cannot go on with it");
                return Ok(Next::Finish(conversation_gone(message)));
            }
            Answer::Refused(reason) if is_last_offer => {
                return Err(refusal_error(&runner, &reason));
            }
            Answer::ModelUnavailable(failure) if is_last_offer => {
                return Ok(Next::Finish(self.give_up_on_model(&runner, failure)));
            }
            other => {
                self.queue.mark_seen(&runner);
                self.record.runner = None;
                if !matches!(other, Answer::Busy | Answer::Draining) {
                    self.refused_by.push(runner);
                }
                // An idle runner takes and refuses every offer until a busy runner is free, so the
                // offers are slowed down.
                if self.refused_by.len() > MAX_REFUSALS {
                    sleep(POLL_INTERVAL).await;
                }
            }
        }
        Ok(Next::DeliverAgain)
    }

    async fn after_runner_is_gone(&mut self) -> Result<Next> {
        if let Some(outcome) = self.remote.fetch_result_if_pushed(self.call).await? {
            return Ok(Next::Finish(outcome));
        }
        let runner = self.record.runner.take();
        let name = runner.as_ref().map(display_name).unwrap_or_default();
        self.losses += 1;
        if let Some(reason) = self.cancel_reason() {
            return Ok(Next::Finish(Outcome::not_run(reason.failure())));
        }
        let message = format!("its runner, {name}, is gone");
        if self.continues_conversation() {
            return Ok(Next::Finish(conversation_gone(message)));
        }
        if self.losses >= MAX_LOSSES {
            return Ok(Next::Finish(lost_too_often()));
        }
        let notice = format!("call {} is made again: {message}", self.call.id);
        self.remote.local.queue_notice(notice);
        self.mirror = LogMirror::restart(&self.dir);
        Ok(Next::DeliverAgain)
    }

    /// The outcome of a call whose model no runner of the queue can use.
    fn give_up_on_model(&self, runner: &RunnerId, mut failure: Failure) -> Outcome {
        failure.message = format!("on {}, {}", display_name(runner), failure.message);
        if let Some(model) = self.call.request.work.model() {
            self.queue.record_cool_down(model, &failure);
        }
        Outcome::not_run(failure)
    }

    /// Sends the next delivery: to the runner that has the call if there is one, else to the queue.
    async fn send(&mut self) -> Result<()> {
        let message = self.record.next_delivery(&self.dir, self.cancel_reason())?;
        let id = self.record.activity_id();
        let queue = self.call.request.queue.clone().unwrap_or_default();
        let _ = self.dir.write_live_status(&LiveStatus {
            activity: format!("waiting for a runner of {queue}"),
            cost_usd: None,
        });
        let temporal = &self.remote.temporal;
        loop {
            let (destination, timeout) = match &self.record.runner {
                Some(runner) if self.remote.had_recent_outage() => {
                    (&runner.inbox, INBOX_CLAIM_TIMEOUT_AFTER_OUTAGE)
                }
                Some(runner) => (&runner.inbox, INBOX_CLAIM_TIMEOUT),
                None => (&queue, QUEUE_CLAIM_TIMEOUT),
            };
            let sent = temporal.send(destination, &id, &message, timeout).await;
            if self.tolerate_outage(sent).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Turns an error that is worth a retry into None, after a pause.
    async fn tolerate_outage<T>(&mut self, attempt: Result<T>) -> Result<Option<T>> {
        let error = match attempt {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let was_ever_served = self.queue.was_ever_served.get();
        self.remote.record_outage(&error, was_ever_served);
        let began_at = *self.outage_began_at.get_or_insert_with(Instant::now);
        if began_at.elapsed() > MAX_OUTAGE || !was_ever_served || self.cancel_reason().is_some() {
            return Err(error);
        }
        sleep(POLL_INTERVAL).await;
        Ok(None)
    }

    /// Records that this runner has the call.
    fn record_runner(&mut self, runner: &RunnerId) -> Result<()> {
        self.backlog_slot = None;
        (self.call.on_placed)(&runner.name);
        self.queue.mark_seen(runner);
        if self.record.runner.as_ref() == Some(runner) && self.record.all_runners.contains(runner) {
            return Ok(());
        }
        self.record.set_runner(runner);
        self.record.write(&self.dir, false)
    }

    /// Polls the latest delivery until it ends, and meanwhile copies what its heartbeats report.
    async fn wait_for_final_state(&mut self) -> Result<ActivityState> {
        let temporal = &self.remote.temporal;
        let id = self.record.activity_id();
        let began_at = Instant::now();
        let mut ended = std::pin::pin!(temporal.wait_for_end(&id).fuse());
        let mut has_sent_cancel = self.record.header.cancel.is_some();
        let mut pause = FIRST_POLL_INTERVAL;
        loop {
            tokio::select! {
                () = &mut ended => {}
                reason = self.call.cancellation.cancelled(), if !has_sent_cancel => {
                    temporal.cancel(&id, Some(reason)).await?;
                    has_sent_cancel = true;
                }
                () = sleep(pause) => pause = (pause * 3 / 2).min(POLL_INTERVAL),
            }
            let state = temporal.state(&id).await;
            let Some(state) = self.tolerate_outage(state).await? else {
                continue;
            };
            match state {
                ActivityState::Taken(heartbeat) => {
                    self.record_runner(&heartbeat.runner)?;
                    self.mirror.append(&self.dir, &heartbeat.logs);
                    let _ = self.dir.write_live_status(&heartbeat.live);
                    pause = POLL_INTERVAL;
                }
                ActivityState::Waiting
                    if !self.record.is_addressed && began_at.elapsed() > POLL_INTERVAL =>
                {
                    let served = self.queue.check_served(temporal).await;
                    match self.tolerate_outage(served).await {
                        Ok(Some(())) => {}
                        Ok(None) => continue,
                        Err(_) if has_sent_cancel => continue,
                        Err(error) => {
                            // Otherwise a runner that came later would work for a stopped run.
                            temporal.cancel(&id, None).await?;
                            return Err(error);
                        }
                    }
                }
                ActivityState::Waiting => {}
                final_state => return Ok(final_state),
            }
            self.outage_began_at = None;
        }
    }
}
