//! Tells what happened to each file between two commits, and gives the lines of one file's change.

use std::collections::HashMap;

use super::Repo;
use super::objects::BlobId;
use crate::base::error::Result;
use crate::git::raw_diff::Entry;
use crate::model::Range;

/// The most that is read of one file's patch.
const MAX_PATCH_BYTES: usize = 16 << 20;

pub struct FileChange {
    pub path: String,
    pub renamed_from: Option<String>,
    /// None for a file that was added.
    pub old: Option<Entry>,
    /// None for a file that was deleted.
    pub new: Option<Entry>,
    /// None for a file that git takes for binary.
    pub counts: Option<LineCounts>,
    pub only_line_endings_differ: bool,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

pub struct Patch {
    pub lines: Vec<PatchLine>,
    pub is_whole: bool,
}

/// A line that was added has no `old_number`, and one that was removed has no `new_number`.
pub struct PatchLine {
    pub old_number: Option<u64>,
    pub new_number: Option<u64>,
    /// Without its ending.
    pub text: String,
    pub ending: LineEnding,
    pub starts_hunk: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineEnding {
    Lf,
    CrLf,
    /// The file ends without a newline.
    Absent,
}

impl Repo {
    pub async fn file_changes(&self, range: &Range) -> Result<Vec<FileChange>> {
        let list = || self.diff_tree(range).args(["-M", "-z", "--numstat"]);
        let (records, records_ignoring_endings) = tokio::try_join!(
            list().arg("--raw").records(),
            list().arg("--ignore-cr-at-eol").records(),
        )?;
        let mut records = records.into_iter().peekable();
        let mut changes = Vec::new();
        while let Some(header) = records.next_if(|record| record.starts_with(':')) {
            changes.extend(read_raw(&header, &mut records));
        }
        let counts = read_counts(records);
        let counts_ignoring_endings = read_counts(records_ignoring_endings.into_iter());
        let has_lines = |counts: Option<&Option<LineCounts>>| matches!(counts, Some(Some(it)) if *it != LineCounts::default());
        for change in &mut changes {
            change.counts = counts.get(&change.path).copied().flatten();
            change.only_line_endings_differ = has_lines(counts.get(&change.path))
                && !has_lines(counts_ignoring_endings.get(&change.path));
        }
        Ok(changes)
    }

    /// None stands for a file that is not there. Any contents are taken for text.
    pub async fn patch_between(&self, old: Option<BlobId>, new: Option<BlobId>) -> Result<Patch> {
        let or_empty = async |id: Option<BlobId>| match id {
            Some(id) => Ok(id),
            None => self.write_blob(Vec::new()).await,
        };
        let old = or_empty(old).await?;
        let new = or_empty(new).await?;
        // Unlike `diff-tree`, `diff` heeds the user's settings, so those that matter are overridden.
        let output = self
            .git()
            .setting("diff.suppressBlankEmpty=false")
            .args([
                "diff",
                "--text",
                "--no-color",
                "--no-ext-diff",
                "--no-textconv",
            ])
            .args(["--unified=3", "--diff-algorithm=myers"])
            .args([old.as_str(), new.as_str()])
            .limit(MAX_PATCH_BYTES)
            .run()
            .await?;
        Ok(Patch {
            is_whole: output.stdout.len() < MAX_PATCH_BYTES,
            lines: read_hunks(&String::from_utf8_lossy(&output.stdout)),
        })
    }
}

/// `header` is `:<old mode> <new mode> <old id> <new id> <status>`. One path follows it, or two for
/// a rename.
fn read_raw(header: &str, paths: &mut impl Iterator<Item = String>) -> Option<FileChange> {
    let fields = Vec::from_iter(header[1..].split(' '));
    let [old_mode, new_mode, old_id, new_id, status] = fields[..] else {
        return None;
    };
    let renamed_from = if status.starts_with('R') {
        paths.next()
    } else {
        None
    };
    Some(FileChange {
        path: paths.next()?,
        renamed_from,
        old: Entry::parse(old_mode, old_id),
        new: Entry::parse(new_mode, new_id),
        counts: None,
        only_line_endings_differ: false,
    })
}

/// A record is `<added>\t<removed>\t<path>`, with dashes for a binary file. For a rename its path is
/// empty, and the old and the new path follow.
fn read_counts(mut records: impl Iterator<Item = String>) -> HashMap<String, Option<LineCounts>> {
    let mut by_path = HashMap::new();
    while let Some(record) = records.next() {
        let [added, removed, path] = Vec::from_iter(record.splitn(3, '\t'))[..] else {
            continue;
        };
        let path = match path {
            "" => records.nth(1).unwrap_or_default(),
            path => path.to_owned(),
        };
        let counts = added.parse().ok().zip(removed.parse().ok());
        by_path.insert(
            path,
            counts.map(|(added, removed)| LineCounts { added, removed }),
        );
    }
    by_path
}

fn read_hunks(patch: &str) -> Vec<PatchLine> {
    let mut lines = Vec::<PatchLine>::new();
    let mut next_old = 0;
    let mut next_new = 0;
    let mut starts_hunk = false;
    for line in patch.split('\n').skip_while(|line| !line.starts_with("@@")) {
        match line.split_at_checked(1) {
            Some(("@", _)) => {
                next_old = first_number_after('-', line);
                next_new = first_number_after('+', line);
                starts_hunk = true;
            }
            Some(("\\", _)) if let Some(last) = lines.last_mut() => {
                if last.ending == LineEnding::CrLf {
                    last.text.push('\r');
                }
                last.ending = LineEnding::Absent;
            }
            Some((mark, text)) => {
                let old_number = (mark != "+").then_some(next_old);
                let new_number = (mark != "-").then_some(next_new);
                next_old += u64::from(old_number.is_some());
                next_new += u64::from(new_number.is_some());
                let (text, ending) = match text.strip_suffix('\r') {
                    Some(text) => (text, LineEnding::CrLf),
                    None => (text, LineEnding::Lf),
                };
                lines.push(PatchLine {
                    old_number,
                    new_number,
                    text: text.to_owned(),
                    ending,
                    starts_hunk: std::mem::take(&mut starts_hunk),
                });
            }
            None => {}
        }
    }
    lines
}

/// Reads a number from a hunk's header, such as `@@ -12,3 +14 @@`.
fn first_number_after(sign: char, header: &str) -> u64 {
    let (_, rest) = header.split_once(sign).unwrap_or_default();
    let digits = rest.split([',', ' ']).next().unwrap_or_default();
    digits.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_has_its_numbers_and_its_ending() {
        let patch =
            "--- a/x\n+++ b/x\n@@ -7,2 +9,2 @@ fn a-1\n same\n--- old\r\n+@@ new\n\\ No newline\n";
        let lines = read_hunks(patch);
        let facts = lines
            .iter()
            .map(|it| (it.old_number, it.new_number, &*it.text, it.ending));
        let expected = [
            (Some(7), Some(9), "same", LineEnding::Lf),
            (Some(8), None, "-- old", LineEnding::CrLf),
            (None, Some(10), "@@ new", LineEnding::Absent),
        ];
        assert_eq!(Vec::from_iter(facts), expected);
    }
}
