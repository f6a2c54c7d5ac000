//! The page of review panels, seat by seat, with the calls that were made for each seat.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Page;
use super::calls::CallRow;
use crate::model::{Finding, PanelVerdict, Role, UnitPath, Verdict};
use crate::store::{CallState, PanelRecord, RunState};
use crate::view::board::RunView;
use crate::view::format::printable_excerpt;
use crate::view::model_or_role;

const PANELS_ON_A_PAGE: usize = 30;
const MAX_FINDINGS: usize = 100;
/// The most that is shown of a seat's summary, or of one finding.
const MAX_COMMENT_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub struct Panel {
    phase: String,
    round: u32,
    /// None until the panel has reached its verdict.
    verdict: Option<PanelVerdict>,
    seats: Vec<Seat>,
}

#[derive(Default, Serialize)]
struct Seat {
    verdict: Option<Verdict>,
    model: String,
    summary: String,
    findings: Vec<Finding>,
    calls: Vec<CallRow>,
}

/// The reviewers' calls that led, or will lead, to one verdict.
struct PanelCalls<'a> {
    path: &'a UnitPath,
    round: u32,
    calls: Vec<&'a CallState>,
    /// The journal's record of the verdict, once there is one.
    record: Option<&'a PanelRecord>,
}

/// One page of a run's panels. Page 0 holds the latest.
pub fn panels(run: &RunView, page: usize) -> Page<Panel> {
    Page::from_end(group_calls_by_panel(run.state), PANELS_ON_A_PAGE, page)
        .map(|calls| panel(run, calls))
}

/// Gives each reviewer's call to the first verdict after it that has the same path and round.
///
/// The path and round alone are not enough, since a resume can review the same round again.
fn group_calls_by_panel(state: &RunState) -> Vec<PanelCalls<'_>> {
    let mut records_by_round = HashMap::<_, Vec<&PanelRecord>>::new();
    for record in &state.panel_records {
        let key = (&record.path, record.round);
        records_by_round.entry(key).or_default().push(record);
    }
    let mut panels = IndexMap::new();
    for call in state.calls.values() {
        if call.request.role != Role::Reviewer {
            continue;
        }
        let path = &call.path;
        let round = call.request.round;
        let mut records = records_by_round.get(&(path, round)).into_iter().flatten();
        let record = records.find(|record| record.seq > call.seq).copied();
        let key = (path, round, record.map(|record| record.seq));
        let panel = panels.entry(key).or_insert_with(|| PanelCalls {
            path,
            round,
            calls: Vec::new(),
            record,
        });
        panel.calls.push(call);
    }
    panels.into_values().collect()
}

fn panel(run: &RunView, panel: PanelCalls) -> Panel {
    let mut seats = panel.record.map(recorded_seats).unwrap_or_default();
    for call in panel.calls {
        let index = seat_index(call);
        if index >= seats.len() {
            seats.resize_with(index + 1, Seat::default);
        }
        if panel.record.is_none() {
            seats[index].model = model_or_role(call);
        }
        seats[index].calls.push(CallRow::of(run, call));
    }
    Panel {
        phase: panel.path.public(),
        round: panel.round,
        verdict: panel.record.map(|record| record.review.verdict),
        seats,
    }
}

/// The seats of a panel that has reached its verdict, each with its findings but not yet its calls.
fn recorded_seats(record: &PanelRecord) -> Vec<Seat> {
    let review = &record.review;
    let mut remaining_findings = &review.findings[..];
    let mut seats = Vec::new();
    for (index, seat) in review.seats.iter().enumerate() {
        let objects = seat.verdict == Some(Verdict::RequestChanges);
        let is_last = index + 1 == review.seats.len();
        let finding_count = match record.findings_by_seat.get(index) {
            Some(&count) => count.min(remaining_findings.len()),
            // If the journal does not say whose the findings are, they all go under the first
            // seat that objects, or else under the last seat.
            None if objects || is_last => remaining_findings.len(),
            None => 0,
        };
        let (findings, rest) = remaining_findings.split_at(finding_count);
        remaining_findings = rest;
        seats.push(Seat {
            verdict: seat.verdict,
            model: seat.model.to_string(),
            summary: printable_excerpt(&seat.summary, MAX_COMMENT_BYTES),
            findings: findings.iter().take(MAX_FINDINGS).map(abridged).collect(),
            calls: Vec::new(),
        });
    }
    seats
}

fn abridged(finding: &Finding) -> Finding {
    Finding {
        message: printable_excerpt(&finding.message, MAX_COMMENT_BYTES),
        ..finding.clone()
    }
}

/// The seat of a reviewer's call. The name under which it holds its worktree ends in `/seat[N]`.
fn seat_index(call: &CallState) -> usize {
    let holder = call.request.holder.as_deref().unwrap_or_default();
    match holder.rsplit_once("/seat[") {
        Some((_, number)) => number.trim_end_matches(']').parse().unwrap_or(0),
        None => 0,
    }
}
