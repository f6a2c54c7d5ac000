//! Reads a pull request's reviews and threads. Only GraphQL tells whether a thread is resolved, and
//! only it tells a user without write access who has that.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::GitHub;
use crate::base::digest::Digest;
use crate::forge::api::shared::User;
use crate::forge::{Comment, Discussion, ForgeError, Result, Review, ReviewDecision, Thread};

const COMMENT_FIELDS: &str = "fullDatabaseId body state viewerDidAuthor author { login }";

/// As much of a comment or a review as shows that it is new, or has been dismissed.
#[derive(Deserialize, Serialize)]
struct Listed {
    id: u64,
    state: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    page_info: PageInfo,
    nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Nodes<T> {
    nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identified {
    full_database_id: String,
}

/// A review, or a comment in one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    #[serde(flatten)]
    id: Identified,
    body: String,
    state: String,
    viewer_did_author: bool,
    /// None for an account that has been deleted.
    author: Option<User>,
    #[serde(flatten)]
    own_access: AuthorsAccess,
    pull_request_review: Option<AuthorsAccess>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthorsAccess {
    #[serde(default)]
    author_can_push_to_repository: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    is_resolved: bool,
    path: String,
    /// None once later commits have changed that line.
    line: Option<u64>,
    original_line: Option<u64>,
    diff_side: String,
    first: Nodes<Identified>,
    comments: Nodes<Written>,
}

impl Identified {
    fn number(&self) -> u64 {
        self.full_database_id.parse().unwrap_or_default()
    }
}

impl Written {
    /// None for a draft, which its author has not sent yet.
    fn into_comment(self) -> Option<Comment> {
        let access = self.pull_request_review.unwrap_or(self.own_access);
        (self.state != "PENDING").then(|| Comment {
            id: self.id.number(),
            author: self.author.map(|user| user.login).unwrap_or_default(),
            body: self.body,
            is_by_writer: access.author_can_push_to_repository,
            is_by_own_account: self.viewer_did_author,
        })
    }

    fn into_review(self) -> Option<Review> {
        let decision = match &*self.state {
            "APPROVED" => ReviewDecision::Approved,
            "CHANGES_REQUESTED" => ReviewDecision::ChangesRequested,
            "DISMISSED" => ReviewDecision::Dismissed,
            _ => ReviewDecision::Commented,
        };
        let comment = self.into_comment()?;
        Some(Review { comment, decision })
    }
}

impl From<ReviewThread> for Thread {
    fn from(thread: ReviewThread) -> Self {
        let comments = thread.comments.nodes.into_iter();
        Self {
            id: thread.first.nodes.first().map_or(0, Identified::number),
            path: thread.path,
            line: thread.line.or(thread.original_line),
            is_on_old_side: thread.diff_side == "LEFT",
            is_resolved: thread.is_resolved,
            comments: comments.filter_map(Written::into_comment).collect(),
        }
    }
}

impl GitHub {
    pub(super) async fn version_of_discussion(&self, number: u64) -> Result<Digest> {
        let mut listed: Vec<Listed> = Vec::new();
        for kind in ["reviews", "comments"] {
            let path = self.list_path(&format!("/pulls/{number}/{kind}"));
            listed.extend(self.api.list::<Listed>(&path).await?);
        }
        Ok(Digest::of(&(number, listed)))
    }

    pub(super) async fn read_discussion(&self, number: u64) -> Result<Discussion> {
        let review = format!("{COMMENT_FIELDS} authorCanPushToRepository");
        let reviews: Vec<Written> = self.all_nodes(number, "reviews", &review).await?;
        let thread = format!(
            "isResolved path line originalLine diffSide \
             first: comments(first: 1) {{ nodes {{ fullDatabaseId }} }} \
             comments(last: 100) {{ nodes {{ \
               {COMMENT_FIELDS} pullRequestReview {{ authorCanPushToRepository }} \
             }} }}"
        );
        let threads: Vec<ReviewThread> = self.all_nodes(number, "reviewThreads", &thread).await?;
        Ok(Discussion {
            reviews: reviews
                .into_iter()
                .filter_map(Written::into_review)
                .collect(),
            threads: threads.into_iter().map(Thread::from).collect(),
        })
    }

    /// These fields of each item of one of a pull request's lists.
    async fn all_nodes<T: DeserializeOwned>(
        &self,
        number: u64,
        list: &str,
        fields: &str,
    ) -> Result<Vec<T>> {
        let query = format!(
            "query($owner: String!, $name: String!, $number: Int!, $after: String) {{
               repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{
                 page: {list}(first: 50, after: $after) {{
                   pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} }}
                 }}
               }} }}
             }}"
        );
        let mut nodes = Vec::new();
        let mut after = None;
        loop {
            let variables =
                json!({ "owner": self.owner, "name": self.name, "number": number, "after": after });
            let body = json!({ "query": query, "variables": variables });
            let answer: Value = self
                .api
                .change(Method::POST, "graphql", Some(&body))
                .await?;
            // GraphQL reports a failure, such as its rate limit, with the status 200.
            if let Some(errors) = answer.get("errors") {
                return Err(ForgeError::unavailable(&errors[0]["message"]));
            }
            let page = Page::<T>::deserialize(&answer["data"]["repository"]["pullRequest"]["page"])
                .map_err(ForgeError::unavailable)?;
            nodes.extend(page.nodes);
            match page.page_info.end_cursor {
                Some(cursor) if page.page_info.has_next_page => after = Some(cursor),
                _ => return Ok(nodes),
            }
        }
    }
}
