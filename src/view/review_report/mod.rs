//! What `flow review` has found, and each of its formats.

pub mod annotations;
pub mod markdown;
pub mod sarif;

use serde::Serialize;

use super::indent;
use crate::base::text;
use crate::engine::severity_of;
use crate::git::DiffLines;
use crate::model::{CommitId, Finding, PanelVerdict, Range, RunStatus, SeatResult, Severity};
use crate::store::RunState;

/// This is also the format `json`.
#[derive(Serialize)]
pub struct ReviewReport {
    pub run: String,
    /// It is `inconclusive` whenever the review did not come to its end.
    pub verdict: PanelVerdict,
    /// Why it is `inconclusive`.
    pub error: Option<String>,
    /// Where the change forked from its base.
    pub base: CommitId,
    pub head: CommitId,
    pub seats: Vec<SeatResult>,
    /// The most severe first.
    pub findings: Vec<PlacedFinding>,
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u32,
}

#[derive(PartialEq, Serialize)]
pub struct PlacedFinding {
    pub severity: Severity,
    /// Relative to the repository's root, wherever flow can tell that.
    pub file: Option<String>,
    pub line: Option<u64>,
    pub message: String,
    #[serde(rename = "in_diff")]
    is_in_diff: bool,
}

impl PlacedFinding {
    fn of(finding: &Finding, lines: &DiffLines) -> Self {
        let file = finding
            .file
            .as_deref()
            .map(|file| path_in_repository(file, lines));
        let line = finding.line.filter(|line| *line > 0);
        let ranges = file.as_ref().and_then(|file| lines.get(file));
        Self {
            severity: severity_of(finding),
            is_in_diff: ranges
                .zip(line)
                .is_some_and(|(ranges, line)| ranges.iter().any(|it| it.contains(&line))),
            file: file.filter(|file| !file.is_empty()),
            line,
            message: text::printable(finding.message.trim()).into_owned(),
        }
    }

    /// Its file and line, if the diff shows that line.
    pub fn line_in_diff(&self) -> Option<(&str, u64)> {
        self.file
            .as_deref()
            .zip(self.line)
            .filter(|_| self.is_in_diff)
    }

    /// Such as `src/main.rs:12`.
    fn place(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        Some(format!("{}{line}", self.file.as_ref()?))
    }
}

/// Reviewers also name a file by its whole path in their worktree, or as a diff does.
fn path_in_repository(written: &str, lines: &DiffLines) -> String {
    let written = written.trim().trim_start_matches("./");
    let is_meant = |changed: &&String| match written.strip_suffix(changed.as_str()) {
        Some("" | "a/" | "b/") => true,
        Some(start) => start.starts_with('/') && start.ends_with('/'),
        None => false,
    };
    let longest = lines.keys().filter(is_meant).max_by_key(|path| path.len());
    longest.map_or(written, String::as_str).to_owned()
}

impl ReviewReport {
    pub fn of(state: &RunState, change: &Range, lines: &DiffLines) -> Self {
        let review = state.panel_records.last().map(|record| &record.review);
        let verdict = match (review.map(|review| review.verdict), state.status()) {
            (Some(PanelVerdict::Approved), RunStatus::Succeeded) => PanelVerdict::Approved,
            (Some(PanelVerdict::Rejected), RunStatus::Failed) => PanelVerdict::Rejected,
            _ => PanelVerdict::Inconclusive,
        };
        let mut findings = Vec::new();
        for finding in review.iter().flat_map(|review| &review.findings) {
            let finding = PlacedFinding::of(finding, lines);
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let reason = state.ending.as_ref().and_then(|it| it.reason.clone());
        Self {
            run: state.id.clone(),
            verdict,
            error: reason.filter(|_| verdict == PanelVerdict::Inconclusive),
            base: change.from.clone(),
            head: change.to.clone(),
            seats: review
                .map(|review| review.seats.clone())
                .unwrap_or_default(),
            findings,
            cost_usd: state.usage.cost_usd,
            unpriced_calls: state.unpriced_calls,
        }
    }

    /// Such as `rejected, with 2 findings`.
    fn outcome(&self) -> String {
        let findings = text::count(self.findings.len(), "finding");
        format!("{}, with {findings}", self.verdict)
    }

    /// Such as `run k3x9ab2c, $0.42`.
    fn run_and_cost(&self) -> String {
        match text::cost(self.cost_usd, self.unpriced_calls) {
            Some(cost) => format!("run {}, {cost}", self.run),
            None => format!("run {}", self.run),
        }
    }

    /// The format `text`.
    pub fn text(&self) -> String {
        let (base, head) = (self.base.short(), self.head.short());
        let mut lines = vec![format!(
            "Review of {base}..{head}: {} ({})",
            self.outcome(),
            self.run_and_cost()
        )];
        lines.extend(self.error.as_ref().map(|error| indent(error, "  ")));
        for seat in &self.seats {
            lines.push(format!("\n{} {}", seat.model, seat.describe_verdict()));
            lines.extend((!seat.summary.is_empty()).then(|| indent(&seat.summary, "  ")));
        }
        for finding in &self.findings {
            let place = finding.place().map(|place| format!("{place}: "));
            lines.push(format!(
                "\n{}{}",
                text::printable(&place.unwrap_or_default()),
                finding.severity
            ));
            lines.push(indent(&finding.message, "  "));
        }
        lines.join("\n")
    }
}
