//! The SQLite file that all runs share.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::figures::forget_figures;
use super::orders::forget_orders;
use super::secrets::{forget_secrets, mask_event, note_secrets, secrets_in};
use super::state::RunState;
use crate::base::error::{Error, OnPath, Result};
use crate::base::masking::Masker;
use crate::machine::Home;
use crate::model::{Event, Record, Role, RunSummary};

const FORMAT_VERSION: u32 = 1;
const MAX_WAIT_FOR_LOCK: Duration = Duration::from_secs(60);

/// The tables of the journal. `runs` repeats a little of what the events say, so that listing runs
/// reads no events.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, \
        project TEXT NOT NULL, is_over INTEGER NOT NULL, summary TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS runs_by_project ON runs (project, number);
    CREATE TABLE IF NOT EXISTS events (run TEXT NOT NULL, seq INTEGER NOT NULL, \
        at TEXT NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, seq));
    CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY AUTOINCREMENT, \
        run TEXT NOT NULL, body TEXT NOT NULL);
";

/// A connection to the journal's database.
pub struct Store {
    pub(super) connection: Connection,
    /// Whether the connection is set to wait for the disk at each commit.
    is_synchronous: Cell<bool>,
}

/// A run as it is listed, which takes none of its events.
#[derive(Clone, Debug)]
pub struct RunRow {
    pub id: String,
    pub project: PathBuf,
    /// The run's summary. None if what is stored cannot be read.
    pub summary: Option<RunSummary>,
}

impl RunSummary {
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

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::caused_by("cannot write to the journal", error))
}

/// Whether `event` may be committed without waiting for the disk.
///
/// Only a power cut can lose such an event. Each of these is followed by one that does wait before
/// any program starts, and nothing that was paid for rests on them: at worst a command that had
/// just ended runs again.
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

/// The text in a column, or nothing if the column holds another type.
pub(super) fn text(value: ValueRef<'_>) -> &str {
    value.as_str().unwrap_or_default()
}

