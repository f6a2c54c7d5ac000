//! Follows one call from the engine, through as many deliveries as it takes.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::link::Standing;
use super::logs::Mirror;
use super::queues::{Queue, refusal};
use super::record::Record;
use super::sender::Remote;
use super::wire::{Answer, Reply, Ticket};
use crate::error::Result;
use crate::harness::{Failure, FailureKind};
use crate::keeper::{CallDir, Cancel, Live};
use crate::runner::call::RunnerId;
use crate::runner::limiter::Slot;
use crate::runner::{Call, Outcome};

/// How long a server, or a queue's runners, may be away in mid-run before the run stops.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);
/// How long a call's own runner has to take it. After an outage it may still be waiting to connect again.
const OWN_RUNNER_PATIENCE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(25)];
/// Without an engine to make it again, a delivery that nobody takes ends after this.
const QUEUE_PATIENCE: Duration = Duration::from_secs(600);
/// A call that brings its runners down must not go through them all.
const MOST_LOSSES: u32 = 3;
/// How often what one runner refuses is offered again, in case there is another.
const OFFERS: usize = 5;
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

fn name_of(runner: &RunnerId) -> String {
    crate::text::headline(&runner.name, 40)
}

/// The engine then makes the call again, with the conversation in its prompt.
fn conversation_gone(why: String) -> Outcome {
    Outcome::not_run(Failure::new(FailureKind::ConversationGone, why))
}

fn lost_for_good() -> Outcome {
    let failure = Failure::new(
        FailureKind::Unknown,
        format!("it was lost with its runner {MOST_LOSSES} times"),
    );
    Outcome {
        ran: true,
        ..Outcome::not_run(failure)
    }
}

pub struct Delivery<'a> {
    remote: &'a Remote,
    queue: &'a Queue,
    call: Call<'a>,
    dir: CallDir,
    record: Record,
    mirror: Mirror,
    /// Its place in the queue's backlog, until a runner takes it.
    place: Option<Slot>,
    troubled_since: Option<Instant>,
}

impl<'a> Delivery<'a> {
    pub fn of(
        remote: &'a Remote,
        queue: &'a Queue,
        call: Call<'a>,
        ticket: Ticket,
        place: Option<Slot>,
    ) -> Self {
        let dir = remote.local.dir(call);
        let runner = call
            .request
            .work
            .session()
            .and_then(|session| session.runner.as_deref().cloned());
        let record = match Record::read(&dir) {
            Some(old) => Record {
                ticket: Ticket {
                    delivery: old.ticket.delivery,
                    ..ticket
                },
                ..old
            },
            None => Record {
                ticket,
                runner,
                is_addressed: false,
                takers: Default::default(),
            },
        };
        Self {
            remote,
            queue,
            call,
            mirror: Mirror::of(&dir),
            dir,
            record,
            place,
            troubled_since: None,
        }
    }

    fn cancelled(&self) -> Option<Cancel> {
        self.call.cancellation.cancelled().now_or_never()
    }

    pub async fn follow(mut self) -> Result<Outcome> {
        let (mut losses, mut refusers, is_conversation) =
            (0, Vec::new(), self.call.request.work.session().is_some());
        // What an earlier engine was refused may have been mended since.
        let mut is_inherited = self.record.ticket.delivery > 0;
        if !is_inherited {
            self.send().await?;
        }
        loop {
            let standing = self.watch().await?;
            let is_last = refusers.len() >= OFFERS && !self.queue.has_runner_besides(&refusers);
            match standing {
                Standing::Answered(Reply { runner, answer }) => match answer {
                    Answer::Done(result, name) => {
                        self.place_with(&runner)?;
                        return self.remote.collect(self.call, &result, &name).await;
                    }
                    // The call was made, so no other runner should make it.
                    Answer::Unsent(why) => {
                        self.place_with(&runner)?;
                        is_inherited
                            .then_some(())
                            .ok_or_else(|| refusal(&runner, &why))?;
                    }
                    Answer::Lost if losses + 1 >= MOST_LOSSES => return Ok(lost_for_good()),
                    Answer::Lost => losses += 1,
                    Answer::Refused(_) if is_inherited => {}
                    _ if is_conversation => {
                        return Ok(conversation_gone(format!(
                            "its runner, {}, cannot go on with it",
                            name_of(&runner)
                        )));
                    }
                    Answer::Refused(why) if is_last => return Err(refusal(&runner, &why)),
                    Answer::Unable(failure) if is_last => return Ok(self.unable(&runner, &failure)),
                    other => {
                        self.queue.hear(&runner);
                        self.record.runner = None;
                        refusers.extend(
                            (!matches!(other, Answer::Busy | Answer::Leaving)).then_some(runner),
                        );
                        // An idle runner takes every offer, until a busy one is free.
                        if refusers.len() > OFFERS {
                            tokio::time::sleep(LOOK_EVERY[1]).await;
                        }
                    }
                },
                Standing::Withdrawn(Some(why)) if self.record.runner.is_none() => {
                    return Ok(Outcome::not_run(why.failure()));
                }
                Standing::Lost(Some(runner)) => self.place_with(&runner)?,
                Standing::Unclaimed if self.record.is_addressed => {
                    if let Some(outcome) = self.remote.collect_if_pushed(self.call).await? {
                        return Ok(outcome);
                    }
                    let name = self
                        .record
                        .runner
                        .take()
                        .as_ref()
                        .map(name_of)
                        .unwrap_or_default();
                    losses += 1;
                    match self.cancelled() {
                        Some(_) => {}
                        None if is_conversation => {
                            return Ok(conversation_gone(format!("its runner, {name}, is gone")));
                        }
                        None if losses >= MOST_LOSSES => return Ok(lost_for_good()),
                        None => {
                            self.remote.tell(format!(
                                "call {} is made again: its runner, {name}, is gone",
                                self.call.id
                            ));
                            self.mirror = Mirror::restart(&self.dir);
                        }
                    }
                }
                _ => {}
            }
            // A runner that may still be at work on it must be told.
            if let Some(why) = self.cancelled().filter(|_| self.record.runner.is_none()) {
                return Ok(Outcome::not_run(why.failure()));
            }
            is_inherited = false;
            self.send().await?;
        }
    }

