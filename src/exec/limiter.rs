//! Enforces a run's own caps on how many calls run at once.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use indexmap::IndexMap;
use tokio::sync::oneshot;

use crate::language::workflow::root::Concurrency;
use crate::machine;

const MAX_HTTP_CALLS_PER_HARNESS: u32 = 16;

/// How many calls of each class may run at once.
#[derive(Clone, Debug)]
pub struct Caps {
    /// The cap on all agents' CLIs together.
    pub agents: u32,
    pub per_harness: IndexMap<String, u32>,
    /// The cap on each CLI that `per_harness` does not name.
    pub any_harness: u32,
    pub commands: u32,
}

impl Caps {
    pub fn unlimited() -> Self {
        Self {
            agents: u32::MAX,
            per_harness: IndexMap::new(),
            any_harness: u32::MAX,
            commands: u32::MAX,
        }
    }
}

impl From<&Concurrency> for Caps {
    fn from(written: &Concurrency) -> Self {
        Self {
            agents: written.total.unwrap_or(u32::MAX),
            per_harness: written.per_harness.clone(),
            any_harness: u32::MAX,
            commands: written
                .commands
                .unwrap_or_else(machine::default_command_cap),
        }
    }
}

/// Which cap a call counts against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CallClass {
    Command,
    /// The CLI of the named harness.
    Agent(String),
    /// A request to the named HTTP harness, which does not count against the cap on all agents.
    Http(String),
}

/// A waiting call's place in line. The lowest goes first: follow-ups, and then in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct QueuePosition {
    is_new_work: bool,
    arrival: u64,
}

struct LimiterState {
    caps: Caps,
    running: HashMap<CallClass, u32>,
    /// A queue for each class, so that a full harness never holds up another.
    waiting: HashMap<CallClass, BTreeMap<QueuePosition, oneshot::Sender<Slot>>>,
    arrivals: u64,
}

/// Hands out slots under a set of [`Caps`]. Its clones share them.
#[derive(Clone)]
pub struct Limiter(Rc<RefCell<LimiterState>>);

/// Room for one call. Dropping it lets the next one in.
pub struct Slot {
    limiter: Limiter,
    class: CallClass,
}

impl LimiterState {
    fn has_room(&self, class: &CallClass) -> bool {
        let running = self.running.get(class).copied().unwrap_or(0);
        let cap_of = |harness: &String| self.caps.per_harness.get(harness).copied();
        match class {
            CallClass::Command => running < self.caps.commands,
            CallClass::Http(harness) => {
                let cap = cap_of(harness).unwrap_or(u32::MAX);
                running < cap.min(MAX_HTTP_CALLS_PER_HARNESS)
            }
            CallClass::Agent(harness) => {
                let cap = cap_of(harness).unwrap_or(self.caps.any_harness);
                running < cap && self.running_agents() < self.caps.agents
            }
        }
    }

    fn running_agents(&self) -> u32 {
        self.running
            .iter()
            .filter(|(class, _)| matches!(class, CallClass::Agent(_)))
            .map(|(_, count)| count)
            .sum()
    }

    /// Of the classes that have room, the one whose first waiter is furthest ahead.
    fn class_to_serve(&self) -> Option<CallClass> {
        let with_room = self
            .waiting
            .iter()
            .filter(|(class, _)| self.has_room(class));
        let firsts = with_room.filter_map(|(class, queue)| Some((class, *queue.keys().next()?)));
        let (class, _) = firsts.min_by_key(|(_, position)| *position)?;
        Some(class.clone())
    }

    /// Removes the next waiter for which there is room, skipping those that have given up.
    fn pop_waiter(&mut self) -> Option<(CallClass, oneshot::Sender<Slot>)> {
        loop {
            let class = self.class_to_serve()?;
            let (_, waiter) = self.waiting.get_mut(&class)?.pop_first()?;
            if !waiter.is_closed() {
                return Some((class, waiter));
            }
        }
    }

    fn push_waiter(&mut self, class: CallClass, is_follow_up: bool) -> oneshot::Receiver<Slot> {
        self.arrivals += 1;
        let position = QueuePosition {
            is_new_work: !is_follow_up,
            arrival: self.arrivals,
        };
        let (sender, receiver) = oneshot::channel();
        let queue = self.waiting.entry(class).or_default();
        queue.insert(position, sender);
        receiver
    }
}

impl Limiter {
    pub fn new(caps: Caps) -> Self {
        Self(Rc::new(RefCell::new(LimiterState {
            caps,
            running: HashMap::new(),
            waiting: HashMap::new(),
            arrivals: 0,
        })))
    }

    /// Waits for a slot. Dropping the future gives up the place in the queue.
    pub async fn acquire(&self, class: CallClass, is_follow_up: bool) -> Slot {
        let slot = self.0.borrow_mut().push_waiter(class, is_follow_up);
        self.serve_waiters();
        slot.await
            .expect("a waiter is only ever removed to be served")
    }

    /// Takes a slot whether or not there is room, as for a process that is already running.
    pub fn occupy(&self, class: CallClass) -> Slot {
        let mut state = self.0.borrow_mut();
        *state.running.entry(class.clone()).or_default() += 1;
        Slot {
            limiter: self.clone(),
            class,
        }
    }

    fn serve_waiters(&self) {
        loop {
            // This is no `while let`, which would keep the state borrowed while a slot is made.
            let Some((class, waiter)) = self.0.borrow_mut().pop_waiter() else {
                return;
            };
            let _ = waiter.send(self.occupy(class));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(count) = self.limiter.0.borrow_mut().running.get_mut(&self.class) {
            *count -= 1;
        }
        self.limiter.serve_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn agent(harness: &str) -> CallClass {
        CallClass::Agent(harness.to_owned())
    }

    fn one_claude_at_a_time() -> Limiter {
        Limiter::new(Caps {
            per_harness: [("claude".to_owned(), 1)].into(),
            ..Caps::unlimited()
        })
    }

    #[test]
    fn a_follow_up_goes_before_new_work_that_came_first() {
        let limiter = one_claude_at_a_time();
        let running = limiter.occupy(agent("claude"));
        let mut new_work = Box::pin(limiter.acquire(agent("claude"), false));
        let mut follow_up = Box::pin(limiter.acquire(agent("claude"), true));
        assert!(new_work.as_mut().now_or_never().is_none());
        assert!(follow_up.as_mut().now_or_never().is_none());

        drop(running);
        assert!(new_work.as_mut().now_or_never().is_none());
        assert!(follow_up.now_or_never().is_some());
        assert!(new_work.now_or_never().is_some());
    }

    #[test]
    fn a_full_harness_holds_up_no_other() {
        let limiter = one_claude_at_a_time();
        let _running = limiter.occupy(agent("claude"));
        let mut waiting = Box::pin(limiter.acquire(agent("claude"), true));
        assert!(waiting.as_mut().now_or_never().is_none());

        let other_harness = limiter.acquire(agent("codex"), false);
        assert!(other_harness.now_or_never().is_some());
    }
}
