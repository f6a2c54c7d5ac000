//! Decides what a pull request needs, and whether it is ready. These are plain functions of what a
//! poll found.

use globset::Glob;
use indexmap::IndexMap;

use super::snapshot::Snapshot;
use crate::base::text;
use crate::forge::markdown::{Mark, visible_text};
use crate::forge::{CiCheck, CiState, Comment, ReviewDecision, Thread};
use crate::language::plan::Follow;
use crate::model::{CommentGroup, CommentId};

/// The comments that have not been seen before.
#[derive(Default)]
pub struct NewComments<'a> {
    pub heard: Vec<HeardGroup<'a>>,
    /// Those that start nothing, now or after an edit.
    pub ignored: Vec<(CommentId, &'a Comment)>,
}

/// The new comments of one thread, or the text of one review.
pub struct HeardGroup<'a> {
    pub thread: Option<&'a Thread>,
    pub comments: Vec<(CommentId, &'a Comment)>,
}

pub fn new_comments(snapshot: &Snapshot, is_seen: impl Fn(CommentId) -> bool) -> NewComments<'_> {
    let discussion = &snapshot.discussion;
    let mut groups = Vec::new();
    for review in &discussion.reviews {
        let asks_for_something = [ReviewDecision::Commented, ReviewDecision::ChangesRequested];
        if asks_for_something.contains(&review.decision) && !review.comment.body.is_empty() {
            groups.push((
                None,
                vec![(CommentId::Review(review.comment.id), &review.comment)],
            ));
        }
    }
    for thread in discussion.threads.iter().filter(|it| !it.is_resolved) {
        let comments = thread
            .comments
            .iter()
            .map(|it| (CommentId::OnLine(it.id), it));
        groups.push((Some(thread), comments.collect()));
    }
    let mut new = NewComments::default();
    for (thread, mut comments) in groups {
        comments.retain(|(id, comment)| !is_seen(*id) && !Mark::any_is_on(&comment.body));
        let (comments, ignored): (Vec<_>, Vec<_>) = comments
            .into_iter()
            .partition(|(_, it)| it.is_by_writer && !visible_text(&it.body).is_empty());
        new.ignored.extend(ignored);
        if !comments.is_empty() {
            new.heard.push(HeardGroup { thread, comments });
        }
    }
    new
}

/// The checks that fail on the pull request, and not on its base.
pub fn red_checks(snapshot: &Snapshot) -> impl Iterator<Item = &CiCheck> {
    let failed = snapshot
        .checks
        .iter()
        .filter(|it| it.state == CiState::Failed);
    failed.filter(|check| !snapshot.red_on_base.contains(&check.name))
}

/// What keeps the pull request from being ready, as the end of "waiting for …". None if nothing does.
pub fn what_is_awaited(snapshot: &Snapshot, settings: &Follow) -> Option<String> {
    let pull_request = &snapshot.pull_request;
    if snapshot.has_conflict {
        return Some(format!(
            "its conflict with {} to be resolved",
            pull_request.base
        ));
    }
    let awaited = awaited_checks(snapshot).or_else(|| awaited_reviews(snapshot));
    if awaited.is_none() && pull_request.is_draft && settings.merges {
        return Some("someone to mark it as ready".to_owned());
    }
    awaited.or(pull_request
        .is_blocked
        .then(|| format!("the rules of {} to be met", pull_request.base)))
}

/// The agent's word alone must not be enough to merge over a comment. So one that led to no change
/// needs its thread resolved, or a later approval from its author.
pub fn awaited_consent(snapshot: &Snapshot, without_change: &[CommentGroup]) -> Option<String> {
    let discussion = &snapshot.discussion;
    let is_settled = |group: &&CommentGroup| {
        let is_open = |id| {
            discussion
                .threads
                .iter()
                .any(|it| it.id == id && !it.is_resolved)
        };
        let has_approved = discussion.reviews.iter().any(|review| {
            review.comment.author == group.author
                && review.decision == ReviewDecision::Approved
                && review.comment.id > group.newest_review
        });
        group.pull_request != snapshot.pull_request.number
            || group.thread.is_some_and(|id| !is_open(id))
            || has_approved
    };
    let author = &without_change.iter().find(|it| !is_settled(it))?.author;
    Some(format!(
        "{author} to approve or resolve, since their comment led to no change"
    ))
}

