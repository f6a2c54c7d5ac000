//! Review panels, seat by seat, with the calls that each seat went through.

use std::collections::HashMap;

use serde::Serialize;

use super::views::CallRow;
use super::{Page, shown};
use crate::runner::Role;
use crate::store::{CallState, Finding, Hearing, PanelVerdict, RunState, UnitPath, Verdict};

const PANELS_ON_A_PAGE: usize = 30;
const MAX_FINDINGS: usize = 100;
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub struct Panel {
    phase: String,
    round: u32,
    /// None while it sits.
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

/// One sitting of a panel.
struct Sitting<'a> {
    path: &'a UnitPath,
    round: u32,
    calls: Vec<&'a CallState>,
    hearing: Option<&'a Hearing>,
}

/// A seat's worktree is held under a name that ends in its number.
fn seat_of(call: &CallState) -> usize {
    let holder = call.request.holder.as_deref().unwrap_or_default();
    holder
        .rsplit_once("/seat[")
        .and_then(|(_, number)| number.trim_end_matches(']').parse().ok())
        .unwrap_or(0)
}

pub fn panels(state: &RunState, page: usize) -> Page<Panel> {
    let mut hearings = HashMap::<_, Vec<&Hearing>>::new();
    state.hearings.iter().for_each(|hearing| {
        hearings
            .entry((&hearing.path, hearing.round))
            .or_default()
            .push(hearing)
    });
    let mut sittings = indexmap::IndexMap::new();
    for call in state
        .calls
        .values()
        .filter(|call| call.request.role == Role::Reviewer)
    {
        let (path, round) = (&call.path, call.request.round);
        let hearing = hearings
            .get(&(path, round))
            .into_iter()
            .flatten()
            .find(|hearing| hearing.seq > call.seq)
            .copied();
        let sitting = sittings.entry((path, round, hearing.map(|hearing| hearing.seq)));
        sitting
            .or_insert_with(|| Sitting {
                path,
                round,
                calls: Vec::new(),
                hearing,
            })
            .calls
            .push(call);
    }
    Page::of(
        sittings.into_values().collect(),
        PANELS_ON_A_PAGE,
        page,
        panel,
    )
}

fn panel(
    Sitting {
        path,
        round,
        calls,
        hearing,
    }: Sitting,
) -> Panel {
    let mut seats = Vec::new();
    if let Some(Hearing {
        review,
        findings_by_seat,
        ..
    }) = hearing
    {
        let mut findings = review.findings.iter();
        for (index, seat) in review.seats.iter().enumerate() {
            // A journal that does not say whose they are has them shown under the first seat that objects.
            let unknown = if seat.verdict == Some(Verdict::RequestChanges)
                || index + 1 == review.seats.len()
            {
                usize::MAX
            } else {
                0
            };
            let own: Vec<_> = findings
                .by_ref()
                .take(findings_by_seat.get(index).copied().unwrap_or(unknown))
                .collect();
            let finding = |finding: &&Finding| Finding {
                message: shown(&finding.message, MAX_TEXT_BYTES),
                ..Finding::clone(finding)
            };
            seats.push(Seat {
                verdict: seat.verdict,
                model: seat.model.to_string(),
                summary: shown(&seat.summary, MAX_TEXT_BYTES),
                findings: own.iter().take(MAX_FINDINGS).map(finding).collect(),
                calls: Vec::new(),
            });
        }
    }
    for call in calls {
        let index = seat_of(call);
        seats.resize_with(seats.len().max(index + 1), Seat::default);
        if hearing.is_none() {
            seats[index].model = crate::ui::who(call);
        }
        seats[index].calls.push(CallRow::of(call));
    }
    Panel {
        phase: path.public(),
        round,
        verdict: hearing.map(|hearing| hearing.review.verdict),
        seats,
    }
}
