//! What people and CI do to pull request 1.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::host::{Hosted, Kind};

impl Hosted {
    pub fn head(&self) -> String {
        self.get("pulls/1")["head"]["sha"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// On GitHub, `lint` is a job of Actions, and every other check is a status.
    pub fn report(&self, commit: &str, name: &str, state: &str) {
        let words = format!("{name} says {state}");
        if self.kind == Kind::GitHub && name == "lint" {
            let log = format!("\u{1b}[1m{name}\u{1b}[0m says {state}");
            let output = json!({ "title": name, "summary": "", "text": log });
            let run = json!({ "name": name, "head_sha": commit, "status": "completed", "conclusion": state, "output": output });
            self.act("writer", "POST", "check-runs", run);
        } else {
            let status = json!({ "context": name, "state": state, "description": words });
            self.act("writer", "POST", &format!("statuses/{commit}"), status);
        }
    }

    pub fn comment_on_line(&self, login: &str, path: &str, line: u64, body: &str) {
        let mut comment = json!({ "path": path, "body": body });
        comment[if self.kind == Kind::Gitea {
            "new_position"
        } else {
            "line"
        }] = line.into();
        self.act(
            login,
            "POST",
            "pulls/1/reviews",
            json!({ "event": "COMMENT", "comments": [comment] }),
        );
    }

    pub fn edit_line_comment(&self, login: &str, id: &Value, body: &str) {
        let kind = if self.kind == Kind::Gitea {
            "issues"
        } else {
            "pulls"
        };
        self.act(
            login,
            "PATCH",
            &format!("{kind}/comments/{id}"),
            json!({ "body": body }),
        );
    }

    pub fn approve(&self) {
        let event = if self.kind == Kind::Gitea {
            "APPROVED"
        } else {
            "APPROVE"
        };
        self.act(
            "writer",
            "POST",
            "pulls/1/reviews",
            json!({ "event": event, "body": "Good." }),
        );
    }

    pub fn request_changes(&self, body: &str) {
        self.act(
            "writer",
            "POST",
            "pulls/1/reviews",
            json!({ "event": "REQUEST_CHANGES", "body": body }),
        );
    }

    /// A repository of the person's own, with the project's remotes and logins.
    fn persons_clone(&self) -> PathBuf {
        let clone = self.project.root.join("person");
        if !clone.exists() {
            self.project.git(&["init", "-q", "../person"]);
            std::fs::copy(
                self.project.dir.join(".git/config"),
                clone.join(".git/config"),
            )
            .unwrap();
        }
        clone
    }

    pub fn persons_git(&self, args: &[&str]) -> String {
        let clone = self.persons_clone();
        self.project
            .git(&[&["-C", clone.to_str().unwrap()], args].concat())
    }

    /// Checks out a remote's branch as it is now.
    pub fn fetch(&self, remote: &str, branch: &str) {
        self.persons_git(&["fetch", "-q", remote, branch]);
        self.persons_git(&["checkout", "-q", "--detach", "FETCH_HEAD"]);
    }

    /// Pushes a commit that writes one file, and gives its id.
    pub fn push_file(&self, (remote, branch): (&str, &str), path: &str, text: &str) -> String {
        self.fetch(remote, branch);
        std::fs::write(self.persons_clone().join(path), text).unwrap();
        self.persons_git(&["add", "-A"]);
        self.persons_git(&["commit", "-qm", &format!("A person writes {path}")]);
        self.persons_git(&["push", "-q", remote, &format!("HEAD:{branch}")]);
        self.persons_git(&["rev-parse", "HEAD"])
    }
}
