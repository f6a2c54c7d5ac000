//! `for_each`.

use std::rc::Rc;

use futures_util::stream::{self, StreamExt};
use serde_json::Value;

use super::context::Context;
use super::graph::why;
use super::steps::distinct;
use super::{Abort, Engine, Halt};
use crate::compile::MAX_ITEMS;
use crate::compile::plan::{Action, Each, Items, Phase};
use crate::git::CommitId;
use crate::store::{Conclusion, PhaseStatus};
use crate::text;

impl Engine<'_> {
    pub(super) async fn run_items(
        &self,
        context: &Context,
        phase: &Phase,
        each: &Each,
        heads: &[CommitId],
    ) -> Result<Conclusion, Abort> {
        let items = self.list_items(context, &each.items, "for_each").await?;
        self.warn_of_fan_out(context, phase, items.len())?;
        let start = if phase.start_from.is_some() {
            None
        } else {
            self.start_of(context, heads).await?
        };
        let heads = if start.is_some() {
            start.as_slice()
        } else {
            heads
        };
        let ended = match each.sequential {
            true => self.one_by_one(context, phase, each, &items, heads).await?,
            false => {
                self.side_by_side(context, phase, each, &items, heads)
                    .await?
            }
        };

        let mut conclusion = Conclusion::with_status(PhaseStatus::Succeeded, heads);
        let mut failures = ended
            .iter()
            .enumerate()
            .filter(|(_, item)| item.has_failed());
        let mut error = failures
            .next()
            .map(|(index, first)| match failures.count() {
                0 => format!("item {index} failed: {}", why(first)),
                more => format!(
                    "{} of {} items failed; item {index}: {}",
                    more + 1,
                    items.len(),
                    why(first)
                ),
            });
        let last_ones = if each.sequential {
            &ended[ended.len().saturating_sub(1)..]
        } else {
            &ended
        };
        // Rival attempts would only conflict.
        if !ended.is_empty() && (phase.propagate || each.sequential) {
            let flows = distinct(last_ones.iter().flat_map(|item| &item.flows));
            if let Some(join) = self.join(context, &flows).await? {
                error = error.or(join
                    .conflict
                    .map(|conflict| format!("the items' work cannot be joined: {conflict}")));
                (conclusion.flows, conclusion.result.commit) =
                    (vec![join.commit.clone()], Some(join.commit));
            }
        }
        conclusion.site = ended.last().and_then(|item| item.site);
        conclusion.epoch = ended.iter().map(|item| item.epoch).max().unwrap_or(0);
        let result = &mut conclusion.result;
        result.start = start.or_else(|| ended.first()?.result.start.clone());
        result.output = ended
            .iter()
            .map(|item| item.result.output.clone())
            .collect();
        result.items = Some(
            items
                .into_iter()
                .zip(ended.iter().map(|item| item.result.clone()))
                .collect(),
        );
        if error.is_some() {
            (result.status, result.error) = (PhaseStatus::Failed, error);
        }
        Ok(conclusion)
    }

    pub(super) async fn list_items(
        &self,
        context: &Context,
        items: &Items,
        key: &str,
    ) -> Result<Vec<Value>, Abort> {
        let expression = match items {
            Items::Listed(items) => return Ok(items.clone()),
            Items::Computed(expression) => expression,
        };
        match self.evaluate(context, expression).await? {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) if items.len() <= MAX_ITEMS => Ok(items),
            Value::Array(items) => Err(Abort::Fail(format!(
                "`{key}` gives {} items, over the limit of 10,000",
                items.len()
            ))),
            other => Err(Abort::Fail(format!(
                "`{key}` gives {}, not a list",
                text::headline(&other.to_string(), 80)
            ))),
        }
    }

    async fn side_by_side(
        &self,
        context: &Context,
        phase: &Phase,
        each: &Each,
        items: &[Value],
        heads: &[CommitId],
    ) -> Result<Vec<Rc<Conclusion>>, Halt> {
        let (agents, commands) = self.width;
        let cap = match phase.action {
            Action::Command(_) => commands,
            Action::Agent(_) | Action::Review(_) | Action::Swarm(_) => agents,
            Action::Question(_) | Action::Group(_) => agents.max(commands),
        };
        // Each unfinished item may hold a worktree, so only so many are begun.
        let width = each.max_parallel.unwrap_or(u32::MAX).min(2 * cap) as usize;
        let run = async |index: usize| {
            (
                index,
                self.run_item(
                    item_context(context, each, index, &items[index]),
                    phase,
                    each,
                    heads,
                    None,
                )
                .await,
            )
        };
        let mut ended: Vec<_> = stream::iter(0..items.len())
            .map(run)
            .buffer_unordered(width)
            .collect()
            .await;
        ended.sort_by_key(|(index, _)| *index);
        gather(ended.into_iter().map(|(_, item)| item))
    }

    async fn one_by_one(
        &self,
        context: &Context,
        phase: &Phase,
        each: &Each,
        items: &[Value],
        heads: &[CommitId],
    ) -> Result<Vec<Rc<Conclusion>>, Halt> {
        let (mut ended, mut obstacle) = (Vec::<Rc<Conclusion>>::new(), None);
        for (index, item) in items.iter().enumerate() {
            let context = ended
                .last()
                .into_iter()
                .fold(item_context(context, each, index, item), |context, last| {
                    context.after(last)
                });
            let heads = ended.last().map_or(heads, |last| &last.flows);
            let conclusion = self.run_item(context, phase, each, heads, obstacle).await?;
            obstacle = obstacle.or(conclusion.has_failed().then_some(index));
            ended.push(conclusion);
        }
        Ok(ended)
    }

    async fn run_item(
        &self,
        context: Context,
        phase: &Phase,
        each: &Each,
        heads: &[CommitId],
        obstacle: Option<usize>,
    ) -> Result<Rc<Conclusion>, Halt> {
        let body = async |context: &Context| {
            if let Some(index) = obstacle {
                let mut blocked = Conclusion::failed(format!("item {index} failed"), heads);
                blocked.result.status = PhaseStatus::Blocked;
                return Ok(blocked);
            }
            if !self.holds(context, each.condition.as_ref()).await? {
                return Ok(Conclusion::with_status(PhaseStatus::Skipped, heads));
            }
            Box::pin(self.run_once(context, phase, heads)).await
        };
        self.unit(context, &phase.fingerprint, heads, body).await
    }
}

fn item_context(context: &Context, each: &Each, index: usize, item: &Value) -> Context {
    context
        .at(context.path.item(index))
        .with_variable(&each.name, item.clone())
        .with_variable("index", index.into())
}

/// All the values, or the gravest halt.
pub fn gather<T>(results: impl IntoIterator<Item = Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let (mut values, mut gravest) = (Vec::new(), None);
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(halt) => gravest = Some(halt.or_graver(gravest)),
        }
    }
    gravest.map_or(Ok(values), Err)
}
