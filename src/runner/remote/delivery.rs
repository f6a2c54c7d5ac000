//! Follows one call from the engine, through as many deliveries as it takes.

use std::time::Duration;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::link::{Link, Standing};
use super::logs::Mirror;
use super::queues::{OFFERS, Queue, refusal};
use super::sender::Remote;
use super::wire::{Answer, Message, Reply, Ticket};
use crate::error::{OnPath, Result};
use crate::harness::{Failure, FailureKind};
use crate::keeper::{CallDir, Cancel, Live};
use crate::machine::{Home, replace_file};
use crate::runner::call::RunnerId;
use crate::runner::limiter::Slot;
use crate::runner::{Call, CallId, Outcome};

/// How long a server, or a queue's runners, may be away in mid-run before the run stops.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);
/// How long a call's own runner has to take it. After an outage it may still be waiting to connect again.
const OWN_RUNNER_PATIENCE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(25)];
/// Without an engine to make it again, a delivery that nobody takes ends after this.
const QUEUE_PATIENCE: Duration = Duration::from_secs(600);
/// A call that brings its runners down must not go through them all.
const MOST_LOSSES: u32 = 3;
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

/// The latest delivery, written before it is sent. Part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    number: u32,
    /// The runner that has, or may have, the call.
    pub runner: Option<RunnerId>,
    /// Whether it went to that runner alone.
    is_addressed: bool,
}

impl Record {
    pub fn read(dir: &CallDir) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(dir.0.join("delivery.json")).ok()?).ok()
    }

    fn write(&self, dir: &CallDir, is_durable: bool) -> Result<()> {
        let path = dir.0.join("delivery.json");
        replace_file(&path, &serde_json::to_vec(self).unwrap_or_default(), is_durable).on("write", &path)
    }

    fn id(&self, run: &str, call: CallId) -> String {
        format!("flow-{run}-{call}-{}", self.number)
    }
}

/// Ends calls whose engine is gone, and waits a while for their runners to save their work.
pub async fn cancel(link: &Link, home: &Home, run: &str, calls: &[CallId], why: Cancel) -> Result<()> {
    let ids = calls.iter().filter_map(|call| Some(Record::read(&CallDir(home.call(run, call)))?.id(run, *call)));
    let ending = ids.map(async |id| {
        link.withdraw(&id, Some(why)).await?;
        let _ = tokio::time::timeout(Duration::from_secs(30), link.ended(&id)).await;
        Ok(())
    });
    futures_util::future::join_all(ending).await.into_iter().collect()
}

fn gone(runner: &str) -> String {
    format!("its runner, {}, is gone", crate::text::headline(runner, 40))
}

/// The engine then makes the call again, with the conversation in its prompt.
fn conversation_gone(runner: &str) -> Outcome {
    Outcome::not_run(Failure::new(FailureKind::ConversationGone, gone(runner)))
}

