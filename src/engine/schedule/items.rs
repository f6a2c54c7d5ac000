//! `for_each`: runs a phase once for each item of a list.

use std::rc::Rc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;

use crate::base::text;
use crate::engine::commits::distinct;
use crate::engine::context::Context;
use crate::engine::halt::all_or_halt;
use crate::engine::question::MAX_ASKING_AGENTS;
use crate::engine::{Abort, Engine, Halt, Width};
use crate::language::compile::MAX_ITEMS;
use crate::language::plan::{Action, Each, Items, Phase};
use crate::model::{CommitId, Conclusion, PhaseResult, PhaseStatus, Segment};
use crate::store::RunState;

const MAX_ITEM_NAME_CHARS: usize = 40;

/// A phase with its list of items.
struct ItemList<'a> {
    context: &'a Context,
    phase: &'a Phase,
    each: &'a Each,
    items: &'a [Value],
    /// A short name for each item. One that is only its own index has none.
    names: Vec<Option<String>>,
}

impl ItemList<'_> {
    fn context_of(&self, index: usize) -> Context {
        let mut context = self.context.at(self.context.path.item(index));
        context.item_name.clone_from(&self.names[index]);
        context.item_count = Some(self.items.len());
        context
            .with_variable(&self.each.name, self.items[index].clone())
            .with_variable("index", index.into())
    }

    /// How many items may be under way at once. Each may hold a worktree, so there are at most
    /// twice as many as can make a call, besides those whose agents wait for an answer.
    fn max_under_way(&self, width: Width, state: &RunState) -> usize {
        let calls_at_once = match self.phase.action {
            Action::Command(_) => width.commands,
            Action::Agent(_) | Action::Review(_) | Action::Swarm(_) => width.agents,
            Action::Question(_) | Action::Group(_) => width.agents.max(width.commands),
        };
        let max_parallel = self.each.max_parallel.unwrap_or(u32::MAX);
        let asking = state
            .asking_agents()
            .filter(|it| it.is_in(&self.context.path));
        let room = 2 * calls_at_once as usize + asking.take(MAX_ASKING_AGENTS).count();
        room.min(max_parallel as usize)
    }
}

