//! The record that the engine keeps of each call that it sends. With these records, calls can be
//! cancelled and runners told of a run's end even when no engine is running.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::protocol::{DeliveryHeader, Message};
use super::temporal::{ActivityState, TemporalClient, random_id};
use super::{call_dirs, read_json, to_json, unreachable};
use crate::base::error::{OnPath, Result};
use crate::base::files::replace_file;
use crate::exec::keeper::CallDir;
use crate::machine::Home;
use crate::model::{CallId, CancelReason, RunnerId};

const RECORD_FILE: &str = "delivery.json";
/// How long a runner has to take the delivery that cancels its call.
const CANCEL_CLAIM_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a runner has to end a cancelled call and save its work.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the news of a run's end waits for a runner that is down.
const RUN_ENDED_CLAIM_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A call's latest delivery, which is written before it is sent. Part of the stored format.
#[derive(Serialize, Deserialize)]
pub struct DeliveryRecord {
    #[serde(rename = "ticket")]
    pub header: DeliveryHeader,
    /// The runner that has, or may have, the call.
    pub runner: Option<RunnerId>,
    /// Whether the delivery went to that runner's inbox, and not to the queue.
    pub is_addressed: bool,
    /// Every runner that has had the call.
    #[serde(rename = "takers")]
    pub all_runners: BTreeSet<RunnerId>,
}

impl DeliveryRecord {
    pub fn read(dir: &CallDir) -> Option<Self> {
        read_json(&dir.0.join(RECORD_FILE))
    }

    pub fn write(&self, dir: &CallDir, is_durable: bool) -> Result<()> {
        let path = dir.0.join(RECORD_FILE);
        replace_file(&path, &to_json(self), is_durable).on("write", &path)
    }

    /// The id of the delivery's activity in Temporal.
    pub fn activity_id(&self) -> String {
        let header = &self.header;
        format!("flow-{}-{}-{}", header.run, header.call, header.delivery)
    }

    pub fn set_runner(&mut self, runner: &RunnerId) {
        self.runner = Some(runner.clone());
        self.all_runners.insert(runner.clone());
    }

    /// Records another delivery, and returns the message to send for it.
    pub fn next_delivery(
        &mut self,
        dir: &CallDir,
        cancel: Option<CancelReason>,
    ) -> Result<Message> {
        self.header.delivery += 1;
        self.header.cancel = cancel;
        self.is_addressed = self.runner.is_some();
        self.write(dir, true)?;
        Ok(Message::Call(self.header.clone()))
    }
}

/// Cancels calls whose engine is gone, and waits for their runners to save their work.
pub async fn cancel_calls(
    temporal: &TemporalClient,
    home: &Home,
    run: &str,
    calls: &[CallId],
    reason: CancelReason,
) -> Result<()> {
    let cancellations = calls
        .iter()
        .map(|call| cancel_call(temporal, home, run, *call, reason));
    join_all(cancellations).await.into_iter().collect()
}

async fn cancel_call(
    temporal: &TemporalClient,
    home: &Home,
    run: &str,
    call: CallId,
    reason: CancelReason,
) -> Result<()> {
    let dir = CallDir(home.call(run, call));
    let Some(mut record) = DeliveryRecord::read(&dir) else {
        return Ok(());
    };
    let id = record.activity_id();
    temporal.cancel(&id, Some(reason)).await?;
    match temporal.state_after_waiting(&id, CANCEL_TIMEOUT).await? {
        ActivityState::Answered(_) => return Ok(()),
        ActivityState::Lost(Some(runner)) => record.set_runner(&runner),
        ActivityState::Taken(heartbeat) => record.set_runner(&heartbeat.runner),
        _ => {}
    }
    // The delivery is over, but its runner may still be making the call.
    let Some(runner) = record.runner.clone() else {
        return Ok(());
    };
    let message = record.next_delivery(&dir, Some(reason))?;
    let id = record.activity_id();
    temporal
        .send(&runner.inbox, &id, &message, CANCEL_CLAIM_TIMEOUT)
        .await?;
    if let ActivityState::Answered(_) = temporal.state_after_waiting(&id, CANCEL_TIMEOUT).await? {
        return Ok(());
    }
    let name = runner.name;
    let message = format!("call {call} may still be running: the runner {name} does not answer");
    Err(unreachable(message)
        .help("try again when it is back; `flow stop` marks the run as stopped meanwhile"))
}

/// Tells each runner that has had any of the run's calls to clean up after the run. A runner that
/// misses the message cleans up by itself after some days.
pub async fn announce_end_of_run(temporal: &TemporalClient, home: &Home, run: &str) {
    let dirs = call_dirs(home, run);
    let records: Vec<_> = dirs.iter().filter_map(DeliveryRecord::read).collect();
    let Some(last_call) = records.iter().map(|record| record.header.call).max() else {
        return;
    };
    let message = Message::RunEnded {
        run: run.to_owned(),
        last_call,
    };
    let runners: BTreeSet<_> = records
        .iter()
        .flat_map(|record| &record.all_runners)
        .collect();
    let announce = async |runner: &RunnerId| {
        let id = random_id("flow-farewell");
        let _ = temporal
            .send(&runner.inbox, &id, &message, RUN_ENDED_CLAIM_TIMEOUT)
            .await;
    };
    join_all(runners.into_iter().map(announce)).await;
}
