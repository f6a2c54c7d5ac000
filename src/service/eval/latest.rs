//! Finds a project's evals, and the one that a command means.

use super::folder::{EvalFolder, is_eval_id};
use crate::base::error::{Error, Result};
use crate::model::eval::Eval;
use crate::service::{Runs, Service};
use crate::view::eval::EvalResults;

#[derive(Default)]
pub(super) struct StoredEvals {
    /// The one that was last started or resumed comes first.
    pub evals: Vec<(EvalFolder, Eval)>,
    /// An error for each eval, of any project, that cannot be read.
    pub damaged: Vec<Error>,
}

impl Service {
    pub(super) fn stored_evals(&self) -> StoredEvals {
        let mut stored = StoredEvals::default();
        for folder in EvalFolder::all(&self.home) {
            match folder.load() {
                Ok(eval) if eval.project == self.project.root => stored.evals.push((folder, eval)),
                Ok(_) => {}
                Err(error) => stored.damaged.push(error),
            }
        }
        stored
            .evals
            .sort_by_key(|(_, eval)| std::cmp::Reverse(eval.taken_up_at));
        stored
    }

    /// The results of the project's evals, latest first, and why each other eval cannot be read.
    pub fn all_eval_results(&self) -> (Vec<EvalResults>, Vec<Error>) {
        let StoredEvals { evals, mut damaged } = self.stored_evals();
        let mut all = Vec::new();
        for (folder, _) in evals {
            match folder.results() {
                Ok(results) => all.push(results),
                Err(error) => damaged.push(error),
            }
        }
        (all, damaged)
    }

    /// The eval that `flow resume` or `flow report` means by its argument, if it means one.
    ///
    /// With no argument that is the project's latest eval, unless its latest run has been at work
    /// since that eval was started or resumed.
    pub fn eval_meant_by(&self, written: Option<&str>) -> Result<Option<EvalFolder>> {
        match written {
            Some(id) if is_eval_id(id) => return EvalFolder::find(&self.home, id).map(Some),
            Some(_) => return Ok(None),
            None => {}
        }
        let Some((folder, eval)) = self.stored_evals().evals.into_iter().next() else {
            return Ok(None);
        };
        let store = Runs::open(&self.home)?.store;
        let latest_row = store.runs(Some(&self.project.root), Some(1))?.pop();
        let latest_run = latest_row.and_then(|row| store.load(&row.id).ok());
        let is_run_later = latest_run.is_some_and(|run| run.last_event_at > eval.taken_up_at);
        Ok((!is_run_later).then_some(folder))
    }
}