fn lost_for_good() -> Outcome {
    let failure = Failure::new(FailureKind::Unknown, format!("it was lost with its runner {MOST_LOSSES} times"));
    Outcome { ran: true, ..Outcome::not_run(failure) }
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
    pub fn of(remote: &'a Remote, queue: &'a Queue, call: Call<'a>, place: Option<Slot>) -> Self {
        let dir = remote.local.dir(call);
        let own = call.request.work.session().and_then(|session| session.runner.as_deref().cloned());
        let record = Record::read(&dir).unwrap_or(Record { runner: own, ..Record::default() });
        Self { remote, queue, call, mirror: Mirror::of(&dir), dir, record, place, troubled_since: None }
    }

    fn id(&self) -> String {
        self.record.id(self.remote.run(), self.call.id)
    }

    fn cancelled(&self) -> Option<Cancel> {
        self.call.cancellation.cancelled().now_or_never()
    }

    pub async fn follow(mut self) -> Result<Outcome> {
        let (mut losses, mut refusals, is_conversation) = (0, 0, self.call.request.work.session().is_some());
        // What an earlier engine was refused may have been mended since.
        let mut is_inherited = self.record.number > 0;
        if !is_inherited {
            self.send().await?;
        }
        loop {
            let standing = self.watch().await?;
            if let Standing::Answered(Reply { runner, answer }) = &standing {
                let is_last = refusals >= OFFERS || is_conversation;
                match answer {
                    Answer::Done(result, name) => {
                        self.place_with(runner)?;
                        return self.remote.collect(self.call, result, name).await;
                    }
                    Answer::Refused(why) if is_last && !is_inherited => return Err(refusal(runner, why)),
                    Answer::Unable(failure) if is_last => return Ok(self.unable(runner, failure)),
                    // If the call was made, and only its result could not be sent, no other runner should make it.
                    Answer::Unsent(why) if !is_inherited => return Err(refusal(runner, why)),
                    Answer::Unsent(_) => self.record.runner = Some(runner.clone()),
                    Answer::Lost if losses + 1 >= MOST_LOSSES => return Ok(lost_for_good()),
                    Answer::Lost => losses += 1,
                    Answer::Leaving if is_conversation => return Ok(conversation_gone(&runner.name)),
                    other => {
                        refusals += u32::from(!matches!(other, Answer::Busy | Answer::Leaving));
                        self.record.runner.take_if(|_| !is_conversation);
                    }
                }
            }
            match (standing, self.cancelled()) {
                (Standing::Withdrawn(Some(why)), _) => return Ok(Outcome::not_run(why.failure())),
                // Its runner may still be at work on it, and must be told.
                (Standing::Lost, Some(_)) if self.record.runner.is_some() && losses == 0 => losses += 1,
                (_, Some(why)) => return Ok(Outcome::not_run(why.failure())),
                (Standing::Unclaimed, _) if self.record.is_addressed => {
                    let name = self.record.runner.take().map(|runner| runner.name).unwrap_or_default();
                    losses += 1;
                    if is_conversation {
                        return Ok(conversation_gone(&name));
                    } else if losses >= MOST_LOSSES {
                        return Ok(lost_for_good());
                    }
                    self.remote.tell(format!("call {} is made again: {}", self.call.id, gone(&name)));
                    self.mirror = Mirror::restart(&self.dir);
                }
                _ => {}
            }
            is_inherited = false;
            self.send().await?;
        }
    }

    fn unable(&self, runner: &RunnerId, failure: &Failure) -> Outcome {
        let message = format!("on {}, {}", crate::text::headline(&runner.name, 40), failure.message);
        let failure = Failure { message, ..failure.clone() };
        self.call.request.work.model().inspect(|model| self.queue.note(model, &failure));
        Outcome::not_run(failure)
    }

    async fn send(&mut self) -> Result<()> {
        (self.record.number, self.record.is_addressed) = (self.record.number + 1, self.record.runner.is_some());
        self.record.write(&self.dir, true)?;
        let (remote, queue) = (self.remote, self.call.request.queue.clone().unwrap_or_default());
        let _ = self.dir.write_live(&Live { activity: format!("waiting for a runner of {queue}"), cost_usd: None });
        let message =
            Message::Call(Ticket { call: self.call.id, delivery: self.record.number, ..remote.ticket().await? });
        loop {
            let (to, within) = match &self.record.runner {
                Some(runner) => (&runner.inbox, OWN_RUNNER_PATIENCE[usize::from(remote.has_had_outage())]),
                None => (&queue, QUEUE_PATIENCE),
            };
            let sent = remote.link.send(to, &self.id(), &message, within).await;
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
        self.remote.note_outage(&error, self.queue.was_ever_served.get());
        let lasted = self.troubled_since.get_or_insert_with(Instant::now).elapsed();
        if lasted > LONGEST_OUTAGE || !self.queue.was_ever_served.get() || self.cancelled().is_some() {
            return Err(error);
        }
        tokio::time::sleep(LOOK_EVERY[1]).await;
        Ok(None)
    }

    fn place_with(&mut self, runner: &RunnerId) -> Result<()> {
        self.place = None;
        (self.call.on_placed)(&runner.name);
        if self.record.runner.replace(runner.clone()).as_ref() == Some(runner) {
            return Ok(());
        }
        self.record.write(&self.dir, false)
    }

    /// Until the latest delivery's standing is final.
    async fn watch(&mut self) -> Result<Standing> {
        let (link, id, began) = (&self.remote.link, self.id(), Instant::now());
        let (mut ended, mut is_withdrawn) = (std::pin::pin!(link.ended(&id).fuse()), false);
        let mut pause = LOOK_EVERY[0];
        loop {
            tokio::select! {
                () = &mut ended => {}
                why = self.call.cancellation.cancelled(), if !is_withdrawn => {
                    // One that is sent only to end its call must reach the runner first.
                    if self.record.is_addressed && began.elapsed() < LOOK_EVERY[1] {
                        tokio::time::sleep(LOOK_EVERY[1]).await;
                    }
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
                Some(Standing::Waiting) if !self.record.is_addressed && began.elapsed() > LOOK_EVERY[1] => {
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
