//! The tables that keep what `flow stats` has worked out. They can be dropped at any time, and are
//! then made again. Releases that lack them ignore them, so they need no new format version.

use std::collections::HashMap;

use rusqlite::params;

use super::RunFigures;
use crate::base::error::{Error, Result};
use crate::store::database::{text, to_json};
use crate::store::{RunRow, Store};

/// Raise this when a figure is added or is counted differently, to have all worked out again.
const VERSION: u32 = 1;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS run_figures
    (run TEXT PRIMARY KEY, version INTEGER NOT NULL, seq INTEGER NOT NULL, figures TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS patch_ids (change TEXT PRIMARY KEY, id TEXT NOT NULL);
";

/// The figures of the runs that have had no event since those were worked out.
const CURRENT_FIGURES: &str = "
    SELECT run, figures FROM run_figures WHERE version = ?
    AND seq = (SELECT max(seq) FROM events WHERE events.run = run_figures.run)
";

#[derive(Default)]
pub struct FiguresOfRuns {
    pub runs: Vec<(RunRow, RunFigures)>,
    /// An error for each run whose events cannot be read.
    pub damaged: Vec<Error>,
}

impl Store {
    /// The figures of these runs, in their order.
    pub fn figures_of(&self, rows: Vec<RunRow>) -> FiguresOfRuns {
        // Before the first use there is no table.
        let mut kept = self.pairs(CURRENT_FIGURES, [VERSION]).unwrap_or_default();
        let mut found = FiguresOfRuns::default();
        let mut new = Vec::new();
        for row in rows {
            let kept_json = kept.remove(&row.id);
            if let Some(figures) = kept_json.and_then(|json| serde_json::from_str(&json).ok()) {
                found.runs.push((row, figures));
                continue;
            }
            match self.load(&row.id) {
                Ok(state) => {
                    let figures = RunFigures::of(&state);
                    new.push((state.id, state.seq, figures.clone()));
                    found.runs.push((row, figures));
                }
                Err(error) => found.damaged.push(error),
            }
        }
        // On a full disk the figures are still right, and only slower to get.
        let _ = self.keep_figures(&new);
        found
    }

    fn keep_figures(&self, new: &[(String, u64, RunFigures)]) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let transaction = self.begin(false)?;
        transaction.execute_batch(TABLES)?;
        for (run, seq, figures) in new {
            transaction
                .prepare_cached("INSERT OR REPLACE INTO run_figures VALUES (?, ?, ?, ?)")?
                .execute(params![run, VERSION, *seq as i64, to_json(figures)?])?;
        }
        Ok(transaction.commit()?)
    }

    /// git's patch id for each change that has had one worked out, by the change's name.
    pub fn patch_ids(&self) -> HashMap<String, String> {
        let all = "SELECT change, id FROM patch_ids";
        self.pairs(all, []).unwrap_or_default()
    }

    pub fn keep_patch_ids(&self, new: &[(String, String)]) -> Result<()> {
        let transaction = self.begin(false)?;
        transaction.execute_batch(TABLES)?;
        for (change, id) in new {
            transaction
                .prepare_cached("INSERT OR REPLACE INTO patch_ids VALUES (?, ?)")?
                .execute([change, id])?;
        }
        Ok(transaction.commit()?)
    }

    fn pairs(&self, query: &str, values: impl rusqlite::Params) -> Result<HashMap<String, String>> {
        let mut query = self.connection.prepare(query)?;
        let rows = query.query_map(values, |row| {
            let key = text(row.get_ref(0)?).to_owned();
            Ok((key, text(row.get_ref(1)?).to_owned()))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

pub(in crate::store) fn forget_figures(connection: &rusqlite::Connection, run: &str) -> Result<()> {
    connection.execute_batch(TABLES)?;
    connection.execute("DELETE FROM run_figures WHERE run = ?", [run])?;
    Ok(())
}
