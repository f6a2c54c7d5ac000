//! The page of review panels, seat by seat, with the calls that were made for each seat.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Page;
use super::calls::CallRow;
use crate::base::text;
use crate::model::{
    FailureKind, Finding, FindingState, PanelVerdict, Role, SeatTerms, UnitPath, Verdict,
};
use crate::store::{CallState, PanelRecord, RunState};
use crate::view::board::RunView;
use crate::view::format::printable_excerpt;
use crate::view::model_or_role;
use crate::view::status::CallStatus;
use crate::view::unit::distinct_label;

const PANELS_ON_A_PAGE: usize = 30;
/// The most that is shown of a seat's summary, or of one finding.
const MAX_COMMENT_BYTES: usize = 32 << 10;

#[derive(Serialize)]
pub struct Panel {
    phase: String,
    path: UnitPath,
    label: String,
    round: u32,
    /// None until the panel has reached its verdict.
    verdict: Option<PanelVerdict>,
    /// Whether it is still to reach its verdict, with an engine at work on that.
    is_sitting: bool,
    /// Why the verdict is what it is, a sentence each.
    reasons: Vec<String>,
    seats: Vec<Seat>,
}

#[derive(Default, Serialize)]
struct Seat {
    verdict: Option<Verdict>,
    status: SeatStatus,
    model: String,
    #[serde(flatten)]
    terms: SeatTerms,
    /// For a seat that gave no verdict, it says why.
    summary: String,
    findings: Vec<MarkedFinding>,
    calls: Vec<CallRow>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum SeatStatus {
    #[default]
    NotAsked,
    Queued,
    Running,
    /// Its call has ended, and there is no engine to read the reply.
    Ended,
    /// It has replied, and the panel has yet to count its verdict.
    Replied,
    Cancelled,
    Failed,
    /// It has replied, with nothing that counts as a verdict.
    NoVerdict,
    Approved,
    AsksForChanges,
}

#[derive(Serialize)]
pub struct MarkedFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// What the author has said of it.
    mark: Option<FindingState>,
}

/// The reviewers' calls that led, or will lead, to one verdict.
pub(super) struct PanelCalls<'a> {
    path: &'a UnitPath,
    round: u32,
    pub calls: Vec<&'a CallState>,
    /// The journal's record of the verdict, once there is one.
    pub record: Option<&'a PanelRecord>,
}

/// One page of a run's panels. Page 0 holds the latest.
pub fn panels(run: &RunView, page: usize) -> Page<Panel> {
    Page::from_end(group_calls_by_panel(run.state), PANELS_ON_A_PAGE, page)
        .map(|calls| panel(run, calls))
}

/// Gives each reviewer's call to the first verdict after it that has the same path and round.
///
/// The path and round alone are not enough, since a resume can review the same round again.
pub(super) fn group_calls_by_panel(state: &RunState) -> Vec<PanelCalls<'_>> {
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
    let has_verdict = panel.record.is_some();
    for call in panel.calls {
        let index = seat_index(call);
        if index >= seats.len() {
            seats.resize_with(index + 1, Seat::default);
        }
        let seat = &mut seats[index];
        if !has_verdict {
            seat.model = model_or_role(call);
        }
        if seat.verdict.is_none() {
            seat.status = status_by_last_call(run, call, has_verdict);
        }
        seat.calls.push(CallRow::of(run, call));
    }
    Panel {
        phase: panel.path.public(),
        path: panel.path.clone(),
        label: distinct_label(run.state, panel.path),
        round: panel.round,
        verdict: panel.record.map(|record| record.review.verdict),
        is_sitting: !has_verdict && run.has_engine() && run.state.conclusion(panel.path).is_none(),
        reasons: panel.record.map(reasons).unwrap_or_default(),
        seats,
    }
}

