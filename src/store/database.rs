//! The SQLite file that all runs share.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::{Event, Record, RunStatus, StepKey};
use super::path::UnitPath;
use super::state::RunState;
use super::swarm::SwarmEvent;
use crate::error::{Error, OnPath, Result};
use crate::keeper::Cancel;
use crate::machine::Home;
use crate::runner::{CallId, Role};

const FORMAT_VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(60);

/// `runs` repeats a little of what the events say, so that listing runs reads no events.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, project TEXT NOT NULL, is_over INTEGER NOT NULL, summary TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS runs_by_project ON runs (project, number);
    CREATE TABLE IF NOT EXISTS events (run TEXT NOT NULL, seq INTEGER NOT NULL, at TEXT NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, seq));
    CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, body TEXT NOT NULL);
";

pub struct Store {
    connection: Connection,
    is_synchronous: Cell<bool>,
}

#[derive(Clone, Debug)]
pub struct RunRow {
    pub id: String,
    pub project: PathBuf,
    /// None if it cannot be read.
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub workflow: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub pid: Option<u32>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub branch: Option<String>,
    pub calls: u32,
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u32,
}

impl Summary {
    pub fn of(state: &RunState) -> Self {
        Self {
            workflow: state.origin.workflow.clone(),
            status: state.status(),
            reason: state
                .ending
                .as_ref()
                .and_then(|ending| ending.reason.clone()),
            pid: state.pid,
            started_at: state.started_at,
            ended_at: state.ended_at,
            branch: state.branch.as_ref().map(|(name, _)| name.clone()),
            calls: state.agent_calls,
            cost_usd: state.usage.cost_usd,
            unpriced_calls: state.unpriced_calls,
        }
    }
}

/// What another process asks of a live engine, which alone writes its run's events.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Stop,
    Kill,
    KillCall(CallId, Cancel),
    Answer(StepKey, Value),
    /// From `flow tasks`.
    Tasks(UnitPath, SwarmEvent),
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::new(format!("cannot write to the journal: {error}")))
}

/// Only a power cut can lose an event that does not wait for the disk. These are followed by one that does, before any program
/// starts, and nothing that was paid for rests on them: at worst a command that had just ended runs again.
fn may_skip_sync(state: &RunState, event: &Event) -> bool {
    match event {
        Event::PhaseStarted { .. } | Event::CallOpened { .. } | Event::PhaseEnded { .. } => true,
        Event::CallEnded { id, .. } => state
            .calls
            .get(id)
            .is_some_and(|call| call.request.role == Role::Command && call.request.queue.is_none()),
        _ => false,
    }
}

