//! Commits that exist only in memory. Files are merged whole, and not line by line.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use async_trait::async_trait;

use crate::base::error::Result;
use crate::git::{Diff, History, TreeMerge};
use crate::model::{CommitId, CommitOrTree, Conflict, Range, TreeId, Treeish};

/// The text of each file, by its path.
pub type Files = BTreeMap<String, String>;

const FIRST_MARKER: &str = "<<<<<<<";

/// A commit or a tree.
struct Object {
    files: Rc<Files>,
    first_parent: Option<usize>,
    /// The object itself, and every commit that it descends from.
    ancestry: BTreeSet<usize>,
}

/// An object's id is its index.
#[derive(Default)]
pub struct FakeHistory {
    objects: RefCell<Vec<Object>>,
    refs: RefCell<BTreeMap<String, CommitId>>,
}

fn index_of(object: &dyn Treeish) -> usize {
    object
        .revision()
        .trim_end_matches("^{tree}")
        .parse()
        .unwrap()
}

fn commit_id(index: usize) -> CommitId {
    CommitId::new(index.to_string())
}

impl FakeHistory {
    pub fn add_commit(&self, files: Files, parents: &[&CommitId]) -> CommitId {
        let mut objects = self.objects.borrow_mut();
        let index = objects.len();
        let mut ancestry = BTreeSet::from([index]);
        for parent in parents {
            ancestry.extend(&objects[index_of(*parent)].ancestry);
        }
        let first_parent = parents.first().map(|parent| index_of(*parent));
        objects.push(Object {
            files: Rc::new(files),
            first_parent,
            ancestry,
        });
        commit_id(index)
    }

    pub fn files(&self, object: &dyn Treeish) -> Rc<Files> {
        self.objects.borrow()[index_of(object)].files.clone()
    }

    /// The commit and its first parents, latest first.
    pub fn first_parent_line(&self, commit: &CommitId) -> Vec<CommitId> {
        let objects = self.objects.borrow();
        let first_parent = |index: &usize| objects[*index].first_parent;
        std::iter::successors(Some(index_of(commit)), first_parent)
            .map(commit_id)
            .collect()
    }

    fn changed_files(&self, from: &dyn Treeish, to: &dyn Treeish) -> Vec<String> {
        let before = self.files(from);
        let after = self.files(to);
        let paths: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
        paths
            .into_iter()
            .filter(|path| before.get(*path) != after.get(*path))
            .cloned()
            .collect()
    }

    /// A stand-in for a patch, which only names the changed files.
    fn patch(&self, range: &Range<impl Treeish>) -> String {
        self.changed_files(&range.from, &range.to).join("\n")
    }
}

#[async_trait(?Send)]
impl History for FakeHistory {
    async fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        let exists = |index: &usize| *index < self.objects.borrow().len();
        Ok(revision.parse().ok().filter(exists).map(commit_id))
    }

    async fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        Ok(self.objects.borrow()[index_of(tip)]
            .ancestry
            .contains(&index_of(commit)))
    }

    async fn merge_base(&self, one: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        let objects = self.objects.borrow();
        let shared = objects[index_of(one)]
            .ancestry
            .intersection(&objects[index_of(other)].ancestry);
        Ok(shared.max().copied().map(commit_id))
    }

    async fn changed(&self, from: &dyn Treeish, to: &dyn Treeish) -> Result<Vec<String>> {
        Ok(self.changed_files(from, to))
    }

    async fn recently_changed(&self, commit: &CommitId) -> Result<Vec<String>> {
        let line = self.first_parent_line(commit);
        Ok(self.changed_files(line.get(1).unwrap_or(commit), commit))
    }

    async fn diff(&self, range: &Range, _limit: usize) -> Result<Diff> {
        Ok(Diff {
            text: self.patch(range),
            is_whole: true,
        })
    }

    async fn diff_for_review(&self, range: &Range<CommitOrTree>, _limit: usize) -> Result<String> {
        Ok(self.patch(range))
    }

    async fn merge_trees(&self, ours: &CommitId, theirs: &CommitId) -> Result<TreeMerge> {
        let base = self.merge_base(ours, theirs).await?.unwrap();
        let base_files = self.files(&base);
        let their_files = self.files(theirs);
        let mut merged = Files::clone(&self.files(ours));
        let mut conflicted = Vec::new();
        for path in self.changed_files(&base, theirs) {
            let our_text = merged.remove(&path);
            let mut text = their_files.get(&path).cloned();
            if our_text.as_ref() != base_files.get(&path) && our_text != text {
                let sides = [our_text, text].map(Option::unwrap_or_default);
                text = Some(format!(
                    "{FIRST_MARKER}\n{}>>>>>>>\n",
                    sides.join("=======\n")
                ));
                conflicted.push(path.clone());
            }
            merged.extend(text.map(|text| (path, text)));
        }
        let conflict = (!conflicted.is_empty()).then(|| Conflict {
            ours: ours.clone(),
            theirs: theirs.clone(),
            files: conflicted,
            notes: Vec::new(),
        });
        Ok(TreeMerge {
            tree: self.add_commit(merged, &[]).tree(),
            conflict,
        })
    }

    async fn files_with_more_markers(
        &self,
        files: &[String],
        sides: &[&CommitId],
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        let markers = |commit: &CommitId, path: &String| {
            self.files(commit)
                .get(path)
                .map_or(0, |text| text.matches(FIRST_MARKER).count())
        };
        let has_more = |path: &&String| {
            markers(commit, path) > sides.iter().map(|side| markers(side, path)).sum()
        };
        Ok(files.iter().filter(has_more).cloned().collect())
    }

    async fn commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        _message: &str,
    ) -> Result<CommitId> {
        Ok(self.add_commit(Files::clone(&self.files(tree)), parents))
    }

    async fn keep(&self, name: &str, commit: &CommitId) -> Result<()> {
        self.refs
            .borrow_mut()
            .insert(name.to_owned(), commit.clone());
        Ok(())
    }

    async fn ref_at(&self, prefix: &str, commit: &CommitId) -> Result<Option<String>> {
        let refs = self.refs.borrow();
        let found = refs
            .iter()
            .find(|(name, at)| name.starts_with(prefix) && *at == commit);
        Ok(found.map(|(name, _)| name.clone()))
    }
}