/// The status of a seat for which no verdict is on record.
fn status_by_last_call(run: &RunView, call: &CallState, is_panel_over: bool) -> SeatStatus {
    let is_cancelled = matches!(
        call.failure_kind(),
        Some(FailureKind::Killed | FailureKind::Cancelled | FailureKind::Interrupted)
    );
    match run.call_status(call) {
        CallStatus::Queued => SeatStatus::Queued,
        CallStatus::Running => SeatStatus::Running,
        CallStatus::Ended => SeatStatus::Ended,
        CallStatus::Failed if is_cancelled => SeatStatus::Cancelled,
        CallStatus::Failed => SeatStatus::Failed,
        CallStatus::Succeeded if is_panel_over => SeatStatus::NoVerdict,
        CallStatus::Succeeded => SeatStatus::Replied,
    }
}

fn reasons(record: &PanelRecord) -> Vec<String> {
    let review = &record.review;
    let approvals = text::count(review.approvals as usize, "approval");
    let Some(terms) = &record.terms else {
        return vec![format!("It had {approvals}.")];
    };
    let mut sentences = vec![format!(
        "It had {approvals}, and its quorum is {}.",
        terms.quorum
    )];
    if terms.cross_lineage {
        sentences.push("Models of one lineage count once.".to_owned());
    }
    if let Some(severity) = terms.blocked_on {
        sentences.push(format!(
            "A finding that is {severity} or worse blocks the work."
        ));
    }
    for (seat, seat_terms) in review.seats.iter().zip(&terms.seats) {
        if seat_terms.required && seat.verdict != Some(Verdict::Approve) {
            let verdict = seat.describe_verdict();
            sentences.push(format!("{} is required, and {verdict}.", seat.model));
        }
    }
    match review.verdict {
        PanelVerdict::Inconclusive => {
            sentences.push("The seats that gave no verdict could have approved it.".to_owned());
        }
        PanelVerdict::Approved if review.has_objections() => {
            sentences.push("The seats that asked for changes were outvoted.".to_owned());
        }
        PanelVerdict::Approved | PanelVerdict::Rejected => {}
    }
    sentences
}

/// The seats of a panel that has reached its verdict, each with its findings but not yet its calls.
fn recorded_seats(record: &PanelRecord) -> Vec<Seat> {
    let review = &record.review;
    let mut remaining_findings = marked_findings(record);
    let mut seats = Vec::new();
    for (index, seat) in review.seats.iter().enumerate() {
        let objects = seat.verdict == Some(Verdict::RequestChanges);
        let is_last = index + 1 == review.seats.len();
        let finding_count = match record.findings_by_seat.get(index) {
            Some(&count) => count,
            // If the journal does not say whose the findings are, they all go under the first
            // seat that objects, or else under the last seat.
            None if objects || is_last => usize::MAX,
            None => 0,
        };
        let terms = record.terms.as_ref().and_then(|it| it.seats.get(index));
        seats.push(Seat {
            verdict: seat.verdict,
            status: match seat.verdict {
                Some(Verdict::Approve) => SeatStatus::Approved,
                Some(Verdict::RequestChanges) => SeatStatus::AsksForChanges,
                None => SeatStatus::NotAsked,
            },
            model: seat.model.to_string(),
            terms: terms.cloned().unwrap_or_default(),
            summary: printable_excerpt(&seat.summary, MAX_COMMENT_BYTES),
            findings: remaining_findings.by_ref().take(finding_count).collect(),
            calls: Vec::new(),
        });
    }
    seats
}

pub(super) fn marked_findings(record: &PanelRecord) -> impl Iterator<Item = MarkedFinding> {
    let findings = record.review.findings.iter().enumerate();
    findings.map(|(index, finding)| MarkedFinding {
        finding: Finding {
            message: printable_excerpt(&finding.message, MAX_COMMENT_BYTES),
            ..finding.clone()
        },
        mark: record.marks.get(&index).copied(),
    })
}

/// The seat of a reviewer's call. The name under which it holds its worktree ends in `/seat[N]`.
fn seat_index(call: &CallState) -> usize {
    let holder = call.request.holder.as_deref().unwrap_or_default();
    match holder.rsplit_once("/seat[") {
        Some((_, number)) => number.trim_end_matches(']').parse().unwrap_or(0),
        None => 0,
    }
}
