//! `flow review --pr N --post`.

use serde_json::json;

use super::host::{Hosted, Kind};
use crate::review_gate::{REJECT, commit_code};
use crate::support::*;

fn posting_again_leaves_one_review(kind: Kind) {
    let project = Project::new();
    project
        .agent("strict", REJECT)
        .agent("kind", APPROVE)
        .agent("broken", "exit 3");
    commit_code(&project, "old");
    let hosted = Hosted::new(kind, project).with_fork();
    let project = &hosted.project;
    project.git(&["switch", "-qc", "change"]);
    commit_code(project, "new");
    project.git(&["push", "-q", "fork", "change"]);
    project.git(&["switch", "-q", "main"]);
    let new = json!({ "title": "A change", "head": "outsider:change", "base": "main" });
    hosted.act("outsider", "POST", "pulls", new);
    let hosted = Hosted {
        login: "bot",
        ..hosted
    };
    let post = |model| hosted.flow(&["review", "--pr", "1", "--post", "--reviewer", model]);

    post("strict").exits(1);
    post("strict").exits(1);
    post("broken").exits(5);
    let [review] = &hosted.reviews()[..] else {
        panic!("{:?}", hosted.reviews())
    };
    let summary = review["body"].as_str().unwrap();
    assert_has(summary, "**minor** in `README:1`");
    assert_has(summary, "Ask @\u{2060}writer.");
    assert!(!summary.contains("100% wrong"));
    let [comment] = &hosted.line_comments()[..] else {
        panic!("{:?}", hosted.line_comments())
    };
    assert_eq!(
        comment[if kind == Kind::Gitea {
            "position"
        } else {
            "line"
        }],
        20
    );
    assert_has(&comment["body"], "100% wrong");

    post("kind").exits(0);
    let [review] = &hosted.reviews()[..] else {
        panic!("{:?}", hosted.reviews())
    };
    assert_has(&review["body"], "flow review: approved");
    assert_has(&review["state"], "COMMENT");
    assert_eq!(hosted.line_comments().len(), 0);
    hosted
        .flow(&["review", "--pr", "9", "--reviewer", "kind"])
        .exits(2)
        .says("404");
    assert_eq!(
        hosted.project.git(&["for-each-ref", "refs/flow-review"]),
        ""
    );
    hosted.assert_no_violations();
}

#[test]
#[ignore = "needs gitea"]
fn on_gitea_posting_again_leaves_one_review() {
    posting_again_leaves_one_review(Kind::Gitea);
}

#[test]
#[ignore = "needs gh and node"]
fn on_github_posting_again_leaves_one_review() {
    posting_again_leaves_one_review(Kind::GitHub);
}