fn help_for_unopened_journal(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        // SQLite reports an I/O error when it has no room for the files that it keeps beside the journal.
        Some(rusqlite::ErrorCode::DiskFull | rusqlite::ErrorCode::SystemIoFailure) => {
            "if its disk is full, free some space and try again"
        }
        _ => {
            "if it is damaged, move it aside; every run's work stays in its repository, under refs/flow/"
        }
    }
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.journal();
        let unusable = |error: rusqlite::Error| {
            let help = help_for_unopened_journal(&error);
            Error::caused_by(format!("cannot open the journal {}", path.display()), error)
                .help(help)
        };
        // The file is made private, since the user may have made a state folder that others read.
        if !path.exists() {
            File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
                .on("make", &path)?;
        }
        let connection = Connection::open(&path).map_err(unusable)?;
        connection.busy_timeout(MAX_WAIT_FOR_LOCK)?;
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

    /// An empty database that has no file.
    #[cfg(test)]
    pub fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(TABLES)?;
        Ok(Self {
            connection,
            is_synchronous: true.into(),
        })
    }

    /// Begins a transaction that writes. A durable one waits for the disk when it commits. SQLite's
    /// log is written in order, so that makes all earlier transactions durable too.
    pub(super) fn begin(&self, is_durable: bool) -> Result<Transaction<'_>> {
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

    /// Stores a record, which has already been applied to `state`, and the run's `summary` if that
    /// has changed. It says whether the record holds any of the secrets that `masker` knows.
    pub(super) fn append(
        &self,
        state: &RunState,
        record: &Record,
        summary: Option<&RunSummary>,
        masker: &Masker,
    ) -> Result<bool> {
        let transaction = self.begin(!may_skip_sync(state, &record.event))?;
        let json = to_json(&record.event)?;
        let secrets = secrets_in(&json, masker);
        note_secrets(&transaction, &state.id, &secrets)?;
        let event = params![state.id, record.seq as i64, record.at.to_string(), json];
        transaction
            .prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
            .execute(event)?;
        if let Some(summary) = summary {
            let is_over = state.status().is_over();
            let row = params![
                state.id,
                state.origin.project.to_string_lossy(),
                is_over,
                to_json(summary)?
            ];
            let upsert = "INSERT INTO runs (id, project, is_over, summary) VALUES (?1, ?2, ?3, ?4)
                          ON CONFLICT (id) DO UPDATE SET is_over = ?3, summary = ?4";
            transaction.prepare_cached(upsert)?.execute(row)?;
        }
        transaction.commit()?;
        Ok(!secrets.is_empty())
    }

    /// Calls `each` with each of a run's events after number `seq`, in order, with its secrets
    /// masked.
    pub fn read(&self, run: &str, seq: u64, each: impl FnMut(Record)) -> Result<()> {
        // An event and its secrets are stored together, so none after this one is read.
        let last_seq = self.last_seq(run)?;
        let masker = Masker::new(self.secrets_of(run)?);
        self.read_through(&masker, run, seq, last_seq, each)
    }

    fn read_through(
        &self,
        masker: &Masker,
        run: &str,
        mut seq: u64,
        last_seq: u64,
        mut each: impl FnMut(Record),
    ) -> Result<()> {
        let mut query = self.connection.prepare_cached(
            "SELECT seq, at, event FROM events WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq",
        )?;
        let mut rows = query.query(params![run, seq as i64, last_seq as i64])?;
        while let Some(row) = rows.next()? {
            seq += 1;
            if row.get::<_, i64>(0)? as u64 != seq {
                return Err(unreadable_event(run, seq, "it is missing"));
            }
            let at = text(row.get_ref(1)?)
                .parse()
                .map_err(|error: jiff::Error| unreadable_event(run, seq, error))?;
            let event = parse_event(text(row.get_ref(2)?), masker)
                .map_err(|error| unreadable_event(run, seq, error))?;
            each(Record { seq, at, event });
        }
        Ok(())
    }

    /// Whether a run was started with `--mock`. This reads only its first event.
    pub fn is_mocked(&self, run: &str) -> Result<bool> {
        let mut is_mocked = false;
        self.read_through(&Masker::default(), run, 0, 1, |record| {
            if let Event::RunStarted { run_spec, .. } = record.event {
                is_mocked = run_spec.mock.is_some();
            }
        })?;
        Ok(is_mocked)
    }

    /// The number of a run's latest event, or 0 if it has none.
    pub fn last_seq(&self, run: &str) -> Result<u64> {
        let mut query = self
            .connection
            .prepare_cached("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?")?;
        Ok(query.query_row([run], |row| row.get::<_, i64>(0))? as u64)
    }

    /// A number that changes whenever another process writes to the journal.
    pub fn version(&self) -> Result<i64> {
        Ok(self
            .connection
            .pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// Folds all of a run's events into its state, with its secrets masked.
    pub fn load(&self, run: &str) -> Result<RunState> {
        let mut state = RunState::new(run);
        self.catch_up(&mut state)?;
        Self::require_events(state)
    }

    /// As [`load`](Self::load), with nothing masked. It is for going on with the run, and never for
    /// showing it.
    pub fn load_whole(&self, run: &str) -> Result<RunState> {
        let mut state = RunState::new(run);
        self.catch_up_whole(&mut state)?;
        Self::require_events(state)
    }

    /// As [`catch_up`](Self::catch_up), for a state from [`load_whole`](Self::load_whole).
    pub fn catch_up_whole(&self, state: &mut RunState) -> Result<()> {
        let run = state.id.clone();
        let seq = state.seq;
        let apply = |record| state.apply(&record);
        self.read_through(&Masker::default(), &run, seq, self.last_seq(&run)?, apply)
    }

    fn require_events(state: RunState) -> Result<RunState> {
        let run = &state.id;
        if state.seq == 0 {
            return Err(Error::new(format!(
                "run {run} is damaged: it has no events"
            )));
        }
        Ok(state)
    }

    /// Applies the events that have been stored since `state` was last brought up to date.
    pub fn catch_up(&self, state: &mut RunState) -> Result<()> {
        self.read(&state.id.clone(), state.seq, |record| state.apply(&record))
    }

    /// The runs of one project, or of all, latest first.
    pub fn runs(&self, project: Option<&Path>, limit: Option<u32>) -> Result<Vec<RunRow>> {
        // To SQLite, a negative limit is no limit.
        let limit = limit.map_or(-1, i64::from);
        match project {
            Some(project) => self.rows(
                "project = ? ORDER BY number DESC LIMIT ?",
                params![project.to_string_lossy(), limit],
            ),
            None => self.rows("1 ORDER BY number DESC LIMIT ?", params![limit]),
        }
    }

    /// The runs that are running, waiting or crashed, latest first.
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

    /// Deletes everything that the journal holds of a run.
    pub fn forget(&self, run: &str) -> Result<()> {
        let transaction = self.begin(true)?;
        for statement in [
            "DELETE FROM events WHERE run = ?",
            "DELETE FROM runs WHERE id = ?",
        ] {
            transaction.execute(statement, [run])?;
        }
        forget_orders(&transaction, run)?;
        forget_secrets(&transaction, run)?;
        forget_figures(&transaction, run)?;
        Ok(transaction.commit()?)
    }
}

fn parse_event(json: &str, masker: &Masker) -> serde_json::Result<Event> {
    if masker.spellings_in(json).is_empty() {
        return parse_nested(json);
    }
    let mut event: Value = parse_nested(json)?;
    mask_event(&mut event, masker);
    serde_json::from_value(event)
}

/// An output may be nested as deeply as JSON is ever read, and the event around it adds to that.
fn parse_nested<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer)
}

fn unreadable_event(run: &str, seq: u64, why: impl std::fmt::Display) -> Error {
    let message = format!("run {run} is damaged: event {seq} cannot be read ({why})");
    Error::new(message).help(format!(
        "its work is still under refs/flow/{run}/ in its repository; \
         `flow cleanup {run} --force` forgets it"
    ))
}

fn create_tables(connection: &Connection) -> rusqlite::Result<()> {
    let began = std::time::Instant::now();
    // Changing the journal mode takes a lock that SQLite does not wait for by itself, and two first
    // runs may start together.
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
            || began.elapsed() > MAX_WAIT_FOR_LOCK
        {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
    }
    connection.execute_batch(&format!(
        "BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
    ))
}