fn text(value: ValueRef<'_>) -> &str {
    value.as_str().unwrap_or_default()
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.journal();
        let unusable = |error: rusqlite::Error| {
            let error = Error::new(format!(
                "cannot open the journal {}: {error}",
                path.display()
            ));
            error.help("if it is damaged, move it aside; every run's work stays in its repository, under refs/flow/")
        };
        // The state folder may be one that the user made, and others can read.
        if !path.exists() {
            File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
                .on("make", &path)?;
        }
        let connection = Connection::open(&path).map_err(unusable)?;
        connection.busy_timeout(PATIENCE)?;
        let version: u32 = connection
            .pragma_query_value(None, "user_version", |row| row.get(0))
            .map_err(unusable)?;
        if version > FORMAT_VERSION {
            let message = format!(
                "{} has format version {version}, and this flow reads up to {FORMAT_VERSION}",
                path.display()
            );
            return Err(Error::usage(message).help(
                "it was written by a newer flow: upgrade, or set FLOW_HOME to another folder",
            ));
        }
        if version == 0 {
            create_tables(&connection).map_err(unusable)?;
        }
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(Self {
            connection,
            is_synchronous: true.into(),
        })
    }

    /// The log is written in order, so a durable transaction makes all before it durable too.
    fn begin(&self, is_durable: bool) -> Result<Transaction<'_>> {
        if self.is_synchronous.get() != is_durable {
            self.connection.pragma_update(
                None,
                "synchronous",
                if is_durable { "FULL" } else { "NORMAL" },
            )?;
            self.is_synchronous.set(is_durable);
        }
        Ok(Transaction::new_unchecked(
            &self.connection,
            TransactionBehavior::Immediate,
        )?)
    }

    /// `state` has had the record applied. Its row is written only if `with_row`.
    pub(super) fn append(&self, state: &RunState, record: &Record, with_row: bool) -> Result<()> {
        let transaction = self.begin(!may_skip_sync(state, &record.event))?;
        let event = params![
            state.id,
            record.seq as i64,
            record.at.to_string(),
            to_json(&record.event)?
        ];
        transaction
            .prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
            .execute(event)?;
        if with_row {
            let is_over = state.status().is_over();
            let row = params![
                state.id,
                state.origin.project.to_string_lossy(),
                is_over,
                to_json(&Summary::of(state))?
            ];
            let upsert = "INSERT INTO runs (id, project, is_over, summary) VALUES (?1, ?2, ?3, ?4)
                          ON CONFLICT (id) DO UPDATE SET is_over = ?3, summary = ?4";
            transaction.prepare_cached(upsert)?.execute(row)?;
        }
        Ok(transaction.commit()?)
    }

    /// Goes through a run's events after `seq`.
    pub fn read(&self, run: &str, mut seq: u64, mut each: impl FnMut(Record)) -> Result<()> {
        let mut query = self.connection.prepare_cached(
            "SELECT seq, at, event FROM events WHERE run = ? AND seq > ? ORDER BY seq",
        )?;
        let mut rows = query.query(params![run, seq as i64])?;
        while let Some(row) = rows.next()? {
            seq += 1;
            let damaged = |why: &dyn std::fmt::Display| {
                Error::new(format!("run {run} is damaged: event {seq} cannot be read ({why})"))
                    .help(format!("its work is still under refs/flow/{run}/ in its repository; `flow cleanup {run} --force` forgets it"))
            };
            if row.get::<_, i64>(0)? as u64 != seq {
                return Err(damaged(&"it is missing"));
            }
            let at = text(row.get_ref(1)?)
                .parse()
                .map_err(|error: jiff::Error| damaged(&error))?;
            let mut json = serde_json::Deserializer::from_str(text(row.get_ref(2)?));
            // An output may be nested as deeply as JSON is ever read, and the event around it adds to that.
            json.disable_recursion_limit();
            each(Record {
                seq,
                at,
                event: Event::deserialize(&mut json).map_err(|error| damaged(&error))?,
            });
        }
        Ok(())
    }

    pub fn last_seq(&self, run: &str) -> Result<u64> {
        let mut query = self
            .connection
            .prepare_cached("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?")?;
        Ok(query.query_row([run], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Changes whenever another process writes to the journal.
    pub fn version(&self) -> Result<i64> {
        Ok(self
            .connection
            .pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    pub fn load(&self, run: &str) -> Result<RunState> {
        let mut state = RunState::new(run);
        self.catch_up(&mut state)?;
        if state.seq == 0 {
            return Err(Error::new(format!(
                "run {run} is damaged: it has no events"
            )));
        }
        Ok(state)
    }

    pub fn catch_up(&self, state: &mut RunState) -> Result<()> {
        self.read(&state.id.clone(), state.seq, |record| state.apply(&record))
    }

    /// Latest first.
    pub fn runs(&self, project: Option<&Path>, limit: Option<u32>) -> Result<Vec<RunRow>> {
        let limit = limit.map_or(-1, i64::from);
        match project {
            Some(project) => self.rows(
                "project = ? ORDER BY number DESC LIMIT ?",
                params![project.to_string_lossy(), limit],
            ),
            None => self.rows("1 ORDER BY number DESC LIMIT ?", params![limit]),
        }
    }

    /// Those that are running, waiting or crashed.
    pub fn unfinished_runs(&self) -> Result<Vec<RunRow>> {
        self.rows("NOT is_over ORDER BY number DESC", params![])
    }

    pub fn runs_starting_with(&self, prefix: &str) -> Result<Vec<RunRow>> {
        self.rows(
            "substr(id, 1, length(?1)) = ?1 ORDER BY number DESC",
            params![prefix],
        )
    }

    fn rows(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<RunRow>> {
        let mut query = self.connection.prepare(&format!(
            "SELECT id, project, summary FROM runs WHERE {condition}"
        ))?;
        let rows = query.query_map(values, |row| {
            let summary = serde_json::from_str(text(row.get_ref(2)?)).ok();
            Ok(RunRow {
                id: text(row.get_ref(0)?).to_owned(),
                project: text(row.get_ref(1)?).into(),
                summary,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn forget(&self, run: &str) -> Result<()> {
        let transaction = self.begin(true)?;
        for statement in [
            "DELETE FROM events WHERE run = ?",
            "DELETE FROM orders WHERE run = ?",
            "DELETE FROM runs WHERE id = ?",
        ] {
            transaction.execute(statement, [run])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn send(&self, run: &str, order: &Order) -> Result<()> {
        self.connection.execute(
            "INSERT INTO orders (run, body) VALUES (?, ?)",
            params![run, to_json(order)?],
        )?;
        Ok(())
    }

    pub fn has_orders(&self, run: &str) -> Result<bool> {
        Ok(self
            .connection
            .prepare_cached("SELECT 1 FROM orders WHERE run = ?")?
            .exists([run])?)
    }

    pub fn take_orders(&self, run: &str) -> Result<Vec<Order>> {
        // Looking first keeps an idle engine from taking the write lock ten times a second.
        if !self.has_orders(run)? {
            return Ok(Vec::new());
        }
        let mut delete = self
            .connection
            .prepare_cached("DELETE FROM orders WHERE run = ? RETURNING body")?;
        let bodies: Vec<String> = delete
            .query_map([run], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(bodies
            .iter()
            .filter_map(|body| serde_json::from_str(body).ok())
            .collect())
    }
}

fn create_tables(connection: &Connection) -> rusqlite::Result<()> {
    let began = std::time::Instant::now();
    // SQLite does not wait for this lock by itself, and two first runs may start together.
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || began.elapsed() > PATIENCE
        {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
    }
    connection.execute_batch(&format!(
        "BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
    ))
}
