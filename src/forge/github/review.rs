//! Posts flow's review. GitHub cannot delete a review, so an earlier one is edited.

use reqwest::Method;
use serde_json::{Value, json};

use super::GitHub;
use crate::forge::markdown::Mark;
use crate::forge::{NewLineComment, NewReview, Result, Thread};

fn to_json(comment: &NewLineComment) -> Value {
    let body = Mark::review().put_on(&comment.body);
    json!({ "path": comment.path, "line": comment.line, "side": "RIGHT", "body": body })
}

fn began_with(thread: &Thread, comment: &NewLineComment) -> bool {
    let body = Mark::review().put_on(&comment.body);
    let has_text = thread
        .comments
        .first()
        .is_some_and(|it| it.body.trim() == body.trim());
    has_text && thread.path == comment.path && thread.line == Some(comment.line)
}

impl GitHub {
    pub(super) async fn post_or_update_review(
        &self,
        number: u64,
        review: &NewReview,
    ) -> Result<()> {
        let mark = Mark::review();
        let summary = mark.put_on(&review.summary);
        let discussion = self.read_discussion(number).await?;
        let reviews_path = self.api.in_repo(&format!("/pulls/{number}/reviews"));
        let mut earlier_reviews = discussion.reviews.iter().map(|review| &review.comment);
        let Some(earlier) = earlier_reviews.rfind(|it| it.has_own_mark(&mark)) else {
            let comments: Vec<_> = review.comments.iter().map(to_json).collect();
            let body = json!({
                "commit_id": review.commit, "event": "COMMENT", "body": summary, "comments": comments,
            });
            return self.api.post(&reviews_path, body).await;
        };

        let mut own_threads = discussion.threads.clone();
        own_threads.retain(|it| it.comments.first().is_some_and(|it| it.has_own_mark(&mark)));
        for thread in &own_threads {
            let still_holds = review.comments.iter().any(|it| began_with(thread, it));
            // A finding that someone has answered stays, so that the answer makes sense.
            if !still_holds && thread.comments.len() == 1 {
                let path = self.api.in_repo(&format!("/pulls/comments/{}", thread.id));
                self.api.send(Method::DELETE, &path, None).await?;
            }
        }
        for comment in &review.comments {
            if !own_threads.iter().any(|thread| began_with(thread, comment)) {
                let mut body = to_json(comment);
                body["commit_id"] = json!(review.commit);
                let path = self.api.in_repo(&format!("/pulls/{number}/comments"));
                self.api.post(&path, body).await?;
            }
        }
        let path = format!("{reviews_path}/{}", earlier.id);
        let body = json!({ "body": summary });
        self.api.send(Method::PUT, &path, Some(body)).await
    }
}
