//! The page on which a person reviews changes: each file, what happened to it, and what the
//! reviewers found in it.

use indexmap::IndexSet;
use serde::Serialize;

use super::panels::{MarkedFinding, group_calls_by_panel, marked_findings};
use super::phase::may_have_changes;
use crate::base::text;
use crate::git::{BlobId, Entry, FileChange, LineCounts};
use crate::model::{CommitId, UnitPath};
use crate::store::{PanelRecord, RunState};
use crate::view::unit::distinct_label;

/// A file with more changed lines than this starts folded.
const MAX_UNFOLDED_LINES: usize = 1000;
const MAX_PARTS: usize = 200;
const EXECUTABLE_MODE: &str = "100755";

#[derive(Default, Serialize)]
pub struct ChangesPage {
    pub files: Vec<ChangedFile>,
    /// The findings that name no file among `files`.
    pub other_findings: Vec<PlacedFinding>,
    /// What the reader should know about what is, or is not, in this diff.
    pub remarks: Vec<String>,
    /// The latest parts of the run that may have changes of their own.
    pub parts: Vec<Part>,
    /// The rounds that the chosen part has finished.
    pub rounds: Vec<u32>,
}

#[derive(Serialize)]
pub struct Part {
    path: UnitPath,
    label: String,
}

#[derive(Serialize)]
pub struct ChangedFile {
    path: String,
    /// What happened to it besides a change to its lines, such as `added` or `made executable`.
    facts: Vec<String>,
    counts: Option<LineCounts>,
    /// Both are None if its contents have not changed, and for a submodule.
    old_blob: Option<BlobId>,
    new_blob: Option<BlobId>,
    starts_folded: bool,
    findings: Vec<PlacedFinding>,
}

#[derive(Serialize)]
pub struct PlacedFinding {
    #[serde(flatten)]
    marked: MarkedFinding,
    /// Who found it, and when.
    source: String,
    /// The end of the diff at which the file is as its reviewer saw it. None if it is at neither,
    /// so that the finding's line may have moved.
    pub side: Option<Side>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

impl PlacedFinding {
    pub fn file(&self) -> Option<&str> {
        let file = self.marked.finding.file.as_deref()?;
        Some(file.trim_start_matches("./"))
    }
}

/// What one panel found.
pub struct PanelFindings {
    pub reviewed_commit: Option<CommitId>,
    pub findings: Vec<PlacedFinding>,
}

/// The findings of the chosen panels that had any, oldest first.
pub fn findings_of_panels(
    state: &RunState,
    is_chosen: impl Fn(&PanelRecord) -> bool,
) -> Vec<PanelFindings> {
    let mut panels = Vec::new();
    for panel in group_calls_by_panel(state) {
        if let Some(record) = panel.record
            && !record.review.findings.is_empty()
            && is_chosen(record)
        {
            let findings = marked_findings(record).enumerate();
            let findings = findings.map(|(index, marked)| PlacedFinding {
                marked,
                source: source_of_finding(state, record, index),
                side: None,
            });
            panels.push(PanelFindings {
                reviewed_commit: panel.calls.first().and_then(|it| it.request.start.clone()),
                findings: findings.collect(),
            });
        }
    }
    panels
}

fn source_of_finding(state: &RunState, record: &PanelRecord, finding: usize) -> String {
    let mut seats = record.review.seats.iter().enumerate();
    let seat = seats.find(|(seat, _)| record.findings_of_seat(*seat).contains(&finding));
    let reviewer = seat.map_or("A reviewer".to_owned(), |(_, seat)| seat.model.to_string());
    let label = distinct_label(state, &record.path);
    format!("{reviewer}, in round {} of {label}", record.round)
}

impl ChangesPage {
    pub fn new(state: &RunState, changes: &[FileChange], findings: Vec<PlacedFinding>) -> Self {
        let mut page = Self {
            files: changes.iter().map(ChangedFile::of).collect(),
            parts: parts_with_changes(state),
            ..Self::default()
        };
        for finding in findings {
            let position = changes
                .iter()
                .position(|it| Some(&*it.path) == finding.file());
            match position {
                Some(index) => page.files[index].findings.push(finding),
                None => page.other_findings.push(finding),
            }
        }
        page
    }
}

fn parts_with_changes(state: &RunState) -> Vec<Part> {
    let calls = state.calls.values().filter(|call| may_have_changes(call));
    let paths = IndexSet::<_>::from_iter(calls.map(|call| &call.path));
    let latest = paths.iter().skip(paths.len().saturating_sub(MAX_PARTS));
    let part = |path: &&UnitPath| Part {
        path: (*path).clone(),
        label: distinct_label(state, path),
    };
    latest.map(part).collect()
}

impl ChangedFile {
    fn of(change: &FileChange) -> Self {
        let blob_of = |entry: &Option<Entry>| {
            let file = entry.as_ref().filter(|entry| !entry.is_submodule())?;
            BlobId::try_from(file.id.clone()).ok()
        };
        let mut blobs = [blob_of(&change.old), blob_of(&change.new)];
        if blobs[0] == blobs[1] {
            blobs = [None, None];
        }
        let [old_blob, new_blob] = blobs;
        let is_short = |counts: LineCounts| counts.added + counts.removed <= MAX_UNFOLDED_LINES;
        Self {
            path: shown_path(&change.path),
            facts: facts_of(change),
            counts: change.counts,
            old_blob,
            new_blob,
            starts_folded: !change.counts.is_some_and(is_short),
            findings: Vec::new(),
        }
    }
}

fn shown_path(path: &str) -> String {
    text::printable(&path.replace('\n', "\\n")).into_owned()
}

fn facts_of(change: &FileChange) -> Vec<String> {
    let mut facts = Vec::new();
    match (&change.old, &change.new) {
        (None, Some(new)) if new.is_plain_file() && new.mode != EXECUTABLE_MODE => {
            facts.push("added".to_owned());
        }
        (None, Some(new)) => facts.push(format!("added as {}", kind_of(new))),
        (Some(old), Some(new)) if old.mode != new.mode => {
            facts.push(format!("was {}, is now {}", kind_of(old), kind_of(new)));
        }
        (Some(old), Some(new)) if new.is_submodule() => {
            let [from, to] = [old, new].map(|entry| text::head(&entry.id, 8));
            facts.push(format!("submodule moved from {from} to {to}"));
        }
        (Some(_), Some(_)) => {}
        (_, None) => facts.push("deleted".to_owned()),
    }
    if let Some(old_path) = &change.renamed_from {
        facts.push(format!("renamed from {}", shown_path(old_path)));
    }
    if change.counts.is_none() {
        facts.push("binary".to_owned());
    }
    if change.only_line_endings_differ {
        facts.push("only its line endings changed".to_owned());
    }
    facts
}

fn kind_of(entry: &Entry) -> &'static str {
    if entry.is_link() {
        "a link"
    } else if entry.is_submodule() {
        "a submodule"
    } else if entry.mode == EXECUTABLE_MODE {
        "an executable"
    } else {
        "a plain file"
    }
}