    fn unable(&self, runner: &RunnerId, failure: &Failure) -> Outcome {
        let message = format!("on {}, {}", name_of(runner), failure.message);
        let failure = Failure {
            message,
            ..failure.clone()
        };
        self.call
            .request
            .work
            .model()
            .inspect(|model| self.queue.note(model, &failure));
        Outcome::not_run(failure)
    }

    async fn send(&mut self) -> Result<()> {
        let message = self.record.next_delivery(&self.dir, self.cancelled())?;
        let (remote, queue) = (
            self.remote,
            self.call.request.queue.clone().unwrap_or_default(),
        );
        let _ = self.dir.write_live(&Live {
            activity: format!("waiting for a runner of {queue}"),
            cost_usd: None,
        });
        loop {
            let (to, within) = match &self.record.runner {
                Some(runner) => (
                    &runner.inbox,
                    OWN_RUNNER_PATIENCE[usize::from(remote.has_had_outage())],
                ),
                None => (&queue, QUEUE_PATIENCE),
            };
            let sent = remote
                .link
                .send(to, &self.record.id(), &message, within)
                .await;
            if self.bear(sent).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// None after a pause, if it is worth trying again.
    async fn bear<T>(&mut self, attempt: Result<T>) -> Result<Option<T>> {
        let error = match attempt {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        self.remote
            .note_outage(&error, self.queue.was_ever_served.get());
        let lasted = self
            .troubled_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        if lasted > LONGEST_OUTAGE
            || !self.queue.was_ever_served.get()
            || self.cancelled().is_some()
        {
            return Err(error);
        }
        tokio::time::sleep(LOOK_EVERY[1]).await;
        Ok(None)
    }

    fn place_with(&mut self, runner: &RunnerId) -> Result<()> {
        self.place = None;
        (self.call.on_placed)(&runner.name);
        self.queue.hear(runner);
        if self.record.runner.as_ref() == Some(runner) && self.record.takers.contains(runner) {
            return Ok(());
        }
        self.record.place_with(runner);
        self.record.write(&self.dir, false)
    }

    /// Until the latest delivery's standing is final.
    async fn watch(&mut self) -> Result<Standing> {
        let (link, id, began) = (&self.remote.link, self.record.id(), Instant::now());
        let (mut ended, mut is_withdrawn) = (
            std::pin::pin!(link.ended(&id).fuse()),
            self.record.ticket.cancel.is_some(),
        );
        let mut pause = LOOK_EVERY[0];
        loop {
            tokio::select! {
                () = &mut ended => {}
                why = self.call.cancellation.cancelled(), if !is_withdrawn => {
                    is_withdrawn = link.withdraw(&id, Some(why)).await.map(|()| true)?;
                }
                () = tokio::time::sleep(pause) => pause = (pause * 3 / 2).min(LOOK_EVERY[1]),
            }
            let standing = link.standing(&id).await;
            match self.bear(standing).await? {
                None => continue,
                Some(Standing::Taken(beat)) => {
                    self.place_with(&beat.runner)?;
                    self.mirror.add(&self.dir, &beat.logs);
                    let _ = self.dir.write_live(&beat.live);
                    pause = LOOK_EVERY[1];
                }
                Some(Standing::Waiting)
                    if !self.record.is_addressed && began.elapsed() > LOOK_EVERY[1] =>
                {
                    let served = self.queue.check_served(link).await;
                    match self.bear(served).await {
                        Ok(Some(())) => {}
                        Ok(None) => continue,
                        Err(_) if is_withdrawn => continue,
                        // A runner that came later would work for a run that has stopped.
                        Err(error) => return link.withdraw(&id, None).await.and(Err(error)),
                    }
                }
                Some(Standing::Waiting) => {}
                Some(last) => return Ok(last),
            }
            self.troubled_since = None;
        }
    }
}
