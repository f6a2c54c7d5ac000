//! What a run spent, by model and role.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Model, Role};
use crate::store::RunState;
use crate::store::figures::Calls;

#[derive(Serialize)]
pub(super) struct SpendingRow {
    /// None for commands and checks.
    pub model: Option<Model>,
    pub role: Role,
    #[serde(flatten)]
    pub calls: Calls,
    /// In and out. None if no call reported any.
    pub tokens: Option<u64>,
    /// The sum over its calls, which may have run side by side.
    pub seconds: f64,
}

/// The dearest comes first, and equals go by their role. A call that has not ended is timed up to `end`.
pub(super) fn by_model_and_role(state: &RunState, end: Timestamp) -> Vec<SpendingRow> {
    let mut rows = IndexMap::new();
    for call in state.calls.values().filter(|call| call.may_have_run()) {
        let model = call.request.work.model();
        let role = call.request.role;
        let row = rows.entry((model, role)).or_insert_with(|| SpendingRow {
            model: model.cloned(),
            role,
            calls: Calls::default(),
            tokens: None,
            seconds: 0.0,
        });
        row.calls.count(call);
        let usage = call.outcome.as_ref().map(|outcome| outcome.usage);
        if let Some(usage) = usage.filter(|usage| usage.has_tokens()) {
            row.tokens = Some(usage.tokens().saturating_add(row.tokens.unwrap_or(0)));
        }
        if let Some(start) = call.started_at {
            let time = call.ended_at.unwrap_or(end).duration_since(start);
            row.seconds += time.as_secs_f64().max(0.0);
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    let cost = |row: &SpendingRow| row.calls.cost.cost_usd.unwrap_or(0.0);
    rows.sort_by_cached_key(|row| (row.role as u8, row.model.as_ref().map(Model::to_string)));
    rows.sort_by(|one, other| cost(other).total_cmp(&cost(one)));
    rows
}
