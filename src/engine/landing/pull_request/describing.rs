//! `land.describe`: one call in which an agent writes a pull request's title and text.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use crate::base::text;
use crate::base::text_file::{MAX_FILE_BYTES, read_text_from};
use crate::engine::agent::job::{Job, JobSpec};
use crate::engine::agent::phase::read_output;
use crate::engine::agent::rounds;
use crate::engine::agent::turn::Reply;
use crate::engine::context::Context;
use crate::engine::landing::description::Description;
use crate::engine::landing::history::CommitMessage;
use crate::engine::landing::{FinishedWork, landing_context};
use crate::engine::{Abort, Engine};
use crate::forge::markdown;
use crate::language::plan::{Agent, AgentAction, Describer, OutputSchema};
use crate::model::{Access, CommitId, KeepChanges, Role};
use crate::prompts::{self, DescriptionBrief};

const MAX_DIFF_BYTES: usize = 60_000;
const MAX_TEMPLATE_BYTES: usize = 10_000;
/// The folders in which GitHub, Gitea or Forgejo look for `pull_request_template.md`.
const TEMPLATE_FOLDERS: [&str; 5] = [".forgejo/", ".gitea/", ".github/", "", "docs/"];

#[derive(Deserialize)]
struct Written {
    title: String,
    body: String,
}

fn reply_schema() -> OutputSchema {
    let schema = json!({
        "type": "object",
        "required": ["title", "body"],
        "properties": {
            "title": { "type": "string", "pattern": "\\S" },
            "body": { "type": "string" },
        },
    });
    let validator = jsonschema::validator_for(&schema).expect("this is a schema");
    OutputSchema {
        schema,
        validator: Rc::new(validator),
    }
}

impl Engine<'_> {
    /// None without `describe`, and if its agent fails, which is no reason to hold back the work.
    pub(super) async fn describe_by_agent(
        &self,
        work: &FinishedWork<'_>,
        purpose: &str,
        commits: &[CommitMessage],
    ) -> Result<Option<Description>, Abort> {
        let Some(agent) = self.describing_agent() else {
            return Ok(None);
        };
        let action = AgentAction {
            output_schema: Some(reply_schema()),
            ..AgentAction::ungated(agent, 1)
        };
        let read_reply = |reply: &Reply, earlier_replies| {
            let schema = action.output_schema.as_ref();
            Ok(read_output(&reply.outcome.output, schema, earlier_replies))
        };
        let body = async |context: &Context| {
            let prompt = self.description_prompt(work, purpose, commits).await?;
            let spec = JobSpec {
                role: Role::Describer,
                action: &action,
                timeouts: self.plan.workspace.timeouts,
                task: purpose.to_owned(),
                start: Some(work.commit),
                keep: KeepChanges::Nothing,
                read_reply: &read_reply,
                may_do_nothing: true,
            };
            let rounds = rounds::begin(context, &action, &prompt, Some(work.commit));
            let mut job = Job::new(self, context, spec, rounds);
            Ok(Box::pin(job.run_to_conclusion()).await?)
        };
        // A landing asks for its description several times, and must pay for it only once.
        let context = Context {
            retries_failure: false,
            may_fail: true,
            ..landing_context(work, "describe")
        };
        let heads = std::slice::from_ref(work.commit);
        let fingerprint = &self.plan.land.fingerprint;
        let ended = self.run_unit(context, fingerprint, heads, body).await?;
        if let (false, Ok(written)) = (
            ended.has_failed(),
            Written::deserialize(&ended.result.output),
        ) {
            return Ok(Some(Description {
                title: markdown::inert_line(&self.mask(&written.title)),
                body: markdown::inert(&self.mask(&written.body)),
            }));
        }
        self.notice_once(format!(
            "{}the pull request has flow's own description, since `land.describe` failed: {}",
            text::WARNING,
            ended.error_in_one_line()
        ))?;
        Ok(None)
    }

    fn describing_agent(&self) -> Option<Agent> {
        let mut agent = match self.plan.land.describe.as_ref()? {
            Describer::Named(agent) => agent.clone(),
            Describer::LastAuthor { fallback } => {
                let state = self.journal.state();
                let calls = state.calls.values().filter(|call| call.has_succeeded());
                let mut of_authors =
                    calls.filter(|it| it.request.role.is_author() && it.request.queue.is_none());
                let model = of_authors
                    .next_back()
                    .and_then(|call| call.request.work.model());
                Agent {
                    chain: model.map_or(fallback.chain.clone(), |model| vec![model.clone()]),
                    ..fallback.clone()
                }
            }
        };
        agent.access = Access::Read;
        Some(agent)
    }

    async fn description_prompt(
        &self,
        work: &FinishedWork<'_>,
        purpose: &str,
        commits: &[CommitMessage],
    ) -> Result<String, Abort> {
        let range = self.proposed_range(work);
        let diff = self.repository()?.diff(&range, MAX_DIFF_BYTES).await?;
        Ok(prompts::describe(&DescriptionBrief {
            purpose,
            commits: commits.iter().map(|commit| commit.text(&[])).collect(),
            diff: &diff.text,
            is_diff_whole: diff.is_whole,
            template: self.pull_request_template(&range.from).await?,
        }))
    }

    async fn pull_request_template(&self, base: &CommitId) -> Result<Option<String>, Abort> {
        let repo = self.repository()?;
        let files = repo.files(base).await?;
        for folder in TEMPLATE_FOLDERS {
            let wanted = format!("{folder}pull_request_template.md");
            if let Some((path, _)) = files.iter().find(|it| it.0.eq_ignore_ascii_case(&wanted)) {
                let bytes = repo.read(base, path, MAX_FILE_BYTES as usize).await?;
                let template = bytes.and_then(|bytes| read_text_from(&bytes[..]).ok());
                return Ok(template.map(|it| text::head(&it, MAX_TEMPLATE_BYTES).to_owned()));
            }
        }
        Ok(None)
    }
}