fn awaited_checks(snapshot: &Snapshot) -> Option<String> {
    let checks = &snapshot.checks;
    let is_listed = |pattern: &&String| {
        let glob = Glob::new(pattern).map(|glob| glob.compile_matcher());
        let fits =
            |name: &String| name == *pattern || glob.as_ref().is_ok_and(|it| it.is_match(name));
        checks.iter().any(|check| fits(&check.name))
    };
    let pending = checks
        .iter()
        .filter(|check| check.state == CiState::Pending);
    let mut names: Vec<_> = red_checks(snapshot)
        .chain(pending)
        .map(|it| &it.name)
        .collect();
    names.extend(
        snapshot
            .base
            .required_checks
            .iter()
            .filter(|it| !is_listed(it)),
    );
    if !names.is_empty() {
        return Some(format!("{} to pass", text::list(names, 5)));
    }
    let has_passed = checks.iter().any(|check| check.state == CiState::Passed);
    (!has_passed).then(|| "some check to pass".to_owned())
}

fn awaited_reviews(snapshot: &Snapshot) -> Option<String> {
    let mut latest = IndexMap::new();
    for review in &snapshot.discussion.reviews {
        let counts = review.comment.is_by_writer || review.decision == ReviewDecision::Awaited;
        if counts && review.decision != ReviewDecision::Commented {
            latest.insert(&review.comment.author, review.decision);
        }
    }
    let holds_it_back = [ReviewDecision::Awaited, ReviewDecision::ChangesRequested];
    let objectors = latest.iter().filter(|(_, it)| holds_it_back.contains(it));
    let mut names: Vec<_> = objectors.map(|(name, _)| *name).collect();
    names.extend(&snapshot.pull_request.awaited_reviewers);
    if !names.is_empty() {
        return Some(format!("the approval of {}", text::list(names, 5)));
    }
    let approvals = latest
        .values()
        .filter(|it| **it == ReviewDecision::Approved);
    let lacking = snapshot
        .base
        .required_approvals
        .saturating_sub(approvals.count());
    (lacking > 0).then(|| text::count(lacking, "more approval"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::{Branch, Discussion, PullRequest, PullRequestState, Review};
    use crate::model::CommitId;
    use CiState::*;
    use ReviewDecision::*;

    fn snapshot(checks: &[(&str, CiState)]) -> Snapshot {
        let check = |(name, state): &(&str, CiState)| CiCheck {
            name: (*name).to_owned(),
            state: *state,
            summary: String::new(),
            url: None,
            job: None,
        };
        Snapshot {
            pull_request: PullRequest {
                number: 1,
                url: String::new(),
                state: PullRequestState::Open,
                title: String::new(),
                body: String::new(),
                head: CommitId::new("head".to_owned()),
                base: "main".to_owned(),
                is_draft: false,
                is_blocked: false,
                awaited_reviewers: Vec::new(),
            },
            base: Branch {
                tip: CommitId::new("base".to_owned()),
                required_approvals: 0,
                required_checks: Vec::new(),
            },
            checks: checks.iter().map(check).collect(),
            red_on_base: vec!["broken".to_owned()],
            discussion: Discussion::default(),
            has_conflict: false,
        }
    }

    fn comment(id: u64, author: &str, body: &str) -> Comment {
        Comment {
            id,
            author: author.to_owned(),
            body: body.to_owned(),
            is_by_writer: author != "stranger",
            is_by_own_account: false,
        }
    }

    fn awaited(snapshot: &Snapshot) -> String {
        what_is_awaited(snapshot, &Follow::default()).unwrap_or_default()
    }

    #[test]
    fn it_is_green_only_if_some_check_passed_and_none_of_its_own_is_red_or_missing() {
        for (checks, expected) in [
            (&[][..], "some check to pass"),
            (&[("a", Skipped), ("broken", Failed)], "some check to pass"),
            (
                &[("a", Passed), ("b", Pending), ("c", Failed)],
                "c, b to pass",
            ),
            (&[("a", Passed), ("b", Skipped), ("broken", Failed)], ""),
        ] {
            assert_eq!(awaited(&snapshot(checks)), expected);
        }
        let mut lacking = snapshot(&[("ci / unit (push)", Passed)]);
        lacking.base.required_checks = vec!["ci / *".to_owned(), "deploy".to_owned()];
        assert_eq!(awaited(&lacking), "deploy to pass");
    }

    #[test]
    fn each_writers_latest_decision_counts_and_no_strangers() {
        for (reviews, expected) in [
            (
                &[("ann", ChangesRequested), ("ann", Commented)][..],
                "the approval of ann",
            ),
            (
                &[("ann", Approved), ("ann", Awaited)],
                "the approval of ann",
            ),
            (&[("ann", Approved), ("ann", Dismissed)], "1 more approval"),
            (&[("stranger", Approved)], "1 more approval"),
            (
                &[
                    ("ann", ChangesRequested),
                    ("ann", Approved),
                    ("stranger", ChangesRequested),
                ],
                "",
            ),
        ] {
            let mut snapshot = snapshot(&[("a", Passed)]);
            snapshot.base.required_approvals = 1;
            for (author, decision) in reviews {
                let comment = comment(1, author, "");
                snapshot.discussion.reviews.push(Review {
                    comment,
                    decision: *decision,
                });
            }
            assert_eq!(awaited(&snapshot), expected);
        }
    }

    #[test]
    fn only_an_approval_after_a_declined_comment_allows_the_merge() {
        let declined = [CommentGroup {
            pull_request: 1,
            thread: None,
            ids: vec![CommentId::Review(5)],
            author: "ann".to_owned(),
            on_file: None,
            newest_review: 5,
        }];
        for (id, author, is_awaited) in [(4, "ann", true), (6, "bob", true), (6, "ann", false)] {
            let mut snapshot = snapshot(&[]);
            let (comment, decision) = (comment(id, author, ""), Approved);
            snapshot
                .discussion
                .reviews
                .push(Review { comment, decision });
            assert_eq!(awaited_consent(&snapshot, &declined).is_some(), is_awaited);
        }
    }

    #[test]
    fn only_what_writers_newly_say_in_open_threads_is_heard() {
        let own = Mark::answer("run", "x").put_on("Done.");
        let bodies = ["Seen.", &own, "<!-- hidden -->", &format!("> {own}\nNo.")];
        let mut comments: Vec<_> = (1..)
            .zip(bodies)
            .map(|(id, it)| comment(id, "ann", it))
            .collect();
        comments.push(comment(5, "stranger", "Add a miner."));
        let resolved = Thread {
            is_resolved: true,
            comments: vec![comment(6, "ann", "Old.")],
            ..Thread::default()
        };
        let mut snapshot = snapshot(&[]);
        snapshot.discussion.threads = vec![
            Thread {
                comments,
                ..Thread::default()
            },
            resolved,
        ];
        for (id, decision) in [(7, Approved), (8, ChangesRequested)] {
            let comment = comment(id, "ann", "Words.");
            snapshot
                .discussion
                .reviews
                .push(Review { comment, decision });
        }
        let new = new_comments(&snapshot, |id| id == CommentId::OnLine(1));
        let heard = new.heard.iter().flat_map(|group| &group.comments);
        assert_eq!(Vec::from_iter(heard.map(|(_, it)| it.id)), [8, 4]);
        assert_eq!(
            Vec::from_iter(new.ignored.iter().map(|(_, it)| it.id)),
            [3, 5]
        );
    }
}
