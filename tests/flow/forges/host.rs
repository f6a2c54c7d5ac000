//! A project on a forge, and what people and CI do there.

use std::process::Command;

use serde_json::{Value, json};

use super::servers::Server;
use crate::helpers::{append_config, set_git_identity};
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gitea,
    GitHub,
}

pub struct Hosted {
    pub project: Project,
    pub server: Server,
    pub kind: Kind,
    /// The login under which flow works.
    pub login: &'static str,
}

impl Hosted {
    /// The project's agents must have been added.
    pub fn new(kind: Kind, project: Project) -> Self {
        let server = match kind {
            Kind::Gitea => Server::gitea(),
            Kind::GitHub => Server::github(),
        };
        let hosted = Self {
            project,
            server,
            kind,
            login: "bot",
        };
        let project = &hosted.project;
        set_git_identity(project);
        match kind {
            Kind::Gitea => hosted.prepare_gitea(),
            Kind::GitHub => {
                project.real_tool("gh");
                project.git(&["config", "http.proxy", &hosted.root()]);
            }
        }
        project.git(&["remote", "add", "origin", &hosted.remote("team")]);
        project.git(&["push", "-q", "origin", "main"]);
        if kind == Kind::Gitea {
            hosted.wait_for_base();
        }
        hosted
    }

    fn prepare_gitea(&self) {
        self.request(
            "team",
            "POST",
            "user/repos",
            json!({ "name": "app", "default_branch": "main" }),
        );
        for login in ["bot", "writer"] {
            self.act(
                "team",
                "PUT",
                &format!("collaborators/{login}"),
                json!({ "permission": "write" }),
            );
        }
        for name in ["bug", "later", "from flow"] {
            self.act(
                "team",
                "POST",
                "labels",
                json!({ "name": name, "color": "#000000" }),
            );
        }
        let site = format!(
            "{{ kind: gitea, url: '{}', token_env: GITEA_TOKEN }}",
            self.root()
        );
        append_config(&self.project, &format!("forges: [{site}]"));
        self.log_git_in("team", "bot");
    }

    fn log_git_in(&self, owner: &str, login: &str) {
        let key = format!("http.{}.extraHeader", self.remote(owner));
        let header = format!("Authorization: token {}", self.server.tokens[login]);
        self.project.git(&["config", &key, &header]);
    }

    /// Has flow work as `outsider`, who pushes to a fork.
    pub fn with_fork(mut self) -> Self {
        self.login = "outsider";
        if self.kind == Kind::Gitea {
            self.act("outsider", "POST", "forks", json!({}));
            self.log_git_in("outsider", "outsider");
        }
        self.project
            .git(&["remote", "add", "fork", &self.remote("outsider")]);
        self.project.git(&["config", "remote.pushDefault", "fork"]);
        self
    }

    /// For a moment after the first push, Gitea still takes the repository for empty, and answers
    /// every request about pull requests with 404.
    fn wait_for_base(&self) {
        wait_until("the first push", || self.get("")["empty"] != true);
    }

    fn root(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    fn remote(&self, owner: &str) -> String {
        match self.kind {
            Kind::Gitea => format!("{}/{owner}/app.git", self.root()),
            Kind::GitHub => format!("http://github.localhost/{owner}/app.git"),
        }
    }

    pub fn token(&self) -> &str {
        &self.server.tokens[self.login]
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut flow = self.project.command(FLOW);
        flow.args(args).env("FLOW_POLL_INTERVAL", "200ms");
        match self.kind {
            Kind::Gitea => flow.env("GITEA_TOKEN", self.token()),
            Kind::GitHub => flow
                .env("GH_HOST", "github.localhost")
                .env("GH_TOKEN", self.token())
                .env("GH_NO_UPDATE_NOTIFIER", "1")
                .env("HTTP_PROXY", self.root()),
        };
        flow
    }

    pub fn flow(&self, args: &[&str]) -> Ran {
        Running::start(&mut self.command(args)).finish()
    }

    #[track_caller]
    pub fn request(&self, login: &str, method: &str, path: &str, body: Value) -> Value {
        let api = if self.kind == Kind::Gitea {
            "/api/v1"
        } else {
            ""
        };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{api}/{path}", self.root()))
            .header(
                "Authorization",
                format!("token {}", self.server.tokens[login]),
            )
            .header("Content-Type", "application/json");
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        let agent = ureq::Agent::from(config.build());
        let mut response = match body {
            Value::Null => agent.run(request.body(()).unwrap()),
            body => agent.run(request.body(body.to_string()).unwrap()),
        }
        .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert!(response.status().is_success(), "{method} {path}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// A request about the repository `team/app`.
    #[track_caller]
    pub fn act(&self, login: &str, method: &str, path: &str, body: Value) -> Value {
        let path = format!("repos/team/app/{path}");
        self.request(login, method, path.trim_end_matches('/'), body)
    }

    pub fn get(&self, path: &str) -> Value {
        self.act("writer", "GET", path, Value::Null)
    }

    fn list(&self, path: &str) -> Vec<Value> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let pages = (1..).map(|page| self.get(&format!("{path}{separator}page={page}")));
        let pages = pages.map(|page| page.as_array().cloned().unwrap_or_default());
        pages
            .take_while(|page| !page.is_empty())
            .flatten()
            .collect()
    }

    pub fn pull_requests(&self) -> Vec<Value> {
        self.list("pulls?state=all")
    }

    pub fn reviews(&self) -> Vec<Value> {
        self.list("pulls/1/reviews")
    }

    pub fn line_comments(&self) -> Vec<Value> {
        if self.kind == Kind::GitHub {
            return self.list("pulls/1/comments");
        }
        let comments_in =
            |review: &Value| self.get(&format!("pulls/1/reviews/{}/comments", review["id"]));
        let lists = self.reviews().iter().map(comments_in).collect::<Vec<_>>();
        lists
            .iter()
            .flat_map(|it| it.as_array().unwrap().clone())
            .collect()
    }

    /// Fails if the stand-in for GitHub has seen anything that GitHub's schemas do not allow.
    pub fn assert_no_violations(&self) {
        if self.kind == Kind::GitHub {
            assert_eq!(
                self.request("bot", "GET", "_test/violations", Value::Null),
                json!([])
            );
        }
    }
}