impl Engine<'_> {
    pub(super) async fn run_items(
        &self,
        context: &Context,
        phase: &Phase,
        each: &Each,
        heads: &[CommitId],
    ) -> Result<Conclusion, Abort> {
        let items = self.list_items(context, &each.items, "for_each").await?;
        self.warn_of_too_many_items(context, phase, items.len())?;
        // With `start_from`, each item chooses its own start.
        let start = match phase.start_from {
            Some(_) => None,
            None => self.start_of(context, heads).await?,
        };
        let heads = start.as_ref().map_or(heads, std::slice::from_ref);
        let list = ItemList {
            context,
            phase,
            each,
            items: &items,
            names: self.name_items(&items),
        };
        let ended = if each.sequential {
            self.run_one_by_one(&list, heads).await?
        } else {
            self.run_side_by_side(&list, heads).await?
        };

        let mut conclusion = Conclusion::with_status(PhaseStatus::Succeeded, heads);
        let mut error = describe_failures(&ended, &list.names);
        if let Some(joined) = self.join(context, &commits_to_join(&list, &ended)).await? {
            if let Some(conflict) = joined.conflict {
                error.get_or_insert(format!("the items' work cannot be joined: {conflict}"));
            }
            conclusion.passed_on = vec![joined.commit.clone()];
            conclusion.result.commit = Some(joined.commit);
        }
        conclusion.worktree_id = ended.last().and_then(|item| item.worktree_id);
        conclusion.epoch = ended.iter().map(|item| item.epoch).max().unwrap_or(0);
        conclusion.result.start = start.or_else(|| ended.first()?.result.start.clone());
        add_item_results(&mut conclusion.result, items, &ended);
        if let Some(error) = error {
            conclusion.fail(error);
        }
        Ok(conclusion)
    }

    fn name_items(&self, items: &[Value]) -> Vec<Option<String>> {
        let name = |(index, item): (usize, &Value)| {
            // A secret is masked first, since one that is cut short could no longer be found.
            let name = text::headline(&self.mask(&text::show(item)), MAX_ITEM_NAME_CHARS);
            (*item != index && !name.is_empty()).then_some(name)
        };
        items.iter().enumerate().map(name).collect()
    }

    /// The items of a list, which the workflow has under `key`.
    pub(in crate::engine) async fn list_items(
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

    async fn run_side_by_side(
        &self,
        list: &ItemList<'_>,
        heads: &[CommitId],
    ) -> Result<Vec<Rc<Conclusion>>, Halt> {
        let run = async |index: usize| {
            let ended = self
                .run_item(list, list.context_of(index), heads, None)
                .await;
            (index, ended)
        };
        let mut unstarted = 0..list.items.len();
        let mut running = FuturesUnordered::new();
        let mut ended = Vec::new();
        loop {
            let room = list.max_under_way(self.width, &self.journal.state());
            let free = room.saturating_sub(running.len());
            running.extend(unstarted.by_ref().take(free).map(run));
            let under_way = running.len();
            let has_room = |state: &RunState| {
                (list.max_under_way(self.width, state) > under_way).then_some(())
            };
            tokio::select! {
                biased;
                item = running.next() => match item {
                    Some(item) => ended.push(item),
                    None => break,
                },
                () = self.journal.until(has_room), if !unstarted.is_empty() => {}
            }
        }
        ended.sort_by_key(|(index, _)| *index);
        all_or_halt(ended.into_iter().map(|(_, item)| item))
    }

    /// Starts each item from the work of the one before. A failure blocks the rest.
    async fn run_one_by_one(
        &self,
        list: &ItemList<'_>,
        heads: &[CommitId],
    ) -> Result<Vec<Rc<Conclusion>>, Halt> {
        let mut ended: Vec<Rc<Conclusion>> = Vec::new();
        let mut failed_item = None;
        for index in 0..list.items.len() {
            let mut context = list.context_of(index);
            let mut heads = heads;
            if let Some(previous) = ended.last() {
                context = context.after(previous);
                heads = &previous.passed_on;
            }
            let conclusion = self.run_item(list, context, heads, failed_item).await?;
            if conclusion.has_failed() {
                failed_item.get_or_insert(index);
            }
            ended.push(conclusion);
        }
        Ok(ended)
    }

    /// `blocking_item` is the index of an earlier item whose failure blocks this one.
    async fn run_item(
        &self,
        list: &ItemList<'_>,
        context: Context,
        heads: &[CommitId],
        blocking_item: Option<usize>,
    ) -> Result<Rc<Conclusion>, Halt> {
        let body = async |context: &Context| {
            if let Some(index) = blocking_item {
                return Ok(Conclusion::blocked(format!("item {index} failed"), heads));
            }
            if !self.holds(context, list.each.condition.as_ref()).await? {
                return Ok(Conclusion::with_status(PhaseStatus::Skipped, heads));
            }
            Box::pin(self.run_once(context, list.phase, heads)).await
        };
        self.run_unit(context, &list.phase.fingerprint, heads, body)
            .await
    }
}

/// The commits that together are the work of all the items.
fn commits_to_join(list: &ItemList, ended: &[Rc<Conclusion>]) -> Vec<CommitId> {
    if list.each.sequential {
        distinct(ended.last().into_iter().flat_map(|item| &item.passed_on))
    } else if list.phase.propagate {
        distinct(ended.iter().flat_map(|item| &item.passed_on))
    } else {
        // Such items are most likely alternatives to choose from, which would only conflict.
        Vec::new()
    }
}

fn describe_failures(ended: &[Rc<Conclusion>], names: &[Option<String>]) -> Option<String> {
    let index = ended.iter().position(|item| item.has_failed())?;
    let mut error = ended[index].error_in_one_line();
    if let Some(name) = &names[index] {
        error += &format!(" (the item is {name})");
    }
    let total = ended.len();
    Some(
        match ended.iter().filter(|item| item.has_failed()).count() {
            1 => format!("item {index} failed: {error}"),
            failed => format!("{failed} of {total} items failed; item {index}: {error}"),
        },
    )
}

/// Puts the outputs, the caveats and the results of a phase's items into the phase's own result.
fn add_item_results(result: &mut PhaseResult, items: Vec<Value>, ended: &[Rc<Conclusion>]) {
    result.output = ended
        .iter()
        .map(|item| item.result.output.clone())
        .collect();
    for (index, item) in ended.iter().enumerate() {
        for caveat in &item.result.caveats {
            result
                .caveats
                .push(caveat.inside(&Segment::Item(index).to_string()));
        }
    }
    let results = ended.iter().map(|item| item.result.clone());
    result.items = Some(items.into_iter().zip(results).collect());
}
