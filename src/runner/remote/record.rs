//! What the engine keeps of each call that it sends, and what can be done with that when there is no engine.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::carriage::unusable;
use super::link::{Link, Standing, fresh_id};
use super::unreachable;
use super::wire::{Message, Ticket};
use crate::error::{OnPath, Result};
use crate::git::Repo;
use crate::keeper::{CallDir, Cancel};
use crate::machine::{Home, replace_file};
use crate::runner::CallId;
use crate::runner::call::RunnerId;

/// For a runner to take a call that is being ended, and to save its work.
const CANCEL_PATIENCE: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(30)];
/// A runner that is down when its run ends still clears up if it is back by then.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(24 * 3600);
pub const REFS_IN_A_PUSH: usize = 500;

/// The latest delivery, written before it is sent. Part of the stored format.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub ticket: Ticket,
    /// The runner that has, or may have, the call.
    pub runner: Option<RunnerId>,
    /// Whether it went to that runner alone.
    pub is_addressed: bool,
    /// Every runner that has had it.
    pub takers: BTreeSet<RunnerId>,
}

impl Record {
    pub fn read(dir: &CallDir) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(dir.0.join("delivery.json")).ok()?).ok()
    }

    pub fn write(&self, dir: &CallDir, is_durable: bool) -> Result<()> {
        let path = dir.0.join("delivery.json");
        replace_file(
            &path,
            &serde_json::to_vec(self).unwrap_or_default(),
            is_durable,
        )
        .on("write", &path)
    }

    pub fn id(&self) -> String {
        format!(
            "flow-{}-{}-{}",
            self.ticket.run, self.ticket.call, self.ticket.delivery
        )
    }

    pub fn place_with(&mut self, runner: &RunnerId) {
        self.takers
            .insert(self.runner.insert(runner.clone()).clone());
    }

    pub fn next_delivery(&mut self, dir: &CallDir, cancel: Option<Cancel>) -> Result<Message> {
        (self.ticket.delivery, self.ticket.cancel) = (self.ticket.delivery + 1, cancel);
        self.is_addressed = self.runner.is_some();
        self.write(dir, true)
            .map(|()| Message::Call(self.ticket.clone()))
    }
}

/// Ends calls whose engine is gone, and waits for their runners to save their work.
pub async fn cancel(
    link: &Link,
    home: &Home,
    run: &str,
    calls: &[CallId],
    why: Cancel,
) -> Result<()> {
    let settled = async |id: String| {
        let _ = tokio::time::timeout(CANCEL_PATIENCE[1], link.ended(&id)).await;
        link.standing(&id).await
    };
    let ending = calls.iter().map(async |call| {
        let dir = CallDir(home.call(run, call));
        let Some(mut record) = Record::read(&dir) else {
            return Ok(());
        };
        link.withdraw(&record.id(), Some(why)).await?;
        match settled(record.id()).await? {
            Standing::Answered(_) => return Ok(()),
            Standing::Lost(Some(runner)) => record.place_with(&runner),
            Standing::Taken(beat) => record.place_with(&beat.runner),
            _ => {}
        }
        // The delivery is over, but its runner may still be at work.
        let Some(runner) = record.runner.clone() else {
            return Ok(());
        };
        let message = record.next_delivery(&dir, Some(why))?;
        link.send(&runner.inbox, &record.id(), &message, CANCEL_PATIENCE[0])
            .await?;
        match settled(record.id()).await? {
            Standing::Answered(_) => Ok(()),
            _ => Err(unreachable(format!(
                "call {call} may still be running: the runner {} does not answer",
                runner.name
            ))
            .help("try again when it is back; `flow stop` marks the run as stopped meanwhile")),
        }
    });
    join_all(ending).await.into_iter().collect()
}

/// Tells each runner that has had any of the run's calls to clear up. One that does not hear it does so after some days.
pub async fn bid_farewell(link: &Link, home: &Home, run: &str) {
    let calls = home
        .run(run)
        .join("calls")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let records: Vec<_> = calls
        .filter_map(|entry| Record::read(&CallDir(entry.path())))
        .collect();
    let Some(last_call) = records.iter().map(|record| record.ticket.call).max() else {
        return;
    };
    let farewell = Message::Farewell {
        run: run.to_owned(),
        last_call,
    };
    let runners: BTreeSet<_> = records.iter().flat_map(|record| &record.takers).collect();
    let bid = async |runner: &RunnerId| {
        let _ = link
            .send(
                &runner.inbox,
                &fresh_id("flow-farewell"),
                &farewell,
                FAREWELL_PATIENCE,
            )
            .await;
    };
    join_all(runners.into_iter().map(bid)).await;
}

/// Removes those of the run's refs on the remote that `is_spent`.
pub async fn remove_refs(
    repo: &Repo,
    address: &str,
    run: &str,
    is_spent: impl Fn(&str) -> bool,
) -> Result<()> {
    let removing = async {
        let found = repo
            .refs_at(address, format!("refs/flow/{run}/call.*"))
            .await?;
        let spent: Vec<_> = found
            .iter()
            .filter(|(name, _)| is_spent(name))
            .map(|(name, _)| format!(":{name}"))
            .collect();
        for refs in spent.chunks(REFS_IN_A_PUSH) {
            repo.send(address, refs).await?;
        }
        Ok(())
    };
    removing.await.map_err(|error| {
        unusable(
            &format!("remove refs/flow/{run}/call.* from"),
            address,
            error,
        )
    })
}
