//! A run's own caps on processes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use indexmap::IndexMap;
use tokio::sync::oneshot;

use crate::machine;
use crate::workflow::root::Concurrency;

#[derive(Clone, Debug)]
pub struct Caps {
    pub agents: u32,
    pub per_harness: IndexMap<String, u32>,
    /// For each harness that is not named.
    pub any_harness: u32,
    pub commands: u32,
}

const HTTP_CALLS_PER_HARNESS: u32 = 16;

impl From<&Concurrency> for Caps {
    fn from(written: &Concurrency) -> Self {
        Self {
            agents: written.total.unwrap_or(u32::MAX),
            any_harness: u32::MAX,
            per_harness: written.per_harness.clone(),
            commands: written
                .commands
                .unwrap_or_else(machine::default_command_cap),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Command,
    Agent(String),
    Http(String),
}

/// Follow-ups first, then by arrival.
type Ticket = (bool, u64);

struct State {
    caps: Caps,
    running: HashMap<Class, u32>,
    /// A queue for each class, so that a full harness never holds up another.
    waiting: HashMap<Class, BTreeMap<Ticket, oneshot::Sender<Slot>>>,
    tickets: u64,
}

#[derive(Clone)]
pub struct Limiter(Rc<RefCell<State>>);

pub struct Slot {
    limiter: Limiter,
    class: Class,
}

impl State {
    fn has_room(&self, class: &Class) -> bool {
        let running = self.running.get(class).copied().unwrap_or(0);
        let harness = match class {
            Class::Command => return running < self.caps.commands,
            Class::Http(harness) => {
                return running
                    < self
                        .caps
                        .per_harness
                        .get(harness)
                        .map_or(HTTP_CALLS_PER_HARNESS, |cap| {
                            HTTP_CALLS_PER_HARNESS.min(*cap)
                        });
            }
            Class::Agent(harness) => harness,
        };
        let agents: u32 = self
            .running
            .iter()
            .filter(|(class, _)| matches!(class, Class::Agent(_)))
            .map(|(_, count)| count)
            .sum();
        agents < self.caps.agents
            && running
                < *self
                    .caps
                    .per_harness
                    .get(harness)
                    .unwrap_or(&self.caps.any_harness)
    }

    fn next(&mut self) -> Option<(Class, oneshot::Sender<Slot>)> {
        loop {
            let heads = self
                .waiting
                .iter()
                .filter(|(class, _)| self.has_room(class));
            let class = heads
                .filter_map(|(class, queue)| Some((queue.keys().next()?, class)))
                .min_by_key(|(ticket, _)| *ticket)?
                .1
                .clone();
            let (_, waiter) = self.waiting.get_mut(&class)?.pop_first()?;
            if !waiter.is_closed() {
                return Some((class, waiter));
            }
        }
    }
}

impl Limiter {
    pub fn new(caps: Caps) -> Self {
        Self(Rc::new(RefCell::new(State {
            caps,
            running: HashMap::new(),
            waiting: HashMap::new(),
            tickets: 0,
        })))
    }

    /// Dropping the future gives up the place in the queue.
    pub async fn acquire(&self, class: Class, is_follow_up: bool) -> Slot {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.0.borrow_mut();
            state.tickets += 1;
            let ticket = (!is_follow_up, state.tickets);
            state
                .waiting
                .entry(class)
                .or_default()
                .insert(ticket, sender);
        }
        self.hand_out();
        receiver
            .await
            .expect("a waiter is only ever removed to be served")
    }

    /// A slot for a process that is already running, whether or not there is room.
    pub fn occupy(&self, class: Class) -> Slot {
        *self
            .0
            .borrow_mut()
            .running
            .entry(class.clone())
            .or_default() += 1;
        Slot {
            limiter: self.clone(),
            class,
        }
    }

    fn hand_out(&self) {
        loop {
            let Some((class, waiter)) = self.0.borrow_mut().next() else {
                return;
            };
            let _ = waiter.send(self.occupy(class));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.limiter
            .0
            .borrow_mut()
            .running
            .entry(self.class.clone())
            .and_modify(|count| *count -= 1);
        self.limiter.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn begun_work_goes_first_and_a_full_harness_holds_up_no_other() {
        let agent = |name: &str| Class::Agent(name.to_owned());
        let limiter = Limiter::new(Caps {
            agents: 2,
            per_harness: [("a".to_owned(), 1)].into(),
            any_harness: 9,
            commands: 1,
        });
        let first = limiter.occupy(agent("a"));
        let mut new_work = Box::pin(limiter.acquire(agent("a"), false));
        let mut follow_up = Box::pin(limiter.acquire(agent("a"), true));
        assert!(
            (&mut new_work).now_or_never().is_none() && (&mut follow_up).now_or_never().is_none()
        );
        assert!(limiter.acquire(agent("b"), false).now_or_never().is_some());

        drop(first);
        assert!((&mut new_work).now_or_never().is_none());
        assert!(follow_up.now_or_never().is_some());
        assert!(new_work.now_or_never().is_some());
    }
}
