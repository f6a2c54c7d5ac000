//! Gitea's reviews and their comments.

use std::collections::HashMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Gitea;
use crate::base::digest::Digest;
use crate::forge::api::encode_path;
use crate::forge::api::shared::{Named, User};
use crate::forge::markdown::Mark;
use crate::forge::{
    Comment, Discussion, Forge, ForgeError, NewReview, Result, Review, ReviewDecision, Thread,
};

#[derive(Deserialize)]
struct ListedReview {
    id: u64,
    user: Option<User>,
    team: Option<Named>,
    state: String,
    body: String,
    dismissed: bool,
    comments_count: usize,
}

#[derive(Deserialize)]
struct LineComment {
    id: u64,
    user: Option<User>,
    body: String,
    path: String,
    /// The line in the new file, or 0.
    position: u64,
    /// The line in the old file, or 0.
    original_position: u64,
    pull_request_review_id: u64,
    resolver: Option<User>,
}

#[derive(Deserialize)]
struct UsersPermission {
    permission: String,
}

impl ListedReview {
    fn decision(&self) -> ReviewDecision {
        match &*self.state {
            _ if self.dismissed => ReviewDecision::Dismissed,
            "APPROVED" => ReviewDecision::Approved,
            "REQUEST_CHANGES" => ReviewDecision::ChangesRequested,
            "REQUEST_REVIEW" => ReviewDecision::Awaited,
            _ => ReviewDecision::Commented,
        }
    }
}

/// Groups the comments by their line. A later review's comment on a resolved line begins a new
/// thread, since it would otherwise never be heard.
fn into_threads(mut comments: Vec<LineComment>) -> Vec<Vec<LineComment>> {
    let place = |it: &LineComment| (it.path.clone(), it.position, it.original_position);
    comments.sort_by_key(|comment| comment.id);
    let mut threads: Vec<Vec<LineComment>> = Vec::new();
    for comment in comments {
        let is_continued = |thread: &&mut Vec<LineComment>| {
            thread[0].resolver.is_none()
                || thread[0].pull_request_review_id == comment.pull_request_review_id
                || Mark::any_is_on(&comment.body)
        };
        let latest = threads
            .iter_mut()
            .rfind(|it| place(&it[0]) == place(&comment));
        match latest.filter(is_continued) {
            Some(thread) => thread.push(comment),
            None => threads.push(vec![comment]),
        }
    }
    threads
}

/// Makes comments, and asks only once whether each author has write access.
struct CommentReader<'a> {
    gitea: &'a Gitea,
    own_login: String,
    is_writer: HashMap<String, bool>,
}

impl CommentReader<'_> {
    async fn read(&mut self, id: u64, user: Option<User>, body: String) -> Result<Comment> {
        let author = user.map(|user| user.login).unwrap_or_default();
        if !self.is_writer.contains_key(&author) {
            let is_writer = !author.is_empty() && self.gitea.has_write_access(&author).await?;
            self.is_writer.insert(author.clone(), is_writer);
        }
        Ok(Comment {
            id,
            body,
            is_by_writer: self.is_writer[&author],
            is_by_own_account: author == self.own_login,
            author,
        })
    }
}

impl Gitea {
    async fn has_write_access(&self, login: &str) -> Result<bool> {
        let path = self
            .api
            .in_repo(&format!("/collaborators/{}/permission", encode_path(login)));
        match self.api.get::<UsersPermission>(&path).await {
            Ok(it) => Ok(["write", "admin", "owner"].contains(&&*it.permission)),
            Err(error) if error.has_status(&[404]) => Ok(false),
            // Only an administrator may ask that. Anybody may ask who can be assigned.
            Err(error) if error.has_status(&[403]) => {
                let assignees = self.logins_at("/assignees").await?;
                Ok(assignees.iter().any(|it| it == login))
            }
            Err(error) => Err(error),
        }
    }

    /// Without the drafts, which their authors have not sent yet.
    async fn listed_reviews(&self, number: u64) -> Result<Vec<ListedReview>> {
        let path = self.list_path(&format!("/pulls/{number}/reviews"));
        let mut reviews: Vec<ListedReview> = self.api.list(&path).await?;
        reviews.retain(|review| review.state != "PENDING");
        Ok(reviews)
    }

    async fn comments_in(&self, number: u64, review: &ListedReview) -> Result<Vec<LineComment>> {
        if review.comments_count == 0 {
            return Ok(Vec::new());
        }
        let path = self
            .api
            .in_repo(&format!("/pulls/{number}/reviews/{}/comments", review.id));
        self.api.get(&path).await
    }

    pub(super) async fn read_discussion(&self, number: u64) -> Result<Discussion> {
        let reviews = self.listed_reviews(number).await?;
        let version = reviews
            .iter()
            .map(|it| (it.id, it.comments_count, it.dismissed));
        let version = Digest::of(&Vec::from_iter(version));
        let read = self.discussion_in(number, reviews);
        self.discussions.get(version, read).await
    }

    async fn discussion_in(&self, number: u64, listed: Vec<ListedReview>) -> Result<Discussion> {
        let mut reader = CommentReader {
            gitea: self,
            own_login: self.own_login().await?,
            is_writer: HashMap::new(),
        };
        let mut reviews = Vec::new();
        let mut line_comments = Vec::new();
        for review in listed {
            line_comments.extend(self.comments_in(number, &review).await?);
            let decision = review.decision();
            let mut comment = reader.read(review.id, review.user, review.body).await?;
            if let Some(team) = review.team {
                comment.author = team.name;
            }
            reviews.push(Review { comment, decision });
        }
        let mut threads = Vec::new();
        for comments in into_threads(line_comments) {
            let first = &comments[0];
            let mut thread = Thread {
                id: first.id,
                path: first.path.clone(),
                line: Some(first.position.max(first.original_position)),
                is_on_old_side: first.position == 0,
                is_resolved: first.resolver.is_some(),
                comments: Vec::new(),
            };
            for it in comments {
                thread
                    .comments
                    .push(reader.read(it.id, it.user, it.body).await?);
            }
            threads.push(thread);
        }
        Ok(Discussion { reviews, threads })
    }

    async fn post_review(&self, number: u64, mut review: Value) -> Result<()> {
        // Gitea would send a person's draft along with it, if they use the same account.
        let listed = self.list_path(&format!("/pulls/{number}/reviews"));
        let listed: Vec<ListedReview> = self.api.list(&listed).await?;
        let own_login = self.own_login().await?;
        let mut drafts = listed.iter().filter(|it| it.state == "PENDING");
        if drafts.any(|it| it.user.as_ref().is_some_and(|it| it.login == own_login)) {
            let why = format!("{own_login} must first send or delete their draft of a review");
            return Err(ForgeError::unavailable(why));
        }
        review["event"] = "COMMENT".into();
        let path = self.api.in_repo(&format!("/pulls/{number}/reviews"));
        self.api.post(&path, review).await
    }

    pub(super) async fn comment_on_line_of(
        &self,
        number: u64,
        thread: &Thread,
        body: &str,
    ) -> Result<()> {
        let side = if thread.is_on_old_side {
            "old_position"
        } else {
            "new_position"
        };
        let comment = json!({ "path": thread.path, side: thread.line, "body": body });
        self.post_review(number, json!({ "comments": [comment] }))
            .await
    }

    /// Gitea cannot edit a review, so the earlier one is deleted once the new one is there.
    pub(super) async fn replace_review(&self, number: u64, review: &NewReview) -> Result<()> {
        let mark = Mark::review();
        let own_login = self.own_login().await?;
        let mut earlier = self.listed_reviews(number).await?;
        earlier.retain(|it| {
            mark.is_on(&it.body) && it.user.as_ref().is_some_and(|it| it.login == own_login)
        });
        let comments = review.comments.iter().map(
            |it| json!({ "path": it.path, "new_position": it.line, "body": mark.put_on(&it.body) }),
        );
        let new = json!({
            "commit_id": review.commit,
            "body": mark.put_on(&review.summary),
            "comments": Vec::from_iter(comments),
        });
        let threads = self.read_discussion(number).await?.threads;
        let is_answered = |comment: &LineComment| {
            let mut its_thread = threads
                .iter()
                .filter(|it| it.comments.iter().any(|it| it.id == comment.id));
            its_thread.any(|thread| thread.comments.iter().any(|it| !mark.is_on(&it.body)))
        };
        self.post_review(number, new).await?;
        for review in earlier {
            // An answer would go with the review, or else be left without its question.
            let comments = self.comments_in(number, &review).await?;
            if !comments.iter().any(is_answered) {
                let path = self
                    .api
                    .in_repo(&format!("/pulls/{number}/reviews/{}", review.id));
                self.api.send(Method::DELETE, &path, None).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_review_of_a_resolved_line_begins_a_new_thread() {
        let comment = |(id, review, line): (u64, u64, u64)| LineComment {
            id,
            user: None,
            body: String::new(),
            path: "file".to_owned(),
            position: line,
            original_position: 0,
            pull_request_review_id: review,
            resolver: (id == 1).then(|| User {
                login: "ann".to_owned(),
            }),
        };
        let comments = [(1, 1, 7), (2, 1, 7), (3, 2, 7), (4, 2, 8), (5, 3, 7)];
        let threads = into_threads(comments.map(comment).into());
        let ids = |thread: &Vec<LineComment>| Vec::from_iter(thread.iter().map(|it| it.id));
        assert_eq!(
            Vec::from_iter(threads.iter().map(ids)),
            [vec![1, 2], vec![3, 5], vec![4]]
        );
    }
}
